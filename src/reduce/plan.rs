//! Works out, from an encoding and a warp width, how threads exchange their partials.
//!
//! The threads that share one result are a *group*, numbered by ascending thread id: their *rank*.
//! Partials are combined in a pairwise tree over the ranks. Level `k` joins neighbouring *chunks* of
//! `2^k` ranks, and a chunk without a neighbour passes through. The low levels whose chunks each lie
//! in one hardware warp are done by shuffles, and the rest through shared memory. The width only
//! moves that boundary, never the tree, so every target gets the same bits.

use crate::distribution::radix::Radix;
use crate::distribution::{Encoding, Role};

/// Gives a part of a plan. Where that is a constant, the code that follows it is compiled for that
/// constant alone, and is down to a few instructions before anything inlines it. Behind a plain
/// reference, all of it would be copied into each caller first.
pub(super) trait Known<'a, T: 'a>: Copy + Fn() -> &'a T {}

impl<'a, T: 'a, F: Copy + Fn() -> &'a T> Known<'a, T> for F {}

/// Levels of the tree that fit in the widest warp.
const MAX_LEVELS: usize = 6;

/// The most partials that one thread combines from shared memory in one go.
pub(super) const MAX_FAN_IN: u32 = 32;

/// How a lane finds the neighbouring chunk's value at one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// It is in lane `own ^ mask`. With `settled`, the chunks are runs of consecutive lanes.
    Xor { mask: u32, settled: bool },
    /// It is in the lane of that chunk's first rank, which has to be computed.
    Gather,
}

/// The levels of a tree that run inside a warp.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub steps: [Step; MAX_LEVELS],
    pub levels: u32,
    /// Ranks from this one on hold nothing.
    pub size: u32,
    /// Whether such ranks take part all the same, and need the result.
    pub idle_ranks: bool,
    /// Whether the levels join exactly the lanes that exist in the warp.
    pub covers_warp: bool,
    /// From a rank to its distance in threads from rank zero.
    pub place: Radix,
}

impl Schedule {
    /// Whether it joins all 64 lanes of every wave. The total then gathers in the last lane.
    #[inline]
    pub const fn is_whole_wave(&self) -> bool {
        self.levels == 6 && self.size.is_multiple_of(64)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub lanes: u32,
    pub threads: u32,
    /// From a thread to its rank.
    pub rank: Radix,
    /// From a thread to its group. Copies of the input are groups of their own, so none counts twice.
    pub group: Radix,
    pub in_warp: Schedule,
    /// How many of the first levels are an xor in which every lane has a partner.
    pub full_levels: u32,
    /// The chunks that each group has left after the shuffles. One means that no barrier is needed.
    pub partials: u32,
    /// With one partial: the lanes of a group whose rank zero is lane zero.
    pub pattern: u64,
    /// Whether each hardware warp lies in one logical warp, whose threads run collectives together.
    pub warps_stay_together: bool,
}

const fn levels_for(size: u32) -> u32 {
    size.next_power_of_two().ilog2()
}

/// The bit of the thread id that is bit `level` of the rank in every group, if there is one.
const fn thread_bit(rank: &Radix, threads: u32, level: u32) -> Option<u32> {
    let mut terms = rank.terms();
    while let [term, rest @ ..] = terms {
        if !term.step.is_power_of_two() || !term.weight.is_power_of_two() {
            return None;
        }
        let ranks = term.weight * term.len;
        if ranks > 1 << level {
            let is_top = term.step * term.len == threads;
            return if is_top || ranks.is_multiple_of(2 << level) {
                Some((term.step << level) / term.weight)
            } else {
                None
            };
        }
        terms = rest;
    }
    None
}

/// How many levels keep every chunk of every group inside one warp.
const fn levels_in_warp(rank: &Radix, threads: u32, lanes: u32) -> u32 {
    let size = rank.count() as u32;
    let mut levels = levels_for(size);
    let mut certain = 0;
    while certain < levels {
        match thread_bit(rank, threads, certain) {
            Some(bit) if bit >= lanes => return certain,
            Some(_) => certain += 1,
            None => break,
        }
    }
    // Ranks `r` and `r + 1` first share a chunk after level `r.trailing_ones()`.
    let place = rank.inverse();
    let mut thread = 0;
    while thread < threads && levels > certain && threads > lanes {
        let own = rank.apply(thread);
        if own + 1 < size && own.trailing_ones() < levels {
            let next = thread - place.apply(own) + place.apply(own + 1);
            if next / lanes != thread / lanes {
                levels = own.trailing_ones();
            }
        }
        thread += 1;
    }
    levels
}

impl Plan {
    /// `results` is an encoding after [`Encoding::reduce`], and `lanes` is 32 or 64.
    pub const fn new(results: &Encoding, lanes: u32) -> Plan {
        let partial = 1 << Role::Partial as u8;
        let (rank, group) = (results.thread_map(partial, true), results.thread_map(!partial, true));
        let (threads, size) = (results.threads() as u32, rank.count() as u32);
        let levels = levels_in_warp(&rank, threads, lanes);

        let mut steps = [Step::Gather; MAX_LEVELS];
        let (mut full_levels, mut level) = (0, 0);
        while level < levels {
            // A cut-off chunk on the upper side lacks the partners of some lanes below it.
            let cut_off = size >> level & 1 == 1 && !size.is_multiple_of(1 << level);
            if let (Some(mask), false) = (thread_bit(&rank, threads, level), cut_off) {
                steps[level as usize] = Step::Xor { mask, settled: mask == 1 << level };
                if full_levels == level && size.is_multiple_of(2 << level) {
                    full_levels += 1;
                }
            }
            level += 1;
        }

        let (place, partials) = (rank.inverse(), size.div_ceil(1 << levels));
        let (mut pattern, mut own) = (0, 0);
        while partials == 1 && own < size {
            pattern |= 1 << place.apply(own);
            own += 1;
        }
        let covers_warp = size == threads || 1 << full_levels == lanes;
        let in_warp = Schedule { steps, levels, size, idle_ranks: false, covers_warp, place };
        let logical = results.warp_size() as u32;
        let warps_stay_together = logical == threads || logical.is_multiple_of(lanes);
        Plan {
            lanes,
            threads,
            rank,
            group,
            in_warp,
            full_levels,
            partials,
            pattern,
            warps_stay_together,
        }
    }

    /// The scratch slots for `results` results in each thread.
    pub const fn slots(&self, results: usize) -> usize {
        if self.partials == 1 { 0 } else { results * self.group.count() * self.partials as usize }
    }
}

/// How the partials in shared memory are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Auto,
    Tree,
    TwoRound,
    Linear,
}

/// The part of a reduction that goes through shared memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exchange {
    pub plan: Plan,
    pub strategy: Strategy,
    /// The distances in slots between a thread's results, between groups and between partials.
    pub strides: [u32; 3],
    /// Above one, this many partials at a time are first folded in place, at the cost of a barrier.
    pub relay: u32,
    /// The partials left for the last round, and how many of them each lane reads.
    pub count: u32,
    pub per_lane: u32,
    /// The shuffles that follow those reads.
    pub second_round: Schedule,
}

impl Exchange {
    /// `words` is the size of an accumulator.
    pub const fn new(plan: Plan, results: usize, words: usize, strategy: Strategy) -> Exchange {
        let (results, groups, partials) =
            (results as u32, plan.group.count() as u32, plan.partials);
        // With few groups in a warp, a group's partials lie together for wide loads. With many,
        // neighbouring groups lie together, so that their lanes use different banks.
        let strides = if plan.lanes >> plan.in_warp.levels <= 4 {
            [groups * partials, partials, 1]
        } else {
            [1, results, groups * results]
        };

        let linear = matches!(strategy, Strategy::Linear);
        let relay = if partials > MAX_FAN_IN && !linear {
            1 << levels_for(partials).div_ceil(2)
        } else {
            1
        };
        let count = partials.div_ceil(relay);

        let two_rounds = match strategy {
            Strategy::TwoRound => true,
            Strategy::Auto => count > 8 || (words > 1 && count >= 4),
            Strategy::Tree | Strategy::Linear => false,
        };
        let levels = match two_rounds {
            true if plan.full_levels < levels_for(count) => plan.full_levels,
            true => levels_for(count),
            false => 0,
        };
        let per_lane = count.next_power_of_two() >> levels;
        let size = count.div_ceil(per_lane);
        let second_round = Schedule {
            levels,
            size,
            idle_ranks: true,
            covers_warp: size == plan.lanes,
            ..plan.in_warp
        };
        Exchange { plan, strategy, strides, relay, count, per_lane, second_round }
    }
}
