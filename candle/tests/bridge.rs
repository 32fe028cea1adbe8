//! Against candle's own operations on the CPU. `scripts/candle` runs these with the feature `cuda`, on
//! the emulated driver.

use candle_core::{D, DType, Device, Result, Tensor, Var};
use tilefold_candle::Bridge;

tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod gpu {
        pub const SUM: Reduce<f32, Sum>;
        pub const ARGMAX: Reduce<bf16, ArgMax>;
        pub const ANY: Reduce<u8, Any>;
        pub const MOMENTS: Reduce<f32, Welford>;
        pub const SOFTMAX: Softmax<f32>;
        pub const RMS_NORM: RmsNorm<f32>;

        /// Gathers one element of each row, and marks the positive ones.
        #[kernel(threads = 32)]
        pub fn gather(x: View<f32>, places: View<u32>, y: ViewMut<f32>, signs: ViewMut<u8>) {
            let row = block_id();
            if thread_id() == 0 {
                let value = x.at([row, places.at([row]) as usize]);
                y.set([row], value);
                if value > 0.0 {
                    signs.set([row], 1);
                }
            }
        }
    }
}

/// The CPU, and both kinds of stream that candle has for CUDA.
fn on_each(test: impl Fn(&Bridge, &Device) -> Result<()>) -> Result<()> {
    let mut devices = vec![Device::Cpu];
    if cfg!(feature = "cuda") {
        devices.extend([Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?]);
    }
    devices.iter().try_for_each(|device| test(&Bridge::new(device)?, device))
}

/// Whole numbers from -8 to 8, on the CPU.
fn numbers(shape: &[usize]) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|i: usize| (i * i % 1009 % 17) as f32 - 8.0);
    Tensor::from_vec(values.collect(), shape, &Device::Cpu)
}

#[track_caller]
fn assert_close(got: &Tensor, expected: &Tensor) {
    let values = |tensor: &Tensor| {
        tensor.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.flatten_all()?.to_vec1::<f64>()
    };
    assert_eq!((got.dims(), got.dtype()), (expected.dims(), expected.dtype()));
    for (got, expected) in values(got).unwrap().into_iter().zip(values(expected).unwrap()) {
        assert!((got - expected).abs() <= 2e-5 * expected.abs() + 1e-12, "{got} for {expected}");
    }
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let message = outcome.err().expect(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn reductions_take_any_of_candle_s_views() -> Result<()> {
    let views: [fn(&Tensor) -> Result<Tensor>; 5] = [
        |x| Ok(x.clone()),
        |x| x.transpose(0, 2),
        |x| x.narrow(0, 1, 2)?.narrow(2, 3, 29),
        |x| x.narrow(1, 2, 1)?.broadcast_as((3, 5, 33)),
        |x| x.narrow(0, 3, 0),
    ];
    on_each(|bridge, device| {
        let host = numbers(&[3, 7, 33])?;
        for view in views {
            let (x, host) = (view(&host.to_device(device)?)?, view(&host)?);
            assert_close(&bridge.reduce(&gpu::SUM, &x, &[-1])?, &host.sum(2)?);
            assert_close(&bridge.reduce(&gpu::SUM, &x, &[0, 2])?, &host.sum((0, 2))?);
        }
        let long = numbers(&[50_257])?;
        assert_close(&bridge.reduce(&gpu::SUM, &long.to_device(device)?, &[0])?, &long.sum_all()?);
        Ok(())
    })
}

#[test]
fn indices_flags_and_moments_become_tensors() -> Result<()> {
    on_each(|bridge, device| {
        let x = Tensor::new(&[[1f32, 7.0, 4.0], [0.0, 0.0, 0.0]], &Device::Cpu)?;
        let of = |dtype| x.to_dtype(dtype)?.to_device(device);
        assert_eq!(bridge.reduce(&gpu::ARGMAX, &of(DType::BF16)?, &[1])?.to_vec1::<i64>()?, [1, 0]);
        assert_eq!(bridge.reduce(&gpu::ANY, &of(DType::U8)?, &[1])?.to_vec1::<u8>()?, [1, 0]);
        let moments = bridge.reduce(&gpu::MOMENTS, &of(DType::F32)?, &[1])?;
        assert_eq!(moments.mean.to_vec1::<f32>()?, [4.0, 0.0]);
        assert_eq!(moments.variance.to_vec1::<f32>()?, [6.0, 0.0]);
        Ok(())
    })
}

#[test]
fn softmax_and_a_norm_agree_with_candle_s_arithmetic() -> Result<()> {
    on_each(|bridge, device| {
        let (host, weight) = (numbers(&[2, 65, 3])?, numbers(&[66])?);
        let (x, host) = (host.to_device(device)?.t()?, host.t()?);
        let shares = bridge.map(&x, |x, y| gpu::SOFTMAX.run(x, y))?;
        assert!(shares.device().same_device(device));
        assert_close(&shares, &host.exp()?.broadcast_div(&host.exp()?.sum_keepdim(D::Minus1)?)?);

        let moved = weight.to_device(device)?.narrow(0, 1, 65)?;
        let lent = bridge.input(&moved)?;
        let normed = bridge
            .map(&x, |x, y| gpu::RMS_NORM.with_epsilon(0.5).weight(lent.tensor()?).run(x, y))?;
        let root = (host.sqr()?.mean_keepdim(D::Minus1)? + 0.5)?.sqrt()?;
        assert_close(
            &normed,
            &host.broadcast_div(&root)?.broadcast_mul(&weight.narrow(0, 1, 65)?)?,
        );
        Ok(())
    })
}

#[test]
fn a_kernel_of_your_own_takes_several_inputs_and_outputs() -> Result<()> {
    on_each(|bridge, device| {
        let x = Tensor::new(&[[1f32, -2.0, 3.0], [-4.0, 5.0, 6.0]], device)?.t()?;
        let places = Tensor::new(&[1u32, 1, 0], device)?;
        let (x, places) = (bridge.input(&x)?, bridge.input(&places)?);
        let (mut y, mut signs) = (bridge.uninit(3)?, bridge.zeros(3)?);
        let mut launch = || {
            let (y, signs) = (y.tensor_mut()?, signs.tensor_mut()?);
            gpu::gather::launch(bridge.device(), 3, x.tensor()?, places.tensor()?, y, signs)
        };
        launch().map_err(candle_core::Error::wrap)?;
        assert_eq!(y.finish()?.to_vec1::<f32>()?, [-4.0, 5.0, 3.0]);
        assert_eq!(signs.finish()?.to_vec1::<u8>()?, [0, 1, 1]);
        Ok(())
    })
}

#[test]
fn tensors_on_the_cpu_can_be_copied_to_any_device() -> Result<()> {
    let name = if cfg!(feature = "cuda") { "cuda" } else { "sim:gfx942" };
    let bridge = Bridge::copying_to(name.parse().map_err(candle_core::Error::wrap)?);
    let x = numbers(&[5, 9])?;
    assert_close(&bridge.reduce(&gpu::SUM, &x, &[0])?, &x.sum(0)?);
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused_with_its_cause() -> Result<()> {
    on_each(|bridge, device| {
        let x = numbers(&[4])?.to_device(device)?;
        assert_refused(
            bridge.reduce(&gpu::ARGMAX, &x, &[0]),
            "holds F32, but the kernel takes BF16",
        );
        assert_refused(bridge.reduce(&gpu::SUM, &x, &[1]), "there is no axis 1");
        assert_refused(bridge.zeros::<f32>((1 << 31, 1 << 31)), "overflows");
        let variable = Var::new(&[1f32, 2.0], device)?;
        assert_refused(bridge.reduce(&gpu::SUM, &variable, &[0]), "`detach` the tensor");
        assert_eq!(bridge.reduce(&gpu::SUM, &variable.detach(), &[0])?.to_scalar::<f32>()?, 3.0);
        if device.is_cuda() {
            assert_refused(
                bridge.input::<f32>(&numbers(&[4])?),
                "is on Cpu, but the bridge is for Cuda",
            );
        }
        Ok(())
    })
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use candle_core::Storage;
    use candle_core::cuda::cudarc::driver::{DevicePtr, sys};

    fn address(tensor: &Tensor) -> Result<u64> {
        let Storage::Cuda(storage) = &*tensor.storage_and_layout().0 else { panic!("on the CPU") };
        let slice = storage.as_cuda_slice::<f32>()?;
        Ok(slice.device_ptr(slice.stream()).0)
    }

    #[test]
    fn kernels_get_candle_s_own_memory_and_stream() -> Result<()> {
        let device = Device::new_cuda_with_stream(0)?;
        let (bridge, x) = (Bridge::new(&device)?, numbers(&[4, 8])?.to_device(&device)?);
        assert_eq!(bridge.device().cudarc_stream(), Some(&device.as_cuda_device()?.cuda_stream()));
        let mut seen = [0; 2];
        let y = bridge.map(&x.narrow(0, 1, 2)?, |x, y| {
            seen = [x.address(), y.address()];
            gpu::SOFTMAX.run(x, y)
        })?;
        assert_eq!(seen, [address(&x)? + 8 * 4, address(&y)?]);
        Ok(())
    }

    #[test]
    fn cudarc_has_the_version_that_candle_chose() {
        let said = std::process::Command::new("nvcc").arg("--version").output().unwrap().stdout;
        let release =
            format!("release {}.{},", sys::CUDA_VERSION / 1000, sys::CUDA_VERSION / 10 % 100);
        assert!(String::from_utf8_lossy(&said).contains(&release), "{release}");
    }
}
