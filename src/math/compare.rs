//! Comparisons of tiles, and choices between them.

use crate::distribution::Distribution;
use crate::element::Element;
use crate::tile::operand::{Joint, Meets, TileOrScalar, pairwise};
use crate::tile::{Condition, Tile};

macro_rules! comparisons {
    ($($name:ident $operator:tt)*) => {$(
        #[doc = concat!("`a ", stringify!($operator), " b` at each position.")]
        /// Its operands [broadcast](Tile#arithmetic), and what either masks is masked.
        #[inline]
        #[cfg_attr(not(tilefold_device), track_caller)]
        pub fn $name<T: Element, A: TileOrScalar<T, Over: Meets<B::Over>>, B: TileOrScalar<T>>(
            a: A,
            b: B,
        ) -> Tile<Condition, Joint<A::Over, B::Over>> {
            pairwise(a, b, |a: T, b| Condition::from(a $operator b))
        }
    )*};
}

comparisons!(lt < le <= gt > ge >= eq == ne !=);

/// `yes` where `condition` holds, and `no` elsewhere. All three [broadcast](Tile#arithmetic).
///
/// The condition is a comparison's result, a tile of `bool`, or one `bool`. A result is masked where
/// the condition is, or the element that it chooses.
#[inline]
pub fn select<T: Copy, B: Copy + Into<bool>, C, Yes, No, D: Distribution>(
    condition: C,
    yes: Yes,
    no: No,
) -> Tile<T, D>
where
    Yes: TileOrScalar<T>,
    No: TileOrScalar<T>,
    C: TileOrScalar<B, Over: Meets<Yes::Over, Joint: Meets<No::Over, Joint = D>>>,
{
    let (condition, yes, no) = (condition.spread::<D>(), yes.spread::<D>(), no.spread::<D>());
    Tile::build(|cell| {
        let (yes, no) = (yes.cell(cell), no.cell(cell));
        if condition.cell(cell)?.into() { yes } else { no }
    })
}
