//! The check that a scratch was declared for the operator's accumulator.

use super::{ClusterScratch, ReduceProblem};
use crate::element::Value;
use crate::meta::refuse;
use core::marker::PhantomData;

/// In place of a [`Scratch`](super::Scratch)'s accumulator: any that is no larger than `Largest`.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::{distribution::Blocked, prelude::*, reduce::UpTo};
///
///     type Problem = Reduce2dProblem<f32, f32, Blocked<S<1, 512>, 128>>;
///
///     #[kernel(threads = 128)]
///     pub fn center(x: ViewMut<f32>, mut scratch: Scratch<Problem, UpTo<Moments<f32>>>) {
///         let row = x.load([block_id(), 0]);
///         let row = &row - block_reduce(&row, Welford, &mut scratch).map(|both| both.mean);
///         x.store(&(&row / block_reduce(&row, AbsMax, &mut scratch)), [block_id(), 0]);
///     }
/// }
/// ```
pub struct UpTo<Largest>(PhantomData<Largest>);

/// Holds for the accumulator `A` itself, and for [`UpTo`]. It is a trait so that a mistake gets this
/// message.
#[diagnostic::on_unimplemented(
    message = "this scratch is for accumulators of `{Self}`, but the operator's are `{A}`",
    label = "the wrong scratch",
    note = "give `{A}` as the last argument of its type, as in `Scratch<Problem, {A}>`"
)]
pub trait Holds<A> {
    /// The size of a slot.
    const SLOT_BYTES: usize;
}

#[diagnostic::do_not_recommend]
impl<A: Value> Holds<A> for A {
    const SLOT_BYTES: usize = A::BYTES;
}

#[diagnostic::do_not_recommend]
impl<A: Value, Largest: Value> Holds<A> for UpTo<Largest> {
    const SLOT_BYTES: usize = {
        let larger = "this accumulator is larger than the scratch's `UpTo`";
        refuse(if A::BYTES <= Largest::BYTES { None } else { Some(larger) });
        Largest::BYTES
    };
}

/// Holds for the accumulator `A` itself only, which is what a cluster's scratch takes.
#[diagnostic::on_unimplemented(
    message = "this scratch is for accumulators of `{Self}`, but the operator's are `{A}`",
    label = "the wrong scratch",
    note = "give `{A}` as the last argument of its type, as in `ClusterScratch<Problem, BLOCKS, {A}>`"
)]
pub trait HoldsOnly<A>: Sized {
    fn of_cluster<P: ReduceProblem, const BLOCKS: usize>(
        scratch: &mut ClusterScratch<P, BLOCKS, Self>,
    ) -> &mut ClusterScratch<P, BLOCKS, A>;
}

#[diagnostic::do_not_recommend]
impl<A> HoldsOnly<A> for A {
    #[inline]
    fn of_cluster<P: ReduceProblem, const BLOCKS: usize>(
        scratch: &mut ClusterScratch<P, BLOCKS, A>,
    ) -> &mut ClusterScratch<P, BLOCKS, A> {
        scratch
    }
}
