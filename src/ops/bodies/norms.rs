//! The arithmetic of softmax and the norms.
//!
//! Each reduces a segment to a summary, and keeps its values in a form that needs one cheap step more
//! once the summary of the whole row is known.

use super::held::{Line, Packed, Slots, Values, widen};
use super::pair::Pair;
use super::vector::{extreme, width};
use crate::element::{Element, Float, Real, Value};
use crate::math::{exp, exp2, fma, ln, sqrt};
use crate::op::group::LaneGroup;

crate::value! {
    /// What a norm needs to know of its rows.
    pub struct Sizes<C> {
        /// One over the length of a row.
        pub share: C,
        /// The elements of a whole segment and of a row's last one, and one over each.
        pub segments: [(C, C); 2],
        /// Added to the variance or the mean square.
        pub epsilon: C,
    }
}

impl<C: Real> Sizes<C> {
    /// With exact `sqrt` and division, so that the norms have the same bits everywhere.
    #[inline]
    fn scale(self, squares: C) -> C {
        C::ONE / sqrt(fma(squares, self.share, self.epsilon))
    }
}

/// One of the four operations, in the compute type `C`.
pub trait Norm<C: Real> {
    /// Whether it takes a weight and a bias.
    const AFFINE: bool;

    /// Whether most callers give a bias.
    const USUALLY_BIASED: bool = false;

    /// Whether [`merge`](Self::merge) gives the same bits either way round.
    const COMMUTATIVE: bool = true;

    /// Whether it works on the distances from the row's first element. They are exact where elements
    /// lie close together, however far from zero, so a constant row gives zeros.
    const PIVOTS: bool = false;

    /// Stands in for the elements that a lane does not have.
    const PADDING: C;

    /// What it needs to know of some elements.
    type Summary: Value;

    /// That of none. Merging with it changes no bit.
    fn nothing() -> Self::Summary;

    /// That of the elements of both.
    fn merge(left: Self::Summary, right: Self::Summary) -> Self::Summary;

    /// The summary of a segment; and in `values`, what to keep. `len` is its length and one over that.
    fn summarise<T: Float<Compute = C>, const N: usize, const RAGGED: bool>(
        slots: Slots<T, N, RAGGED>,
        packed: &Packed,
        values: &mut Values<C>,
        pivot: C,
        len: (C, C),
    ) -> Self::Summary;

    /// The mean of a row with this summary, less the pivot, if it subtracts one.
    #[inline]
    fn mean(_row: Self::Summary) -> C {
        C::ZERO
    }

    /// What becomes of the values of a segment. `row` is `None` if the segment is all of it.
    fn output(own: Self::Summary, row: Option<Self::Summary>, sizes: Sizes<C>) -> Line<C>;
}

/// `exp(x) / sum(exp(x))`.
pub struct SoftmaxRow;
/// `x - ln(sum(exp(x)))`.
pub struct LogSoftmaxRow;
/// `x / sqrt(mean(x²) + epsilon)`.
pub struct RmsNormRow;
/// `(x - mean) / sqrt(variance + epsilon)`.
pub struct LayerNormRow;

crate::value! {
    /// It stands for `sum * exp(max)`, where `max` is never `-inf`.
    pub struct Powers<C> {
        max: C,
        sum: C,
    }
}

/// The lowest finite number.
#[inline]
pub(super) fn floor<C: Real>() -> C {
    if const { C::BYTES == 4 } { f32::MIN.cast() } else { f64::MIN.cast() }
}

impl<C: Real> Powers<C> {
    #[inline]
    fn merge(self, other: Self) -> Self {
        let (high, low) =
            if self.max < other.max { (other.sum, self.sum) } else { (self.sum, other.sum) };
        let sum = fma(low, exp(-(self.max - other.max).magnitude()), high);
        Powers { max: self.max.greater_number(other.max), sum }
    }

    /// A segment's maximum, and its values less that. A NaN reaches every output through the sum, so
    /// the maximum may skip it; so does `inf`, through `inf - inf`.
    #[inline]
    fn shift<T: Float<Compute = C>, const N: usize, const RAGGED: bool>(
        slots: Slots<T, N, RAGGED>,
        packed: &Packed,
        values: &mut Values<C>,
    ) -> C {
        let own = extreme::<T, C, Slots<T, N, RAGGED>>(packed, true, C::greater_number);
        let max = slots.cut.group.tree(own.greater_number(floor()), true, C::greater_number);
        slots.for_each(|at| values[at] = widen::<T>(packed, at).plus(Pair::both(-max)));
        max
    }
}

/// `exp` of each.
#[inline]
pub(super) fn powers<C: Real>(exponents: Pair<C>) -> Pair<C> {
    if const { C::BYTES == 4 } {
        exponents.times(Pair::both(core::f32::consts::LOG2_E.cast())).map(exp2)
    } else {
        exponents.map(exp)
    }
}

macro_rules! by_powers {
    () => {
        const AFFINE: bool = false;
        const PADDING: C = C::LOWEST;
        type Summary = Powers<C>;

        #[inline]
        fn nothing() -> Powers<C> {
            Powers { max: floor(), sum: C::ZERO }
        }

        #[inline]
        fn merge(left: Powers<C>, right: Powers<C>) -> Powers<C> {
            left.merge(right)
        }
    };
}

// A row of nothing but `-inf` has the sum 0, and gives NaN as in PyTorch: through `0 * (1 / 0)` here,
// and through `-inf - ln(0)` below.
impl<C: Real> Norm<C> for SoftmaxRow {
    by_powers!();

    #[inline]
    fn summarise<T: Float<Compute = C>, const N: usize, const RAGGED: bool>(
        slots: Slots<T, N, RAGGED>,
        packed: &Packed,
        values: &mut Values<C>,
        _: C,
        _: (C, C),
    ) -> Powers<C> {
        let max = Powers::shift(slots, packed, values);
        slots.for_each(|at| values[at] = powers(values[at]));
        Powers { max, sum: slots.total(|sums, at| values[at].plus(sums)) }
    }

    #[inline]
    fn output(own: Powers<C>, row: Option<Powers<C>>, _: Sizes<C>) -> Line<C> {
        let scale = row.map_or(C::ONE / own.sum, |row| exp(own.max - row.max) / row.sum);
        Line { scale, shift: -C::ZERO }
    }
}

impl<C: Real> Norm<C> for LogSoftmaxRow {
    by_powers!();

    #[inline]
    fn summarise<T: Float<Compute = C>, const N: usize, const RAGGED: bool>(
        slots: Slots<T, N, RAGGED>,
        packed: &Packed,
        values: &mut Values<C>,
        _: C,
        _: (C, C),
    ) -> Powers<C> {
        let max = Powers::shift(slots, packed, values);
        Powers { max, sum: slots.total(|sums, at| powers(values[at]).plus(sums)) }
    }

    #[inline]
    fn output(own: Powers<C>, row: Option<Powers<C>>, _: Sizes<C>) -> Line<C> {
        let shift = row.map_or(ln(own.sum), |row| (row.max - own.max) + ln(row.sum));
        Line { scale: C::ONE, shift: -shift }
    }
}

impl<C: Real> Norm<C> for RmsNormRow {
    const AFFINE: bool = true;
    const PADDING: C = C::ZERO;
    type Summary = C;

    #[inline]
    fn nothing() -> C {
        C::ZERO
    }

    #[inline]
    fn merge(left: C, right: C) -> C {
        left + right
    }

    #[inline]
    fn summarise<T: Float<Compute = C>, const N: usize, const RAGGED: bool>(
        slots: Slots<T, N, RAGGED>,
        packed: &Packed,
        values: &mut Values<C>,
        _: C,
        _: (C, C),
    ) -> C {
        slots.for_each(|at| values[at] = widen::<T>(packed, at));
        slots.total(|sums, at| values[at].fma(values[at], sums))
    }

    #[inline]
    fn output(own: C, row: Option<C>, sizes: Sizes<C>) -> Line<C> {
        Line { scale: sizes.scale(row.unwrap_or(own)), shift: -C::ZERO }
    }
}

crate::value! {
    /// Some elements' number, their mean less the pivot, and their squared distances from that.
    pub struct Spread<C> {
        count: C,
        mean: C,
        squares: C,
    }
}

impl<C: Real> Norm<C> for LayerNormRow {
    const AFFINE: bool = true;
    const USUALLY_BIASED: bool = true;
    const COMMUTATIVE: bool = false;
    const PIVOTS: bool = true;
    const PADDING: C = C::ZERO;
    type Summary = Spread<C>;

    #[inline]
    fn nothing() -> Spread<C> {
        Spread { count: C::ZERO, mean: C::ZERO, squares: C::ZERO }
    }

    /// Only the right one can be empty, unless both are.
    #[inline]
    fn merge(left: Spread<C>, right: Spread<C>) -> Spread<C> {
        let (count, gap) = (left.count + right.count, right.mean - left.mean);
        let shift = gap * (right.count / count.greater_number(C::ONE));
        let squares = fma(shift * left.count, gap, left.squares + right.squares);
        Spread { count, mean: left.mean + shift, squares }
    }

    #[inline]
    fn summarise<T: Float<Compute = C>, const N: usize, const RAGGED: bool>(
        slots: Slots<T, N, RAGGED>,
        packed: &Packed,
        values: &mut Values<C>,
        pivot: C,
        (count, share): (C, C),
    ) -> Spread<C> {
        let clear_padding = |values: &mut Values<C>| {
            if slots.is_padded() {
                slots.for_each(|at| {
                    let (slot, place) = (2 * at / width::<T>(), 2 * at % width::<T>());
                    let Pair(low, high) = values[at];
                    let low = if slots.has(slot, place) { low } else { C::ZERO };
                    values[at] = Pair(low, if slots.has(slot, place + 1) { high } else { C::ZERO });
                });
            }
        };
        slots.for_each(|at| values[at] = widen::<T>(packed, at).plus(Pair::both(-pivot)));
        clear_padding(values);
        // Adding zero makes the mean of zeros +0, with padding and without.
        let mean = fma(slots.total(|sums, at| values[at].plus(sums)), share, C::ZERO);
        slots.for_each(|at| values[at] = values[at].plus(Pair::both(-mean)));
        clear_padding(values);
        let squares = slots.total(|sums, at| values[at].fma(values[at], sums));
        Spread { count, mean, squares }
    }

    #[inline]
    fn mean(row: Spread<C>) -> C {
        row.mean
    }

    #[inline]
    fn output(own: Spread<C>, row: Option<Spread<C>>, sizes: Sizes<C>) -> Line<C> {
        let scale = sizes.scale(row.unwrap_or(own).squares);
        // Even an infinite scale must leave the only segment of a row unshifted.
        let gap = row.map_or(C::ZERO, |row| own.mean - row.mean);
        let shift = if gap == C::ZERO { C::ZERO } else { gap * scale };
        Line { scale, shift }
    }
}
