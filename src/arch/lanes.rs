//! Moves whole values between the lanes of a warp, with each vendor's instructions.

use super::{amd, back_end, mark, nvidia};
use crate::element::Value;
use crate::targets::instruction::{LaneOp, Members, Redux};

/// A value from another lane. That lane may not have been there, so it is checked when it is used.
#[derive(Clone, Copy)]
#[must_use]
pub struct Shuffled<T> {
    value: T,
    present: bool,
}

impl<T: Value> Shuffled<T> {
    #[inline]
    fn new(value: T, mut fetch: impl FnMut(u32) -> Option<u32>) -> Self {
        let mut present = true;
        let value = value.map_words(&mut |word| {
            let word = fetch(word);
            present &= word.is_some();
            word.unwrap_or(0)
        });
        Shuffled { value, present }
    }

    /// The value. If its lane has returned or lies past the end of the block, the simulator reports a fault, and a
    /// GPU gives some value of the type.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn get(self) -> T {
        mark();
        self.used()
    }

    #[inline]
    pub(crate) fn used(self) -> T {
        if !self.present {
            back_end::absent_lane();
        }
        self.value
    }
}

/// Known to rustc in a device build, so that only one vendor's code reaches LLVM.
#[inline]
pub(crate) fn is_nvidia() -> bool {
    if cfg!(tilefold_device) {
        cfg!(target_arch = "nvptx64")
    } else {
        back_end::target().is_nvidia()
    }
}

/// Whether the hardware warp has 64 lanes rather than 32.
#[inline]
pub(crate) fn is_wide() -> bool {
    !is_nvidia() && !back_end::target().is_rdna()
}

/// The lanes of this thread's hardware warp, of `lanes`, that exist in a block of `threads`.
#[inline]
pub(crate) fn existing(lanes: u32, threads: u32) -> u64 {
    let full = threads.is_multiple_of(lanes) || back_end::thread_id() < threads / lanes * lanes;
    u64::MAX >> (64 - if full { lanes } else { threads % lanes })
}

/// This thread's 32 consecutive threads. One that has returned is absent, which matters only if its
/// value is used.
#[inline]
pub(crate) fn logical_warp() -> Members {
    let first = if is_wide() { back_end::thread_id() & 32 } else { 0 };
    Members { named: existing(32, back_end::block_threads()) << first, needed: 0 }
}

/// The value of lane `own ^ mask`, where `mask` is one bit. See `amd::xor` for `settled`.
#[inline]
pub(crate) fn xor<T: Value>(value: T, mask: u32, settled: bool, members: Members) -> Shuffled<T> {
    Shuffled::new(value, |word| {
        if is_nvidia() {
            nvidia::xor(word, mask, members)
        } else {
            amd::xor(word, mask, settled, members)
        }
    })
}

/// The value of `thread`, which is in this hardware warp.
#[inline]
pub(crate) fn from_thread<T: Value>(value: T, thread: u32, members: Members) -> Shuffled<T> {
    Shuffled::new(value, |word| {
        if is_nvidia() {
            nvidia::from_lane(word, thread, members)
        } else {
            amd::from_lane(word, thread, members)
        }
    })
}

/// See `amd::from_below`.
#[inline]
pub(crate) fn from_below<T: Value>(value: T, width: u32) -> Shuffled<T> {
    Shuffled::new(value, |word| amd::from_below(word, width))
}

/// The value of lane 63, on 64 lanes.
#[inline]
pub(crate) fn from_last_lane<T: Value>(value: T) -> Shuffled<T> {
    Shuffled::new(value, amd::from_last_lane)
}

/// The value of the first lane of a whole hardware warp.
#[inline]
pub(crate) fn from_first_lane<T: Value>(value: T) -> Shuffled<T> {
    let members = Members::all(if is_wide() { u64::MAX } else { u32::MAX.into() });
    let op = if is_nvidia() { LaneOp::ShflIdx(0) } else { LaneOp::Readlane(0) };
    Shuffled::new(value, |word| back_end::lane_op(op, word, members))
}

#[inline]
pub(crate) fn redux(operation: Redux, word: u32, members: Members) -> Option<u32> {
    if is_nvidia() { nvidia::redux(operation, word, members) } else { None }
}

/// The `value` of another lane, in a logical warp of 32 consecutive threads on every target.
///
/// `lane` is taken modulo 32. Every thread of that warp that has not returned must call this together.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn shuffle<T: Value>(value: T, lane: usize) -> Shuffled<T> {
    mark();
    from_thread(value, back_end::thread_id() & !31 | lane as u32 & 31, logical_warp())
}

/// [`shuffle`] from lane `own ^ mask`.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn shuffle_xor<T: Value>(value: T, mask: usize) -> Shuffled<T> {
    shuffle(value, super::thread_id() ^ mask)
}
