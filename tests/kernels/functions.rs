//! The functions that are made of exact operations, against `libm`; fast division; packed integers.

use crate::support::*;
use rand::prelude::*;
use tilefold::math::*;
use tilefold::prelude::{Element, Real};

#[tilefold::kernels]
mod gpu {
    use tilefold::{math::*, prelude::*};

    pub fn all<T: Real>(x: T, y: T) -> [T; 8] {
        [tanh(x), sigmoid(x), erf(x), expm1(x), log1p(x), sin(x), cos(x), pow(x, y)]
    }

    #[kernel(threads = 64, instances(<f32>, <f64>))]
    pub fn functions<T: Real>(x: View<(T, T)>, y: ViewMut<[T; 8]>) {
        for i in block_stride(x.cols()) {
            let (x, power) = x.at([0, i]);
            y.set([0, i], all(x, power));
        }
    }

    #[kernel(threads = 64)]
    pub fn quotients(x: View<(f32, f32)>, y: ViewMut<f32>) {
        for i in block_stride(x.cols()) {
            let (a, b) = x.at([0, i]);
            y.set([0, i], fast_div(a, b));
        }
    }

    #[kernel(threads = 64)]
    pub fn packed(x: View<[u32; 3]>, y: ViewMut<(i32, u32, [u32; 2], [u32; 2])>) {
        let [a, b, sum] = x.at([0, thread_id()]);
        let all = (dot4_i8(a, b, sum as i32), dot4_u8(a, b, sum), unpack_i4(a), unpack_u4(a));
        y.set([0, thread_id()], all);
    }
}

/// The names of [`gpu::all`], and the bounds in ulp that `tilefold::math` states.
const BOUNDS: [(&str, f64); 8] = [
    ("tanh", 2.0),
    ("sigmoid", 2.0),
    ("erf", 1.5),
    ("expm1", 1.5),
    ("log1p", 1.5),
    ("sin", 1.5),
    ("cos", 1.5),
    ("pow", 1.5),
];

fn reference(x: f64, y: f64) -> [f64; 8] {
    let sigmoid = libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs()));
    let (sin, cos) = libm::sincos(x);
    let [tanh, erf, expm1, log1p] = [libm::tanh, libm::erf, libm::expm1, libm::log1p].map(|f| f(x));
    [tanh, sigmoid, erf, expm1, log1p, sin, cos, libm::pow(x, y)]
}

/// `EPSILON`, the smallest normal number and the largest.
fn limits<T>() -> [f64; 3] {
    match size_of::<T>() {
        4 => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
        _ => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
    }
}

/// Each pair of special values; then any sizes, the usual ones, the neighbours of multiples of π/2, and
/// powers that span the whole range.
fn inputs<T: Real>(count: usize) -> Vec<(T, T)> {
    let ([epsilon, smallest, largest], mut random) = (limits::<T>(), random(3));
    let sizes = [0.0, smallest * epsilon, 0.5, 1.0, 2.0, 3.0, 1.0 / epsilon + 1.0, largest];
    let special = [&sizes[..], &[f64::INFINITY, f64::NAN]].concat();
    let special: Vec<f64> = special.iter().flat_map(|&x| [x, -x]).collect();
    let mut pairs: Vec<_> =
        special.iter().flat_map(|&x| special.iter().map(move |&y| (x, y))).collect();
    pairs.extend((0..count).map(|i| {
        let [unit, other]: [f64; 2] = [(); 2].map(|()| random.random_range(-1.0..1.0));
        let x = match i % 6 {
            0 => (unit * largest.ln() * 1.1).exp().copysign(other),
            1 => unit * largest.ln() * 1.2,
            2 => (unit * 33.0).exp().round() * std::f64::consts::FRAC_PI_2,
            3 => 1.0 + unit * other * other / 2.0,
            4 => unit * 7.0,
            _ => unit * 1.5,
        };
        let y = other * 1.2 * largest.ln() / x.abs().ln();
        (x, if x < 0.0 { y.round() } else { y })
    }));
    pairs.into_iter().map(|(x, y)| (x.cast(), y.cast())).collect()
}

/// The greatest error of each function. Zeros, infinities and NaN have to be the very ones.
fn worst<T: Real>(inputs: impl IntoIterator<Item = (T, T)>) -> [(f64, f64, f64); 8] {
    let ([epsilon, smallest, largest], mut worst) = (limits::<T>(), [(0.0, 0.0, 0.0); 8]);
    for (x, y) in inputs {
        let (got, x, y) = (gpu::all(x, y).map(Element::cast::<f64>), x.cast(), y.cast());
        let mut expected = reference(x, y);
        if size_of::<T>() == 8 && x.abs() > 2f64.powi(48) {
            expected[5..7].fill(f64::NAN);
        }
        for ((got, expected), worst) in got.into_iter().zip(expected).zip(&mut worst) {
            let expected =
                if expected.abs() > largest { expected * f64::INFINITY } else { expected };
            let error = if got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan()
            {
                0.0
            } else if (got - expected).is_finite() && got.signum() == expected.signum() {
                (got - expected).abs() / expected.abs().max(smallest) / epsilon
            } else {
                f64::INFINITY
            };
            if error > worst.0 {
                *worst = (error, x, y);
            }
        }
    }
    worst
}

fn assert_within_bounds(worst: [(f64, f64, f64); 8]) {
    for ((name, bound), (error, x, y)) in BOUNDS.into_iter().zip(worst) {
        assert!(error <= bound, "{name} is {error} ulp off at {x:e}, {y:e}");
    }
}

#[test]
fn f32_stays_within_its_bounds() {
    assert_within_bounds(worst::<f32>(inputs(100_000)));
}

#[test]
fn f64_stays_within_its_bounds() {
    assert_within_bounds(worst::<f64>(inputs(100_000)));
}

#[test]
fn every_target_gives_the_host_s_bits() {
    macro_rules! check {
        ($($type:ident)*) => {$(
            let x = inputs::<$type>(600);
            let got = same_on_each(|device| {
                let given = device.upload(&x)?;
                output(device, x.len(), |y| gpu::functions::<$type>::launch(device, 1, &given, y))
            });
            assert_same(&got, &x.iter().map(|&(x, y)| gpu::all(x, y)).collect(), stringify!($type));
        )*};
    }
    check!(f32 f64);
}

#[test]
fn fast_division_stays_within_its_bound() {
    let mut x: Vec<_> = floats(4, 500).into_iter().zip(floats(5, 500)).collect();
    x.extend([(1.0, 0.0), (1.0, -1e-40), (1.0, f32::MAX)]);
    let check = |device: &tilefold::Device| {
        let given = device.upload(&x)?;
        let got = output(device, x.len(), |y| gpu::quotients::launch(device, 1, &given, y))?;
        for (&(a, b), &got) in x.iter().zip(&got).take(500) {
            let exact = f64::from(a) / f64::from(b);
            assert_close(got.into(), exact, 2.0 * f64::from(f32::EPSILON) * exact.abs());
        }
        assert_eq!(got[500..], [f32::INFINITY, f32::NEG_INFINITY, 0.0], "on {device}");
        Ok(())
    };
    on_each(check);
    #[cfg(feature = "emulator")]
    for image in gpu::MODULE.images() {
        use tilefold::runtime::{Approximation, Emulator};
        for way in [Approximation::Above, Approximation::Below] {
            check(&Emulator::new(image.target()).approximation(way).into()).unwrap();
        }
    }
    assert_eq!(fast_div(1.0, 3.0), 1f64 / 3.0);
}

#[test]
fn packed_integers_match_their_parts() {
    let mut random = random(6);
    let mut x: Vec<[u32; 3]> = (0..62).map(|_| random.random()).collect();
    x.extend([[0x8080_8080, 0x8080_8080, i32::MAX as u32], [!0; 3]]);
    let got = same_on_each(|device| {
        let given = device.upload(&x)?;
        output(device, 64, |y| gpu::packed::launch(device, 1, &given, y))
    });
    for ([a, b, sum], got) in x.into_iter().zip(got) {
        let (a, b) = (a.to_le_bytes(), b.to_le_bytes());
        let dot = |widen: fn(u8) -> i64| {
            i64::from(sum) + a.into_iter().zip(b).map(|(a, b)| widen(a) * widen(b)).sum::<i64>()
        };
        let halves = |widen: fn(u8) -> u8| {
            [a.map(|byte| widen(byte % 16)), a.map(|byte| widen(byte / 16))].map(u32::from_le_bytes)
        };
        let signed = halves(|n| if n < 8 { n } else { n.wrapping_sub(16) });
        assert_eq!(
            got,
            (dot(|x| (x as i8).into()) as i32, dot(i64::from) as u32, signed, halves(|n| n))
        );
    }
}
