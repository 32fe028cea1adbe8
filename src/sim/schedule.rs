//! Runs the fibers of one cluster at a time, and completes the operations that they wait at.

use super::global;
use super::job::Region;
use super::lanes::{self, Source};
use super::launch::{Launch, lock};
use super::memory::Memory;
use super::report::{Fault, Finding, Report, Site};
use super::stacks::Stacks;
use super::thread::{BLOCK, Block, State, Thread};
use super::unread::Usages;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use tilefold_races::{Observer, Order};

type Fiber = Coroutine<(), (), (), DefaultStack>;

/// How a cluster's turn ends.
pub(super) enum Turn {
    Ended,
    /// A thread may be waiting for global memory to change. Its looks have this cost in steps.
    Polls {
        cost: u64,
        has_written: bool,
    },
}

/// Room for one cluster, and the one that is under way in it.
pub(super) struct Cluster<'a> {
    /// Its row-major number.
    pub number: usize,
    /// The fibers point to it, so it must not move.
    block: Rc<Block<'a>>,
    fibers: Vec<Fiber>,
    stacks: Stacks,
    steps_before_turn: u64,
}

impl<'a> Cluster<'a> {
    pub fn new(launch: &'a Launch<'a>, stacks: Stacks) -> std::io::Result<Self> {
        let job = launch.job;
        let observer = |(checker, memory)| Observer::new(checker, global::shape(&job), memory);
        let block = Block {
            job,
            launch,
            origin: Cell::new([0; 3]),
            rank: Cell::new(0),
            all_threads: (0..job.cluster * job.threads).map(|_| Thread::new()).collect(),
            running: Cell::new(0),
            memory: RefCell::new(Memory::new(&job)?),
            finding: Cell::new(None),
            unwritten: Cell::new(None),
            warnings: &launch.warnings,
            observer: launch.checker.map(observer).map(RefCell::new),
            usages: RefCell::new(Usages::new(job.regions)),
            speculated: Cell::default(),
            steps_left: Cell::new(0),
            has_pollers: Cell::new(false),
            poller: Cell::new(None),
            cost_of_polls: Cell::new(0),
            has_written: Cell::new(false),
        };
        let (block, fibers) = (Rc::new(block), Vec::new());
        Ok(Cluster { number: 0, block, fibers, stacks, steps_before_turn: 0 })
    }

    pub fn start(&mut self, number: usize) {
        let block = &*self.block;
        self.number = number;
        block.origin.set(block.job.index_of(number * block.job.cluster));
        block.steps_left.set(block.job.step_limit().saturating_add(1));
        block.memory.borrow_mut().start_cluster();
        block.order(|order| order.start(number as u64));
        let stacks = self.stacks.idle.drain(..).enumerate();
        self.fibers.extend(stacks.map(|(id, stack)| block.spawn(id, stack)));
    }

    pub fn take_turn(&mut self) -> Result<Turn, Box<Report>> {
        let block = &*self.block;
        self.steps_before_turn = block.steps_left.get();
        block.poller.set(None);
        let outcome = block.as_current(|| block.run(&mut self.fibers)).map_err(|finding| {
            let rank = finding.rank.unwrap_or(block.rank.get());
            finding.in_block(block.index_of(rank))
        });
        let (cost, has_written) = (block.cost_of_polls.take(), block.has_written.take());
        if outcome.is_ok() && block.poller.get().is_some() {
            return Ok(Turn::Polls { cost, has_written });
        }
        self.end();
        outcome.map(|()| Turn::Ended)
    }

    /// Does not count the last turn towards the limit of steps.
    pub fn forgive_turn(&self) {
        self.block.steps_left.set(self.steps_before_turn);
    }

    /// The report on a cluster whose last turn ended in polling.
    pub fn waits_in_vain(&self, some_have_not_started: bool) -> Box<Report> {
        let (block, (rank, id)) = (&*self.block, self.block.poller.get().expect("it has polled"));
        let thread = &block.threads_of(rank)[id];
        let action = match some_have_not_started {
            true => "waits for a block that has no room to start",
            false => "waits for a change that no thread makes",
        };
        let address = thread.patience.get().last.map(|(address, _)| address);
        let finding = Finding::new(Fault::StepLimit, address);
        let mut report =
            finding.by(id, action, Some(thread.site.get())).in_block(block.index_of(rank));
        report.element = address.and_then(|at| Region::name_of(block.job.regions, at as u64));
        report
    }

    fn end(&mut self) {
        let (block, threads) = (&*self.block, self.block.job.threads);
        block.as_current(|| {
            for (id, mut fiber) in self.fibers.drain(..).enumerate() {
                block.rank.set(id / threads);
                block.running.set(id % threads);
                block.all_threads[id].state.set(State::Abandoned);
                fiber.force_unwind();
                self.stacks.idle.push(fiber.into_stack());
            }
        });
        let done = std::mem::take(&mut block.memory.borrow_mut().statistics);
        lock(block.job.statistics).add(done);
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.end();
        lock(&self.block.launch.usages).merge(&self.block.usages.borrow());
    }
}

impl Block<'_> {
    fn as_current<R>(&self, work: impl FnOnce() -> R) -> R {
        let outer = BLOCK.replace(std::ptr::from_ref(self).cast());
        let result = work();
        BLOCK.set(outer);
        result
    }

    /// Tells the checker of global memory, if there is one, how the threads synchronise.
    #[inline]
    pub(super) fn order(&self, tell: impl FnOnce(&mut Order)) {
        if let Some(observer) = &self.observer {
            tell(&mut observer.borrow_mut().order);
        }
    }

    fn spawn(&self, id: usize, stack: DefaultStack) -> Fiber {
        let thread = &self.all_threads[id];
        thread.state.set(State::Ready);
        thread.barriers.set(0);
        thread.dirty_buffers.set(0);
        thread.patience.take();
        let body = move |yielder: &_, ()| {
            thread.yielder.set(yielder);
            (self.job.entry)();
        };
        // SAFETY: `Cluster` ends every fiber before the block and the job go away.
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

    /// The blocks take turns, from one barrier of the cluster to the next, until they end or one polls.
    fn run_to_end(&self, fibers: &mut [Fiber]) -> Result<(), Box<Finding>> {
        let (ranks, leader) = (0..self.job.cluster, |rank| &self.threads_of(rank)[0]);
        let has_ended = |&rank: &usize| leader(rank).state.get() == State::Returned;
        loop {
            for (rank, fibers) in fibers.chunks_mut(self.job.threads).enumerate() {
                self.rank.set(rank);
                self.memory.borrow_mut().switch_block(rank);
                self.order(|order| order.run(rank));
                self.run_block(fibers)?;
            }
            if self.poller.get().is_some() {
                return Ok(());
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
            self.order(|order| order.cluster_barrier());
            self.all_threads.iter().for_each(|thread| thread.state.set(State::Ready));
        }
    }

    /// Runs a block until all its threads have returned or wait at one barrier of the cluster, or until
    /// one polls.
    fn run_block(&self, fibers: &mut [Fiber]) -> Result<(), Box<Finding>> {
        let (lanes, threads) = (self.job.simulator.target.lanes(), self.threads());
        loop {
            for (warp, fibers) in fibers.chunks_mut(lanes).enumerate() {
                self.run_warp(warp * lanes, fibers)?;
            }
            if self.wake_pollers() {
                return Ok(());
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
            self.memory.borrow_mut().pass_barrier(self.rank.get());
            self.order(Order::barrier);
            threads.iter().for_each(|thread| thread.state.set(State::Ready));
        }
    }

    /// Readies the running block's threads that poll for its next turn, and says whether there are any.
    fn wake_pollers(&self) -> bool {
        if !self.has_pollers.take() {
            return false;
        }
        for (id, thread) in self.threads().iter().enumerate() {
            if thread.state.get() == State::Polling {
                thread.state.set(State::Ready);
                self.poller.set(self.poller.get().or(Some((self.rank.get(), id))));
            }
        }
        true
    }

    fn check_unwritten(&self) -> Result<(), Box<Finding>> {
        let Some(read) = self.unwritten.take() else { return Ok(()) };
        let finding = Finding::new(Fault::UnwrittenRead, Some(read.address)).at_rank(read.rank);
        Err(finding.by(read.thread, "reads it", Some(read.site)))
    }

    /// Runs one warp until each of its threads has returned or waits at a barrier, or for one that polls.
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
                        self.order(|order| order.exchange(first));
                        progress = true;
                    }
                }
            }
            if progress {
                continue;
            }
            let polls = |thread: &Thread| thread.state.get() == State::Polling;
            if self.has_pollers.get() && warp.iter().any(polls) {
                return Ok(());
            } else if !self.meet(first, warp) {
                return stuck
                    .map_or(Ok(()), |(waiting, other)| Err(self.divergence(waiting, other)));
            }
        }
    }

    /// Orders the accesses of the lanes that wait for that, and says whether there were any.
    fn meet(&self, first: usize, warp: &[Thread]) -> bool {
        let mut lanes = 0;
        for (lane, thread) in warp.iter().enumerate() {
            if matches!(thread.state.get(), State::AtWarpBarrier) {
                thread.state.set(State::Ready);
                lanes |= 1 << lane;
            }
        }
        if lanes != 0 {
            self.order(|order| order.meet(first, lanes));
        }
        lanes != 0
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
                Source::Poll(question) => {
                    let words = lanes_of(members).map(|other| (other, offered(other)));
                    let answer = || Some(question.answer(offered(lane), words));
                    if question.is_personal() {
                        answer()
                    } else {
                        *total.get_or_insert_with(answer)
                    }
                }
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
