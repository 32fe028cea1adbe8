//! Radix selection. In a short row the k-th key is found a bit at a time, from the top, by counting those
//! below a guess. A long one takes whole [`digits`].

use super::digits;
use super::key::{Key, Order, with_key};
use crate::arch::{self, back_end};
use crate::distribution::{Axis, Distribution, PerRow, Reduced};
use crate::element::{Element, Number};
use crate::op::Sum;
use crate::reduce::{Reduce2dProblem, Scratch, block_reduce};
use crate::scan::{Scan, ScanScratch};
use crate::tile::Tile;
use crate::tile::turns::{Room, Turns};

type Counts<D, A> = Scratch<Reduce2dProblem<u32, u32, D, A>>;

/// Shared memory for [`kth`] and [`first_k`] of each row of a tile of `D`, or with
/// [`PerColumn`](crate::distribution::PerColumn) of each column. A kernel gets one by declaring it as a
/// parameter. Reusing it needs no care.
pub struct SelectScratch<D: Distribution, A: Axis = PerRow> {
    counts: Counts<D, A>,
    ties: ScanScratch<D, u32, A>,
    bins: Turns,
}

impl<D: Distribution, A: Axis> SelectScratch<D, A> {
    const BINS: Room = Room::new(digits::bytes::<D, A>());

    /// The shared memory that it takes.
    pub const BYTES: usize =
        Counts::<D, A>::BYTES + ScanScratch::<D, u32, A>::BYTES + Self::BINS.bytes();

    /// # Safety
    /// `turns` has `BYTES`.
    #[inline]
    pub(crate) unsafe fn new(turns: Turns) -> Self {
        let rest = turns.after(Counts::<D, A>::BYTES);
        let bins = rest.after(ScanScratch::<D, u32, A>::BYTES);
        // SAFETY: each has its own part of them.
        unsafe { SelectScratch { counts: Scratch::new(turns), ties: ScanScratch::new(rest), bins } }
    }

    /// How many elements of each row are `true`.
    #[inline]
    fn count(&mut self, flags: &Tile<bool, D>) -> Tile<u32, Reduced<D, A>> {
        block_reduce(&flags.map(u32::from), Sum, &mut self.counts)
    }
}

/// For each row: the highest key of `bits` bits that has fewer than `k` below it, and how many it has.
#[inline]
fn threshold<K: Key, D: Distribution, A: Axis>(
    keys: &Tile<K, D>,
    bits: usize,
    k: usize,
    scratch: &mut SelectScratch<D, A>,
) -> Tile<(K, u32), Reduced<D, A>> {
    if const { digits::bytes::<D, A>() > 0 } {
        let (room, k) = (SelectScratch::<D, A>::BINS, k.min(u32::MAX as usize) as u32);
        // SAFETY: the room has those bytes.
        let found = unsafe {
            digits::threshold::<K, D, A>(keys, [bits as u32, k], scratch.bins.claim(room))
        };
        scratch.bins.release(room);
        return found;
    }
    // No guess is above the highest key, so masked elements need no test of their own.
    let (keys, mut found) = (keys.fill_masked(K::ONES), Tile::splat((K::ZERO, 0)));
    for bit in (0..bits as u32).rev() {
        back_end::keep_rolled();
        let guess = found.map(|(key, _)| key | (1u64 << bit).cast());
        let below = scratch.count(&keys.zip(&guess.broadcast(), |key, guess| key < guess));
        let tried = guess.zip(&below, |guess, below| (guess, below));
        found = found.zip(&tried, |old, new| if (new.1 as usize) < k { new } else { old });
    }
    found
}

#[inline]
fn kth_by<K: Key, T: Number, D: Distribution, A: Axis>(
    x: &Tile<T, D>,
    k: usize,
    order: Order,
    scratch: &mut SelectScratch<D, A>,
) -> Tile<T, Reduced<D, A>> {
    let found = threshold(&x.map(|x| order.key::<K, T>(x)), 8 * T::BYTES, k, scratch);
    let counts = scratch.count(&x.map(|_| true)).mask(|count, _| (1..=count as usize).contains(&k));
    found.zip(&counts, |(key, _), _| order.number(key))
}

#[inline]
fn first_k_by<K: Key, T: Number, D: Distribution, A: Axis>(
    x: &Tile<T, D>,
    k: usize,
    order: Order,
    scratch: &mut SelectScratch<D, A>,
) -> Tile<T, D> {
    let keys = x.map(|x| order.key::<K, T>(x));
    let found = threshold(&keys, 8 * T::BYTES, k, scratch);
    let (last, mut taken) = (found.map(|(key, _)| key).broadcast(), found.map(|(_, below)| below));
    let ties = keys.zip(&last, |key, last| u32::from(key == last));
    let ranks = Scan::new(Sum).exclusive().run_from(&ties, &mut taken, &mut scratch.ties);
    let sides = keys.zip(&last, |key, last| (key < last, key == last));
    let stays =
        sides.zip(&ranks, |(is_before, ties), rank| is_before | (ties & ((rank as usize) < k)));
    x.zip(&stays.mask(|stays, _| stays), |x, _| x)
}

/// The element of each row that [`sort`](super::sort) would put in place `k`, counted from one. It is
/// masked if the row has no such place. A zero comes back as +0.
///
/// `k` is the same in all threads of the block, and makes no difference to the cost.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn kth<T: Number, D: Distribution, A: Axis>(
    x: &Tile<T, D>,
    k: usize,
    order: Order,
    scratch: &mut SelectScratch<D, A>,
) -> Tile<T, Reduced<D, A>> {
    arch::mark();
    with_key!(T, kth_by::<T, D, A>(x, k, order, scratch))
}

/// Masks all but the `k` elements of each row that [`sort`](super::sort) would put first: with
/// [`Order::Descending`], the top `k`. They stay where they are, and [`compact`](super::compact) gathers
/// them.
///
/// `k` is as for [`kth`]. For a constant `k` of up to 8 or so, [`top_k`](crate::reduce::top_k) is faster.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn first_k<T: Number, D: Distribution, A: Axis>(
    x: &Tile<T, D>,
    k: usize,
    order: Order,
    scratch: &mut SelectScratch<D, A>,
) -> Tile<T, D> {
    arch::mark();
    with_key!(T, first_k_by::<T, D, A>(x, k, order, scratch))
}
