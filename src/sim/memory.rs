//! The memory of a cluster, which is usually one block, and the checks on each access.
//!
//! Only a barrier orders the accesses of two threads. So two accesses race exactly when they fall
//! between the same two barriers, whichever fiber happened to run first. For threads of two
//! blocks, only the cluster's barriers count.

use super::job::{Job, Region, Statistics};
use super::report::{Fault, Finding, Site};
use crate::targets::instruction::{AtomicOp, Chunk, Space};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

/// A shared address with `rank + 1` above these bits is in that block of the cluster. Any other is in
/// the running block.
pub(super) const RANK_SHIFT: u32 = 24;

/// One access by one thread.
#[derive(Clone, Copy)]
pub(super) struct Access {
    /// The place in the cluster of the thread's block.
    pub rank: usize,
    pub thread: usize,
    pub site: Site,
    pub space: Space,
    pub address: usize,
    pub bytes: usize,
}

impl Access {
    /// The block whose shared memory it touches, and the offset there.
    #[inline]
    fn place(&self) -> (usize, usize) {
        let rank = (self.address >> RANK_SHIFT).checked_sub(1).unwrap_or(self.rank);
        (rank, self.address % (1 << RANK_SHIFT))
    }

    fn to_absent(self, rank: usize, why: &str) -> Box<Finding> {
        let action = format!("writes to block {rank} of its cluster, which {why},");
        let finding = Finding::new(Fault::AbsentBlock, Some(self.place().1)).at_rank(self.rank);
        finding.by(self.thread, action, Some(self.site))
    }

    fn fault(&self, fault: Fault, verb: &str) -> Box<Finding> {
        let (mut action, mut address) = (format!("{verb} {} bytes", self.bytes), self.address);
        if self.space == Space::Shared && fault == Fault::Race {
            let (rank, offset) = self.place();
            address = offset;
            if rank != self.rank {
                action += &format!(" to block {rank} of its cluster");
            }
        }
        Finding::new(fault, Some(address)).by(self.thread, action, Some(self.site))
    }
}

#[derive(Clone, Copy)]
struct Touch {
    /// The stretch between two barriers that it fell in.
    epoch: u64,
    rank: u32,
    thread: u32,
    site: Site,
}

/// What an access does to shared memory.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    /// An atomic one, which races only with the other two.
    Update,
}

/// What has happened to one byte of shared memory.
#[derive(Clone, Copy, Default)]
struct History {
    write: Option<Touch>,
    /// Reads by two different threads are enough: a writer differs from one of them.
    reads: [Option<Touch>; 2],
}

pub(super) struct Memory {
    regions: Vec<Region>,
    /// AMD moves 16 bytes of global memory from the address of any element.
    takes_unaligned: bool,
    /// The blocks' shared memory, one after another, each of `shared_bytes`.
    shared: Vec<u8>,
    shared_bytes: usize,
    /// Empty when the checks are off.
    history: Vec<History>,
    /// The atomic updates of each word: as for reads, those of two threads. Empty until there is one.
    updates: Vec<[Option<Touch>; 2]>,
    /// Epochs count on from cluster to cluster, so that nothing needs clearing.
    epoch: u64,
    /// That of each block, which it keeps while others have their turns, and the last one handed out.
    epochs: Vec<u64>,
    last_epoch: u64,
    first_epoch: u64,
    /// The first epoch since the cluster's last barrier.
    phase: u64,
    /// For each block, an access to it by another since then.
    visits: Vec<Option<Access>>,
    pub statistics: Statistics,
}

macro_rules! by_unit {
    ($unit:expr, $atomic:ident, $int:ident => $body:expr) => {
        match $unit {
            1 => {
                type $atomic = AtomicU8;
                type $int = u8;
                $body
            }
            2 => {
                type $atomic = AtomicU16;
                type $int = u16;
                $body
            }
            4 => {
                type $atomic = AtomicU32;
                type $int = u32;
                $body
            }
            _ => {
                type $atomic = AtomicU64;
                type $int = u64;
                $body
            }
        }
    };
}

impl Memory {
    pub fn new(job: &Job<'_>) -> io::Result<Self> {
        let checked = if job.simulator.checks { job.cluster * job.shared_bytes } else { 0 };
        let mut history = Vec::new();
        history.try_reserve_exact(checked).map_err(|_| {
            let mebibytes = (checked * size_of::<History>()).div_ceil(1 << 20);
            let message = format!(
                "the simulator cannot allocate the {mebibytes} MiB that it needs to find races in {checked} bytes of shared memory"
            );
            io::Error::new(io::ErrorKind::OutOfMemory, message)
        })?;
        history.resize(checked, History::default());
        Ok(Memory {
            regions: job.regions.to_vec(),
            takes_unaligned: !job.simulator.target.is_nvidia(),
            shared: vec![0; job.cluster * job.shared_bytes],
            shared_bytes: job.shared_bytes,
            history,
            updates: Vec::new(),
            epoch: 0,
            epochs: vec![0; job.cluster],
            last_epoch: 0,
            first_epoch: 0,
            phase: 0,
            visits: vec![None; job.cluster],
            statistics: Statistics::default(),
        })
    }

    pub fn start_cluster(&mut self) {
        self.start_phase();
        self.first_epoch = self.phase;
        self.statistics.blocks += self.visits.len() as u64;
    }

    pub fn pass_cluster_barrier(&mut self) {
        self.start_phase();
        self.statistics.barriers += self.visits.len() as u64;
    }

    fn start_phase(&mut self) {
        self.phase = self.last_epoch + 1;
        self.epochs.iter_mut().zip(self.phase..).for_each(|(epoch, new)| *epoch = new);
        self.last_epoch += self.epochs.len() as u64;
        self.switch_block(0);
        self.visits.fill(None);
    }

    /// Gives another block of the cluster its turn. No two blocks share an epoch.
    pub fn switch_block(&mut self, rank: usize) {
        self.epoch = self.epochs[rank];
    }

    /// Refuses an access to a block that has ended, unless a barrier of the cluster lies between.
    pub fn check_ended(&self, rank: usize) -> Result<(), Box<Finding>> {
        self.visits[rank].map_or(Ok(()), |visit| Err(visit.to_absent(rank, "may have ended")))
    }

    pub fn pass_barrier(&mut self, rank: usize) {
        self.last_epoch += 1;
        (self.epoch, self.epochs[rank]) = (self.last_epoch, self.last_epoch);
        self.statistics.barriers += 1;
    }

    /// The region that holds all of a global access, and where the host has its bytes.
    #[inline]
    fn region(&self, access: &Access, write: bool) -> Result<(&Region, usize), Box<Finding>> {
        let verb = if write { "writes" } else { "reads" };
        let is_aligned = |to: usize| access.address & (to - 1) == 0;
        let misaligned = || Err(access.fault(Fault::Misaligned, verb));
        if !(is_aligned(access.bytes) || self.takes_unaligned && access.bytes == 16) {
            return misaligned();
        }
        let holds = |region: &&Region| {
            let offset = access.address.wrapping_sub(region.start);
            offset < region.bytes
                && access.bytes <= region.bytes - offset
                && access.bytes >= region.unit
                && (region.writable || !write)
        };
        match self.regions.iter().find(holds) {
            Some(region) if is_aligned(region.unit) => {
                Ok((region, region.data + (access.address - region.start)))
            }
            Some(_) => misaligned(),
            None => Err(access.fault(Fault::OutOfBounds, verb)),
        }
    }

    /// Where a shared access lies in `shared` and `history`.
    #[inline]
    fn range(&self, access: &Access) -> Range<usize> {
        let (rank, offset) = access.place();
        let start = rank * self.shared_bytes + offset;
        start..start + access.bytes
    }

    /// Checks and records a shared access, and gives its bytes.
    fn touch(&mut self, access: &Access, how: Use) -> Result<&mut [u8], Box<Finding>> {
        let (verb, write) = match how {
            Use::Read => ("reads", false),
            Use::Write => ("writes", true),
            Use::Update => ("atomically updates", true),
        };
        let (rank, offset) = access.place();
        if access.address & (access.bytes - 1) != 0 {
            return Err(access.fault(Fault::Misaligned, verb));
        }
        if rank >= self.visits.len() || offset + access.bytes > self.shared_bytes {
            return Err(access.fault(Fault::OutOfBounds, verb));
        }
        if rank != access.rank {
            // A byte remembers too few reads to find the races of those from other blocks.
            assert!(write, "the library only writes to other blocks");
            if self.phase == self.first_epoch {
                return Err(access.to_absent(rank, "may not have started"));
            }
            self.visits[rank].get_or_insert(*access);
        }
        let (range, phase) = (self.range(access), self.phase);
        let now = Touch {
            epoch: self.epoch,
            rank: access.rank as u32,
            thread: access.thread as u32,
            site: access.site,
        };
        let rival = |touch: &Touch| match touch.rank == now.rank {
            true => touch.epoch == now.epoch && touch.thread != now.thread,
            false => touch.epoch >= phase,
        };
        let race = |other: Touch, action: &str| {
            let action = match other.rank == now.rank {
                true => action.to_owned(),
                false => format!("of block {} of the cluster {action}", other.rank),
            };
            access.fault(Fault::Race, verb).by(other.thread as usize, action, Some(other.site))
        };
        let updates = self.updates.get_mut(range.start / 4..range.end.div_ceil(4));
        for word in updates.unwrap_or_default() {
            if how != Use::Update {
                if let Some(other) = word.iter().flatten().copied().find(rival) {
                    return Err(race(other, "atomically updates there"));
                }
            } else if word[0].is_none_or(|first| first.epoch != now.epoch) {
                word[0] = Some(now);
            } else if word[0].is_some_and(|first| rival(&first)) {
                word[1] = Some(now);
            }
        }
        for byte in self.history.get_mut(range.clone()).unwrap_or_default() {
            // Most reads are of a byte that two threads have read already, with no race so far.
            if !write && byte.reads[1].is_some_and(|read| read.epoch == now.epoch) {
                continue;
            }
            if let Some(other) = byte.write.filter(rival) {
                return Err(race(other, "writes there"));
            }
            if write {
                if let Some(other) = byte.reads.into_iter().flatten().find(rival) {
                    return Err(race(other, "reads there"));
                }
                if how == Use::Write {
                    byte.write = Some(now);
                }
            } else if byte.reads[0].is_none_or(|read| read.epoch != now.epoch) {
                byte.reads[0] = Some(now);
            } else if byte.reads[0].is_some_and(|read| rival(&read)) {
                byte.reads[1] = Some(now);
            }
        }
        Ok(&mut self.shared[range])
    }

    /// Whether a read of shared memory finds a byte that this cluster has not written so far.
    pub fn is_unwritten(&self, access: &Access) -> bool {
        let bytes = self.history.get(self.range(access));
        let stale = |byte: &History| byte.write.is_none_or(|write| write.epoch < self.first_epoch);
        bytes.is_some_and(|bytes| bytes.iter().any(stale))
    }

    /// The bytes, and whether they are in a global region that may be written.
    #[inline]
    pub fn read(&mut self, access: &Access) -> Result<(Chunk, bool), Box<Finding>> {
        if access.space == Space::Shared {
            let from = self.touch(access, Use::Read)?;
            return Ok((
                to_chunk(from.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))),
                false,
            ));
        }
        let (&Region { unit, writable, .. }, data) = self.region(access, false)?;
        self.statistics.bytes_read += access.bytes as u64;
        self.statistics.bytes_read_wide += access.bytes as u64 & 16;
        let bits = by_unit!(unit, Atomic, Int => {
            let first = std::ptr::with_exposed_provenance::<Atomic>(data);
            (0..access.bytes / size_of::<Int>()).rfold(0, |bits, i| {
                // SAFETY: it is aligned and inside a live region, all accesses to which are atomic.
                bits << Int::BITS | u128::from(unsafe { &*first.add(i) }.load(Relaxed))
            })
        });
        Ok((to_chunk(bits), writable))
    }

    #[inline]
    pub fn write(&mut self, access: &Access, chunk: Chunk) -> Result<(), Box<Finding>> {
        let bytes = chunk.0.map(u32::to_le_bytes);
        let from = &bytes.as_flattened()[..access.bytes];
        if access.space == Space::Shared {
            self.touch(access, Use::Write)?.copy_from_slice(from);
            return Ok(());
        }
        let (&Region { unit, .. }, data) = self.region(access, true)?;
        self.statistics.bytes_written += access.bytes as u64;
        self.statistics.bytes_written_wide += access.bytes as u64 & 16;
        // SAFETY: as in `read`, and the region is writable.
        unsafe { copy_in(data, unit, from) };
        Ok(())
    }

    /// Updates a shared number of 4 or 8 bytes, and gives what it was and what it is.
    pub fn shared_atomic(
        &mut self,
        access: &Access,
        op: AtomicOp,
        operands: [u64; 2],
    ) -> Result<[u64; 2], Box<Finding>> {
        self.updates.resize(self.history.len().div_ceil(4), [None; 2]);
        let bytes = self.touch(access, Use::Update)?;
        let value = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let old = value(bytes);
        bytes.copy_from_slice(
            &updated(old, op, access.bytes, operands).to_le_bytes()[..access.bytes],
        );
        Ok([old, value(bytes)])
    }

    /// Updates a global number of 4 or 8 bytes, and gives what it was.
    pub fn atomic(
        &mut self,
        access: &Access,
        op: AtomicOp,
        operands: [u64; 2],
    ) -> Result<u64, Box<Finding>> {
        let (region, data) = self.region(access, true)?;
        if region.unit != access.bytes {
            return Err(access.fault(Fault::Misaligned, "updates"));
        }
        let update = |old| updated(old, op, access.bytes, operands);
        Ok(by_unit!(region.unit, Atomic, Int => {
            // SAFETY: as in `write`.
            let cell = unsafe { &*std::ptr::with_exposed_provenance::<Atomic>(data) };
            let widen = |x: Int| u128::from(x) as u64;
            widen(cell.update(Relaxed, Relaxed, |old| update(widen(old)) as Int))
        }))
    }
}

/// # Safety
/// The bytes at `data` are whole units of a live, writable region.
#[inline]
pub(super) unsafe fn copy_in(data: usize, unit: usize, from: &[u8]) {
    by_unit!(unit, Atomic, Int => {
        for (i, part) in from.as_chunks().0.iter().enumerate() {
            let into = std::ptr::with_exposed_provenance::<Atomic>(data).wrapping_add(i);
            // SAFETY: the caller's promise, and all accesses to a region are atomic.
            unsafe { &*into }.store(Int::from_le_bytes(*part), Relaxed);
        }
    });
}

/// # Safety
/// The bytes at `data` are whole units of a live region.
pub(super) unsafe fn copy_out(data: usize, unit: usize, into: &mut [u8]) {
    by_unit!(unit, Atomic, Int => {
        let (mut from, mut to) = (data, into.as_mut_ptr().cast::<Int>());
        // Unoptimised, an iterator would take several times as long over each page.
        while from < data + into.len() {
            // SAFETY: as in `copy_in`, and `into` has room for as many units.
            unsafe {
                to.write_unaligned((*std::ptr::with_exposed_provenance::<Atomic>(from)).load(Relaxed));
                (from, to) = (from + size_of::<Int>(), to.add(1));
            }
        }
    });
}

/// What an atomic access leaves of a number of `bytes` that was `old`.
pub(super) fn updated(old: u64, op: AtomicOp, bytes: usize, [operand, expected]: [u64; 2]) -> u64 {
    let signed = |x: u64| (x << (64 - 8 * bytes)) as i64;
    let single = |x: u64| f32::from_bits(x as u32);
    let flushed = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
    match op {
        AtomicOp::Add => old.wrapping_add(operand),
        AtomicOp::MinSigned => std::cmp::min_by_key(old, operand, |&x| signed(x)),
        AtomicOp::MaxSigned => std::cmp::max_by_key(old, operand, |&x| signed(x)),
        AtomicOp::MinUnsigned => old.min(operand),
        AtomicOp::MaxUnsigned => old.max(operand),
        AtomicOp::CompareExchange if old != expected => old,
        AtomicOp::Exchange | AtomicOp::CompareExchange | AtomicOp::Store => operand,
        AtomicOp::Load => old,
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::AddFloat if bytes == 8 => {
            (f64::from_bits(old) + f64::from_bits(operand)).to_bits()
        }
        AtomicOp::AddFloat => (single(old) + single(operand)).to_bits().into(),
        AtomicOp::AddFloatFlushed => {
            flushed(flushed(single(old)) + flushed(single(operand))).to_bits().into()
        }
    }
}

#[inline]
pub(super) fn to_chunk(bits: u128) -> Chunk {
    Chunk([0, 32, 64, 96].map(|shift| (bits >> shift) as u32))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Simulator;
    use crate::targets::Target;

    /// The safe API cannot make these accesses, so the checks on them are tested here.
    #[test]
    fn raw_accesses_are_checked_for_bounds_and_alignment() {
        let mut data = [Chunk([1, 2, 3, 4]); 2];
        let start = data.as_mut_ptr().expose_provenance();
        let frame = crate::tile::Frame { extents: [1, 6], strides: [0, 1] };
        let regions = [Region {
            name: "x",
            start,
            data: start,
            bytes: 24,
            unit: 4,
            writable: false,
            element: 4,
            axes: crate::sim::Axes::of(frame),
        }];
        let mut memory = Memory::new(&Job {
            simulator: Simulator::new(Target::Sm90),
            grid: [1; 3],
            threads: 1,
            cluster: 1,
            shared_bytes: 24,
            arguments: &[],
            regions: &regions,
            entry: &|| (),
            statistics: &Default::default(),
        })
        .unwrap();
        let site = std::panic::Location::caller();
        for (space, base) in [(Space::Global, start), (Space::Shared, 0)] {
            let at = |offset, bytes| Access {
                rank: 0,
                thread: 0,
                site,
                space,
                address: base + offset,
                bytes,
            };
            let mut fault = |access| memory.read(&access).err().map(|finding| finding.fault);
            assert_eq!(fault(at(0, 16)), None);
            assert_eq!(fault(at(16, 8)), None);
            assert_eq!(fault(at(4, 16)), Some(Fault::Misaligned));
            assert_eq!(fault(at(16, 16)), Some(Fault::OutOfBounds));
            assert_eq!(fault(at(24, 4)), Some(Fault::OutOfBounds));
        }
        let access =
            Access { rank: 0, thread: 0, site, space: Space::Global, address: start, bytes: 4 };
        let refused = memory.write(&access, Chunk::default()).err().map(|finding| finding.fault);
        assert_eq!(refused, Some(Fault::OutOfBounds));
    }
}
