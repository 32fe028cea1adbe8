//! The fibers' stacks. The system's limits hold for the process, so all launches share one pool.
//!
//! A launch waits its turn for the stacks of one cluster, which are all that it needs to finish. More
//! cores join in only if stacks are left over, so nobody waits while holding any.

use super::cap::Cap;
use corosensei::stack::DefaultStack;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Address space for each fiber. An unoptimised kernel with the largest tiles uses a fraction of it.
const STACK_BYTES: usize = 1 << 20;

/// Each stack takes two memory mappings, of which Linux allows a process 65,530.
const MAX_STACKS: usize = 16 * 1024;

/// One launch at a time may have this many more, for blocks that wait for one another.
pub(super) const RESERVE_STACKS: usize = 8 * 1024;

/// What stays free under a cap, since an ordinary allocation that fails ends the process.
const HEADROOM_BYTES: usize = 32 << 20;

struct Pool {
    /// Mapping a stack costs more than running a thread, so stacks are kept between launches.
    spare: Vec<DefaultStack>,
    lent: usize,
    /// Launches are served in order, or small blocks could keep a large cluster waiting for ever.
    next_ticket: u64,
    serving: u64,
    is_reserve_taken: bool,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    spare: Vec::new(),
    lent: 0,
    next_ticket: 0,
    serving: 0,
    is_reserve_taken: false,
});
static CHANGED: Condvar = Condvar::new();

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// Lends stacks within the budget, and within half of a cap: the rest is the program's.
    fn lend_freely(&mut self, count: usize) -> Option<Stacks> {
        if self.lent + count > MAX_STACKS {
            return None;
        }
        self.lend(count, |cap| (cap.limit / 2).max(HEADROOM_BYTES)).ok()
    }

    /// Lends stacks, unless mapping them would leave less of a cap than `to_leave` gives.
    fn lend(&mut self, count: usize, to_leave: fn(&Cap) -> usize) -> io::Result<Stacks> {
        if self.spare.len() < count {
            let missing = count - self.spare.len();
            let needs = format!(
                "the simulator needs {} MiB for the stacks of {count} threads",
                (count * STACK_BYTES) >> 20
            );
            let is_short = |cap: &Cap| cap.free < missing * STACK_BYTES + to_leave(cap);
            if let Some(cap) = Cap::all().find(is_short) {
                let message = format!("{needs} and {} MiB more, but {cap}", to_leave(&cap) >> 20);
                return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
            }
            let mapped = (0..missing).map(|_| DefaultStack::new(STACK_BYTES));
            self.spare.extend(mapped.collect::<io::Result<Vec<_>>>().map_err(|error| {
                let why =
                    "the process is out of address space, or of mappings (`vm.max_map_count`)";
                io::Error::new(error.kind(), format!("{needs}, but {why}: {error}"))
            })?);
        }
        self.lent += count;
        Ok(Stacks { idle: self.spare.split_off(self.spare.len() - count), count })
    }
}

/// The stacks of one cluster, on loan from the pool.
pub(super) struct Stacks {
    /// Those that no fiber is running on.
    pub idle: Vec<DefaultStack>,
    count: usize,
}

impl Stacks {
    /// Waits until other launches can spare `count` stacks. It fails only if there is no room for them
    /// even with no other launch running.
    pub fn wait_for(count: usize) -> io::Result<Stacks> {
        let mut pool = pool();
        // A launch from inside a simulated kernel would wait for itself.
        if super::thread::is_in_kernel() {
            return pool.lend(count, |_| HEADROOM_BYTES);
        }
        let ticket = pool.next_ticket;
        pool.next_ticket += 1;
        let stacks = loop {
            if pool.serving == ticket {
                if pool.lent == 0 {
                    break pool.lend(count, |_| HEADROOM_BYTES);
                }
                if let Some(stacks) = pool.lend_freely(count) {
                    break Ok(stacks);
                }
            }
            pool = CHANGED.wait(pool).unwrap_or_else(PoisonError::into_inner);
        };
        pool.serving += 1;
        CHANGED.notify_all();
        stacks
    }

    /// `count` stacks, if there is room for them and no launch is waiting.
    pub fn left_over(count: usize) -> Option<Stacks> {
        let mut pool = pool();
        if pool.serving == pool.next_ticket { pool.lend_freely(count) } else { None }
    }
}

/// The right to stacks beyond the budget. Its holder waits for no other launch, so it gets to its end.
pub(super) struct Reserve {
    /// False for a launch from inside a simulated kernel, which could wait for itself.
    is_own: bool,
}

impl Reserve {
    pub fn wait_for() -> Reserve {
        let is_own = !super::thread::is_in_kernel();
        if is_own {
            let free = CHANGED.wait_while(pool(), |pool| pool.is_reserve_taken);
            free.unwrap_or_else(PoisonError::into_inner).is_reserve_taken = true;
        }
        Reserve { is_own }
    }

    pub fn lend(&self, count: usize) -> Option<Stacks> {
        pool().lend(count, |_| HEADROOM_BYTES).ok()
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        pool().is_reserve_taken &= !self.is_own;
        CHANGED.notify_all();
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let mut pool = pool();
        pool.spare.append(&mut self.idle);
        pool.lent -= self.count;
        CHANGED.notify_all();
    }
}
