//! The reproducible functions and sum, in kernels as users write them.

use crate::support::*;
use rand::prelude::*;
use tilefold::prelude::*;
use tilefold::reproducible::{self, ReproducibleSum};
use tilefold::runtime::Instance;

#[tilefold::kernels]
mod gpu {
    use tilefold::prelude::*;
    use tilefold::reduce::{Auto, CrossWarpPolicy, Linear};
    use tilefold::reproducible::{self, BinnedSum, ReproducibleSum};

    #[kernel(threads = 64, instances(<f32>, <f64>))]
    pub fn functions<T: Real>(x: View<T>, y: ViewMut<[T; 4]>) {
        for i in block_stride(x.cols()) {
            let x = x.at([i]);
            y.set(
                [i],
                [
                    reproducible::exp(x),
                    reproducible::ln(x),
                    reproducible::rsqrt(x),
                    reproducible::tanh(x),
                ],
            );
        }
    }

    pub type Shape = Reduce2dShape<S<1, 4>, S<1, 512>, S<1, 128>, S<1, 2>>;

    #[kernel(threads = Shape::THREADS, instances(<f32, Auto>, <f32, Linear>, <f64, Auto>))]
    pub fn sums<T: Real, Policy: CrossWarpPolicy>(
        x: View<T>,
        y: ViewMut<T>,
        mut scratch: Scratch<Reduce2dProblem<T, T, Shape>, BinnedSum<T>>,
    ) {
        let own = BlockReduce2d::<Reduce2dProblem<T, T, Shape>>::run(
            &x.load([block_id(), 0]),
            NoInit,
            ReproducibleSum,
        );
        let in_warp = BlockReduce2dSync::run(own, ReproducibleSum);
        y.store(
            &BlockReduce2dCrossWarpSync::<_, Policy>::run(in_warp, &mut scratch, ReproducibleSum),
            [block_id()],
        );
    }
}

fn functions<T: Real>(x: T) -> [T; 4] {
    [reproducible::exp(x), reproducible::ln(x), reproducible::rsqrt(x), reproducible::tanh(x)]
}

/// Numbers of every exponent, of the range of `exp`, and near 0 and 1.
fn inputs<T: Real>(count: usize, range: f64) -> Vec<T> {
    let mut random = random(3);
    let mut x = vec![0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    x.extend((0..count).map(|at| {
        let unit: f64 = random.random_range(-1.0..1.0);
        [(unit * range).exp(), unit * range, unit * 3.0, 1.0 + unit / 3.0][at % 4]
    }));
    x.iter().map(|x| x.cast()).collect()
}

fn devices_agree_with_the_host<T: Real + std::fmt::Debug>(range: f64)
where
    gpu::functions<T>: Instance,
{
    let x = inputs::<T>(1000, range);
    let got = same_on_each(|device| {
        output(device, x.len(), |y| gpu::functions::<T>::launch(device, 1, &device.upload(&x)?, y))
    });
    assert_same(&got, &x.into_iter().map(functions).collect(), "the functions");
}

#[test]
fn the_functions_have_the_same_bits_everywhere() {
    devices_agree_with_the_host::<f32>(105.0);
    devices_agree_with_the_host::<f64>(750.0);
}

/// The greatest errors, in `ulp`s of the result or of the `least` normal number. `tanh` is that of
/// `tilefold::math`, and tested with it.
fn worst_errors<T: Real>(x: impl IntoIterator<Item = T>, ulp: f64, least: f64) -> [f64; 3] {
    let mut worst = [0.0; 3];
    for narrow in x {
        let x: f64 = narrow.cast();
        let expected = [x.exp(), x.ln(), 1.0 / x.sqrt()];
        for ((got, expected), worst) in functions(narrow).into_iter().zip(expected).zip(&mut worst)
        {
            let (got, rounded) = (got.cast::<f64>(), expected.cast::<T>().cast::<f64>());
            if got.is_finite() && rounded.is_finite() {
                *worst = ((got - expected).abs() / expected.abs().max(least) / ulp).max(*worst);
            } else {
                assert_same(&got, &rounded, &format!("at {x:e}"));
            }
        }
    }
    worst
}

#[test]
fn the_functions_stay_within_their_bounds() {
    let spread = (0..u32::MAX).step_by(40_009).map(f32::from_bits);
    let single = worst_errors(
        spread.chain(inputs(50_000, 105.0)),
        f32::EPSILON.into(),
        f32::MIN_POSITIVE.into(),
    );
    let double = worst_errors(inputs::<f64>(50_000, 750.0), f64::EPSILON, f64::MIN_POSITIVE);
    for (worst, bounds) in [(single, [1.0, 1.0, 1.0]), (double, [2.0, 2.0, 1.0])] {
        assert!(
            worst.iter().zip(bounds).all(|(&worst, bound)| worst <= bound),
            "{single:?} {double:?}"
        );
    }
}

/// These bits are promised to every later release.
#[test]
fn golden_values() {
    fn digest<T: Real>() -> [u64; 4] {
        let all = (1..2000).map(|at| functions::<T>((f64::from(at * at) / 50_021.0).cast()));
        all.fold([0; 4], |sums, got| {
            std::array::from_fn(|at| sums[at].wrapping_add(got[at].cast::<f64>().to_bits()))
        })
    }
    let got = [digest::<f32>(), digest::<f64>()];
    let golden = [
        [0xff69cf76a0000000, 0x54535902a0000000, 0x656c77cdc0000000, 0x17dea96260000000],
        [0xff69ceee3127b48c, 0x545358f9ab74e5fc, 0x656c77ce3a8b7e8a, 0x17dea962dc463b66],
    ];
    assert_eq!(got, golden, "{got:#x?}");
}

/// The sum in a random tree over a random order.
fn in_any_order<T: Real>(x: &[T], random: &mut SmallRng) -> T {
    let mut parts: Vec<_> = x.iter().map(|&x| ReproducibleSum.lift(x)).collect();
    while parts.len() > 1 {
        let one = parts.swap_remove(random.random_range(0..parts.len()));
        let other = random.random_range(0..parts.len());
        parts[other] = ReduceOp::<T>::combine(&ReproducibleSum, one, parts[other]);
    }
    ReduceOp::<T>::finish(&ReproducibleSum, parts[0])
}

/// Rows of integers of `digits` bits times powers of two, which an `i128` adds exactly. Their exponents
/// start anywhere from the least, `lowest`, and lie up to 60 apart.
fn check_sums<T: Real + std::fmt::Debug, Policy: tilefold::reduce::CrossWarpPolicy>(
    digits: i32,
    lowest: i32,
    grid: i32,
) where
    gpu::sums<T, Policy>: Instance,
{
    let (mut random, mut all, mut expected) = (random(9), Vec::new(), Vec::new());
    let scaled = |x: i128, by: i32| x as f64 * 2f64.powi(by / 2) * 2f64.powi(by - by / 2);
    for row in 0..60 {
        let spread = *[0, 5, 30, 60].choose(&mut random).unwrap();
        let highest = -lowest - 2 * digits - spread;
        let unit = [lowest, highest, random.random_range(lowest..highest)][row.min(2)];
        let mut whole: Vec<i128> = (0..500)
            .map(|_| {
                random.random_range(1 - (1 << digits)..1i128 << digits)
                    << random.random_range(0..=spread)
            })
            .collect();
        if row % 2 == 1 {
            (0..245).for_each(|at| whole[at] = -whole[499 - at]);
        }
        let x: Vec<T> = whole.iter().map(|&x| scaled(x, unit).cast()).collect();
        let (got, exact) = (in_any_order(&x, &mut random), scaled(whole.iter().sum(), unit));
        assert_same(&in_any_order(&x, &mut random), &got, "another order");
        let largest = scaled(whole.iter().map(|x| x.abs()).max().unwrap(), unit);
        if exact.cast::<T>().cast::<f64>().is_finite() {
            assert_close(
                got.cast(),
                exact,
                exact.abs() * 2f64.powi(-digits) + largest * 2f64.powi(-grid) * 500.0,
            );
        }
        all.extend(x);
        expected.push(got);
    }
    let got = same_on_each(|device| {
        output(device, 60, |y| {
            gpu::sums::<T, Policy>::launch(device, 60, device.upload(&all)?.tensor(&[60, 500])?, y)
        })
    });
    assert_same(&got, &expected, "a kernel");
}

#[test]
fn the_sum_depends_on_no_order_and_keeps_its_bound() {
    check_sums::<f32, tilefold::reduce::Auto>(24, -149, 60);
    check_sums::<f32, tilefold::reduce::Linear>(24, -149, 60);
    check_sums::<f64, tilefold::reduce::Auto>(53, -1074, 84);
}

#[test]
fn the_sum_takes_the_ends_of_the_range() {
    fn check<T: Real + std::fmt::Debug>(max: f64, least: f64) {
        let (inf, nan) = (f64::INFINITY, f64::NAN);
        for (x, expected) in [
            ([max, max, -max], max),
            ([max, max, 0.0], inf),
            ([least, least, -0.0], 2.0 * least),
            ([-0.0; 3], 0.0),
            ([inf, -max, -max], inf),
            ([-inf, 1.0, -inf], -inf),
            ([inf, 1.0, -inf], nan),
            ([nan, max, 1.0], nan),
        ] {
            let got = in_any_order(&x.map(|x| x.cast::<T>()), &mut random(0));
            assert_same(&got, &expected.cast::<T>(), &format!("{x:?}"));
        }
    }
    check::<f32>(f32::MAX.into(), f32::from_bits(1).into());
    check::<f64>(f64::MAX, f64::from_bits(1));
}
