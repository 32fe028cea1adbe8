//! The simulator as a running kernel sees it.

use super::job::Job;
use super::memory::{Access, Memory, RANK_SHIFT};
use super::report::{Fault, Finding, Site};
#[cfg(feature = "emulator")]
use super::trace::{TRACER, Tracer};
use super::warnings::Warnings;
use crate::targets::Target;
use crate::targets::instruction::{AtomicOp, Chunk, LaneOp, Members, Space};
use corosensei::Yielder;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::Mutex;

/// Why a fiber is not running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Ready,
    AtLaneOp {
        op: LaneOp,
        members: Members,
    },
    /// It asks whether its whole warp is at this line, for this purpose.
    AtRollCall(&'static str),
    AtBarrier,
    AtClusterBarrier,
    Returned,
    Faulted,
    /// Its block has ended, and its stack is being unwound.
    Abandoned,
}

pub(super) struct Thread {
    pub state: Cell<State>,
    /// The kernel's line that last called into the library.
    pub site: Cell<Site>,
    /// What it offers to a cross-lane instruction.
    pub offered: Cell<u32>,
    /// What it got, unless the source lane was absent.
    pub received: Cell<Option<u32>>,
    pub barriers: Cell<usize>,
    pub dirty_buffers: Cell<u32>,
    pub yielder: Cell<*const Yielder<(), ()>>,
    /// Whether the launch came from a destructor during the host's own panic.
    began_in_panic: bool,
}

/// The block that one core is running, and the rest of its cluster.
pub(super) struct Block<'a> {
    pub job: Job<'a>,
    /// The x, y and z of the cluster's first block.
    pub origin: Cell<[usize; 3]>,
    /// The running block's place in the cluster.
    pub rank: Cell<usize>,
    /// The threads of the whole cluster, block by block.
    pub all_threads: Vec<Thread>,
    /// The running thread's number in its block.
    pub running: Cell<usize>,
    pub memory: RefCell<Memory>,
    pub finding: Cell<Option<Box<Finding>>>,
    /// The first read of unwritten memory since the last barrier. It is reported only at the next,
    /// or in a cluster at the cluster's next, because a write that has yet to run would show that the
    /// real fault is a race.
    pub unwritten: Cell<Option<Access>>,
    /// Those of the whole launch.
    pub warnings: &'a Mutex<Warnings>,
}

thread_local! {
    pub(super) static BLOCK: Cell<*const Block<'static>> = const { Cell::new(std::ptr::null()) };
}

/// Whether this core is running a block.
#[inline]
pub(super) fn is_in_kernel() -> bool {
    !BLOCK.get().is_null()
}

#[inline]
#[track_caller]
fn with<R>(f: impl FnOnce(&Block<'_>, &Thread) -> R) -> R {
    // SAFETY: the scheduler sets `BLOCK` only while that block is alive, and ends its fibers first.
    let block = unsafe { BLOCK.get().as_ref() }
        .expect("this function works only inside a kernel; call the kernel's `launch` instead");
    f(block, &block.all_threads[block.rank.get() * block.job.threads + block.running.get()])
}

impl Block<'_> {
    /// The threads of the cluster's block `rank`.
    #[inline]
    pub fn threads_of(&self, rank: usize) -> &[Thread] {
        &self.all_threads[rank * self.job.threads..][..self.job.threads]
    }

    /// Those of the running block.
    #[inline]
    pub fn threads(&self) -> &[Thread] {
        self.threads_of(self.rank.get())
    }

    /// The x, y and z of the cluster's block `rank`.
    #[inline]
    pub fn index_of(&self, rank: usize) -> [usize; 3] {
        let [x, y, z] = self.origin.get();
        [x + rank, y, z]
    }
}

impl Thread {
    pub(super) fn new() -> Thread {
        Thread {
            state: Cell::new(State::Ready),
            site: Cell::new(Location::caller()),
            offered: Cell::new(0),
            received: Cell::new(None),
            barriers: Cell::new(0),
            dirty_buffers: Cell::new(0),
            yielder: Cell::new(std::ptr::null()),
            began_in_panic: std::thread::panicking(),
        }
    }

    #[inline]
    fn wait(&self, state: State) {
        // A destructor may get here while the fiber unwinds, and must not stop that.
        let unwinds = self.state.get() == State::Abandoned
            || (std::thread::panicking() && !self.began_in_panic);
        if !unwinds {
            self.state.set(state);
            // SAFETY: the fiber set its yielder when it started, and it is the one running.
            unsafe { &*self.yielder.get() }.suspend(());
        }
    }
}

/// Ends the launch with `finding`. The scheduler never resumes this fiber.
#[cold]
fn stop(finding: Box<Finding>) -> ! {
    with(|block, thread| {
        block.finding.set(Some(finding));
        thread.wait(State::Faulted);
    });
    unreachable!("a kernel faulted while it was unwinding")
}

/// Ends the launch with a fault of the running thread.
#[cold]
pub(crate) fn fail(fault: Fault, action: String) -> ! {
    stop(with(|block, thread| {
        Finding::new(fault, None).by(block.running.get(), action, Some(thread.site.get()))
    }))
}

/// Notes a fault of the running thread, at the line that was last marked, and goes on.
#[cold]
pub(crate) fn warn(fault: Fault, action: impl FnOnce() -> String) {
    with(|block, thread| {
        let (id, site) = (block.running.get(), Some(thread.site.get()));
        let index = block.index_of(block.rank.get());
        let mut warnings =
            block.warnings.lock().expect("nothing panics while holding the warnings");
        if warnings.wants(fault, site, index, id) {
            warnings.add(*Finding::new(fault, None).by(id, action(), site).in_block(index));
        }
    });
}

/// Notes the kernel's line, for the reports on what follows.
#[inline]
#[track_caller]
pub(crate) fn mark() {
    let site = Location::caller();
    with(|_, thread| thread.site.set(site));
}

macro_rules! getters {
    ($($name:ident: $type:ty = |$block:pat_param, $thread:pat_param| $value:expr;)*) => {$(
        #[inline]
        pub(crate) fn $name() -> $type {
            with(|$block, $thread| $value)
        }
    )*};
}

getters! {
    target: Target = |block, _| block.job.simulator.target;
    thread_id: u32 = |block, _| block.running.get() as u32;
    block_threads: u32 = |block, _| block.job.threads as u32;
    block_index: [usize; 3] = |block, _| block.index_of(block.rank.get());
    grid_size: [usize; 3] = |block, _| block.job.grid;
    dirty_buffers: u32 = |_, thread| thread.dirty_buffers.get();
}

#[inline]
pub(crate) fn set_dirty_buffers(bits: u32) {
    with(|_, thread| thread.dirty_buffers.set(bits));
}

#[inline]
pub(crate) fn argument(slot: u32) -> u64 {
    with(|block, _| block.job.arguments[slot as usize])
}

pub(crate) fn barrier() {
    wait_at_barrier(State::AtBarrier);
}

pub(crate) fn cluster_barrier() {
    wait_at_barrier(State::AtClusterBarrier);
}

/// The address of `offset` in the shared memory of the cluster's block `rank`.
#[inline]
pub(crate) fn cluster_address(offset: usize, rank: u32) -> usize {
    offset + ((rank as usize + 1) << RANK_SHIFT)
}

fn wait_at_barrier(state: State) {
    with(|block, thread| {
        let number = thread.barriers.replace(thread.barriers.get() + 1);
        if block.job.simulator.skipped_barrier != Some(number) {
            thread.wait(state);
        }
    });
}

/// Blocks run on several cores, whose accesses to global memory are relaxed atomics.
pub(crate) fn fence() {
    with(|_, _| std::sync::atomic::fence(std::sync::atomic::Ordering::AcqRel));
}

/// Runs a cross-lane instruction together with the lanes of `members`.
#[inline]
pub(crate) fn lane_op(op: LaneOp, word: u32, members: Members) -> Option<u32> {
    with(|_, thread| {
        thread.offered.set(word);
        thread.wait(State::AtLaneOp { op, members });
        thread.received.get()
    })
}

/// Whether every lane of the warp comes here before any waits elsewhere. It waits for none.
pub(crate) fn roll_call(purpose: &'static str) -> bool {
    with(|_, thread| {
        thread.wait(State::AtRollCall(purpose));
        thread.received.get() == Some(1)
    })
}

#[inline]
fn access<R>(
    space: Space,
    address: usize,
    bytes: usize,
    perform: impl FnOnce(&Block<'_>, &mut Memory, &Access) -> Result<R, Box<Finding>>,
) -> R {
    with(|block, thread| {
        let access = Access {
            rank: block.rank.get(),
            thread: block.running.get(),
            site: thread.site.get(),
            space,
            address,
            bytes,
        };
        perform(block, &mut block.memory.borrow_mut(), &access)
    })
    .unwrap_or_else(|finding| stop(finding))
}

/// Hands a global access of a traced block to its tracer.
#[cfg(feature = "emulator")]
#[inline]
fn traced<R>(
    space: Space,
    address: usize,
    bytes: usize,
    perform: impl FnOnce(&mut Tracer, &Access) -> R,
) -> Option<R> {
    if space != Space::Global || TRACER.with_borrow(Option::is_none) {
        return None;
    }
    with(|block, thread| {
        let (rank, site) = (block.rank.get(), thread.site.get());
        let id = rank * block.job.threads + block.running.get();
        if !TRACER.with_borrow(|tracer| Some(tracer.as_ref()?.admits(id)))? {
            // The scheduler never resumes this fiber.
            thread.wait(State::Returned);
        }
        let access = Access { rank, thread: id, site, space, address, bytes };
        TRACER.with_borrow_mut(|tracer| Some(perform(tracer.as_mut()?, &access)))
    })
}

pub(crate) fn read(space: Space, address: usize, bytes: usize) -> Chunk {
    #[cfg(feature = "emulator")]
    if let Some(chunk) = traced(space, address, bytes, Tracer::read) {
        return chunk;
    }
    access(space, address, bytes, |block, memory, access| {
        let chunk = memory.read(access)?;
        if space == Space::Shared && block.unwritten.get().is_none() && memory.is_unwritten(access)
        {
            block.unwritten.set(Some(*access));
        }
        Ok(chunk)
    })
}

pub(crate) fn write(space: Space, address: usize, bytes: usize, chunk: Chunk) {
    #[cfg(feature = "emulator")]
    if traced(space, address, bytes, |tracer, access| tracer.write(access, chunk)).is_some() {
        return;
    }
    access(space, address, bytes, |_, memory, access| memory.write(access, chunk));
}

pub(crate) fn atomic(op: AtomicOp, address: usize, bytes: usize, operands: [u64; 2]) -> u64 {
    #[cfg(feature = "emulator")]
    if let Some(old) =
        traced(Space::Global, address, bytes, |tracer, access| tracer.atomic(access, op, operands))
    {
        return old;
    }
    access(Space::Global, address, bytes, |_, memory, access| memory.atomic(access, op, operands))
}
