//! Sampling from rows that are cut among ranks, with the results of the whole rows.
//!
//! One kernel runs before the first round of gathering and after each, with a block for each row. It
//! [takes](take) what the ranks have said into the row's [`Search`], and [gives](give) what this rank says
//! next. After the last round it reports instead.
//!
//! | round | each rank says | all then know |
//! |---|---|---|
//! | [`OPENING`] | its greatest logit; for a small top-k, its k greatest | the greatest; for such a top-k, all that the next two would tell |
//! | [`COUNTS`](partial::COUNTS) | its logits in each of 256 bins of the keys that are left | 8 more bits of top-k's cutoff |
//! | [`MASSES`](partial::MASSES) | its mass that top-k has kept, and that in each bin | 8 more bits of top-p's cutoff, and the mass kept so far |
//! | [`TOKEN`] | the token, if its shard has it; its raw mass | the results |
//!
//! The host leaves out the rounds that no row needs. A row lets those pass that only others need.

mod give;
mod partial;
mod take;

use super::block::Block;
use super::choice::logit_of;
use super::drawing::{Drawing, RAW, SamplePlan};
use super::filters::Filters;
use super::keys::{Entry, Ranking, Span};
use super::masses::{ClampedExponential, Masses};
use super::memory::{Memory, ShardMemory, recast};
use super::radix::Histogram;
use super::top::Top;
use crate::arch::{self, back_end};
use crate::element::{Float, Value};
use crate::ops::bodies::group;
use crate::tile::{Shared, View, ViewMut};
use core::marker::PhantomData;
use give::Shard;
use partial::{Gathered, OPENING, Partial, TOKEN};

pub use partial::{BIN_BITS, Exchange};

crate::value! {
    pub struct ShardPlan {
        /// Its lines have the length of the whole rows, and the strides of the shard.
        pub whole: SamplePlan,
        /// Where the shard starts in a row, and its length.
        pub start: u32,
        pub len: u32,
        pub rank: u32,
        pub ranks: u32,
        /// The rounds before this launch and after it.
        pub taken: Exchange,
        pub given: Exchange,
    }
}

crate::value! {
    /// What a rank knows of a row. All but `before` is the same on every rank.
    pub struct Search {
        /// The kind of round that it waits for, or none if it has no distribution.
        awaits: u32,
        top: u32,
        /// The first greatest logit, until one is drawn.
        token: Entry<u32>,
        /// The keys among which the next cutoff lies. At the end, the last is the cutoff.
        first: u32,
        last: u32,
        /// The last key that top-k keeps, and the last that min-p does.
        of_top_k: u32,
        of_min_p: u32,
        /// The count or the mass from `first` up to the cutoff.
        point: u64,
        /// The mass that is known to be kept: on all ranks, and on those before this one.
        total: u64,
        before: u64,
    }
}

impl Search {
    #[inline]
    fn keys(&self) -> Span<u32> {
        Span { first: self.first, last: self.last }
    }
}

/// The views of a launch, beside those of [`Drawing`].
pub struct Exchanging {
    /// One for each row.
    pub searches: ViewMut<Search>,
    /// The partials of the round before, of each rank and row. They start on a multiple of 8 bytes, and
    /// their words are read whole or in halves.
    pub gathered: View<u32>,
    /// Those of the next round, of each row.
    pub partials: ViewMut<u32>,
}

/// A block at work on its row. The whole block calls each method together.
struct Worker<T> {
    block: Block,
    memory: Memory<u32, u64>,
    histogram: Histogram<u64>,
    filters: Filters,
    search: Search,
    element: PhantomData<T>,
}

impl<T: Float<Compute = f32>> Worker<T> {
    #[inline]
    fn ranking() -> Ranking<T, u32> {
        Ranking::new(true)
    }

    #[inline]
    fn top(&self) -> Top {
        Top(self.search.top)
    }

    #[inline]
    fn masses(&self, which: u32) -> Masses<T, ClampedExponential> {
        self.top().masses(self.filters, which)
    }

    /// Whether the opening round has the k greatest logits of each rank.
    #[inline]
    fn is_listed(&self, opening: Exchange) -> bool {
        let filters = self.filters;
        filters.are_valid()
            & !filters.is_greedy()
            & filters.has_top_k()
            & opening.lists(filters.top_k)
    }

    /// Whether the last round has to find the token.
    #[inline]
    fn draws(&self) -> bool {
        (self.search.awaits == TOKEN) & !self.top().is_greedy::<T>(self.filters)
    }

    /// # Safety
    /// The call has that row.
    #[inline]
    unsafe fn report(&self, views: &Drawing<T>, row: usize, raw_total: u64) {
        let (search, has_token) = (&self.search, self.search.awaits == TOKEN);
        let token = if has_token { search.token.position.into() } else { -1 };
        let cutoff = if has_token { logit_of::<T>(search.last) } else { f32::NAN };
        let log_prob = |which: u32| match has_token {
            false => f32::NAN,
            true if self.top().is_certain::<T>(self.filters, which) => 0.0,
            true => {
                let total = if which == RAW { raw_total } else { search.total };
                self.masses(which).log_probability(Self::ranking().element(search.token.key), total)
            }
        };
        // SAFETY: the caller's promise.
        unsafe { views.report(row, token, cutoff, log_prob) }
    }
}

/// # Safety
/// `plan` was made for the views and the grid. What was gathered may be anything.
#[inline]
pub unsafe fn sample_shard<T: Float<Compute = f32>>(
    views: Drawing<T>,
    exchanging: Exchanging,
    plan: ShardPlan,
    memory: &Shared<u32, ShardMemory>,
) {
    arch::mark();
    let (line, wants_raw) = (group::block(), views.raw_log_probs.cols() > 0);
    let row = plan.whole.first_row + line as usize;
    // SAFETY: the caller's promise.
    unsafe {
        let (memory, kept) =
            (Memory::new(memory.base()), exchanging.searches.parts().0.add(line as usize));
        let mut worker = Worker::<T> {
            block: Block::new(memory),
            memory,
            histogram: Histogram::cleared(memory),
            filters: views.filters(&plan.whole, row),
            search: if plan.given.kind == OPENING { Search::ZEROED } else { kept.read() },
            element: PhantomData,
        };
        arch::synchronize();

        let gathered = Gathered::new(recast(exchanging.gathered.parts().0), &plan, line);
        let mut raw_total = 0;
        match plan.taken.kind {
            OPENING => worker.take_opening(&gathered),
            TOKEN => raw_total = worker.take_token(&gathered),
            kind if (kind != Exchange::NONE.kind) & (kind == worker.search.awaits) => {
                worker.take_bins(&gathered);
            }
            _ => {}
        }
        if back_end::thread_id() == 0 {
            kept.write(worker.search);
            if plan.given.kind == Exchange::NONE.kind {
                worker.report(&views, row, raw_total);
            }
        }

        let shard = Shard::new(views.logits.parts().0, &plan, line);
        let partial = Partial::new(recast(exchanging.partials.parts().0), plan.given, line);
        match plan.given.kind {
            OPENING => worker.give_opening(&shard, partial),
            TOKEN => worker.give_token(&shard, partial, views.draw(&plan.whole, row), wants_raw),
            kind if (kind != Exchange::NONE.kind) & (kind == worker.search.awaits) => {
                worker.give_bins(&shard, partial);
            }
            _ => {}
        }
    }
}
