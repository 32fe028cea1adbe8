//! Lists of one to four extents, as types.

/// Fills the places of [`S`] that the user left out.
const ABSENT: usize = usize::MAX;

/// One to four extents: `S<8>`, `S<4, 64>`. This is ck_tile's `sequence`.
#[derive(Clone, Copy, Debug, Default)]
pub struct S<
    const A: usize,
    const B: usize = ABSENT,
    const C: usize = ABSENT,
    const D: usize = ABSENT,
>;

/// A type that stands for one to four extents, outermost first.
///
/// [`S`] takes plain numbers and const parameters. Stable Rust allows no computed value there, so
/// for those, implement this trait:
///
/// ```
/// use tilefold::prelude::*;
///
/// struct Halves<const N: usize>;
/// impl<const N: usize> Extents for Halves<N> {
///     const DIMS: &'static [usize] = &[2, N / 2];
/// }
///
/// let mut last = [0, 0];
/// static_ford(Halves::<6>, |index| last = index);
/// assert_eq!(last, [1, 2]);
/// ```
pub trait Extents {
    /// The extents.
    const DIMS: &'static [usize];
}

/// The product of the extents. Bounds rest on it, so no implementation of [`Extents`] can give it.
pub(crate) trait Counted: Extents {
    const COUNT: usize = product(Self::DIMS);
}

impl<E: Extents> Counted for E {}

impl<const A: usize, const B: usize, const C: usize, const D: usize> Extents for S<A, B, C, D> {
    const DIMS: &'static [usize] = match (B, C, D) {
        (ABSENT, ..) => &[A],
        (_, ABSENT, _) => &[A, B],
        (_, _, ABSENT) => &[A, B, C],
        _ => &[A, B, C, D],
    };
}

/// Saturates, so that a size too large for `usize` still fails the check against its limit.
pub(crate) const fn product(dims: &[usize]) -> usize {
    match dims {
        [] => 1,
        [first, rest @ ..] => first.saturating_mul(product(rest)),
    }
}

/// The index of the element at row-major position `flat`. Past the last of `dims` it is zero.
pub(crate) const fn index<const RANK: usize>(dims: &[usize], mut flat: usize) -> [usize; RANK] {
    let (mut index, mut axis) = ([0; RANK], dims.len());
    while flat > 0 {
        axis -= 1;
        (index[axis], flat) = (flat % dims[axis], flat / dims[axis]);
    }
    index
}
