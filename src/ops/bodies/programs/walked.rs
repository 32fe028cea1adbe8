//! Reductions along an axis with a stride. A thread takes a part of one row, and its neighbours the same
//! part of the next rows, so that their loads lie side by side.

use super::super::group::{self, Group};
use super::super::pair::Pair;
use super::folds::Fold;
use super::passes::Passes;
use super::reductions::{Reduced, Reducing};
use super::{At, Operands, Rounds};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Element, Float, Number};
use crate::meta::{Counted, Extents, S, unroll};

/// The pairs that a thread has in flight; and the same near its part's end.
type Many = S<16>;
type Few = S<2>;

struct Walked<'a, T: Float, R: Reducing<T>> {
    passes: Passes<'a, T, Reduced<R>, true>,
    start: Pointer<T>,
    /// Its first column in the whole row, and its length.
    first: i64,
    len: u32,
}

impl<T: Float, R: Reducing<T>> Walked<'_, T, R> {
    /// Adds `N` pairs from the element `done` on, which is at `from`. Unless they are all `there`, some may
    /// be past the end.
    #[inline]
    fn add<F: Fold<T::Compute>, N: Extents>(
        &self,
        acc: F::Acc,
        (from, done): &mut (Pointer<T>, u32),
        there: bool,
        term: &impl Fn(At<T::Compute>) -> F::Item,
    ) -> F::Acc {
        let (stride, first, mut values) =
            (self.passes.operands.plan.strides[1], *done, const { [T::ZEROED; 32] });
        let has = |at: usize| there || first + (at as u32) < self.len;
        unroll::<N>(|pair| {
            unroll::<S<2>>(|half| {
                values[2 * pair + half] =
                    // SAFETY: the promise to `walked`.
                    if has(2 * pair + half) { unsafe { from.read() } } else { R::PADDING.cast() };
                *from = from.add(stride);
            });
        });
        *done += 2 * N::COUNT as u32;
        F::add::<N>(acc, |pair| {
            let (both, zeros) = (
                Pair(values[2 * pair].cast(), values[2 * pair + 1].cast()),
                Pair::both(T::Compute::ZERO),
            );
            let column = self.first + i64::from(first + 2 * pair as u32);
            term(At {
                inputs: [both, zeros],
                weight: zeros,
                bias: zeros,
                column,
                present: (has(2 * pair), has(2 * pair + 1)),
            })
        })
    }
}

impl<T: Float, R: Reducing<T>> Rounds<T> for Walked<'_, T, R> {
    #[inline]
    fn number(&self) -> u32 {
        self.passes.row
    }

    #[inline]
    fn leads(&self) -> bool {
        self.passes.leads()
    }

    /// No reduction picks an element.
    #[inline]
    fn fold_and_pick<F: Fold<T::Compute>, const ROUND: usize>(
        &mut self,
        _picked: Option<i64>,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> Option<(F::Acc, T::Compute)> {
        // SAFETY: the promise to `walked`.
        if let Some(known) = unsafe { self.passes.known::<F, ROUND>(false) } {
            return Some(known);
        }
        let (mut acc, next) = (F::identity(), &mut (self.start, 0));
        while next.1 + 2 * Many::COUNT as u32 <= self.len {
            back_end::keep_rolled();
            acc = self.add::<F, Many>(acc, next, true, &term);
        }
        while next.1 < self.len {
            back_end::keep_rolled();
            acc = self.add::<F, Few>(acc, next, false, &term);
        }
        // SAFETY: the same.
        Some((
            unsafe { self.passes.end::<F, ROUND>(acc, None::<fn() -> T::Compute>) }?,
            T::Compute::ZERO,
        ))
    }
}

/// The first input is a vector that spans the tensor.
///
/// # Safety
/// The plan was made for the operands and the grid.
#[inline]
pub unsafe fn walked<T: Float, R: Reducing<T>>(operands: Operands<T, R::Out>) {
    arch::mark();
    let plan = &operands.plan;
    let (part, row) = plan.parts.divide(group::thread());
    if part >= plan.relay[0] {
        return;
    }
    let (row, offset) = (plan.rows[0] + row, part as usize * plan.part_len as usize);
    let ((outer, inner), [before, along, after]) = (plan.inner.divide(row), plan.strides);
    let start =
        operands.input(0, 0).add(outer as usize * before + inner as usize * after + offset * along);
    let passes =
        Passes { operands: &operands, group: Group { levels: 0 }, row, part, is_first: true };
    let (first, len) = (
        plan.settings.columns[0] + offset as i64,
        (plan.len - offset).min(plan.part_len as usize) as u32,
    );
    // SAFETY: the caller's promise.
    unsafe { Reduced::<R>::reduce(&mut Walked::<T, R> { passes, start, first, len }, &operands) };
}
