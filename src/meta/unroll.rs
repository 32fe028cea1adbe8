//! Loops that are unrolled before LLVM sees them.
//!
//! LLVM leaves a long `for` rolled, and an array that a rolled loop indexes lives in local memory.

use super::extents::{Counted, Extents, index, product};
use super::message::refuse;
use core::marker::PhantomData;
use paste::paste;
use seq_macro::seq;

/// The longest static loop, and so the most elements of a tile that one thread holds.
pub(crate) const MAX_UNROLL: usize = 256;

/// One constant for each loop, so that rustc reports it once, and for the user's own call.
pub(super) struct Limit<E>(PhantomData<E>);

impl<E: Extents> Limit<E> {
    pub const CHECKED: () = refuse(if E::COUNT > MAX_UNROLL {
        Some("a static loop has at most 256 steps")
    } else {
        None
    });
}

/// A count is the sum of its binary digits, so nine flat runs cover every count with no dead arm.
macro_rules! runs {
    ($($len:literal)*) => { paste! {
        $(
            #[inline]
            fn [<run_ $len>]<E: Extents>(body: &mut impl FnMut(usize)) {
                let first = const { E::COUNT & !(2 * $len - 1) };
                seq!(I in 0..$len { body(first | I); });
            }
        )*

        /// Calls `body` with `0..E::COUNT`, in one flat expansion.
        #[inline]
        pub(crate) fn unroll<E: Extents>(mut body: impl FnMut(usize)) {
            let () = Limit::<E>::CHECKED;
            $(if const { E::COUNT & $len != 0 } { [<run_ $len>]::<E>(&mut body) })*
        }
    }};
}

runs!(256 128 64 32 16 8 4 2 1);

struct Steps<const START: usize, const END: usize, const STEP: usize>;

impl<const START: usize, const END: usize, const STEP: usize> Extents for Steps<START, END, STEP> {
    const DIMS: &'static [usize] = &[{
        assert!(STEP > 0, "the step of `static_for` is zero");
        END.saturating_sub(START).div_ceil(STEP)
    }];
}

/// Calls `body` with `START`, `START + STEP` and so on below `END`, fully unrolled.
///
/// Each index folds to a constant, so arrays that it indexes stay in registers. More than 256 steps
/// is a compile error.
///
/// ```
/// let mut seen = Vec::new();
/// tilefold::prelude::static_for::<1, 8, 3>(|i| seen.push(i));
/// assert_eq!(seen, [1, 4, 7]);
/// ```
#[inline]
pub fn static_for<const START: usize, const END: usize, const STEP: usize>(
    mut body: impl FnMut(usize),
) {
    let () = Limit::<Steps<START, END, STEP>>::CHECKED;
    unroll::<Steps<START, END, STEP>>(|i| body(START + i * STEP));
}

/// Calls `body` with every index of one to four extents, in row-major order, fully unrolled.
///
/// It is one flat loop with one closure, however many extents there are. More than 256 steps in
/// all is a compile error.
///
/// ```
/// use tilefold::prelude::*;
///
/// let mut seen = Vec::new();
/// static_ford(S::<2, 2>, |[i, j]| seen.push(10 * i + j));
/// assert_eq!(seen, [0, 1, 10, 11]);
/// ```
#[inline]
pub fn static_ford<E: Extents, const RANK: usize>(
    _extents: E,
    mut body: impl FnMut([usize; RANK]),
) {
    const {
        assert!(RANK >= 1 && RANK <= 4, "`static_ford` takes one to four extents");
        assert!(RANK == E::DIMS.len(), "the closure of `static_ford` takes one index per extent");
    };
    let () = Limit::<E>::CHECKED;
    unroll::<E>(|flat| body(const { &indices(E::DIMS) }[flat]));
}

/// Every index of `dims`, in row-major order. From a table, an index costs the loop no code at all.
const fn indices<const RANK: usize>(dims: &[usize]) -> [[usize; RANK]; MAX_UNROLL] {
    let (mut table, mut flat) = ([[0; RANK]; MAX_UNROLL], 0);
    while flat < MAX_UNROLL && flat < product(dims) && RANK == dims.len() {
        table[flat] = index(dims, flat);
        flat += 1;
    }
    table
}
