//! What a round makes of a row's elements.

use super::super::group::Group;
use super::super::pair::Pair;
use crate::arch::{back_end, lanes};
use crate::element::{Indexed, Real, Value};
use crate::meta::{Extents, unroll};
use crate::op::group::LaneGroup;
use crate::op::{Max, Min, ReduceOp, is_nan};
use crate::reproducible::Bins;
use crate::reproducible::bins::Binning;
use core::marker::PhantomData;

/// The most pairs of a lane: those of 64 elements, and one for an edge.
const MOST_PAIRS: usize = 33;

/// Two factors. A plain sum adds their product unrounded.
pub type Product<C> = [Pair<C>; 2];

/// `values` as a [`Product`]. LLVM drops the other factor.
#[inline]
pub fn alone<C: Real>(values: Pair<C>) -> Product<C> {
    [values, Pair::both(C::ONE)]
}

/// An operator that takes all of a lane's `N` pairs at once.
pub trait Fold<C: Real> {
    /// What a program makes of a pair of columns.
    type Item;
    type Acc: Value;

    /// Whether no order or grouping changes a bit.
    const ANY_ORDER: bool = true;

    /// Whether all but the accumulator's first four words stay those of the identity, and need not travel.
    const HAS_FOUR_WORDS: bool = false;

    fn identity() -> Self::Acc;

    fn of<N: Extents>(item: impl Fn(usize) -> Self::Item) -> Self::Acc;

    /// It gives the same bits either way round.
    fn combine(left: Self::Acc, right: Self::Acc) -> Self::Acc;

    #[inline]
    fn add<N: Extents>(acc: Self::Acc, item: impl Fn(usize) -> Self::Item) -> Self::Acc {
        Self::combine(acc, Self::of::<N>(item))
    }

    #[inline]
    fn across(acc: Self::Acc, group: Group) -> Self::Acc {
        group.tree(acc, true, Self::combine)
    }

    #[inline]
    fn of_group<N: Extents>(item: impl Fn(usize) -> Self::Item, group: Group) -> Self::Acc {
        let own = Self::of::<N>(item);
        // A whole unit is the usual group, and need not ask at each level whether it is the last.
        if group.levels == Group::UNIT.levels {
            let all = Self::across(own, Group::UNIT);
            back_end::end_branch();
            return all;
        }
        Self::across(own, group)
    }
}

/// The greatest element or the least, or NaN if there is one.
pub struct Extreme<const GREATEST: bool>;
pub type Greatest = Extreme<true>;

impl<C: Real, const GREATEST: bool> Fold<C> for Extreme<GREATEST> {
    type Item = Pair<C>;
    type Acc = C;

    #[inline]
    fn identity() -> C {
        if GREATEST { C::LOWEST } else { C::HIGHEST }
    }

    #[inline]
    fn of<N: Extents>(item: impl Fn(usize) -> Pair<C>) -> C {
        // Most AMD GPUs have no maximum that keeps NaN, but one comparison finds it in two elements.
        let (mut best, mut has_nan, keeps_nan) = (Self::identity(), false, lanes::is_nvidia());
        let pick = |a: C, b: C| match (keeps_nan, GREATEST) {
            (true, _) => Self::combine(a, b),
            (false, true) => a.greater_number(b),
            (false, false) => a.lesser_number(b),
        };
        unroll::<N>(|at| {
            let Pair(low, high) = item(at);
            best = pick(if at == 0 && keeps_nan { low } else { pick(best, low) }, high);
            has_nan |= !keeps_nan & (is_nan(low) | is_nan(high));
        });
        if has_nan { C::cast_f32(f32::NAN) } else { best }
    }

    #[inline]
    fn combine(left: C, right: C) -> C {
        if GREATEST { Max.combine(left, right) } else { Min.combine(left, right) }
    }
}

/// `ArgMax` or `ArgMin`.
pub struct Winner<O>(PhantomData<O>);

impl<C: Real, O: ReduceOp<Indexed<C, i64>, Acc = Indexed<C, i64>> + Default> Fold<C> for Winner<O> {
    type Item = [Indexed<C, i64>; 2];
    type Acc = Indexed<C, i64>;

    #[inline]
    fn identity() -> Self::Acc {
        O::default().identity()
    }

    #[inline]
    fn of<N: Extents>(item: impl Fn(usize) -> Self::Item) -> Self::Acc {
        let mut best = Self::identity();
        unroll::<N>(|at| {
            let [low, high] = item(at);
            best = Self::combine(Self::combine(best, low), high);
        });
        best
    }

    #[inline]
    fn combine(left: Self::Acc, right: Self::Acc) -> Self::Acc {
        O::default().combine(left, right)
    }
}

/// The float sum of products.
pub struct Plain;

impl<C: Real> Fold<C> for Plain {
    type Item = Product<C>;
    type Acc = C;
    const ANY_ORDER: bool = false;

    #[inline]
    fn identity() -> C {
        C::ZERO
    }

    #[inline]
    fn of<N: Extents>(item: impl Fn(usize) -> Product<C>) -> C {
        // Adding to -0 changes nothing, so LLVM leaves that out.
        let mut sums = Pair::both(-C::ZERO);
        unroll::<N>(|at| {
            let [left, right] = item(at);
            sums = left.fma(right, sums);
        });
        sums.0 + sums.1
    }

    #[inline]
    fn combine(left: C, right: C) -> C {
        left + right
    }
}

/// The elements of `N` pairs.
struct Singly<N>(PhantomData<N>);

impl<N: Extents> Extents for Singly<N> {
    const DIMS: &'static [usize] = &[2 * N::DIMS[0]];
}

/// Calls `body` with the rounded products of `N` pairs.
#[inline]
fn with_products<C: Real, N: Extents>(
    item: impl Fn(usize) -> Product<C>,
    body: impl FnOnce(&[C]) -> Bins,
) -> Bins {
    let mut values = const { [C::ZERO; 2 * MOST_PAIRS] };
    unroll::<N>(|at| {
        let [left, right] = item(at);
        Pair(values[2 * at], values[2 * at + 1]) = left.times(right);
    });
    body(&values)
}

impl<C: Real, const RANGE: u8> Fold<C> for Binning<C, RANGE> {
    type Item = Product<C>;
    type Acc = Bins;
    const HAS_FOUR_WORDS: bool = Self::HAS_TWO_FIXED_BINS;

    #[inline]
    fn identity() -> Bins {
        Bins::EMPTY
    }

    #[inline]
    fn of<N: Extents>(item: impl Fn(usize) -> Product<C>) -> Bins {
        with_products::<C, N>(item, Self::of::<Singly<N>>)
    }

    #[inline]
    fn combine(left: Bins, right: Bins) -> Bins {
        Self::combine(left, right)
    }

    #[inline]
    fn add<N: Extents>(bins: Bins, item: impl Fn(usize) -> Product<C>) -> Bins {
        with_products::<C, N>(item, |values| Self::add::<Singly<N>>(bins, values))
    }

    #[inline]
    fn across(bins: Bins, group: Group) -> Bins {
        if group.levels == 0 { bins } else { Self::across(bins, group) }
    }

    #[inline]
    fn of_group<N: Extents>(item: impl Fn(usize) -> Product<C>, group: Group) -> Bins {
        with_products::<C, N>(item, |values| Self::of_group::<Singly<N>>(values, group))
    }
}

/// Two folds in one round.
impl<C: Real, F: Fold<C>> Fold<C> for (F, F) {
    type Item = (F::Item, F::Item);
    type Acc = (F::Acc, F::Acc);
    const ANY_ORDER: bool = F::ANY_ORDER;

    #[inline]
    fn identity() -> Self::Acc {
        (F::identity(), F::identity())
    }

    #[inline]
    fn of<N: Extents>(item: impl Fn(usize) -> Self::Item) -> Self::Acc {
        (F::of::<N>(|at| item(at).0), F::of::<N>(|at| item(at).1))
    }

    #[inline]
    fn combine(left: Self::Acc, right: Self::Acc) -> Self::Acc {
        (F::combine(left.0, right.0), F::combine(left.1, right.1))
    }

    #[inline]
    fn add<N: Extents>(acc: Self::Acc, item: impl Fn(usize) -> Self::Item) -> Self::Acc {
        (F::add::<N>(acc.0, |at| item(at).0), F::add::<N>(acc.1, |at| item(at).1))
    }

    #[inline]
    fn across(acc: Self::Acc, group: Group) -> Self::Acc {
        if const { F::ANY_ORDER } {
            (F::across(acc.0, group), F::across(acc.1, group))
        } else {
            group.tree(acc, true, Self::combine)
        }
    }
}

/// A fold of sums that depends on no order, and the plain one that it stands in for.
pub trait Dots<C: Real>: Fold<C> {
    type Plain: Fold<C, Item = Self::Item>;

    fn of_bins(acc: Self::Acc) -> <Self::Plain as Fold<C>>::Acc;

    /// A zero becomes +0, whatever padding there was.
    fn of_plain(acc: <Self::Plain as Fold<C>>::Acc) -> <Self::Plain as Fold<C>>::Acc;
}

impl<C: Real, const RANGE: u8> Dots<C> for Binning<C, RANGE> {
    type Plain = Plain;

    #[inline]
    fn of_bins(bins: Bins) -> C {
        Self::total(bins).sum()
    }

    #[inline]
    fn of_plain(sum: C) -> C {
        sum + C::ZERO
    }
}

impl<C: Real, F: Dots<C>> Dots<C> for (F, F) {
    type Plain = (F::Plain, F::Plain);

    #[inline]
    fn of_bins((first, second): Self::Acc) -> <Self::Plain as Fold<C>>::Acc {
        (F::of_bins(first), F::of_bins(second))
    }

    #[inline]
    fn of_plain((first, second): <Self::Plain as Fold<C>>::Acc) -> <Self::Plain as Fold<C>>::Acc {
        (F::of_plain(first), F::of_plain(second))
    }
}
