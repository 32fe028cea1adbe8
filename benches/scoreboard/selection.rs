//! What the cases of top-k and sampling ask for, and the right answers. `peers/select_plans.py` asks the same.

use crate::cases::{Case, Op};
use tilefold::random::{Philox, uniform_f64};

/// A router's, or a vocabulary's. Triton needs a power of two.
pub fn k(case: &Case) -> usize {
    if case.shape[1] <= 256 { 8 } else { 64 }
}

#[derive(Clone, Copy)]
pub struct Filters {
    pub temperature: f32,
    pub top_k: u32,
    pub top_p: f32,
}

/// The logits are nearly normal. At a temperature of 1 their nucleus is over half the vocabulary, and at a
/// sixteenth it is some hundreds of tokens or fewer, as a language model's usually is.
pub fn filters(op: Op) -> Option<Filters> {
    let (temperature, top_k, top_p) = match op {
        Op::Sample => (1.0, 0, 1.0),
        Op::SampleTopK => (1.0, 64, 0.9),
        Op::SampleTopP => (0.0625, 0, 0.9),
        Op::SampleFlatTopP => (1.0, 0, 0.9),
        _ => return None,
    };
    Some(Filters { temperature, top_k, top_p })
}

pub fn greatest_first(row: &[f64]) -> Vec<f64> {
    let mut sorted = row.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    sorted
}

/// Whether `token` is among those that the filters keep. With no filter, it has to be the one at the draw of
/// the row's `number`.
pub fn may_be_drawn(filters: Filters, row: &[f64], number: usize, token: usize) -> bool {
    let (sorted, Some(&drawn)) = (greatest_first(row), row.get(token)) else { return false };
    let weight = |x: &f64| ((x - sorted[0]) / f64::from(filters.temperature)).exp();
    let least = sorted[(filters.top_k as usize).checked_sub(1).unwrap_or(row.len() - 1)];
    let total: f64 = row.iter().filter(|&&x| x >= least).map(weight).sum();
    if filters.top_p < 1.0 {
        let above: f64 = row.iter().filter(|&&x| x > drawn).map(weight).sum();
        return drawn >= least && above / total < f64::from(filters.top_p) + 1e-4;
    }
    let [low, high, ..] = Philox::new(0).stream(number as u64).words(0);
    let before: f64 = row[..token].iter().map(weight).sum();
    (uniform_f64([low, high]) - before / total).abs() < 1e-4 + weight(&drawn) / total
}
