//! One step of sampling.

use super::block::{Block, unit_sum};
use super::choice::{Chooser, logit_of};
use super::drawing::{Drawing, RAW, SamplePlan, TEMPERED};
use super::filters::Filters;
use super::keys::{Ranking, Span};
use super::leaders::Leaders;
use super::masses::Exponential;
use super::memory::{Memory, SampleMemory};
use super::row::{Held, Row};
use super::team::{Team, Teamwork};
use super::top::Top;
use crate::arch::{self, back_end};
use crate::element::Float;
use crate::tile::Shared;

/// The team finds the greatest logit, and each unit leaves the sums of its masses while it still holds
/// them: the tempered one if the filters need it, and the raw one if that is wanted. It gives those too.
///
/// # Safety
/// The team's blocks can all run at once, and `leader` and `held` are from this thread's group.
#[inline]
unsafe fn sum_masses<T: Float<Compute = f32>, E: Exponential>(
    (team, block, row): (&Team, &mut Block, &Row<T>),
    (leader, held): (u32, Held<T>),
    filters: Filters,
    wants_raw: bool,
) -> (Top, [u64; 2]) {
    // SAFETY: the caller's promise.
    let top = Top(unsafe { team.least(block, leader) });
    let (group, masses) = (team.group(), |which: u32| top.masses::<T, E>(filters, which));
    let wanted = if top.is_finite::<T>() { [filters.needs_total(), wants_raw] } else { [false; 2] };
    // SAFETY: the same, and the greatest logit is finite.
    let sums = unsafe {
        if row.is_held() {
            leave_sums(team, wanted, |which| masses(which).of_held(&held, row.steps_of(group)))
        } else {
            leave_sums(team, wanted, |which| {
                let mut sum = 0;
                masses(which).for_each(row, group, |_, mass| sum += u64::from(mass));
                sum
            })
        }
    };
    (top, sums)
}

/// Leaves and gives this unit's sum for each distribution that is `wanted`.
#[inline]
fn leave_sums(team: &Team, wanted: [bool; 2], of_thread: impl Fn(u32) -> u64) -> [u64; 2] {
    let (mut which, mut sums) = (if wanted[0] { TEMPERED } else { RAW }, [0; 2]);
    while which <= if wanted[1] { RAW } else { TEMPERED } {
        back_end::keep_rolled();
        let sum = unit_sum(of_thread(which));
        team.leave_sum(which, sum);
        sums = [if which == TEMPERED { sum } else { sums[0] }, sum];
        which += 1;
    }
    sums
}

/// The last key that the filters keep, unless the row has no distribution. `best` is as the leaders gave
/// it, and `sum` is this thread's share of the row's mass.
///
/// # Safety
/// The leaders are those of the chooser's row.
#[inline]
unsafe fn last_kept<T: Float<Compute = f32>, E: Exponential>(
    chooser: &mut Chooser<'_, T>,
    (leaders, best): (&Leaders<u32>, [u32; 2]),
    filters: Filters,
    sum: u64,
) -> Option<u32> {
    let top = Top(best[0]);
    if !top.has_distribution::<T>(filters) {
        return None;
    }
    let (masses, is_greedy) = (top.masses::<T, E>(filters, TEMPERED), top.is_greedy::<T>(filters));
    let of_min_p = top.last_of_min_p(filters, masses);
    let selects = !is_greedy & (filters.has_top_k() | filters.has_top_p());
    let (mut bounds, mut total) = ((Span { first: top.0, last: of_min_p }, of_min_p), 0);
    if selects {
        total = if filters.needs_total() { chooser.block.total(sum) } else { 0 };
        bounds = chooser.bounds((leaders, best), (filters, masses), total);
    }
    chooser.narrow(leaders, bounds.0);
    Some(if selects {
        // SAFETY: the caller's promise, and the greatest logit is finite.
        unsafe { chooser.filter(bounds, (filters, masses), total) }.min(of_min_p)
    } else {
        of_min_p
    })
}

/// # Safety
/// `plan` was made for the views and the grid, and each row is contiguous. The blocks of one row can all run
/// at once, unless no row needs its total mass and no raw log-probability is wanted.
#[inline]
pub unsafe fn sample<T: Float<Compute = f32>, E: Exponential>(
    views: Drawing<T>,
    workspace: Teamwork,
    plan: SamplePlan,
    memory: &Shared<u32, SampleMemory>,
) {
    arch::mark();
    let ranking = Ranking::<T, u32>::new(true);
    // SAFETY: the caller's promise. Masses are taken only where the row's greatest logit is finite.
    unsafe {
        let (memory, team) = (Memory::new(memory.base()), Team::new(&plan.cover, &workspace));
        let (block, number) = (&mut Block::new(memory), plan.first_row + team.line as usize);
        let row = Row::new(views.logits.parts().0, 1, &plan.cover, &team);
        let (filters, wants_raw) = (views.filters(&plan, number), views.raw_log_probs.cols() > 0);

        let (leader, held) = row.read_group(team.group(), ranking);
        let (mut top, mut sums) = (Top::UNKNOWN, [0; 2]);
        if filters.needs_total() | wants_raw {
            (top, sums) =
                sum_masses::<T, E>((&team, block, &row), (leader, held), filters, wants_raw);
        }
        let is_plain = filters.are_off() & top.is_finite::<T>();
        if !team.arrive(block, (!is_plain).then_some(leader)) {
            return;
        }

        let mut chooser = Chooser::new(block, row, memory);
        let has_sums = filters.needs_total() & top.is_finite::<T>();
        let own_sum = if has_sums { team.left_sum(TEMPERED, sums[0]) } else { (0, 0) };
        let last = if is_plain {
            Some(top.masses::<T, E>(filters, TEMPERED).last_with(-1))
        } else {
            let leaders = team.leaders(leader, Ranking::<T, u32>::highest());
            let best = leaders.best(chooser.block);
            top = Top(best[0]);
            last_kept::<T, E>(&mut chooser, (&leaders, best), filters, own_sum.1)
        };
        let masses = (!top.is_greedy::<T>(filters)).then(|| top.masses::<T, E>(filters, TEMPERED));
        let kept = |last: u32| (Span { first: top.0, last }, is_plain.then_some(own_sum));
        let drawn =
            last.and_then(|last| chooser.draw(kept(last), masses, views.draw(&plan, number)));

        let has_raw = wants_raw & top.is_finite::<T>();
        let raw_total =
            if has_raw { chooser.block.total(team.left_sum(RAW, sums[1]).1) } else { 0 };
        if back_end::thread_id() == 0 {
            let token = drawn.map_or(-1, |(position, _)| position.into());
            let cutoff = last.map_or(f32::NAN, logit_of::<T>);
            views.report(number, token, cutoff, |which| match drawn {
                None => f32::NAN,
                Some(_) if top.is_certain::<T>(filters, which) => 0.0,
                Some((position, total)) => {
                    let total = if which == RAW { raw_total } else { total };
                    top.masses::<T, E>(filters, which).log_probability(row.at(position), total)
                }
            });
        }
    }
}
