//! The greedy token, its log-probability and the cross-entropy, in one pass over the logits.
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

const ROWS: usize = 3;
const TEMPERATURE: f32 = 0.7;

fn check_one(device: &Device, vocabulary: usize, is_banned: fn(usize) -> bool) -> Result<()> {
    // The maximum of each row occurs many times. One row starts with `-inf`, and one has nothing else.
    let mut logits = coarse(vocabulary as u64, ROWS * vocabulary, 10);
    logits[vocabulary..vocabulary + 20_000].fill(f32::NEG_INFINITY);
    logits[2 * vocabulary..].fill(f32::NEG_INFINITY);
    let labels = [vocabulary as u32 - 1, 30_000, 5];
    let word = |word: usize| (0..32).map(|bit| u32::from(is_banned(32 * word + bit)) << bit).sum();
    let banned: Vec<u32> = (0..vocabulary.div_ceil(32)).map(word).collect();

    let (x, bits, given, mut results) = (
        device.upload(&logits)?,
        device.upload(&banned)?,
        device.upload(&labels)?,
        device.zeros(ROWS)?,
    );
    let mut launch = || {
        gpu::sampling::launch(
            device,
            ROWS,
            x.tensor(&[ROWS, vocabulary])?,
            &bits,
            &given,
            TEMPERATURE,
            &mut results,
        )
    };
    if vocabulary.is_multiple_of(4) {
        // Beside the logits, a word of `banned` for each token, and the label's three reads.
        reads(device, 4 * ROWS * vocabulary, 4 * ROWS * (vocabulary + 3), launch)?;
    } else {
        launch()?;
    }

    for (row, (token, log_probability, entropy)) in results.to_vec()?.into_iter().enumerate() {
        let score = |token: usize| {
            if is_banned(token) {
                f64::NEG_INFINITY
            } else {
                f64::from(logits[row * vocabulary + token]) / f64::from(TEMPERATURE)
            }
        };
        let total = (0..vocabulary).map(|token| score(token).exp()).sum::<f64>().ln();
        let best = (0..vocabulary)
            .filter(|&token| !is_banned(token))
            .reduce(|best, next| if score(next) > score(best) { next } else { best });
        ensure!(
            token == best.map_or(u32::MAX, |best| best as u32),
            "the token of row {row} is {token}, not {best:?}"
        );
        close(
            "the log-probability",
            row,
            log_probability,
            best.map_or(f64::NAN, score) - total,
            2e-5,
        )?;
        close("the cross-entropy", row, entropy, total - score(labels[row] as usize), 2e-5)?;
    }
    Ok(())
}

/// Three equal logits have a probability of a third each, wherever they lie.
fn check_equal(device: &Device) -> Result<()> {
    let logits: Vec<f32> = HARD.iter().flat_map(|(scale, offset)| [scale + offset; 3]).collect();
    let (x, rows) = (device.upload(&logits)?, HARD.len());
    let (banned, labels, mut results) =
        (device.zeros(1)?, device.zeros(rows)?, device.zeros(rows)?);
    gpu::sampling::launch(
        device,
        rows,
        x.tensor(&[rows, 3])?,
        &banned,
        &labels,
        TEMPERATURE,
        &mut results,
    )?;
    for (row, (_, log_probability, entropy)) in results.to_vec()?.into_iter().enumerate() {
        close("the log-probability", row, log_probability, -3f64.ln(), 1e-6)?;
        close("the cross-entropy", row, entropy, 3f64.ln(), 1e-6)?;
    }
    Ok(())
}

fn check(device: &Device) -> Result<()> {
    check_equal(device)?;
    check_one(device, 50_257, |token| token % 3 == 0)?;
    check_one(device, 128_256, |token| token < 1000)?;
    check_one(device, 50_257, |_| true)
}

fn main() -> Result<()> {
    support::main(check)
}

#[test]
fn agrees_with_the_reference_on_every_target() -> Result<()> {
    support::on_every_target(check)
}
