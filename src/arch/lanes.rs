//! Moves whole values between the lanes of a warp, with each vendor's instructions.

use super::{amd, back_end, mark, nvidia};
use crate::element::Value;
use crate::targets::instruction::{LaneOp, Members, Redux};

/// A value from another lane. That lane may not have been there, so it is checked when it is used.
#[derive(Clone, Copy)]
#[must_use]
pub struct Shuffled<T> {
    value: T,
    /// On a GPU, which cannot tell, always true.
    present: bool,
    /// Whether the block has that lane at all.
    exists: bool,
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
        Shuffled { value, present, exists: true }
    }

    /// Notes that it was asked of `lane` of this thread's warp, which may lie outside that.
    #[inline]
    fn of_lane(self, lane: usize) -> Self {
        let (threads, first) = (super::block_threads(), super::thread_id() & !31);
        let exists = lane < 32 && (threads.is_multiple_of(32) || first + lane < threads);
        Shuffled { present: self.present & (exists | cfg!(tilefold_device)), exists, ..self }
    }

    /// The value. If its lane has returned, or lies outside the warp or the block, the simulator reports a
    /// fault, and a GPU gives some value of the type.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn get(self) -> T {
        mark();
        self.used()
    }

    /// The value, or on every target `outside` if its lane lies outside the warp or the block. A lane that
    /// has returned is still a fault, as for [`get`](Self::get).
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn get_or(self, outside: T) -> T {
        mark();
        if self.exists { self.used() } else { outside }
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
        .of_lane(lane & 31)
}

/// [`shuffle`] from lane `own ^ mask`.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn shuffle_xor<T: Value>(value: T, mask: usize) -> Shuffled<T> {
    shuffle(value, super::thread_id() ^ mask)
}

/// [`shuffle`] from the lane that is `distance` below this one. The lowest lanes have none: see
/// [`Shuffled::get_or`].
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn shuffle_up<T: Value>(value: T, distance: usize) -> Shuffled<T> {
    mark();
    shifted(value, LaneOp::ShflUp(distance as u32), super::lane_id().wrapping_sub(distance.min(32)))
}

/// [`shuffle`] from the lane that is `distance` above this one. The highest lanes have none: see
/// [`Shuffled::get_or`].
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn shuffle_down<T: Value>(value: T, distance: usize) -> Shuffled<T> {
    mark();
    shifted(value, LaneOp::ShflDown(distance as u32), super::lane_id() + distance.min(32))
}

/// The value of `lane`, which NVIDIA gets by `op`.
#[inline]
fn shifted<T: Value>(value: T, op: LaneOp, lane: usize) -> Shuffled<T> {
    let shuffled = if is_nvidia() {
        Shuffled::new(value, |word| back_end::lane_op(op, word, logical_warp()))
    } else {
        from_thread(value, (back_end::thread_id() & !31).wrapping_add(lane as u32), logical_warp())
    };
    shuffled.of_lane(lane)
}
