//! Sorts a tile's rows. Only keys move, each with its source, so a value moves once, at the end.

use super::entry::{Entry, with_entry};
use super::key::Order;
use super::runs::sort_rows;
use super::scratch::{RunLength, SortScratch};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::distribution::{Axis, Distribution, Of};
use crate::element::{Number, Value};
use crate::tile::Tile;

/// For each place of the sorted rows, the place that its element comes from, or one past the row.
///
/// Its callers move `x` through the scratch too, which does not compile unless the entries fit.
#[inline]
fn sources<E: Entry, T: Number, D: Distribution, L: Value, A: Axis>(
    x: &Tile<T, D>,
    order: Order,
    scratch: &mut SortScratch<D, L, A>,
) -> Tile<u32, D> {
    let (len, rows, runs) = const { RunLength::<D, A>::SIZES };
    let (pitch, thread) = (runs * RunLength::<D, A>::RUN, back_end::thread_id());
    let first: Pointer<E> = scratch.claim();
    let row = |number: u32| first.add((number * pitch) as usize);
    let slots =
        Tile::<_, D>::from_fn(|at| Some(row(at[1 - A::REDUCED] as u32).add(at[A::REDUCED])));
    let entries = x.map_at(|x, at| E::new(order.wide_key(x), at[A::REDUCED] as u32));
    // SAFETY: the scratch has room for every row with its padding, and each run goes to one thread.
    let sorted = unsafe {
        if Of::<D>::MAPS.copy.apply(thread) == 0 {
            entries.fill_masked(E::LAST).zip(&slots, |entry, slot| slot.write(entry));
        }
        let (padding, mut next) = (pitch - len, thread);
        while next < rows * padding {
            row(next / padding).add((len + next % padding) as usize).write(E::LAST);
            next += D::THREADS as u32;
        }
        arch::synchronize();
        let at_once = D::THREADS as u32 / runs;
        for done in (0..rows.div_ceil(at_once)).map(|batch| batch * at_once) {
            let has_run = thread / runs < at_once.min(rows - done);
            let own = has_run.then_some((row(done + thread / runs), thread % runs));
            sort_rows::<E, RunLength<D, A>>(own, runs);
        }
        slots.map(|slot| slot.read().source())
    };
    scratch.release();
    sorted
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
    let sources = with_entry!(T, u32, sources::<T, D, _, A>(x, order, scratch));
    scratch.gathered(x, &sources)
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
    let sources = with_entry!(T, u32, sources::<T, D, _, A>(&keys, order, scratch));
    (scratch.gathered(&keys, &sources), scratch.gathered(values, &sources))
}
