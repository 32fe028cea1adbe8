//! Unsigned integers that order as the numbers that they stand for.

use crate::element::{Bits, Element, Number, for_each_word, from_words};

/// Which elements come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The least.
    Ascending,
    /// The greatest.
    Descending,
}

/// `u64` for numbers of 8 bytes, and else `u32`.
pub(crate) trait Key: Number + Bits {}

impl Key for u32 {}
impl Key for u64 {}

/// Calls a function whose first type is the [`Key`] of the number `$number`.
macro_rules! with_key {
    ($number:ty, $function:ident::<$($generic:ty),*>($($argument:expr),*)) => {
        if const { <$number>::BYTES == 8 } {
            $function::<u64, $($generic),*>($($argument),*)
        } else {
            $function::<u32, $($generic),*>($($argument),*)
        }
    };
}
pub(super) use with_key;

/// The highest bit of a `T`, and all of its bits.
const fn masks<T: Number>() -> [u64; 2] {
    [1 << (8 * T::BYTES - 1), u64::MAX >> (64 - 8 * T::BYTES)]
}

impl Order {
    /// It has no more bits than `x`, and the least comes first.
    #[inline]
    pub(super) fn key<K: Key, T: Number>(self, x: T) -> K {
        let ([sign, all], mut bits) = (const { masks::<T>() }, 0);
        for_each_word(x, |at, word| bits |= u64::from(word) << (32 * at));
        let of_float = if x < T::ZERO { bits ^ all } else { bits | sign };
        let ascending = match T::INTEGER {
            Some(is_signed) => bits ^ if is_signed { sign } else { 0 },
            None => of_float | (all * u64::from(crate::op::is_nan(x))),
        };
        (if self == Order::Descending { ascending ^ all } else { ascending }).cast()
    }

    /// The key of any number.
    #[inline]
    pub(crate) fn wide_key<T: Number>(self, x: T) -> u64 {
        self.key(x)
    }

    /// A number with that key.
    #[inline]
    pub(crate) fn number<K: Key, T: Number>(self, key: K) -> T {
        let [sign, all] = const { masks::<T>() };
        let ascending = key.cast::<u64>() ^ if self == Order::Descending { all } else { 0 };
        let bits = match T::INTEGER {
            Some(is_signed) => ascending ^ if is_signed { sign } else { 0 },
            None => ascending ^ if ascending & sign == 0 { all } else { sign },
        };
        from_words(|at| (bits >> (32 * at)) as u32)
    }
}
