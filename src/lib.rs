//! Compile-time generic GPU kernels, built around reductions.
//!
//! A kernel is plain generic Rust in a [`kernels`] module. It compiles to PTX and to AMD code objects,
//! and runs on the CPU in a checking simulator. Reductions combine in one order on all three, so only
//! the approximate functions of [`math`] give different bits.
//!
//! ```
//! #[tilefold::kernels(targets(sm_90, gfx942))]
//! mod gpu {
//!     use tilefold::{distribution::Blocked, prelude::*};
//!
//!     type Shape = Blocked<S<1, 2048>, 256, 8>;
//!     type Problem = Reduce2dProblem<f16, f32, Shape>;
//!
//!     #[kernel(threads = Shape::THREADS)]
//!     pub fn row_max(x: View<f16>, y: ViewMut<f32>, mut scratch: Scratch<Problem>) {
//!         let mut m = BlockReduce2d::<Problem>::empty(f32::NEG_INFINITY, Max);
//!         for origin in x.tile_origins::<Shape>(block_id()) {
//!             BlockReduce2d::fold(&mut m, &x.load(origin), Max);
//!         }
//!         let m = BlockReduce2dSync::<Problem>::run(m, Max);
//!         let m = BlockReduce2dCrossWarpSync::<Problem>::run(m, &mut scratch, Max);
//!         y.store(&m, [block_id()]);
//!     }
//! }
//! ```
//!
//! | to | see |
//! |---|---|
//! | call a ready-made reduction, softmax, norm, scan, sort, top-k or sampling step | [`ops`] |
//! | say which thread owns which element | [`distribution`](mod@distribution) |
//! | load, change and store tiles; use shared memory | [`tile`] |
//! | reduce | [`reduce`], [`op`] |
//! | scan, sort, select and compact | [`scan`], [`sort`] |
//! | vote, match and shuffle in a warp; write an instruction that is missing | [`arch`], [`assembly!`] |
//! | get the same bits in any order, batch or number of GPUs | [`reproducible`], [`ops::Reproducible`], [`ops::Ranks`] |
//! | draw random numbers | [`random`] |
//! | launch | [`runtime`], [`sim`] |
//!
//! | feature | adds |
//! |---|---|
//! | `nvptx`, `amdgpu` | images for that vendor; needs `rust-src` and `llvm-tools` |
//! | `cuda`, `hip` | those images, and launches on that vendor's GPUs |
//! | `nccl` | `cuda`, and cudarc's NCCL communicator as [`ops::Ranks`] |
//! | `emulator` | both vendors' images, and `Device::emu`, which executes them on the CPU |
#![cfg_attr(tilefold_device, no_std)]
// The host's build sees all the code; a GPU's leaves out what only the runtime uses.
#![cfg_attr(tilefold_device, allow(dead_code, unused_imports))]

// The macro's output names the crate, also where it is used inside it.
extern crate self as tilefold;

pub mod arch;
mod assembly;
pub mod distribution;
pub mod element;

mod kernel;
pub mod math;
pub mod meta;
mod numeric;
pub mod op;
pub mod ops;
pub mod prelude;
pub mod random;
pub mod reduce;
pub mod reproducible;
#[cfg(not(tilefold_device))]
pub mod runtime;
pub mod scan;
mod sealed;
#[cfg(not(tilefold_device))]
pub mod sim;
pub mod sort;
mod targets;
pub mod tile;

#[cfg(not(tilefold_device))]
pub use runtime::{Buffer, Device, Error, Tensor, TensorMut};
pub use targets::Target;
///
/// | option | meaning |
/// |---|---|
/// | `targets(sm_90, gfx942)` | the [`Target`]s to compile for; by default [`Target::ALL`]. `TILEFOLD_TARGETS` overrides it |
/// | `listings` | also embed AMD's assembly, for [`Image::listing`](runtime::Image::listing) |
///
/// For a GPU the module is a `no_std` crate of its own. It can use `core`, tilefold and the crate's
/// `no_std` dependencies, and `include!` further files. From outside itself it can use only constants
/// of plain numbers, as in `super::EPS`.
///
/// A function at its top level becomes a kernel with `#[kernel(threads = N)]`, where `N` is any
/// constant. With `cluster = M` too, its blocks run in [clusters](reduce::ClusterReduce2d) of `M`.
/// [`Argument`](runtime::Argument) lists the parameter types. For a kernel `name`, the macro
/// adds `name::launch(&device, grid, arguments..)`; and for the module, a
/// [`MODULE`](runtime::Module). A generic kernel lists its instances, with or without names:
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::prelude::*;
///
///     #[kernel(threads = N, instances(<u8, 32>, wide = <f64, 64>))]
///     pub fn count<T: Element, const N: usize>(y: ViewMut<T>) {
///         y.set([thread_id()], (thread_id() as u32).cast());
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let (mut bytes, mut doubles) = (device.zeros(32)?, device.zeros(64)?);
/// gpu::count::<u8, 32>::launch(&device, 1, &mut bytes)?;
/// gpu::wide::launch(&device, 1, &mut doubles)?;
/// assert_eq!((bytes.to_vec()?[31], doubles.to_vec()?[63]), (31, 63.0));
/// # Ok(())
/// # }
/// ```
#[cfg(not(tilefold_device))]
pub use tilefold_macros::kernels;

// Defines `__images!`, which tells the device build where this very source is.
#[cfg(not(tilefold_device))]
tilefold_macros::define_images_macro!();

/// What the macros' output uses. It is not part of the API, and changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::arch::cluster::start_cluster;
    pub use crate::distribution::encoding::buffer_len;
    #[cfg(not(tilefold_device))]
    pub use crate::kernel::portable::{NotStdFloat, Only, check_copy};
    pub use crate::kernel::{
        Described, Receiver, Signature, check_cluster, check_distribution, check_signature,
        describe,
    };
    pub use crate::meta::message::refuse;
    pub use crate::reduce::uniform::{block_wide, block_wide_scratch};
    pub use crate::tile::hazard::{Anchor, MacroMustNotReturn, Scope};
    pub use paste::paste;
    #[cfg(not(tilefold_device))]
    pub use {
        crate::runtime::argument::Passed,
        tilefold_macros::{build_images, hand_over, resume},
    };

    /// What `assembly!` uses.
    pub mod assembly {
        pub use crate::assembly::*;
    }

    /// What `value!` uses.
    pub mod c_layout {
        pub use crate::element::c_layout::*;
    }

    /// What `value!` says of a struct's fields.
    pub mod types {
        pub use crate::element::types::*;
    }

    /// What the Python package loads an exported module with.
    #[cfg(all(not(tilefold_device), any(feature = "cuda", feature = "hip", feature = "emulator")))]
    pub mod exported {
        pub use crate::runtime::exported::*;
    }

    /// The bodies of the ready-made kernels, which `operations!` instantiates in the user's crate.
    pub mod ops {
        pub use crate::ops::bodies::*;
        #[cfg(not(tilefold_device))]
        pub use crate::ops::launchers::{
            CumulativeKernels, NormKernels, ProgramKernels, ProgramTensors, ReduceKernels,
            SampleKernels, SortKernels, TopKKernels,
        };
    }
}

/// Compiles and runs the manual's examples.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/distributions.md")]
    mod distributions {}
    #[doc = include_str!("../docs/maths.md")]
    mod maths {}
    #[doc = include_str!("../docs/clusters.md")]
    mod clusters {}
    #[doc = include_str!("../docs/primitives.md")]
    mod primitives {}
    #[doc = include_str!("../docs/training.md")]
    mod training {}
    #[doc = include_str!("../docs/reproducible.md")]
    mod reproducible {}
    #[doc = include_str!("../docs/sampling.md")]
    mod sampling {}
}
