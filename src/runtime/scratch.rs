//! What blocks need to cooperate: memory that the device keeps for them, and room to run together.

use super::back_end::BackEnd;
use super::ledger::lock;
use super::{Device, Error, TensorMut};
use std::sync::{Arc, Mutex};

/// The size of a device's first scratch buffer, unless more is asked for.
const LEAST_BYTES: usize = 4096;

/// A device's scratch buffers that are not lent: one, unless threads have needed them at once.
pub(super) type Scratch = Mutex<Vec<Allocation>>;

/// Unlike a `Buffer` it holds no `Device`, which would then keep itself alive.
pub(super) struct Allocation {
    back_end: Arc<dyn BackEnd>,
    address: usize,
    bytes: usize,
}

impl Allocation {
    /// At least `bytes`. Sizes are powers of two, so that growing is rare.
    fn new(back_end: &Arc<dyn BackEnd>, bytes: usize) -> Result<Allocation, Error> {
        let rounded = bytes.max(LEAST_BYTES).checked_next_power_of_two();
        let bytes = rounded.ok_or(Error::OutOfMemory { bytes })?;
        Ok(Allocation { address: back_end.allocate(bytes)?, bytes, back_end: back_end.clone() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it, and its tensors end within `with_scratch`.
        unsafe { self.back_end.free(self.address, self.bytes) }
    }
}

impl Device {
    /// Lends `work` the first `bytes` of a scratch buffer of the device, on a multiple of 16 bytes.
    /// They hold whatever the last launch left.
    ///
    /// Launches can share it only because they run one after another. Where they may not, `work` gets
    /// `None`: while the stream is being captured, and on the per-thread default stream.
    ///
    /// Meanwhile another thread gets another buffer, since `work` may take seconds to load a module.
    pub(crate) fn with_scratch<R>(
        &self,
        bytes: usize,
        work: impl FnOnce(Option<TensorMut<'_, u8>>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        if !self.0.runs_in_order()? {
            return work(None);
        }
        // The buffer is out of the list during `work`, so a panic frees it.
        let idle = lock(&self.1).pop();
        let allocation = match idle.filter(|kept| kept.bytes >= bytes) {
            Some(kept) => kept,
            None => Allocation::new(&self.0, bytes)?,
        };
        // SAFETY: this is the only tensor of it, and it is freed in the stream's order.
        let tensor = unsafe { TensorMut::from_raw(self, allocation.address as u64, bytes) };
        let outcome = work(Some(tensor));
        if outcome.is_ok() || !self.0.hardware().survives_faults {
            lock(&self.1).push(allocation);
        }
        outcome
    }

    /// How many small blocks run at once, and so may wait for one another. A small block has 256
    /// threads of 128 registers each, and little shared memory.
    pub(crate) fn resident_blocks(&self) -> usize {
        self.0.hardware().resident_blocks
    }

    /// Whether it is known that launches may use all of the GPU. A caller's stream may be limited to a
    /// part of it.
    pub(crate) fn has_whole_gpu(&self) -> bool {
        self.0.hardware().has_whole_gpu
    }
}
