//! Tiles in registers, views of global memory, and buffers in shared memory.

mod access;
mod atomic;
pub(crate) mod hazard;
mod layout;
mod registers;
mod shared;
#[cfg(not(tilefold_device))]
mod traps;
pub(crate) mod turns;
mod unaligned;
mod view;
mod window;

pub use access::{Access, Aliased, ReadOnly, ReadWrite};
pub use atomic::Atomic;
pub use layout::{Aligned, Fixed, Layout, PerBlock, Strided};
pub(crate) use layout::{Demand, Frame};
pub(crate) use registers::cell_at;
pub use registers::{Tile, Whole};
pub use shared::{AtLaunch, Overlay, Shared, SharedIndex, SharedShape, SharedSlice};
pub use view::{Position, View, ViewMut};
