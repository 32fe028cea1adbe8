//! Reductions of whole tensors.

use super::bodies::{Acc, Finish, box_len};
use super::launchers::{Compact, Mode, ReduceKernels, Reducer};
use super::layout::{self, Axis, Extent, PerAxis, invalid};
use super::programs::Reducible;
use super::ranks::{self, Ranks};
use super::strategy::Strategy;
use super::workspace::{Needs, Parts};
use super::{Reduction, columns, rows};
use crate::element::{Element, Value, Widen};
use crate::op::ReduceOp;
use crate::{Buffer, Error, Tensor, TensorMut};
use arrayvec::ArrayVec;

/// One more than a tensor can have, so that a list that is too long still shows its fault.
const NAMED_AXES: usize = 17;

/// The reduction `R` of tensors of `T`, as [`operations!`](crate::operations) declares it.
/// [`Reduction`] lists the operators and their types.
pub struct Reduce<T, R: Reduction<T>> {
    kernels: Kernels<T, R>,
    /// The reproducible form's name and its kernel that copies, for [`run_across`](Self::run_across).
    pub(super) across: Option<(&'static str, Compact<T>)>,
}

/// Only a float has the kernels of a program, so they hide behind [`Reducible::run`].
type Hidden<T, Out> = fn(Reducible<'_, '_, T, Out>) -> Result<usize, Error>;
type Kernels<T, R> = Mode<ReduceKernels<T, R>, Hidden<T, <R as Reduction<T>>::Out>>;

impl<T: Element, R: Reduction<T>> Reduce<T, R> {
    #[doc(hidden)]
    pub const fn __new(kernels: ReduceKernels<T, R>) -> Self {
        Reduce { kernels: Mode::Fast(kernels), across: None }
    }

    #[doc(hidden)]
    pub const fn __reproducible(
        run: Hidden<T, R::Out>,
        name: &'static str,
        compact: Compact<T>,
    ) -> Self {
        Reduce { kernels: Mode::Reproducible(run), across: Some((name, compact)) }
    }

    /// Sets up a reduction of `x` over `axes`. A negative axis counts from the end.
    ///
    /// An index counts row-major over the reduced axes, in the tensor's own order of them.
    pub fn over<'a>(&self, x: impl Into<Tensor<'a, T>>, axes: &[isize]) -> ReduceCall<'a, T, R> {
        ReduceCall {
            kernels: self.kernels.clone(),
            x: x.into(),
            axes: axes.iter().copied().take(NAMED_AXES).collect(),
            init: None,
            keep_dims: false,
            workspace: None,
        }
    }

    /// Sets up a reduction of all of `x` to one value.
    pub fn all<'a>(&self, x: impl Into<Tensor<'a, T>>) -> ReduceCall<'a, T, R> {
        let x = x.into();
        let axes: PerAxis<isize> = (0..x.shape().len() as isize).collect();
        self.over(x, &axes)
    }
}

/// A reduction that is set up, and that [`run`](Self::run) or [`to_buffer`](Self::to_buffer) starts.
#[must_use]
pub struct ReduceCall<'a, T, R: Reduction<T>> {
    kernels: Kernels<T, R>,
    x: Tensor<'a, T>,
    axes: ArrayVec<isize, NAMED_AXES>,
    init: Option<Acc<T, R>>,
    keep_dims: bool,
    workspace: Option<TensorMut<'a, u8>>,
}

enum Layout {
    Rows(rows::Layout),
    Columns(columns::Layout),
}

/// A strategy, fitted to a tensor's strides.
struct Schedule {
    strategy: Strategy,
    layout: Layout,
    /// The axes in the strategy's order.
    axes: PerAxis<Axis>,
    /// The stride of each of the four axes, unless the input has to be copied first.
    strides: Option<[usize; 4]>,
    /// The bytes of that copy and of a partial, and the counters that a box takes.
    sizes: [usize; 3],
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
    /// starting on a multiple of 16. They may hold anything, but for what a failed launch left
    /// there. The call then allocates nothing on the
    /// device, and can be captured in a graph.
    ///
    /// Without this, a call uses a buffer that its [`Device`](crate::Device) keeps.
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        ReduceCall { workspace: Some(bytes.into()), ..self }
    }

    /// Whether each axis is reduced.
    fn reduced(&self) -> Result<PerAxis<bool>, Error> {
        let shape = self.x.shape();
        let mut reduced: PerAxis<bool> = shape.iter().map(|_| false).collect();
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

    fn kept_shape(&self) -> Result<PerAxis<usize>, Error> {
        let kept = |(&len, is_reduced): (&usize, bool)| {
            if is_reduced { self.keep_dims.then_some(1) } else { Some(len) }
        };
        Ok(self.x.shape().iter().zip(self.reduced()?).filter_map(kept).collect())
    }

    /// The shape of the output.
    pub fn output_shape(&self) -> Result<Vec<usize>, Error> {
        Ok(self.kept_shape()?.to_vec())
    }

    fn schedule(&self) -> Result<Schedule, Error> {
        let (shape, all) = (self.x.shape(), layout::axes(&self.x));
        let strategy = Strategy::new(shape, &self.reduced()?);
        layout::check_size(shape)?;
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
        let axes: PerAxis<Axis> = strategy.order.iter().map(|&axis| all[axis]).collect();
        let strides =
            if outputs * count == 0 { Some([0; 4]) } else { strides_of(&strategy, &axes) };
        // No outputs need no plan, and the other axes may then be of any length.
        let lens = if outputs == 0 { [0; 4] } else { strategy.lens };
        let layout = if strategy.along_last {
            Layout::Rows(rows::Layout::new::<T>(lens))
        } else {
            Layout::Columns(columns::Layout::new::<T>(lens))
        };
        let copied = if strides.is_none() { outputs * count } else { 0 };
        let sizes =
            [(copied * T::BYTES).next_multiple_of(16), Acc::<T, R>::BYTES, box_len::<Acc<T, R>>()];
        Ok(Schedule { strategy, layout, axes, strides, sizes })
    }

    /// The device memory that the call needs for itself.
    ///
    /// Usually that is none, or a few partials for each output. It is as much as the input where that
    /// has to be copied first: when kept and reduced axes alternate more than four times, or when
    /// neighbouring axes of one kind cannot be walked with one stride.
    ///
    /// Along the last axis of a contiguous tensor, it is enough for fewer and for shorter rows too.
    pub fn workspace_bytes(&self) -> Result<usize, Error> {
        if let Mode::Reproducible(run) = self.kernels {
            // It may be an empty shard, which is no fault.
            return run(Reducible { allows_empty: true, ..self.reducible()? });
        }
        let schedule = self.schedule()?;
        Ok(match &schedule.layout {
            Layout::Rows(layout) => schedule.needs_of(layout.most_slots(schedule.sizes[2])).bytes(),
            Layout::Columns(_) => schedule.needs().bytes(),
        })
    }

    /// Starts the reduction into a new buffer, in row-major order.
    pub fn to_buffer(self) -> Result<Buffer<R::Out>, Error> {
        self.workspace_bytes()?;
        let mut y = self.x.device().zeros(self.output_shape()?.iter().product())?;
        self.run(&mut y)?;
        Ok(y)
    }

    fn reducible(&self) -> Result<Reducible<'a, 'static, T, R::Out>, Error> {
        if self.init.is_some() {
            return invalid("a reproducible reduction takes no `init`".into());
        }
        let (x, reduced) = (self.x.clone(), self.reduced()?);
        Ok(Reducible {
            x,
            reduced,
            y: None,
            workspace: None,
            ranks: None,
            allows_empty: R::Op::ALLOWS_EMPTY,
        })
    }

    /// `y` as a vector, if it fits.
    fn output<'y>(&self, y: TensorMut<'y, R::Out>) -> Result<TensorMut<'y, R::Out>, Error> {
        let shape = self.kept_shape()?;
        let outputs: usize = shape.iter().product();
        if y.shape() != &shape[..] && y.shape() != [outputs] {
            return invalid(format!(
                "the output has the shape {:?}, but this reduction gives {shape:?}",
                y.shape()
            ));
        }
        Extent::of("the input", &self.x).apart_from(&Extent::of("the output", &y))?;
        y.reshape(&[outputs]).or_else(|_| invalid("the output must be contiguous".into()))
    }

    /// [`run`](Self::run) on this rank's shard of the outermost reduced axis. Each rank gets the whole result,
    /// and an index counts over all shards. See [`Ranks`].
    pub fn run_sharded<'y>(
        self,
        ranks: &mut dyn Ranks,
        y: impl Into<TensorMut<'y, R::Out>>,
    ) -> Result<(), Error> {
        let checked = match self.kernels {
            Mode::Fast(_) => Err(ranks::not_reproducible()),
            Mode::Reproducible(_) if self.axes.is_empty() => {
                invalid("a sharded reduction needs an axis".into())
            }
            Mode::Reproducible(run) => {
                self.reducible().and_then(|call| Ok((run, call, self.output(y.into())?)))
            }
        };
        let (run, Reducible { x, reduced, allows_empty, .. }, y) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(ranks.refuse(self.x.device(), error)),
        };
        run(Reducible {
            x,
            reduced,
            y: Some(y),
            workspace: self.workspace,
            ranks: Some(ranks),
            allows_empty,
        })
        .map(drop)
    }

    /// Starts the reduction into `y`, which is contiguous and has the
    /// [`output_shape`](Self::output_shape), or is a vector of as many elements.
    pub fn run<'y>(self, y: impl Into<TensorMut<'y, R::Out>>) -> Result<(), Error> {
        let kernels = match &self.kernels {
            Mode::Fast(kernels) => kernels.clone(),
            Mode::Reproducible(run) => {
                let (call, y) = (self.reducible()?, Some(self.output(y.into())?));
                return run(Reducible { y, workspace: self.workspace, ..call }).map(drop);
            }
        };
        let (schedule, y) = (self.schedule()?, self.output(y.into())?);
        let (input, output) = (Extent::of("the input", &self.x), Extent::of("the output", &y));
        let (outputs, ReduceCall { x, init, workspace, .. }) = (y.span(), self);
        let (device, needs) = (x.device(), schedule.needs());
        if let Some(given) = &workspace {
            needs.check(given, &[&input, &output])?;
        }
        if outputs == 0 {
            return Ok(());
        }
        needs.lend(device, workspace, |parts| {
            let (mut allocated, schedule) =
                (None, if parts.is_some() { schedule } else { schedule.frugal() });
            let needs = schedule.needs();
            let parts = match parts {
                Some(parts) => parts,
                None => needs.cut(allocated.insert(device.zeros::<u8>(needs.bytes())?).into())?,
            };
            schedule.launch(&kernels, x, y, parts, init)
        })
    }
}

/// The checked tensors of a call, as two kept and two reduced axes.
pub(super) struct Job<'a, T, R: Reduction<T>> {
    pub kernels: &'a ReduceKernels<T, R>,
    /// The input's span and the output, as vectors.
    pub x: Tensor<'a, T>,
    pub y: TensorMut<'a, R::Out>,
    /// The outer kept, outer reduced, inner kept and inner reduced axis.
    pub lens: [usize; 4],
    pub strides: [usize; 4],
    counters: TensorMut<'a, u64>,
    partials: TensorMut<'a, Acc<T, R>>,
    finish: Finish<Acc<T, R>>,
}

impl<T: Element, R: Reduction<T>> Job<'_, T, R> {
    /// Launches `kernel` for the `outputs` from `first` on.
    ///
    /// # Safety
    /// `plan` was made for that kernel, those outputs, `x`, the workspace and the grid.
    pub unsafe fn launch<Plan>(
        &mut self,
        kernel: Reducer<T, R, Plan>,
        grid: [usize; 3],
        x: Tensor<'_, T>,
        first: usize,
        outputs: usize,
        plan: Plan,
    ) -> Result<(), Error> {
        let y = self.y.reborrow().strided(first, &[outputs], &[1])?;
        let (counters, partials) = (self.counters.reborrow(), self.partials.reborrow());
        // SAFETY: the caller's promise.
        unsafe { kernel(x.device(), grid, x, y, counters, partials, plan, self.finish) }
    }
}

impl Schedule {
    fn needs(&self) -> Needs {
        self.needs_of(match &self.layout {
            Layout::Rows(layout) => layout.slots(self.sizes[2]),
            Layout::Columns(layout) => layout.slots(),
        })
    }

    fn needs_of(&self, [partials, counters]: [usize; 2]) -> Needs {
        Needs { copy_bytes: self.sizes[0], counters, partial_bytes: partials * self.sizes[1] }
    }

    /// With as little workspace as gives the same bits.
    fn frugal(self) -> Schedule {
        match self.layout {
            Layout::Rows(layout) => Schedule { layout: Layout::Rows(layout.unshared()), ..self },
            Layout::Columns(_) => self,
        }
    }

    /// Everything has been checked.
    fn launch<T: Element, R: Reduction<T>>(
        self,
        kernels: &ReduceKernels<T, R>,
        x: Tensor<'_, T>,
        y: TensorMut<'_, R::Out>,
        Parts { copy, counters, partials }: Parts<'_>,
        init: Option<Acc<T, R>>,
    ) -> Result<(), Error> {
        let Schedule { strategy, layout, mut axes, strides, .. } = self;
        let (span, lens, mut copy) = (x.span(), strategy.lens, copy.reinterpret::<T>());
        let x = if strides.is_some() {
            x.strided(0, &[span], &[1])?
        } else {
            let len = lens.iter().product();
            layout::compact(kernels.compact, x, &axes, copy.reborrow().split_at(len)?.0)?;
            axes.iter_mut().rfold(1, |inner, (len, stride)| {
                *stride = inner;
                inner * *len
            });
            copy.read_only()
        };
        let strides = strides.or_else(|| strides_of(&strategy, &axes)).expect("a copy merges");
        let op = R::Op::default();
        let init = init.map_or(op.identity(), |init| op.combine(op.identity(), init));
        let (partials, finish) =
            (partials.reinterpret(), Finish { init, count: lens[1] * lens[3] });
        let job = Job { kernels, x, y, lens, strides, counters, partials, finish };
        match layout {
            Layout::Rows(layout) => layout.launch(job),
            Layout::Columns(layout) => layout.launch(job),
        }
    }
}
