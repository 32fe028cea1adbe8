//! Maths for kernels, which have only the exact ones of `std`'s float methods, such as `floor`.
//!
//! | function | `f32` | `f64` |
//! |---|---|---|
//! | [`sqrt`], [`fma`], [`round_even`] | exact | exact |
//! | [`exp2`] | 3 ulp | 2 ulp |
//! | [`exp`] | 3 + 1.5 \|x\| ulp | 2 ulp |
//! | [`ln`] | 2<sup>-21</sup> absolute for x in 0.5 to 2, else 5 ulp | 2 ulp |
//! | [`rsqrt`] | 3 ulp | 2 ulp |
//! | [`fast_div`] | 2 ulp | exact |
//! | [`erf`], [`expm1`], [`log1p`], [`sin`], [`cos`], [`pow`] | 1.5 ulp | 1.5 ulp |
//! | [`tanh`], [`sigmoid`] | 2 ulp | 2 ulp |
//!
//! An ulp here is the type's `EPSILON` times the size of the result. In the last two rows, a subnormal
//! result counts as the smallest normal number.
//!
//! The exact functions, the last two rows and all of `f64` give the same bits on every back end. The
//! others are each vendor's fast instruction: their bounds follow from the PTX manual, and their last bits
//! differ between vendors. For `f32`, `exp` and `exp2` give zero in place of a subnormal, and
//! `rsqrt` takes a subnormal for zero. The manual does not promise that `ln(1)` is exactly zero.
//!
//! [`reproducible`](crate::reproducible) has an `exp`, an `ln` and an `rsqrt` that are the same everywhere.
//!
//! The operators `+`, `-`, `*` and `/` round as IEEE 754 says, keep subnormals, and are never fused.
//! `%` is exact.
//!
//! A tile takes any of these through `map`, as in `x.map(tanh)`. [`lt`] and the other comparisons, and
//! [`select`], take whole tiles. [`dot4_i8`] and [`unpack_i4`] are for quantised weights.

mod circular;
mod coefficients;
mod compare;
pub(crate) mod exactly;
mod exponential;
mod logarithm;
mod packed;
pub(crate) mod parts;

pub use circular::{cos, sin};
pub use compare::{eq, ge, gt, le, lt, ne, select};
pub use exponential::{erf, expm1, sigmoid, tanh};
pub use logarithm::{log1p, pow};
pub use packed::{dot4_i8, dot4_u8, unpack_i4, unpack_u4};

use crate::element::{Element, Real};

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $method:ident)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<T: Real>(x: T) -> T {
            x.$method()
        }
    )*};
}

unary! {
    /// e to the power `x`.
    exp gpu_exp
    /// 2 to the power `x`.
    exp2 gpu_exp2
    /// The natural logarithm.
    ln gpu_ln
    /// The square root.
    sqrt gpu_sqrt
    /// One over the square root.
    rsqrt gpu_rsqrt
    /// The nearest whole number, with ties to the even one.
    round_even gpu_round_even
}

/// `a * b + c`, rounded once.
#[inline]
pub fn fma<T: Real>(a: T, b: T, c: T) -> T {
    a.gpu_fma(b, c)
}

/// `a / b`, for `f32` in two instructions: `a` times the hardware's reciprocal of `b`.
///
/// That takes a subnormal `b` for zero, and one beyond 2<sup>126</sup> for infinity.
#[inline]
pub fn fast_div<T: Real>(a: T, b: T) -> T {
    if const { parts::is_single::<T>() } {
        a * crate::numeric::reciprocal_f32(b.cast()).cast()
    } else {
        a / b
    }
}
