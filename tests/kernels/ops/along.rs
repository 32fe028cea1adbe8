//! Running totals and sorts along one axis.

use super::*;
use tilefold::ops::{Cumulative, Reduction, Sort};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100), listings)]
    pub mod gpu {
        pub const CUMSUM: Cumulative<f32, Sum>;
        pub const CUMPROD: Cumulative<i8, Product>;
        pub const CUMMAX: Cumulative<bf16, Max>;
        pub const LOG_CUMSUM_EXP: Cumulative<f64, LogSumExp>;
        pub const SORT: Sort<f32>;
        pub const SORT_NARROW: Sort<bf16>;
        pub const SORT_WIDE: Sort<i64>;
    }
}

/// The places of each line along `axis`, in a row-major tensor.
fn lines(shape: &[usize], axis: usize) -> Vec<Vec<usize>> {
    let (len, inner): (usize, usize) = (shape[axis], shape[axis + 1..].iter().product());
    let line =
        |line: usize| (0..len).map(|at| (line / inner * len + at) * inner + line % inner).collect();
    (0..shape[..axis].iter().product::<usize>() * inner).map(line).collect()
}

fn running<T: Element, R: Reduction<T, Out: Element>>(
    op: &Cumulative<T, R>,
    placed: &Placed,
    axis: usize,
    x: &[T],
) -> Vec<R::Out> {
    let memory = placed.memory(x);
    same_for(8 * x.len(), |device| {
        op.along(placed.of(&device.upload(&memory)?)?, axis as isize).to_buffer()?.to_vec()
    })
}

/// `next` gives the running result in `f64`, from the one before.
fn check_running<T: Element, R: Reduction<T, Out: Element>>(
    op: &Cumulative<T, R>,
    (placed, axis): &(Placed, usize),
    (x, tolerance): (Vec<T>, f64),
    next: fn(f64, f64) -> f64,
) {
    let got = running(op, placed, *axis, &x);
    for line in lines(&placed.shape, *axis) {
        let mut expected = None;
        for at in line {
            let own: f64 = x[at].cast();
            let right = *expected.insert(expected.map_or(own, |before| next(before, own)));
            assert_close(got[at].cast(), right, tolerance);
        }
    }
}

/// Both sides of each boundary between the kernels, and some tensors with any strides.
fn cases() -> Vec<(Placed, usize)> {
    let rows = [1, 16, 17, 32, 100, 4096, 4097, 8208].map(|len| (Placed::dense(&[3, len]), 1));
    let rows = rows.into_iter().chain([(Placed::dense(&[70, 64]), 1)]);
    let columns = [&[19, 1024][..], &[40, 3], &[4100, 2], &[0, 5], &[5, 0]]
        .map(|shape| (Placed::dense(shape), 0));
    let random = &mut random(3);
    let scattered = (0..8).map(|case| (Placed::scattered(&[3, 2, 21, 5], random), case % 4));
    rows.chain(columns).chain(scattered).collect()
}

#[test]
fn running_totals_of_any_shape_axis_and_strides() {
    for case in cases() {
        let shape = &case.0.shape;
        check_running(&gpu::CUMSUM, &case, (values(shape), 1e-3), |sum, x| sum + x);
        let signs = values::<f32>(shape)
            .iter()
            .zip(0..)
            .map(|(x, at)| if at < 30 { 2 } else { x.signum() as i8 })
            .collect();
        check_running(&gpu::CUMPROD, &case, (signs, 0.0), |product, x| product * x);
        check_running(&gpu::CUMMAX, &case, (values(shape), 0.0), f64::max);
        check_running(&gpu::LOG_CUMSUM_EXP, &case, (values(shape), 1e-11), |a, b| {
            (a.exp() + b.exp()).ln()
        });
    }
}

/// Whole numbers add up exactly. The lines have one full team of blocks, a second, and a third level.
#[test]
fn no_carry_is_lost_between_blocks() {
    for (rows, len) in [(2, 32 * 4096), (2, 33 * 4096 + 1), (1, 1026 * 4096)] {
        let random = &mut random(len as u64);
        let x = (0..rows * len).map(|_| f32::from(random.random_range(-3..=4i8))).collect();
        check_running(&gpu::CUMSUM, &(Placed::dense(&[rows, len]), 1), (x, 0.0), |sum, x| sum + x);
    }
}

#[test]
fn a_row_has_the_same_bits_in_any_batch_and_at_any_address() {
    for len in [9, 100, 3000, 20_000] {
        let row = floats(len as u64, len);
        let alone = running(&gpu::CUMSUM, &Placed::dense(&[len]), 0, &row);
        for strides in [vec![len + 1, 1], vec![1, 3]] {
            let placed = Placed { shape: vec![3, len], strides, offset: 1 };
            assert_same(
                &running(&gpu::CUMSUM, &placed, 1, &row.repeat(3)),
                &alone.repeat(3),
                &format!("{placed:?}"),
            );
        }
    }
}

#[test]
fn a_running_maximum_remembers_a_nan() {
    let mut x = vec![bf16::ONE; 9000];
    x[1] = bf16::NAN;
    let got = running(&gpu::CUMMAX, &Placed::dense(&[9000]), 0, &x);
    assert!(got[0] == bf16::ONE && got[1..].iter().all(|x| x.is_nan()));
}

fn check_sort<T: Number>(
    op: &Sort<T>,
    (placed, axis): &(Placed, usize),
    descending: bool,
    k: Option<usize>,
) {
    let special = |(x, at): (f32, usize)| [x.round(), x, x, -0.0, x, f32::NAN, x][at % 7];
    let x: Vec<T> =
        values(&placed.shape).into_iter().zip(0..).map(special).map(Element::cast).collect();
    let (memory, mut shape) = (placed.memory(&x), placed.shape.clone());
    shape[*axis] = k.unwrap_or(shape[*axis]);
    let (sorted, indices) = same_of(on_images(|device| {
        let memory = device.upload(&memory)?;
        let call = op.along(placed.of(&memory)?, *axis as isize);
        let call = if descending { call.descending() } else { call };
        let call = if let Some(k) = k { call.first(k) } else { call };
        assert_eq!(call.output_shape()?, shape);
        let (sorted, indices) = call.to_buffers()?;
        Ok((sorted.to_vec()?, indices.to_vec()?))
    }));
    for (line, outputs) in lines(&placed.shape, *axis).into_iter().zip(lines(&shape, *axis)) {
        let mut expected: Vec<(T, i64)> = line.iter().map(|&at| x[at]).zip(0..).collect();
        let is_nan = |x: T| x.partial_cmp(&x).is_none();
        let compare = |a: T, b: T| a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)));
        expected.sort_by(|a, b| if descending { compare(b.0, a.0) } else { compare(a.0, b.0) });
        let got: Vec<_> = outputs.iter().map(|&at| (sorted[at], indices[at])).collect();
        assert_same(
            &got[..],
            &expected[..got.len()],
            &format!("{placed:?} along {axis}, the first {k:?}"),
        );
    }
}

#[test]
fn sorts_of_any_shape_axis_and_strides() {
    let more = [18, 256, 1088, 1089, 2176, 2177, 11_000].map(|len| (Placed::dense(&[5, len]), 1));
    for (number, case) in cases().iter().chain(&more).enumerate() {
        check_sort(&gpu::SORT, case, number % 2 == 1, None);
    }
    for case in &more {
        check_sort(&gpu::SORT_NARROW, case, true, None);
        check_sort(&gpu::SORT_WIDE, case, false, None);
    }
    // Its stretches are too long for two steps of the search, and its indices for 16 bits.
    check_sort(&gpu::SORT_NARROW, &(Placed::dense(&[150_000]), 0), false, None);
}

#[test]
fn the_top_k_of_short_and_long_lines() {
    for (shape, axis, k) in [
        ([7, 20], 1, 3),
        ([2, 50_257], 1, 50),
        ([9000, 2], 0, 3000),
        ([2, 4097], 1, 1),
        ([2, 9], 1, 0),
    ] {
        check_sort(&gpu::SORT, &(Placed::dense(&shape), axis), true, Some(k));
    }
}

#[test]
fn a_workspace_may_hold_what_an_earlier_scan_left() {
    on_images(|device| {
        let bytes = gpu::CUMSUM.along(&device.zeros::<f32>(20_000)?, 0).workspace_bytes()?;
        let mut workspace = device.upload(&vec![0xa5u8; 4 * bytes])?;
        for value in [1.0, 2.0] {
            let x = device.upload(&vec![value; 20_000])?;
            let sums = gpu::CUMSUM.along(&x, 0).workspace(&mut workspace).to_buffer()?.to_vec()?;
            let total = everywhere::SUM.all(&x).workspace(&mut workspace).to_buffer()?.to_vec()?;
            assert_eq!([sums[19_999], total[0]], [20_000.0 * value; 2]);
        }
        Ok(())
    });
}

#[test]
fn a_wrong_call_along_an_axis_is_refused() -> Outcome {
    let device = Device::sim(Target::Sm90).strict();
    let (x, mut y) = (device.zeros::<f32>(5000)?, device.zeros::<f32>(10_000)?);
    assert_refused(
        gpu::CUMSUM.along(&x, -2).to_buffer(),
        "there is no axis -2 in the shape [5000]",
    );
    assert_refused(
        gpu::CUMSUM.along(&x, 0).run(&mut y),
        "has the shape [10000], but this operation gives [5000]",
    );
    let spaced = tilefold::TensorMut::from(&mut y).strided(0, &[5000], &[2])?;
    assert_refused(gpu::CUMSUM.along(&x, 0).run(spaced), "must be contiguous");
    let small = &mut device.zeros::<u8>(16)?;
    assert_refused(
        gpu::CUMSUM.along(&x, 0).workspace(&mut *small).to_buffer(),
        "must have 32 contiguous bytes",
    );
    assert_refused(gpu::SORT.along(&x, 0).workspace(small).to_buffers(), "the workspace must have");
    assert_refused(
        gpu::SORT.along(&x, 0).first(5001).to_buffers(),
        "no first 5001 on an axis of 5000",
    );
    let broadcast = Tensor::from(&x).strided(0, &[(1 << 28) + 1], &[0])?;
    assert_refused(gpu::SORT.along(broadcast, 0).to_buffers(), "at most 2^28 elements");
    Ok(())
}
