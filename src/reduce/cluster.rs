//! The fourth stage: the blocks of a cluster.
//!
//! Each block writes its partials into the shared memory of every block, its own included. After one
//! barrier, each combines them as the third stage does those of warps. No block reads another's
//! memory, so none has to outlive the others, and a kernel needs no barrier at its end.

use super::exchange::{deliver, gather};
use super::holds::HoldsOnly;
use super::partial::{AfterStage3, ThreadPartial};
use super::plan::{Exchange, Plan, Strategy};
use super::problem::{Outputs, Plans, ReduceProblem, Results};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end, cluster};
use crate::distribution::{Distribution, Of};
use crate::element::Value;
use crate::meta::Counted;
use crate::op::ReduceOp;
use crate::targets::MAX_CLUSTER;
use crate::tile::Tile;
use core::marker::PhantomData;

/// The exchange of the result distribution `D` among `BLOCKS` blocks. Only NVIDIA has clusters, so it
/// is planned for 32 lanes.
struct Among<D, A, const BLOCKS: usize>(PhantomData<(D, A)>);

impl<D: Distribution, A: Value, const BLOCKS: usize> Among<D, A, BLOCKS> {
    const EXCHANGE: &'static Exchange = &{
        let plan = Plan { partials: BLOCKS as u32, ..Plans::<D>::BOTH[0] };
        Exchange::new(plan, Of::<D>::COUNT, A::WORDS, Strategy::Auto)
    };
}

/// Where the `BLOCKS` blocks of a cluster exchange accumulators of type `A` for the problem `P`. A
/// kernel with `cluster = BLOCKS` gets one by declaring it as a parameter.
///
/// Like a [`Scratch`](super::Scratch), it serves any operator with that accumulator, and reusing it
/// needs no care: it has two halves that take turns.
pub struct ClusterScratch<P: ReduceProblem, const BLOCKS: usize, A = <P as ReduceProblem>::Compute>
{
    base: Pointer<A>,
    /// In bytes.
    next_half: u32,
    problem: PhantomData<P>,
}

impl<P: ReduceProblem, const BLOCKS: usize, A: Value> ClusterScratch<P, BLOCKS, A> {
    const HALF: usize = match (P::ERROR, BLOCKS) {
        (None, 2..=MAX_CLUSTER) => {
            let plan = Among::<Outputs<P>, A, BLOCKS>::EXCHANGE.plan;
            (plan.slots(Of::<Outputs<P>>::COUNT) * A::BYTES).next_multiple_of(16)
        }
        _ => 0,
    };

    /// The shared memory that it takes in each block: none in a cluster of one.
    pub const BYTES: usize = 2 * Self::HALF;

    /// # Safety
    /// The running kernel's clusters have `BLOCKS` blocks. In each, `BYTES` of shared memory at
    /// `base`, a multiple of 16, belong to it alone.
    #[inline]
    pub(crate) unsafe fn new(base: Pointer<A>) -> Self {
        ClusterScratch { base, next_half: 0, problem: PhantomData }
    }

    /// Slots that no block is still reading: their last readers passed the barrier of the reduction
    /// in between.
    #[inline]
    fn claim(&mut self) -> Pointer<A> {
        let half = self.next_half;
        self.next_half ^= Self::HALF as u32;
        Pointer::new(self.base.space, self.base.address.wrapping_add(half as usize))
    }
}

/// The fourth stage, for a kernel with `cluster = N`. It combines the blocks' partials in a pairwise
/// tree over their places in the cluster, and every block gets the same bits.
///
/// Every thread of the cluster must call it. It costs one barrier of the cluster, and in a cluster of
/// one block nothing. [`cluster_reduce`](super::cluster_reduce) runs all four stages.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::prelude::*;
///     use tilefold::reduce::{ClusterReduce2d, ClusterScratch};
///
///     type Shape = Reduce2dShape<S<1, 2>, S<1, 256>, S<1, 128>, S<1, 4>>;
///     type Problem = Reduce2dProblem<f32, f32, Shape>;
///
///     #[kernel(threads = Shape::THREADS, cluster = 4)]
///     pub fn row_sums(
///         x: View<f32>,
///         y: ViewMut<f32>,
///         mut warps: Scratch<Problem>,
///         mut blocks: ClusterScratch<Problem, 4>,
///     ) {
///         let (row, part) = (block_id() / 4, block_id() % 4);
///         let sum = BlockReduce2d::<Problem>::run(&x.load::<Shape>([row, 256 * part]), 0.5, Sum);
///         let sum = BlockReduce2dSync::<Problem>::run(sum, Sum);
///         let sum = BlockReduce2dCrossWarpSync::<Problem>::partial(sum, &mut warps, Sum);
///         let sum = ClusterReduce2d::<Problem>::run(sum, &mut blocks, Sum);
///         if part == 0 {
///             y.store(&sum, [row]);
///         }
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let (x, mut y) = (device.upload(&[1f32; 2000])?, device.zeros(2)?);
/// gpu::row_sums::launch(&device, 2 * 4, x.tensor(&[2, 1000])?, &mut y)?;
/// assert_eq!(y.to_vec()?, [1000.5, 1000.5]);
/// # Ok(())
/// # }
/// ```
pub struct ClusterReduce2d<P>(PhantomData<P>);

impl<P: ReduceProblem> ClusterReduce2d<P> {
    /// Combines the blocks' partials and the `init`, and finishes each result. The `init` counts once:
    /// each block uses the one that it was given.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run<O: ReduceOp<P::Compute>, const BLOCKS: usize>(
        partial: impl AfterStage3<P, O>,
        scratch: &mut ClusterScratch<P, BLOCKS, impl HoldsOnly<O::Acc>>,
        op: O,
    ) -> Results<P, O::Out> {
        arch::mark();
        let ThreadPartial { mut acc, init } = partial.partial();
        if const { BLOCKS > 1 } {
            acc = Self::exchange(acc, HoldsOnly::of_cluster(scratch), op);
        }
        ThreadPartial::<P, O> { acc, init }.results(op)
    }

    #[inline]
    fn exchange<O: ReduceOp<P::Compute>, const BLOCKS: usize>(
        acc: Results<P, O::Acc>,
        scratch: &mut ClusterScratch<P, BLOCKS, O::Acc>,
        op: O,
    ) -> Results<P, O::Acc> {
        let known = || Among::<Outputs<P>, O::Acc, BLOCKS>::EXCHANGE;
        // One of the two coordinates of a result is always zero.
        let number = |[row, col]: [usize; 2]| (row + col) as u32;
        let (slots, own) = (scratch.claim(), cluster::rank(BLOCKS as u32));

        // All threads of a group hold its partial, so they share the blocks out among them.
        let plan = &known().plan;
        let rank = plan.rank.apply(back_end::thread_id());
        for round in 0..(BLOCKS as u32).div_ceil(plan.in_warp.size) {
            let block = rank + round * plan.in_warp.size;
            if block < BLOCKS as u32 {
                let theirs = cluster::in_block(slots, block);
                // SAFETY: each block's scratch has the slots of this exchange, at the same place.
                acc.each_cell(|acc, cell| unsafe {
                    deliver(known, theirs, number(cell), own, acc)
                });
            }
        }
        cluster::barrier();
        // SAFETY: as above.
        Tile::build(|cell| Some(unsafe { gather(known, slots, number(cell), op) }))
    }
}
