//! The reduction of one tensor from each rank.

use super::ranks::*;
use super::*;
use std::fmt::Debug;
use tilefold::ops::{Ranks, Reduce, Reduction};
use tilefold::{Buffer, Error};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100))]
    pub mod gpu {
        pub const SUM: Reproducible<Reduce<f32, Sum>>;
        pub const MEAN: Reproducible<Reduce<bf16, Mean>>;
    }
}

/// Holds each rank's result to that of the stack, and to `exact`. It gives the bytes of each later round.
fn check<T: Float + Debug, R: Reduction<T, Out = T>>(
    (op, exact): (&Reduce<T, R>, impl Fn(&[f64]) -> f64),
    size: usize,
    shape: &[usize],
) -> Vec<usize> {
    let len: usize = shape.iter().product();
    let stack = values::<T>(&[size, len]);
    let unsplit = |device: &Device| {
        op.over(device.upload(&stack)?.tensor(&[size, len])?, &[0]).to_buffer()?.to_vec()
    };
    let whole = unsplit(&device_of(0)).unwrap();
    for (at, got) in whole.iter().enumerate() {
        let expected =
            exact(&stack[at..].iter().step_by(len).map(|x| x.cast()).collect::<Vec<_>>());
        let rounding = if T::BYTES == 2 { 2f64.powi(-8) } else { 2f64.powi(-24) };
        assert_close(got.cast(), expected, expected.abs() * rounding * 1.001);
    }
    let results = on_ranks(size, |ranks, device| {
        // The order of the ranks is of no account.
        let own = &stack[(size - 1 - ranks.rank()) * len..][..len];
        let placed = Placed::scattered(shape, &mut random(ranks.rank() as u64));
        let (x, mut y) = (device.upload(&placed.memory(own))?, device.uninit(len)?);
        op.run_across(ranks, placed.of(&x)?, &mut y)?;
        Outcome::Ok((y.to_vec()?, ranks.rounds[1..].to_vec()))
    });
    let mut results: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    for (rank, (got, _)) in results.iter().enumerate() {
        assert_same(got, &whole, &format!("{shape:?} on rank {rank} of {size}"));
    }
    results.remove(0).1
}

#[test]
fn every_rank_gets_the_bits_of_the_stack() {
    let (sums, means) = ((&gpu::SUM, sum), (&gpu::MEAN, mean));
    assert_eq!(check(sums, 1, &[]), [4]);
    assert!(check(sums, 2, &[3, 0]).is_empty());
    assert_eq!(check(means, 3, &[5, 7]), [70]);
    // The last slice is short.
    assert_eq!(check(sums, 8, &[3, 683]), [8 * 1040, 1040]);
}

#[test]
fn ranks_that_disagree_all_get_an_error() {
    let beside_a_sum = |other: fn(&mut Thread, &Device, &Buffer<f32>) -> Outcome| {
        on_ranks(3, |ranks, device| {
            let x = device.zeros::<f32>(6)?;
            match ranks.rank() {
                2 => other(ranks, device, &x),
                _ => gpu::SUM.run_across(ranks, &x, &mut device.zeros(6)?),
            }
        })
    };
    assert_all_refused(
        beside_a_sum(|ranks, device, x| {
            gpu::SUM.run_across(ranks, x.tensor(&[2, 3])?, &mut device.zeros(6)?)
        }),
        "the sum across ranks of f32 [2, 3]",
    );
    assert_all_refused(
        beside_a_sum(|ranks, device, _| {
            gpu::MEAN.run_across(ranks, &device.zeros(6)?, &mut device.zeros(6)?)
        }),
        "the mean across ranks of bf16 [6]",
    );
    assert_all_refused(
        beside_a_sum(|ranks, device, x| gpu::SUM.run_across(ranks, x, &mut device.zeros(5)?)),
        "the output has the shape [5]",
    );
    assert_all_refused(
        beside_a_sum(|ranks, device, x| {
            everywhere::SUM.run_across(ranks, x, &mut device.zeros(6)?)
        }),
        "only a reproducible operation",
    );
}

/// A transport whose other rank echoes this one, but for its version.
struct OtherVersion;

impl Ranks for OtherVersion {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        2
    }

    fn all_gather(&mut self, own: &Buffer<u8>, all: &mut Buffer<u8>) -> Result<(), Error> {
        all.write(0, &own.to_vec()?.repeat(2))?;
        all.write(own.len(), &[9])
    }
}

#[test]
fn partials_of_another_version_are_refused() -> Outcome {
    let device = device_of(0);
    let outcome = gpu::SUM.run_across(&mut OtherVersion, &device.zeros(1)?, &mut device.zeros(1)?);
    assert_refused(outcome, "rank 1 exchanges partials of version 9, and rank 0 of version 1");
    Ok(())
}
