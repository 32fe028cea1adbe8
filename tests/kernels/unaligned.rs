//! Tiles of rows that start anywhere. The simulator and the emulator report any byte outside a tensor.

use crate::support::*;
use std::fmt::Debug;
use tilefold::prelude::*;
use tilefold::runtime::Instance;
use tilefold::{Tensor, TensorMut};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
pub mod gpu {
    use tilefold::prelude::*;

    /// A thread has two runs of 16 bytes in one row, or one in each of two rows.
    pub type Bytes = Reduce2dShape<S<1, 2>, S<1, 2048>, S<1, 512>, S<1, 16>>;
    pub type Halves = Reduce2dShape<S<1, 2>, S<1, 1024>, S<1, 256>, S<1, 8>>;
    pub type Words = Reduce2dShape<S<1, 2>, S<1, 512>, S<1, 128>, S<1, 4>>;
    pub type Doubles = Reduce2dShape<S<1, 2>, S<1, 256>, S<1, 64>, S<1, 2>>;
    pub type Patch = Reduce2dShape<S<2, 1>, S<16, 64>, S<4, 64>, S<1, 8>>;

    /// Loads a tile at `[0, left]` into `loaded`, an element at a time, and stores it there in `stored`.
    #[kernel(threads = 64, instances(
        <u8, Bytes>, <u16, Halves>, <u32, Words>, <u64, Doubles>, <u16, Patch>, <u32, Patch>,
    ))]
    pub fn moves<T: Value, D: Distribution>(
        x: View<T>,
        loaded: ViewMut<T>,
        stored: ViewMut<T>,
        left: usize,
    ) {
        x.allow_unread();
        let tile = x.load::<D>([0, left]);
        loaded.scatter(&tile, |value, place| (place, value));
        stored.store(&tile.mask(|_, [_, col]| col != 21), [0, left]);
    }

    /// Each thread has its own view: an offset, rows, columns and a row stride. Without rows, it
    /// does not come.
    #[kernel(threads = 64)]
    pub fn own_views(x: View<u16>, views: View<[u32; 4]>, y: ViewMut<[u32; 16]>) {
        let [offset, rows, cols, stride] = views.at([thread_id()]);
        if rows > 0 {
            let view =
                x.matrix(offset as usize, [rows as usize, cols as usize], [stride as usize, 1]);
            let tile = view.load_padded::<Patch>([0, 0], 9999).cast::<u32>();
            y.set([thread_id()], tile.to_registers(0));
        }
    }

    type Wide = Reduce2dShape<S<1, 8>, S<1, 8192>, S<1, 256>, S<1, 8>>;

    #[kernel(threads = Wide::THREADS)]
    pub fn doubles_rows(x: View<bf16>, y: ViewMut<bf16>) {
        for tile in 0..x.cols().div_ceil(Wide::COLS) {
            let origin = [block_id(), tile * Wide::COLS];
            y.store(&x.load::<Wide>(origin).map(|x| (2.0 * x.cast::<f32>()).cast()), origin);
        }
    }
}

/// Moves tiles of `rows` at every skew: whole ones, and ones that the view ends in or just after.
fn check_moves<T: Value + PartialEq + Debug, D: Distribution>(rows: usize, value: fn(usize) -> T)
where
    gpu::moves<T, D>: Instance,
{
    let (run, blank) = (16 / size_of::<T>(), value(0));
    let x: Vec<T> = (0..2200).map(|i| value(1 + i % 251)).collect();
    for skew in 0..run {
        let lefts = [0, 1, run - 1, run + skew, 0, 3];
        let widths = [D::COLS, D::COLS + run, D::COLS - 1, D::COLS / 2 + run + 1, run + 1, 0];
        for (left, width) in lefts.into_iter().zip(widths) {
            let (shape, strides) = ([rows, left + width], [left + width + 1, 1]);
            let to = (3 * skew + 1) % run;
            let got = same_on_each(|device| {
                let (x, mut stored) = (device.upload(&x)?, device.upload(&vec![blank; x.len()])?);
                let mut loaded = device.upload(&vec![blank; D::ROWS * D::COLS])?;
                gpu::moves::<T, D>::launch(
                    device,
                    1,
                    Tensor::from(&x).strided(skew, &shape, &strides)?,
                    loaded.tensor_mut(&[D::ROWS, D::COLS])?,
                    TensorMut::from(&mut stored).strided(to, &shape, &strides)?,
                    left,
                )?;
                Ok((loaded.to_vec()?, stored.to_vec()?))
            });
            let (mut loaded, mut stored) = (vec![blank; D::ROWS * D::COLS], vec![blank; x.len()]);
            for row in 0..rows {
                for col in 0..width.min(D::COLS) {
                    let place = row * strides[0] + left + col;
                    loaded[row * D::COLS + col] = x[skew + place];
                    stored[to + place] = if col == 21 { blank } else { x[skew + place] };
                }
            }
            assert_same(&got, &(loaded, stored), &format!("{width} from {left} at skew {skew}"));
        }
    }
}

#[test]
fn a_row_moves_at_every_skew() {
    check_moves::<u8, gpu::Bytes>(1, |i| i as u8);
    check_moves::<u16, gpu::Halves>(1, |i| 257 * i as u16);
    check_moves::<u32, gpu::Words>(1, |i| 0x0101_0101 * i as u32);
    check_moves::<u64, gpu::Doubles>(1, |i| 0x0100_0001_0000_0001 * i as u64);
}

#[test]
fn rows_of_different_skews_move_together() {
    check_moves::<u16, gpu::Patch>(13, |i| 257 * i as u16);
    check_moves::<u32, gpu::Patch>(16, |i| 0x0101_0101 * i as u32);
}

#[test]
fn threads_may_differ_in_their_views_and_in_whether_they_load() {
    let x: Vec<u16> = (0..3000).collect();
    let usual = [3, 16, 75, 77];
    // In the last, the addresses are as usual for the first row that some threads hold.
    let others =
        [[3, 0, 75, 77], [11, 16, 75, 77], [3, 6, 75, 77], [3, 16, 30, 77], [3, 16, 75, 85]];
    for (other, period) in others.into_iter().flat_map(|other| [(other, 3), (other, 37)]) {
        let views = Vec::from_iter((0..64).map(|id| if id % period == 2 { other } else { usual }));
        let load = |views: &[[u32; 4]]| {
            same_on_each(|device| {
                let (x, views) = (device.upload(&x)?, device.upload(views)?);
                output(device, 64, |y| gpu::own_views::launch(device, 1, &x, &views, y))
            })
        };
        // With 64 columns and a stride of 64, each element is its own position.
        let positions = load(&[[0, 16, 64, 64]; 64]);
        for ((got, positions), [offset, rows, cols, stride]) in
            load(&views).into_iter().zip(positions).zip(views)
        {
            let expected = positions.map(|place| match (place / 64, place % 64) {
                _ if rows == 0 => 0,
                (row, col) if row < rows && col < cols => offset + row * stride + col,
                _ => 9999,
            });
            assert_eq!(got, expected, "{other:?} in one thread of {period}");
        }
    }
}

#[cfg(feature = "emulator")]
#[test]
fn rows_of_an_odd_length_take_few_more_sectors_than_their_bytes() -> Outcome {
    const SHAPE: [usize; 2] = [8, 50_257];
    for target in [Target::Sm90, Target::Gfx942] {
        let device: tilefold::Device = tilefold::runtime::Emulator::new(target).profiled().into();
        let x = device.upload(&vec![bf16::ONE; SHAPE[0] * SHAPE[1]])?;
        let y = output(&device, x.len(), |y| {
            gpu::doubles_rows::launch(&device, SHAPE[0], x.tensor(&SHAPE)?, y.tensor_mut(&SHAPE)?)
        })?;
        assert!(y.iter().all(|y| y.to_f32() == 2.0));
        let (profile, ideal) = (device.take_profiles().remove(0), 2 * x.len() as u64 / 32);
        assert!(4 * profile.sectors_read <= 5 * ideal, "{profile}");
        assert!(target.is_nvidia() || 4 * profile.sectors_written <= 5 * ideal, "{profile}");
        assert_eq!(profile.spill_bytes, Some(0));
    }
    Ok(())
}
