//! What all threads of a block work out together. Each step takes one barrier.

use super::super::group::{Group, UNIT};
use super::keys::Unsigned;
use super::memory::{Memory, NOTE_BYTES, recast};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::Value;
use crate::op::{Min, ReduceOp, Sum};

/// The block size.
pub const SELECT_THREADS: usize = 256;

pub(super) const THREADS: u32 = SELECT_THREADS as u32;
pub(super) const UNITS: u32 = THREADS / UNIT;

/// This thread's number. The compiler would otherwise keep all that follows from it in registers, from one
/// end of the kernel to the other.
#[inline]
pub(super) fn thread() -> u32 {
    back_end::afresh(back_end::thread_id() as usize) as u32 % THREADS
}

/// A lane for each unit of the block.
const FOR_UNITS: Group = Group { levels: UNITS.ilog2() };

/// The sum of this lane's value and those before it in its group.
#[inline]
fn running_sum<W: Unsigned>(group: Group, mut sum: W) -> W {
    let rank = thread() % group.lanes();
    seq_macro::seq!(LEVEL in 0..5 {
        if LEVEL < group.levels {
            let before = group.value_at(sum, rank.wrapping_sub(1 << LEVEL));
            sum = sum + if rank >= 1 << LEVEL { before } else { W::ZERO };
        }
    });
    sum
}

/// The sum over a unit, in all its lanes. It goes in three parts, which need no carries.
#[inline]
pub(super) fn unit_sum(own: u64) -> u64 {
    const BITS: u32 = u32::BITS - UNIT.ilog2();
    let part = |number: u32| {
        let own = (own >> (number * BITS)) as u32 % (1 << BITS);
        u64::from(ReduceOp::<u32>::across(&Sum, own, Group::UNIT)) << (number * BITS)
    };
    part(0) + part(1) + part(2)
}

/// The whole block calls each method together.
pub(super) struct Block {
    notes: Pointer<u32>,
    /// The offset of the note that was used last. One barrier's is read while the next one's is written.
    turn: u32,
}

impl Block {
    #[inline]
    pub fn new<K: Unsigned, W: Unsigned>(memory: Memory<K, W>) -> Self {
        Block { notes: memory.notes(), turn: 0 }
    }

    /// Writes to place `to` of a note if there is a value, and then reads place `from`.
    #[inline]
    fn exchange<A: Value, const PLACES: u32>(&mut self, value: Option<A>, to: u32, from: u32) -> A {
        const { assert!(PLACES * A::BYTES as u32 <= NOTE_BYTES) };
        self.turn ^= NOTE_BYTES;
        let note: Pointer<A> = recast(self.notes.add_bytes(self.turn));
        // SAFETY: the places are inside the note.
        unsafe {
            if let Some(value) = value {
                note.add((to % PLACES) as usize).write(value);
            }
            arch::synchronize();
            note.add((from % PLACES) as usize).read()
        }
    }

    /// The value that exactly one thread has.
    #[inline]
    pub fn announce<A: Value>(&mut self, value: Option<A>) -> A {
        self.exchange::<A, 1>(value, 0, 0)
    }

    /// The value of each unit's last lane, in the lanes of [`FOR_UNITS`].
    #[inline]
    fn of_units<A: Value>(&mut self, own: A) -> A {
        let thread = thread();
        self.exchange::<A, UNITS>((thread % UNIT == UNIT - 1).then_some(own), thread / UNIT, thread)
    }

    #[inline]
    pub fn least<K: Unsigned>(&mut self, own: K) -> K {
        let across = |key: K| ReduceOp::<K>::across(&Min, key, Group::UNIT);
        across(self.of_units(across(own)))
    }

    #[inline]
    pub fn greatest<K: Unsigned>(&mut self, own: K) -> K {
        self.least(own ^ K::ONES) ^ K::ONES
    }

    /// The sum over all threads, which is below 2^62.
    #[inline]
    pub fn total(&mut self, own: u64) -> u64 {
        unit_sum(self.of_units(unit_sum(own))) / u64::from(UNIT / UNITS)
    }

    /// The sum over the threads before this one, and that over all.
    #[inline]
    pub fn sums<W: Unsigned>(&mut self, own: W) -> [W; 2] {
        let in_unit = running_sum(Group::UNIT, own);
        let of_unit = self.of_units(in_unit);
        let running = running_sum(FOR_UNITS, of_unit);
        let before = FOR_UNITS.value_at(running - of_unit, thread() / UNIT);
        [before + (in_unit - own), FOR_UNITS.value_at(running, UNITS - 1)]
    }
}
