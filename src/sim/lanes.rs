//! Models of the cross-lane instructions, decoded from their encodings as the manuals describe them.

use crate::targets::Target;
use crate::targets::instruction::{LaneOp, Redux};

/// What a lane gets from an instruction.
pub(super) enum Source {
    Lane(usize),
    /// DPP with `bound_ctrl`, where the pattern has no source for this lane.
    Zero,
    /// The reduction over all members.
    All(Redux),
    /// An answer about the words of all members.
    Poll(Question),
}

#[derive(Clone, Copy)]
pub(super) enum Question {
    WhoSaysYes,
    DoesAnySayYes,
    WhoHasMine,
    DoAllHaveMine,
}

impl Question {
    /// The answer for a lane whose word is `own`, given each member's lane and word. The members are of
    /// one aligned 32 lanes.
    pub fn answer(self, own: u32, members: impl Iterator<Item = (usize, u32)>) -> u32 {
        let (mut yes, mut same, mut all) = (0, 0, 0);
        for (lane, word) in members {
            let bit = 1u32 << (lane % 32);
            yes |= if word != 0 { bit } else { 0 };
            same |= if word == own { bit } else { 0 };
            all |= bit;
        }
        match self {
            Question::WhoSaysYes => yes,
            Question::DoesAnySayYes => (yes != 0).into(),
            Question::WhoHasMine => same,
            Question::DoAllHaveMine => (same == all).into(),
        }
    }

    /// Whether lanes with different words may get different answers.
    pub fn is_personal(self) -> bool {
        matches!(self, Question::WhoHasMine)
    }
}

/// Where `lane` gets its word from.
///
/// # Panics
/// If `target` has no such instruction, which would be a fault in the library's lowering.
#[inline]
pub(super) fn source(target: Target, op: LaneOp, lane: usize) -> Source {
    let amd = !target.is_nvidia();
    Source::Lane(match op {
        LaneOp::ShflBfly(mask) if !amd => lane ^ mask as usize & 31,
        LaneOp::ShflIdx(index) if !amd => index as usize & 31,
        // A lane whose source is out of range keeps its own word.
        LaneOp::ShflUp(distance) if !amd => {
            lane.checked_sub(distance as usize & 31).unwrap_or(lane)
        }
        LaneOp::ShflDown(distance) if !amd => {
            Some(lane + (distance as usize & 31)).filter(|&from| from < 32).unwrap_or(lane)
        }
        LaneOp::VoteBallot if !amd => return Source::Poll(Question::WhoSaysYes),
        LaneOp::VoteAny if !amd => return Source::Poll(Question::DoesAnySayYes),
        LaneOp::MatchAny if !amd => return Source::Poll(Question::WhoHasMine),
        LaneOp::MatchAll if !amd => return Source::Poll(Question::DoAllHaveMine),
        LaneOp::Ballot if amd => return Source::Poll(Question::WhoSaysYes),
        LaneOp::Redux(operation) if target.has_redux() => return Source::All(operation),
        LaneOp::Dpp(control) if amd => return dpp(target, control as usize, lane),
        LaneOp::PermlaneX16 if target.is_rdna() => lane ^ 16,
        // Odd rows of the first operand trade places with even rows of the second.
        LaneOp::Permlane16Swap if target.has_permlane_swap() => lane ^ 16,
        LaneOp::Permlane32Swap if target.has_permlane_swap() => lane ^ 32,
        LaneOp::Swizzle(offset @ ..0x8000) if amd => {
            let [and, or, xor] = [0, 5, 10].map(|shift| offset as usize >> shift & 31);
            lane & 32 | ((lane & and | or) ^ xor)
        }
        LaneOp::Bpermute(address) if amd => address as usize / 4 % target.lanes(),
        LaneOp::Readlane(index) if amd => index as usize % target.lanes(),
        _ => panic!("{target} has no instruction {op:?}"),
    })
}

fn dpp(target: Target, control: usize, lane: usize) -> Source {
    let (row, place) = (lane & !15, lane & 15);
    Source::Lane(match control {
        0x00..=0xff => lane & !3 | control >> (2 * (lane & 3)) & 3,
        0x121..=0x12f => row + (place + 16 - (control & 15)) % 16,
        0x141 => lane & !7 | (7 - (lane & 7)),
        0x142 if !target.is_rdna() && lane >= 16 => row - 1,
        0x143 if !target.is_rdna() && lane >= 32 => 31,
        0x142 | 0x143 if !target.is_rdna() => return Source::Zero,
        0x160..=0x16f if target.is_rdna() => row + (place ^ control & 15),
        _ => panic!("{target} has no DPP control {control:#x}"),
    })
}

pub(super) fn redux(operation: Redux, a: u32, b: u32) -> u32 {
    match operation {
        Redux::Add => a.wrapping_add(b),
        Redux::MinSigned => (a as i32).min(b as i32) as u32,
        Redux::MaxSigned => (a as i32).max(b as i32) as u32,
        Redux::MinUnsigned => a.min(b),
        Redux::MaxUnsigned => a.max(b),
        Redux::And => a & b,
        Redux::Or => a | b,
        Redux::Xor => a ^ b,
    }
}
