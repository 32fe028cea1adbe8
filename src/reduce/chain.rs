//! The calls that chain the stages.

use super::holds::{Holds, HoldsOnly};
use super::partial::{Init, NoInit, ThreadPartial};
use super::problem::{ReduceProblem, Results};
use super::scratch::{Scratch, ScratchFor};
use super::{
    BlockReduce2d, BlockReduce2dCrossWarpSync, BlockReduce2dSync, ClusterReduce2d, ClusterScratch,
};
use crate::distribution::PerRow;
use crate::element::Value;
use crate::op::ReduceOp;
use crate::tile::{Access, Layout, Tile, View};

impl<P: ReduceProblem, O: ReduceOp<P::Compute>> ThreadPartial<P, O> {
    /// Runs the second and the third stage.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn finish(self, op: O, scratch: &mut impl ScratchFor<P, O::Acc>) -> Results<P, O::Out> {
        BlockReduce2dCrossWarpSync::<P>::run(BlockReduce2dSync::<P>::run(self, op), scratch, op)
    }
}

impl<T: Value, L: Layout, A: Access> View<T, L, A> {
    /// Reduces whole rows of any length, a tile at a time: row `top`, and as many more as a tile has.
    /// The scratch's type names the problem.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn reduce_rows<P: ReduceProblem<In = T, Axis = PerRow>, O: ReduceOp<P::Compute>>(
        &self,
        top: usize,
        op: O,
        scratch: &mut Scratch<P, impl Holds<O::Acc>>,
    ) -> Results<P, O::Out> {
        let mut partial = BlockReduce2d::<P>::empty(NoInit, op);
        for origin in self.tile_origins::<P::Shape>(top) {
            BlockReduce2d::fold(&mut partial, &self.load(origin), op);
        }
        partial.finish(op, scratch)
    }
}

/// Reduces a tile through all three stages. The scratch's type names the problem.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::prelude::*;
///
///     type Shape = Reduce2dShape<S<1, 4>, S<1, 512>, S<1, 128>, S<1, 4>>;
///     type Problem = Reduce2dProblem<f32, f32, Shape>;
///
///     #[kernel(threads = Shape::THREADS)]
///     pub fn subtract_max(x: ViewMut<f32>, mut scratch: Scratch<Problem>) {
///         let row = x.load::<Shape>([block_id(), 0]);
///         let max = block_reduce(&row, Max, &mut scratch);
///         x.store(&row.zip(&max.broadcast(), |x, max| x - max), [block_id(), 0]);
///     }
/// }
/// ```
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn block_reduce<P: ReduceProblem, O: ReduceOp<P::Compute>>(
    x: &Tile<P::In, P::Shape>,
    op: O,
    scratch: &mut Scratch<P, impl Holds<O::Acc>>,
) -> Results<P, O::Out> {
    block_reduce_from(x, NoInit, op, scratch)
}

/// [`block_reduce`] with an `init`.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn block_reduce_from<P: ReduceProblem, O: ReduceOp<P::Compute>>(
    x: &Tile<P::In, P::Shape>,
    init: impl Init<P, O::Acc>,
    op: O,
    scratch: &mut Scratch<P, impl Holds<O::Acc>>,
) -> Results<P, O::Out> {
    BlockReduce2d::<P>::run(x, init, op).finish(op, scratch)
}

/// Reduces the tiles of all blocks of a cluster together, through all four stages. Every block gets
/// the same results.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn cluster_reduce<P: ReduceProblem, O: ReduceOp<P::Compute>, const BLOCKS: usize>(
    x: &Tile<P::In, P::Shape>,
    op: O,
    warps: &mut Scratch<P, impl Holds<O::Acc>>,
    blocks: &mut ClusterScratch<P, BLOCKS, impl HoldsOnly<O::Acc>>,
) -> Results<P, O::Out> {
    let partial = BlockReduce2dSync::<P>::run(BlockReduce2d::<P>::run(x, NoInit, op), op);
    let partial = BlockReduce2dCrossWarpSync::<P>::partial(partial, warps, op);
    ClusterReduce2d::<P>::run(partial, blocks, op)
}
