//! How much a view's type knows about its memory. What the type knows, the launcher checks once,
//! and the kernel never does.

use crate::sealed::Sealed;

/// The shape of a view, in elements. A negative stride is in two's complement, so offsets must wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub extents: [usize; 2],
    pub strides: [usize; 2],
}

impl Frame {
    /// A frame whose row length and row stride are rounded down to whole multiples of 16 bytes. Where
    /// they were so already, this only tells LLVM.
    #[inline]
    pub fn aligned<T: crate::element::Value>([rows, cols]: [usize; 2], down: usize) -> Frame {
        let whole = const { !((16usize >> (T::BYTES | 16).trailing_zeros()) - 1) };
        Frame { extents: [rows, cols & whole], strides: [down & whole, 1] }
    }
}

/// What a layout demands of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Nothing,
    AlignedRows,
    Dense { extents: [usize; 2], per_block: bool },
}

/// The layout of a [`View`](super::View).
///
/// | layout | shape | checks in the kernel |
/// |---|---|---|
/// | [`Strided`] | any, with any strides and base | bounds and alignment |
/// | [`Aligned`] | any number of 16-byte aligned rows | bounds, once for each 16 bytes |
/// | [`PerBlock`] | each block's own fixed rectangle | none |
/// | [`Fixed`] | one fixed rectangle for all blocks | none |
pub trait Layout: Sealed + 'static {
    #[doc(hidden)]
    const DEMAND: Demand;
}

/// Any shape, strides and base address, given at launch.
pub struct Strided;

/// A shape and a row stride given at launch. Rows are contiguous, start on a multiple of 16 bytes
/// and are a multiple of 16 bytes long.
pub struct Aligned;

/// A dense array in which block `b` sees only the `b`-th rectangle of `ROWS` x `COLS`, with its top
/// left corner at `[0, 0]`. The array starts on a multiple of 16 bytes and has exactly one such
/// rectangle for each block of a one-dimensional grid.
pub struct PerBlock<const ROWS: usize, const COLS: usize>;

/// A dense array of exactly `ROWS` x `COLS` that starts on a multiple of 16 bytes.
pub struct Fixed<const ROWS: usize, const COLS: usize>;

impl Sealed for Strided {}
impl Sealed for Aligned {}
impl<const ROWS: usize, const COLS: usize> Sealed for PerBlock<ROWS, COLS> {}
impl<const ROWS: usize, const COLS: usize> Sealed for Fixed<ROWS, COLS> {}

impl Layout for Strided {
    const DEMAND: Demand = Demand::Nothing;
}

impl Layout for Aligned {
    const DEMAND: Demand = Demand::AlignedRows;
}

impl<const ROWS: usize, const COLS: usize> Layout for PerBlock<ROWS, COLS> {
    const DEMAND: Demand = Demand::Dense { extents: [ROWS, COLS], per_block: true };
}

impl<const ROWS: usize, const COLS: usize> Layout for Fixed<ROWS, COLS> {
    const DEMAND: Demand = Demand::Dense { extents: [ROWS, COLS], per_block: false };
}
