//! Decides whether an access to shared memory needs a barrier first.
//!
//! Each buffer remembers how it was read and written since the last barrier. All of this is the
//! same in every thread and nearly always a constant, so LLVM leaves only the barriers themselves.

use crate::arch::{self, back_end};
use core::cell::Cell;

/// Names a way of sharing a buffer's elements out among threads, each element to one thread. Two
/// accesses with one key cannot meet across threads.
pub type Key = u64;

/// No access.
pub const NONE: Key = 0;
/// An access whose threads may touch any element.
pub const ANY: Key = 1;
/// A write that is atomic, and so cannot meet another with this key. No [`mix`] gives it.
pub const ATOMIC: Key = 4;

/// The most shared buffers and scratches of one kernel: each has a bit in the thread's dirty word.
pub(crate) const MAX_BUFFERS: usize = 32;

/// Mixes `value` into a key.
pub(crate) const fn mix(key: Key, value: usize) -> Key {
    (key ^ value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) | 2
}

#[inline]
fn meet(earlier: Key, later: Key) -> bool {
    (earlier != NONE) & (later != NONE) & ((earlier != later) | (later == ANY))
}

#[inline]
fn merge(earlier: Key, later: Key) -> Key {
    if meet(earlier, later) { ANY } else { earlier | later }
}

/// Code whose accesses were all noted at its start. A barrier inside it makes the buffers forget them,
/// though some are yet to come. So they remember again when it is dropped, on whichever way out.
pub struct Scope {
    bits: u32,
}

impl Scope {
    /// The scope of accesses to the buffers with these `bits`.
    #[inline]
    pub fn new(bits: u32) -> Self {
        Scope { bits }
    }

    /// Ends once `result` has been worked out.
    #[inline]
    pub fn around<R>(self, result: R) -> R {
        result
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        back_end::set_dirty_buffers(back_end::dirty_buffers() | self.bits);
    }
}

/// What a closure that touches shared memory borrows, so that it cannot outlive its [`Scope`].
#[derive(Clone, Copy)]
pub struct Anchor;

impl Anchor {
    /// Makes the closure that calls this borrow the anchor.
    #[inline]
    pub fn hold(&self) {}

    /// Compiles only if the closure is gone, and so in particular is not part of `result`.
    #[inline]
    pub fn weigh<R>(result: R, _: &mut Anchor) -> R {
        result
    }
}

/// What a closure around a copy of a macro's call returns, so that a `return` in it does not compile.
pub struct MacroMustNotReturn;

/// The accesses to one buffer since the last barrier.
pub struct Hazards {
    /// A barrier clears this bit of the thread's dirty word, and so forgets the two keys.
    bit: u32,
    read: Cell<Key>,
    written: Cell<Key>,
}

impl Hazards {
    #[inline]
    pub(crate) fn new(buffer: u32) -> Self {
        Hazards { bit: 1 << buffer, read: Cell::new(NONE), written: Cell::new(NONE) }
    }

    /// Its bit of the dirty word, for a [`Scope`].
    #[inline]
    pub fn bit(&self) -> u32 {
        self.bit
    }

    #[inline]
    fn since_barrier(&self) -> (Key, Key) {
        let dirty = back_end::dirty_buffers() & self.bit != 0;
        if dirty { (self.read.get(), self.written.get()) } else { (NONE, NONE) }
    }

    /// Whether a read and a write with these keys would meet an earlier access.
    #[inline]
    pub fn conflict(&self, read: Key, write: Key) -> bool {
        let (was_read, was_written) = self.since_barrier();
        meet(was_written, read) | meet(was_written, write) | meet(was_read, write)
    }

    /// Notes a read and a write with these keys.
    #[inline]
    pub fn record(&self, read: Key, write: Key) {
        let (was_read, was_written) = self.since_barrier();
        self.read.set(merge(was_read, read));
        self.written.set(merge(was_written, write));
        back_end::set_dirty_buffers(back_end::dirty_buffers() | self.bit);
    }

    /// Places a barrier if the access needs one, and notes the access.
    #[inline]
    pub(crate) fn prepare(&self, read: Key, write: Key) {
        if self.conflict(read, write) {
            arch::synchronize();
        }
        self.record(read, write);
    }

    /// The state for another layout of the same bytes, in which no key of this one means anything.
    #[inline]
    pub(crate) fn relaid(&self) -> Hazards {
        let blur = |key: &Cell<Key>| Cell::new(if key.get() == NONE { NONE } else { ANY });
        Hazards { bit: self.bit, read: blur(&self.read), written: blur(&self.written) }
    }

    /// Assumes the worst of what an overlay does, unless a barrier follows its last access.
    #[inline]
    pub(crate) fn lend(&self) {
        self.read.set(ANY);
        self.written.set(ANY);
    }
}
