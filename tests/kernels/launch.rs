//! What a launch accepts, and what it refuses.

use crate::support::*;
use tilefold::prelude::*;
use tilefold::{Device, Error, Tensor, TensorMut};

#[tilefold::kernels(listings)]
pub mod gpu {
    use tilefold::prelude::*;
    use tilefold::tile::Aliased;

    tilefold::value! {
        #[derive(Debug, PartialEq)]
        pub struct Mixed { pub flag: bool, pub wide: f64, pub narrow: f16 }
    }

    #[kernel(threads = 1)]
    pub fn echo(
        device: i8,
        grid: usize,
        (a, b): (f32, u16),
        mixed: Mixed,
        y: ViewMut<(i8, usize, (f32, u16), Mixed)>,
    ) {
        y.set([0], (device, grid, (a, b), mixed));
    }

    #[kernel(threads = 3)]
    pub fn whereabouts(y: ViewMut<([usize; 3], [usize; 3], usize)>) {
        let ([x, row, plane], [width, height, _]) = (block_index(), grid_size());
        if thread_id() == 0 {
            y.set(
                [(plane * height + row) * width + x],
                (block_index(), grid_size(), block_threads()),
            );
        }
    }

    #[kernel(threads = 4)]
    pub fn layouts(a: View<f32, Aligned>, b: View<f32, PerBlock<2, 4>>, y: ViewMut<f32>) {
        if thread_id() == 0 {
            y.set([block_id()], a.at([0, 0]) + b.at([1, 3]));
        }
    }

    #[kernel(threads = 4)]
    pub fn double(x: View<u32, tilefold::tile::Strided, Aliased>, y: ViewMut<u32>) {
        y.set([thread_id()], 2 * x.at([thread_id()]));
    }

    /// The slices come before and after a buffer of fixed size, and none may overlap another.
    #[kernel(threads = 32)]
    pub fn sized_at_launch(
        y: ViewMut<u32>,
        mut a: SharedSlice<u8>,
        mut b: Shared<u32, S<5>>,
        mut c: SharedSlice<u32>,
    ) {
        a.fill(1);
        b.fill(20);
        c.fill(300);
        y.atomic_store([0], u32::from(a[a.len() - 1]) + b[0] + b[4] + c[0] + c[c.len() - 1]);
    }
}

#[test]
fn values_cross_whole() {
    let mixed = gpu::Mixed { flag: true, wide: -1e300, narrow: f16::PI };
    let sent = (-7i8, usize::MAX - 5, (1.5f32, 65_000u16), mixed);
    assert_eq!(
        same_on_each(|device| output(device, 1, |y| gpu::echo::launch(
            device, 1, sent.0, sent.1, sent.2, mixed, y
        ))),
        [sent]
    );
}

#[test]
fn a_grid_has_three_axes() {
    let got = same_on_each(|device| {
        output(device, 24, |y| gpu::whereabouts::launch(device, [2, 3, 4], y))
    });
    assert_eq!(got, (0..24).map(|i| ([i % 2, i / 2 % 3, i / 6], [2, 3, 4], 3)).collect::<Vec<_>>());
    assert_eq!(
        same_on_each(|device| output(device, 1, |y| gpu::whereabouts::launch(device, 0, y))),
        [([0; 3], [0; 3], 0)]
    );
}

#[test]
fn shared_memory_is_sized_at_launch_up_to_the_target_s_limit() {
    assert_eq!(
        same_on_each(|device| output(device, 1, |y| gpu::sized_at_launch::launch(
            device, 1, y, 17, 14_000
        ))),
        [641]
    );
    let launch = |target, len| {
        let device = Device::sim(target);
        output(&device, 1, |y| gpu::sized_at_launch::launch(&device, 1, y, 1, len))
    };
    assert_eq!(launch(Target::Sm90, 20_000).unwrap(), [641]);
    assert_refused(
        launch(Target::Gfx942, 20_000),
        "needs 80048 bytes of shared memory, and sim:gfx942 has 65536",
    );
    assert_refused(launch(Target::Sm90, usize::MAX), "bytes of shared memory");
}

#[test]
fn a_tensor_that_does_not_fit_its_layout_is_refused_and_nothing_is_written() -> Outcome {
    let device = Device::sim(Target::Gfx942);
    let (x, mut y) = (device.upload(&[1f32; 64])?, device.zeros::<f32>(2)?);
    let part = |offset, shape: &[usize], strides: &[usize]| {
        Tensor::from(&x).strided(offset, shape, strides).unwrap()
    };
    let (a, b) = (part(0, &[2, 4], &[8, 1]), part(0, &[4, 4], &[4, 1]));
    let mut launch = |grid: [usize; 2], a: &Tensor<f32>, b: &Tensor<f32>| {
        gpu::layouts::launch(&device, grid, a, b, &mut y)
    };

    assert_refused(
        launch([3, 1], &a, &b),
        "kernel `layouts`: `b` must hold 3 x 2 rows of 4, but its shape is [4, 4]",
    );
    assert_refused(launch([2, 1], &a, &part(0, &[2, 8], &[8, 1])), "its shape is [2, 8]");
    assert_refused(launch([2, 1], &a, &part(0, &[4, 4], &[8, 1])), "`b` must be contiguous");
    assert_refused(launch([2, 2], &a, &b), "one-dimensional grid");
    assert_refused(
        launch([2, 1], &part(1, &[2, 4], &[8, 1]), &b),
        "`a` must start on a multiple of 16 bytes",
    );
    assert_refused(launch([2, 1], &part(0, &[2, 3], &[8, 1]), &b), "whole multiples of 16 bytes");
    assert_refused(launch([2, 1], &part(0, &[2, 4], &[9, 1]), &b), "whole multiples of 16 bytes");
    assert_refused(launch([2, 1], &part(0, &[2, 2, 4], &[8, 4, 1]), &b), "at most two axes");
    assert_refused(launch([1 << 30, 1], &a, &b), "past the limit of [1073741823, 65535, 65535]");
    let foreign = Device::sim(Target::Gfx942).zeros::<f32>(4)?;
    assert_refused(launch([2, 1], &Tensor::from(&foreign), &b), "`a` belongs to another `Device`");
    assert_eq!(y.to_vec()?, [0.0; 2]);

    gpu::layouts::launch(&device, 2, a, b, &mut y)?;
    assert_eq!(y.to_vec()?, [2.0; 2]);
    Ok(())
}

#[test]
fn only_an_aliased_view_may_overlap_an_output() -> Outcome {
    let got = same_on_each(|device| {
        let mut x = device.upload(&[1u32, 2, 3, 4])?;
        let mut tensor = TensorMut::from(&mut x);
        let (input, output) = tensor.in_place();
        gpu::double::launch(device, 1, input, output)?;
        drop(tensor);
        x.to_vec()
    });
    assert_eq!(got, [2, 4, 6, 8]);

    let device = Device::sim(Target::Sm90);
    let x = device.zeros::<f32>(8)?;
    // SAFETY: the launch is refused before it writes anything.
    let same = unsafe { TensorMut::<f32>::from_raw(&device, Tensor::from(&x).address() + 28, 1) };
    assert_refused(gpu::layouts::launch(&device, 1, &x, &x, same), "`a` and `y` overlap");
    Ok(())
}

#[test]
fn sizes_are_checked() -> Outcome {
    let device = Device::sim(Target::Sm90);
    let mut x = device.zeros::<u32>(12)?;
    assert_refused(x.tensor(&[5, 3]), "has 15 elements, but the tensor has 12");
    assert_refused(x.tensor(&[1 << 40, 1 << 40, 0]), "overflows");
    assert_refused(x.tensor(&[1; 17]), "at most 16 axes");
    assert_refused(x.tensor(&[12])?.strided(1, &[3, 4], &[4, 1]), "reaches past the 12 elements");
    assert_refused(x.tensor(&[12])?.strided(0, &[3], &[usize::MAX]), "reaches past");
    assert_refused(x.tensor(&[12])?.strided(0, &[3, 2], &[1, 3])?.reshape(&[6]), "contiguous");
    assert_refused(x.write(10, &[0; 3]), "do not fit in a buffer of 12");
    assert_refused(device.zeros::<u64>(usize::MAX / 4), "overflow");
    assert!(matches!(device.zeros::<u8>(1 << 60), Err(Error::OutOfMemory { .. })));
    Ok(())
}

#[test]
fn copies_larger_than_the_staging_area_are_whole() -> Outcome {
    let values: Vec<(u8, u32, u16)> = (0..400_000u32).map(|i| (i as u8, i, !(i as u16))).collect();
    assert!(Device::sim(Target::Sm90).upload(&values)?.to_vec()? == values);
    Ok(())
}

#[test]
fn a_missing_gpu_is_an_error_value() {
    assert!(matches!(Device::cuda(99), Err(Error::Unavailable(_))));
    assert!(matches!(Device::hip(99), Err(Error::Unavailable(_))));
    assert_refused("sim:sm_12".parse::<Device>(), "one of sm_75, sm_80");
    assert_eq!("sim:gfx1201".parse::<Device>().unwrap().to_string(), "sim:gfx1201");
}
