//! Rounds that end a launch, and launches that go on from their partials.
//!
//! The partial of the round `r` for a row is `Form::partials[r]` bytes: the accumulator's words, and in its
//! last 8 bytes the element that was picked, if one was. A source has one for each row, in order.

use super::super::group::{self, Group};
use super::super::relay;
use super::folds::{Fold, Greatest};
use super::operands::retyped;
use super::{Operands, Program};
use crate::arch::back_end;
use crate::arch::memory::Pointer;
use crate::element::{Float, Number, Real, Value, for_each_word, from_words};

/// The logarithm of the parts that a relay joins at a time, where each is a block, and where each is a thread.
pub const BLOCK_FAN: u32 = 6;
pub const ALONE_FAN: u32 = 4;

/// Combines `count` accumulators, which the lanes of `group` take in turn.
#[inline]
fn combine_all<C: Real, F: Fold<C>>(
    group: Group,
    count: u32,
    get: impl Fn(u32) -> F::Acc,
) -> F::Acc {
    let mut next = group.rank();
    let mut acc = if next < count { get(next) } else { F::identity() };
    while next + group.lanes() < count {
        back_end::keep_rolled();
        next += group.lanes();
        acc = F::combine(acc, get(next));
    }
    F::across(acc, group)
}

/// What a row's threads know of the launches before and after theirs. If each works `ALONE`, a thread is a
/// part. Otherwise a part is a team, and a whole block if there are several.
pub struct Passes<'a, T: Float, P: Program<T>, const ALONE: bool> {
    pub operands: &'a Operands<T, P::Out>,
    pub group: Group,
    pub row: u32,
    pub part: u32,
    /// Whether this thread is its team's first, and has a row.
    pub is_first: bool,
}

impl<T: Float, P: Program<T>, const ALONE: bool> Passes<'_, T, P, ALONE> {
    #[inline]
    pub fn leads(&self) -> bool {
        self.is_first & (self.part == 0)
    }

    /// The place of the accumulator and of the picked element in the partial `number` from `first` on.
    #[inline]
    fn partial<A: Value, const ROUND: usize>(
        first: Pointer<u32>,
        number: usize,
    ) -> (Pointer<A>, Pointer<T::Compute>) {
        debug_assert!(A::BYTES <= P::FORM.partials[ROUND]);
        let words = P::FORM.partials[ROUND] / 4;
        (retyped(first.add(number * words)), retyped(first.add((number + 1) * words - 2)))
    }

    /// The result of a round that an earlier launch has done.
    ///
    /// # Safety
    /// The plan was made for the operands.
    #[inline]
    pub unsafe fn known<F: Fold<T::Compute>, const ROUND: usize>(
        &self,
        picks: bool,
    ) -> Option<(F::Acc, T::Compute)> {
        let plan = &self.operands.plan;
        if const { !P::FORM.is_reproducible } || ROUND as u32 >= plan.known {
            return None;
        }
        let (first, frame) = self.operands.gathered[ROUND].parts();
        let of = |source: u32| {
            Self::partial::<F::Acc, ROUND>(
                first.add(source as usize * frame.strides[0]),
                self.row as usize,
            )
        };
        // SAFETY: the caller's promise.
        unsafe {
            let acc = combine_all::<_, F>(self.group, plan.sources, |source| of(source).0.read());
            let pick = if picks {
                combine_all::<_, Greatest>(self.group, plan.sources, |source| of(source).1.read())
            } else {
                T::Compute::ZERO
            };
            Some((acc, pick))
        }
    }

    /// Whether this launch ends with its first round.
    #[inline]
    pub fn stops(&self) -> bool {
        P::FORM.is_reproducible && self.operands.plan.stops
    }

    /// Ends a round of which this part has `acc`. Of several parts, only the last to arrive goes on.
    /// `pick` gives the element to publish with it, or minus infinity if another shard has that.
    ///
    /// # Safety
    /// The plan was made for the operands and the grid.
    #[inline]
    pub unsafe fn end<F: Fold<T::Compute>, const ROUND: usize>(
        &mut self,
        mut acc: F::Acc,
        pick: Option<impl FnOnce() -> T::Compute>,
    ) -> Option<F::Acc> {
        // SAFETY: the caller's promise.
        unsafe {
            if const { P::FORM.is_reproducible } && self.operands.plan.relay[0] > 1 {
                acc = self.relay::<F>(acc)?;
            }
            if !self.stops() {
                return Some(acc);
            }
            if self.leads() {
                let to = Self::partial::<F::Acc, ROUND>(
                    self.operands.partials.parts().0,
                    self.row as usize,
                );
                to.0.write(acc);
                if let Some(pick) = pick {
                    to.1.write(pick());
                }
            }
            None
        }
    }

    /// The last of each few parts to arrive goes on for them all, as one part of the next stage. The same
    /// word of neighbouring rows lies side by side.
    #[inline]
    unsafe fn relay<F: Fold<T::Compute>>(&mut self, mut acc: F::Acc) -> Option<F::Acc> {
        if !ALONE && !group::in_first_warp() {
            return None;
        }
        let (plan, fan) = (&self.operands.plan, if ALONE { ALONE_FAN } else { BLOCK_FAN });
        let (rows, row) = (plan.rows[1] - plan.rows[0], self.row - plan.rows[0]);
        let ([mut parts, slots], mut partials, mut counters) = (plan.relay, 0, 0);
        while parts > 1 {
            back_end::keep_rolled();
            let (team, lowest) = (self.part >> fan, self.part >> fan << fan);
            let size = (parts - lowest).min(1 << fan);
            let word = |part: u32, word: usize| {
                let slot = (partials + part) * rows + row;
                self.operands.scratch.parts().0.add((word as u32 * slots + slot) as usize)
            };
            // SAFETY: the plan gives each part of each stage a partial, and each team a counter.
            unsafe {
                let is_last = self.is_first && {
                    for_each_word(acc, |at, value| word(self.part, at).write(value));
                    relay::arrive(
                        self.operands.counters.parts().0,
                        (counters + team) * rows + row,
                        size,
                    )
                };
                if !if ALONE { is_last } else { group::first_thread_says(is_last) } {
                    return None;
                }
                if !ALONE {
                    back_end::order_lanes();
                }
                let group = if ALONE { self.group } else { Group::UNIT };
                acc = combine_all::<_, F>(group, size, |next| {
                    from_words(|at| word(lowest + next, at).read())
                });
            }
            (partials, parts, self.part) = (partials + parts, parts.div_ceil(1 << fan), team);
            counters += parts;
        }
        Some(acc)
    }
}
