//! Rows that stay in registers, and so are read once.

use super::super::group::{self, Group};
use super::super::held::FEW;
use super::super::pair::Pair;
use super::super::vector::{LOADS_ANYWHERE, width};
use super::folds::{Fold, Product};
use super::share::{Lane, Pairs, Share, Slots, Span};
use super::strips::leave_sums;
use super::team::{BLOCK, Meeting, Team};
use super::{At, Operands, Program, Rounds, Row};
use crate::arch::{self, back_end};
use crate::element::{Float, Number, Value};
use crate::meta::{Counted, Extents, unroll};
use crate::tile::Shared;
use core::marker::PhantomData;

/// The kinds of rows of [`held`]. The first two start and end on multiples of 16 bytes, as do the weight and
/// the bias; a lane holds [`FEW`] elements of the first. A ragged row's matrices all start equally far from
/// such a multiple, and it has a thread for each element of its edge.
pub const TINY: u8 = 0;
pub const ALIGNED: u8 = 1;
pub const RAGGED: u8 = 2;

/// The elements that a lane holds.
pub struct Each<T, P, const KIND: u8>(PhantomData<(T, P)>);

impl<T: Float, P: Program<T>, const KIND: u8> Extents for Each<T, P, KIND> {
    const DIMS: &'static [usize] = &[if KIND == TINY { FEW } else { P::FORM.each }];
}

pub type HeldSlots<T, P, const KIND: u8> = Slots<T, Each<T, P, KIND>>;

/// A lane's two sums for each pair of its columns.
pub type ColumnSums<C> = [[Pair<C>; 2]; FEW / 2];

/// A thread's part of a row, which it has read.
pub struct Held<'a, T: Float, P: Program<T>, V, const IS_RAGGED: bool> {
    pub span: Span<'a, T, P>,
    pub share: Share<V>,
    /// The place of its element of the edge, and that.
    edge: (Option<u32>, At<T::Compute>),
    pub team: Team,
    /// The number of its boxes, its block's place among those of the row, and how many they are.
    place: [u32; 3],
    pub recalled: [T::Compute; 2],
    sums: ColumnSums<T::Compute>,
    /// In the last row of a strip: that strip, and where its columns end.
    pub ends_strip: Option<(u32, u32)>,
}

impl<'a, T: Float, P: Program<T>, V: Extents, const IS_RAGGED: bool> Held<'a, T, P, V, IS_RAGGED> {
    /// Reads this thread's part of `span`.
    ///
    /// # Safety
    /// The plan was made for the operands and the grid, and the blocks of one row can all run at once.
    #[inline]
    pub unsafe fn new(span: Span<'a, T, P>, team: Team, place: [u32; 3]) -> Self {
        let edge = if IS_RAGGED && place[1] == 0 { span.edge(team.rank()) } else { None };
        let lane = Lane::new::<T, V>(span.ends[0], &team, place[1]);
        let sums = const { [[Pair(T::Compute::ZERO, T::Compute::ZERO); 2]; FEW / 2] };
        let (edge, recalled) = ((edge, span.element(edge)), [T::Compute::ZERO; 2]);
        let mut held =
            Held { span, share: Share::EMPTY, edge, team, place, recalled, sums, ends_strip: None };
        span.load(lane, &mut held.share);
        span.load_weights(&mut held.share);
        held.recalled = span.recall();
        held
    }

    #[inline]
    fn at(&self, index: usize) -> At<T::Compute> {
        if IS_RAGGED && index == Pairs::<T, V>::COUNT {
            self.edge.1
        } else {
            self.span.at(&self.share, index)
        }
    }
}

impl<T: Float, P: Program<T>, V: Extents, const IS_RAGGED: bool> Rounds<T>
    for Held<'_, T, P, V, IS_RAGGED>
{
    #[inline]
    fn number(&self) -> u32 {
        self.span.row
    }

    #[inline]
    fn leads(&self) -> bool {
        (self.team.rank() == 0) & (self.place[1] == 0) & self.exists()
    }

    #[inline]
    fn fold_and_pick<F: Fold<T::Compute>, const ROUND: usize>(
        &mut self,
        picked: Option<i64>,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> Option<(F::Acc, T::Compute)> {
        debug_assert!(F::Acc::BYTES <= P::FORM.partials[ROUND]);
        let place = picked.filter(|&column| self.owns(column)).and_then(|at| self.span.place(at));
        let pick = self.span.element(place).inputs[0].0;
        let own = F::of_group::<Pairs<T, V, IS_RAGGED>>(|at| term(self.at(at)), self.team.group);
        let (acc, [number, part, parts]) = (self.team.in_block::<_, F>(own), self.place);
        if parts == 1 {
            return Some((acc, pick));
        }
        let box_len = P::FORM.most_bytes() / 4;
        let first = self.span.operands.counters.parts().0.add((number * parts) as usize * box_len);
        // SAFETY: the promise to `new`. A box is free again once its round is over.
        Some((unsafe { self.team.in_grid::<_, F>(acc, (first, box_len), [part, parts]) }, pick))
    }
}

impl<T: Float, P: Program<T>, V: Extents, const IS_RAGGED: bool> Row<T>
    for Held<'_, T, P, V, IS_RAGGED>
{
    const IS_RAGGED: Option<bool> = Some(IS_RAGGED);

    #[inline]
    fn is_ragged(&self) -> bool {
        IS_RAGGED
    }

    #[inline]
    fn exists(&self) -> bool {
        self.span.ends[2] > 0
    }

    #[inline]
    fn recalled(&self) -> [T::Compute; 2] {
        self.recalled
    }

    #[inline]
    fn owns(&self, column: i64) -> bool {
        self.span.place(column).is_some_and(|place| {
            if IS_RAGGED && self.span.on_edge(place).is_some() {
                return self.edge.0 == Some(place);
            }
            let Lane { first, step } = self.share.lane;
            let past = place.wrapping_sub(first);
            (past < V::COUNT as u32 * step) & (past & (step - 1) < width::<T>() as u32)
        })
    }

    #[inline]
    fn write(&mut self, outputs: impl Fn(At<T::Compute>) -> [Pair<T::Compute>; 2]) {
        self.span.store(&self.share, &outputs);
        if const { IS_RAGGED }
            && let Some(place) = self.edge.0
        {
            self.span.write_element(place, outputs(self.edge.1));
        }
    }

    #[inline]
    fn add_to_columns(&mut self, terms: impl Fn(At<T::Compute>) -> [Product<T::Compute>; 2]) {
        unroll::<Pairs<T, V>>(|index| {
            let ([[a, b], [c, d]], [first, second]) = (terms(self.at(index)), self.sums[index]);
            self.sums[index] = [a.fma(b, first), c.fma(d, second)];
        });
        // Were this after the last row, LLVM would put off each row's additions, and keep their terms.
        if let Some(strip) = self.ends_strip {
            // SAFETY: the promise to `new`.
            unsafe { leave_sums::<T, P>(self.span.operands, &self.sums, self.share.lane, strip) };
        }
    }
}

/// Rows of that `KIND`, which the blocks of a launch hold between them.
///
/// # Safety
/// The plan was made for the operands and the grid, and the blocks of one row can all run at once.
#[inline]
pub unsafe fn held<T: Float, P: Program<T>, const KIND: u8, const IS_RAGGED: bool>(
    operands: Operands<T, P::Out>,
    meeting: &Shared<u64, Meeting>,
) {
    arch::mark();
    let plan = &operands.plan;
    // Saying what few values these can have saves the code for the others.
    let is_wide = back_end::block_threads() as usize == BLOCK;
    let group = if is_wide { Group::UNIT } else { Group { levels: plan.levels } };
    let units = if KIND == TINY { 0 } else { plan.units & if is_wide { 3 } else { 1 } };
    let (parts, team) = (
        if KIND == TINY { 1 } else { plan.parts.divisor },
        Team::new(group, units, meeting).planned(plan),
    );
    let (top, part) =
        if KIND == TINY { (group::block(), 0) } else { plan.parts.divide(group::block()) };
    let row = plan.rows[0] + team.number(top);
    // A team past the last row holds nothing, and keeps its block together.
    let (row, len) = if row < plan.rows[1] { (row, plan.len as u32) } else { (0, 0) };
    // SAFETY: the caller's promise.
    unsafe {
        let aligned = [!(IS_RAGGED && LOADS_ANYWHERE), !IS_RAGGED];
        let span = Span::<T, P>::new(&operands, (row, 0, len), IS_RAGGED, aligned);
        let held = &mut Held::<T, P, HeldSlots<T, P, KIND>, IS_RAGGED>::new(
            span,
            team,
            [top, part, parts],
        );
        P::run(held, &operands);
    }
}
