//! What every rank concludes from each kind of round.

use super::super::block::thread;
use super::super::drawing::TEMPERED;
use super::partial::{COUNTS, Exchange, Gathered, MASSES, TOKEN, shift_for};
use super::{Search, Worker};
use crate::arch::back_end;
use crate::element::Float;

impl<T: Float<Compute = f32>> Worker<T> {
    /// # Safety
    /// `gathered` is an opening.
    #[inline]
    pub(super) unsafe fn take_opening(&mut self, gathered: &Gathered) {
        // SAFETY: the caller's promise.
        let best = unsafe { gathered.best() };
        self.search = Search { top: best.key, token: best, first: best.key, ..self.search };
        let (top, filters, masses) = (self.top(), self.filters, self.masses(TEMPERED));
        if !top.has_distribution::<T>(filters) {
            self.search.awaits = Exchange::NONE.kind;
            return;
        }
        self.search.of_min_p = top.last_of_min_p(filters, masses);
        if top.is_greedy::<T>(filters) {
            (self.search.awaits, self.search.last) = (TOKEN, top.0);
            return;
        }
        self.search.last = masses.last_with(-1);
        if self.is_listed(gathered.round()) {
            // SAFETY: it has lists.
            unsafe { self.filter_lists(gathered) };
        } else if filters.has_top_k() {
            (self.search.awaits, self.search.point) = (COUNTS, u64::from(filters.top_k - 1));
        } else {
            self.end_top_k();
        }
    }

    /// Finds the cutoff and the kept masses. The lists stand for every logit that top-k keeps.
    ///
    /// # Safety
    /// `gathered` is an opening with lists.
    #[inline]
    unsafe fn filter_lists(&mut self, gathered: &Gathered) {
        let (filters, masses, mut keys) = (self.filters, self.masses(TEMPERED), self.search.keys());
        let mass_of = |key: u32| u64::from(masses.of_any(Self::ranking().element(key)));
        // The same code selects by count and then by mass.
        for turn in 0..1 + u32::from(filters.has_top_p()) {
            back_end::keep_rolled();
            let point_of = |total: u64| match turn {
                0 => u64::from(filters.top_k - 1),
                _ => filters.end_of_nucleus(total),
            };
            // SAFETY: the caller's promise, and only keys of the span are added.
            let found =
                self.histogram.select(&mut self.block, keys, (point_of, 0), |round| unsafe {
                    gathered.for_each_listed(|key, count, _| {
                        if round.span.has(key) {
                            let each = if turn == 0 { 1 } else { mass_of(key) };
                            round.add_wide(key, u64::from(count) * each);
                        }
                    });
                });
            keys.last = found.map_or(keys.last, |found| found.key);
        }
        keys.last = keys.last.min(self.search.of_min_p);
        let (mut total, mut before) = (0, 0);
        // SAFETY: the caller's promise.
        unsafe {
            gathered.for_each_listed(|key, count, is_before| {
                let mass = if keys.has(key) { u64::from(count) * mass_of(key) } else { 0 };
                (total, before) = (total + mass, before + if is_before { mass } else { 0 });
            });
        }
        let (total, before) = (self.block.total(total), self.block.total(before));
        self.search = Search { awaits: TOKEN, last: keys.last, total, before, ..self.search };
    }

    /// Takes the last of the keys for top-k's cutoff, and goes on to the masses.
    ///
    /// The bins end where min-p does, since it is of no account how far past that a nucleus reaches.
    #[inline]
    fn end_top_k(&mut self) {
        let Search { top, last: of_top_k, of_min_p, .. } = self.search;
        let last = of_top_k.min(of_min_p);
        // Without top-p, the one mass that matters is that of all which is kept.
        let of_top_k = if self.filters.has_top_p() { of_top_k } else { last };
        self.search = Search { awaits: MASSES, first: top, last, of_top_k, ..self.search };
    }

    /// # Safety
    /// `gathered` is of the round of counts or of masses that the row awaits.
    #[inline]
    pub(super) unsafe fn take_bins(&mut self, gathered: &Gathered) {
        let (round, weighs) = (gathered.round(), gathered.round().kind == MASSES);
        if round.is_first {
            // SAFETY: the caller's promise.
            let [total, before] = gathered.sums(|partial| unsafe { partial.total().read() });
            if !(self.filters.has_top_p() & round.has_bins()) {
                self.search = Search { awaits: TOKEN, total, before, ..self.search };
                return;
            }
            self.search.point = self.filters.end_of_nucleus(total);
        }
        // SAFETY: the caller's promise, and the round has bins.
        let [own, on_ranks_before] = gathered.sums(|partial| unsafe {
            if weighs { partial.mass().read() } else { partial.count().read().into() }
        });
        let (keys, point, [start, all]) =
            (self.search.keys(), self.search.point, self.block.sums(own));
        // The bins that are now known to be kept, and their weight. Past the last bin, that is all.
        let (mut kept, mut weight, mut is_settled) = (u32::MAX, all, true);
        if point < all {
            let holder = (point.wrapping_sub(start) < own).then_some((thread(), start, own));
            let ((bin, start, own), shift) = (self.block.announce(holder), shift_for(keys));
            let first = keys.first + (bin << shift);
            let last = first + (keys.last - first).min((1 << shift) - 1);
            self.search = Search { first, last, point: point - start, ..self.search };
            is_settled = shift == 0;
            (kept, weight) = if is_settled { (bin + 1, start + own) } else { (bin, start) };
        }
        if weighs {
            self.search.total += weight;
            self.search.before +=
                self.block.total(if thread() < kept { on_ranks_before } else { 0 });
            self.search.awaits = if is_settled { TOKEN } else { MASSES };
        } else if is_settled {
            self.end_top_k();
        }
    }

    /// It gives the raw mass, if the round has it.
    ///
    /// # Safety
    /// `gathered` is of the token's round.
    #[inline]
    pub(super) unsafe fn take_token(&mut self, gathered: &Gathered) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            if self.draws() {
                self.search.token = gathered.best();
            }
            gathered.sums(|partial| partial.total().read())[0]
        }
    }
}
