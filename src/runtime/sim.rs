//! The simulator as a back end. Its memory is the host's, and its launches are synchronous.

use super::Error;
use super::back_end::{BackEnd, Hardware, Limits, Packed};
use super::module::Kernel;
use super::strict::Strictness;
use crate::sim::{self, Job, Simulator, Statistics, Stop};
use crate::targets::Target;
use std::alloc::{self, Layout};
use std::io;
use std::ptr;
use std::sync::Mutex;

pub(super) struct Sim {
    simulator: Simulator,
    name: String,
    statistics: Mutex<Statistics>,
    strictness: Strictness,
}

impl Sim {
    pub fn new(simulator: Simulator) -> Self {
        Sim {
            simulator,
            name: format!("sim:{}", simulator.target),
            statistics: Mutex::default(),
            strictness: Strictness::from_environment(),
        }
    }
}

fn layout(bytes: usize) -> Result<Layout, Error> {
    Layout::from_size_align(bytes, 16).map_err(|_| Error::OutOfMemory { bytes })
}

impl BackEnd for Sim {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        Limits::of(self.simulator.target)
    }

    fn hardware(&self) -> Hardware {
        Hardware::model(1)
    }

    fn target_for(&self, _kernel: &Kernel) -> Option<Target> {
        Some(self.simulator.target)
    }

    fn allocate(&self, bytes: usize) -> Result<usize, Error> {
        // SAFETY: `bytes` is not zero.
        let memory = unsafe { alloc::alloc_zeroed(layout(bytes)?) };
        if memory.is_null() {
            Err(Error::OutOfMemory { bytes })
        } else {
            Ok(memory.expose_provenance())
        }
    }

    unsafe fn free(&self, address: usize, bytes: usize) {
        let layout = layout(bytes).expect("it was allocated with this layout");
        // SAFETY: the caller's promise.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) }
    }

    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(address).copy_from(from.as_ptr(), from.len())
        };
        Ok(())
    }

    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            ptr::with_exposed_provenance::<u8>(address).copy_to(into.as_mut_ptr(), into.len())
        };
        Ok(())
    }

    unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: [usize; 3],
        packed: &Packed,
    ) -> Result<(), Error> {
        let entry = kernel.entry;
        let job = Job {
            simulator: self.simulator,
            grid,
            threads: kernel.threads(),
            cluster: kernel.cluster(),
            shared_bytes: packed.shared_bytes,
            arguments: &packed.slots,
            regions: &packed.regions,
            statistics: &self.statistics,
            // SAFETY: the slots were packed for this kernel.
            entry: &|| unsafe { entry() },
        };
        // SAFETY: the regions are tensors that the caller has borrowed for this call.
        let warnings = unsafe { sim::run(job) }.map_err(|stop| match stop {
            Stop::Fault(report) => Error::Fault { kernel: kernel.name(), report },
            Stop::NoMemory(error) => {
                io::Error::new(error.kind(), format!("kernel `{}`: {error}", kernel.name())).into()
            }
        })?;
        self.strictness.judge(kernel.name(), warnings)
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }

    fn statistics(&self) -> Option<Statistics> {
        self.statistics.lock().ok().as_deref().copied()
    }

    fn strictness(&self) -> Option<&Strictness> {
        Some(&self.strictness)
    }
}
