//! Votes, matches, and shuffles up and down.

use crate::support::*;
use rand::prelude::*;
use tilefold::sim::Fault;
use tilefold::{Device, Target};

#[tilefold::kernels]
mod gpu {
    use tilefold::arch::*;
    use tilefold::prelude::*;

    /// A thread whose input is zero returns first.
    #[kernel(threads = N, instances(<1>, <45>, <128>))]
    pub fn vote<const N: usize>(x: View<u64>, y: ViewMut<[u32; 9]>) {
        let (t, own) = (thread_id(), x.at([thread_id()]));
        if own == 0 {
            return;
        }
        let (odd, high) = (ballot(own & 1 == 1), ballot(own >> 32 != 0));
        let flags = [warp_any(own & 2 != 0), warp_all(own & 2 != 0), match_all(own)];
        let flags = u32::from(flags[0]) | u32::from(flags[1]) << 1 | u32::from(flags[2]) << 2;
        let counts = [odd.len(), odd.rank(), odd.first().unwrap_or(99), lane_id()];
        let counts = u32::from_le_bytes(counts.map(|count| count as u8));
        let sets = [odd, odd & high, odd | high, match_any(own as u8), match_any(own)];
        let [a, b, c, d, e] = sets.map(LaneSet::bits);
        y.set([t], [a, b, c, d, e, flags, counts, odd.contains(t).into(), odd.is_empty().into()]);
    }

    #[kernel(threads = N, instances(<7>, <77>, <128>))]
    pub fn shift<const N: usize>(distances: View<usize>, y: ViewMut<[u64; 3]>) {
        let (t, distance) = (thread_id(), distances.at([block_id(), thread_id()]));
        let own = (t as u64 + 1) * 0x1_0000_0003;
        let moved =
            [shuffle_up(own, distance), shuffle_down(own, distance), shuffle(own, distance)];
        y.set([block_id(), t], moved.map(|moved| moved.get_or(5)));
    }

    /// The two warps, which on 64 lanes are one wave, vote in different places.
    #[kernel(threads = 64)]
    pub fn apart(y: ViewMut<u32>) {
        let t = thread_id();
        let zero = if t == 5 { -0.0f32 } else { 0.0 };
        y.set([t], if t < 32 { match_any(zero).bits() } else { ballot(t > 60).bits() });
    }
}

#[tilefold::kernels(targets(sm_90))]
mod wrong {
    use tilefold::arch::*;
    use tilefold::prelude::*;

    #[kernel(threads = 40)]
    pub fn misuse(case: u32, y: ViewMut<u32>) {
        let t = thread_id() as u32;
        if case == 9 && t == 4 {
            return;
        }
        let got = match case {
            0..6 if t == 35 => 0,
            0 => ballot(true).bits(),
            1 => warp_any(true).into(),
            2 => warp_all(true).into(),
            3 => match_any(t).bits(),
            4 => match_all(t).into(),
            5 => shuffle_up(t, 1).get_or(0),
            6 => shuffle_up(t, 1).get(),
            7 if t < 32 => shuffle_down(t, 1).get(),
            8 if t >= 32 => shuffle_down(t, 1).get(),
            9 => shuffle_down(t, 1).get_or(0),
            _ => 0,
        };
        if case < 6 {
            barrier();
        }
        y.set([t as usize], got);
    }
}

fn expected_vote(x: &[u64], t: usize) -> [u32; 9] {
    let (warp, lane, own) = (x.chunks(32).nth(t / 32).unwrap(), t % 32, x[t]);
    if own == 0 {
        return [0; 9];
    }
    let those = |holds: &dyn Fn(u64) -> bool| -> Vec<usize> {
        (0..warp.len()).filter(|&other| warp[other] != 0 && holds(warp[other])).collect()
    };
    let bits = |holds: &dyn Fn(u64) -> bool| those(holds).iter().map(|lane| 1 << lane).sum::<u32>();
    let (odd, all) = (those(&|x| x & 1 == 1), those(&|_| true));
    let (twos, same) = (those(&|x| x & 2 != 0), those(&|x| x == own));
    let below = odd.iter().filter(|&&other| other < lane).count();
    [
        bits(&|x| x & 1 == 1),
        bits(&|x| x & 1 == 1 && x >> 32 != 0),
        bits(&|x| x & 1 == 1 || x >> 32 != 0),
        bits(&|x| x as u8 == own as u8),
        bits(&|x| x == own),
        u32::from(!twos.is_empty()) + 2 * u32::from(twos == all) + 4 * u32::from(same == all),
        u32::from_le_bytes([odd.len(), below, *odd.first().unwrap_or(&99), lane].map(|n| n as u8)),
        odd.contains(&t).into(),
        odd.is_empty().into(),
    ]
}

#[test]
fn each_32_threads_vote_and_match_among_themselves() {
    // Each warp draws from one of these. Zero returns, and some values differ in only their highest bit.
    let kinds: [&[u64]; 5] = [
        &[0, 1, 2, 3, 0x83, 0x103, 1 << 31 | 3, 1 << 32 | 3, 1 << 63 | 3, u64::MAX],
        &[0, 6],
        &[4],
        &[2, 1 << 63 | 2],
        &[0, 0, 0, 7, 5],
    ];
    for seed in 0..kinds.len() {
        let mut random = random(seed as u64);
        let draw = |t: usize| *kinds[(seed + t / 32) % kinds.len()].choose(&mut random).unwrap();
        let x: Vec<u64> = (0..128).map(draw).collect();
        let got = same_on_each(|device| {
            let x = device.upload(&x)?;
            Ok([
                output(device, 1, |y| gpu::vote::<1>::launch(device, 1, &x, y))?,
                output(device, 45, |y| gpu::vote::<45>::launch(device, 1, &x, y))?,
                output(device, 128, |y| gpu::vote::<128>::launch(device, 1, &x, y))?,
            ])
        });
        for got in got {
            let x = &x[..got.len()];
            assert_eq!(got, Vec::from_iter((0..x.len()).map(|t| expected_vote(x, t))), "{seed}");
        }
    }
}

#[test]
fn a_shuffle_up_or_down_stops_at_the_warp_and_at_the_block() {
    // A block for each of these, and a last one in which each thread has its own.
    let common = [0, 1, 5, 31, 32, 33, 1 << 32, usize::MAX];
    let distance = |block: usize, t: usize| common.get(block).copied().unwrap_or(t * 7 % 11);
    let blocks = common.len() + 1;
    let got = same_on_each(|device| {
        let all = (0..blocks * 128).map(|at| distance(at / 128, at % 128));
        let distances = device.upload(&all.collect::<Vec<_>>())?;
        let x = || distances.tensor(&[blocks, 128]);
        macro_rules! run {
            ($threads:literal) => {
                output(device, blocks * $threads, |y| {
                    gpu::shift::<$threads>::launch(
                        device,
                        blocks,
                        x()?,
                        y.tensor_mut(&[blocks, $threads])?,
                    )
                })?
            };
        }
        Ok([run!(7), run!(77), run!(128)])
    });
    for got in got {
        let threads = got.len() / blocks;
        let expected = (0..got.len()).map(|at| {
            let (t, distance) = (at % threads, distance(at / threads, at % threads));
            [t.checked_sub(distance), t.checked_add(distance), Some(t / 32 * 32 + distance % 32)]
                .map(|from| from.filter(|&from| from / 32 == t / 32 && from < threads))
                .map(|from| from.map_or(5, |from| (from as u64 + 1) * 0x1_0000_0003))
        });
        assert_eq!(got, expected.collect::<Vec<_>>(), "{threads} threads");
    }
}

#[test]
fn the_halves_of_a_wave_may_vote_apart() {
    let got = same_on_each(|device| output(device, 64, |y| gpu::apart::launch(device, 1, y)));
    let expected = (0..64).map(|t| match t {
        5 => 1 << 5,
        0..32 => !(1 << 5),
        _ => 0b111 << 29,
    });
    assert_eq!(got, expected.collect::<Vec<u32>>());
}

#[test]
fn a_lane_that_is_elsewhere_or_absent_is_reported() {
    for target in [Target::Sm90, Target::Gfx942, Target::Gfx1100] {
        let device = Device::sim(target);
        let report = |case| {
            let outcome = output(&device, 40, |y| wrong::misuse::launch(&device, 1, case, y));
            let report = outcome.expect_err("a fault").report().expect("a report").clone();
            assert_eq!(report.parties[0].location.unwrap().file(), file!());
            (report.fault, Vec::from_iter(report.parties.iter().map(|party| party.thread)))
        };
        for case in 0..6 {
            assert_eq!(report(case), (Fault::Divergence, vec![32, 35]), "{case} on {target}");
        }
        for (case, thread) in [(6, 0), (7, 31), (8, 39), (9, 3)] {
            assert_eq!(report(case), (Fault::AbsentLane, vec![thread]), "{case} on {target}");
        }
    }
}
