//! Reads back what [`Module::export`](super::Module::export) wrote, and launches its kernels with
//! arguments whose types are known only at run time. `tilefold.load` in Python rests on this.
//!
//! The result is an ordinary [`Kernel`](super::Kernel), so the checks and the packing are those of a
//! typed launcher. It has no code for the simulator.

mod files;
mod given;
mod json;
mod signature;
mod types;

pub use crate::element::types::{Member, Type};
pub use crate::kernel::{Info, Kind};
pub use files::load;
pub use given::{Array, Given, launch, parameters};
