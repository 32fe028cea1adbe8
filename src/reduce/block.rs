//! The third stage: the warps of a block.

use super::exchange::{gather, relay, stage, stages};
use super::holds::Holds;
use super::partial::{AfterStage2, BlockPartial, ThreadPartial};
use super::plan::Exchange;
use super::policy::{Auto, CrossWarpPolicy, Linear};
use super::problem::{Outputs, Plans, ReduceProblem, Results, on_width};
use super::scratch::{Scratch, ScratchFor};
use crate::arch;
use crate::distribution::{Distribution, Of};
use crate::element::Value;
use crate::meta::{Counted, unroll};
use crate::op::ReduceOp;
use crate::tile::Tile;
use core::marker::PhantomData;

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
        Self::partial(partial, scratch, op).0.results(op)
    }

    /// Combines the warps' partials, and leaves the `init` and the finish to
    /// [`ClusterReduce2d`](super::ClusterReduce2d).
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn partial<O: ReduceOp<P::Compute>>(
        partial: impl AfterStage2<P, O>,
        scratch: &mut impl ScratchFor<P, O::Acc>,
        op: O,
    ) -> BlockPartial<P, O> {
        arch::mark();
        let ThreadPartial { mut acc, init } = partial.partial();
        if const { Self::SCRATCH_SLOTS > 0 } {
            acc = Self::exchange(acc, scratch.scratch(), op);
        }
        BlockPartial(ThreadPartial { acc, init })
    }

    #[inline]
    fn exchange<O: ReduceOp<P::Compute>>(
        acc: Results<P, O::Acc>,
        scratch: &mut Scratch<P, impl Holds<O::Acc>>,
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
        let slots = scratch.claim::<O::Acc>();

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
        scratch.release::<O::Acc>();
        // SAFETY: as above.
        Tile::build(|cell| Some(unsafe { on_width!(gather(both!(), slots, number(cell), op)) }))
    }
}
