//! Reductions of a few long rows, such as the logits of a small batch.
//!
//! Their time is latency, not bandwidth. So a unit takes one segment with all its loads in flight, and
//! the blocks of a row meet by [`mail`](super::mail).

use super::fold::{self, Row};
use super::group::{self, Group, UNIT};
use super::mail::{Boxes, Stamp};
use super::rows::{Exchange, RowPlan};
use super::segment::{Least, Masked, Whole};
use super::{Acc, Buffers, Finish};
use crate::arch::{self, back_end};
use crate::element::Element;
use crate::op::ReduceOp;
use crate::ops::Reduction;
use crate::tile::Shared;

/// Combines the accumulators of the `parts` blocks that share `row`, and gives the result to one thread
/// in all. Each block's first hardware warp calls it, with the accumulator in thread 0.
///
/// # Safety
/// The counters have room for those blocks' boxes.
#[inline]
pub(super) unsafe fn by_mail<T: Element, R: Reduction<T>>(
    buffers: &Buffers<T, R>,
    acc: Acc<T, R>,
    [row, part, parts]: [u32; 3],
) -> Option<Acc<T, R>> {
    let (op, thread) = (R::Op::default(), back_end::thread_id());
    // SAFETY: the caller's promise.
    let boxes = unsafe { Boxes::new(buffers.counters.parts().0, row, parts) };
    if !boxes.is_collector(part) {
        if thread == 0 {
            boxes.post(part, acc, Stamp::Part);
        }
        return None;
    }
    if thread >= UNIT {
        return None;
    }
    let (own, across) = (Group::UNIT.value_at(acc, 0), |acc| op.across(acc, Group::UNIT));
    let whole = boxes.collect(own, op.identity(), across, |left, right| op.combine(left, right));
    boxes.for_each_collected(|other| boxes.clear(other));
    (thread == 0).then_some(whole)
}

/// A row for each y of the grid, and two of its segments for each x. The rows start and end on
/// multiples of 16 bytes, and their segments are as long as a [`Whole`] one.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
pub unsafe fn spread<T: Element, R: Reduction<T>>(
    buffers: Buffers<T, R>,
    plan: RowPlan,
    finish: Finish<Acc<T, R>>,
    exchange: &Shared<Acc<T, R>, Exchange>,
) {
    arch::mark();
    let ((x, frame), thread) = (buffers.x.parts(), back_end::thread_id());
    let (part, number) = (group::block(), back_end::block_index()[1]);
    let (row, len) = (x.add(number * frame.strides[0]), frame.extents[1]);
    let position = (2 * part + thread / UNIT) * Whole::<T>::LEN;
    let (start, left) = (row.add(position as usize), (len as u32).saturating_sub(position));
    // SAFETY: the row and its output are in their views. There is a place for each thread, and a barrier
    // lies between its write and its reads.
    unsafe {
        let pivot = fold::pivot::<T, R>(row, 2, 1);
        let own = if part < plan.streamed {
            R::__reduce_segment(Whole::new(start, position as usize), pivot)
        } else {
            let len = left.min(Whole::<T>::LEN);
            let segment =
                Masked::<T, Least<T>>::new(Group::UNIT, start, len, false, position as usize);
            R::__reduce_segment(segment, pivot)
        };
        let places = exchange.base();
        places.add(thread as usize).write(own);
        arch::synchronize();
        if !group::in_first_warp() {
            return;
        }
        let both = R::Op::default().combine(places.read(), places.add(UNIT as usize).read());
        if let Some(acc) = by_mail(&buffers, both, [number as u32, part, plan.parts]) {
            let acc = R::__complete(acc, Row::new(row, len));
            buffers.y.parts().0.add(number).write(finish.output::<T, R>(acc, pivot));
        }
    }
}
