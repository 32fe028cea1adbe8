//! Conversions to narrow floats that are written once for every back end.

/// Rounds to `f32` so that a second rounding, to 16 bits or fewer, gives what rounding `x` directly
/// would: an inexact result gets an odd last bit, and so never looks like a tie.
#[inline]
pub(crate) fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    let bits = nearest.to_bits();
    if f64::from(nearest) == x || x.is_nan() || bits & 1 == 1 {
        nearest
    } else if f64::from(nearest).abs() > x.abs() {
        f32::from_bits(bits - 1)
    } else {
        f32::from_bits(bits + 1)
    }
}

/// The same for an integer. Past 2^53, where `f64` would round, its low bits only count as one.
#[inline]
pub(crate) fn round_integer_to_odd(size: u64, is_negative: bool) -> f32 {
    let exact =
        if size >> 53 == 0 { size } else { size & !0x7ff | u64::from(size & 0x7ff != 0) << 11 };
    round_to_odd(if is_negative { -(exact as f64) } else { exact as f64 })
}

/// Implements the constructors of an element narrower than `f32` from the wider types.
macro_rules! cast_through_f32 {
    () => {
        #[inline]
        fn cast_f64(x: f64) -> Self {
            Self::cast_f32($crate::numeric::narrow::round_to_odd(x))
        }

        #[inline]
        fn cast_i64(x: i64) -> Self {
            Self::cast_f32($crate::numeric::narrow::round_integer_to_odd(x.unsigned_abs(), x < 0))
        }

        #[inline]
        fn cast_u64(x: u64) -> Self {
            Self::cast_f32($crate::numeric::narrow::round_integer_to_odd(x, false))
        }
    };
}
pub(crate) use cast_through_f32;

/// Rounds to E4M3, to nearest even, saturating at 448. Every NaN becomes 0x7f.
#[inline]
fn f32_to_e4m3(x: f32) -> u8 {
    // An `f32` of this size has the spacing of E4M3's subnormals, so adding it does their rounding.
    const SUBNORMAL_BASE: f32 = 16384.0;
    let size = super::minimum_number_f32(x.abs(), 448.0);
    let bits = size.to_bits();
    let magnitude = if size < 1.0 / 64.0 {
        (size + SUBNORMAL_BASE).to_bits() - SUBNORMAL_BASE.to_bits()
    } else {
        ((bits + 0x7_ffff + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3)
    };
    if x.is_nan() { 0x7f } else { (x.to_bits() >> 24 & 0x80 | magnitude) as u8 }
}

/// The first in the low byte.
#[inline]
pub(crate) fn e4m3_pair([low, high]: [f32; 2]) -> u16 {
    let in_software = || u16::from_le_bytes([f32_to_e4m3(low), f32_to_e4m3(high)]);
    super::e4m3_pair_in_hardware([low, high]).unwrap_or_else(in_software)
}

#[inline]
pub(crate) fn e4m3_to_f32(bits: u8) -> f32 {
    // In an `f32`'s places, the exponent is too low by the difference of the two biases.
    let unscaled = f32::from_bits(u32::from(bits & 0x80) << 24 | u32::from(bits & 0x7f) << 20);
    if bits & 0x7f == 0x7f { f32::NAN } else { unscaled * f32::from_bits((127 + 120) << 23) }
}
