//! The reproducible reductions.

use super::super::pair::Pair;
use super::folds::{Extreme, Greatest, Winner, alone};
use super::norms::deviations;
use super::operands::Settings;
use super::softmax::{logarithm, power};
use super::{Form, Operands, Program, ROUNDS, Rounds, Row, partial};
use crate::element::{Element, Float, Indexed, Number, Real};
use crate::math::parts::{by_width, two_to};
use crate::op::{ArgMax, ArgMin, LogSumExp, Max, Min, ReduceOp, Sum};
use crate::ops::{Mean, Reduction, Variance};
use crate::reproducible::Bins;
use crate::reproducible::bins::{Fractions, Signed};
use core::marker::PhantomData;

const BINS: usize = partial::<Bins>();

/// A reduction as rounds.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reproducible reduction of `{T}`",
    note = "those are `Sum`, `Mean`, `Variance`, `LogSumExp`, `Max`, `Min`, `ArgMax` and `ArgMin` of floats"
)]
pub trait Reducing<T: Float>: Reduction<T> {
    const NAME: &'static str;
    const PADDING: f32 = 0.0;
    const PARTIALS: [usize; ROUNDS];

    fn of(row: &mut impl Rounds<T>, settings: &Settings<T::Compute>) -> Option<Self::Out>;
}

pub const fn is_reducing<T: Float, R: Reducing<T>>() -> bool {
    true
}

/// The program of the reduction `R`.
pub struct Reduced<R>(PhantomData<R>);

impl<R> Reduced<R> {
    /// # Safety
    /// `row` is of `operands`.
    #[inline]
    pub(super) unsafe fn reduce<T: Float>(
        row: &mut impl Rounds<T>,
        operands: &Operands<T, R::Out>,
    ) -> Option<()>
    where
        R: Reducing<T>,
    {
        let result = R::of(row, &operands.plan.settings)?;
        // SAFETY: the caller's promise.
        row.leads().then(|| unsafe { operands.report(0, row.number(), result) })
    }
}

impl<T: Float, R: Reducing<T>> Program<T> for Reduced<R> {
    const FORM: Form = Form {
        name: R::NAME,
        outputs: 0,
        padding: R::PADDING,
        is_reproducible: true,
        partials: R::PARTIALS,
        ..Form::USUAL
    };
    type Out = R::Out;

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, operands: &Operands<T, R::Out>) -> Option<()> {
        // SAFETY: the caller's promise.
        unsafe { Self::reduce(row, operands) }
    }
}

/// The first round of a sum, a mean or a variance.
#[inline]
pub(super) fn bins<T: Float>(row: &mut impl Rounds<T>) -> Option<Bins> {
    row.fold::<Signed<T::Compute>, 0>(|at| alone(at.inputs[0]))
}

impl<T: Float> Reducing<T> for Sum
where
    Sum: Reduction<T, Out = T>,
{
    const NAME: &'static str = "sum";
    const PARTIALS: [usize; ROUNDS] = [BINS, 0, 0];

    #[inline]
    fn of(row: &mut impl Rounds<T>, _: &Settings<T::Compute>) -> Option<T> {
        Some(Signed::<T::Compute>::total(bins(row)?).sum().cast())
    }
}

impl<T: Float> Reducing<T> for Mean {
    const NAME: &'static str = "mean";
    const PARTIALS: [usize; ROUNDS] = [BINS, 0, 0];

    #[inline]
    fn of(row: &mut impl Rounds<T>, settings: &Settings<T::Compute>) -> Option<T> {
        Some(Signed::<T::Compute>::total(bins(row)?).mean(settings.count)[0].cast())
    }
}

impl<T: Float> Reducing<T> for Variance {
    const NAME: &'static str = "variance";
    const PARTIALS: [usize; ROUNDS] = [BINS, BINS, 0];

    #[inline]
    fn of(row: &mut impl Rounds<T>, settings: &Settings<T::Compute>) -> Option<T> {
        let bins = bins(row)?;
        // Huge elements shrink first, so that no square overflows where the variance fits.
        let (is_huge, shrink) = (
            Signed::<T::Compute>::is_huge(bins),
            by_width::<T::Compute>(66.0, 514.0).cast::<i32>(),
        );
        let exponent = if is_huge { shrink } else { 0 };
        let (scale, back) = (two_to::<T::Compute>(-exponent), two_to::<T::Compute>(exponent));
        let mean = Signed::<T::Compute>::total(bins).mean(settings.count);
        Some((deviations(row, mean, scale, settings)? * back * back).cast())
    }
}

impl<T: Float> Reducing<T> for LogSumExp {
    const NAME: &'static str = "logsumexp";
    const PADDING: f32 = f32::NEG_INFINITY;
    const PARTIALS: [usize; ROUNDS] = [8, BINS, 0];

    #[inline]
    fn of(row: &mut impl Rounds<T>, _: &Settings<T::Compute>) -> Option<T> {
        let top = row.fold::<Greatest, 0>(|at| at.inputs[0])?;
        let term = |x: Pair<T::Compute>| alone(power::<_, true>(x.plus(Pair::both(-top))));
        let total = Fractions::<T::Compute>::total(
            row.fold::<Fractions<T::Compute>, 1>(|at| term(at.inputs[0]))?,
        );
        let is_finite = top.magnitude() < T::Compute::HIGHEST;
        Some((if is_finite { top + logarithm::<_, true>(total.sum()) } else { top }).cast())
    }
}

#[inline]
fn indexed<C: Real>(value: C, column: i64, is_present: bool) -> Indexed<C, i64> {
    Indexed { value, index: if is_present { column } else { i64::MAX } }
}

macro_rules! extremes {
    ($($value:ident $index:ident, $greatest:literal, $name:literal, $padding:ident;)*) => {$(
        impl<T: Float> Reducing<T> for $value {
            const NAME: &'static str = $name;
            const PADDING: f32 = f32::$padding;
            const PARTIALS: [usize; ROUNDS] = [8, 0, 0];

            #[inline]
            fn of(row: &mut impl Rounds<T>, _: &Settings<T::Compute>) -> Option<T> {
                Some(row.fold::<Extreme<$greatest>, 0>(|at| at.inputs[0])?.cast())
            }
        }

        impl<T: Float> Reducing<T> for $index {
            const NAME: &'static str = concat!("arg", $name);
            const PADDING: f32 = f32::$padding;
            const PARTIALS: [usize; ROUNDS] = [16, 0, 0];

            #[inline]
            fn of(row: &mut impl Rounds<T>, _: &Settings<T::Compute>) -> Option<i64> {
                let best = row.fold::<Winner<$index>, 0>(|at| {
                    let Pair(low, high) = at.inputs[0];
                    [indexed(low, at.column, at.present.0), indexed(high, at.column + 1, at.present.1)]
                })?;
                Some($index.finish(best).index)
            }
        }
    )*};
}

extremes! {
    Max ArgMax, true, "max", NEG_INFINITY;
    Min ArgMin, false, "min", INFINITY;
}
