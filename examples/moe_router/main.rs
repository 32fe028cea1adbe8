//! A mixture-of-experts router: top 8 of 256, renormalised weights, and a count for each expert.
//!
//! Checks itself on every simulated target, or on the device given as an argument, such as `cuda`.

#[path = "../support/mod.rs"]
mod support;

use anyhow::{Result, ensure};
use support::{HARD, close, coarse, reads};
use tilefold::Device;

#[tilefold::kernels]
mod gpu {
    include!("kernel.rs");
}

use gpu::{CHOSEN, EXPERTS};
use tilefold::distribution::Distribution;

const TOKENS: usize = 37;

fn check(device: &Device) -> Result<()> {
    // Every row has ties. One is all equal, one has only three experts, and one has none.
    let mut logits = coarse(1, TOKENS * EXPERTS, 8);
    logits[..EXPERTS].fill(1.0);
    logits[EXPERTS + 3..3 * EXPERTS].fill(f32::NEG_INFINITY);
    for (row, (scale, offset)) in logits.chunks_mut(EXPERTS).skip(3).zip(HARD) {
        row.iter_mut().for_each(|x| *x = *x * scale + offset);
    }
    logits[10 * EXPERTS + 77] = 1e30;

    let (x, mut experts) = (device.upload(&logits)?, device.upload(&[u32::MAX; TOKENS * CHOSEN])?);
    let (mut weights, mut counts) =
        (device.zeros::<f32>(TOKENS * CHOSEN)?, device.zeros::<u32>(EXPERTS)?);
    reads(device, 4 * logits.len(), 0, || {
        let (experts, weights) =
            (experts.tensor_mut(&[TOKENS, CHOSEN])?, weights.tensor_mut(&[TOKENS, CHOSEN])?);
        gpu::moe_router::launch(
            device,
            TOKENS.div_ceil(gpu::Shape::ROWS),
            x.tensor(&[TOKENS, EXPERTS])?,
            experts,
            weights,
            &mut counts,
        )
    })?;

    let (experts, weights, mut expected_counts) =
        (experts.to_vec()?, weights.to_vec()?, vec![0; EXPERTS]);
    for (token, logits) in logits.chunks(EXPERTS).enumerate() {
        let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let power = |expert: usize| (f64::from(logits[expert]) - f64::from(max)).exp();
        let total: f64 = (0..EXPERTS).map(power).sum();
        let probability = |expert: usize| power(expert) / total;
        let mut best: Vec<usize> = (0..EXPERTS).filter(|&at| logits[at].is_finite()).collect();
        best.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        best.truncate(CHOSEN);
        let kept: f64 = best.iter().map(|&expert| probability(expert)).sum();

        for rank in 0..CHOSEN {
            let (got, expert) = (experts[token * CHOSEN + rank], best.get(rank));
            ensure!(
                got == expert.map_or(u32::MAX, |&expert| expert as u32),
                "expert {rank} of token {token} is {got}, not {expert:?}"
            );
            close(
                "a weight",
                token,
                weights[token * CHOSEN + rank],
                expert.map_or(0.0, |&expert| probability(expert) / kept),
                1e-6,
            )?;
        }
        best.iter().for_each(|&expert| expected_counts[expert] += 1);
    }
    ensure!(counts.to_vec()? == expected_counts, "the counts are wrong");
    Ok(())
}

fn main() -> Result<()> {
    support::main(check)
}

#[test]
fn agrees_with_the_reference_on_every_target() -> Result<()> {
    support::on_every_target(check)
}
