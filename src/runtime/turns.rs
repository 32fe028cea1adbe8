//! Keeps the simulator's launches on different threads apart where they share memory.
//!
//! Each half of `TensorMut::in_place` can go to a thread of its own. A GPU's stream would order their
//! launches. Here they would race, perhaps with accesses of two sizes, which Rust does not define.

use super::ledger::lock;
use crate::sim::Region;
use std::sync::{Condvar, Mutex, PoisonError};

/// The regions of a device's running launches, each list with the address of the launch's own.
#[derive(Default)]
pub(super) struct Turns {
    running: Mutex<Vec<(usize, Vec<Region>)>>,
    ended: Condvar,
}

/// Lasts as long as a launch.
pub(super) struct Turn<'a>(&'a Turns, &'a [Region]);

impl Turns {
    /// Waits until no running launch writes any of `regions`, or reads one that is written.
    pub fn take<'a>(&'a self, regions: &'a [Region]) -> Turn<'a> {
        let clashes = |other: &Region| {
            regions.iter().any(|own| own.overlaps(other) && (own.writable || other.writable))
        };
        self.ended
            .wait_while(lock(&self.running), |all| all.iter().flat_map(|it| &it.1).any(clashes))
            .unwrap_or_else(PoisonError::into_inner)
            .push((regions.as_ptr().addr(), regions.to_vec()));
        Turn(self, regions)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Turn(turns, regions) = self;
        lock(&turns.running).retain(|(address, _)| *address != regions.as_ptr().addr());
        turns.ended.notify_all();
    }
}
