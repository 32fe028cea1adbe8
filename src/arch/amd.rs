//! AMD's instructions for moving words between lanes. DPP and `permlane` are plain vector
//! instructions; the `ds_` ones go through the LDS crossbar and must be waited for.

use super::back_end::{lane_op, target};
use crate::targets::instruction::{LaneOp, Members, dpp};

/// The word of lane `own ^ mask`, where `mask` is one bit. With `settled`, lanes that differ only
/// in lower bits hold the same word and are all there, so any one of them will do.
#[inline]
pub(super) fn xor(word: u32, mask: u32, settled: bool, members: Members) -> Option<u32> {
    let run = |op| lane_op(op, word, members);
    let (rdna, swaps) = (target().is_rdna(), target().has_permlane_swap());
    match mask {
        1 | 2 => run(LaneOp::Dpp(dpp::quad_xor(mask))),
        4 | 8 if rdna => run(LaneOp::Dpp(dpp::ROW_XMASK + mask)),
        4 if settled => run(LaneOp::Dpp(dpp::ROW_HALF_MIRROR)),
        8 => run(LaneOp::Dpp(dpp::ROW_ROR + 8)),
        16 if rdna => run(LaneOp::PermlaneX16),
        16 if swaps => run(LaneOp::Permlane16Swap),
        32 if swaps => run(LaneOp::Permlane32Swap),
        4 | 16 => run(LaneOp::Swizzle(mask << 10 | 31)),
        _ => from_lane(word, super::back_end::thread_id() ^ mask, members),
    }
}

#[inline]
pub(super) fn from_lane(word: u32, lane: u32, members: Members) -> Option<u32> {
    lane_op(LaneOp::Bpermute(lane % target().lanes() as u32 * 4), word, members)
}

/// On 64 lanes: the word of the last lane below the aligned `width` (16 or 32) lanes that this lane
/// is in. It means something only in the upper half of `2 * width` lanes.
#[inline]
pub(super) fn from_below(word: u32, width: u32) -> Option<u32> {
    let control = if width == 16 { dpp::ROW_BCAST15 } else { dpp::ROW_BCAST31 };
    lane_op(LaneOp::Dpp(control), word, Members::all(u64::MAX))
}

#[inline]
pub(super) fn from_last_lane(word: u32) -> Option<u32> {
    lane_op(LaneOp::Readlane(63), word, Members::all(u64::MAX))
}

/// Which of the aligned 32 lanes that this one is in say yes.
#[inline]
pub(super) fn ballot(says_yes: bool, members: Members) -> u32 {
    lane_op(LaneOp::Ballot, says_yes.into(), members).unwrap_or(0)
}
