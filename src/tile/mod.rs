//! Tiles in registers, views of global memory, and buffers in shared memory.

pub(crate) mod hazard;
mod layout;
mod registers;
mod shared;
mod view;
mod window;

pub use layout::{Aligned, Fixed, Layout, PerBlock, Strided};
pub(crate) use layout::{Demand, Frame};
pub(crate) use registers::cell_at;
pub use registers::{Tile, Whole};
pub use shared::{AtLaunch, Overlay, Shared, SharedIndex, SharedShape, SharedSlice};
pub use view::{Access, Aliased, Atomic, Position, ReadOnly, ReadWrite, View, ViewMut};
