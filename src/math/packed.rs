//! Integers of 8 and of 4 bits, packed into words with the first in the lowest bits.

use crate::numeric;

/// `sum` plus the products of the four signed bytes of `a` with those of `b`. It wraps, and is one
/// instruction on every target.
#[inline]
pub fn dot4_i8(a: u32, b: u32, sum: i32) -> i32 {
    numeric::dot4_i8(a, b, sum)
}

/// [`dot4_i8`] for unsigned bytes.
#[inline]
pub fn dot4_u8(a: u32, b: u32, sum: u32) -> u32 {
    numeric::dot4_u8(a, b, sum)
}

/// Eight numbers of 0 to 15 as two words of bytes: the low half of each byte of `word`, then the high
/// half of each.
///
/// ```
/// assert_eq!(tilefold::math::unpack_u4(0x8765_4321), [0x0705_0301, 0x0806_0402]);
/// ```
#[inline]
pub fn unpack_u4(word: u32) -> [u32; 2] {
    [word & 0x0f0f_0f0f, word >> 4 & 0x0f0f_0f0f]
}

/// [`unpack_u4`] for numbers of -8 to 7 in two's complement, which become signed bytes.
#[inline]
pub fn unpack_i4(word: u32) -> [u32; 2] {
    // A sign bit of 0x08 times 0x1e is 0xf0.
    let extend = |bytes: u32| (bytes & 0x0808_0808) * 0x1e + bytes;
    let [low, high] = unpack_u4(word);
    [extend(low), extend(high)]
}
