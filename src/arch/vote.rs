//! Asks one question of all lanes of a warp.
//!
//! A warp is 32 consecutive threads on every target. Where the hardware has 64 lanes, each half gets only
//! its own answers.

use super::lanes::{from_thread, is_nvidia, logical_warp};
use super::{amd, back_end, mark, nvidia};
use crate::element::{Value, for_each_word};
use crate::meta::{S, unroll};
use crate::targets::instruction::LaneOp;
use core::ops::{BitAnd, BitOr};

/// Some of the 32 lanes of this thread's warp, from [`ballot`] or [`match_any`].
///
/// Lane `i` is the thread whose [`lane_id`] is `i`, also on a GPU with waves of 64. A thread that has
/// returned, or that lies past the end of the block, is never among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct LaneSet(u32);

impl LaneSet {
    /// A bit for each lane, the lowest for lane 0.
    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `lane` is one of them.
    #[inline]
    pub fn contains(self, lane: usize) -> bool {
        lane < 32 && self.0 >> lane & 1 == 1
    }

    /// The lowest of them.
    #[inline]
    pub fn first(self) -> Option<usize> {
        (self.0 != 0).then_some(self.0.trailing_zeros() as usize)
    }

    /// How many of them lie below this thread's lane. For one of them, that is its place in their order.
    #[inline]
    pub fn rank(self) -> usize {
        LaneSet(self.0 & !(u32::MAX << lane_id())).len()
    }
}

impl BitAnd for LaneSet {
    type Output = LaneSet;

    #[inline]
    fn bitand(self, other: LaneSet) -> LaneSet {
        LaneSet(self.0 & other.0)
    }
}

impl BitOr for LaneSet {
    type Output = LaneSet;

    #[inline]
    fn bitor(self, other: LaneSet) -> LaneSet {
        LaneSet(self.0 | other.0)
    }
}

/// This thread's place in its warp of 32 consecutive threads, on every target.
#[inline]
pub fn lane_id() -> usize {
    (back_end::thread_id() & 31) as usize
}

#[inline]
fn those(says_yes: bool) -> u32 {
    if is_nvidia() {
        nvidia::vote(LaneOp::VoteBallot, says_yes.into(), logical_warp())
    } else {
        amd::ballot(says_yes, logical_warp())
    }
}

#[inline]
fn anyone(says_yes: bool) -> bool {
    if is_nvidia() {
        nvidia::vote(LaneOp::VoteAny, says_yes.into(), logical_warp()) != 0
    } else {
        those(says_yes) != 0
    }
}

/// The lanes of this thread's warp whose `condition` holds.
///
/// Every thread of that warp that has not returned must call this together. The simulator reports it if
/// only some do.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn ballot(condition: bool) -> LaneSet {
    mark();
    LaneSet(those(condition))
}

/// Whether the `condition` of any lane holds. The warp calls it together, as for [`ballot`].
#[inline]
#[must_use]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn warp_any(condition: bool) -> bool {
    mark();
    anyone(condition)
}

/// Whether the `condition` holds in all lanes that are there. The warp calls it together, as for
/// [`ballot`].
#[inline]
#[must_use]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn warp_all(condition: bool) -> bool {
    mark();
    !anyone(!condition)
}

/// The lanes whose `value` has the same bits as this thread's, its own among them. So the two zeros of a
/// float differ, and a NaN matches itself. The warp calls it together, as for [`ballot`].
///
/// NVIDIA takes an instruction for each word. AMD takes a ballot for each bit that is not a constant, so
/// give it the smallest type that will do.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn match_any<T: Value>(value: T) -> LaneSet {
    mark();
    let mut same = if is_nvidia() && T::WORDS > 0 { u32::MAX } else { those(true) };
    for_each_word(value, |i, word| {
        if is_nvidia() {
            same &= nvidia::vote(LaneOp::MatchAny, word, logical_warp());
        } else {
            same &= !differing(word, 8 * (T::BYTES - 4 * i));
        }
    });
    LaneSet(same)
}

/// The lanes whose word differs from this one in its lowest `bits`, and perhaps some absent ones.
#[inline]
fn differing(word: u32, bits: usize) -> u32 {
    let mut lanes = 0;
    unroll::<S<32>>(|bit| {
        if bit < bits {
            let own = (word << (31 - bit)) as i32 >> 31;
            lanes |= amd::ballot(own != 0, logical_warp()) ^ own as u32;
        }
    });
    lanes
}

/// Whether `value` has the same bits in all lanes that are there. The warp calls it together, as for
/// [`ballot`].
#[inline]
#[must_use]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn match_all<T: Value>(value: T) -> bool {
    mark();
    let mut differs = false;
    if is_nvidia() {
        for_each_word(value, |_, word| {
            differs |= nvidia::vote(LaneOp::MatchAll, word, logical_warp()) == 0;
        });
        return !differs;
    }
    let first = back_end::thread_id() & !31 | those(true).trailing_zeros();
    for_each_word(value, |_, word| {
        differs |= from_thread(word, first, logical_warp()).used() != word
    });
    !anyone(differs)
}
