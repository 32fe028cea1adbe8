//! The elements that comparing tiles gives.

use core::fmt::{self, Debug, Formatter};
use core::ops::{BitAnd, BitOr, Not};

/// The outcome of a [comparison](crate::math::lt) at one position. `bool::from` reads it.
///
/// It takes a word, because rustc packs eight `bool`s into one integer, in which LLVM loses track of
/// which are masked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Condition(u32);

impl From<bool> for Condition {
    #[inline]
    fn from(holds: bool) -> Self {
        Condition(holds.into())
    }
}

impl From<Condition> for bool {
    #[inline]
    fn from(condition: Condition) -> bool {
        condition.0 != 0
    }
}

impl BitAnd for Condition {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Condition(self.0 & other.0)
    }
}

impl BitOr for Condition {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Condition(self.0 | other.0)
    }
}

impl Not for Condition {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Condition(self.0 ^ 1)
    }
}

impl Debug for Condition {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        bool::from(*self).fmt(f)
    }
}
