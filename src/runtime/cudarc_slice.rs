//! cudarc's device memory as tensors.

use super::cuda::failed;
use super::error::ensure;
use super::{Device, Error, Tensor, TensorMut};
use crate::element::Number;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut};
use std::sync::Arc;

/// cudarc's own slices and views. Anyone can implement `DevicePtr`, with any address.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `CudaSlice`, `CudaView` or `CudaViewMut`"
)]
pub trait CudarcSlice {}

impl<T> CudarcSlice for CudaSlice<T> {}
impl<T> CudarcSlice for CudaView<'_, T> {}
impl<T> CudarcSlice for CudaViewMut<'_, T> {}

/// The stream of `device`, if cudarc orders the work on it with that on `owner`.
fn stream_for<'a>(device: &'a Device, owner: &CudaStream) -> Result<&'a CudaStream, Error> {
    let in_context = |stream: &&CudaStream| stream.context().cu_ctx() == owner.context().cu_ctx();
    let Some(stream) = device.cudarc_stream().map(|stream| &**stream).filter(in_context) else {
        return Err(Error::Invalid(format!(
            "the cudarc slice is not in the CUDA context of {device}"
        )));
    };
    ensure!(
        stream.cu_stream() == owner.cu_stream()
            || [stream, owner].iter().all(|stream| stream.context().is_in_multi_stream_mode()),
        "cudarc does not order the slice's stream with that of {device}: give the slice's own stream to `Device::from_cudarc`, or make both with `new_stream`"
    );
    Ok(stream)
}

impl<'a, T: Number> Tensor<'a, T> {
    /// A cudarc slice or view as a vector, without a copy. cudarc's own ordering between streams
    /// covers the launches that are made while the tensor lives.
    pub fn from_cudarc(
        device: &'a Device,
        slice: &'a (impl DevicePtr<T> + CudarcSlice),
    ) -> Result<Self, Error> {
        let stream = stream_for(device, slice.stream())?;
        let (address, guard) = slice.device_ptr(stream);
        stream.context().check_err().map_err(failed("cuStreamWaitEvent"))?;
        // SAFETY: the slice is borrowed, and the guard orders later uses after ours.
        let mut tensor = unsafe { Self::from_raw(device, address, slice.len()) };
        tensor.raw._guard = Some(Arc::new(guard));
        Ok(tensor)
    }
}

impl<'a, T: Number> TensorMut<'a, T> {
    /// [`Tensor::from_cudarc`], for writing.
    pub fn from_cudarc_mut(
        device: &'a Device,
        slice: &'a mut (impl DevicePtrMut<T> + CudarcSlice),
    ) -> Result<Self, Error> {
        let (stream, len) = (stream_for(device, slice.stream())?, slice.len());
        let (address, guard) = slice.device_ptr_mut(stream);
        stream.context().check_err().map_err(failed("cuStreamWaitEvent"))?;
        // SAFETY: as in `from_cudarc`. The borrow is exclusive, and any bits are a number.
        let mut tensor = unsafe { Self::from_raw(device, address, len) };
        tensor.raw._guard = Some(Arc::new(guard));
        Ok(tensor)
    }
}
