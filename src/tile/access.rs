//! What a kernel may do with global memory.

use crate::sealed::Sealed;

/// What a kernel may do with a [`View`](super::View): [`ReadOnly`], [`Aliased`] or [`ReadWrite`].
pub trait Access: Sealed + 'static {
    #[doc(hidden)]
    const WRITES: bool;
    #[doc(hidden)]
    const MAY_OVERLAP_WRITES: bool;
}

macro_rules! accesses {
    ($($(#[$doc:meta])* $name:ident $writes:literal $overlaps:literal)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Sealed for $name {}

        impl Access for $name {
            const WRITES: bool = $writes;
            const MAY_OVERLAP_WRITES: bool = $overlaps;
        }
    )*};
}

accesses! {
    /// Reads memory that nothing writes during the launch, through the read-only cache.
    ReadOnly false false
    /// Reads memory that another argument may write, for kernels that can also run in place.
    Aliased false true
    /// Reads and writes.
    ReadWrite true true
}
