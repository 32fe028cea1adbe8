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
///
/// Each step hands the next only numbers that are known. Asked for the divisor of one that it has yet to
/// infer, rustc searches for minutes.
pub trait Share {
    type Rows: ArrayLength;
    type Cols: ArrayLength;
}

impl<const R: usize, const C: usize, const T: usize, const V: usize> Share for Numbers<R, C, T, V>
where
    Const<R>: Length,
    Const<C>: Length,
    Const<T>: Length,
    Const<V>: Length,
    Given<Len<R>, Len<C>, Len<T>, Len<V>>: Share,
{
    type Rows = <Given<Len<R>, Len<C>, Len<T>, Len<V>> as Share>::Rows;
    type Cols = <Given<Len<R>, Len<C>, Len<T>, Len<V>> as Share>::Cols;
}

/// Declares a step, which has the rows, columns and threads, and from `$own` works out the next one's.
macro_rules! step {
    ($name:ident<$own:ident> => $next:ident<$value:ty> where $($bounds:tt)*) => {
        pub struct $name<R, C, T, $own>(PhantomData<(R, C, T, $own)>);

        impl<R, C, T, $own> Share for $name<R, C, T, $own>
        where
            $($bounds)*,
            $next<R, C, T, $value>: Share,
        {
            type Rows = <$next<R, C, T, $value> as Share>::Rows;
            type Cols = <$next<R, C, T, $value> as Share>::Cols;
        }
    };
}

step!(Given<Vector> => Runs<Quotient<C, Gcf<C, Vector>>> where C: Gcd<Vector> + Over<Gcf<C, Vector>>);
step!(Runs<N> => SideBySide<Gcf<Gcf<U32, T>, N>> where U32: Gcd<T, Output: Gcd<N>>);
step!(SideBySide<N> => Down<Gcf<R, Quotient<T, N>>> where T: Over<N>, R: Gcd<Quotient<T, N>>);

/// The last step, with `N` threads down a column.
pub struct Down<R, C, T, N>(PhantomData<(R, C, T, N)>);

impl<R, C, T: Over<N>, N> Share for Down<R, C, T, N>
where
    R: Over<N, Output: ArrayLength>,
    C: Over<Quotient<T, N>, Output: ArrayLength>,
{
    type Rows = Quotient<R, N>;
    type Cols = Quotient<C, Quotient<T, N>>;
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
