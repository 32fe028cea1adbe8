//! The types that assembly takes and gives.

use crate::element::{Value, bf16, f16};
use crate::tile::{GlobalAddress, SharedAddress};

/// A parameter. Its bytes are those of its register.
#[diagnostic::on_unimplemented(
    message = "assembly has no register for `{Self}`",
    note = "it takes numbers of 16, 32 or 64 bits, arrays of 2, 3, 4, 8 or 16 numbers of 32 bits, a `GlobalAddress` and a `SharedAddress`"
)]
pub trait Operand: Copy {
    /// The letter that the device build knows its register by.
    const CLASS: u8;
}

/// An operand that is right with any bits, and so can be a result.
pub trait Plain: Operand + Value {}

macro_rules! plain {
    ($($class:expr => $($type:ty),+;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Operand for $type {
            const CLASS: u8 = $class;
        }

        impl Plain for $type {}
    )+)*};
}

// The macro's `device/assembly.rs` reads these letters. That of an array is `A` plus its length.
plain! {
    b'h' => u16, i16, f16, bf16;
    b'w' => u32, i32, f32;
    b'd' => u64, i64, usize, f64;
    b'A' + 2 => [u32; 2], [i32; 2], [f32; 2];
    b'A' + 3 => [u32; 3], [i32; 3], [f32; 3];
    b'A' + 4 => [u32; 4], [i32; 4], [f32; 4];
    b'A' + 8 => [u32; 8], [i32; 8], [f32; 8];
    b'A' + 16 => [u32; 16], [i32; 16], [f32; 16];
}

pub(super) const GLOBAL: u8 = b'g';
pub(super) const SHARED: u8 = b's';

impl<T> Operand for GlobalAddress<T> {
    const CLASS: u8 = GLOBAL;
}

impl<T> Operand for SharedAddress<T> {
    const CLASS: u8 = SHARED;
}

/// What a function of assembly returns.
#[diagnostic::on_unimplemented(
    message = "assembly cannot return `{Self}`",
    note = "it gives numbers of 16, 32 or 64 bits, arrays of 2, 3, 4, 8 or 16 numbers of 32 bits, or a tuple of up to four of those"
)]
pub trait Results {
    /// That of each result.
    const CLASSES: &'static [u8];
    /// Any value.
    const ZEROED: Self;

    /// Where each result goes.
    fn places(&mut self) -> [*mut u8; 4];
}

#[diagnostic::do_not_recommend]
impl<T: Plain> Results for T {
    const CLASSES: &'static [u8] = &[T::CLASS];
    const ZEROED: Self = <T as Value>::ZEROED;

    #[inline]
    fn places(&mut self) -> [*mut u8; 4] {
        [core::ptr::from_mut(self).cast(); 4]
    }
}

macro_rules! tuples {
    ($(($($part:ident $place:tt),*) $($unused:literal)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($part: Plain),*> Results for ($($part,)*) {
            const CLASSES: &'static [u8] = &[$($part::CLASS),*];
            const ZEROED: Self = ($(<$part as Value>::ZEROED,)*);

            #[inline]
            fn places(&mut self) -> [*mut u8; 4] {
                [$((&raw mut self.$place).cast(),)* $(core::ptr::without_provenance_mut($unused),)*]
            }
        }
    )*};
}

tuples! {
    () 0 0 0 0;
    (A 0, B 1) 0 0;
    (A 0, B 1, C 2) 0;
    (A 0, B 1, C 2, D 3);
}
