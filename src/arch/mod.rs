//! Where a thread is, and the hardware's primitives.
//!
//! On a GPU each of these is an instruction or a constant. On the host they call the simulator, and
//! panic if no kernel is running.

mod amd;
#[cfg_attr(tilefold_device, path = "device.rs")]
#[cfg_attr(not(tilefold_device), path = "host.rs")]
pub(crate) mod back_end;
pub(crate) mod cluster;
pub(crate) mod lanes;
pub(crate) mod memory;
mod nvidia;
mod vote;

pub use lanes::{Shuffled, shuffle, shuffle_down, shuffle_up, shuffle_xor};
pub use vote::{LaneSet, ballot, lane_id, match_all, match_any, warp_all, warp_any};

pub(crate) use back_end::mark;

use crate::targets::Target;

/// This thread's number in its block.
#[inline]
pub fn thread_id() -> usize {
    back_end::thread_id() as usize
}

/// The number of threads in a block. It is a constant in the emitted code.
#[inline]
pub fn block_threads() -> usize {
    back_end::block_threads() as usize
}

/// This block's place along the x axis of the grid.
#[inline]
pub fn block_id() -> usize {
    block_index()[0]
}

/// This block's x, y and z in the grid.
#[inline]
pub fn block_index() -> [usize; 3] {
    back_end::block_index()
}

/// The number of blocks along x, y and z.
#[inline]
pub fn grid_size() -> [usize; 3] {
    back_end::grid_size()
}

/// The architecture that this code runs on. It is a constant in the emitted code, so a branch on it
/// costs nothing.
#[inline]
pub fn target() -> Target {
    back_end::target()
}

/// The indices below `len` that are this thread's when the block shares them out in turn.
///
/// Barrier placement knows that no two threads get the same index, so a loop over this may write
/// to shared memory.
#[inline]
pub fn block_stride(len: usize) -> impl Iterator<Item = usize> {
    let mut next = thread_id();
    core::iter::from_fn(move || {
        let index = next;
        next = next.wrapping_add(block_threads());
        (index < len).then_some(index)
    })
}

/// Waits until every thread of the block is here, and makes their earlier writes visible.
///
/// Barriers for shared memory are placed for you. Write one where threads of a block talk through
/// global memory, or through the unchecked accesses of [`Shared`](crate::tile::Shared).
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn barrier() {
    mark();
    synchronize();
}

/// Orders this thread's accesses to global memory for the whole GPU: an acquire and release fence.
///
/// To hand data to another block, write it, call this, and then change a flag with an atomic. A
/// thread that sees the flag with an atomic, and then calls this, reads the data with plain loads. A
/// [`barrier`] before the writer's fence, or after the reader's, extends that to their whole blocks.
///
/// It waits for no other thread, and does not replace a barrier for shared memory.
#[inline]
pub fn fence() {
    back_end::fence();
}

/// [`barrier`], at the line that was last marked.
#[inline]
pub(crate) fn synchronize() {
    back_end::barrier();
    back_end::set_dirty_buffers(0);
}

/// Refuses a block of any other size: in the device build, or with a report from the simulator.
#[inline]
pub(crate) fn require_threads(threads: usize) {
    if block_threads() != threads {
        back_end::wrong_block_size(threads as u32);
    }
}

/// Stops the kernel unless `index < len`: with a trap, or with a report from the simulator.
#[inline]
pub(crate) fn check_index(index: usize, len: usize) {
    if index >= len {
        back_end::out_of_bounds(index, len);
    }
}
