//! Notes which line of a kernel makes each access to global memory, which an image cannot say.
//!
//! A traced block runs on memory that is not the host's, such as the emulator's.

use super::job::Job;
use super::launch::Launch;
use super::memory::{Access, to_chunk, updated};
use super::report::Site;
use super::stacks::Stacks;
use crate::targets::instruction::{AtomicOp, Chunk};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// A thread stops after this many accesses. That also ends its wait for a block that never runs.
const MOST_ACCESSES: usize = 4096;

/// The global memory of traced blocks. What lies outside it reads as zeros, and is not written.
pub(crate) trait Backing {
    fn read(&self, address: usize, into: &mut [u8]);
    fn write(&mut self, address: usize, from: &[u8]);
}

/// The accesses of one size and direction at one place in the source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub site: Site,
    pub writes: bool,
    pub bytes: usize,
}

/// By kind and thread, the addresses in their order.
type Addresses = BTreeMap<Kind, Vec<Vec<u64>>>;

pub(super) struct Tracer {
    backing: Box<dyn Backing>,
    addresses: Addresses,
    /// How many accesses each thread has made. A thread is known here by its number in the cluster.
    made: Vec<usize>,
}

thread_local! {
    pub(super) static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

impl Tracer {
    /// Whether a thread may make another access.
    pub fn admits(&self, thread: usize) -> bool {
        self.made[thread] < MOST_ACCESSES
    }

    fn note(&mut self, access: &Access, writes: bool) {
        let kind = Kind { site: access.site, writes, bytes: access.bytes };
        let threads = self.addresses.entry(kind).or_insert_with(|| vec![vec![]; self.made.len()]);
        threads[access.thread].push(access.address as u64);
        self.made[access.thread] += 1;
    }

    pub fn read(&mut self, access: &Access) -> Chunk {
        self.note(access, false);
        let mut bytes = [0; 16];
        self.backing.read(access.address, &mut bytes[..access.bytes]);
        to_chunk(u128::from_le_bytes(bytes))
    }

    pub fn write(&mut self, access: &Access, chunk: Chunk) {
        self.note(access, true);
        let bytes = chunk.0.map(u32::to_le_bytes);
        self.backing.write(access.address, &bytes.as_flattened()[..access.bytes]);
    }

    pub fn atomic(&mut self, access: &Access, op: AtomicOp, operands: [u64; 2]) -> u64 {
        let [low, high, ..] = if op == AtomicOp::Store { [0; 4] } else { self.read(access).0 };
        let old = u64::from(high) << 32 | u64::from(low);
        if op != AtomicOp::Load {
            self.write(access, to_chunk(updated(old, op, access.bytes, operands).into()));
        }
        old
    }
}

/// Runs `clusters` of a job that has no regions, and calls `request` with the addresses of each access
/// by a warp. The n-th access of a kind by each lane is taken to be one instruction.
pub(crate) fn run(
    job: Job<'_>,
    clusters: impl Iterator<Item = usize>,
    mut backing: Box<dyn Backing>,
    mut request: impl FnMut(Kind, &[u64]),
) {
    assert!(job.regions.is_empty(), "a traced block touches none of the host's memory");
    for cluster in clusters {
        TRACER.set(Some(Tracer {
            backing,
            addresses: BTreeMap::new(),
            made: vec![0; job.cluster * job.threads],
        }));
        // A thread that was stopped is a fault to those that wait for it. What came before still counts.
        if let Ok(stacks) = Stacks::wait_for(job.cluster * job.threads) {
            Launch::new(job, cluster..cluster + 1, None).work(stacks);
        }
        let tracer = TRACER.take().expect("it was set above");
        for (&kind, threads) in &tracer.addresses {
            let blocks = threads.chunks(job.threads);
            for warp in blocks.flat_map(|block| block.chunks(job.simulator.target.lanes())) {
                for n in 0..warp.iter().map(Vec::len).max().unwrap_or(0) {
                    let lanes = warp.iter().filter_map(|lane| lane.get(n).copied());
                    request(kind, &lanes.collect::<Vec<_>>());
                }
            }
        }
        backing = tracer.backing;
    }
}
