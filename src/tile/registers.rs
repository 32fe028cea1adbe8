//! A tile, spread over the registers of a block's threads.

#[cfg(not(tilefold_device))]
use super::traps::{self, Sources};
use crate::arch;
use crate::distribution::{Axis, Distribution, Of, Reduced};
use crate::element::{Element, Index, Indexed, Quantized};
use crate::meta::{Counted, Extents, S, unroll};
use crate::sealed::Sealed;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use generic_array::GenericArray;
use typenum::Unsigned;

type Buffer<T, D> =
    GenericArray<GenericArray<Option<T>, <D as Distribution>::Cols>, <D as Distribution>::Rows>;

/// A two-dimensional tile of `T`, of which each thread holds the part that `D` gives it.
///
/// An element may be *masked*: it lay outside the view that it was loaded from, or
/// [`mask`](Self::mask) took it out. A masked element stays masked through every method, is never
/// handed to a closure, is not stored, and adds nothing to a reduction. Where masks are known at
/// compile time they cost nothing.
///
/// Closures that take a position get the `[row, column]` in the whole tile.
///
/// # Arithmetic
///
/// `+`, `-`, `*` and `/` work on tiles of numbers and on references to them, as do `&`, `|` and `!` on
/// the results of [`math`](crate::math)'s comparisons, which are for its `select`. Both sides have one
/// element type. Integers wrap, and dividing one by zero stops the kernel.
///
/// | one side | the other | the result |
/// |---|---|---|
/// | a tile of `D` | a scalar, a tile of `D`, or one of [`Reduced<D, _>`] | `D` |
/// | `Reduced<D, PerRow>` | `Reduced<D, PerColumn>` | `D` |
///
/// As in [`zip`](Self::zip), what either side masks is masked. But `+=` and its like leave an element
/// as it is where their right side is masked, so they suit running results.
pub struct Tile<T, D: Distribution> {
    cells: Buffer<T, D>,
    #[cfg(not(tilefold_device))]
    pub(super) sources: Sources,
}

/// `$tile`, of which the simulator also knows the [`Sources`].
#[cfg(not(tilefold_device))]
macro_rules! sourced {
    ($sources:expr, $tile:expr) => {{
        let mut tile = $tile;
        tile.sources = $sources;
        tile
    }};
}

#[cfg(tilefold_device)]
macro_rules! sourced {
    ($sources:expr, $tile:expr) => {
        $tile
    };
}
pub(super) use sourced;

impl<T: Copy, D: Distribution> Clone for Tile<T, D> {
    #[inline]
    fn clone(&self) -> Self {
        sourced!(self.sources, Self::build(|cell| self.cell(cell)))
    }
}

/// The `[row, column]` of cell `number` of a thread's buffer, in row-major order.
#[inline]
pub(crate) fn cell_at<D: Distribution>(number: usize) -> [usize; 2] {
    [number / D::Cols::USIZE, number % D::Cols::USIZE]
}

/// From a place in this thread's buffer to the position in the tile.
#[inline]
fn positions<D: Distribution>() -> impl Fn([usize; 2]) -> [usize; 2] {
    arch::require_threads(D::THREADS);
    let (maps, thread) = (Of::<D>::MAPS, arch::back_end::thread_id());
    let [top, left] = [maps.origin[0].apply(thread), maps.origin[1].apply(thread)];
    move |[row, col]| {
        let maps = Of::<D>::MAPS;
        let [down, right] = [maps.offset[0].apply(row as u32), maps.offset[1].apply(col as u32)];
        [(top + down) as usize, (left + right) as usize]
    }
}

/// The packs of `R` x `C` cells in a thread's buffer.
struct Packs<D, const R: usize, const C: usize>(PhantomData<D>);

impl<D: Distribution, const R: usize, const C: usize> Extents for Packs<D, R, C> {
    const DIMS: &'static [usize] = &{
        let [rows, cols] = [D::Rows::USIZE, D::Cols::USIZE];
        assert!(
            rows.is_multiple_of(R) && cols.is_multiple_of(C),
            "the pack does not divide the elements that each thread holds"
        );
        [rows / R, cols / C]
    };
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// The tile whose cell `[row, column]` of this thread's buffer is `cell([row, column])`.
    #[inline]
    pub(crate) fn build(mut cell: impl FnMut([usize; 2]) -> Option<T>) -> Self {
        // `GenericArray::generate` is a loop, which would keep the buffer in memory.
        let mut cells = MaybeUninit::<Buffer<T, D>>::uninit();
        let first = cells.as_mut_ptr().cast::<Option<T>>();
        unroll::<Of<D>>(|i| {
            // SAFETY: a `GenericArray` is laid out as an array, and the place is inside it.
            unsafe { first.add(i).write(cell(cell_at::<D>(i))) }
        });
        Tile {
            // SAFETY: every cell was written.
            cells: unsafe { cells.assume_init() },
            #[cfg(not(tilefold_device))]
            sources: Sources::default(),
        }
    }

    #[inline]
    pub(crate) fn cell(&self, [row, col]: [usize; 2]) -> Option<T> {
        self.cells[row][col]
    }

    #[inline]
    pub(crate) fn set_cell(&mut self, [row, col]: [usize; 2], value: Option<T>) {
        self.cells[row][col] = value;
    }

    /// Calls `body` with each unmasked element and its place in the buffer.
    #[inline]
    pub(crate) fn each_cell(&self, mut body: impl FnMut(T, [usize; 2])) {
        unroll::<Of<D>>(|i| {
            if let Some(x) = self.cell(cell_at::<D>(i)) {
                body(x, cell_at::<D>(i));
            }
        });
    }

    /// `value` everywhere.
    #[inline]
    pub fn splat(value: T) -> Self {
        Self::build(|_| Some(value))
    }

    /// The tile with `element(position)` at each position, masked where that is `None`.
    #[inline]
    pub fn from_fn(mut element: impl FnMut([usize; 2]) -> Option<T>) -> Self {
        let position = positions::<D>();
        Self::build(|cell| element(position(cell)))
    }

    /// Applies `f` to each element.
    #[inline]
    pub fn map<U: Copy>(&self, mut f: impl FnMut(T) -> U) -> Tile<U, D> {
        sourced!(self.sources, Tile::build(|cell| Some(f(self.cell(cell)?))))
    }

    /// Applies `f` to each element and its position.
    #[inline]
    pub fn map_at<U: Copy>(&self, mut f: impl FnMut(T, [usize; 2]) -> U) -> Tile<U, D> {
        let position = positions::<D>();
        sourced!(self.sources, Tile::build(|cell| Some(f(self.cell(cell)?, position(cell)))))
    }

    /// Applies `f` to the elements at each position of two tiles. What either masks is masked, so
    /// for running results, use [`zip_accumulate`](Self::zip_accumulate).
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn zip<U: Copy, V: Copy, Other: SameAs<D>>(
        &self,
        other: &Tile<U, Other>,
        mut f: impl FnMut(T, U) -> V,
    ) -> Tile<V, D> {
        #[cfg(not(tilefold_device))]
        traps::check_zip(self, other);
        sourced!(
            self.sources.and(other.sources),
            Tile::build(|cell| Some(f(self.cell(cell)?, other.cell(cell)?)))
        )
    }

    /// Replaces each element by `f` of it and the element of `other` at its position. Where `other` is
    /// masked, as the last tile of a row may be, the element stays as it is.
    ///
    /// What is masked here stays masked, so start from a [`splat`](Self::splat).
    #[inline]
    pub fn zip_accumulate<U: Copy, Other: SameAs<D>>(
        &mut self,
        other: &Tile<U, Other>,
        mut f: impl FnMut(T, U) -> T,
    ) {
        other.each_cell(|x, cell| self.set_cell(cell, self.cell(cell).map(|acc| f(acc, x))));
    }

    /// Masks each element for which `keep` is false.
    #[inline]
    pub fn mask(&self, mut keep: impl FnMut(T, [usize; 2]) -> bool) -> Self {
        let position = positions::<D>();
        sourced!(
            self.sources,
            Self::build(|cell| self.cell(cell).filter(|&x| keep(x, position(cell))))
        )
    }

    /// Puts `value` in place of each masked element, and so unmasks it.
    #[inline]
    pub fn fill_masked(&self, value: T) -> Self {
        sourced!(self.sources, Self::build(|cell| Some(self.cell(cell).unwrap_or(value))))
    }

    /// Calls `body` with each of this thread's elements and its position, in row-major order.
    #[inline]
    pub fn sweep(&self, mut body: impl FnMut(T, [usize; 2])) {
        let position = positions::<D>();
        self.each_cell(|x, cell| body(x, position(cell)));
    }

    /// Calls `body` with this thread's elements, `R` rows by `C` columns at a time, and the position
    /// of the first. Packed instructions need their operands together like this.
    #[inline]
    pub fn sweep_packs<const R: usize, const C: usize>(
        &self,
        mut body: impl FnMut([[Option<T>; C]; R], [usize; 2]),
    ) {
        let position = positions::<D>();
        self.each_pack::<R, C>(|pack, cell| body(pack, position(cell)));
    }

    /// [`map`](Self::map), `R` rows by `C` columns at a time. `f` sees and may change the masks.
    #[inline]
    pub fn map_packs<const R: usize, const C: usize, U: Copy>(
        &self,
        mut f: impl FnMut([[Option<T>; C]; R]) -> [[Option<U>; C]; R],
    ) -> Tile<U, D> {
        let mut mapped = sourced!(self.sources, Tile::build(|_| None));
        self.each_pack::<R, C>(|pack, [top, left]| {
            let pack = f(pack);
            unroll::<S<R, C>>(|i| mapped.set_cell([top + i / C, left + i % C], pack[i / C][i % C]));
        });
        mapped
    }

    /// Calls `body` with each pack and the place of its first cell in the buffer.
    #[inline]
    pub(crate) fn each_pack<const R: usize, const C: usize>(
        &self,
        mut body: impl FnMut([[Option<T>; C]; R], [usize; 2]),
    ) {
        unroll::<Packs<D, R, C>>(|number| {
            let across = D::Cols::USIZE / C;
            let [top, left] = [number / across * R, number % across * C];
            let mut pack = [[None; C]; R];
            unroll::<S<R, C>>(|i| pack[i / C][i % C] = self.cell([top + i / C, left + i % C]));
            body(pack, [top, left]);
        });
    }

    /// The place in the buffer of the encoding's register number `register`.
    #[inline]
    fn cell_of<const N: usize>(register: usize) -> [usize; 2] {
        const {
            assert!(
                N == Of::<D>::COUNT,
                "each thread holds another number of elements than this array"
            )
        };
        cell_at::<D>(const { &D::ENCODING.register_map() }.apply(register as u32) as usize)
    }

    /// A tile from this thread's registers, in the order that the encoding gives them.
    #[inline]
    pub fn from_registers<const N: usize>(registers: [T; N]) -> Self {
        let mut tile = Self::build(|_| None);
        unroll::<S<N>>(|i| tile.set_cell(Self::cell_of::<N>(i), Some(registers[i])));
        tile
    }

    /// This thread's registers, in the order that the encoding gives them, with `masked` in place of
    /// masked elements.
    #[inline]
    pub fn to_registers<const N: usize>(&self, masked: T) -> [T; N] {
        let mut registers = [masked; N];
        unroll::<S<N>>(|i| registers[i] = self.cell(Self::cell_of::<N>(i)).unwrap_or(masked));
        registers
    }

    /// This thread's only element: the result for its row, say, when it holds part of one row.
    ///
    /// # Panics
    /// If that element is masked. The result of a reduction never is.
    #[inline]
    pub fn value(&self) -> T {
        const {
            assert!(Of::<D>::COUNT == 1, "`value` needs one element a thread; use `zip` or `sweep`")
        };
        self.cell([0, 0]).expect("the tile's element is masked")
    }
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// Converts each element by [`Element::cast`].
    #[inline]
    pub fn cast<U: Element>(&self) -> Tile<U, D> {
        let convert = |[row, col]: [usize; 2]| {
            if const { D::Cols::USIZE % 2 == 1 || U::BYTES >= T::BYTES } {
                return Some(self.cell([row, col])?.cast());
            }
            // Both cells of a pair ask for the same conversion, and LLVM keeps one.
            let part = |col: usize| self.cell([row, col]).unwrap_or_default();
            let [low, high] = T::cast_pair([part(col & !1), part(col | 1)]);
            self.cell([row, col]).and(Some(if col % 2 == 0 { low } else { high }))
        };
        sourced!(self.sources, Tile::build(convert))
    }

    /// Pairs each element with `index(position)`, for [`ArgMax`](crate::op::ArgMax) and
    /// [`ArgMin`](crate::op::ArgMin), which report that index and break ties by it.
    #[inline]
    pub fn indexed<I: Index>(
        &self,
        mut index: impl FnMut([usize; 2]) -> I,
    ) -> Tile<Indexed<T, I>, D> {
        self.map_at(|value, position| Indexed { value, index: index(position) })
    }
}

impl<D: Distribution> Tile<f32, D> {
    /// Converts each element by [`Quantized::quantize`].
    #[inline]
    pub fn quantize<Q: Quantized>(&self) -> Tile<Q, D> {
        self.map(Q::rounded).cast()
    }
}

impl<T: Copy, D: Distribution, A: Axis> Tile<T, Reduced<D, A>> {
    /// Repeats each result along the axis that was reduced. No data moves between threads.
    #[inline]
    pub fn broadcast(&self) -> Tile<T, D> {
        Tile::build(|mut cell| {
            cell[A::REDUCED] = 0;
            self.cell(cell)
        })
    }
}

/// Holds for a distribution and itself only.
#[diagnostic::on_unimplemented(
    message = "these two tiles have different distributions",
    label = "its elements are in other threads' registers",
    note = "`broadcast` a reduction's result first, or load both tiles with one shape"
)]
pub trait SameAs<D>: Distribution {}

impl<D: Distribution> SameAs<D> for D {}

/// A [`Tile`], as opposed to a reduction that has not passed all its stages.
#[diagnostic::on_unimplemented(
    message = "only a tile or a finished reduction can be stored",
    label = "not a whole tile",
    note = "a partial result must pass `BlockReduce2dSync` and `BlockReduce2dCrossWarpSync` first"
)]
pub trait Whole: Sealed {
    /// The tile's element.
    type Element: Copy;
    /// The tile's distribution.
    type Distribution: Distribution;
    #[doc(hidden)]
    fn tile(&self) -> &Tile<Self::Element, Self::Distribution>;
}

impl<T, D: Distribution> Sealed for Tile<T, D> {}

impl<T: Copy, D: Distribution> Whole for Tile<T, D> {
    type Element = T;
    type Distribution = D;

    #[inline]
    fn tile(&self) -> &Self {
        self
    }
}
