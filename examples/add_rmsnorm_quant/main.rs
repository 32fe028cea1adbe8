//! Residual add, RMSNorm and per-row quantisation to int8 or FP8, in one kernel.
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

use tilefold::prelude::*;

const ROWS: usize = 4 + HARD.len();

/// `spacing` gives the distance between the quantised type's values near a value.
fn check_one<Q: Quantized, D: Distribution, const COLS: usize>(
    device: &Device,
    spacing: fn(f64) -> f64,
) -> Result<()>
where
    gpu::add_rmsnorm_quant<Q, D, COLS>: tilefold::runtime::Instance,
{
    let draw = |seed, len, step: f32| {
        coarse(seed, len, 40).iter().map(|x| (x * step).cast()).collect::<Vec<bf16>>()
    };
    let (mut x, mut old, weight) =
        (draw(1, ROWS * COLS, 0.37), draw(2, ROWS * COLS, 1.0), draw(3, COLS, 0.05));
    // One row is all zeros, one has an outlier, and one has `-inf`.
    x[..COLS].fill(bf16::ZERO);
    old[..COLS].fill(bf16::ZERO);
    (x[COLS + 9], x[2 * COLS + 9]) = (30_000f32.cast(), bf16::NEG_INFINITY);
    for (row, (scale, offset)) in (4..).zip(HARD) {
        for value in x[row * COLS..][..COLS].iter_mut().chain(&mut old[row * COLS..][..COLS]) {
            *value = (value.to_f32() * scale + offset).cast();
        }
    }

    let (input, mut residual, weights) =
        (device.upload(&x)?, device.upload(&old)?, device.upload(&weight)?);
    let (mut quantized, mut scales) = (device.zeros::<Q>(ROWS * COLS)?, device.zeros::<f32>(ROWS)?);
    reads(device, 3 * 2 * ROWS * COLS, 0, || {
        gpu::add_rmsnorm_quant::<Q, D, COLS>::launch(
            device,
            ROWS,
            &input,
            &mut residual,
            &weights,
            1e-6,
            &mut quantized,
            &mut scales,
        )
    })?;

    let sums: Vec<bf16> =
        x.iter().zip(&old).map(|(x, old)| (x.to_f64() + old.to_f64()).cast()).collect();
    ensure!(residual.to_vec()? == sums, "the residual is wrong");
    let (quantized, scales) = (quantized.to_vec()?, scales.to_vec()?);
    for (row, sums) in sums.chunks(COLS).enumerate() {
        let rms =
            (sums.iter().map(|x| x.to_f64().powi(2)).sum::<f64>() / COLS as f64 + 1e-6).sqrt();
        let y: Vec<f64> = sums
            .iter()
            .zip(&weight)
            .map(|(x, weight)| x.to_f64() / rms * weight.to_f64())
            .collect();
        if y.iter().any(|y| y.is_nan()) {
            close("the scale", row, scales[row], f64::NAN, 0.0)?;
            continue;
        }
        let scale = (y.iter().fold(0.0, |peak, y| y.abs().max(peak)) / f64::from(Q::LIMIT))
            .max(f32::MIN_POSITIVE.into());
        close("the scale", row, scales[row], scale, 1e-6 * scale)?;
        for (got, y) in quantized[row * COLS..].iter().zip(y) {
            close(
                "a quantised value",
                row,
                got.cast::<f64>(),
                y / scale,
                0.5001 * spacing(y / scale),
            )?;
        }
    }
    Ok(())
}

fn check(device: &Device) -> Result<()> {
    let of_fp8 = |x: f64| x.abs().log2().floor().max(-6.0).exp2() / 8.0;
    check_one::<i8, gpu::Row4096, 4096>(device, |_| 1.0)?;
    check_one::<i8, gpu::Row7168, 7168>(device, |_| 1.0)?;
    check_one::<f8e4m3, gpu::Row4096, 4096>(device, of_fp8)?;
    check_one::<f8e4m3, gpu::Row7168, 7168>(device, of_fp8)
}

fn main() -> Result<()> {
    support::main(check)
}

#[test]
fn agrees_with_the_reference_on_every_target() -> Result<()> {
    support::on_every_target(check)
}
