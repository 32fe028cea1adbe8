//! The first k of a row, in order.

use super::super::lines::{INPUT, OUTPUT};
use super::block::{Block, THREADS};
use super::candidates::Candidates;
use super::keys::{Entry, Ranking, Span, Unsigned};
use super::memory::{FEW, Memory, TopKMemory};
use super::radix::Histogram;
use super::row::Row;
use super::team::{Cover, Team, Teamwork};
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::Number;
use crate::tile::{Shared, View, ViewMut};

crate::value! {
    pub struct TopKPlan {
        pub cover: Cover,
        /// From one to the length of a row, and no more than the list has room for.
        pub k: u32,
        pub largest: bool,
    }
}

/// A kernel's views. Values and indices have the same strides.
pub struct Ranked<T> {
    pub x: View<T>,
    pub values: ViewMut<T>,
    pub indices: ViewMut<i64>,
    pub workspace: Teamwork,
}

impl<T: Number> Ranked<T> {
    /// # Safety
    /// `plan` was made for the views. The entry is one of that line, and `place` is below k.
    #[inline]
    pub(super) unsafe fn put<K: Unsigned>(
        &self,
        plan: &TopKPlan,
        [line, place]: [u32; 2],
        entry: Entry<K>,
    ) {
        let (lines, ranking) = (&plan.cover.lines, Ranking::<T, K>::new(plan.largest));
        let (to, mut value) =
            (lines.offset(OUTPUT, line, place as usize), ranking.element(entry.key));
        // SAFETY: the caller's promise.
        unsafe {
            if ranking.is_shared(entry.key) {
                value =
                    self.x.parts().0.add(lines.offset(INPUT, line, entry.position as usize)).read();
            }
            self.values.parts().0.add(to).write(value);
            self.indices.parts().0.add(to).write(entry.position.into());
        }
    }
}

/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn top_k<T: Number>(
    views: Ranked<T>,
    plan: TopKPlan,
    memory: &Shared<u32, TopKMemory<T>>,
) {
    arch::mark();
    // SAFETY: the caller's promise, and the memory is for keys as wide as `T`.
    unsafe {
        if const { T::BYTES == 8 } {
            with_keys::<T, u64>(views, plan, Memory::new(memory.base()));
        } else {
            with_keys::<T, u32>(views, plan, Memory::new(memory.base()));
        }
    }
}

/// # Safety
/// As for [`top_k`].
#[inline]
unsafe fn with_keys<T: Number, K: Unsigned>(
    views: Ranked<T>,
    plan: TopKPlan,
    memory: Memory<K, u32>,
) {
    // SAFETY: the caller's promise.
    let team = unsafe { Team::new(&plan.cover, &views.workspace) };
    // SAFETY: the same.
    let row = unsafe {
        Row::new(views.x.parts().0, plan.cover.lines.strides[INPUT][1], &plan.cover, &team)
    };
    let (ranking, block) = (Ranking::<T, K>::new(plan.largest), &mut Block::new(memory));
    let (leader, _) = row.read_group(team.group(), ranking);
    if !team.arrive(block, Some(leader)) {
        return;
    }
    let leaders = team.leaders(leader, Ranking::<T, K>::highest());
    let (histogram, mut candidates) =
        (Histogram::cleared(memory), Candidates::new(row, ranking, memory));
    let [best, own] = leaders.best(block);
    // Where all elements are the worst, the leaders do not have their key.
    let all = Span { first: best.min(ranking.key(ranking.worst())), last: leaders.absent };
    let keys = Span { last: leaders.bound((block, histogram), all, own, plan.k), ..all };
    let are_few = candidates.narrow(&leaders, keys.last);
    shortlist(&mut candidates, (block, histogram), keys, plan.k, are_few);
    // SAFETY: the list has k entries or more, all of the row.
    unsafe {
        in_order(candidates.list, candidates.listed, plan.k, |place, entry| {
            views.put(&plan, [team.line, place], entry);
        });
    }
}

/// Lists the first `k` elements, which all have one of `keys`, and at most as many others as cost little to
/// sort. If those with such keys probably `are_few`, it tries them as they are.
#[inline]
fn shortlist<T: Number, K: Unsigned>(
    candidates: &mut Candidates<T, K>,
    (block, histogram): (&mut Block, Histogram<u32>),
    keys: Span<K>,
    k: u32,
    are_few: bool,
) {
    let enough = k.next_power_of_two().max(FEW);
    let (mut last, mut selects) = (Entry { key: keys.last, position: u32::MAX }, !are_few);
    loop {
        back_end::keep_rolled();
        if selects {
            let found = histogram.select(block, keys, (|_| k - 1, enough), |round| {
                // SAFETY: it visits only keys of the span.
                let add = |entry: Entry<K>, _| unsafe { round.add(entry.key, 1) };
                candidates.visit::<false>((round.span, Span::ALL), true, add);
            });
            let Some(found) = found else { return };
            last.key = found.key;
            if found.before + found.weight > enough {
                let (ties, all) =
                    (Span { first: last.key, last: last.key }, candidates.row.positions());
                let goal = (|_| k - 1 - found.before, enough - found.before);
                let found = histogram.select(block, all, goal, |round| {
                    // SAFETY: it visits only positions of the span.
                    let add = |entry: Entry<K>, _| unsafe { round.add(entry.position, 1) };
                    candidates.visit::<false>((ties, round.span), false, add);
                });
                last.position = found.map_or(u32::MAX, |found| found.key);
            }
        }
        candidates.keep(Span { last: last.key, ..keys }, last);
        if selects | (candidates.listed <= enough) {
            return;
        }
        selects = true;
    }
}

/// Calls `put` in some thread with each of the first `k` places, and the entry that belongs there.
///
/// # Safety
/// `list` has `len` entries, at least `k`, and the whole block calls this.
#[inline]
unsafe fn in_order<K: Unsigned>(
    list: Pointer<Entry<K>>,
    len: u32,
    k: u32,
    put: impl Fn(u32, Entry<K>),
) {
    // SAFETY: each place is below `len`.
    let at = |place: u32| unsafe { list.add(place as usize).read() };
    let mut own = back_end::thread_id();
    if len > FEW {
        // SAFETY: the caller's promise.
        unsafe { sort(list, len) };
    }
    while own < if len > FEW { k } else { len } {
        back_end::keep_rolled();
        let (entry, mut place) = (at(own), own);
        if len <= FEW {
            place = (0..len).fold(0, |place, other| place + u32::from(at(other).precedes(entry)));
        }
        if place < k {
            put(place, entry);
        }
        own += THREADS;
    }
}

/// A bitonic sort in the form whose comparisons all point one way, so that any length will do.
///
/// # Safety
/// `list` has `len` entries, and the whole block calls this.
#[inline]
unsafe fn sort<K: Unsigned>(list: Pointer<Entry<K>>, len: u32) {
    let (mut merged, mut distance) = (1, 1);
    while merged < len {
        back_end::keep_rolled();
        // The first step of a merge compares with the mirror image of the other stretch.
        let partner = if distance == merged { 2 * distance - 1 } else { distance };
        let mut lower = back_end::thread_id() + (back_end::thread_id() & distance.wrapping_neg());
        let mut pair = back_end::thread_id();
        while lower < len {
            back_end::keep_rolled();
            if lower ^ partner < len {
                let places = (list.add(lower as usize), list.add((lower ^ partner) as usize));
                // SAFETY: both are below `len`, and only this thread has them until the barrier.
                unsafe {
                    let (first, second) = (places.0.read(), places.1.read());
                    if second.precedes(first) {
                        places.0.write(second);
                        places.1.write(first);
                    }
                }
            }
            pair += THREADS;
            lower = pair + (pair & distance.wrapping_neg());
        }
        arch::synchronize();
        (merged, distance) =
            if distance == 1 { (2 * merged, 2 * merged) } else { (merged, distance / 2) };
    }
}
