//! A place to run kernels.

use super::Error;
use super::back_end::BackEnd;
use super::scratch::Scratch;
use crate::sim::Statistics;
use std::fmt;
use std::sync::Arc;

/// One stream of a GPU, the simulator or the emulator. Clones are the same device.
///
/// It parses from `cuda`, `hip` (both optionally with `:ORDINAL`), `sim:TARGET`, `emu:TARGET` and
/// `auto`. That is the first GPU that works; an error if there is only one whose driver fails; and
/// otherwise the simulator of `sm_90`.
#[derive(Clone)]
pub struct Device(pub(super) Arc<dyn BackEnd>, pub(super) Arc<Scratch>);

impl Device {
    pub(super) fn new(back_end: impl BackEnd) -> Device {
        Device(Arc::new(back_end), Arc::default())
    }

    /// Waits for every launch so far. CUDA reports a kernel's trap here, or at the next copy. ROCm may
    /// end the process instead.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.0.synchronize()
    }

    /// What the launches so far have done, if this is the simulator or the emulator. It grows while a
    /// launch runs, so another thread can show progress from it.
    pub fn statistics(&self) -> Option<Statistics> {
        self.0.statistics()
    }
}

/// Only a device and its clones are equal.
impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
