//! What a launch gives the simulator, and what it gets back.

use super::axes::Axes;
use super::report::Report;
use crate::targets::Target;
use std::ops::Range;
use std::sync::Mutex;

/// The settings of a simulated GPU. `Device::from` makes a device of it.
#[derive(Clone, Copy, Debug)]
pub struct Simulator {
    pub(crate) target: Target,
    pub(crate) checks: bool,
    pub(super) skipped_barrier: Option<usize>,
    step_limit: Option<u64>,
}

impl Simulator {
    /// Stands in for `target`, with every check on.
    pub fn new(target: Target) -> Self {
        Simulator { target, checks: true, skipped_barrier: None, step_limit: None }
    }

    /// Turns off the search for races, for reads of unwritten memory and for unread parts of views.
    /// The other checks keep the simulator itself safe, and stay on.
    pub fn without_race_checks(self) -> Self {
        Simulator { checks: false, ..self }
    }

    /// Makes each block run through its barrier number `n`, counted from zero, as if it were not
    /// there. If no race is then reported, that barrier was not needed for this input. A cluster's
    /// barriers count too, and its first is at the start of the kernel.
    pub fn skip_barrier(self, n: usize) -> Self {
        Simulator { skipped_barrier: Some(n), ..self }
    }

    /// Reports a block or cluster whose threads take more than `steps` together. A step is an access to
    /// memory, a barrier, a fence or a shuffle. The default is 100 million, and one more for each byte
    /// of the launch's views.
    pub fn step_limit(self, steps: u64) -> Self {
        Simulator { step_limit: Some(steps), ..self }
    }
}

/// What the launches on a simulated or emulated device have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Blocks run.
    pub blocks: u64,
    /// Barriers passed, counted once for each block.
    pub barriers: u64,
    /// Bytes read from global memory.
    pub bytes_read: u64,
    /// Those of them that were read 16 at a time.
    pub bytes_read_wide: u64,
    /// Bytes written to global memory.
    pub bytes_written: u64,
    /// Those of them that were written 16 at a time.
    pub bytes_written_wide: u64,
}

impl Statistics {
    pub(crate) fn add(&mut self, other: Statistics) {
        self.blocks += other.blocks;
        self.barriers += other.barriers;
        self.bytes_read += other.bytes_read;
        self.bytes_read_wide += other.bytes_read_wide;
        self.bytes_written += other.bytes_written;
        self.bytes_written_wide += other.bytes_written_wide;
    }
}

/// A stretch of global memory that an argument covers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub name: &'static str,
    /// The address that the kernel knows it by, and where the simulator finds its bytes.
    pub start: usize,
    pub data: usize,
    pub bytes: usize,
    /// The size of each access that the host makes to it. Racing blocks are no undefined behaviour
    /// as long as their accesses are atomic and of one size.
    pub unit: usize,
    pub writable: bool,
    /// The size of an element, and how the elements lie.
    pub element: usize,
    pub axes: Axes,
}

impl Region {
    pub fn addresses(&self) -> Range<u64> {
        self.start as u64..(self.start + self.bytes) as u64
    }

    /// The element at `address` as a kernel would index it, if there is one.
    fn element_at(&self, address: u64) -> Option<String> {
        let offset = address.checked_sub(self.start as u64)? as usize / self.element;
        Some(format!("{}{:?}", self.name, self.axes.place(offset)?))
    }

    /// The address that the kernel is given, which is past `start` if an axis runs backwards.
    pub fn origin(&self) -> usize {
        self.start + self.axes.origin() * self.element
    }

    /// The same in the first of `regions` that has it, and rather in one that is written.
    pub fn name_of(regions: &[Region], address: u64) -> Option<String> {
        let named = regions.iter().filter_map(|it| Some((!it.writable, it.element_at(address)?)));
        named.min_by_key(|(is_read_only, _)| *is_read_only).map(|(_, name)| name)
    }

    pub fn overlaps(&self, other: &Region) -> bool {
        self.start.max(other.start) < (self.start + self.bytes).min(other.start + other.bytes)
    }
}

/// One launch.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub simulator: Simulator,
    pub grid: [usize; 3],
    pub threads: usize,
    /// Blocks in a cluster. The grid's x is a multiple of it.
    pub cluster: usize,
    pub shared_bytes: usize,
    pub arguments: &'a [u64],
    /// The global memory that the kernel may touch.
    pub regions: &'a [Region],
    /// What each thread runs.
    pub entry: &'a (dyn Fn() + Sync),
    /// Each block adds its share when it ends.
    pub statistics: &'a Mutex<Statistics>,
}

impl Job<'_> {
    pub(super) fn step_limit(&self) -> u64 {
        let bytes = || self.regions.iter().map(|region| region.bytes as u64).sum::<u64>();
        self.simulator.step_limit.unwrap_or_else(|| 100_000_000 + bytes())
    }

    /// The x, y and z of the block of this row-major number.
    pub(super) fn index_of(&self, block: usize) -> [usize; 3] {
        let [x, y, _] = self.grid;
        [block % x, block / x % y, block / (x * y)]
    }
}

/// Why a launch ended early.
pub(crate) enum Stop {
    Fault(Box<Report>),
    /// The process has no room for one cluster.
    NoMemory(std::io::Error),
}
