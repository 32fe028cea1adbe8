//! Counts what a launch does, and says what would limit it on a GPU.
//!
//! | file | job |
//! |---|---|
//! | `session` | what all cores share during a profiled launch |
//! | `sample` | which blocks run |
//! | `recorder` | follows one block, with `flight` for its loads and `polling` for its waits |
//! | `request`, `footprint` | sectors, banks and distinct bytes |
//! | `outline`, `resources` | what is known of a kernel without running it |
//! | `occupancy`, `limit` | the hardware's side |
//! | `sums`, `summary`, `table`, `json` | the result |

mod flight;
mod footprint;
mod json;
mod limit;
mod occupancy;
mod outline;
mod polling;
mod recorder;
mod request;
mod resources;
mod sample;
mod session;
mod summary;
mod sums;
mod table;

pub use limit::{Bound, Limit};
pub use request::Accesses;
pub(crate) use {recorder::Recorder, request::Verb, resources::Resources, session::Session};

use crate::{Error, Kernel, Launch};
use serde::Serialize;
use std::path::PathBuf;

/// How to profile.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// Of a larger grid, runs only this many blocks, with those that they wait for or share an atomic
    /// counter with, and scales the counts. The kernel's outputs are then incomplete, and its atomic
    /// writes are taken back.
    pub most_blocks: Option<u64>,
    /// NVIDIA's assembler. Without it, the registers and spills of PTX are not known.
    pub ptxas: Option<PathBuf>,
}

impl ProfileOptions {
    /// The `ptxas` under `TILEFOLD_TOOLS`, now or at a debug build, or else CUDA's, or else the PATH's.
    pub fn installed_ptxas() -> Option<PathBuf> {
        resources::installed_ptxas()
    }
}

/// What one launch did. It prints as a table, and `docs/profiler.md` defines each figure.
///
/// Counts are of the whole grid, scaled up to it if `blocks_run` is less than `blocks`. A *request*
/// is one warp's execution of one access, and a *sector* is 32 aligned bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The kernel's name.
    pub kernel: String,
    /// The architecture that was emulated, such as `sm_90`.
    pub target: String,
    /// Blocks in the grid.
    pub blocks: u64,
    /// Those that were counted.
    pub blocks_run: u64,
    /// Threads in a block.
    pub threads: u32,
    /// Lanes in a warp.
    pub lanes: u32,
    /// Instructions, counted once for each warp.
    pub warp_instructions: u64,
    /// Instructions, counted once for each lane. A scalar instruction of AMD's counts once.
    pub thread_instructions: u64,
    /// Warp instructions in the repeated rounds of loops that wait for memory to change. No other
    /// count includes those rounds, and this one says nothing about hardware.
    pub polling_instructions: u64,
    /// Bytes that lanes read from the launch's buffers.
    pub bytes_read: u64,
    /// Bytes that lanes wrote to them.
    pub bytes_written: u64,
    /// The sectors of each request that reads, summed.
    pub sectors_read: u64,
    /// The sectors of each request that writes, summed.
    pub sectors_written: u64,
    /// What `sectors_read` would be if each request's bytes were adjacent and aligned.
    pub ideal_sectors_read: u64,
    /// The same for `sectors_written`.
    pub ideal_sectors_written: u64,
    /// Bytes that were read at least once.
    pub distinct_bytes_read: u64,
    /// Bytes that were written at least once.
    pub distinct_bytes_written: u64,
    /// Sectors that were read at least once.
    pub distinct_sectors_read: u64,
    /// Sectors that were written at least once.
    pub distinct_sectors_written: u64,
    /// What a warp runs before it first reads a buffer: the median of the warps that do.
    pub instructions_before_first_load: Option<u64>,
    /// What the warps of one block have asked for when each first waits: the median of the blocks.
    pub bytes_in_flight: u64,
    /// The same with the most that each warp ever has under way.
    pub peak_bytes_in_flight: u64,
    /// Passes through shared memory.
    pub shared_passes: u64,
    /// Those of them that are needed only because lanes want different words of one bank.
    pub bank_conflicts: u64,
    /// Barriers passed, counted once for each block.
    pub barriers: u64,
    /// Shared memory of a block.
    pub shared_bytes: u32,
    /// Registers of a thread. For AMD, vector registers.
    pub registers: Option<u32>,
    /// Bytes of registers that a thread spills to memory.
    pub spill_bytes: Option<u32>,
    /// Blocks that fit one SM or CU of `target` at once. For RDNA, one pair of CUs.
    pub blocks_per_sm: Option<u32>,
    /// What binds first on the H100 or the MI300X, if one of them runs the image.
    pub limit: Option<Limit>,
    /// Why a figure is absent, or is less than a count.
    pub notes: Vec<String>,
    /// Accesses to buffers by line of source, where lines are known. For a tilefold kernel they are
    /// those of a few blocks on the simulator, and are there if some of `accesses` are wasteful.
    pub lines: Vec<Accesses>,
    /// Accesses to buffers by instruction.
    pub accesses: Vec<Accesses>,
    /// Each instruction that ran, in the image's order.
    pub instructions: Vec<Executed>,
}

/// The counts of one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// Its text, with its line of PTX or its address.
    pub instruction: String,
    /// Its `file:line`, if the image has that.
    pub source: Option<String>,
    /// Its share of [`Profile::warp_instructions`].
    pub warp_instructions: u64,
    /// Its share of [`Profile::thread_instructions`].
    pub thread_instructions: u64,
    /// Its share of [`Profile::bank_conflicts`].
    pub bank_conflicts: u64,
}

impl Kernel {
    /// Runs a launch as [`run`](Kernel::run) does, with the same checks, and counts what it does.
    pub fn profile(&self, launch: &Launch<'_>, options: &ProfileOptions) -> Result<Profile, Error> {
        let refuse = |why: String| Error::Launch(format!("kernel `{}`: {why}", self.name));
        self.check(launch).map_err(refuse)?;
        if options.most_blocks == Some(0) {
            return Err(refuse("a sample needs at least one block".into()));
        }
        let session = Session::new(self, launch, options.most_blocks);
        let outcome = self.run_in(launch, Some(&session));
        session.restore();
        outcome.map(|_| summary::summarize(self, launch, options, &session))
    }
}
