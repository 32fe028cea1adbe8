//! Hands a launch's clusters to the cores.
//!
//! A core runs one cluster after another. Only when every core's cluster polls does one start a further
//! cluster beside its own. So whether blocks can wait for one another does not depend on the cores.

use super::job::{Job, Stop};
use super::report::Report;
use super::schedule::{Cluster, Turn};
use super::stacks::{RESERVE_STACKS, Reserve, Stacks};
use super::unread::Usages;
use super::waiting::Standstill;
use super::warnings::Warnings;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tilefold_races::{Checker, ReadMemory};

/// What the cores share while they run a job.
pub(super) struct Launch<'a> {
    pub job: Job<'a>,
    pub checker: Option<(&'a Checker, ReadMemory<'a>)>,
    pub warnings: Mutex<Warnings>,
    pub usages: Mutex<Usages>,
    /// By address. Each makes one step of an atomic access and of telling the checker.
    pub atomics: [Mutex<()>; 61],
    /// The clusters that have yet to start, and how many have not ended.
    next: AtomicUsize,
    end: usize,
    under_way: AtomicUsize,
    standstill: Standstill,
    reserve: Mutex<Weak<Reserve>>,
    has_failed: AtomicBool,
    is_stuck: AtomicBool,
    /// The failure of the lowest cluster.
    lowest: Mutex<Option<(usize, Stop)>>,
}

/// Nothing here leaves what it locks half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Launch<'a> {
    /// `clusters` are numbered in row-major order.
    pub fn new(
        job: Job<'a>,
        clusters: Range<usize>,
        checker: Option<(&'a Checker, ReadMemory<'a>)>,
    ) -> Self {
        Launch {
            job,
            checker,
            warnings: Mutex::default(),
            usages: Mutex::new(Usages::new(job.regions)),
            atomics: [const { Mutex::new(()) }; _],
            next: AtomicUsize::new(clusters.start),
            end: clusters.end,
            under_way: AtomicUsize::new(0),
            standstill: Standstill::default(),
            reserve: Mutex::default(),
            has_failed: AtomicBool::new(false),
            is_stuck: AtomicBool::new(false),
            lowest: Mutex::default(),
        }
    }

    /// Whether a cluster has yet to start.
    pub fn has_more(&self) -> bool {
        self.next.load(Relaxed) < self.end && !self.has_failed.load(Relaxed)
    }

    fn claim(&self) -> Option<usize> {
        let number = self.has_more().then(|| self.next.fetch_add(1, Relaxed))?;
        (number < self.end).then(|| {
            self.under_way.fetch_add(1, Relaxed);
            self.standstill.reset();
            number
        })
    }

    fn fail(&self, number: usize, stop: Stop) {
        self.has_failed.store(true, SeqCst);
        let mut lowest = lock(&self.lowest);
        if lowest.as_ref().is_none_or(|(cluster, _)| number < *cluster) {
            *lowest = Some((number, stop));
        }
    }

    /// Runs clusters on this core until there are no more.
    pub fn work(&self, stacks: Stacks) {
        let worker = self.standstill.join();
        // Declared in this order, the stacks go back before the reserve does.
        let mut reserve = None;
        let mut queue = VecDeque::new();
        match Cluster::new(self, stacks) {
            Ok(cluster) => queue.extend(self.start(cluster)),
            Err(error) => self.fail(0, Stop::NoMemory(error)),
        }
        while let Some(mut cluster) = queue.pop_front() {
            match cluster.take_turn() {
                Err(report) => {
                    self.fail(cluster.number, Stop::Fault(report));
                    break;
                }
                Ok(Turn::Ended) => {
                    self.under_way.fetch_sub(1, Relaxed);
                    self.standstill.reset();
                    if queue.is_empty() {
                        queue.extend(self.start(cluster));
                    }
                }
                Ok(Turn::Polls { cost, has_written }) => {
                    let stall = self.standstill.poll(worker, cost, has_written);
                    if stall.has_cause {
                        cluster.forgive_turn();
                        std::thread::yield_now();
                    }
                    queue.push_back(cluster);
                    if let Some(fresh) =
                        stall.is_general.then(|| self.admit(&mut reserve)).flatten()
                    {
                        queue.push_front(fresh);
                    } else if self.gives_up(stall.in_vain, &queue) {
                        break;
                    }
                }
            }
        }
        self.standstill.leave(worker);
    }

    fn start<'b>(&self, mut cluster: Cluster<'b>) -> Option<Cluster<'b>> {
        cluster.start(self.claim()?);
        Some(cluster)
    }

    /// Starts a cluster beside those that poll, if there is one and it has room.
    fn admit(&self, reserve: &mut Option<Arc<Reserve>>) -> Option<Cluster<'_>> {
        let threads = self.job.cluster * self.job.threads;
        // Held to the end, so that two cores do not both take the last place.
        let mut shared = lock(&self.reserve);
        if !self.has_more() || (self.under_way.load(Relaxed) + 1) * threads > RESERVE_STACKS {
            return None;
        }
        let reserve = reserve.get_or_insert_with(|| {
            let reserve = shared.upgrade().unwrap_or_else(|| Arc::new(Reserve::wait_for()));
            *shared = Arc::downgrade(&reserve);
            reserve
        });
        self.start(Cluster::new(self, reserve.lend(threads)?).ok()?)
    }

    /// Whether a core should leave its clusters unfinished. If they wait in vain, it reports the lowest.
    fn gives_up(&self, in_vain: u64, queue: &VecDeque<Cluster<'_>>) -> bool {
        let is_stuck = in_vain > self.job.step_limit();
        if self.is_stuck.fetch_or(is_stuck, SeqCst) || is_stuck {
            let lowest = queue.iter().min_by_key(|cluster| cluster.number).expect("one has polled");
            let report = lowest.waits_in_vain(self.next.load(Relaxed) < self.end);
            self.fail(lowest.number, Stop::Fault(report));
            return true;
        }
        // The block that they wait for may be the one that failed. One that is stuck says so first.
        self.has_failed.load(SeqCst) && !self.is_stuck.load(SeqCst)
    }

    /// The fault in the lowest block, or else the warnings and what was done with the views.
    pub fn finish(self) -> Result<(Vec<Report>, Usages), Stop> {
        if let Some((_, stop)) = lock(&self.lowest).take() {
            return Err(stop);
        }
        let usages = self.usages.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok((std::mem::take(&mut *lock(&self.warnings)).into_reports(), usages))
    }
}
