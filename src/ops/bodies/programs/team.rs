//! The threads that share a row, and how they combine what each has folded.

use super::super::group::{Group, UNIT};
use super::super::mail::{self, Boxes, Stamp};
use super::folds::Fold;
use super::operands::retyped;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Real, Value};
use crate::meta::S;
use crate::tile::Shared;

/// The size of the wide blocks.
pub const BLOCK: usize = 256;

/// The most blocks that hold a row.
pub const MOST_PARTS: u32 = mail::MAX_SENDERS;

/// The `u64`s for the largest accumulator, and the places for those: one for each unit, and one for the row.
const PLACE: usize = 9;
const PLACES: usize = BLOCK / UNIT as usize + 1;

/// Where a block's units meet. Meetings take its halves in turn, so one barrier each is enough.
pub type Meeting = S<{ 2 * PLACES * PLACE }>;

/// The threads of one block that share a row.
pub struct Team {
    pub group: Group,
    /// The logarithm of its groups. If they are several, each is a unit.
    pub units: u32,
    meeting: Pointer<u64>,
    half: u32,
}

impl Team {
    #[inline]
    pub fn new(group: Group, units: u32, meeting: &Shared<u64, Meeting>) -> Team {
        Team { group, units, meeting: meeting.base(), half: 0 }
    }

    /// The logarithm of its threads.
    #[inline]
    pub fn levels(&self) -> u32 {
        self.group.levels + self.units
    }

    /// This thread's place in it.
    #[inline]
    pub fn rank(&self) -> u32 {
        back_end::thread_id() & ((1 << self.levels()) - 1)
    }

    /// The number of this team in a launch in which `top` blocks of other rows come before its own.
    #[inline]
    pub fn number(&self, top: u32) -> u32 {
        (top * back_end::block_threads() + back_end::thread_id()) >> self.levels()
    }

    /// The number of this thread's group among all that share the row, if its block is that `part`.
    #[inline]
    pub fn stretch(&self, part: u32) -> u32 {
        (part << self.units) + (self.rank() >> self.group.levels)
    }

    #[inline]
    fn place<A: Value>(&self, number: u32) -> Pointer<A> {
        const { assert!(A::BYTES <= 8 * PLACE) };
        retyped(self.meeting.add(((self.half * PLACES as u32 + number) * PLACE as u32) as usize))
    }

    /// Combines the accumulators of its groups. The whole block calls it.
    #[inline]
    pub fn in_block<C: Real, F: Fold<C>>(&mut self, own: F::Acc) -> F::Acc {
        if self.units == 0 {
            return own;
        }
        self.half ^= 1;
        let (unit, others) = (back_end::thread_id() / UNIT, Group { levels: self.units & 3 });
        // SAFETY: there is a place for each unit. A barrier lies between its write and its reads, and that
        // of the next meeting between those and its next write.
        unsafe {
            if Group::UNIT.rank() == 0 {
                self.place(unit).write(own);
            }
            arch::synchronize();
            F::across(self.place((unit & !(others.lanes() - 1)) + others.rank()).read(), others)
        }
    }

    /// Goes on from [`in_block`](Self::in_block) over the `parts` blocks of a row, and waits for them all.
    ///
    /// # Safety
    /// The team is a whole block, and all those blocks can run at once. A writable buffer has a box of
    /// `box_len` for each at `first`, which is enough for the accumulator.
    #[inline]
    pub unsafe fn in_grid<C: Real, F: Fold<C>>(
        &self,
        own: F::Acc,
        (first, box_len): (Pointer<u64>, usize),
        [part, parts]: [u32; 2],
    ) -> F::Acc {
        let (thread, place) = (back_end::thread_id(), self.place(PLACES as u32 - 1));
        // SAFETY: the caller's promise, and a barrier lies between the write and the reads.
        unsafe {
            let boxes = Boxes::spaced(first, parts, box_len);
            if boxes.is_collector(part) && thread < UNIT {
                let across = |acc| F::across(acc, Group::UNIT);
                let whole = boxes.collect(own, F::identity(), across, F::combine);
                boxes.for_each_collected(|other| boxes.post(other, whole, Stamp::Whole));
                if thread == 0 {
                    place.write(whole);
                }
            } else if thread == 0 {
                boxes.post(part, own, Stamp::Part);
                place.write(boxes.wait_for(part, Stamp::Whole));
                boxes.clear(part);
            }
            arch::synchronize();
            place.read()
        }
    }
}
