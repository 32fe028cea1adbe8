//! Code that gives a plausible wrong number: the right way to write each, and the simulator's warning.

use crate::support::*;
use tilefold::prelude::{Value, f16};
use tilefold::sim::Fault;
use tilefold::{Device, Error, Target};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
pub mod gpu {
    use tilefold::prelude::*;

    pub type Wide = Reduce2dShape<S<1, 4>, S<1, 1024>, S<1, 256>, S<1, 8>>;
    pub type Tall = Reduce2dShape<S<2, 2>, S<2, 64>, S<1, 32>, S<1, 1>>;
    type Lanes = Reduce2dShape<S<1, 1>, S<1, 32>, S<1, 32>, S<1, 1>>;
    pub type Problem<D> = Reduce2dProblem<f32, f32, D>;

    #[kernel(threads = 128)]
    pub fn row_max(x: View<f32>, y: ViewMut<f32>, mut scratch: Scratch<Problem<Tall>>) {
        let top = 2 * block_id();
        y.store(&x.reduce_rows(top, Max, &mut scratch), [top]);
    }

    #[kernel(threads = 128)]
    pub fn row_max_by_hand(x: View<f32>, y: ViewMut<f32>, mut scratch: Scratch<Problem<Tall>>) {
        let (top, mut partial) = (2 * block_id(), BlockReduce2d::empty(NoInit, Max));
        for tile in 0..x.cols().div_ceil(Tall::COLS) {
            BlockReduce2d::<Problem<Tall>>::fold(&mut partial, &x.load([top, tile * 64]), Max);
        }
        y.store(&partial.finish(Max, &mut scratch), [top]);
    }

    #[kernel(threads = 128)]
    pub fn total(x: View<f32, Aligned>, y: ViewMut<f32>, mut scratch: Scratch<Problem<Wide>>) {
        let mut sums = Tile::splat(0.0);
        for origin in x.tile_origins::<Wide>(0) {
            sums.zip_accumulate(&x.load::<Wide>(origin), |sum, x| sum + x);
        }
        y.store(&block_reduce(&sums, Sum, &mut scratch), [0]);
    }

    #[kernel(threads = 128)]
    pub fn total_by_hand(
        x: View<f32, Aligned>,
        y: ViewMut<f32>,
        mut scratch: Scratch<Problem<Wide>>,
    ) {
        let mut sums = Tile::splat(0.0);
        for tile in 0..x.cols().div_ceil(Wide::COLS) {
            let x = x.load::<Wide>([0, tile * Wide::COLS]).map(Some).fill_masked(None);
            sums = sums.zip(&x, |sum, x| x.map_or(sum, |x| sum + x));
        }
        y.store(&block_reduce(&sums, Sum, &mut scratch), [0]);
    }

    #[kernel(threads = 1)]
    pub fn pick(x: View<u32>, y: ViewMut<u32, Fixed<1, 2>>, at: usize) {
        y.set([0], x.row_view(at).at([1]));
        y.set([1], x.column_view(2).at([at]));
    }

    #[kernel(threads = 1)]
    pub fn pick_by_hand(x: View<u32>, y: ViewMut<u32, Fixed<1, 2>>, at: usize) {
        y.set([0], x.at([at, 1]));
        y.set([1], x.at([at, 2]));
    }

    /// The second row starts 8 bytes past a multiple of 16.
    #[kernel(threads = 128)]
    pub fn second_row(x: View<f32, Fixed<2, 1026>>, y: ViewMut<f32, Aligned>) {
        x.allow_unread();
        y.store(&x.row_view(1).load::<Wide>([0]), [0]);
    }

    tilefold::value! {
        #[derive(Debug, PartialEq)]
        pub struct Q8 as repr(C) { pub d: f16, pub qs: [i8; 32] }
    }
    tilefold::value! {
        #[derive(Debug, PartialEq)]
        pub struct Rgb as repr(C) { pub channels: [u8; 3] }
    }
    tilefold::value! {
        #[derive(Debug, PartialEq)]
        pub struct Holes as repr(C) { pub flag: bool, pub wide: f64, pub pair: [Rgb; 2] }
    }
    tilefold::value! {
        #[derive(Debug, PartialEq)]
        #[repr(packed)]
        pub struct Tight as repr(C) { pub tag: u8, pub wide: u64, pub half: i16 }
    }

    #[kernel(threads = 32)]
    pub fn dequantise(x: View<Q8>, y: ViewMut<f32>) {
        let Q8 { d, qs } = x.at([thread_id()]);
        let mut sum = 0;
        static_for::<0, 32, 1>(|i| sum += (i as i32 + 1) * i32::from(qs[i]));
        y.set([thread_id()], d.to_f32() * sum as f32);
    }

    #[kernel(threads = 1)]
    pub fn copy(x: View<u8>, y: ViewMut<u8, PerBlock<1, 1>>) {
        y.set([0], x.at([block_id()]));
    }

    /// Moves values by every way there is: as an argument, in a tile, in shared memory and by shuffle.
    #[kernel(threads = 32, instances(<Q8>, <Rgb>, <Holes>, <Tight>))]
    pub fn reverse<T: Value>(x: View<T>, y: ViewMut<T>, padding: T, mut s: Shared<T, S<32>>) {
        s.store(&x.load_padded::<Lanes>([0], padding));
        let theirs = s[30 - thread_id() / 2 * 2 + thread_id() % 2];
        y.set([thread_id()], tilefold::arch::shuffle_xor(theirs, 1).get());
    }
}

/// Only the simulator runs these.
#[tilefold::kernels(targets(sm_90))]
mod wrong {
    use tilefold::prelude::*;

    type Wide = Reduce2dShape<S<1, 4>, S<1, 1024>, S<1, 256>, S<1, 8>>;

    /// Combines three tiles that lie `step` apart.
    #[kernel(threads = 128)]
    pub fn zipped(x: View<f32, Aligned>, y: ViewMut<f32, Aligned>, first: usize, step: i64) {
        let (weights, mut sums) = (y.load::<Wide>([0]), Tile::<f32, Wide>::splat(0.0));
        for tile in 0..3 {
            let x = x.load::<Wide>([(first as i64 + tile * step) as usize]);
            let x = weights.zip(&x.map(|x| x * 2.0), |weight, x| weight + x);
            sums = sums.zip(&x, |sum, x| sum + x); // erases
        }
        y.store(&sums, [0]);
    }

    tilefold::value! { pub struct Padded { pub d: f16, pub qs: [i8; 32] } }
    tilefold::value! { #[repr(C)] pub struct Shifted { pub low: u32, pub high: f64, pub last: [u32; 1] } }
    tilefold::value! { pub struct Plain { pub low: u32, pub high: f64 } }
    tilefold::value! { #[repr(C)] pub struct Same { pub low: f64, pub high: [u32; 2] } }

    #[kernel(threads = 1, instances(<Padded>, <Shifted>, <Plain>, <Same>))]
    pub fn first<T: Value>(x: View<T>) {
        x.at([0]); // padded
    }

    #[kernel(threads = 1)]
    pub fn index(x: View<u32>, at: usize) {
        x.at([at]); // ambiguous
    }
}

fn strict() -> Device {
    Device::sim(Target::Sm90).strict()
}

/// Asserts that the launch got a warning at the line of this file that ends in `comment`.
#[track_caller]
fn assert_warned(outcome: Outcome, fault: Fault, comment: &str, words: &str) {
    let Err(Error::Fault { report, .. }) = outcome else { panic!("{outcome:?} is no warning") };
    assert_eq!(report.fault, fault, "{report}");
    let line = report.parties[0].location.unwrap().line() as usize;
    assert!(include_str!("traps.rs").lines().nth(line - 1).unwrap().ends_with(comment), "{report}");
    assert!(report.to_string().contains(words), "{report}");
}

#[test]
fn rows_of_any_length_are_reduced_whole() {
    for cols in [1, 63, 64, 65, 3000] {
        let x = Vec::from_iter((0..3 * cols).map(|i| i as f32));
        let maxima = same_on_each(|device| {
            let x = device.upload(&x)?;
            output(device, 3, |y| gpu::row_max::launch(device, 2, x.tensor(&[3, cols])?, y))
        });
        assert_eq!(maxima, [1, 2, 3].map(|rows| (rows * cols - 1) as f32));
    }
}

#[test]
fn running_sums_outlive_a_ragged_tile() {
    for len in [0, 4, 2048, 2560] {
        let total = same_on_each(|device| {
            let x = device.upload(&vec![1.0; len])?;
            output(device, 1, |y| gpu::total::launch(device, 1, &x, y))
        });
        assert_eq!(total, [len as f32]);
    }
}

#[test]
fn a_zip_that_erases_running_sums_is_warned_of() -> Outcome {
    let run = |len: usize, first: usize, step: i64| {
        let device = strict();
        let (x, mut y) = (device.upload(&vec![1.0; len])?, device.upload(&[0.0; 1024])?);
        wrong::zipped::launch(&device, 1, &x, &mut y, first, step)
    };
    for (len, first, step) in [(2560, 0, 1024), (2560, 2048, -1024), (2048, 0, 1024)] {
        assert_warned(run(len, first, step), Fault::ErasedByMask, "// erases", "zip_accumulate");
    }
    // Whole tiles lose nothing, and a stencil is meant to end early.
    run(3072, 0, 1024)?;
    run(1000, 0, 4)
}

#[test]
fn rows_and_columns_mean_the_same_for_any_batch() {
    for batch in [1, 2, 3] {
        let picked = same_on_each(|device| {
            let x = device.upload(&Vec::from_iter(0..4 * batch as u32))?;
            output(device, 2, |y| {
                gpu::pick::launch(device, 1, x.tensor(&[batch, 4])?, y, batch - 1)
            })
        });
        assert_eq!(picked, [3, 2].map(|back| 4 * batch as u32 - back));
    }
    let x = Vec::from_iter((0..2052).map(|i| i as f32));
    let row = same_on_each(|device| {
        output(device, 1024, |y| gpu::second_row::launch(device, 1, &device.upload(&x)?, y))
    });
    assert_eq!(row, x[1026..2050]);
}

#[test]
fn a_row_past_the_last_is_a_fault() -> Outcome {
    let device = strict();
    let x = device.upload(&[0; 8])?;
    let outcome = output(&device, 2, |y| gpu::pick::launch(&device, 1, x.tensor(&[2, 4])?, y, 2));
    assert_refused(outcome, "index 2 where the length is 2");
    Ok(())
}

#[test]
fn one_index_into_a_matrix_is_warned_of() -> Outcome {
    let device = strict();
    let x = device.upload(&[0; 8])?;
    let run = |shape: &[usize], at: usize| wrong::index::launch(&device, 1, x.tensor(shape)?, at);
    assert_warned(run(&[2, 4], 1), Fault::AmbiguousIndex, "// ambiguous", "2 x 4");
    run(&[2, 4], 0)?;
    run(&[1, 8], 1)?;
    run(&[8, 1], 1)
}

#[test]
fn a_struct_in_c_layout_reads_foreign_bytes() {
    assert_eq!(
        [gpu::Q8::BYTES, gpu::Rgb::BYTES, gpu::Holes::BYTES, gpu::Tight::BYTES],
        [34, 3, 24, 11]
    );
    let quant = |block: usize, i: usize| (block * 37 + i * 11) as i8;
    let block = |block: usize| {
        let scale = f16::from_f32(block as f32 / 4.0).to_le_bytes();
        scale.into_iter().chain((0..32).map(move |i| quant(block, i) as u8))
    };
    let bytes = Vec::from_iter((0..32).flat_map(block));
    let sums = same_on_each(|device| {
        let bytes = device.upload(&bytes)?;
        let address = tilefold::Tensor::from(&bytes).address();
        // SAFETY: the buffer outlives the launch, and has the bytes of 32 blocks.
        let x = unsafe { tilefold::Tensor::<gpu::Q8>::from_raw(device, address, 32) };
        output(device, 32, |y| gpu::dequantise::launch(device, 1, x, y))
    });
    let weighted =
        |block| (0..32).map(|i| (i + 1) as f32 * f32::from(quant(block, i))).sum::<f32>();
    assert_eq!(sums, Vec::from_iter((0..32).map(|block| block as f32 / 4.0 * weighted(block))));
}

#[test]
fn a_struct_in_c_layout_has_the_offsets_of_its_rust_type() -> Outcome {
    fn bytes_of<T: Value>(value: T) -> Outcome<Vec<u8>> {
        let device = strict();
        let mut bytes = device.zeros::<u8>(T::BYTES)?;
        let x = device.upload(&[value])?;
        // SAFETY: the buffer outlives the launch, and has that many bytes.
        let x = unsafe {
            tilefold::Tensor::from_raw(&device, tilefold::Tensor::from(&x).address(), T::BYTES)
        };
        gpu::copy::launch(&device, T::BYTES, x, &mut bytes)?;
        bytes.to_vec()
    }
    let pair = [[1, 2, 3], [4, 5, 6]].map(|channels| gpu::Rgb { channels });
    assert_eq!(
        bytes_of(gpu::Holes { flag: true, wide: -2.0, pair })?,
        [[1, 0, 0, 0, 0, 0, 0, 0], (-2f64).to_le_bytes(), [1, 2, 3, 4, 5, 6, 0, 0]].concat()
    );
    let tight = gpu::Tight { tag: 1, wide: 0x0908_0706_0504_0302, half: 0x0b0a };
    assert_eq!(bytes_of(tight)?, Vec::from_iter(1..=11));
    Ok(())
}

#[test]
fn structs_in_c_layout_move_like_any_value() {
    macro_rules! check {
        ($type:ty, $make:expr) => {
            let mut x: Vec<$type> = (0..32u8).map($make).collect();
            let reversed = same_on_each(|device| {
                let given = device.upload(&x[..31])?;
                output(device, 32, |y| gpu::reverse::<$type>::launch(device, 1, &given, y, x[31]))
            });
            x.reverse();
            assert_eq!(reversed, x);
        };
    }
    let rgb = |i: u8| gpu::Rgb { channels: [i, !i, 200 + i] };
    check!(gpu::Rgb, rgb);
    check!(gpu::Q8, |i| gpu::Q8 {
        d: i.into(),
        qs: std::array::from_fn(|j| i as i8 - 3 * j as i8)
    });
    check!(gpu::Holes, |i| gpu::Holes {
        flag: i % 3 == 0,
        wide: f64::from(i) / -7.0,
        pair: [rgb(i), rgb(i + 9)]
    });
    check!(gpu::Tight, |i| gpu::Tight {
        tag: !i,
        wide: u64::MAX / (7 + u64::from(i)),
        half: -i16::from(i)
    });
}

#[test]
fn a_view_of_a_padded_struct_is_warned_of() -> Outcome {
    let device = strict();
    macro_rules! run {
        ($type:ident) => {
            wrong::first::<wrong::$type>::launch(&device, 1, &device.zeros(1)?)
        };
    }
    assert_warned(run!(Padded), Fault::PaddedStruct, "// padded", "132 bytes");
    assert_warned(run!(Shifted), Fault::PaddedStruct, "// padded", "and 24 in Rust");
    run!(Plain)?;
    run!(Same)
}
