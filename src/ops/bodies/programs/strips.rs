//! Programs that also sum down the columns, as for the gradient of a weight.
//!
//! Of `n` *strips*, the strip `s` is the rows `s`, `s + n` and so on. One team takes them in order, and
//! leaves its sums in the workspace. A second launch adds the strips up. Their number follows from the shape
//! alone, and so do the bits.

use super::super::group::{self, Group};
use super::super::held::FEW;
use super::super::vector::{self, width};
use super::held::{ALIGNED, Held, HeldSlots};
use super::operands::retyped;
use super::share::{Share, Slots, Span};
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

/// [`held`](super::held) for aligned rows, with a team for each strip. It reads a row while it works on the
/// one before.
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
    let team = Team::new(Group { levels: plan.levels }, plan.units, meeting);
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
            let (next, ahead) = (span_of(done + strip), &mut { Share::EMPTY });
            next.load(lane, ahead);
            P::run(held, &operands);
            held.span = next;
            held.share.take_inputs(ahead);
        }

        let each = width::<T::Compute>();
        unroll::<S<2>>(|which| {
            unroll::<Slots<T::Compute, S<FEW>>>(|run| {
                let (slot, first) = (run * each / width::<T>(), run * each % width::<T>());
                if which < P::FORM.column_sums && lane.column(slot) < end {
                    let sums = vector::gather(|at| {
                        let pair = held.sums[(run * each + at) / 2][which];
                        if at % 2 == 0 { pair.0 } else { pair.1 }
                    });
                    let to =
                        sums_of(&operands, which, strip).add(lane.column(slot) as usize + first);
                    vector::write(to, true, sums);
                }
            });
        });
    }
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
        while strip < plan.strips {
            back_end::keep_rolled();
            let mut batch = const { [T::Compute::ZERO; 8] };
            unroll::<S<8>>(|next| {
                if strip < plan.strips {
                    batch[next] = from.read();
                }
                (strip, from) = (strip + step, from.add(step as usize * plan.len as usize));
            });
            unroll::<S<8>>(|next| sum = sum + batch[next]);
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
