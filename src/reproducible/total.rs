//! From the totals of a sum's bins to a float.

use crate::element::{Element, Real};
use crate::math::fma;
use crate::math::parts::{is_single, two_to};
use core::marker::PhantomData;

/// `(high + low) * 2^exponent`, with far more digits than a `C` has, and a wider range.
#[derive(Clone, Copy)]
pub struct Total<C> {
    high: f64,
    low: f64,
    exponent: i32,
    result: PhantomData<C>,
}

impl<C: Real> Total<C> {
    #[inline]
    pub(super) fn not_finite(high: f64) -> Self {
        Total { high, low: 0.0, exponent: 0, result: PhantomData }
    }

    /// Of bins that are `width` bits apart, the last of which has the unit `2^exponent`.
    #[inline]
    pub(super) fn new([a, b, c, d]: [i64; 4], width: u32, exponent: i32) -> Self {
        if const { is_single::<C>() } {
            // A step rounds only past 2^53, and the lower bins are too small to cancel that much.
            let next = |sum: f64, total: i64| fma(sum, two_to(width as i32), total as f64);
            let high = next(next(next(a as f64, b), c), d) * two_to::<f64>(exponent);
            return Total { high, low: 0.0, exponent: 0, result: PhantomData };
        }
        let next = |sum: i128, total: i64| (sum << width).wrapping_add(total.into());
        let (upper, rest) =
            (next(next(a.into(), b), c) + i128::from(d >> width), d & ((1 << width) - 1));
        // Where the last bin does not fit, one bit that says it was there rounds just as it would.
        let (whole, exponent) = if upper.unsigned_abs() < 1 << 96 {
            (next(upper, rest), exponent)
        } else {
            (upper << 1 | i128::from(rest != 0), exponent + width as i32 - 1)
        };
        let high = whole as f64;
        Total { high, low: (whole - high as i128) as f64, exponent, result: PhantomData }
    }

    #[inline]
    fn scaled(self, x: f64) -> C {
        if const { is_single::<C>() } {
            return x.cast();
        }
        let half = self.exponent >> 1;
        (x * two_to::<f64>(half) * two_to::<f64>(self.exponent - half)).cast()
    }

    /// The nearest `C`.
    #[inline]
    pub fn sum(self) -> C {
        self.scaled(self.high)
    }

    /// It over `count`, and what that `C` lacks. `share` is one over the count. Of equal elements these
    /// are that element and zero.
    #[inline]
    pub fn mean(self, [count, share]: [f64; 2]) -> [C; 2] {
        let lack = |mean: f64| (fma(-mean, count, self.high) + self.low) * share;
        let mut mean: f64 = (self.high * share).cast::<C>().cast();
        if const { !is_single::<C>() } && mean.is_finite() {
            mean += lack(mean);
        }
        [self.scaled(mean), self.scaled(lack(mean))]
    }
}
