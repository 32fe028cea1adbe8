//! A device of candle's, paired with one of tilefold's.

use crate::{Input, Output, Reduced, Scalar};
use candle_core::{Error, Result, Shape, Tensor};
use tilefold::element::Value;
use tilefold::ops::{Reduce, Reduction};
use tilefold::{Device, Target, TensorMut};

/// Runs kernels on the tensors of one candle device. Make it once, and keep it beside that device.
#[derive(Clone, Debug)]
pub struct Bridge {
    pub(crate) candle: candle_core::Device,
    pub(crate) device: Device,
}

impl Bridge {
    /// For CUDA, launches go to the device's own stream. For the CPU they go to the simulator.
    pub fn new(candle: &candle_core::Device) -> Result<Bridge> {
        let device = match candle {
            candle_core::Device::Cpu => Device::sim(Target::Sm90),
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(cuda) => {
                Device::from_cudarc(cuda.cuda_stream()).map_err(Error::wrap)?
            }
            #[cfg(not(feature = "cuda"))]
            candle_core::Device::Cuda(_) => {
                candle_core::bail!("for CUDA tensors, turn on tilefold-candle's feature `cuda`")
            }
            candle_core::Device::Metal(_) => candle_core::bail!("tilefold does not run on Metal"),
        };
        Ok(Bridge { candle: candle.clone(), device })
    }

    /// For tensors on the CPU, which are copied to `device` and back: an emulator, say, or an AMD GPU.
    pub fn copying_to(device: Device) -> Bridge {
        Bridge { candle: candle_core::Device::Cpu, device }
    }

    /// The device to launch on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Lends `tensor`, with any strides, to kernels that read it.
    ///
    /// A tensor whose gradient candle tracks is refused, since the results would silently have none.
    pub fn input<'a, T: Scalar>(&'a self, tensor: &'a Tensor) -> Result<Input<'a, T>> {
        Input::new(self, tensor)
    }

    /// An output that starts as zeros.
    pub fn zeros<T: Scalar>(&self, shape: impl Into<Shape>) -> Result<Output<'_, T>> {
        Output::new(self, shape.into(), true)
    }

    /// An output that may hold anything, for a kernel that fills it.
    pub fn uninit<T: Scalar>(&self, shape: impl Into<Shape>) -> Result<Output<'_, T>> {
        Output::new(self, shape.into(), false)
    }

    /// A tensor of the shape of `x`, which `launch` fills from it: by softmax, a norm, or your own kernel.
    pub fn map<T: Scalar, U: Scalar>(
        &self,
        x: &Tensor,
        launch: impl FnOnce(
            tilefold::Tensor<'_, T>,
            TensorMut<'_, U>,
        ) -> std::result::Result<(), tilefold::Error>,
    ) -> Result<Tensor> {
        let (input, mut output) = (self.input(x)?, self.uninit(x.shape())?);
        let run = || launch(input.tensor()?, output.tensor_mut()?);
        run().map_err(Error::wrap)?;
        output.finish()
    }

    /// Reduces `x` over `axes`. A negative axis counts from the end.
    pub fn reduce<T: Scalar, R: Reduction<T, Out: Reduced>>(
        &self,
        operation: &Reduce<T, R>,
        x: &Tensor,
        axes: &[isize],
    ) -> Result<<R::Out as Reduced>::Tensors> {
        type Field<Out> = <Out as crate::types::sealed::Fields>::Field;
        let input = self.input(x)?;
        let call = operation.over(input.tensor().map_err(Error::wrap)?, axes);
        let mut shape = call.output_shape().map_err(Error::wrap)?;
        shape.push(R::Out::BYTES / Field::<R::Out>::BYTES);
        let mut output = self.uninit::<Field<R::Out>>(shape)?;
        let run = || {
            // On candle's default stream, a device can keep no memory for blocks that share a row.
            let mut workspace = self.device.uninit::<u8>(call.workspace_bytes()?)?;
            call.workspace(&mut workspace).run(output.tensor_mut()?.reinterpret())
        };
        run().map_err(Error::wrap)?;
        R::Out::split(output.finish()?)
    }
}
