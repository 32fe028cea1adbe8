//! How the last block of a team filters a row, and draws from what is left.
//!
//! Each filter keeps the keys up to some last one. The token is the one at a random point of the kept
//! masses, laid out in the order of the vocabulary.

use super::block::Block;
use super::candidates::Candidates;
use super::keys::{Entry, Span, Unsigned};
use super::leaders::Leaders;
use super::masses::{Exponential, LENIENCE, Masses, share};
use super::radix::Histogram;
use crate::arch::back_end;
use crate::element::Float;

/// A nucleus is first looked for in one group of so many, but in no fewer than [`LEAST_GUESS`].
const GUESS: u32 = 16;
const LEAST_GUESS: u32 = 64;

/// What a row's settings ask for.
#[derive(Clone, Copy)]
pub struct Filters {
    pub temperature: f32,
    pub top_k: u32,
    pub top_p: f32,
    pub min_p: f32,
    /// Of the row, which is not empty.
    pub len: u32,
}

impl Filters {
    #[inline]
    pub fn are_valid(self) -> bool {
        let is_within = |x: f32, most: f32| (x >= 0.0) & (x <= most);
        is_within(self.temperature, f32::MAX) & is_within(self.top_p, 1.0) & is_within(self.min_p, 1.0)
    }

    #[inline]
    pub fn is_greedy(self) -> bool {
        self.temperature < f32::MIN_POSITIVE
    }

    #[inline]
    fn has_top_k(self) -> bool {
        self.top_k.wrapping_sub(1) < self.len - 1
    }

    #[inline]
    fn has_top_p(self) -> bool {
        self.top_p < 1.0
    }

    /// Whether it takes the masses of the whole row.
    #[inline]
    pub fn needs_total(self) -> bool {
        let is_used = self.has_top_p() | (self.min_p == 0.0);
        self.are_valid() & !self.is_greedy() & !self.has_top_k() & is_used
    }

    #[inline]
    pub fn are_off(self) -> bool {
        self.needs_total() & !self.has_top_p()
    }

    /// The point of a `total` mass that the last token of the nucleus covers.
    #[inline]
    fn end_of_nucleus(self, total: u64) -> u64 {
        let reach = share(total, u64::from((self.top_p * 4_294_967_296.0) as u32) << 32);
        reach - (reach >> LENIENCE)
    }
}

/// The tokens that may be drawn.
#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub keys: Span<u32>,
    /// Where the token lies, and the mass of the whole row and that before those positions, if it is known.
    pub positions: Span<u32>,
    pub sums: Option<(u64, u64)>,
}

/// The whole block calls each method together. The row has no NaN.
pub(super) struct Chooser<'a, T> {
    pub block: &'a mut Block,
    pub histogram: Histogram<u64>,
    pub candidates: Candidates<T, u32>,
    pub filters: Filters,
}

impl<T: Float<Compute = f32>> Chooser<'_, T> {
    /// With no filter, the units' sums say which stretch of the row has the token.
    #[inline]
    pub fn stretch(&mut self, keys: Span<u32>, (unit, sum): (u32, u64), random: u64) -> Kept {
        let [before, total] = self.block.sums(sum);
        let has_point = share(total, random).wrapping_sub(before) < sum;
        let (unit, before) = self.block.announce(has_point.then_some((unit, before)));
        Kept { keys, positions: self.candidates.row.stretch(unit), sums: Some((total, before)) }
    }

    /// Keeps only the best key.
    #[inline]
    pub fn greedy(&mut self, leaders: &Leaders<u32>, best: u32) -> Kept {
        self.candidates.narrow(leaders, best);
        self.kept(Span { first: best, last: best })
    }

    #[inline]
    fn kept(&self, keys: Span<u32>) -> Kept {
        Kept { keys, positions: self.candidates.row.positions(), sums: None }
    }

    /// Applies top-k, then top-p, then min-p. `own` is this thread's best leader, and `total` is the row's
    /// mass if the filters need it.
    ///
    /// # Safety
    /// `masses` are the row's, and `best` is the key of its greatest logit.
    #[inline]
    pub unsafe fn filter<E: Exponential>(
        &mut self,
        (leaders, [best, own]): (&Leaders<u32>, [u32; 2]),
        masses: &Masses<T, E>,
        total: u64,
    ) -> Kept {
        let (filters, up_to) = (self.filters, |last: u32| Span { first: best, last });
        let mut of_min_p = masses.last_with(-1);
        let mut last = of_min_p;
        if filters.min_p > 0.0 {
            of_min_p = of_min_p.min(masses.last_of_ratio(filters.min_p));
        }
        let mut count = filters.top_k;
        if filters.needs_total() {
            // The last token of the nucleus has at least the mean of the masses from it on.
            let rest = total - filters.end_of_nucleus(total);
            last = masses.last_with(rest.width() as i32 - filters.len.width() as i32 - 1);
            count = (leaders.groups / GUESS).max(LEAST_GUESS);
        }
        let mut bound = of_min_p;
        if filters.has_top_k() | filters.has_top_p() {
            bound = leaders.bound((self.block, self.histogram), up_to(last), own, count);
        }
        self.candidates.narrow(leaders, bound);

        // The same code selects by count and then by mass, and again if the guess was too tight.
        let (mut counts, mut weighs) = (filters.has_top_k(), filters.has_top_p());
        while counts | weighs {
            back_end::keep_rolled();
            let point_of = |listed: u64| match (counts, filters.has_top_k()) {
                (true, _) => u64::from(filters.top_k - 1),
                (false, has_top_k) => filters.end_of_nucleus(if has_top_k { listed } else { total }),
            };
            let found = self.histogram.select(self.block, up_to(bound), (point_of, 0), |round| {
                // SAFETY: the caller's promise, and it visits only keys of the span.
                let add = |entry: Entry<u32>, logit: T| unsafe {
                    round.add(entry.key, if counts { 1 } else { masses.of(logit) });
                };
                self.candidates.visit::<true>((round.span, Span::ALL), true, add);
            });
            let tries_again = found.is_none() & (bound != last);
            if tries_again {
                self.candidates.widen();
            }
            last = found.map_or(last, |found| found.key);
            (bound, counts, weighs) = (last, false, weighs & (counts | tries_again));
        }
        self.kept(up_to(last.min(of_min_p)))
    }

    /// The position of the token, and the mass of what was kept. Without `masses` it is the first one.
    ///
    /// # Safety
    /// `masses` are the row's.
    #[inline]
    pub unsafe fn draw<E: Exponential>(
        &mut self,
        kept: Kept,
        masses: Option<&Masses<T, E>>,
        random: u64,
    ) -> Option<(u32, u64)> {
        let random = if masses.is_some() { random } else { 0 };
        let point_of = |visited: u64| {
            let (total, before) = kept.sums.unwrap_or((visited, 0));
            share(total, random) - before
        };
        let mut lists = kept.sums.is_none();
        let found = self.histogram.select(self.block, kept.positions, (point_of, 0), |round| {
            // SAFETY: the caller's promise, and it visits only positions of the span.
            let add = |entry: Entry<u32>, logit: T| unsafe {
                round.add(entry.position, masses.map_or(1, |masses| masses.of(logit)));
            };
            self.candidates.visit::<true>((kept.keys, round.span), lists, add);
            lists = false;
        })?;
        Some((found.key, kept.sums.map_or(found.total, |(total, _)| total)))
    }
}
