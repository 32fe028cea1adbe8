//! Kernels written as users write them. Each test runs on every simulated target, on the emulator
//! from its images, and on a GPU where there is one.

mod all_reduce;
mod arithmetic;
mod assembly;
mod atomics;
mod barriers;
mod blocked;
mod cases;
mod checker;
mod clusters;
mod distributions;
#[cfg(all(feature = "nvptx", feature = "amdgpu"))]
mod emitted;
mod exits;
mod functions;
mod global;
mod launch;
mod lowering;
mod math;
mod meta;
mod operators;
mod ops;
#[cfg(feature = "emulator")]
mod profile;
mod quantize;
mod reproducible;
mod scalars;
mod scans;
mod shapes;
mod shared;
mod sorts;
mod source;
mod support;
mod tiles;
mod traps;
mod unaligned;
mod uniform;
mod views;
mod votes;
