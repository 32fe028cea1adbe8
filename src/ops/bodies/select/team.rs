//! The blocks that share a row, and what they leave for the last of them.

use super::super::group::{self, Divisor, Group, UNIT};
use super::super::lines::Lines;
use super::super::mail::{Boxes, Stamp, box_len};
use super::super::relay;
use super::block::{Block, THREADS, UNITS};
use super::keys::Unsigned;
use super::leaders::{Leaders, most_groups};
use super::memory::recast;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::Value;
use crate::op::{Min, ReduceOp};
use crate::tile::ViewMut;

crate::value! {
    /// How a launch covers its rows.
    pub struct Cover {
        pub lines: Lines,
        /// The blocks of a row. They are neighbours.
        pub parts: Divisor,
        /// The vectors of a group.
        pub steps: Divisor,
    }
}

/// The workspace of a launch, unless each row has one block.
pub struct Teamwork {
    /// [`meeting_len`] for each row.
    pub meetings: ViewMut<u64>,
    /// The words of a key for each thread.
    pub leaders: ViewMut<u32>,
}

/// The sums that each unit can leave.
const SUMS: u32 = 2;

/// Where the boxes start in a row's meeting. The counter of its relay comes before them, and the sums after.
const BOXES: u32 = 2;
const BOX_LEN: u32 = box_len::<u32>() as u32;

/// The most blocks that share a row of `T`.
pub const fn most_parts<T: Value>() -> usize {
    most_groups(T::WORDS) / THREADS as usize
}

/// The `u64`s in which `parts` blocks meet. Their number is even.
#[inline]
pub const fn meeting_len(parts: u32) -> u32 {
    BOXES + parts * (BOX_LEN + SUMS * UNITS)
}

/// One block's place in its team. The whole block calls each method together.
pub(super) struct Team {
    pub line: u32,
    part: u32,
    parts: u32,
    meeting: Pointer<u64>,
    /// Those of the whole launch.
    leaders: Pointer<u32>,
}

impl Team {
    /// # Safety
    /// `cover` was made for the grid and the workspace, and for the keys that the team is given.
    #[inline]
    pub unsafe fn new(cover: &Cover, workspace: &Teamwork) -> Self {
        let ((line, part), parts) = (cover.parts.divide(group::block()), cover.parts.divisor);
        let meeting =
            workspace.meetings.parts().0.add(line.wrapping_mul(meeting_len(parts)) as usize);
        Team { line, part, parts, meeting, leaders: workspace.leaders.parts().0 }
    }

    #[inline]
    pub fn units(&self) -> u32 {
        self.parts * UNITS
    }

    /// The one that this thread reads.
    #[inline]
    pub fn group(&self) -> u32 {
        self.part * THREADS + back_end::thread_id()
    }

    #[inline]
    fn sums(&self, which: u32) -> Pointer<u64> {
        self.meeting.add((BOXES + self.parts * (BOX_LEN + which * UNITS)) as usize)
    }

    /// The least key of the whole team.
    ///
    /// # Safety
    /// All its blocks can run at once, and each calls this once.
    #[inline]
    pub unsafe fn least(&self, block: &mut Block, own: u32) -> u32 {
        let mut least = block.least(own);
        if self.parts == 1 {
            return least;
        }
        // SAFETY: the promise to `new`.
        let boxes = unsafe { Boxes::new(self.meeting.add(BOXES as usize), 0, self.parts) };
        let thread = back_end::thread_id();
        if boxes.is_collector(self.part) {
            if thread < UNIT {
                let across = |key: u32| ReduceOp::<u32>::across(&Min, key, Group::UNIT);
                least = boxes.collect(least, u32::MAX, across, u32::min);
                boxes.for_each_collected(|other| boxes.post(other, least, Stamp::Whole));
            }
        } else if thread == 0 {
            boxes.post(self.part, least, Stamp::Part);
            least = boxes.wait_for(self.part, Stamp::Whole);
            boxes.clear(self.part);
        }
        block.announce((thread == 0).then_some(least))
    }

    /// Leaves a sum that all lanes of this unit have, as its first or its second.
    #[inline]
    pub fn leave_sum(&self, which: u32, sum: u64) {
        if (self.parts > 1) & (Group::UNIT.rank() == 0) {
            // SAFETY: the promise to `new`.
            unsafe { self.sums(which % SUMS).add((self.group() / UNIT) as usize).write(sum) };
        }
    }

    /// For the last block: a unit and the sum that it has left, or zero. They are in the threads' order.
    /// `own` is what this thread gave [`leave_sum`](Self::leave_sum).
    #[inline]
    pub fn left_sum(&self, which: u32, own: u64) -> (u32, u64) {
        let thread = back_end::thread_id();
        if self.parts == 1 {
            return (thread / UNIT, if thread.is_multiple_of(UNIT) { own } else { 0 });
        }
        // SAFETY: the promise to `new`.
        let read = || unsafe { self.sums(which % SUMS).add(thread as usize).read() };
        (thread, if thread < self.units() { read() } else { 0 })
    }

    #[inline]
    fn keys<K: Unsigned>(&self) -> Pointer<K> {
        recast::<u32, K>(self.leaders).add((self.line * self.parts * THREADS) as usize)
    }

    /// Leaves this thread's leader, if it has to, and tells whether this block is the last to do so. It
    /// takes a barrier.
    #[inline]
    pub fn arrive<K: Unsigned>(&self, block: &mut Block, leader: Option<K>) -> bool {
        if self.parts == 1 {
            return true;
        }
        // SAFETY: the promise to `new`.
        unsafe {
            if let Some(leader) = leader {
                self.keys().add(self.group() as usize).write(leader);
            }
            arch::synchronize();
            let is_first = back_end::thread_id() == 0;
            block.announce(is_first.then(|| u32::from(relay::arrive(self.meeting, 0, self.parts))))
                != 0
        }
    }

    /// For the last block, if all have left theirs. `absent` stands for a group with nothing to offer.
    #[inline]
    pub fn leaders<K: Unsigned>(&self, own: K, absent: K) -> Leaders<K> {
        // SAFETY: the promise to `new`.
        unsafe { Leaders::read(self.keys(), self.parts * THREADS, own, absent) }
    }
}
