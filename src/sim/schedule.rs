//! Runs the fibers of one cluster at a time, and completes the operations that they wait at.

use super::job::{Job, Stop};
use super::lanes::{self, Source};
use super::memory::Memory;
use super::report::{Fault, Finding, Site};
use super::stacks::Stacks;
use super::thread::{BLOCK, Block, State, Thread};
use super::warnings::Warnings;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

type Fiber = Coroutine<(), (), (), DefaultStack>;

/// Runs the clusters that `claims` gives, by their row-major number, on this core.
pub(super) fn run_clusters(
    job: Job<'_>,
    mut loan: Stacks,
    claims: impl Iterator<Item = usize>,
    warnings: &Mutex<Warnings>,
) -> Result<(), Stop> {
    let (threads, stacks) = (job.cluster * job.threads, &mut loan.idle);
    let block = Block {
        job,
        origin: Cell::new([0; 3]),
        rank: Cell::new(0),
        all_threads: (0..threads).map(|_| Thread::new()).collect(),
        running: Cell::new(0),
        memory: RefCell::new(Memory::new(&job).map_err(Stop::NoMemory)?),
        finding: Cell::new(None),
        unwritten: Cell::new(None),
        warnings,
    };

    let outer = BLOCK.replace(std::ptr::from_ref(&block).cast());
    let mut fibers = Vec::with_capacity(threads);
    let mut result = Ok(());
    for number in claims.map(|cluster| cluster * job.cluster) {
        let [x, y, _] = job.grid;
        block.origin.set([number % x, number / x % y, number / (x * y)]);
        block.memory.borrow_mut().start_cluster();
        fibers.extend(stacks.drain(..).enumerate().map(|(id, stack)| block.spawn(id, stack)));
        result = block.run(&mut fibers).map_err(|finding| {
            let rank = finding.rank.unwrap_or(block.rank.get());
            Stop::Fault(finding.in_block(block.index_of(rank)))
        });
        for (id, mut fiber) in fibers.drain(..).enumerate() {
            block.rank.set(id / job.threads);
            block.running.set(id % job.threads);
            block.all_threads[id].state.set(State::Abandoned);
            fiber.force_unwind();
            stacks.push(fiber.into_stack());
        }
        let done = std::mem::take(&mut block.memory.borrow_mut().statistics);
        job.statistics.lock().expect("nothing panics while holding the statistics").add(done);
        if result.is_err() {
            break;
        }
    }
    BLOCK.set(outer);
    result
}

impl Block<'_> {
    fn spawn(&self, id: usize, stack: DefaultStack) -> Fiber {
        let thread = &self.all_threads[id];
        thread.state.set(State::Ready);
        thread.barriers.set(0);
        thread.dirty_buffers.set(0);
        let body = move |yielder: &_, ()| {
            thread.yielder.set(yielder);
            (self.job.entry)();
        };
        // SAFETY: `run_clusters` ends every fiber before the block and the job go away.
        unsafe { Coroutine::with_stack_unchecked(stack, body) }
    }

    fn run(&self, fibers: &mut [Fiber]) -> Result<(), Box<Finding>> {
        catch_unwind(AssertUnwindSafe(|| self.run_to_end(fibers))).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
            let action = format!("panicked: {text}");
            Err(Finding::new(Fault::Panic, None).by(self.running.get(), action, None))
        })
    }

    /// The blocks take turns, from one barrier of the cluster to the next.
    fn run_to_end(&self, fibers: &mut [Fiber]) -> Result<(), Box<Finding>> {
        let (ranks, leader) = (0..self.job.cluster, |rank| &self.threads_of(rank)[0]);
        let has_ended = |&rank: &usize| leader(rank).state.get() == State::Returned;
        loop {
            for (rank, fibers) in fibers.chunks_mut(self.job.threads).enumerate() {
                self.rank.set(rank);
                self.memory.borrow_mut().switch_block();
                self.run_block(fibers)?;
            }
            ranks
                .clone()
                .filter(has_ended)
                .try_for_each(|rank| self.memory.borrow().check_ended(rank))?;
            self.check_unwritten()?;
            let Some(first) = ranks.clone().find(|rank| !has_ended(rank)) else { return Ok(()) };
            if let Some(other) = ranks.clone().find(|&rank| !leader(rank).joins(leader(first))) {
                let (action, site) = leader(other).whereabouts();
                let finding = Finding::new(Fault::Divergence, None).at_rank(first);
                return Err(finding
                    .by(0, "waits for the cluster", Some(leader(first).site.get()))
                    .by(0, format!("of block {other} of the cluster {action}"), site));
            }
            self.memory.borrow_mut().pass_cluster_barrier();
            self.all_threads.iter().for_each(|thread| thread.state.set(State::Ready));
        }
    }

    /// Runs a block until all its threads have returned, or wait at one barrier of the cluster.
    fn run_block(&self, fibers: &mut [Fiber]) -> Result<(), Box<Finding>> {
        let (lanes, threads) = (self.job.simulator.target.lanes(), self.threads());
        loop {
            for (warp, fibers) in fibers.chunks_mut(lanes).enumerate() {
                self.run_warp(warp * lanes, fibers)?;
            }
            if self.job.cluster == 1 {
                self.check_unwritten()?;
            }
            let Some(first) = threads.iter().position(|t| t.state.get() != State::Returned) else {
                return Ok(());
            };
            if let Some(other) = threads.iter().position(|t| !t.joins(&threads[first])) {
                return Err(self.divergence(first, other));
            }
            if threads[first].state.get() == State::AtClusterBarrier {
                return Ok(());
            }
            self.memory.borrow_mut().pass_barrier();
            threads.iter().for_each(|thread| thread.state.set(State::Ready));
        }
    }

    fn check_unwritten(&self) -> Result<(), Box<Finding>> {
        let Some(read) = self.unwritten.take() else { return Ok(()) };
        let finding = Finding::new(Fault::UnwrittenRead, Some(read.address)).at_rank(read.rank);
        Err(finding.by(read.thread, "reads it", Some(read.site)))
    }

    /// Runs one warp until each of its threads has returned or waits at a barrier.
    fn run_warp(&self, first: usize, fibers: &mut [Fiber]) -> Result<(), Box<Finding>> {
        let warp = &self.threads()[first..first + fibers.len()];
        loop {
            for (lane, (thread, fiber)) in warp.iter().zip(&mut *fibers).enumerate() {
                if thread.state.get() == State::Ready {
                    self.running.set(first + lane);
                    match fiber.resume(()) {
                        CoroutineResult::Return(()) => thread.state.set(State::Returned),
                        CoroutineResult::Yield(()) => self.finding.take().map_or(Ok(()), Err)?,
                    }
                }
            }

            let (mut progress, mut stuck) = (Self::call_the_roll(warp), None);
            for (lane, thread) in warp.iter().enumerate() {
                let State::AtLaneOp { members, .. } = thread.state.get() else { continue };
                assert!(members.named >> lane & 1 == 1, "a lane is missing from its own group");
                match Self::gather(warp, lane, members.named) {
                    Err((waiting, other)) => {
                        stuck = stuck.or(Some((first + waiting, first + other)))
                    }
                    Ok(present) => {
                        self.exchange(warp, present);
                        progress = true;
                    }
                }
            }
            if !progress {
                return stuck
                    .map_or(Ok(()), |(waiting, other)| Err(self.divergence(waiting, other)));
            }
        }
    }

    /// Answers the lanes that ask whether all 32 are with them, and says whether there were any.
    fn call_the_roll(warp: &[Thread]) -> bool {
        let asking = || warp.iter().filter(|lane| matches!(lane.state.get(), State::AtRollCall(_)));
        let Some(first) = asking().next() else { return false };
        let is_whole = warp.iter().filter(|lane| lane.joins(first)).count() == 32;
        for lane in asking() {
            lane.received.set(Some(is_whole.into()));
            lane.state.set(State::Ready);
        }
        true
    }

    /// The lanes that run the instruction that `lane` waits at, or a waiting lane and one it lacks.
    fn gather(warp: &[Thread], lane: usize, named: u64) -> Result<u64, (usize, usize)> {
        let (mut present, mut needed) = (0, 0);
        for other in lanes_of(named) {
            match warp[other].state.get() {
                State::Returned => {}
                State::AtLaneOp { members, .. } if warp[other].joins(&warp[lane]) => {
                    (present, needed) = (present | 1 << other, needed | members.needed);
                }
                _ => return Err((lane, other)),
            }
        }
        let Some(gone) = lanes_of(needed & !present).next() else { return Ok(present) };
        let misses_it = |&other: &usize| matches!(warp[other].state.get(), State::AtLaneOp { members, .. } if members.needed >> gone & 1 == 1);
        Err((lanes_of(present).find(misses_it).unwrap_or(lane), gone))
    }

    /// Completes the instruction that all of `members` wait at.
    fn exchange(&self, warp: &[Thread], members: u64) {
        let offered = |lane: usize| warp[lane].offered.get();
        let mut total = None;
        for lane in lanes_of(members) {
            let State::AtLaneOp { op, .. } = warp[lane].state.replace(State::Ready) else {
                unreachable!("every member waits here")
            };
            warp[lane].received.set(match lanes::source(self.job.simulator.target, op, lane) {
                Source::Lane(source) => (members >> source & 1 == 1).then(|| offered(source)),
                Source::Zero => Some(0),
                Source::All(operation) => *total.get_or_insert_with(|| {
                    lanes_of(members).map(offered).reduce(|a, b| lanes::redux(operation, a, b))
                }),
            });
        }
    }

    fn divergence(&self, waiting: usize, other: usize) -> Box<Finding> {
        [waiting, other].into_iter().fold(Finding::new(Fault::Divergence, None), |finding, id| {
            let (action, site) = self.threads()[id].whereabouts();
            finding.by(id, action, site)
        })
    }
}

impl Thread {
    /// What it waits for, and where.
    fn whereabouts(&self) -> (&'static str, Option<Site>) {
        let site = Some(self.site.get());
        match self.state.get() {
            State::AtBarrier => ("waits for the block", site),
            State::AtClusterBarrier => ("waits for the cluster", site),
            State::AtLaneOp { .. } => ("waits for other lanes", site),
            _ => ("has returned", None),
        }
    }

    /// Whether it waits for the same threads as `other`, at the same line.
    #[inline]
    fn joins(&self, other: &Thread) -> bool {
        let same_wait = match (self.state.get(), other.state.get()) {
            (State::AtBarrier, State::AtBarrier)
            | (State::AtClusterBarrier, State::AtClusterBarrier) => true,
            (State::AtRollCall(purpose), State::AtRollCall(other)) => purpose == other,
            (
                State::AtLaneOp { op, members },
                State::AtLaneOp { op: other_op, members: others },
            ) => {
                members.named == others.named
                    && std::mem::discriminant(&op) == std::mem::discriminant(&other_op)
            }
            _ => false,
        };
        let (site, other_site) = (self.site.get(), other.site.get());
        same_wait && (std::ptr::eq(site, other_site) || site == other_site)
    }
}

fn lanes_of(mut members: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = members.trailing_zeros() as usize;
        members &= members.checked_sub(1)?;
        Some(lane)
    })
}
