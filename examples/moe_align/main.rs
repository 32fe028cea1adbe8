//! Token alignment for a mixture of experts, as vLLM's `moe_align_block_size`, in a stable order.
//!
//! Checks itself on every simulated target, or on the device given as an argument, such as `cuda`.

#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "the other examples use the rest")]
mod support;

use anyhow::{Result, ensure};
use rand::prelude::*;
use tilefold::Device;

#[tilefold::kernels]
mod gpu {
    include!("kernel.rs");
}

use gpu::{EXPERTS, UNUSED};

fn check_one(device: &Device, choices: &[u32], block: usize) -> Result<()> {
    let (padding, mut tokens, mut experts) = (choices.len() as u32, Vec::new(), Vec::new());
    for expert in 0..EXPERTS as u32 {
        tokens.extend((0..padding).filter(|&at| choices[at as usize] == expert));
        tokens.resize(tokens.len().next_multiple_of(block), padding);
        experts.resize(tokens.len() / block, expert);
    }
    let (padded, room) = (tokens.len() as u32, choices.len() + EXPERTS * (block - 1));
    tokens.resize(room, padding);
    experts.resize(room.div_ceil(block), UNUSED);

    let (mut sorted, mut owners) = (device.uninit(room)?, device.uninit(experts.len())?);
    let (x, mut total) = (device.upload(choices)?, device.uninit(1)?);
    gpu::moe_align::launch(device, 1, &x, block as u32, &mut sorted, &mut owners, &mut total)?;
    ensure!(total.to_vec()? == [padded], "the total of {padding} choices is wrong");
    ensure!(sorted.to_vec()? == tokens, "the order of {padding} choices is wrong");
    ensure!(owners.to_vec()? == experts, "the blocks of {padding} choices are wrong");
    Ok(())
}

fn check(device: &Device) -> Result<()> {
    // Over two chunks, with crowded experts, idle ones, and places that the router left unfilled.
    let mut random = SmallRng::seed_from_u64(1);
    let choose = |_| match random.random_range(0..20) {
        0 => u32::MAX,
        1..6 => 255,
        6..9 => random.random_range(0..3),
        _ => random.random_range(10..=EXPERTS as u32),
    };
    check_one(device, &(0..131 * 8).map(choose).collect::<Vec<_>>(), 16)?;
    check_one(device, &[2, 3, 4, 1, 2, 4, 1, 3, 4, 1, 2, 3], 3)?;
    check_one(device, &[], 4)
}

fn main() -> Result<()> {
    support::main(check)
}

#[test]
fn agrees_with_the_reference_on_every_target() -> Result<()> {
    support::on_every_target(check)
}
