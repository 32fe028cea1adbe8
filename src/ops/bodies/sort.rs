//! Sorts along one axis: blocks sort stretches of a line, and further launches merge those in pairs.
//!
//! Between launches a line is held as [entries](Entry). If only the first `keep` elements are wanted,
//! every stretch is cut to that many.

use super::group::{self, Divisor, Group, UNIT};
use super::lines::{INPUT, Lines, OUTPUT};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::Number;
use crate::meta::{Extents, S, unroll};
use crate::op::{ReduceOp, Sum, is_nan};
use crate::sort::Order;
use crate::sort::entry::{Entry, entry_bytes, with_entry};
use crate::sort::runs::{Run, sort_rows};
use crate::tile::{Shared, View, ViewMut};
use core::marker::PhantomData;

/// The block size.
pub const SORT_THREADS: usize = 128;

/// The elements of a thread, and of a block.
pub const RUN: usize = 17;
pub const STRETCH: usize = SORT_THREADS * RUN;

/// The words for a block's entries, and for the two ends of its share of a merge.
pub struct Entries<T>(PhantomData<T>);

impl<T: Number> Extents for Entries<T> {
    const DIMS: &'static [usize] = &[STRETCH * entry_bytes(T::BYTES) / 4 + 2];
}

crate::value! {
    /// How a launch covers its lines.
    pub struct SortPlan {
        pub lines: Lines,
        /// The stretches of a line after this launch.
        pub stretches: Divisor,
        /// In the first launch, the runs of a stretch. In a merge, its blocks.
        pub parts: Divisor,
        /// The elements of a line, in the input and in the output.
        pub lens: [Divisor; 2],
        /// Whether on both sides each line follows the last, and each element too.
        pub is_dense: bool,
        /// What a stretch keeps, before and after this launch. That is also the distance between two.
        pub kept: [u32; 2],
        /// The entries of a line, before and after.
        pub stored: [u32; 2],
        pub descending: bool,
    }
}

impl SortPlan {
    #[inline]
    fn order(&self) -> Order {
        if self.descending { Order::Descending } else { Order::Ascending }
    }
}

/// A kernel's views. Values and indices have the same strides.
pub struct Sorted<T> {
    pub x: View<T>,
    /// The entries that the last launch has left, and those for the next.
    pub from: View<u8>,
    pub to: ViewMut<u8>,
    pub values: ViewMut<T>,
    pub indices: ViewMut<i64>,
}

#[inline]
fn cast<T, E: Entry>(pointer: Pointer<T>) -> Pointer<E> {
    Pointer::new(pointer.space, pointer.address)
}

/// Calls `body` with each of a block's slots below `count`. Neighbouring threads take neighbours.
#[inline]
fn for_each_slot(count: u32, mut body: impl FnMut(u32)) {
    let mut slot = back_end::thread_id();
    while slot < count {
        back_end::keep_rolled();
        body(slot);
        slot += SORT_THREADS as u32;
    }
}

/// Writes the element of `entry` to the outputs of a line, at `offset`.
///
/// # Safety
/// The line has that offset and that source.
#[inline]
unsafe fn finish<T: Number>(
    views: &Sorted<T>,
    plan: &SortPlan,
    (line, offset): (u32, usize),
    entry: impl Entry,
) {
    let (mut value, source) = (plan.order().number::<u64, T>(entry.key()), entry.source());
    // SAFETY: the caller's promise.
    unsafe {
        // A key has neither a zero's sign nor a NaN's bits.
        if T::INTEGER.is_none() && ((value == T::ZERO) | is_nan(value)) {
            value = views.x.parts().0.add(plan.lines.offset(INPUT, line, source as usize)).read();
        }
        views.values.parts().0.add(offset).write(value);
        views.indices.parts().0.add(offset).write(source.into());
    }
}

/// Writes `count` sorted `entries` of one stretch, from `first` on: as outputs if it is the line's
/// only one, and else for the next launch. Their sources are short by `start`.
///
/// # Safety
/// The stretch keeps those places.
#[inline]
unsafe fn put<Wide: Entry, T: Number, E: Entry>(
    views: &Sorted<T>,
    plan: &SortPlan,
    [line, stretch, first, start]: [u32; 4],
    (entries, count): (Pointer<E>, u32),
) {
    let before = line as usize * plan.stored[1] as usize;
    let to = cast::<_, Wide>(views.to.parts().0).add(before);
    // SAFETY: the caller's promise.
    unsafe {
        if plan.stretches.divisor == 1 {
            return for_each_slot(count, |slot| {
                let offset = plan.lines.offset(OUTPUT, line, (first + slot) as usize);
                finish(views, plan, (line, offset), entries.add(slot as usize).read());
            });
        }
        let to = to.add((stretch * plan.kept[1] + first) as usize);
        for_each_slot(count, |slot| {
            let entry = entries.add(slot as usize).read();
            to.add(slot as usize).write(Wide::new(entry.key(), start + entry.source()));
        });
    }
}

/// Fills a block's slots with what `get` gives for each. All loads come before the first use of one.
///
/// # Safety
/// `slots` has a [`STRETCH`] of them.
#[inline]
unsafe fn fill<X: Copy, E: Entry>(
    slots: Pointer<E>,
    get: impl Fn(u32) -> Option<X>,
    entry: impl Fn(X) -> E,
) {
    let (mut loaded, own) = ([None; RUN], back_end::thread_id());
    unroll::<S<RUN>>(|at| loaded[at] = get(own + (at * SORT_THREADS) as u32));
    let first = slots.add(own as usize);
    // SAFETY: the caller's promise.
    unroll::<S<RUN>>(|at| unsafe {
        first.add(at * SORT_THREADS).write(loaded[at].map_or(E::LAST, &entry));
    });
    arch::synchronize();
}

#[inline]
unsafe fn short_lines_by<E: Entry, T: Number>(
    views: &Sorted<T>,
    plan: &SortPlan,
    slots: Pointer<E>,
) {
    let (rows, lines, [len, kept]) =
        (plan.parts.divide(SORT_THREADS as u32).0, &plan.lines, plan.lens);
    let (first, own, pitch) =
        (group::block() * rows, back_end::thread_id(), plan.parts.divisor * RUN as u32);
    let (rows, (row, run)) = (rows.min(lines.count - first), plan.parts.divide(own));
    let slot = |(row, place): (u32, u32)| slots.add_bytes((row * pitch + place) * E::BYTES as u32);
    // The block's elements are numbered straight through its lines. `is_dense` says that memory is too.
    let offset = |side: usize, by: Divisor, is_dense: bool, [thread, later]: [u32; 2]| {
        let (row, place) = by.divide(thread + later);
        let dense = first as usize * by.divisor as usize + thread as usize + later as usize;
        if is_dense { dense } else { lines.offset(side, first + row, place as usize) }
    };
    // SAFETY: the promise to `sort_short_lines`.
    unsafe {
        let mut loaded = [T::ZERO; RUN];
        let mut load = |is_dense: bool| {
            unroll::<S<RUN>>(|at| {
                let later = (at * SORT_THREADS) as u32;
                if own + later < rows * len.divisor {
                    loaded[at] =
                        views.x.parts().0.add(offset(INPUT, len, is_dense, [own, later])).read();
                }
            });
        };
        if plan.is_dense {
            load(true)
        } else {
            load(false)
        }
        unroll::<S<RUN>>(|at| {
            let (row, place) = len.divide(own + (at * SORT_THREADS) as u32);
            if row < rows {
                slot((row, place)).write(E::new(plan.order().wide_key(loaded[at]), place));
            }
        });
        if row < rows {
            for place in (len.divisor + run..pitch).step_by(plan.parts.divisor as usize) {
                back_end::keep_rolled();
                slot((row, place)).write(E::LAST);
            }
        }
        arch::synchronize();
        sort_rows::<E, S<RUN>>((row < rows).then_some((slot((row, 0)), run)), plan.parts.divisor);
        let store = |is_dense: bool| {
            for_each_slot(rows * kept.divisor, |number| {
                let (place, to) =
                    (kept.divide(number), offset(OUTPUT, kept, is_dense, [number, 0]));
                finish(views, plan, (first + place.0, to), slot(place).read());
            });
        };
        if plan.is_dense { store(true) } else { store(false) }
    }
}

/// Lines of up to half a [`STRETCH`], as many in a block as fit.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn sort_short_lines<T: Number>(
    views: Sorted<T>,
    plan: SortPlan,
    shared: &Shared<u32, Entries<T>>,
) {
    arch::mark();
    // SAFETY: the caller's promise.
    unsafe { with_entry!(T, u32, short_lines_by::<T>(&views, &plan, cast(shared.base()))) }
}

#[inline]
unsafe fn stretch_by<E: Entry, T: Number>(views: &Sorted<T>, plan: &SortPlan, slots: Pointer<E>) {
    let ((line, stretch), lines) = (plan.stretches.divide(group::block()), &plan.lines);
    let start = stretch * STRETCH as u32;
    let len = (lines.len as u32 - start).min(STRETCH as u32);
    let first = views.x.parts().0.add(lines.offset(INPUT, line, start as usize));
    // SAFETY: the promise to `sort_stretch`.
    unsafe {
        let get = |slot: u32| {
            let from = first.add((slot as usize).wrapping_mul(lines.strides[INPUT][1]));
            (slot < len).then(|| (from.read(), slot))
        };
        fill(slots, get, |(x, slot)| E::new(plan.order().wide_key(x), slot));
        let (own, runs) = (back_end::thread_id(), len.div_ceil(RUN as u32));
        sort_rows::<E, S<RUN>>((own < runs).then_some((slots, own)), runs);
        let (place, sorted) = ([line, stretch, 0, start], (slots, len.min(plan.kept[1])));
        with_entry!(T, u64, put::<T, E>(views, plan, place, sorted));
    }
}

/// A block for each [`STRETCH`] of a line.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn sort_stretch<T: Number>(
    views: Sorted<T>,
    plan: SortPlan,
    shared: &Shared<u32, Entries<T>>,
) {
    arch::mark();
    // SAFETY: the caller's promise.
    unsafe { with_entry!(T, u32, stretch_by::<T>(&views, &plan, cast(shared.base()))) }
}

/// How many of the `least` entries of two sorted stretches are the first one's. A whole unit calls it,
/// and tries 32 answers at a time.
///
/// # Safety
/// The stretches have those lengths, and `least` entries together.
#[inline]
unsafe fn share_of_first<E: Entry>([a, b]: [(Pointer<E>, u32); 2], least: u32) -> u32 {
    let (mut share, most, mut step) = (least.saturating_sub(b.1), least.min(a.1), 1);
    while step * UNIT < b.1 {
        step *= UNIT;
    }
    while step > 0 {
        back_end::keep_rolled();
        let last = share + (Group::UNIT.rank() + 1) * step - 1;
        // SAFETY: `last` is no less than the first share, so both are inside their stretches.
        let is_taken = last < most
            && unsafe {
                a.0.add(last as usize)
                    .read()
                    .goes_before(b.0.add((least - 1 - last) as usize).read())
            };
        share += step * ReduceOp::<u32>::across(&Sum, u32::from(is_taken), Group::UNIT);
        step /= UNIT;
    }
    share
}

#[inline]
unsafe fn merge_by<E: Entry, T: Number>(views: &Sorted<T>, plan: &SortPlan, slots: Pointer<E>) {
    let (pair, part) = plan.parts.divide(group::block());
    let ((line, stretch), own) = (plan.stretches.divide(pair), back_end::thread_id());
    let from = cast::<_, E>(views.from.parts().0).add(line as usize * plan.stored[0] as usize);
    let side = |number: u32| {
        let start = number * plan.kept[0];
        (from.add(start as usize), plan.stored[0].saturating_sub(start).min(plan.kept[0]))
    };
    let (a, b, first) = (side(2 * stretch), side(2 * stretch + 1), part * STRETCH as u32);
    let end = (a.1 + b.1).min(plan.kept[1]).min(first + STRETCH as u32);
    if end <= first {
        return;
    }
    let shares = Pointer::<u32>::new(slots.space, slots.add(STRETCH).address);
    // SAFETY: the promise to `merge_stretches`. The shares are those of the entries `first` and `end`.
    unsafe {
        if own < 2 * UNIT {
            let share = share_of_first([a, b], if own < UNIT { first } else { end });
            if Group::UNIT.rank() == 0 {
                shares.add((own / UNIT) as usize).write(share);
            }
        }
        arch::synchronize();
        let (skipped, rising) = (shares.read(), shares.add(1).read() - shares.read());
        // The second stretch falls to the last slot, and the padding lies between the two.
        let (count, last) = (end - first, STRETCH as u32 - 1);
        let (a, b) = (a.0.add(skipped as usize), b.0.add((first - skipped) as usize));
        let get = |slot: u32| {
            let from =
                if slot < rising { a.add(slot as usize) } else { b.add((last - slot) as usize) };
            ((slot < rising) | (last - slot < count - rising)).then(|| from.read())
        };
        fill(slots, get, |entry| entry);
        let (mut run, before) = (Run::<E, S<RUN>>::new(), own * RUN as u32);
        run.merge(slots, [STRETCH as u32, before], 1 << STRETCH.ilog2());
        arch::synchronize();
        run.write(slots.add(before as usize), false);
        arch::synchronize();
        put::<E, T, E>(views, plan, [line, stretch, first, 0], (slots, count));
    }
}

/// A block for each [`STRETCH`] of the result of merging two stretches.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn merge_stretches<T: Number>(
    views: Sorted<T>,
    plan: SortPlan,
    shared: &Shared<u32, Entries<T>>,
) {
    arch::mark();
    // SAFETY: the caller's promise.
    unsafe { with_entry!(T, u64, merge_by::<T>(&views, &plan, cast(shared.base()))) }
}
