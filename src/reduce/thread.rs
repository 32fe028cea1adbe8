//! The first stage: each thread's own elements.

use super::partial::{Init, ThreadPartial};
use super::problem::{ReduceProblem, Results};
use crate::distribution::{Axis, Of};
use crate::element::Widen;
use crate::meta::{S, refuse, unroll};
use crate::op::ReduceOp;
use crate::tile::{Tile, cell_at};
use core::marker::PhantomData;

/// The first stage. Each thread folds its own elements from left to right, or from top to bottom.
///
/// It needs no other thread, so it may run under any condition.
pub struct BlockReduce2d<P>(PhantomData<P>);

impl<P: ReduceProblem> BlockReduce2d<P> {
    /// Reduces each thread's part of `x`. `init` may be [`NoInit`](super::NoInit).
    #[inline]
    pub fn run<O: ReduceOp<P::Compute>>(
        x: &Tile<P::In, P::Shape>,
        init: impl Init<P, O::Acc>,
        op: O,
    ) -> ThreadPartial<P, O> {
        let mut partial = Self::empty(init, op);
        Self::sweep(&mut partial.acc, x, op, true);
        partial
    }

    /// A partial of no elements, to [`fold`](Self::fold) the tiles of a long row into.
    #[inline]
    pub fn empty<O: ReduceOp<P::Compute>>(
        init: impl Init<P, O::Acc>,
        op: O,
    ) -> ThreadPartial<P, O> {
        const { refuse(P::ERROR) };
        ThreadPartial { acc: Tile::splat(op.identity()), init: init.per_result() }
    }

    /// Adds each thread's part of `x` to `partial`.
    #[inline]
    pub fn fold<O: ReduceOp<P::Compute>>(
        partial: &mut ThreadPartial<P, O>,
        x: &Tile<P::In, P::Shape>,
        op: O,
    ) {
        Self::sweep(&mut partial.acc, x, op, false);
    }

    /// [`fold`](Self::fold), with the work on each pack of `R` rows by `C` columns left to `step`,
    /// which can then use packed instructions. It gets the accumulators of the `N` results that the
    /// pack belongs to: `R` of them when rows are reduced, else `C`.
    #[inline]
    pub fn fold_packs<const R: usize, const C: usize, const N: usize, O: ReduceOp<P::Compute>>(
        partial: &mut ThreadPartial<P, O>,
        x: &Tile<P::In, P::Shape>,
        op: O,
        mut step: impl FnMut([O::Acc; N], [[Option<P::In>; C]; R]) -> [O::Acc; N],
    ) {
        const {
            assert!(
                N == [C, R][P::Axis::REDUCED],
                "a pack needs one accumulator for each of its results"
            )
        };
        x.each_pack::<R, C>(|pack, [top, left]| {
            let result =
                |i: usize| if P::Axis::REDUCED == 1 { [top + i, 0] } else { [0, left + i] };
            let mut accs = [op.identity(); N];
            unroll::<S<N>>(|i| accs[i] = partial.acc.cell(result(i)).unwrap_or(accs[i]));
            let accs = step(accs, pack);
            unroll::<S<N>>(|i| partial.acc.set_cell(result(i), Some(accs[i])));
        });
    }

    /// With `fresh`, a result starts from its first element, so that no identity is combined in.
    #[inline]
    fn sweep<O: ReduceOp<P::Compute>>(
        accs: &mut Results<P, O::Acc>,
        x: &Tile<P::In, P::Shape>,
        op: O,
        fresh: bool,
    ) {
        unroll::<Of<P::Shape>>(|i| {
            let cell = cell_at::<P::Shape>(i);
            let mut result = cell;
            result[P::Axis::REDUCED] = 0;
            if let (Some(acc), Some(x)) = (accs.cell(result), x.cell(cell)) {
                let x = Widen::<P::Compute>::widen(x);
                let first = fresh && cell[P::Axis::REDUCED] == 0;
                accs.set_cell(result, Some(if first { op.lift(x) } else { op.__fold(acc, x) }));
            }
        });
    }
}
