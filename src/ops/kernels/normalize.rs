//! Softmax and the norms, along rows.

use super::Shapes;
use crate::prelude::*;
use crate::tile::{Access, Aliased, Layout, Strided};

/// The input of a kernel that may run in place.
pub type Input<T> = View<T, Strided, Aliased>;

type Problem<C, D> = Reduce2dProblem<C, C, D>;
type Rows<C, D> = Tile<C, Reduced<D>>;

/// The problem of both kernels.
pub type RowProblem<T, D> = Problem<<T as Float>::Compute, D>;

/// The accumulator of [`streamed`].
pub type RowAcc<T, N> =
    <<N as Norm<<T as Float>::Compute>>::Op as ReduceOp<<T as Float>::Compute>>::Acc;

crate::value! {
    /// What all rows share.
    pub struct Row<C> {
        /// The length.
        pub cols: usize,
        /// The same as a float.
        pub len: C,
        /// Added to the variance or the mean square.
        pub epsilon: C,
    }
}

/// One of the four operations, in the compute type `C`.
pub trait Norm<C: Real> {
    /// Whether it takes a weight and a bias.
    const AFFINE: bool;

    /// Stands in for the elements past a row's end, and changes no result.
    const PADDING: C;

    /// Gathers all that it needs of a row in one pass.
    type Op: ReduceOp<C> + Default;

    /// For whole rows in registers, where two cheap reductions beat one costly one.
    fn on_chip<D: Distribution>(
        x: &Tile<C, D>,
        row: Row<C>,
        scratch: &mut Scratch<Problem<C, D>>,
    ) -> Tile<C, D>;

    /// What becomes of each element of a row that gave `acc`.
    fn streamed(acc: <Self::Op as ReduceOp<C>>::Acc, row: Row<C>) -> impl Fn(C) -> C;
}

/// `exp(x) / sum(exp(x))`.
pub struct SoftmaxRow;
/// `x - ln(sum(exp(x)))`.
pub struct LogSoftmaxRow;
/// `x / sqrt(mean(x²) + epsilon)`.
pub struct RmsNormRow;
/// `(x - mean) / sqrt(variance + epsilon)`.
pub struct LayerNormRow;

#[inline]
fn minus<C: Real, D: Distribution>(x: &Tile<C, D>, shift: &Rows<C, D>) -> Tile<C, D> {
    x.zip(&shift.broadcast(), |x, shift| x - shift)
}

#[inline]
fn times<C: Real, D: Distribution>(x: &Tile<C, D>, scale: &Rows<C, D>) -> Tile<C, D> {
    x.zip(&scale.broadcast(), |x, scale| x * scale)
}

impl<C: Real> Row<C> {
    /// With exact `sqrt` and division, so that the norms have the same bits everywhere.
    #[inline]
    fn scale(self, squares: C) -> C {
        C::ONE / sqrt(squares / self.len + self.epsilon)
    }
}

// A NaN reaches every element through the sum, so the maximum may skip it. A row of nothing but
// `-inf` gives NaN through `-inf - -inf`, as in PyTorch.
impl<C: Real> Norm<C> for SoftmaxRow {
    const AFFINE: bool = false;
    const PADDING: C = C::LOWEST;
    type Op = LogSumExp;

    #[inline]
    fn on_chip<D: Distribution>(
        x: &Tile<C, D>,
        _: Row<C>,
        scratch: &mut Scratch<Problem<C, D>>,
    ) -> Tile<C, D> {
        let powers = minus(x, &block_reduce(x, MaxNum, scratch)).map(exp);
        times(&powers, &block_reduce(&powers, Sum, scratch).map(|sum| C::ONE / sum))
    }

    #[inline]
    fn streamed(acc: ScaledSum<C>, _: Row<C>) -> impl Fn(C) -> C {
        let scale = C::ONE / infinite_is_nan(acc);
        move |x| exp(x - acc.max) * scale
    }
}

impl<C: Real> Norm<C> for LogSoftmaxRow {
    const AFFINE: bool = false;
    const PADDING: C = C::LOWEST;
    type Op = LogSumExp;

    #[inline]
    fn on_chip<D: Distribution>(
        x: &Tile<C, D>,
        _: Row<C>,
        scratch: &mut Scratch<Problem<C, D>>,
    ) -> Tile<C, D> {
        let shifted = minus(x, &block_reduce(x, MaxNum, scratch));
        minus(&shifted, &block_reduce(&shifted.map(exp), Sum, scratch).map(ln))
    }

    #[inline]
    fn streamed(acc: ScaledSum<C>, _: Row<C>) -> impl Fn(C) -> C {
        let log = ln(infinite_is_nan(acc));
        move |x| x - acc.max - log
    }
}

/// The sum; NaN if the maximum is infinite, as it is for a row on chip.
#[inline]
fn infinite_is_nan<C: Real>(acc: ScaledSum<C>) -> C {
    acc.sum + acc.max * C::ZERO
}

impl<C: Real> Norm<C> for RmsNormRow {
    const AFFINE: bool = true;
    const PADDING: C = C::ZERO;
    type Op = SumSquares;

    #[inline]
    fn on_chip<D: Distribution>(
        x: &Tile<C, D>,
        row: Row<C>,
        scratch: &mut Scratch<Problem<C, D>>,
    ) -> Tile<C, D> {
        times(x, &block_reduce(x, SumSquares, scratch).map(|squares| row.scale(squares)))
    }

    #[inline]
    fn streamed(squares: C, row: Row<C>) -> impl Fn(C) -> C {
        let scale = row.scale(squares);
        move |x| x * scale
    }
}

impl<C: Real> Norm<C> for LayerNormRow {
    const AFFINE: bool = true;
    const PADDING: C = C::ZERO;
    type Op = Welford;

    #[inline]
    fn on_chip<D: Distribution>(
        x: &Tile<C, D>,
        row: Row<C>,
        scratch: &mut Scratch<Problem<C, D>>,
    ) -> Tile<C, D> {
        let centred = minus(x, &block_reduce(x, Sum, scratch).map(|sum| sum / row.len));
        let cols = row.cols.min(D::COLS) as u32;
        RmsNormRow::on_chip(
            &centred.map_at(|x, [_, col]| if (col as u32) < cols { x } else { C::ZERO }),
            row,
            scratch,
        )
    }

    #[inline]
    fn streamed(acc: Moments<C>, row: Row<C>) -> impl Fn(C) -> C {
        let scale = row.scale(acc.squares);
        move |x| (x - acc.mean) * scale
    }
}

#[inline]
fn contiguous<T: Value, A: Access>(view: View<T, Strided, A>) -> View<T, Strided, A> {
    view.contiguous().expect("the launcher has checked")
}

/// Applies the weight and the bias, each unless it is empty, and stores the tile.
#[inline]
fn deliver<T: Float, N: Norm<T::Compute>, D: Distribution>(
    mut tile: Tile<T::Compute, D>,
    y: ViewMut<T, impl Layout>,
    [weight, bias]: [View<T>; 2],
    origin: [usize; 2],
) {
    let along = |vector: View<T>| {
        contiguous(vector).load_padded::<Reduced<D, PerColumn>>([0, origin[1]], T::ZERO).broadcast()
    };
    if const { N::AFFINE } {
        if weight.cols() > 0 {
            tile = tile.zip(&along(weight), |x, weight| x * weight.cast());
        }
        if bias.cols() > 0 {
            tile = tile.zip(&along(bias), |x, bias| x + bias.cast());
        }
    }
    y.store(&tile.cast(), origin);
}

/// For rows that fit in a tile of `D`. It reads each element once.
#[inline]
pub fn on_chip<T: Float, N: Norm<T::Compute>, D: Distribution>(
    x: Input<T>,
    y: ViewMut<T>,
    affine: [View<T>; 2],
    row: Row<T::Compute>,
    scratch: &mut Scratch<RowProblem<T, D>>,
) {
    let ((x, y), origin) = ((contiguous(x), contiguous(y)), [block_id() * D::ROWS, 0]);
    let x = x.load_padded::<D>(origin, N::PADDING.cast()).cast();
    deliver::<T, N, D>(N::on_chip(&x, row, scratch), y, affine, origin);
}

/// For longer rows, one to a block. It reads each element twice.
#[inline]
pub fn streamed<T: Float + Shapes, N: Norm<T::Compute>>(
    x: Input<T>,
    y: ViewMut<T>,
    affine: [View<T>; 2],
    row: Row<T::Compute>,
    scratch: &mut Scratch<RowProblem<T, T::Stream>, RowAcc<T, N>>,
) {
    let (x, y, op) = (contiguous(x), contiguous(y), Unfinished(N::Op::default()));
    let mut partial = BlockReduce2d::empty(NoInit, op);
    for tile in 0..x.cols().div_ceil(T::Stream::COLS) {
        let values = x.load([block_id(), tile * T::Stream::COLS]).cast();
        BlockReduce2d::<RowProblem<T, T::Stream>>::fold(&mut partial, &values, op);
    }
    let apply = N::streamed(partial.finish(op, scratch).value(), row);
    // No bit depends on who writes an element. Where a thread cannot store its neighbours at once, they
    // go to neighbouring lanes, so that a warp's store still fills whole sectors of the cache.
    match x.aligned().zip(y.aligned()) {
        Some((x, y)) => map_row::<T, N, T::Stream, _>(x, y, affine, apply),
        None => map_row::<T, N, T::Spread, _>(x, y, affine, apply),
    }
}

/// Goes backwards, while the end of the block's row is still in the cache.
#[inline]
fn map_row<T: Float, N: Norm<T::Compute>, D: Distribution, L: Layout>(
    x: View<T, L, Aliased>,
    y: ViewMut<T, L>,
    affine: [View<T>; 2],
    apply: impl Fn(T::Compute) -> T::Compute,
) {
    for tile in (0..x.cols().div_ceil(D::COLS)).rev() {
        let origin = [block_id(), tile * D::COLS];
        deliver::<T, N, D>(
            x.load_padded(origin, T::ZERO).map(|x| apply(x.cast())),
            y,
            affine,
            origin,
        );
    }
}
