//! Mean and variance, and log-sum-exp, each in one pass.

use super::ReduceOp;
use crate::element::{Element, Real};

crate::value! {
    /// The accumulator of [`Welford`].
    #[derive(Debug, PartialEq)]
    #[non_exhaustive]
    pub struct Moments<T> {
        /// How many elements took part.
        pub count: T,
        /// Their mean.
        pub mean: T,
        /// The sum of their squared distances from the mean. Where that would overflow, this is minus
        /// the sum times 2^-64, so that [`Welford`] still finds a variance that fits.
        pub squares: T,
    }
}

crate::value! {
    /// The result of [`Welford`]. Both are NaN for no elements.
    #[derive(Debug, PartialEq)]
    pub struct MeanVariance<T> {
        /// The mean.
        pub mean: T,
        /// The population variance.
        pub variance: T,
    }
}

/// The mean and the population variance, free of the cancellation in `E[x²] - E[x]²`.
///
/// Neither overflows where it fits the type. With an infinite element the mean is what a sum would
/// give, and the variance is NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct Welford;

/// Two to the power `exponent`.
#[inline]
fn power<T: Real>(exponent: i32) -> T {
    f32::from_bits(((127 + exponent) as u32) << 23).cast()
}

impl<T: Real> ReduceOp<T> for Welford {
    type Acc = Moments<T>;
    type Out = MeanVariance<T>;

    #[inline]
    fn identity(&self) -> Moments<T> {
        Moments { count: T::ZERO, mean: T::ZERO, squares: T::ZERO }
    }

    #[inline]
    fn lift(&self, x: T) -> Moments<T> {
        // Zero for a finite element; an infinity or a NaN has no variance.
        Moments { count: T::ONE, mean: x, squares: x * T::ZERO }
    }

    #[inline]
    fn combine(&self, left: Moments<T>, right: Moments<T>) -> Moments<T> {
        let count = left.count + right.count;
        let share = if count > T::ZERO { right.count / count } else { T::ZERO };
        let gap = right.mean - left.mean;
        let shift = gap * share;
        // With an empty side, `shift` or `left.count` is zero before the gap is squared, so a huge
        // mean cannot overflow there.
        let squares = (shift * left.count).gpu_fma(gap, left.squares + right.squares);
        if (squares < T::HIGHEST) & (left.squares >= T::ZERO) & (right.squares >= T::ZERO) {
            return Moments { count, mean: left.mean + shift, squares };
        }
        core::hint::cold_path();
        let small = |squares: T| (-squares).greater_number(squares * power(-64));
        let both = small(left.squares) + small(right.squares);
        let squares = -(shift * left.count * power(-64)).gpu_fma(gap, both);
        // The weighted mean needs no gap, which may have overflowed or come from an infinity.
        let weighted = right.mean.gpu_fma(share, left.mean * (T::ONE - share));
        let mean = if gap.magnitude() < T::HIGHEST { left.mean + shift } else { weighted };
        Moments { count, mean, squares }
    }

    #[inline]
    fn finish(&self, acc: Moments<T>) -> MeanVariance<T> {
        let scale = if acc.squares < T::ZERO { power(64) } else { T::ONE };
        let variance = acc.squares.magnitude() / acc.count * scale;
        MeanVariance { mean: if acc.count > T::ZERO { acc.mean } else { variance }, variance }
    }
}

crate::value! {
    /// The accumulator of [`LogSumExp`]. It stands for `sum * exp(max)`.
    #[derive(Debug, PartialEq)]
    #[non_exhaustive]
    pub struct ScaledSum<T> {
        /// The greatest element.
        pub max: T,
        /// The sum of `exp(x - max)`.
        pub sum: T,
    }
}

/// `ln(sum(exp(x)))`, which neither overflows nor turns a stretch of `-inf` into NaN.
///
/// For `f32` it uses the approximate [`exp`](crate::math::exp) and [`ln`](crate::math::ln).
#[derive(Clone, Copy, Debug, Default)]
pub struct LogSumExp;

impl<T: Real> ReduceOp<T> for LogSumExp {
    type Acc = ScaledSum<T>;
    type Out = T;
    const COMMUTATIVE: bool = true;

    #[inline]
    fn identity(&self) -> ScaledSum<T> {
        ScaledSum { max: T::LOWEST, sum: T::ZERO }
    }

    #[inline]
    fn lift(&self, x: T) -> ScaledSum<T> {
        ScaledSum { max: x, sum: T::ONE }
    }

    #[inline]
    fn combine(&self, left: ScaledSum<T>, right: ScaledSum<T>) -> ScaledSum<T> {
        let (high, low) =
            if left.max < right.max { (right.sum, left.sum) } else { (left.sum, right.sum) };
        // Equal infinities have no difference.
        let gap = if left.max == right.max { T::ZERO } else { (left.max - right.max).magnitude() };
        ScaledSum { max: left.max.greater(right.max), sum: low.gpu_fma((-gap).gpu_exp(), high) }
    }

    #[inline]
    fn finish(&self, acc: ScaledSum<T>) -> T {
        acc.max + acc.sum.gpu_ln()
    }
}
