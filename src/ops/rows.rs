//! Plans and launches a reduction along the last axis.

use super::Reduction;
use super::bodies::group::{Divisor, Group, THREADS, UNIT};
use super::bodies::mail::MAX_SENDERS;
use super::bodies::odometer::Odometer;
use super::bodies::rows::RowPlan;
use super::bodies::segment::{BATCH, few, least};
use super::bodies::strided::Planes;
use super::bodies::vector::width;
use super::layout::{self, MAX_THREADS, rounds, trips};
use super::reduce::Job;
use crate::Error;
use crate::element::Element;

/// The longest rows, in vectors, of which a lane takes [`few`]; and of one segment.
const TINY: usize = 8;
const ONE_SEGMENT: usize = 1024;

/// Enough units to keep the memory of the largest GPUs busy.
const ENOUGH_UNITS: usize = 4096;

/// The most rows whose blocks meet by mail. One block of each waits, and so few cannot fill a GPU.
const MOST_BY_MAIL: usize = 64;

/// How rows are cut up. All but `share` follows from their length alone, and fixes their bits.
pub(super) struct Layout {
    /// The vectors of a row, and of one of its pieces.
    vectors: [usize; 2],
    group: Group,
    /// The vectors of a segment.
    segment: usize,
    segments: usize,
    /// The logarithm of the segments that a unit takes.
    share: u32,
    rows: usize,
}

impl Layout {
    pub fn new<T: Element>([outer_kept, planes, kept, len]: [usize; 4]) -> Layout {
        let piece = len.div_ceil(width::<T>());
        let (vectors, rows) = (planes * piece, outer_kept * kept);
        // Two lanes at least, so that a load uses whole sectors of 32 bytes.
        let each = if vectors <= TINY { few::<T>() } else { BATCH };
        let lanes = vectors.div_ceil(each).max(vectors.min(2)).min(UNIT as usize);

        // Short segments spread one row of a vocabulary over many blocks. They are longer where each
        // has a head and a tail to pay for, and where a row fills the GPU anyway.
        let shortest = least::<T>() * UNIT as usize;
        let shortest = if len.is_multiple_of(width::<T>()) { shortest } else { 2 * shortest };
        let longer = (vectors / (2 * ENOUGH_UNITS)).min(2048).max(vectors >> 20);
        let segment = if vectors <= ONE_SEGMENT {
            ONE_SEGMENT
        } else {
            longer.next_power_of_two().max(shortest)
        };
        let segments = vectors.div_ceil(segment).max(1);
        let wanted = (rows.saturating_mul(segments) / ENOUGH_UNITS).max(1).ilog2();
        let share = wanted.min(Group::for_each_of(segments.div_ceil(2) as u32).levels);
        let group = Group::for_each_of(lanes as u32);
        Layout { vectors: [vectors, piece], group, segment, segments, share, rows }
    }

    fn parts(&self) -> usize {
        self.segments.div_ceil(2 << self.share)
    }

    fn rows_in_a_launch(&self) -> usize {
        MAX_THREADS
            / if self.segments > 1 { self.parts() * THREADS } else { 1 << self.group.levels }
    }

    fn meets_by_mail(&self) -> bool {
        let parts = 2..=MAX_SENDERS as usize;
        self.share == 0 && self.rows <= MOST_BY_MAIL && parts.contains(&self.parts())
    }

    /// The partials and the counters that a launch needs. A box takes `box_len` counters.
    pub fn slots(&self, box_len: usize) -> [usize; 2] {
        let rows = self.rows.min(self.rows_in_a_launch());
        let [partials, counters] = rounds(self.parts(), UNIT).map(|each| each * rows);
        [partials, if self.meets_by_mail() { rows * self.parts() * box_len } else { counters }]
    }

    /// No fewer than the [`slots`](Self::slots) of these rows, of fewer rows and of shorter ones. Those
    /// can be more, since few rows are cut into more parts.
    pub fn most_slots(&self, box_len: usize) -> [usize; 2] {
        let parts = self.vectors[0].div_ceil(2 * BATCH * UNIT as usize);
        let in_large_blocks = 2 * ENOUGH_UNITS + self.rows * parts.div_ceil(UNIT as usize);
        let parts = if self.segments > 1 { in_large_blocks.min(self.rows * parts) } else { 0 };
        let parts = parts.min(MAX_THREADS / THREADS);
        let boxes = parts.min(MOST_BY_MAIL * MAX_SENDERS as usize);
        [2 * parts, parts.max(boxes * box_len)]
    }

    /// The same with a block for each row, which needs no workspace; if the rows are short enough.
    pub fn unshared(self) -> Layout {
        let steps = self.segments.div_ceil(2);
        let share =
            if steps <= UNIT as usize { steps.next_power_of_two().ilog2() } else { self.share };
        Layout { share, ..self }
    }

    pub fn launch<T: Element, R: Reduction<T>>(&self, mut job: Job<'_, T, R>) -> Result<(), Error> {
        let ([outer_kept, planes, kept, len], strides) = (job.lens, job.strides);
        let ([vectors, piece], kernels) = (self.vectors, job.kernels);
        let is_plain = planes == 1 && outer_kept == 1 && len > 0 && (strides[3] == 1 || len == 1);
        let aligned = strides[3] == 1
            && layout::is_aligned(
                &job.x,
                len,
                [0, 1, 2].map(|axis| (job.lens[axis], strides[axis])),
            );

        let is_unit = self.group.levels == Group::UNIT.levels;
        let padded = if planes == 1 { len } else { vectors * width::<T>() };
        let whole = self.segment * width::<T>();
        let mut plan = RowPlan {
            levels: self.group.levels,
            steps: 1 << self.share,
            streamed: 0,
            batches: 0,
            parts: self.parts() as u32,
            step_levels: self.share,
            segments: self.segments as u32,
            lens: [whole, padded - (self.segments - 1) * whole].map(|len| len as u32),
            slots: rounds(self.parts(), UNIT).map(|each| each as u32),
            by_mail: self.meets_by_mail(),
            planes: Planes {
                rows: Divisor::new(1),
                row_strides: [strides[0], strides[2]],
                len,
                strides: [strides[1], strides[3]],
                vectors: piece,
                step: Odometer::step(self.group.lanes() as usize, piece),
                aligned,
            },
        };
        let is_spread = is_plain && aligned && plan.by_mail;
        for (outer, inner) in layout::pieces(outer_kept, kept, self.rows_in_a_launch()) {
            let rows = outer.len() * inner.len();
            let kernel = match (is_plain, self.segments > 1, aligned) {
                (false, ..) => kernels.strided,
                (true, true, true) if is_spread => kernels.spread,
                (true, true, true) => kernels.long,
                (true, true, false) => kernels.long_ragged,
                (true, false, true) if !is_unit => kernels.tiny,
                (true, false, true) => kernels.short,
                (true, false, false) => kernels.short_ragged,
            };
            let grid = if self.segments > 1 {
                // A ragged stream reads up to one vector past each segment.
                let streamable = len.saturating_sub(if aligned { 0 } else { width::<T>() });
                plan.streamed = (streamable / (2 * whole)) as u32;
                plan.batches = (self.segment / (BATCH * UNIT as usize)) as u32;
                if is_spread { [self.parts(), rows, 1] } else { [rows, self.parts(), 1] }
            } else {
                let per_step = THREADS >> self.group.levels;
                let steps = if is_plain { trips(rows / per_step) } else { 1 };
                let batch = self.group.lanes() as usize * if is_unit { BATCH } else { few::<T>() };
                plan.steps = steps as u32;
                plan.streamed =
                    if vectors.is_multiple_of(batch) { (rows / per_step) as u32 } else { 0 };
                plan.batches = (vectors / batch) as u32;
                [rows.div_ceil(per_step * steps), 1, 1]
            };
            plan.planes.rows = Divisor::new(inner.len());
            let first = outer.start * strides[0] + inner.start * strides[2];
            let x = if is_plain {
                job.x.clone().strided(first, &[rows, len], &[strides[2], 1])?
            } else {
                job.x.clone().split_at(first)?.1
            };
            // SAFETY: the plan and the grid cover these rows, and `slots` sized the workspace.
            unsafe { job.launch(kernel, grid, x, outer.start * kept + inner.start, rows, plan) }?;
        }
        Ok(())
    }
}
