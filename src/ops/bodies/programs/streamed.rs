//! Rows that are read again for each round. That takes any length and any address, and needs no other block.

use super::super::group::{self, Group, UNIT};
use super::super::pair::Pair;
use super::super::vector::width;
use super::folds::{Fold, Product};
use super::passes::Passes;
use super::share::{Lane, Pairs, Share, Slots, Span};
use super::strips::sums_of;
use super::team::{Meeting, Team};
use super::{At, Operands, Program, Rounds, Row};
use crate::arch::{self, back_end};
use crate::element::{Float, Number};
use crate::meta::{Counted, Extents, S, unroll};
use crate::tile::Shared;
use core::marker::PhantomData;

/// The elements that a lane reads at a time.
struct Each<T, P>(PhantomData<(T, P)>);

impl<T: Float, P: Program<T>> Extents for Each<T, P> {
    const DIMS: &'static [usize] = &[P::FORM.each_streamed()];
}

type Vectors<T, P> = Slots<T, Each<T, P>>;

struct Streamed<'a, T: Float, P: Program<T>> {
    span: Span<'a, T, P>,
    team: Team,
    passes: Passes<'a, T, P, false>,
    /// Its strip, and whether it is the first row of that.
    strip: (u32, bool),
}

impl<T: Float, P: Program<T>> Streamed<'_, T, P> {
    /// The elements that the team reads at a time.
    #[inline]
    fn stride(&self) -> u32 {
        ((Vectors::<T, P>::COUNT * width::<T>()) as u32) << self.team.levels()
    }

    /// Calls `body` with each of this lane's shares that starts before `end`.
    #[inline]
    fn for_each_share(
        span: Span<'_, T, P>,
        mut lane: Lane,
        [stride, end]: [u32; 2],
        mut body: impl FnMut(&Share<Vectors<T, P>>),
    ) {
        while lane.first < end {
            back_end::keep_rolled();
            let share = &mut { Share::EMPTY };
            span.load(lane, share);
            span.load_weights(share);
            body(share);
            lane.first += stride;
        }
    }

    #[inline]
    fn lane(&self) -> Lane {
        Lane::new::<T, Vectors<T, P>>(self.span.ends[0], &self.team, 0)
    }

    /// Calls `body` with each of this lane's shares that has an element.
    #[inline]
    fn visit_shares(&self, body: impl FnMut(&Share<Vectors<T, P>>)) {
        Self::for_each_share(self.span, self.lane(), [self.stride(), self.span.ends[1]], body);
    }

    /// Calls `body` with the place of each of this lane's elements of the edge, and that.
    #[inline]
    fn visit_edge(&self, mut body: impl FnMut(u32, At<T::Compute>)) {
        let mut number = self.team.rank();
        while let Some(place) = self.span.edge(number) {
            back_end::keep_rolled();
            body(place, self.span.element(Some(place)));
            number += 1 << self.team.levels();
        }
    }

    #[inline]
    fn in_any_order<F: Fold<T::Compute>>(
        &mut self,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> F::Acc {
        let mut acc = F::identity();
        self.visit_shares(|share| {
            acc = F::add::<Pairs<T, Vectors<T, P>>>(acc, |index| term(self.span.at(share, index)));
        });
        self.visit_edge(|_, at| acc = F::add::<S<1>>(acc, |_| term(at)));
        self.team.in_block::<_, F>(F::across(acc, self.team.group))
    }

    /// As the blocks that hold a row would: a lane keeps what two of them would have posted.
    #[inline]
    fn in_order<F: Fold<T::Compute>>(
        &mut self,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> F::Acc {
        let (span, lane, stride) = (self.span, self.lane(), self.stride());
        // It is the same for all of the block, with a row or without.
        let count = (span.operands.plan.len as u32).div_ceil(stride);
        let (mut kept, mut last, mut part) = ([F::identity(); 2], F::identity(), 0);
        Self::for_each_share(span, lane, [stride, lane.first + count * stride], |share| {
            let item = |index: usize| term(span.at(share, index));
            last = self
                .team
                .in_block::<_, F>(F::of_group::<Pairs<T, Vectors<T, P>>>(item, self.team.group));
            unroll::<S<2>>(|half| {
                let is_its = part % (2 * UNIT) == half as u32 * UNIT + Group::UNIT.rank();
                kept[half] = if is_its { F::combine(kept[half], last) } else { kept[half] };
            });
            part += 1;
        });
        if count == 1 {
            return last;
        }
        F::combine(F::across(kept[0], Group::UNIT), F::across(kept[1], Group::UNIT))
    }
}

impl<T: Float, P: Program<T>> Rounds<T> for Streamed<'_, T, P> {
    #[inline]
    fn number(&self) -> u32 {
        self.span.row
    }

    #[inline]
    fn leads(&self) -> bool {
        self.passes.leads()
    }

    #[inline]
    fn fold_and_pick<F: Fold<T::Compute>, const ROUND: usize>(
        &mut self,
        picked: Option<i64>,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> Option<(F::Acc, T::Compute)> {
        let (operands, row) = (self.span.operands, self.span.row);
        // SAFETY: the promise to `streamed`.
        unsafe {
            if let Some(known) = self.passes.known::<F, ROUND>(picked.is_some()) {
                return Some(known);
            }
            let get = |column: i64| {
                let read = |place: usize| operands.input(0, row).add(place).read().cast();
                operands.local(column).map_or(T::Compute::LOWEST, read)
            };
            let pick = picked.filter(|&column| self.owns(column)).map_or(T::Compute::ZERO, get);
            let acc = if const { F::ANY_ORDER } {
                self.in_any_order::<F>(term)
            } else {
                self.in_order::<F>(term)
            };
            Some((
                self.passes.end::<F, ROUND>(acc, picked.map(|column| move || get(column)))?,
                pick,
            ))
        }
    }
}

impl<T: Float, P: Program<T>> Row<T> for Streamed<'_, T, P> {
    const IS_RAGGED: Option<bool> = None;

    #[inline]
    fn is_ragged(&self) -> bool {
        !self.span.operands.plan.len.is_multiple_of(width::<T>())
    }

    #[inline]
    fn exists(&self) -> bool {
        self.span.ends[2] > 0
    }

    #[inline]
    fn recalled(&self) -> [T::Compute; 2] {
        self.span.recall()
    }

    #[inline]
    fn owns(&self, column: i64) -> bool {
        self.span.place(column).is_some_and(|place| {
            if let Some(number) = self.span.on_edge(place) {
                return number & ((1 << self.team.levels()) - 1) == self.team.rank();
            }
            let Lane { first, step } = self.lane();
            let past = place.wrapping_sub(first) & (self.stride() - 1);
            (past < Vectors::<T, P>::COUNT as u32 * step)
                & (past & (step - 1) < width::<T>() as u32)
        })
    }

    #[inline]
    fn write(&mut self, outputs: impl Fn(At<T::Compute>) -> [Pair<T::Compute>; 2]) {
        self.visit_shares(|share| self.span.store(share, &outputs));
        self.visit_edge(|place, at| self.span.write_element(place, outputs(at)));
    }

    /// The sums stay in memory, and each column has the same thread in all rows.
    #[inline]
    fn add_to_columns(&mut self, terms: impl Fn(At<T::Compute>) -> [Product<T::Compute>; 2]) {
        let (mut place, (strip, is_first)) = (self.team.rank(), self.strip);
        while place < self.span.ends[2] {
            back_end::keep_rolled();
            let terms = terms(self.span.element(Some(place)));
            unroll::<S<2>>(|which| {
                if which < P::FORM.column_sums {
                    let (sum, [a, b]) = (
                        sums_of(self.span.operands, which, strip).add(place as usize),
                        terms[which],
                    );
                    // SAFETY: the promise to `streamed`.
                    unsafe {
                        sum.write(crate::math::fma(
                            a.0,
                            b.0,
                            if is_first { T::Compute::ZERO } else { sum.read() },
                        ))
                    };
                }
            });
            place += 1 << self.team.levels();
        }
        // Another thread may write these elements, in place.
        arch::synchronize();
    }
}

/// A team for each part of each row; or for each strip, if the program sums down the columns.
///
/// # Safety
/// The plan was made for the operands and the grid.
#[inline]
pub unsafe fn streamed<T: Float, P: Program<T>>(
    operands: Operands<T, P::Out>,
    meeting: &Shared<u64, Meeting>,
) {
    arch::mark();
    let (plan, has_strips) = (&operands.plan, P::FORM.column_sums > 0);
    let mut team = Team::new(Group { levels: plan.levels }, plan.units, meeting).planned(plan);
    let (top, part) = plan.parts.divide(group::block());
    let (strip, offset) = (team.number(top), part as usize * plan.part_len as usize);
    let (len, mut first) = ((plan.len - offset).min(plan.part_len as usize) as u32, plan.rows[0]);
    loop {
        let is_there = (first + strip < plan.rows[1]) & (!has_strips | (strip < plan.strips));
        let (row, len) = if is_there { (first + strip, len) } else { (0, 0) };
        let is_first = is_there & (team.rank() == 0);
        let passes = Passes { operands: &operands, group: team.group, row, part, is_first };
        // SAFETY: the caller's promise.
        unsafe {
            let span = Span::<T, P>::new(&operands, (row, offset, len), true, plan.aligned);
            let mut streamed = Streamed { span, team, passes, strip: (strip, first == 0) };
            P::run(&mut streamed, &operands);
            team = streamed.team;
        }
        first += plan.strips;
        if !has_strips || first >= plan.rows[1] {
            return;
        }
    }
}
