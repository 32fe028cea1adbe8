//! Which thread owns which element of a tile.
//!
//! Take a 2 x 8 tile on four threads that hold four elements each:
//!
//! | | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 |
//! |---|---|---|---|---|---|---|---|---|
//! | **0** | t0 | t0 | t1 | t1 | t0 | t0 | t1 | t1 |
//! | **1** | t2 | t2 | t3 | t3 | t2 | t2 | t3 | t3 |
//!
//! Write a column as three binary digits. The first picks a register, the second a lane and the
//! third a register again. The row picks a warp. An [`Encoding`] says just that, and a
//! [`Distribution`] is a type that carries one. [`Blocked`] chooses one for a tile and a number of
//! threads, and [`Reduce2dShape`] spells the usual ones by their sizes.

mod blocked;
pub(crate) mod encoding;
mod fragments;
pub(crate) mod radix;
mod reduced;
mod shape;
#[cfg(not(tilefold_device))]
mod table;
mod threads;

pub use blocked::Blocked;
pub use encoding::{Encoding, Factor};
pub(crate) use encoding::{Maps, Role};
pub use fragments::{Mfma32x32, Mma16x8};
pub use reduced::{Axis, PerColumn, PerRow, Reduced};
pub use shape::{Reduce2dFactors, Reduce2dShape};
#[cfg(not(tilefold_device))]
pub use table::Table;
pub use threads::{ThreadAxes, X, Y, Z, thread_coordinates};

use crate::meta::Extents;
use core::marker::PhantomData;
use generic_array::ArrayLength;
use typenum::Unsigned;

/// A type that carries an [`Encoding`].
///
/// Only the lengths of a thread's buffer are types; all else is computed from the constant.
/// [`distribution!`](crate::distribution!) writes an implementation for you.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a distribution",
    note = "write `Reduce2dShape<S<_, _>, S<_, _>, S<_, _>, S<_, _>>`, or use `distribution!`"
)]
pub trait Distribution: 'static {
    /// How many rows each thread holds, as a [`Len`](crate::meta::Len).
    type Rows: ArrayLength;
    /// How many columns each thread holds, as a [`Len`](crate::meta::Len).
    type Cols: ArrayLength;

    /// Who owns what.
    const ENCODING: Encoding;

    /// Threads in the block.
    const THREADS: usize = Self::ENCODING.threads();
    /// Rows of the whole tile.
    const ROWS: usize = Self::ENCODING.extents()[0];
    /// Columns of the whole tile.
    const COLS: usize = Self::ENCODING.extents()[1];

    /// What is wrong with it, if anything. Using a wrong distribution is a compile error.
    const ERROR: Option<&'static str> = error::<Self>();
}

const fn error<D: Distribution + ?Sized>() -> Option<&'static str> {
    if D::ENCODING.error().is_some() {
        return D::ENCODING.error();
    }
    let ([held_rows, held_cols], [rows, cols]) = (D::ENCODING.per_thread(), D::ENCODING.extents());
    if held_rows != D::Rows::USIZE || held_cols != D::Cols::USIZE {
        Some("`Rows` and `Cols` of this distribution differ from its encoding's registers")
    } else if D::THREADS != D::ENCODING.threads() || D::ROWS != rows || D::COLS != cols {
        Some("`THREADS`, `ROWS` and `COLS` follow from a distribution's encoding: leave them out")
    } else {
        None
    }
}

/// Stops the build unless `D` is right. Bounds rest on that, so it does not take `ERROR`'s word for it.
pub(crate) const fn check<D: Distribution>() {
    crate::meta::refuse(D::ERROR);
    crate::meta::refuse(error::<D>());
}

/// Declares a [`Distribution`](crate::distribution::Distribution) from an
/// [`Encoding`](crate::distribution::Encoding).
///
/// ```
/// use tilefold::distribution::{Distribution, Encoding, Factor::*};
///
/// tilefold::distribution! {
///     /// 2 x 8 on four threads.
///     pub Small = Encoding::new(&[2], &[2, 2, 2])
///         .warps(&[Row(0)])
///         .lanes(&[Col(1)])
///         .registers(&[Col(0), Col(2)]);
/// }
///
/// assert_eq!(Small::ENCODING.element(3, 2), [1, 6]);
/// ```
#[macro_export]
macro_rules! distribution {
    ($($(#[$meta:meta])* $vis:vis $name:ident = $encoding:expr;)+) => {$(
        $(#[$meta])*
        $vis struct $name;

        impl $crate::distribution::Distribution for $name {
            type Rows = $crate::meta::Len<{ $crate::__private::buffer_len(&$encoding, 0) }>;
            type Cols = $crate::meta::Len<{ $crate::__private::buffer_len(&$encoding, 1) }>;
            const ENCODING: $crate::distribution::Encoding = $encoding;
        }

        const _: () = $crate::__private::refuse(<$name as $crate::distribution::Distribution>::ERROR);
    )+};
}

/// Constants derived from the distribution `D`. As [`Extents`], it is the shape of a thread's buffer.
pub(crate) struct Of<D>(PhantomData<D>);

impl<D: Distribution> Of<D> {
    const CHECKED: () = check::<D>();

    pub const MAPS: &'static Maps = &{
        let () = Self::CHECKED;
        D::ENCODING.maps()
    };
}

impl<D: Distribution> Extents for Of<D> {
    const DIMS: &'static [usize] = &{
        let () = Self::CHECKED;
        [D::Rows::USIZE, D::Cols::USIZE]
    };
}
