//! The addresses of elements, for assembly.

use super::{Access, Layout, Position, Shared, SharedIndex, SharedShape, View};
use crate::arch::mark;
use crate::arch::memory::Pointer;
use crate::element::Value;
use crate::targets::instruction::Space;
use core::marker::PhantomData;

macro_rules! addresses {
    ($($(#[$doc:meta])* $name:ident $space:ident)*) => {$(
        $(#[$doc])*
        ///
        /// It is a parameter for [`assembly!`](crate::assembly), whose Rust arm reads and writes through it.
        /// The simulator checks those accesses like any other.
        #[repr(transparent)]
        pub struct $name<T>(*mut u8, PhantomData<T>);

        impl<T> Clone for $name<T> {
            #[inline]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T: Value> $name<T> {
            #[inline]
            fn pointer(self) -> Pointer<T> {
                Pointer::new(Space::$space, self.0)
            }

            /// The address that lies so many elements further on in memory.
            #[inline]
            #[must_use]
            pub fn offset(self, elements: usize) -> Self {
                $name(self.pointer().add(elements).address, PhantomData)
            }

            /// Reads the element.
            ///
            /// # Safety
            /// It lies inside the view or the buffer that the address came from. In shared memory, a
            /// barrier lies between this and every write to it by another thread.
            #[inline]
            #[cfg_attr(not(tilefold_device), track_caller)]
            pub unsafe fn read(self) -> T {
                mark();
                // SAFETY: the caller's promise.
                unsafe { self.pointer().read() }
            }

            /// Writes the element.
            ///
            /// # Safety
            /// It lies inside the `ViewMut` or the buffer that the address came from. In shared memory, a
            /// barrier lies between this and every access to it by another thread.
            #[inline]
            #[cfg_attr(not(tilefold_device), track_caller)]
            pub unsafe fn write(self, value: T) {
                mark();
                // SAFETY: the caller's promise.
                unsafe { self.pointer().write(value) }
            }
        }
    )*};
}

addresses! {
    /// Where an element lies in global memory, from [`View::global_address`].
    GlobalAddress Global
    /// Where an element lies in shared memory, from [`Shared::address_unsynced`].
    SharedAddress Shared
}

impl<T: Value, L: Layout, A: Access> View<T, L, A> {
    /// The address of one element. Outside the view, a GPU traps and the simulator reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn global_address(&self, at: impl Position) -> GlobalAddress<T> {
        mark();
        GlobalAddress(self.pointer(at).address, PhantomData)
    }
}

impl<T: Value, E: SharedShape> Shared<T, E> {
    /// The address of one element, whose bounds it checks. Placed barriers do not know about accesses
    /// through it.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn address_unsynced(&self, index: impl SharedIndex) -> SharedAddress<T> {
        mark();
        SharedAddress(self.base().add(index.flat::<E>(self.len())).address, PhantomData)
    }
}
