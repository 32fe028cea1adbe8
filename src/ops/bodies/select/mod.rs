//! Top-k and sampling, which both look for the first few elements of a row without sorting it.
//!
//! 1. A [`team`] of blocks reads the [`row`] once. The elements that one thread reads are a *group*, and it
//!    keeps only the best of them, its *leader*.
//! 2. The block that arrives last goes on alone. No element behind the k-th of the [`leaders`] can be among
//!    the first k, so it reads again only the few groups whose leaders are not. It lists those
//!    [`candidates`] in shared memory.
//! 3. A [`radix`] selection finds the k-th candidate, or the one at which their masses reach a sum.
//!
//! Where there are too many candidates to list, that block reads the whole row again, a few times.
//!
//! Sampling without top-k also needs the sum of the row's [`masses`]. For that the blocks wait for the row's
//! greatest logit while they still hold their parts. All sums are of integers, so no result depends on how
//! the row was shared out, among blocks or [among ranks](sharded).

mod block;
mod candidates;
mod choice;
mod drawing;
mod filters;
mod keys;
mod leaders;
mod masses;
mod memory;
mod merge;
mod radix;
mod row;
mod sample;
pub mod sharded;
mod short;
mod team;
mod top;
mod top_k;

pub use super::group::THREADS;
pub use block::SELECT_THREADS;
pub use drawing::{Drawing, SamplePlan};
pub use masses::{FastExponential, ReproducibleExponential};
pub use memory::{SampleMemory, ShardMemory, TopKMemory};
pub use merge::{MergePlan, Merging, merge_top_k};
pub use sample::sample;
pub use short::short_top_k;
pub use team::{Cover, Teamwork};
pub use top_k::{Ranked, TopKPlan, top_k};

pub(in crate::ops) use {
    filters::Filters,
    memory::MOST_LISTED,
    row::held,
    short::{EACH_OF_SHORT, LONGEST_SHORT},
    team::{meeting_len, most_parts},
};
