//! The form of `static_ford` that hands each index over as a type.

use super::extents::{Counted, Extents, index};
use super::unroll::Limit;
use crate::sealed::Sealed;
use core::marker::PhantomData;

/// One index of a [`static_visit`], as constants.
pub trait StaticIndex: Sealed {
    /// The position in row-major order.
    const FLAT: usize;
    /// The coordinate along each extent. Those past the last extent are zero.
    const INDEX: [usize; 4];
}

/// The body of a [`static_visit`]. It is a trait because a closure cannot be generic.
pub trait Visitor {
    /// Called once for each index.
    fn visit<I: StaticIndex>(&mut self);
}

struct At<E, const I: usize>(PhantomData<E>);

impl<E, const I: usize> Sealed for At<E, I> {}

impl<E: Extents, const I: usize> StaticIndex for At<E, I> {
    // Arms past the end never run, but rustc still evaluates their consts.
    const FLAT: usize = if I < E::COUNT { I } else { 0 };
    const INDEX: [usize; 4] = index(E::DIMS, Self::FLAT);
}

/// [`static_ford`](super::static_ford) for a body that needs its indices in const context.
///
/// ```
/// use tilefold::meta::{S, StaticIndex, Visitor, static_visit};
///
/// struct Diagonal(u32);
/// impl Visitor for Diagonal {
///     fn visit<I: StaticIndex>(&mut self) {
///         self.0 |= const { ((I::INDEX[0] == I::INDEX[1]) as u32) << I::FLAT };
///     }
/// }
///
/// let mut bits = Diagonal(0);
/// static_visit(S::<3, 3>, &mut bits);
/// assert_eq!(bits.0, 0b100_010_001);
/// ```
#[inline]
pub fn static_visit<E: Extents>(_extents: E, visitor: &mut impl Visitor) {
    const { assert!(E::DIMS.len() <= 4, "`static_visit` takes one to four extents") };
    let () = Limit::<E>::CHECKED;
    seq_macro::seq!(I in 0..256 {
        if const { I < E::COUNT } {
            visitor.visit::<At<E, I>>();
        }
    });
}
