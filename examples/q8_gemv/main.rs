//! A matrix times a vector, both quantised to q8_0.
//!
//! Checks itself on every simulated target, or on the device given as an argument, such as `cuda`.

#[allow(dead_code, reason = "quantised rows have no hard cases")]
#[path = "../support/mod.rs"]
mod support;

use anyhow::Result;
use support::{close, coarse, reads};
use tilefold::{Device, distribution::Distribution, element::f16};

#[tilefold::kernels]
mod gpu {
    include!("kernel.rs");
}

const ROWS: usize = 7;

/// Words of four bytes, a scale for each 32 bytes, and the numbers that they stand for.
fn quantised(seed: u64, len: usize) -> (Vec<u32>, Vec<f16>, Vec<f64>) {
    let bytes: Vec<i8> = coarse(seed, len, 128).into_iter().map(|x| x as i8).collect();
    let scales: Vec<f16> = coarse(!seed, len / 32, 4).into_iter().map(f16::from_f32).collect();
    let words = bytes.as_chunks().0.iter().map(|four| u32::from_le_bytes(four.map(|x| x as u8)));
    let values = bytes.iter().enumerate().map(|(i, &x)| f64::from(x) * scales[i / 32].to_f64());
    let values = values.collect();
    (words.collect(), scales, values)
}

fn check_one(device: &Device, cols: usize) -> Result<()> {
    let (words, scales, weights) = quantised(1, ROWS * cols);
    let (words, scales) = (device.upload(&words)?, device.upload(&scales)?);
    let (x_words, x_scales, x) = quantised(2, cols);
    let (x_words, x_scales) = (device.upload(&x_words)?, device.upload(&x_scales)?);
    let (mut y, blocks) = (device.zeros::<f32>(ROWS)?, ROWS.div_ceil(gpu::Shape::ROWS));

    // Each warp reads `x`, and only the scales come in narrow loads.
    let warps = blocks * gpu::Shape::ROWS;
    reads(device, (ROWS + warps) * cols, (ROWS + warps) * cols / 8, || {
        let (words, scales) =
            (words.tensor(&[ROWS, cols / 4])?, scales.tensor(&[ROWS, cols / 32])?);
        gpu::q8_gemv::launch(device, blocks, words, scales, &x_words, &x_scales, &mut y)
    })?;

    for (row, (got, weights)) in y.to_vec()?.into_iter().zip(weights.chunks(cols)).enumerate() {
        let products = || weights.iter().zip(&x).map(|(w, x)| w * x);
        let tolerance = 1e-6 * products().map(f64::abs).sum::<f64>();
        close("the product", row, got, products().sum(), tolerance)?;
    }
    Ok(())
}

fn check(device: &Device) -> Result<()> {
    [32, 1056, 4096].into_iter().try_for_each(|cols| check_one(device, cols))
}

fn main() -> Result<()> {
    support::main(check)
}

#[test]
fn agrees_with_the_reference_on_every_target() -> Result<()> {
    support::on_every_target(check)
}
