//! What the kernel examples share.

use anyhow::{Result, ensure};
use rand::prelude::*;
use tilefold::{Device, Target};

/// Runs `check` on the device named on the command line, or on every target: simulated, and with
/// the feature `emulator` also from its image.
pub fn main(check: fn(&Device) -> Result<()>) -> Result<()> {
    match std::env::args().nth(1) {
        Some(name) => report(&name.parse::<Device>()?.strict(), check),
        None => on_every_target(check),
    }
}

pub fn on_every_target(check: fn(&Device) -> Result<()>) -> Result<()> {
    Target::ALL.iter().try_for_each(|&target| {
        #[cfg(feature = "emulator")]
        report(&Device::emu(target).strict(), check)?;
        report(&Device::sim(target).strict(), check)
    })
}

fn report(device: &Device, check: fn(&Device) -> Result<()>) -> Result<()> {
    check(device).map_err(|error| error.context(format!("on {device}")))?;
    println!("{device}: agrees with the f64 reference");
    Ok(())
}

/// Multiples of a quarter, within `size`, so that there are many ties.
pub fn coarse(seed: u64, len: usize, size: i32) -> Vec<f32> {
    let mut random = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| random.random_range(-4 * size..=4 * size) as f32 / 4.0).collect()
}

/// Scales and offsets that make a row hard: far from zero, constant, huge, tiny and subnormal.
pub const HARD: [(f32, f32); 6] =
    [(1.0, 1e6), (0.0, -1e9), (1e14, 0.0), (1e-20, 0.0), (1e-40, 0.0), (100.0, -1e9)];

pub fn close(
    what: &str,
    row: usize,
    got: impl Into<f64>,
    expected: f64,
    tolerance: f64,
) -> Result<()> {
    let got = got.into();
    let same = got == expected || (got.is_nan() && expected.is_nan());
    ensure!(
        same || (expected.is_finite() && (got - expected).abs() <= tolerance),
        "{what} of row {row} is {got}, not {expected}"
    );
    Ok(())
}

/// The simulator and the emulator count what a launch reads. `wide` bytes of it must have come 16 at a time.
pub fn reads(
    device: &Device,
    wide: usize,
    narrow_at_most: usize,
    launch: impl FnOnce() -> Result<(), tilefold::Error>,
) -> Result<()> {
    let before = device.statistics();
    launch()?;
    if let Some((before, after)) = before.zip(device.statistics()) {
        let got = (after.bytes_read_wide - before.bytes_read_wide) as usize;
        let narrow = (after.bytes_read - before.bytes_read) as usize - got;
        ensure!(
            got == wide && narrow <= narrow_at_most,
            "read {got} bytes wide and {narrow} narrow, not {wide} and at most {narrow_at_most}"
        );
    }
    Ok(())
}
