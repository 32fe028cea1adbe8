//! Structs that lie in memory as C lays them out: `value! { struct Name as repr(C) { .. } }`.
//!
//! The words of such a value are its bytes in memory, four at a time, with zeros for padding:
//!
//! | `{ d: f16, qs: [i8; 4] }` | byte 0 | 1 | 2 | 3 |
//! |---|---|---|---|---|
//! | word 0 | `d` | `d` | `qs[0]` | `qs[1]` |
//! | word 1 | `qs[2]` | `qs[3]` | 0 | 0 |

use super::types::Type;
use super::{Element, Value, for_each_word, from_words};
use crate::meta::{S, unroll};

/// A field of such a struct. It takes its size in Rust.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no C layout",
    label = "not allowed in a struct that is declared `as repr(C)`",
    note = "numbers, `bool`, arrays and other such structs are"
)]
pub trait Field: Copy {
    /// What it is made of, where the items of an array take no more than their size.
    const TYPE: Type;

    /// Adds its bytes to `words` from byte `at` on, where there are still zeros.
    fn put(self, words: &mut [u32], at: usize);

    /// The value whose bytes start at byte `at` of `words`.
    fn get(words: &[u32], at: usize) -> Self;
}

/// Whether a word of a `T` at byte `at` spans two words, as it can in a packed struct.
#[inline]
fn straddles<T: Value>(at: usize) -> bool {
    at % 4 + T::BYTES.min(4) > 4
}

macro_rules! scalars {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Field for $type {
            const TYPE: Type = Self::__TYPE;

            #[inline]
            fn put(self, words: &mut [u32], at: usize) {
                for_each_word(self, |i, word| {
                    words[at / 4 + i] |= word << (at % 4 * 8);
                    if straddles::<Self>(at) {
                        words[at / 4 + i + 1] |= word >> (32 - at % 4 * 8);
                    }
                });
            }

            #[inline]
            fn get(words: &[u32], at: usize) -> Self {
                from_words(|i| {
                    let low = words[at / 4 + i] >> (at % 4 * 8);
                    if straddles::<Self>(at) {
                        low | words[at / 4 + i + 1] << (32 - at % 4 * 8)
                    } else {
                        low
                    }
                })
            }
        }
    )*};
}

scalars! { [T: Element] T; [] usize; }

#[diagnostic::do_not_recommend]
impl<T: Field + Value, const N: usize> Field for [T; N] {
    const TYPE: Type = Type::Array { item: &T::TYPE, len: N, stride: size_of::<T>() };

    #[inline]
    fn put(self, words: &mut [u32], at: usize) {
        unroll::<S<N>>(|i| self[i].put(words, at + i * size_of::<T>()));
    }

    #[inline]
    fn get(words: &[u32], at: usize) -> Self {
        let mut array = Self::ZEROED;
        unroll::<S<N>>(|i| array[i] = T::get(words, at + i * size_of::<T>()));
        array
    }
}

/// A field's two methods, and its type. The macro asks for them once, so that a wrong type gets one error.
pub type Methods<T> = (fn(T, &mut [u32], usize), fn(&[u32], usize) -> T, Type);

/// Those of `T`.
pub const fn methods<T: Field>() -> Methods<T> {
    (T::put, T::get, T::TYPE)
}

/// [`Value::map_words`] of a struct of `WORDS` words.
#[inline]
pub fn map_words<T: Field, const WORDS: usize>(value: T, f: &mut impl FnMut(u32) -> u32) -> T {
    let mut words = [0; WORDS];
    value.put(&mut words, 0);
    T::get(&words.map_words(f), 0)
}

/// Whether a struct whose fields take whole words is larger for that, or says `#[repr(C)]` and yet
/// lies otherwise. Each field gives its offset and its size in Rust, and its words.
pub const fn is_mislaid<T: Value>(mut attributes: &[&str], mut fields: &[[usize; 3]]) -> bool {
    let (mut says_c, mut differs, mut next) = (false, T::BYTES != size_of::<T>(), 0);
    while let [attribute, rest @ ..] = attributes {
        says_c |= matches!(attribute.as_bytes(), [b'r', b'e', b'p', b'r', b'(', b'C', ..]);
        attributes = rest;
    }
    while let [[offset, size, words], rest @ ..] = fields {
        differs |= *offset != next || (*words > 1 && *size != 4 * *words);
        (next, fields) = (next + 4 * *words, rest);
    }
    T::BYTES > size_of::<T>() || (says_c && differs)
}

/// The impls of a struct that is declared `as repr(C)`. Its size and offsets are rustc's own.
#[doc(hidden)]
#[macro_export]
macro_rules! __c_layout {
    ($name:ident { $($field:ident: $type:ty),+ }) => {
        const _: () = {
            struct __Fields { $($field: $crate::__private::c_layout::Methods<$type>),+ }
            const __FIELDS: __Fields =
                __Fields { $($field: $crate::__private::c_layout::methods::<$type>()),+ };

            impl $crate::__private::c_layout::Field for $name {
                const TYPE: $crate::__private::types::Type =
                    $crate::__private::types::Type::Struct(&[$($crate::__private::types::Member {
                        name: ::core::stringify!($field),
                        offset: ::core::mem::offset_of!(Self, $field),
                        of: __FIELDS.$field.2,
                    }),+]);

                #[inline]
                fn put(self, words: &mut [u32], at: usize) {
                    $((const { __FIELDS.$field.0 })(self.$field, words, at + ::core::mem::offset_of!(Self, $field));)+
                }

                #[inline]
                fn get(words: &[u32], at: usize) -> Self {
                    Self { $($field: (const { __FIELDS.$field.1 })(words, at + ::core::mem::offset_of!(Self, $field))),+ }
                }
            }

            // SAFETY: `WORDS` counts the words that `map_words` visits, and the last holds the last byte.
            unsafe impl $crate::element::Value for $name {
                const BYTES: usize = ::core::mem::size_of::<Self>();
                const WORDS: usize = Self::BYTES.div_ceil(4);
                const ZEROED: Self = Self { $($field: <$type as $crate::element::Value>::ZEROED),+ };
                const __TYPE: $crate::__private::types::Type = <Self as $crate::__private::c_layout::Field>::TYPE;

                #[inline]
                fn map_words(self, f: &mut impl FnMut(u32) -> u32) -> Self {
                    const WORDS: usize = <$name as $crate::element::Value>::WORDS;
                    $crate::__private::c_layout::map_words::<Self, WORDS>(self, f)
                }
            }
        };
    };
}
