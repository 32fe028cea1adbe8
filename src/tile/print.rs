//! Looking into a kernel while it runs in the simulator.

use super::Tile;
use crate::distribution::Distribution;
use core::fmt::{self, Debug, Formatter};
use typenum::Unsigned;

/// This thread's elements, row by row, with `_` for a masked one.
impl<T: Copy + Debug, D: Distribution> Debug for Tile<T, D> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cell = |at| {
            fmt::from_fn(move |f| match self.cell(at) {
                Some(x) => x.fmt(f),
                None => f.write_str("_"),
            })
        };
        let row = |row| {
            let cells = move || (0..D::Cols::USIZE).map(move |col| cell([row, col]));
            fmt::from_fn(move |f| f.debug_list().entries(cells()).finish())
        };
        f.debug_list().entries((0..D::Rows::USIZE).map(row)).finish()
    }
}

/// `println!` for kernels. In the simulator it prints a line that starts with the block and the thread.
/// An image has no code for it, and does not evaluate its arguments.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::{distribution::Blocked, prelude::*, sim_println};
///
///     #[kernel(threads = 32)]
///     pub fn show(x: View<f32>) {
///         let x = x.load::<Blocked<S<1, 128>, 32>>([0]);
///         if thread_id() == 1 {
///             sim_println!("{x:.1?}"); // block [0, 0, 0] thread 1: [[5.0, 6.0, _, _]]
///         }
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// gpu::show::launch(&device, 1, &device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?)
/// # }
/// ```
#[cfg(not(tilefold_device))]
#[macro_export]
macro_rules! sim_println {
    ($($format:tt)+) => {
        ::std::println!(
            "block {:?} thread {}: {}",
            $crate::arch::block_index(),
            $crate::arch::thread_id(),
            ::core::format_args!($($format)+)
        )
    };
}

/// On a GPU the arguments only count as used.
#[cfg(tilefold_device)]
#[macro_export]
macro_rules! sim_println {
    ($($format:tt)+) => {
        if false {
            _ = ::core::format_args!($($format)+);
        }
    };
}
