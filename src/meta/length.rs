//! From plain numbers to the typenum lengths of thread buffers.
//!
//! typenum's own table lacks lengths such as 1536, and every entry costs build time, so this one
//! holds what tile shapes need and no more.

use crate::sealed::Sealed;
use core::ops::Div;
use generic_array::ArrayLength;
use seq_macro::seq;
use typenum::{B0, B1, Prod, Quot, U1, U32, U256, U1024, UInt, UTerm};

/// The number `N`, as a key of the table of lengths.
pub struct Const<const N: usize>;

impl<const N: usize> Sealed for Const<N> {}

/// A number that the table of lengths holds.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not in the table of tile lengths",
    label = "this shape has a length outside the table",
    note = "the table has 0 to 256, multiples of 32 to 2048, of 256 to 16384 and of 1024 to 65536",
    note = "`Reduce2dFactors` takes a shape by its factors and needs no table"
)]
pub trait Length: Sealed {
    /// The number as a typenum type.
    type Typenum: ArrayLength;
}

/// The buffer length `N`, for the `Rows` and `Cols` of a hand-written
/// [`Distribution`](crate::distribution::Distribution). For a const parameter `N`, add the bound
/// `Const<N>: Length`.
pub type Len<const N: usize> = <Const<N> as Length>::Typenum;

// Zero stands as one so that no shape divides by it. The shape's `ERROR` then names the fault.
impl Length for Const<0> {
    type Typenum = U1;
}

seq!(N in 1..=256 {
    #[diagnostic::do_not_recommend]
    impl Length for Const<N> {
        type Typenum = typenum::U~N;
    }
});

// The keys are literals, which rustc tells apart at a glance. It would evaluate a computed one for
// each entry at each look-up.
macro_rules! multiples {
    ($step:literal as $unit:ty: $($len:literal)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Length for Const<$len> {
            type Typenum = Prod<Len<{ $len / $step }>, $unit>;
        }
    )*};
}

multiples! { 32 as U32:
    288 320 352 384 416 448 480 512 544 576 608 640 672 704 736 768 800 832 864 896 928 960 992
    1024 1056 1088 1120 1152 1184 1216 1248 1280 1312 1344 1376 1408 1440 1472 1504 1536 1568
    1600 1632 1664 1696 1728 1760 1792 1824 1856 1888 1920 1952 1984 2016 2048
}
multiples! { 256 as U256:
    2304 2560 2816 3072 3328 3584 3840 4096 4352 4608 4864 5120 5376 5632 5888 6144 6400 6656
    6912 7168 7424 7680 7936 8192 8448 8704 8960 9216 9472 9728 9984 10240 10496 10752 11008
    11264 11520 11776 12032 12288 12544 12800 13056 13312 13568 13824 14080 14336 14592 14848
    15104 15360 15616 15872 16128 16384
}
multiples! { 1024 as U1024:
    17408 18432 19456 20480 21504 22528 23552 24576 25600 26624 27648 28672 29696 30720 31744
    32768 33792 34816 35840 36864 37888 38912 39936 40960 41984 43008 44032 45056 46080 47104
    48128 49152 50176 51200 52224 53248 54272 55296 56320 57344 58368 59392 60416 61440 62464
    63488 64512 65536
}

/// Floor division by `D`. Each factor of two is a shift: typenum's long division would take a third
/// of rustc's time on a small module.
pub trait Over<D> {
    type Output;
}

pub type Quotient<N, D> = <N as Over<D>>::Output;

impl<D> Over<D> for UTerm {
    type Output = UTerm;
}

impl<N, Bit> Over<U1> for UInt<N, Bit> {
    type Output = Self;
}

impl<N: Over<D>, Bit, D> Over<UInt<D, B0>> for UInt<N, Bit> {
    type Output = Quotient<N, D>;
}

impl<N, Bit, D, Next> Over<UInt<UInt<D, Next>, B1>> for UInt<N, Bit>
where
    Self: Div<UInt<UInt<D, Next>, B1>>,
{
    type Output = Quot<Self, UInt<UInt<D, Next>, B1>>;
}
