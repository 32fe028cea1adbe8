//! Keeps traits closed to other crates.

pub trait Sealed {}
