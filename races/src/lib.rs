//! Finds races in a GPU's global memory, and reads of what nothing wrote.
//!
//! This is a part of tilefold's simulator and emulator, and has no stable API. They make a [`Checker`]
//! for each launch, and tell an [`Observer`] of it what the threads of a cluster do. Two accesses race
//! if nothing *orders* them, whichever ran first.
//!
//! | module | job |
//! |---|---|
//! | `order`, `clock` | what barriers, fences and atomics have ordered before each thread |
//! | `history` | the accesses to each element that a later one could race with |
//! | `bytes`, `footprint` | the bytes that a launch has touched, for comparing it with others |
//! | `checker`, `observer` | a launch, and one core's share of it |
#![forbid(unsafe_code)]

mod access;
mod bytes;
mod checker;
mod clock;
mod footprint;
mod history;
mod observer;
mod order;

pub use access::{Access, Class, Ordering, Scope, Verb};
pub use bytes::ByteSet;
pub use checker::{Checker, Finding, Party, Region, Unwritten};
pub use footprint::{Footprint, Reach};
pub use observer::{Observer, ReadMemory};
pub use order::{Order, Shape};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing here leaves what it locks half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
