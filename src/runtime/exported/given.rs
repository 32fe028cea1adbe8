//! Arguments without static types, and their launch.

use super::{Info, Kind};
use crate::runtime::argument::{Passed, Words};
use crate::runtime::error::ensure;
use crate::runtime::tensor::{Elements, count, span};
use crate::runtime::{Device, Error, Grid, Kernel};
use std::ops::Range;

/// What a launch gives for one parameter.
#[derive(Clone, Debug)]
pub enum Given {
    /// The bytes of a value's words. Zeros fill the last one.
    Value(Vec<u8>),
    /// For a view or a batch.
    Array(Array),
    /// For an optional one.
    Absent,
    /// Of a shared slice.
    Length(usize),
}

/// Where the elements of a view lie.
#[derive(Clone, Debug)]
pub struct Array {
    bytes: Range<usize>,
    element_bytes: usize,
    shape: Vec<usize>,
    distances: Vec<usize>,
    /// A bit for each axis whose stride is negative.
    flipped: u16,
}

impl Array {
    /// `origin` is the address of the element whose indices are all 0. Each axis has a length, and a
    /// stride in elements.
    pub fn new(
        origin: usize,
        element_bytes: usize,
        axes: &[(usize, isize)],
    ) -> Result<Self, Error> {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let is_empty = count(&shape)? == 0;
        let distances: Vec<_> = strides.iter().map(|stride| stride.unsigned_abs()).collect();
        let backwards: Vec<_> =
            strides.iter().map(|&stride| stride.min(0).unsigned_abs()).collect();
        let bytes = || {
            let before = (span(&shape, &backwards)? - 1).checked_mul(element_bytes)?;
            let start = origin.checked_sub(before)?;
            let len = span(&shape, &distances)?.checked_mul(element_bytes)?;
            Some(start..start.checked_add_signed(len.try_into().ok()?)?)
        };
        let Some(bytes) = (if is_empty { Some(0..0) } else { bytes() }) else {
            return Err(Error::Invalid(format!(
                "the shape {shape:?} with strides {strides:?} reaches outside of memory"
            )));
        };
        let flipped = strides.iter().rfold(0, |bits, &stride| bits << 1 | u16::from(stride < 0));
        Ok(Array { bytes, element_bytes, shape, distances, flipped })
    }

    /// The addresses from its lowest element to the end of its highest. An empty array has `0..0`.
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }

    /// Makes it stand for a copy of its [`bytes`](Self::bytes) at `start`.
    pub fn move_to(&mut self, start: usize) {
        self.bytes = start..start + self.bytes.len();
    }

    fn elements<'a>(&'a self, device: &'a Device) -> Elements<'a> {
        let Array { bytes, shape, distances, flipped, .. } = self;
        Elements { device, address: bytes.start, shape, strides: distances, flipped: *flipped }
    }
}

impl Words for Vec<u8> {
    fn for_each(&self, put: &mut dyn FnMut(u32)) {
        for bytes in self.chunks(4) {
            put(bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
        }
    }
}

/// The parameters that a launch gives an argument for, in order.
pub fn parameters(kernel: &Kernel) -> impl Iterator<Item = Info> + use<> {
    kernel
        .signature
        .params
        .iter()
        .copied()
        .filter(|(.., kind)| !matches!(kind, Kind::Shared { .. }))
}

/// Does for arguments of any type what the compiler does for a typed launcher's, and then launches.
///
/// # Safety
/// Each array is as [`Tensor::from_raw`](crate::runtime::Tensor::from_raw) requires: of a mutable
/// tensor, if its view is written.
pub unsafe fn launch<'a>(
    kernel: &Kernel,
    device: &'a Device,
    grid: Grid,
    arguments: &'a [Given],
) -> Result<(), Error> {
    let (name, needed) = (kernel.name(), parameters(kernel).count());
    ensure!(
        needed == arguments.len(),
        "kernel `{name}` takes {needed} arguments, not {}",
        arguments.len()
    );
    let pass = |((parameter, rust_type, kind), given): (Info, &'a Given)| match (kind, given) {
        (Kind::Value { bytes, .. }, Given::Value(value))
            if value.len().div_ceil(4) == bytes.div_ceil(4) =>
        {
            Ok(Passed::Words(value))
        }
        (Kind::View { bytes, .. }, Given::Array(array)) if array.element_bytes == bytes => {
            Ok(Passed::Tensor(array.elements(device)))
        }
        (Kind::View { is_optional: true, .. }, Given::Absent) => Ok(Passed::Absent),
        (Kind::SharedSlice { .. }, Given::Length(len)) => Ok(Passed::Length(*len)),
        _ => Err(Error::Invalid(format!(
            "kernel `{name}`: `{parameter}` is a `{rust_type}`, and cannot be {given:?}"
        ))),
    };
    let passed = parameters(kernel).zip(arguments).map(pass).collect::<Result<Vec<_>, _>>()?;
    // SAFETY: each argument has the variant and the size of its parameter, and the caller answers for
    // the memory.
    unsafe { kernel.__launch(device, grid, &passed) }
}
