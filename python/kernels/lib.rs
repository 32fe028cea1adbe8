//! The root of each crate of kernels. Its `build.rs` has the table.
//!
//! They are several crates so that they build in parallel, and so that an edit rebuilds at most one.

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
