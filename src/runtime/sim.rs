//! The simulator as a back end. Its memory is the host's, and its launches are synchronous.

use super::Error;
use super::back_end::{BackEnd, Hardware, Limits, POISON, Packed};
use super::ledger::{Ledger, Stream};
use super::module::Kernel;
use super::strict::Strictness;
use super::turns::Turns;
use crate::sim::{self, Job, Simulator, Statistics, Stop};
use crate::targets::Target;
use std::alloc::{self, Layout};
use std::io;
use std::ptr;
use std::sync::Mutex;

static LEDGER: Ledger = Ledger::new();

pub(super) struct Sim {
    simulator: Simulator,
    name: String,
    statistics: Mutex<Statistics>,
    strictness: Strictness,
    stream: Stream,
    turns: Turns,
}

impl Sim {
    pub fn new(simulator: Simulator) -> Self {
        Sim {
            simulator,
            name: format!("sim:{}", simulator.target),
            statistics: Mutex::default(),
            strictness: Strictness::from_environment(),
            stream: Stream::new(&LEDGER),
            turns: Turns::default(),
        }
    }
}

/// A launch as the simulator takes it.
pub(super) fn job<'a>(
    simulator: Simulator,
    kernel: &Kernel,
    grid: [usize; 3],
    packed: &'a Packed,
    entry: &'a (dyn Fn() + Sync),
    statistics: &'a Mutex<Statistics>,
) -> Job<'a> {
    Job {
        simulator,
        grid,
        threads: kernel.threads(),
        cluster: kernel.cluster(),
        shared_bytes: packed.shared_bytes,
        arguments: &packed.slots,
        regions: &packed.regions,
        entry,
        statistics,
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

    fn target_for(&self, kernel: &Kernel) -> Option<Target> {
        kernel.entry().and(Some(self.simulator.target))
    }

    fn allocate(&self, bytes: usize) -> Result<usize, Error> {
        // SAFETY: `bytes` is not zero.
        let memory = unsafe { alloc::alloc_zeroed(layout(bytes)?) };
        if memory.is_null() {
            return Err(Error::OutOfMemory { bytes });
        }
        self.stream.allocated(memory.addr(), bytes);
        Ok(memory.expose_provenance())
    }

    fn allocate_uninit(&self, bytes: usize) -> Result<usize, Error> {
        let address = self.allocate(bytes)?;
        // SAFETY: these bytes were just allocated.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(POISON, bytes) };
        Ok(address)
    }

    unsafe fn free(&self, address: usize, bytes: usize) {
        self.stream.freed(address);
        let layout = layout(bytes).expect("it was allocated with this layout");
        // SAFETY: the caller's promise.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) }
    }

    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error> {
        self.stream.synchronize();
        self.stream.count_as_written(address, from.len());
        // SAFETY: the caller's promise.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(address).copy_from(from.as_ptr(), from.len())
        };
        Ok(())
    }

    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        self.stream.synchronize();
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
        let (name, regions) = (kernel.name(), &packed.regions[..]);
        let entry = kernel.entry().ok_or_else(|| {
            Error::NoImage(format!(
                "kernel `{name}` is of an export, so the simulator cannot run it"
            ))
        })?;
        let _turn = self.turns.take(regions);
        let failed = |stop| match stop {
            Stop::Fault(report) => Error::Fault { kernel: name, report },
            Stop::NoMemory(error) => {
                io::Error::new(error.kind(), format!("kernel `{name}`: {error}")).into()
            }
        };
        // SAFETY: the slots were packed for this kernel.
        let entry = || unsafe { entry() };
        let job = job(self.simulator, kernel, grid, packed, &entry, &self.statistics);
        if !self.simulator.checks {
            self.stream.enter_unchecked(regions);
            // SAFETY: the regions are tensors that the caller has borrowed for this call.
            return self.strictness.judge(name, unsafe { sim::run(job) }.map_err(failed)?);
        }
        // SAFETY: as above, and the checker is for them.
        let checked = unsafe { sim::run_checked(job, self.stream.checker(regions)) };
        let mut checked =
            checked.map_err(failed).inspect_err(|_| self.stream.enter_unchecked(regions))?;
        // SAFETY: the sites are the simulator's.
        let source = |site| (Some(unsafe { sim::site_of(site) }), String::new());
        self.stream.enter(name, regions, &mut checked, source);
        self.strictness.judge_checked(name, checked)
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize();
        Ok(())
    }

    fn statistics(&self) -> Option<Statistics> {
        self.statistics.lock().ok().as_deref().copied()
    }

    fn stream(&self) -> Option<&Stream> {
        Some(&self.stream)
    }

    fn strictness(&self) -> Option<&Strictness> {
        Some(&self.strictness)
    }
}
