//! The scan of a tile, in three steps.
//!
//! 1. Each run is folded, and the lanes of a chunk combine those totals in a pairwise tree. On the way
//!    up, each lane gathers the subtrees that lie before it.
//! 2. The chunks' totals are folded in order, from the carry on. Each thread notes what precedes its own.
//! 3. Each run is folded again, from all that precedes it.

use super::ScanScratch;
use super::plan::{Plan, Plans};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end, lanes};
use crate::distribution::{Axis, Distribution, Of, Reduced};
use crate::element::Value;
use crate::meta::{Extents, unroll};
use crate::op::ReduceOp;
use crate::tile::Tile;
use core::marker::PhantomData;

/// With more sets of lanes than this, the fold over the chunks is a loop.
const MOST_UNROLLED: usize = 32;

/// Declares constants of a plan as types to unroll over.
macro_rules! counts {
    ($($name:ident = |$plan:ident| $count:expr;)*) => {$(
        struct $name<D, A>(PhantomData<(D, A)>);

        impl<D: Distribution, A: Axis> Extents for $name<D, A> {
            const DIMS: &'static [usize] = &[{
                let $plan = Plans::<D, A>::PLAN;
                $count
            }];
        }
    )*};
}

counts! {
    Lines = |plan| plan.lines;
    Runs = |plan| plan.runs;
    Places = |plan| plan.run;
    Levels = |plan| plan.levels;
    Holders = |plan| if plan.is_unrolled() { plan.holders } else { 1 };
}

impl Plan {
    const fn is_unrolled(&self) -> bool {
        self.in_turn && self.holders <= MOST_UNROLLED
    }
}

/// A scan by `O` of elements `T`. Runs, places and chunks are numbered in its direction.
pub(super) struct Steps<T, O, D, A, const REVERSE: bool> {
    op: O,
    types: PhantomData<(T, D, A)>,
}

impl<T: Copy, O: ReduceOp<T>, D: Distribution, A: Axis, const REVERSE: bool>
    Steps<T, O, D, A, REVERSE>
{
    const PLAN: &'static Plan = Plans::<D, A>::PLAN;

    /// The accumulator up to each element, with it or `EXCLUSIVE` of it. `carry` comes before each line,
    /// and is left with its total.
    #[inline]
    pub fn run<const EXCLUSIVE: bool>(
        op: O,
        x: &Tile<T, D>,
        carry: &mut Tile<O::Acc, Reduced<D, A>>,
        scratch: &mut ScanScratch<D, O::Acc, A>,
    ) -> Tile<O::Acc, D> {
        arch::require_threads(D::THREADS);
        let steps = Self { op, types: PhantomData };
        // Each of these has a value in the first cell of each run.
        let [mut in_chunk, mut totals, mut before_chunk] = [(); 3].map(|()| Tile::build(|_| None));
        Self::each_run(|line, run| {
            let [before, total] = steps.across_lanes(steps.total_of_run(x, line, run));
            in_chunk.set_cell(Self::cell(line, run, 0), Some(before));
            totals.set_cell(Self::cell(line, run, 0), Some(total));
        });

        let slots = steps.stage(&totals, scratch);
        unroll::<Lines<D, A>>(|line| {
            let own = Self::in_line(line, 0);
            let first = carry.cell(own).unwrap_or(op.identity());
            let total = steps.across_chunks(first, line, &totals, slots, &mut before_chunk);
            carry.set_cell(own, Some(total));
        });

        let mut scanned = Tile::build(|_| None);
        Self::each_run(|line, run| {
            let mut acc = steps.of_run(&before_chunk, line, run);
            if Self::PLAN.levels > 0 {
                acc = op.combine(acc, steps.of_run(&in_chunk, line, run));
            }
            unroll::<Places<D, A>>(|place| {
                let (cell, before) = (Self::cell(line, run, place), acc);
                acc = x.cell(cell).map_or(acc, |x| op.combine(acc, op.lift(x)));
                scanned
                    .set_cell(cell, x.cell(cell).and(Some(if EXCLUSIVE { before } else { acc })));
            });
        });
        scanned
    }

    #[inline]
    fn each_run(mut body: impl FnMut(usize, usize)) {
        unroll::<Lines<D, A>>(|line| unroll::<Runs<D, A>>(|run| body(line, run)));
    }

    /// From a place among `count` to its number in the scan's direction, and back.
    #[inline]
    fn directed(place: usize, count: usize) -> usize {
        if REVERSE { count - 1 - place } else { place }
    }

    #[inline]
    fn in_line(line: usize, along: usize) -> [usize; 2] {
        if A::REDUCED == 1 { [line, along] } else { [along, line] }
    }

    #[inline]
    fn along(run: usize, place: usize) -> usize {
        Self::directed(run * Self::PLAN.run + place, Self::PLAN.runs * Self::PLAN.run)
    }

    #[inline]
    fn cell(line: usize, run: usize, place: usize) -> [usize; 2] {
        Self::in_line(line, Self::along(run, place))
    }

    #[inline]
    fn of_run(&self, values: &Tile<O::Acc, D>, line: usize, run: usize) -> O::Acc {
        values.cell(Self::cell(line, run, 0)).unwrap_or(self.op.identity())
    }

    /// The number of this thread's set of lanes, as the distance in chunks from thread zero's.
    #[inline]
    fn holder() -> u32 {
        Of::<D>::MAPS.origin[A::REDUCED].apply(back_end::thread_id()) / Self::PLAN.chunk as u32
    }

    /// The chunk of one of this thread's runs, counted from the start of the tile.
    #[inline]
    fn chunk_of(run: usize) -> usize {
        let offset = Of::<D>::MAPS.offset[A::REDUCED].apply(Self::along(run, 0) as u32);
        Self::holder() as usize + offset as usize / Self::PLAN.chunk
    }

    #[inline]
    fn total_of_run(&self, x: &Tile<T, D>, line: usize, run: usize) -> O::Acc {
        let mut total = self.op.identity();
        unroll::<Places<D, A>>(|place| {
            if let Some(x) = x.cell(Self::cell(line, run, place)) {
                let own = self.op.lift(x);
                total = if place == 0 { own } else { self.op.combine(total, own) };
            }
        });
        total
    }

    /// From a run's total: that of the chunk's runs before it, and that of them all.
    #[inline]
    fn across_lanes(&self, mut total: O::Acc) -> [O::Acc; 2] {
        let (op, mut before, mut is_settled) = (self.op, self.op.identity(), true);
        unroll::<Levels<D, A>>(|level| {
            let mask = Self::PLAN.masks[level];
            is_settled &= mask == 1 << level;
            let other = lanes::xor(total, mask, is_settled, lanes::logical_warp()).used();
            let is_later = (back_end::thread_id() & mask != 0) != REVERSE;
            let with_other = if level == 0 { other } else { op.combine(other, before) };
            before = if is_later { with_other } else { before };
            let (left, right) =
                if is_later && !O::COMMUTATIVE { (other, total) } else { (total, other) };
            total = op.combine(left, right);
        });
        [before, total]
    }

    /// Gives every thread the totals of the other threads' chunks.
    #[inline]
    fn stage(
        &self,
        totals: &Tile<O::Acc, D>,
        scratch: &mut ScanScratch<D, O::Acc, A>,
    ) -> Option<Slots<O::Acc>> {
        if const { Self::PLAN.holders == 1 } {
            return None;
        }
        let (room, thread) = (ScanScratch::<D, O::Acc, A>::ROOM, back_end::thread_id());
        let [per_line, per_group, per_chunk] = const { Self::PLAN.strides() };
        let first =
            scratch.turns.claim(room).add(Self::PLAN.group.apply(thread) as usize * per_group);
        let slots = Slots { first, strides: [per_line, per_chunk] };
        if thread & const { Self::PLAN.lanes() } == 0 {
            Self::each_run(|line, run| {
                // SAFETY: the scratch has a slot for each chunk of each line.
                unsafe {
                    slots.at(line, Self::chunk_of(run)).write(self.of_run(totals, line, run))
                };
            });
        }
        arch::synchronize();
        scratch.turns.release(room);
        Some(slots)
    }

    /// Folds the chunks of a line onto `acc`, and notes in `before` what precedes each of this thread's.
    #[inline]
    fn across_chunks(
        &self,
        mut acc: O::Acc,
        line: usize,
        own: &Tile<O::Acc, D>,
        slots: Option<Slots<O::Acc>>,
        before: &mut Tile<O::Acc, D>,
    ) -> O::Acc {
        let Plan { chunks, holders, .. } = *Self::PLAN;
        let total = |chunk: usize| match slots {
            // SAFETY: as in `stage`, which has written it.
            Some(slots) => unsafe { slots.at(line, Self::directed(chunk, chunks)).read() },
            None => self.of_run(own, line, chunk),
        };
        let mut note = |run: usize, is_own: bool, acc: O::Acc| {
            let noted = if is_own { acc } else { self.of_run(before, line, run) };
            before.set_cell(Self::cell(line, run, 0), Some(noted));
        };
        if const { Self::PLAN.is_unrolled() } {
            unroll::<Runs<D, A>>(|run| {
                unroll::<Holders<D, A>>(|holder| {
                    let is_own = Self::holder() == Self::directed(holder, holders) as u32;
                    note(run, holder == 0 || is_own, acc);
                    acc = self.op.combine(acc, total(run * holders + holder));
                });
            });
        } else {
            for chunk in 0..chunks {
                back_end::keep_rolled();
                unroll::<Runs<D, A>>(|run| {
                    note(run, Self::chunk_of(run) == Self::directed(chunk, chunks), acc);
                });
                acc = self.op.combine(acc, total(chunk));
            }
        }
        acc
    }
}

/// The slots of this thread's lines.
#[derive(Clone, Copy)]
struct Slots<Acc> {
    first: Pointer<Acc>,
    /// Between lines, and between chunks.
    strides: [usize; 2],
}

impl<Acc: Value> Slots<Acc> {
    #[inline]
    fn at(self, line: usize, chunk: usize) -> Pointer<Acc> {
        self.first.add(line * self.strides[0] + chunk * self.strides[1])
    }
}
