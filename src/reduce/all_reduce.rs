//! TVM's thread all-reduce: no tile, just values in threads.

use super::holds::Holds;
use super::partial::{Init, NoInit};
use super::problem::{Reduce2dProblem, ReduceProblem};
use super::{BlockReduce2d, Scratch, block_reduce_from};
use crate::distribution::{Distribution, ThreadAxes};
use crate::meta::Len;
use crate::op::ReduceOp;
use crate::tile::Tile;

/// Reduces values of `T` over the axes `OVER` of a block of `S<x, y, z>` threads. Threads that
/// differ only along those axes are a group.
///
/// It is an ordinary [`Reduce2dProblem`] of one element a thread, so the three stages take it too.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::prelude::*;
///
///     type Block = S<16, 4>;
///     type Problem = AllReduceProblem<f32, Block, X>;
///
///     #[kernel(threads = Problem::THREADS)]
///     pub fn row_sums(x: View<f32>, y: ViewMut<f32>, mut scratch: Scratch<Problem>) {
///         let [lane, group, _] = thread_coordinates::<Block>(thread_id());
///         let row = 4 * block_id() + group;
///         let own = (lane..x.cols()).step_by(16).map(|col| x.at([row, col]));
///         all_reduce_if(row < x.rows(), own, NoInit, Sum, &mut scratch, |sum| {
///             if lane == 0 {
///                 y.set([row], sum);
///             }
///         });
///     }
/// }
/// ```
pub type AllReduceProblem<T, Block, const OVER: u8> =
    Reduce2dProblem<T, T, ThreadAxes<Block, OVER>>;

/// Reduces one value a thread. Every thread of a group gets its result.
///
/// If the problem needs no scratch, only the group's own threads must call it; otherwise all must.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn all_reduce<P, O>(value: P::In, op: O, scratch: &mut Scratch<P, impl Holds<O::Acc>>) -> O::Out
where
    P: ReduceProblem<Shape: Distribution<Rows = Len<1>, Cols = Len<1>>>,
    O: ReduceOp<P::Compute>,
{
    block_reduce_from(&Tile::splat(value), NoInit, op, scratch).value()
}

/// [`all_reduce`] of any number of values in each thread, with an `init` or [`NoInit`].
///
/// A bounds check belongs in `values`, as in `(t < n).then(..)`: it then guards only this thread's
/// own accumulation, and the thread still joins the exchange.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn all_reduce_from<P, O>(
    values: impl IntoIterator<Item = P::In>,
    init: impl Init<P, O::Acc>,
    op: O,
    scratch: &mut Scratch<P, impl Holds<O::Acc>>,
) -> O::Out
where
    P: ReduceProblem<Shape: Distribution<Rows = Len<1>, Cols = Len<1>>>,
    O: ReduceOp<P::Compute>,
{
    let mut values = values.into_iter();
    let first = values.next();
    let mut partial = BlockReduce2d::<P>::run(&Tile::build(|_| first), init, op);
    if first.is_some() {
        values.for_each(|value| BlockReduce2d::<P>::fold(&mut partial, &Tile::splat(value), op));
    }
    partial.finish(op, scratch).value()
}

/// [`all_reduce_from`] for the groups whose `condition` holds. In the others, `values` is not
/// iterated and `write_back` is not called, but their threads still join the exchange.
///
/// `condition` is the same in all threads of a group.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn all_reduce_if<P, O>(
    condition: bool,
    values: impl IntoIterator<Item = P::In>,
    init: impl Init<P, O::Acc>,
    op: O,
    scratch: &mut Scratch<P, impl Holds<O::Acc>>,
    write_back: impl FnOnce(O::Out),
) where
    P: ReduceProblem<Shape: Distribution<Rows = Len<1>, Cols = Len<1>>>,
    O: ReduceOp<P::Compute>,
{
    let mut values = values.into_iter();
    let guarded = core::iter::from_fn(|| if condition { values.next() } else { None });
    let result = all_reduce_from(guarded, init, op, scratch);
    if condition {
        write_back(result);
    }
}
