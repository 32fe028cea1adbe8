//! A candle tensor, lent to tilefold.

use crate::{Bridge, Scalar};
use candle_core::{Error, Layout, Storage, Tensor, bail};
use tilefold::Buffer;

/// A candle tensor that kernels may read. On CUDA, candle's operations in place on it wait until this
/// is dropped.
pub struct Input<'a, T> {
    layout: &'a Layout,
    memory: Memory<'a, T>,
}

enum Memory<'a, T> {
    /// The storage from the tensor's first element to its last.
    Copied(Buffer<T>),
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    Cuda(&'a tilefold::Device, candle_core::StorageRef<'a>),
}

/// The part of its storage that a tensor reaches.
fn reach(layout: &Layout) -> std::ops::Range<usize> {
    if layout.dims().contains(&0) {
        return 0..0;
    }
    let axes = layout.dims().iter().zip(layout.stride());
    let last: usize = axes.map(|(len, stride)| (len - 1) * stride).sum();
    layout.start_offset()..layout.start_offset() + last + 1
}

impl<'a, T: Scalar> Input<'a, T> {
    pub(crate) fn new(bridge: &'a Bridge, tensor: &'a Tensor) -> candle_core::Result<Self> {
        if !tensor.device().same_device(&bridge.candle) {
            bail!(
                "the tensor is on {:?}, but the bridge is for {:?}",
                tensor.device(),
                bridge.candle
            );
        }
        if tensor.dtype() != T::DTYPE {
            bail!("the tensor holds {:?}, but the kernel takes {:?}", tensor.dtype(), T::DTYPE);
        }
        if tensor.track_op() {
            bail!("no gradient flows through a tilefold kernel; `detach` the tensor first");
        }
        let (storage, layout) = tensor.storage_and_layout();
        let memory = match &*storage {
            Storage::Cpu(host) => {
                let copy = bridge.device.upload(&host.as_slice::<T>()?[reach(layout)]);
                Memory::Copied(copy.map_err(Error::wrap)?)
            }
            _ => Memory::Cuda(&bridge.device, storage),
        };
        Ok(Input { layout, memory })
    }

    /// It as an argument, with candle's shape and strides.
    pub fn tensor(&self) -> Result<tilefold::Tensor<'_, T>, tilefold::Error> {
        let (whole, offset) = match &self.memory {
            Memory::Copied(buffer) => (tilefold::Tensor::from(buffer), 0),
            #[cfg(not(feature = "cuda"))]
            Memory::Cuda(..) => unreachable!("`Bridge::new` refuses such a device"),
            #[cfg(feature = "cuda")]
            Memory::Cuda(device, storage) => {
                let Storage::Cuda(storage) = &**storage else { unreachable!("`new` matched it") };
                let slice = storage.as_cuda_slice::<T>().expect("`new` checked the type");
                (tilefold::Tensor::from_cudarc(device, slice)?, reach(self.layout).start)
            }
        };
        whole.strided(offset, self.layout.dims(), self.layout.stride())
    }
}
