//! Plans the rounds of sampling from logits that are cut among ranks.

use super::{SampleCall, Setting};
use crate::element::{Float, Value};
use crate::ops::along::Along;
use crate::ops::bodies::select::sharded::{BIN_BITS, Exchange, Search, ShardPlan};
use crate::ops::bodies::select::{Filters, SELECT_THREADS, SamplePlan};
use crate::ops::launchers::{SampleTensors, ShardSampler};
use crate::ops::layout::{MAX_THREADS, invalid};
use crate::ops::ranks::{self, Offer, Ranks, element_name};
use crate::ops::teams::{LEN_BITS, Teams};
use crate::ops::workspace::Needs;
use crate::{Error, Tensor, TensorMut};
use std::fmt::Debug;

/// The greatest k for which a rank lists its k greatest logits. A longer list would be larger than a round
/// of counts.
const MOST_SENT: u32 = 1 << BIN_BITS;

/// A setting on the host, with one value for all rows or one for each.
struct Known<V> {
    values: Vec<V>,
    is_array: bool,
}

impl<V: Value + Debug> Known<V> {
    /// `array` is the setting's, as a vector.
    fn of(setting: &Setting<'_, V>, array: &Tensor<'_, V>) -> Result<Self, Error> {
        let values = setting.number.map_or_else(|| array.download(), |number| Ok(vec![number]))?;
        Ok(Known { values, is_array: setting.number.is_none() })
    }

    fn at(&self, row: usize) -> V {
        self.values[if self.is_array { row } else { 0 }]
    }

    /// What ranks compare.
    fn terms(&self) -> String {
        if !self.is_array {
            return format!("{:?}", self.values[0]);
        }
        ranks::fingerprint(&self.values)
    }
}

/// A call that this rank has no objection to.
struct Prepared<'a, T> {
    kernel: ShardSampler<T>,
    along: Along<'a, T>,
    tensors: SampleTensors<'a, T>,
    filters: (Known<f32>, Known<u32>, Known<f32>, Known<f32>),
    terms: String,
}

/// A copy, if no one stride leads from row to row. The partials are buffers of their own.
fn needs_of<T: Value>(along: &Along<'_, T>) -> Needs {
    Needs { copy_bytes: along.copy_bytes(), ..Needs::default() }
}

/// The rounds that rows with these filters need. A key has `key_bits`.
fn rounds(rows: impl Iterator<Item = Filters>, key_bits: u32, wants_raw: bool) -> Vec<Exchange> {
    let drawing: Vec<_> = rows.filter(|row| row.are_valid() && !row.is_greedy()).collect();
    let ks = drawing.iter().filter(|row| row.has_top_k()).map(|row| row.top_k);
    let opening = Exchange::opening(ks.filter(|&k| k <= MOST_SENT).max().unwrap_or(0));
    let unlisted = || drawing.iter().filter(|row| !(row.has_top_k() && opening.lists(row.top_k)));
    let steps = 0..key_bits / BIN_BITS;

    let mut rounds = vec![opening];
    if unlisted().any(|row| row.has_top_k()) {
        rounds.extend(steps.clone().map(|_| Exchange::COUNTS));
    }
    if unlisted().any(|row| row.has_top_p()) {
        rounds.extend(steps.map(|step| Exchange::masses(true, step == 0)));
    } else if unlisted().next().is_some() {
        rounds.push(Exchange::masses(false, true));
    }
    if wants_raw || !drawing.is_empty() {
        rounds.push(Exchange::token(wants_raw));
    }
    rounds
}

impl<'a, T: Float<Compute = f32>> SampleCall<'a, T> {
    fn prepare(&mut self, tokens: TensorMut<'a, i64>) -> Result<Prepared<'a, T>, Error> {
        let Some(kernel) = self.kernels.shard else {
            return Err(ranks::not_reproducible());
        };
        let along = Along::of_shard(&self.logits, -1, LEN_BITS)?;
        self.filters(1)?;
        let tensors = self.tensors(tokens, needs_of(&along))?;
        let filters = (
            Known::of(&self.temperature, &tensors.temperatures)?,
            Known::of(&self.top_k, &tensors.top_ks)?,
            Known::of(&self.top_p, &tensors.top_ps)?,
            Known::of(&self.min_p, &tensors.min_ps)?,
        );
        // The other reports cost no exchange, so each rank may choose its own.
        let raw = if tensors.raw_log_probs.span() > 0 { ", raw" } else { "" };
        let terms = format!(
            "sample of {} {}, temperature {}, top_k {}, top_p {}, min_p {}, seed {}, offset {}{raw}",
            element_name::<T>(),
            along.shape_of_any_shard(),
            filters.0.terms(),
            filters.1.terms(),
            filters.2.terms(),
            filters.3.terms(),
            Known::of(&self.seed, &tensors.seeds)?.terms(),
            Known::of(&self.offset, &tensors.offsets)?.terms(),
        );
        Ok(Prepared { kernel, along, tensors, filters, terms })
    }

    /// [`run`](Self::run), where the logits are this rank's shard of the vocabulary. Every rank gets the
    /// tokens and the reports of the whole rows, and the logits are never gathered.
    ///
    /// The [`Ranks`] have the same settings, also in their arrays, and all or none ask for
    /// [`raw_log_probs`](Self::raw_log_probs). One block reads a row's shard.
    pub fn run_sharded<'y>(
        self,
        ranks: &mut dyn Ranks,
        tokens: impl Into<TensorMut<'y, i64>>,
    ) -> Result<(), Error> {
        // This gives the call and the tokens one lifetime.
        SampleCall::on_ranks(self, ranks, tokens.into())
    }

    fn on_ranks(mut self, ranks: &mut dyn Ranks, tokens: TensorMut<'a, i64>) -> Result<(), Error> {
        let device = self.logits.device();
        let offer = |it: &Prepared<'_, T>| Offer { terms: it.terms.clone(), len: it.along.lens[1] };
        let prepared = self.prepare(tokens);
        let (prepared, cut) = ranks::agree_on(ranks, device, prepared, offer)?;
        let Prepared { kernel, along, mut tensors, filters, .. } = prepared;
        let (rank, len) = (cut.rank, cut.whole());
        if !(1..=1 << LEN_BITS).contains(&len) {
            return invalid(format!(
                "a vocabulary has 1 to 2^{LEN_BITS} tokens, and the shards have {len} together"
            ));
        }
        let (temperature, top_k, top_p, min_p) = filters;
        let of_row = |row: usize| {
            Filters::new(
                temperature.at(row),
                top_k.at(row),
                top_p.at(row),
                min_p.at(row),
                len as u32,
            )
        };
        let (has_arrays, wants_raw) = (tensors.has_arrays(), tensors.raw_log_probs.span() > 0);
        let (filters, [seed, offset]) = (self.filters(len)?, self.seed_and_offset());
        let (compact, pieces) = (self.kernels.compact, [MAX_THREADS / SELECT_THREADS, 1]);
        needs_of(&along).provide(device, self.workspace, |parts| {
            along.for_each_piece((compact, parts.copy), pieces, |piece| {
                let (first_row, rows) = (piece.first_output, piece.lines.count as usize);
                let unlike = first_row..first_row + if has_arrays { rows } else { 1 };
                let rounds = rounds(unlike.map(of_row), 8 * T::BYTES as u32, wants_raw);
                let mut cover = Teams::new::<T>(len, 1).cover(piece.lines);
                cover.lines.len = len;
                let mut plan = ShardPlan {
                    whole: SamplePlan { cover, first_row, filters, seed, offset, has_arrays },
                    start: cut.start_of(rank) as u32,
                    len: along.lens[1] as u32,
                    rank: rank as u32,
                    ranks: cut.lens.len() as u32,
                    taken: Exchange::NONE,
                    given: Exchange::NONE,
                };
                let mut searches = device.zeros::<Search>(rows)?;
                let mut gathered = device.zeros::<u8>(0)?;
                for round in rounds.into_iter().chain([Exchange::NONE]) {
                    (plan.taken, plan.given) = (plan.given, round);
                    let mut partials = device.zeros(rows * round.words as usize * u64::BYTES)?;
                    let exchanging = (
                        TensorMut::from(&mut searches),
                        Tensor::from(&gathered).reinterpret(),
                        TensorMut::from(&mut partials).reinterpret(),
                    );
                    let tensors = tensors.with_logits(piece.x.clone());
                    // SAFETY: the plan and the grid cover these rows, the arrays have all rows, and the
                    // buffers have the sizes of the plan's two rounds.
                    unsafe { kernel(device, rows, tensors, exchanging, plan) }?;
                    if !partials.is_empty() {
                        gathered = cut.gather(ranks, device, &partials)?;
                    }
                }
                Ok(())
            })
        })
    }
}
