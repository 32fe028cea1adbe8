//! The inputs, and the right answer for them.

use crate::cases::{Case, Op, Type};
use crate::selection;
use anyhow::{Result, ensure};
use std::sync::LazyLock;
use tilefold::element::bf16;

/// An input of more bytes is zeros, which take no memory until a sampled block reads them. No argmax,
/// sort or selection has one, and no other operation needs to look at a value to know what to do next.
pub const MOST_RANDOM_BYTES: usize = 32 << 20;
pub const INPUTS: [&str; 3] = ["x", "weight", "bias"];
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

/// Where in the sequence of values each input starts.
pub fn start_of(input: &str) -> Option<usize> {
    INPUTS.iter().position(|&name| name == input).map(|place| place * 77_777)
}

fn value(element: Type, place: usize) -> f64 {
    let value = VALUES[place % PERIOD];
    if element == Type::F32 { value.into() } else { bf16::from_f32(value).to_f64() }
}

/// `len` bytes of the input that starts at the value `start`.
pub fn bytes(element: Type, start: usize, len: usize) -> Vec<u8> {
    static ENCODED: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        [
            VALUES.iter().flat_map(|value| value.to_le_bytes()).collect(),
            VALUES.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(),
        ]
    });
    let (period, skipped) = (&ENCODED[element as usize], start * element.bytes());
    period.repeat((skipped + len).div_ceil(period.len()))[skipped..][..len].to_vec()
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
        Op::Sample | Op::SampleTopK | Op::SampleTopP | Op::SampleFlatTopP => {
            unreachable!("a draw is checked by itself")
        }
        Op::Softmax => {
            let total: f64 = row.iter().map(|x| (x - top).exp()).sum();
            row.iter().map(|x| (x - top).exp() / total).collect()
        }
        Op::RmsNorm | Op::LayerNorm => {
            let centred = f64::from(case.op == Op::LayerNorm);
            let centre = centred * mean(&mut row.iter().copied());
            let spread = (mean(&mut row.iter().map(|x| (x - centre).powi(2))) + EPSILON).sqrt();
            let [weight, bias] = ["weight", "bias"].map(|name| start_of(name).expect("an input"));
            let at = |place| value(case.element, place);
            let output = |(i, x)| (x - centre) / spread * at(weight + i) + centred * at(bias + i);
            row.iter().enumerate().map(output).collect()
        }
    }
}

/// Fails unless the last outputs are the right answer, within the rounding of their type. `read`
/// gives the output's bytes from an offset on.
pub fn check(case: &Case, read: impl FnOnce(usize, &mut [u8]) -> Result<()>) -> Result<()> {
    let [_, length, inner] = case.shape;
    // The last rows are the ones that depend on every stride and on the grid.
    let rows = case.elements() / length;
    let (checked, row_bytes) = ((16_384 / length).clamp(1, rows), case.output_bytes() / rows);
    let mut y = vec![0; checked * row_bytes];
    read((rows - checked) * row_bytes, &mut y)?;
    let got = |place: usize| match (case.op, case.element) {
        // CUB's pairs have the index where an `i64` has its low half.
        (op, _) if op == Op::ArgMax || op.draws() => {
            f64::from(u32::from_le_bytes(y.as_chunks().0[2 * place]))
        }
        (_, Type::F32) => f32::from_le_bytes(y.as_chunks().0[place]).into(),
        (_, Type::Bf16) => bf16::from_le_bytes(y.as_chunks().0[place]).to_f64(),
    };
    let rounding = if case.element == Type::F32 { 1e-4 } else { 1.0 / 128.0 };
    let (relative, absolute) = match case.op {
        Op::Sum | Op::Cumsum => (rounding, 1e-4 * (length as f64).sqrt()),
        Op::Softmax => (rounding, 0.0),
        Op::RmsNorm | Op::LayerNorm => (rounding, 1e-4),
        _ => (0.0, 0.0),
    };
    for (place, row) in (rows - checked..rows).enumerate() {
        let first = row / inner * length * inner + row % inner;
        let values: Vec<_> = (0..length).map(|i| value(case.element, first + i * inner)).collect();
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
