//! Tiles in registers, views of global memory, and buffers in shared memory.

mod access;
mod address;
mod arithmetic;
mod atomic;
mod batch;
mod condition;
pub(crate) mod hazard;
mod layout;
pub(crate) mod operand;
mod print;
mod registers;
mod shared;
mod shared_atomic;
#[cfg(not(tilefold_device))]
mod traps;
pub(crate) mod turns;
mod unaligned;
mod view;
mod window;

pub use access::{Access, Aliased, ReadOnly, ReadWrite};
pub use address::{GlobalAddress, SharedAddress};
pub use atomic::{Atomic, AtomicFloat};
pub use batch::Batch;
pub(crate) use batch::MAX_BATCH_AXES;
pub use condition::Condition;
pub use layout::{Aligned, Fixed, Layout, PerBlock, Strided};
pub(crate) use layout::{Demand, Frame};
pub(crate) use registers::cell_at;
pub use registers::{Tile, Whole};
pub use shared::{AtLaunch, Overlay, Shared, SharedIndex, SharedShape, SharedSlice};
pub use view::{Position, View, ViewMut};
