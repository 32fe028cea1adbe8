//! Tiles and views.

use crate::support::*;
use rand::prelude::*;
use tilefold::prelude::*;
use tilefold::runtime::Instance;
use tilefold::{Device, Tensor, TensorMut};

#[tilefold::kernels(listings)]
pub mod gpu {
    use tilefold::distribution::{Encoding, Factor::*};
    use tilefold::prelude::*;
    use tilefold::tile::{Layout, Strided};

    pub type Patch = Reduce2dShape<S<2, 1>, S<8, 64>, S<4, 64>, S<1, 16>>;

    #[kernel(threads = Patch::THREADS, instances(
        <u8, Strided>, <f16, Strided>, <f32, Strided>, <f64, Strided>, <(u32, u8, f32), Strided>, aligned_copy = <f16, Aligned>,
    ))]
    pub fn copy<T: Value, L: Layout>(x: View<T, L>, y: ViewMut<T, L>, top: usize, left: usize) {
        x.allow_unread();
        y.store(&x.load::<Patch>([top, left]), [top, left]);
    }

    type ByColumn = Reduce2dProblem<i32, i32, Patch, PerColumn>;

    /// Scales by a vector, drops what is above the diagonal, subtracts column sums, and totals those.
    #[kernel(threads = Patch::THREADS)]
    pub fn pipeline(
        x: View<i16>,
        scale: View<i32>,
        y: ViewMut<i32>,
        total: ViewMut<i32>,
        mut columns: Scratch<ByColumn>,
        mut all: Scratch<Reduce2dProblem<i32, i32, Reduced<Patch, PerColumn>>>,
    ) {
        let scale = scale.load::<Reduced<Patch, PerColumn>>([0]).broadcast();
        let x = x.load::<Patch>([0, 0]).cast::<i32>().zip(&scale, |x, scale| x * scale);
        let kept = x.mask(|_, [row, col]| col <= 9 * row);
        let sums = block_reduce(&kept, Sum, &mut columns);
        // A masked element would divide by zero.
        y.store(&kept.zip(&sums.broadcast(), |x, sum| x - sum + 100_000 / x), [0, 0]);
        total.store(&block_reduce(&sums, Sum, &mut all), [0]);
    }

    pub type Packed = Reduce2dShape<S<1, 2>, S<4, 512>, S<2, 128>, S<2, 4>>;
    type PackedRows = Reduce2dProblem<u8, u32, Packed>;

    #[kernel(threads = Packed::THREADS)]
    pub fn packs(
        x: View<u8>,
        swapped: ViewMut<u8>,
        corners: ViewMut<u32>,
        sums: ViewMut<u32>,
        mut scratch: Scratch<PackedRows>,
    ) {
        let x = x.load::<Packed>([0, 0]);
        swapped.store(&x.map_packs::<2, 1, _>(|[upper, lower]| [lower, upper]), [0, 0]);
        x.sweep_packs::<2, 4>(|pack, [row, col]| {
            corners.set([row / 2, col / 4], pack[1][3].map_or(999, u32::from))
        });

        let from = Results::<PackedRows, u32>::from_fn(|[row, _]| Some(1000 * row as u32));
        let mut partial = BlockReduce2d::<PackedRows>::empty(&from, Sum);
        BlockReduce2d::fold_packs::<2, 4, 2, _>(&mut partial, &x, Sum, |mut sums, pack| {
            static_ford(S::<2, 4>, |[row, col]| sums[row] += pack[row][col].map_or(0, u32::from));
            sums
        });
        partial.rescale(&Tile::splat(2), |sum, factor| sum * factor);
        sums.store(&partial.finish(Sum, &mut scratch), [0]);
    }

    tilefold::distribution! {
        pub Scrambled = Encoding::new(&[2, 4, 2], &[3, 8]).lanes(&[Col(1), Row(1)]).registers(&[Row(2), Col(0), Row(0)]);
    }

    #[kernel(threads = 32)]
    pub fn registers(x: View<u32>, raw: ViewMut<[u32; 12]>, back: ViewMut<u32>) {
        let registers = x.load::<Scrambled>([0, 0]).to_registers(0);
        raw.set([thread_id()], registers);
        back.store(&Tile::<_, Scrambled>::from_registers(registers), [0, 0]);
    }

    #[kernel(threads = 64, instances(<i32>, <u64>))]
    pub fn atomics<T: tilefold::tile::Atomic>(x: View<T>, y: ViewMut<T>) {
        if let Some(x) = x.get([64 * block_id() + thread_id()]) {
            y.atomic_add([0], x);
            y.atomic_min([1], x);
            y.atomic_max([2], x);
        }
    }
}

fn check_copies<T: Value + PartialEq + std::fmt::Debug>(value: impl Fn(usize) -> T)
where
    gpu::copy<T, tilefold::tile::Strided>: Instance,
{
    let (x, blank): (Vec<T>, _) = ((1..=4000).map(&value).collect(), value(0));
    for seed in 0..24 {
        let random = &mut random(seed);
        let mut pick = |choices: &[usize]| *choices.choose(random).unwrap();
        let (shape, origin) = (
            [pick(&[0, 1, 7, 8, 12]), pick(&[1, 16, 45, 64, 80])],
            [pick(&[0, 0, 5]), pick(&[0, 0, 16, 3, 90])],
        );
        let [from, to] = [(); 2].map(|()| {
            (
                pick(&[0, 0, 16, 1]),
                [[96, 1], [96, 1], [81, 1], [1, 12], [200, 2]][pick(&[0, 1, 2, 3, 4])],
            )
        });
        let got = same_on_each(|device| {
            let (x, mut y) = (device.upload(&x)?, device.upload(&[blank; 4000])?);
            let x = Tensor::from(&x).strided(from.0, &shape, &from.1)?;
            let into = TensorMut::from(&mut y).strided(to.0, &shape, &to.1)?;
            gpu::copy::<T, tilefold::tile::Strided>::launch(
                device, 1, x, into, origin[0], origin[1],
            )?;
            y.to_vec()
        });
        let mut expected = vec![blank; 4000];
        for row in origin[0]..shape[0].min(origin[0] + 8) {
            for col in origin[1]..shape[1].min(origin[1] + 64) {
                expected[to.0 + row * to.1[0] + col * to.1[1]] =
                    x[from.0 + row * from.1[0] + col * from.1[1]];
            }
        }
        assert!(got == expected, "seed {seed}");
    }
}

#[test]
fn loads_and_stores_touch_exactly_the_elements_inside_the_view() {
    check_copies(|i| (i % 251) as u8);
    check_copies(|i| f16::from_bits(i as u16));
    check_copies(|i| i as f32);
    check_copies(|i| i as f64 / 3.0);
    check_copies(|i| (i as u32, i as u8, -(i as f32)));
}

#[test]
fn accesses_are_16_bytes_wide_exactly_where_alignment_allows() {
    for (offset, left, wide) in [(0, 0, true), (8, 8, true), (1, 0, false), (0, 4, false)] {
        let device = Device::sim(Target::Sm90);
        let (x, mut y) = (device.zeros::<f16>(1000).unwrap(), device.zeros::<f16>(1000).unwrap());
        let x = Tensor::from(&x).strided(offset, &[5, 40], &[48, 1]).unwrap();
        let y = TensorMut::from(&mut y).strided(offset, &[5, 40], &[48, 1]).unwrap();
        match offset {
            1 => gpu::copy::<f16, tilefold::tile::Strided>::launch(&device, 1, x, y, 0usize, left),
            _ => gpu::aligned_copy::launch(&device, 1, x, y, 0usize, left),
        }
        .unwrap();
        let (did, bytes) = (device.statistics().unwrap(), 2 * 5 * (40 - left as u64));
        let expected = (bytes, bytes * u64::from(wide));
        assert_eq!((did.bytes_written, did.bytes_written_wide), expected);
        // A strided view also reads the vectors around a run that is not aligned.
        assert!(offset == 1 || (did.bytes_read, did.bytes_read_wide) == expected, "{did:?}");
        assert_eq!(did.bytes_read_wide > 0, wide || offset == 1);
    }
}

#[test]
fn masks_travel_through_map_zip_and_broadcast() {
    let (x, scale): (Vec<i16>, Vec<i32>) = ((1..=7 * 50).collect(), (2..52).collect());
    let (y, total) = same_on_each(|device| {
        let (x, scale, mut total) = (device.upload(&x)?, device.upload(&scale)?, device.zeros(1)?);
        let y = output(device, 8 * 64, |y| {
            gpu::pipeline::launch(
                device,
                1,
                x.tensor(&[7, 50])?,
                &scale,
                y.tensor_mut(&[8, 64])?,
                &mut total,
            )
        })?;
        Ok((y, total.to_vec()?))
    });
    let kept = |row: usize, col: usize| {
        (row < 7 && col < 50 && col <= 9 * row).then(|| i32::from(x[row * 50 + col]) * scale[col])
    };
    let sum = |col| (0..8).filter_map(|row| kept(row, col)).sum::<i32>();
    assert_eq!(
        y,
        (0..512)
            .map(|i| kept(i / 64, i % 64).map_or(0, |x| x - sum(i % 64) + 100_000 / x))
            .collect::<Vec<_>>()
    );
    assert_eq!(total, [(0..64).map(sum).sum::<i32>()]);
}

#[test]
fn packs_hand_over_neighbouring_elements() {
    let x: Vec<u8> = (0..4 * 502).map(|i| (i * 7 % 256) as u8).collect();
    let (swapped, corners, sums) = same_on_each(|device| {
        let (x, mut swapped, mut corners) =
            (device.upload(&x)?, device.zeros::<u8>(4 * 502)?, device.zeros::<u32>(256)?);
        let sums = output(device, 4, |sums| {
            gpu::packs::launch(
                device,
                1,
                x.tensor(&[4, 502])?,
                swapped.tensor_mut(&[4, 502])?,
                corners.tensor_mut(&[2, 128])?,
                sums,
            )
        })?;
        Ok((swapped.to_vec()?, corners.to_vec()?, sums))
    });
    let rows: Vec<&[u8]> = x.chunks(502).collect();
    assert_eq!(swapped, [rows[1], rows[0], rows[3], rows[2]].concat());
    assert_eq!(
        corners,
        (0..256)
            .map(|i| rows[i / 128 * 2 + 1].get(i % 128 * 4 + 3).map_or(999, |&x| x.into()))
            .collect::<Vec<u32>>()
    );
    assert_eq!(
        sums,
        (0..4)
            .map(|row| 2
                * (1000 * row as u32 + rows[row].iter().map(|&x| u32::from(x)).sum::<u32>()))
            .collect::<Vec<_>>()
    );
}

#[test]
fn raw_registers_are_in_the_encoding_s_order() {
    let x: Vec<u32> = (0..16 * 24).collect();
    let (raw, back) = same_on_each(|device| {
        let (x, mut raw) = (device.upload(&x)?, device.zeros::<[u32; 12]>(32)?);
        let back = output(device, 16 * 24, |back| {
            gpu::registers::launch(
                device,
                1,
                x.tensor(&[16, 24])?,
                &mut raw,
                back.tensor_mut(&[16, 24])?,
            )
        })?;
        Ok((raw.to_vec()?, back))
    });
    assert_eq!(back, x);
    for (thread, register) in
        (0..32).flat_map(|thread| (0..12).map(move |register| (thread, register)))
    {
        let (row, col) =
            (register % 2 * 8 + thread % 4 * 2 + register / 6, register / 2 % 3 * 8 + thread / 4);
        assert_eq!(raw[thread][register] as usize, row * 24 + col);
    }
}

#[test]
fn atomics_count_every_block() {
    let signed: Vec<i32> = (-600..400).collect();
    assert_eq!(
        same_on_each(|device| output(device, 3, |y| gpu::atomics::<i32>::launch(
            device,
            16,
            &device.upload(&signed)?,
            y
        ))),
        [-100_500, -600, 399]
    );
    let unsigned = [u64::MAX - 1, 5, 1 << 40];
    assert_eq!(
        same_on_each(|device| output(device, 3, |y| gpu::atomics::<u64>::launch(
            device,
            1,
            &device.upload(&unsigned)?,
            y
        ))),
        [(1 << 40) + 3, 0, u64::MAX - 1]
    );
}
