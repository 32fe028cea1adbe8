//! Radix selection by weight.
//!
//! Think of some keys in order, each as long as its weight. This finds the key that covers a given point
//! of that line. With weights of one, point `k - 1` gives the k-th key. With masses it gives the end of a
//! nucleus, or a draw.
//!
//! A round sums the weights in [`BINS`] equal parts of the span that is left, and keeps the part with the
//! point.

use super::block::{Block, THREADS, thread};
use super::keys::{Span, Unsigned};
use super::memory::{BINS, Memory, add_to};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Element, from_words};
use crate::meta::{S, unroll};
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// The bins of a thread, which are one vector.
const EACH: usize = 4;
const _: () = assert!(EACH as u32 * THREADS == BINS);

/// Sums of `W`, all zero between two rounds. The whole block calls each method together.
#[derive(Clone, Copy)]
pub(super) struct Histogram<W> {
    words: [Pointer<u32>; 2],
    sums: PhantomData<W>,
}

/// The bins of one round.
#[derive(Clone, Copy)]
pub(super) struct Round<K, W> {
    pub span: Span<K>,
    shift: u32,
    histogram: Histogram<W>,
}

impl<K: Unsigned, W: Unsigned> Round<K, W> {
    #[inline]
    fn bin(self, key: K) -> usize {
        ((key - self.span.first) >> self.shift).cast::<u32>() as usize
    }

    /// # Safety
    /// The span has `key`.
    #[inline]
    pub unsafe fn add(self, key: K, weight: u32) {
        let (bin, [low, high]) = (self.bin(key), self.histogram.words);
        // SAFETY: the shift leaves fewer than `BINS`.
        unsafe {
            let before = add_to(low.add(bin), weight);
            // NVIDIA's addition of 64 bits to shared memory is a loop, and carries are few.
            if W::WORDS == 2 && before.overflowing_add(weight).1 {
                add_to(high.add(bin), 1);
            }
        }
    }
}

impl<K: Unsigned> Round<K, u64> {
    /// [`add`](Self::add), for a weight of any size.
    ///
    /// # Safety
    /// The span has `key`.
    #[inline]
    pub unsafe fn add_wide(self, key: K, weight: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            self.add(key, weight as u32);
            if weight >> 32 != 0 {
                add_to(self.histogram.words[1].add(self.bin(key)), (weight >> 32) as u32);
            }
        }
    }
}

/// Where a selection has ended.
#[derive(Clone, Copy)]
pub(super) struct Found<K, W> {
    /// The last key of the bin with the point. That is the only one, unless the selection stopped early.
    pub key: K,
    /// The weight before that bin, in it, and of the whole span.
    pub before: W,
    pub weight: W,
    pub total: W,
}

impl<W: Unsigned> Histogram<W> {
    /// A barrier must follow.
    #[inline]
    pub fn cleared<K: Unsigned>(memory: Memory<K, W>) -> Self {
        let histogram = Histogram { words: [memory.bins(0), memory.bins(1)], sums: PhantomData };
        histogram.clear();
        histogram
    }

    #[inline]
    fn own(self, word: usize) -> Pointer<u32> {
        self.words[word].add(EACH * thread() as usize)
    }

    #[inline]
    fn clear(self) {
        // SAFETY: they are this thread's bins.
        let _: W = from_words(|word| unsafe {
            self.own(word).write_run(EACH, Chunk::default());
            0
        });
    }

    /// This thread's bins, which it leaves clear.
    #[inline]
    fn take(self) -> [W; EACH] {
        // SAFETY: they are this thread's bins.
        let read = |word: usize| unsafe { self.own(word).read_run(EACH) };
        let (words, mut bins) = ([read(0), read(W::WORDS - 1)], [W::ZERO; EACH]);
        unroll::<S<EACH>>(|bin| bins[bin] = from_words(|word| words[word].0[bin]));
        self.clear();
        bins
    }

    /// Hands a weight to the thread `to`. After a barrier, [`received`](Self::received) has it.
    #[inline]
    pub fn send(self, to: u32, weight: u32) {
        let round = Round { span: Span { first: 0, last: BINS - 1 }, shift: 0, histogram: self };
        // SAFETY: it is one of the bins. Neighbouring lanes take different ones, and so queue less.
        unsafe { round.add(to % THREADS * EACH as u32 + thread() % EACH as u32, weight) };
    }

    /// The sum of the weights that were sent to this thread.
    #[inline]
    pub fn received(self) -> W {
        let bins = self.take();
        (bins[0] + bins[1]) + (bins[2] + bins[3])
    }

    /// Finds the key at the point that `point_of` makes of the total weight, if that is more than the point.
    ///
    /// In each round, `fill` adds every key of the round's span once. It stops early at a bin that ends
    /// within a weight of `enough`.
    #[inline]
    pub fn select<K: Unsigned>(
        self,
        block: &mut Block,
        mut span: Span<K>,
        (point_of, enough): (impl Fn(W) -> W, W),
        mut fill: impl FnMut(Round<K, W>),
    ) -> Option<Found<K, W>> {
        let (mut passed, mut total) = (W::ZERO, W::ZERO);
        loop {
            back_end::keep_rolled();
            let shift = (span.last - span.first).width().saturating_sub(BINS.ilog2());
            fill(Round { span, shift, histogram: self });
            arch::synchronize();
            let bins = self.take();
            let own = (bins[0] + bins[1]) + (bins[2] + bins[3]);
            let [before, sum] = block.sums(own);
            // The first round has all of it.
            total = total.max(sum);
            let point = point_of(total);
            if point >= total {
                return None;
            }
            let start = passed + before;
            let holder = (point.minus(start) < own).then(|| {
                let mut at = (EACH as u32 * thread(), start, bins[0]);
                unroll::<S<{ EACH - 1 }>>(|bin| {
                    let next = (at.0 + 1, at.1 + at.2, bins[bin + 1]);
                    at = if next.1 <= point { next } else { at };
                });
                at
            });
            let (bin, before, weight) = block.announce(holder);
            let first = span.first + (bin.cast::<K>() << shift);
            let last = first + (span.last - first).min((K::ONE << shift) - K::ONE);
            if shift == 0 || before + weight <= enough {
                return Some(Found { key: last, before, weight, total });
            }
            (span, passed) = (Span { first, last }, before);
        }
    }
}
