//! The maths of the device shim. Each function is one LLVM operation.

macro_rules! shim {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        unsafe extern "C" {$(
            #[link_name = concat!("tilefold_", stringify!($name))]
            pub(crate) safe fn $name($($argument: $type),*) -> $result;
        )*}
    };
}

shim! {
    fn join_words(low: u32, high: u32) -> u64;
    fn f16_to_f32(bits: u16) -> f32;
    fn f32_to_f16(x: f32) -> u16;
    fn f32_to_bf16(x: f32) -> u16;
    fn f32_to_f16x2(low: f32, high: f32) -> u32;
    fn f32_to_bf16x2(low: f32, high: f32) -> u32;
    fn exp2_f32(x: f32) -> f32;
    fn log2_f32(x: f32) -> f32;
    fn rsqrt_f32(x: f32) -> f32;
    fn reciprocal_f32(x: f32) -> f32;
    fn dot4_i8(a: u32, b: u32, sum: i32) -> i32;
    fn dot4_u8(a: u32, b: u32, sum: u32) -> u32;
}

macro_rules! per_width {
    ($($float:ident)*) => { paste::paste! {$(
        shim! {
            fn [<maximum_ $float>](a: $float, b: $float) -> $float;
            fn [<minimum_ $float>](a: $float, b: $float) -> $float;
            fn [<maximum_number_ $float>](a: $float, b: $float) -> $float;
            fn [<minimum_number_ $float>](a: $float, b: $float) -> $float;
            fn [<sqrt_ $float>](x: $float) -> $float;
            fn [<round_even_ $float>](x: $float) -> $float;
            fn [<fma_ $float>](a: $float, b: $float, c: $float) -> $float;
        }
    )*}};
}

per_width!(f32 f64);

/// `None` where the target has no instruction for it.
#[inline]
pub(crate) fn e4m3_pair_in_hardware(pair: [f32; 2]) -> Option<u16> {
    #[cfg(target_arch = "nvptx64")]
    {
        shim! {
            fn f32_to_e4m3x2(high: f32, low: f32) -> u16;
        }
        if crate::targets::current().converts_to_e4m3() {
            return Some(f32_to_e4m3x2(pair[1], pair[0]));
        }
    }
    let _ = pair;
    None
}

/// The greater or the lesser of two pairs of `bf16`, or else of `f16`. `None` where the target has no
/// instruction for it.
#[inline]
pub(crate) fn extreme_of_pairs([a, b]: [u32; 2], is_bf16: bool, greatest: bool) -> Option<u32> {
    #[cfg(target_arch = "nvptx64")]
    {
        shim! {
            fn maximum_f16x2(a: u32, b: u32) -> u32;
            fn minimum_f16x2(a: u32, b: u32) -> u32;
            fn maximum_bf16x2(a: u32, b: u32) -> u32;
            fn minimum_bf16x2(a: u32, b: u32) -> u32;
        }
        if crate::targets::current().compares_pairs() {
            return Some(match (is_bf16, greatest) {
                (false, true) => maximum_f16x2(a, b),
                (false, false) => minimum_f16x2(a, b),
                (true, true) => maximum_bf16x2(a, b),
                (true, false) => minimum_bf16x2(a, b),
            });
        }
    }
    let _ = (a, b, is_bf16, greatest);
    None
}

#[cfg(target_arch = "amdgpu")]
shim! {
    fn apart(x: f32) -> f32;
    fn quiet_f32_to_bf16x2(low: f32, high: f32) -> u32;
    fn fma_f32x2(a0: f32, a1: f32, b0: f32, b1: f32, c0: f32, c1: f32) -> u64;
}
