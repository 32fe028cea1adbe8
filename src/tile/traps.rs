//! Uses of tiles and views that are defined, but seldom meant. The simulator warns of each.

use super::{Demand, Frame, Layout, Position, Tile};
use crate::distribution::Distribution;
use crate::element::Value;
use crate::sim::Fault;
use crate::sim::thread::{mark, warn};

/// Checks an access to the view `frame`, of a tile of `size` or of one element.
#[inline]
pub(super) fn check_access<T: Value, L: Layout, P: Position>(frame: Frame, at: P, size: usize) {
    if T::__IS_MISLAID {
        warn(Fault::PaddedStruct, || {
            format!(
                "uses a view of `{}`, which takes {} bytes there with each field in whole words, and {} in Rust; declare it with `as repr(C)` after its name",
                std::any::type_name::<T>(),
                T::BYTES,
                size_of::<T>()
            )
        });
    }
    let ([rows, cols], [_, index]) = (frame.extents, at.pair());
    let shape_is_fixed = matches!(L::DEMAND, Demand::Dense { .. });
    if P::RANK == 1 && rows > 1 && cols > 1 && !shape_is_fixed && (index > 0 || size > 1) {
        warn(Fault::AmbiguousIndex, || {
            format!(
                "uses `[{index}]` on a view of {rows} x {cols}, where it runs down the first column, though with one row it would run along that; give `[row, column]`, or use `row_view` or `column_view`"
            )
        });
    }
}

/// A tile that was loaded.
#[derive(Clone, Copy)]
struct Source {
    view: usize,
    origin: [usize; 2],
}

/// The loads that a tile was computed from, element by element: one for each of the first few views.
#[derive(Clone, Copy, Default)]
pub(super) struct Sources([Option<Source>; 3]);

impl Sources {
    #[inline]
    pub fn of<D: Distribution, P: Position>(view: usize, at: P) -> Sources {
        let [row, col] = at.pair();
        let origin = if P::RANK == 1 && D::ROWS > 1 { [col, row] } else { [row, col] };
        Sources([Some(Source { view, origin }), None, None])
    }

    fn iter(&self) -> impl Iterator<Item = &Source> {
        self.0.iter().flatten()
    }

    pub fn and(mut self, other: Sources) -> Sources {
        for source in other.iter() {
            let fits =
                |place: &&mut Option<Source>| place.is_none_or(|own| own.view == source.view);
            if let Some(place) = self.0.iter_mut().find(fits) {
                place.get_or_insert(*source);
            }
        }
        self
    }

    /// The origins of two loads, one of each, that are steps of one walk over a view in tiles of `D`.
    /// Neighbours less than a tile apart, as in a difference, are not.
    fn steps<D: Distribution>(&self, other: &Sources) -> Option<[[usize; 2]; 2]> {
        self.iter().find_map(|own| {
            let theirs = other.iter().find(|theirs| theirs.view == own.view)?;
            let [down, right] = [0, 1].map(|axis| own.origin[axis].abs_diff(theirs.origin[axis]));
            let on_grid = down.is_multiple_of(D::ROWS) && right.is_multiple_of(D::COLS);
            let apart = (D::ROWS > 1 && down > 0) || (D::COLS > 1 && right > 0);
            (on_grid && apart).then_some([own.origin, theirs.origin])
        })
    }
}

/// Warns if a `zip` of two tiles from different steps of a walk loses elements of either.
#[track_caller]
pub(super) fn check_zip<T: Copy, U: Copy, D: Distribution, E: Distribution>(
    left: &Tile<T, D>,
    right: &Tile<U, E>,
) {
    let Some([first, second]) = left.sources.steps::<D>(&right.sources) else { return };
    let mut loses = false;
    left.each_cell(|_, cell| loses |= right.cell(cell).is_none());
    right.each_cell(|_, cell| loses |= left.cell(cell).is_none());
    if loses {
        mark();
        warn(Fault::ErasedByMask, || {
            format!(
                "zips what came from {first:?} and from {second:?} of one view, and the mask of one erases part of the other; to keep running results, use `zip_accumulate`"
            )
        });
    }
}
