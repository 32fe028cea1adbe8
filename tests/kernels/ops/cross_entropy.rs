//! Cross-entropy and its gradient.

use super::laid::*;
use super::*;
use tilefold::ops::CrossEntropy;

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100))]
    pub mod gpu {
        pub const FAST: CrossEntropy<bf16>;
        pub const REPRODUCIBLE: Reproducible<CrossEntropy<f32>>;
    }
}

/// The last class, the first, an ignored one, and then any.
pub fn labels([rows, cols]: [usize; 2]) -> Vec<i64> {
    let mut random = random(cols as u64);
    let mut labels: Vec<i64> = (0..rows).map(|_| random.random_range(0..cols as i64)).collect();
    let special = [cols as i64 - 1, 0, -100].into_iter().take(rows - 1);
    labels.iter_mut().rev().zip(special).for_each(|(label, special)| *label = special);
    labels
}

/// The gradient, and then the loss.
fn reference(x: &[f64], label: i64, smoothing: f64) -> Vec<f64> {
    if label == -100 {
        return vec![0.0; x.len() + 1];
    }
    let on_label = |column: usize| if column as i64 == label { 1.0 - smoothing } else { 0.0 };
    let targets = || (0..x.len()).map(|column| on_label(column) + smoothing / x.len() as f64);
    let logs = log_softmax_of(x);
    let loss = targets().zip(&logs).map(|(target, log)| -target * log).sum();
    targets().zip(&logs).map(|(target, log)| log.exp() - target).chain([loss]).collect()
}

fn check<T: Float<Compute = f32>>(op: &CrossEntropy<T>, portable: bool, rounding: f64) {
    for (number, shape @ [_, cols]) in shapes().enumerate() {
        let (x, labels, smoothing) =
            (matrix::<T>(0, shape), labels(shape), [0.0, 0.0, 0.25][number % 3]);
        let run = |on: &Laying| {
            let (mut x, mut gradient, rows) = (on.matrix(&x)?, on.output()?, on.shape[0]);
            let labels = on.device.upload(&labels[..rows])?;
            let (mut losses, mut total) = (on.device.zeros(rows)?, on.device.zeros(1)?);
            let call = || op.of(&labels).label_smoothing(smoothing);
            call().losses(&mut losses).gradient(gradient.get_mut()).run(x.get())?;
            call().sum(&mut total).in_place(x.get_mut())?;
            assert_same(&x.rows()?, &gradient.rows()?, "in place");
            let losses = wide(&losses.to_vec()?);
            assert_eq!(total.to_vec()?, [sum(&losses) as f32]);
            Ok((beside(gradient.rows()?, losses.into_iter().map(|loss| vec![loss])), vec![]))
        };
        for (rows, _) in in_every_layout(shape, portable, run) {
            for ((got, x), &label) in rows.iter().zip(x.chunks(cols)).zip(&labels) {
                let expected = reference(&wide(x), label, smoothing);
                assert_close(got[cols], expected[cols], 5e-7 * (1.0 + expected[cols]));
                for (column, (&got, &expected)) in got[..cols].iter().zip(&expected).enumerate() {
                    let target =
                        smoothing / cols as f64 + f64::from(u8::from(column as i64 == label));
                    assert_close(got, expected, rounding * expected.abs() + 4e-6 * target);
                }
            }
        }
    }
}

#[test]
fn losses_and_gradients() {
    check(&gpu::FAST, false, 4e-3);
}

#[test]
fn reproducible_losses_and_gradients() {
    check(&gpu::REPRODUCIBLE, true, 2e-6);
}

/// The mean, the sum, and the gradient of the mean, for rows of two.
fn totals(x: &[f32], labels: &[i64], smoothing: f64) -> (f32, f32, Vec<f32>) {
    same_on_each(|device| {
        let (mut x, given) = (device.upload(x)?, device.upload(labels)?);
        let call = || gpu::REPRODUCIBLE.of(&given).label_smoothing(smoothing);
        let total =
            output(device, 1, |total| call().sum(total).run(x.tensor(&[labels.len(), 2])?))?;
        let mean = output(device, 1, |mean| {
            call().mean(mean).in_place(x.tensor_mut(&[labels.len(), 2])?)
        })?;
        Ok((mean[0], total[0], x.to_vec()?))
    })
}

#[test]
fn ignored_rows_are_not_smoothed_counted_or_read() {
    let ln_2 = std::f32::consts::LN_2;
    let got = totals(&[1.0, 1.0, f32::NAN, f32::INFINITY], &[0, -100], 0.1);
    assert_eq!((got.0, got.1), (ln_2, ln_2));
    assert_near(&wide(&got.2), &[-0.45, 0.45, 0.0, 0.0], [2e-7, 0.0]);
    assert_same(&totals(&[1.0; 4], &[-100; 2], 0.1), &(f32::NAN, 0.0, vec![0.0; 4]), "all ignored");
    assert_same(&totals(&[], &[], 0.0), &(f32::NAN, 0.0, vec![]), "no rows");
}

#[test]
fn large_and_masked_logits_lose_nothing() {
    let ln_2 = std::f32::consts::LN_2;
    for large in [1e6, 1e9, f32::MIN, f32::MAX] {
        assert_eq!(
            totals(&[large; 4], &[0, 1], 0.0),
            (ln_2, 2.0 * ln_2, vec![-0.25, 0.25, 0.25, -0.25])
        );
    }
    let masked = [f32::NEG_INFINITY, 3.0];
    assert_eq!(totals(&masked, &[1], 0.0), (0.0, 0.0, vec![0.0, 0.0]));
    assert_eq!(totals(&masked, &[0], 0.0), (f32::INFINITY, f32::INFINITY, vec![-1.0, 1.0]));
    assert_eq!(totals(&masked, &[1], 0.5).0, f32::INFINITY);
}

#[test]
fn a_label_that_is_no_class_or_a_row_without_a_softmax_gives_nan() {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    for (row, label) in [
        ([1.0; 2], 2),
        ([1.0; 2], -1),
        ([1.0; 2], 1 << 32),
        ([nan, 1.0], 1),
        ([inf, 1.0], 1),
        ([-inf; 2], 0),
    ] {
        let got = totals(&[row, [0.0; 2]].concat(), &[label, 0], 0.0);
        assert_same(
            &got,
            &(nan, nan, vec![nan, nan, -0.25, 0.25]),
            &format!("{row:?} with {label}"),
        );
    }
}

#[test]
fn the_gradient_takes_its_scales() {
    let got = same_on_each(|device| {
        let (x, labels) = (device.zeros(4)?, device.upload(&[0, 1])?);
        let run = |scales: &[f32]| {
            let scales = device.upload(scales)?;
            let call = gpu::REPRODUCIBLE.of(&labels).gradient_scale(4.0).gradient_scales(&scales);
            output(device, 4, |dx| call.gradient(dx.tensor_mut(&[2, 2])?).run(x.tensor(&[2, 2])?))
        };
        Ok([run(&[3.0])?, run(&[1.0, 5.0])?])
    });
    assert_eq!(got, [[-6.0, 6.0, 6.0, -6.0], [-2.0, 2.0, 10.0, -10.0]]);
}

#[test]
fn a_call_that_makes_no_sense_is_refused() -> Outcome {
    let device = Device::sim(Target::Sm90).strict();
    let (x, labels, mut two) = (device.zeros(4)?, device.zeros(2)?, device.zeros(2)?);
    let (call, rows) = (|| gpu::REPRODUCIBLE.of(&labels), x.tensor(&[2, 2])?);
    assert_refused(call().run(rows.clone()), "ask for `losses`");
    assert_refused(call().mean(&mut two).run(rows.clone()), "has one element");
    assert_refused(call().losses(&mut two).run(x.tensor(&[4, 1])?), "the labels has the shape [2]");
    assert_refused(call().label_smoothing(1.5).losses(&mut two).run(rows), "from 0 to 1");
    let none = device.zeros(0)?;
    assert_refused(call().losses(&mut two).run(none.tensor(&[2, 0])?), "no classes");
    Ok(())
}
