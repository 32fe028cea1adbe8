//! The ways to combine partials in shared memory.

use super::plan::Strategy;
use crate::sealed::Sealed;

/// How the third stage combines the warps' partials once they are in shared memory.
pub trait CrossWarpPolicy: Sealed + 'static {
    #[doc(hidden)]
    const STRATEGY: Strategy;
}

macro_rules! policies {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Sealed for $name {}

        impl CrossWarpPolicy for $name {
            const STRATEGY: Strategy = Strategy::$name;
        }
    )*};
}

policies! {
    /// [`Tree`] or [`TwoRound`], whichever is shorter for the shape. They give the same bits.
    Auto
    /// Every thread reads all the partials, with wide loads, and combines them pairwise. It wins for
    /// few warps.
    Tree
    /// TVM's way: each lane reads one partial, and every warp shuffles again. It wins for many warps
    /// and for large accumulators.
    TwoRound
    /// ck_tile's left-to-right fold. Its order depends on the warp width, so float results may differ
    /// between vendors.
    Linear
}
