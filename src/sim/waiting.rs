//! Tells when a thread may be waiting for another, and when all wait in vain.
//!
//! A fiber runs until it yields. One that keeps looking at global memory yields as *polling*, so that
//! the rest of its block can run, and other blocks can start. A wrong guess costs only that switch.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What an access to global memory says about its thread.
#[derive(Clone, Copy)]
pub(super) enum Look {
    /// A write, or a read of what cannot change.
    Not,
    /// A plain read, or an atomic that changes the value.
    Perhaps,
    /// An atomic that changes nothing.
    Likely,
}

/// How much of its turn a thread has spent looking.
#[derive(Clone, Copy, Default)]
pub(super) struct Patience {
    /// The address and the value of its last access, if that was a look.
    pub last: Option<(usize, u64)>,
    spent: u32,
}

impl Patience {
    /// Notes an access. Gives its cost in steps as a wait, and whether the thread should yield.
    ///
    /// A million equal polls cost the default limit, which takes about a second.
    #[inline]
    pub fn spend(&mut self, look: Look, address: usize, value: u64) -> (u64, bool) {
        let is_same = matches!(self.last, Some((a, v)) if a == address && v == value);
        let (cost, spent) = match look {
            Look::Not => {
                self.last = None;
                return (0, false);
            }
            Look::Likely if is_same => (100, 4096),
            Look::Likely => (if self.last.is_some() { 10 } else { 0 }, 256),
            Look::Perhaps if is_same => (10, 64),
            Look::Perhaps => (0, 1),
        };
        let has_run_out = self.spent + spent >= 1 << 16;
        *self = Patience {
            last: Some((address, value)),
            spent: if has_run_out { 0 } else { self.spent + spent },
        };
        (cost, has_run_out)
    }
}

#[derive(Clone, Copy, Default)]
struct Worker {
    /// Since a cluster last started or ended.
    has_polled: bool,
    /// The cost of its polls since then, or since global memory last changed.
    in_vain: u64,
}

/// How long each core of a launch has had nothing to do but poll.
#[derive(Default)]
pub(super) struct Standstill(Mutex<Vec<Option<Worker>>>);

/// The state of all cores, after one's turn that ended in polling.
pub(super) struct Stall {
    /// Whether each has a cluster that polls.
    pub is_general: bool,
    /// The least that any has polled in vain.
    pub in_vain: u64,
    /// Whether another core is busy, and so may be what this one waits for.
    pub has_cause: bool,
}

impl Standstill {
    fn workers(&self) -> MutexGuard<'_, Vec<Option<Worker>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a new worker its number.
    pub fn join(&self) -> usize {
        let mut workers = self.workers();
        workers.push(Some(Worker::default()));
        workers.len() - 1
    }

    pub fn leave(&self, worker: usize) {
        self.workers()[worker] = None;
    }

    /// A cluster has started or ended.
    pub fn reset(&self) {
        self.workers().iter_mut().flatten().for_each(|worker| *worker = Worker::default());
    }

    pub fn poll(&self, worker: usize, cost: u64, has_written: bool) -> Stall {
        let mut workers = self.workers();
        let own = workers[worker].as_mut().expect("it has not left");
        *own = Worker { has_polled: true, in_vain: own.in_vain + cost.max(1) };
        let own = if has_written { 0 } else { own.in_vain };
        if has_written {
            workers.iter_mut().flatten().for_each(|worker| worker.in_vain = 0);
        }
        let in_vain = workers.iter().flatten().map(|it| it.in_vain).min().unwrap_or(0);
        let is_general = workers.iter().flatten().all(|worker| worker.has_polled);
        Stall { is_general, in_vain, has_cause: own > in_vain }
    }
}
