//! The norms as programs: reproducible, after a residual, and backward. Each is LayerNorm if it is
//! `CENTRED`, and else RMSNorm. A forward one's results are the mean and the reciprocal deviation.

use super::super::held::{FEW, widen};
use super::super::pair::Pair;
use super::super::vector;
use super::folds::alone;
use super::operands::Settings;
use super::reductions::bins;
use super::{At, Form, Operands, Program, Rounds, Row, partial};
use crate::element::{Float, Number, Real};
use crate::math::{fma, sqrt};
use crate::reproducible::Bins;
use crate::reproducible::bins::{Positive, Signed};
use crate::targets::instruction::Chunk;

const BINS: usize = partial::<Bins>();

/// `x` less `mean`, times `scale`; and zero for the padding.
#[inline]
fn centred<C: Real>(at: &At<C>, x: Pair<C>, mean: C, scale: C) -> Pair<C> {
    x.fma(Pair::both(scale), at.keep(Pair::both(-mean * scale)))
}

/// The second round of a variance, which it gives times the square of `scale`. That is a power of two.
/// `lack` is what `mean` lacks of the true one.
#[inline]
pub(super) fn deviations<T: Float>(
    row: &mut impl Rounds<T>,
    [mean, lack]: [T::Compute; 2],
    scale: T::Compute,
    settings: &Settings<T::Compute>,
) -> Option<T::Compute> {
    let squares =
        row.fold::<Positive<T::Compute>, 1>(|at| [centred(&at, at.inputs[0], mean, scale); 2])?;
    let [around_mean, _] = Positive::<T::Compute>::total(squares).mean(settings.count);
    Some(fma(-lack * scale, lack * scale, around_mean).greater(T::Compute::ZERO))
}

/// With exact `sqrt` and division, so that the norms have the same bits everywhere.
#[inline]
fn reciprocal_deviation<C: Real>(variance: C, settings: &Settings<C>) -> C {
    C::ONE / sqrt(variance + settings.epsilon)
}

/// # Safety
/// `row` is of `operands`.
#[inline]
unsafe fn save<T: Float>(
    row: &impl Row<T>,
    operands: &Operands<T, T::Compute>,
    [mean, scale]: [T::Compute; 2],
) {
    if row.leads() {
        // SAFETY: the caller's promise.
        unsafe {
            operands.report(0, row.number(), mean);
            operands.report(1, row.number(), scale);
        }
    }
}

/// A reproducible norm.
pub struct NormProgram<const CENTRED: bool>;

impl<T: Float, const CENTRED: bool> Program<T> for NormProgram<CENTRED> {
    const FORM: Form = Form {
        name: if CENTRED { "layer_norm" } else { "rms_norm" },
        affine: [true; 2],
        is_reproducible: true,
        partials: [BINS, if CENTRED { BINS } else { 0 }, 0],
        ..Form::USUAL
    };
    type Out = T::Compute;

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, operands: &Operands<T, T::Compute>) -> Option<()> {
        let (settings, one) = (&operands.plan.settings, T::Compute::ONE);
        let ([mean, lack], variance) = if const { CENTRED } {
            let mean = Signed::<T::Compute>::total(bins(row)?).mean(settings.count);
            (mean, deviations(row, mean, one, settings)?)
        } else {
            let squares = row.fold::<Positive<T::Compute>, 0>(|at| [at.inputs[0]; 2])?;
            ([T::Compute::ZERO; 2], Positive::<T::Compute>::total(squares).mean(settings.count)[0])
        };
        let scale = reciprocal_deviation(variance, settings);
        // SAFETY: the caller's promise.
        unsafe { save(row, operands, [mean, scale]) };
        let shift = Pair::both(if CENTRED { -lack * scale } else { -T::Compute::ZERO });
        row.write(|at| {
            let x = if CENTRED { centred(&at, at.inputs[0], mean, one) } else { at.inputs[0] };
            [x.fma(Pair::both(scale), shift).fma(at.weight, at.bias); 2]
        });
        Some(())
    }
}

/// The sum of two inputs, rounded to `T` as it is stored, and the norm of that.
pub struct AddNormProgram<const CENTRED: bool>;

impl<T: Float, const CENTRED: bool> Program<T> for AddNormProgram<CENTRED> {
    const FORM: Form = Form {
        name: if CENTRED { "add_layer_norm" } else { "add_rms_norm" },
        inputs: 2,
        outputs: 2,
        each: 32,
        affine: [true, CENTRED],
        partials: [BINS, BINS, 0],
        ..Form::USUAL
    };
    type Out = T::Compute;

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, operands: &Operands<T, T::Compute>) -> Option<()> {
        let (settings, one) = (&operands.plan.settings, T::Compute::ONE);
        let rounded = |[x, residual]: [Pair<T::Compute>; 2]| {
            let mut packed = [Chunk::default()];
            vector::narrow::<T>(&mut packed[0], 0, x.plus(residual));
            widen::<T>(&packed, 0)
        };
        // Distances from the first element are exact where elements lie close together, so a constant row
        // gives zeros.
        let (mut pivot, mut mean) = (T::Compute::ZERO, T::Compute::ZERO);
        if const { CENTRED } {
            let first = |which: usize| {
                // SAFETY: the caller's promise, and no row is empty.
                Pair::both(unsafe { operands.input(which, row.number()).read() }.cast())
            };
            pivot = rounded([first(0), first(1)]).0;
            let term = |at: At<_>| alone(centred(&at, rounded(at.inputs), pivot, one));
            mean = row.dots::<Signed<T::Compute>, false, 0>(term)? * settings.share;
        }
        let deviation = |at: &At<T::Compute>| {
            let sum = rounded(at.inputs);
            if CENTRED { centred(at, centred(at, sum, pivot, one), mean, one) } else { sum }
        };
        let squares = row.dots::<Positive<T::Compute>, false, 1>(|at| [deviation(&at); 2])?;
        let scale = reciprocal_deviation(squares * settings.share, settings);
        // SAFETY: the caller's promise.
        unsafe { save(row, operands, [pivot + mean, scale]) };
        row.write(|at| {
            let normed = deviation(&at).times(Pair::both(scale));
            let y = if CENTRED { normed.fma(at.weight, at.bias) } else { normed.times(at.weight) };
            [y, at.inputs[0].plus(at.inputs[1])]
        });
        Some(())
    }
}

/// The gradients of a norm, from that of its output and its input. It is given the forward's results, and
/// sums the gradients of the weight and of the bias down the columns.
pub struct NormBackwardProgram<const CENTRED: bool>;

impl<T: Float, const CENTRED: bool> Program<T> for NormBackwardProgram<CENTRED> {
    const FORM: Form = Form {
        name: if CENTRED { "layer_norm_backward" } else { "rms_norm_backward" },
        inputs: 2,
        each: FEW,
        affine: [true, false],
        column_sums: 1 + CENTRED as usize,
        partials: [if CENTRED { partial::<(Bins, Bins)>() } else { BINS }, 0, 0],
        ..Form::USUAL
    };
    type Out = T::Compute;

    #[inline]
    unsafe fn recalls(operands: &Operands<T, T::Compute>, row: u32) -> [T::Compute; 2] {
        // SAFETY: the caller's promise.
        unsafe {
            [
                if CENTRED { operands.given(0, row) } else { T::Compute::ZERO },
                operands.given(1, row),
            ]
        }
    }

    #[inline]
    unsafe fn run(row: &mut impl Row<T>, operands: &Operands<T, T::Compute>) -> Option<()> {
        let (zero, [mean, scale]) = (T::Compute::ZERO, row.recalled());
        let (mean, scale) = if row.exists() { (mean, scale) } else { (zero, zero) };
        let normed = |at: &At<T::Compute>| {
            let x = if CENTRED {
                centred(at, at.inputs[1], mean, T::Compute::ONE)
            } else {
                at.inputs[1]
            };
            x.times(Pair::both(scale))
        };
        let pull = |at: &At<T::Compute>| at.inputs[0].times(at.weight);
        // This comes first, so that the inputs need no registers while the threads meet.
        row.add_to_columns(|at| [[at.inputs[0], normed(&at)], alone(at.inputs[0])]);
        let (along, total) = if const { CENTRED } {
            row.dots::<(Signed<_>, Signed<_>), false, 0>(|at| {
                ([pull(&at), normed(&at)], alone(pull(&at)))
            })?
        } else {
            (row.dots::<Signed<_>, false, 0>(|at| [pull(&at), normed(&at)])?, zero)
        };
        let [along, total] =
            [along, total].map(|sum| Pair::both(-sum * operands.plan.settings.share));
        row.write(|at| {
            let centred = if CENTRED { pull(&at).plus(total) } else { pull(&at) };
            [normed(&at).fma(along, centred).times(Pair::both(scale)); 2]
        });
        Some(())
    }
}
