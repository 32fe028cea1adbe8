//! The gradients of softmax and the norms, and the norms after a residual.

use super::laid::*;
use super::*;
use tilefold::ops::{AddNorm, NormBackwardCall, SoftmaxGradient};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942))]
    mod gpu {
        pub const SOFTMAX: SoftmaxBackward<f32>;
        pub const LOG_SOFTMAX: LogSoftmaxBackward<f16>;
        pub const RMS_NORM: RmsNormBackward<bf16>;
        pub const LAYER_NORM: LayerNormBackward<f32>;
        pub const ADD_RMS_NORM: AddRmsNorm<bf16>;
        pub const ADD_LAYER_NORM: AddLayerNorm<f32>;
    }
}

pub fn check_powers_backward<T: Float, N>(
    op: &SoftmaxGradient<T, N>,
    (is_log, portable): (bool, bool),
    tolerance: [f64; 2],
) {
    for shape @ [_, cols] in shapes() {
        let logs =
            matrix::<f64>(0, shape).chunks(cols).flat_map(log_softmax_of).collect::<Vec<_>>();
        let y: Vec<T> = logs.iter().map(|&y| if is_log { y } else { y.exp() }.cast()).collect();
        let dy = matrix::<T>(1, shape);
        let run = |on: &Laying| {
            let (y, mut dy, mut dx) = (on.matrix(&y)?, on.matrix(&dy)?, on.output()?);
            op.at(y.get()).run(dy.get(), dx.get_mut())?;
            if cols < 3000 {
                op.at(y.get()).in_place(dy.get_mut())?;
                assert_same(&dy.rows()?, &dx.rows()?, "in place");
            }
            Ok((dx.rows()?, vec![]))
        };
        for (rows, _) in in_every_layout(shape, portable, run) {
            for ((got, y), dy) in rows.iter().zip(y.chunks(cols)).zip(dy.chunks(cols)) {
                let (y, dy) = (wide(y), wide(dy));
                let (total, dot) = (sum(&dy), y.iter().zip(&dy).map(|(y, dy)| y * dy).sum::<f64>());
                for ((&got, y), dy) in got.iter().zip(y).zip(dy) {
                    let (expected, size) = match is_log {
                        true => (dy - y.exp() * total, dy.abs() + y.exp() * (cols as f64)),
                        false => (y * (dy - dot), y * 8.0),
                    };
                    assert_close(
                        got,
                        expected,
                        tolerance[0] * expected.abs() + tolerance[1] * size,
                    );
                }
            }
        }
    }
}

#[test]
fn softmax_backward() {
    check_powers_backward(&gpu::SOFTMAX, (false, true), [2e-7, 3e-7]);
}

#[test]
fn log_softmax_backward() {
    check_powers_backward(&gpu::LOG_SOFTMAX, (true, false), [5e-4, 1e-5]);
}

type SetUp<T> =
    for<'a> fn(Tensor<'a, T>, Tensor<'a, f32>, Tensor<'a, f32>) -> NormBackwardCall<'a, T>;

fn check_norm_backward<T: Float<Compute = f32>>(set_up: SetUp<T>, centred: bool, rounding: f64) {
    // This has more rows than strips, which is slow on the simulator.
    let tall = cfg!(feature = "emulator").then_some([270, 2056]);
    for shape @ [_, cols] in shapes().chain([[1025, 24]]).chain(tall) {
        let (x, dy, weight) =
            (matrix::<T>(0, shape), matrix::<T>(1, shape), matrix::<T>(2, [1, cols]));
        let saved: Vec<[f32; 2]> =
            x.chunks(cols).map(|x| statistics(&wide(x), centred, 0.01).map(|x| x as f32)).collect();
        let run = |on: &Laying| {
            let (device, rows) = (on.device, on.shape[0]);
            let of = |which: usize| {
                device.upload(&Vec::from_iter(saved[..rows].iter().map(|both| both[which])))
            };
            let (x, mut dy, mut dx) = (on.matrix(&x)?, on.matrix(&dy)?, on.output()?);
            let (mean, rstd, weight) = (of(0)?, of(1)?, device.upload(&weight)?);
            let (mut dw, mut db) = (device.zeros(cols)?, device.zeros(cols)?);
            let call = || set_up(x.get(), (&mean).into(), (&rstd).into()).weight(&weight);
            let with_sums = call().weight_gradient(&mut dw);
            if centred { with_sums.bias_gradient(&mut db) } else { with_sums }
                .run(dy.get(), dx.get_mut())?;
            if rows * cols < 9000 {
                call().in_place(dy.get_mut())?;
                assert_same(&dy.rows()?, &dx.rows()?, "in place");
            }
            Ok((dx.rows()?, wide(&[dw.to_vec()?, db.to_vec()?].concat())))
        };
        let (rows, sums) = &in_every_layout(shape, true, run)[0];
        let (mut expected_sums, weight) = (vec![0.0; 2 * cols], wide(&weight));
        for (row, got) in rows.iter().enumerate() {
            let [x, dy] = [&x, &dy].map(|all| wide(&all[row * cols..][..cols]));
            let [centre, scale] = saved[row].map(f64::from);
            let normed: Vec<f64> = x.iter().map(|x| (x - centre) * scale).collect();
            let pulls: Vec<f64> = dy.iter().zip(&weight).map(|(dy, weight)| dy * weight).collect();
            let along = mean(&Vec::from_iter(pulls.iter().zip(&normed).map(|(a, b)| a * b)));
            let offset = if centred { mean(&pulls) } else { 0.0 };
            for column in 0..cols {
                let expected = scale * (pulls[column] - offset - normed[column] * along);
                let size = scale * (pulls[column].abs() + 10.0 * normed[column].abs() + 10.0);
                assert_close(got[column], expected, rounding * expected.abs() + 1e-6 * size);
                expected_sums[column] += dy[column] * normed[column];
                expected_sums[cols + column] += if centred { dy[column] } else { 0.0 };
            }
        }
        assert_near(sums, &expected_sums, [rounding, 2e-6]);
    }
}

#[test]
fn rms_norm_backward() {
    check_norm_backward(|x, _, rstd| gpu::RMS_NORM.at(x, rstd), false, 4e-3);
}

#[test]
fn layer_norm_backward() {
    check_norm_backward(|x, mean, rstd| gpu::LAYER_NORM.at(x, mean, rstd), true, 1e-7);
}

#[test]
fn a_layer_norm_of_one_element_has_no_gradient_and_no_rows_have_zero_sums() {
    let got = same_on_each(|device| {
        let (x, rstd) = (device.upload(&[5.0, 7.0])?, device.upload(&[316.2; 2])?);
        let (mut dy, mut dw) = (device.upload(&[0.3, -1.7])?, device.upload(&[9.0; 3])?);
        gpu::LAYER_NORM.at(x.tensor(&[2, 1])?, &x, &rstd).in_place(dy.tensor_mut(&[2, 1])?)?;
        let (none, mut no_dy) = (device.zeros(0)?, device.zeros(0)?);
        let of_no_rows = gpu::LAYER_NORM.at(none.tensor(&[0, 3])?, &none, &none);
        of_no_rows.weight_gradient(&mut dw).in_place(no_dy.tensor_mut(&[0, 3])?)?;
        Ok([dy.to_vec()?, dw.to_vec()?].concat())
    });
    assert_eq!(got, [0.0; 5]);
}

fn check_add_norm<T: Float<Compute = f32>, N>(op: &AddNorm<T, N>, centred: bool, rounding: f64) {
    for shape @ [_, cols] in shapes() {
        let (x, residual, both) =
            (matrix::<T>(0, shape), matrix::<T>(1, shape), matrix::<T>(2, [1, cols]));
        let run = |on: &Laying| {
            let (mut x, mut residual) = (on.matrix(&x)?, on.matrix(&residual)?);
            let (mut y, mut total, both) = (on.output()?, on.output()?, on.device.upload(&both)?);
            let (mut means, mut rstds) =
                (on.device.zeros(on.shape[0])?, on.device.zeros(on.shape[0])?);
            let call = || {
                let call = op.with_epsilon(0.01).weight(&both);
                if centred { call.bias(&both) } else { call }
            };
            let saving = call().save_mean(&mut means).save_rstd(&mut rstds);
            saving.run(x.get(), residual.get(), y.get_mut(), total.get_mut())?;
            call().in_place(x.get_mut(), residual.get_mut())?;
            let rows = beside(y.rows()?, total.rows()?);
            assert_same(&beside(x.rows()?, residual.rows()?), &rows, "in place");
            let saved = means.to_vec()?.into_iter().zip(rstds.to_vec()?);
            Ok((beside(rows, saved.map(|(mean, rstd)| wide(&[mean, rstd]))), vec![]))
        };
        for (row, got) in in_every_layout(shape, true, run)[0].0.iter().enumerate() {
            let [x, residual] = [&x, &residual].map(|all| wide(&all[row * cols..][..cols]));
            let total =
                wide(&Vec::from_iter(x.iter().zip(residual).map(|(a, b)| (a + b).cast::<T>())));
            assert_eq!(got[cols..2 * cols], total);
            let [centre, scale] = statistics(&total, centred, 0.01);
            assert_close(got[2 * cols], centre, 4e-6);
            assert_close(got[2 * cols + 1], scale, 1e-6 * scale);
            let of = |(x, both): (&f64, f64)| {
                ((x - centre) * scale + f64::from(u8::from(centred))) * both
            };
            let expected = Vec::from_iter(total.iter().zip(wide(&both)).map(of));
            assert_near(&got[..cols], &expected, [rounding, 2e-6]);
        }
    }
}

#[test]
fn add_and_rms_norm() {
    check_add_norm(&gpu::ADD_RMS_NORM, false, 4e-3);
}

#[test]
fn add_and_layer_norm() {
    check_add_norm(&gpu::ADD_LAYER_NORM, true, 1e-7);
}

#[test]
fn the_default_norms_save_their_statistics() {
    for shape @ [rows, cols] in shapes() {
        let x = matrix::<bf16>(0, shape);
        let got = same_of(on_images(|device| {
            let (mut x, mut means, mut rstds) =
                (device.upload(&x)?, device.zeros(rows)?, device.zeros(rows)?);
            let norm = everywhere::LAYER_NORM.with_epsilon(0.01);
            norm.save_mean(&mut means).save_rstd(&mut rstds).in_place(x.tensor_mut(&shape)?)?;
            Ok([means.to_vec()?, rstds.to_vec()?])
        }));
        for (row, x) in x.chunks(cols).enumerate() {
            let [centre, scale] = statistics(&wide(x), true, 0.01);
            assert_close(got[0][row].into(), centre, 4e-6);
            assert_close(got[1][row].into(), scale, 1e-6 * scale);
        }
    }
}

#[test]
fn tensors_that_do_not_fit_are_refused() -> Outcome {
    let device = Device::sim(Target::Sm90).strict();
    let (x, short, mut y) = (device.zeros(8)?, device.zeros(3)?, device.zeros(8)?);
    let (rows, two) = (x.tensor(&[2, 4])?, device.zeros(2)?);
    let mut gradient =
        |y_given: Tensor<f32>| gpu::SOFTMAX.at(y_given).run(rows.clone(), y.tensor_mut(&[2, 4])?);
    assert_refused(gradient((&x).into()), "`y` has the shape [8], but this call needs [2, 4]");
    assert_refused(gradient(rows.clone().strided(0, &[2, 4], &[1, 2])?), "must be contiguous");
    let norm = |rstd| gpu::LAYER_NORM.at(rows.clone(), &two, rstd);
    assert_refused(norm(&short).in_place(y.tensor_mut(&[2, 4])?), "`rstd` has the shape [3]");
    let weighted = norm(&two).weight(&short).in_place(y.tensor_mut(&[2, 4])?);
    assert_refused(weighted, "the weight must be a contiguous vector of 4");
    let (mut a, mut b, bias) = (device.zeros(4)?, device.zeros(4)?, device.zeros(4)?);
    let add = gpu::ADD_RMS_NORM.with_epsilon(0.1).bias(&bias).in_place(&mut a, &mut b);
    assert_refused(add, "add_rms_norm takes none");
    assert_refused(gpu::ADD_RMS_NORM.with_epsilon(-1.0).in_place(&mut a, &mut b), "epsilon");
    Ok(())
}
