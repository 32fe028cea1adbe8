//! Reductions along the last axis.
//!
//! A row is cut into segments, by its length alone. A group of lanes reduces each, and a pairwise
//! tree combines them. A block takes a power of two of neighbouring segments, and so the lowest levels
//! of that tree: how many changes no bit.

use super::fold::{self, Row};
use super::group::{self, Group, THREADS, UNIT};
use super::segment::{BATCH, Many, Masked, Stream};
use super::strided::Planes;
use super::vector::Cut;
use super::{Acc, Buffers, Finish, relay, spread};
use crate::arch::{self, back_end};
use crate::element::Element;
use crate::meta::{Counted, Extents, S};
use crate::op::ReduceOp;
use crate::ops::Reduction;
use crate::tile::Shared;

/// Where a block's two units meet.
pub type Exchange = S<THREADS>;

crate::value! {
    /// How a launch covers its rows. The input's view has their number, length and stride.
    pub struct RowPlan {
        /// Of the group that takes a segment.
        pub levels: u32,
        /// A block takes this many steps. In each, all its groups take a segment.
        pub steps: u32,
        /// The steps, over the launch's rows or over one long row, that a [`Stream`] can take.
        pub streamed: u32,
        /// The batches in a segment of those steps.
        pub batches: u32,
        /// The elements in a segment, and in a row's last one.
        pub lens: [u32; 2],
        /// The segments in a row.
        pub segments: u32,
        /// The blocks that share a row.
        pub parts: u32,
        /// The logarithm of `steps`, for a long row.
        pub step_levels: u32,
        /// The partials and the counters of a row.
        pub slots: [u32; 2],
        /// Whether the blocks of a ragged row meet by mail, and not in a relay.
        pub by_mail: bool,
        /// For [`strided`] alone.
        pub planes: Planes,
    }
}

/// Contiguous rows of one segment. A lane loads `N` vectors at once. Unless the rows are `RAGGED`,
/// they start and end on multiples of 16 bytes; and then with [`Many`] a whole unit takes each.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
pub unsafe fn short<T: Element, R: Reduction<T>, N: Extents, const RAGGED: bool>(
    buffers: Buffers<T, R>,
    plan: RowPlan,
    finish: Finish<Acc<T, R>>,
) {
    arch::mark();
    let is_unit = const { N::COUNT == BATCH && !RAGGED };
    let (group, len) =
        (if is_unit { Group::UNIT } else { Group { levels: plan.levels } }, plan.lens[1]);
    let ((x, frame), y) = (buffers.x.parts(), buffers.y.parts().0);
    let (per_step, own) = (THREADS as u32 >> group.levels, back_end::thread_id() >> group.levels);
    let (first, end) = (group::block() * plan.steps, (group::block() + 1) * plan.steps);
    let start = |row: u32| x.add(row as usize * frame.strides[0]);
    // SAFETY: the rows and their outputs are in their views.
    unsafe {
        let pivot_of = |row: u32| fold::pivot::<T, R>(start(row), len as usize, 1);
        let deliver = |acc: Acc<T, R>, pivot: T, row: u32| {
            let acc = R::__complete(acc, Row::new(start(row), len as usize));
            y.add(row as usize).write(finish.output::<T, R>(acc, pivot));
        };
        if !RAGGED && end <= plan.streamed {
            let mut row = first * per_step + own;
            let (cut, stride) =
                (Cut::new(group, x, len, false), per_step as usize * frame.strides[0]);
            let mut stream = Stream::<T, N>::new(cut, start(row), plan.batches, stride);
            let mut left = plan.steps;
            loop {
                left -= 1;
                let pivot = pivot_of(row);
                let acc = R::__reduce_segment(stream.next(0, left == 0), pivot);
                if group.rank() == 0 {
                    deliver(acc, pivot, row);
                }
                row += per_step;
                if left == 0 {
                    return;
                }
            }
        }
        let rows = frame.extents[0] as u32;
        let (mut top, end) = (first * per_step, rows.min(end * per_step));
        while top < end {
            // A group past the last row repeats that row, so that its unit stays together.
            let row = (top + own).min(rows - 1);
            let (segment, pivot) =
                (Masked::<T, N>::new(group, start(row), len, RAGGED, 0), pivot_of(row));
            let acc = R::__reduce_segment(segment, pivot);
            if (group.rank() == 0) & (top + own < rows) {
                deliver(acc, pivot, row);
            }
            top += per_step;
        }
    }
}

/// What a unit has of a long row. Its lane `i` keeps the accumulator of the block's step `i`.
struct Share<T, R: Reduction<T>> {
    acc: Acc<T, R>,
    /// The next step, the block's first, and the one after its last. They count along the row.
    step: u32,
    first: u32,
    end: u32,
}

impl<T: Element, R: Reduction<T>> Share<T, R> {
    #[inline]
    fn new(plan: &RowPlan) -> Self {
        let first = back_end::block_index()[1] as u32 * plan.steps;
        Share { acc: R::Op::default().identity(), step: first, first, end: first + plan.steps }
    }

    /// This unit's next segment.
    #[inline]
    fn segment(&self) -> u32 {
        2 * self.step + back_end::thread_id() / UNIT
    }

    /// Its place in the row.
    #[inline]
    fn position(&self, plan: &RowPlan) -> usize {
        // The product is then the same in all threads, which AMD computes in fewer instructions.
        let own = if back_end::thread_id() < UNIT { 0 } else { plan.lens[0] };
        (2 * self.step) as usize * plan.lens[0] as usize + own as usize
    }

    #[inline]
    fn keep(&mut self, acc: Acc<T, R>) {
        self.acc = if Group::UNIT.rank() == self.step - self.first { acc } else { self.acc };
        self.step += 1;
    }

    /// Takes the remaining steps with `reduce`, which gets a segment's place and length.
    #[inline]
    fn take_rest(&mut self, plan: &RowPlan, reduce: impl Fn(usize, u32) -> Acc<T, R>) {
        while self.step < self.end && 2 * self.step < plan.segments {
            let after = plan.segments as i32 - 1 - self.segment() as i32;
            let len = if after > 0 { plan.lens[0] } else { plan.lens[1] };
            self.keep(reduce(self.position(plan), if after < 0 { 0 } else { len }));
        }
    }

    /// Combines the shares of the block's row, and gives its accumulator to one thread in all.
    ///
    /// # Safety
    /// `plan` was made for `buffers` and the grid.
    #[inline]
    unsafe fn gather(
        self,
        buffers: &Buffers<T, R>,
        plan: &RowPlan,
        exchange: &Shared<Acc<T, R>, Exchange>,
        by_mail: bool,
    ) -> Option<Acc<T, R>> {
        let (op, thread, rank) = (R::Op::default(), back_end::thread_id(), Group::UNIT.rank());
        // SAFETY: there is a place for each thread, and a barrier lies between its write and its reads.
        let mut acc = unsafe {
            exchange.base().add(thread as usize).write(self.acc);
            arch::synchronize();
            if !group::in_first_warp() {
                return None;
            }
            let even = exchange.base().add(rank as usize);
            op.combine(even.read(), even.add(UNIT as usize).read())
        };
        if by_mail {
            let place = [group::block(), back_end::block_index()[1] as u32, plan.parts];
            // SAFETY: the plan has sized the workspace for that, and gives each block one step.
            return unsafe { spread::by_mail(buffers, acc, place) };
        }
        let (mut partials, mut counters) =
            (group::block() * plan.slots[0], group::block() * plan.slots[1]);
        let (mut holders, mut parts, mut part) =
            (Group { levels: plan.step_levels }, plan.parts, back_end::block_index()[1] as u32);
        // The last of each 32 parts to arrive goes on for them all, as one part of the next round.
        loop {
            acc = op.across(acc, holders);
            if parts == 1 {
                return (thread == 0).then_some(acc);
            }
            let (team, lowest) = (part / UNIT, part & !(UNIT - 1));
            let size = UNIT.min(parts - lowest);
            let partial = |part: u32| buffers.partials.parts().0.add((partials + part) as usize);
            // SAFETY: the plan gives each part of each round a partial, and each team a counter.
            unsafe {
                let is_last = thread == 0 && {
                    partial(part).write(acc);
                    relay::arrive(buffers.counters.parts().0, counters + team, size)
                };
                if !group::first_thread_says(is_last) {
                    return None;
                }
                back_end::order_lanes();
                acc = if thread < size { partial(lowest + thread).read() } else { op.identity() };
            }
            (holders, partials) = (Group::for_each_of(parts), partials + parts);
            (parts, part) = (parts.div_ceil(UNIT), team);
            counters += parts;
        }
    }
}

/// Contiguous rows of several segments: a row for each x of the grid, and its parts along y. Unless
/// the rows are `RAGGED`, they start and end on multiples of 16 bytes.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
pub unsafe fn long<T: Element, R: Reduction<T>, const RAGGED: bool>(
    buffers: Buffers<T, R>,
    plan: RowPlan,
    finish: Finish<Acc<T, R>>,
    exchange: &Shared<Acc<T, R>, Exchange>,
) {
    arch::mark();
    let ((x, frame), mut share) = (buffers.x.parts(), Share::<T, R>::new(&plan));
    let (row, end) =
        (x.add(group::block() as usize * frame.strides[0]), share.end.min(plan.streamed));
    // SAFETY: the row and its output are in their views.
    unsafe {
        let pivot = fold::pivot::<T, R>(row, 2, 1);
        if share.step < end {
            let cut = Cut::new(Group::UNIT, row, plan.lens[0], RAGGED);
            let (start, stride) = (row.add(share.position(&plan)), 2 * plan.lens[0] as usize);
            let mut stream = Stream::<T, Many>::new(cut, start, plan.batches, stride);
            while share.step < end {
                let segment = stream.next(share.position(&plan), share.step + 1 == end);
                share.keep(R::__reduce_segment(segment, pivot));
            }
        }
        share.take_rest(&plan, |position, len| {
            let segment =
                Masked::<T, Many>::new(Group::UNIT, row.add(position), len, RAGGED, position);
            R::__reduce_segment(segment, pivot)
        });
        if let Some(acc) = share.gather(&buffers, &plan, exchange, RAGGED && plan.by_mail) {
            let acc = R::__complete(acc, Row::new(row, frame.extents[1]));
            buffers
                .y
                .parts()
                .0
                .add(group::block() as usize)
                .write(finish.output::<T, R>(acc, pivot));
        }
    }
}

/// Rows with a stride, or in several pieces, or of no elements. Its grid is that of [`long`], or for
/// rows of one segment that of [`short`] with one step.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
pub unsafe fn strided<T: Element, R: Reduction<T>>(
    buffers: Buffers<T, R>,
    plan: RowPlan,
    finish: Finish<Acc<T, R>>,
    exchange: &Shared<Acc<T, R>, Exchange>,
) {
    arch::mark();
    let ((y, frame), planes) = (buffers.y.parts(), plan.planes);
    let (group, is_short) = (Group { levels: plan.levels }, plan.segments == 1);
    let own = if is_short { group::thread() >> group.levels } else { group::block() };
    let (outer, inner) = planes.rows.divide(own.min(frame.extents[1] as u32 - 1));
    let offset = outer as usize * planes.row_strides[0] + inner as usize * planes.row_strides[1];
    let (row, mut share) = (buffers.x.parts().0.add(offset), Share::<T, R>::new(&plan));
    // SAFETY: the row and its output are in their views.
    unsafe {
        let piece = if plan.lens[1] == 0 { 0 } else { planes.len };
        let pivot = fold::pivot::<T, R>(row, piece, planes.strides[1]);
        share.take_rest(&plan, |position, len| {
            let (position, len) = if is_short { (0, plan.lens[1]) } else { (position, len) };
            let acc = planes.reduce::<T, R>(group, row, position, len, pivot);
            if is_short && group.rank() == 0 && own < frame.extents[1] as u32 {
                y.add(own as usize).write(finish.output::<T, R>(acc, pivot));
            }
            acc
        });
        if !is_short && let Some(acc) = share.gather(&buffers, &plan, exchange, false) {
            y.add(own as usize).write(finish.output::<T, R>(acc, pivot));
        }
    }
}
