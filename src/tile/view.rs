//! A kernel's view of global memory.

use super::access::{Access, ReadOnly, ReadWrite};
use super::layout::{Aligned, Demand, Frame, Layout, Strided};
use super::registers::sourced;
#[cfg(not(tilefold_device))]
use super::traps::{self, Sources};
use super::window::{Run, Window};
use super::{Tile, Whole};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end, mark};
use crate::distribution::{Distribution, Of};
use crate::element::Value;
use crate::meta::Counted;
use crate::sealed::Sealed;
use core::marker::PhantomData;

/// A kernel's view of a matrix in global memory. A vector is a matrix of one row or one column.
///
/// Every access stays inside the view. Tiles are masked where they reach outside; a single element
/// outside stops the kernel.
pub struct View<T, L = Strided, A = ReadOnly> {
    base: Pointer<T>,
    /// The distance in bytes from an address that `L` knows to be aligned.
    skew: usize,
    frame: Frame,
    kind: PhantomData<(L, A)>,
}

/// A [`View`] that a kernel can also write.
pub type ViewMut<T, L = Strided> = View<T, L, ReadWrite>;

impl<T, L, A> Clone for View<T, L, A> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, L, A> Copy for View<T, L, A> {}

/// A place in a [`View`]: `[row, column]`, or `[index]` along a vector.
///
/// `[index]` runs along the row of a view that has one row, and down the first column of any other.
/// For a matrix, whose rows may be one or many, give both, or take its [`row_view`](View::row_view)
/// or [`column_view`](View::column_view) first.
#[diagnostic::on_unimplemented(
    message = "a place in a view is `[row, column]` or `[index]`, in `usize`"
)]
pub trait Position: Sealed + Copy {
    #[doc(hidden)]
    const RANK: usize;
    /// The last two coordinates.
    #[doc(hidden)]
    fn pair(self) -> [usize; 2];
}

impl<const N: usize> Sealed for [usize; N] {}

impl Position for [usize; 1] {
    const RANK: usize = 1;

    #[inline]
    fn pair(self) -> [usize; 2] {
        [0, self[0]]
    }
}

impl Position for [usize; 2] {
    const RANK: usize = 2;

    #[inline]
    fn pair(self) -> [usize; 2] {
        self
    }
}

impl<T: Value, L: Layout, A: Access> View<T, L, A> {
    /// # Safety
    /// Every element of `frame` at `base` is in a buffer of the running kernel that allows `A`.
    /// Unless `L` is strided, `base` lies `skew` bytes past a multiple of 16.
    #[inline]
    pub(crate) unsafe fn new(base: Pointer<T>, skew: usize, frame: Frame) -> Self {
        View { base, skew, frame, kind: PhantomData }
    }

    /// The same shape, `offset` elements further on.
    ///
    /// # Safety
    /// What [`new`](Self::new) asks holds there too.
    #[inline]
    pub(super) unsafe fn moved(&self, offset: usize) -> Self {
        View { base: self.base.add(offset), ..*self }
    }

    /// The first element and the shape, for the library's kernels that check their own bounds.
    #[inline]
    pub(crate) fn parts(&self) -> (Pointer<T>, Frame) {
        // Their idle lanes read a row that others own, which in place is being written, and drop it.
        #[cfg(not(tilefold_device))]
        if A::MAY_OVERLAP_WRITES && !A::WRITES {
            crate::sim::thread::reads_speculatively(self.base.address.addr());
        }
        (self.base, self.frame)
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.frame.extents[0]
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.frame.extents[1]
    }

    /// Row `row` as a vector. Past the last row, a GPU traps and the simulator reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn row_view(&self, row: usize) -> Self {
        mark();
        arch::check_index(row, self.rows());
        let Frame { extents: [_, cols], strides: [down, across] } = self.frame;
        let (offset, frame) =
            (row.wrapping_mul(down), Frame { extents: [1, cols], strides: [0, across] });
        let skew = match L::DEMAND {
            Demand::Dense { .. } => self.skew.wrapping_add(offset.wrapping_mul(T::BYTES)),
            _ => self.skew,
        };
        // SAFETY: the row is in this view, and an aligned one starts on a multiple of 16.
        unsafe { View::new(self.base.add(offset), skew, frame) }
    }

    /// Column `col` as a vector, which has one row. Past the last column, a GPU traps and the simulator
    /// reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn column_view(&self, col: usize) -> View<T, Strided, A> {
        mark();
        arch::check_index(col, self.cols());
        let Frame { extents: [rows, _], strides: [down, across] } = self.frame;
        let frame = Frame { extents: [1, rows], strides: [0, down] };
        // SAFETY: the column is in this view.
        unsafe { View::new(self.base.add(col.wrapping_mul(across)), 0, frame) }
    }

    /// The origins of the tiles of `D` that cover the whole length of row `row`, from left to right.
    /// [`reduce_rows`](Self::reduce_rows) is this loop for a plain reduction.
    #[inline]
    pub fn tile_origins<D: Distribution>(
        &self,
        row: usize,
    ) -> impl Iterator<Item = [usize; 2]> + use<T, L, A, D> {
        (0..self.cols().div_ceil(D::COLS)).map(move |tile| [row, tile * D::COLS])
    }

    /// The frame that `P` addresses. A vector is seen as one row.
    #[inline]
    fn frame<P: Position>(&self) -> Frame {
        let Frame { extents: [rows, cols], strides } = self.frame;
        match P::RANK {
            1 if rows == 1 => Frame { extents: [1, cols], strides: [0, strides[1]] },
            1 => Frame { extents: [cols.min(1), rows], strides: [0, strides[0]] },
            _ => self.frame,
        }
    }

    /// The offset of `at` in elements, and the frame from there on.
    #[inline]
    fn from<P: Position>(&self, at: P) -> (usize, Frame) {
        let (Frame { extents, strides }, [row, col]) = (self.frame::<P>(), at.pair());
        let offset = row.wrapping_mul(strides[0]).wrapping_add(col.wrapping_mul(strides[1]));
        let extents = [extents[0].saturating_sub(row), extents[1].saturating_sub(col)];
        (offset, Frame { extents, strides })
    }

    #[inline]
    fn window<D: Distribution, P: Position>(&self, origin: P) -> Window<T> {
        const {
            assert!(
                P::RANK == 2 || D::ROWS == 1 || D::COLS == 1,
                "a tile of several rows and columns needs an origin of `[row, column]`"
            );
        };
        #[cfg(not(tilefold_device))]
        traps::check_access::<T, L, P>(self.frame, origin, D::ROWS * D::COLS);
        let (offset, Frame { mut extents, mut strides }) = self.from(origin);
        if const { P::RANK == 1 && D::ROWS > 1 } {
            (extents, strides) = ([extents[1], extents[0]], [strides[1], strides[0]]);
        }
        let corner = self.base.add(offset);
        let whole_rows = const { matches!(L::DEMAND, Demand::AlignedRows) && P::RANK == 2 };
        let alignment = match L::DEMAND {
            _ if whole_rows => origin.pair()[1].wrapping_mul(T::BYTES),
            Demand::Nothing => corner.address.addr(),
            _ => self.skew.wrapping_add(offset.wrapping_mul(T::BYTES)),
        };
        Window { corner, extents, strides, alignment, whole_rows }
    }

    /// The tile whose top left corner is at `origin`. What lies outside the view is masked.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn load<D: Distribution>(&self, origin: impl Position) -> Tile<T, D> {
        mark();
        self.load_or(origin, None)
    }

    /// [`load`](Self::load) with `padding` for what lies outside the view, and nothing masked.
    ///
    /// Where a value such as zero changes no result, this is faster: a mask keeps a predicate alive for
    /// each element. [`store`](Self::store) still leaves out what lies outside.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn load_padded<D: Distribution>(&self, origin: impl Position, padding: T) -> Tile<T, D> {
        mark();
        self.load_or(origin, Some(padding))
    }

    #[inline]
    fn load_or<D: Distribution>(&self, origin: impl Position, padding: Option<T>) -> Tile<T, D> {
        #[cfg(not(tilefold_device))]
        crate::sim::thread::loads_tile(self.base.address.addr(), self.frame.extents);
        let window = self.window::<D, _>(origin);
        // SAFETY: the window is part of the view, as is what lies to the left of it.
        sourced!(Sources::of::<D, _>(self.base.address.addr(), origin), unsafe {
            if const { Self::may_be_unaligned::<D>() } {
                window.load_unaligned(origin.pair()[1], padding)
            } else {
                window.load(padding)
            }
        })
    }

    /// Says that this launch is meant to load only some of the view, as a lookup of rows does. The
    /// simulator would otherwise warn of the rest. On a GPU it does nothing.
    #[inline]
    pub fn allow_unread(&self) {
        #[cfg(not(tilefold_device))]
        crate::sim::thread::may_stay_unread(self.base.address.addr(), self.frame.extents);
    }

    /// Whether tiles of `D` get code for wide accesses to rows that start anywhere.
    const fn may_be_unaligned<D: Distribution>() -> bool {
        matches!(L::DEMAND, Demand::Nothing)
            && Run::<T, D>::COUNT > 1
            && Run::<T, D>::COUNT * T::BYTES == 16
    }

    #[inline]
    pub(super) fn pointer<P: Position>(&self, at: P) -> Pointer<T> {
        #[cfg(not(tilefold_device))]
        traps::check_access::<T, L, P>(self.frame, at, 1);
        let (extents, [row, col]) = (self.frame::<P>().extents, at.pair());
        arch::check_index(row, extents[0]);
        arch::check_index(col, extents[1]);
        self.base.add(self.from(at).0)
    }

    /// One element. Outside the view, a GPU traps and the simulator reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn at(&self, at: impl Position) -> T {
        mark();
        // SAFETY: `pointer` checked the bounds.
        unsafe { self.pointer(at).read() }
    }

    /// One element, or `None` outside the view.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn get(&self, at: impl Position) -> Option<T> {
        mark();
        #[cfg(not(tilefold_device))]
        traps::check_access::<T, L, _>(self.frame, at, 1);
        let (offset, Frame { extents, .. }) = self.from(at);
        // SAFETY: the element is inside the view.
        ((extents[0] > 0) & (extents[1] > 0)).then(|| unsafe { self.base.add(offset).read() })
    }

    /// Sees part of a contiguous vector as a matrix, whose element `[r, c]` is the vector's
    /// `offset + r * strides[0] + c * strides[1]`. A [`Batch`](super::Batch) is simpler for
    /// tensors of up to four dimensions.
    ///
    /// If any of that lies outside the vector, a GPU traps and the simulator reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn matrix(
        &self,
        offset: usize,
        extents: [usize; 2],
        strides: [usize; 2],
    ) -> View<T, Strided, A> {
        mark();
        // What the matrices of a launch leave out is the gaps of a strided tensor.
        self.allow_unread();
        let contiguous = (self.rows() == 1) & (self.frame.strides[1] == 1);
        if (extents[0] > 0) & (extents[1] > 0) {
            let reach = |axis: usize| (extents[axis] - 1).saturating_mul(strides[axis]);
            let last = offset.saturating_add(reach(0)).saturating_add(reach(1));
            arch::check_index(last, if contiguous { self.cols() } else { 0 });
        }
        // SAFETY: its last element, and so each one, is in this view.
        unsafe { View::new(self.base.add(offset), 0, Frame { extents, strides }) }
    }
}

impl<T: Value, A: Access> View<T, Strided, A> {
    /// The same view, if its rows are contiguous. The compiler then knows that, and each address in a
    /// row is a constant offset.
    #[inline]
    pub fn contiguous(&self) -> Option<Self> {
        let frame = Frame { strides: [self.frame.strides[0], 1], ..self.frame };
        (self.frame.strides[1] == 1).then_some(View { frame, ..*self })
    }

    /// The same view, if it is [`Aligned`]. Tiles from that need no code for narrow accesses.
    #[inline]
    pub fn aligned(&self) -> Option<View<T, Aligned, A>> {
        let Frame { extents: [rows, cols], strides: [down, across] } = self.frame;
        let frame = Frame::aligned::<T>([rows, cols], if rows > 1 { down } else { 0 });
        let same =
            (frame.extents[1] == cols) & ((frame.strides[0] == down) | (rows <= 1)) & (across == 1);
        // SAFETY: it is the same frame, and the base is aligned.
        (same & self.base.address.addr().is_multiple_of(16))
            .then(|| unsafe { View::new(self.base, 0, frame) })
    }
}

impl<T: Value, L: Layout> ViewMut<T, L> {
    /// Writes a tile with its top left corner at `origin`, but for what is masked or lies outside the
    /// view. Of several threads that hold one element, only one writes.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn store<X: Whole<Element = T>>(&self, tile: &X, origin: impl Position) {
        mark();
        let window = self.window::<X::Distribution, _>(origin);
        // SAFETY: the window is part of the view, which is writable.
        unsafe {
            if const { Self::may_be_unaligned::<X::Distribution>() } {
                window.store_unaligned(tile.tile())
            } else {
                window.store(tile.tile())
            }
        }
    }

    /// Writes one element. Outside the view, a GPU traps and the simulator reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn set(&self, at: impl Position, value: T) {
        mark();
        // SAFETY: `pointer` checked the bounds, and the view is writable.
        unsafe { self.pointer(at).write(value) }
    }

    /// For each element of `tile` and its position, writes the value that `place` gives at the place
    /// that it gives. Of several threads that hold one element, only one writes.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn scatter<X: Whole, P: Position>(
        &self,
        tile: &X,
        mut place: impl FnMut(X::Element, [usize; 2]) -> (P, T),
    ) {
        mark();
        if Of::<X::Distribution>::MAPS.copy.apply(back_end::thread_id()) == 0 {
            tile.tile().sweep(|element, position| {
                let (at, value) = place(element, position);
                // SAFETY: as in `set`.
                unsafe { self.pointer(at).write(value) }
            });
        }
    }
}
