//! The first k of lines that are cut among ranks, from each rank's own first k.
//!
//! Those are sorted. So a candidate's place is its place on its own rank, plus the number that come before
//! it on each other rank, which a binary search finds.

use super::super::group::THREADS;
use super::keys::Ranking;
use crate::arch::back_end;
use crate::element::Number;
use crate::prelude::{View, ViewMut, block_id, grid_size, thread_id};

crate::value! {
    pub struct MergePlan {
        pub lines: usize,
        /// The length of the axes after theirs.
        pub inner: usize,
        /// The most candidates of a rank for a line.
        pub most: usize,
        pub k: usize,
        pub largest: bool,
    }
}

/// A kernel's views.
pub struct Merging<T> {
    /// A row for each rank, which has the outputs of its own top-k.
    pub candidates: View<T>,
    pub positions: View<i64>,
    /// Where each rank's shard starts, and its candidates for a line.
    pub shards: View<(u32, u32)>,
    pub values: ViewMut<T>,
    pub indices: ViewMut<i64>,
}

/// The threads of the grid take candidates in turn.
#[inline]
pub fn merge_top_k<T: Number>(views: Merging<T>, plan: MergePlan) {
    let (ranking, ranks) = (Ranking::<T, u64>::new(plan.largest), views.shards.cols());
    let mut item = block_id() * THREADS + thread_id();
    while item < plan.lines * ranks * plan.most {
        back_end::keep_rolled();
        let (list, slot) = (item / plan.most, item % plan.most);
        let (line, rank) = (list / ranks, list % ranks);
        let (outer, inner) = (line / plan.inner, line % plan.inner);
        let offset = |len: usize, slot: usize| (outer * len + slot) * plan.inner + inner;
        let (start, len) = views.shards.at([0, rank]);
        if slot < len as usize {
            let own = [rank, offset(len as usize, slot)];
            let value = views.candidates.at(own);
            let (key, mut place, mut other) = (ranking.key(value), slot, 0);
            while (other < ranks) & (place < plan.k) {
                back_end::keep_rolled();
                let len = views.shards.at([0, other]).1 as usize;
                let (mut before, mut end) = (0, if other == rank { 0 } else { len });
                while before < end {
                    back_end::keep_rolled();
                    let middle = (before + end) / 2;
                    let theirs = ranking.key(views.candidates.at([other, offset(len, middle)]));
                    // Of equal elements, that of the lower rank has the lower index.
                    let precedes = (theirs < key) | ((theirs == key) & (other < rank));
                    (before, end) = if precedes { (middle + 1, end) } else { (before, middle) };
                }
                (place, other) = (place + before, other + 1);
            }
            if place < plan.k {
                let to = [0, offset(plan.k, place)];
                views.values.set(to, value);
                views.indices.set(to, views.positions.at(own).wrapping_add(start.into()));
            }
        }
        item += grid_size()[0] * THREADS;
    }
}
