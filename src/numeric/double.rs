//! `exp`, `exp2` and `ln` of an `f64`, which no GPU has an instruction for.
//!
//! They use only exact operations, so every back end gives the same bits. They hold no table and
//! no loop, so they need no memory.

use super::{fma_f64 as fma, round_even_f64};
use core::f64::consts::{LN_2, LOG2_E, SQRT_2};
use seq_macro::seq;

/// What `LN_2` lacks of ln 2.
pub(crate) const LN_2_TAIL: f64 = 2.319_046_813_846_299_6e-17;

const fn inverse_factorial(n: u32) -> f64 {
    if n == 0 { 1.0 } else { inverse_factorial(n - 1) / n as f64 }
}

/// The coefficients below the highest, in the order of Horner's rule.
const fn taylor_term(step: u32) -> f64 {
    inverse_factorial(12 - step)
}

const fn atanh_term(step: u32) -> f64 {
    2.0 / (23 - 2 * step) as f64
}

/// `exp(r) * 2^k`, for `|r| <= ln(2) / 2` and a whole `k` of at most 1100 in size.
#[inline]
fn scaled_exp(r: f64, k: f64) -> f64 {
    let mut series = const { inverse_factorial(13) };
    seq!(N in 0..13 {
        series = fma(series, r, const { taylor_term(N) });
    });
    // Two factors, because 2^k alone may be out of range when the product is not.
    let power = |k: i32| f64::from_bits(((k + 1023) as u64) << 52);
    let half = k as i32 / 2;
    series * power(half) * power(k as i32 - half)
}

#[inline]
pub(crate) fn exp(x: f64) -> f64 {
    let x = x.clamp(-760.0, 760.0);
    let k = round_even_f64(x * LOG2_E);
    scaled_exp(fma(-k, LN_2_TAIL, fma(-k, LN_2, x)), k)
}

#[inline]
pub(crate) fn exp2(x: f64) -> f64 {
    let x = x.clamp(-1100.0, 1100.0);
    let k = round_even_f64(x);
    scaled_exp(fma(x - k, LN_2, (x - k) * LN_2_TAIL), k)
}

#[inline]
pub(crate) fn ln(x: f64) -> f64 {
    let (normal, bias) =
        if x < f64::MIN_POSITIVE { (x * (1u64 << 54) as f64, 1077) } else { (x, 1023) };
    let exponent = (normal.to_bits() >> 52) as i32 - bias;
    let mantissa = f64::from_bits(normal.to_bits() & ((1 << 52) - 1) | 1023 << 52);
    let (m, k) =
        if mantissa > SQRT_2 { (mantissa / 2.0, exponent + 1) } else { (mantissa, exponent) };

    // With f = m - 1 and s = f / (2 + f): ln m = 2 atanh s = f - s * (f - 2 s^2 / 3 - 2 s^4 / 5 ...).
    let f = m - 1.0;
    let s = f / (2.0 + f);
    let mut series = 0.0;
    seq!(N in 0..11 {
        series = (series + const { atanh_term(N) }) * (s * s);
    });
    let k = f64::from(k);
    let result = fma(k, LN_2, fma(k, LN_2_TAIL, fma(-s, f - series, f)));

    if x > 0.0 && x < f64::INFINITY {
        result
    } else if x == 0.0 {
        f64::NEG_INFINITY
    } else if x > 0.0 {
        x
    } else {
        f64::NAN
    }
}
