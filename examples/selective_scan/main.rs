//! Mamba's selective scan: a linear recurrence over time, summed over its states and gated.
//!
//! Checks itself on every simulated target, or on the device given as an argument, such as `cuda`.

#[allow(dead_code, reason = "it needs only part of what the examples share")]
#[path = "../support/mod.rs"]
mod support;

use anyhow::Result;
use support::{close, coarse};
use tilefold::Device;

#[tilefold::kernels]
mod gpu {
    include!("kernel.rs");
}

use gpu::STATES;

const CHANNELS: usize = 3;
/// Two tiles, and part of a third.
const LEN: usize = 148;

fn check(device: &Device) -> Result<()> {
    let [u, delta, z] = [1, 2, 3].map(|seed| coarse(seed, CHANNELS * LEN, 4));
    let [b, c] = [4, 5].map(|seed| coarse(seed, STATES * LEN, 1));
    // Some states forget at once, and some never.
    let a: Vec<f32> = coarse(6, CHANNELS * STATES, 2).iter().map(|x| -x.powi(4)).collect();
    let d = coarse(7, CHANNELS, 2);

    let given = [&u, &delta, &z, &a, &b, &c, &d].map(|values| device.upload(values));
    let given = given.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (mut y, by_channel) = (device.zeros::<f32>(CHANNELS * LEN)?, [CHANNELS, LEN]);
    gpu::selective_scan::launch(
        device,
        CHANNELS,
        given[0].tensor(&by_channel)?,
        given[1].tensor(&by_channel)?,
        given[2].tensor(&by_channel)?,
        &given[3],
        given[4].tensor(&[STATES, LEN])?,
        given[5].tensor(&[STATES, LEN])?,
        &given[6],
        y.tensor_mut(&by_channel)?,
    )?;

    for (channel, got) in y.to_vec()?.chunks(LEN).enumerate() {
        let mut states = [0f64; STATES];
        for (time, &got) in got.iter().enumerate() {
            let [u, delta, z] = [&u, &delta, &z].map(|x| f64::from(x[channel * LEN + time]));
            let (dt, mut sum) = (delta.exp().ln_1p(), f64::from(d[channel]) * u);
            for (state, h) in states.iter_mut().enumerate() {
                let [b, c] = [&b, &c].map(|x| f64::from(x[state * LEN + time]));
                *h = (dt * f64::from(a[channel * STATES + state])).exp() * *h + dt * b * u;
                sum += c * *h;
            }
            let tolerance = 2e-5 * states.iter().map(|h| h.abs()).sum::<f64>();
            close("the output", channel, got, sum * z / (1.0 + (-z).exp()), tolerance)?;
        }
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
