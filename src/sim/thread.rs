//! The simulator as a running kernel sees it.

use super::global;
use super::job::Job;
use super::launch::{Launch, lock};
use super::memory::{Access, Memory, RANK_SHIFT, updated};
use super::report::{Fault, Finding, Site};
#[cfg(feature = "emulator")]
use super::trace::{TRACER, Tracer};
use super::unread::{Usage, Usages};
use super::waiting::{Look, Patience};
use super::warnings::Warnings;
use crate::targets::Target;
use crate::targets::instruction::{AtomicOp, Chunk, LaneOp, Members, Space};
use corosensei::Yielder;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::Mutex;
use tilefold_races::{self as races, Observer, Ordering, Scope, Verb};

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
    AtWarpBarrier,
    AtBarrier,
    AtClusterBarrier,
    /// It may be waiting for global memory to change, and lets others run.
    Polling,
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
    pub patience: Cell<Patience>,
    /// Whether the checker is not to hear of its reads.
    is_muted: Cell<bool>,
    pub yielder: Cell<*const Yielder<(), ()>>,
    /// Whether the launch came from a destructor during the host's own panic.
    began_in_panic: bool,
}

/// The block that one core is running, and the rest of its cluster.
pub(super) struct Block<'a> {
    pub job: Job<'a>,
    pub launch: &'a Launch<'a>,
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
    /// Present if global memory is checked.
    pub observer: Option<RefCell<Observer<'a>>>,
    pub usages: RefCell<Usages>,
    /// The start and the size of the region that [`reads_speculatively`] has named.
    pub speculated: Cell<(usize, usize)>,
    pub steps_left: Cell<u64>,
    /// Whether a thread of the running block polls, and the rank and number of the first in this turn.
    pub has_pollers: Cell<bool>,
    pub poller: Cell<Option<(usize, usize)>>,
    /// What its looks at global memory have cost in this turn, and whether it has changed any.
    pub cost_of_polls: Cell<u64>,
    pub has_written: Cell<bool>,
}

const RELAXED: Ordering = Ordering { acquires: false, releases: false, scope: Scope::Device };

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

    /// Counts a step of the running thread.
    #[inline]
    fn step(&self) {
        // It is one only once, so that destructors can still run after the fault.
        if self.steps_left.replace(self.steps_left.get().wrapping_sub(1)) == 1 {
            fail(
                Fault::StepLimit,
                format!("is still running after {} steps", self.job.step_limit()),
            );
        }
    }

    /// Tells the checker of a global access that the running thread is about to make.
    #[inline]
    fn observe(&self, thread: &Thread, verb: Verb, address: usize, bytes: usize) {
        if let Some(observer) = &self.observer {
            let site = global::number_of(thread.site.get());
            let (start, len) = self.speculated.get();
            let may_be_dropped = matches!(verb, Verb::Read) && address.wrapping_sub(start) < len;
            let access = races::Access { site, verb, bytes, ordering: RELAXED, may_be_dropped };
            observer.borrow_mut().access(&access, &[(self.running.get(), address as u64)]);
        }
    }

    /// Lets others run if the thread seems to wait for them.
    #[inline]
    fn note(&self, thread: &Thread, look: Look, address: usize, value: u64) {
        let mut patience = thread.patience.get();
        let (cost, yields) = patience.spend(look, address, value);
        thread.patience.set(patience);
        self.cost_of_polls.set(self.cost_of_polls.get() + cost);
        if yields {
            self.has_pollers.set(true);
            thread.wait(State::Polling);
        }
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
            patience: Cell::default(),
            is_muted: Cell::new(false),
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
        block.step();
        let number = thread.barriers.replace(thread.barriers.get() + 1);
        if block.job.simulator.skipped_barrier != Some(number) {
            thread.wait(state);
        }
    });
}

/// Blocks run on several cores, whose accesses to global memory are relaxed atomics.
pub(crate) fn fence() {
    with(|block, _| {
        block.step();
        std::sync::atomic::fence(std::sync::atomic::Ordering::AcqRel);
        let ordering = Ordering { acquires: true, releases: true, ..RELAXED };
        block.order(|order| order.fence(block.running.get(), ordering));
    });
}

/// A barrier for those lanes of the warp that come to one.
pub(crate) fn order_lanes() {
    with(|_, thread| thread.wait(State::AtWarpBarrier));
}

/// Notes that a tile is loaded from the view with this base and these extents.
#[inline]
pub(crate) fn loads_tile(base: usize, extents: [usize; 2]) {
    note_usage(base, extents, |thread| Usage::Loaded(thread.site.get()));
}

/// Notes that the launch need not read all of such a view.
#[inline]
pub(crate) fn may_stay_unread(base: usize, extents: [usize; 2]) {
    note_usage(base, extents, |_| Usage::MayStayUnread);
}

#[inline]
fn note_usage(base: usize, extents: [usize; 2], usage: fn(&Thread) -> Usage) {
    with(|block, thread| {
        if block.observer.is_some() {
            block.usages.borrow_mut().note(block.job.regions, base, extents, usage(thread));
        }
    });
}

/// Notes that reads of the read-only view at `base` may be dropped, and so race with no thread.
pub(crate) fn reads_speculatively(base: usize) {
    with(|block, _| {
        if block.speculated.get().0 != base {
            let region = block.job.regions.iter().find(|it| it.start == base && !it.writable);
            block.speculated.set((base, region.map_or(0, |region| region.bytes)));
        }
    });
}

/// While this lives, the checker does not hear of the thread's plain reads.
pub(crate) struct DeclaredReads(());

/// For a load that reads more global memory than it uses: `used` names the address and the size of each
/// part that counts.
pub(crate) fn declare_reads(used: impl FnOnce(&mut dyn FnMut(usize, usize))) -> DeclaredReads {
    with(|block, thread| {
        if block.observer.is_some() {
            used(&mut |address, bytes| block.observe(thread, Verb::Read, address, bytes));
        }
        thread.is_muted.set(true);
    });
    DeclaredReads(())
}

impl Drop for DeclaredReads {
    fn drop(&mut self) {
        with(|_, thread| thread.is_muted.set(false));
    }
}

/// Runs a cross-lane instruction together with the lanes of `members`.
#[inline]
pub(crate) fn lane_op(op: LaneOp, word: u32, members: Members) -> Option<u32> {
    with(|block, thread| {
        block.step();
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

impl Block<'_> {
    /// Makes an access of the running thread, or ends the launch.
    #[inline]
    fn access<R>(
        &self,
        thread: &Thread,
        (space, address, bytes): (Space, usize, usize),
        perform: impl FnOnce(&mut Memory, &Access) -> Result<R, Box<Finding>>,
    ) -> R {
        self.step();
        let (rank, site) = (self.rank.get(), thread.site.get());
        let access = Access { rank, thread: self.running.get(), site, space, address, bytes };
        let outcome = perform(&mut self.memory.borrow_mut(), &access);
        outcome.unwrap_or_else(|finding| stop(finding))
    }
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
    with(|block, thread| {
        let (chunk, may_change) =
            block.access(thread, (space, address, bytes), |memory, access| {
                let found = memory.read(access)?;
                if space == Space::Shared
                    && block.unwritten.get().is_none()
                    && memory.is_unwritten(access)
                {
                    block.unwritten.set(Some(*access));
                }
                Ok(found)
            });
        if matches!(space, Space::Global) {
            if !thread.is_muted.get() {
                block.observe(thread, Verb::Read, address, bytes);
            }
            let look = if may_change { Look::Perhaps } else { Look::Not };
            block.note(thread, look, address, chunk.0[0] as u64);
        }
        chunk
    })
}

pub(crate) fn write(space: Space, address: usize, bytes: usize, chunk: Chunk) {
    #[cfg(feature = "emulator")]
    if traced(space, address, bytes, |tracer, access| tracer.write(access, chunk)).is_some() {
        return;
    }
    with(|block, thread| {
        if matches!(space, Space::Global) {
            block.observe(thread, Verb::Write, address, bytes);
            block.has_written.set(true);
            block.note(thread, Look::Not, address, 0);
        }
        block.access(thread, (space, address, bytes), |memory, access| memory.write(access, chunk));
    });
}

pub(crate) fn atomic(op: AtomicOp, address: usize, bytes: usize, operands: [u64; 2]) -> u64 {
    #[cfg(feature = "emulator")]
    if let Some(old) =
        traced(Space::Global, address, bytes, |tracer, access| tracer.atomic(access, op, operands))
    {
        return old;
    }
    let verb = match op {
        AtomicOp::Load => Verb::AtomicRead,
        AtomicOp::Store => Verb::AtomicWrite,
        _ => Verb::Update,
    };
    with(|block, thread| {
        let old = block.access(thread, (Space::Global, address, bytes), |memory, access| {
            let locks = &block.launch.atomics;
            let _as_one = block.observer.is_some().then(|| lock(&locks[address / 8 % locks.len()]));
            block.observe(thread, verb, address, bytes);
            memory.atomic(access, op, operands)
        });
        let changes = (updated(old, op, bytes, operands) ^ old) << (64 - 8 * bytes) != 0;
        block.has_written.set(block.has_written.get() | changes);
        let look = match verb {
            Verb::AtomicWrite => Look::Not,
            _ if changes => Look::Perhaps,
            _ => Look::Likely,
        };
        block.note(thread, look, address, old ^ operands[0].rotate_left(32));
        old
    })
}

pub(crate) fn shared_atomic(op: AtomicOp, address: usize, bytes: usize, operands: [u64; 2]) -> u64 {
    with(|block, thread| {
        let [old, new] = block.access(thread, (Space::Shared, address, bytes), |memory, access| {
            if block.unwritten.get().is_none() && memory.is_unwritten(access) {
                block.unwritten.set(Some(*access));
            }
            memory.shared_atomic(access, op, operands)
        });
        block.has_written.set(block.has_written.get() | (new != old));
        let look = if new != old { Look::Perhaps } else { Look::Likely };
        block.note(thread, look, address, old ^ operands[0].rotate_left(32));
        old
    })
}
