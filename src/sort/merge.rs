//! A merge sort in which elements stay in their registers, and only their places change.
//!
//! Each round merges neighbouring sorted stretches. All keys are written to their present places, and
//! each finds by bisection how many of the other stretch go before it. So the work is the same for any
//! layout and any length, and a value moves only once, at the end.

use super::key::{Key, Order, with_key};
use super::places::{Places, SortScratch};
use crate::arch;
use crate::distribution::{Axis, Distribution};
use crate::element::{Number, Value};
use crate::meta::{Extents, unroll};
use crate::tile::Tile;
use core::marker::PhantomData;

struct Rounds<D, A>(PhantomData<(D, A)>);

impl<D: Distribution, A: Axis> Extents for Rounds<D, A> {
    const DIMS: &'static [usize] =
        &[D::ENCODING.extents()[A::REDUCED].next_power_of_two().ilog2() as usize];
}

/// The places once each two stretches of `1 << round` have been merged. They count bytes, so that a
/// step of the bisection needs no arithmetic for its address.
///
/// # Safety
/// `places` are inside their rows. So are those that it gives. The scratch has room for the keys.
#[inline]
unsafe fn merged<K: Key, D: Distribution, L: Value, A: Axis>(
    keys: &Tile<K, D>,
    places: &Tile<u32, D>,
    round: usize,
    scratch: &mut SortScratch<D, L, A>,
) -> Tile<u32, D> {
    let size = K::BYTES as u32;
    let (width, len) = (size << round, size * SortScratch::<D, L, A>::LEN);
    // SAFETY: the caller's promise.
    let rows = unsafe { scratch.publish(keys, places) };
    rows.zip(&keys.zip(places, |key, place| (key, place)), |row, (key, place)| {
        let (is_left, other) = (place & width == 0, (place ^ width) & !(width - 1));
        // Of equal keys, those on the left go first.
        let (bound, mut at) = (if is_left { key } else { key.plus(K::ONE) }, other);
        let mut advance = |step: u32| {
            let exists = len.is_multiple_of(2 * width) || at + step <= len;
            let probe = row.add_bytes(at).add_bytes(step - size);
            // SAFETY: it is inside the row.
            let goes_before = exists && unsafe { probe.read() } < bound;
            at = if goes_before { at + step } else { at };
        };
        unroll::<Rounds<D, A>>(|halving| {
            if halving < round {
                advance(width >> (halving + 1));
            }
        });
        advance(size);
        let has_wrapped = !is_left & (key == K::ONES);
        if has_wrapped { place } else { (place & !width) + (at - other) }
    })
}

/// Its callers move `x` through the scratch too, which does not compile unless the keys fit.
#[inline]
fn sorted_places<K: Key, T: Number, D: Distribution, L: Value, A: Axis>(
    x: &Tile<T, D>,
    order: Order,
    scratch: &mut SortScratch<D, L, A>,
) -> Places<D, A> {
    // Masked elements start at the end with the highest key, where a stable sort leaves them.
    let (keys, mut places) = (x.map(|x| order.key(x)).fill_masked(K::ONES), scratch.compacted(x));
    let mut in_bytes = places.of_each.map(|place| place * K::BYTES as u32);
    unroll::<Rounds<D, A>>(|round| {
        // SAFETY: `compacted` and `merged` keep the places inside their rows.
        in_bytes = unsafe { merged(&keys, &in_bytes, round, scratch) };
    });
    places.of_each = in_bytes.map(|bytes| bytes / K::BYTES as u32);
    places
}

/// Sorts each row. Its masked elements end up at its end.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn sort<T: Number, D: Distribution, A: Axis>(
    x: &Tile<T, D>,
    order: Order,
    scratch: &mut SortScratch<D, impl Value, A>,
) -> Tile<T, D> {
    arch::mark();
    let places = with_key!(T, sorted_places::<T, D, _, A>(x, order, scratch));
    scratch.moved(x, &places)
}

/// [`sort`] of the `keys`, each of which takes its value along. A pair is masked if either part is.
#[inline]
#[cfg_attr(not(tilefold_device), track_caller)]
pub fn sort_pairs<T: Number, V: Value, D: Distribution, A: Axis>(
    keys: &Tile<T, D>,
    values: &Tile<V, D>,
    order: Order,
    scratch: &mut SortScratch<D, impl Value, A>,
) -> (Tile<T, D>, Tile<V, D>) {
    arch::mark();
    let keys = keys.zip(values, |key, _| key);
    let places = with_key!(T, sorted_places::<T, D, _, A>(&keys, order, scratch));
    (scratch.moved(&keys, &places), scratch.moved(values, &places))
}
