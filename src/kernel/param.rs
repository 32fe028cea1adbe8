//! The types that a kernel's parameters can have.

use super::{Kind, Role};
use crate::arch::memory::{Pointer, unit};
use crate::arch::{self, back_end};
use crate::distribution::{Axis, Distribution};
use crate::element::{Value, from_words};
use crate::meta::{S, product, unroll};
use crate::reduce::{ClusterScratch, ReduceProblem, Scratch, UpTo};
use crate::scan::ScanScratch;
use crate::sort::{SelectScratch, SortScratch};
use crate::targets::instruction::Space;
use crate::tile::hazard::Hazards;
use crate::tile::turns::Turns;
use crate::tile::{Access, Batch, Demand, Frame, Layout, Shared, SharedShape, View};

/// The number in the slot with a `Role`, of the parameter whose slots start at `first`.
macro_rules! read {
    ($first:ident, $role:ident) => {
        if const { Self::KIND.slot_bytes(Role::$role) == 8 } {
            back_end::argument_size($first + const { Self::KIND.place(Role::$role) as u32 })
        } else if const { Self::KIND.slot_bytes(Role::$role) == 4 } {
            back_end::argument_word($first + const { Self::KIND.place(Role::$role) as u32 })
                as usize
        } else {
            unreachable!("this kind of parameter has no such slot")
        }
    };
}

/// Hands out a kernel's slots and its shared memory, in order. All of it folds to constants.
pub struct Receiver {
    slot: u32,
    shared_bytes: usize,
    buffers: u32,
}

impl Receiver {
    /// Starts a kernel of `threads` threads.
    #[inline]
    pub fn new(threads: usize) -> Self {
        back_end::declare_kernel(threads as u32);
        Receiver { slot: 0, shared_bytes: 0, buffers: 0 }
    }

    /// Takes the slots of a `P`, and gives the number of the first.
    #[inline]
    fn slots<P: Param>(&mut self) -> u32 {
        let first = self.slot;
        self.slot += const { P::KIND.slot_count() as u32 };
        first
    }

    /// Takes the slots of a `Whole`, and receives the `Part` that has the first of them.
    ///
    /// # Safety
    /// As for [`Param::receive`], and the slots of a `Whole` do start with those of a `Part`.
    #[inline]
    unsafe fn starting_with<Whole: Param, Part: Param>(&mut self) -> (u32, Part) {
        let first = self.slots::<Whole>();
        // SAFETY: the caller's promise.
        (first, unsafe { Part::receive(&mut Receiver { slot: first, ..*self }) })
    }

    #[inline]
    fn shared_at<T: Value>(&mut self, offset: usize) -> (Pointer<T>, Hazards) {
        self.buffers += 1;
        let address = back_end::shared_base().wrapping_add(offset);
        (Pointer::new(Space::Shared, address), Hazards::new(self.buffers - 1))
    }

    #[inline]
    fn shared<T: Value>(&mut self, bytes: usize) -> (Pointer<T>, Hazards) {
        let offset = self.shared_bytes;
        self.shared_bytes += bytes.next_multiple_of(16);
        self.shared_at(offset)
    }
}

/// A type that a kernel's parameter can have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross to a GPU",
    label = "not a kernel parameter type",
    note = "a kernel takes numbers, `tilefold::value!` structs, `View`, `ViewMut`, `Shared` and `Scratch`"
)]
pub trait Param: Sized {
    /// What it takes from a launch.
    const KIND: Kind;

    /// # Safety
    /// The running kernel was launched with slots and shared memory that were checked and packed for
    /// the same parameters, in the same order.
    unsafe fn receive(receiver: &mut Receiver) -> Self;
}

/// A parameter's name, its type as written, and its kind.
pub type Info = (&'static str, &'static str, Kind);

/// All that the macro needs of a parameter of type `P`.
pub struct Described<P> {
    /// For the signature.
    pub info: Info,
    /// `Param::receive`.
    pub receive: unsafe fn(&mut Receiver) -> P,
}

/// The one place where the macro's output demands `Param`, so that a wrong type gets one error.
pub const fn describe<P: Param>(name: &'static str, written: &'static str) -> Described<P> {
    Described { info: (name, written, P::KIND), receive: P::receive }
}

#[diagnostic::do_not_recommend]
impl<T: Value> Param for T {
    const KIND: Kind = Kind::Value { bytes: T::BYTES, of: &T::__TYPE };

    #[inline]
    unsafe fn receive(receiver: &mut Receiver) -> T {
        let first = receiver.slots::<Self>();
        if const { Self::KIND.slot_bytes(Role::Value) == 8 } {
            let bits = back_end::argument_size(first);
            return from_words(|i| (bits >> (32 * i)) as u32);
        }
        from_words(|i| back_end::argument_word(first + i as u32))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Value, L: Layout, A: Access> Param for View<T, L, A> {
    const KIND: Kind = Kind::View {
        bytes: T::BYTES,
        of: &T::__TYPE,
        unit: unit::<T>(),
        demand: L::DEMAND,
        writes: A::WRITES,
        may_overlap_writes: A::MAY_OVERLAP_WRITES,
        batch_axes: 0,
        is_optional: false,
    };

    #[inline]
    unsafe fn receive(receiver: &mut Receiver) -> Self {
        let first = receiver.slots::<Self>();
        let slot = first + const { Self::KIND.place(Role::Address) as u32 };
        let address = back_end::argument_pointer(slot, !A::MAY_OVERLAP_WRITES);
        let base = Pointer::<T>::new(Space::Global, address);
        let (skipped, frame) = match L::DEMAND {
            Demand::Nothing => {
                let extents = [read!(first, Rows), read!(first, Cols)];
                (0, Frame { extents, strides: [read!(first, RowStride), read!(first, ColStride)] })
            }
            Demand::AlignedRows => {
                let extents = [read!(first, Rows), read!(first, Cols)];
                (0, Frame::aligned::<T>(extents, read!(first, RowStride)))
            }
            Demand::Dense { extents, per_block } => {
                let skipped =
                    if per_block { arch::block_id() * extents[0] * extents[1] } else { 0 };
                (skipped, Frame { extents, strides: [extents[1], 1] })
            }
        };
        // SAFETY: the launcher checked the tensor against this layout.
        unsafe { View::new(base.add(skipped), skipped * T::BYTES, frame) }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Value, L: Layout, A: Access, const AXES: usize> Param for Batch<View<T, L, A>, AXES> {
    const KIND: Kind = View::<T, L, A>::KIND.wrapped(AXES, false);

    #[inline]
    unsafe fn receive(receiver: &mut Receiver) -> Self {
        // SAFETY: the caller's promise, and a batch's slots start with those of its first matrix.
        let (first, matrix) = unsafe { receiver.starting_with::<Self, _>() };
        let [mut extents, mut strides] = [[0; AXES]; 2];
        unroll::<S<AXES>>(|axis| {
            let first = first + 2 * axis as u32;
            (extents[axis], strides[axis]) = (read!(first, BatchLen), read!(first, BatchStride));
        });
        // SAFETY: the launcher checked each axis of the tensor against this layout.
        unsafe { Batch::new(matrix, [extents, strides]) }
    }
}

macro_rules! optional {
    ($([$($generics:tt)*] $view:ty, $axes:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Value, L: Layout, A: Access, $($generics)*> Param for Option<$view> {
            const KIND: Kind = <$view>::KIND.wrapped($axes, true);

            #[inline]
            unsafe fn receive(receiver: &mut Receiver) -> Self {
                // SAFETY: the caller's promise, and the flag is the last slot. An absent view is dropped.
                let (first, view) = unsafe { receiver.starting_with::<Self, $view>() };
                (read!(first, Present) != 0).then_some(view)
            }
        }
    )*};
}

optional! {
    [] View<T, L, A>, 0;
    [const AXES: usize] Batch<View<T, L, A>, AXES>, AXES;
}

#[diagnostic::do_not_recommend]
impl<T: Value, E: SharedShape> Param for Shared<T, E> {
    const KIND: Kind = match E::SHAPE {
        [] => Kind::SharedSlice { bytes: T::BYTES },
        shape => Kind::Shared {
            bytes: product(shape).saturating_mul(T::BYTES),
            threads: None,
            cluster: None,
            error: None,
        },
    };

    #[inline]
    unsafe fn receive(receiver: &mut Receiver) -> Self {
        let ((base, hazards), len) = match Self::KIND {
            Kind::Shared { bytes, .. } => (receiver.shared(bytes), const { product(E::SHAPE) }),
            _ => {
                let first = receiver.slots::<Self>();
                let offset = read!(first, OffsetBytes) as u32 & !15;
                (receiver.shared_at(offset as usize), read!(first, Len))
            }
        };
        // SAFETY: the launch has reserved these bytes for this parameter.
        unsafe { Shared::new(base, len, hazards) }
    }
}

macro_rules! scratches {
    ($([$($generics:tt)*] $scratch:ty, for $owner:ident;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Param for $scratch {
            const KIND: Kind = Kind::Shared {
                bytes: Self::BYTES,
                threads: Some($owner::THREADS),
                cluster: None,
                error: $owner::ERROR,
            };

            #[inline]
            unsafe fn receive(receiver: &mut Receiver) -> Self {
                // SAFETY: the launch has reserved these bytes for this parameter.
                unsafe { Self::new(Turns::new(receiver.shared(Self::BYTES))) }
            }
        }
    )*};
}

scratches! {
    [P: ReduceProblem, A: Value] Scratch<P, A>, for P;
    [P: ReduceProblem, Largest: Value] Scratch<P, UpTo<Largest>>, for P;
    [D: Distribution, Acc: Value, A: Axis] ScanScratch<D, Acc, A>, for D;
    [D: Distribution, Largest: Value, A: Axis] SortScratch<D, Largest, A>, for D;
    [D: Distribution, A: Axis] SelectScratch<D, A>, for D;
}

#[diagnostic::do_not_recommend]
impl<P: ReduceProblem, const BLOCKS: usize, A: Value> Param for ClusterScratch<P, BLOCKS, A> {
    const KIND: Kind = Kind::Shared {
        bytes: Self::BYTES,
        threads: Some(P::THREADS),
        cluster: Some(BLOCKS),
        error: P::ERROR,
    };

    #[inline]
    unsafe fn receive(receiver: &mut Receiver) -> Self {
        // SAFETY: the launch has reserved these bytes for this parameter, and `check_signature` has
        // compared the cluster's size.
        unsafe { ClusterScratch::new(receiver.shared(Self::BYTES).0) }
    }
}
