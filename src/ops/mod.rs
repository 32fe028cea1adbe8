//! Ready-made reductions, softmax, norms, running totals, sorts, top-k, sampling and the kernels of
//! training, on whole tensors.
//!
//! Name the operations that you need in [`operations!`](crate::operations), and only those are
//! compiled.
//!
//! ```
//! use tilefold::{Device, Target};
//!
//! tilefold::operations! {
//!     #[kernels(targets(sm_90))]
//!     mod ops {
//!         pub const SUM: Reduce<i32, Sum>;
//!         pub const SOFTMAX: Softmax<f32>;
//!     }
//! }
//!
//! # fn main() -> Result<(), tilefold::Error> {
//! let device = Device::sim(Target::Gfx942);
//! let x = device.upload(&[1, 2, 3, 4, 5, 6])?;
//! let sums = ops::SUM.over(x.tensor(&[2, 3])?, &[-1]).init(100).to_buffer()?;
//! assert_eq!(sums.to_vec()?, [106i64, 115]);
//!
//! let mut logits = device.upload(&[0.0, f32::NEG_INFINITY, 0.0])?;
//! ops::SOFTMAX.in_place(&mut logits)?;
//! assert_eq!(logits.to_vec()?, [0.5, 0.0, 0.5]);
//! # Ok(())
//! # }
//! ```
//!
//! A result's bits depend on the shape and the axes alone: not on the GPU, the strides or the
//! address. Along the last axis they do not depend on the number of rows either. Softmax, log-softmax
//! and [`LogSumExp`](crate::op::LogSumExp) use the approximate `exp`, so for `f32` and narrower types
//! they differ between vendors in the last bits, unless they are [`Reproducible`].

pub(crate) mod bodies;
mod declare;
mod declare_along;
mod declare_programs;
mod declare_select;
mod reduction;

#[cfg(not(tilefold_device))]
mod across;
#[cfg(not(tilefold_device))]
mod add_norm;
#[cfg(not(tilefold_device))]
mod along;
#[cfg(not(tilefold_device))]
mod columns;
#[cfg(not(tilefold_device))]
mod cross_entropy;
#[cfg(not(tilefold_device))]
mod cumulative;
#[cfg(not(tilefold_device))]
pub(crate) mod launchers;
#[cfg(not(tilefold_device))]
mod layout;
#[cfg(all(not(tilefold_device), feature = "nccl"))]
mod nccl;
#[cfg(not(tilefold_device))]
mod norm_backward;
#[cfg(not(tilefold_device))]
mod normalize;
#[cfg(not(tilefold_device))]
mod programs;
#[cfg(not(tilefold_device))]
mod ranks;
#[cfg(not(tilefold_device))]
mod reduce;
#[cfg(not(tilefold_device))]
mod rows;
#[cfg(not(tilefold_device))]
mod sample;
#[cfg(not(tilefold_device))]
mod segments;
#[cfg(not(tilefold_device))]
mod softmax_backward;
#[cfg(not(tilefold_device))]
mod sort;
#[cfg(not(tilefold_device))]
mod strategy;
#[cfg(not(tilefold_device))]
mod teams;
#[cfg(not(tilefold_device))]
mod top_k;
#[cfg(not(tilefold_device))]
mod workspace;

#[cfg(not(tilefold_device))]
pub use add_norm::{AddLayerNorm, AddNorm, AddNormCall, AddRmsNorm};
#[cfg(not(tilefold_device))]
pub use cross_entropy::{CrossEntropy, CrossEntropyCall};
#[cfg(not(tilefold_device))]
pub use cumulative::{Cumulative, CumulativeCall};
#[cfg(not(tilefold_device))]
pub use norm_backward::{LayerNormBackward, NormBackward, NormBackwardCall, RmsNormBackward};
#[cfg(not(tilefold_device))]
pub use normalize::{LayerNorm, LogSoftmax, NormCall, Normalize, RmsNorm, Softmax};
#[cfg(not(tilefold_device))]
pub use ranks::Ranks;
#[cfg(not(tilefold_device))]
pub use reduce::{Reduce, ReduceCall};
pub use reduction::{In, Mean, Reduction, Variance};
#[cfg(not(tilefold_device))]
pub use sample::{Sample, SampleCall, Setting};
#[cfg(not(tilefold_device))]
pub use softmax_backward::{
    LogSoftmaxBackward, SoftmaxBackward, SoftmaxBackwardCall, SoftmaxGradient,
};
#[cfg(not(tilefold_device))]
pub use sort::{Sort, SortCall};
#[cfg(not(tilefold_device))]
pub use top_k::{TopK, TopKCall};

/// In [`operations!`](crate::operations), the form of the operation `O` whose bits follow from the values
/// along its axis alone. The vendor, the batch, the strides and the number of [`Ranks`] change none, nor
/// does a later release.
///
/// It has the type and the calls of `O`, so a program can choose between the two at run time, and the name
/// checks nothing outside the macro. Only this form can end a call with `run_sharded`.
///
/// NaN payloads are exempt. A call has fewer than 2^31 rows, of at most 2^30 elements, or 2^35 in a reduction.
///
/// | `O` | for |
/// |---|---|
/// | `Reduce<T, R>` | floats, with `Sum`, `Mean`, `Variance`, `LogSumExp`, `Max`, `Min`, `ArgMax` or `ArgMin`, and no `init` |
/// | `Softmax<T>`, `LogSoftmax<T>`, `SoftmaxBackward<T>`, `LogSoftmaxBackward<T>` | floats |
/// | `RmsNorm<T>`, `LayerNorm<T>`, `CrossEntropy<T>` | floats |
/// | `Sample<T>`, `TopK<T>` | the types of `O` |
pub type Reproducible<O> = O;
