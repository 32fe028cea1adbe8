//! Runs a decoded kernel: its clusters on all cores, each cluster a block at a time, and each block a
//! warp at a time.

mod access;
mod block;
mod cluster;
mod observe;
mod paths;
mod registers;
mod shortcuts;
mod step;
mod together;
mod waits;
mod warp;

pub(crate) use observe::run_checked;
pub(crate) use registers::lanes_of;

use crate::error::Finding;
use crate::profile::Session;
use crate::{Counts, Fault, Kernel, Launch, Party, Region, Report};
use cluster::Cluster;
use shortcuts::Shortcuts;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tilefold_races::{Checker, ReadMemory};

/// The most blocks that are under way at once: two for each multiprocessor of an H100. A core starts
/// a second block only when its first waits for another.
pub(crate) const MAX_RESIDENT: usize = 264;

/// What all cores share during a launch.
pub(crate) struct Job<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    regions: &'a [Region],
    shortcuts: Shortcuts<'a>,
    /// Held for each atomic or volatile access to global memory, which makes one order of them all.
    atomics: Mutex<()>,
    /// The number of clusters, and the next to start.
    clusters: u64,
    next: AtomicU64,
    has_failed: AtomicBool,
    /// The clusters that were left waiting when the launch failed.
    waiters: Mutex<Vec<Failure>>,
    watcher: Option<&'a (dyn Fn(&Counts) + Sync)>,
    /// Present if global memory is checked.
    checker: Option<(&'a Checker, ReadMemory<'a>)>,
    /// Present if the launch is profiled.
    session: Option<&'a Session<'a>>,
}

/// A fault, after the number of its cluster and the rank of its block.
type Failure = ((u64, usize), Box<Finding>);

/// How many cores may take part.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cores {
    One,
    All,
}

pub fn run(
    kernel: &Kernel,
    launch: &Launch<'_>,
    regions: &[Region],
    session: Option<&Session<'_>>,
) -> Result<Counts, Box<Report>> {
    let is_serial = session.is_some_and(|session| session.is_serial);
    Job { session, ..Job::new(kernel, launch, regions) }.run(if is_serial {
        Cores::One
    } else {
        Cores::All
    })
}

/// A block's x, y and z from its cluster's number and its rank there.
fn coordinates(kernel: &Kernel, launch: &Launch<'_>, (cluster, rank): (u64, usize)) -> [u32; 3] {
    let split = |number: u64, lengths: [u32; 3]| {
        let [x, y, _] = lengths.map(u64::from);
        [number % x, number / x % y, number / (x * y)].map(|place| place as u32)
    };
    let interface = &kernel.interface;
    let outer = split(cluster, interface.clusters(launch.grid));
    let inner = split(rank as u64, interface.cluster);
    [0, 1, 2].map(|axis| outer[axis] * interface.cluster[axis] + inner[axis])
}

fn report(kernel: &Kernel, launch: &Launch<'_>, (block, finding): Failure) -> Box<Report> {
    let Finding { fault, address, parties } = *finding;
    let text = |number: usize| kernel.program.instructions[number].text.clone();
    let party = |(thread, action, instruction): (usize, String, Option<usize>)| Party {
        thread,
        action,
        instruction: instruction.map(text),
    };
    Box::new(Report {
        kernel: kernel.name.clone(),
        fault,
        block: coordinates(kernel, launch, block),
        parties: parties.into_iter().map(party).collect(),
        address,
    })
}

impl<'a> Job<'a> {
    fn new(kernel: &'a Kernel, launch: &'a Launch<'a>, regions: &'a [Region]) -> Job<'a> {
        Job {
            kernel,
            launch,
            regions,
            shortcuts: Shortcuts::new(&kernel.program, regions),
            atomics: Mutex::new(()),
            clusters: launch.blocks() / kernel.interface.cluster_blocks() as u64,
            next: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
            waiters: Mutex::default(),
            watcher: launch.watcher,
            session: None,
            checker: None,
        }
    }

    fn workers(&self, cores: Cores) -> usize {
        let most = if cores == Cores::One { 1 } else { rayon::current_num_threads() };
        (most as u64).min(self.clusters) as usize
    }

    fn run(&self, cores: Cores) -> Result<Counts, Box<Report>> {
        let (workers, size) = (self.workers(cores), self.kernel.interface.cluster_blocks());
        let is_sampled = self.session.is_some_and(Session::is_sampled);
        let outcomes = Mutex::new(Vec::new());
        let work = || {
            let outcome = self.work(if is_sampled {
                usize::MAX
            } else {
                MAX_RESIDENT.div_ceil(workers * size)
            });
            self.has_failed.fetch_or(outcome.is_err(), Relaxed);
            outcomes.lock().expect("workers do not panic").push(outcome);
        };
        rayon::in_place_scope(|scope| {
            (1..workers).for_each(|_| scope.spawn(|_| work()));
            work();
        });

        let (mut total, mut failures) = (Counts::default(), Vec::new());
        for outcome in outcomes.into_inner().expect("workers do not panic") {
            outcome.map_or_else(|failure| failures.push(failure), |counts| total += &counts);
        }
        // A block that waits is at fault only if no other is.
        let waiters = std::mem::take(&mut *self.waiters.lock().expect("workers do not panic"));
        let is_stuck = failures.is_empty() && self.has_failed.load(Relaxed);
        let lowest = if is_stuck { waiters } else { failures }.into_iter().min_by_key(|it| it.0);
        lowest.map_or(Ok(total), |failure| Err(report(self.kernel, self.launch, failure)))
    }

    fn claim(&self) -> Option<u64> {
        let number = match self.session.filter(|session| session.is_sampled()) {
            Some(session) => session.claim()?,
            None => self.next.fetch_add(1, Relaxed),
        };
        (number < self.clusters && !self.has_failed.load(Relaxed)).then_some(number)
    }

    /// Runs clusters on this core until there are no more.
    fn work(&self, most_resident: usize) -> Result<Counts, Failure> {
        let (mut waiting, mut spare) = (VecDeque::<Cluster<'_>>::new(), Vec::new());
        let (mut total, mut steps_left) = (Counts::default(), self.launch.settings.step_limit);
        loop {
            let fresh =
                (waiting.len() < most_resident).then(|| self.claim()).flatten().map(|number| {
                    let mut cluster = spare.pop().unwrap_or_else(|| Cluster::new(self));
                    cluster.start(number);
                    cluster
                });
            let Some(mut cluster) = fresh.or_else(|| waiting.pop_front()) else { return Ok(total) };
            let (waited, steps_before) = (cluster.waiter, steps_left);
            match cluster.run(&mut steps_left) {
                Ok(true) => {
                    total += &cluster.hand_in();
                    steps_left = self.launch.settings.step_limit;
                    spare.push(cluster);
                    continue;
                }
                Ok(false) if self.has_failed.load(Relaxed) => {}
                Ok(false) if !cluster.is_wanted() => return Ok(total),
                Ok(false) => {
                    cluster.last_turn = steps_before - steps_left;
                    waiting.push_back(cluster);
                    std::thread::yield_now();
                    continue;
                }
                // It has taken no longer to poll than last time, and which one meets the limit is chance.
                Err((_, finding))
                    if finding.fault == Fault::StepLimit
                        && waited.is_some()
                        && steps_before <= cluster.last_turn =>
                {
                    self.has_failed.store(true, Relaxed);
                }
                Err((rank, finding)) => return Err(((cluster.number, rank), finding)),
            }
            cluster.waiter = cluster.waiter.or(waited);
            let all = waiting.iter().chain([&cluster]).filter_map(Cluster::waits_in_vain);
            self.waiters.lock().expect("workers do not panic").extend(all);
            return Ok(total);
        }
    }
}
