//! Device maths against its stated bounds, and conversions.

use crate::support::*;
use rand::prelude::*;
use tilefold::prelude::*;
use tilefold::runtime::Instance;

#[tilefold::kernels(listings)]
pub mod gpu {
    use tilefold::prelude::*;

    #[kernel(threads = 64, instances(<f32>, <f64>))]
    pub fn functions<T: Real>(x: View<T>, y: ViewMut<[T; 8]>) {
        for i in block_stride(x.cols()) {
            let x = x.at([i]);
            y.set(
                [i],
                [
                    exp(x),
                    exp2(x),
                    ln(x),
                    rsqrt(x),
                    sqrt(x),
                    fma(x, x, -T::ONE),
                    round_even(x),
                    x * x - T::ONE,
                ],
            );
        }
    }

    /// LLVM would make minima and maxima of these.
    pub fn with_zero<T: Real>(x: T) -> [T; 4] {
        let or_zero = |is_kept: bool| if is_kept { x } else { T::ZERO };
        let zero = T::ZERO;
        [or_zero(x < zero), or_zero(x > zero), or_zero(x >= zero), or_zero(x <= zero)]
    }

    #[kernel(threads = 64, instances(<f32>, <f64>))]
    pub fn clamps<T: Real>(x: View<T>, y: ViewMut<[T; 4]>) {
        for i in block_stride(x.cols()) {
            y.set([i], with_zero(x.at([i])));
        }
    }

    #[kernel(threads = 64)]
    pub fn casts(x: View<f64>, y: ViewMut<(f16, bf16, i8, u32)>) {
        for i in block_stride(x.cols()) {
            let x = x.at([i]);
            y.set([i], (x.cast(), x.cast(), x.cast(), (x as f32).cast()));
        }
    }
}

fn inputs(smallest: f64, range: f64) -> Vec<f64> {
    let mut random = random(10);
    let mut x = vec![
        0.0,
        -0.0,
        1.0,
        -1.0,
        2.5,
        3.5,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
        1e5,
        -1e5,
        smallest,
    ];
    x.extend((0..600).map(|i| random.random_range(-1.0..1.0) * [range, 2.0, 1e-3][i % 3]));
    x.extend((0..300).map(|_| (random.random_range(-1.0..1.0) * range).exp()));
    x.extend((0..100).map(|_| 1.0 + random.random_range(-1e-3..1e-3)));
    x
}

/// Emulators whose approximate instructions err as far as the manuals allow, either way.
fn at_their_worst() -> Vec<tilefold::Device> {
    #[cfg(not(feature = "emulator"))]
    return Vec::new();
    #[cfg(feature = "emulator")]
    {
        use tilefold::runtime::{Approximation, Emulator};
        let targets = gpu::MODULE.images().iter().map(|image| image.target());
        let ways = [Approximation::Above, Approximation::Below];
        targets
            .flat_map(|target| ways.map(|way| Emulator::new(target).approximation(way).into()))
            .collect()
    }
}

/// An allowed error.
#[derive(Clone, Copy)]
enum Bound {
    Ulps(f64),
    Absolute(f64),
}

/// `bound` gives one for each of the four approximate functions.
fn check<T: Real>(
    x: &[f64],
    ulp: f64,
    smallest: f64,
    exact: fn(T) -> [T; 4],
    bound: fn(f64) -> [Bound; 4],
) where
    gpu::functions<T>: Instance,
{
    let x: Vec<T> = x.iter().map(|x| x.cast()).collect();
    let run = |device: &tilefold::Device| {
        output(device, x.len(), |y| gpu::functions::<T>::launch(device, 1, &device.upload(&x)?, y))
    };
    let mut all: Vec<_> = on_each(run).into_iter().map(|(_, results)| results).collect();
    all.extend(at_their_worst().iter().map(|device| run(device).unwrap()));
    for results in all {
        for (&narrow, got) in x.iter().zip(results) {
            assert_same(&got[4..], &exact(narrow)[..], "the exact functions");
            let x: f64 = narrow.cast();
            for ((got, expected), bound) in
                got.into_iter().zip([x.exp(), x.exp2(), x.ln(), 1.0 / x.sqrt()]).zip(bound(x))
            {
                let expected = if expected.cast::<T>().cast::<f64>().is_infinite() {
                    expected * f64::INFINITY
                } else {
                    expected
                };
                let tolerance = match bound {
                    _ if !expected.is_finite() => 0.0,
                    // The bound of `exp` grows with x, and is infinite where the result is zero.
                    Bound::Ulps(ulps) => ulps.min(1e6) * ulp * expected.abs() + smallest,
                    Bound::Absolute(error) => error,
                };
                assert_close(got.cast(), expected, tolerance);
            }
        }
    }
}

#[test]
fn f32_functions_stay_within_their_bounds() {
    let smallest = f32::MIN_POSITIVE.into();
    let bound = |x: f64| {
        let ln = if (0.5..=2.0).contains(&x) {
            Bound::Absolute(2f64.powi(-21))
        } else {
            Bound::Ulps(5.0)
        };
        [Bound::Ulps(3.0 + 1.5 * x.abs()), Bound::Ulps(3.0), ln, Bound::Ulps(3.0)]
    };
    check::<f32>(
        &inputs(smallest, 87.0),
        f32::EPSILON.into(),
        smallest,
        |x| [x.sqrt(), x.mul_add(x, -1.0), x.round_ties_even(), x * x - 1.0],
        bound,
    );
}

#[test]
#[cfg(feature = "emulator")]
fn those_bounds_meet_results_that_do_differ() {
    let exp2_of_3 = |device: &tilefold::Device| {
        output(device, 1, |y| gpu::functions::<f32>::launch(device, 1, &device.upload(&[3.3])?, y))
            .unwrap()[0][1]
    };
    for ways in at_their_worst().chunks(2) {
        assert!(exp2_of_3(&ways[0]) > exp2_of_3(&ways[1]), "on {}", ways[0]);
    }
}

#[test]
fn f64_functions_stay_within_their_bounds() {
    check::<f64>(
        &inputs(1e-310, 740.0),
        f64::EPSILON,
        5e-324,
        |x| [x.sqrt(), x.mul_add(x, -1.0), x.round_ties_even(), x * x - 1.0],
        |_| [Bound::Ulps(2.0); 4],
    );
}

#[test]
fn a_chosen_zero_keeps_its_sign() {
    fn check<T: Real + std::fmt::Debug>()
    where
        gpu::clamps<T>: Instance,
    {
        let x = [0.0, -0.0, 1.0, -1.0, f64::NAN].map(|x| x.cast::<T>());
        let got = same_on_each(|device| {
            output(device, 5, |y| gpu::clamps::<T>::launch(device, 1, &device.upload(&x)?, y))
        });
        assert_same(&got[..], &x.map(gpu::with_zero), "the host");
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn casts_round_once_and_saturate() {
    // Just above a tie of f16 and of bf16. Rounding to f32 first would land on the tie, and go down.
    let x = [1.0 + 2f64.powi(-11) + 1e-12, 1.0 + 2f64.powi(-8) + 1e-12, -200.7, 1e300, f64::NAN];
    let got = same_on_each(|device| {
        output(device, 5, |y| gpu::casts::launch(device, 1, &device.upload(&x)?, y))
    });
    let got: Vec<_> = got
        .iter()
        .map(|&(half, brain, small, word): &(f16, bf16, i8, u32)| {
            (half.to_f32(), brain.to_f32(), small, word)
        })
        .collect();
    let expected = [
        (1.0 + 2f32.powi(-10), 1.0, 1, 1),
        (1.0 + 2f32.powi(-8), 1.0 + 2f32.powi(-7), 1, 1),
        (-200.75, -201.0, -128, 0),
        (f32::INFINITY, f32::INFINITY, 127, u32::MAX),
        (f32::NAN, f32::NAN, 0, 0),
    ];
    assert_same(&got[..], &expected, "casts");
}

#[test]
fn a_large_integer_rounds_once() {
    // Just above a tie of bf16, by less than an `f64` can tell.
    let (x, above) = ((1u64 << 60) + (1 << 52) + 1, 2f32.powi(60) + 2f32.powi(53));
    assert_eq!(x.cast::<bf16>().to_f32(), above);
    assert_eq!((-(x as i64)).cast::<bf16>().to_f32(), -above);
    assert_eq!((x - 1).cast::<bf16>().to_f32(), 2f32.powi(60));
    assert_eq!(
        [u64::MAX.cast(), i64::MIN.cast()].map(bf16::to_f32),
        [2f32.powi(64), -2f32.powi(63)]
    );
}
