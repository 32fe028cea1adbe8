//! A row's bits follow from its length alone.

use super::*;
use tilefold::ops::{Reduce, Reduction};

fn pairwise(parts: &[f32]) -> f32 {
    match parts.len() {
        0 => 0.0,
        1 => parts[0],
        len => {
            let (left, right) = parts.split_at(len.next_power_of_two() / 2);
            pairwise(left) + pairwise(right)
        }
    }
}

/// The sum of a row of up to 2^24 `f32`, in the order that docs/results.md gives.
fn documented_sum(row: &[f32]) -> f32 {
    let vectors = row.len().div_ceil(4);
    let each = if vectors <= 8 { 4 } else { 8 };
    let lanes = vectors.div_ceil(each).max(vectors.min(2)).next_power_of_two().min(32);
    let segment = if vectors > 1024 && row.len().is_multiple_of(4) { 2048 } else { 4096 };
    let of_segment = |segment: &[f32]| {
        let column = |at: usize| segment.iter().skip(at).step_by(4 * lanes).fold(0.0, |a, b| a + b);
        let lane = |at: usize| (column(at) + column(at + 2)) + (column(at + 1) + column(at + 3));
        pairwise(&(0..lanes).map(|number| lane(4 * number)).collect::<Vec<_>>())
    };
    pairwise(&row.chunks(segment).map(of_segment).collect::<Vec<_>>())
}

/// The results for `rows` copies of `row`, each `pitch` after the one before.
fn of_copies<T: Element, R: Reduction<T>>(
    device: &Device,
    op: &Reduce<T, R>,
    row: &[T],
    rows: usize,
    [pitch, stride]: [usize; 2],
) -> Outcome<Vec<R::Out>> {
    let mut memory = vec![99.0.cast(); (rows - 1) * pitch + row.len() * stride];
    for first in (0..if pitch == 0 { 1 } else { rows }).map(|copy| copy * pitch) {
        row.iter().enumerate().for_each(|(at, &value)| memory[first + at * stride] = value);
    }
    let memory = device.upload(&memory)?;
    let x = Tensor::from(&memory).strided(0, &[rows, row.len()], &[pitch, stride])?;
    op.over(x, &[1]).to_buffer()?.to_vec()
}

/// The one result for `row`: alone, at each distance from a multiple of 16 bytes, and with a stride.
fn anywhere<T: Element, R: Reduction<T, Out: Element>>(op: &Reduce<T, R>, row: &[T]) -> R::Out {
    let (len, width) = (row.len(), 16 / T::BYTES);
    let results = same_for(len * width, |device| {
        let alone = of_copies(device, op, row, 1, [0, 1])?;
        let skewed = of_copies(device, op, row, width, [len.next_multiple_of(width) + 1, 1])?;
        Ok([alone, skewed, of_copies(device, op, row, 2, [1, 2])?].concat())
    });
    assert_same(&results, &vec![results[0]; results.len()], &format!("rows of {len}"));
    results[0]
}

const LENGTHS: [usize; 12] = [1, 3, 32, 37, 100, 512, 1000, 4096, 4100, 8193, 16_384, 140_001];

#[test]
fn a_sum_has_the_documented_order_at_any_address_and_stride() {
    for len in LENGTHS {
        let row = floats(len as u64, len);
        assert_same(&anywhere(&everywhere::SUM, &row), &documented_sum(&row), &format!("{len}"));
    }
    assert_same(&anywhere(&everywhere::SUM, &[-0.0; 1024]), &0.0, "nothing but -0");
    let with_init = same_on_each(|device| {
        let x = device.upload(&[-0.0; 3 * 1024])?;
        everywhere::SUM.over(x.tensor(&[3, 1024])?, &[1]).init(-0.0).to_buffer()?.to_vec()
    });
    assert_same(&with_init[..], &[0.0; 3], "with an `init` of -0");
}

#[test]
fn so_do_other_widths_and_an_operator_that_tells_left_from_right() {
    for len in LENGTHS.map(|len| len.min(20_001)) {
        let row: Vec<f64> = values(&[len]);
        assert_close(anywhere(&more::VARIANCE, &row), variance(&row), 1e-12 * variance(&row));
        let row: Vec<bf16> = values(&[len]);
        let wide: Vec<f64> = row.iter().map(|x| x.to_f64()).collect();
        assert_close(anywhere(&more::MEAN, &row).to_f64(), mean(&wide), mean(&wide).abs() / 128.0);
        let row: Vec<i8> = values(&[len]);
        assert_eq!(anywhere(&more::POSITIVES, &row), row.iter().filter(|&&x| x > 0).count() as u64);
    }
}

/// With more rows each block takes more of them, or more of a row; one long row takes three rounds.
/// Up to 64 rows of up to 64 blocks meet by mail, which is collected 32 blocks at a time.
#[test]
fn so_does_a_sum_in_any_batch() {
    let by_mail = [[64, 4100], [65, 4100], [2, 131_072], [2, 131_076], [1, 262_144], [1, 262_148]];
    let large = [[131_101, 32], [8193, 1024], [701, 26_000], [1201, 28_673], [1, 1 << 24]];
    for [rows, len] in by_mail.into_iter().chain(large) {
        let row = floats(len as u64, len);
        let got =
            same_of(on_images(|device| of_copies(device, &everywhere::SUM, &row, rows, [0, 1])));
        assert_same(&got, &vec![documented_sum(&row); rows], &format!("{rows} rows of {len}"));
    }
}

/// The one result of `run` for `row`: alone, among `rows` others, at each distance from a multiple of
/// 16 bytes, and in place.
fn normalized_anywhere<T: Float>(
    device: &Device,
    row: &[T],
    rows: usize,
    run: impl Fn(Option<Tensor<T>>, tilefold::TensorMut<T>) -> Outcome,
) -> Outcome<Vec<T>> {
    let (len, width, x) = (row.len(), 16 / T::BYTES, device.upload(row)?);
    let copies = |rows: usize| Tensor::from(&x).strided(0, &[rows, len], &[0, 1]);
    let alone = output(device, len, |y| run(Some((&x).into()), y.into()))?;
    let bits = |values: &[T]| values.iter().map(|x| x.cast::<f64>().to_bits()).collect::<Vec<_>>();
    let check = |all: Vec<T>, pitch: usize, what: &str| {
        for got in all.chunks(pitch) {
            assert!(bits(&got[..len]) == bits(&alone), "{what} rows of {len} on {device}");
            assert!(
                got[len..].iter().all(|&gap| gap == T::ZERO),
                "{what} rows of {len} on {device}"
            );
        }
    };
    check(
        output(device, rows * len, |y| run(Some(copies(rows)?), y.tensor_mut(&[rows, len])?))?,
        len,
        "many",
    );

    let pitch = len.next_multiple_of(width) + 1;
    let mut y = device.zeros::<T>(width * pitch)?;
    for in_place in [false, true] {
        (0..width).try_for_each(|copy| y.write(copy * pitch, row))?;
        let skewed = tilefold::TensorMut::from(&mut y).strided(0, &[width, len], &[pitch, 1])?;
        run((!in_place).then(|| copies(width)).transpose()?, skewed)?;
        check(y.to_vec()?, pitch, "skewed");
    }
    Ok(alone)
}

#[test]
fn softmax_and_the_norms_have_the_same_bits_in_every_kernel() {
    // The last has enough rows for wide blocks that share them.
    for [rows, len] in
        [[67, 5], [67, 32], [9, 1000], [3, 2048], [3, 4096], [3, 7168], [2, 20_001], [132, 16_392]]
    {
        let (row, weight): (Vec<bf16>, Vec<bf16>) = (values(&[len]), values(&[len, 1]));
        same_for(8 * len, |device| {
            let weight = device.upload(&weight)?;
            normalized_anywhere(device, &row, rows, |x, y| {
                let norm = everywhere::LAYER_NORM.with_epsilon(1e-5).weight(&weight).bias(&weight);
                if let Some(x) = x { norm.run(x, y) } else { norm.in_place(y) }
            })
        });
        let row: Vec<f32> = values(&[len]);
        on_images(|device| {
            normalized_anywhere(device, &row, rows, |x, y| {
                if let Some(x) = x { more::SOFTMAX.run(x, y) } else { more::SOFTMAX.in_place(y) }
            })
        });
    }
}

/// The simulator's blocks cannot wait for one another, so it reads such rows twice.
#[test]
fn a_row_that_is_read_twice_has_the_bits_of_one_that_blocks_share() -> Outcome {
    for len in [4097, 20_000, 66_001] {
        let (halves, doubles): (Vec<bf16>, Vec<f64>) = (values(&[len]), values(&[len]));
        let run = |device: &Device| {
            let (mut halves, mut doubles) = (device.upload(&halves)?, device.upload(&doubles)?);
            everywhere::LAYER_NORM.in_place(&mut halves)?;
            more::LOG_SOFTMAX.in_place(&mut doubles)?;
            Ok((halves.to_vec()?, doubles.to_vec()?))
        };
        assert_same(&same_of(on_images(run)), &run(&Device::sim(Target::Sm90))?, &format!("{len}"));
    }
    Ok(())
}

#[test]
fn an_infinite_scale_gives_infinities_at_any_address() {
    let row = [1e-30, -1e-30].map(bf16::from_f32).repeat(4);
    let got = same_on_each(|device| {
        normalized_anywhere(device, &row, 2, |x, y| {
            let norm = everywhere::LAYER_NORM.with_epsilon(0.0);
            if let Some(x) = x { norm.run(x, y) } else { norm.in_place(y) }
        })
    });
    assert_eq!(got, [bf16::INFINITY, bf16::NEG_INFINITY].repeat(4));
}
