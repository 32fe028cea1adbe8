//! What the functions are made of, for `f32` and `f64` alike. All of it is exactly rounded.

use super::fma;
use crate::element::{Element, Real};
use crate::meta::{S, unroll};
use core::f64::consts::LN_2;

#[inline]
pub const fn is_single<T>() -> bool {
    size_of::<T>() == 4
}

/// A constant as a `T`.
#[inline]
pub fn number<T: Real>(x: f64) -> T {
    x.cast()
}

/// A constant that differs between `f32` and `f64`.
#[inline]
pub fn by_width<T: Real>(single: f32, double: f64) -> T {
    if const { is_single::<T>() } { single.cast() } else { double.cast() }
}

/// `x` with the sign of `sign`.
#[inline]
pub fn signed<T: Real>(x: T, sign: T) -> T {
    if const { is_single::<T>() } {
        x.cast::<f32>().copysign(sign.cast()).cast()
    } else {
        x.cast::<f64>().copysign(sign.cast()).cast()
    }
}

/// The lesser, or `x` if that is NaN.
#[inline]
pub fn at_most<T: Real>(x: T, limit: T) -> T {
    if x > limit { limit } else { x }
}

/// The greater, or `x` if that is NaN.
#[inline]
pub fn at_least<T: Real>(x: T, limit: T) -> T {
    if x < limit { limit } else { x }
}

/// ln 2 in two parts. The first is so short that its product with any exponent is exact.
#[inline]
pub fn ln_2<T: Real>() -> [T; 2] {
    const HEAD: [f64; 2] =
        [f64::from_bits(LN_2.to_bits() >> 38 << 38), f64::from_bits(LN_2.to_bits() >> 12 << 12)];
    const TAIL: f64 = crate::numeric::double::LN_2_TAIL;
    [by_width(HEAD[0] as f32, HEAD[1]), by_width((LN_2 - HEAD[0]) as f32, LN_2 - HEAD[1] + TAIL)]
}

/// A whole number. Added to a float whose last place is one, it also lies in that float's low bits,
/// which saves converting it.
#[derive(Clone, Copy)]
pub struct Whole<T> {
    pub value: T,
    pub integer: i32,
}

impl<T: Real> Whole<T> {
    /// The one nearest to `x * factor`, which is below 2^22 in size, or 2^51 for `f64`.
    #[inline]
    pub fn nearest(x: T, factor: f64) -> Self {
        const SINGLE: f32 = 1.5 / f32::EPSILON;
        let shift = by_width::<T>(SINGLE, 1.5 / f64::EPSILON);
        let shifted = fma(x, number(factor), shift);
        let integer = if const { is_single::<T>() } {
            shifted.cast::<f32>().to_bits().wrapping_sub(SINGLE.to_bits())
        } else {
            shifted.cast::<f64>().to_bits() as u32
        };
        Whole { value: shifted - shift, integer: integer as i32 }
    }
}

/// 2 to the power `exponent`, which must give a normal number.
#[inline]
pub fn two_to<T: Real>(exponent: i32) -> T {
    if const { is_single::<T>() } {
        f32::from_bits((exponent.wrapping_add(127) as u32) << 23).cast()
    } else {
        f64::from_bits((exponent.wrapping_add(1023) as u64) << 52).cast()
    }
}

/// The `m` from √½ to √2 and the `k` for which a positive, normal `x` is `m * 2^k`.
#[inline]
pub fn split<T: Real>(x: T) -> (T, i32) {
    if const { is_single::<T>() } {
        let bits = x.cast::<f32>().to_bits() as i32;
        let k = bits.wrapping_sub(core::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
        (f32::from_bits(bits.wrapping_sub(k << 23) as u32).cast(), k)
    } else {
        let bits = x.cast::<f64>().to_bits() as i64;
        let k = bits.wrapping_sub(core::f64::consts::FRAC_1_SQRT_2.to_bits() as i64) >> 52;
        (f64::from_bits(bits.wrapping_sub(k << 52) as u64).cast(), k as i32)
    }
}

/// The coefficients for `f32` and for `f64`, the lowest power first.
pub struct Polynomial<const SINGLE: usize, const DOUBLE: usize>(
    pub [f32; SINGLE],
    pub [f64; DOUBLE],
);

impl<const SINGLE: usize, const DOUBLE: usize> Polynomial<SINGLE, DOUBLE> {
    #[inline]
    pub fn at<T: Real>(&self, x: T) -> T {
        if const { is_single::<T>() } {
            horner(&self.0, x.cast()).cast()
        } else {
            horner(&self.1, x.cast()).cast()
        }
    }
}

#[inline]
fn horner<T: Real, const N: usize>(coefficients: &[T; N], x: T) -> T {
    let mut sum = T::ZERO;
    unroll::<S<N>>(|step| {
        let coefficient = coefficients[N - 1 - step];
        sum = if step == 0 { coefficient } else { fma(sum, x, coefficient) };
    });
    sum
}
