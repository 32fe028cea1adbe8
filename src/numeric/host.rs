//! The host's models of the shim's maths. The exact operations give a GPU's bits; `exp2`, `log2`,
//! `rsqrt` and the reciprocal stay inside the error bounds of a GPU's.

use half::{bf16, f16};

#[inline]
pub(crate) fn join_words(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
pub(crate) fn e4m3_pair_in_hardware(_pair: [f32; 2]) -> Option<u16> {
    None
}

#[inline]
pub(crate) fn extreme_of_pairs(_pairs: [u32; 2], _is_bf16: bool, _greatest: bool) -> Option<u32> {
    None
}

#[inline]
pub(crate) fn f16_to_f32(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

#[inline]
pub(crate) fn f32_to_f16(x: f32) -> u16 {
    f16::from_f32(x).to_bits()
}

#[inline]
pub(crate) fn f32_to_bf16(x: f32) -> u16 {
    bf16::from_f32(x).to_bits()
}

#[inline]
pub(crate) fn f32_to_f16x2(low: f32, high: f32) -> u32 {
    u32::from(f32_to_f16(high)) << 16 | u32::from(f32_to_f16(low))
}

#[inline]
pub(crate) fn f32_to_bf16x2(low: f32, high: f32) -> u32 {
    u32::from(f32_to_bf16(high)) << 16 | u32::from(f32_to_bf16(low))
}

/// Both vendors' fast instructions treat a subnormal as zero.
#[inline]
fn flush(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

#[inline]
pub(crate) fn exp2_f32(x: f32) -> f32 {
    flush(x.exp2())
}

#[inline]
pub(crate) fn log2_f32(x: f32) -> f32 {
    x.log2()
}

#[inline]
pub(crate) fn rsqrt_f32(x: f32) -> f32 {
    (1.0 / f64::from(flush(x)).sqrt()) as f32
}

#[inline]
pub(crate) fn reciprocal_f32(x: f32) -> f32 {
    flush(1.0 / flush(x))
}

#[inline]
pub(crate) fn dot4_i8(a: u32, b: u32, sum: i32) -> i32 {
    let byte = |word: u32, n: u32| i32::from((word >> (8 * n)) as i8);
    (0..4).fold(sum, |sum, n| sum.wrapping_add(byte(a, n) * byte(b, n)))
}

#[inline]
pub(crate) fn dot4_u8(a: u32, b: u32, sum: u32) -> u32 {
    let byte = |word: u32, n: u32| word >> (8 * n) & 0xff;
    (0..4).fold(sum, |sum, n| sum.wrapping_add(byte(a, n) * byte(b, n)))
}

macro_rules! extreme {
    ($float:ident $name:ident $order:ident) => {
        paste::paste! {
            #[inline]
            pub(crate) fn [<$name _number_ $float>](a: $float, b: $float) -> $float {
                if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).$order()) { a } else { b }
            }

            #[inline]
            pub(crate) fn [<$name _ $float>](a: $float, b: $float) -> $float {
                if a.is_nan() || b.is_nan() { $float::NAN } else { [<$name _number_ $float>](a, b) }
            }
        }
    };
}

macro_rules! per_width {
    ($($float:ident)*) => { paste::paste! {$(
        extreme!($float maximum is_ge);
        extreme!($float minimum is_le);

        #[inline]
        pub(crate) fn [<sqrt_ $float>](x: $float) -> $float {
            x.sqrt()
        }

        #[inline]
        pub(crate) fn [<round_even_ $float>](x: $float) -> $float {
            x.round_ties_even()
        }

        #[inline]
        pub(crate) fn [<fma_ $float>](a: $float, b: $float, c: $float) -> $float {
            a.mul_add(b, c)
        }
    )*}};
}

per_width!(f32 f64);
