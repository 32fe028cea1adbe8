//! A distribution from a tile's extents and the number of threads.

use super::shape::factored;
use super::{Distribution, Encoding};
use crate::meta::length::{Over, Quotient};
use crate::meta::{Const, Len, Length, S};
use core::marker::PhantomData;
use generic_array::ArrayLength;
use typenum::{Gcd, Gcf, U32};

/// A tile of `S<rows, columns>` on `THREADS` threads, each of which holds up to `VECTOR` neighbours.
/// Sixteen bytes of them load fastest: 4 for `f32`, and 8 for `f16`.
///
/// ```
/// use tilefold::{distribution::Blocked, prelude::*};
///
/// assert_eq!(Blocked::<S<1, 4096>, 256>::ENCODING.per_thread(), [1, 16]);
/// // A warp for each row.
/// assert_eq!(Blocked::<S<4, 256>, 128>::ENCODING.element(33, 0), [1, 4]);
/// ```
///
/// Up to 32 threads lie side by side, so that their accesses coalesce. Beyond that a row gets as few as
/// can be, so that its reduction crosses few warps. The threads must divide the tile's elements, and each
/// number is one that [`Reduce2dShape`](super::Reduce2dShape) takes.
pub struct Blocked<Extents, const THREADS: usize, const VECTOR: usize = 4>(PhantomData<Extents>);

const fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

const fn blocked([rows, cols]: [usize; 2], threads: usize, vector: usize) -> Encoding {
    if rows == 0 || cols == 0 || threads == 0 || vector == 0 {
        return factored([1; 4], [1; 4]).unless(true, "a tile's lengths must not be zero");
    }
    if !(rows * cols).is_multiple_of(threads) {
        return factored([1; 4], [1, 1, threads, 1])
            .unless(true, "the threads do not divide the tile's elements");
    }
    let side_by_side = gcd(gcd(32, threads), cols / gcd(cols, vector));
    let down = gcd(rows, threads / side_by_side);
    let across = threads / down;
    let lanes_across = if across < 32 { across } else { gcd(across, 32) };
    let lanes_down = if across < 32 { gcd(down, 32 / across) } else { 1 };
    let vector = gcd(cols / across, vector);
    factored(
        [rows / down, down / lanes_down, lanes_down, 1],
        [cols / across / vector, across / lanes_across, lanes_across, vector],
    )
}

/// The numbers of a [`Blocked`]. The typenum bounds stay here, out of every user's signature.
pub struct Numbers<const ROWS: usize, const COLS: usize, const THREADS: usize, const VECTOR: usize>;

/// The lengths of a thread's buffer, by the steps of [`blocked`].
pub trait Share {
    type Rows: ArrayLength;
    type Cols: ArrayLength;
}

/// `Self` over its greatest common divisor with `Other`.
pub trait Rest<Other> {
    type Output;
}

impl<N: Gcd<Other> + Over<Gcf<N, Other>>, Other> Rest<Other> for N {
    type Output = Quotient<N, Gcf<N, Other>>;
}

/// [`Over`] for a pair. rustc cannot tell apart two bounds of one trait on one length.
pub trait Divided {
    type Output;
}

impl<N: Over<D>, D> Divided for (N, D) {
    type Output = Quotient<N, D>;
}

impl<const R: usize, const C: usize, const T: usize, const V: usize, Runs, Side, Most, Down, Across>
    Share for Numbers<R, C, T, V>
where
    Const<R>: Length<Typenum: Gcd<Most, Output = Down> + Rest<Most, Output: ArrayLength>>,
    Const<C>: Length<Typenum: Rest<Len<V>, Output = Runs> + Over<Across, Output: ArrayLength>>,
    Const<T>: Length<Typenum: Over<Side, Output = Most>>,
    Const<V>: Length,
    U32: Gcd<Len<T>, Output: Gcd<Runs, Output = Side>>,
    (Len<T>, Down): Divided<Output = Across>,
{
    type Rows = <Len<R> as Rest<Most>>::Output;
    type Cols = Quotient<Len<C>, Across>;
}

impl<const ROWS: usize, const COLS: usize, const THREADS: usize, const VECTOR: usize> Distribution
    for Blocked<S<ROWS, COLS>, THREADS, VECTOR>
where
    Numbers<ROWS, COLS, THREADS, VECTOR>: Share,
{
    type Rows = <Numbers<ROWS, COLS, THREADS, VECTOR> as Share>::Rows;
    type Cols = <Numbers<ROWS, COLS, THREADS, VECTOR> as Share>::Cols;
    const ENCODING: Encoding = blocked([ROWS, COLS], THREADS, VECTOR);
}
