//! NCCL, through cudarc, as the transport between ranks.

use super::layout::invalid;
use super::ranks::Ranks;
use crate::runtime::cuda::failed;
use crate::{Buffer, Error, Tensor};
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
use cudarc::nccl::result::NcclError;
use cudarc::nccl::{Comm, group_end, group_start};
use std::sync::Arc;

/// Some bytes of a [`Buffer`], as cudarc takes them. [`in_order`] does the waiting for them.
struct Bytes<'a> {
    stream: &'a Arc<CudaStream>,
    address: u64,
    len: usize,
}

impl<'a> Bytes<'a> {
    fn of(buffer: &'a Buffer<u8>, comm: &Comm) -> Result<Self, Error> {
        let tensor = Tensor::from(buffer);
        let in_context =
            |stream: &&Arc<CudaStream>| stream.context().cu_ctx() == comm.context().cu_ctx();
        match tensor.device().cudarc_stream().filter(in_context) {
            Some(stream) => Ok(Bytes { stream, address: tensor.address(), len: buffer.len() }),
            None => invalid(format!(
                "the communicator is not in the CUDA context of {}",
                tensor.device()
            )),
        }
    }

    /// One of `count` equal parts.
    fn part(&self, which: usize, count: usize) -> Self {
        let len = self.len / count;
        Bytes { address: self.address + (which * len) as u64, len, ..*self }
    }
}

impl DeviceSlice<u8> for Bytes<'_> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

impl DevicePtr<u8> for Bytes<'_> {
    fn device_ptr<'a>(&'a self, _: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}

impl DevicePtrMut<u8> for Bytes<'_> {
    fn device_ptr_mut<'a>(&'a mut self, _: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}

fn nccl_failed(call: &'static str) -> impl Fn(NcclError) -> Error {
    move |NcclError(code)| Error::Driver { call, code: code as u32, name: format!("{code:?}") }
}

/// Puts `collective` after the work so far on the streams of both buffers, and before their later work.
fn in_order(
    comm: &Comm,
    [sent, received]: [&Buffer<u8>; 2],
    collective: impl FnOnce(Bytes<'_>, Bytes<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (own, sent, received) = (comm.stream(), Bytes::of(sent, comm)?, Bytes::of(received, comm)?);
    let streams = [sent.stream, received.stream];
    let others = || streams.iter().filter(|other| other.cu_stream() != own.cu_stream());
    comm.context().bind_to_thread().map_err(failed("cuCtxSetCurrent"))?;
    others().try_for_each(|other| own.join(other)).map_err(failed("cuStreamWaitEvent"))?;
    // Even one that fails may have started to use the buffers.
    let outcome = collective(sent, received);
    others().try_for_each(|other| other.join(&own)).map_err(failed("cuStreamWaitEvent"))?;
    outcome
}

/// With the feature `nccl`. The tensors' device is in the communicator's CUDA context, and at best on its
/// stream, as [`Device::from_cudarc`](crate::Device::from_cudarc) makes it.
///
/// Each rank needs a thread or a process of its own. NCCL has no timeout, so a rank that dies leaves the
/// others waiting.
impl Ranks for Comm {
    fn rank(&self) -> usize {
        Comm::rank(self)
    }

    fn size(&self) -> usize {
        self.world_size()
    }

    fn all_gather(&mut self, own: &Buffer<u8>, all: &mut Buffer<u8>) -> Result<(), Error> {
        let size = self.world_size();
        if own.len().checked_mul(size) != Some(all.len()) {
            return invalid(format!(
                "{size} ranks of {} bytes do not fill {}",
                own.len(),
                all.len()
            ));
        }
        in_order(self, [own, all], |own, mut all| {
            Comm::all_gather(self, &own, &mut all).map(drop).map_err(nccl_failed("ncclAllGather"))
        })
    }

    fn all_to_all(&mut self, sent: &Buffer<u8>, received: &mut Buffer<u8>) -> Result<(), Error> {
        let (size, len) = (self.world_size(), sent.len());
        if len != received.len() || !len.is_multiple_of(size) {
            return invalid(format!(
                "{len} and {} bytes have no equal part for each of {size} ranks",
                received.len()
            ));
        }
        in_order(self, [sent, received], |sent, received| {
            group_start().map_err(nccl_failed("ncclGroupStart"))?;
            let posted = (0..size).try_for_each(|peer| {
                self.send(&sent.part(peer, size), peer as i32).map_err(nccl_failed("ncclSend"))?;
                self.recv(&mut received.part(peer, size), peer as i32)
                    .map(drop)
                    .map_err(nccl_failed("ncclRecv"))
            });
            let ended = group_end().map(drop).map_err(nccl_failed("ncclGroupEnd"));
            posted.and(ended)
        })
    }
}
