//! Every operator and every element type through all three stages, against plain folds.

use crate::support::*;
use rand::prelude::*;
use std::fmt::Debug;
use tilefold::element::Bits;
use tilefold::prelude::*;
use tilefold::reduce::{Auto, CrossWarpPolicy, Linear, Tree, TwoRound};
use tilefold::runtime::Instance;

#[tilefold::kernels(listings)]
pub mod gpu {
    use tilefold::element::Index;
    use tilefold::prelude::*;
    use tilefold::reduce::{Auto, CrossWarpPolicy, Linear, Tree, TwoRound};

    pub type Shape = Reduce2dShape<S<1, 6>, S<1, 384>, S<1, 64>, S<1, 2>>;
    type Both<T, I> = (Indexed<T, I>, Indexed<T, I>);
    type Plain<T> = Reduce2dProblem<T, T, Shape>;

    pub type Arithmetic =
        ((Sum, Product, AbsSum, SumSquares), (Max, Min, MaxNum, MinNum), (AbsMax, Any, All));
    pub type Bitwise = (BitAnd, BitOr, BitXor);

    tilefold::value! {
        /// A run of consecutive numbers, or a mark that they came out of order.
        #[derive(Debug, PartialEq)]
        pub struct Run as repr(C) { pub first: u16, pub last: u16, pub count: u64, pub ordered: bool }
    }

    #[derive(Clone, Copy, Default)]
    pub struct InOrder;

    impl ReduceOp<u16> for InOrder {
        type Acc = Run;
        type Out = Run;
        fn identity(&self) -> Run {
            Run { first: 0, last: 0, count: 0, ordered: true }
        }
        fn lift(&self, x: u16) -> Run {
            Run { first: x, last: x, count: 1, ordered: true }
        }
        fn finish(&self, run: Run) -> Run {
            run
        }
        fn combine(&self, a: Run, b: Run) -> Run {
            let ordered = a.ordered && b.ordered && a.last < b.first;
            if b.count == 0 {
                a
            } else if a.count == 0 {
                b
            } else {
                Run { first: a.first, last: b.last, count: a.count + b.count, ordered }
            }
        }
    }

    #[kernel(threads = Shape::THREADS, instances(
        <f16, Arithmetic>, <bf16, Arithmetic>, <f32, Arithmetic>, <f64, Arithmetic>,
        <i8, Arithmetic>, <i16, Arithmetic>, <i32, Arithmetic>, <i64, Arithmetic>,
        <u8, Arithmetic>, <u16, Arithmetic>, <u32, Arithmetic>, <u64, Arithmetic>,
        <bool, Bitwise>, <bool, (Any, All)>, <i8, Bitwise>, <u32, Bitwise>, <i64, Bitwise>,
        <f32, Welford>, <f64, Welford>, <f32, LogSumExp>, <f64, LogSumExp>, <u16, InOrder>,
    ))]
    pub fn rows<T: Element, O: ReduceOp<T> + Default>(
        x: View<T>,
        y: ViewMut<O::Out>,
        mut scratch: Scratch<Plain<T>, O::Acc>,
    ) {
        x.allow_unread();
        y.store(&block_reduce(&x.load([block_id(), 0]), O::default(), &mut scratch), [block_id()]);
    }

    /// Numbers the columns from the right, so that ties show which index counts.
    #[kernel(threads = Shape::THREADS, instances(
        <f32, u32, Auto>, <f32, u32, Tree>, <f32, u32, TwoRound>, <f32, u32, Linear>,
        <f16, i16, Auto>, <bf16, i64, Auto>, <f64, u64, Auto>, <i8, u16, Auto>, <u32, i32, Auto>, <i64, u32, Auto>,
    ))]
    pub fn extremes<T: Number, I: Index, Policy: CrossWarpPolicy>(
        x: View<T>,
        y: ViewMut<Both<T, I>>,
        mut scratch: Scratch<ArgProblem<T, T, I, Shape>, Both<T, I>>,
    ) {
        let x = x.load([block_id(), 0]).indexed(|[_, col]| (1000 - col as u32).cast());
        let partial =
            BlockReduce2d::<ArgProblem<T, T, I, Shape>>::run(&x, NoInit, (ArgMax, ArgMin));
        let partial = BlockReduce2dSync::run(partial, (ArgMax, ArgMin));
        y.store(
            &BlockReduce2dCrossWarpSync::<_, Policy>::run(partial, &mut scratch, (ArgMax, ArgMin)),
            [block_id()],
        );
    }

    pub type Widest = AllReduceProblem<f32, S<1024>, X>;

    #[kernel(threads = 1024, instances(<Auto>, <Tree>, <TwoRound>, <Linear>))]
    pub fn by_policy<Policy: CrossWarpPolicy>(
        x: View<f32>,
        y: ViewMut<f32>,
        mut scratch: Scratch<Widest>,
    ) {
        let partial =
            BlockReduce2dSync::<Widest>::run(BlockReduce2d::run(&x.load([0]), NoInit, Sum), Sum);
        y.set(
            [thread_id()],
            BlockReduce2dCrossWarpSync::<Widest, Policy>::run(partial, &mut scratch, Sum).value(),
        );
    }

    #[kernel(threads = Shape::THREADS)]
    pub fn capped_sum(x: View<u32>, cap: u32, y: ViewMut<u32>, mut scratch: Scratch<Plain<u32>>) {
        let op = Custom::new(0, move |a: u32, b: u32| (a + b).min(cap));
        y.store(&block_reduce(&x.load([block_id(), 0]), op, &mut scratch), [block_id()]);
    }
}

const ROWS: usize = 6;

fn reduce<T: Element, O: ReduceOp<T, Out: Debug> + Default>(x: &[T], rows: usize) -> Vec<O::Out>
where
    gpu::rows<T, O>: Instance,
{
    same_on_each(|device| launch::<T, O>(device, x, rows))
}

fn launch<T: Element, O: ReduceOp<T> + Default>(
    device: &tilefold::Device,
    x: &[T],
    rows: usize,
) -> Outcome<Vec<O::Out>>
where
    gpu::rows<T, O>: Instance,
{
    let x = device.upload(x)?;
    output(device, rows, |y| {
        gpu::rows::<T, O>::launch(device, rows, x.tensor(&[rows, x.len() / rows])?, y)
    })
}

macro_rules! integers {
    ($($name:ident $type:ty)*) => {$(
        #[test]
        fn $name() {
            let mut random = random(size_of::<$type>() as u64);
            let mut x: Vec<$type> = (0..ROWS * 333).map(|_| random.random::<$type>() | 1).collect();
            (x[7], x[400]) = (<$type>::MIN, 0);
            x[666..999].fill(0);
            for (row, got) in x.chunks(333).zip(reduce::<$type, gpu::Arithmetic>(&x, ROWS)) {
                let wide = || row.iter().map(|&x| i128::from(x));
                let (max, min) = (*row.iter().max().unwrap(), *row.iter().min().unwrap());
                let sums = (
                    wide().sum::<i128>() as $type,
                    wide().fold(1, i128::wrapping_mul) as $type,
                    wide().map(i128::abs).sum::<i128>() as $type,
                    wide().fold(0i128, |sum, x| sum.wrapping_add(x.wrapping_mul(x))) as $type,
                );
                let abs_max = wide().map(i128::abs).max().unwrap().min(<$type>::MAX.into()) as $type;
                assert_eq!(got, (sums, (max, min, max, min), (abs_max, wide().any(|x| x != 0), wide().all(|x| x != 0))));
            }
        }
    )*};
}

integers!(of_i8 i8 of_i16 i16 of_i32 i32 of_i64 i64 of_u8 u8 of_u16 u16 of_u32 u32 of_u64 u64);

fn check_floats<T: Float>(epsilon: f64)
where
    gpu::rows<T, gpu::Arithmetic>: Instance,
{
    // Sizes near one keep the product in range.
    let mut x: Vec<f64> = floats(1, ROWS * 333)
        .iter()
        .map(|&x| f64::from(x.signum() + x / 64.0).cast::<T>().cast())
        .collect();
    (x[333 + 200], x[666 + 5], x[666 + 70]) = (f64::NAN, f64::INFINITY, 0.5);
    x[999..1332].fill(f64::NAN);
    x[1332..1665].iter_mut().for_each(|x| *x *= 0.0);
    let narrow: Vec<T> = x.iter().map(|x| x.cast()).collect();
    for (row, (sums, extremes, (abs_max, any, all))) in
        x.chunks(333).zip(reduce::<T, gpu::Arithmetic>(&narrow, ROWS))
    {
        let values = || row.iter().copied();
        let (size, product) =
            (values().map(f64::abs).sum::<f64>().min(1e3), values().product::<f64>());
        // The reference is a plain sum, and has its own rounding.
        let slack = (10.0 * epsilon + 333.0 * f64::EPSILON) * size;
        assert_close(sums.0.cast(), values().sum(), slack);
        assert_close(sums.1.cast(), product, 333.0 * epsilon * product.abs().min(1e3));
        assert_close(sums.2.cast(), values().map(f64::abs).sum(), slack);
        assert_close(sums.3.cast(), values().map(|x| x * x).sum(), slack);

        let numbers = || values().filter(|x| !x.is_nan());
        let max = numbers().max_by(f64::total_cmp).unwrap_or(f64::NEG_INFINITY);
        let min = numbers().min_by(f64::total_cmp).unwrap_or(f64::INFINITY);
        let poisoned = |x: f64| if values().any(f64::is_nan) { f64::NAN } else { x };
        let got =
            [extremes.0, extremes.1, extremes.2, extremes.3, abs_max].map(|x| x.cast::<f64>());
        assert_same(
            &got,
            &[poisoned(max), poisoned(min), max, min, poisoned(max.abs().max(min.abs()))],
            "extremes",
        );
        assert_eq!((any, all), (values().any(|x| x != 0.0), values().all(|x| x != 0.0)));
    }
}

#[test]
fn of_floats() {
    check_floats::<f16>(f16::EPSILON.into());
    check_floats::<bf16>(bf16::EPSILON.into());
    check_floats::<f32>(f32::EPSILON.into());
    check_floats::<f64>(f64::EPSILON);
}

fn check_bits<T: Bits>(draw: impl Fn(u64) -> T)
where
    gpu::rows<T, gpu::Bitwise>: Instance,
{
    // Three elements differ from a background of ones or of zeros, so that neither and nor or saturates.
    let mut random = random(2);
    let mut x: Vec<T> =
        (0..ROWS * 333).map(|i| if i / 333 % 2 == 0 { T::ONES } else { T::default() }).collect();
    (0..3 * (ROWS - 2))
        .for_each(|i| x[i / 3 * 333 + random.random_range(0..333)] = draw(random.random()));
    for (row, got) in x.chunks(333).zip(reduce::<T, gpu::Bitwise>(&x, ROWS)) {
        let fold = |combine: fn(T, T) -> T| row.iter().copied().reduce(combine).unwrap();
        assert_eq!(got, (fold(|a, b| a & b), fold(|a, b| a | b), fold(|a, b| a ^ b)));
    }
}

#[test]
fn bitwise_and_logical() {
    check_bits(|bits| bits & 1 == 1);
    check_bits(|bits| bits as i8);
    check_bits(|bits| bits as u32);
    check_bits(|bits| bits as i64);
    let x: Vec<bool> = (0..900).map(|i| [false, i == 599, true][i / 300]).collect();
    assert_eq!(reduce::<bool, (Any, All)>(&x, 3), [(false, false), (true, false), (true, true)]);
}

#[test]
fn mean_and_variance() {
    let x: Vec<f64> = floats(3, ROWS * 333).iter().map(|&x| f64::from(x + 100.0)).collect();
    let narrow: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    for ((row, single), double) in x
        .chunks(333)
        .zip(reduce::<f32, Welford>(&narrow, ROWS))
        .zip(reduce::<f64, Welford>(&x, ROWS))
    {
        let mean = row.iter().sum::<f64>() / 333.0;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 333.0;
        assert_close(single.mean.into(), mean, 5e-5);
        assert_close(single.variance.into(), variance, 1e-4);
        assert_close(double.mean, mean, 1e-12);
        assert_close(double.variance, variance, 1e-12);
    }
    let edge = |x: &[f32]| {
        reduce::<f32, Welford>(x, 1).iter().map(|r| (r.mean, r.variance)).collect::<Vec<_>>()
    };
    assert_same(&edge(&[]), &vec![(f32::NAN, f32::NAN)], "no elements");
    assert_same(&edge(&[-3e38]), &vec![(-3e38, 0.0)], "one huge element");
    assert_same(&edge(&[f32::INFINITY, 1.0, 2.0]), &vec![(f32::INFINITY, f32::NAN)], "an infinity");
    assert_same(&edge(&[3e38, -3e38]), &vec![(0.0, f32::INFINITY)], "a gap that overflows");
    assert_close(edge(&[1e18, -1e18].repeat(192))[0].1.into(), 1e36, 1e30);
    // The variance of the first two overflows by itself.
    assert_close(edge(&[&[1e20, -1e20], &[0.0; 198][..]].concat())[0].1.into(), 1e38, 1e33);
}

#[test]
fn log_sum_exp_survives_minus_infinity() {
    let mut x: Vec<f32> = floats(4, ROWS * 333).iter().map(|x| 20.0 * x).collect();
    x[..300].fill(f32::NEG_INFINITY);
    x[333..666].fill(f32::NEG_INFINITY);
    (x[700], x[701], x[1000]) = (f32::INFINITY, f32::INFINITY, f32::NAN);
    let wide: Vec<f64> = x.iter().map(|&x| x.into()).collect();
    let expected: Vec<f64> =
        wide.chunks(333).map(|row| row.iter().map(|x| x.exp()).sum::<f64>().ln()).collect();
    reduce::<f64, LogSumExp>(&wide, ROWS)
        .iter()
        .zip(&expected)
        .for_each(|(&got, &expected)| assert_close(got, expected, 1e-12));
    for (_, got) in on_each(|device| launch::<f32, LogSumExp>(device, &x, ROWS)) {
        got.iter()
            .zip(&expected)
            .for_each(|(&got, &expected)| assert_close(got.into(), expected, 3e-5));
    }
}

#[test]
fn a_user_s_operator_sees_its_operands_in_order() {
    let x: Vec<u16> = (1..=333).collect();
    assert_eq!(
        reduce::<u16, gpu::InOrder>(&x, 1),
        [gpu::Run { first: 1, last: 333, count: 333, ordered: true }]
    );
}

#[test]
fn a_closure_is_an_operator() {
    let sums = same_on_each(|device| {
        let x = device.upload(&[[1u32; 300], [2; 300]].concat())?;
        output(device, 2, |y| gpu::capped_sum::launch(device, 2, x.tensor(&[2, 300])?, 500u32, y))
    });
    assert_eq!(sums, [300, 500]);
}

fn check_extremes<T: Number, I: tilefold::element::Index, Policy: CrossWarpPolicy>()
where
    gpu::extremes<T, I, Policy>: Instance,
{
    let mut random = random(5);
    let mut x: Vec<T> =
        (0..ROWS * 333).map(|_| f64::from(random.random_range(-9..9)).cast()).collect();
    x[333..666].iter_mut().for_each(|x| *x = [0.0, -0.0][random.random_range(0..2)].cast());
    (x[670], x[900], x[1000], x[1200]) =
        (f64::NAN.cast(), (-f64::NAN).cast(), T::LOWEST, T::HIGHEST);
    x[1332..1665].fill(T::LOWEST);
    let got = same_on_each(|device| {
        let x = device.upload(&x)?;
        output(device, ROWS, |y| {
            gpu::extremes::<T, I, Policy>::launch(device, ROWS, x.tensor(&[ROWS, 333])?, y)
        })
    });
    for (row, (max, min)) in x.chunks(333).zip(got) {
        for (got, sign) in [(max, 1.0), (min, -1.0)] {
            let score =
                |col: usize| (row[col].cast::<f64>().is_nan(), sign * row[col].cast::<f64>());
            // From the right, so the first best has the lowest mapped index.
            let best = (0..333)
                .rev()
                .reduce(|best, col| if score(col) > score(best) { col } else { best })
                .unwrap();
            assert_same(
                &(got.value.cast::<f64>(), got.index.cast::<u64>()),
                &(row[best].cast::<f64>() + 0.0, 1000 - best as u64),
                "winner",
            );
        }
    }
}

#[test]
fn indices_are_tracked_by_every_policy_and_type() {
    check_extremes::<f32, u32, Auto>();
    check_extremes::<f32, u32, Tree>();
    check_extremes::<f32, u32, TwoRound>();
    check_extremes::<f32, u32, Linear>();
    check_extremes::<f16, i16, Auto>();
    check_extremes::<bf16, i64, Auto>();
    check_extremes::<f64, u64, Auto>();
    check_extremes::<i8, u16, Auto>();
    check_extremes::<u32, i32, Auto>();
    check_extremes::<i64, u32, Auto>();
}

#[test]
fn the_tree_and_two_rounds_give_the_same_bits_and_linear_folds_from_the_left() {
    let x = floats(6, 1024);
    let pairwise = |x: &[f32]| {
        std::iter::successors(Some(x.to_vec()), |x| {
            (x.len() > 1).then(|| x.chunks(2).map(|p| p[0] + p[1]).collect())
        })
        .last()
        .unwrap()[0]
    };
    macro_rules! by {
        ($policy:ty) => {
            |device| {
                output(device, 1024, |y| {
                    gpu::by_policy::<$policy>::launch(device, 1, &device.upload(&x)?, y)
                })
            }
        };
    }
    for sums in [same_on_each(by!(Auto)), same_on_each(by!(Tree)), same_on_each(by!(TwoRound))] {
        assert_eq!(sums, [pairwise(&x); 1024]);
    }
    let folded = |lanes| x.chunks(lanes).map(pairwise).reduce(|a, b| a + b).unwrap();
    for (device, sums) in on_each(by!(Linear)) {
        let lanes = if device.to_string().contains("gfx9") { 64 } else { 32 };
        assert_eq!(sums, [folded(lanes); 1024]);
    }
    assert_eq!(BlockReduce2dCrossWarpSync::<gpu::Widest, TwoRound>::SCRATCH_SLOTS, 32);
    assert_eq!(Scratch::<AllReduceProblem<f32, S<32, 32>, X>>::BYTES, 0);
}
