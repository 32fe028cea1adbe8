//! How the last block of a team filters a row, and draws from what is left.
//!
//! Each filter keeps the keys up to some last one. The token is the one at a random point of the kept
//! masses, laid out in the order of the vocabulary.

use super::super::group::{Group, UNIT};
use super::block::{Block, thread, unit_sum};
use super::candidates::Candidates;
use super::filters::Filters;
use super::keys::{Entry, Ranking, Span, Unsigned};
use super::leaders::Leaders;
use super::masses::{Exponential, Masses, share};
use super::memory::{BINS, FEW, Memory};
use super::radix::Histogram;
use super::row::Row;
use crate::arch::back_end;
use crate::arch::memory::Pointer;
use crate::element::Float;
use crate::math::fma;

/// A nucleus is first looked for in one group of so many, but in no fewer than [`LEAST_GUESS`].
const GUESS: u32 = 24;
const LEAST_GUESS: u32 = 64;

/// The whole block calls each method together. The row has no NaN.
pub(super) struct Chooser<'a, T> {
    pub block: &'a mut Block,
    histogram: Histogram<u64>,
    candidates: Candidates<T, u32>,
    weighed: Pointer<(u32, u32)>,
}

/// The logit with `key`.
#[inline]
pub(super) fn logit_of<T: Float>(key: u32) -> f32 {
    Ranking::<T, u32>::new(true).element(key).cast()
}

impl<'a, T: Float<Compute = f32>> Chooser<'a, T> {
    /// A barrier must follow.
    #[inline]
    pub fn new(block: &'a mut Block, row: Row<T>, memory: Memory<u32, u64>) -> Self {
        let candidates = Candidates::new(row, Ranking::new(true), memory);
        Chooser {
            block,
            histogram: Histogram::cleared(memory),
            candidates,
            weighed: memory.weighed(),
        }
    }

    /// From here on it looks only at `keys`, and lists them if they seem to be few.
    #[inline]
    pub fn narrow(&mut self, leaders: &Leaders<u32>, keys: Span<u32>) {
        if self.candidates.narrow(leaders, keys.last) {
            let least = logit_of::<T>(keys.last);
            self.candidates.list_where(keys, |_, logit| logit.cast::<f32>() >= least);
        }
    }

    /// Lines up the elements with `keys`: by key, or if there are `positions`, those by position. It gives
    /// the key or the position at the point that `point_of` makes of their total weight, and that total.
    #[inline]
    fn select(
        &mut self,
        (keys, positions): (Span<u32>, Option<Span<u32>>),
        weight: impl Fn(T) -> u32,
        point_of: impl Fn(u64) -> u64,
    ) -> Option<(u32, u64)> {
        let order =
            |entry: Entry<u32>| if positions.is_some() { entry.position } else { entry.key };
        if self.candidates.covers(keys) & (self.candidates.listed <= FEW) {
            let (thread, mut own) = (thread(), (0, 0));
            if thread < self.candidates.listed {
                // SAFETY: so many are listed, and there is room for as many weights.
                unsafe {
                    let entry = self.candidates.list.add(thread as usize).read();
                    let logit = Ranking::new(true).element(entry.key);
                    own = (order(entry), if keys.has(entry.key) { weight(logit) } else { 0 });
                    self.weighed.add(thread as usize).write(own);
                }
            }
            return self.select_among_few(own, point_of);
        }
        let found = self.histogram.select(
            self.block,
            positions.unwrap_or(keys),
            (point_of, 0),
            |round| {
                let spans =
                    if positions.is_some() { (keys, round.span) } else { (round.span, Span::ALL) };
                // SAFETY: it visits only what lies in the round's span.
                let add =
                    |entry: Entry<u32>, logit: T| unsafe { round.add(order(entry), weight(logit)) };
                self.candidates.visit::<true>(spans, positions.is_none(), add);
            },
        )?;
        Some((found.key, found.total))
    }

    /// Each thread has written its own place in the order and its weight, or has no weight.
    #[inline]
    fn select_among_few(
        &mut self,
        (own, weight): (u32, u32),
        point_of: impl Fn(u64) -> u64,
    ) -> Option<(u32, u64)> {
        let (total, mut before) = (self.block.total(weight.into()), 0);
        if weight > 0 {
            for other in 0..self.candidates.listed {
                // SAFETY: so many were written before the barrier of the total.
                let (other, weight) = unsafe { self.weighed.add(other as usize).read() };
                before += u64::from(if other < own { weight } else { 0 });
            }
        }
        let point = point_of(total);
        let last = self.block.greatest(if (weight > 0) & (before <= point) { own } else { 0 });
        (point < total).then_some((last, total))
    }

    /// The keys that top-k and top-p have to look at first, and the last that they may have to.
    #[inline]
    pub fn bounds<E: Exponential>(
        &mut self,
        (leaders, [best, own]): (&Leaders<u32>, [u32; 2]),
        (filters, masses): (Filters, Masses<T, E>),
        total: u64,
    ) -> (Span<u32>, u32) {
        let (mut last, mut count) = (masses.last_with(-1), filters.top_k);
        if filters.needs_total() {
            // The last token of the nucleus has at least the mean of the masses from it on.
            let rest = total - filters.end_of_nucleus(total);
            last =
                masses.last_with(rest.width() as i32 - self.candidates.row.len.width() as i32 - 1);
            count = (leaders.groups / GUESS).max(LEAST_GUESS);
        }
        let all = Span { first: best, last };
        (Span { last: leaders.bound((self.block, self.histogram), all, own, count), ..all }, last)
    }

    /// The last key that top-k and then top-p keep, within those [`bounds`](Self::bounds). `total` is the
    /// row's mass, if the filters need it.
    ///
    /// # Safety
    /// `masses` are the row's.
    #[inline]
    pub unsafe fn filter<E: Exponential>(
        &mut self,
        (mut keys, mut last): (Span<u32>, u32),
        (filters, masses): (Filters, Masses<T, E>),
        total: u64,
    ) -> u32 {
        // The same code selects by count and then by mass, and again if the guess was too tight.
        let (mut counts, mut weighs) = (filters.has_top_k(), filters.has_top_p());
        while counts | weighs {
            back_end::keep_rolled();
            let mut passed = None;
            if filters.needs_total() & self.candidates.reads_all(keys) {
                keys.last = last;
                // SAFETY: the caller's promise.
                passed = unsafe { self.list_around(keys, masses, filters.end_of_nucleus(total)) };
            }
            let point_of = |visited: u64| match (counts, filters.has_top_k()) {
                (true, _) => u64::from(filters.top_k - 1),
                (false, true) => filters.end_of_nucleus(visited),
                (false, false) => filters.end_of_nucleus(total) - passed.unwrap_or(0),
            };
            // SAFETY: the caller's promise.
            let weight = |logit: T| if counts { 1 } else { unsafe { masses.of(logit) } };
            let found = self.select((keys, None), weight, point_of);
            let tries_again = found.is_none() & (keys.last != last);
            if tries_again | passed.is_some() {
                self.candidates.widen();
            }
            last = found.map_or(last, |(key, _)| key);
            (keys.last, counts, weighs) = (last, false, weighs & (counts | tries_again));
        }
        last
    }

    /// Lists the logits in a narrow band around a `point` of the masses, and gives the mass before those.
    ///
    /// The bands are equally wide. A round on keys would spend nearly all its bins close to zero.
    ///
    /// # Safety
    /// `masses` are the row's.
    #[inline]
    unsafe fn list_around<E: Exponential>(
        &mut self,
        keys: Span<u32>,
        masses: Masses<T, E>,
        point: u64,
    ) -> Option<u64> {
        let (top, least, row) =
            (logit_of::<T>(keys.first), logit_of::<T>(keys.last), self.candidates.row);
        let slope = (BINS - 1) as f32 / (least - top);
        if (keys.last - keys.first < BINS) | !slope.is_normal() {
            return None;
        }
        // Adding 2^23 leaves a whole number in the lowest bits.
        const WHOLE: f32 = (1 << 23) as f32;
        let band = |logit: f32| fma(logit - top, slope, WHOLE).to_bits() - WHOLE.to_bits();
        let found = self.histogram.select(
            self.block,
            Span { first: 0, last: BINS - 1 },
            (|_| point, 0),
            |round| {
                // SAFETY: the caller's promise, and the span is all bands.
                row.for_each_group(|_, group| unsafe {
                    masses.for_each(&row, group, |logit, mass| {
                        if band(logit) < BINS {
                            round.add(band(logit), mass);
                        }
                    });
                });
            },
        )?;
        self.candidates.list_where(keys, |_, logit| band(logit.cast()) == found.key);
        self.candidates.covers(keys).then_some(found.before)
    }

    /// The token's position, and the mass of all `keys`. Without `masses` it is the first one.
    ///
    /// `sums` are the kept masses of the row's stretches, if they are known, as `Team::left_sum` gives them.
    ///
    /// # Safety
    /// `masses` are the row's.
    #[inline]
    pub unsafe fn draw<E: Exponential>(
        &mut self,
        (keys, mut sums): (Span<u32>, Option<(u32, u64)>),
        masses: Option<Masses<T, E>>,
        random: u64,
    ) -> Option<(u32, u64)> {
        let (row, least) = (self.candidates.row, logit_of::<T>(keys.last));
        if let Some(masses) = masses.filter(|_| sums.is_none() & self.candidates.reads_all(keys)) {
            let own = sums.insert((0, 0));
            row.for_each_group(|number, group| {
                let mut sum = 0;
                let add =
                    |logit: f32, mass: u32| sum += u64::from(if logit >= least { mass } else { 0 });
                // SAFETY: the caller's promise.
                unsafe { masses.for_each(&row, group, add) };
                let of_stretch = (group / UNIT, unit_sum(sum));
                *own = if number == Group::UNIT.rank() { of_stretch } else { *own };
            });
        }
        let (mut positions, mut known) = (row.positions(), None);
        if let Some((stretch, sum)) = sums {
            let [before, total] = self.block.sums(sum);
            let rest = share(total, random).wrapping_sub(before);
            let (stretch, rest) = self.block.announce((rest < sum).then_some((stretch, rest)));
            (positions, known) = (row.stretch(stretch), Some((rest, total)));
        }
        let random = if masses.is_some() { random } else { 0 };
        let point_of = |visited: u64| known.map_or(share(visited, random), |(rest, _)| rest);
        // SAFETY: the caller's promise.
        let weight = |logit: T| masses.map_or(1, |masses| unsafe { masses.of(logit) });
        let (position, visited) = self.select((keys, Some(positions)), weight, point_of)?;
        Some((position, known.map_or(visited, |(_, total)| total)))
    }
}
