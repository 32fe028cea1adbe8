//! Shapes from extents and a thread count, and one scratch for several accumulators.

use crate::support::*;
use tilefold::distribution::Blocked;
use tilefold::prelude::*;
use tilefold::reduce::UpTo;

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod gpu {
    use tilefold::{distribution::Blocked, prelude::*, reduce::UpTo};

    pub type Shape = Blocked<S<2, 192>, 192, 2>;
    type Ranks = ArgProblem<u32, u32, u32, Shape>;

    /// Accumulators of one, two and again one word follow one another, twice over. The second instance's
    /// scratch is too large to have two halves.
    #[kernel(threads = 192, instances(halves = <[u32; 2]>, whole = <[u32; 200]>))]
    pub fn mixed<Largest: Value>(
        x: View<u32>,
        y: ViewMut<u32>,
        mut scratch: Scratch<Reduce2dProblem<u32, u32, Shape>, UpTo<Largest>>,
    ) {
        let mut x = x.load::<Shape>([0, 0]);
        for _ in 0..2 {
            x += block_reduce(&x, Sum, &mut scratch);
            let indexed = x.indexed(|[_, col]| col as u32);
            let best = block_reduce(&indexed, ArgMax, scratch.for_problem::<Ranks>());
            x += best.map(|best| best.index);
            x -= block_reduce(&x, Min, &mut scratch) / 2;
        }
        y.store(&x, [0, 0]);
    }
}

#[test]
fn one_scratch_serves_several_accumulators_and_problems() {
    let x: Vec<u32> = (0..2 * 190).map(|i| i * 7919 % 101).collect();
    let mut expected = x.clone();
    for row in expected.chunks_mut(190) {
        for _ in 0..2 {
            let best = row.iter().position(|x| Some(x) == row.iter().max()).unwrap();
            let added = row.iter().sum::<u32>() + best as u32;
            let least = row.iter().min().unwrap() + added;
            row.iter_mut().for_each(|x| *x = *x + added - least / 2);
        }
    }
    for has_halves in [true, false] {
        let got = same_on_each(|device| {
            let given = device.upload(&x)?;
            output(device, x.len(), |y| {
                let launch = if has_halves { gpu::halves::launch } else { gpu::whole::launch };
                launch(device, 1, given.tensor(&[2, 190])?, y.tensor_mut(&[2, 190])?)
            })
        });
        assert_eq!(got, expected);
    }
    type Problem = Reduce2dProblem<u32, u32, gpu::Shape>;
    assert_eq!(Scratch::<Problem, UpTo<[u32; 2]>>::BYTES, Scratch::<Problem, [u32; 2]>::BYTES);
}

/// What each thread holds, row by row.
fn holdings<D: Distribution>() -> Vec<Vec<[usize; 2]>> {
    assert_eq!(D::ERROR, None);
    let registers = 0..D::ROWS * D::COLS / D::THREADS;
    let held = |thread| registers.clone().map(|n| D::ENCODING.element(thread, n)).collect();
    (0..D::THREADS).map(held).collect()
}

#[test]
fn gives_the_shapes_that_one_would_write() {
    macro_rules! same {
        ($($blocked:ty = $shape:ty;)*) => {$(assert_eq!(holdings::<$blocked>(), holdings::<$shape>());)*};
    }
    same! {
        Blocked<S<1, 2048>, 256, 8> = Reduce2dShape<S<1, 8>, S<1, 2048>, S<1, 256>, S<1, 8>>;
        Blocked<S<1, 7168>, 448, 16> = Reduce2dShape<S<1, 14>, S<1, 7168>, S<1, 512>, S<1, 16>>;
        Blocked<S<4, 256>, 128> = Reduce2dShape<S<4, 1>, S<4, 256>, S<1, 128>, S<1, 4>>;
        Blocked<S<64, 64>, 128> = Reduce2dShape<S<4, 1>, S<64, 64>, S<2, 64>, S<1, 4>>;
        Blocked<S<1, 256>, 128> = Reduce2dShape<S<1, 4>, S<1, 256>, S<1, 64>, S<1, 2>>;
    }
}

#[test]
fn any_threads_that_divide_a_tile_hold_each_element_once() {
    macro_rules! check {
        ($($rows:literal $cols:literal $threads:literal $vector:literal,)*) => {$({
            let held = holdings::<Blocked<S<$rows, $cols>, $threads, $vector>>();
            assert_eq!(held.len(), $threads);
            let mut all = held.concat();
            all.sort();
            assert!(all.into_iter().eq((0..$rows).flat_map(|row| (0..$cols).map(move |col| [row, col]))));
        })*};
    }
    check! {
        1 1 1 4, 1 7 7 4, 1 33 11 4, 65 1 65 4, 7 33 21 3, 32 96 128 4, 256 2 64 4, 3 160 96 8,
        6 10 4 16, 2 65536 1024 8, 5 48 240 1, 12 36 54 6,
    }
}

#[test]
fn says_what_is_wrong() {
    let undivided = Some("the threads do not divide the tile's elements");
    assert_eq!(Blocked::<S<1, 100>, 64>::ERROR, undivided);
    assert_eq!(Blocked::<S<2, 8>, 64>::ERROR, undivided);
    assert_eq!(Blocked::<S<1, 64>, 0>::ERROR, Some("a tile's lengths must not be zero"));
}
