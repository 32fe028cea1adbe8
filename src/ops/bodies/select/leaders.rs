//! The best key of each group of a row, in the registers of one block.

use super::super::vector::{self, Places, width};
use super::block::{Block, THREADS, thread};
use super::keys::{Span, Unsigned};
use super::radix::Histogram;
use super::row::vector_or;
use crate::arch::back_end;
use crate::arch::memory::{Pointer, unpack};
use crate::element::{Element, for_each_word};
use crate::meta::{S, unroll};
use crate::targets::instruction::Chunk;

/// The vectors of keys that a thread can hold.
const SLOTS: usize = 8;

/// The most groups in a row, with keys of `words`.
pub(super) const fn most_groups(words: usize) -> usize {
    SLOTS * 4 / words * THREADS as usize
}

/// The whole block calls each method together.
pub(super) struct Leaders<K> {
    vectors: [Chunk; SLOTS],
    pub groups: u32,
    /// The key of a group that has nothing to offer. No key is higher.
    pub absent: K,
}

impl<K: Unsigned> Leaders<K> {
    const WIDTH: u32 = width::<K>() as u32;

    /// A block that is alone keeps its `own`, and reads nothing.
    ///
    /// # Safety
    /// Or else a key for each group can be read at `keys`, on a multiple of 16 bytes.
    #[inline]
    pub unsafe fn read(keys: Pointer<K>, groups: u32, own: K, absent: K) -> Self {
        let (mut vectors, first) = ([Chunk::default(); SLOTS], thread() * Self::WIDTH);
        unroll::<S<SLOTS>>(|slot| {
            let skipped = slot as u32 * THREADS * Self::WIDTH;
            let from = keys.add(first as usize).add(skipped as usize);
            let exists = (groups > THREADS) & (first + skipped < groups);
            // SAFETY: the caller's promise.
            vectors[slot] = vector_or(absent, exists, || unsafe { vector::read(from, true) });
        });
        for_each_word(own, |at, word| {
            vectors[0].0[at] = if groups == THREADS { word } else { vectors[0].0[at] };
        });
        Leaders { vectors, groups, absent }
    }

    /// Calls `body` with each of this thread's keys, and its group. That of an absent one may not exist.
    #[inline]
    pub fn for_each(&self, mut body: impl FnMut(K, u32)) {
        let first = thread() * if self.groups == THREADS { 1 } else { Self::WIDTH };
        unroll::<S<SLOTS>>(|slot| {
            let skipped = slot as u32 * THREADS * Self::WIDTH;
            if skipped < self.groups {
                unroll::<Places<K>>(|place| {
                    body(unpack(self.vectors[slot], place), first + skipped + place as u32);
                });
                back_end::end_branch();
            }
        });
    }

    #[inline]
    fn for_each_or(&self, only: Option<K>, mut body: impl FnMut(K)) {
        match only {
            Some(key) => body(key),
            None => self.for_each(|key, _| body(key)),
        }
    }

    /// The best key, and the best of this thread's.
    #[inline]
    pub fn best(&self, block: &mut Block) -> [K; 2] {
        let mut own = self.absent;
        self.for_each(|key, _| own = own.min(key));
        [block.least(own), own]
    }

    /// A key that `count` elements of the row are no worse than, or else the last of `span`. That starts at
    /// the best key. `own` is this thread's best.
    #[inline]
    pub fn bound<W: Unsigned>(
        &self,
        (block, histogram): (&mut Block, Histogram<W>),
        span: Span<K>,
        own: K,
        count: u32,
    ) -> K {
        // For a small count, the best of each thread alone gives nearly as tight a bound.
        let (is_small, limit) = (count <= THREADS / 4, span.last.min(self.absent - K::ONE));
        let (only, mut worst) = (is_small.then_some(own), span.first);
        self.for_each_or(only, |key| worst = if key <= limit { worst.max(key) } else { worst });
        let present = Span { last: block.greatest(worst), ..span };
        if present.first > limit {
            return span.last;
        }
        let goal = (|_| (count - 1).cast(), (count + count / 4 + 8).cast());
        let found = histogram.select(block, present, goal, |round| {
            self.for_each_or(only, |key| {
                if round.span.has(key) {
                    // SAFETY: it has.
                    unsafe { round.add(key, 1) };
                }
            });
        });
        found.map_or(span.last, |found| found.key)
    }
}
