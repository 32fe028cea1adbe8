//! Values that can move between threads, and between the host and a GPU.

use super::types::{Type, in_words};

/// Plain data that can move between threads and cross to a GPU.
///
/// It covers every [`Element`](super::Element), `usize`, tuples of up to four values and arrays of
/// values. [`value!`](crate::value) declares a struct of your own.
///
/// An element is stored in its own size, as is a struct that is declared `as repr(C)`. Every field of
/// anything else takes whole 32-bit words. Every bit pattern in memory is a valid value.
///
/// # Safety
/// Accesses to memory trust its sizes. Implement it with [`value!`](crate::value) only.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot move between GPU threads",
    label = "not plain data",
    note = "numbers, `bool`, tuples and arrays can; declare your own struct with `tilefold::value!`"
)]
pub unsafe trait Value: Copy + Send + Sync + 'static + Widen<Self> {
    /// The size in GPU memory.
    const BYTES: usize = 4 * Self::WORDS;

    #[doc(hidden)]
    const WORDS: usize;

    #[doc(hidden)]
    const ZEROED: Self;

    /// Whether it is a struct whose layout in memory would surprise its author.
    #[doc(hidden)]
    const __IS_MISLAID: bool = false;

    /// What a manifest says of it.
    #[doc(hidden)]
    const __TYPE: Type = Type::Opaque;

    /// Rebuilds the value from what `f` makes of each of its words, in order. This one method
    /// serves shuffles, loads and stores, and needs no `unsafe`.
    #[doc(hidden)]
    fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self;
}

/// A problem's input type, which converts to its compute type `C`.
///
/// Any element converts to any other by [`Element::cast`](super::Element::cast). Other values convert to themselves.
#[diagnostic::on_unimplemented(
    message = "an input of `{Self}` cannot be reduced as `{C}`",
    note = "elements convert to one another; `map` the tile to get any other compute type"
)]
pub trait Widen<C> {
    /// The longest axis that can be reduced: an index type sets a limit.
    const MAX_EXTENT: usize = usize::MAX;

    /// The value as a `C`.
    fn widen(self) -> C;
}

/// What a reduction that walks memory by itself makes of each `T`: another element, converted by
/// [`Element::cast`](super::Element::cast), or an [`Indexed`](super::Indexed) one, which also keeps
/// its position along the reduced axes.
#[diagnostic::on_unimplemented(message = "memory that holds `{T}` cannot be reduced as `{Self}`")]
pub trait Operand<T>: Value {
    /// The operand for `value`, found at `position`.
    fn at(value: T, position: usize) -> Self;
}

/// The value whose word `i` is `word(i)`.
#[inline]
pub(crate) fn from_words<T: Value>(mut word: impl FnMut(usize) -> u32) -> T {
    let mut next = 0;
    T::ZEROED.map_words(&mut |_| {
        next += 1;
        word(next - 1)
    })
}

/// Calls `put(i, word)` for each word of `value`.
#[inline]
pub(crate) fn for_each_word<T: Value>(value: T, mut put: impl FnMut(usize, u32)) {
    let mut next = 0;
    value.map_words(&mut |word| {
        put(next, word);
        next += 1;
        word
    });
}

/// Declares a struct that is a [`Value`](crate::element::Value): an accumulator, a tile's element or
/// a kernel's argument. It derives `Clone` and `Copy`. Type parameters must be values too.
///
/// ```
/// tilefold::value! {
///     /// The ends of a range.
///     #[derive(Debug, PartialEq)]
///     pub struct Range { pub low: f32, pub high: f32 }
/// }
/// ```
///
/// Each of its fields, and each element of an array, takes whole 32-bit words, which suits registers.
/// For data in memory, write `as repr(C)` after the name. The struct is then `#[repr(C)]`, and has
/// the size and the offsets of the Rust type on every device, also with `#[repr(packed)]` or
/// `#[repr(align(..))]`. The attribute `#[repr(C)]` alone changes only the Rust type.
///
/// ```
/// use tilefold::prelude::*;
///
/// tilefold::value! {
///     pub struct Quantised as repr(C) { pub d: f16, pub qs: [i8; 32] }
/// }
/// assert_eq!(Quantised::BYTES, 34);
/// ```
///
/// Such a struct has no type parameters and at most 1024 bytes. Its fields are elements, `usize`,
/// other such structs, and arrays of those.
#[macro_export]
macro_rules! value {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident as repr(C) {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        $vis struct $name {
            $($(#[$field_meta])* $field_vis $field: $type),+
        }

        $crate::__c_layout!($name { $($field: $type),+ });
        $crate::__reduces_as_itself!($name);
    };

    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident $(<$($param:ident),+>)? {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy)]
        $vis struct $name $(<$($param),+>)? {
            $($(#[$field_meta])* $field_vis $field: $type),+
        }

        // SAFETY: `WORDS` counts the words that `map_words` visits.
        unsafe impl $(<$($param: $crate::element::Value),+>)? $crate::element::Value
            for $name $(<$($param),+>)?
        {
            const WORDS: usize = 0 $(+ <$type as $crate::element::Value>::WORDS)+;
            const ZEROED: Self = Self { $($field: <$type as $crate::element::Value>::ZEROED),+ };
            const __IS_MISLAID: bool = $crate::__private::c_layout::is_mislaid::<Self>(
                &[$(::core::stringify!($meta)),*],
                &[$([
                    ::core::mem::offset_of!(Self, $field),
                    ::core::mem::size_of::<$type>(),
                    <$type as $crate::element::Value>::WORDS,
                ]),+],
            );
            const __TYPE: $crate::__private::types::Type =
                $crate::__private::types::Type::Struct(&$crate::__private::types::in_words([$((
                    ::core::stringify!($field),
                    <$type as $crate::element::Value>::__TYPE,
                    <$type as $crate::element::Value>::WORDS,
                )),+]));

            #[inline]
            fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self {
                Self { $($field: $crate::element::Value::map_words(self.$field, f)),+ }
            }
        }

        $crate::__reduces_as_itself!($name $(<$($param),+>)?);
    };
}

/// Lets a struct of `value!` be a reduction's input.
#[doc(hidden)]
#[macro_export]
macro_rules! __reduces_as_itself {
    ($name:ident $(<$($param:ident),+>)?) => {
        impl $(<$($param: $crate::element::Value),+>)? $crate::element::Widen<Self>
            for $name $(<$($param),+>)?
        {
            #[inline]
            fn widen(self) -> Self {
                self
            }
        }

        impl $(<$($param: $crate::element::Value),+>)? $crate::element::Operand<Self>
            for $name $(<$($param),+>)?
        {
            #[inline]
            fn at(value: Self, _position: usize) -> Self {
                value
            }
        }
    };
}

macro_rules! tuples {
    ($(($($part:ident $place:tt),+))*) => {$(
        // SAFETY: `WORDS` counts the words that `map_words` visits.
        unsafe impl<$($part: Value),+> Value for ($($part,)+) {
            const WORDS: usize = 0 $(+ $part::WORDS)+;
            const ZEROED: Self = ($($part::ZEROED,)+);
            const __TYPE: Type =
                Type::Struct(&in_words([$((stringify!($place), $part::__TYPE, $part::WORDS)),+]));

            #[inline]
            fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self {
                ($(self.$place.map_words(f),)+)
            }
        }

        impl<$($part: Value),+> Widen<Self> for ($($part,)+) {
            #[inline]
            fn widen(self) -> Self {
                self
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

// SAFETY: as for a tuple.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    const WORDS: usize = N * T::WORDS;
    const ZEROED: Self = [T::ZEROED; N];
    const __TYPE: Type = Type::Array { item: &T::__TYPE, len: N, stride: 4 * T::WORDS };

    #[inline]
    fn map_words(mut self, f: &mut impl FnMut(u32) -> u32) -> Self {
        crate::meta::unroll::<crate::meta::S<N>>(|i| self[i] = self[i].map_words(f));
        self
    }
}

impl<T: Value, const N: usize> Widen<Self> for [T; N] {
    #[inline]
    fn widen(self) -> Self {
        self
    }
}

impl Widen<Self> for usize {
    #[inline]
    fn widen(self) -> Self {
        self
    }
}

// SAFETY: it is a `u64`, as on every GPU.
unsafe impl Value for usize {
    const WORDS: usize = 2;
    const ZEROED: Self = 0;
    const __TYPE: Type = Type::Scalar { name: "usize", bytes: Self::BYTES };

    #[inline]
    fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self {
        (self as u64).map_words(f) as usize
    }
}
