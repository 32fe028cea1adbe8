//! The CUDA and HIP back ends, against mocks of the drivers: `mock.c` prints its calls, and
//! `emulated` runs the kernels.
#![cfg(all(feature = "cuda", feature = "hip", target_os = "linux"))]

mod allocations;
mod computing;
mod mock;
mod nccl;
mod opening;
mod threads;

use mock::Drivers;
use std::process::Command;
use tilefold::{Device, Error, Tensor, TensorMut};

tilefold::operations! {
    #[kernels(targets(sm_80, sm_90, gfx942))]
    mod gpu {
        pub const MAX: Reduce<f32, Max>;

        #[kernel(threads = 96)]
        pub fn probe(a: f32, b: f64, x: ViewMut<f32>, mut fixed: Shared<u8, S<20>>, mut slice: SharedSlice<f32>) {
            fixed.fill(1);
            slice.fill(a);
            x.set([0], slice[0] + b as f32);
        }

        #[kernel(threads = 32, cluster = N, instances(eight = <8>, sixteen = <16>))]
        pub fn clustered<const N: usize>() {}
    }
}

/// Runs `test` on a mock `gpu`, and gives what it and the driver said after "from here".
fn calls(drivers: &Drivers, gpu: &str, test: &str) -> String {
    said(&mut drivers.program(gpu), test)
}

fn said(child: &mut Command, test: &str) -> String {
    let output =
        child.args([test, "--exact", "--include-ignored", "--nocapture"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said.split_once("driver: from here\n").expect(&said).1.replace("driver: ", "")
}

/// What the program under the mock does. It prints each outcome among the driver's lines.
fn exercise(device: Device) -> Result<(), Error> {
    let mut x = device.upload(&[7f32, 8.0, 9.0, 10.0, 11.0, 12.0])?;
    assert_eq!(x.to_vec()?, [7.0, 8.0, 9.0, 10.0, 11.0, 12.0]);
    assert!(matches!(device.zeros::<u8>(1 << 40), Err(Error::OutOfMemory { .. })));
    let (long, mut y) = (device.zeros::<f32>(40_000)?, device.zeros(1)?);
    let mut workspace = device.zeros::<u8>(gpu::MAX.all(&long).workspace_bytes()?)?;

    eprintln!("driver: from here");
    for (blocks, len) in [(5, 15_000), (5, 1), (13, 1), (5, 30_000)] {
        let x = TensorMut::from(&mut x).strided(1, &[2, 2], &[3, 1])?;
        if let Err(error) = gpu::probe::launch(&device, [blocks, 6, 7], 1.5, -2.25, x, len) {
            eprintln!("driver: error: {error}");
        }
    }
    gpu::MAX.all(&long).workspace(&mut workspace).run(&mut y)?;
    if let Some(stream) = device.cudarc_stream() {
        let (own, mut out) =
            (stream.alloc_zeros::<f32>(8).unwrap(), stream.alloc_zeros::<f32>(1).unwrap());
        gpu::MAX
            .all(Tensor::from_cudarc(&device, &own)?)
            .run(TensorMut::from_cudarc_mut(&device, &mut out)?)?;
        assert!(Tensor::from_cudarc(&Device::sim(tilefold::Target::Sm90), &own).is_err());
        // The same context, but cudarc would order nothing between its default stream and ours.
        let unordered = cudarc::driver::CudaContext::new(0).unwrap().default_stream();
        let theirs = unordered.alloc_zeros::<f32>(8).unwrap();
        let refusal = Tensor::from_cudarc(&device, &theirs).unwrap_err().to_string();
        assert!(refusal.contains("does not order"), "{refusal}");
        assert!(Tensor::from_cudarc(&Device::from_cudarc(unordered)?, &theirs).is_ok());
    }
    Ok(())
}

#[test]
fn the_back_ends_call_their_drivers_as_the_apis_say() {
    if let Some(device) = mock::device() {
        let outcome = device.and_then(exercise);
        return outcome.unwrap_or_else(|error| eprintln!("driver: error: {error}"));
    }
    let drivers = Drivers::build();
    let calls = |gpu| calls(&drivers, gpu, "the_back_ends_call_their_drivers_as_the_apis_say");

    // One load and one look-up serve every launch, and with a workspace nothing is allocated or awaited.
    let expected = |load: &str, opt_in: &str, refusal: &str, name: &str, limit: usize| {
        format!(
            "load {load}\nfind probe\n{opt_in}\
             launch probe grid 5 6 7 block 96 1 1 shared 60032 stream 0x20\nslots 1.5 -2.25 8 [2 2] by [3 1] slice 32 15000\n\
             launch probe grid 5 6 7 block 96 1 1 shared 48 stream 0x20\nslots 1.5 -2.25 8 [2 2] by [3 1] slice 32 1\n\
             error: {refusal} (701)\n\
             error: kernel `probe`: it needs 120032 bytes of shared memory, and {name} has {limit}\n\
             find max_spread\n{opt_in}launch max_spread grid 10 1 1 block 64 1 1 shared 256 stream 0x20\n"
        )
    };
    for (gpu, image) in [("sm_86", "sm_80"), ("sm_90", "sm_90"), ("sm_120", "sm_90")] {
        let refusal = "cuLaunchKernel failed with CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES";
        let start = expected(
            &format!(".target {image}"),
            "attribute 8 = 101376\n",
            refusal,
            &format!("cuda:0 (Mock, {gpu})"),
            101_376,
        );
        let calls = calls(gpu);
        assert!(calls.starts_with(&start) && calls.contains("launch max_tiny "), "{calls}");
    }
    // 0x4c is gfx942's number in an ELF header.
    let start = expected(
        "machine 0x4c",
        "",
        "hipModuleLaunchKernel failed with hipErrorLaunchOutOfResources",
        "hip:0 (Mock, gfx942)",
        65_536,
    );
    assert_eq!(calls("gfx942"), start + &"free\n".repeat(4));

    let unserved = "none of tilefold's targets runs on this GPU";
    for (gpu, advice) in [
        ("sm_75", "name sm_75 in"),
        ("gfx1100", "name gfx1100 in"),
        ("gfx1151", "name gfx11-generic in"),
        ("sm_70", unserved),
        ("gfx906", unserved),
    ] {
        let calls = calls(gpu);
        assert!(
            calls.contains(&format!("{gpu}), only for [sm_80, sm_90, gfx942]: {advice}")),
            "{calls}"
        );
    }
}

#[test]
fn clusters_are_launched_only_where_the_gpu_has_them() {
    if let Some(device) = mock::device() {
        let device = device.unwrap();
        eprintln!("driver: from here");
        for launch in [gpu::eight::launch, gpu::sixteen::launch] {
            launch(&device, 32).unwrap_or_else(|error| eprintln!("driver: error: {error}"));
        }
        return;
    }
    let drivers = Drivers::build();
    let calls = |gpu| calls(&drivers, gpu, "clusters_are_launched_only_where_the_gpu_has_them");
    let launch = |name: &str, opt_in: &str| {
        format!(
            "find {name}\nattribute 8 = 101376\n{opt_in}launch {name} grid 32 1 1 block 32 1 1 shared 0 stream 0x20\n"
        )
    };
    let eight = format!("load .target sm_90\n{}", launch("eight", ""));
    assert_eq!(calls("sm_90"), eight.clone() + &launch("sixteen", "attribute 14 = 1\n"));
    let refusal = "needs clusters of 16 blocks, and cuda:0 (Mock, sm_120) has at most 8";
    assert_eq!(calls("sm_120"), format!("{eight}error: kernel `sixteen` {refusal}\n"));
    for gpu in ["sm_86", "gfx942"] {
        let calls = calls(gpu);
        let refusals =
            calls.lines().filter(|line| line.ends_with("has none: they need sm_90 or later"));
        assert_eq!((refusals.count(), calls.lines().count()), (2, 2), "{calls}");
    }
}
