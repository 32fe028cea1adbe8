//! The functions that rest on a logarithm.

use super::coefficients::{ATANH, LOG1P};
use super::exponential::{near_zero, reduce};
use super::parts::{by_width, is_single, ln_2, number, signed, split, two_to};
use super::{fma, ln, round_even};
use crate::element::{Element, Real};

/// `ln(1 + x)`, accurate also where `x` is small.
#[inline]
pub fn log1p<T: Real>(x: T) -> T {
    let sum = T::ONE + x;
    let result = if const { is_single::<T>() } {
        // `1 + f` is `(1 + x) / 2^k`, without the rounding of the sum. 2^-k alone may be out of range.
        let (k, quarter) = (split(sum).1, number::<T>(0.25));
        let scale = two_to::<T>(2 - k);
        let f = fma(x * quarter, scale, fma(quarter, scale, -T::ONE));
        fma(k.cast(), number(core::f64::consts::LN_2), fma(LOG1P.at(f), f * f, f))
    } else {
        ln(sum) + (x - (sum - T::ONE)) / sum
    };
    let outside = if sum == T::ZERO { T::LOWEST } else { number(f64::NAN) };
    let result = if sum > T::ZERO { result } else { outside };
    if (x.magnitude() < number(1e-20)) | (x == T::HIGHEST) { x } else { result }
}

/// The rounded sum and what it lacks. `large` is zero, or at least as large as `small`.
#[inline]
fn exact_sum<T: Real>(large: T, small: T) -> (T, T) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// The rounded product and what it lacks.
#[inline]
fn exact_product<T: Real>(a: T, b: T) -> (T, T) {
    let product = a * b;
    (product, fma(a, b, -product))
}

/// The logarithm of a positive, finite `x` as the sum of two floats. [`pow`] multiplies its error by
/// up to 700, so it needs ten more bits than one float has.
#[inline]
fn long_ln<T: Real>(x: T) -> (T, T) {
    let is_subnormal = x < by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE);
    let (m, k) = split(if is_subnormal { x * two_to(64) } else { x });
    let k: T = (if is_subnormal { k - 64 } else { k }).cast();

    // With s = (m - 1) / (m + 1): ln m = 2 atanh s = 2s + 2s³/3 + .., and those two terms need two floats.
    let (f, inverse, two) = (m - T::ONE, T::ONE / (m + T::ONE), number::<T>(2.0));
    let s = f * inverse;
    let s_low = fma(-s, f, fma(-two, s, f)) * inverse;
    let (square, square_low) = exact_product(s, s);
    let (cube, cube_low) = exact_product(square, s);
    let thirds = number::<T>(2.0 / 3.0);
    let thirds_low = fma(thirds, number(-3.0), two) / number(3.0);
    let (term, low) = exact_product(cube, thirds);
    let low = fma(fma(square_low, s, cube_low), thirds, fma(cube, thirds_low, low));
    let low = fma(fma(square, two, two), s_low, low);
    let (of_m, lost) = exact_sum(s + s, term);
    let low = fma(cube * square, ATANH.at(square), low + lost);

    let [head, tail] = ln_2::<T>();
    let (high, lost) = exact_sum(k * head, of_m);
    exact_sum(high, fma(k, tail, low + lost))
}

/// `x` to the power `y`, with the special cases of C's `pow`.
#[inline]
pub fn pow<T: Real>(x: T, y: T) -> T {
    let size = x.magnitude();
    let is_extreme = (size == T::ZERO) | (size == T::HIGHEST);
    let (high, low) = long_ln(size);
    let (z, z_low) = exact_product(if is_extreme { signed(T::HIGHEST, high) } else { high }, y);
    let (r, k) = reduce(z);
    // In two factors, because 2^k alone may be out of range when the result is not.
    let scale = two_to::<T>(k >> 1);
    let power = fma(scale, near_zero(r + fma(low, y, z_low)), scale) * two_to(k - (k >> 1));
    let beyond = if z < T::ZERO { T::ZERO } else { z * T::HIGHEST };
    let power = if z.magnitude() < by_width(110.0, 760.0) { power } else { beyond };
    let power = if size == T::ONE && y.magnitude() >= T::ZERO { T::ONE } else { power };

    let (is_whole, half) = (round_even(y) == y, y * number(0.5));
    let power = if is_whole & (round_even(half) != half) { signed(power, x) } else { power };
    let is_defined = (x >= T::ZERO) | (x == T::LOWEST) | ((x < T::ZERO) & is_whole);
    let power = if is_defined { power } else { number(f64::NAN) };
    if (x == T::ONE) | (y == T::ZERO) { T::ONE } else { power }
}
