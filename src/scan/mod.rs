//! Running totals along either axis of a tile.
//!
//! ```
//! #[tilefold::kernels(targets(sm_90))]
//! mod gpu {
//!     use tilefold::prelude::*;
//!     use tilefold::scan::{Scan, ScanScratch};
//!
//!     type Shape = Reduce2dShape<S<1, 2>, S<1, 256>, S<1, 128>, S<1, 4>>;
//!
//!     /// One block for each row, of any length.
//!     #[kernel(threads = Shape::THREADS)]
//!     pub fn cumsum(x: ViewMut<u32>, mut scratch: ScanScratch<Shape, u32>) {
//!         let mut carry = Tile::splat(0);
//!         for left in (0..x.cols()).step_by(Shape::COLS) {
//!             let tile = x.load::<Shape>([block_id(), left]);
//!             let sums = Scan::new(Sum).run_from(&tile, &mut carry, &mut scratch);
//!             x.store(&sums, [block_id(), left]);
//!         }
//!     }
//! }
//!
//! # fn main() -> Result<(), tilefold::Error> {
//! let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
//! let mut x = device.upload(&[1; 1000])?;
//! gpu::cumsum::launch(&device, 1, &mut x)?;
//! assert!(x.to_vec()?.into_iter().eq(1..=1000));
//! # Ok(())
//! # }
//! ```
//!
//! A masked element adds nothing, and stays masked.
//!
//! The order of combining follows from the distribution alone, so a scan has the same bits on every
//! target. Different places group their elements differently, though. So running sums of floats that are
//! all positive may step down by a rounding, and the carry may differ so from the last of them.
//!
//! If [`ScanScratch::BYTES`] is zero, the threads of a warp that have not returned call a scan together.
//! Otherwise every thread of the block does, and it takes one barrier.

mod block;
mod operator;
mod plan;
mod scratch;

pub use operator::{Scan, SegmentedScan};
pub use scratch::ScanScratch;
