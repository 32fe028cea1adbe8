//! The third stage, and the calls that chain all three.

use super::exchange::{gather, relay, stage, stages};
use super::partial::{AfterStage2, Init, NoInit, ThreadPartial};
use super::plan::{Exchange, Strategy};
use super::problem::{Outputs, Plans, ReduceProblem, Results, on_width};
use super::scratch::{Scratch, ScratchFor};
use super::{BlockReduce2d, BlockReduce2dSync};
use crate::sealed::Sealed;
use crate::arch;
use crate::distribution::{Distribution, Of};
use crate::element::Value;
use crate::meta::{Extents, unroll};
use crate::op::ReduceOp;
use crate::tile::Tile;
use core::marker::PhantomData;

/// How the third stage combines the warps' partials once they are in shared memory.
pub trait CrossWarpPolicy: Sealed + 'static {
    #[doc(hidden)]
    const STRATEGY: Strategy;
}

macro_rules! policies {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Sealed for $name {}

        impl CrossWarpPolicy for $name {
            const STRATEGY: Strategy = Strategy::$name;
        }
    )*};
}

policies! {
    /// [`Tree`] or [`TwoRound`], whichever is shorter for the shape. They give the same bits.
    Auto
    /// Every thread reads all the partials, with wide loads, and combines them pairwise. It wins for
    /// few warps.
    Tree
    /// TVM's way: each lane reads one partial, and every warp shuffles again. It wins for many warps
    /// and for large accumulators.
    TwoRound
    /// ck_tile's left-to-right fold. Its order depends on the warp width, so float results may differ
    /// between vendors.
    Linear
}

/// The exchanges of the result distribution `D` on 32 and on 64 lanes.
struct Exchanges<D, A, Policy>(PhantomData<(D, A, Policy)>);

impl<D: Distribution, A: Value, Policy: CrossWarpPolicy> Exchanges<D, A, Policy> {
    const BOTH: &'static [Exchange; 2] = &{
        let [narrow, wide] = *Plans::<D>::BOTH;
        [
            Exchange::new(narrow, Of::<D>::COUNT, A::WORDS, Policy::STRATEGY),
            Exchange::new(wide, Of::<D>::COUNT, A::WORDS, Policy::STRATEGY),
        ]
    };
}

/// The third stage. Each warp writes its partials to shared memory, and after one barrier every
/// thread has its results. It does nothing where each result lies within a warp.
///
/// Otherwise every thread of the block must call it. Groups that shuffles cannot serve, such as
/// those that straddle warps, are exchanged here too; past 32 partials that takes a second barrier.
pub struct BlockReduce2dCrossWarpSync<P, Policy = Auto>(PhantomData<(P, Policy)>);

/// The third stage with the [`Linear`] policy.
pub type BlockReduce2dLinearCrossWarpSync<P> = BlockReduce2dCrossWarpSync<P, Linear>;

impl<P: ReduceProblem, Policy: CrossWarpPolicy> BlockReduce2dCrossWarpSync<P, Policy> {
    /// The accumulators that one reduction stages in shared memory, on the target that needs most.
    /// [`Scratch::BYTES`] is the size in bytes.
    pub const SCRATCH_SLOTS: usize = Scratch::<P>::SLOTS;

    /// Combines the warps' partials and the `init`, and finishes each result.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run<O: ReduceOp<P::Compute>>(
        partial: impl AfterStage2<P, O>,
        scratch: &mut impl ScratchFor<P, O::Acc>,
        op: O,
    ) -> Results<P, O::Out> {
        arch::mark();
        let ThreadPartial { mut acc, init } = partial.partial();
        if const { Self::SCRATCH_SLOTS > 0 } {
            acc = Self::exchange(acc, scratch.scratch(), op);
        }
        Tile::build(|cell| {
            let acc = acc.cell(cell)?;
            Some(op.finish(init.cell(cell).map_or(acc, |init| op.combine(init, acc))))
        })
    }

    #[inline]
    fn exchange<O: ReduceOp<P::Compute>>(
        acc: Results<P, O::Acc>,
        scratch: &mut Scratch<P, O::Acc>,
        op: O,
    ) -> Results<P, O::Acc> {
        macro_rules! both {
            () => {
                Exchanges::<Outputs<P>, O::Acc, Policy>::BOTH
            };
        }
        let exchange = &both!()[usize::from(arch::lanes::is_wide())];
        if exchange.plan.partials == 1 {
            return acc;
        }
        // One of the two coordinates of a result is always zero.
        let number = |[row, col]: [usize; 2]| (row + col) as u32;
        let slots = scratch.claim();

        if on_width!(stages(both!())) {
            // SAFETY: the scratch has the slots of this problem.
            acc.each_cell(|acc, cell| unsafe {
                on_width!(stage(both!(), slots, number(cell), acc))
            });
        }
        arch::synchronize();
        if const { both!()[0].relay > 1 || both!()[1].relay > 1 } && exchange.relay > 1 {
            // SAFETY: as above.
            unroll::<Of<Outputs<P>>>(|i| unsafe { on_width!(relay(both!(), slots, i as u32, op)) });
            arch::synchronize();
        }
        scratch.release();
        // SAFETY: as above.
        Tile::build(|cell| Some(unsafe { on_width!(gather(both!(), slots, number(cell), op)) }))
    }
}

impl<P: ReduceProblem, O: ReduceOp<P::Compute>> ThreadPartial<P, O> {
    /// Runs the second and the third stage.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn finish(self, op: O, scratch: &mut impl ScratchFor<P, O::Acc>) -> Results<P, O::Out> {
        BlockReduce2dCrossWarpSync::<P>::run(BlockReduce2dSync::<P>::run(self, op), scratch, op)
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
    scratch: &mut Scratch<P, O::Acc>,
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
    scratch: &mut Scratch<P, O::Acc>,
) -> Results<P, O::Out> {
    BlockReduce2d::<P>::run(x, init, op).finish(op, scratch)
}
