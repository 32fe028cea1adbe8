//! One step of sampling.

use super::block::Block;
use super::candidates::Candidates;
use super::choice::{Chooser, Filters};
use super::drawing::{Drawing, RAW, SamplePlan, TEMPERED};
use super::keys::{Ranking, Span};
use super::masses::{Exponential, Masses};
use super::memory::{Memory, SampleMemory};
use super::radix::Histogram;
use super::row::{Held, Row};
use super::team::Team;
use crate::arch::{self, back_end};
use crate::element::Float;
use crate::tile::Shared;

/// The key of a row's greatest logit.
#[derive(Clone, Copy)]
struct Top(u32);

impl Top {
    /// It passes for NaN.
    const UNKNOWN: Top = Top(0);

    #[inline]
    fn is_infinity<T: Float>(self) -> bool {
        self.0 == Ranking::<T, u32>::new(true).key_of_number(T::HIGHEST)
    }

    #[inline]
    fn is_finite<T: Float>(self) -> bool {
        let key = |x: T| Ranking::<T, u32>::new(true).key_of_number(x);
        (key(T::HIGHEST) < self.0) & (self.0 < key(T::LOWEST))
    }

    /// The masses of the distribution `which`.
    #[inline]
    fn masses<T: Float<Compute = f32>, E: Exponential>(self, filters: Filters, which: u32) -> Masses<T, E> {
        let top = Ranking::<T, u32>::new(true).element(self.0).cast();
        Masses::new(top, if which == RAW { 1.0 } else { filters.temperature })
    }
}

/// The team finds the greatest logit, and each unit leaves the sums of its masses while it still holds
/// them: the tempered one if the filters need it, and the raw one if that is wanted. It gives those too.
///
/// # Safety
/// The team's blocks can all run at once, and `leader` and `held` are from this thread's group.
#[inline]
unsafe fn sum_masses<T: Float<Compute = f32>, E: Exponential>(
    (team, block, row): (&Team, &mut Block, &Row<T>),
    (leader, mut held): (u32, Held<T>),
    filters: Filters,
    wants_raw: bool,
) -> (Top, [u64; 2]) {
    // SAFETY: the caller's promise.
    let (top, mut sums) = (Top(unsafe { team.least(block, leader) }), [0; 2]);
    let mut which = if filters.needs_total() { TEMPERED } else { RAW };
    while top.is_finite::<T>() & (which <= if wants_raw { RAW } else { TEMPERED }) {
        back_end::keep_rolled();
        // SAFETY: the same.
        let sum = unsafe { top.masses::<T, E>(filters, which).of_unit(row, team.group(), &mut held) };
        team.leave_sum(which, sum);
        sums = [if which == TEMPERED { sum } else { sums[0] }, sum];
        which += 1;
    }
    (top, sums)
}

/// # Safety
/// `plan` was made for `views` and the grid. The blocks of one row can all run at once, unless no row
/// needs its total mass and no raw log-probability is wanted.
#[inline]
pub unsafe fn sample<T: Float<Compute = f32>, E: Exponential>(
    views: Drawing<T>,
    plan: SamplePlan,
    memory: &Shared<u32, SampleMemory>,
) {
    arch::mark();
    let ranking = Ranking::<T, u32>::new(true);
    // SAFETY: the caller's promise. Masses are taken only where the row's greatest logit is finite.
    unsafe {
        let (memory, team) = (Memory::new(memory.base()), Team::new(&plan.cover, &views.workspace));
        let (block, number) = (&mut Block::new(memory), plan.first_row + team.line as usize);
        let row = Row::new(views.logits.parts().0, &plan.cover, &team);
        let (filters, wants_raw) = (views.filters(&plan, number), views.raw_log_probs.cols() > 0);

        let (leader, held) = row.read_group(team.group(), ranking);
        let (mut top, mut sums) = (Top::UNKNOWN, [0; 2]);
        if filters.needs_total() | wants_raw {
            (top, sums) = sum_masses::<T, E>((&team, block, &row), (leader, held), filters, wants_raw);
        }
        let is_plain = filters.are_off() & top.is_finite::<T>();
        if !team.arrive(block, (!is_plain).then_some(leader)) {
            return;
        }

        let (histogram, candidates) = (Histogram::cleared(memory), Candidates::new(row, ranking, memory));
        let (mut chooser, random) = (Chooser { block, histogram, candidates, filters }, views.draw(&plan, number));
        let has_sums = filters.needs_total() & top.is_finite::<T>();
        let own_sum = if has_sums { team.left_sum(TEMPERED, sums[0]) } else { (0, 0) };
        let leaders = (!is_plain).then(|| team.leaders(leader, Ranking::<T, u32>::highest()));
        let best = leaders.as_ref().map_or([top.0; 2], |leaders| leaders.best(chooser.block));
        top = Top(best[0]);
        let is_greedy = filters.is_greedy() | top.is_infinity::<T>();
        let masses = top.masses::<T, E>(filters, TEMPERED);
        let kept = match &leaders {
            _ if !(filters.are_valid() & (top.is_finite::<T>() | top.is_infinity::<T>())) => None,
            None => Some(chooser.stretch(Span { first: top.0, last: masses.last_with(-1) }, own_sum, random)),
            Some(leaders) if is_greedy => Some(chooser.greedy(leaders, top.0)),
            Some(leaders) => {
                let total = if has_sums { chooser.block.sums(own_sum.1)[1] } else { 0 };
                Some(chooser.filter((leaders, best), &masses, total))
            }
        };
        let drawn = kept.and_then(|kept| chooser.draw(kept, (!is_greedy).then_some(&masses), random));

        let has_raw = wants_raw & top.is_finite::<T>();
        let raw_total = if has_raw { chooser.block.sums(team.left_sum(RAW, sums[1]).1)[1] } else { 0 };
        if back_end::thread_id() == 0 {
            let token = drawn.map_or(-1, |(position, _)| position.into());
            let cutoff = kept.map_or(f32::NAN, |kept| ranking.element(kept.keys.last).cast());
            views.report(number, token, cutoff, |which| match drawn {
                None => f32::NAN,
                Some(_) if top.is_infinity::<T>() | (is_greedy & (which == TEMPERED)) => 0.0,
                Some((position, total)) => {
                    let total = if which == RAW { raw_total } else { total };
                    top.masses::<T, E>(filters, which).log_probability(row.at(position), total)
                }
            });
        }
    }
}
