//! The online softmax of flash attention, on the layouts of each vendor's matrix cores.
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

const QUERIES: usize = 192;

/// A whole sequence, one that ends inside a tile, and one whose rows are all masked.
const LENGTHS: [u32; 3] = [192, 70, 0];

fn check(device: &Device) -> Result<()> {
    // One row has `-inf` for its first two tiles, and one for all.
    let mut scores = coarse(1, LENGTHS.len() * QUERIES * QUERIES, 30);
    scores[150 * QUERIES..][..130].fill(f32::NEG_INFINITY);
    scores[151 * QUERIES..][..QUERIES].fill(f32::NEG_INFINITY);
    // Others lie far from zero, are constant, huge or subnormal, or have one outlier.
    for (row, (scale, offset)) in (160..).zip(HARD) {
        scores[row * QUERIES..][..QUERIES].iter_mut().for_each(|x| *x = *x * scale + offset);
    }
    scores[170 * QUERIES + 100] = 1e30;

    let (x, lengths, mut results) =
        (device.upload(&scores)?, device.upload(&LENGTHS)?, device.zeros(LENGTHS.len() * QUERIES)?);
    // Six tiles of the first sequence are on or under the diagonal, and five of the second.
    reads(device, 4 * 64 * 64 * (6 + 5), 4 * 128 * 9, || {
        let (x, results) = (
            x.tensor(&[LENGTHS.len() * QUERIES, QUERIES])?,
            results.tensor_mut(&[LENGTHS.len(), QUERIES])?,
        );
        gpu::attention_softmax::launch(device, [QUERIES / 64, LENGTHS.len()], x, &lengths, results)
    })?;

    for (row, (max, sum)) in results.to_vec()?.into_iter().enumerate() {
        let keys = (row % QUERIES + 1).min(LENGTHS[row / QUERIES] as usize);
        let seen =
            scores[row * QUERIES..][..keys].iter().map(|&x| f64::from(x)).filter(|x| x.is_finite());
        let expected = seen.clone().fold(f64::NEG_INFINITY, f64::max);
        ensure!(f64::from(max) == expected, "the maximum of row {row} is {max}, not {expected}");
        close("the sum", row, sum, seen.map(|x| (x - expected).exp()).sum(), 2e-5)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    support::main(check)
}

#[test]
fn agrees_with_the_reference_on_every_target() -> Result<()> {
    support::on_every_target(check)
}
