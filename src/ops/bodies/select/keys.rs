//! Unsigned integers that order as a row's elements do, the best first.

use crate::element::{Bits, Element, Number, for_each_word, from_words};
use core::marker::PhantomData;
use core::ops::{Add, Shl, Shr, Sub};

/// `u32` or `u64`.
pub(super) trait Unsigned:
    Number
    + Bits
    + Ord
    + Add<Output = Self>
    + Sub<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The bits up to the highest that is set.
    fn width(self) -> u32;

    /// It wraps.
    fn minus(self, other: Self) -> Self;
}

macro_rules! unsigned {
    ($($type:ty),*) => {$(
        impl Unsigned for $type {
            #[inline]
            fn width(self) -> u32 {
                Self::BITS - self.leading_zeros()
            }

            #[inline]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}

unsigned!(u32, u64);

/// The keys or positions from `first` to `last`, with both. There is at least one.
#[derive(Clone, Copy)]
pub(super) struct Span<K> {
    pub first: K,
    pub last: K,
}

impl<K: Unsigned> Span<K> {
    pub const ALL: Self = Span { first: K::ZERO, last: K::ONES };

    #[inline]
    pub fn has(self, key: K) -> bool {
        key.minus(self.first) <= self.last - self.first
    }
}

crate::value! {
    /// An element of a row.
    pub(super) struct Entry<K> {
        pub position: u32,
        pub key: K,
    }
}

impl<K: Unsigned> Entry<K> {
    /// Of equal keys, the lower position goes first.
    #[inline]
    pub fn precedes(self, other: Self) -> bool {
        if const { K::BYTES == 4 } {
            let both = |it: Self| it.key.cast::<u64>() << 32 | u64::from(it.position);
            return both(self) < both(other);
        }
        (self.key < other.key) | ((self.key == other.key) & (self.position < other.position))
    }
}

/// An order of `T`, in which NaN is the greatest and the zeros are equal. `K` is at least as wide as `T`,
/// and a key has no more bits than `T`. Neighbouring numbers have neighbouring keys.
#[derive(Clone, Copy)]
pub(super) struct Ranking<T, K> {
    pub greatest_first: bool,
    types: PhantomData<(T, K)>,
}

impl<T: Number, K: Unsigned> Ranking<T, K> {
    #[inline]
    pub fn new(greatest_first: bool) -> Self {
        Ranking { greatest_first, types: PhantomData }
    }

    /// No key is higher.
    #[inline]
    pub fn highest() -> K {
        const { u64::MAX >> (64 - 8 * T::BYTES) }.cast()
    }

    #[inline]
    fn sign() -> K {
        const { 1u64 << (8 * T::BYTES - 1) }.cast()
    }

    #[inline]
    fn bits(x: T) -> K {
        let mut bits = 0;
        for_each_word(x, |at, word| bits |= u64::from(word) << (32 * at));
        bits.cast()
    }

    #[inline]
    fn flip(self) -> K {
        if self.greatest_first { Self::highest() } else { K::ZERO }
    }

    /// The element that comes last.
    #[inline]
    pub fn worst(self) -> T {
        let greatest = if T::INTEGER.is_some() { T::HIGHEST } else { f32::NAN.cast() };
        if self.greatest_first { T::LOWEST } else { greatest }
    }

    #[inline]
    pub fn key(self, x: T) -> K {
        let is_nan = T::INTEGER.is_none()
            && Self::bits(x) & (Self::sign() - K::ONE) > Self::bits(T::HIGHEST);
        if is_nan { Self::highest() ^ self.flip() } else { self.key_of_number(x) }
    }

    /// `x` is not NaN.
    #[inline]
    pub fn key_of_number(self, x: T) -> K {
        let (bits, sign) = (Self::bits(x), Self::sign());
        let ascending = match T::INTEGER {
            Some(is_signed) => bits ^ if is_signed { sign } else { K::ZERO },
            None if bits > sign => (sign << 1).minus(bits),
            None => bits | sign,
        };
        ascending ^ self.flip()
    }

    /// Whether `x` comes after `other`, if neither is NaN. Otherwise it is false.
    #[inline]
    pub fn is_clearly_after(self, x: T, other: T) -> bool {
        let (x, other) = if self.greatest_first { (x, other) } else { (other, x) };
        if const { T::INTEGER.is_none() && T::BYTES < 4 } {
            x.cast::<f32>() < other.cast()
        } else {
            x < other
        }
    }

    /// Whether elements with different bits have this key, as the zeros and the NaNs do.
    #[inline]
    pub fn is_shared(self, key: K) -> bool {
        let ascending = key ^ self.flip();
        T::INTEGER.is_none() && (ascending == Self::sign()) | (ascending == Self::highest())
    }

    /// An element with that key. For a key that no element has, a float is NaN.
    #[inline]
    pub fn element(self, key: K) -> T {
        let (ascending, sign) = (key ^ self.flip(), Self::sign());
        let bits = match T::INTEGER {
            Some(is_signed) => ascending ^ if is_signed { sign } else { K::ZERO },
            None if ascending < sign => (sign << 1).minus(ascending.max(K::ONE)),
            None => ascending ^ sign,
        };
        from_words(|at| (bits.cast::<u64>() >> (32 * at)) as u32)
    }
}
