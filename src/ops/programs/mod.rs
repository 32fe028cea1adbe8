//! Checks, plans and launches the [programs](super::bodies::programs).

mod job;
mod launch;
mod plan;
mod reduce;

pub(super) use job::{Job, ROW_BITS};
pub(super) use launch::Room;
pub(super) use plan::{needs, rows_and_len, strips};
pub use reduce::Reducible;
