//! From a call to its result, through drivers that have the emulator behind them.
#![cfg(feature = "emulator")]

use crate::allocations::rows;
use crate::mock::{self, Drivers};
use crate::{calls, gpu, said};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use tilefold::prelude::bf16;
use tilefold::{Device, Error, Target, Tensor, TensorMut};

type Outcome<T = ()> = Result<T, Error>;

tilefold::operations! {
    #[kernels(targets(sm_86, sm_89, sm_120, gfx10-3-generic, gfx1030, gfx11-generic, gfx12-generic))]
    mod further {
        pub const SUM: Reduce<bf16, Sum>;

        #[kernel(threads = 64)]
        pub fn quantize(x: View<f32>, y: ViewMut<f8e4m3>) {
            y.set([thread_id()], x.at([thread_id()]).cast::<f8e4m3>());
        }
    }
}

#[tilefold::kernels(targets(sm_90, gfx942))]
mod own {
    use tilefold::prelude::*;

    /// Takes every kind of argument, and reverses each row through shared memory.
    #[kernel(threads = 96)]
    pub fn reverse(x: View<f32>, y: ViewMut<f64>, by: (u8, f64), mut row: SharedSlice<f32>) {
        let at = row.len() - 96;
        row[at + thread_id()] = x.at([block_id(), thread_id()]);
        let value = f64::from(row[at + 95 - thread_id()]);
        y.set([block_id(), thread_id()], value * f64::from(by.0) + by.1);
    }

    #[kernel(threads = 32)]
    pub fn fail(x: View<f32>) {
        assert!(x.at([0]) > 0.0);
    }
}

/// The flags are those of `scripts/test`, so that only the library itself is built.
pub fn drivers() -> Drivers {
    static LIBRARY: LazyLock<String> = LazyLock::new(|| {
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--locked", "--workspace", "--all-features", "--message-format=json"]);
        let built = build.args(["--example", "emulated_driver"]).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let mut records = serde_json::Deserializer::from_slice(&built.stdout)
            .into_iter::<serde_json::Value>()
            .map(Result::unwrap);
        let library = records.find(|record| record["target"]["name"] == "emulated_driver");
        library.unwrap()["filenames"][0].as_str().unwrap().to_owned()
    });
    Drivers::of(Path::new(&*LIBRARY))
}

/// Runs `program` on each of `gpus`, as the test `test`.
fn on(gpus: &[&str], test: &str, program: impl Fn(&Device) -> Outcome) {
    if let Some(device) = mock::device() {
        eprintln!("driver: from here");
        program(&device.unwrap()).unwrap();
        return eprintln!("driver: done");
    }
    let drivers = drivers();
    for gpu in gpus {
        assert!(calls(&drivers, gpu, &format!("computing::{test}")).ends_with("done\n"));
    }
}

/// The launches and the copies so far.
fn counts(device: &Device) -> [u64; 2] {
    // SAFETY: both have this type.
    let count = |name| unsafe { mock::function::<extern "C" fn() -> u64>(device, name)() };
    ["mock_launches", "mock_copies"].map(count)
}

const BOTH: &[&str] = &["sm_90", "gfx942"];

/// Whole numbers from -8 to 8.
fn numbers(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i * i % 1009 % 17) as f32 - 8.0).collect()
}

#[test]
fn a_kernel_gets_its_arguments_and_its_shared_memory() {
    on(BOTH, "a_kernel_gets_its_arguments_and_its_shared_memory", |device| {
        let values = numbers(1 + 96 * 5);
        let (x, mut y) = (device.upload(&values)?, device.uninit::<f64>(5 * 96)?);
        assert_eq!(counts(device), [0, 1]);
        let transposed = Tensor::from(&x).strided(1, &[5, 96], &[1, 5])?;
        // 60 KB, for which CUDA has to be asked.
        own::reverse::launch(device, 5, transposed, y.tensor_mut(&[5, 96])?, (3, 0.25), 15_000)?;
        let expected = |i: usize| f64::from(values[1 + i / 96 + 5 * (95 - i % 96)]) * 3.0 + 0.25;
        assert!(y.to_vec()?.into_iter().eq((0..5 * 96).map(expected)));
        assert_eq!(device.zeros::<u8>(7)?.to_vec()?, [0; 7]);
        assert!(matches!(device.zeros::<u8>(1 << 40), Err(Error::OutOfMemory { .. })));
        Ok(())
    });
}

#[test]
fn the_ready_made_operations_give_the_simulator_s_results() {
    let results = |device: &Device, shape: [usize; 2]| -> Outcome<[Vec<f32>; 3]> {
        let x = device.upload(&numbers(shape[0] * shape[1]))?;
        let weight = device.upload(&numbers(shape[1]))?;
        let (mut normed, mut shares) = (device.uninit(x.len())?, device.uninit(x.len())?);
        let norm = rows::RMS_NORM.with_epsilon(1e-6).weight(&weight);
        norm.run(x.tensor(&shape)?, normed.tensor_mut(&shape)?)?;
        rows::SOFTMAX.run(x.tensor(&shape)?, shares.tensor_mut(&shape)?)?;
        let maxima = gpu::MAX.over(normed.tensor(&shape)?, &[-1]).to_buffer()?;
        Ok([normed.to_vec()?, maxima.to_vec()?, shares.to_vec()?])
    };
    on(BOTH, "the_ready_made_operations_give_the_simulator_s_results", |device| {
        for shape in [[33, 7], [5, 768], [1, 50_257]] {
            let [normed, maxima, shares] = results(device, shape)?;
            let expected = results(&Device::sim(Target::Sm90), shape)?;
            assert!(normed == expected[0] && maxima == expected[1], "{shape:?}");
            assert!(shares.iter().zip(&expected[2]).all(|(a, b)| (a / b - 1.0).abs() < 1e-5));
        }
        Ok(())
    });
}

#[test]
fn each_further_gpu_computes_from_the_image_that_serves_it() {
    let results = |device: &Device| {
        let values = numbers(40_000);
        let x = device.upload(&values.iter().map(|&x| bf16::from_f32(x)).collect::<Vec<_>>())?;
        let mut sums = Vec::new();
        for (shape, axis) in [([1, 40_000], 1), ([40, 1000], 1), ([4000, 10], 1), ([100, 400], 0)] {
            sums.extend(further::SUM.over(x.tensor(&shape)?, &[axis]).to_buffer()?.to_vec()?);
        }
        let cubes: Vec<_> = values[..64].iter().map(|x| x * x * x * 1.1).collect();
        let mut narrow = device.zeros(64)?;
        further::quantize::launch(device, 1, &device.upload(&cubes)?, &mut narrow)?;
        Outcome::Ok(format!("{sums:?} {:?}", narrow.to_vec()?))
    };
    let gpus = ["sm_86", "sm_89", "sm_120", "gfx1030", "gfx1032", "gfx1100", "gfx1151", "gfx1200"];
    on(&gpus, "each_further_gpu_computes_from_the_image_that_serves_it", |device| {
        assert!(results(device)? == results(&Device::sim(Target::Sm90))?);
        Ok(())
    });
    if mock::device().is_none() {
        let expected = results(&Device::sim(Target::Sm90)).unwrap();
        for target in [Target::Sm89, Target::Gfx11Generic, Target::Gfx1201] {
            assert!(results(&Device::emu(target)).unwrap() == expected, "{target}");
        }
    }
}

#[test]
fn a_generic_image_on_an_old_rocm_names_the_version_that_it_needs() {
    if let Some(device) = mock::device() {
        let x = device.unwrap().zeros::<bf16>(8).unwrap();
        let outcome =
            further::SUM.all(&x).to_buffer().map(|_| "computed").map_err(|it| it.to_string());
        return eprintln!("driver: from here\n{outcome:?}");
    }
    let drivers = drivers();
    let test = "computing::a_generic_image_on_an_old_rocm_names_the_version_that_it_needs";
    let on = |gpu| said(drivers.program(gpu).env("MOCK_ROCM", "6"), test);
    assert!(on("gfx1151").contains("is gfx11-generic, which needs ROCm 7, and this is 6.0"));
    assert!(on("gfx1030").contains("computed"), "its own image is preferred to the generic one");
}

#[test]
fn a_fault_is_an_error_of_the_next_wait() {
    on(BOTH, "a_fault_is_an_error_of_the_next_wait", |device| {
        let x = device.zeros::<f32>(1)?;
        own::fail::launch(device, 1, &x)?;
        assert!(matches!(device.synchronize(), Err(Error::Driver { code: 719, .. })));
        assert!(x.to_vec().is_err());
        Ok(())
    });
}

#[test]
fn buffers_and_tensors_compute_on_other_threads() {
    on(BOTH, "buffers_and_tensors_compute_on_other_threads", |device| {
        let values: Vec<_> = (0..80_000).map(|i| i as f32).collect();
        let (x, mut y) = (device.upload(&values)?, device.zeros::<f32>(2)?);
        let slice = device.cudarc_stream().map(|stream| stream.clone_htod(&values).unwrap());
        let whole = slice.as_ref().map_or(Ok((&x).into()), |it| Tensor::from_cudarc(device, it))?;
        std::thread::scope(|scope| {
            let inputs = whole.split_at(40_000).unwrap();
            let outputs = TensorMut::from(&mut y).split_at(1).unwrap();
            for (x, y) in [(inputs.0, outputs.0), (inputs.1, outputs.1)] {
                scope.spawn(move || gpu::MAX.all(x).run(y).unwrap());
            }
        });
        assert_eq!(std::thread::spawn(move || y.to_vec()).join().unwrap()?, [39_999.0, 79_999.0]);
        Ok(())
    });
}

#[test]
fn a_captured_operation_computes_each_time_that_its_graph_is_launched() {
    on(BOTH, "a_captured_operation_computes_each_time_that_its_graph_is_launched", |opened| {
        // SAFETY: all of these take up to three words, of handles and flags, and ignore any others.
        let call = |name: &str, [a, b]: [usize; 2]| unsafe {
            let function =
                mock::function::<extern "C" fn(usize, usize, usize) -> u32>(opened, name);
            assert_eq!(function(a, b, 0), 0, "{name}");
        };
        let (mut stream, mut graph, mut ready) = (0usize, 0usize, 0usize);
        let place = |handle: &mut usize| std::ptr::from_mut(handle).expose_provenance();
        let (device, vendor, begin) = if let Some(own) = opened.cudarc_stream() {
            stream = own.cu_stream().addr();
            (Device::from_cudarc(own.clone())?, "cu", "cuStreamBeginCapture_v2")
        } else {
            call("hipStreamCreateWithFlags", [place(&mut stream), 1]);
            // SAFETY: the stream is never destroyed.
            let device = unsafe { Device::from_hip_stream(0, stream as *mut _)? };
            (device, "hip", "hipStreamBeginCapture")
        };
        let (mut x, mut y) = (device.zeros::<f32>(40_000)?, device.zeros::<f32>(1)?);
        let mut workspace = device.uninit::<u8>(gpu::MAX.all(&x).workspace_bytes()?)?;
        gpu::MAX.all(&x).workspace(&mut workspace).run(&mut y)?;

        x.write(7, &[5.0])?;
        call(begin, [stream, 0]);
        gpu::MAX.all(&x).workspace(&mut workspace).run(&mut y)?;
        call(&format!("{vendor}StreamEndCapture"), [stream, place(&mut graph)]);
        assert_eq!(y.to_vec()?, [0.0], "a capture runs nothing");

        call(&format!("{vendor}GraphInstantiateWithFlags"), [place(&mut ready), graph]);
        for max in [9.0, 6.0] {
            x.write(30_000, &[max])?;
            let [launches, copies] = counts(opened);
            call(&format!("{vendor}GraphLaunch"), [ready, stream]);
            assert_eq!(counts(opened), [launches + 1, copies]);
            assert_eq!(y.to_vec()?, [max]);
        }
        Ok(())
    });
}
