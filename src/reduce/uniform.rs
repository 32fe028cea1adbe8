//! Checks what barrier placement takes for granted where a branch depends on a reduction: that all
//! threads of the block get the same result.

use super::Scratch;
use super::problem::{Outputs, ReduceProblem};
use crate::distribution::{Distribution, Role};
use crate::meta::refuse;
use crate::tile::Tile;
use core::marker::PhantomData;

const DIFFERS: &str = "a barrier depends on this reduction, but its result differs between threads: reduce over the whole block";

struct Check<D>(PhantomData<D>);

impl<D: Distribution> Check<D> {
    /// Every thread had a part in each result of the distribution `D`.
    const SPANS_THE_BLOCK: () = {
        let takers = D::ENCODING.thread_map(1 << Role::Partial as u8, true).count();
        refuse(if takers == D::THREADS { None } else { Some(DIFFERS) })
    };
}

/// Passes on the results of a reduction over the whole block, and refuses any others.
#[inline]
pub fn block_wide<T, D: Distribution>(results: Tile<T, D>) -> Tile<T, D> {
    let () = Check::<D>::SPANS_THE_BLOCK;
    results
}

/// The same for the scratch of a reduction that gives a plain value.
#[inline]
pub fn block_wide_scratch<P: ReduceProblem, A>(scratch: &mut Scratch<P, A>) -> &mut Scratch<P, A> {
    let () = Check::<Outputs<P>>::SPANS_THE_BLOCK;
    scratch
}
