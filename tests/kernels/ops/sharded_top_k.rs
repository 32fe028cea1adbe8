//! Top-k along an axis that is cut among ranks, against a stable sort of the whole.

use super::ranks::*;
use super::*;
use std::cmp::Ordering;
use std::fmt::Debug;
use std::ops::Range;
use tilefold::ops::{Ranks, TopK};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942))]
    pub mod gpu {
        pub const OF_F16: Reproducible<TopK<f16>>;
        pub const OF_I64: Reproducible<TopK<i64>>;
    }
}

/// NaN is the greatest.
fn order(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn check<T: Number + Debug>(
    op: &TopK<T>,
    [outer, inner]: [usize; 2],
    shards: &[Range<usize>],
    (k, largest): (usize, bool),
) {
    let (len, random) = (shards.last().unwrap().end, &mut random(k as u64));
    let odd = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let value = |_| match random.random_range(0..40usize) {
        rare if rare < odd.len() => odd[rare].cast(),
        _ => f64::from(random.random_range(-50..50)).cast(),
    };
    let x: Vec<T> = (0..outer * len * inner).map(value).collect();
    let mut expected = (vec![T::ZERO; outer * k * inner], vec![0; outer * k * inner]);
    for (down, across) in (0..outer * inner).map(|line| (line / inner, line % inner)) {
        let at = |position: usize| x[(down * len + position) * inner + across];
        let mut positions: Vec<usize> = (0..len).collect();
        positions.sort_by(|&a, &b| {
            let ascending = order(at(a).cast(), at(b).cast());
            if largest { ascending.reverse() } else { ascending }
        });
        for (place, &position) in positions[..k].iter().enumerate() {
            let to = (down * k + place) * inner + across;
            (expected.0[to], expected.1[to]) = (at(position), position as i64);
        }
    }
    let results = on_ranks(shards.len(), |ranks, device| {
        let (shard, count) = (&shards[ranks.rank()], outer * k * inner);
        let shape = [outer, shard.len(), inner];
        let placed = Placed::scattered(&shape, &mut crate::support::random(shard.end as u64));
        let own = device.upload(&placed.memory(&shard_of(&x, [len, inner], shard)))?;
        let (mut values, mut indices) = (device.uninit(count)?, device.uninit(count)?);
        let call = op.along(placed.of(&own)?, 1, k);
        if largest { call } else { call.smallest() }.run_sharded(
            ranks,
            &mut values,
            &mut indices,
        )?;
        Outcome::Ok((values.to_vec()?, indices.to_vec()?))
    });
    for (rank, got) in results.into_iter().enumerate() {
        assert_same(&got.unwrap(), &expected, &format!("{k} on rank {rank} of {shards:?}"));
    }
}

#[test]
fn any_cut_gives_the_values_and_the_indices_of_the_whole() {
    let cases = [
        ([1, 1], 1, 1, 1),
        ([3, 1], 33, 2, 5),
        ([2, 3], 20, 8, 20),
        ([1, 2], 700, 3, 65),
        ([1, 1], 900, 4, 400),
        ([2, 1], 9, 3, 0),
        ([0, 2], 9, 2, 3),
    ];
    for (seed, (lens, len, size, k)) in (0..).zip(cases) {
        let random = &mut random(seed);
        check(&gpu::OF_F16, lens, &cut(len, size, random), (k, seed % 2 == 0));
        check(&gpu::OF_I64, lens, &cut(len, size, random), (k, seed % 2 == 1));
    }
    check(&gpu::OF_F16, [2, 1], &[0..0, 0..2, 2..2, 2..40], (7, true));
}

#[test]
fn bad_calls_are_refused_on_every_rank() {
    let with = |ks: [usize; 2], largest: [bool; 2]| {
        on_ranks(2, |ranks, device| {
            let (x, k) = (device.zeros::<i64>(3)?, ks[ranks.rank()]);
            let call = gpu::OF_I64.along(&x, 0, k);
            let call = if largest[ranks.rank()] { call } else { call.smallest() };
            call.run_sharded(ranks, &mut device.zeros(k)?, &mut device.zeros(k)?)
        })
    };
    assert_all_refused(with([2, 3], [true; 2]), "top-k of i64 [_], the 3 largest");
    assert_all_refused(with([2, 2], [true, false]), "the 2 smallest");
    assert_all_refused(with([7, 7], [true; 2]), "no top 7 on an axis of 6");
    assert_all_refused(with([2, 3000], [true; 2]), "at most 2048");
}

#[test]
fn a_short_shard_can_ask_for_its_sizes() -> Outcome {
    let device = Device::sim(Target::Sm90);
    let (x, none) = (device.zeros(6)?, device.zeros(0)?);
    let call = gpu::OF_I64.along(x.tensor(&[2, 3])?, -1, 5);
    assert_eq!((call.output_shape()?, call.workspace_bytes()?), (vec![2, 5], 0));
    assert_refused(call.to_buffers().map(drop), "there are no top 5");
    assert_eq!(sharded_sample::gpu::OF_F32.draw(none.tensor(&[2, 0])?, 0).workspace_bytes()?, 0);
    Ok(())
}
