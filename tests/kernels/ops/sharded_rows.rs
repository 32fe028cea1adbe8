//! Reductions, softmax, the norms and cross-entropy along an axis that is cut among ranks.

use super::laid::*;
use super::ranks::*;
use super::reproducible::gpu;
use super::*;
use std::ops::Range;
use tilefold::ops::{Ranks, Reduce, Reduction};

/// The ranks, and the rows and their length.
const CASES: [(usize, [usize; 2]); 7] = [
    (1, [3, 40]),
    (2, [5, 1]),
    (2, [1, 70_000]),
    (3, [3, 1001]),
    (4, [37, 64]),
    (8, [2, 5]),
    (8, [2, 3000]),
];

/// What a rank gives: what all have alike, and its part of each row.
type Given = (Vec<f64>, Vec<f64>);

/// `run` takes any ranks, the whole shape and its shard. It must give what it gives on the whole.
fn check(
    run: impl Fn(Option<&mut dyn Ranks>, &Device, [usize; 2], &Range<usize>) -> Outcome<Given> + Sync,
) {
    for (size, shape @ [_, cols]) in CASES {
        if cols > 2000 && !cfg!(feature = "emulator") {
            continue;
        }
        let shards = cut(cols, size, &mut random(cols as u64));
        let (common, rows) = run(None, &device_of(0), shape, &(0..cols)).unwrap();
        let got = on_ranks(size, |ranks, device| {
            let shard = &shards[ranks.rank()];
            run(Some(ranks), device, shape, shard).unwrap()
        });
        for (got, shard) in got.iter().zip(&shards) {
            let expected = (common.clone(), shard_of(&rows, [cols, 1], shard));
            assert_same(got, &expected, &format!("{shard:?} of {shards:?} of {shape:?}"));
        }
    }
}

fn part<T: Element>(
    device: &Device,
    seed: u64,
    shape: [usize; 2],
    shard: &Range<usize>,
) -> Outcome<tilefold::Buffer<T>> {
    device.upload(&shard_of(&matrix::<T>(seed, shape), [shape[1], 1], shard))
}

fn check_reduction<T: Element, R: Reduction<T, Out: Element>>(op: &'static Reduce<T, R>)
where
    Reduce<T, R>: Sync,
{
    check(|mut ranks, device, shape @ [rows, cols], shard| {
        let along = part::<T>(device, 0, shape, shard)?;
        let down = device.upload(&shard_of(&matrix::<T>(1, shape), [cols, rows], shard))?;
        let mut all = Vec::new();
        for call in [
            op.over(along.tensor(&[rows, shard.len()])?, &[1]),
            op.over(down.tensor(&[shard.len(), rows])?, &[0]),
        ] {
            all.extend(output(device, rows, |y| match ranks.as_deref_mut() {
                Some(ranks) => call.run_sharded(ranks, y),
                None => call.run(y),
            })?);
        }
        Ok((wide(&all), vec![]))
    });
}

#[test]
fn reductions() {
    check_reduction(&gpu::SUM);
    check_reduction(&gpu::MEAN);
    check_reduction(&gpu::VARIANCE);
    check_reduction(&gpu::LOG_SUM_EXP);
    check_reduction(&gpu::MAX);
    check_reduction(&gpu::ARG_MIN);
}

#[test]
fn log_softmax_and_its_gradient() {
    check(|ranks, device, shape, shard| {
        let (own, x) = ([shape[0], shard.len()], part::<f32>(device, 0, shape, shard)?);
        let (mut y, mut dx) = (device.zeros(x.len())?, device.zeros(x.len())?);
        let (x, backward) = (x.tensor(&own)?, gpu::LOG_SOFTMAX_BACKWARD);
        if let Some(ranks) = ranks {
            gpu::LOG_SOFTMAX.run_sharded(ranks, x.clone(), y.tensor_mut(&own)?)?;
            backward.at(y.tensor(&own)?).run_sharded(ranks, x, dx.tensor_mut(&own)?)?;
        } else {
            gpu::LOG_SOFTMAX.run(x.clone(), y.tensor_mut(&own)?)?;
            backward.at(y.tensor(&own)?).run(x, dx.tensor_mut(&own)?)?;
        }
        Ok((vec![], wide(&[y.to_vec()?, dx.to_vec()?].concat())))
    });
}

fn check_norm<T: Float<Compute = f32>>(
    norm: for<'a> fn(Tensor<'a, T>) -> tilefold::ops::NormCall<'a, T>,
) {
    check(|ranks, device, shape @ [rows, cols], shard| {
        let (x, weight) =
            (part::<T>(device, 0, shape, shard)?, part::<T>(device, 1, [1, cols], shard)?);
        let (own, mut y, mut rstd) =
            ([rows, shard.len()], device.zeros(x.len())?, device.zeros(rows)?);
        let call = norm((&weight).into()).save_rstd(&mut rstd);
        match ranks {
            Some(ranks) => call.run_sharded(ranks, x.tensor(&own)?, y.tensor_mut(&own)?),
            None => call.run(x.tensor(&own)?, y.tensor_mut(&own)?),
        }?;
        Ok((wide(&rstd.to_vec()?), wide(&y.to_vec()?)))
    });
}

#[test]
fn norms() {
    check_norm(|weight| gpu::RMS_NORM.with_epsilon(0.01).weight(weight));
    check_norm(|both| gpu::LAYER_NORM.with_epsilon(0.01).weight(both.clone()).bias(both));
}

#[test]
fn cross_entropy_and_its_gradient() {
    for smoothing in [0.0, 0.1] {
        check(|ranks, device, shape @ [rows, _], shard| {
            let (mut x, labels) = (
                part::<f32>(device, 0, shape, shard)?,
                device.upload(&cross_entropy::labels(shape))?,
            );
            let (mut losses, mut mean) = (device.zeros(rows)?, device.zeros(1)?);
            let call = cross_entropy::gpu::REPRODUCIBLE.of(&labels).label_smoothing(smoothing);
            let (call, logits) =
                (call.losses(&mut losses).mean(&mut mean), x.tensor_mut(&[rows, shard.len()])?);
            match ranks {
                Some(ranks) => call.in_place_sharded(ranks, logits),
                None => call.in_place(logits),
            }?;
            Ok((wide(&[losses.to_vec()?, mean.to_vec()?].concat()), wide(&x.to_vec()?)))
        });
    }
}

#[test]
fn ranks_that_disagree_all_get_an_error() {
    let norm = |rows: fn(usize) -> usize, epsilon: fn(usize) -> f64| {
        on_ranks(3, |ranks, device| {
            let (x, mut y, rank) = (device.zeros(12)?, device.zeros(12)?, ranks.rank());
            let shape = [rows(rank), 12 / rows(rank)];
            gpu::LAYER_NORM.with_epsilon(epsilon(rank)).run_sharded(
                ranks,
                x.tensor(&shape)?,
                y.tensor_mut(&shape)?,
            )
        })
    };
    assert_all_refused(norm(|rank| [2, 2, 3][rank], |_| 0.1), "on 3 rows");
    assert_all_refused(norm(|_| 2, |rank| [0.1, 0.2, 0.1][rank]), "the epsilon 2e-1");
    assert_all_refused(norm(|_| 2, |rank| [0.1, -1.0, 0.1][rank]), "epsilon must be zero or more");
    let sum = |other: &'static Reduce<f32, Sum>| {
        on_ranks(2, |ranks, device| {
            let x = device.zeros(4)?;
            output(device, 1, |y| match ranks.rank() {
                0 => gpu::VARIANCE.over(&x, &[0]).run_sharded(ranks, y),
                _ => other.over(&x, &[0]).run_sharded(ranks, y),
            })
        })
    };
    let with_own_labels = on_ranks(2, |ranks, device| {
        let (x, label) = (device.zeros(4)?, device.upload(&[ranks.rank() as i64])?);
        let call = cross_entropy::gpu::REPRODUCIBLE.of(&label);
        output(device, 1, |loss| call.sum(loss).run_sharded(ranks, &x))
    });
    assert_all_refused(with_own_labels, "the labels #");
    assert_all_refused(sum(&gpu::SUM), "the ranks disagree");
    assert_all_refused(sum(&everywhere::SUM), "only a reproducible operation can be sharded");
}

#[test]
fn a_transport_whose_size_changes_reads_nothing_out_of_bounds() -> Outcome {
    /// Two equal ranks, of which it admits to one after the first question.
    struct Shrinking(std::cell::Cell<usize>);

    impl Ranks for Shrinking {
        fn rank(&self) -> usize {
            0
        }
        fn size(&self) -> usize {
            self.0.replace(1)
        }
        fn all_gather(
            &mut self,
            own: &tilefold::Buffer<u8>,
            all: &mut tilefold::Buffer<u8>,
        ) -> Outcome {
            all.write(0, &own.to_vec()?.repeat(2))
        }
    }

    let device = Device::sim(Target::Sm90).strict();
    let (x, ranks) = (device.upload(&[1.0, 2.0, 3.0, 4.0])?, &mut Shrinking(2.into()));
    let sums =
        output(&device, 2, |y| gpu::SUM.over(x.tensor(&[2, 2])?, &[1]).run_sharded(ranks, y))?;
    assert_eq!(sums, [6.0, 14.0]);
    Ok(())
}
