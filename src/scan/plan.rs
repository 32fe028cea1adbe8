//! Works out, from a distribution, how a scan's work is cut up.
//!
//! Along the axis, neighbours in one thread's registers are a *run*. Neighbouring runs that lie in lanes
//! which an xor can pair are a *chunk*. For 16 columns on four lanes, of which each holds two twice:
//!
//! ```text
//! lane   0 0 1 1 2 2 3 3 0 0 1 1 2 2 3 3
//! run    [-] [-] [-] [-] [-] [-] [-] [-]
//! chunk  [-------------] [-------------]
//! ```
//!
//! A chunk never has more than 32 lanes, whatever the hardware's width, so no order depends on that.

use crate::distribution::radix::Radix;
use crate::distribution::{Axis, Distribution, Of, Role};
use core::marker::PhantomData;

const MAX_LEVELS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The elements of a run, and of a chunk.
    pub run: usize,
    pub chunk: usize,
    /// The runs that a thread has of one line, and the lines that it has a part of. A line is a row or
    /// a column, whichever is scanned.
    pub runs: usize,
    pub lines: usize,
    /// The bit of the thread id that tells the halves apart, for each doubling from a run to a chunk.
    pub masks: [u32; MAX_LEVELS],
    pub levels: usize,
    /// The chunks of a line.
    pub chunks: usize,
    /// The sets of lanes that share those chunks out. With one, no shared memory is needed.
    pub holders: usize,
    /// Whether those sets take the chunks in turn, with none of a thread's own in between.
    pub in_turn: bool,
    /// From a thread to the number of its set of lines. Each copy of the tile has its own.
    pub group: Radix,
}

/// The bit of the thread id that moves a thread's elements by `distance`, if it stays within 32 lanes.
const fn lane_bit(origin: &Radix, distance: u32) -> Option<u32> {
    let mut terms = origin.terms();
    while let [term, rest @ ..] = terms {
        let places = distance / term.weight;
        if places > 0 && term.len.is_multiple_of(2 * places) {
            let bit = term.step * places;
            return if bit.is_power_of_two() && bit < 32 { Some(bit) } else { None };
        }
        terms = rest;
    }
    None
}

pub(super) struct Plans<D, A>(PhantomData<(D, A)>);

impl<D: Distribution, A: Axis> Plans<D, A> {
    pub const PLAN: &'static Plan = &{
        let (origin, run) =
            (&Of::<D>::MAPS.origin[A::REDUCED], Of::<D>::MAPS.offset[A::REDUCED].run());
        let (mut masks, mut levels) = ([0; MAX_LEVELS], 0);
        while let Some(bit) = lane_bit(origin, (run << levels) as u32) {
            masks[levels] = bit;
            levels += 1;
        }
        let (held, chunk) = (D::ENCODING.per_thread(), run << levels);
        let (holders, last) = (origin.count() >> levels, origin.apply(D::THREADS as u32 - 1));
        let role = if A::REDUCED == 0 { Role::Row } else { Role::Col };
        Plan {
            run,
            chunk,
            runs: held[A::REDUCED] / run,
            lines: held[1 - A::REDUCED],
            masks,
            levels,
            chunks: D::ENCODING.extents()[A::REDUCED] / chunk,
            holders,
            in_turn: last as usize / chunk + 1 == holders,
            group: D::ENCODING.thread_map(!(1 << role as u8), true),
        }
    };
}

impl Plan {
    /// The accumulators that go through shared memory.
    pub const fn slots(&self) -> usize {
        if self.holders == 1 { 0 } else { self.lines * self.group.count() * self.chunks }
    }

    /// The distances in slots between a thread's lines, between groups and between chunks.
    pub const fn strides(&self) -> [usize; 3] {
        // With few groups in a warp, a line's chunks lie together for wide loads. With many, neighbouring
        // groups do, so that their lanes use different banks.
        if self.levels >= 3 {
            [self.group.count() * self.chunks, self.chunks, 1]
        } else {
            [self.group.count(), 1, self.lines * self.group.count()]
        }
    }

    /// The bits of the thread id that differ within a chunk.
    pub const fn lanes(&self) -> u32 {
        self.masks[0] | self.masks[1] | self.masks[2] | self.masks[3] | self.masks[4]
    }
}
