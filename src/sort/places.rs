//! Moves a tile's elements to other places in their rows, through shared memory.

use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::distribution::{Axis, Distribution, Of, PerRow, Reduced};
use crate::element::Value;
use crate::op::Sum;
use crate::scan::{Scan, ScanScratch};
use crate::tile::Tile;
use crate::tile::turns::{Room, Turns};
use core::marker::PhantomData;

/// Shared memory to sort or compact each row of a tile of `D`, or with
/// [`PerColumn`](crate::distribution::PerColumn) each column. A kernel gets one by declaring it as a
/// parameter. Reusing it needs no care.
///
/// It serves keys and values of up to 4 bytes, or of the size of `Largest`. It holds the tile twice.
pub struct SortScratch<D: Distribution, Largest = u32, A: Axis = PerRow> {
    counts: ScanScratch<D, u32, A>,
    turns: Turns,
    largest: PhantomData<Largest>,
}

/// Where each element of a tile goes, along its row.
pub(super) struct Places<D: Distribution, A: Axis> {
    /// No place is masked, and each occurs once in a row.
    pub of_each: Tile<u32, D>,
    /// The elements of each row that were not masked. They have the first places.
    pub counts: Tile<u32, Reduced<D, A>>,
}

impl<D: Distribution, Largest: Value, A: Axis> SortScratch<D, Largest, A> {
    const EACH: usize = if Largest::BYTES > 4 { Largest::BYTES } else { 4 };
    const ROOM: Room = Room::doubled(match D::ERROR {
        Some(_) => 0,
        None => D::ROWS * D::COLS * Self::EACH,
    });
    pub(super) const LEN: u32 = D::ENCODING.extents()[A::REDUCED] as u32;

    /// The shared memory that it takes.
    pub const BYTES: usize = ScanScratch::<D, u32, A>::BYTES + Self::ROOM.bytes();

    /// # Safety
    /// `turns` has `BYTES`.
    #[inline]
    pub(crate) unsafe fn new(turns: Turns) -> Self {
        let (rest, largest) = (turns.after(ScanScratch::<D, u32, A>::BYTES), PhantomData);
        // SAFETY: those bytes come first.
        SortScratch { counts: unsafe { ScanScratch::new(turns) }, turns: rest, largest }
    }

    /// The places that put the unmasked elements of `x` first, in their order.
    #[inline]
    pub(super) fn compacted<T: Copy>(&mut self, x: &Tile<T, D>) -> Places<D, A> {
        let (ones, mut counts) = (x.map(|_| 1u32).fill_masked(0), Tile::splat(0));
        let before = Scan::new(Sum).exclusive().run_from(&ones, &mut counts, &mut self.counts);
        let of_each = before.zip(&ones, |before, one| (before, one)).map_at(|(before, one), at| {
            let from_the_end =
                Self::LEN.wrapping_add(before).wrapping_sub(at[A::REDUCED] as u32 + 1);
            // Only a block that does not call this together could need the bound.
            (if one == 1 { before } else { from_the_end }).min(Self::LEN - 1)
        });
        Places { of_each, counts }
    }

    /// Writes each element of `x` to its place, and gives each the start of its row there.
    ///
    /// # Safety
    /// The places, in bytes, are those of elements of a row, and a `T` has no more than `EACH` bytes.
    #[inline]
    pub(super) unsafe fn publish<T: Value>(
        &mut self,
        x: &Tile<T, D>,
        places: &Tile<u32, D>,
    ) -> Tile<Pointer<T>, D> {
        let first: Pointer<T> = self.turns.claim(Self::ROOM);
        let rows = Tile::from_fn(|at| Some(first.add(at[1 - A::REDUCED] * Self::LEN as usize)));
        if Of::<D>::MAPS.copy.apply(back_end::thread_id()) == 0 {
            let targets = rows.zip(places, |row, place| row.add_bytes(place));
            // SAFETY: the caller's promise, and there is room for the whole tile.
            x.zip(&targets, |x, target| unsafe { target.write(x) });
        }
        arch::synchronize();
        rows
    }

    /// The tile with each element of `x` in its place. Masked elements have none, and leave a zero.
    #[inline]
    pub(super) fn moved<T: Value>(&mut self, x: &Tile<T, D>, places: &Places<D, A>) -> Tile<T, D> {
        const {
            assert!(
                T::BYTES <= Self::EACH,
                "this scratch is for smaller elements: name the largest type, as in `SortScratch<Shape, f64>`"
            );
        }
        // SAFETY: both the places and the positions are inside their rows.
        let moved = unsafe {
            let in_bytes = places.of_each.map(|place| place * T::BYTES as u32);
            let rows = self.publish(&x.fill_masked(T::ZEROED), &in_bytes);
            rows.map_at(|row, at| row.add(at[A::REDUCED]).read())
        };
        let counted = moved.zip(&places.counts.broadcast(), |x, count| (x, count));
        counted.mask(|(_, count), at| (at[A::REDUCED] as u32) < count).map(|(x, _)| x)
    }
}

/// Moves the unmasked elements of each row to its start, in their order, and masks the rest. It also
/// gives how many each row has.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn compact<T: Value, D: Distribution, A: Axis>(
    x: &Tile<T, D>,
    scratch: &mut SortScratch<D, impl Value, A>,
) -> (Tile<T, D>, Tile<u32, Reduced<D, A>>) {
    arch::mark();
    let places = scratch.compacted(x);
    (scratch.moved(x, &places), places.counts)
}
