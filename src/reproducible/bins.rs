//! A sum in bins, after Demmel and Nguyen's reproducible summation, with integers for counters.
//!
//! The exponent range is cut into bins at fixed places, and an element into a signed *digit* for each.
//! A sum keeps the digits' totals for the few bins from its largest element's down. With decimal bins of
//! two digits, of which two are kept:
//!
//! | element | x 10000 | x 100 | x 1 |
//! |---|--:|--:|--:|
//! | 1270 | 0 | 13 | -30 |
//! | 90031 | 9 | 0 | dropped |
//! | both | 9 | 13 | dropped |
//!
//! A digit follows from its element alone, and nothing is carried between bins until the end. So it makes
//! no difference whether a bin is dropped early or late, and integers add up in any order.

use super::total::Total;
use crate::element::Real;
use crate::math::fma;
use crate::math::parts::{by_width, is_single, two_to};
use crate::meta::{Counted, Extents, S, unroll};
use crate::op::group::LaneGroup;
use crate::op::{Max, ReduceOp, Sum, is_nan};
use core::marker::PhantomData;

/// The most bins that a sum keeps.
const KEPT: usize = 4;

/// Stands for the bin of infinities and NaN. It is so far above the others that it drops them all. Its
/// first total is not zero after a `+inf` or a NaN, and its second after a `-inf` or a NaN.
const NOT_FINITE: u32 = 128;

/// A sum has at most 2 to this power elements, so that no bin's total overflows.
pub const COUNT_BITS: u32 = 35;

crate::value! {
    /// The totals of the bins that a sum keeps.
    #[derive(Debug)]
    pub struct Bins {
        totals: [i64; KEPT],
        /// The number of the highest bin. The unit of bin 0 is the least subnormal number.
        top: u32,
    }
}

impl Bins {
    pub(crate) const EMPTY: Bins = Bins { totals: [0; KEPT], top: KEPT as u32 - 1 };

    /// The same with a `top` that is no lower.
    #[inline]
    fn raised(self, top: u32) -> Bins {
        let (gap, [a, b, c, d]) = (top.wrapping_sub(self.top), self.totals);
        let choose = |is: bool, moved: i64, kept: i64| if is { moved } else { kept };
        let by_one = gap & 1 != 0;
        let [a, b, c, d] = [
            choose(by_one, 0, a),
            choose(by_one, a, b),
            choose(by_one, b, c),
            choose(by_one, c, d),
        ];
        let (by_two, out) = (gap >= 2, gap >= 4);
        let [lower, lowest] = [choose(out, 0, a), choose(out, 0, b)];
        let totals = [
            choose(by_two, 0, a),
            choose(by_two, 0, b),
            choose(by_two, lower, c),
            choose(by_two, lowest, d),
        ];
        Bins { totals, top }
    }

    /// Both have the same `top`.
    #[inline]
    fn plus(mut self, other: Bins) -> Bins {
        unroll::<S<KEPT>>(|bin| {
            self.totals[bin] = self.totals[bin].wrapping_add(other.totals[bin])
        });
        self
    }
}

/// What is known of the elements, as the `RANGE` of a [`Binning`].
const ANY: u8 = 0;
const NOT_NEGATIVE: u8 = 1;
const UP_TO_ONE: u8 = 2;

/// The operations on [`Bins`] for elements of `C`. A sum in which nothing cancels needs fewer bins.
pub struct Binning<C, const RANGE: u8>(PhantomData<C>);

/// For any elements.
pub type Signed<C> = Binning<C, ANY>;
/// For elements that are not negative. It rounds each by at most 2^-40 of the largest, or 2^-84 for `f64`.
pub type Positive<C> = Binning<C, NOT_NEGATIVE>;
/// For elements from 0 to 1, whose bins never move. It rounds each by at most 2^-40, or 2^-84 for `f64`.
pub type Fractions<C> = Binning<C, UP_TO_ONE>;

impl<C: Real, const RANGE: u8> Binning<C, RANGE> {
    /// The bits of a bin. With 20, the digits of 32 lanes with 127 elements each add up in 32 bits.
    const WIDTH: u32 = if is_single::<C>() { 20 } else { 28 };

    const BINS: usize = match RANGE {
        NOT_NEGATIVE if is_single::<C>() => 3,
        UP_TO_ONE if is_single::<C>() => 2,
        UP_TO_ONE => 3,
        _ => KEPT,
    };

    /// Whether its [`Bins`] differ from the empty ones only in their first two totals.
    pub const HAS_TWO_FIXED_BINS: bool = RANGE == UP_TO_ONE && Self::BINS == 2;

    /// The exponent of the unit of the bin `top`.
    #[inline]
    fn unit(top: u32) -> i32 {
        let least = if const { is_single::<C>() } { -149 } else { -1074 };
        if const { RANGE == UP_TO_ONE } {
            1 - Self::WIDTH as i32
        } else {
            least + top.wrapping_mul(Self::WIDTH) as i32
        }
    }

    /// The lowest bin above which `values` have no digits.
    #[inline]
    fn top_of<N: Extents>(values: &[C]) -> u32 {
        if const { RANGE == UP_TO_ONE } {
            return Bins::EMPTY.top;
        }
        let high_word = |x: C| {
            if const { is_single::<C>() } {
                x.cast::<f32>().to_bits()
            } else {
                (x.cast::<f64>().to_bits() >> 32) as u32
            }
        };
        let mut peak = 0;
        if const { RANGE == NOT_NEGATIVE } {
            unroll::<N>(|at| peak = high_word(values[at]).max(peak));
        } else if const { is_single::<C>() && cfg!(target_arch = "nvptx64") } {
            // There the magnitude is part of the instruction.
            let mut largest = values[0].magnitude();
            unroll::<N>(|at| {
                largest = if at > 0 { largest.greater(values[at].magnitude()) } else { largest }
            });
            peak = high_word(largest);
        } else {
            unroll::<N>(|at| peak = (high_word(values[at]) & i32::MAX as u32).max(peak));
        }
        let (exponent, all_ones, fraction_bits) = if const { is_single::<C>() } {
            (peak >> 23 & 0xff, 0xff, 23)
        } else {
            (peak >> 20 & 0x7ff, 0x7ff, 52)
        };
        let top = ((exponent + fraction_bits) / Self::WIDTH).max(Bins::EMPTY.top);
        if exponent == all_ones { NOT_FINITE } else { top }
    }

    /// The totals of the digits of `values`, which have none above `top`.
    ///
    /// Adding a number whose last place is a bin's unit rounds to that unit, and leaves the digit in the
    /// sum's low bits. What the rounding took away is exact, and goes on to the next bin.
    #[inline]
    fn cut<N: Extents>(values: &[C], top: u32) -> Bins {
        const { assert!(N::COUNT < 128) };
        let mut totals = [0; KEPT];
        if const { RANGE != UP_TO_ONE } && top == NOT_FINITE {
            core::hint::cold_path();
            let mut sum = C::ZERO;
            // The finite ones shrink so that they cannot overflow together.
            unroll::<N>(|at| sum = fma(values[at], two_to(-8), sum));
            totals[0] = i64::from((sum == C::HIGHEST) | is_nan(sum));
            totals[1] = i64::from((sum == C::LOWEST) | is_nan(sum));
            return Bins { totals, top };
        }
        let add = |total: i64, x: C, times: i32| {
            if const { is_single::<C>() } {
                let bits = x.cast::<f32>().to_bits() as i32;
                i64::from((total as i32).wrapping_add(bits.wrapping_mul(times)))
            } else {
                total.wrapping_add((x.cast::<f64>().to_bits() as i64).wrapping_mul(times.into()))
            }
        };
        let whole = by_width::<C>(1.5 / f32::EPSILON, 1.5 / f64::EPSILON);
        let mut shifts = [whole; KEPT];
        unroll::<S<KEPT>>(|bin| {
            shifts[bin] = whole * two_to(-(bin as i32) * Self::WIDTH as i32);
            totals[bin] =
                if bin < Self::BINS { add(0, shifts[bin], -(N::COUNT as i32)) } else { 0 };
        });
        let scale = two_to::<C>(-Self::unit(top));
        unroll::<N>(|at| {
            let rounded = fma(values[at], scale, whole);
            let mut rest = fma(values[at], scale, whole - rounded);
            totals[0] = add(totals[0], rounded, 1);
            seq_macro::seq!(BIN in 1..4 {
                if const { BIN < Self::BINS } {
                    let rounded = rest + shifts[BIN];
                    totals[BIN] = add(totals[BIN], rounded, 1);
                    if const { BIN + 1 < Self::BINS } {
                        rest = rest + (shifts[BIN] - rounded);
                    }
                }
            });
        });
        Bins { totals, top }
    }

    /// The bins of the first `N` of `values`.
    #[inline]
    pub fn of<N: Extents>(values: &[C]) -> Bins {
        Self::cut::<N>(values, Self::top_of::<N>(values))
    }

    /// `bins` with the first `N` of `values` added.
    #[inline]
    pub fn add<N: Extents>(mut bins: Bins, values: &[C]) -> Bins {
        let top = Self::top_of::<N>(values);
        if const { RANGE != UP_TO_ONE } && top > bins.top {
            core::hint::cold_path();
            bins = bins.raised(top);
        }
        bins.plus(Self::cut::<N>(values, bins.top))
    }

    #[inline]
    pub fn combine(left: Bins, right: Bins) -> Bins {
        if const { RANGE == UP_TO_ONE } {
            return left.plus(right);
        }
        let top = left.top.max(right.top);
        left.raised(top).plus(right.raised(top))
    }

    #[inline]
    fn highest(top: u32, group: impl LaneGroup) -> u32 {
        if const { RANGE == UP_TO_ONE } { top } else { Max.across(top, group.for_every_lane()) }
    }

    /// Combines `totals` of the bins that are kept over `group`, all in one tree.
    #[inline]
    fn add_across<W: crate::element::Number>(
        totals: [W; KEPT],
        group: impl LaneGroup,
    ) -> [W; KEPT] {
        let [a, b, c, _] = totals;
        if const { Self::BINS == 2 } {
            let (a, b) = group.tree((a, b), true, |x, y| (x.0.plus(y.0), x.1.plus(y.1)));
            [a, b, W::ZERO, W::ZERO]
        } else if const { Self::BINS == 3 } {
            let add = |x: (W, W, W), y: (W, W, W)| (x.0.plus(y.0), x.1.plus(y.1), x.2.plus(y.2));
            let (a, b, c) = group.tree((a, b, c), true, add);
            [a, b, c, W::ZERO]
        } else {
            group.tree(totals, true, |x, y| {
                [x[0].plus(y[0]), x[1].plus(y[1]), x[2].plus(y[2]), x[3].plus(y[3])]
            })
        }
    }

    /// Combines each lane's `bins` over `group`.
    #[inline]
    pub fn across(bins: Bins, group: impl LaneGroup) -> Bins {
        let bins = bins.raised(Self::highest(bins.top, group));
        Bins { totals: Self::add_across(bins.totals, group), ..bins }
    }

    /// The bins of the first `N` `values` of all the lanes of `group`, which has at most 32.
    #[inline]
    pub fn of_group<N: Extents>(values: &[C], group: impl LaneGroup) -> Bins {
        let mut bins = Self::cut::<N>(values, Self::highest(Self::top_of::<N>(values), group));
        if const { !is_single::<C>() } {
            return Bins { totals: Self::add_across(bins.totals, group), ..bins };
        }
        let mut words = [0; KEPT];
        unroll::<S<KEPT>>(|bin| words[bin] = bins.totals[bin] as i32);
        if let Some(first) = group.redux(crate::targets::instruction::Redux::Add, words[0] as u32) {
            unroll::<S<KEPT>>(|bin| {
                if (1..Self::BINS).contains(&bin) {
                    words[bin] = Sum.across(words[bin], group);
                }
            });
            words[0] = first as i32;
        } else {
            words = Self::add_across(words, group);
        }
        unroll::<S<KEPT>>(|bin| bins.totals[bin] = words[bin].into());
        bins
    }

    /// Whether an element was above 2^50, or 2^493 for `f64`.
    #[inline]
    pub fn is_huge(bins: Bins) -> bool {
        bins.top >= if const { is_single::<C>() } { 10 } else { 56 }
    }

    /// The number that `bins` stand for.
    #[inline]
    pub fn total(mut bins: Bins) -> Total<C> {
        if const { RANGE != UP_TO_ONE } && bins.top == NOT_FINITE {
            let side = |count: i64| if count == 0 { 0.0 } else { f64::INFINITY };
            return Total::not_finite(side(bins.totals[0]) - side(bins.totals[1]));
        }
        // What has moved into a bin that is not kept does depend on the order.
        unroll::<S<KEPT>>(|bin| {
            bins.totals[bin] = if bin < Self::BINS { bins.totals[bin] } else { 0 }
        });
        let lowest = Self::unit(bins.top) - (KEPT as i32 - 1) * Self::WIDTH as i32;
        Total::new(bins.totals, Self::WIDTH, lowest)
    }
}
