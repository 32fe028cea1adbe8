//! What a rank works out from its shard, for each kind of round.

use super::super::block::{THREADS, thread};
use super::super::drawing::{RAW, TEMPERED};
use super::super::keys::{Entry, Ranking, Span};
use super::super::masses::share;
use super::super::memory::add_to;
use super::partial::{MASSES, NO_ENTRY, NO_KEY, Partial, entry_of, shift_for, word_of};
use super::{ShardPlan, TOKEN, Worker};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Float, Number};
use crate::meta::{S, unroll};
use crate::ops::bodies::lines::INPUT;

/// The logits that a thread has in flight.
const AT_ONCE: usize = 4;

/// This rank's part of a row. Positions count from the start of the whole row.
pub(super) struct Shard<T> {
    logits: Pointer<T>,
    stride: usize,
    start: u32,
    len: u32,
}

impl<T: Number> Shard<T> {
    /// # Safety
    /// `plan` was made for the logits at `x`, and has that line.
    #[inline]
    pub unsafe fn new(x: Pointer<T>, plan: &ShardPlan, line: u32) -> Self {
        let lines = &plan.whole.cover.lines;
        let (logits, stride) = (x.add(lines.offset(INPUT, line, 0)), lines.strides[INPUT][1]);
        Shard { logits, stride, start: plan.start, len: plan.len }
    }

    /// # Safety
    /// The shard has that position.
    #[inline]
    unsafe fn at(&self, position: u32) -> T {
        // SAFETY: the caller's promise, and that to `new`.
        unsafe { self.logits.add((position - self.start) as usize * self.stride).read() }
    }

    /// Calls `body` in some thread with each of `positions` that the shard has, and its logit.
    #[inline]
    fn for_each_of(&self, positions: Span<u32>, mut body: impl FnMut(u32, T)) {
        let end = positions.last.saturating_add(1).min(self.start + self.len);
        let mut first = positions.first.max(self.start) + thread();
        while first < end {
            back_end::keep_rolled();
            let (mut logits, position) = ([T::ZERO; AT_ONCE], |at| first + at as u32 * THREADS);
            // SAFETY: it is from the start up to the end.
            unroll::<S<AT_ONCE>>(|at| logits[at] = unsafe { self.at(position(at).min(end - 1)) });
            unroll::<S<AT_ONCE>>(|at| {
                if position(at) < end {
                    body(position(at), logits[at]);
                }
            });
            first += AT_ONCE as u32 * THREADS;
        }
    }

    #[inline]
    fn for_each(&self, body: impl FnMut(u32, T)) {
        self.for_each_of(Span::ALL, body);
    }
}

/// Thread 0 writes what all have.
///
/// # Safety
/// The partial has that word.
#[inline]
unsafe fn say(word: Pointer<u64>, value: u64) {
    if thread() == 0 {
        // SAFETY: the caller's promise.
        unsafe { word.write(value) };
    }
}

impl<T: Float<Compute = f32>> Worker<T> {
    /// # Safety
    /// `partial` is an opening.
    #[inline]
    pub(super) unsafe fn give_opening(&mut self, shard: &Shard<T>, partial: Partial) {
        let mut own = NO_ENTRY;
        shard.for_each(|position, logit| {
            own = own.min(word_of(Entry { position, key: Self::ranking().key(logit) }));
        });
        let best = self.block.least(own);
        // SAFETY: the caller's promise.
        unsafe {
            say(partial.entry(), best);
            if self.is_listed(partial.round) {
                let [best, own] = [best, own].map(|word| entry_of(word).key);
                self.list(shard, partial, best, own);
            }
        }
    }

    /// Lists the keys before the shard's k-th, and counts the logits that have that one. A filter keeps
    /// equal logits together, so k keys alone would not tell the mass. `own` is this thread's best key.
    ///
    /// # Safety
    /// `partial` is an opening that lists k.
    #[inline]
    unsafe fn list(&mut self, shard: &Shard<T>, partial: Partial, best: u32, own: u32) {
        let (k, highest) = (self.filters.top_k.min(shard.len), Ranking::<T, u32>::highest());
        // The threads' best logits are as many as the threads, so the k-th is no worse than their worst.
        let bound = if k <= THREADS { self.block.greatest(own) } else { highest };
        let keys = Span { first: best.min(highest), last: bound.min(highest) };
        let goal = (|_| u64::from(k.wrapping_sub(1)), 0);
        let kth = self.histogram.select(&mut self.block, keys, goal, |round| {
            shard.for_each(|_, logit| {
                let key = Self::ranking().key(logit);
                if round.span.has(key) {
                    // SAFETY: it has.
                    unsafe { round.add(key, 1) };
                }
            });
        });
        let (key, ties, listed) =
            kth.map_or((NO_KEY, 0, 0), |kth| (kth.key, kth.weight as u32, kth.before as u32));
        let (tickets, mut spare) = (self.memory.tickets(), listed + thread());
        // SAFETY: the caller's promise, and fewer than k logits come before the k-th.
        unsafe {
            say(partial.ties(), word_of(Entry { key, position: ties }));
            while spare < partial.round.room() {
                back_end::keep_rolled();
                partial.listed(spare).write(NO_KEY);
                spare += THREADS;
            }
            if thread() == 0 {
                tickets.write(0);
            }
            arch::synchronize();
            shard.for_each(|_, logit| {
                let own = Self::ranking().key(logit);
                if own < key {
                    partial.listed(add_to(tickets, 1)).write(own);
                }
            });
        }
    }

    /// # Safety
    /// `partial` is of the round of counts or of masses that the row awaits.
    #[inline]
    pub(super) unsafe fn give_bins(&mut self, shard: &Shard<T>, partial: Partial) {
        let (round, keys, masses) = (partial.round, self.search.keys(), self.masses(TEMPERED));
        let (weighs, shift) = (round.kind == MASSES, shift_for(keys));
        let has_bins = round.has_bins() & (!weighs | self.filters.has_top_p());
        let seen =
            Span { last: if round.is_first { self.search.of_top_k } else { keys.last }, ..keys };
        let mut total = 0;
        shard.for_each(|_, logit| {
            let key = Self::ranking().key(logit);
            if seen.has(key) {
                let weight = if weighs { masses.of_any(logit) } else { 1 };
                total += u64::from(weight);
                if has_bins & (key <= keys.last) {
                    self.histogram.send((key - keys.first) >> shift, weight);
                }
            }
        });
        let (total, bin) = (self.block.total(total), self.histogram.received());
        // SAFETY: the caller's promise.
        unsafe {
            if round.is_first {
                say(partial.total(), total);
            }
            match (has_bins, weighs) {
                (true, true) => partial.mass().write(bin),
                (true, false) => partial.count().write(bin as u32),
                (false, _) => {}
            }
        }
    }

    /// # Safety
    /// `partial` is of the token's round, with a raw mass if that is wanted.
    #[inline]
    pub(super) unsafe fn give_token(
        &mut self,
        shard: &Shard<T>,
        partial: Partial,
        random: u64,
        wants_raw: bool,
    ) {
        let (search, mut token) = (self.search, NO_ENTRY);
        let point = share(search.total, random);
        if self.draws() & (shard.len > 0) & (point >= search.before) {
            let (masses, kept) =
                (self.masses(TEMPERED), Span { first: search.top, ..search.keys() });
            let positions = Span { first: shard.start, last: shard.start + shard.len - 1 };
            let goal = (|_| point - search.before, 0);
            let found = self.histogram.select(&mut self.block, positions, goal, |round| {
                shard.for_each_of(round.span, |position, logit| {
                    if kept.has(Self::ranking().key(logit)) {
                        // SAFETY: the span has it.
                        unsafe { round.add(position, masses.of_any(logit)) };
                    }
                });
            });
            token = found.map_or(NO_ENTRY, |found| {
                // SAFETY: it is one of the shard's positions.
                let key = Self::ranking().key(unsafe { shard.at(found.key) });
                word_of(Entry { key, position: found.key })
            });
        }
        // SAFETY: the caller's promise.
        unsafe { say(partial.entry(), token) };
        if wants_raw & (search.awaits == TOKEN) & self.top().is_finite::<T>() {
            let (masses, mut total) = (self.masses(RAW), 0);
            shard.for_each(|_, logit| total += u64::from(masses.of_any(logit)));
            // SAFETY: the caller's promise.
            unsafe { say(partial.total(), self.block.total(total)) };
        }
    }
}
