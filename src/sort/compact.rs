//! Stream compaction.

use super::scratch::SortScratch;
use crate::arch;
use crate::distribution::{Axis, Distribution, Reduced};
use crate::element::Value;
use crate::op::Sum;
use crate::scan::Scan;
use crate::tile::Tile;

/// Moves the unmasked elements of each row to its start, in their order, and masks the rest. It also
/// gives how many each row has.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn compact<T: Value, D: Distribution, L: Value, A: Axis>(
    x: &Tile<T, D>,
    scratch: &mut SortScratch<D, L, A>,
) -> (Tile<T, D>, Tile<u32, Reduced<D, A>>) {
    arch::mark();
    let len = SortScratch::<D, L, A>::LEN;
    let (ones, mut counts) = (x.map(|_| 1u32).fill_masked(0), Tile::splat(0));
    let before = Scan::new(Sum).exclusive().run_from(&ones, &mut counts, &mut scratch.counts);
    let to = before.zip(&ones, |before, one| (before, one)).map_at(|(before, one), at| {
        let from_the_end = len.wrapping_add(before).wrapping_sub(at[A::REDUCED] as u32 + 1);
        // Only a block that does not call this together could need the bound.
        (if one == 1 { before } else { from_the_end }).min(len - 1)
    });
    // SAFETY: the unmasked elements fill the row from its start, and the others from its end.
    let moved = unsafe { scratch.exchanged(x, [&to, &SortScratch::<D, L, A>::places()]) };
    let counted = moved.zip(&counts.broadcast(), |x, count| (x, count));
    (counted.mask(|(_, count), at| (at[A::REDUCED] as u32) < count).map(|(x, _)| x), counts)
}
