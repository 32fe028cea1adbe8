//! The host's time for one call, beside a bare launch through the same driver.
//!
//! `cargo bench --features cuda,hip --bench launch` runs on the mock drivers, whose launch returns at
//! once. So the difference is tilefold's own work, and the ratio is far above that on a real driver.

#[path = "../tests/drivers/mock.rs"]
mod mock;

use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::time::Instant;
use tilefold::{Device, Error};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942))]
    mod gpu {
        pub const SUM: Reduce<f32, Sum>;
        pub const SOFTMAX: Softmax<f32>;

        #[kernel(threads = 32)]
        pub fn scale(x: View<f32>, y: ViewMut<f32>, by: f32) {
            y.set([thread_id()], x.at([thread_id()]) * by);
        }
    }
}

const ROUNDS: usize = 200;
const CALLS: u32 = 500;

type Call<'a> = (&'a str, &'a mut dyn FnMut() -> Result<(), Error>);

type Handle = *mut c_void;
/// `cuLaunchKernel` and `hipModuleLaunchKernel`.
type Launch = unsafe extern "C" fn(
    Handle,
    u32,
    u32,
    u32,
    u32,
    u32,
    u32,
    u32,
    Handle,
    *mut Handle,
    Handle,
) -> u32;

/// What a program without tilefold does for `scale`: it points to eleven arguments, and launches.
fn bare_launch(launch: Launch) {
    let mut slots = black_box([1u64; 11]);
    let mut params = slots.each_mut().map(|slot| std::ptr::from_mut(slot).cast::<c_void>());
    let (params, extra) = (params.as_mut_ptr(), null_mut());
    // SAFETY: the quiet mock reads neither its handles nor the arguments.
    let code = unsafe { launch(null_mut(), 1, 1, 1, 32, 1, 1, 0, null_mut(), params, extra) };
    assert_eq!(code, 0, "the mock refused a launch");
}

/// Nanoseconds for each call in its best round. The calls take turns, so that they meet the same noise.
fn best_times(calls: &mut [Call<'_>]) -> Result<Vec<f64>, Error> {
    let mut best = vec![f64::INFINITY; calls.len()];
    for _ in 0..ROUNDS {
        for ((_, call), best) in calls.iter_mut().zip(&mut best) {
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| call())?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS));
        }
    }
    Ok(best)
}

fn measure(device: &Device) -> Result<(), Error> {
    let name =
        if device.cudarc_stream().is_some() { "cuLaunchKernel" } else { "hipModuleLaunchKernel" };
    // SAFETY: both have this type.
    let (shape, launch) = ([256, 4096], unsafe { mock::function(device, name) });
    let (x, mut y) = (device.zeros::<f32>(1 << 20)?, device.zeros::<f32>(1 << 20)?);
    let (mut scaled, mut sums, mut sum) = (device.zeros(32)?, device.zeros(256)?, device.zeros(1)?);
    let calls: &mut [Call<'_>] = &mut [
        ("a bare launch", &mut || {
            bare_launch(launch);
            Ok(())
        }),
        ("a kernel of two views", &mut || gpu::scale::launch(device, 1, &x, &mut scaled, 2.0)),
        ("sums of rows", &mut || gpu::SUM.over(x.tensor(&shape)?, &[-1]).run(&mut sums)),
        ("a split sum", &mut || gpu::SUM.all(&x).run(&mut sum)),
        ("softmax", &mut || gpu::SOFTMAX.run(x.tensor(&shape)?, y.tensor_mut(&shape)?)),
    ];
    let times = best_times(calls)?;
    println!("\n| {device} | ns a call | times a bare launch |\n|---|---|---|");
    for ((name, _), time) in calls.iter().zip(&times) {
        println!("| {name} | {time:.0} | {:.1} |", time / times[0]);
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    if let Some(device) = mock::device() {
        return measure(&device?);
    }
    let drivers = mock::Drivers::build();
    for gpu in ["sm_90", "gfx942"] {
        let status = drivers.program(gpu).env("MOCK_QUIET", "1").status()?;
        assert!(status.success(), "the run on {gpu} failed");
    }
    Ok(())
}
