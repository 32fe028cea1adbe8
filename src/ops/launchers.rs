//! The launchers of each operation's kernels, by name. `operations!` fills these in.
#![allow(missing_docs, reason = "it is public only for the macro")]

use super::Reduction;
use super::bodies::programs::{Form, ProgramPlan, ROUNDS, StripPlan};
use super::bodies::select::sharded::{Search, ShardPlan};
use super::bodies::select::{MergePlan, SamplePlan, TopKPlan};
use super::bodies::{Acc, ColumnPlan, Finish, NormPlan, RowPlan, ScanPlan, SortPlan, Walk};
use crate::element::{Float, Value};
use crate::tile::Aliased;
use crate::{Device, Error, Tensor, TensorMut};

/// A number of blocks, and the arguments of [`compact`](super::bodies::compact).
pub type Compact<T> =
    for<'a> fn(&Device, usize, Tensor<'a, T>, TensorMut<'a, T>, Walk) -> Result<(), Error>;

/// A grid, the four [`Buffers`](super::bodies::Buffers), and a plan that was made for them.
pub type Reducer<T, R, Plan> = for<'a> unsafe fn(
    &Device,
    [usize; 3],
    Tensor<'a, T>,
    TensorMut<'a, <R as Reduction<T>>::Out>,
    TensorMut<'a, u64>,
    TensorMut<'a, Acc<T, R>>,
    Plan,
    Finish<Acc<T, R>>,
) -> Result<(), Error>;

/// A grid, the [`Operands`](super::bodies::Operands), and a plan that was made for them.
pub type Normalizer<T> = for<'a> unsafe fn(
    &Device,
    [usize; 3],
    Tensor<'a, T, Aliased>,
    TensorMut<'a, T>,
    Tensor<'a, T>,
    Tensor<'a, T>,
    TensorMut<'a, <T as Float>::Compute>,
    TensorMut<'a, <T as Float>::Compute>,
    TensorMut<'a, u64>,
    NormPlan<<T as Float>::Compute>,
) -> Result<(), Error>;

/// The kernels of a reduction.
pub struct ReduceKernels<T, R: Reduction<T>> {
    pub tiny: Reducer<T, R, RowPlan>,
    pub short: Reducer<T, R, RowPlan>,
    pub long: Reducer<T, R, RowPlan>,
    pub spread: Reducer<T, R, RowPlan>,
    pub short_ragged: Reducer<T, R, RowPlan>,
    pub long_ragged: Reducer<T, R, RowPlan>,
    pub strided: Reducer<T, R, RowPlan>,
    pub short_columns: Reducer<T, R, ColumnPlan>,
    pub long_columns: Reducer<T, R, ColumnPlan>,
    pub narrow_columns: Reducer<T, R, ColumnPlan>,
    pub any_columns: Reducer<T, R, ColumnPlan>,
    pub compact: Compact<T>,
}

impl<T, R: Reduction<T>> Clone for ReduceKernels<T, R> {
    fn clone(&self) -> Self {
        ReduceKernels { ..*self }
    }
}

/// The kernels of softmax or a norm.
#[derive(Clone, Copy)]
pub struct NormKernels<T: Float> {
    pub tiny: Normalizer<T>,
    pub short: Normalizer<T>,
    pub long: Normalizer<T>,
    pub medium: Normalizer<T>,
    pub wide: Normalizer<T>,
    pub ragged: Normalizer<T>,
    pub streamed: Normalizer<T>,
    pub compact: Compact<T>,
    /// The `u64`s of a box for a summary.
    pub box_len: usize,
    /// Whether it takes a weight and a bias.
    pub is_affine: bool,
}

/// A number of blocks, the views of [`Running`](super::bodies::Running), and a plan that was made for them.
pub type Scanner<T, Out> = for<'a> unsafe fn(
    &Device,
    usize,
    Tensor<'a, T>,
    TensorMut<'a, Out>,
    TensorMut<'a, u64>,
    ScanPlan,
) -> Result<(), Error>;

/// The kernels of a running reduction.
pub struct CumulativeKernels<T, R: Reduction<T>> {
    pub whole: Scanner<T, R::Out>,
    pub short: Scanner<T, R::Out>,
    pub long: Scanner<T, R::Out>,
    pub clear: fn(&Device, usize, TensorMut<'_, u64>) -> Result<(), Error>,
    pub compact: Compact<T>,
}

/// A number of blocks, the views of [`Sorted`](super::bodies::Sorted), and a plan that was made for them.
pub type Sorter<T> = for<'a> unsafe fn(
    &Device,
    usize,
    Tensor<'a, T>,
    Tensor<'a, u8>,
    TensorMut<'a, u8>,
    TensorMut<'a, T>,
    TensorMut<'a, i64>,
    SortPlan,
) -> Result<(), Error>;

/// The kernels of a sort.
#[derive(Clone, Copy)]
pub struct SortKernels<T> {
    pub short: Sorter<T>,
    pub long: Sorter<T>,
    pub merge: Sorter<T>,
    pub compact: Compact<T>,
}

/// A number of blocks, the views of [`Ranked`](super::bodies::select::Ranked), and a plan that was made for them.
pub type Ranker<T> = for<'a> unsafe fn(
    &Device,
    usize,
    Tensor<'a, T>,
    TensorMut<'a, T>,
    TensorMut<'a, i64>,
    TensorMut<'a, u64>,
    TensorMut<'a, u32>,
    TopKPlan,
) -> Result<(), Error>;

/// A number of blocks, the views of [`Merging`](super::bodies::select::Merging), and their plan.
pub type Merger<T> = for<'a> fn(
    &Device,
    usize,
    Tensor<'a, T>,
    Tensor<'a, i64>,
    Tensor<'a, (u32, u32)>,
    TensorMut<'a, T>,
    TensorMut<'a, i64>,
    MergePlan,
) -> Result<(), Error>;

/// The kernels of top-k.
#[derive(Clone, Copy)]
pub struct TopKKernels<T> {
    pub short: Ranker<T>,
    pub long: Ranker<T>,
    /// Only the reproducible form has it.
    pub merge: Option<Merger<T>>,
    pub compact: Compact<T>,
}

/// The views of [`Drawing`](super::bodies::select::Drawing).
pub struct SampleTensors<'a, T> {
    pub logits: Tensor<'a, T>,
    pub temperatures: Tensor<'a, f32>,
    pub top_ks: Tensor<'a, u32>,
    pub top_ps: Tensor<'a, f32>,
    pub min_ps: Tensor<'a, f32>,
    pub seeds: Tensor<'a, u64>,
    pub offsets: Tensor<'a, u64>,
    pub tokens: TensorMut<'a, i64>,
    pub log_probs: TensorMut<'a, f32>,
    pub raw_log_probs: TensorMut<'a, f32>,
    pub cutoffs: TensorMut<'a, f32>,
}

impl<T: Value> SampleTensors<'_, T> {
    /// Whether any filter has an array.
    pub(super) fn has_arrays(&self) -> bool {
        self.temperatures.span() + self.top_ks.span() + self.top_ps.span() + self.min_ps.span() > 0
    }

    /// The same for one launch, which has some rows of the logits.
    pub(super) fn with_logits<'b>(&'b mut self, logits: Tensor<'b, T>) -> SampleTensors<'b, T> {
        SampleTensors {
            logits,
            temperatures: self.temperatures.clone(),
            top_ks: self.top_ks.clone(),
            top_ps: self.top_ps.clone(),
            min_ps: self.min_ps.clone(),
            seeds: self.seeds.clone(),
            offsets: self.offsets.clone(),
            tokens: self.tokens.reborrow(),
            log_probs: self.log_probs.reborrow(),
            raw_log_probs: self.raw_log_probs.reborrow(),
            cutoffs: self.cutoffs.reborrow(),
        }
    }
}

/// A number of blocks, the tensors, those of [`Teamwork`](super::bodies::select::Teamwork), and their plan.
pub type Sampler<T> = for<'a> unsafe fn(
    &Device,
    usize,
    SampleTensors<'a, T>,
    (TensorMut<'a, u64>, TensorMut<'a, u32>),
    SamplePlan,
) -> Result<(), Error>;

/// The same with the tensors of [`Exchanging`](super::bodies::select::sharded::Exchanging).
pub type ShardSampler<T> = for<'a> unsafe fn(
    &Device,
    usize,
    SampleTensors<'a, T>,
    (TensorMut<'a, Search>, Tensor<'a, u32>, TensorMut<'a, u32>),
    ShardPlan,
) -> Result<(), Error>;

/// The kernels of sampling.
#[derive(Clone, Copy)]
pub struct SampleKernels<T> {
    pub sample: Sampler<T>,
    /// Only the reproducible form has it.
    pub shard: Option<ShardSampler<T>>,
    pub compact: Compact<T>,
}

/// The views of a program's [`Operands`](super::bodies::programs::Operands).
pub struct ProgramTensors<'a, T: Float, Out> {
    pub inputs: [Tensor<'a, T, Aliased>; 2],
    pub outputs: [TensorMut<'a, T>; 2],
    pub affine: [Tensor<'a, T>; 2],
    pub given: [Tensor<'a, T::Compute>; 2],
    pub labels: Tensor<'a, i64>,
    pub results: [TensorMut<'a, Out>; 2],
    pub gathered: [Tensor<'a, u32>; ROUNDS],
    pub partials: TensorMut<'a, u32>,
    pub counters: TensorMut<'a, u64>,
    pub scratch: TensorMut<'a, u32>,
}

/// A number of blocks, those views, and a plan that was made for them.
pub type Runner<T, Out> = unsafe fn(
    &Device,
    usize,
    ProgramTensors<'_, T, Out>,
    ProgramPlan<<T as Float>::Compute>,
) -> Result<(), Error>;

/// The kernels of a program. Each has `streamed`, and those of the others that suit it.
#[derive(Clone, Copy)]
pub struct ProgramKernels<T: Float, Out> {
    pub form: Form,
    pub streamed: Option<Runner<T, Out>>,
    pub tiny: Option<Runner<T, Out>>,
    pub narrow: Option<Runner<T, Out>>,
    pub wide: Option<Runner<T, Out>>,
    pub ragged: Option<Runner<T, Out>>,
    pub strips: Option<Runner<T, Out>>,
    pub walked: Option<Runner<T, Out>>,
    pub compact: Option<Compact<T>>,
}

impl<T: Float, Out> ProgramKernels<T, Out> {
    pub const fn none(form: Form) -> Self {
        let (streamed, tiny, narrow, wide, ragged) = (None, None, None, None, None);
        ProgramKernels {
            form,
            streamed,
            tiny,
            narrow,
            wide,
            ragged,
            strips: None,
            walked: None,
            compact: None,
        }
    }
}

/// A grid, and the arguments of [`add_strips`](super::bodies::programs::add_strips).
pub type StripAdder<T> = for<'a> unsafe fn(
    &Device,
    [usize; 3],
    Tensor<'a, <T as Float>::Compute>,
    TensorMut<'a, T>,
    TensorMut<'a, T>,
    StripPlan,
) -> Result<(), Error>;

/// The arguments of [`tally`](super::bodies::programs::tally).
pub type Tallier<C> = for<'a> unsafe fn(
    &Device,
    Tensor<'a, i64>,
    Tensor<'a, C>,
    TensorMut<'a, C>,
    i64,
    bool,
) -> Result<(), Error>;

/// The kernels of an operation that also has a reproducible form.
#[derive(Clone, Copy)]
pub(super) enum Mode<Fast, Reproducible> {
    Fast(Fast),
    Reproducible(Reproducible),
}
