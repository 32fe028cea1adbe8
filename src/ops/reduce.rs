//! Reductions of whole tensors.

use super::Reduction;
use super::kernels::{Acc, MergeShape, Pass, Shapes};
use super::layout::{self, Axis, Compact, Extent, MAX_BLOCKS, invalid};
use super::strategy::{Regime, Strategy, Tiles};
use crate::distribution::Distribution;
use crate::element::{Element, Value, Widen};
use crate::op::ReduceOp;
use crate::{Buffer, Device, Error, Tensor, TensorMut};

type FirstPass<T, Out, A> = for<'a> fn(
    &Device,
    [usize; 3],
    Tensor<'a, T>,
    TensorMut<'a, Out>,
    TensorMut<'a, A>,
    Pass<A>,
) -> Result<(), Error>;
type SecondPass<Out, A> =
    for<'a> fn(&Device, usize, Tensor<'a, A>, TensorMut<'a, Out>, Pass<A>) -> Result<(), Error>;

/// Blocks along z in one launch.
const MAX_PLANES: usize = 65_535;

/// The reduction `R` of tensors of `T`, as [`operations!`](crate::operations) declares it.
/// [`Reduction`] lists the operators and their types.
pub struct Reduce<T, R: Reduction<T>> {
    passes: [FirstPass<T, R::Out, Acc<T, R>>; 8],
    merge: SecondPass<R::Out, Acc<T, R>>,
    compact: Compact<T>,
    tiles: Tiles,
}

impl<T: Element, R: Reduction<T>> Reduce<T, R> {
    #[doc(hidden)]
    pub const fn __new(
        passes: [FirstPass<T, R::Out, Acc<T, R>>; 8],
        merge: SecondPass<R::Out, Acc<T, R>>,
        compact: Compact<T>,
    ) -> Self
    where
        T: Shapes,
    {
        Reduce { passes, merge, compact, tiles: Tiles::of::<T>() }
    }

    /// Sets up a reduction of `x` over `axes`. A negative axis counts from the end.
    ///
    /// An index counts row-major over the reduced axes, in the tensor's own order of them.
    pub fn over<'a>(&self, x: impl Into<Tensor<'a, T>>, axes: &[isize]) -> ReduceCall<'a, T, R> {
        let kernels = Reduce { ..*self };
        ReduceCall {
            kernels,
            x: x.into(),
            axes: axes.to_vec(),
            init: None,
            keep_dims: false,
            workspace: None,
        }
    }

    /// Sets up a reduction of all of `x` to one value.
    pub fn all<'a>(&self, x: impl Into<Tensor<'a, T>>) -> ReduceCall<'a, T, R> {
        let x = x.into();
        let axes: Vec<isize> = (0..x.shape().len() as isize).collect();
        self.over(x, &axes)
    }
}

/// A reduction that is set up, and that [`run`](Self::run) or [`to_buffer`](Self::to_buffer) starts.
#[must_use]
pub struct ReduceCall<'a, T, R: Reduction<T>> {
    kernels: Reduce<T, R>,
    x: Tensor<'a, T>,
    axes: Vec<isize>,
    init: Option<Acc<T, R>>,
    keep_dims: bool,
    workspace: Option<TensorMut<'a, u8>>,
}

/// A strategy, fitted to a tensor's strides.
struct Schedule {
    strategy: Strategy,
    /// The axes in the strategy's order.
    axes: Vec<Axis>,
    /// The stride of each of the four axes, unless the input has to be copied first.
    strides: Option<[usize; 4]>,
    copy_bytes: usize,
    partial_bytes: usize,
}

fn strides_of(strategy: &Strategy, axes: &[Axis]) -> Option<[usize; 4]> {
    let [a, b, c, d] =
        strategy.runs.clone().map(|run| layout::merged(&axes[run]).map(|(_, stride)| stride));
    Some([a?, b?, c?, d?])
}

impl<'a, T: Element, R: Reduction<T>> ReduceCall<'a, T, R> {
    /// Counts `init` once in each result.
    pub fn init(self, init: <R::Op as ReduceOp<R::Compute>>::Acc) -> Self {
        ReduceCall { init: Some(init), ..self }
    }

    /// Keeps each reduced axis in the output's shape, with length one.
    pub fn keep_dims(self) -> Self {
        ReduceCall { keep_dims: true, ..self }
    }

    /// Gives the call the [`workspace_bytes`](Self::workspace_bytes) that it needs, contiguous and
    /// starting on a multiple of 16. It then allocates nothing on the device, and can be captured in
    /// a graph.
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        ReduceCall { workspace: Some(bytes.into()), ..self }
    }

    /// Whether each axis is reduced.
    fn reduced(&self) -> Result<Vec<bool>, Error> {
        let shape = self.x.shape();
        let mut reduced = vec![false; shape.len()];
        for &axis in &self.axes {
            let place =
                if axis < 0 { shape.len().wrapping_add_signed(axis) } else { axis as usize };
            match reduced.get_mut(place) {
                Some(flag) if !*flag => *flag = true,
                Some(_) => {
                    return invalid(format!("axis {place} is named twice in {:?}", self.axes));
                }
                None => return invalid(format!("there is no axis {axis} in the shape {shape:?}")),
            }
        }
        Ok(reduced)
    }

    /// The shape of the output.
    pub fn output_shape(&self) -> Result<Vec<usize>, Error> {
        let axes = self.x.shape().iter().zip(self.reduced()?);
        Ok(axes
            .filter_map(
                |(&len, is_reduced)| {
                    if is_reduced { self.keep_dims.then_some(1) } else { Some(len) }
                },
            )
            .collect())
    }

    fn schedule(&self) -> Result<Schedule, Error> {
        let (shape, all) = (self.x.shape(), layout::axes(&self.x));
        let strategy = Strategy::new(&self.kernels.tiles, shape, &self.reduced()?);
        let [outer_kept, outer_reduced, kept, len] = strategy.lens;
        let (outputs, count) = (outer_kept * kept, outer_reduced * len);
        if count == 0 && outputs > 0 && self.init.is_none() && !R::Op::ALLOWS_EMPTY {
            return invalid(format!(
                "the axes {:?} of {shape:?} are empty, and this reduction of nothing has no result",
                self.axes
            ));
        }
        if count > R::Compute::MAX_EXTENT {
            return invalid(format!("the index type is too small for {count} elements"));
        }
        let axes: Vec<Axis> = strategy.order.iter().map(|&axis| all[axis]).collect();
        let strides =
            if outputs * count == 0 { Some([1; 4]) } else { strides_of(&strategy, &axes) };
        let bytes = |needed: bool, len: usize, each: usize| {
            len.checked_mul(if needed { each } else { 0 }).filter(|&bytes| bytes < 1 << 62)
        };
        let copy = bytes(strides.is_none(), outputs * count, T::BYTES)
            .map(|bytes| bytes.next_multiple_of(16));
        let partials = bytes(strategy.shares > 1, outputs, strategy.shares * Acc::<T, R>::BYTES);
        let Some((copy_bytes, partial_bytes)) = copy.zip(partials) else {
            return invalid(format!("the workspace for the shape {shape:?} overflows a size"));
        };
        Ok(Schedule { strategy, axes, strides, copy_bytes, partial_bytes })
    }

    /// The device memory that the call needs for itself.
    ///
    /// Usually that is none, or a few partials for each output. It is as much as the input where that
    /// has to be copied first: when kept and reduced axes alternate more than four times, or when
    /// neighbouring axes of one kind cannot be walked with one stride.
    pub fn workspace_bytes(&self) -> Result<usize, Error> {
        self.schedule().map(|schedule| schedule.copy_bytes + schedule.partial_bytes)
    }

    /// Starts the reduction into a new buffer, in row-major order.
    pub fn to_buffer(self) -> Result<Buffer<R::Out>, Error> {
        self.schedule()?;
        let mut y = self.x.device().zeros(self.output_shape()?.iter().product())?;
        self.run(&mut y)?;
        Ok(y)
    }

    /// Starts the reduction into `y`, which is contiguous and has the
    /// [`output_shape`](Self::output_shape), or is a vector of as many elements.
    pub fn run<'y>(self, y: impl Into<TensorMut<'y, R::Out>>) -> Result<(), Error> {
        let (y, shape, schedule) = (y.into(), self.output_shape()?, self.schedule()?);
        let outputs: usize = shape.iter().product();
        if y.shape() != shape && y.shape() != [outputs] {
            return invalid(format!(
                "the output has the shape {:?}, but this reduction gives {shape:?}",
                y.shape()
            ));
        }
        let (input, output) = (Extent::of("the input", &self.x), Extent::of("the output", &y));
        input.apart_from(&output)?;
        let y =
            y.reshape(&[outputs]).or_else(|_| invalid("the output must be contiguous".into()))?;

        let (needed, mut allocated) = (schedule.copy_bytes + schedule.partial_bytes, None);
        let workspace = match self.workspace {
            Some(given) => given,
            None => allocated.insert(self.x.device().zeros::<u8>(needed)?).into(),
        };
        let (place, len) = (Extent::of("the workspace", &workspace), workspace.span());
        place.apart_from(&input).and(place.apart_from(&output))?;
        if len < needed
            || !workspace.address().is_multiple_of(16)
            || layout::merged(&layout::axes(&workspace)) != Some((len, 1))
        {
            return invalid(format!(
                "the workspace must have {needed} contiguous bytes that start on a multiple of 16, but it is {workspace:?}"
            ));
        }
        if outputs == 0 {
            Ok(())
        } else {
            self.kernels.launch(schedule, self.x, y, workspace, self.init)
        }
    }
}

impl<T: Element, R: Reduction<T>> Reduce<T, R> {
    /// Everything has been checked.
    fn launch(
        &self,
        Schedule { strategy, mut axes, strides, copy_bytes, partial_bytes }: Schedule,
        x: Tensor<'_, T>,
        mut y: TensorMut<'_, R::Out>,
        workspace: TensorMut<'_, u8>,
        init: Option<Acc<T, R>>,
    ) -> Result<(), Error> {
        let (device, span) = (x.device(), x.span());
        let (copy, rest) = workspace.split_at(copy_bytes)?;
        let (mut copy, mut partials) =
            (copy.reinterpret::<T>(), rest.split_at(partial_bytes)?.0.reinterpret());
        let x = if strides.is_some() {
            x.strided(0, &[span], &[1])?
        } else {
            let len = strategy.lens.iter().product();
            layout::compact(self.compact, x, &axes, copy.reborrow().split_at(len)?.0)?;
            axes.iter_mut().rfold(1, |inner, (len, stride)| {
                *stride = inner;
                inner * *len
            });
            copy.read_only()
        };
        let [outer_kept, outer_reduced, kept, reduced] =
            strides.or(strides_of(&strategy, &axes)).expect("a contiguous copy merges");

        let Strategy { regime, lens, tiles, share, shares, .. } = strategy;
        let (across, down) = if regime == Regime::Columns {
            ((lens[2], kept), (lens[3], reduced))
        } else {
            ((lens[3], reduced), (lens[2], kept))
        };
        let whole = |elements: usize| elements.wrapping_mul(T::BYTES).is_multiple_of(16);
        let aligned = x.address().is_multiple_of(16)
            && across.1 == 1
            && whole(across.0)
            && [down, (lens[0], outer_kept), (lens[1], outer_reduced)]
                .iter()
                .all(|&(len, stride)| len <= 1 || whole(stride));
        // Smaller tiles take more steps over the same elements, so each block keeps its share.
        let tile = self.tiles.get(regime, aligned);
        let (blocks, finer) =
            (lens[2].div_ceil(tile[0]), self.tiles.get(regime, true)[1] / tile[1]);
        let launch = self.passes[2 * regime as usize + usize::from(!aligned)];
        let mut pass = Pass {
            first: [0, 0],
            lens: [lens[2], lens[3]],
            strides: [kept, reduced],
            outer_strides: [outer_kept, outer_reduced],
            tiles: (tiles * finer).max(1),
            steps: lens[1] * tiles * finer,
            share: share * finer,
            shares,
            count: lens[1] * lens[3],
            init: (init.is_some(), init.unwrap_or(R::Op::default().identity())),
        };
        for plane in (0..lens[0]).step_by(MAX_PLANES) {
            for block in (0..blocks).step_by(MAX_BLOCKS) {
                pass.first = [plane, block];
                let grid =
                    [(blocks - block).min(MAX_BLOCKS), shares, (lens[0] - plane).min(MAX_PLANES)];
                launch(device, grid, x.clone(), y.reborrow(), partials.reborrow(), pass)?;
            }
        }
        let outputs = if shares > 1 { lens[0] * lens[2] } else { 0 };
        for first in (0..outputs).step_by(MAX_BLOCKS) {
            let rows = (outputs - first).min(MAX_BLOCKS);
            let partials =
                partials.read_only().strided(first * shares, &[rows, shares], &[shares, 1])?;
            (self.merge)(
                device,
                rows.div_ceil(MergeShape::ROWS),
                partials,
                y.reborrow().strided(first, &[rows], &[1])?,
                pass,
            )?;
        }
        Ok(())
    }
}
