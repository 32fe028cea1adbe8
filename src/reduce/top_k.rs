//! The best few elements of each row.

use super::holds::Holds;
use super::problem::{ReduceProblem, Results};
use super::{Scratch, block_reduce};
use crate::element::{Index, Indexed, Number};
use crate::meta::static_for;
use crate::op::ReduceOp;
use crate::tile::Tile;

/// The `K` best elements of each row by [`ArgMax`](crate::op::ArgMax) or
/// [`ArgMin`](crate::op::ArgMin), the best first, with ties to the lowest index.
///
/// No two elements of a row may have the same index. Where a row has fewer than `K` elements, the rest
/// have none [`found`](Indexed::found). It takes `K` reductions, so it suits a small `K`.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn top_k<const K: usize, P, T: Number, I: Index>(
    x: &Tile<Indexed<T, I>, P::Shape>,
    op: impl ReduceOp<Indexed<T, I>, Acc = Indexed<T, I>, Out = Indexed<T, I>>,
    scratch: &mut Scratch<P, impl Holds<Indexed<T, I>>>,
) -> Results<P, [Indexed<T, I>; K]>
where
    P: ReduceProblem<In = Indexed<T, I>, Compute = Indexed<T, I>>,
{
    let (mut rest, mut best) = (x.clone(), Results::<P, _>::splat([op.identity(); K]));
    static_for::<0, K, 1>(|place| {
        let winners = block_reduce(&rest, op, scratch);
        rest =
            rest.zip(
                &winners.broadcast(),
                |x, winner| if x.index == winner.index { op.identity() } else { x },
            );
        best = best.zip(&winners, |mut best, winner| {
            best[place] = winner;
            best
        });
    });
    best
}
