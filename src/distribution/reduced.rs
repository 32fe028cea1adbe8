//! The distribution of a reduction's results.

use super::{Distribution, Encoding};
use crate::sealed::Sealed;
use core::marker::PhantomData;
use generic_array::ArrayLength;
use typenum::U1;

/// The direction of a reduction: [`PerRow`] or [`PerColumn`].
pub trait Axis: Sealed + 'static {
    /// The axis that is reduced away.
    const REDUCED: usize;

    #[doc(hidden)]
    type Rows<D: Distribution>: ArrayLength;
    #[doc(hidden)]
    type Cols<D: Distribution>: ArrayLength;
}

/// One result for each row: axis 1 is reduced away.
pub struct PerRow;

/// One result for each column: axis 0 is reduced away.
pub struct PerColumn;

impl Sealed for PerRow {}
impl Sealed for PerColumn {}

impl Axis for PerRow {
    const REDUCED: usize = 1;
    type Rows<D: Distribution> = D::Rows;
    type Cols<D: Distribution> = U1;
}

impl Axis for PerColumn {
    const REDUCED: usize = 0;
    type Rows<D: Distribution> = U1;
    type Cols<D: Distribution> = D::Cols;
}

/// The distribution `D` with one axis reduced to length one.
///
/// Every thread that held part of a row holds that row's result, so
/// [`broadcast`](crate::tile::Tile::broadcast) moves no data. It is also the distribution to load a
/// vector with, when that vector is to be broadcast over a tile of `D`.
pub struct Reduced<D, A = PerRow>(PhantomData<(D, A)>);

impl<D: Distribution, A: Axis> Distribution for Reduced<D, A> {
    type Rows = A::Rows<D>;
    type Cols = A::Cols<D>;
    const ENCODING: Encoding = D::ENCODING.reduce(A::REDUCED);
    const ERROR: Option<&'static str> = D::ERROR;
}
