//! The primitives on a GPU, as calls of `tilefold_` functions that Rust only declares.
//!
//! The macro's device build supplies them. Most are in its shim, which is LLVM text: `tilefold_barrier`
//! is the vendor's barrier there. A call whose answer differs from kernel to kernel, such as one for an
//! argument, is replaced by that answer once it has been inlined into its kernel.

pub(crate) use crate::targets::current as target;
use crate::targets::instruction::{AtomicOp, Chunk, LaneOp, Members, Space};

unsafe extern "C" {
    #[link_name = "tilefold_thread_id"]
    pub(crate) safe fn thread_id() -> u32;
    #[link_name = "tilefold_constant_threads"]
    pub(crate) safe fn block_threads() -> u32;
    #[link_name = "tilefold_barrier"]
    pub(crate) safe fn barrier();
    /// A barrier among the lanes of a whole warp. A shuffle makes them meet, but orders no memory.
    #[link_name = "tilefold_order_lanes"]
    pub(crate) safe fn order_lanes();
    #[link_name = "tilefold_fence"]
    pub(crate) safe fn fence();
    #[link_name = "tilefold_shared_base"]
    pub(crate) safe fn shared_base() -> *mut u8;
    #[link_name = "tilefold_dirty_buffers"]
    pub(crate) safe fn dirty_buffers() -> u32;
    #[link_name = "tilefold_set_dirty_buffers"]
    pub(crate) safe fn set_dirty_buffers(bits: u32);
    #[link_name = "tilefold_argument_word"]
    pub(crate) safe fn argument_word(slot: u32) -> u32;
    #[link_name = "tilefold_argument_size"]
    pub(crate) safe fn argument_size(slot: u32) -> usize;
    /// The same number. Unless it is a constant, nothing that is computed from it leaves a loop.
    #[link_name = "tilefold_afresh"]
    pub(crate) safe fn afresh(number: usize) -> usize;
    /// Last in a branch, it keeps LLVM from moving the branch's last accesses into code that it
    /// shares with the other branch, which takes more instructions than it saves.
    #[link_name = "tilefold_end_branch"]
    pub(crate) safe fn end_branch();
    /// First in a loop's body, it keeps the compilers from unrolling that loop.
    #[link_name = "tilefold_keep_rolled"]
    pub(crate) safe fn keep_rolled();
    /// Says that the calling function is a kernel.
    #[link_name = "tilefold_kernel"]
    pub(crate) safe fn declare_kernel(threads: u32);
    /// Says that the calling kernel runs in clusters of so many blocks.
    #[link_name = "tilefold_cluster"]
    pub(crate) safe fn declare_cluster(blocks: u32);
    /// Waits for the cluster's threads, and orders no memory.
    #[link_name = "tilefold_await_cluster"]
    pub(crate) safe fn await_cluster();
    #[link_name = "tilefold_cluster_barrier"]
    pub(crate) safe fn cluster_barrier();
    #[link_name = "tilefold_cluster_address"]
    pub(crate) safe fn cluster_address(own: *mut u8, rank: u32) -> *mut u8;
    /// Defined nowhere: a call that survives optimisation becomes a compile error.
    #[link_name = "tilefold_wrong_block_size"]
    pub(crate) safe fn wrong_block_size(needed: u32);

    /// Like `wrong_block_size`, these two are compile errors.
    safe fn tilefold_unknown_instruction() -> !;
    safe fn tilefold_unknown_width(bytes: u32) -> !;

    safe fn tilefold_argument_input(slot: u32) -> *mut u8;
    safe fn tilefold_argument_pointer(slot: u32) -> *mut u8;

    safe fn tilefold_block_index(axis: u32) -> u32;
    safe fn tilefold_grid_size(axis: u32) -> u32;

    fn tilefold_copy_8(into: *mut u8, from: *const u8);
    fn tilefold_copy_16(into: *mut u8, from: *const u8);
    fn tilefold_copy_unaligned(into: *mut u8, from: *const u8);
    fn tilefold_atomic_32(op: u32, address: *mut u8, operand: u32, expected: u32) -> u32;
    fn tilefold_atomic_64(op: u32, address: *mut u8, operand: u64, expected: u64) -> u64;
    fn tilefold_shared_atomic_32(op: u32, address: *mut u8, operand: u32, expected: u32) -> u32;
    fn tilefold_shared_atomic_64(op: u32, address: *mut u8, operand: u64, expected: u64) -> u64;
}

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    safe fn tilefold_shfl_bfly(members: u32, word: u32, mask: u32) -> u32;
    safe fn tilefold_shfl_idx(members: u32, word: u32, lane: u32) -> u32;
    safe fn tilefold_shfl_up(members: u32, word: u32, distance: u32) -> u32;
    safe fn tilefold_shfl_down(members: u32, word: u32, distance: u32) -> u32;
    safe fn tilefold_vote_ballot(members: u32, word: u32) -> u32;
    safe fn tilefold_vote_any(members: u32, word: u32) -> u32;
    safe fn tilefold_match_any(members: u32, word: u32) -> u32;
    safe fn tilefold_match_all(members: u32, word: u32) -> u32;
    safe fn tilefold_active_mask() -> u32;
    safe fn tilefold_redux(members: u32, word: u32, operation: u32) -> u32;
}

#[cfg(target_arch = "amdgpu")]
unsafe extern "C" {
    safe fn tilefold_dpp(word: u32, control: u32) -> u32;
    safe fn tilefold_permlanex16(word: u32) -> u32;
    safe fn tilefold_permlane16_swap(word: u32) -> u32;
    safe fn tilefold_permlane32_swap(word: u32) -> u32;
    safe fn tilefold_swizzle(word: u32, offset: u32) -> u32;
    safe fn tilefold_bpermute(word: u32, address: u32) -> u32;
    safe fn tilefold_readlane(word: u32, lane: u32) -> u32;
    safe fn tilefold_ballot(word: u32) -> u64;
}

/// Only the simulator needs source lines.
#[inline]
pub(crate) fn mark() {}

#[inline]
pub(crate) fn block_index() -> [usize; 3] {
    let along = |axis| tilefold_block_index(axis) as usize;
    [along(0), along(1), along(2)]
}

#[inline]
pub(crate) fn grid_size() -> [usize; 3] {
    let along = |axis| tilefold_grid_size(axis) as usize;
    [along(0), along(1), along(2)]
}

/// An exclusive reader's memory does not change during the kernel, which lets NVIDIA use `ld.nc`.
#[inline]
pub(crate) fn argument_pointer(slot: u32, exclusive_reader: bool) -> *mut u8 {
    if exclusive_reader { tilefold_argument_input(slot) } else { tilefold_argument_pointer(slot) }
}

#[inline]
#[cfg(target_arch = "nvptx64")]
pub(crate) fn lane_op(op: LaneOp, word: u32, members: Members) -> Option<u32> {
    Some(match op {
        LaneOp::ShflBfly(mask) => tilefold_shfl_bfly(members.named as u32, word, mask),
        LaneOp::ShflIdx(lane) => tilefold_shfl_idx(members.named as u32, word, lane),
        LaneOp::ShflUp(distance) => tilefold_shfl_up(members.named as u32, word, distance),
        LaneOp::ShflDown(distance) => tilefold_shfl_down(members.named as u32, word, distance),
        LaneOp::VoteBallot => tilefold_vote_ballot(members.named as u32, word),
        LaneOp::VoteAny => tilefold_vote_any(members.named as u32, word),
        LaneOp::MatchAny => tilefold_match_any(members.named as u32, word),
        LaneOp::MatchAll => tilefold_match_all(members.named as u32, word),
        LaneOp::Redux(operation) => tilefold_redux(members.named as u32, word, operation as u32),
        _ => tilefold_unknown_instruction(),
    })
}

#[inline]
#[cfg(target_arch = "amdgpu")]
pub(crate) fn lane_op(op: LaneOp, word: u32, _members: Members) -> Option<u32> {
    Some(match op {
        LaneOp::Dpp(control) => tilefold_dpp(word, control),
        LaneOp::PermlaneX16 => tilefold_permlanex16(word),
        LaneOp::Permlane16Swap => tilefold_permlane16_swap(word),
        LaneOp::Permlane32Swap => tilefold_permlane32_swap(word),
        LaneOp::Swizzle(offset) => tilefold_swizzle(word, offset),
        LaneOp::Bpermute(address) => tilefold_bpermute(word, address),
        LaneOp::Readlane(lane) => tilefold_readlane(word, lane),
        LaneOp::Ballot => {
            (tilefold_ballot(word) >> (thread_id() & (target().lanes() as u32 - 32))) as u32
        }
        _ => tilefold_unknown_instruction(),
    })
}

/// Whether all 32 lanes of an NVIDIA warp run this together. Only the simulator needs `Purpose`.
#[inline]
pub(crate) fn whole_warp_is_here<Purpose>() -> bool {
    #[cfg(target_arch = "nvptx64")]
    return tilefold_active_mask() == u32::MAX;
    #[cfg(target_arch = "amdgpu")]
    tilefold_unknown_instruction()
}

/// LLVM finds the address space from where the pointer came from. The shim's copies are one vector
/// access, which Rust has no stable way to say.
#[inline]
pub(crate) unsafe fn read(_space: Space, address: *mut u8, bytes: usize) -> Chunk {
    let mut chunk = Chunk::default();
    // SAFETY: the caller vouches for `bytes` aligned bytes at `address`.
    unsafe {
        match bytes {
            1 => chunk.0[0] = address.read().into(),
            2 => chunk.0[0] = address.cast::<u16>().read().into(),
            4 => chunk.0[0] = address.cast::<u32>().read(),
            8 => tilefold_copy_8((&raw mut chunk).cast(), address),
            16 => tilefold_copy_16((&raw mut chunk).cast(), address),
            _ => tilefold_unknown_width(bytes as u32),
        }
    }
    chunk
}

#[inline]
pub(crate) unsafe fn write(_space: Space, address: *mut u8, bytes: usize, chunk: Chunk) {
    // SAFETY: the caller vouches for `bytes` aligned, writable bytes at `address`.
    unsafe {
        match bytes {
            1 => address.write(chunk.0[0] as u8),
            2 => address.cast::<u16>().write(chunk.0[0] as u16),
            4 => address.cast::<u32>().write(chunk.0[0]),
            8 => tilefold_copy_8(address, (&raw const chunk).cast()),
            16 => tilefold_copy_16(address, (&raw const chunk).cast()),
            _ => tilefold_unknown_width(bytes as u32),
        }
    }
}

#[inline]
pub(crate) unsafe fn read_unaligned(address: *mut u8) -> Chunk {
    let mut chunk = Chunk::default();
    // SAFETY: the caller vouches for 16 bytes at `address`.
    unsafe { tilefold_copy_unaligned((&raw mut chunk).cast(), address) };
    chunk
}

#[inline]
pub(crate) unsafe fn write_unaligned(address: *mut u8, chunk: Chunk) {
    // SAFETY: the caller vouches for 16 writable bytes at `address`.
    unsafe { tilefold_copy_unaligned(address, (&raw const chunk).cast()) }
}

#[inline]
pub(crate) unsafe fn atomic(
    op: AtomicOp,
    space: Space,
    address: *mut u8,
    bytes: usize,
    [operand, expected]: [u64; 2],
) -> u64 {
    let (op, narrow) = (op as u32, [operand as u32, expected as u32]);
    // SAFETY: as for `write`.
    unsafe {
        match (space, bytes) {
            (Space::Global, 4) => tilefold_atomic_32(op, address, narrow[0], narrow[1]).into(),
            (Space::Global, 8) => tilefold_atomic_64(op, address, operand, expected),
            (Space::Shared, 4) => {
                tilefold_shared_atomic_32(op, address, narrow[0], narrow[1]).into()
            }
            (Space::Shared, 8) => tilefold_shared_atomic_64(op, address, operand, expected),
            _ => tilefold_unknown_width(bytes as u32),
        }
    }
}

/// A panic is a trap on a GPU.
#[inline]
pub(crate) fn out_of_bounds(_index: usize, _len: usize) -> ! {
    panic!()
}

/// `lane_op` never reports one here.
#[inline]
pub(crate) fn absent_lane() -> ! {
    panic!()
}
