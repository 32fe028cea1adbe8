//! Shared memory that one block-wide exchange after another passes through.

use super::hazard::{ANY, Hazards, NONE};
use crate::arch::memory::Pointer;
use crate::element::Value;

/// The bytes of one exchange, and whether there is room for a second.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    half: usize,
    is_doubled: bool,
}

impl Room {
    /// Two halves if each takes no more than 2 KB.
    pub const fn new(bytes: usize) -> Room {
        let half = bytes.next_multiple_of(16);
        Room { half, is_doubled: half <= 2048 }
    }

    pub const fn bytes(self) -> usize {
        if self.is_doubled { 2 * self.half } else { self.half }
    }
}

/// An exchange writes its slots, passes a barrier, and reads them. With two halves that take turns it
/// needs no other barrier. With one it gets a second, if the last exchange's reads may still go on.
///
/// Each method is given the same [`Room`], which is a constant.
pub(crate) struct Turns {
    base: Pointer<u8>,
    /// In bytes.
    next_half: u32,
    hazards: Hazards,
}

impl Turns {
    /// `base` is a multiple of 16.
    #[inline]
    pub fn new((base, hazards): (Pointer<u8>, Hazards)) -> Self {
        Turns { base, next_half: 0, hazards }
    }

    /// The memory past the first `bytes`, for another room. The two share a bit of the dirty word, so one
    /// may get a needless barrier for the other's reads.
    #[inline]
    pub fn after(&self, bytes: usize) -> Self {
        Turns { base: self.base.add(bytes), next_half: 0, hazards: self.hazards.relaid() }
    }

    /// Slots that no thread is still reading.
    #[inline]
    pub fn claim<A: Value>(&mut self, room: Room) -> Pointer<A> {
        let half = self.next_half;
        if room.is_doubled {
            // The last readers of this half all passed the barrier of the exchange in between.
            self.next_half ^= room.half as u32;
        } else {
            self.hazards.prepare(NONE, ANY);
        }
        Pointer::new(self.base.space, self.base.address.wrapping_add(half as usize))
    }

    /// Notes that threads are reading the claimed slots.
    #[inline]
    pub fn release(&self, room: Room) {
        if !room.is_doubled {
            self.hazards.record(ANY, NONE);
        }
    }
}
