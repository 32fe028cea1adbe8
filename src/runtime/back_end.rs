//! What each of CUDA, HIP, the simulator and the emulator provides.

use super::Error;
use super::ledger::Stream;
use super::module::Kernel;
use super::strict::Strictness;
use crate::kernel::MAX_ARGUMENT_BYTES;
use crate::sim::{Region, Statistics};
use crate::targets::{MAX_CLUSTER, Target};
use arrayvec::ArrayVec;
use std::any::Any;

/// What one launch may ask for.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub shared_bytes: usize,
    /// HIP counts a grid in threads, of which each axis has fewer than 2^32.
    pub grid_in_threads: bool,
    /// The most blocks in a cluster: 1 where there are none.
    pub cluster: usize,
}

/// The most blocks of a cluster that CUDA promises.
pub(super) const PORTABLE_CLUSTER: usize = 8;

/// On an NVIDIA GPU of `capability`. Only Hopper and Blackwell's data-centre GPUs are trusted with more
/// than CUDA promises.
pub(super) fn largest_cluster(capability: u32) -> usize {
    match capability {
        ..90 => 1,
        90..110 => MAX_CLUSTER,
        _ => PORTABLE_CLUSTER,
    }
}

impl Limits {
    pub fn of(target: Target) -> Limits {
        Limits {
            shared_bytes: target.max_shared_bytes(),
            grid_in_threads: !target.is_nvidia(),
            cluster: if target.is_nvidia() { largest_cluster(target.generation()) } else { 1 },
        }
    }
}

/// How a device runs the blocks of a launch.
#[derive(Clone, Copy)]
pub(super) struct Hardware {
    /// See `Device::has_whole_gpu`.
    pub has_whole_gpu: bool,
    /// See `Device::resident_blocks`.
    pub resident_blocks: usize,
    /// A launch can stop half way and later ones still run. On a GPU, a fault ends the context.
    pub survives_faults: bool,
}

impl Hardware {
    /// A GPU of that many multiprocessors or compute units. Each has registers for two small blocks.
    #[cfg(any(feature = "cuda", feature = "hip"))]
    pub fn gpu(units: usize) -> Hardware {
        Hardware { has_whole_gpu: false, resident_blocks: 2 * units, survives_faults: false }
    }

    /// The simulator or the emulator.
    pub fn model(resident_blocks: usize) -> Hardware {
        Hardware { has_whole_gpu: true, resident_blocks, survives_faults: true }
    }
}

/// `CU_STREAM_PER_THREAD` and `hipStreamPerThread`: this handle names another stream on each thread.
#[cfg(any(feature = "cuda", feature = "hip"))]
pub(super) const PER_THREAD_STREAM: usize = 2;

/// Each byte of an unwritten buffer on the simulator and the emulator. As a float of any size it is NaN.
pub(super) const POISON: u8 = 0xff;

/// A slot takes at least 4 of the bytes that a kernel's signature was checked for, and a view 8.
const MAX_SLOTS: usize = MAX_ARGUMENT_BYTES / 4;
const MAX_VIEWS: usize = MAX_ARGUMENT_BYTES / 8;

/// What every back end launches with. It has room for any kernel, so it is filled in place, never moved.
#[derive(Default)]
pub(super) struct Packed {
    /// One for each kernel argument. A driver reads as many low bytes as that argument has.
    pub slots: ArrayVec<u64, MAX_SLOTS>,
    pub regions: ArrayVec<Region, MAX_VIEWS>,
    pub shared_bytes: usize,
}

#[cfg(any(feature = "cuda", feature = "hip"))]
impl Packed {
    /// The `kernelParams` of both drivers, which only read through these pointers.
    #[inline]
    pub fn kernel_params(&self) -> ArrayVec<*mut std::ffi::c_void, MAX_SLOTS> {
        const { assert!(cfg!(target_endian = "little"), "a 32-bit slot is the low half of its word") };
        self.slots.iter().map(|slot| std::ptr::from_ref(slot).cast_mut().cast()).collect()
    }
}

/// Addresses are numbers, as in the drivers. Everything is ordered on the back end's one stream.
pub(super) trait BackEnd: Any + Send + Sync {
    fn name(&self) -> &str;

    fn limits(&self) -> Limits;

    fn hardware(&self) -> Hardware;

    /// The target whose code it would run for `kernel`, if it has any.
    fn target_for(&self, kernel: &Kernel) -> Option<Target>;

    /// Whether a launch made now runs once, and never beside another launch of this back end.
    fn runs_in_order(&self) -> Result<bool, Error> {
        Ok(true)
    }

    /// Zeroed memory on a multiple of 16 bytes. `bytes` is not zero.
    fn allocate(&self, bytes: usize) -> Result<usize, Error>;

    /// The same, but it may hold anything.
    fn allocate_uninit(&self, bytes: usize) -> Result<usize, Error> {
        self.allocate(bytes)
    }

    /// # Safety
    /// `allocate(bytes)` or `allocate_uninit(bytes)` gave `address`, and no later call uses it.
    unsafe fn free(&self, address: usize, bytes: usize);

    /// Has finished with `from` when it returns.
    ///
    /// # Safety
    /// That many bytes at `address` are live, and the caller may write them.
    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error>;

    /// Has filled `into` when it returns.
    ///
    /// # Safety
    /// That many bytes at `address` are live, and the caller may read them.
    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error>;

    /// # Safety
    /// `packed` was checked and packed for `kernel` and `grid`, from memory of this back end.
    unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: [usize; 3],
        packed: &Packed,
    ) -> Result<(), Error>;

    fn synchronize(&self) -> Result<(), Error>;

    fn statistics(&self) -> Option<Statistics> {
        None
    }

    /// Only a back end that checks its memory has one.
    fn stream(&self) -> Option<&Stream> {
        None
    }

    /// Only a back end that can warn has one.
    fn strictness(&self) -> Option<&Strictness> {
        None
    }

    #[cfg(feature = "emulator")]
    fn take_profiles(&self) -> Vec<super::Profile> {
        Vec::new()
    }
}
