//! Which earlier accesses are ordered before each thread of a cluster.
//!
//! Each cluster has a time of its own, which rises whenever its threads synchronise. A thread *knows*
//! facts such as "block 3 before its time 7" and "thread 5 of block 3 before 9". A release fence copies
//! what it knows, and its atomic writes carry that copy as their *message*. An atomic read has only
//! *seen* a message, until an acquire fence makes it known. A barrier pools what its threads know.

use crate::access::{Ordering, Scope};
use crate::clock::Clock;
use crate::history::Touch;
use std::mem::take;

/// How a launch's threads are grouped.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Blocks in a cluster.
    pub cluster: usize,
    /// Threads in a block: at most 1024.
    pub threads: usize,
    /// Threads in a warp.
    pub lanes: usize,
    /// Whether each instruction of a warp comes after its last in all lanes.
    pub in_lockstep: bool,
    /// Whether any fence or atomic has [`Scope::Near`].
    pub has_near_scopes: bool,
}

/// A thread, or a whole warp in lockstep.
#[derive(Clone, Default)]
struct Actor {
    /// Beyond what its block knows.
    known: Clock,
    seen: Clock,
    released: Clock,
    /// The time of its last access, or zero.
    touched: u32,
}

#[derive(Clone, Default)]
struct Block {
    known: Clock,
    /// The time of its last barrier.
    barrier: u32,
    /// Whether a thread has learnt something since.
    has_news: bool,
    /// How often it has arrived at the cluster's barrier.
    arrivals: usize,
}

/// The order among the accesses of one cluster, and of those that it has synchronised with. Threads
/// have their numbers in the block that is [running](Self::run).
pub struct Order {
    shape: Shape,
    /// The numbers of the cluster's first block in the grid, and of the running one in the cluster.
    first: u32,
    rank: usize,
    now: u32,
    /// A thread's number, shifted by this, is its actor's.
    shift: u32,
    actors: Vec<Actor>,
    blocks: Vec<Block>,
    /// For each warp, when its lanes last exchanged values.
    exchanged: Vec<u32>,
    /// What was released at the cluster's barrier. A block is at most one round ahead of another.
    arrived: [Clock; 2],
    /// All that was released, by scope. A near flag may be in shared memory, where nothing follows it,
    /// so a pair of fences of which one is near counts as synchronised.
    offered: [Clock; 2],
}

/// The key of a fact: about a block, about one of its actors, or about that actor's atomic writes to
/// one address, of which it has room for a part.
fn key(block: u32, actor: Option<usize>, address: Option<u64>) -> u64 {
    let actor = actor.map_or(0, |actor| actor as u64 + 1);
    let place = address.map_or(0, |address| 1 << 20 | (address / 8 % (1 << 20)));
    u64::from(block) << 32 | actor << 21 | place
}

impl Order {
    pub(crate) fn new(shape: Shape) -> Order {
        Order {
            shape,
            first: 0,
            rank: 0,
            now: 1,
            shift: if shape.in_lockstep { shape.lanes.ilog2() } else { 0 },
            actors: vec![Actor::default(); shape.cluster * shape.threads],
            blocks: vec![Block::default(); shape.cluster],
            exchanged: vec![0; shape.cluster * shape.threads.div_ceil(shape.lanes)],
            arrived: Default::default(),
            offered: Default::default(),
        }
    }

    /// Starts again, as the cluster of this number. Its blocks' numbers are `cluster * size + rank`.
    pub fn start(&mut self, cluster: u64) {
        (self.first, self.rank, self.now) = ((cluster * self.shape.cluster as u64) as u32, 0, 1);
        self.actors.fill(Actor::default());
        self.blocks.fill(Block::default());
        self.exchanged.fill(0);
        (self.arrived, self.offered) = Default::default();
    }

    /// What follows is done by the cluster's block `rank`.
    pub fn run(&mut self, rank: usize) {
        self.rank = rank;
    }

    fn block(&self) -> u32 {
        self.first.wrapping_add(self.rank as u32)
    }

    fn actor(&self, thread: usize) -> usize {
        self.rank * self.shape.threads + (thread >> self.shift)
    }

    fn warp(&self, thread: usize) -> usize {
        self.rank * self.shape.threads.div_ceil(self.shape.lanes) + thread / self.shape.lanes
    }

    /// Gives a time that is after every access so far.
    pub(crate) fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub(crate) fn in_lockstep(&self) -> bool {
        self.shape.in_lockstep
    }

    /// Whether `thread` and `other` have one state.
    pub(crate) fn act_as_one(&self, thread: usize, other: usize) -> bool {
        thread >> self.shift == other >> self.shift
    }

    pub(crate) fn touch(&mut self, thread: usize, line: u32) -> Touch {
        let actor = self.actor(thread);
        self.actors[actor].touched = self.now;
        Touch::new(self.block(), thread, self.now, line)
    }

    fn knows(&self, thread: usize, key: u64, time: u32) -> bool {
        self.actors[self.actor(thread)].known.get(key) > time
            || self.blocks[self.rank].known.get(key) > time
    }

    /// Whether `earlier` is ordered before what `thread` does now.
    #[inline]
    pub(crate) fn precedes(&self, earlier: Touch, thread: usize) -> bool {
        let Touch { block, time, .. } = earlier;
        let is_near = block == self.block()
            && (earlier.thread() == thread
                || time < self.blocks[self.rank].barrier
                || time < self.now && self.act_as_one(earlier.thread(), thread));
        is_near
            || self.knows(thread, key(block, None, None), time)
            || self.knows(thread, key(block, Some(earlier.thread() >> self.shift), None), time)
    }

    /// Whether a read is over because its warp has exchanged values since. That orders no write.
    pub(crate) fn has_exchanged(&self, read: Touch, thread: usize) -> bool {
        self.distance(read, thread) < 2 && read.time < self.exchanged[self.warp(thread)]
    }

    /// Whether `thread` has acquired the very message that an atomic write to `address` carried.
    pub(crate) fn has_received(&self, write: Touch, address: u64, thread: usize) -> bool {
        let key = key(write.block, Some(write.thread() >> self.shift), Some(address));
        self.knows(thread, key, write.time)
    }

    /// 1 in the thread's warp, 2 in its block, and 3 elsewhere.
    pub(crate) fn distance(&self, other: Touch, thread: usize) -> u8 {
        match other.block == self.block() {
            true => 1 + u8::from(other.thread() / self.shape.lanes != thread / self.shape.lanes),
            false => 3,
        }
    }

    /// All that is ordered before `thread`, with its own accesses before `time`.
    fn knowledge(&self, thread: usize, time: u32) -> Clock {
        let block = &self.blocks[self.rank];
        let mut clock = block.known.clone();
        clock.join(&self.actors[self.actor(thread)].known);
        clock.raise(key(self.block(), None, None), block.barrier);
        clock.raise(key(self.block(), Some(thread >> self.shift), None), time);
        clock
    }

    fn learn(&mut self, thread: usize, clock: &Clock) {
        let actor = self.actor(thread);
        self.actors[actor].known.join(clock);
        self.blocks[self.rank].has_news |= !clock.is_empty();
    }

    /// The near half of an acquire.
    fn take_offers(&mut self, thread: usize, scope: Scope) {
        let [near, far] = self.offered.clone();
        self.learn(thread, &near);
        if scope == Scope::Near {
            self.learn(thread, &far);
        }
    }

    /// What a release of `thread` hands to other clusters.
    fn release(&mut self, thread: usize, time: u32, scope: Scope) -> Option<Clock> {
        let clock = self.knowledge(thread, time);
        if self.shape.has_near_scopes {
            self.offered[scope as usize].join(&clock);
        }
        (scope == Scope::Device).then_some(clock)
    }

    /// The message of a write that `thread` makes now. A `flag` is its address, if it is surely atomic.
    pub(crate) fn message(&mut self, thread: usize, how: Ordering, flag: Option<u64>) -> Clock {
        let after = self.now.saturating_add(1);
        if how.releases {
            return self.release(thread, after, how.scope).unwrap_or_default();
        } else if how.scope == Scope::Near {
            return Clock::default();
        }
        let mut message = self.actors[self.actor(thread)].released.clone();
        if flag.is_some() && !message.is_empty() {
            message.raise(key(self.block(), Some(thread >> self.shift), flag), after);
        }
        message
    }

    /// `thread` has read a value with this message.
    pub(crate) fn receive(&mut self, thread: usize, how: Ordering, message: &Clock) {
        let actor = self.actor(thread);
        match how.scope {
            Scope::Device if how.acquires => self.learn(thread, message),
            Scope::Device => self.actors[actor].seen.join(message),
            Scope::Near => {}
        }
        if how.acquires {
            self.take_offers(thread, how.scope);
        }
    }

    /// A fence of `thread`, or in lockstep of its warp.
    pub fn fence(&mut self, thread: usize, how: Ordering) {
        let actor = self.actor(thread);
        if how.acquires {
            if how.scope == Scope::Device {
                let seen = take(&mut self.actors[actor].seen);
                self.learn(thread, &seen);
            }
            self.take_offers(thread, how.scope);
        }
        if how.releases {
            let now = self.tick();
            if let Some(released) = self.release(thread, now, how.scope) {
                self.actors[actor].released = released;
            }
        }
    }

    /// The lanes of `thread`'s warp have run a shuffle or the like.
    pub fn exchange(&mut self, thread: usize) {
        let warp = self.warp(thread);
        self.exchanged[warp] = self.tick();
    }

    /// A barrier for these lanes of the warp whose first thread is `first`.
    pub fn meet(&mut self, first: usize, lanes: u64) {
        let end = self.shape.threads.min(first + self.shape.lanes);
        let threads = (first..end).filter(|thread| lanes >> (thread - first) & 1 == 1);
        let (mut pooled, barrier) = (Clock::default(), self.blocks[self.rank].barrier);
        self.tick();
        for thread in threads.clone() {
            pooled.join(&self.actors[self.actor(thread)].known);
        }
        for thread in threads.clone() {
            let touched = self.actors[self.actor(thread)].touched;
            if touched >= barrier.max(1) {
                let key = key(self.block(), Some(thread >> self.shift), None);
                pooled.raise(key, touched.saturating_add(1));
            }
        }
        for thread in threads {
            let actor = self.actor(thread);
            self.actors[actor].known = pooled.clone();
        }
        self.blocks[self.rank].has_news |= !pooled.is_empty();
    }

    /// The running block passes a barrier.
    pub fn barrier(&mut self) {
        self.blocks[self.rank].barrier = self.tick();
        let block = &mut self.blocks[self.rank];
        if take(&mut block.has_news) {
            for actor in &mut self.actors[self.rank * self.shape.threads..][..self.shape.threads] {
                block.known.join(&take(&mut actor.known));
            }
        }
    }

    /// All blocks pass both halves of the cluster's barrier.
    pub fn cluster_barrier(&mut self) {
        for rank in 0..self.shape.cluster {
            self.run(rank);
            self.barrier();
            self.arrive(true);
        }
        for rank in 0..self.shape.cluster {
            self.run(rank);
            self.depart();
        }
    }

    /// The running block arrives at its cluster's barrier.
    pub fn arrive(&mut self, releases: bool) {
        self.blocks[self.rank].arrivals += 1;
        if releases {
            let (first, now) = (self.actor(0), self.tick());
            let mut clock = self.blocks[self.rank].known.clone();
            for actor in &self.actors[first..][..self.shape.threads] {
                clock.join(&actor.known);
            }
            clock.raise(key(self.block(), None, None), now);
            self.arrived[self.blocks[self.rank].arrivals % 2].join(&clock);
        }
    }

    /// The running block has waited until all have arrived as often as itself.
    pub fn depart(&mut self) {
        let block = &mut self.blocks[self.rank];
        block.known.join(&self.arrived[block.arrivals % 2]);
    }
}
