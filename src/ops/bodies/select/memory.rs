//! How a block's shared memory is divided.

use super::keys::{Entry, Unsigned};
use crate::arch::memory::Pointer;
use crate::element::Value;
use crate::meta::Extents;
use crate::targets::instruction::AtomicOp;
use core::marker::PhantomData;

/// The most candidates in the list, and so the greatest k of top-k.
pub const MOST_LISTED: u32 = 2048;

/// Up to this many candidates, each is compared with all others. That takes no rounds.
pub(super) const FEW: u32 = 128;

/// The most groups that are read again one by one. Beyond that the whole row is.
pub(super) const MOST_GROUPS: u32 = 2048;

/// The bins of a histogram.
pub(super) const BINS: u32 = 1024;

/// The bytes that threads hand one another at a barrier.
pub(super) const NOTE_BYTES: u32 = 64;

const TICKETS: u32 = 2 * NOTE_BYTES;
const WEIGHED: u32 = TICKETS + 16;
const GROUPS: u32 = WEIGHED + 8 * FEW;
const HISTOGRAM: u32 = GROUPS + 2 * MOST_GROUPS;

/// Where the list starts, after a histogram whose sums have `weight_bytes`.
const fn list(weight_bytes: usize) -> usize {
    HISTOGRAM as usize + BINS as usize * weight_bytes
}

/// The words that top-k of `T` takes.
pub struct TopKMemory<T>(PhantomData<T>);

impl<T: Value> Extents for TopKMemory<T> {
    const DIMS: &'static [usize] = &[list(u32::BYTES) / 4 + MOST_LISTED as usize * (T::WORDS + 1)];
}

/// The words that sampling takes.
pub struct SampleMemory;

impl Extents for SampleMemory {
    const DIMS: &'static [usize] = &[list(u64::BYTES) / 4 + MOST_LISTED as usize * 2];
}

/// The words that sampling from a shard takes. It has no list.
pub struct ShardMemory;

impl Extents for ShardMemory {
    const DIMS: &'static [usize] = &[list(u64::BYTES) / 4];
}

/// The same bytes as another type.
#[inline]
pub(super) fn recast<A: Value, B: Value>(pointer: Pointer<A>) -> Pointer<B> {
    Pointer::new(pointer.space, pointer.address)
}

/// Adds to a word of shared memory, and gives what it was.
///
/// # Safety
/// It is in the block's memory.
#[inline]
pub(super) unsafe fn add_to(word: Pointer<u32>, amount: u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { word.atomic(AtomicOp::Add, amount) }
}

/// The parts of that memory, for keys of `K` and weights of `W`.
#[derive(Clone, Copy)]
pub(super) struct Memory<K, W> {
    first: Pointer<u32>,
    types: PhantomData<(K, W)>,
}

impl<K: Unsigned, W: Unsigned> Memory<K, W> {
    /// # Safety
    /// The block has enough words at `first`, and uses them for nothing else.
    #[inline]
    pub unsafe fn new(first: Pointer<u32>) -> Self {
        Memory { first, types: PhantomData }
    }

    /// Two notes, which are used in turn.
    #[inline]
    pub fn notes(self) -> Pointer<u32> {
        self.first
    }

    /// A counter that gives out places in the two lists.
    #[inline]
    pub fn tickets(self) -> Pointer<u32> {
        self.first.add_bytes(TICKETS)
    }

    /// Room for a key and a weight of each of [`FEW`] candidates.
    #[inline]
    pub fn weighed(self) -> Pointer<(u32, u32)> {
        recast(self.first.add_bytes(WEIGHED))
    }

    #[inline]
    pub fn groups(self) -> Pointer<u16> {
        recast(self.first.add_bytes(GROUPS))
    }

    /// The low or the high words of the bins.
    #[inline]
    pub fn bins(self, word: usize) -> Pointer<u32> {
        self.first.add_bytes(HISTOGRAM).add(word * BINS as usize)
    }

    #[inline]
    pub fn list(self) -> Pointer<Entry<K>> {
        recast(self.first.add_bytes(list(W::BYTES) as u32))
    }
}
