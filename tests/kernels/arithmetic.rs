//! Operators, comparisons and `select` on tiles, and printing them.

use crate::support::*;
use tilefold::distribution::Blocked;
use tilefold::math::{eq, ge, gt, le, lt, ne, select};
use tilefold::prelude::*;
use tilefold::{Device, Target};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod gpu {
    use tilefold::math::{gt, lt, select};
    use tilefold::{distribution::Blocked, prelude::*, sim_println};

    type Shape = Blocked<S<4, 64>, 32, 2>;
    type Matrix = Fixed<4, 64>;

    /// Each way to broadcast. `x` is smaller than the tile, and `down` shorter than `x`.
    #[kernel(threads = 32, instances(<f32>, <i32>))]
    pub fn broadcasts<T: Number>(x: View<T>, down: View<T>, across: View<T>, by: T, y: ViewMut<T>) {
        let x = x.load::<Shape>([0, 0]);
        let down = down.load::<Reduced<Shape, PerRow>>([0]);
        let across = across.load::<Reduced<Shape, PerColumn>>([0]);
        let mixed = (&down - &x) / &across + &across * &down - (&down - &across) * by;
        y.store(&select(lt(&down, &x) & !gt(&x, by), -mixed, x), [0, 0]);
    }

    #[kernel(threads = 32)]
    pub fn sugared(
        x: ViewMut<f32, Matrix>,
        mut scratch: Scratch<Reduce2dProblem<f32, f32, Shape>>,
    ) {
        let tile = x.load::<Shape>([0, 0]);
        let scaled = &tile * (1.0 / block_reduce(&tile, Sum, &mut scratch)) - 2.0;
        sim_println!("{scaled:?}");
        x.store(&select(gt(&tile, 0.5), scaled, 3.0), [0, 0]);
    }

    #[kernel(threads = 32)]
    pub fn spelled(
        x: ViewMut<f32, Matrix>,
        mut scratch: Scratch<Reduce2dProblem<f32, f32, Shape>>,
    ) {
        let tile = x.load::<Shape>([0, 0]);
        let share = block_reduce(&tile, Sum, &mut scratch).map(|sum| 1.0 / sum).broadcast();
        x.store(&tile.zip(&share, |x, share| if x > 0.5 { x * share - 2.0 } else { 3.0 }), [0, 0]);
    }

    #[kernel(threads = 32)]
    pub fn running(x: View<u32>, y: ViewMut<u32>, assigns: bool) {
        let mut sums = Tile::<u32, Blocked<S<1, 32>, 32>>::splat(0);
        for origin in x.tile_origins::<Blocked<S<1, 32>, 32>>(0) {
            let tile = x.load::<Blocked<S<1, 32>, 32>>(origin);
            if assigns { sums += tile } else { sums = &sums + tile }
        }
        y.store(&sums, [0]);
    }

    /// The barriers have a place only if the condition is uniform, and the print hides no exit.
    #[kernel(threads = 32)]
    pub fn reverse(
        y: ViewMut<f32>,
        limit: f32,
        mut s: Shared<f32, S<32>>,
        mut scratch: Scratch<Reduce2dProblem<f32, f32, Blocked<S<1, 32>, 32>>>,
    ) {
        let mean = block_reduce(&y.load([0]), Sum, &mut scratch) / 32.0;
        if gt(mean, tilefold::math::sigmoid(limit)).value().into() {
            s[thread_id()] = y.at([thread_id()]);
            if limit.is_nan() {
                sim_println!("no limit");
            }
            y.set([thread_id()], s[31 - thread_id()]);
        }
    }

    #[kernel(threads = 2)]
    pub fn show(x: View<u8>) {
        sim_println!("{:?} of {}", x.load::<Blocked<S<2, 4>, 2, 2>>([0, 0]), x.cols());
    }
}

#[test]
fn broadcasts_scalars_rows_and_columns_and_keeps_masks() {
    macro_rules! check {
        ($($type:ident)*) => {$(
            let x: Vec<_> = floats(1, 4 * 50).iter().map(|x| (20.0 * x) as $type).collect();
            let across: Vec<_> = (0..64).map(|col| (2 * col - 41) as $type).collect();
            let (down, by) = ([-9 as $type, 0 as $type, 2 as $type], 30 as $type);
            let got = same_on_each(|device| {
                let [x, down, across] = [&x[..], &down, &across].map(|v| device.upload(v).unwrap());
                output(device, 4 * 64, |y| {
                    let (x, y) = (x.tensor(&[4, 50])?, y.tensor_mut(&[4, 64])?);
                    gpu::broadcasts::<$type>::launch(device, 1, x, &down, &across, by, y)
                })
            });
            let mut expected = vec![0 as $type; 4 * 64];
            for (row, col) in (0..3).flat_map(|row| (0..50).map(move |col| (row, col))) {
                let (x, d, a) = (x[50 * row + col], down[row], across[col]);
                let mixed = (d - x) / a + a * d - (d - a) * by;
                expected[64 * row + col] = if d < x && x <= by { -mixed } else { x };
            }
            assert_same(&got, &expected, stringify!($type));
        )*};
    }
    check!(f32 i32);
}

type One<T> = Tile<T, Blocked<S<1, 1>, 1>>;

#[test]
fn each_type_computes_as_its_scalars_do() {
    macro_rules! check {
        ($values:expr, $($operator:tt $assign:tt $reference:expr),*) => {
            for (a, b) in $values.into_iter().flat_map(|a| $values.map(|b| (a, b))) {$(
                let (left, right, mut assigned) = (One::splat(a), One::splat(b), One::splat(a));
                assigned $assign &right;
                let got = [&left $operator &right, left $operator b, a $operator right, assigned];
                assert_same(&got.map(|tile| tile.value()), &[$reference(a, b); 4], stringify!($operator));
            )*}
        };
    }
    macro_rules! integers {
        ($($t:ident)*) => {$(
            let values: [$t; 5] = [$t::MIN | ($t::MIN == 0) as $t, $t::MAX, !0, 7, 100];
            check!(values, + += $t::wrapping_add, - -= $t::wrapping_sub, * *= $t::wrapping_mul, / /= $t::wrapping_div);
            assert_eq!(values.map(|x| (-One::splat(x)).value()), values.map($t::wrapping_neg));
        )*};
    }
    macro_rules! floats {
        ($($t:ident)*) => {$(
            let values: [$t; 6] = [0.0, -0.0, 0.1, -3e4, f64::INFINITY, f64::NAN].map(Element::cast);
            check!(values, + += |a, b| a + b, - -= |a, b| a - b, * *= |a, b| a * b, / /= |a, b| a / b);
            assert_same(&values.map(|x| (-One::splat(x)).value()), &values.map(|x| -x), "-");
        )*};
    }
    integers!(i8 i16 i32 i64 u8 u16 u32 u64);
    floats!(f16 bf16 f32 f64);
}

#[test]
fn compares_as_scalars_do() {
    for (a, b) in [(1.0, 2.0), (2.0, 1.0), (0.0, -0.0), (f32::NAN, 1.0)] {
        let x = One::splat(a);
        let got = [lt(&x, b), le(&x, b), gt(&x, b), ge(&x, b), eq(&x, b), ne(&x, b), lt(b, &x)];
        assert_eq!(
            got.map(|tile| bool::from(tile.value())),
            [a < b, a <= b, a > b, a >= b, a == b, a != b, b < a]
        );
        assert_eq!((lt(&x, b) | eq(&x, b)).value(), (a <= b).into());
    }
}

#[test]
fn select_ignores_the_mask_of_what_it_does_not_choose() {
    let masked = One::splat(1).map_packs(|_: [[_; 1]; 1]| [[None::<u32>]]);
    let chosen = [true, false].map(|condition| select(One::splat(condition), 5, &masked));
    assert_eq!(format!("{chosen:?}"), "[[[5]], [[_]]]");
    let unknown = gt(&masked, 0);
    assert_eq!(
        format!("{:?}", [select(&unknown, 1, 2), select(true, &masked, 2)]),
        "[[[_]], [[_]]]"
    );
}

#[test]
fn an_assignment_keeps_what_the_last_tile_masks() {
    let run = |device: &Device, assigns| {
        let x = device.upload(&[1; 40])?;
        output(device, 32, |y| gpu::running::launch(device, 1, &x, y, assigns))
    };
    assert_eq!(same_on_each(|device| run(device, true)), [&[2; 8][..], &[1; 24]].concat());
    assert_refused(run(&Device::sim(Target::Sm90).strict(), false), "zip_accumulate");
}

#[test]
fn a_comparison_of_uniform_values_may_decide_on_a_barrier() {
    let x = Vec::from_iter((0..32).map(|i| i as f32 / 32.0));
    for (limit, expected) in [(0.0, x.clone()), (-1.0, x.iter().rev().copied().collect())] {
        let got = same_on_each(|device| {
            let mut y = device.upload(&x)?;
            gpu::reverse::launch(device, 1, &mut y, limit)?;
            y.to_vec()
        });
        assert_eq!(got, expected);
    }
}

#[test]
#[cfg(feature = "emulator")]
fn operators_and_prints_cost_no_instruction() {
    for image in gpu::MODULE.images() {
        let device: Device = tilefold::runtime::Emulator::new(image.target()).profiled().into();
        let run = |sugared: bool| {
            let mut x = device.upload(&floats(2, 256)).unwrap();
            let launch = if sugared { gpu::sugared::launch } else { gpu::spelled::launch };
            launch(&device, 1, &mut x).unwrap();
            (device.take_profiles()[0].warp_instructions, x.to_vec().unwrap())
        };
        let [(sugared, got), (spelled, expected)] = [true, false].map(run);
        assert!(sugared <= spelled, "{sugared} instructions against {spelled} on {device}");
        assert_eq!(got, expected, "on {device}");
    }
}

/// The test harness does not hand over what was printed, so this runs itself once more.
#[test]
fn prints_each_thread_s_elements() -> Outcome {
    if std::env::var_os("TILEFOLD_TEST_PRINTS").is_some() {
        let device = Device::sim(Target::Sm90).strict();
        return gpu::show::launch(&device, 1, device.upload(&[1, 2, 3, 4, 5, 6])?.tensor(&[2, 3])?);
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["prints_each_thread_s_elements", "--nocapture"]).env("TILEFOLD_TEST_PRINTS", "1");
    let printed = String::from_utf8(again.output().unwrap().stdout).unwrap();
    for line in ["thread 0: [[1, 2], [4, 5]] of 3\n", "thread 1: [[3, _], [6, _]] of 3\n"] {
        assert!(printed.contains(&format!("block [0, 0, 0] {line}")), "{printed}");
    }
    Ok(())
}
