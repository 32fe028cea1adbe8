//! What every scalar type can do.

use super::value::{Value, Widen};
use crate::sealed::Sealed;

/// A scalar: `f16`, `bf16`, `f32`, `f64`, [`f8e4m3`](super::f8e4m3), an integer of 8 to 64 bits, or `bool`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a scalar element type",
    note = "the elements are f16, bf16, f32, f64, integers of 8 to 64 bits, and bool"
)]
pub trait Element: Value + Default + PartialOrd + core::fmt::Debug + Sealed {
    /// Converts as Rust's `as` does: to a float it rounds to nearest, ties to even; from a float to
    /// an integer it truncates and saturates; between integers it wraps. Nonzero is `true`.
    fn cast<U: Element>(self) -> U;

    /// Hardware narrows two `f32` at a time.
    #[doc(hidden)]
    #[inline]
    fn cast_pair<U: Element>([a, b]: [Self; 2]) -> [U; 2] {
        [a.cast(), b.cast()]
    }

    #[doc(hidden)]
    #[inline]
    fn cast_f32_pair([a, b]: [f32; 2]) -> [Self; 2] {
        [Self::cast_f32(a), Self::cast_f32(b)]
    }

    #[doc(hidden)]
    fn cast_f32(x: f32) -> Self;
    #[doc(hidden)]
    fn cast_f64(x: f64) -> Self;
    #[doc(hidden)]
    fn cast_i64(x: i64) -> Self;
    #[doc(hidden)]
    fn cast_u64(x: u64) -> Self;
}

/// An element with arithmetic and an order. Integers wrap.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no arithmetic",
    note = "reduce it in a numeric compute type, as in `Reduce2dProblem<bool, u32, Shape>`"
)]
pub trait Number: Element {
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// Minus infinity, or the type's minimum.
    const LOWEST: Self;
    /// Infinity, or the type's maximum.
    const HIGHEST: Self;

    /// The sum.
    fn plus(self, other: Self) -> Self;
    /// The product.
    fn times(self, other: Self) -> Self;
    /// The absolute value. An unsigned value is its own; so is the lowest signed value, which wraps.
    fn magnitude(self) -> Self;
    /// The greater, with -0 below +0; NaN if either is.
    fn greater(self, other: Self) -> Self;
    /// The lesser, with -0 below +0; NaN if either is.
    fn lesser(self, other: Self) -> Self;
    /// The greater, with -0 below +0; the other if one is NaN.
    fn greater_number(self, other: Self) -> Self;
    /// The lesser, with -0 below +0; the other if one is NaN.
    fn lesser_number(self, other: Self) -> Self;

    /// `Some(is_signed)` for an integer.
    #[doc(hidden)]
    const INTEGER: Option<bool>;

    /// An `i32` that orders as the value does, for types of up to 32 bits. Both zeros share a key;
    /// every NaN gets `nan`, which is `i32::MAX` or `i32::MIN`.
    #[doc(hidden)]
    fn to_key(self, nan: i32) -> i32;

    #[doc(hidden)]
    fn from_key(key: i32) -> Self;

    /// The greater or the lesser of each half of two words, where that is one instruction. NaN wins.
    #[doc(hidden)]
    #[inline]
    fn __extreme_of_pairs(_pairs: [u32; 2], _greatest: bool) -> Option<u32> {
        None
    }
}

impl<T: Element, C: Element> Widen<C> for T {
    #[inline]
    fn widen(self) -> C {
        self.cast()
    }
}

/// Implements [`Value`] for a scalar, given its conversions to and from an unsigned integer.
macro_rules! scalar_value {
    ($type:ty, $bits:ty, $zeroed:expr, $to_bits:expr, $from_bits:expr) => {
        impl $crate::sealed::Sealed for $type {}

        // SAFETY: `WORDS` counts the words that `map_words` visits, and the last holds the last byte.
        unsafe impl $crate::element::Value for $type {
            const BYTES: usize = size_of::<$type>();
            const WORDS: usize = size_of::<$type>().div_ceil(4);
            const ZEROED: Self = $zeroed;
            const __TYPE: $crate::element::types::Type = $crate::element::types::Type::Scalar {
                name: stringify!($type),
                bytes: Self::BYTES,
            };

            #[inline]
            fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self {
                let (to_bits, from_bits): (fn(Self) -> $bits, fn($bits) -> Self) =
                    ($to_bits, $from_bits);
                let bits = to_bits(self) as u64;
                let low = f(bits as u32);
                if const { Self::WORDS == 1 } {
                    return from_bits(low as $bits);
                }
                from_bits($crate::numeric::join_words(low, f((bits >> 32) as u32)) as $bits)
            }
        }
    };
}
pub(super) use scalar_value;

/// Implements the four hidden constructors of [`Element`] with one expression in `x`.
macro_rules! cast_from_each {
    (|$x:ident| $convert:expr) => {
        cast_from_each!(@ $x, $convert, cast_f32 f32, cast_f64 f64, cast_i64 i64, cast_u64 u64);
    };
    (@ $x:ident, $convert:expr, $($name:ident $source:ty),*) => {$(
        #[inline]
        fn $name($x: $source) -> Self {
            $convert
        }
    )*};
}
pub(super) use cast_from_each;
