//! FP8, and the rounding casts that quantisation needs.

use super::Element;
use super::scalar::scalar_value;
use crate::numeric::{self, narrow};

/// The OCP 8-bit float E4M3, PyTorch's `float8_e4m3fn`, on every target. It is for storage: its
/// greatest value is 448, and it has no infinity. Casts to it round to nearest even and saturate.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct f8e4m3(u8);

impl f8e4m3 {
    /// The value with these bits.
    #[inline]
    pub const fn from_bits(bits: u8) -> Self {
        f8e4m3(bits)
    }

    /// Its bits.
    #[inline]
    pub const fn to_bits(self) -> u8 {
        self.0
    }
}

scalar_value!(f8e4m3, u8, f8e4m3(0), f8e4m3::to_bits, f8e4m3::from_bits);

impl Element for f8e4m3 {
    #[inline]
    fn cast<U: Element>(self) -> U {
        U::cast_f32(narrow::e4m3_to_f32(self.0))
    }

    #[inline]
    fn cast_f32(x: f32) -> Self {
        Self::cast_f32_pair([x, 0.0])[0]
    }

    #[inline]
    fn cast_f32_pair(pair: [f32; 2]) -> [Self; 2] {
        let [low, high] = narrow::e4m3_pair(pair).to_le_bytes();
        [f8e4m3(low), f8e4m3(high)]
    }

    narrow::cast_through_f32!();
}

impl PartialEq for f8e4m3 {
    fn eq(&self, other: &Self) -> bool {
        self.cast::<f32>() == other.cast::<f32>()
    }
}

impl PartialOrd for f8e4m3 {
    fn partial_cmp(&self, other: &Self) -> Option<core::cmp::Ordering> {
        self.cast::<f32>().partial_cmp(&other.cast())
    }
}

impl core::fmt::Debug for f8e4m3 {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.cast::<f32>().fmt(f)
    }
}

/// A type to quantise to: an integer of 8 or 16 bits, or [`f8e4m3`].
#[diagnostic::on_unimplemented(
    message = "quantise to an integer of 8 or 16 bits or to `f8e4m3`, not `{Self}`"
)]
pub trait Quantized: Element {
    /// Its greatest value.
    const LIMIT: f32;

    /// The nearest value, with ties to even, and the nearest end of the range beyond it. NaN stays NaN
    /// in a float, and becomes zero in an integer.
    #[inline]
    fn quantize(x: f32) -> Self {
        Self::rounded(x).cast()
    }

    /// What makes [`Element::cast`] round to nearest.
    #[doc(hidden)]
    #[inline]
    fn rounded(x: f32) -> f32 {
        numeric::round_even_f32(x)
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Quantized for $type {
            const LIMIT: f32 = <$type>::MAX as f32;
        }
    )*};
}

integers!(i8 u8 i16 u16);

impl Quantized for f8e4m3 {
    const LIMIT: f32 = 448.0;

    #[inline]
    fn rounded(x: f32) -> f32 {
        x
    }
}
