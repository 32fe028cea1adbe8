//! Softmax and the norms.

use super::laid::wide;
use super::*;
use tilefold::TensorMut;

/// Checks rows of each length in `ends`, and of some more, out of place from any strides and in place.
fn check_rows<T: Float>(
    ends: &[usize],
    tolerance: f64,
    exact: bool,
    run: impl Fn(Tensor<T>, TensorMut<T>, Tensor<T>) -> Outcome,
    reference: fn(&[f64], &[f64]) -> Vec<f64>,
) {
    for cols in ends.iter().flat_map(|&end| [end, end + 1, end + 8]).chain([1]) {
        let shape = if cols < 1000 { [2, 3, cols] } else { [1, 1, cols] };
        let (x, weight) = (values::<T>(&shape), values::<T>(&[cols]));
        let placed = if cols % 2 == 0 {
            Placed::dense(&shape)
        } else {
            Placed::scattered(&shape, &mut random(cols as u64))
        };
        let memory = placed.memory(&x);
        let launch = |device: &Device| {
            let (memory, weight) = (device.upload(&memory)?, device.upload(&weight)?);
            output(device, x.len(), |y| {
                run(placed.of(&memory)?, y.tensor_mut(&shape)?, (&weight).into())
            })
        };
        let expected: Vec<f64> =
            x.chunks(cols).flat_map(|row| reference(&wide(row), &wide(&weight))).collect();
        let results = if exact {
            vec![same_for(4 * cols, launch)]
        } else {
            let all = if cols < 5000 { on_each(launch) } else { on_images(launch) };
            all.into_iter().map(|(_, got)| got).collect()
        };
        for (got, expected) in results.iter().flat_map(|got| wide(got).into_iter().zip(&expected)) {
            assert_close(
                got,
                *expected,
                tolerance * (expected.abs() + if exact { 1e-3 } else { 0.0 }),
            );
        }
    }
}

/// The lanes of a row double; it gets a second segment; a wide block takes it; blocks share it; and
/// there are too many for small ones, and for wide ones.
const ENDS: [usize; 8] = [32, 64, 1024, 2048, 4096, 16_384, 1 << 18, 1 << 20];

fn log_softmax(x: &[f64]) -> Vec<f64> {
    let total = x.iter().map(|x| x.exp()).sum::<f64>().ln();
    x.iter().map(|x| x - total).collect()
}

#[test]
fn softmax() {
    check_rows::<f32>(
        &ENDS,
        2e-5,
        false,
        |x, y, _| more::SOFTMAX.run(x, y),
        |x, _| log_softmax(x).iter().map(|x| x.exp()).collect(),
    );
}

#[test]
fn log_softmax_in_double() {
    check_rows::<f64>(
        &ENDS.map(|end| end / 2)[..7],
        1e-10,
        true,
        |x, y, _| more::LOG_SOFTMAX.run(x, y),
        |x, _| log_softmax(x),
    );
}

#[test]
fn rms_norm() {
    check_rows::<f16>(
        &ENDS[..6],
        1e-3,
        true,
        |x, y, weight| more::RMS_NORM.with_epsilon(0.5).weight(weight).run(x, y),
        |x, weight| {
            let scale = (variance(x) + mean(x).powi(2) + 0.5).sqrt();
            x.iter().zip(weight).map(|(x, weight)| x / scale * weight).collect()
        },
    );
}

#[test]
fn layer_norm() {
    check_rows::<bf16>(
        &ENDS,
        8e-3,
        true,
        |x, y, both| {
            everywhere::LAYER_NORM.with_epsilon(1e-5).weight(both.clone()).bias(both).run(x, y)
        },
        |x, both| {
            let (centre, scale) = (mean(x), (variance(x) + 1e-5).sqrt());
            x.iter().zip(both).map(|(x, both)| (x - centre) / scale * both + both).collect()
        },
    );
}

#[test]
fn softmax_in_place_treats_infinities_as_pytorch_does() {
    for cols in [5, 33_000] {
        let mut x = vec![f32::NEG_INFINITY; 4 * cols];
        (x[1], x[cols - 1], x[2 * cols], x[2 * cols + 1], x[3 * cols], x[3 * cols + 1]) =
            (3.0, 3.0, f32::INFINITY, 1.0, f32::NAN, 1.0);
        let got = same_on_each(|device| {
            let mut x = device.upload(&x)?;
            more::SOFTMAX.in_place(x.tensor_mut(&[4, cols])?)?;
            x.to_vec()
        });
        assert_eq!(
            got[..cols],
            x[..cols].iter().map(|&x| if x == 3.0 { 0.5 } else { 0.0 }).collect::<Vec<_>>()
        );
        assert!(got[cols..].iter().all(|x| x.is_nan()));
    }
}

#[test]
fn softmax_takes_rows_of_the_lowest_number_as_masks_leave_them() {
    for cols in [4, 8192] {
        let x = [vec![f32::MIN; cols], vec![f32::MIN; cols - 1], vec![f32::MAX]].concat();
        let got = same_on_each(|device| {
            let mut x = device.upload(&x)?;
            more::SOFTMAX.in_place(x.tensor_mut(&[2, cols])?)?;
            x.to_vec()
        });
        assert_eq!(got, [vec![1.0 / cols as f32; cols], vec![0.0; cols - 1], vec![1.0]].concat());
    }
}

#[test]
fn a_layer_norm_of_a_constant_row_is_zero_and_a_nan_reaches_its_whole_row() {
    for cols in [3, 768, 2048, 5000] {
        let constants = [bf16::from_f32(1000.1), bf16::MIN, bf16::ONE, bf16::ONE];
        let mut x = constants.map(|value| vec![value; cols]).concat();
        (x[3 * cols - 1], x[3 * cols + 1]) = (bf16::from_bits(0xffff), bf16::INFINITY);
        let got = same_on_each(|device| {
            let mut x = device.upload(&x)?;
            everywhere::LAYER_NORM.in_place(x.tensor_mut(&[4, cols])?)?;
            x.to_vec()
        });
        assert!(got[..2 * cols].iter().all(|&x| x == bf16::ZERO), "rows of {cols}");
        assert!(got[2 * cols..].iter().all(|x| x.is_nan()), "rows of {cols}");
    }
}

#[test]
fn a_missing_weight_is_ones_and_a_missing_bias_zeros() {
    for cols in [7, 2048, 3072] {
        let (x, given): (Vec<f16>, Vec<f16>) = (values(&[cols]), values(&[cols, 1]));
        same_on_each(|device| {
            let (x, given) = (device.upload(&x)?, device.upload(&given)?);
            let ones = device.upload(&vec![f16::ONE; cols])?;
            let zeros = device.upload(&vec![f16::NEG_ZERO; cols])?;
            let norm = || more::RMS_NORM.with_epsilon(1e-5);
            let run =
                |norm: tilefold::ops::NormCall<f16>| output(device, cols, |y| norm.run(&x, y));
            let got = [run(norm())?, run(norm().weight(&given))?, run(norm().bias(&given))?];
            let whole = |weight, bias| run(norm().weight(weight).bias(bias));
            let expected = [whole(&ones, &zeros)?, whole(&given, &zeros)?, whole(&ones, &given)?];
            assert_same(&got, &expected, &format!("rows of {cols}"));
            Ok(got)
        });
    }
}
