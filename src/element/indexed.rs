//! A value together with where it was found.

use super::types::{Type, in_words};
use super::{Element, Number, Operand, Value, Widen};

/// An integer type that holds indices. Its highest value means "no index".
#[diagnostic::on_unimplemented(message = "`{Self}` cannot hold an index; use an integer type")]
pub trait Index: Number + Ord {
    #[doc(hidden)]
    const COUNT: usize;
}

macro_rules! indices {
    ($($type:ty)*) => {$(
        impl Index for $type {
            const COUNT: usize = <$type>::MAX as usize;
        }
    )*};
}

indices!(i8 i16 i32 i64 u8 u16 u32 u64);

/// A value and its index: the input, the accumulator and the result of
/// [`ArgMax`](crate::op::ArgMax) and [`ArgMin`](crate::op::ArgMin).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Indexed<T, I = u32> {
    /// The value.
    pub value: T,
    /// Its index, or `I::MAX` if no element took part. [`found`](Self::found) tells those apart.
    pub index: I,
}

impl<T, I: Index> Indexed<T, I> {
    /// The index, unless no element took part.
    #[inline]
    pub fn found(&self) -> Option<I> {
        (self.index != I::HIGHEST).then_some(self.index)
    }
}

// SAFETY: it is a pair.
unsafe impl<T: Element, I: Index> Value for Indexed<T, I> {
    const WORDS: usize = <(T, I)>::WORDS;
    const ZEROED: Self = Indexed { value: T::ZEROED, index: I::ZERO };
    const __TYPE: Type =
        Type::Struct(&in_words([("value", T::__TYPE, T::WORDS), ("index", I::__TYPE, I::WORDS)]));

    #[inline]
    fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self {
        let (value, index) = (self.value, self.index).map_words(f);
        Indexed { value, index }
    }
}

impl<T: Element, C: Element, I: Index> Widen<Indexed<C, I>> for Indexed<T, I> {
    const MAX_EXTENT: usize = I::COUNT;

    #[inline]
    fn widen(self) -> Indexed<C, I> {
        Indexed { value: self.value.cast(), index: self.index }
    }
}

impl<T: Element, C: Element> Operand<T> for C {
    #[inline]
    fn at(value: T, _position: usize) -> C {
        value.cast()
    }
}

impl<T: Element, C: Element, I: Index> Operand<T> for Indexed<C, I> {
    #[inline]
    fn at(value: T, position: usize) -> Self {
        Indexed { value: value.cast(), index: (position as u64).cast() }
    }
}
