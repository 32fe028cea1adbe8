//! The primitives on the host, where the simulator provides them.

use crate::sim::{Fault, thread};
use crate::targets::instruction::{AtomicOp, Chunk, Space};

pub(crate) use thread::{
    barrier, block_index, block_threads, cluster_barrier, dirty_buffers, fence, grid_size, lane_op,
    mark, order_lanes, set_dirty_buffers, target, thread_id,
};

#[inline]
pub(crate) fn end_branch() {}

#[inline]
pub(crate) fn keep_rolled() {}

#[inline]
pub(crate) fn afresh(number: usize) -> usize {
    number
}

/// Shared addresses are offsets here.
#[inline]
pub(crate) fn shared_base() -> *mut u8 {
    std::ptr::null_mut()
}

#[inline]
pub(crate) fn cluster_address(own: *mut u8, rank: u32) -> *mut u8 {
    own.map_addr(|offset| thread::cluster_address(offset, rank))
}

/// Nothing comes before it that a barrier could order.
#[inline]
pub(crate) fn await_cluster() {
    cluster_barrier();
}

#[inline]
pub(crate) fn argument_word(slot: u32) -> u32 {
    thread::argument(slot) as u32
}

#[inline]
pub(crate) fn argument_size(slot: u32) -> usize {
    thread::argument(slot) as usize
}

#[inline]
pub(crate) fn argument_pointer(slot: u32, _exclusive_reader: bool) -> *mut u8 {
    std::ptr::without_provenance_mut(argument_size(slot))
}

#[inline]
pub(crate) unsafe fn read(space: Space, address: *mut u8, bytes: usize) -> Chunk {
    thread::read(space, address.addr(), bytes)
}

#[inline]
pub(crate) unsafe fn write(space: Space, address: *mut u8, bytes: usize, chunk: Chunk) {
    thread::write(space, address.addr(), bytes, chunk);
}

#[inline]
pub(crate) unsafe fn read_unaligned(address: *mut u8) -> Chunk {
    thread::read(Space::Global, address.addr(), 16)
}

#[inline]
pub(crate) unsafe fn write_unaligned(address: *mut u8, chunk: Chunk) {
    thread::write(Space::Global, address.addr(), 16, chunk);
}

/// Lanes meet here only if they have the same `Purpose`, as on a GPU only if they run the same code.
#[inline]
pub(crate) fn whole_warp_is_here<Purpose>() -> bool {
    thread::roll_call(std::any::type_name::<Purpose>())
}

#[inline]
pub(crate) unsafe fn atomic(
    op: AtomicOp,
    space: Space,
    address: *mut u8,
    bytes: usize,
    operands: [u64; 2],
) -> u64 {
    match space {
        Space::Global => thread::atomic(op, address.addr(), bytes, operands),
        Space::Shared => thread::shared_atomic(op, address.addr(), bytes, operands),
    }
}

#[cold]
pub(crate) fn out_of_bounds(index: usize, len: usize) -> ! {
    thread::fail(Fault::OutOfBounds, format!("uses index {index} where the length is {len}"))
}

#[cold]
pub(crate) fn wrong_block_size(needed: u32) {
    let action =
        format!("uses a distribution of {needed} threads in a block of {}", block_threads());
    thread::fail(Fault::BlockSize, action)
}

#[cold]
pub(crate) fn absent_lane() -> ! {
    thread::fail(Fault::AbsentLane, "uses the value".into())
}

/// The simulator gets the block size from the launch.
#[inline]
pub(crate) fn declare_kernel(_threads: u32) {}

/// And the size of a cluster.
#[inline]
pub(crate) fn declare_cluster(_blocks: u32) {}
