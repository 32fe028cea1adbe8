//! Chooses how a reduction runs, from its shape and axes alone. That is what keeps the bits of a
//! result the same on every GPU and for any strides.

use super::kernels::Shapes;
use crate::distribution::Distribution;
use std::ops::Range;

/// Below this many neighbours, lanes across an outer axis would mostly idle.
const MIN_COLUMNS: usize = 16;

/// A row is shared among blocks from this many tiles on, with at least this many tiles each.
const SPLIT_FROM: usize = 8;
const MIN_SHARE: usize = 2;

/// Enough blocks to fill the largest GPUs, and so the most partials of one output.
const BLOCKS: usize = 2048;

/// The kernels of the first pass, in the order that `operations!` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Regime {
    Short,
    Warp,
    Block,
    Columns,
}

/// The kept and the reduced length of each regime's tile, for any input and for aligned input.
#[derive(Clone, Copy)]
pub(super) struct Tiles([[[usize; 2]; 2]; 4]);

impl Tiles {
    pub const fn of<T: Shapes>() -> Tiles {
        const fn rows<Any: Distribution, Aligned: Distribution>() -> [[usize; 2]; 2] {
            [[Any::ROWS, Any::COLS], [Aligned::ROWS, Aligned::COLS]]
        }
        Tiles([
            rows::<T::ShortSlice, T::Short>(),
            rows::<T::WarpSlice, T::Warp>(),
            rows::<T::BlockSlice, T::Block>(),
            [[T::WarpSlice::COLS, T::WarpSlice::ROWS], [T::Columns::COLS, T::Columns::ROWS]],
        ])
    }

    pub fn get(&self, regime: Regime, aligned: bool) -> [usize; 2] {
        self.0[regime as usize][usize::from(aligned)]
    }
}

pub(super) struct Strategy {
    pub regime: Regime,
    /// The tensor's axes, the kept ones first if it has to be reordered.
    pub order: Vec<usize>,
    /// The stretches of `order` that make up the outer kept, outer reduced, inner kept and inner
    /// reduced axis.
    pub runs: [Range<usize>; 4],
    /// The lengths of those four.
    pub lens: [usize; 4],
    /// Tiles along the inner reduced axis. Each is a step, at each place on the outer one.
    pub tiles: usize,
    /// The steps of one block, and the blocks of one output.
    pub share: usize,
    pub shares: usize,
}

/// The stretches of neighbouring axes that are all kept or all reduced. An axis of one element joins
/// the stretch after it, unless it is the last.
fn stretches(shape: &[usize], reduced: &[bool], order: &[usize]) -> Vec<(bool, Range<usize>)> {
    let mut stretches = Vec::<(bool, Range<usize>)>::new();
    for (place, &axis) in order.iter().enumerate().rev() {
        let is_idle = shape[axis] == 1 && !(reduced[axis] && stretches.is_empty());
        match stretches.last_mut() {
            Some((kind, range)) if is_idle || *kind == reduced[axis] => range.start = place,
            None if is_idle => {}
            _ => stretches.push((reduced[axis], place..place + 1)),
        }
    }
    stretches
}

impl Strategy {
    pub fn new(sizes: &Tiles, shape: &[usize], reduced: &[bool]) -> Strategy {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if stretches(shape, reduced, &order).len() > 4 {
            order.sort_by_key(|&axis| reduced[axis]);
        }
        // They come innermost first, and alternate.
        let stretches = stretches(shape, reduced, &order);
        let find = |kind: bool, nth: usize| {
            stretches
                .iter()
                .filter(|(is, _)| *is == kind)
                .nth(nth)
                .map_or(0..0, |(_, range)| range.clone())
        };
        let runs = [find(false, 1), find(true, 1), find(false, 0), find(true, 0)];
        let lens =
            runs.clone().map(|run| order[run].iter().map(|&axis| shape[axis]).product::<usize>());
        let [outer_kept, outer_reduced, kept, len] = lens;

        let along_last = stretches.first().is_some_and(|(is_reduced, _)| *is_reduced);
        let regime = if !along_last && kept >= MIN_COLUMNS {
            Regime::Columns
        } else if len <= 4 * sizes.get(Regime::Short, true)[1] {
            Regime::Short
        } else if len < sizes.get(Regime::Block, true)[1] {
            Regime::Warp
        } else {
            Regime::Block
        };
        let tile = sizes.get(regime, true);
        let (blocks, tiles) = (kept.div_ceil(tile[0]), len.div_ceil(tile[1]));
        let steps = outer_reduced * tiles;

        // Along the last axis alone, the split may not depend on how many rows there are.
        let others =
            if along_last && outer_reduced == 1 { 1 } else { (outer_kept * blocks).max(1) };
        let share = if steps <= SPLIT_FROM {
            steps
        } else {
            steps.div_ceil(BLOCKS.div_ceil(others)).max(MIN_SHARE)
        };
        let shares = if steps == 0 { 1 } else { steps.div_ceil(share) };
        Strategy { regime, order, runs, lens, tiles, share, shares }
    }
}
