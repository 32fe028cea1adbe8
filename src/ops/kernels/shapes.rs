//! The tile shapes of the ready-made kernels.

use crate::prelude::*;

/// Four warps down, each with `PER_WARP` groups of `LANES` lanes. A thread holds `DOWN` rows of
/// `ACROSS` vectors of `V`.
type Groups<
    const DOWN: usize,
    const ACROSS: usize,
    const PER_WARP: usize,
    const LANES: usize,
    const V: usize,
> = Reduce2dFactors<S<DOWN, ACROSS>, S<4, 1>, S<PER_WARP, LANES>, S<1, V>>;

/// One row on `WARPS` warps.
type Whole<const ACROSS: usize, const WARPS: usize, const V: usize> =
    Reduce2dFactors<S<1, ACROSS>, S<1, WARPS>, S<1, 32>, S<1, V>>;

/// A warp for each output's partials.
pub type MergeShape = Groups<1, 8, 1, 32, 1>;

/// Names one of the [`Shapes`]. Two names may stand for one shape, and still be two instances.
pub trait Pick: 'static {
    /// That shape for `T`.
    type Of<T: Shapes>: Distribution;
}

macro_rules! shapes {
    ($($(#[$doc:meta])* $name:ident = $shape:ident<$($size:tt),*>;)*) => {
        /// The shapes for one element type.
        pub trait Shapes: Element {
            $($(#[$doc])* type $name: Distribution;)*
        }

        $(
            $(#[$doc])*
            pub struct $name;

            impl Pick for $name {
                type Of<T: Shapes> = T::$name;
            }
        )*

        // The elements in 16 bytes, and the vectors that a thread holds: some, more and most.
        shapes!(@ [bool i8 u8] [16, 2, 2, 2] [$($name = $shape<$($size),*>;)*]);
        shapes!(@ [f16 bf16 i16 u16] [8, 2, 4, 8] [$($name = $shape<$($size),*>;)*]);
        shapes!(@ [f32 i32 u32] [4, 4, 8, 16] [$($name = $shape<$($size),*>;)*]);
        shapes!(@ [f64 i64 u64] [2, 4, 8, 16] [$($name = $shape<$($size),*>;)*]);
    };
    (@ [$($element:ident)*] [$vector:literal, $some:literal, $more:literal, $most:literal] $list:tt) => {
        const _: () = {
            const VECTOR: usize = $vector;
            const SOME: usize = $some;
            const MORE: usize = $more;
            const MOST: usize = $most;
            const HELD: usize = SOME * VECTOR;
            $(shapes!(@ $element $list);)*
        };
    };
    (@ $element:ident [$($name:ident = $shape:ty;)*]) => {
        impl Shapes for $element {
            $(type $name = $shape;)*
        }
    };
}

shapes! {
    /// Eight lanes a row, and several rows a thread.
    Short = Groups<SOME, 1, 4, 8, VECTOR>;
    /// Eight lanes a row.
    Narrow = Groups<1, SOME, 4, 8, VECTOR>;
    /// A warp a row.
    Warp = Groups<1, SOME, 1, 32, VECTOR>;
    /// A warp a row, with twice the elements.
    LongWarp = Groups<1, MORE, 1, 32, VECTOR>;
    /// Four warps a row.
    Quad = Whole<SOME, 4, VECTOR>;
    /// Eight warps a row.
    Block = Whole<SOME, 8, VECTOR>;
    /// Eight warps a row, with twice the elements.
    Long = Whole<MORE, 8, VECTOR>;
    /// Sixteen warps a row.
    Longer = Whole<MORE, 16, VECTOR>;
    /// As long a row as the registers of one block hold.
    Longest = Whole<MOST, 16, VECTOR>;
    /// Sixteen warps, for a loop over a row that is longer still.
    Stream = Whole<SOME, 16, VECTOR>;
    /// [`Stream`] with neighbouring elements in neighbouring lanes.
    Spread = Whole<HELD, 16, 1>;
    /// Lanes across an outer axis's neighbours, and warps down it.
    Columns = Groups<SOME, 1, 1, 32, VECTOR>;

    /// [`Short`] with one vector a thread.
    ShortSlice = Groups<1, 1, 4, 8, VECTOR>;
    /// [`Warp`] and [`Columns`] with one vector a thread.
    WarpSlice = Groups<1, 1, 1, 32, VECTOR>;
    /// [`Block`] with one vector a thread.
    BlockSlice = Whole<1, 8, VECTOR>;
}
