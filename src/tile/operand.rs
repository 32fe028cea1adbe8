//! What can stand on either side of an operation on tiles, and how two such are broadcast.

use super::Tile;
use super::registers::sourced;
use crate::distribution::{Axis, Distribution, PerColumn, PerRow, Reduced};
use crate::element::Value;
use typenum::Unsigned;

/// Where a scalar is, in place of a distribution.
pub struct Everywhere;

/// A tile of `T`, a reference to one, or one `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `{T}` nor a tile of them",
    label = "another element type",
    note = "`cast` one side, so that both have the same element type"
)]
pub trait TileOrScalar<T> {
    /// Its distribution, or [`Everywhere`].
    type Over;

    /// Repeats it over `D`, which is what `Over` and another distribution [meet](Meets) in.
    fn spread<D: Distribution>(&self) -> Tile<T, D>;
}

#[diagnostic::do_not_recommend]
impl<T: Value> TileOrScalar<T> for T {
    type Over = Everywhere;

    #[inline]
    fn spread<D: Distribution>(&self) -> Tile<T, D> {
        Tile::splat(*self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Copy, Own: Distribution> TileOrScalar<T> for Tile<T, Own> {
    type Over = Own;

    #[inline]
    fn spread<D: Distribution>(&self) -> Tile<T, D> {
        let spread = Tile::build(|[row, col]| {
            self.cell([row % const { Own::Rows::USIZE }, col % const { Own::Cols::USIZE }])
        });
        // As in `broadcast`, a repeated vector is no step of a walk over its view.
        sourced!(
            if (Own::ROWS, Own::COLS) == (D::ROWS, D::COLS) {
                self.sources
            } else {
                <_>::default()
            },
            spread
        )
    }
}

#[diagnostic::do_not_recommend]
impl<T: Copy, Own: Distribution> TileOrScalar<T> for &Tile<T, Own> {
    type Over = Own;

    #[inline]
    fn spread<D: Distribution>(&self) -> Tile<T, D> {
        (**self).spread()
    }
}

/// Two distributions that broadcast to one, with no data moving between threads.
#[diagnostic::on_unimplemented(
    message = "these operands do not broadcast to one tile",
    label = "its elements are in other threads' registers",
    note = "beside a tile of `D` can stand a scalar, a tile of `D` or one of `Reduced<D, _>`"
)]
pub trait Meets<Other> {
    type Joint: Distribution;
}

macro_rules! meets {
    ($([$($axis:ident)?] $left:ty, $right:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<D: Distribution $(, $axis: Axis)?> Meets<$right> for $left {
            type Joint = D;
        }
    )*};
}

meets! {
    [] D, D;
    [] D, Everywhere;
    [] Everywhere, D;
    [A] D, Reduced<D, A>;
    [A] Reduced<D, A>, D;
    [] Reduced<D, PerRow>, Reduced<D, PerColumn>;
    [] Reduced<D, PerColumn>, Reduced<D, PerRow>;
}

/// The distribution of a result.
pub type Joint<Left, Right> = <Left as Meets<Right>>::Joint;

/// [`Tile::zip`] of two operands, after broadcasting.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn pairwise<T: Copy, U: Copy, D: Distribution>(
    left: impl TileOrScalar<T>,
    right: impl TileOrScalar<T>,
    f: impl FnMut(T, T) -> U,
) -> Tile<U, D> {
    left.spread::<D>().zip(&right.spread::<D>(), f)
}
