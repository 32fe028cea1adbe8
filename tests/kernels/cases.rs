//! Inputs that have broken other reduction libraries, each with its right result.

use crate::support::*;
use tilefold::prelude::*;
use tilefold::runtime::Instance;

#[tilefold::kernels(listings)]
pub mod gpu {
    use tilefold::distribution::{Encoding, Factor::*};
    use tilefold::prelude::*;

    /// `ROWS` rows of `THREADS` threads, each of which holds `EACH` neighbours.
    pub type Rows<const ROWS: usize, const THREADS: usize, const EACH: usize> =
        Reduce2dFactors<S<1, 1>, S<1, 1>, S<ROWS, THREADS>, S<1, EACH>>;
    pub type Row<const THREADS: usize, const EACH: usize = 1> = Rows<1, THREADS, EACH>;
    pub type TwoRowsTwoWarps = Reduce2dShape<S<2, 2>, S<4, 64>, S<2, 32>, S<2, 1>>;
    pub type Plain<T, D> = Reduce2dProblem<T, T, D>;
    pub type Wide<T, C> = Reduce2dProblem<T, C, Row<64, 8>>;

    tilefold::distribution! {
        pub Twice = Encoding::new(&[], &[48]).replicas(&[2]).warps(&[Replica(0)]).lanes(&[Col(0)]);
    }

    /// Reduces whole rows of any length, and has every thread write what it got.
    #[kernel(threads = P::THREADS, instances(
        <Plain<f32, Row<48>>, Sum>, <Plain<f32, Row<17>>, Sum>, <Plain<f32, Row<33>>, Sum>, <Plain<f32, Row<45>>, Sum>,
        <Plain<f32, Row<11>>, Max>, <Plain<f32, Rows<16, 26, 1>>, Sum>, <Plain<f32, Rows<4, 8, 1>>, Sum>,
        <Plain<f32, TwoRowsTwoWarps>, Sum>, <Plain<f32, Twice>, Sum>, <Plain<f32, Row<192>>, Sum>,
        <Plain<f32, Row<256>>, Welford>, <Plain<f32, Row<1, 4>>, Max>, <Plain<f32, Row<4>>, Max>, <Plain<f32, Row<128>>, Max>,
        <Plain<i64, Row<8>>, Max>, <Plain<u32, Row<8>>, Min>, <Plain<u32, Row<8>>, (AbsMax, AbsSum)>,
        <Wide<f16, f32>, Sum>, <Wide<bf16, f32>, Sum>, <Wide<bool, u32>, Sum>, <Wide<u8, u32>, Sum>,
    ))]
    pub fn rows<P: ReduceProblem, O: ReduceOp<P::Compute> + Default>(
        x: View<P::In>,
        y: ViewMut<O::Out>,
        mut scratch: Scratch<P, O::Acc>,
    ) {
        let (op, top) = (O::default(), block_id() * P::Shape::ROWS);
        let mut partial = BlockReduce2d::<P>::empty(NoInit, op);
        for left in (0..x.cols()).step_by(P::Shape::COLS) {
            BlockReduce2d::<P>::fold(&mut partial, &x.load([top, left]), op);
        }
        partial
            .finish(op, &mut scratch)
            .sweep(|result, at| y.set([top + at[0], thread_id()], result));
    }

    #[kernel(threads = D::THREADS, instances(<Row<128, 4>>, <Row<8>>, <Row<1, 4>>, <Row<4>>, <Row<128>>))]
    pub fn argmax<D: Distribution>(
        x: View<f32>,
        y: ViewMut<Indexed<f32>>,
        mut scratch: Scratch<ArgProblem<f32, f32, u32, D>>,
    ) {
        let x = x.load::<D>([0, 0]).indexed(|[_, col]| col as u32);
        y.store(&block_reduce(&x, ArgMax, &mut scratch), [0]);
    }

    #[kernel(threads = P::THREADS, instances(<Plain<f32, Row<128, 8>>, Sum>, <Plain<f16, Row<4>>, Max>))]
    pub fn from_init<P: ReduceProblem, O: ReduceOp<P::Compute> + Default>(
        x: View<P::In>,
        init: O::Acc,
        y: ViewMut<O::Out>,
        mut scratch: Scratch<P, O::Acc>,
    ) {
        let partial = BlockReduce2d::<P>::run(&x.load([0, 0]), init, O::default());
        let partial = BlockReduce2dSync::<P>::run(partial, O::default());
        y.store(&BlockReduce2dCrossWarpSync::<P>::run(partial, &mut scratch, O::default()), [0]);
    }
}

use gpu::{Plain, Row, Rows, Wide};

/// Each row's result, after checking that every thread of the row got the same bits.
fn reduce<P: ReduceProblem, O: ReduceOp<P::Compute> + Default>(
    rows: usize,
    x: &[P::In],
) -> Vec<O::Out>
where
    gpu::rows<P, O>: Instance,
    O::Out: std::fmt::Debug,
{
    let encoding = P::Shape::ENCODING;
    let all = same_on_each(|device| {
        let x = device.upload(x)?;
        let (x, blocks) = (x.tensor(&[rows, x.len() / rows])?, rows / P::Shape::ROWS);
        output(device, rows * P::THREADS, |y| {
            gpu::rows::<P, O>::launch(device, blocks, x, y.tensor_mut(&[rows, P::THREADS])?)
        })
    });
    let of_row = |(row, results): (usize, &[O::Out])| {
        let holds = |&thread: &usize| {
            (0..encoding.per_thread().iter().product())
                .any(|register| encoding.element(thread, register)[0] == row % P::Shape::ROWS)
        };
        let owned: Vec<_> = (0..P::THREADS).filter(holds).map(|thread| results[thread]).collect();
        assert_same(&owned, &vec![owned[0]; owned.len()], "the threads of a row");
        owned[0]
    };
    all.chunks(P::THREADS).enumerate().map(of_row).collect()
}

fn argmax<D: Distribution>(x: &[f32]) -> Indexed<f32>
where
    gpu::argmax<D>: Instance,
{
    same_on_each(|device| {
        output(device, 1, |y| gpu::argmax::<D>::launch(device, 1, &device.upload(x)?, y))
    })[0]
}

fn counting(len: usize) -> Vec<f32> {
    (1..=len).map(|i| i as f32).collect()
}

/// Row `r` is all `r + 1`.
fn striped(rows: usize, cols: usize) -> Vec<f32> {
    (0..rows * cols).map(|i| (i / cols + 1) as f32).collect()
}

#[test]
fn width_not_a_power_of_two() {
    assert_eq!(reduce::<Plain<f32, Row<48>>, Sum>(1, &counting(48)), [1176.0]);
}

#[test]
fn partial_last_warp() {
    assert_eq!(reduce::<Plain<f32, Row<17>>, Sum>(1, &counting(17)), [153.0]);
    assert_eq!(reduce::<Plain<f32, Row<33>>, Sum>(1, &counting(33)), [561.0]);
    assert_eq!(reduce::<Plain<f32, Row<45>>, Sum>(1, &counting(45)), [1035.0]);
}

#[test]
fn idle_lanes_are_not_zero() {
    let negative: Vec<f32> = counting(11).iter().map(|x| -x).collect();
    assert_eq!(reduce::<Plain<f32, Row<11>>, Max>(1, &negative), [-1.0]);
}

#[test]
fn groups_that_straddle_warps() {
    let expected: Vec<f32> = counting(16).iter().map(|r| 26.0 * r).collect();
    assert_eq!(reduce::<Plain<f32, Rows<16, 26, 1>>, Sum>(16, &striped(16, 26)), expected);
}

#[test]
fn groups_smaller_than_a_warp() {
    assert_eq!(
        reduce::<Plain<f32, Rows<4, 8, 1>>, Sum>(4, &counting(32)),
        [36.0, 100.0, 164.0, 228.0]
    );
}

#[test]
fn several_rows_a_thread_and_several_warps_a_row() {
    assert_eq!(gpu::TwoRowsTwoWarps::THREADS, 128);
    assert_eq!(
        reduce::<Plain<f32, gpu::TwoRowsTwoWarps>, Sum>(4, &striped(4, 64)),
        [64.0, 128.0, 192.0, 256.0]
    );
}

#[test]
fn copies_count_once() {
    assert_eq!(reduce::<Plain<f32, gpu::Twice>, Sum>(1, &[1.0; 48]), [48.0]);
}

#[test]
fn init_counts_once() {
    type Kernel = gpu::from_init<Plain<f32, Row<128, 8>>, Sum>;
    let sum = same_on_each(|device| {
        output(device, 1, |y| Kernel::launch(device, 1, &device.upload(&[1f32; 1024])?, 10f32, y))
    });
    assert_eq!(sum, [1034.0]);
}

#[test]
fn every_thread_gets_the_result() {
    let ids: Vec<f32> = (0..192).map(|t| t as f32).collect();
    assert_eq!(reduce::<Plain<f32, Row<192>>, Sum>(1, &ids), [18336.0]);
}

#[test]
fn an_asymmetric_combine_gives_all_threads_the_same_bits() {
    let x: Vec<f32> = (0..256).map(|i| 0.1 * i as f32).collect();
    let result = reduce::<Plain<f32, Row<256>>, Welford>(1, &x)[0];
    assert_close(result.mean.into(), 12.75, 1e-5);
    assert_close(result.variance.into(), 54.6125, 1e-4);
}

#[test]
fn the_lowest_index_wins_a_tie() {
    let mut x = [0.0; 512];
    (x[5], x[256]) = (9.0, 9.0);
    assert_eq!(argmax::<Row<128, 4>>(&x), Indexed { value: 9.0, index: 5 });
}

#[test]
fn padding_never_wins() {
    assert_eq!(argmax::<Row<8>>(&[f32::NAN; 5]).index, 0);
    assert_eq!(argmax::<Row<8>>(&[]).found(), None);
}

#[test]
fn nan_wins_in_every_stage() {
    let x = [1.0, f32::NAN, 5.0, -f32::NAN];
    assert!(reduce::<Plain<f32, Row<1, 4>>, Max>(1, &x)[0].is_nan());
    assert!(reduce::<Plain<f32, Row<4>>, Max>(1, &x)[0].is_nan());
    assert_eq!((argmax::<Row<1, 4>>(&x).index, argmax::<Row<4>>(&x).index), (1, 1));

    let across_warps: Vec<f32> =
        (0..128).map(|i| if i % 32 == 0 { x[i / 32] } else { 0.0 }).collect();
    assert!(reduce::<Plain<f32, Row<128>>, Max>(1, &across_warps)[0].is_nan());
    let best = argmax::<Row<128>>(&across_warps);
    assert!(best.value.is_nan() && best.index == 32);
}

#[test]
fn nan_survives_accumulating() {
    type Kernel = gpu::from_init<Plain<f16, Row<4>>, Max>;
    let x = [1.0, f32::NAN, 2.0, 3.0].map(f16::from_f32);
    let max = same_on_each(|device| {
        output(device, 1, |y| Kernel::launch(device, 1, &device.upload(&x)?, f16::NEG_ONE, y))
    });
    assert!(max[0].is_nan());
}

#[test]
fn the_identity_is_a_true_infinity() {
    let x = [f32::NEG_INFINITY; 10];
    assert_eq!(reduce::<Plain<f32, Row<128>>, Max>(1, &x), [f32::NEG_INFINITY]);
    assert_eq!(argmax::<Row<128>>(&x), Indexed { value: f32::NEG_INFINITY, index: 0 });
}

#[test]
fn integer_identities_are_the_type_s_bounds() {
    assert_eq!(reduce::<Plain<i64, Row<8>>, Max>(1, &[-5, -3, -9]), [-3]);
    assert_eq!(reduce::<Plain<u32, Row<8>>, Min>(1, &[7, 4, 9]), [4]);
}

#[test]
fn an_unsigned_value_is_its_own_absolute_value() {
    assert_eq!(reduce::<Plain<u32, Row<8>>, (AbsMax, AbsSum)>(1, &[1, 2, 3, 4]), [(4, 10)]);
}

#[test]
fn narrow_inputs_are_summed_in_the_compute_type() {
    assert_eq!(reduce::<Wide<f16, f32>, Sum>(1, &[f16::ONE; 4099]), [4099.0]);
    assert_eq!(reduce::<Wide<bf16, f32>, Sum>(1, &[bf16::ONE; 4099]), [4099.0]);
    assert_eq!(reduce::<Wide<bool, u32>, Sum>(1, &[true; 1024]), [1024]);
}

#[test]
fn a_misaligned_base_is_read_right() {
    let sums = same_on_each(|device| {
        let x = device.upload(&[f16::ONE; 3 * 64 + 1])?;
        let x = tilefold::Tensor::from(&x).strided(1, &[3, 64], &[64, 1])?;
        output(device, 3 * 64, |y| {
            gpu::rows::<Wide<f16, f32>, Sum>::launch(device, 3, x, y.tensor_mut(&[3, 64])?)
        })
    });
    assert_eq!(sums, [64.0; 3 * 64]);
}

#[test]
fn offsets_have_64_bits() {
    let stride = (1 << 31) + 64;
    let sums = same_on_each(|device| {
        // The host maps zeroed pages only when they are touched.
        let mut x = device.zeros::<u8>(2 * stride + 100)?;
        (0..3).try_for_each(|row| x.write(row * stride, &[row as u8 + 1; 100]))?;
        let x = tilefold::Tensor::from(&x).strided(0, &[3, 100], &[stride, 1])?;
        output(device, 3 * 64, |y| {
            gpu::rows::<Wide<u8, u32>, Sum>::launch(device, 3, x, y.tensor_mut(&[3, 64])?)
        })
    });
    assert_eq!([sums[0], sums[64], sums[128]], [100, 200, 300]);
}

#[test]
fn variance_does_not_cancel() {
    let x: Vec<f32> = (0..1024).map(|i| [9999.0, 10001.0][i % 2]).collect();
    assert_close(reduce::<Plain<f32, Row<256>>, Welford>(1, &x)[0].variance.into(), 1.0, 1e-3);
}

#[test]
fn an_empty_axis_sums_to_zero() {
    assert_same(&reduce::<Plain<f32, Row<48>>, Sum>(3, &[])[..], &[0.0; 3], "sums");
}
