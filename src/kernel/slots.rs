//! The argument layout: which slots each kind of parameter takes. The kernel's receiver, the launcher,
//! the signature check and the manifest all read it here.

use crate::element::types::Type;
use crate::tile::Demand;

/// What a parameter takes from a launch.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "only `__private` shows it")]
pub enum Kind {
    /// A number or a struct, by value.
    Value { bytes: usize, of: &'static Type },
    /// A tensor in global memory: a matrix, or a batch of them.
    View {
        bytes: usize,
        of: &'static Type,
        unit: usize,
        demand: Demand,
        writes: bool,
        may_overlap_writes: bool,
        batch_axes: usize,
        is_optional: bool,
    },
    /// Shared memory whose length is given at launch.
    SharedSlice { bytes: usize },
    /// Shared memory of a fixed size. These buffers lie one after another from its start.
    Shared {
        bytes: usize,
        threads: Option<usize>,
        cluster: Option<usize>,
        error: Option<&'static str>,
    },
}

/// What a slot holds.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// The next bytes of a value.
    Value,
    Address,
    Rows,
    Cols,
    RowStride,
    ColStride,
    /// Of the next axis of a batch.
    BatchLen,
    BatchStride,
    /// 1 if an optional view was given, and else 0.
    Present,
    /// From the start of shared memory.
    OffsetBytes,
    Len,
}

/// A slot's type in an image.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    B32,
    B64,
    Pointer,
}

impl Width {
    /// Its size, which is also its alignment.
    pub const fn bytes(self) -> usize {
        if matches!(self, Width::B32) { 4 } else { 8 }
    }
}

impl Kind {
    /// This view, within a `Batch`, an `Option` or both.
    pub(super) const fn wrapped(mut self, axes: usize, optional: bool) -> Kind {
        if let Kind::View { batch_axes, is_optional, .. } = &mut self {
            (*batch_axes, *is_optional) = (axes, optional);
        }
        self
    }

    /// The first slots in order, and how many times that list repeats. A view may have more after them.
    const fn layout(self) -> (&'static [(Role, Width)], usize) {
        use {Role::*, Width::*};
        match self {
            Kind::Value { bytes: 8, .. } => (&[(Value, B64)], 1),
            Kind::Value { bytes, .. } => (&[(Value, B32)], bytes.div_ceil(4)),
            Kind::View { demand: Demand::Nothing, .. } => (
                &[(Address, Pointer), (Rows, B64), (Cols, B64), (RowStride, B64), (ColStride, B64)],
                1,
            ),
            Kind::View { demand: Demand::AlignedRows, .. } => {
                (&[(Address, Pointer), (Rows, B64), (Cols, B64), (RowStride, B64)], 1)
            }
            Kind::View { demand: Demand::Dense { .. }, .. } => (&[(Address, Pointer)], 1),
            Kind::SharedSlice { .. } => (&[(OffsetBytes, B32), (Len, B32)], 1),
            Kind::Shared { .. } => (&[], 0),
        }
    }

    pub(crate) const fn slot_count(self) -> usize {
        let (list, repeats) = self.layout();
        match self {
            Kind::View { batch_axes, is_optional, .. } => {
                list.len() + 2 * batch_axes + is_optional as usize
            }
            _ => list.len() * repeats,
        }
    }

    /// The slot at `place` among this parameter's own.
    pub(crate) const fn slot(self, place: usize) -> (Role, Width) {
        let (list, _) = self.layout();
        match self {
            Kind::View { batch_axes, .. } if place >= list.len() => match place - list.len() {
                past if past == 2 * batch_axes => (Role::Present, Width::B32),
                past => ([Role::BatchLen, Role::BatchStride][past % 2], Width::B64),
            },
            _ => list[place % list.len()],
        }
    }

    pub(crate) fn slots(self) -> impl Iterator<Item = (Role, Width)> {
        (0..self.slot_count()).map(move |place| self.slot(place))
    }

    /// The place of the first slot with `role`, or the number of slots if there is none.
    pub(super) const fn place(self, role: Role) -> usize {
        let mut place = 0;
        while place < self.slot_count() && self.slot(place).0 as u8 != role as u8 {
            place += 1;
        }
        place
    }

    /// The size of the first slot with `role`, or 0 if there is none.
    pub(super) const fn slot_bytes(self, role: Role) -> usize {
        let place = self.place(role);
        if place < self.slot_count() { self.slot(place).1.bytes() } else { 0 }
    }
}
