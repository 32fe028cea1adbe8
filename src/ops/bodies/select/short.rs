//! Top-k of rows that some lanes of one unit can hold, such as a router's scores.
//!
//! Each lane sorts its own elements. Then, k times, the lane with the best first one gives that up.

use super::super::group::{self, Group, UNIT};
use super::super::lines::INPUT;
use super::keys::{Entry, Ranking, Unsigned};
use super::top_k::{Ranked, TopKPlan};
use crate::arch::{self, back_end};
use crate::element::{Number, Value};
use crate::meta::{S, unroll};
use crate::op::{Min, ReduceOp};

/// The elements of a lane.
pub const EACH_OF_SHORT: usize = 8;

/// The longest row.
pub const LONGEST_SHORT: usize = EACH_OF_SHORT * UNIT as usize;

/// Batcher's network for eight.
#[rustfmt::skip]
const NETWORK: [[usize; 2]; 19] = [
    [0, 1], [2, 3], [4, 5], [6, 7], [0, 2], [1, 3], [4, 6], [5, 7], [1, 2], [5, 6],
    [0, 4], [1, 5], [2, 6], [3, 7], [2, 4], [3, 5], [1, 2], [3, 4], [5, 6],
];

/// A row for each group of lanes, with the fewest lanes that can hold it.
///
/// # Safety
/// `plan` was made for `views` and the grid.
#[inline]
pub unsafe fn short_top_k<T: Number>(views: Ranked<T>, plan: TopKPlan) {
    arch::mark();
    // SAFETY: the caller's promise.
    unsafe {
        if const { T::BYTES == 8 } {
            with_keys::<T, u64>(views, plan);
        } else {
            with_keys::<T, u32>(views, plan);
        }
    }
}

/// # Safety
/// As for [`short_top_k`].
#[inline]
unsafe fn with_keys<T: Number, K: Unsigned>(views: Ranked<T>, plan: TopKPlan) {
    let (lines, ranking) = (&plan.cover.lines, Ranking::<T, K>::new(plan.largest));
    let len = lines.len as u32;
    let group = Group::for_each_of(len.div_ceil(EACH_OF_SHORT as u32));
    let line = group::thread() >> group.levels;
    // A group past the last row reads that row, so that its unit stays together.
    let start = views.x.parts().0.add(lines.offset(INPUT, line.min(lines.count - 1), 0));
    let spent = Entry { key: K::ONES, position: u32::MAX };
    let (mut elements, mut own) = ([T::ZERO; EACH_OF_SHORT], [Entry::<K>::ZEROED; EACH_OF_SHORT]);
    let position = |slot: usize| slot as u32 * group.lanes() + group.rank();
    unroll::<S<EACH_OF_SHORT>>(|slot| {
        let offset = position(slot).min(len - 1) as usize * lines.strides[INPUT][1];
        // SAFETY: it is in the row.
        elements[slot] = unsafe { start.add(offset).read() };
    });
    unroll::<S<EACH_OF_SHORT>>(|slot| {
        let key = if position(slot) < len { ranking.key(elements[slot]) } else { K::ONES };
        own[slot] = Entry { key, position: position(slot) };
    });
    unroll::<S<{ NETWORK.len() }>>(|step| {
        let [lower, upper] = const { &NETWORK }[step];
        let (a, b) = (own[lower], own[upper]);
        (own[lower], own[upper]) = if b.precedes(a) { (b, a) } else { (a, b) };
    });
    let mut first = 0;
    while first < plan.k {
        back_end::keep_rolled();
        // Each lane remembers one winner, and then all write together.
        let (count, mut won) = ((plan.k - first).min(group.lanes()), spent);
        for turn in 0..count {
            back_end::keep_rolled();
            let best = ReduceOp::<K>::across(&Min, own[0].key, group);
            let offer = if own[0].key == best { own[0].position } else { u32::MAX };
            let winner = ReduceOp::<u32>::across(&Min, offer, group);
            won = if turn == group.rank() { Entry { key: best, position: winner } } else { won };
            let has_won = own[0].position == winner;
            unroll::<S<EACH_OF_SHORT>>(|slot| {
                let (kept, next) = (own[slot], own.get(slot + 1).copied().unwrap_or(spent));
                own[slot] = if has_won { next } else { kept };
            });
        }
        if (group.rank() < count) & (line < lines.count) {
            // SAFETY: k is at most the length, and the row's elements come before all padding.
            unsafe { views.put(&plan, [line, first + group.rank()], won) };
        }
        first += group.lanes();
    }
}
