//! The inputs, and the right answer for them.

use crate::cases::{Case, Op, Type};
use crate::{selection, training};
use anyhow::{Result, ensure};
use serde::Deserialize;
use std::sync::LazyLock;

/// An input of more bytes is zeros, which take no memory until a sampled block reads them. No argmax,
/// sort or selection has one, and no other operation needs to look at a value to know what to do next.
pub const MOST_RANDOM_BYTES: usize = 32 << 20;
pub const EPSILON: f64 = 1e-5;

/// A prime, so that rows of a shape differ, and above the longest argmax row, which has no repeat.
const PERIOD: usize = 262_147;

/// Nearly normal: each is the sum of four uniform values.
static VALUES: LazyLock<Vec<f32>> = LazyLock::new(|| {
    // SplitMix64. Recorded counts depend on these values, so no dependency's release may change them.
    let value = |place: u64| {
        let mut bits = (place + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^= bits >> 31;
        let sum: u64 = [0, 16, 32, 48].map(|shift| bits >> shift & 0xFFFF).iter().sum();
        (sum as f32 / 65536.0 - 2.0) * 3f32.sqrt()
    };
    (0..PERIOD as u64).map(value).collect()
});

/// An input or an output. The backward pass of a softmax has its saved output as `X`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Array {
    X,
    Weight,
    Bias,
    Dy,
    Residual,
    Rstd,
    Mean,
    Labels,
    Y,
    Indices,
    Sums,
    Dweight,
    Dbias,
    SavedRstd,
    SavedMean,
    Losses,
    /// Liger's, which are already divided by their number.
    ScaledLosses,
}

impl Array {
    /// The one that the peers' plans call `name`. Their other buffers are scratch.
    pub fn named(name: &str) -> Option<Array> {
        serde_json::from_value(name.into()).ok()
    }

    pub fn is_input(self) -> bool {
        self as u8 <= Array::Labels as u8
    }

    pub fn element(self, case: &Case) -> Type {
        use Array::*;
        match self {
            Rstd | Mean | SavedRstd | SavedMean | Losses => Type::F32,
            Labels | Indices => Type::I64,
            Y if case.op == Op::ArgMax || case.op.draws() => Type::I64,
            _ => case.element,
        }
    }

    pub fn bytes(self, case: &Case) -> usize {
        use Array::*;
        let len = match self {
            X | Dy | Residual | Sums => case.elements(),
            Y | Indices => case.outputs(),
            Weight | Bias | Dweight | Dbias => case.shape[1],
            Rstd | Mean | Labels | SavedRstd | SavedMean | Losses | ScaledLosses => case.shape[0],
        };
        len * self.element(case).bytes()
    }
}

/// The saved statistics are made up, since a backward pass takes them as given.
pub fn value(case: &Case, input: Array, place: usize) -> f64 {
    let normal = f64::from(VALUES[(input as usize * 77_777 + place) % PERIOD]);
    let length = case.shape[1] as f64;
    let log_share = || normal - 0.5 - length.ln();
    input.element(case).rounded(match (input, case.op) {
        (Array::X, Op::SoftmaxBackward) => log_share().exp(),
        (Array::X, Op::LogSoftmaxBackward) => log_share(),
        (Array::Rstd, _) => 1.0 + normal / 8.0,
        (Array::Mean, _) => normal / 8.0,
        (Array::Labels, _) => (normal * 100.0).rem_euclid(1.0) * length,
        _ => normal,
    })
}

/// The first `len` bytes of an input.
pub fn bytes(case: &Case, input: Array, len: usize) -> Vec<u8> {
    let (element, mut period) = (input.element(case), Vec::new());
    for place in 0..PERIOD.min(len.div_ceil(element.bytes())) {
        element.encode(value(case, input, place), &mut period);
    }
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}

/// The outputs for one row.
fn reference(case: &Case, row: &[f64]) -> Vec<f64> {
    let mean = |values: &mut dyn Iterator<Item = f64>| values.sum::<f64>() / row.len() as f64;
    let top = row.iter().copied().fold(f64::MIN, f64::max);
    match case.op {
        Op::Sum => vec![row.iter().sum()],
        Op::ArgMax => vec![row.iter().take_while(|&&x| x < top).count() as f64],
        Op::Cumsum => {
            let add = |sum: &mut f64, x: &f64| {
                *sum += x;
                Some(*sum)
            };
            row.iter().scan(0.0, add).collect()
        }
        Op::Sort => {
            let mut sorted = row.to_vec();
            sorted.sort_by(f64::total_cmp);
            sorted
        }
        Op::TopK => selection::greatest_first(row)[..selection::k(case)].to_vec(),
        Op::Softmax => {
            let total: f64 = row.iter().map(|x| (x - top).exp()).sum();
            row.iter().map(|x| (x - top).exp() / total).collect()
        }
        Op::RmsNorm | Op::LayerNorm => {
            let centred = f64::from(case.op == Op::LayerNorm);
            let centre = centred * mean(&mut row.iter().copied());
            let spread = (mean(&mut row.iter().map(|x| (x - centre).powi(2))) + EPSILON).sqrt();
            let (weight, bias) =
                (|i| value(case, Array::Weight, i), |i| value(case, Array::Bias, i));
            let output = |(i, x)| (x - centre) / spread * weight(i) + centred * bias(i);
            row.iter().enumerate().map(output).collect()
        }
        _ => unreachable!("draws and training are checked by themselves"),
    }
}

/// Fails unless the last outputs are the right answer, within the rounding of their type. `read`
/// gives an output's bytes from an offset on.
pub fn check(
    case: &Case,
    outputs: &[Array],
    read: impl Fn(Array, usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    if case.op.is_training() {
        return training::check(case, outputs, read);
    }
    let [_, length, inner] = case.shape;
    // The last rows are the ones that depend on every stride and on the grid.
    let rows = case.elements() / length;
    let (checked, row_bytes) = ((16_384 / length).clamp(1, rows), Array::Y.bytes(case) / rows);
    let mut y = vec![0; checked * row_bytes];
    read(Array::Y, (rows - checked) * row_bytes, &mut y)?;
    let got = |place| Array::Y.element(case).decode(&y, place);
    let rounding = case.element.rounding();
    let (relative, absolute) = match case.op {
        Op::Sum | Op::Cumsum => (rounding, 1e-4 * (length as f64).sqrt()),
        Op::Softmax => (rounding, 0.0),
        Op::RmsNorm | Op::LayerNorm => (rounding, 1e-4),
        _ => (0.0, 0.0),
    };
    for (place, row) in (rows - checked..rows).enumerate() {
        let first = row / inner * length * inner + row % inner;
        let values: Vec<_> =
            (0..length).map(|i| value(case, Array::X, first + i * inner)).collect();
        if let Some(filters) = selection::filters(case.op) {
            let is_right = selection::may_be_drawn(filters, &values, row, got(place) as usize);
            ensure!(is_right, "row {row} of {case} cannot draw the token {}", got(place));
            continue;
        }
        let expected = reference(case, &values);
        for (i, want) in expected.iter().enumerate() {
            let got = got(place * expected.len() + i);
            let is_near = (got - want).abs() <= absolute + relative * want.abs();
            ensure!(is_near, "output {i} of row {row} of {case} is {got}, not {want}");
        }
    }
    Ok(())
}
