//! The check that a scratch was declared for the operator's accumulator.

use super::{ClusterScratch, ReduceProblem, Scratch};

/// Holds for the accumulator `A` itself only. It is a trait so that a mistake gets this message.
#[diagnostic::on_unimplemented(
    message = "this scratch is for accumulators of `{Self}`, but the operator's are `{A}`",
    label = "the wrong scratch",
    note = "give `{A}` as the last argument of its type, as in `Scratch<Problem, {A}>`"
)]
pub trait Holds<A>: Sized {
    fn of_block<P: ReduceProblem>(scratch: &mut Scratch<P, Self>) -> &mut Scratch<P, A>;

    fn of_cluster<P: ReduceProblem, const BLOCKS: usize>(
        scratch: &mut ClusterScratch<P, BLOCKS, Self>,
    ) -> &mut ClusterScratch<P, BLOCKS, A>;
}

#[diagnostic::do_not_recommend]
impl<A> Holds<A> for A {
    #[inline]
    fn of_block<P: ReduceProblem>(scratch: &mut Scratch<P, A>) -> &mut Scratch<P, A> {
        scratch
    }

    #[inline]
    fn of_cluster<P: ReduceProblem, const BLOCKS: usize>(
        scratch: &mut ClusterScratch<P, BLOCKS, A>,
    ) -> &mut ClusterScratch<P, BLOCKS, A> {
        scratch
    }
}
