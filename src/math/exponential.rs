//! The functions that rest on an exponential.

use super::coefficients::{ERF, EXPM1, LN_ERFC};
use super::fma;
use super::parts::{Whole, at_least, at_most, by_width, ln_2, number, signed, two_to};
use crate::element::Real;
use core::f64::consts::LOG2_E;

/// The `r` and the `k` for which `x` is `r + k ln 2`, with `|r|` up to half of ln 2.
#[inline]
pub(super) fn reduce<T: Real>(x: T) -> (T, i32) {
    let (k, [head, tail]) = (Whole::nearest(x, LOG2_E), ln_2::<T>());
    (fma(k.value, -tail, fma(k.value, -head, x)), k.integer)
}

/// `exp(r) - 1` of what [`reduce`] leaves.
#[inline]
pub(super) fn near_zero<T: Real>(r: T) -> T {
    fma(EXPM1.at(r), r * r, r)
}

/// `exp(x) - 1`, accurate also where that is small.
#[inline]
pub fn expm1<T: Real>(x: T) -> T {
    let (r, k) = reduce(at_most(at_least(x, number(-40.0)), by_width(89.0, 710.0)));
    // Half of it first, because 2^k alone may be out of range when the result is not.
    let scale = two_to::<T>(k.wrapping_sub(1));
    let half = fma(scale, near_zero(r), scale - number(0.5));
    if x.magnitude() < number(1e-20) { x } else { half + half }
}

/// The hyperbolic tangent. It is also [`reproducible`](crate::reproducible), so no release changes its bits.
#[inline]
pub fn tanh<T: Real>(x: T) -> T {
    let size = at_most(x.magnitude(), number(20.0));
    let (r, k) = reduce(size + size);
    let scale = two_to::<T>(k);
    let less_one = fma(scale, near_zero(r), scale - T::ONE);
    signed(less_one / (less_one + number(2.0)), x)
}

/// `1 / (1 + exp(-x))`, accurate also where that is small.
///
/// `fast_div(1.0, 1.0 + exp(-x))` takes far fewer instructions, but its bits differ between vendors.
#[inline]
pub fn sigmoid<T: Real>(x: T) -> T {
    let (r, k) = reduce(-at_most(x.magnitude(), by_width(110.0, 760.0)));
    // In two factors, so that it may be subnormal.
    let scale = two_to::<T>(k.wrapping_add(100));
    let power = fma(scale, near_zero(r), scale) * two_to(-100);
    (if x < T::ZERO { power } else { T::ONE }) / (T::ONE + power)
}

/// The error function.
#[inline]
pub fn erf<T: Real>(x: T) -> T {
    let size = at_most(x.magnitude(), by_width(4.0, 6.0));
    let near = fma(ERF.at(size * size), size, size);
    let (r, k) = reduce(LN_ERFC.at(size - T::ONE));
    let scale = two_to::<T>(k);
    let far = fma(-scale, near_zero(r), T::ONE - scale);
    signed(if size >= T::ONE { far } else { near }, x)
}
