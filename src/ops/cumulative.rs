//! Running totals of whole tensors.

use super::Reduction;
use super::along::{Along, Piece, flat_output};
use super::bodies::group::{Divisor, THREADS, UNIT};
use super::bodies::staging::{EACH, TILE};
use super::bodies::{Acc, SCAN_THREADS, ScanPlan, box_len};
use super::launchers::CumulativeKernels;
use super::layout::{self, Extent, MAX_THREADS, rounds};
use super::workspace::Needs;
use crate::element::{Element, Widen};
use crate::{Buffer, Error, Tensor, TensorMut};

/// From this many columns on, a thread for each fills enough of the GPU.
const ENOUGH_COLUMNS: usize = 1024;

/// The running reduction `R` along one axis of tensors of `T`, as [`operations!`](crate::operations)
/// declares it: `Cumulative<f32, Sum>` is PyTorch's `cumsum`, and `Product`, `Max`, `Min` and `LogSumExp`
/// give its other four. [`Reduction`] has the types. The output is a scalar type.
///
/// It reads its input once. Its order of combining follows from the shape and the axis, and along the
/// last axis from that length alone. So floats have the same bits in every run and on every GPU, but for
/// `LogSumExp` of `f32` and narrower types. The axis has at most 2^32 elements.
pub struct Cumulative<T, R: Reduction<T>> {
    kernels: CumulativeKernels<T, R>,
}

/// A running reduction that is set up, and that [`run`](Self::run) or [`to_buffer`](Self::to_buffer) starts.
#[must_use]
pub struct CumulativeCall<'a, T, R: Reduction<T>> {
    kernels: CumulativeKernels<T, R>,
    x: Tensor<'a, T>,
    axis: isize,
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Element, R: Reduction<T, Out: Element>> Cumulative<T, R> {
    #[doc(hidden)]
    pub const fn __new(kernels: CumulativeKernels<T, R>) -> Self {
        Cumulative { kernels }
    }

    /// Sets it up along `axis` of `x`. A negative axis counts from the end.
    pub fn along<'a>(&self, x: impl Into<Tensor<'a, T>>, axis: isize) -> CumulativeCall<'a, T, R> {
        CumulativeCall {
            kernels: CumulativeKernels { ..self.kernels },
            x: x.into(),
            axis,
            workspace: None,
        }
    }
}

/// Who takes a line. It fixes the bits.
#[derive(Clone, Copy)]
enum Takers {
    Thread,
    /// A power of two of a block's threads.
    Threads(usize),
    Blocks(usize),
}

impl Takers {
    fn of([outer, len, inner]: [usize; 3]) -> Takers {
        match len {
            _ if len <= EACH / 2 || (inner > 1 && outer * inner >= ENOUGH_COLUMNS) => {
                Takers::Thread
            }
            ..=TILE => Takers::Threads(len.div_ceil(EACH).next_power_of_two()),
            _ => Takers::Blocks(len.div_ceil(TILE)),
        }
    }

    fn threads(self) -> usize {
        match self {
            Takers::Thread => 1,
            Takers::Threads(threads) => threads,
            Takers::Blocks(blocks) => blocks * SCAN_THREADS,
        }
    }

    /// Those of one line.
    fn boxes(self) -> usize {
        rounds(self.threads().div_ceil(SCAN_THREADS), UNIT)[0]
    }
}

impl<'a, T: Element, R: Reduction<T, Out: Element>> CumulativeCall<'a, T, R> {
    /// As [`ReduceCall::workspace`](super::ReduceCall::workspace).
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        CumulativeCall { workspace: Some(bytes.into()), ..self }
    }

    fn plan(&self) -> Result<(Along<'a, T>, Takers, Needs), Error> {
        let along = Along::new(&self.x, self.axis, 32)?;
        if along.lens[1] > R::Compute::MAX_EXTENT {
            return layout::invalid(format!(
                "the index type is too small for {} elements",
                along.lens[1]
            ));
        }
        let takers = Takers::of(along.lens);
        let boxes = takers.boxes() * along.lines().min(MAX_THREADS / takers.threads());
        let needs = Needs {
            copy_bytes: along.copy_bytes(),
            counters: boxes * box_len::<Acc<T, R>>(),
            partial_bytes: 0,
        };
        Ok((along, takers, needs))
    }

    /// The device memory that the call needs for itself: a few bytes for each 4096 elements of an axis
    /// that is longer than that. It is as much as the input where the axes before the chosen one, or those
    /// after it, cannot be walked with one stride.
    pub fn workspace_bytes(&self) -> Result<usize, Error> {
        Ok(self.plan()?.2.bytes())
    }

    /// Starts it into a new buffer, in row-major order.
    pub fn to_buffer(self) -> Result<Buffer<R::Out>, Error> {
        self.plan()?;
        let mut y = self.x.device().zeros(self.x.shape().iter().product())?;
        self.run(&mut y)?;
        Ok(y)
    }

    /// Starts it into `y`, which is contiguous and has the input's shape, or is a vector of as many
    /// elements. The two lie apart.
    pub fn run<'y>(self, y: impl Into<TensorMut<'y, R::Out>>) -> Result<(), Error> {
        let ((along, takers, needs), device, kernels) =
            (self.plan()?, self.x.device(), self.kernels);
        let mut y = flat_output("the output", y.into(), self.x.shape())?;
        let (input, output) = (Extent::of("the input", &self.x), Extent::of("the output", &y));
        input.apart_from(&output)?;
        if let Some(given) = &self.workspace {
            needs.check(given, &[&input, &output])?;
        }
        let ([_, len, inner], most) = (along.lens, MAX_THREADS / takers.threads());
        needs.provide(device, self.workspace, |mut parts| {
            along.for_each_piece(
                (kernels.compact, parts.copy),
                [most, len],
                |Piece { x, first_output, lines }| {
                    let (y, count) = (y.reborrow().split_at(first_output)?.1, lines.count as usize);
                    let [from, to] = lines.strides;
                    let aligned = [
                        inner == 1
                            && from[1] == 1
                            && layout::is_aligned(&x, len, [(count, from[0])]),
                        inner == 1 && layout::is_aligned(&y, len, [(count, to[0])]),
                    ];
                    let (levels, parts_of_line) =
                        (takers.threads().ilog2(), takers.threads().div_ceil(SCAN_THREADS));
                    let whole = [0, 1].map(|side| match takers {
                        _ if !aligned[side] => 0,
                        Takers::Blocks(_) => (len / TILE) as u32,
                        _ if [len, lines.strides[side][0]] == [EACH << levels; 2] => {
                            (count * len / TILE) as u32
                        }
                        _ => 0,
                    });
                    let plan = ScanPlan {
                        whole,
                        lines,
                        levels,
                        parts: Divisor::new(parts_of_line),
                        boxes: takers.boxes() as u32,
                        aligned,
                    };
                    let (kernel, threads) = match takers {
                        Takers::Thread => (kernels.whole, THREADS),
                        Takers::Threads(_) => (kernels.short, SCAN_THREADS),
                        Takers::Blocks(_) => (kernels.long, SCAN_THREADS),
                    };
                    (kernels.clear)(
                        device,
                        needs.counters.div_ceil(SCAN_THREADS),
                        parts.counters.reborrow(),
                    )?;
                    let blocks = (count * takers.threads()).div_ceil(threads);
                    // SAFETY: the plan and the grid cover these lines, and their boxes are clear.
                    unsafe { kernel(device, blocks, x, y, parts.counters.reborrow(), plan) }
                },
            )
        })
    }
}
