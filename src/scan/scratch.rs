//! Shared memory for the totals of a scan's chunks.

use super::plan::Plans;
use crate::distribution::{Axis, Distribution, PerRow};
use crate::element::Value;
use crate::tile::turns::{Room, Turns};
use core::marker::PhantomData;

/// Where the warps exchange accumulators of type `Acc`, to scan each row of a tile of `D`, or with
/// [`PerColumn`](crate::distribution::PerColumn) each column. A kernel gets one by declaring it as a
/// parameter. Reusing it needs no care.
pub struct ScanScratch<D: Distribution, Acc, A: Axis = PerRow> {
    pub(super) turns: Turns,
    types: PhantomData<(D, Acc, A)>,
}

impl<D: Distribution, Acc: Value, A: Axis> ScanScratch<D, Acc, A> {
    pub(super) const ROOM: Room = Room::new(match D::ERROR {
        Some(_) => 0,
        None => Plans::<D, A>::PLAN.slots() * Acc::BYTES,
    });

    /// The shared memory that it takes: none when shuffles alone can scan a row.
    pub const BYTES: usize = Self::ROOM.bytes();

    /// # Safety
    /// `turns` has `BYTES`.
    #[inline]
    pub(crate) unsafe fn new(turns: Turns) -> Self {
        ScanScratch { turns, types: PhantomData }
    }
}
