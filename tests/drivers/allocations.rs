//! A launch that has been made before does not touch the heap.

use crate::mock::{self, Drivers};
use crate::{calls, gpu};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use tilefold::{Device, Error, TensorMut};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942))]
    pub mod rows {
        pub const SOFTMAX: Softmax<f32>;
        pub const RMS_NORM: RmsNorm<f32>;

        #[kernel(threads = 32)]
        pub fn scale(x: View<f32>, y: ViewMut<f32>, by: (f32, f64)) {
            y.set([thread_id()], x.at([thread_id()]) * by.0 + by.1 as f32);
        }
    }
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: `System` does the work. The trait's other methods go through these two.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Makes `call` once, and says how often it allocates when it is made again.
fn repeat(name: &str, mut call: impl FnMut() -> Result<(), Error>) -> Result<(), Error> {
    call()?;
    eprintln!("driver: again");
    let before = ALLOCATIONS.get();
    call()?;
    eprintln!("driver: {name}: {} allocations", ALLOCATIONS.get() - before);
    Ok(())
}

/// Runs `program` on both mocks, as the test `test`. It repeats `count` calls, each of which must
/// reach the driver's launch and allocate on neither side.
fn check(test: &str, count: usize, program: fn(&Device) -> Result<(), Error>) {
    if let Some(device) = mock::device() {
        eprintln!("driver: from here");
        let before = ALLOCATIONS.get();
        program(&device.unwrap()).unwrap();
        return assert!(ALLOCATIONS.get() > before, "the first launches allocate, and are counted");
    }
    let drivers = Drivers::build();
    for gpu in ["sm_90", "gfx942"] {
        let said = calls(&drivers, gpu, &format!("allocations::{test}"));
        assert_eq!(said.matches("again\n").count(), count, "{said}");
        for repeated in said.split("again\n").skip(1) {
            let (repeated, _) = repeated.split_once(" allocations\n").expect(&said);
            assert!(repeated.contains("launch ") && repeated.ends_with(": 0"), "{gpu}: {repeated}");
            assert!(!repeated.contains("allocate "), "{gpu}: {repeated}");
        }
    }
}

#[test]
fn a_repeated_launch_allocates_nothing() {
    check("a_repeated_launch_allocates_nothing", 4, |device| {
        let (x, mut y) = (device.zeros::<f32>(64)?, device.zeros::<f32>(64)?);
        repeat("buffers", || rows::scale::launch(device, 1, &x, &mut y, (2.0, 1.0)))?;
        repeat("tensors", || {
            let (x, y) = (x.tensor(&[2, 32])?, y.tensor_mut(&[2, 2, 4, 4])?.split_at(32)?.1);
            rows::scale::launch(device, 1, x.clone(), y.reinterpret::<f32>(), (2.0, 1.0))
        })?;
        repeat("shared memory", || {
            let y = TensorMut::from(&mut y).strided(1, &[2, 2], &[3, 1])?;
            gpu::probe::launch(device, [5, 6, 7], 1.5, -2.25, y, 100)
        })?;
        let mut slice = device.cudarc_stream().map(|stream| stream.alloc_zeros(64).unwrap());
        let mut kept = match &mut slice {
            Some(slice) => TensorMut::from_cudarc_mut(device, slice)?,
            None => TensorMut::from(&mut y),
        };
        repeat("a kept tensor", || rows::scale::launch(device, 1, &x, kept.reborrow(), (2.0, 1.0)))
    });
}

#[test]
fn a_repeated_operation_allocates_nothing() {
    check("a_repeated_operation_allocates_nothing", 5, |device| {
        let (x, mut y) = (device.zeros::<f32>(1 << 20)?, device.zeros::<f32>(1 << 20)?);
        let (weight, mut maxima) = (device.zeros::<f32>(4096)?, device.zeros::<f32>(256)?);
        let (shape, mut max) = ([256, 4096], device.zeros::<f32>(1)?);
        let mut workspace = device.zeros::<u8>(gpu::MAX.all(&x).workspace_bytes()?)?;
        repeat("a reduction", || gpu::MAX.over(x.tensor(&shape)?, &[-1]).run(&mut maxima))?;
        repeat("a split reduction", || gpu::MAX.all(&x).run(&mut max))?;
        repeat("with a workspace", || gpu::MAX.all(&x).workspace(&mut workspace).run(&mut max))?;
        repeat("softmax", || rows::SOFTMAX.run(x.tensor(&shape)?, y.tensor_mut(&shape)?))?;
        repeat("a norm", || {
            let norm = rows::RMS_NORM.with_epsilon(1e-6).weight(&weight);
            norm.run(x.tensor(&shape)?, y.tensor_mut(&shape)?)
        })
    });
}
