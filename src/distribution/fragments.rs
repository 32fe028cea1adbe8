//! The layouts in which matrix instructions leave their accumulators.

use super::Factor::{Col, Row};
use super::shape::{PerThread, Repeats};
use super::{Distribution, Encoding};
use typenum::{U2, U16};

/// The `f32` accumulators of NVIDIA's `mma.m16n8k16`: `WARPS` warps down, each with `TILES`
/// fragments of 16 x 8 across.
///
/// In a fragment, register `i` of lane `l` holds row `l / 4 + 8 * (i / 2)` and column
/// `2 * (l % 4) + i % 2`. A thread's registers go fragment by fragment.
pub struct Mma16x8<const WARPS: usize, const TILES: usize>;

impl<const WARPS: usize, const TILES: usize> Distribution for Mma16x8<WARPS, TILES>
where
    Repeats<TILES, 2>: PerThread,
{
    type Rows = U2;
    type Cols = <Repeats<TILES, 2> as PerThread>::Len;
    const ENCODING: Encoding = Encoding::new(&[WARPS, 2, 8], &[TILES, 4, 2])
        .warps(&[Row(0)])
        .lanes(&[Row(2), Col(1)])
        .registers(&[Col(0), Row(1), Col(2)]);
}

/// The `f32` accumulators of AMD's `v_mfma_f32_32x32x8f16`: `WARPS` waves of 64 lanes down, each with
/// `TILES` fragments of 32 x 32 across.
///
/// In a fragment, register `i` of lane `l` holds row `8 * (i / 4) + 4 * (l / 32) + i % 4` and column
/// `l % 32`. A thread's registers go fragment by fragment.
pub struct Mfma32x32<const WARPS: usize, const TILES: usize>;

impl<const WARPS: usize, const TILES: usize> Distribution for Mfma32x32<WARPS, TILES>
where
    Repeats<TILES, 1>: PerThread,
{
    type Rows = U16;
    type Cols = <Repeats<TILES, 1> as PerThread>::Len;
    const ENCODING: Encoding = Encoding::new(&[WARPS, 4, 2, 4], &[TILES, 32])
        .warps(&[Row(0)])
        .lanes(&[Row(2), Col(1)])
        .registers(&[Col(0), Row(1), Row(3)]);
}
