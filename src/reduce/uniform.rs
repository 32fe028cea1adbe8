//! Checks what barrier placement takes for granted where a branch depends on a reduction: that all
//! threads of the block get the same result.

use super::Scratch;
use super::problem::{Outputs, ReduceProblem};
use crate::distribution::{Distribution, Role};
use crate::tile::Tile;

/// Whether every thread had a part in each result of the distribution `D`.
const fn check<D: Distribution>() {
    assert!(
        D::ENCODING.thread_map(1 << Role::Partial as u8, true).count() == D::THREADS,
        "a barrier depends on this reduction, but its result differs between threads: reduce over the whole block"
    );
}

/// Passes on the results of a reduction over the whole block, and refuses any others.
#[inline]
pub fn block_wide<T, D: Distribution>(results: Tile<T, D>) -> Tile<T, D> {
    const { check::<D>() };
    results
}

/// The same for the scratch of a reduction that gives a plain value.
#[inline]
pub fn block_wide_scratch<P: ReduceProblem, A>(scratch: &mut Scratch<P, A>) -> &mut Scratch<P, A> {
    const { check::<Outputs<P>>() };
    scratch
}
