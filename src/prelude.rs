//! What a kernel usually needs: `use tilefold::prelude::*` inside its module.

pub use crate::Target;
pub use crate::arch::{
    barrier, block_id, block_index, block_stride, block_threads, grid_size, target, thread_id,
};
pub use crate::distribution::{
    Distribution, PerColumn, PerRow, Reduce2dFactors, Reduce2dShape, Reduced, X, Y, Z,
    thread_coordinates,
};
pub use crate::element::{
    Element, Float, Indexed, Number, Quantized, Real, Value, bf16, f8e4m3, f16,
};
pub use crate::math::{exp, exp2, fma, ln, round_even, rsqrt, sqrt};
pub use crate::meta::{Extents, S, static_for, static_ford};
pub use crate::op::*;
pub use crate::reduce::{
    AllReduceProblem, ArgProblem, BlockReduce2d, BlockReduce2dCrossWarpSync,
    BlockReduce2dLinearCrossWarpSync, BlockReduce2dSync, NoInit, Reduce2dProblem, ReduceProblem,
    Results, Scratch, SharedReduce, all_reduce, all_reduce_from, all_reduce_if, block_reduce,
    block_reduce_from, top_k,
};
pub use crate::tile::{Aligned, Fixed, PerBlock, Shared, SharedSlice, Tile, View, ViewMut};
