//! Programs that also sum down the columns, as for the gradient of a weight.
//!
//! Of `n` *strips*, the strip `s` is the rows `s`, `s + n` and so on. One team takes them in order, and
//! leaves its sums in the workspace. A second launch adds the strips up. Their number follows from the shape
//! alone, and so do the bits.

use super::super::group::{self, Group};
use super::super::held::FEW;
use super::super::vector::{self, width};
use super::held::{ALIGNED, ColumnSums, Held, HeldSlots};
use super::operands::retyped;
use super::share::{Lane, Share, Slots, Span};
use super::team::{BLOCK, Meeting, Team};
use super::{Operands, Program};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Element, Float, Number, Value};
use crate::meta::{S, unroll};
use crate::tile::{Shared, View, ViewMut};

/// The sums `which` of `strip`, with one for each column.
#[inline]
pub(super) fn sums_of<T: Float, Out: Value>(
    operands: &Operands<T, Out>,
    which: usize,
    strip: u32,
) -> Pointer<T::Compute> {
    let plan = &operands.plan;
    retyped(operands.scratch.parts().0)
        .add((which * plan.strips as usize + strip as usize) * plan.len)
}

/// `held` for aligned rows, with a team for each strip. Where two blocks still fit an SM, which
/// is for halves with one sum, it reads a row while it works on the one before.
///
/// # Safety
/// The plan was made for the operands and the grid, and the blocks of one row can all run at once.
#[inline]
pub unsafe fn strips<T: Float, P: Program<T>>(
    operands: Operands<T, P::Out>,
    meeting: &Shared<u64, Meeting>,
) {
    const { assert!(P::FORM.each == FEW) };
    arch::mark();
    let plan = &operands.plan;
    let team = Team::new(Group { levels: plan.levels }, plan.units, meeting).planned(plan);
    let (top, part) = plan.parts.divide(group::block());
    let (strip, rows) = (team.number(top), plan.rows[1]);
    // SAFETY: the caller's promise.
    unsafe {
        let span_of = |row: u32| {
            let is_there = (row < rows) & (strip < plan.strips);
            let (row, len) = if is_there { (row, plan.len as u32) } else { (0, 0) };
            Span::<T, P>::new(&operands, (row, 0, len), false, [true; 2])
        };
        let place = [top, part, plan.parts.divisor];
        let held =
            &mut Held::<T, P, HeldSlots<T, P, ALIGNED>, false>::new(span_of(strip), team, place);
        let (lane, end, mut done) = (held.share.lane, held.span.ends[1], 0);
        while done < rows {
            back_end::keep_rolled();
            done += plan.strips;
            held.ends_strip = (done >= rows).then_some((strip, end));
            let next = span_of(done + strip);
            if const { T::BYTES == 2 && P::FORM.column_sums == 1 } {
                let ahead = &mut { Share::EMPTY };
                next.load(lane, ahead);
                let recalled = next.recall();
                P::run(held, &operands);
                held.share.take_inputs(ahead);
                held.recalled = recalled;
            } else {
                P::run(held, &operands);
                next.load(lane, &mut held.share);
                held.recalled = next.recall();
            }
            held.span = next;
        }
    }
}

/// Writes the `sums` of `lane` for the columns of `strip` before `end`.
///
/// # Safety
/// The plan was made for the operands, and has that strip unless `end` is 0.
#[inline]
pub(super) unsafe fn leave_sums<T: Float, P: Program<T>>(
    operands: &Operands<T, P::Out>,
    sums: &ColumnSums<T::Compute>,
    lane: Lane,
    (strip, end): (u32, u32),
) {
    // Otherwise each address would be worked out before the strip's first row, and take registers.
    let (each, first_column) = (width::<T::Compute>(), back_end::afresh(lane.first as usize));
    let lane = Lane { first: first_column as u32, ..lane };
    unroll::<S<2>>(|which| {
        unroll::<Slots<T::Compute, S<FEW>>>(|run| {
            let (slot, first) = (run * each / width::<T>(), run * each % width::<T>());
            if which < P::FORM.column_sums && lane.column(slot) < end {
                let vector = vector::gather(|at| {
                    let pair = sums[(run * each + at) / 2][which];
                    if at % 2 == 0 { pair.0 } else { pair.1 }
                });
                let to = sums_of(operands, which, strip).add(lane.column(slot) as usize + first);
                // SAFETY: the caller's promise.
                unsafe { vector::write(to, true, vector) };
            }
        });
    });
}

crate::value! {
    /// What [`add_strips`] adds.
    pub struct StripPlan {
        pub strips: u32,
        pub len: u32,
        /// The logarithm of the columns of a block. Its other threads share their strips.
        pub across: u32,
    }
}

/// Adds up the strips' sums: a block for some columns along x, and one of the two sums along y. Each thread
/// adds its strips in order, and then the threads of a column add theirs, halves first.
///
/// # Safety
/// `sums` has those of the plan for each y, and each total is empty or has its columns.
#[inline]
pub unsafe fn add_strips<T: Float>(
    sums: View<T::Compute>,
    totals: [ViewMut<T>; 2],
    plan: StripPlan,
    places: &Shared<T::Compute, S<BLOCK>>,
) {
    arch::mark();
    let (thread, which) = (back_end::thread_id(), back_end::block_index()[1]);
    let of = |view: &ViewMut<T>| (view.parts().0, view.cols());
    let (first, second) = (of(&totals[0]), of(&totals[1]));
    let (total, len) = if which == 0 { first } else { second };
    let column = (group::block() << plan.across) + (thread & ((1 << plan.across) - 1));
    let (is_wanted, step) = ((column as usize) < len, BLOCK as u32 >> plan.across);
    let (mut strip, mut sum) =
        (if is_wanted { thread >> plan.across } else { plan.strips }, T::Compute::ZERO);
    let mut from = sums
        .parts()
        .0
        .add((which * plan.strips as usize + strip as usize) * plan.len as usize + column as usize);
    // SAFETY: the caller's promise. A barrier lies between each write of a place and its read.
    unsafe {
        let mut add_eight = |first: u32, are_there: bool| {
            let mut batch = const { [T::Compute::ZERO; 8] };
            unroll::<S<8>>(|next| {
                if are_there || first + next as u32 * step < plan.strips {
                    batch[next] = from.read();
                }
                from = from.add(step as usize * plan.len as usize);
            });
            unroll::<S<8>>(|next| sum = sum + batch[next]);
        };
        while strip + 7 * step < plan.strips {
            back_end::keep_rolled();
            add_eight(strip, true);
            strip += 8 * step;
        }
        if strip < plan.strips {
            add_eight(strip, false);
        }
        let mut half = BLOCK as u32 / 2;
        while half >> plan.across > 0 {
            back_end::keep_rolled();
            if thread.wrapping_sub(half) < half {
                places.base().add(thread as usize).write(sum);
            }
            arch::synchronize();
            if thread < half {
                sum = sum + places.base().add((thread + half) as usize).read();
            }
            half /= 2;
        }
        if is_wanted & (thread >> plan.across == 0) {
            total.add(column as usize).write(sum.cast());
        }
    }
}
