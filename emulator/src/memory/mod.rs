//! Global, shared and private memory, and where each lies among generic addresses.

mod distributed;
mod global;
mod model;
mod races;
mod scratch;

pub(crate) use distributed::Distributed;
pub use global::{Buffer, Region};
pub(crate) use model::Model;
pub(crate) use races::{Races, Touch};
pub(crate) use scratch::Scratch;

/// A kernel's arguments, and what else a driver tells it.
pub(crate) const ARGUMENTS: u64 = 0x0100_0000_0000;
/// The image's own code and variables.
pub(crate) const IMAGE: u64 = 0x0200_0000_0000;
/// The 4 GiB from here are the block's shared memory.
pub(crate) const SHARED: u64 = 0x1000_0000_0000;
/// The 4 GiB from here are the thread's private memory.
pub(crate) const PRIVATE: u64 = 0x2000_0000_0000;
/// Buffers lie from here on, below the 2^48 that AMD's buffer descriptors can hold.
pub(crate) const BUFFERS: u64 = 0x4000_0000_0000;

/// An address in a cluster's shared memory has a block's rank plus one above these bits. With zero
/// there, it is in the thread's own block.
pub(crate) const RANK_SHIFT: u32 = 24;

/// The most bytes that a lane moves at once.
pub(crate) const WIDEST: usize = 64;

/// The rank that an address in a cluster's shared memory names, if any, and the offset in that block.
pub(crate) fn split_rank(address: u64) -> (Option<u32>, u64) {
    ((address as u32 >> RANK_SHIFT).checked_sub(1), address % (1 << RANK_SHIFT))
}
