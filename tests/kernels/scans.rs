//! Scans of tiles, against sequential loops.

use crate::support::*;
use rand::Rng;
use tilefold::prelude::*;
use tilefold::runtime::Instance;

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
pub mod gpu {
    use tilefold::distribution::{Axis, Encoding, Factor::*, Mma16x8};
    use tilefold::prelude::*;
    use tilefold::scan::{Scan, ScanScratch};

    pub type Wide = Reduce2dFactors<S<1, 2>, S<1, 4>, S<1, 32>, S<1, 2>>;
    pub type Warps = Reduce2dFactors<S<1, 2>, S<3, 1>, S<2, 16>, S<1, 1>>;
    pub type Threads<const N: usize> = Reduce2dFactors<S<1, 1>, S<1, 1>, S<1, N>, S<1, 3>>;
    pub type Tall = Reduce2dFactors<S<2, 1>, S<3, 1>, S<4, 8>, S<1, 2>>;
    pub type Mma = Mma16x8<2, 1>;
    tilefold::distribution! {
        /// Registers between the threads' factors, lanes out of order, and two copies.
        pub Tangled = Encoding::new(&[2], &[3, 2, 4, 2])
            .replicas(&[2])
            .warps(&[Col(0), Replica(0)])
            .lanes(&[Col(3), Row(0), Col(2)])
            .registers(&[Col(1)]);
    }

    /// `h = a * h + b`, twice over. It wraps, so it is exact, and any swap shows.
    pub fn then((a, b): (u32, u32), (c, d): (u32, u32)) -> (u32, u32) {
        (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d))
    }

    /// Multiples of 7 are masked, and multiples of 5 start a segment. It writes an inclusive scan with a
    /// carry, a reverse exclusive scan of each tile, and an exclusive sum of segments with a carry.
    #[kernel(threads = D::THREADS, instances(
        <Wide, PerRow>, <Warps, PerRow>, <Threads<1>, PerRow>, <Threads<33>, PerRow>, <Threads<100>, PerRow>,
        <Tall, PerColumn>, <Mma, PerRow>, <Mma, PerColumn>, <Tangled, PerRow>,
    ))]
    pub fn scans<D: Distribution, A: Axis>(
        x: View<u32>,
        y: ViewMut<[u32; 3]>,
        mut pairs: ScanScratch<D, (u32, u32), A>,
        mut flagged: ScanScratch<D, (u32, bool), A>,
    ) {
        let (ordered, mut carry, mut open) =
            (Scan::ordered((1, 0), then), Tile::splat((1, 9)), Tile::splat(9));
        for tile in 0..[x.rows().div_ceil(D::ROWS), x.cols().div_ceil(D::COLS)][A::REDUCED] {
            let origin = if A::REDUCED == 1 { [0, tile * D::COLS] } else { [tile * D::ROWS, 0] };
            let x = x.load::<D>(origin).mask(|x, _| x % 7 != 0);
            let steps = x.map(|x| (x | 1, x));
            let forward = ordered.run_from(&steps, &mut carry, &mut pairs);
            let backward = ordered.reverse().exclusive().run(&steps, &mut pairs);
            let heads = x.map(|x| (x, x % 5 == 0));
            let sums =
                Scan::new(Sum).exclusive().segmented().run_from(&heads, &mut open, &mut flagged);
            y.store(
                &forward.zip(&backward, |a, b| (a.1, b.1)).zip(&sums, |(a, b), c| [a, b, c]),
                origin,
            );
        }
    }

    /// The exclusive sum, the running maximum, "keep the left", and `h = 2h + x` from the right.
    #[kernel(threads = Wide::THREADS)]
    pub fn of_floats(
        x: View<f32>,
        y: ViewMut<[f32; 4]>,
        mut scratch: ScanScratch<Wide, f32>,
        mut pairs: ScanScratch<Wide, (f32, f32)>,
    ) {
        let left = Scan::ordered(0.0, |left: f32, right| if left == 0.0 { right } else { left });
        let twice = Scan::ordered((1.0, 0.0), |(a, b): (f32, f32), (c, d)| (a * c, b * c + d));
        let mut carry = Tile::splat(0.0);
        for first in (0..x.cols()).step_by(Wide::COLS) {
            let x = x.load::<Wide>([0, first]);
            let sums = Scan::new(Sum).exclusive().run_from(&x, &mut carry, &mut scratch);
            let both = sums.zip(&Scan::new(Max).run(&x, &mut scratch), |sum, max| (sum, max));
            let doubled = twice.reverse().run(&x.map(|x| (2.0, x)), &mut pairs);
            let others = left.run(&x, &mut scratch).zip(&doubled, |left, (_, h)| (left, h));
            y.store(&both.zip(&others, |(a, b), (c, d)| [a, b, c, d]), [0, first]);
        }
    }
}

/// What `scans` writes for one line, which it takes in tiles of `len`.
fn expected(line: &[u32], len: usize) -> Vec<[u32; 3]> {
    let (mut results, mut h, mut sum) = (vec![[0; 3]; line.len()], 9u32, 9u32);
    let present = |&(_, x): &(usize, &u32)| x % 7 != 0;
    for (at, &x) in line.iter().enumerate().filter(present) {
        h = h.wrapping_mul(x | 1).wrapping_add(x);
        let before = if x % 5 == 0 { 0 } else { sum };
        (results[at], sum) = ([h, 0, before], before.wrapping_add(x));
    }
    for (tile, results) in line.chunks(len).zip(results.chunks_mut(len)) {
        let mut h = 0u32;
        for (at, &x) in tile.iter().enumerate().rev().filter(present) {
            (results[at][1], h) = (h, h.wrapping_mul(x | 1).wrapping_add(x));
        }
    }
    results
}

/// The places in a row-major matrix of each row, or of each column.
pub fn lines([rows, cols]: [usize; 2], axis: usize) -> Vec<Vec<usize>> {
    let [count, len] = if axis == 1 { [rows, cols] } else { [cols, rows] };
    let place = |line, at| if axis == 1 { line * cols + at } else { at * cols + line };
    (0..count).map(|line| (0..len).map(|at| place(line, at)).collect()).collect()
}

fn check<D: Distribution, A: tilefold::distribution::Axis>()
where
    gpu::scans<D, A>: Instance,
{
    let mut shape = [D::ROWS, D::COLS];
    let len = shape[A::REDUCED];
    shape[A::REDUCED] = 2 * len + len / 2;
    let x: Vec<u32> = random(len as u64).random_iter().take(shape[0] * shape[1]).collect();
    let got = same_on_each(|device| {
        let input = device.upload(&x)?;
        output(device, x.len(), |y| {
            gpu::scans::<D, A>::launch(device, 1, input.tensor(&shape)?, y.tensor_mut(&shape)?)
        })
    });
    for places in lines(shape, A::REDUCED) {
        let line: Vec<u32> = places.iter().map(|&at| x[at]).collect();
        let got: Vec<_> = places.iter().map(|&at| got[at]).collect();
        assert_same(&got, &expected(&line, len), std::any::type_name::<(D, A)>());
    }
}

#[test]
fn every_kind_on_any_layout_and_either_axis() {
    check::<gpu::Wide, PerRow>();
    check::<gpu::Warps, PerRow>();
    check::<gpu::Tall, PerColumn>();
    check::<gpu::Mma, PerRow>();
    check::<gpu::Mma, PerColumn>();
    check::<gpu::Tangled, PerRow>();
}

#[test]
fn any_number_of_threads() {
    check::<gpu::Threads<1>, PerRow>();
    check::<gpu::Threads<33>, PerRow>();
    check::<gpu::Threads<100>, PerRow>();
}

fn of_floats(x: &[f32], which: usize) -> Vec<f32> {
    let all = same_on_each(|device| {
        output(device, x.len(), |y| gpu::of_floats::launch(device, 1, &device.upload(x)?, y))
    });
    all.iter().map(|results| results[which]).collect()
}

#[test]
fn sums_of_floats_have_the_same_bits_everywhere() {
    let (x, mut sum) = (floats(1, 1300), 0.0);
    for (got, &x) in of_floats(&x, 0).into_iter().zip(&x) {
        assert_close(got.into(), sum, 1e-4);
        sum += f64::from(x);
    }
}

#[test]
fn what_has_broken_other_scans() {
    let mut x = [0.0; 1024];
    (x[511], x[700]) = (1.0, 1.0);
    assert_eq!(of_floats(&x, 0), [vec![0.0; 512], vec![1.0; 189], vec![2.0; 323]].concat());
    assert_same(&of_floats(&[2.0, f32::NAN, 7.0], 1)[..], &[2.0, f32::NAN, f32::NAN], "a NaN");
    let ascending: Vec<f32> = (1..=256u16).map(f32::from).collect();
    assert_eq!(of_floats(&ascending, 2), [1.0; 256]);
    assert_eq!(of_floats(&[1.0, 2.0, 3.0], 3), [17.0, 8.0, 3.0]);
}

#[test]
fn a_row_in_one_warp_needs_no_shared_memory() {
    use tilefold::scan::ScanScratch;
    assert_eq!(
        [ScanScratch::<gpu::Warps, f32>::BYTES, ScanScratch::<gpu::Wide, f32>::BYTES],
        [0, 64]
    );
}
