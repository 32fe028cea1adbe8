//! Memory that kernels write, and that then becomes a candle tensor.

use crate::{Bridge, Scalar};
#[cfg(feature = "cuda")]
use candle_core::{
    CudaDevice, CudaStorage, Storage, cuda::cudarc::driver::CudaSlice, op::BackpropOp,
};
use candle_core::{Error, Shape, Tensor, bail};
use tilefold::{Buffer, TensorMut};

/// A contiguous tensor that kernels may write, until [`finish`](Self::finish) gives it to candle.
#[must_use]
pub struct Output<'a, T> {
    bridge: &'a Bridge,
    shape: Shape,
    memory: Memory<T>,
}

enum Memory<T> {
    Copied(Buffer<T>),
    #[cfg(feature = "cuda")]
    Cuda(CudaSlice<T>, CudaDevice),
}

impl<'a, T: Scalar> Output<'a, T> {
    pub(crate) fn new(
        bridge: &'a Bridge,
        shape: Shape,
        is_zeroed: bool,
    ) -> candle_core::Result<Self> {
        // Neither candle nor cudarc checks this product.
        let bytes =
            shape.dims().iter().try_fold(T::BYTES, |bytes, &len| bytes.checked_mul(len.max(1)));
        if bytes.is_none() {
            bail!("the size of {shape:?} overflows");
        }
        let len = shape.elem_count();
        let memory = match &bridge.candle {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(cuda) => {
                let slice = if is_zeroed {
                    cuda.alloc_zeros(len)
                } else {
                    // SAFETY: any bits are a number, and the host sees them only through a copy.
                    unsafe { cuda.alloc(len) }
                };
                Memory::Cuda(slice?, cuda.clone())
            }
            _ => {
                let device = &bridge.device;
                let buffer = if is_zeroed { device.zeros(len) } else { device.uninit(len) };
                Memory::Copied(buffer.map_err(Error::wrap)?)
            }
        };
        Ok(Output { bridge, shape, memory })
    }

    /// It as an argument.
    pub fn tensor_mut(&mut self) -> Result<TensorMut<'_, T>, tilefold::Error> {
        match &mut self.memory {
            Memory::Copied(buffer) => buffer.tensor_mut(self.shape.dims()),
            #[cfg(feature = "cuda")]
            Memory::Cuda(slice, _) => {
                TensorMut::from_cudarc_mut(&self.bridge.device, slice)?.reshape(self.shape.dims())
            }
        }
    }

    /// The candle tensor. On CUDA it is the same memory, and this does not wait for the kernels.
    pub fn finish(self) -> candle_core::Result<Tensor> {
        match self.memory {
            Memory::Copied(buffer) => {
                let values = buffer.to_vec().map_err(Error::wrap)?;
                Tensor::from_vec(values, self.shape, &self.bridge.candle)
            }
            #[cfg(feature = "cuda")]
            Memory::Cuda(slice, cuda) => {
                let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(slice, cuda));
                Ok(Tensor::from_storage(storage, self.shape, BackpropOp::none(), false))
            }
        }
    }
}
