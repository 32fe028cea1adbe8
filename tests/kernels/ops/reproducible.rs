//! The reproducible forms of the ready-made operations.

use super::laid::*;
use super::*;
use tilefold::ops::{Normalize, Reduce, Reduction};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942))]
    pub mod gpu {
        pub const SUM: Reproducible<Reduce<f32, Sum>>;
        pub const MEAN: Reproducible<Reduce<f64, Mean>>;
        pub const VARIANCE: Reproducible<Reduce<f32, Variance>>;
        pub const LOG_SUM_EXP: Reproducible<Reduce<f32, LogSumExp>>;
        pub const MAX: Reproducible<Reduce<bf16, Max>>;
        pub const ARG_MIN: Reproducible<Reduce<f16, ArgMin>>;
        pub const SOFTMAX: Reproducible<Softmax<f64>>;
        pub const LOG_SOFTMAX: Reproducible<LogSoftmax<f32>>;
        pub const LOG_SOFTMAX_BACKWARD: Reproducible<LogSoftmaxBackward<f32>>;
        pub const RMS_NORM: Reproducible<RmsNorm<bf16>>;
        pub const LAYER_NORM: Reproducible<LayerNorm<f32>>;
    }
}

fn reduced<T: Element, R: Reduction<T, Out: Element>>(
    op: &Reduce<T, R>,
    x: Tensor<T>,
    axes: &[isize],
) -> Outcome<Vec<f64>> {
    Ok(wide(&op.over(x, axes).to_buffer()?.to_vec()?))
}

/// Checks `op` along rows, and that it has the same bits down the columns of their transpose. If it is
/// `symmetric`, those are shuffled.
fn check_reduction<T: Element, R: Reduction<T, Out: Element>>(
    op: &Reduce<T, R>,
    (relative, symmetric): (f64, bool),
    reference: fn(&[f64]) -> f64,
) {
    for shape @ [rows, cols] in shapes() {
        let x = matrix::<T>(0, shape);
        let run = |on: &Laying| {
            let got = reduced(op, on.matrix(&x)?.get(), &[1])?;
            Ok((got.into_iter().map(|got| vec![got]).collect(), vec![]))
        };
        let got = in_every_layout(shape, true, run)[0].0.concat();
        let expected = Vec::from_iter(x.chunks(cols).map(|row| reference(&wide(row))));
        assert_near(&got, &expected, [relative, 0.0]);

        let mut order: Vec<usize> = (0..cols).collect();
        if symmetric {
            order.shuffle(&mut random(1));
        }
        // Each row comes twice, so that even one has a stride.
        let turned =
            Vec::from_iter((0..2 * x.len()).map(|at| x[at % rows * cols + order[at / (2 * rows)]]));
        let down = same_of(on_images(|device| {
            reduced(op, device.upload(&turned)?.tensor(&[cols, 2 * rows])?, &[0])
        }));
        assert_same(&down, &got.repeat(2), &format!("down the columns of {shape:?}"));
    }
}

#[test]
fn sums_and_means_are_rounded_once() {
    check_reduction(&gpu::SUM, (0.0, true), |x| (sum(x) as f32).into());
    // These came from `f32`, so that their sum in `f64` is exact.
    check_reduction(&gpu::MEAN, (0.0, true), mean);
}

#[test]
fn variance_and_log_sum_exp() {
    check_reduction(&gpu::VARIANCE, (2e-7, true), variance);
    check_reduction(&gpu::LOG_SUM_EXP, (1e-6, true), |x| x[0] - log_softmax_of(x)[0]);
}

#[test]
fn reductions_of_two_rounds_read_their_rows_once() {
    // Two blocks hold the last one, which the simulator cannot run at once.
    let shared = cfg!(feature = "emulator").then_some([1, 5001]);
    for shape in [[4, 1024], [1, 12_288]].into_iter().chain(shared) {
        let bytes = 4 * (shape[0] * shape[1]) as u64;
        on_images(|device| {
            let x = device.upload(&matrix::<f32>(0, shape))?;
            reduced(&gpu::VARIANCE, x.tensor(&shape)?, &[1])?;
            reduced(&gpu::LOG_SUM_EXP, x.tensor(&shape)?, &[1])?;
            // Words of mail, which are read until they come, are not wide.
            let read = device.statistics().map_or(2 * bytes, |did| did.bytes_read_wide);
            assert!(read.abs_diff(2 * bytes) < 64, "{read} bytes of {shape:?} on {device}");
            Ok(())
        });
    }
}

#[test]
fn extremes() {
    check_reduction(&gpu::MAX, (0.0, true), |x| x.iter().copied().fold(f64::MIN, f64::max));
    let first_least =
        |x: &[f64]| (0..x.len()).min_by(|&a, &b| x[a].total_cmp(&x[b])).unwrap() as f64;
    check_reduction(&gpu::ARG_MIN, (0.0, false), first_least);
}

#[test]
fn any_axes_and_strides_give_the_exact_sum() {
    let mut random = random(5);
    for _ in 0..40 {
        let shape: Vec<usize> = (0..random.random_range(0..5))
            .map(|_| *[0, 1, 2, 3, 7, 7, 40].choose(&mut random).unwrap())
            .collect();
        if shape.iter().product::<usize>() > 20_000 {
            continue;
        }
        let axes: Vec<isize> = (0..shape.len() as isize).filter(|_| random.random()).collect();
        let (x, placed) = (values::<f32>(&shape), Placed::scattered(&shape, &mut random));
        let kept = || (0..shape.len()).filter(|&axis| !axes.contains(&(axis as isize)));
        let mut expected = vec![0.0; kept().map(|axis| shape[axis]).product()];
        for (flat, &x) in x.iter().enumerate() {
            let index = placed.index(flat);
            expected[kept().fold(0, |at, axis| at * shape[axis] + index[axis])] += f64::from(x);
        }
        let got = same_of(on_some(|device| {
            reduced(&gpu::SUM, placed.of(&device.upload(&placed.memory(&x))?)?, &axes)
        }));
        assert_eq!(
            got,
            Vec::from_iter(expected.iter().map(|&x| f64::from(x as f32))),
            "{axes:?} of {placed:?}"
        );
    }
}

#[test]
fn reductions_take_the_whole_range() {
    let (inf, nan, max) = (f32::INFINITY, f32::NAN, f32::MAX);
    let of = |row: &[f32]| {
        same_on_each(|device| {
            let x = device.upload(row)?;
            let all = [
                reduced(&gpu::SUM, (&x).into(), &[0])?,
                reduced(&gpu::VARIANCE, (&x).into(), &[0])?,
                reduced(&gpu::LOG_SUM_EXP, (&x).into(), &[0])?,
            ];
            Ok(all.map(|got| got[0] as f32))
        })
    };
    for (row, expected) in [
        (&[][..], [0.0, nan, -inf]),
        (&[max, max], [inf, 0.0, max]),
        (&[max, max, -max], [max, inf, max]),
        (&[inf, 1.0], [inf, nan, inf]),
        (&[inf, -inf], [nan, nan, inf]),
        (&[-inf, -inf], [-inf, nan, -inf]),
        (&[1.0, nan], [nan; 3]),
        (&[1e19, -1e19], [0.0, 1e19 * 1e19, 1e19]),
        (&[16_777_216.0, 16_777_218.0], [33_554_432.0, 1.0, 16_777_218.0]),
    ] {
        assert_same(&of(row), &expected, &format!("{row:?}"));
    }
}

fn check_rows<T: Float>(
    tolerance: [f64; 2],
    run: impl Fn(Tensor<T>, tilefold::TensorMut<T>, Tensor<T>) -> Outcome,
    reference: fn(&[f64], &[f64]) -> Vec<f64>,
) {
    for shape @ [_, cols] in shapes() {
        let (x, weight) = (matrix::<T>(0, shape), matrix::<T>(1, [1, cols]));
        let run_on = |x: &[T], weight: &[T], on: &Laying| {
            let (x, mut y, weight) = (on.matrix(x)?, on.output()?, on.device.upload(weight)?);
            run(x.get(), y.get_mut(), (&weight).into())?;
            Ok((y.rows()?, vec![]))
        };
        let rows = &in_every_layout(shape, true, |on| run_on(&x, &weight, on))[0].0;
        for (got, x) in rows.iter().zip(x.chunks(cols)) {
            assert_near(got, &reference(&wide(x), &wide(&weight)), tolerance);
        }
        let [x, weight] =
            [&x[..cols], &weight].map(|row| Vec::from_iter(row.iter().rev().copied()));
        let mut mirrored = same_of(on_images(|device| {
            run_on(&x, &weight, &Laying::new(device, [1, cols], Layout::Dense))
        }))
        .0;
        mirrored[0].reverse();
        assert_same(&mirrored[0], &rows[0], "a row from its other end");
    }
}

#[test]
fn softmax_and_its_logarithm() {
    let powers = |x: &[f64], _: &[f64]| log_softmax_of(x).into_iter().map(f64::exp).collect();
    check_rows([3e-14, 0.0], |x, y, _| gpu::SOFTMAX.run(x, y), powers);
    check_rows([2e-7, 1e-7], |x, y, _| gpu::LOG_SOFTMAX.run(x, y), |x, _| log_softmax_of(x));
}

#[test]
fn log_softmax_backward() {
    training::check_powers_backward(&gpu::LOG_SOFTMAX_BACKWARD, (true, true), [2e-7, 1e-6]);
}

fn normed<const CENTRED: bool>(x: &[f64], both: &[f64]) -> Vec<f64> {
    let [centre, scale] = statistics(x, CENTRED, 0.01);
    x.iter().zip(both).map(|(x, both)| (x - centre) * scale * both + both).collect()
}

#[test]
fn norms() {
    check_rows(
        [4e-3, 3e-7],
        |x, y, both| gpu::RMS_NORM.with_epsilon(0.01).weight(both.clone()).bias(both).run(x, y),
        normed::<false>,
    );
    check_rows(
        [1e-7, 2e-6],
        |x, y, both| gpu::LAYER_NORM.with_epsilon(0.01).weight(both.clone()).bias(both).run(x, y),
        normed::<true>,
    );
}

fn in_place<T: Float, N>(op: &Normalize<T, N>, x: &[f64]) -> Vec<f64> {
    same_of(on_some(|device| {
        let mut x = device.upload(&Vec::from_iter(x.iter().map(|x| x.cast::<T>())))?;
        op.in_place(&mut x)?;
        Ok(wide(&x.to_vec()?))
    }))
}

#[test]
fn special_rows_give_what_the_default_forms_give() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    for row in [[-inf, 3.0, 3.0], [-inf; 3], [inf, 1.0, 1.0], [1.0, nan, 1.0], [-3e38, -3e38, -inf]]
    {
        assert_same(&in_place(&gpu::SOFTMAX, &row), &in_place(&more::SOFTMAX, &row), "softmax");
        assert_near(
            &in_place(&gpu::LOG_SOFTMAX, &row),
            &in_place(&more::LOG_SOFTMAX, &row),
            [1e-7, 0.0],
        );
    }
    for cols in [3, 768, 5001] {
        assert_eq!(in_place(&gpu::LAYER_NORM, &vec![1000.1; cols]), vec![0.0; cols]);
    }
    assert!(in_place(&gpu::LAYER_NORM, &[1.0, inf, 2.0]).iter().all(|x| x.is_nan()));
}

/// These bits are promised to every later release. The tests above show that they are right.
#[test]
fn golden_values() {
    fn input<T: Element>(len: u64) -> Vec<T> {
        (0..len).map(|at| (((at * at * 7919 + at) % 10_007) as f64 / 601.0 - 8.0).cast()).collect()
    }
    /// Of each of three lengths, the sum of the results' bits.
    fn digest(of: impl Fn(u64) -> Vec<f64>) -> [u64; 3] {
        [7, 1000, 9001]
            .map(|len| of(len).iter().fold(0, |all: u64, x| all.wrapping_add(x.to_bits())))
    }
    fn reduction<T: Element, R: Reduction<T, Out: Element>>(op: &Reduce<T, R>) -> [u64; 3] {
        digest(|len| {
            same_of(on_images(|device| reduced(op, (&device.upload(&input(len))?).into(), &[0])))
        })
    }
    let loss = |len: u64| {
        same_of(on_images(|device| {
            let (mut x, label) = (device.upload(&input::<f32>(len))?, device.upload(&[5])?);
            let call = cross_entropy::gpu::REPRODUCIBLE.of(&label).label_smoothing(0.1);
            let loss = output(device, 1, |loss| call.mean(loss).in_place(&mut x))?;
            Ok(wide(&[loss, x.to_vec()?].concat()))
        }))
    };
    let backward = |len: u64| {
        let y = Vec::from_iter(in_place(&gpu::LOG_SOFTMAX, &input(len)).iter().map(|&y| y as f32));
        same_of(on_images(|device| {
            let mut dy = device.upload(&input::<f32>(len))?;
            gpu::LOG_SOFTMAX_BACKWARD.at(&device.upload(&y)?).in_place(&mut dy)?;
            Ok(wide(&dy.to_vec()?))
        }))
    };
    let got = [
        reduction(&gpu::SUM),
        reduction(&gpu::MEAN),
        reduction(&gpu::VARIANCE),
        reduction(&gpu::LOG_SUM_EXP),
        digest(|len| in_place(&gpu::SOFTMAX, &input(len))),
        digest(|len| in_place(&gpu::LOG_SOFTMAX, &input(len))),
        digest(|len| in_place(&gpu::RMS_NORM, &input(len))),
        digest(|len| in_place(&gpu::LAYER_NORM, &input(len))),
        digest(loss),
        digest(backward),
    ];
    let golden: [[u64; 3]; 10] = [
        [0xc01738a700000000, 0x40455e59c0000000, 0x40a1f01de0000000],
        [0xbfea89e3666983fa, 0x3fa5e1a34719c76b, 0x3fd05361d04b2354],
        [0x403a3fea80000000, 0x4035b72d80000000, 0x4036fe3280000000],
        [0x4017802320000000, 0x402922cc20000000, 0x402dcbdc80000000],
        [0xbb513c515d755653, 0x548b7dc0e39524cf, 0x80eec6166beed202],
        [0x4067eada60000000, 0x9aac8cce60000000, 0xbf16b72b60000000],
        [0x3f39400000000000, 0x99bd400000000000, 0xc1e6a00000000000],
        [0x3f6779d040000000, 0x9998eee2c0000000, 0xffe2546760000000],
        [0x7d884db0c0000000, 0x6e024eda00000000, 0xd66fef89c0000000],
        [0x405affca20000000, 0x24283c6340000000, 0x59c8c9e0a0000000],
    ];
    assert_eq!(got, golden, "{got:#x?}");
}
