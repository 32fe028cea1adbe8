//! A shared library that stands in for libcuda and libamdhip64, with the emulator as its one GPU.
//!
//! Build it with `cargo build --features emulator --example emulated_driver`, and link to it under the
//! names `libcuda.so.1` and `libamdhip64.so.7` in a directory on `LD_LIBRARY_PATH`. As
//! `libnccl.so` it also connects ranks that are threads.
//!
//! | variable | meaning |
//! |---|---|
//! | `MOCK_GPU` | the GPU's architecture, such as `sm_89` or `gfx1151`. The other vendor's driver finds none |
//! | `MOCK_ROCM` | ROCm's major version, by default 7. Before that it loads no generic code object |
//! | `TILEFOLD_TOOLS` | the prefix of `llvm-objdump`, if it is not the build's |
//!
//! Its addresses are the emulator's, so the host cannot read them. Work runs when it is submitted, or
//! when its graph is launched. As on a GPU, a fault is an error of every later wait and copy, and new
//! memory is not zero. `mock_launches`, `mock_copies`, `mock_waits` and `mock_allocations` count what it
//! has been asked for. A copy is a wait too.

/// Defines functions of a driver. Each body gives an [`Outcome`](gpu::Outcome).
macro_rules! exports {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            // SAFETY: the caller keeps the rules of the vendor's API, so its pointers are valid.
            let outcome: $crate::gpu::Outcome = (|| unsafe { $body })();
            outcome.map_or_else(|failure| failure as u32, |()| 0)
        }
    )*};
}

mod cuda;
mod gpu;
mod hip;
mod nccl;
mod pointers;

#[unsafe(no_mangle)]
extern "C" fn mock_launches() -> u64 {
    gpu::gpu().launches
}

#[unsafe(no_mangle)]
extern "C" fn mock_copies() -> u64 {
    gpu::gpu().copies
}

#[unsafe(no_mangle)]
extern "C" fn mock_waits() -> u64 {
    gpu::gpu().waits
}

#[unsafe(no_mangle)]
extern "C" fn mock_allocations() -> u64 {
    gpu::gpu().allocations
}
