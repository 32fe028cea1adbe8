//! The shared memory through which a tile's elements move to other places in their rows.

use super::entry::entry_bytes;
use super::runs::LONGEST_RUN;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::distribution::{Axis, Distribution, Of, PerRow};
use crate::element::Value;
use crate::meta::{Extents, refuse};
use crate::scan::ScanScratch;
use crate::tile::Tile;
use crate::tile::turns::{Room, Turns};
use core::marker::PhantomData;

const TOO_LARGE: &str =
    "this scratch is for smaller elements: name the largest type, as in `SortScratch<Shape, f64>`";

/// How a sort cuts the rows of `D` into [runs](super::runs).
pub(super) struct RunLength<D, A>(PhantomData<(D, A)>);

impl<D: Distribution, A: Axis> RunLength<D, A> {
    const LEN: usize = if D::ERROR.is_some() { 1 } else { D::ENCODING.extents()[A::REDUCED] };

    /// A round costs a thread one search, so long runs pay even if they leave threads idle.
    pub const RUN: u32 = {
        let wanted = Self::LEN.div_ceil(17);
        let run = Self::LEN.div_ceil(if wanted < D::THREADS { wanted } else { D::THREADS });
        (if run < LONGEST_RUN { run | 1 } else { LONGEST_RUN }) as u32
    };

    /// The elements of a row, the rows, and the runs of a row.
    pub const SIZES: (u32, u32, u32) = (
        Self::LEN as u32,
        (D::ROWS * D::COLS / Self::LEN) as u32,
        (Self::LEN as u32).div_ceil(Self::RUN),
    );
}

impl<D: Distribution, A: Axis> Extents for RunLength<D, A> {
    const DIMS: &'static [usize] = &[Self::RUN as usize];
}

/// Shared memory to sort or compact each row of a tile of `D`, or with
/// [`PerColumn`](crate::distribution::PerColumn) each column. A kernel gets one by declaring it as a
/// parameter. Reusing it needs no care.
///
/// It serves keys and values of up to 4 bytes, with about 8 bytes for each element, or those of the size
/// of `Largest`.
pub struct SortScratch<D: Distribution, Largest = u32, A: Axis = PerRow> {
    pub(super) counts: ScanScratch<D, u32, A>,
    turns: Turns,
    largest: PhantomData<Largest>,
}

impl<D: Distribution, Largest: Value, A: Axis> SortScratch<D, Largest, A> {
    const EACH: usize = if Largest::BYTES > 4 { Largest::BYTES } else { 4 };
    const ROOM: Room = Room::new(if D::ERROR.is_some() {
        0
    } else {
        let ((_, rows, runs), run) = (RunLength::<D, A>::SIZES, RunLength::<D, A>::RUN);
        let entries = (rows * runs * run) as usize * entry_bytes(Self::EACH);
        let values = D::ROWS * D::COLS * Self::EACH;
        if entries > values { entries } else { values }
    });
    pub(super) const LEN: u32 = RunLength::<D, A>::LEN as u32;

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

    #[inline]
    pub(super) fn claim<T: Value>(&mut self) -> Pointer<T> {
        self.turns.claim(Self::ROOM)
    }

    #[inline]
    pub(super) fn release(&self) {
        self.turns.release(Self::ROOM);
    }

    /// Writes each element of `x` to the place `to` of its row, and reads the place `from`.
    ///
    /// # Safety
    /// All places are inside their rows, and `to` has each once.
    #[inline]
    pub(super) unsafe fn exchanged<T: Value>(
        &mut self,
        x: &Tile<T, D>,
        [to, from]: [&Tile<u32, D>; 2],
    ) -> Tile<T, D> {
        const { refuse(if T::BYTES <= Self::EACH { None } else { Some(TOO_LARGE) }) }
        let first: Pointer<T> = self.claim();
        let slot = |place: u32, at: [usize; 2]| {
            first.add((at[1 - A::REDUCED] as u32 * Self::LEN + place) as usize)
        };
        // SAFETY: the caller's promise, and there is room for the whole tile.
        let moved = unsafe {
            if Of::<D>::MAPS.copy.apply(back_end::thread_id()) == 0 {
                x.fill_masked(T::ZEROED).zip(&to.map_at(slot), |x, slot| slot.write(x));
            }
            arch::synchronize();
            // A read that is masked afterwards needs no branch.
            from.fill_masked(0).map_at(|place, at| slot(place, at).read())
        };
        self.release();
        moved.zip(from, |x, _| x)
    }

    /// Each element's own place.
    #[inline]
    pub(super) fn places() -> Tile<u32, D> {
        Tile::from_fn(|at| Some(at[A::REDUCED] as u32))
    }

    /// The elements of `x` at the `sources`. It masks those that are not inside the row.
    #[inline]
    pub(super) fn gathered<T: Value>(
        &mut self,
        x: &Tile<T, D>,
        sources: &Tile<u32, D>,
    ) -> Tile<T, D> {
        let sources = sources.mask(|source, _| source < Self::LEN);
        // SAFETY: both are inside their rows.
        unsafe { self.exchanged(x, [&Self::places(), &sources]) }
    }
}
