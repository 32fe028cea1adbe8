//! A block: its shared memory, and its warps from barrier to barrier.

use super::Job;
use super::access::{EMPTY, Staging};
use super::registers::{Origin, Workspace};
use super::warp::{Pause, Warp};
use crate::error::{Checked, Finding};
use crate::memory::{Distributed, Races, Scratch};
use crate::profile::{Recorder, Session};
use crate::program::Half;
use crate::{Counts, Fault};
use std::mem::{swap, take};
use tilefold_races::{Observer, Order};

/// What the warps of a block have in common.
pub struct Common<'a> {
    pub job: &'a Job<'a>,
    /// Its own shared memory, and that of the others. The cluster lends it both for each turn.
    pub shared: Scratch,
    pub cluster: Distributed,
    /// Present if global memory is checked. The cluster lends this too.
    pub observer: Option<Box<Observer<'a>>>,
    /// The first thread that has polled in this turn, and the end of its loop.
    pub poller: Option<(usize, usize)>,
    /// The half of the cluster's barrier that its threads are at, if they are at one.
    pub half: Option<Half>,
    /// Whether a thread has run a fence since the block last arrived there.
    pub has_fenced: bool,
    pub races: Races,
    /// Why the worlds differ in the last such value that was stored in shared or private memory.
    pub stored: Option<Origin>,
    /// The first barrier that a wave met with lanes switched off.
    pub postponed: Option<Box<Finding>>,
    pub workspace: Box<Workspace>,
    pub staging: Box<Staging>,
    /// The count towards the next barrier, and that of the last.
    pub tallies: [u64; 2],
    pub counts: Counts,
    pub recorder: Option<Box<Recorder<'a>>>,
}

pub struct Block<'a> {
    common: Common<'a>,
    warps: Vec<Warp>,
    /// The time of its last arrival that released its writes.
    released: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Finished,
    /// It can go on only when another block has written something.
    Polling,
    /// It waits for the other blocks of its cluster.
    AtBarrier,
}

impl<'a> Block<'a> {
    pub fn new(job: &'a Job<'a>) -> Block<'a> {
        let (program, threads) = (&job.kernel.program, job.launch.threads());
        let warps = threads.div_ceil(program.lanes);
        let common = Common {
            job,
            shared: Scratch::default(),
            cluster: Distributed::default(),
            observer: None,
            poller: None,
            half: None,
            has_fenced: false,
            races: Races::new(warps, program.lanes, program.in_lockstep),
            stored: None,
            postponed: None,
            workspace: Workspace::new(),
            staging: Box::new(EMPTY),
            tallies: [0; 2],
            counts: Counts::default(),
            recorder: job.session.map(Session::recorder),
        };
        let warps = (0..warps).map(|number| Warp::new(job, number)).collect();
        Block { common, warps, released: 0 }
    }

    /// Starts it as the block with this x, y and z.
    pub fn start(&mut self, block: [u32; 3]) {
        let common = &mut self.common;
        common.races.pass_barrier();
        common.counts = Counts { blocks: 1, ..Counts::default() };
        (common.has_fenced, self.released) = (false, 0);
        self.warps.iter_mut().for_each(|warp| warp.start(common.job, block));
    }

    /// Takes a turn, as the running block of `cluster`.
    pub fn run(
        &mut self,
        cluster: &mut Distributed,
        observer: &mut Option<Box<Observer<'a>>>,
        steps_left: &mut u64,
    ) -> Checked<Outcome> {
        (self.common.observer, self.common.poller) = (observer.take(), None);
        self.common.order(|order| order.run(cluster.own));
        swap(&mut self.common.shared, cluster.shared(cluster.own));
        swap(&mut self.common.cluster, cluster);
        let outcome = self.run_warps(steps_left);
        *observer = self.common.observer.take();
        swap(&mut self.common.cluster, cluster);
        swap(&mut self.common.shared, cluster.shared(cluster.own));
        let Some(divergent) = self.common.postponed.take() else { return outcome };
        // LLVM may switch a lane off until after the barrier, only to trap there. That is the cause.
        let thread = |finding: &Finding| finding.parties[0].0;
        let is_cause = |it: &Finding| it.fault == Fault::Trap && thread(it) == thread(&divergent);
        Err(outcome.err().filter(|finding| is_cause(finding)).unwrap_or(divergent))
    }

    fn run_warps(&mut self, steps_left: &mut u64) -> Checked<Outcome> {
        loop {
            let (mut all_finished, mut any_polls) = (true, false);
            for warp in &mut self.warps {
                let pause = warp.run(&mut self.common, steps_left)?;
                all_finished &= pause == Pause::Finished;
                any_polls |= pause == Pause::Polling;
            }
            match (all_finished, any_polls) {
                (true, _) => return Ok(Outcome::Finished),
                (_, true) => return Ok(Outcome::Polling),
                _ if self.pass_barrier()? => {}
                _ => return Ok(Outcome::AtBarrier),
            }
        }
    }

    pub fn poller(&self) -> Option<(usize, usize)> {
        self.common.poller
    }

    pub fn counts(&self) -> Counts {
        self.common.counts
    }

    /// What the profiler, if there is one, takes of it.
    pub fn record(&mut self) -> Option<(Counts, &mut Recorder<'a>)> {
        Some((self.common.counts, self.common.recorder.as_mut()?))
    }

    /// A thread that waits, and its instruction.
    fn waiter(&self) -> (usize, Option<usize>) {
        let mut places = self.warps.iter().flat_map(Warp::whereabouts);
        places.find(|(_, at)| at.is_some()).expect("a thread waits")
    }

    /// The fault of waiting for the cluster's block `absent`, which will never arrive.
    pub fn waits_in_vain(&self, absent: usize) -> Box<Finding> {
        let (thread, at) = self.waiter();
        let action = format!("of block {absent} of the cluster does not come");
        let finding = Finding::new(Fault::DivergentBarrier, None);
        finding.by(thread, "waits for the cluster", at).by(0, action, None)
    }

    /// Every thread has exited, or waits at a barrier. Hardware would go on; here all must be at one.
    /// False if they have to wait for other blocks.
    fn pass_barrier(&mut self) -> Checked<bool> {
        let (first, barrier) = self.waiter();
        let places = || self.warps.iter().flat_map(Warp::whereabouts);
        if let Some((other, at)) = places().find(|(_, at)| *at != barrier) {
            let finding = Finding::new(Fault::DivergentBarrier, None);
            let action = if at.is_some() { "waits at another barrier" } else { "does not come" };
            return Err(finding.by(first, "waits for the block", barrier).by(other, action, at));
        }
        let common = &mut self.common;
        match common.half {
            None => {
                common.races.pass_barrier();
                common.order(Order::barrier);
                common.counts.barriers += 1;
                common.tallies = [0, common.tallies[0]];
            }
            Some(Half::Arrive { releases }) => {
                let releases = take(&mut common.has_fenced) || releases;
                if !common.cluster.arrive(releases) {
                    let action = "arrives again without having waited";
                    return Err(Finding::new(Fault::Trap, None).by(first, action, barrier));
                }
                common.order(|order| order.arrive(releases));
                self.released = if releases { common.races.now() } else { self.released };
            }
            Some(Half::Wait) => {
                if !common.cluster.wait() {
                    return Ok(false);
                }
                common.races.order_until(self.released);
                common.order(Order::depart);
                common.counts.barriers += 1;
            }
        }
        common.half = None;
        self.warps.iter_mut().for_each(Warp::pass_barrier);
        Ok(true)
    }
}
