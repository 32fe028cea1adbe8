//! A cluster: blocks that run together on one core, and take turns at its barrier. A kernel without
//! clusters has them of one block.

use super::Job;
use super::block::{Block, Outcome};
use crate::error::Finding;
use crate::memory::Distributed;
use crate::{Counts, Fault};
use tilefold_races::Observer;

/// A fault, and the rank of its block.
type Failure = (usize, Box<Finding>);

pub struct Cluster<'a> {
    /// Its number in the grid of clusters.
    pub number: u64,
    job: &'a Job<'a>,
    /// By rank, each with how its last turn ended.
    blocks: Vec<(Block<'a>, Outcome)>,
    memory: Distributed,
    observer: Option<Box<Observer<'a>>>,
    /// If its last turn ended in polling: the rank, the thread and the instruction of the first that did,
    /// and the instructions that the turn took.
    pub waiter: Option<(usize, usize, usize)>,
    pub last_turn: u64,
}

impl<'a> Cluster<'a> {
    pub fn new(job: &'a Job<'a>) -> Cluster<'a> {
        let blocks = (0..job.kernel.interface.cluster_blocks()).map(|_| Block::new(job));
        let blocks = blocks.map(|block| (block, Outcome::Polling)).collect();
        let (memory, observer) = (Distributed::default(), job.observer());
        Cluster { number: 0, job, blocks, memory, observer, waiter: None, last_turn: 0 }
    }

    pub fn start(&mut self, number: u64) {
        (self.number, self.waiter) = (number, None);
        if let Some(observer) = &mut self.observer {
            observer.order.start(number);
        }
        self.memory.start(self.blocks.len());
        for (rank, (block, outcome)) in self.blocks.iter_mut().enumerate() {
            block.start(super::coordinates(self.job.kernel, self.job.launch, (number, rank)));
            *outcome = Outcome::Polling;
        }
    }

    /// True if every block has finished, and false if one waits for memory to change.
    pub fn run(&mut self, steps_left: &mut u64) -> Result<bool, Failure> {
        self.waiter = None;
        loop {
            for (rank, (block, outcome)) in self.blocks.iter_mut().enumerate() {
                if *outcome != Outcome::Finished {
                    self.memory.own = rank;
                    *outcome = block
                        .run(&mut self.memory, &mut self.observer, steps_left)
                        .map_err(|it| (rank, it))?;
                }
            }
            self.ranks(Outcome::Finished).try_for_each(|rank| self.memory.check_exit(rank))?;
            let polling = self.ranks(Outcome::Polling).next();
            if let Some(rank) = polling {
                self.waiter = self.blocks[rank].0.poller().map(|(thread, at)| (rank, thread, at));
                return Ok(false);
            }
            let Some(first) = self.ranks(Outcome::AtBarrier).next() else { return Ok(true) };
            let awaited = |rank| self.memory.awaited_by(rank);
            if self.ranks(Outcome::AtBarrier).all(|rank| awaited(rank).is_some()) {
                let absent = awaited(first).expect("all of them await a block");
                return Err((first, self.blocks[first].0.waits_in_vain(absent)));
            }
        }
    }

    /// The fault of polling until the launch's steps have run out.
    pub fn waits_in_vain(&self) -> Option<super::Failure> {
        let ((rank, thread, at), limit) = (self.waiter?, self.job.launch.settings.step_limit);
        let action = format!("still waits for memory to change after {limit} instructions");
        Some(((self.number, rank), Finding::new(Fault::StepLimit, None).by(thread, action, at)))
    }

    /// The blocks whose last turn ended so.
    fn ranks(&self, outcome: Outcome) -> impl Iterator<Item = usize> {
        (0..self.blocks.len()).filter(move |&rank| self.blocks[rank].1 == outcome)
    }

    /// Once it has finished: gives its counts, after telling the watcher and the profiler.
    pub fn hand_in(&mut self) -> Counts {
        let mut total = Counts::default();
        for (block, _) in &self.blocks {
            self.job.watcher.inspect(|watcher| watcher(&block.counts()));
            total += &block.counts();
        }
        if let Some(session) = self.job.session {
            let records = self.blocks.iter_mut().filter_map(|(block, _)| block.record());
            session.finished(self.number, records.collect());
        }
        total
    }

    /// After a turn that ends in waiting: false if a sampled launch ends without this cluster.
    pub fn is_wanted(&mut self) -> bool {
        let records = self.blocks.iter_mut().filter_map(|(block, _)| block.record());
        self.job.session.is_none_or(|session| session.waits(self.number, records.collect()))
    }
}
