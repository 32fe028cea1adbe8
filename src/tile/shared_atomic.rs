//! Atomic accesses to shared memory.

use super::atomic::{Atomic, AtomicFloat, float_add, signed_or_not};
use super::hazard::{ATOMIC, NONE};
use super::{Shared, SharedIndex, SharedShape};
use crate::arch::mark;
use crate::element::Value;
use crate::targets::instruction::{AtomicOp, Space};
use paste::paste;

macro_rules! atomics {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*): $bound:ident = $method:ident($($op:expr)?);)*) => { paste! {
        /// Each of these is atomic within the block, orders no other access, and gives the old value.
        /// The element has to have been written.
        ///
        /// A barrier is placed between them and the buffer's other accesses, but not between two of them.
        /// Any threads may call one on a variable that `s[i]` works on. Anywhere else, such as through a
        /// struct's field or inside a macro, all threads of the block call it together.
        ///
        /// ```
        /// #[tilefold::kernels(targets(sm_90))]
        /// mod gpu {
        ///     use tilefold::prelude::*;
        ///
        ///     #[kernel(threads = 256)]
        ///     pub fn histogram(x: View<u8>, y: ViewMut<u32>, mut bins: Shared<u32, S<256>>) {
        ///         bins.fill(0);
        ///         // One barrier goes before this loop, and one after it.
        ///         for i in block_stride(x.cols()) {
        ///             bins.atomic_add(usize::from(x.at([i])), 1);
        ///         }
        ///         y.set([thread_id()], bins[thread_id()]);
        ///     }
        /// }
        /// ```
        impl<T: Value, E: SharedShape> Shared<T, E> {$(
            $(#[$doc])*
            #[inline]
            #[cfg_attr(not(tilefold_device), track_caller)]
            pub fn $name(&mut self, index: impl SharedIndex, $($operand: T),*) -> T
            where
                T: $bound,
            {
                mark();
                self.__hazards().prepare(NONE, ATOMIC);
                // SAFETY: that has placed the barrier.
                unsafe { self.[<__ $name>](index, $($operand),*) }
            }

            /// What the macro turns the call into, after it has placed the barrier.
            ///
            /// # Safety
            /// A barrier lies between this and every plain access to that element by another thread.
            #[doc(hidden)]
            #[inline]
            #[cfg_attr(not(tilefold_device), track_caller)]
            pub unsafe fn [<__ $name>](&mut self, index: impl SharedIndex, $($operand: T),*) -> T
            where
                T: $bound,
            {
                mark();
                let element = self.base().add(index.flat::<E>(self.len()));
                // SAFETY: `flat` checked the bounds.
                unsafe { element.$method($($op,)? $($operand),*) }
            }
        )*}
    }};
}

// `ATOMICS` in the macro's `place/element.rs` has the same names.
atomics! {
    /// Adds to one element, wrapping.
    atomic_add(value): Atomic = atomic(AtomicOp::Add);
    /// Lowers one element to at most `value`.
    atomic_min(value): Atomic = atomic(signed_or_not::<T>(AtomicOp::MinSigned, AtomicOp::MinUnsigned));
    /// Raises one element to at least `value`.
    atomic_max(value): Atomic = atomic(signed_or_not::<T>(AtomicOp::MaxSigned, AtomicOp::MaxUnsigned));
    /// Clears those bits of one element that are clear in `value`.
    atomic_and(value): Atomic = atomic(AtomicOp::And);
    /// Sets those bits of one element that are set in `value`.
    atomic_or(value): Atomic = atomic(AtomicOp::Or);
    /// Flips those bits of one element that are set in `value`.
    atomic_xor(value): Atomic = atomic(AtomicOp::Xor);
    /// Reads one element. Unlike `s[i]`, it needs no barrier after another thread's atomic.
    atomic_load(): Atomic = atomic_load();
    /// Writes one element.
    atomic_exchange(value): Atomic = atomic(AtomicOp::Exchange);
    /// Writes `new` to one element if that is `expected`.
    atomic_compare_exchange(expected, new): Atomic = atomic_compare_exchange();
    /// Adds to a float. The threads add in no fixed order, so the bits of the sum may differ from run to
    /// run and from target to target.
    atomic_add_nondeterministic(value): AtomicFloat = atomic(float_add::<T>(Space::Shared));
}
