//! The threads that share a row, and how they combine what each has folded.

use super::super::group::{Group, UNIT};
use super::super::mail::{self, Boxes, Stamp};
use super::folds::Fold;
use super::operands::{ProgramPlan, retyped};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Real, Value, for_each_word, from_words};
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
    /// As in the plan.
    size: [u32; 2],
    meeting: Pointer<u64>,
    /// Where the last meeting's half starts.
    half: u32,
}

impl Team {
    #[inline]
    pub fn new(group: Group, units: u32, meeting: &Shared<u64, Meeting>) -> Team {
        let levels = group.levels + units;
        Team { group, units, size: [levels, (1 << levels) - 1], meeting: meeting.base(), half: 0 }
    }

    /// The same with the size that the plan has, which no thread then works out before its first load.
    #[inline]
    pub fn planned<C>(self, plan: &ProgramPlan<C>) -> Team {
        Team { size: plan.team, ..self }
    }

    /// The logarithm of its threads.
    #[inline]
    pub fn levels(&self) -> u32 {
        self.size[0]
    }

    /// This thread's place in it.
    #[inline]
    pub fn rank(&self) -> u32 {
        back_end::thread_id() & self.size[1]
    }

    /// The number of this team in a launch in which `top` blocks of other rows come before its own.
    #[inline]
    pub fn number(&self, top: u32) -> u32 {
        (top * back_end::block_threads() + back_end::thread_id()) >> self.levels()
    }

    /// The lanes of the groups that come before this thread's in the row, if its block is that `part`. A
    /// row has parts only if a team is a whole block.
    #[inline]
    pub fn lanes_before(&self, part: u32) -> u32 {
        part * back_end::block_threads() + (self.rank() & !(UNIT - 1))
    }

    #[inline]
    fn place<A: Value>(&self, number: u32) -> Pointer<A> {
        const { assert!(A::BYTES <= 8 * PLACE) };
        retyped(self.meeting.add(number as usize * PLACE).add(self.half as usize))
    }

    /// Combines the accumulators of its groups. The whole block calls it.
    #[inline]
    pub fn in_block<C: Real, F: Fold<C>>(&mut self, own: F::Acc) -> F::Acc {
        if self.units == 0 {
            return own;
        }
        self.half ^= (PLACES * PLACE) as u32;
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
        boxes: (Pointer<u64>, usize),
        place: [u32; 2],
    ) -> F::Acc {
        let across = |acc| F::across(acc, Group::UNIT);
        if const { !F::HAS_FOUR_WORDS } {
            // SAFETY: the caller's promise.
            return unsafe { self.by_mail([own, F::identity()], across, F::combine, boxes, place) };
        }
        let short = |acc: F::Acc| {
            let mut words = [0u32; 4];
            for_each_word(acc, |at, word| {
                if at < 4 {
                    words[at] = word;
                }
            });
            words
        };
        let long = |words: [u32; 4]| {
            let mut all = [0u32; 2 * PLACE];
            for_each_word(F::identity(), |at, word| all[at] = word);
            from_words::<F::Acc>(|at| if at < 4 { words[at] } else { all[at] })
        };
        let (values, across) =
            ([short(own), short(F::identity())], |words| short(across(long(words))));
        let merge = |left, right| short(F::combine(long(left), long(right)));
        // SAFETY: the same.
        long(unsafe { self.by_mail(values, across, merge, boxes, place) })
    }

    /// # Safety
    /// As for [`in_grid`](Self::in_grid).
    #[inline]
    unsafe fn by_mail<A: Value>(
        &self,
        [own, nothing]: [A; 2],
        across: impl Fn(A) -> A,
        merge: impl Fn(A, A) -> A,
        (first, box_len): (Pointer<u64>, usize),
        [part, parts]: [u32; 2],
    ) -> A {
        let (thread, place) = (back_end::thread_id(), self.place(PLACES as u32 - 1));
        // SAFETY: the caller's promise, and a barrier lies between the write and the reads.
        unsafe {
            let boxes = Boxes::spaced(first, parts, box_len);
            if boxes.is_collector(part) && thread < UNIT {
                let whole = boxes.collect(own, nothing, across, merge);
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
