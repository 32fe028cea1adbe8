//! Boxes in which blocks leave small values for one another, with no fence and no counter.
//!
//! Each word of a value travels in one 64-bit atomic, beside a stamp. So a reader that finds the stamp
//! has the word too, and handing on a value takes one trip through memory.
//!
//! A workspace may hold anything. A box has two stamps or more, which random bytes make with a chance of
//! 2^-64, and which are NaNs that no arithmetic gives. The last reader clears them, so only a launch that
//! stops half way leaves one behind.

use super::group::{Group, UNIT};
use crate::arch::memory::Pointer;
use crate::element::{Value, for_each_word, from_words};
use core::marker::PhantomData;

/// The most blocks that [`Boxes::collect`] can combine.
pub const MAX_SENDERS: u32 = 2 * UNIT;

/// Which way a value goes.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Stamp {
    Part = 0xffd5_a3c7,
    Whole = 0xffe9_5c1b,
    /// A scan leaves these behind, so it starts by clearing its boxes.
    Running = 0x7fda_6e35,
}

impl Stamp {
    /// It differs from word to word, so that a run of like numbers cannot pass for a box.
    #[inline]
    fn of_word(self, word: usize) -> u32 {
        self as u32 ^ ((word as u32).wrapping_mul(0x2_9e37) & 0x3f_ffff)
    }
}

/// The `u64`s of a box for an `A`.
pub const fn box_len<A: Value>() -> usize {
    if A::WORDS < 2 { 2 } else { A::WORDS }
}

/// A box for each of the blocks that share a row. The last of them collects, and leaves its own unused.
#[derive(Clone, Copy)]
pub struct Boxes<A> {
    first: Pointer<u64>,
    senders: u32,
    /// The `u64`s from one box to the next.
    spacing: u32,
    value: PhantomData<A>,
}

impl<A: Value> Boxes<A> {
    /// # Safety
    /// A writable buffer of the running kernel at `all` has boxes for `senders` blocks of each row.
    #[inline]
    pub(super) unsafe fn new(all: Pointer<u64>, row: u32, senders: u32) -> Self {
        let first = all.add((row * senders * box_len::<A>() as u32) as usize);
        // SAFETY: the caller's promise.
        unsafe { Self::spaced(first, senders, box_len::<A>()) }
    }

    /// The boxes of one row, which values of other types use too, one after another.
    ///
    /// # Safety
    /// A writable buffer of the running kernel has `spacing` for each at `first`, which is enough for a box.
    #[inline]
    pub(super) unsafe fn spaced(first: Pointer<u64>, senders: u32, spacing: usize) -> Self {
        Boxes { first, senders, spacing: spacing as u32, value: PhantomData }
    }

    /// Whether the block `part` collects. It starts last, so on a full GPU it never keeps out a block
    /// that it waits for.
    #[inline]
    pub fn is_collector(self, part: u32) -> bool {
        part + 1 == self.senders
    }

    #[inline]
    fn word(self, part: u32, word: usize) -> Pointer<u64> {
        self.first.add((part * self.spacing) as usize).add(word)
    }

    #[inline]
    fn fill(self, part: u32, value: A, stamp: impl Fn(usize) -> u32) {
        // SAFETY: the promise to `new`.
        let put = |at: usize, word: u32| unsafe {
            self.word(part, at).atomic_store(u64::from(stamp(at)) << 32 | u64::from(word));
        };
        let mut last = 0;
        for_each_word(value, |at, word| {
            put(at, word);
            last = word;
        });
        if const { A::WORDS < 2 } {
            put(1, last);
        }
    }

    #[inline]
    pub fn post(self, part: u32, value: A, stamp: Stamp) {
        self.fill(part, value, |word| stamp.of_word(word));
    }

    #[inline]
    pub fn clear(self, part: u32) {
        self.fill(part, A::ZEROED, |_| 0);
    }

    #[inline]
    pub fn wait_for(self, part: u32, stamp: Stamp) -> A {
        loop {
            let mut has_come = true;
            let mut get = |at: usize| {
                // SAFETY: the promise to `new`.
                let both = unsafe { self.word(part, at).atomic_load() };
                has_come &= (both >> 32) as u32 == stamp.of_word(at);
                both as u32
            };
            let value = from_words(&mut get);
            if const { A::WORDS < 2 } {
                get(1);
            }
            if has_come {
                return value;
            }
        }
    }

    /// Waits for the other blocks, and combines their values and `own` in a pairwise tree. One whole
    /// unit of the collector calls it. `across` combines the values of its lanes.
    #[inline]
    pub fn collect(
        self,
        own: A,
        nothing: A,
        across: impl Fn(A) -> A,
        merge: impl Fn(A, A) -> A,
    ) -> A {
        let half = |first: u32| {
            let part = first + Group::UNIT.rank();
            let other = if self.is_collector(part) { own } else { nothing };
            across(if part + 1 < self.senders { self.wait_for(part, Stamp::Part) } else { other })
        };
        let lower = half(0);
        if self.senders > UNIT { merge(lower, half(UNIT)) } else { lower }
    }

    /// Calls `reply` with each block whose value this lane has collected.
    #[inline]
    pub fn for_each_collected(self, reply: impl Fn(u32)) {
        let mut part = Group::UNIT.rank();
        while part + 1 < self.senders {
            crate::arch::back_end::keep_rolled();
            reply(part);
            part += UNIT;
        }
    }
}
