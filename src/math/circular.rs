//! The sine and the cosine.

use super::coefficients::{COS, HALF_PI, SIN, TWO_OVER_PI};
use super::parts::{Whole, by_width, is_single, number};
use super::{fma, round_even};
use crate::arch::back_end;
use crate::element::{Element, Real};
use crate::meta::{S, unroll};
use core::f64::consts::{FRAC_2_PI, FRAC_PI_2};

/// The `r` and the low bits of the `k` for which `x` is `r + k π/2`, with `|r|` up to about π/4.
#[inline]
fn reduce<T: Real>(x: T) -> (T, i32) {
    if x.magnitude() > by_width((1 << 17) as f32, (1u64 << 48) as f64) {
        if const { !is_single::<T>() } {
            return (number(f64::NAN), 0);
        }
        // This keeps the rare path a branch, which the usual one then does not pay for.
        back_end::end_branch();
        let (r, k) = reduce_huge(x.cast());
        return (r.cast(), k);
    }
    let (k, mut r) = (Whole::nearest(x, FRAC_2_PI), x);
    unroll::<S<3>>(|part| r = fma(-k.value, by_width(HALF_PI.0[part], HALF_PI.1[part]), r));
    (r, k.integer)
}

/// [`reduce`] for any `f32`. Its product with 24 bits of 2/π is exact in an `f64`, and stays so as the
/// whole turns are dropped. That needs no table in memory.
#[inline]
fn reduce_huge(x: f64) -> (f64, i32) {
    let (mut fraction, mut quarters) = (0.0, 0.0);
    unroll::<S<8>>(|piece| {
        let product = x * TWO_OVER_PI[piece];
        let sum = fraction + fma(round_even(product * 0.25), -4.0, product);
        let whole = round_even(sum);
        (fraction, quarters) = (sum - whole, quarters + whole);
    });
    (fraction * FRAC_PI_2, Whole::nearest(quarters, 1.0).integer)
}

/// The sine of `r + quarters * π/2`.
#[inline]
fn turned<T: Real>(r: T, quarters: i32) -> T {
    let square = r * r;
    let (sine, cosine) = (fma(SIN.at(square), square * r, r), fma(COS.at(square), square, T::ONE));
    let size = if quarters & 1 == 0 { sine } else { cosine };
    if quarters & 2 == 0 { size } else { -size }
}

/// The sine of `x` radians. For an `f64` beyond 2<sup>48</sup> it is NaN.
#[inline]
pub fn sin<T: Real>(x: T) -> T {
    let (r, quarters) = reduce(x);
    let sine = turned(r, quarters);
    if x == T::ZERO { x } else { sine }
}

/// The cosine of `x` radians. For an `f64` beyond 2<sup>48</sup> it is NaN.
#[inline]
pub fn cos<T: Real>(x: T) -> T {
    let (r, quarters) = reduce(x);
    turned(r, quarters.wrapping_add(1))
}
