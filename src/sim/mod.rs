//! Runs kernels on the CPU as a chosen target would, and checks them.
//!
//! Each thread of a block is a fiber, and blocks are spread over the cores, those of one cluster
//! together. The library picks its instructions for the target just as it does on a GPU, and the simulator models those.

mod axes;
mod cap;
mod global;
mod job;
mod lanes;
mod launch;
mod memory;
mod report;
mod schedule;
mod stacks;
pub(crate) mod thread;
#[cfg(feature = "emulator")]
pub(crate) mod trace;
mod unread;
mod waiting;
mod warnings;

pub(crate) use axes::{AXES, Axes};
pub(crate) use cap::free_bytes;
pub(crate) use global::site_of;
pub(crate) use job::{Job, Region, Stop};
pub use job::{Simulator, Statistics};
pub(crate) use report::Site;
pub use report::{Fault, Party, Report};

use cap::Cap;
use launch::Launch;
use stacks::Stacks;
use std::error::Error;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};
use tilefold_races::{Checker, Footprint, Reach, ReadMemory};
use unread::Usages;

/// Twice what glibc reserves for a thread's heap.
const WORKER_BYTES: usize = 128 << 20;

/// What a launch with a checker leaves.
pub(crate) struct Checked {
    pub warnings: Vec<Report>,
    /// As `Checker::into_footprints` gives them.
    pub footprints: Vec<(Range<u64>, Footprint, Vec<Reach>)>,
    /// Whether the search for races ran out of memory.
    pub has_given_up: bool,
}

/// Runs every block, and gives the warnings. Of several faults it gives the one in the lowest block.
///
/// # Safety
/// The data of each of the job's regions is live memory that no Rust reference points into, and nothing
/// else writes to one that is not writable.
pub(crate) unsafe fn run(job: Job<'_>) -> Result<Vec<Report>, Stop> {
    run_on_cores(job, None, spreads(&job)).map(|(warnings, _)| warnings)
}

/// [`run`], with the checks on global memory.
///
/// # Safety
/// As for `run`, and the checker is a new one for the job's regions.
pub(crate) unsafe fn run_checked(job: Job<'_>, mut checker: Checker) -> Result<Checked, Stop> {
    // SAFETY: the caller's promise, here and for the next two.
    let save = |address, into: &mut [u8]| unsafe { global::save(job.regions, address, into) };
    // SAFETY: as above.
    let restore =
        &mut |address, from: &[u8]| unsafe { global::restore(job.regions, address, from) };
    // SAFETY: as above.
    let report = |finding| unsafe { global::report(&job, finding) };

    let spreads = spreads(&job);
    let (mut warnings, mut usages) = run_on_cores(job, Some((&checker, &save)), spreads)?;
    if spreads && checker.rewind(restore) {
        let uncounted = Job { statistics: &Mutex::default(), ..job };
        (warnings, usages) = run_on_cores(uncounted, Some((&checker, &save)), false)?;
    }
    warnings.splice(..0, checker.findings().into_iter().map(report));
    let (has_given_up, footprints) = (checker.has_given_up(), checker.into_footprints());
    warnings.extend(usages.reports(job.regions, |address| {
        let holder = footprints.iter().find(|(addresses, ..)| addresses.contains(&address));
        holder.map(|(_, footprint, _)| footprint)
    }));
    Ok(Checked { warnings, footprints, has_given_up })
}

fn clusters(job: &Job<'_>) -> usize {
    job.grid.iter().product::<usize>() / job.cluster
}

/// Whether several cores may take part.
fn spreads(job: &Job<'_>) -> bool {
    clusters(job) > 1 && has_workers() && rayon::current_num_threads() > 1
}

fn run_on_cores(
    job: Job<'_>,
    checker: Option<(&Checker, ReadMemory<'_>)>,
    spreads: bool,
) -> Result<(Vec<Report>, Usages), Stop> {
    let (clusters, threads) = (clusters(&job), job.cluster * job.threads);
    let launch = Launch::new(job, 0..clusters, checker);
    let own = Stacks::wait_for(threads).map_err(Stop::NoMemory)?;
    if spreads {
        let help = || {
            if launch.has_more()
                && let Some(stacks) = Stacks::left_over(threads)
            {
                launch.work(stacks);
            }
        };
        rayon::in_place_scope(|scope| {
            (1..rayon::current_num_threads().min(clusters)).for_each(|_| scope.spawn(|_| help()));
            launch.work(own);
        });
    } else {
        launch.work(own);
    }
    launch.finish()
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
