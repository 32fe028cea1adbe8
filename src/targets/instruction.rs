//! The hardware instructions that the library emits and the simulator models, in the vendors' own
//! encodings.

use super::{Family, Target};

/// The operations of NVIDIA's `redux.sync` on 32-bit words. The shim switches on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redux {
    Add = 0,
    MinSigned = 1,
    MaxSigned = 2,
    MinUnsigned = 3,
    MaxUnsigned = 4,
    And = 5,
    Or = 6,
    Xor = 7,
}

/// An instruction that moves one word between the lanes of a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneOp {
    /// `shfl.sync.bfly` with this lane mask.
    ShflBfly(u32),
    /// `shfl.sync.idx` from this lane.
    ShflIdx(u32),
    /// `shfl.sync.up` by so many lanes.
    ShflUp(u32),
    /// `shfl.sync.down` by so many lanes.
    ShflDown(u32),
    /// `vote.sync.ballot` of whether the word is not zero.
    VoteBallot,
    /// `vote.sync.any` of the same.
    VoteAny,
    /// `match.any.sync`.
    MatchAny,
    /// The predicate of `match.all.sync`.
    MatchAll,
    /// `redux.sync`.
    Redux(Redux),
    /// `v_mov_b32_dpp` with this `dpp_ctrl`, all rows and banks on, and `bound_ctrl`.
    Dpp(u32),
    /// `v_permlanex16_b32` with each lane selecting its own place in the other row.
    PermlaneX16,
    /// `v_permlane16_swap_b32` of a word with itself; each lane keeps the operand that changed.
    Permlane16Swap,
    /// The same with `v_permlane32_swap_b32`.
    Permlane32Swap,
    /// `ds_swizzle_b32` with this offset field.
    Swizzle(u32),
    /// `ds_bpermute_b32` with this byte address.
    Bpermute(u32),
    /// `v_readlane_b32` from this lane.
    Readlane(u32),
    /// `v_cmp_ne_u32` with zero. Of the wave's mask, each lane keeps the 32 bits that hold its own.
    Ballot,
}

/// The lanes of a hardware warp that run a [`LaneOp`] together, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Members {
    /// NVIDIA's `membermask`: each of these lanes runs the instruction too, or exits.
    pub named: u64,
    /// Those of them that must not exit, because this lane's result depends on them.
    pub needed: u64,
}

impl Members {
    #[inline]
    pub const fn all(lanes: u64) -> Members {
        Members { named: lanes, needed: lanes }
    }
}

/// Values of `dpp_ctrl`. A row is 16 lanes.
pub(crate) mod dpp {
    /// `quad_perm`, in which lane `i` of each four reads lane `i ^ mask`.
    pub const fn quad_xor(mask: u32) -> u32 {
        0b11_10_01_00 ^ (mask * 0b01_01_01_01)
    }

    /// Plus 1 to 15: rotate each row right.
    pub const ROW_ROR: u32 = 0x120;
    pub const ROW_HALF_MIRROR: u32 = 0x141;
    /// Each row reads lane 15 of the row before. Only before RDNA.
    pub const ROW_BCAST15: u32 = 0x142;
    /// The upper two rows read lane 31. Only before RDNA.
    pub const ROW_BCAST31: u32 = 0x143;
    /// Plus a mask of 0 to 15: read lane `i ^ mask`. Only on RDNA.
    pub const ROW_XMASK: u32 = 0x160;
}

/// A relaxed atomic access, among all threads that can reach its memory. The shim switches on these
/// numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AtomicOp {
    Add = 0,
    MinSigned = 1,
    MaxSigned = 2,
    MinUnsigned = 3,
    MaxUnsigned = 4,
    Exchange = 5,
    CompareExchange = 6,
    Load = 7,
    /// It gives no old value.
    Store = 8,
    And = 9,
    Or = 10,
    Xor = 11,
    AddFloat = 12,
    /// What NVIDIA makes of that for an `f32` in global memory: subnormals count as zeros of their sign.
    AddFloatFlushed = 13,
}

/// Where an address points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Shared,
}

/// Up to 16 bytes on their way to or from memory.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Chunk(pub [u32; 4]);

impl Target {
    #[inline]
    pub(crate) const fn has_redux(self) -> bool {
        self.is_among(const { Family::Nvidia.since(80) })
    }

    /// Whether one instruction gives the maxima of two pairs of 16-bit floats, and keeps NaN.
    #[inline]
    #[cfg(tilefold_device)]
    pub(crate) const fn compares_pairs(self) -> bool {
        self.is_among(const { Family::Nvidia.since(80) })
    }

    #[inline]
    #[cfg(tilefold_device)]
    pub(crate) const fn converts_to_bf16(self) -> bool {
        self.is_among(const { Family::Nvidia.since(80) | Family::Cdna.since(4) })
    }

    /// gfx942's instruction is for another format, and those of gfx950 and gfx1201 do not saturate.
    #[inline]
    #[cfg(any(test, tilefold_device))]
    pub(crate) const fn converts_to_e4m3(self) -> bool {
        self.is_among(const { Family::Nvidia.since(89) })
    }

    #[inline]
    pub(crate) const fn is_rdna(self) -> bool {
        self.is_among(const { Family::Rdna.since(0) })
    }

    #[inline]
    pub(crate) const fn has_permlane_swap(self) -> bool {
        self.is_among(const { Family::Cdna.since(4) })
    }
}
