//! Functions and a sum whose bits are the same on every device, and in every release.
//!
//! | function | `f32` | `f64` |
//! |---|---|---|
//! | [`exp`] | 1 ulp | 2 ulp |
//! | [`ln`] | 1 ulp | 2 ulp |
//! | [`rsqrt`] | 1 ulp | 1 ulp |
//! | [`tanh`] | 2 ulp | 2 ulp |
//!
//! An ulp is as in [`math`](crate::math), where a subnormal result counts as the least normal number.
//! Name them by their path, or import them by name: the prelude has the vendors' faster ones.
//!
//! [`ReproducibleSum`] is an operator for your own kernels, and [`Reproducible`](crate::ops::Reproducible)
//! declares ready-made operations that are built of all these.

pub(crate) mod bins;
mod total;

pub use crate::math::exactly::{exp, ln, rsqrt};
pub use crate::math::tanh;
pub(crate) use bins::Bins;

use crate::element::Real;
use crate::meta::S;
use crate::op::ReduceOp;
use crate::op::group::LaneGroup;
use bins::Signed;

/// A sum of `f32` or `f64` whose bits depend on neither the order nor the grouping of its elements. So
/// it is the same for any distribution, block size and policy.
///
/// Each element is rounded to a grid that is at least 2^60 times finer than the largest element, or 2^84
/// for `f64`. Those numbers are added exactly, and the sum is rounded at the end. Its error is thus one
/// rounding, plus at most `n * 2^-60` times the largest magnitude. The pairwise sum's bound is above that
/// for every `n` up to the limit of 2^35 elements, past which the sum may wrap.
///
/// No partial sum overflows. An infinity or a NaN gives what it gives in any sum, and a zero is +0.
///
/// ```
/// use tilefold::{prelude::*, reproducible::ReproducibleSum};
///
/// let sum = |x: [f32; 4]| {
///     let op = ReproducibleSum;
///     let add = |sum, x: f32| ReduceOp::<f32>::combine(&op, sum, op.lift(x));
///     ReduceOp::<f32>::finish(&op, x.into_iter().fold(ReduceOp::<f32>::identity(&op), add))
/// };
/// assert_eq!(sum([1e9, 1.0, -1e9, 0.5]), 1.5);
/// assert_eq!(sum([f32::MAX, f32::MAX, f32::MIN, 0.0]), f32::MAX);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ReproducibleSum;

crate::value! {
    /// The accumulator of [`ReproducibleSum`] for elements of `T`.
    #[derive(Debug)]
    pub struct BinnedSum<T> {
        bins: Bins,
        /// The width of a bin depends on the type.
        element: [T; 0],
    }
}

#[inline]
fn of<T>(bins: Bins) -> BinnedSum<T> {
    BinnedSum { bins, element: [] }
}

impl<T: Real> ReduceOp<T> for ReproducibleSum {
    type Acc = BinnedSum<T>;
    type Out = T;
    const COMMUTATIVE: bool = true;

    #[inline]
    fn identity(&self) -> Self::Acc {
        of(Bins::EMPTY)
    }

    #[inline]
    fn lift(&self, x: T) -> Self::Acc {
        of(Signed::<T>::of::<S<1>>(&[x]))
    }

    #[inline]
    fn combine(&self, left: Self::Acc, right: Self::Acc) -> Self::Acc {
        of(Signed::<T>::combine(left.bins, right.bins))
    }

    #[inline]
    fn finish(&self, sum: Self::Acc) -> T {
        Signed::<T>::total(sum.bins).sum()
    }

    #[inline]
    fn __fold(&self, sum: Self::Acc, x: T) -> Self::Acc {
        of(Signed::<T>::add::<S<1>>(sum.bins, &[x]))
    }

    #[inline]
    fn across(&self, sum: Self::Acc, group: impl LaneGroup) -> Self::Acc {
        of(Signed::<T>::across(sum.bins, group))
    }
}
