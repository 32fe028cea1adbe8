//! Runs kernels on the CPU as a chosen target would, and checks them.
//!
//! Each thread of a block is a fiber, and blocks are spread over the cores, those of one cluster
//! together. The library picks its instructions for the target just as it does on a GPU, and the simulator models those.

mod cap;
mod job;
mod lanes;
mod memory;
mod report;
mod schedule;
mod stacks;
pub(crate) mod thread;
#[cfg(feature = "emulator")]
pub(crate) mod trace;
mod warnings;

pub(crate) use job::{Job, Region, Stop};
pub use job::{Simulator, Statistics};
pub use report::{Fault, Party, Report};

use cap::Cap;
use stacks::Stacks;
use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use warnings::Warnings;

/// Twice what glibc reserves for a thread's heap.
const WORKER_BYTES: usize = 128 << 20;

/// Runs every block, and gives the warnings. Of several faults it gives the one in the lowest block.
///
/// # Safety
/// Each of the job's regions is live memory that no Rust reference points into, and nothing else
/// writes to one that is not writable.
pub(crate) unsafe fn run(job: Job<'_>) -> Result<Vec<Report>, Stop> {
    let clusters = job.grid.iter().product::<usize>() / job.cluster;
    let next = AtomicUsize::new(0);
    let lowest = Mutex::new(None::<(usize, Stop)>);
    let warnings = Mutex::<Warnings>::default();

    let work = |stacks| {
        let mut current = 0;
        let claims = std::iter::from_fn(|| {
            current = next.fetch_add(1, Relaxed);
            (current < clusters).then_some(current)
        });
        if let Err(stop) = schedule::run_clusters(job, stacks, claims, &warnings) {
            next.store(clusters, Relaxed);
            let mut lowest = lowest.lock().expect("workers do not panic");
            if lowest.as_ref().is_none_or(|(cluster, _)| current < *cluster) {
                *lowest = Some((current, stop));
            }
        }
    };

    let threads = job.cluster * job.threads;
    let own = Stacks::wait_for(threads).map_err(Stop::NoMemory)?;
    if clusters > 1 && has_workers() {
        let help = || {
            if next.load(Relaxed) < clusters
                && let Some(stacks) = Stacks::left_over(threads)
            {
                work(stacks);
            }
        };
        rayon::in_place_scope(|scope| {
            (1..rayon::current_num_threads().min(clusters)).for_each(|_| scope.spawn(|_| help()));
            work(own);
        });
    } else {
        work(own);
    }
    match lowest.into_inner().expect("workers do not panic") {
        Some((_, stop)) => Err(stop),
        None => Ok(warnings.into_inner().expect("workers do not panic").into_reports()),
    }
}

/// Whether rayon can lend cores. It would panic where it cannot start its threads.
fn has_workers() -> bool {
    // Each of its threads maps a stack and a heap of its own, which would use up a tight cap.
    static HAS_ROOM: LazyLock<bool> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Cap::all().all(|cap| cap.free > cores * WORKER_BYTES)
    });
    static HAS_STARTED: LazyLock<bool> = LazyLock::new(|| {
        // Only the refusal of a pool that is running already has no cause.
        let refusal = rayon::ThreadPoolBuilder::new().build_global().err();
        refusal.is_none_or(|refusal| refusal.source().is_none())
    });
    rayon::current_thread_index().is_some() || (*HAS_ROOM && *HAS_STARTED)
}
