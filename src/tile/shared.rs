//! Buffers in a block's shared memory.

use super::hazard::{ANY, Hazards, Key, NONE, mix};
use super::window::Window;
use super::{Tile, Whole};
use crate::arch::memory::Pointer;
use crate::arch::{self, mark};
use crate::distribution::{Distribution, Of};
use crate::element::Value;
use crate::meta::{Counted, Extents, product};
use crate::sealed::Sealed;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

/// The shape of a [`Shared`] buffer: extents such as `S<4, 64>`, or [`AtLaunch`].
#[diagnostic::on_unimplemented(
    message = "a shared buffer's shape is `S<..>`; or use `SharedSlice<T>`"
)]
pub trait SharedShape: sealed::Shape + 'static {
    /// Empty if the length is given at launch.
    #[doc(hidden)]
    const SHAPE: &'static [usize];
}

mod sealed {
    pub trait Shape {}
}

impl<E: Extents> sealed::Shape for E {}
impl sealed::Shape for AtLaunch {}

impl<E: Extents + 'static> SharedShape for E {
    const SHAPE: &'static [usize] = E::DIMS;
}

/// The shape of a [`SharedSlice`].
pub struct AtLaunch;

impl SharedShape for AtLaunch {
    const SHAPE: &'static [usize] = &[];
}

/// A [`Shared`] vector whose length is an argument of the kernel's `launch`.
pub type SharedSlice<T> = Shared<T, AtLaunch>;

/// An index into a [`Shared`] buffer: a row-major `usize`, or an array with one for each extent.
#[diagnostic::on_unimplemented(
    message = "shared memory cannot be indexed by `{Self}`",
    note = "use a `usize`, or an array of one `usize` for each extent"
)]
pub trait SharedIndex: Sealed + Copy {
    #[doc(hidden)]
    fn flat<E: SharedShape>(self, len: usize) -> usize;
}

impl Sealed for usize {}

impl SharedIndex for usize {
    #[inline]
    fn flat<E: SharedShape>(self, len: usize) -> usize {
        arch::check_index(self, len);
        self
    }
}

impl<const N: usize> SharedIndex for [usize; N] {
    #[inline]
    fn flat<E: SharedShape>(self, _len: usize) -> usize {
        const { assert!(N == E::SHAPE.len(), "this buffer takes one index for each of its extents") };
        let mut flat = 0;
        crate::meta::static_for::<0, N, 1>(|axis| {
            arch::check_index(self[axis], E::SHAPE[axis]);
            flat = flat * E::SHAPE[axis] + self[axis];
        });
        flat
    }
}

/// A row-major buffer in shared memory, which a kernel gets by declaring it as a parameter.
///
/// Inside a [`kernels`](crate::kernels) module, `s[i]` reads an element and `s[i] = x` writes one.
/// Those, and the methods here, place a barrier wherever one thread's access could meet another's.
/// Every thread of the block calls the methods together.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::prelude::*;
///
///     #[kernel(threads = 64)]
///     pub fn reverse(x: ViewMut<u32>, mut s: Shared<u32, S<64>>) {
///         let t = thread_id();
///         s[t] = x.at([t]);
///         x.set([t], s[63 - t]); // One barrier goes before this read.
///     }
/// }
/// ```
pub struct Shared<T, E> {
    base: Pointer<T>,
    len: usize,
    hazards: Hazards,
    shape: PhantomData<E>,
}

impl<T: Value, E: SharedShape> Shared<T, E> {
    /// # Safety
    /// `len` elements at `base`, a multiple of 16, are in the block's shared memory, and no other
    /// buffer in use covers them.
    #[inline]
    pub(crate) unsafe fn new(base: Pointer<T>, len: usize, hazards: Hazards) -> Self {
        Shared { base, len, hazards, shape: PhantomData }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        if const { E::SHAPE.is_empty() } { self.len } else { const { product(E::SHAPE) } }
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A buffer of several extents is a matrix whose rows are the last; a vector has the tile's rows.
    #[inline]
    fn window<D: Distribution>(&self, [row, col]: [usize; 2]) -> Window<T> {
        let cols = const {
            match E::SHAPE {
                [_, .., last] => *last,
                _ => D::COLS,
            }
        };
        let offset = row.wrapping_mul(cols).wrapping_add(col);
        let extents = if const { E::SHAPE.len() < 2 && D::ROWS == 1 } {
            [usize::from(row == 0), self.len().saturating_sub(col)]
        } else {
            [(self.len() / cols).saturating_sub(row), cols.saturating_sub(col)]
        };
        let alignment = offset.wrapping_mul(T::BYTES);
        Window {
            corner: self.base.add(offset),
            extents,
            strides: [cols, 1],
            alignment,
            whole_rows: false,
        }
    }

    /// Refuses a vector whose last elements no tile of `D` could reach.
    const fn check_rows<D: Distribution>() {
        if let ([len], 2..) = (E::SHAPE, D::ROWS) {
            assert!(
                len.is_multiple_of(D::COLS),
                "this shared vector ends inside a row of the tile: give it two extents"
            );
        }
    }

    /// The key of a whole tile of `D` at the buffer's corner.
    const fn key<D: Distribution>() -> Key {
        let maps = Of::<D>::MAPS;
        let mut key = mix(mix(0, D::ROWS), D::COLS);
        let mut axis = 0;
        while axis < 2 {
            let mut terms = maps.origin[axis].terms();
            while let [term, rest @ ..] = terms {
                key =
                    mix(mix(mix(key, term.step as usize), term.len as usize), term.weight as usize);
                terms = rest;
            }
            key = mix(key, usize::MAX);
            axis += 1;
        }
        if maps.copy.count() > 1 { ANY } else { key }
    }

    #[inline]
    fn load_as<D: Distribution>(&self, origin: [usize; 2], key: Key) -> Tile<T, D> {
        self.hazards.prepare(key, NONE);
        // SAFETY: the window is part of the buffer.
        unsafe { self.window::<D>(origin).load(None) }
    }

    #[inline]
    fn store_as<D: Distribution>(&mut self, tile: &Tile<T, D>, origin: [usize; 2], key: Key) {
        self.hazards.prepare(NONE, key);
        // SAFETY: the window is part of the buffer.
        unsafe { self.window::<D>(origin).store(tile) }
    }

    /// The tile at the start of the buffer. What lies outside the buffer is masked.
    ///
    /// A buffer of several extents is a matrix whose rows are its last extent. A vector is cut into
    /// rows as long as the tile's; for a tile of several rows, only whole ones lie inside it.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn load<D: Distribution>(&self) -> Tile<T, D> {
        const { Self::check_rows::<D>() };
        mark();
        self.load_as([0, 0], const { Self::key::<D>() })
    }

    /// [`load`](Self::load) from `[row, column]`.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn load_at<D: Distribution>(&self, origin: [usize; 2]) -> Tile<T, D> {
        const { Self::check_rows::<D>() };
        mark();
        self.load_as(origin, ANY)
    }

    /// Writes a tile where [`load`](Self::load) reads it, but for what is masked or lies outside.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn store<X: Whole<Element = T>>(&mut self, tile: &X) {
        const { Self::check_rows::<X::Distribution>() };
        mark();
        self.store_as(tile.tile(), [0, 0], const { Self::key::<X::Distribution>() });
    }

    /// [`store`](Self::store) at `[row, column]`.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn store_at<X: Whole<Element = T>>(&mut self, tile: &X, origin: [usize; 2]) {
        const { Self::check_rows::<X::Distribution>() };
        mark();
        self.store_as(tile.tile(), origin, ANY);
    }

    /// Writes `value` to every element.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn fill(&mut self, value: T) {
        mark();
        self.hazards.prepare(NONE, ANY);
        for i in arch::block_stride(self.len()) {
            // SAFETY: the index is below the length.
            unsafe { self.base.add(i).write(value) };
        }
    }

    /// Lends the buffer's bytes to one of another type and shape, which must fit in them.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn overlay<U: Value, F: Extents + 'static>(&mut self) -> Overlay<'_, U, F> {
        const {
            assert!(
                E::SHAPE.is_empty()
                    || F::COUNT.saturating_mul(U::BYTES) <= product(E::SHAPE) * T::BYTES,
                "the overlay is larger than the buffer that it lies over"
            );
        };
        mark();
        arch::check_index(F::COUNT.saturating_mul(U::BYTES), self.len() * T::BYTES + 1);
        let base = Pointer::new(self.base.space, self.base.address);
        // SAFETY: it fits, and this buffer is borrowed meanwhile.
        let buffer = unsafe { Shared::new(base, F::COUNT, self.hazards.relaid()) };
        self.hazards.lend();
        Overlay { buffer, owner: PhantomData }
    }

    /// Reads one element, checking its bounds but placing no barrier.
    ///
    /// # Safety
    /// A barrier lies between this read and every write to that element by another thread, before
    /// or after. Placed barriers do not know about this read.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub unsafe fn read_unsynced(&self, index: impl SharedIndex) -> T {
        mark();
        // SAFETY: `flat` checked the bounds.
        unsafe { self.base.add(index.flat::<E>(self.len())).read() }
    }

    /// Writes one element, checking its bounds but placing no barrier.
    ///
    /// # Safety
    /// A barrier lies between this write and every access to that element by another thread, before
    /// or after. Placed barriers do not know about this write.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub unsafe fn write_unsynced(&mut self, index: impl SharedIndex, value: T) {
        mark();
        // SAFETY: `flat` checked the bounds.
        unsafe { self.base.add(index.flat::<E>(self.len())).write(value) }
    }

    #[inline]
    pub(crate) fn base(&self) -> Pointer<T> {
        self.base
    }

    #[doc(hidden)]
    #[inline]
    pub fn __hazards(&self) -> &Hazards {
        &self.hazards
    }

    /// What the macro turns a read of `s[i]` into, after it has placed the barrier.
    ///
    /// # Safety
    /// As for [`read_unsynced`](Self::read_unsynced).
    #[doc(hidden)]
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub unsafe fn __read(&self, index: impl SharedIndex) -> SharedElement<T> {
        // SAFETY: the caller's promise.
        SharedElement(unsafe { self.read_unsynced(index) })
    }
}

/// A copy of an element. It cannot be changed, so `s[i].x = 1` is an error rather than a lost write.
pub struct SharedElement<T>(T);

impl<T> Deref for SharedElement<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// A [`Shared`] buffer over the bytes of another, from [`Shared::overlay`].
pub struct Overlay<'a, T, E> {
    buffer: Shared<T, E>,
    owner: PhantomData<&'a mut ()>,
}

impl<T, E> Deref for Overlay<'_, T, E> {
    type Target = Shared<T, E>;

    #[inline]
    fn deref(&self) -> &Shared<T, E> {
        &self.buffer
    }
}

impl<T, E> DerefMut for Overlay<'_, T, E> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Shared<T, E> {
        &mut self.buffer
    }
}
