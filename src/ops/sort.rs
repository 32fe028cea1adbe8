//! Sorting and top-k of whole tensors.

use super::along::{Along, Piece};
use super::bodies::group::Divisor;
use super::bodies::sort::{RUN, STRETCH};
use super::bodies::{SORT_THREADS, SortPlan};
use super::launchers::SortKernels;
use super::layout::{MAX_THREADS, PerAxis, invalid};
use super::workspace::Needs;
use crate::element::Number;
use crate::sort::entry::entry_bytes;
use crate::{Buffer, Error, Tensor, TensorMut};

/// The most elements whose stretches are merged at once, unless one line has more. It bounds the workspace.
const MOST_MERGED: usize = 1 << 24;

/// A stable sort along one axis of tensors of `T`, as [`operations!`](crate::operations) declares it. It
/// gives the values and their indices, and so serves as PyTorch's `sort`, `argsort` and `topk`.
///
/// The order is that of [`sort`](crate::sort): NaN is the greatest, and of equal elements the one with the
/// lower index comes first. The axis has at most 2^28 elements. One of up to 2176 takes one launch, and
/// each doubling beyond that another.
pub struct Sort<T> {
    kernels: SortKernels<T>,
}

/// A sort that is set up, and that [`run`](Self::run) or [`to_buffers`](Self::to_buffers) starts.
#[must_use]
pub struct SortCall<'a, T> {
    kernels: SortKernels<T>,
    x: Tensor<'a, T>,
    axis: isize,
    descending: bool,
    first: Option<usize>,
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Number> Sort<T> {
    #[doc(hidden)]
    pub const fn __new(kernels: SortKernels<T>) -> Self {
        Sort { kernels }
    }

    /// Sets it up along `axis` of `x`, the least first. A negative axis counts from the end.
    pub fn along<'a>(&self, x: impl Into<Tensor<'a, T>>, axis: isize) -> SortCall<'a, T> {
        SortCall {
            kernels: self.kernels,
            x: x.into(),
            axis,
            descending: false,
            first: None,
            workspace: None,
        }
    }
}

/// A line between two launches: sorted stretches of `width` elements, of which each has kept its first.
#[derive(Clone, Copy)]
struct Stretches {
    len: usize,
    width: usize,
    wanted: usize,
}

impl Stretches {
    fn count(self) -> usize {
        self.len.div_ceil(self.width).max(1)
    }

    fn kept(self) -> usize {
        self.wanted.min(self.width)
    }

    /// The elements that they have kept in all.
    fn stored(self) -> usize {
        let before = self.count() - 1;
        before * self.kept() + self.wanted.min(self.len - before * self.width)
    }

    fn lines_at_once(self) -> usize {
        match self.count() {
            1 => MAX_THREADS / SORT_THREADS,
            count => (MOST_MERGED / (count * self.kept().max(1)))
                .min(MAX_THREADS / (count * self.width))
                .max(1),
        }
    }

    /// The elements of each of the two buffers that the merges alternate between.
    fn room(self, lines: usize) -> usize {
        if self.count() == 1 {
            0
        } else {
            (lines.min(self.lines_at_once()) * self.stored()).next_multiple_of(16)
        }
    }
}

impl<'a, T: Number> SortCall<'a, T> {
    /// The greatest first.
    pub fn descending(self) -> Self {
        SortCall { descending: true, ..self }
    }

    /// Gives only the first `k` of each line, which has at least that many. With
    /// [`descending`](Self::descending) that is the top `k`.
    pub fn first(self, k: usize) -> Self {
        SortCall { first: Some(k), ..self }
    }

    /// As [`ReduceCall::workspace`](super::ReduceCall::workspace).
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        SortCall { workspace: Some(bytes.into()), ..self }
    }

    fn plan(&self) -> Result<(Along<'a, T>, Stretches, Needs), Error> {
        let along = Along::new(&self.x, self.axis, 28)?;
        let (len, wanted) = (along.lens[1], self.first.unwrap_or(along.lens[1]));
        if wanted > len {
            return invalid(format!("there are no first {wanted} on an axis of {len} elements"));
        }
        let stretches = Stretches { len, width: STRETCH, wanted };
        let partial_bytes = 2 * stretches.room(along.lines()) * entry_bytes(T::BYTES);
        let needs = Needs { copy_bytes: along.copy_bytes(), counters: 0, partial_bytes };
        Ok((along, stretches, needs))
    }

    fn kept_shape(&self) -> Result<PerAxis<usize>, Error> {
        let (along, stretches, _) = self.plan()?;
        Ok(along.output_shape(stretches.wanted))
    }

    /// The shape of the values, and of the indices.
    pub fn output_shape(&self) -> Result<Vec<usize>, Error> {
        Ok(self.kept_shape()?.to_vec())
    }

    /// The device memory that the call needs for itself. An axis of more than 2176 elements takes 16
    /// bytes, or 24 for 8-byte numbers, for each element that is kept of each 2176, for up to 2^24 of them
    /// or for one line. A copy may come on top, as for [`CumulativeCall`](super::CumulativeCall::workspace_bytes).
    pub fn workspace_bytes(&self) -> Result<usize, Error> {
        Ok(self.plan()?.2.bytes())
    }

    /// Starts it into new buffers for the values and the indices, in row-major order.
    pub fn to_buffers(self) -> Result<(Buffer<T>, Buffer<i64>), Error> {
        let (device, len) = (self.x.device(), self.kept_shape()?.iter().product());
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
        let (along, stretches, needs) = self.plan()?;
        let (mut values, mut indices) = along.values_and_indices(
            stretches.wanted,
            (values.into(), indices.into()),
            (needs, self.workspace.as_ref()),
        )?;
        if values.span() == 0 {
            return Ok(());
        }
        let job = Job { kernels: self.kernels, descending: self.descending, stretches };
        needs.provide(self.x.device(), self.workspace, |parts| {
            let (mut one, mut other) = parts.partials.split_at(needs.partial_bytes / 2)?;
            let sizes = [stretches.lines_at_once(), stretches.wanted];
            along.for_each_piece((job.kernels.compact, parts.copy), sizes, |piece| {
                let values = values.reborrow().split_at(piece.first_output)?.1;
                let indices = indices.reborrow().split_at(piece.first_output)?.1;
                job.launch(piece, [one.reborrow(), other.reborrow()], values, indices)
            })
        })
    }
}

struct Job<T> {
    kernels: SortKernels<T>,
    descending: bool,
    /// As the first launch leaves them.
    stretches: Stretches,
}

impl<T: Number> Job<T> {
    fn launch(
        &self,
        Piece { x, lines, .. }: Piece<'_, T>,
        mut spare: [TensorMut<'_, u8>; 2],
        mut values: TensorMut<'_, T>,
        mut indices: TensorMut<'_, i64>,
    ) -> Result<(), Error> {
        let (count, runs) = (lines.count as usize, lines.len.div_ceil(RUN));
        let (mut before, mut after) = (self.stretches, self.stretches);
        loop {
            let (stretches, shares) = (count * after.count(), after.kept().div_ceil(STRETCH));
            let (kernel, parts, blocks) = if after.width > STRETCH {
                (self.kernels.merge, shares, stretches * shares)
            } else if 2 * runs <= SORT_THREADS {
                (self.kernels.short, runs, count.div_ceil(SORT_THREADS / runs))
            } else {
                (self.kernels.long, 1, stretches)
            };
            let plan = SortPlan {
                lines,
                stretches: Divisor::new(after.count()),
                parts: Divisor::new(parts),
                lens: [lines.len, after.wanted].map(Divisor::new),
                is_dense: lines.inner.divisor == 1
                    && lines.strides.map(|of| [of[0], of[1]])
                        == [[lines.len, 1], [after.wanted, 1]],
                kept: [before, after].map(|of| of.kept() as u32),
                stored: [before, after].map(|of| of.stored() as u32),
                descending: self.descending,
            };
            let [from, to] = &mut spare;
            let (from, to, values, indices) =
                (from.read_only(), to.reborrow(), values.reborrow(), indices.reborrow());
            // SAFETY: the plan and the grid cover these lines, and `room` sized the spare buffers.
            unsafe { kernel(x.device(), blocks, x.clone(), from, to, values, indices, plan) }?;
            if after.count() == 1 {
                return Ok(());
            }
            spare.swap(0, 1);
            (before, after) = (after, Stretches { width: 2 * after.width, ..after });
        }
    }
}
