//! What the training cases ask for, and the right answers. `peers/training_plans.py` asks the same.

use crate::cases::{Case, Op};
use crate::data::{self, Array, EPSILON};
use anyhow::{Result, ensure};
use std::ops::Range;

/// Of the weight's and the bias's gradients, which take every row, only the last so many are checked.
const CHECKED_COLUMNS: usize = 8;

pub fn smoothing(op: Op) -> f64 {
    if op == Op::SmoothedCrossEntropy { 0.1 } else { 0.0 }
}

/// What a cross-entropy's gradient is multiplied by: that of the mean loss.
pub fn scale(case: &Case) -> f64 {
    1.0 / case.shape[0] as f64
}

/// The right values of some neighbours in an output.
struct Expected {
    output: Array,
    first: usize,
    values: Vec<f64>,
}

fn values(case: &Case, input: Array, places: Range<usize>) -> Vec<f64> {
    places.map(|place| data::value(case, input, place)).collect()
}

/// What the outputs hold for one row.
fn of_row(case: &Case, row: usize) -> Vec<Expected> {
    let cols = case.shape[1];
    let of_matrix = |input| values(case, input, row * cols..(row + 1) * cols);
    let each = |output, value: &dyn Fn(usize) -> f64| Expected {
        output,
        first: row * cols,
        values: (0..cols).map(value).collect(),
    };
    let one = |output, value| Expected { output, first: row, values: vec![value] };
    let sum = |term: &dyn Fn(usize) -> f64| (0..cols).map(term).sum::<f64>();
    let mean = |term: &dyn Fn(usize) -> f64| sum(term) / cols as f64;
    let (x, dy) = (of_matrix(Array::X), of_matrix(Array::Dy));
    let [weight, bias] = [Array::Weight, Array::Bias].map(|input| values(case, input, 0..cols));
    let centred = f64::from(matches!(case.op, Op::LayerNormBackward | Op::AddLayerNorm));
    match case.op {
        Op::SoftmaxBackward => {
            let total = sum(&|i| x[i] * dy[i]);
            vec![each(Array::Y, &|i| x[i] * (dy[i] - total))]
        }
        Op::LogSoftmaxBackward => {
            let total = sum(&|i| dy[i]);
            vec![each(Array::Y, &|i| dy[i] - x[i].exp() * total)]
        }
        Op::RmsNormBackward | Op::LayerNormBackward => {
            let normal: Vec<_> = (0..cols).map(|i| normalized(case, row, i)).collect();
            let level = centred * mean(&|i| dy[i] * weight[i]);
            let slope = mean(&|i| dy[i] * weight[i] * normal[i]);
            let rstd = data::value(case, Array::Rstd, row);
            vec![each(Array::Y, &|i| rstd * (dy[i] * weight[i] - level - normal[i] * slope))]
        }
        Op::AddRmsNorm | Op::AddLayerNorm => {
            let residual = of_matrix(Array::Residual);
            let sums = each(Array::Sums, &|i| case.element.rounded(x[i] + residual[i]));
            let centre = centred * mean(&|i| sums.values[i]);
            let rstd = (mean(&|i| (sums.values[i] - centre).powi(2)) + EPSILON).sqrt().recip();
            let y = |i: usize| (sums.values[i] - centre) * rstd * weight[i] + centred * bias[i];
            vec![
                each(Array::Y, &y),
                sums,
                one(Array::SavedRstd, rstd),
                one(Array::SavedMean, centre),
            ]
        }
        _ => {
            let (label, smoothing) = (data::value(case, Array::Labels, row), smoothing(case.op));
            let log_total = sum(&|i| x[i].exp()).ln();
            let wanted =
                |i| (1.0 - smoothing) * f64::from(i == label as usize) + smoothing / cols as f64;
            let loss = sum(&|i| wanted(i) * (log_total - x[i]));
            vec![
                each(Array::Y, &|i| ((x[i] - log_total).exp() - wanted(i)) * scale(case)),
                one(Array::Losses, loss),
                one(Array::ScaledLosses, loss * scale(case)),
            ]
        }
    }
}

fn normalized(case: &Case, row: usize, col: usize) -> f64 {
    let is_centred = case.op == Op::LayerNormBackward;
    let mean = if is_centred { data::value(case, Array::Mean, row) } else { 0.0 };
    let x = data::value(case, Array::X, row * case.shape[1] + col);
    (x - mean) * data::value(case, Array::Rstd, row)
}

fn of_columns(case: &Case) -> [Expected; 2] {
    let [rows, cols, _] = case.shape;
    let first = cols - CHECKED_COLUMNS;
    let sums = |output, factor: &dyn Fn(usize, usize) -> f64| {
        let term = |row, col| data::value(case, Array::Dy, row * cols + col) * factor(row, col);
        let values = (first..cols).map(|col| (0..rows).map(|row| term(row, col)).sum()).collect();
        Expected { output, first, values }
    };
    [sums(Array::Dweight, &|row, col| normalized(case, row, col)), sums(Array::Dbias, &|_, _| 1.0)]
}

/// Fails unless each of `outputs` is right for the last row, within the rounding of its type. `read` gives
/// an output's bytes from an offset on.
pub fn check(
    case: &Case,
    outputs: &[Array],
    read: impl Fn(Array, usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let mut expected = of_row(case, case.shape[0] - 1);
    if outputs.contains(&Array::Dweight) {
        expected.extend(of_columns(case));
    }
    expected.retain(|of| outputs.contains(&of.output));
    ensure!(expected.len() == outputs.len(), "{case} has an output with no reference");
    for Expected { output, first, values } in expected {
        let element = output.element(case);
        let mut bytes = vec![0; values.len() * element.bytes()];
        read(output, first * element.bytes(), &mut bytes)?;
        // Where terms cancel, the error is a share of theirs. The median stands for them.
        let mut sizes: Vec<_> = values.iter().map(|value| value.abs()).collect();
        let usual = *sizes.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
        for (place, want) in values.iter().enumerate() {
            let got = element.decode(&bytes, place);
            let is_near = (got - want).abs() <= element.rounding() * (want.abs() + usual);
            ensure!(is_near, "{output:?}[{}] of {case} is {got}, not {want}", first + place);
        }
    }
    Ok(())
}
