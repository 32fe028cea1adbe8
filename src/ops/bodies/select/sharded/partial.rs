//! What a rank says of a row in each round, as words of 64 bits. docs/distributed.md has the layout.

use super::super::block::{THREADS, UNITS, thread};
use super::super::keys::{Entry, Span, Unsigned};
use super::super::memory::recast;
use super::ShardPlan;
use crate::arch::back_end;
use crate::arch::memory::Pointer;
use crate::ops::bodies::group::UNIT;

/// The kinds of round, in their order.
pub(super) const OPENING: u32 = 1;
pub(super) const COUNTS: u32 = 2;
pub(super) const MASSES: u32 = 3;
pub(super) const TOKEN: u32 = 4;

/// The bits of a key that one round of bins settles. Each thread has a bin.
pub const BIN_BITS: u32 = THREADS.ilog2();

/// The words of an opening before its list: the best entry, and the k-th key with the number of its ties.
const HEAD: u32 = 2;

/// The word of a rank that has no entry to offer. Any other is less.
pub(super) const NO_ENTRY: u64 = u64::MAX;

/// What fills a list. It comes after minus infinity.
pub(super) const NO_KEY: u32 = u32::MAX;

crate::value! {
    /// One round.
    pub struct Exchange {
        pub kind: u32,
        /// Of each rank and row.
        pub words: u32,
        /// Whether it is the first round of masses.
        pub is_first: bool,
    }
}

impl Exchange {
    /// Before the first round, and after the last.
    pub const NONE: Exchange = Exchange { kind: 0, words: 0, is_first: false };

    pub const COUNTS: Exchange = Exchange { kind: COUNTS, words: THREADS / 2, is_first: false };

    /// With room for the `k` greatest logits. That may be none.
    pub fn opening(k: u32) -> Exchange {
        Exchange { kind: OPENING, words: if k == 0 { 1 } else { HEAD + k / 2 }, is_first: false }
    }

    /// Only the first has the mass that top-k has kept.
    pub fn masses(has_bins: bool, is_first: bool) -> Exchange {
        let words = if has_bins { THREADS } else { 0 } + u32::from(is_first);
        Exchange { kind: MASSES, words, is_first }
    }

    pub fn token(has_raw_mass: bool) -> Exchange {
        Exchange { kind: TOKEN, words: 1 + u32::from(has_raw_mass), is_first: false }
    }

    /// The keys that an opening can list before the k-th.
    #[inline]
    pub(super) fn room(self) -> u32 {
        2 * (self.words - HEAD)
    }

    /// Whether an opening has room for the `k` greatest logits.
    #[inline]
    pub fn lists(self, k: u32) -> bool {
        self.words >= HEAD && k <= self.room() + 1
    }

    /// Whether a round of counts or masses has any.
    #[inline]
    pub(super) fn has_bins(self) -> bool {
        self.words > 1
    }
}

/// How far to shift a key's distance from the first of `keys`, to get its bin.
#[inline]
pub(super) fn shift_for(keys: Span<u32>) -> u32 {
    (keys.last - keys.first).width().saturating_sub(BIN_BITS)
}

/// Words order as their entries do.
#[inline]
pub(super) fn word_of(entry: Entry<u32>) -> u64 {
    u64::from(entry.key) << 32 | u64::from(entry.position)
}

#[inline]
pub(super) fn entry_of(word: u64) -> Entry<u32> {
    Entry { key: (word >> 32) as u32, position: word as u32 }
}

/// One rank's words for one row.
#[derive(Clone, Copy)]
pub(super) struct Partial {
    first: Pointer<u64>,
    pub round: Exchange,
}

impl Partial {
    /// `all` has the partials of every line.
    #[inline]
    pub fn new(all: Pointer<u64>, round: Exchange, line: u32) -> Partial {
        Partial { first: all.add(line as usize * round.words as usize), round }
    }

    /// The best logit of an opening, or the token.
    #[inline]
    pub fn entry(self) -> Pointer<u64> {
        self.first
    }

    /// An opening's k-th key, as an entry whose position is the number of logits with that key.
    #[inline]
    pub fn ties(self) -> Pointer<u64> {
        self.first.add(1)
    }

    /// One of the keys before the k-th. They are in no order.
    #[inline]
    pub fn listed(self, slot: u32) -> Pointer<u32> {
        recast::<u64, u32>(self.first.add(HEAD as usize)).add(slot as usize)
    }

    /// This thread's bin, in a round of counts and in one of masses.
    #[inline]
    pub fn count(self) -> Pointer<u32> {
        recast::<u64, u32>(self.first).add(thread() as usize)
    }

    #[inline]
    pub fn mass(self) -> Pointer<u64> {
        self.first.add(thread() as usize)
    }

    /// The mass that top-k has kept, or beside a token the raw mass.
    #[inline]
    pub fn total(self) -> Pointer<u64> {
        self.first.add(self.round.words as usize - 1)
    }
}

/// Every rank's words for one row.
pub(super) struct Gathered {
    first: Partial,
    /// The words from one rank's to the next one's.
    step: usize,
    rank: u32,
    ranks: u32,
}

impl Gathered {
    #[inline]
    pub fn new(all: Pointer<u64>, plan: &ShardPlan, line: u32) -> Gathered {
        let step = plan.whole.cover.lines.count as usize * plan.taken.words as usize;
        let first = Partial::new(all, plan.taken, line);
        Gathered { first, step, rank: plan.rank, ranks: plan.ranks }
    }

    #[inline]
    pub fn round(&self) -> Exchange {
        self.first.round
    }

    #[inline]
    fn of(&self, rank: u32) -> Partial {
        Partial { first: self.first.first.add(rank as usize * self.step), ..self.first }
    }

    /// The sum over all ranks, and that over those before this one.
    #[inline]
    pub fn sums(&self, read: impl Fn(Partial) -> u64) -> [u64; 2] {
        let (mut all, mut before) = (0u64, 0);
        for rank in 0..self.ranks {
            before = if rank == self.rank { all } else { before };
            all = all.wrapping_add(read(self.of(rank)));
        }
        [all, before]
    }

    /// # Safety
    /// It is an opening, or the round of the token.
    #[inline]
    pub unsafe fn best(&self) -> Entry<u32> {
        // SAFETY: the caller's promise.
        let read = |rank: u32| unsafe { self.of(rank).entry().read() };
        entry_of((0..self.ranks).fold(NO_ENTRY, |best, rank| best.min(read(rank))))
    }

    /// Calls `body` in some thread with each listed key, the number of logits that it stands for, and
    /// whether they are on a rank before this one.
    ///
    /// # Safety
    /// It is an opening with lists.
    #[inline]
    pub unsafe fn for_each_listed(&self, mut body: impl FnMut(u32, u32, bool)) {
        let (mut rank, room) = (thread() / UNIT, self.round().room());
        while rank < self.ranks {
            back_end::keep_rolled();
            let (partial, mut slot) = (self.of(rank), thread() % UNIT);
            while slot <= room {
                back_end::keep_rolled();
                // SAFETY: the caller's promise.
                let Entry { key, position: count } = unsafe {
                    if slot < room {
                        Entry { key: partial.listed(slot).read(), position: 1 }
                    } else {
                        entry_of(partial.ties().read())
                    }
                };
                body(key, count, rank < self.rank);
                slot += UNIT;
            }
            rank += UNITS;
        }
    }
}
