//! Devices, their memory, and launches.
//!
//! A [`Device`] is one stream of one GPU, the simulator or the emulator. Launches on a GPU are asynchronous and
//! in order; [`Buffer::to_vec`] waits for those before it. Each call makes its GPU the current one on
//! the calling thread, and leaves it so. Devices, buffers and tensors are `Send` and `Sync`.
//!
//! A kernel's first launch loads its module. To capture launches in a graph, run each once beforehand;
//! while capturing, neither create, copy nor drop a [`Buffer`], or a tensor of a cudarc slice.

pub(crate) mod argument;
mod back_end;
mod buffer;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(feature = "cuda")]
mod cudarc_slice;
mod device;
#[cfg(any(feature = "cuda", feature = "hip"))]
mod driver;
#[cfg(feature = "emulator")]
mod emu;
#[cfg(feature = "emulator")]
mod emu_checks;
mod error;
#[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
pub(crate) mod exported;
mod flipped;
#[cfg(feature = "hip")]
mod hip;
#[cfg(feature = "hip")]
mod hip_api;
mod launch;
mod ledger;
#[cfg(any(feature = "cuda", feature = "hip"))]
mod loaded;
mod manifest;
mod module;
mod open;
mod pack;
#[cfg(feature = "emulator")]
mod profile;
mod scratch;
mod sim;
mod strict;
mod tensor;
mod turns;

pub use argument::Argument;

pub use buffer::Buffer;
pub use device::Device;
pub use error::Error;
pub use flipped::Flipped;
pub use launch::Grid;
pub use module::{Image, Instance, Kernel, Module};
pub use tensor::{Tensor, TensorMut};
#[cfg(feature = "emulator")]
pub use {
    emu::Emulator,
    tilefold_emulator::{Accesses, Approximation, Bound, Executed, Limit, Profile},
};
