//! Atomic accesses to global memory.

use super::{Layout, Position, ViewMut};
use crate::arch::lanes::is_nvidia;
use crate::arch::mark;
use crate::element::Number;
use crate::targets::instruction::{AtomicOp, Space};

/// An integer of 32 or 64 bits. For floats, whose sum depends on the order, see [`AtomicFloat`].
#[diagnostic::on_unimplemented(
    message = "atomics need an integer of 32 or 64 bits, not `{Self}`",
    note = "`f32` and `f64` have `atomic_add_nondeterministic`, whose bits may differ from run to run"
)]
pub trait Atomic: Number {}

impl Atomic for i32 {}
impl Atomic for u32 {}
impl Atomic for i64 {}
impl Atomic for u64 {}

/// `f32` or `f64`, which have [`atomic_add_nondeterministic`](ViewMut::atomic_add_nondeterministic).
#[diagnostic::on_unimplemented(
    message = "a float atomic needs `f32` or `f64`, not `{Self}`",
    note = "integers have `atomic_add`, whose sum is the same in every run"
)]
pub trait AtomicFloat: Number {}

impl AtomicFloat for f32 {}
impl AtomicFloat for f64 {}

#[inline]
pub(super) fn signed_or_not<T: Atomic>(signed: AtomicOp, unsigned: AtomicOp) -> AtomicOp {
    if T::INTEGER == Some(true) { signed } else { unsigned }
}

#[inline]
pub(super) fn float_add<T: AtomicFloat>(space: Space) -> AtomicOp {
    let flushes = is_nvidia() && space == Space::Global && T::BYTES == 4;
    if flushes { AtomicOp::AddFloatFlushed } else { AtomicOp::AddFloat }
}

macro_rules! atomics {
    ($($(#[$doc:meta])* $name:ident $signed:ident $unsigned:ident)*) => {
        impl<T: Atomic, L: Layout> ViewMut<T, L> {$(
            $(#[$doc])*
            /// It is atomic across the GPU, orders no other access, and gives the old value.
            #[inline]
            #[cfg_attr(not(tilefold_device), track_caller)]
            pub fn $name(&self, at: impl Position, value: T) -> T {
                mark();
                let op = signed_or_not::<T>(AtomicOp::$signed, AtomicOp::$unsigned);
                // SAFETY: `pointer` checked the bounds, and the view is writable.
                unsafe { self.pointer(at).atomic(op, value) }
            }
        )*}
    };
}

atomics! {
    /// Adds to one element, wrapping.
    atomic_add Add Add
    /// Lowers one element to at most `value`.
    atomic_min MinSigned MinUnsigned
    /// Raises one element to at least `value`.
    atomic_max MaxSigned MaxUnsigned
    /// Clears those bits of one element that are clear in `value`.
    atomic_and And And
    /// Sets those bits of one element that are set in `value`.
    atomic_or Or Or
    /// Flips those bits of one element that are set in `value`.
    atomic_xor Xor Xor
}

impl<T: AtomicFloat, L: Layout> ViewMut<T, L> {
    /// Adds to a float. It is atomic across the GPU, orders no other access, and gives the old value.
    ///
    /// The threads add in no fixed order, so the bits of the sum may differ from run to run and from
    /// target to target. NVIDIA also takes a subnormal `f32`, as an operand or as the sum, for zero.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn atomic_add_nondeterministic(&self, at: impl Position, value: T) -> T {
        mark();
        // SAFETY: `pointer` checked the bounds, and the view is writable.
        unsafe { self.pointer(at).atomic(float_add::<T>(Space::Global), value) }
    }
}

/// These too are atomic across the GPU, and order no other access. [`fence`](crate::arch::fence) does.
impl<T: Atomic, L: Layout> ViewMut<T, L> {
    /// Reads one element. Unlike [`at`](Self::at), a loop over this sees another block's write.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn atomic_load(&self, at: impl Position) -> T {
        mark();
        // SAFETY: `pointer` checked the bounds, and the view is writable.
        unsafe { self.pointer(at).atomic_load() }
    }

    /// Writes one element.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn atomic_store(&self, at: impl Position, value: T) {
        mark();
        // SAFETY: as in `atomic_load`.
        unsafe { self.pointer(at).atomic_store(value) }
    }

    /// Writes one element, and gives the old value.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn atomic_exchange(&self, at: impl Position, value: T) -> T {
        mark();
        // SAFETY: as in `atomic_load`.
        unsafe { self.pointer(at).atomic_exchange(value) }
    }

    /// Writes `new` to one element if that is `expected`, and gives the old value either way.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn atomic_compare_exchange(&self, at: impl Position, expected: T, new: T) -> T {
        mark();
        // SAFETY: as in `atomic_load`.
        unsafe { self.pointer(at).atomic_compare_exchange(expected, new) }
    }
}
