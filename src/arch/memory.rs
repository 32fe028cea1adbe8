//! Typed accesses to global and shared memory.

use super::back_end;
use crate::element::{Value, for_each_word, from_words};
use crate::meta::{S, unroll};
use crate::targets::instruction::{AtomicOp, Chunk, Space};
use core::marker::PhantomData;

/// The alignment of a stored `T`, and the size of each access to it.
pub(crate) const fn unit<T: Value>() -> usize {
    const { unit_of(T::BYTES) }
}

/// The same for a value of `bytes`.
pub(crate) const fn unit_of(bytes: usize) -> usize {
    if matches!(bytes, 1 | 2 | 8) { bytes } else { 1 << (bytes | 4).trailing_zeros() }
}

/// A pointer to a stored `T`, which takes `T::BYTES` whatever its size in Rust.
pub(crate) struct Pointer<T> {
    pub space: Space,
    pub address: *mut u8,
    element: PhantomData<T>,
}

impl<T> Clone for Pointer<T> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Pointer<T> {}

impl<T: Value> Pointer<T> {
    #[inline]
    pub fn new(space: Space, address: *mut u8) -> Self {
        Pointer { space, address, element: PhantomData }
    }

    #[inline]
    pub fn add(self, elements: usize) -> Self {
        Self::new(self.space, self.address.wrapping_add(elements.wrapping_mul(T::BYTES)))
    }

    #[inline]
    pub fn add_bytes(self, bytes: u32) -> Self {
        Self::new(self.space, self.address.wrapping_add(bytes as usize))
    }

    /// # Safety
    /// It points into a buffer of the running kernel.
    #[inline]
    pub unsafe fn read(self) -> T {
        if const { T::BYTES == unit::<T>() } {
            // SAFETY: the caller's promise.
            return unpack(unsafe { self.read_run(1) }, 0);
        }
        if const { unit::<T>() < 4 } {
            return from_words(|i| {
                let mut word = 0;
                self.each_piece(i, |address, shift| {
                    // SAFETY: the caller's promise covers each piece of the value.
                    let piece =
                        unsafe { back_end::read(self.space, address, const { unit::<T>() }) };
                    word |= piece.0[0] << shift;
                });
                word
            });
        }
        // SAFETY: the caller's promise covers each word of the value.
        from_words(
            |i| unsafe { back_end::read(self.space, self.address.wrapping_add(4 * i), 4) }.0[0],
        )
    }

    /// # Safety
    /// It points into a writable buffer of the running kernel.
    #[inline]
    pub unsafe fn write(self, value: T) {
        if const { T::BYTES == unit::<T>() } {
            let mut chunk = Chunk::default();
            pack(&mut chunk, 0, value);
            // SAFETY: the caller's promise.
            return unsafe { self.write_run(1, chunk) };
        }
        if const { unit::<T>() < 4 } {
            return for_each_word(value, |i, word| {
                self.each_piece(i, |address, shift| {
                    let piece = Chunk([word >> shift, 0, 0, 0]);
                    // SAFETY: the caller's promise covers each piece of the value.
                    unsafe { back_end::write(self.space, address, const { unit::<T>() }, piece) }
                });
            });
        }
        for_each_word(value, |i, word| {
            // SAFETY: the caller's promise covers each word of the value.
            unsafe {
                back_end::write(
                    self.space,
                    self.address.wrapping_add(4 * i),
                    4,
                    Chunk([word, 0, 0, 0]),
                )
            }
        });
    }

    /// A struct whose size is no multiple of four moves in pieces of one or two bytes. This calls
    /// `body` with the address of each piece of word `i`, and its first bit in that word.
    #[inline]
    fn each_piece(self, i: usize, mut body: impl FnMut(*mut u8, usize)) {
        unroll::<S<4>>(|byte| {
            if byte.is_multiple_of(const { unit::<T>() }) && 4 * i + byte < T::BYTES {
                body(self.address.wrapping_add(4 * i + byte), 8 * byte);
            }
        });
    }

    /// Reads `count` elements in one access.
    ///
    /// # Safety
    /// They are in a buffer of the running kernel, and their size is a power of two of at most 16
    /// that the address is aligned to.
    #[inline]
    pub unsafe fn read_run(self, count: usize) -> Chunk {
        // SAFETY: the caller's promise.
        unsafe { back_end::read(self.space, self.address, count * T::BYTES) }
    }

    /// # Safety
    /// As for `read_run`, and the buffer is writable.
    #[inline]
    pub unsafe fn write_run(self, count: usize, chunk: Chunk) {
        // SAFETY: the caller's promise.
        unsafe { back_end::write(self.space, self.address, count * T::BYTES, chunk) }
    }

    /// Reads 16 bytes of global memory in one access, which only AMD can do at any address.
    ///
    /// # Safety
    /// They are in a buffer of the running kernel.
    #[inline]
    pub unsafe fn read_unaligned(self) -> Chunk {
        // SAFETY: the caller's promise.
        unsafe { back_end::read_unaligned(self.address) }
    }

    /// # Safety
    /// As for `read_unaligned`, and the buffer is writable.
    #[inline]
    pub unsafe fn write_unaligned(self, chunk: Chunk) {
        // SAFETY: the caller's promise.
        unsafe { back_end::write_unaligned(self.address, chunk) }
    }

    /// Updates a number of 4 or 8 bytes, and gives what it was.
    ///
    /// # Safety
    /// It points into a writable buffer of the running kernel. Only a global one takes `Load` or `Store`.
    #[inline]
    pub unsafe fn atomic(self, op: AtomicOp, operand: T) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.atomic_with(op, operand, T::ZEROED) }
    }

    /// # Safety
    /// As for `atomic`.
    #[inline]
    pub unsafe fn atomic_load(self) -> T {
        // AMD's atomic load of shared memory is a plain one, in which the emulator would find a race. A
        // swap of zero for zero changes nothing either.
        let op =
            if self.space == Space::Shared { AtomicOp::CompareExchange } else { AtomicOp::Load };
        // SAFETY: the caller's promise.
        unsafe { self.atomic(op, T::ZEROED) }
    }

    /// # Safety
    /// As for `atomic`.
    #[inline]
    pub unsafe fn atomic_store(self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.atomic(AtomicOp::Store, value) };
    }

    /// # Safety
    /// As for `atomic`.
    #[inline]
    pub unsafe fn atomic_exchange(self, value: T) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.atomic(AtomicOp::Exchange, value) }
    }

    /// Writes `new` if the integer is `expected`, and gives what it was.
    ///
    /// # Safety
    /// As for `atomic`.
    #[inline]
    pub unsafe fn atomic_compare_exchange(self, expected: T, new: T) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.atomic_with(AtomicOp::CompareExchange, new, expected) }
    }

    #[inline]
    unsafe fn atomic_with(self, op: AtomicOp, operand: T, expected: T) -> T {
        let bits = |value: T| {
            let mut bits = 0;
            for_each_word(value, |i, word| bits |= u64::from(word) << (32 * i));
            bits
        };
        // SAFETY: the caller's promise.
        let old = unsafe {
            back_end::atomic(
                op,
                self.space,
                self.address,
                T::BYTES,
                [bits(operand), bits(expected)],
            )
        };
        from_words(|i| (old >> (32 * i)) as u32)
    }
}

/// Element `place` of a chunk.
#[inline]
pub(crate) fn unpack<T: Value>(chunk: Chunk, place: usize) -> T {
    let byte = place * T::BYTES;
    from_words(|i| chunk.0[(byte / 4 + i) % 4] >> (byte % 4 * 8))
}

/// Puts `value` into a chunk whose element `place` is still zero.
#[inline]
pub(crate) fn pack<T: Value>(chunk: &mut Chunk, place: usize, value: T) {
    let byte = place * T::BYTES;
    for_each_word(value, |i, word| chunk.0[(byte / 4 + i) % 4] |= word << (byte % 4 * 8));
}
