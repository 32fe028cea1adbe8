//! Sorting, selection and compaction along either axis of a tile.
//!
//! ```
//! #[tilefold::kernels(targets(sm_90))]
//! mod gpu {
//!     use tilefold::prelude::*;
//!     use tilefold::sort::{Order, SortScratch, sort_pairs};
//!
//!     type Shape = Reduce2dShape<S<1, 2>, S<1, 256>, S<1, 128>, S<1, 4>>;
//!
//!     /// One block for each row, of up to 256 columns.
//!     #[kernel(threads = Shape::THREADS)]
//!     pub fn argsort(x: View<f32>, y: ViewMut<u32>, mut scratch: SortScratch<Shape>) {
//!         let keys = x.load::<Shape>([block_id(), 0]);
//!         let places = keys.map_at(|_, [_, col]| col as u32);
//!         let (_, places) = sort_pairs(&keys, &places, Order::Descending, &mut scratch);
//!         y.store(&places, [block_id(), 0]);
//!     }
//! }
//!
//! # fn main() -> Result<(), tilefold::Error> {
//! let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
//! let (x, mut y) = (device.upload(&[1.0, 5.0, f32::NAN, 5.0])?, device.zeros(4)?);
//! gpu::argsort::launch(&device, 1, &x, &mut y)?;
//! assert_eq!(y.to_vec()?, [2, 1, 3, 0]);
//! # Ok(())
//! # }
//! ```
//!
//! Numbers are ordered as in PyTorch: NaN is the greatest, and the two zeros are equal. Of equal
//! elements the one that came first stays first, in either [`Order`]. Masked elements take no part.
//!
//! The scratch's type says whether each row is taken or each column. Every thread of the block calls
//! these functions together.

mod compact;
mod digits;
pub(crate) mod entry;
mod key;
mod merge;
pub(crate) mod runs;
mod scratch;
mod select;

pub use compact::compact;
pub use key::Order;
pub use merge::{sort, sort_pairs};
pub use scratch::SortScratch;
pub use select::{SelectScratch, first_k, kth};
