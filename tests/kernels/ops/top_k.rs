//! Top-k, against a stable sort.

use super::*;
use std::cmp::Ordering;
use tilefold::ops::TopK;

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100), listings)]
    pub mod gpu {
        pub const OF_F32: TopK<f32>;
        pub const OF_BF16: TopK<bf16>;
        pub const OF_I64: TopK<i64>;
    }
}

/// PyTorch's order.
fn compare<T: Number>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or(is_nan(a).cmp(&is_nan(b)))
}

fn check<T: Number>(
    op: &TopK<T>,
    x: &[T],
    (placed, axis): (&Placed, usize),
    k: usize,
    largest: bool,
) {
    let (len, inner): (usize, usize) =
        (placed.shape[axis], placed.shape[axis + 1..].iter().product());
    let lines = placed.shape[..axis].iter().product::<usize>() * inner;
    let mut expected = (vec![T::ZERO; lines * k], vec![0; lines * k]);
    for line in 0..lines {
        let at = |len: usize, place: usize| (line / inner * len + place) * inner + line % inner;
        let mut sorted: Vec<_> = (0..len).map(|place| (x[at(len, place)], place as i64)).collect();
        sorted.sort_by(|(a, _), (b, _)| if largest { compare(b, a) } else { compare(a, b) });
        for (place, &entry) in sorted[..k].iter().enumerate() {
            (expected.0[at(k, place)], expected.1[at(k, place)]) = entry;
        }
    }
    let memory = placed.memory(x);
    let got = on_some(|device| {
        let x = device.upload(&memory)?;
        let call = op.along(placed.of(&x)?, axis as isize, k);
        let (values, indices) = if largest { call } else { call.smallest() }.to_buffers()?;
        Ok((values.to_vec()?, indices.to_vec()?))
    });
    for (device, got) in got {
        let what = format!("{k} of {placed:?} along {axis} on {device}, largest: {largest}");
        assert_same(&got, &expected, &what);
    }
}

/// Rows that take different ways through the selection.
fn row(kind: usize, len: usize, random: &mut SmallRng) -> Vec<f32> {
    let odd = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-40, f32::MIN];
    let (constant, start) = (*odd.choose(random).unwrap(), random.random_range(0..len.max(1)));
    let mut element = |at: usize| match kind % KINDS {
        0 => random.random_range(-1.0..1.0f32).powi(3) * 1e4,
        1 => random.random_range(-2..3) as f32,
        2 => at as f32,
        3 if random.random_ratio(1, 50) => *odd.choose(random).unwrap(),
        3 => f32::from_bits(random.random()),
        4 => constant,
        5 if random.random_ratio(1, 400) => random.random_range(-9.0..9.0),
        5 => [f32::NEG_INFINITY, f32::NAN][start % 2],
        // The best are all in a few groups.
        _ => random.random_range(0.0..1.0) * if at.abs_diff(start) < 300 { 1e6 } else { 1.0 },
    };
    (0..len).map(&mut element).collect()
}

const KINDS: usize = 7;

fn rows<T: Number>(
    kinds: impl Iterator<Item = usize>,
    len: usize,
    random: &mut SmallRng,
) -> Vec<T> {
    kinds.flat_map(|kind| row(kind, len, random)).map(Element::cast).collect()
}

/// Both sides of the boundaries between the lanes, the kernels, the ways to sort and the sizes of teams.
#[test]
fn rows_of_each_kind_and_length() {
    let random = &mut random(1);
    let sizes =
        [(1, 1), (8, 8), (9, 2), (100, 37), (256, 8), (257, 257), (2500, 128), (16_392, 50)];
    for (case, (len, k)) in sizes.into_iter().enumerate() {
        let placed = Placed { offset: case % 3, ..Placed::dense(&[KINDS, len]) };
        let x = rows(0..KINDS, len, random);
        for largest in [true, false] {
            check(&gpu::OF_F32, &x, (&placed, 1), k, largest);
        }
        check(&gpu::OF_BF16, &rows(0..KINDS, len, random), (&placed, 1), k, case % 2 == 0);
        check(&gpu::OF_I64, &rows(0..KINDS, len, random), (&placed, 1), k, case % 2 == 1);
    }
}

/// The last rows are longer than their teams can hold at once.
#[test]
fn long_rows_and_the_greatest_k() {
    let random = &mut random(2);
    for (kind, len, k) in
        [(0, 50_257, 2048), (1, 20_000, 1500), (2, 20_001, 300), (6, 530_001, 100)]
    {
        check(&gpu::OF_F32, &rows(kind..=kind, len, random), (&Placed::dense(&[len]), 0), k, true);
    }
    check(&gpu::OF_BF16, &rows(0..2, 33_001, random), (&Placed::dense(&[2, 33_001]), 1), 1, true);
    check(&gpu::OF_I64, &rows(3..4, 140_001, random), (&Placed::dense(&[140_001]), 0), 700, false);
}

#[test]
fn any_shape_axis_strides_and_k() {
    for seed in 0..16 {
        let random = &mut random(seed);
        let mut shape: Vec<usize> =
            (0..random.random_range(1..5)).map(|_| random.random_range(1..3)).collect();
        let axis = random.random_range(0..shape.len());
        shape[axis] = 2f64.powf(random.random_range(0.0..13.5)) as usize;
        let k = (shape[axis].min(2048) as f64).powf(random.random()).round() as usize;
        let x = rows(seed as usize..=seed as usize, shape.iter().product(), random);
        check(&gpu::OF_F32, &x, (&Placed::scattered(&shape, random), axis), k, random.random());
    }
    check(&gpu::OF_F32, &[], (&Placed::dense(&[0, 5]), 1), 3, true);
    check(&gpu::OF_F32, &[1.0; 6], (&Placed::dense(&[2, 3]), 1), 0, true);
}

#[test]
fn a_vocabulary_is_read_little_more_than_once() -> Outcome {
    let (device, len) = (Device::sim(Target::Sm90).strict(), 128_256);
    let x = device.upload(&floats(5, len))?;
    let call = gpu::OF_F32.along(&x, 0, 50);
    let mut workspace = device.uninit::<u8>(call.workspace_bytes()?)?;
    call.workspace(&mut workspace).to_buffers()?;
    let read = device.statistics().unwrap().bytes_read as f64 / (4 * len) as f64;
    assert!((1.0..1.06).contains(&read), "it read {read} times the row");
    Ok(())
}

#[test]
fn bad_calls_are_refused() -> Outcome {
    let device = Device::sim(Target::Sm90);
    let (x, mut values, mut indices) =
        (device.zeros::<f32>(20_000)?, device.zeros(3)?, device.zeros(4)?);
    let top = |k: usize| gpu::OF_F32.along(&x, -1, k);
    assert_refused(top(20_001).output_shape(), "no top 20001 on an axis of 20000");
    assert_refused(top(2049).output_shape(), "at most 2048, not 2049: use `Sort`");
    assert_refused(gpu::OF_F32.along(&x, 1, 1).output_shape(), "no axis 1");
    assert_refused(top(3).run(&mut values, &mut indices), "indices has the shape [4]");
    let mut small = device.zeros::<u8>(16)?;
    assert_refused(top(3).workspace(&mut small).to_buffers().map(drop), "the workspace must have");
    Ok(())
}
