//! Cross-entropy with its gradient. The probabilities exist only in registers.

use super::super::group::Group;
use super::super::pair::Pair;
use super::folds::{Fold, Greatest, alone};
use super::softmax::{logarithm, lowering, power, total_power};
use super::team::{BLOCK, Meeting, Team};
use super::{Form, Operands, Program, Row, partial};
use crate::arch::{self, back_end};
use crate::element::{Element, Float, Number, Real};
use crate::math::fma;
use crate::meta::{S, unroll};
use crate::reproducible::Bins;
use crate::reproducible::bins::{Fractions, Signed};
use crate::tile::{Shared, View, ViewMut};

/// Its first result is a row's loss, and its output the gradient, if the call wants one. That is scaled by
/// the settings and by whatever is given. The second round is only for smoothing.
pub struct CrossEntropyProgram<const EXACT: bool>;

/// # Safety
/// The operands have that row.
#[inline]
unsafe fn label<T: Float>(operands: &Operands<T, T::Compute>, row: u32) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { operands.labels.parts().0.add(row as usize).read() }
}

impl<T: Float, const EXACT: bool> Program<T> for CrossEntropyProgram<EXACT> {
    const FORM: Form = Form {
        name: "cross_entropy",
        padding: f32::NEG_INFINITY,
        is_reproducible: EXACT,
        partials: [16, partial::<Bins>(), partial::<Bins>()],
        ..Form::USUAL
    };
    type Out = T::Compute;

    #[inline]
    unsafe fn reads(operands: &Operands<T, T::Compute>, row: u32) -> bool {
        // SAFETY: the caller's promise.
        unsafe { label(operands, row) != operands.plan.settings.ignored }
    }

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, operands: &Operands<T, T::Compute>) -> Option<()> {
        let (settings, number) = (&operands.plan.settings, row.number());
        let (zero, smoothing) = (T::Compute::ZERO, settings.smoothing);
        // SAFETY: the caller's promise.
        let label = unsafe { label(operands, number) };
        let (is_ignored, is_class) =
            (label == settings.ignored, (label as u64) < settings.columns[1] as u64);

        let (top, picked) = row.fold_and_pick::<Greatest, 0>(Some(label), |at| at.inputs[0])?;
        let mut below = zero;
        if smoothing > zero {
            let term = |at: super::At<T::Compute>| alone(at.keep(at.inputs[0].plus(lowering(top))));
            below = row.dots::<Signed<T::Compute>, EXACT, 1>(term)? * settings.share;
        }
        let total = total_power::<T, EXACT, 2>(row, top)?;
        // A label that is no class makes everything NaN.
        let total = if is_class { total } else { f32::NAN.cast() };

        let (owns, on_label) = (row.owns(label), T::Compute::ONE - smoothing);
        let picked = Pair::both(picked).plus(lowering(top));
        if owns | (row.leads() & operands.local(label).is_none()) {
            let loss = logarithm::<_, EXACT>(total) - fma(on_label, picked.0, smoothing * below);
            // SAFETY: the caller's promise.
            unsafe { operands.report(0, number, if is_ignored { zero } else { loss }) };
        }
        if operands.outputs[0].cols() == 0 {
            return Some(());
        }

        let mut scale = settings.scale;
        unroll::<S<2>>(|which| {
            if operands.given[which].cols() > 0 {
                // SAFETY: the caller's promise.
                scale = scale * unsafe { operands.given(which, number) };
            }
        });
        let unless_ignored = |x: T::Compute| Pair::both(if is_ignored { zero } else { x });
        let spread = smoothing * settings.share;
        let (factor, shift) = (unless_ignored(scale / total), unless_ignored(-spread * scale));
        row.write(|at| [power::<_, EXACT>(at.inputs[0].plus(lowering(top))).fma(factor, shift); 2]);
        if let Some(place) = operands.local(label).filter(|_| owns & !is_ignored) {
            let own = power::<_, EXACT>(picked).0 / total - (on_label + spread);
            // SAFETY: this thread has just written that element.
            unsafe { operands.output(0, number).add(place).write((own * scale).cast()) };
        }
        Some(())
    }
}

/// One block counts the labels that are not `ignored`, and writes a number to `result`: one over the count if
/// there are no `losses`, and else their sum, which it `divides` by the count or not.
///
/// # Safety
/// There are as many losses as labels, or none, and `result` has an element.
#[inline]
pub unsafe fn tally<C: Real>(
    (labels, losses, result): (View<i64>, View<C>, ViewMut<C>),
    (ignored, divides): (i64, bool),
    meeting: &Shared<u64, Meeting>,
) {
    arch::mark();
    let (mut next, has_losses) = (back_end::thread_id() as usize, losses.cols() == labels.cols());
    let (mut sum, mut count) = (Bins::EMPTY, Bins::EMPTY);
    while next < labels.cols() {
        back_end::keep_rolled();
        let mut batch = const { [[C::ZERO; 4]; 2] };
        unroll::<S<4>>(|at| {
            // SAFETY: the caller's promise.
            unsafe {
                if next < labels.cols() {
                    batch[0][at] = u32::from(labels.parts().0.add(next).read() != ignored).cast();
                    batch[1][at] =
                        if has_losses { losses.parts().0.add(next).read() } else { C::ZERO };
                }
            }
            next += BLOCK;
        });
        count = Fractions::<C>::add::<S<4>>(count, &batch[0]);
        sum = Signed::<C>::add::<S<4>>(sum, &batch[1]);
    }
    let mut team = Team::new(Group::UNIT, (BLOCK as u32 / 32).ilog2(), meeting);
    let count =
        team.in_block::<C, Fractions<C>>(<Fractions<C> as Fold<C>>::across(count, Group::UNIT));
    let sum = team.in_block::<C, Signed<C>>(<Signed<C> as Fold<C>>::across(sum, Group::UNIT));
    if back_end::thread_id() == 0 {
        let (count, sum) = (Fractions::<C>::total(count).sum(), Signed::<C>::total(sum));
        let mean = sum.mean([count.cast(), 1.0 / count.cast::<f64>()])[0];
        let total = if divides { mean } else { sum.sum() };
        // SAFETY: the caller's promise.
        unsafe { result.parts().0.write(if has_losses { total } else { C::ONE / count }) };
    }
}
