//! The functions that are otherwise a vendor's instruction, from exactly rounded ones alone.
//!
//! Their bits are promised to later releases. That freezes the reductions and the polynomials that they
//! share with the ordinary functions, and the `f64` `ln`; golden values catch a change.

use super::coefficients::LOG1P;
use super::exponential::{near_zero, reduce};
use super::parts::{Whole, at_least, at_most, by_width, is_single, ln_2, number, split, two_to};
use super::{fma, sqrt};
use crate::element::{Element, Number, Real};

/// e to the power `x`. A subnormal result is kept.
#[inline]
pub fn exp<T: Real>(x: T) -> T {
    let (r, k) = reduce(at_most(at_least(x, by_width(-110.0, -760.0)), by_width(89.0, 710.0)));
    // In two factors, because 2^k alone may be out of range when the result is not.
    let scale = two_to::<T>(k >> 1);
    fma(scale, near_zero(r), scale) * two_to(k - (k >> 1))
}

/// [`exp`] of an `x` that is not positive, in fewer instructions. It gives 0 for NaN, and for any result
/// below 0.7 times the least normal number.
#[inline]
pub(crate) fn decay<T: Real>(x: T) -> T {
    // At these limits the power of two has the exponent field 0.
    let (r, k) = reduce(x.greater_number(by_width(-88.0, -709.0)));
    let scale = two_to::<T>(k);
    fma(scale, near_zero(r), scale)
}

/// 2 to the power of an `x` that is not positive, and otherwise as [`decay`].
#[inline]
pub(crate) fn binary_decay(x: f32) -> f32 {
    let x = x.greater_number(-127.0);
    let k = Whole::nearest(x, 1.0);
    let scale = two_to::<f32>(k.integer);
    fma(scale, near_zero((x - k.value) * core::f32::consts::LN_2), scale)
}

/// The natural logarithm. That of 1 is 0.
#[inline]
pub fn ln<T: Real>(x: T) -> T {
    if const { !is_single::<T>() } {
        return super::ln(x);
    }
    let is_subnormal = x < f32::MIN_POSITIVE.cast();
    let (m, k) = split(if is_subnormal { x * two_to(32) } else { x });
    let (f, k): (T, T) = (m - T::ONE, (if is_subnormal { k - 32 } else { k }).cast());
    let [head, tail] = ln_2::<T>();
    let result = fma(k, head, f + fma(LOG1P.at(f), f * f, k * tail));
    let outside = if x == T::ZERO { T::LOWEST } else { number(f64::NAN) };
    let result = if x > T::ZERO { result } else { outside };
    if x == T::HIGHEST { x } else { result }
}

/// One over the square root.
#[inline]
pub fn rsqrt<T: Real>(x: T) -> T {
    T::ONE / sqrt(x)
}
