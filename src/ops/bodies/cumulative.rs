//! Running totals along one axis, which read their input once.
//!
//! A thread scans [`EACH`] neighbours, a block scans its threads' totals, and the thread adds what comes
//! before it to each of its own, which rounds only once at that scale. The blocks of a long line first
//! [`look_back`].

use super::Acc;
use super::group::{self, Divisor, Group, UNIT};
use super::lines::{INPUT, Lines, OUTPUT};
use super::mail::{Boxes, Stamp};
use super::staging::{EACH, SCAN_THREADS, Stage, Staging, TILE};
use crate::arch::{self, back_end};
use crate::element::{Element, Operand};
use crate::meta::{S, unroll};
use crate::op::ReduceOp;
use crate::ops::Reduction;
use crate::tile::{Shared, View, ViewMut};
use core::mem::MaybeUninit;

const UNITS: usize = SCAN_THREADS / UNIT as usize;

/// The total of each unit, and then that of the blocks before this one.
pub type Totals = S<{ UNITS + 1 }>;

crate::value! {
    /// How a launch covers its lines.
    pub struct ScanPlan {
        pub lines: Lines,
        /// The logarithm of the threads that share a short line.
        pub levels: u32,
        /// The blocks of a long line, and its boxes.
        pub parts: Divisor,
        pub boxes: u32,
        /// Whether the lines of the input, and of the output, are whole vectors on multiples of 16 bytes.
        pub aligned: [bool; 2],
        /// On each side, the blocks that are [whole](Stage::is_whole): the first of the launch, or of a
        /// long line.
        pub whole: [u32; 2],
    }
}

/// A kernel's views.
pub struct Running<T, R: Reduction<T>> {
    pub x: View<T>,
    pub y: ViewMut<R::Out>,
    pub boxes: ViewMut<u64>,
}

/// Adds the element at `position` to `acc`, and gives the output there.
#[inline]
fn step<T: Element, R: Reduction<T>>(acc: &mut Acc<T, R>, x: T, position: usize) -> R::Out {
    let op = R::Op::default();
    *acc = op.combine(*acc, op.lift(R::Compute::at(x, position)));
    R::output(op.finish(*acc), position + 1)
}

/// Scans a block's elements. `place` gives the line and the position of each, and `across` gives a thread
/// all that comes before its elements, from their total. `block` is as for [`ScanPlan::whole`].
///
/// Past a line's end the elements are zeros. They come last, so they reach no output.
///
/// # Safety
/// `plan` was made for `views`, and `across` passes a barrier.
#[inline]
unsafe fn scan_tile<T: Element, R: Reduction<T, Out: Element>>(
    views: &Running<T, R>,
    plan: &ScanPlan,
    staging: &Shared<u32, Staging<T, R::Out>>,
    block: u32,
    place: impl Fn(u32) -> (u32, usize) + Copy,
    across: impl FnOnce(Acc<T, R>) -> Acc<T, R>,
) {
    let (op, first) = (R::Op::default(), place(back_end::thread_id() * EACH as u32).1);
    let stage = |side: usize| Stage {
        memory: staging.base(),
        lines: &plan.lines,
        side,
        aligned: plan.aligned[side],
        is_whole: block < plan.whole[side],
        place,
    };
    // SAFETY: the caller's promise.
    let own = unsafe { stage(INPUT).load(views.x.parts().0) };
    let lifted = |at: usize| op.lift(R::Compute::at(own(at), first + at));
    let (mut acc, mut running) = (lifted(0), [const { MaybeUninit::uninit() }; EACH]);
    unroll::<S<EACH>>(|at| {
        acc = if at == 0 { acc } else { op.combine(acc, lifted(at)) };
        running[at].write(acc);
    });
    let before = across(acc);
    // SAFETY: each has just been written.
    let result = |at: usize| op.finish(op.combine(before, unsafe { running[at].assume_init() }));
    let outputs = |at: usize| R::__output_pair((result(at), result(at + 1)), first + at + 1);
    // SAFETY: the caller's promise.
    unsafe { stage(OUTPUT).store(views.y.parts().0, outputs) };
}

/// What comes before this thread, among `1 << levels` neighbours that each have a `total`. It leaves each
/// unit's total in `totals`, behind a barrier.
///
/// # Safety
/// The whole block calls it, once.
#[inline]
unsafe fn before_thread<T, R: Reduction<T>>(
    total: Acc<T, R>,
    levels: u32,
    totals: &Shared<Acc<T, R>, Totals>,
) -> Acc<T, R> {
    let (op, thread) = (R::Op::default(), back_end::thread_id());
    let combine = |left, right| op.combine(left, right);
    let [in_unit, total] =
        Group { levels }.prefix(total, op.identity(), R::Op::COMMUTATIVE, combine);
    let (first, own, mut before) =
        ((thread >> levels << levels) / UNIT, thread / UNIT, op.identity());
    // SAFETY: there is a slot for each unit.
    unsafe {
        if thread % UNIT == 0 {
            totals.base().add(own as usize).write(total);
        }
        arch::synchronize();
        unroll::<S<{ UNITS - 1 }>>(|unit| {
            let with_it = combine(before, totals.base().add(unit).read());
            before = if (first..own).contains(&(unit as u32)) { with_it } else { before };
        });
    }
    combine(before, in_unit)
}

/// Lines of up to a [`TILE`], each on a power of two of a block's threads.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn short_lines<T: Element, R: Reduction<T, Out: Element>>(
    views: Running<T, R>,
    plan: ScanPlan,
    staging: &Shared<u32, Staging<T, R::Out>>,
    totals: &Shared<Acc<T, R>, Totals>,
) {
    arch::mark();
    let bits = plan.levels + EACH.ilog2();
    let first = group::block() * (TILE as u32 >> bits);
    let place = |slot: u32| (first + (slot >> bits), (slot & ((1 << bits) - 1)) as usize);
    // SAFETY: the caller's promise.
    unsafe {
        let across = |total| before_thread::<T, R>(total, plan.levels, totals);
        scan_tile(&views, &plan, staging, group::block(), place, across);
    }
}

/// The total of the blocks before `part`, of which there are `count` in all. One whole unit calls it.
///
/// Every 32 neighbouring blocks are a team, every 32 teams a larger one, and so on. The last of each
/// posts its team's total, which needs only the totals inside it. A block adds those that come before it
/// at each level. So the order is fixed, no block waits for a later one, and no wait is longer than a few
/// trips through memory.
#[inline]
fn look_back<T, R: Reduction<T>>(
    boxes: Boxes<Acc<T, R>>,
    mut own: Acc<T, R>,
    [mut part, mut count]: [u32; 2],
) -> Acc<T, R> {
    let (op, rank) = (R::Op::default(), Group::UNIT.rank());
    let (mut prefix, mut first, mut is_last) = (op.identity(), 0, true);
    loop {
        back_end::keep_rolled();
        if is_last & (rank == 0) {
            boxes.post(first + part, own, Stamp::Running);
        }
        let other = part / UNIT * UNIT + rank;
        let theirs = if other < part {
            boxes.wait_for(first + other, Stamp::Running)
        } else {
            op.identity()
        };
        let before = op.across(theirs, Group::UNIT);
        (prefix, own) = (op.combine(before, prefix), op.combine(before, own));
        is_last &= part % UNIT == UNIT - 1;
        (first, count, part) = (first + count, count.div_ceil(UNIT), part / UNIT);
        if count == 1 || (part == 0 && !is_last) {
            return prefix;
        }
    }
}

/// Lines of several blocks, whose boxes have been [cleared](clear_boxes).
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn long_lines<T: Element, R: Reduction<T, Out: Element>>(
    views: Running<T, R>,
    plan: ScanPlan,
    staging: &Shared<u32, Staging<T, R::Out>>,
    totals: &Shared<Acc<T, R>, Totals>,
) {
    arch::mark();
    let (op, (line, part)) = (R::Op::default(), plan.parts.divide(group::block()));
    let place = |slot: u32| (line, part as usize * TILE + slot as usize);
    // SAFETY: the caller's promise. A barrier lies between the write of the prefix and its reads.
    unsafe {
        let across = |own| {
            let in_block = before_thread::<T, R>(own, SCAN_THREADS.ilog2(), totals);
            let prefix = totals.base().add(UNITS);
            if back_end::thread_id() < UNIT {
                let (of, mut total) = (|unit: usize| totals.base().add(unit).read(), op.identity());
                unroll::<S<UNITS>>(|unit| total = op.combine(total, of(unit)));
                let boxes = Boxes::new(views.boxes.parts().0, line, plan.boxes);
                let before = look_back::<T, R>(boxes, total, [part, plan.parts.divisor]);
                if back_end::thread_id() == 0 {
                    prefix.write(before);
                }
            }
            arch::synchronize();
            op.combine(prefix.read(), in_block)
        };
        scan_tile(&views, &plan, staging, part, place, across);
    }
}

/// Many blocks read each box of a long line, so none of them can clear it for the next launch.
#[inline]
pub fn clear_boxes(boxes: ViewMut<u64>) {
    let own = group::thread() as usize;
    if own < boxes.cols() {
        boxes.set([own], 0);
    }
}

/// A thread for each line, which it folds from end to end.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn whole_lines<T: Element, R: Reduction<T, Out: Element>>(
    views: Running<T, R>,
    plan: ScanPlan,
) {
    const BATCH: usize = 8;
    arch::mark();
    let (line, lines) = (group::thread(), plan.lines);
    if line >= lines.count {
        return;
    }
    let mut from = views.x.parts().0.add(lines.offset(INPUT, line, 0));
    let mut to = views.y.parts().0.add(lines.offset(OUTPUT, line, 0));
    let (mut acc, mut position) = (R::Op::default().identity(), 0);
    let mut take = |count: usize, position: usize| {
        let mut batch = [T::ZEROED; BATCH];
        unroll::<S<BATCH>>(|at| {
            if at < count {
                // SAFETY: it is inside the line.
                (batch[at], from) = (unsafe { from.read() }, from.add(lines.strides[INPUT][1]));
            }
        });
        unroll::<S<BATCH>>(|at| {
            if at < count {
                // SAFETY: so is this.
                unsafe { to.write(step::<T, R>(&mut acc, batch[at], position + at)) };
                to = to.add(lines.strides[OUTPUT][1]);
            }
        });
    };
    while position + BATCH <= lines.len {
        back_end::keep_rolled();
        take(BATCH, position);
        position += BATCH;
    }
    take((lines.len - position) % BATCH, position);
}
