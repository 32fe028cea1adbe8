//! The first few of each line of a tensor.

mod sharded;

use super::along::Along;
use super::bodies::group::{Group, THREADS};
use super::bodies::select::{EACH_OF_SHORT, LONGEST_SHORT, MOST_LISTED, TopKPlan};
use super::launchers::TopKKernels;
use super::layout::invalid;
use super::teams::{LEN_BITS, Teams};
use super::workspace::Needs;
use crate::element::Number;
use crate::{Buffer, Error, Tensor, TensorMut};

/// The `k` largest or smallest elements along one axis of tensors of `T`, sorted and with their indices, as
/// [`operations!`](crate::operations) declares it. It is PyTorch's `topk`.
///
/// ```
/// tilefold::operations! {
///     #[kernels(targets(sm_90))]
///     mod ops {
///         pub const TOP: TopK<f32>;
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let x = device.upload(&[1.0, 7.0, 3.0, 7.0, 2.0])?;
/// let (values, indices) = ops::TOP.along(&x, -1, 3).to_buffers()?;
/// assert_eq!((values.to_vec()?, indices.to_vec()?), (vec![7.0, 7.0, 3.0], vec![1, 3, 2]));
/// # Ok(())
/// # }
/// ```
///
/// NaN is the greatest, the two zeros are equal, and of equal elements the one with the lower index comes
/// first. So the result is the same on every device and in any batch.
///
/// It takes one launch, which reads a line once and then again those parts of it that can hold a winner.
/// `k` is at most 2048; [`SortCall::first`](super::SortCall::first) takes any. The axis has at most 2^30
/// elements, and at most 32 blocks share one line.
pub struct TopK<T> {
    kernels: TopKKernels<T>,
}

/// A top-k that is set up, and that [`run`](Self::run) or [`to_buffers`](Self::to_buffers) starts.
#[must_use]
pub struct TopKCall<'a, T> {
    kernels: TopKKernels<T>,
    x: Tensor<'a, T>,
    axis: isize,
    k: usize,
    largest: bool,
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Number> TopK<T> {
    #[doc(hidden)]
    pub const fn __new(kernels: TopKKernels<T>) -> Self {
        TopK { kernels }
    }

    /// Sets it up for the `k` largest along `axis` of `x`. A negative axis counts from the end.
    pub fn along<'a>(&self, x: impl Into<Tensor<'a, T>>, axis: isize, k: usize) -> TopKCall<'a, T> {
        TopKCall { kernels: self.kernels, x: x.into(), axis, k, largest: true, workspace: None }
    }
}

impl<'a, T: Number> TopKCall<'a, T> {
    /// The smallest instead, the least first.
    pub fn smallest(self) -> Self {
        TopKCall { largest: false, ..self }
    }

    /// As [`ReduceCall::workspace`](super::ReduceCall::workspace).
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        TopKCall { workspace: Some(bytes.into()), ..self }
    }

    fn plan(&self) -> Result<(Along<'a, T>, Teams, Needs), Error> {
        let (along, k) = (Along::new(&self.x, self.axis, LEN_BITS)?, self.k);
        let len = along.lens[1];
        if k > len {
            return invalid(format!("there are no top {k} on an axis of {len} elements"));
        }
        let (teams, needs) = self.plan_for(&along)?;
        Ok((along, teams, needs))
    }

    /// For the questions before a run. The axis of a reproducible call may be a shard, and so shorter than k.
    fn lines(&self) -> Result<Along<'a, T>, Error> {
        match self.kernels.merge {
            Some(_) => Along::of_shard(&self.x, self.axis, LEN_BITS),
            None => Ok(self.plan()?.0),
        }
    }

    fn plan_for(&self, along: &Along<'a, T>) -> Result<(Teams, Needs), Error> {
        let (k, len) = (self.k, along.lens[1]);
        if k > MOST_LISTED as usize {
            return invalid(format!(
                "`TopK` takes a k of at most {MOST_LISTED}, not {k}: use `Sort` with `first({k})`"
            ));
        }
        let teams = Teams::new::<T>(len, usize::MAX);
        let needs = Needs { copy_bytes: along.copy_bytes(), ..teams.needs(along.lines()) };
        Ok((teams, needs))
    }

    /// The shape of the values, and of the indices.
    pub fn output_shape(&self) -> Result<Vec<usize>, Error> {
        Ok(self.lines()?.output_shape(self.k).to_vec())
    }

    /// The device memory that the call needs for itself: none for lines of up to 8192 elements, and else at
    /// most 9 MiB. A copy may come on top, as for
    /// [`CumulativeCall`](super::CumulativeCall::workspace_bytes).
    pub fn workspace_bytes(&self) -> Result<usize, Error> {
        Ok(self.plan_for(&self.lines()?)?.1.bytes())
    }

    /// Starts it into new buffers for the values and the indices, in row-major order.
    pub fn to_buffers(self) -> Result<(Buffer<T>, Buffer<i64>), Error> {
        let (device, len) = (self.x.device(), self.plan()?.0.lines() * self.k);
        let (mut values, mut indices) = (device.zeros(len)?, device.zeros(len)?);
        self.run(&mut values, &mut indices)?;
        Ok((values, indices))
    }

    /// Starts it into two tensors that are contiguous and have the [`output_shape`](Self::output_shape), or
    /// are vectors of as many elements. They lie apart from the input.
    pub fn run<'y>(
        self,
        values: impl Into<TensorMut<'y, T>>,
        indices: impl Into<TensorMut<'y, i64>>,
    ) -> Result<(), Error> {
        let (along, teams, needs) = self.plan()?;
        let (mut values, mut indices) = along.values_and_indices(
            self.k,
            (values.into(), indices.into()),
            (needs, self.workspace.as_ref()),
        )?;
        if values.span() == 0 {
            return Ok(());
        }
        let (device, kernels, len) = (self.x.device(), self.kernels, along.lens[1]);
        needs.provide(device, self.workspace, |mut parts| {
            along.for_each_piece(
                (kernels.compact, parts.copy),
                [teams.rows_at_once(), self.k],
                |piece| {
                    let (cover, count) = (teams.cover(piece.lines), piece.lines.count as usize);
                    let (kernel, blocks) = if len <= LONGEST_SHORT {
                        let lanes = Group::for_each_of(len.div_ceil(EACH_OF_SHORT) as u32).lanes();
                        (kernels.short, (count * lanes as usize).div_ceil(THREADS))
                    } else {
                        (kernels.long, count * teams.parts)
                    };
                    let values = values.reborrow().split_at(piece.first_output)?.1;
                    let indices = indices.reborrow().split_at(piece.first_output)?.1;
                    let plan = TopKPlan { cover, k: self.k as u32, largest: self.largest };
                    let workspace =
                        (parts.counters.reborrow(), parts.partials.reborrow().reinterpret());
                    // SAFETY: the plan and the grid cover these lines, and `teams` sized the workspace.
                    unsafe {
                        kernel(
                            device,
                            blocks,
                            piece.x,
                            values,
                            indices,
                            workspace.0,
                            workspace.1,
                            plan,
                        )
                    }
                },
            )
        })
    }
}
