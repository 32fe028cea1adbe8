//! Sorts along one axis: blocks sort stretches of a line, and further launches merge those.
//!
//! If only the first `keep` elements are wanted, every stretch is cut to that many.

use super::group::{self, Divisor};
use super::lines::{INPUT, Lines, OUTPUT};
use crate::arch::{self, back_end};
use crate::distribution::{Distribution, Reduce2dFactors};
use crate::element::Number;
use crate::meta::S;
use crate::sort::{Order, SortScratch, sort_pairs};
use crate::tile::{Tile, View, ViewMut};

/// The block size.
pub const SORT_THREADS: usize = 256;

/// The stretches that one launch merges into one.
pub const FAN_IN: u32 = 4;

/// A tile's row is one stretch.
pub type TinyStretches = Reduce2dFactors<S<4, 1>, S<8, 1>, S<1, 32>, S<1, 1>>;
pub type ShortStretches = Reduce2dFactors<S<4, 1>, S<1, 8>, S<1, 32>, S<1, 1>>;
pub type LongStretch = Reduce2dFactors<S<1, 8>, S<1, 8>, S<1, 32>, S<1, 1>>;

crate::value! {
    /// How a launch covers its lines.
    pub struct SortPlan {
        pub lines: Lines,
        /// The stretches of a line before this launch, and what each has kept, unless it is the last.
        pub stretches: Divisor,
        pub kept: Divisor,
        /// What a stretch keeps after this launch. That is also the distance between two of them.
        pub keep: u32,
        pub descending: bool,
    }
}

impl SortPlan {
    #[inline]
    fn order(&self) -> Order {
        if self.descending { Order::Descending } else { Order::Ascending }
    }
}

/// A kernel's views. Values and indices have the same strides.
pub struct Sorted<T> {
    pub x: View<T>,
    /// Those that an earlier launch has written, if there was one.
    pub places: View<i64>,
    pub values: ViewMut<T>,
    pub indices: ViewMut<i64>,
}

impl<T: Number> Sorted<T> {
    /// Writes an element to `place` of its stretch, if that is kept.
    ///
    /// # Safety
    /// The output has that line, and the stretch has that place.
    #[inline]
    unsafe fn put(&self, plan: &SortPlan, [line, stretch, place]: [u32; 3], value: T, index: i64) {
        if place < plan.keep {
            let offset = plan.lines.offset(OUTPUT, line, (stretch * plan.keep + place) as usize);
            // SAFETY: the caller's promise.
            unsafe {
                self.values.parts().0.add(offset).write(value);
                self.indices.parts().0.add(offset).write(index);
            }
        }
    }
}

/// Sorts a stretch in each row of a tile of `D`.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn sort_stretches<T: Number, D: Distribution>(
    views: Sorted<T>,
    plan: SortPlan,
    scratch: &mut SortScratch<D, T>,
) {
    arch::mark();
    let stretch_of =
        |row: usize| plan.stretches.divide(group::block() * D::ROWS as u32 + row as u32);
    let x = Tile::<_, D>::from_fn(|[row, col]| {
        let (line, stretch) = stretch_of(row);
        let position = stretch * D::COLS as u32 + col as u32;
        let from = views.x.parts().0.add(plan.lines.offset(INPUT, line, position as usize));
        // SAFETY: it is inside its line.
        ((line < plan.lines.count) & ((position as usize) < plan.lines.len))
            .then(|| (unsafe { from.read() }, position))
    });
    let (values, indices) = sort_pairs(&x.map(|x| x.0), &x.map(|x| x.1), plan.order(), scratch);
    values.zip(&indices, |value, index| (value, index)).sweep(|(value, index), [row, col]| {
        let (line, stretch) = stretch_of(row);
        // SAFETY: as many are unmasked as were read.
        unsafe { views.put(&plan, [line, stretch, col as u32], value, index.into()) };
    });
}

/// A thread for each element, which counts by bisection those of the other stretches that go before it.
///
/// # Safety
/// `plan` was made for `views` and the grid. The input's lines are contiguous.
#[inline]
pub unsafe fn merge_stretches<T: Number>(views: Sorted<T>, plan: SortPlan) {
    arch::mark();
    let (rest, mut place) = plan.kept.divide(group::thread());
    let ((line, stretch), kept) = (plan.stretches.divide(rest), plan.kept.divisor);
    let (position, len) = (stretch * kept + place, plan.lines.len as u32);
    if (line >= plan.lines.count) | (position >= len) {
        return;
    }
    let start = line as usize * plan.lines.strides[INPUT][0];
    // SAFETY: each position is inside the line, and the merged stretch has as many places as elements.
    unsafe {
        let at = |position: u32| views.x.parts().0.add(start + position as usize).read();
        let (value, index) =
            (at(position), views.places.parts().0.add(start + position as usize).read());
        let (own, lowest) = (plan.order().wide_key(value), stretch / FAN_IN * FAN_IN);
        for other in (lowest..lowest + FAN_IN).filter(|&other| other != stretch) {
            back_end::keep_rolled();
            let (mut first, mut count) = (other * kept, len.saturating_sub(other * kept).min(kept));
            while count > 0 {
                let key = plan.order().wide_key(at(first + count / 2));
                let goes_before = (key < own) | ((key == own) & (other < stretch));
                first += if goes_before { count / 2 + 1 } else { 0 };
                count = (count - u32::from(goes_before)) / 2;
            }
            place += first - other * kept;
        }
        views.put(&plan, [line, stretch / FAN_IN, place], value, index);
    }
}
