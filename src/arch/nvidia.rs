//! NVIDIA's instructions for moving words between lanes.

use super::back_end::{lane_op, target};
use crate::targets::instruction::{LaneOp, Members, Redux};

#[inline]
pub(super) fn xor(word: u32, mask: u32, members: Members) -> Option<u32> {
    lane_op(LaneOp::ShflBfly(mask), word, members)
}

#[inline]
pub(super) fn from_lane(word: u32, lane: u32, members: Members) -> Option<u32> {
    lane_op(LaneOp::ShflIdx(lane), word, members)
}

#[inline]
pub(super) fn redux(operation: Redux, word: u32, members: Members) -> Option<u32> {
    if target().has_redux() { lane_op(LaneOp::Redux(operation), word, members) } else { None }
}

/// A vote or a match. Neither depends on a lane that is absent, so there is always an answer.
#[inline]
pub(super) fn vote(op: LaneOp, word: u32, members: Members) -> u32 {
    lane_op(op, word, members).unwrap_or(0)
}
