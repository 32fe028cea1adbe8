//! Which kernel takes a program's rows, and how its threads cover them.

use super::super::bodies::group::{Group, THREADS, UNIT};
use super::super::bodies::held::{FEW, vectors};
use super::super::bodies::programs::{ALONE_FAN, BLOCK, BLOCK_FAN, Form, MOST_PARTS};
use super::super::bodies::vector::width;
use super::super::launchers::Runner;
use super::super::layout::rounds;
use super::super::teams::LEN_BITS;
use super::super::workspace::Needs;
use super::job::Job;
use crate::element::{Float, Value};

/// The most lanes for a row in the kernel that takes [`FEW`] elements a lane.
const TINY_LANES: usize = 4;

/// The wide blocks that an H100 runs at once, at the least. Below that, long rows go to narrow ones.
const ENOUGH_BLOCKS: usize = 264;

/// The blocks, or the single threads, among which a few long rows are shared out if they are read again.
const STREAMING_BLOCKS: usize = 4 * ENOUGH_BLOCKS;
const WALKING_THREADS: usize = 1 << 17;

/// The most blocks in one launch that wait for one another, which keeps the workspace under 6 MiB.
pub(super) const MOST_SHARING: usize = 72 << 10;

/// A ragged row has a thread for each element of its edge, or else is read again.
const EDGE_LANES: usize = 16;

/// A kernel, and how its threads cover the rows.
pub(super) struct Choice<T: Float, Out> {
    pub kernel: Runner<T, Out>,
    pub threads: usize,
    /// The threads of a block that share a row, and the parts of a row.
    pub team: usize,
    pub parts: usize,
    pub part_len: usize,
    /// Whether its parts wait for one another. Otherwise they meet in a relay.
    pub is_held: bool,
    pub has_heads: bool,
    pub is_all_edge: bool,
    pub aligned: [bool; 2],
}

/// A shape as rows along its last axis.
pub fn rows_and_len(shape: &[usize]) -> [usize; 2] {
    let (len, leading) = shape.split_last().unwrap_or((&0, &[]));
    [leading.iter().fold(1, |rows: usize, &len| rows.saturating_mul(len)), *len]
}

/// The lanes that hold a row of `len` at `each` elements a lane. Two at least use whole sectors.
fn lanes_for<T: Value>(len: usize, each: usize) -> usize {
    let whole = len.div_ceil(width::<T>());
    whole.div_ceil(vectors::<T>(each)).max(whole.clamp(1, 2))
}

/// The lanes that fix the order of a plain sum, and whether each holds only [`FEW`] elements.
fn holders<T: Value>(form: &Form, len: usize) -> (usize, bool) {
    let is_tiny = lanes_for::<T>(len, FEW) <= TINY_LANES;
    (lanes_for::<T>(len, if is_tiny { FEW } else { form.each }), is_tiny)
}

/// The sets of rows that have their own sums down the columns. Their number fixes those sums' bits.
pub fn strips<T: Value>(form: &Form, [rows, len]: [usize; 2]) -> usize {
    let lanes = holders::<T>(form, len).0;
    let threads =
        if lanes > BLOCK { lanes.next_multiple_of(BLOCK) } else { lanes.next_power_of_two() };
    (ENOUGH_BLOCKS * BLOCK / threads).max(1).min(rows)
}

/// The bytes of the partials of all rounds, for one row.
pub(super) fn partial_bytes(form: &Form) -> usize {
    form.partials.iter().sum()
}

/// The workspace for contiguous rows, whatever their addresses. It serves fewer and shorter rows too, but
/// for sums down the columns.
pub fn needs<T: Float>(form: &Form, [rows, len]: [usize; 2]) -> Needs {
    let (mut needs, lanes) = (Needs::default(), holders::<T>(form, len).0);
    let (parts, box_len) =
        (lanes.div_ceil(THREADS).min(MOST_PARTS as usize), form.most_bytes() / 4);
    if form.column_sums > 0 {
        let strips = strips::<T>(form, [rows, len]);
        needs.counters = if lanes > BLOCK { ENOUGH_BLOCKS * box_len } else { 0 };
        needs.partial_bytes = (form.column_sums * strips * T::Compute::BYTES).saturating_mul(len);
    } else if (form.outputs > 0 || form.partials[1] > 0) && parts > 1 {
        needs.counters = rows.saturating_mul(parts).min(MOST_SHARING) * box_len;
    }
    let stretches = lanes_for::<T>(len, form.each_streamed()).div_ceil(BLOCK);
    if form.is_reproducible && stretches > 1 {
        let forced = rows.saturating_mul(2 * (len.saturating_sub(1) >> LEN_BITS)).min(1 << 20);
        let blocks = rows.saturating_mul(stretches).min(2 * STREAMING_BLOCKS + forced);
        needs.counters = needs.counters.max(blocks.next_multiple_of(2));
        needs.partial_bytes = blocks * (2 * form.most_bytes() + partial_bytes(form));
    }
    needs
}

/// The parts of each row with a stride, and their length.
fn walking_parts([rows, len]: [usize; 2]) -> [usize; 2] {
    let wanted =
        (WALKING_THREADS / rows.max(1)).min(len / 64).max(len.div_ceil(1 << LEN_BITS)).max(1);
    let part_len = len.div_ceil(wanted).max(1).next_multiple_of(32);
    [len.div_ceil(part_len).max(1), part_len]
}

/// The workspace for rows with a stride.
pub(super) fn walking_needs(form: &Form, shape: [usize; 2]) -> Needs {
    let [partials, counters] =
        rounds(walking_parts(shape)[0], 1 << ALONE_FAN).map(|each| each * shape[0]);
    let own = if partials > 0 { shape[0] * partial_bytes(form) } else { 0 };
    Needs {
        copy_bytes: 0,
        counters: counters.next_multiple_of(2),
        partial_bytes: partials * form.most_bytes() + own,
    }
}

impl<T: Float, Out> Choice<T, Out> {
    pub fn group(&self) -> Group {
        Group::for_each_of(self.team.min(UNIT as usize) as u32)
    }

    /// The partials that a relay needs for each row.
    pub fn relay_slots(&self, is_walked: bool) -> usize {
        let fan = if is_walked { ALONE_FAN } else { BLOCK_FAN };
        if self.is_held { 0 } else { rounds(self.parts, 1 << fan)[0] }
    }
}

impl<T: Float, Out: Value> Job<'_, T, Out> {
    /// Whether each matrix's rows start as far from a multiple of 16 bytes as the first input's; whether that
    /// is no distance; and whether the weight and the bias start on one.
    fn alignment(&self) -> [bool; 3] {
        let past = |address: u64, strides: &[usize]| {
            [
                address as usize % 16,
                if self.shape[0] > 1 { strides[0].wrapping_mul(T::BYTES) % 16 } else { 0 },
            ]
        };
        let inputs =
            self.inputs.iter().filter(|x| x.span() > 0).map(|x| past(x.address(), x.strides()));
        let outputs =
            self.outputs.iter().filter(|y| y.span() > 0).map(|y| past(y.address(), y.strides()));
        let mut all = inputs.chain(outputs);
        let first = all.next().unwrap_or_default();
        let are_alike = all.all(|other| other == first);
        [
            are_alike,
            are_alike && first == [0; 2],
            self.affine.iter().all(|vector| vector.address().is_multiple_of(16)),
        ]
    }

    /// The best kernel. `together` is the number of wide blocks that can run at once. Parts can meet in a
    /// relay only if the call `has_room` in a workspace.
    pub(super) fn choose(
        &self,
        together: usize,
        has_room: bool,
        is_sharded: bool,
    ) -> Choice<T, Out> {
        let (kernels, form, [rows, len]) = (self.kernels, &self.kernels.form, self.shape);
        let mut choice = Choice {
            kernel: kernels.streamed.expect("each program has it"),
            threads: BLOCK,
            team: 1,
            parts: 1,
            part_len: len.min(1 << LEN_BITS),
            is_held: false,
            has_heads: false,
            is_all_edge: false,
            aligned: [false; 2],
        };
        if let (Some(kernel), Some(_)) = (kernels.walked, self.walk) {
            let [parts, part_len] = walking_parts(self.shape);
            return Choice { kernel, threads: THREADS, parts, part_len, ..choice };
        }
        let [are_alike, are_aligned, affine_aligned] = self.alignment();
        let (is_ragged, (lanes, is_tiny)) =
            (!len.is_multiple_of(width::<T>()), holders::<T>(form, len));
        let any_order = form.is_reproducible || is_ragged;
        choice.has_heads = any_order && are_alike && !are_aligned;
        choice.aligned = [are_aligned || choice.has_heads, affine_aligned && !choice.has_heads];

        let held = |kernel: Option<Runner<T, Out>>, threads: usize, lanes: usize| {
            let (team, parts) = (lanes.next_power_of_two().min(threads), lanes.div_ceil(threads));
            // Blocks that wait take at most a quarter of the GPU, so that other streams cannot starve them.
            let most =
                (together / if threads == THREADS { 2 } else { 4 }).clamp(1, MOST_PARTS as usize);
            let kernel = kernel.filter(|_| parts <= most && !is_sharded)?;
            Some(Choice { kernel, threads, team, parts, is_held: true, ..choice })
        };
        let best = if are_aligned && affine_aligned && !is_ragged {
            let narrow = held(if is_tiny { kernels.tiny } else { kernels.narrow }, THREADS, lanes);
            let fills = lanes <= BLOCK || rows * lanes.div_ceil(BLOCK) >= ENOUGH_BLOCKS;
            let wide = held(kernels.wide.filter(|_| lanes > THREADS), BLOCK, lanes);
            let plain = if fills { wide.or(narrow) } else { narrow.or(wide) };
            plain.or(held(kernels.strips, BLOCK, lanes))
        } else if any_order && are_alike && lanes > EDGE_LANES / 2 {
            held(kernels.ragged, THREADS, lanes)
        } else {
            None
        };
        best.unwrap_or_else(|| {
            self.streamed(choice, if any_order { None } else { Some(lanes) }, has_room)
        })
    }

    /// `choice`, with the teams and the parts for rows that are read again. An order fixes the `lanes`.
    fn streamed(
        &self,
        choice: Choice<T, Out>,
        lanes: Option<usize>,
        has_room: bool,
    ) -> Choice<T, Out> {
        let (form, [rows, len]) = (&self.kernels.form, self.shape);
        if let Some(lanes) = lanes {
            return Choice { team: lanes.next_power_of_two().min(BLOCK), ..choice };
        }
        let stretch = vectors::<T>(form.each_streamed()) * width::<T>();
        if len < stretch && !len.is_multiple_of(width::<T>()) {
            return Choice {
                team: len.div_ceil(4).next_power_of_two(),
                is_all_edge: true,
                ..choice
            };
        }
        let mut lanes = lanes_for::<T>(len, form.each_streamed());
        if form.outputs == 0 && len <= 1 << LEN_BITS {
            // Where rows are plenty, fewer lanes spread the end of a round over more elements.
            lanes = lanes.min((STREAMING_BLOCKS * BLOCK / rows).max((lanes / 4).clamp(2, 8)));
            lanes = if T::BYTES == 2 && len <= stretch { 1 } else { lanes };
        }
        let (team, stretches) =
            (lanes.next_power_of_two().min(BLOCK), len.div_ceil(stretch * BLOCK));
        // A row that is written takes a launch for each round, if it has parts.
        let is_worth_it = form.outputs == 0 || (rows < ENOUGH_BLOCKS / 2 && stretches >= 4);
        if !(form.is_reproducible && has_room && is_worth_it && team == BLOCK) {
            return Choice { team, ..choice };
        }
        let wanted = STREAMING_BLOCKS.div_ceil(rows).max(len.div_ceil(1 << LEN_BITS));
        let part_len = stretches.div_ceil(wanted) * stretch * BLOCK;
        Choice { team, parts: len.div_ceil(part_len), part_len, ..choice }
    }
}
