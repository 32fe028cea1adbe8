//! The usual distributions, spelled by their sizes.

use super::Factor::{Col, Row};
use super::{Distribution, Encoding};
use crate::meta::length::{Over, Quotient};
use crate::meta::{Const, Len, Length, S};
use core::marker::PhantomData;
use core::ops::Mul;
use generic_array::ArrayLength;
use typenum::Prod;

/// ck_tile's shape: warps in the block, then the tile of the block, of a warp and of a thread, each
/// as `S<rows, columns>`.
///
/// ```
/// use tilefold::prelude::*;
///
/// // One row of 4096 on 8 warps. A warp takes 128 columns at a time, 4 to a lane.
/// type Shape = Reduce2dShape<S<1, 8>, S<1, 4096>, S<1, 128>, S<1, 4>>;
/// assert_eq!(Shape::THREADS, 256);
/// assert_eq!(Shape::ENCODING.per_thread(), [1, 16]);
/// ```
///
/// Each axis has the factors repeat, warps, lanes and vector, as in [`Reduce2dFactors`]. The lengths
/// may be 1 to 256, multiples of 32 to 2048, of 256 to 16384 or of 1024 to 65536. Give any other
/// shape by its factors.
pub struct Reduce2dShape<BlockWarps, BlockTile, WarpTile, ThreadTile>(
    PhantomData<(BlockWarps, BlockTile, WarpTile, ThreadTile)>,
);

/// A shape given by its factors, the most significant first, each as `S<rows, columns>`: how often
/// the block's pattern repeats, warps in the block, lanes in a warp, and neighbouring elements in a
/// thread.
///
/// ```
/// use tilefold::prelude::*;
///
/// type Shape = Reduce2dFactors<S<1, 7>, S<1, 4>, S<1, 32>, S<1, 8>>;
/// assert_eq!((Shape::THREADS, Shape::COLS), (128, 7168));
/// ```
pub struct Reduce2dFactors<Repeat, Warps, Lanes, Vector>(
    PhantomData<(Repeat, Warps, Lanes, Vector)>,
);

pub(super) const fn factored(rows: [usize; 4], cols: [usize; 4]) -> Encoding {
    Encoding::new(&rows, &cols).warps(&[Row(1), Col(1)]).lanes(&[Row(2), Col(2)]).registers(&[
        Row(0),
        Row(3),
        Col(0),
        Col(3),
    ])
}

/// The factors of one axis from its warps, block tile, warp tile and thread tile.
const fn factors([warps, block, warp, thread]: [usize; 4]) -> [usize; 4] {
    if warps == 0 || warp == 0 || thread == 0 {
        return [0; 4];
    }
    [block / (warps * warp), warps, warp / thread, thread]
}

const fn sized(rows: [usize; 4], cols: [usize; 4]) -> Encoding {
    let mut encoding = factored(factors(rows), factors(cols));
    let mut axis = 0;
    while axis < 2 {
        let [warps, block, warp, thread] = [rows, cols][axis];
        encoding = encoding
            .unless(warps * block * warp * thread == 0, "a tile's lengths must not be zero")
            .unless(!warp.is_multiple_of(thread), "the thread tile does not divide the warp tile")
            .unless(
                !block.is_multiple_of(warps * warp),
                "the block's warps times the warp tile do not divide the block tile",
            );
        axis += 1;
    }
    encoding
}

/// One axis of a [`Reduce2dShape`]. The typenum bounds stay here, out of every user's signature.
pub struct Sizes<const WARPS: usize, const BLOCK: usize, const WARP: usize, const THREAD: usize>;

/// One axis of a [`Reduce2dFactors`].
pub struct Repeats<const REPEAT: usize, const VECTOR: usize>;

/// An axis whose share for one thread is known as a type.
pub trait PerThread {
    type Len: ArrayLength;
}

// Floor division always resolves, so a shape that does not divide gets the encoding's message.
impl<const WARPS: usize, const BLOCK: usize, const WARP: usize, const THREAD: usize> PerThread
    for Sizes<WARPS, BLOCK, WARP, THREAD>
where
    Const<WARPS>: Length,
    Const<BLOCK>: Length<Typenum: Over<Len<WARP>>>,
    Const<WARP>: Length,
    Const<THREAD>: Length,
    Quotient<Len<BLOCK>, Len<WARP>>:
        Over<Len<WARPS>, Output: Mul<Len<THREAD>, Output: ArrayLength>>,
{
    type Len = Prod<Quotient<Quotient<Len<BLOCK>, Len<WARP>>, Len<WARPS>>, Len<THREAD>>;
}

impl<const REPEAT: usize, const VECTOR: usize> PerThread for Repeats<REPEAT, VECTOR>
where
    Const<REPEAT>: Length<Typenum: Mul<Len<VECTOR>, Output: ArrayLength>>,
    Const<VECTOR>: Length,
{
    type Len = Prod<Len<REPEAT>, Len<VECTOR>>;
}

macro_rules! shapes {
    ($($shape:ident by $encode:ident: $rows:ty, $cols:ty;)*) => {$(
        impl<
            const A0: usize, const A1: usize, const B0: usize, const B1: usize,
            const C0: usize, const C1: usize, const D0: usize, const D1: usize,
        > Distribution for $shape<S<A0, A1>, S<B0, B1>, S<C0, C1>, S<D0, D1>>
        where
            $rows: PerThread,
            $cols: PerThread,
        {
            type Rows = <$rows as PerThread>::Len;
            type Cols = <$cols as PerThread>::Len;
            const ENCODING: Encoding = $encode([A0, B0, C0, D0], [A1, B1, C1, D1]);
        }
    )*};
}

shapes! {
    Reduce2dShape by sized: Sizes<A0, B0, C0, D0>, Sizes<A1, B1, C1, D1>;
    Reduce2dFactors by factored: Repeats<A0, D0>, Repeats<A1, D1>;
}
