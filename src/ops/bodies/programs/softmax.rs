//! Softmax and log-softmax as programs, and their gradients.

use super::super::norms::{floor, powers};
use super::super::pair::Pair;
use super::folds::{Greatest, alone};
use super::{Form, Operands, Program, Row, partial};
use crate::element::{Element, Float, Number, Real};
use crate::math::{self, exactly};
use crate::reproducible::Bins;
use crate::reproducible::bins::{Fractions, Signed};

/// `exp` of numbers that are not positive: the same everywhere if it is `EXACT`, and else the vendor's.
#[inline]
pub(super) fn power<C: Real, const EXACT: bool>(exponents: Pair<C>) -> Pair<C> {
    if EXACT { exponents.map(exactly::decay) } else { powers(exponents) }
}

#[inline]
pub(super) fn logarithm<C: Real, const EXACT: bool>(x: C) -> C {
    if EXACT { exactly::ln(x) } else { math::ln(x) }
}

/// What to add to a row's elements, whose greatest is `top`, before [`power`].
#[inline]
pub(super) fn lowering<C: Real>(top: C) -> Pair<C> {
    Pair::both(-top.greater_number(floor()))
}

/// The round that sums the powers. A row with a NaN, a `+inf` or nothing but `-inf` has the sum NaN.
#[inline]
pub(super) fn total_power<T: Float, const EXACT: bool, const ROUND: usize>(
    row: &mut impl Row<T>,
    top: T::Compute,
) -> Option<T::Compute> {
    let total = row.dots::<Fractions<T::Compute>, EXACT, ROUND>(|at| {
        alone(power::<_, EXACT>(at.inputs[0].plus(lowering(top))))
    })?;
    Some(if top.magnitude() < T::Compute::HIGHEST { total } else { f32::NAN.cast() })
}

/// Reproducible softmax, or its logarithm.
pub struct SoftmaxProgram<const LOG: bool>;

impl<T: Float, const LOG: bool> Program<T> for SoftmaxProgram<LOG> {
    const FORM: Form = Form {
        name: if LOG { "log_softmax" } else { "softmax" },
        padding: f32::NEG_INFINITY,
        is_reproducible: true,
        partials: [8, partial::<Bins>(), 0],
        ..Form::USUAL
    };
    type Out = T::Compute;

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, _: &Operands<T, T::Compute>) -> Option<()> {
        let top = row.fold::<Greatest, 0>(|at| at.inputs[0])?;
        let total = total_power::<T, true, 1>(row, top)?;
        let by = Pair::both(if LOG { -exactly::ln(total) } else { T::Compute::ONE / total });
        row.write(|at| {
            let lowered = at.inputs[0].plus(lowering(top));
            [if const { LOG } { lowered.plus(by) } else { power::<_, true>(lowered).times(by) }; 2]
        });
        Some(())
    }
}

/// The gradient of either, from that of its output and the output itself.
pub struct SoftmaxBackwardProgram<const LOG: bool, const EXACT: bool>;

impl<T: Float, const LOG: bool, const EXACT: bool> Program<T>
    for SoftmaxBackwardProgram<LOG, EXACT>
{
    const FORM: Form = Form {
        name: if LOG { "log_softmax_backward" } else { "softmax_backward" },
        inputs: 2,
        each: 32,
        is_reproducible: EXACT,
        partials: [partial::<Bins>(), 0, 0],
        ..Form::USUAL
    };
    type Out = T::Compute;

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, _: &Operands<T, T::Compute>) -> Option<()> {
        let sum = row.dots::<Signed<T::Compute>, EXACT, 0>(|at| {
            if LOG { alone(at.inputs[0]) } else { at.inputs }
        })?;
        let less = Pair::both(-sum);
        row.write(|at| {
            let [dy, y] = at.inputs;
            if const { !LOG } {
                return [dy.plus(less).times(y); 2];
            }
            [if const { EXACT } { y.map(exactly::exp) } else { powers(y) }.fma(less, dy); 2]
        });
        Some(())
    }
}
