//! What a sort moves: an element's key, above the place that it came from.
//!
//! No two entries of a row are equal, so any way of sorting them is stable.

use crate::element::Value;

/// A key and a source in a few words.
pub(crate) trait Entry: Value {
    /// It comes after every element, and its source is past every row.
    const LAST: Self;

    fn new(key: u64, source: u32) -> Self;
    fn key(self) -> u64;
    fn source(self) -> u32;
    fn goes_before(self, other: Self) -> bool;
}

macro_rules! packed {
    ($($whole:ident of $half:ident),*) => {$(
        impl Entry for $whole {
            const LAST: Self = $whole::MAX;

            #[inline]
            fn new(key: u64, source: u32) -> Self {
                (key as $whole) << $half::BITS | source as $whole
            }

            #[inline]
            fn key(self) -> u64 {
                (self >> $half::BITS) as u64
            }

            #[inline]
            fn source(self) -> u32 {
                self as $half as u32
            }

            #[inline]
            fn goes_before(self, other: Self) -> bool {
                self < other
            }
        }
    )*};
}

packed!(u32 of u16, u64 of u32);

impl Entry for (u64, u32) {
    const LAST: Self = (u64::MAX, u32::MAX);

    #[inline]
    fn new(key: u64, source: u32) -> Self {
        (key, source)
    }

    #[inline]
    fn key(self) -> u64 {
        self.0
    }

    #[inline]
    fn source(self) -> u32 {
        self.1
    }

    #[inline]
    fn goes_before(self, other: Self) -> bool {
        (self.0 < other.0) | ((self.0 == other.0) & (self.1 < other.1))
    }
}

/// The bytes of an entry that has room for any source, and for a key of `key_bytes`.
pub(crate) const fn entry_bytes(key_bytes: usize) -> usize {
    if key_bytes > 4 { 12 } else { 8 }
}

/// Calls a function whose first type is an [`Entry`] for the number `$number`. `$narrow` is the one for
/// numbers of one or two bytes: `u32` if every source is below 65,535, and else `u64`.
macro_rules! with_entry {
    ($number:ty, $narrow:ty, $function:ident::<$($generic:ty),*>($($argument:expr),*)) => {
        if const { <$number>::BYTES == 8 } {
            $function::<(u64, u32), $($generic),*>($($argument),*)
        } else if const { <$number>::BYTES == 4 } {
            $function::<u64, $($generic),*>($($argument),*)
        } else {
            $function::<$narrow, $($generic),*>($($argument),*)
        }
    };
}
pub(crate) use with_entry;
