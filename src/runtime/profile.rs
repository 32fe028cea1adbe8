//! Profiles of the launches on the emulator.
//!
//! An image has no source lines. So the simulator, which knows them, runs a few of its blocks again.

use super::back_end::Packed;
use super::{Accesses, Device, Kernel, Profile};
use crate::sim::trace::{self, Backing, Kind};
use crate::sim::{Job, Simulator};
use crate::targets::Target;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use tilefold_emulator::Buffer;

impl Device {
    /// One profile for each launch since the last call, in order. Only a device made from a
    /// [`profiled`](super::Emulator::profiled) emulator has any.
    pub fn take_profiles(&self) -> Vec<Profile> {
        self.0.take_profiles()
    }
}

/// The largest writable argument that is copied. A larger one is read as the launch has left it.
const MOST_COPIED_BYTES: usize = 1 << 22;

struct Stretch {
    addresses: Range<usize>,
    buffer: Buffer,
    copy: Option<Vec<u8>>,
}

/// A launch's memory as it was at the start. Nothing that is written here reaches the buffers.
#[derive(Default)]
pub(super) struct Snapshot(Vec<Stretch>);

impl Snapshot {
    pub fn add(&mut self, buffer: &Buffer, bytes: Range<usize>, writable: bool) {
        let copy = (writable && bytes.len() <= MOST_COPIED_BYTES).then(|| {
            let mut copy = vec![0; bytes.len()];
            buffer.read(bytes.start, &mut copy);
            copy
        });
        let base = buffer.address() as usize;
        let addresses = base + bytes.start..base + bytes.end;
        self.0.push(Stretch { addresses, buffer: buffer.clone(), copy });
    }
}

impl Stretch {
    fn holds(&self, address: usize, len: usize) -> bool {
        self.addresses.contains(&address) && len <= self.addresses.end - address
    }
}

impl Backing for Snapshot {
    fn read(&self, address: usize, into: &mut [u8]) {
        let Some(at) = self.0.iter().find(|each| each.holds(address, into.len())) else { return };
        match &at.copy {
            Some(copy) => into.copy_from_slice(&copy[address - at.addresses.start..][..into.len()]),
            None => at.buffer.read(address - at.buffer.address() as usize, into),
        }
    }

    fn write(&mut self, address: usize, from: &[u8]) {
        for at in self.0.iter_mut().filter(|each| each.holds(address, from.len())) {
            if let Some(copy) = &mut at.copy {
                copy[address - at.addresses.start..][..from.len()].copy_from_slice(from);
            }
        }
    }
}

/// The accesses of each line of a kernel, in the first two, the middle and the last block of its grid,
/// or in so many clusters.
pub(super) fn lines(
    kernel: &Kernel,
    target: Target,
    grid: [usize; 3],
    packed: &Packed,
    memory: Snapshot,
) -> Vec<Accesses> {
    let Some(entry) = kernel.entry() else { return Vec::new() };
    let job = Job {
        simulator: Simulator::new(target).without_race_checks(),
        grid,
        threads: kernel.threads(),
        cluster: kernel.cluster(),
        shared_bytes: packed.shared_bytes,
        arguments: &packed.slots,
        regions: &[],
        statistics: &Default::default(),
        // SAFETY: the slots were packed for this kernel.
        entry: &|| unsafe { entry() },
    };
    let last = grid.iter().product::<usize>() / job.cluster - 1;
    let (clusters, mut lines) = (BTreeSet::from([0, last.min(1), last / 2, last]), BTreeMap::new());
    trace::run(job, clusters.into_iter(), Box::new(memory), |kind, addresses| {
        let Kind { site, writes, bytes } = kind;
        let new = || Accesses::new(format!("{}:{}", site.file(), site.line()), writes);
        let line = lines.entry((site.file(), site.line(), writes)).or_insert_with(new);
        line.add_request(addresses, bytes as u8);
    });
    lines.into_values().collect()
}
