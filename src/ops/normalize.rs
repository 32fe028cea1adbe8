//! Softmax and the norms, along the last axis of whole tensors.

use super::along::flat_output;
use super::bodies::{LayerNormRow, LogSoftmaxRow, RmsNormRow, SoftmaxRow};
use super::launchers::{Mode, NormKernels, ProgramKernels};
use super::layout::{self, Extent, invalid, matrix};
use super::programs::{self, rows_and_len};
use super::ranks::{self, Ranks};
use super::segments::{self, Job};
use super::workspace::{Needs, empty, nothing};
use crate::element::Float;
use crate::tile::Aliased;
use crate::{Error, Tensor, TensorMut};
use std::marker::PhantomData;

/// The names of what a norm saves for its backward.
pub(super) const SAVED: [&str; 2] = ["the mean", "`rstd`"];

type Kernels<T> = Mode<NormKernels<T>, ProgramKernels<T, <T as Float>::Compute>>;

fn needs<T: Float>(kernels: &Kernels<T>, shape: [usize; 2]) -> Needs {
    match kernels {
        Mode::Fast(kernels) => segments::needs(kernels, shape),
        Mode::Reproducible(kernels) => programs::needs::<T>(&kernels.form, shape),
    }
}

/// [`Softmax`], [`LogSoftmax`], [`RmsNorm`] or [`LayerNorm`] along the last axis, as
/// [`operations!`](crate::operations) declares it.
///
/// Each call is one fused kernel. It computes in `f32`, or in `f64` for `f64`.
///
/// It reads a row of up to 2^20 elements once, or of up to 2^18 unless all rows start and end on
/// multiples of 16 bytes. The limits are lower for `f64`, and on a GPU of fewer than 128
/// multiprocessors. A longer row is read twice.
///
/// Several blocks share a row of more than 16,384 elements (4096 if unaligned), through a few bytes
/// that the [`Device`](crate::Device) keeps. In a graph, and on a stream of your own, such a call needs
/// a [`workspace`](NormCall::workspace) instead, or it reads its rows twice. None of this changes a bit.
///
/// A [`Reproducible`](super::Reproducible) form holds rows of up to half those lengths. Otherwise it reads
/// a row once for each of its two or three steps, and gives a few long rows a launch for each.
///
/// The output has the input's shape. Its rows are contiguous, do not overlap, and lie one stride
/// apart. An input whose rows are not contiguous, or not one stride apart, is first copied to the
/// output, which must then be contiguous as a whole.
pub struct Normalize<T: Float, N> {
    kernels: Kernels<T>,
    norm: PhantomData<N>,
}

/// `exp(x) / sum(exp(x))`. An element of `-inf` gives 0, and a row of nothing else gives NaN.
pub type Softmax<T> = Normalize<T, SoftmaxRow>;
/// `x - ln(sum(exp(x)))`. An element of `-inf` stays so, and a row of nothing else gives NaN.
pub type LogSoftmax<T> = Normalize<T, LogSoftmaxRow>;
/// `x / sqrt(mean(x²) + epsilon) * weight + bias`.
pub type RmsNorm<T> = Normalize<T, RmsNormRow>;
/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, with the population variance.
pub type LayerNorm<T> = Normalize<T, LayerNormRow>;

/// Softmax or a norm, with its options.
#[must_use]
pub struct NormCall<'a, T: Float> {
    kernels: Kernels<T>,
    affine: [Option<Tensor<'a, T>>; 2],
    saved: [Option<TensorMut<'a, T::Compute>>; 2],
    epsilon: f64,
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Float, N> Normalize<T, N> {
    #[doc(hidden)]
    pub const fn __new(kernels: NormKernels<T>) -> Self {
        Normalize { kernels: Mode::Fast(kernels), norm: PhantomData }
    }

    #[doc(hidden)]
    pub const fn __reproducible(kernels: ProgramKernels<T, T::Compute>) -> Self {
        Normalize { kernels: Mode::Reproducible(kernels), norm: PhantomData }
    }

    fn call<'a>(&self) -> NormCall<'a, T> {
        let kernels = self.kernels;
        NormCall {
            kernels,
            affine: [None, None],
            saved: [None, None],
            epsilon: 1e-5,
            workspace: None,
        }
    }

    /// The device memory that lets blocks share the rows of a tensor of this `shape`. It is none for
    /// rows of up to 1024 elements, or 4096 in the default form, and at most 6 MiB for `f32` and narrower
    /// types. It is enough for fewer and for shorter rows too.
    pub fn workspace_bytes(&self, shape: &[usize]) -> usize {
        needs(&self.kernels, rows_and_len(shape)).bytes()
    }

    /// The operation with a [`workspace`](NormCall::workspace). A norm has an epsilon of 1e-5.
    pub fn with_workspace<'a>(&self, bytes: impl Into<TensorMut<'a, u8>>) -> NormCall<'a, T> {
        self.call().workspace(bytes)
    }

    /// Starts it from `x` into `y`. A norm has no weight, no bias and an epsilon of 1e-5.
    pub fn run<'a>(
        &self,
        x: impl Into<Tensor<'a, T>>,
        y: impl Into<TensorMut<'a, T>>,
    ) -> Result<(), Error> {
        self.call().run(x, y)
    }

    /// [`run`](Self::run) with `x` as its own output.
    pub fn in_place<'a>(&self, x: impl Into<TensorMut<'a, T>>) -> Result<(), Error> {
        self.call().in_place(x)
    }

    /// [`run`](Self::run) on this rank's shard of the last axis. See [`Ranks`].
    pub fn run_sharded<'a>(
        &self,
        ranks: &mut dyn Ranks,
        x: impl Into<Tensor<'a, T>>,
        y: impl Into<TensorMut<'a, T>>,
    ) -> Result<(), Error> {
        self.call().run_sharded(ranks, x, y)
    }
}

macro_rules! with_options {
    ($($norm:ident)*) => {$(
        impl<T: Float> $norm<T> {
            /// The norm with this `epsilon`, to which a weight and a bias can be added.
            pub fn with_epsilon<'a>(&self, epsilon: f64) -> NormCall<'a, T> {
                NormCall { epsilon, ..self.call() }
            }
        }
    )*};
}

with_options!(RmsNorm LayerNorm);

impl<'a, T: Float> NormCall<'a, T> {
    /// Multiplies each row by a vector of its length.
    pub fn weight(mut self, weight: impl Into<Tensor<'a, T>>) -> Self {
        self.affine[0] = Some(weight.into());
        self
    }

    /// Then adds a vector of its length.
    pub fn bias(mut self, bias: impl Into<Tensor<'a, T>>) -> Self {
        self.affine[1] = Some(bias.into());
        self
    }

    /// Also writes each row's mean, for [`LayerNormBackward`](super::LayerNormBackward); RMSNorm's is 0. The
    /// tensor is contiguous, and has the input's shape without its last axis or is a vector.
    pub fn save_mean(mut self, means: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        self.saved[0] = Some(means.into());
        self
    }

    /// The same for the reciprocal deviation, `1 / sqrt(variance + epsilon)`. Rows of no elements write neither.
    pub fn save_rstd(mut self, rstds: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        self.saved[1] = Some(rstds.into());
        self
    }

    /// Gives the call the [`workspace_bytes`](Normalize::workspace_bytes) for its shape, contiguous
    /// and starting on a multiple of 16. They may hold anything, but for what a failed launch left there.
    ///
    /// The blocks that share a row wait for one another, so they must all fit on the GPU together. They
    /// take at most a quarter of it. Give no workspace on a stream that is limited to less.
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        NormCall { workspace: Some(bytes.into()), ..self }
    }

    /// Starts it from `x` into `y`. They lie apart, or are the very same elements.
    pub fn run<'t>(
        mut self,
        x: impl Into<Tensor<'t, T>>,
        y: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        let mut y = y.into();
        let x = self.prepare(x.into(), &mut y)?;
        self.launch(None, x, y)
    }

    /// [`run`](Self::run) with `x` as its own output.
    pub fn in_place<'t>(mut self, x: impl Into<TensorMut<'t, T>>) -> Result<(), Error> {
        let x = x.into();
        self.check(&x, None)?;
        self.launch(None, None, x)
    }

    /// [`run`](Self::run) on this rank's shard of the last axis, and of any weight and bias. See [`Ranks`].
    pub fn run_sharded<'t>(
        mut self,
        ranks: &mut dyn Ranks,
        x: impl Into<Tensor<'t, T>>,
        y: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        let mut y = y.into();
        let prepared = match self.kernels {
            Mode::Fast(_) => Err(ranks::not_reproducible()),
            Mode::Reproducible(_) => self.prepare(x.into(), &mut y),
        };
        match prepared {
            Ok(x) => self.launch(Some(ranks), x, y),
            Err(error) => Err(ranks.refuse(y.device(), error)),
        }
    }

    /// Checks the call. It gives the input, unless that is in `y`: from the start, or by a copy.
    fn prepare<'t>(
        &mut self,
        x: Tensor<'t, T>,
        y: &mut TensorMut<'_, T>,
    ) -> Result<Option<Tensor<'t, T>>, Error> {
        if x.shape() != y.shape() {
            return invalid(format!(
                "the input has the shape {:?}, but the output has {:?}",
                x.shape(),
                y.shape()
            ));
        }
        if (x.device(), x.address(), x.strides()) == (y.device(), y.address(), y.strides()) {
            return self.check(y, None).map(|()| None);
        }
        self.check(y, Some(&Extent::of("the input", &x)))?;
        if matrix(&x).is_some() {
            return Ok(Some(x));
        }
        let len = y.shape().iter().product();
        let flat = y.reborrow().reshape(&[len]).or_else(|_| {
            invalid("with these strides of the input, the output must be contiguous".into())
        })?;
        let compact = match self.kernels {
            Mode::Fast(kernels) => kernels.compact,
            Mode::Reproducible(kernels) => kernels.compact.expect("a norm has it"),
        };
        layout::compact(compact, x.clone(), &layout::axes(&x), flat).map(|()| None)
    }

    /// It leaves what is to be saved as vectors.
    fn check(&mut self, y: &TensorMut<'_, T>, input: Option<&Extent<'_>>) -> Result<(), Error> {
        let output = Extent::of("the output", y);
        input.map_or(Ok(()), |input| input.apart_from(&output))?;
        let Some((_, leading)) = y.shape().split_last() else {
            return invalid("a tensor of no axes has no last axis".into());
        };
        let Some(([rows, cols], _)) =
            matrix(y).filter(|&([rows, cols], down)| rows <= 1 || down >= cols)
        else {
            return invalid(format!(
                "the output's rows must be contiguous, one stride apart and not overlap, but it is {y:?}"
            ));
        };
        layout::check_size(y.shape())?;
        let is_norm = match &self.kernels {
            Mode::Fast(kernels) => kernels.is_affine,
            Mode::Reproducible(kernels) => {
                programs::Job::empty(kernels, y.device(), leading, cols)?;
                kernels.form.affine[0]
            }
        };
        let for_norms = |name: &str| {
            if is_norm {
                Ok(())
            } else {
                invalid(format!("{name} is for the norms; softmax takes none"))
            }
        };
        let mut written = arrayvec::ArrayVec::<_, 4>::from_iter([output]);
        if let Some(given) = &self.workspace {
            needs(&self.kernels, [rows, cols]).check(given, &[&written[0]])?;
            written.push(Extent::of("the workspace", given));
        }
        layout::check_epsilon(self.epsilon)?;
        for (name, saved) in SAVED.into_iter().zip(&mut self.saved) {
            let Some(given) = saved.take() else { continue };
            for_norms(name)?;
            let place = Extent::of(name, saved.insert(flat_output(name, given, leading)?));
            written.iter().try_for_each(|other| place.apart_from(other))?;
            written.push(place);
        }
        if let Some(input) = input {
            written.iter().try_for_each(|other| other.apart_from(input))?;
        }
        for (name, vector) in ["the weight", "the bias"].into_iter().zip(&self.affine) {
            let Some(vector) = vector else { continue };
            layout::check_per_column(name, vector, cols)?;
            for_norms(name)?;
            written.iter().try_for_each(|other| Extent::of(name, vector).apart_from(other))?;
        }
        Ok(())
    }

    /// Without an `x` it runs in place.
    fn launch(
        self,
        ranks: Option<&mut dyn Ranks>,
        x: Option<Tensor<'_, T>>,
        mut y: TensorMut<'_, T>,
    ) -> Result<(), Error> {
        let (x, y) = match x {
            Some(x) => (x.into(), y),
            None => y.in_place(),
        };
        match self.kernels {
            Mode::Fast(kernels) => self.launch_fast(kernels, x, y),
            Mode::Reproducible(kernels) => self.launch_program(&kernels, ranks, x, y),
        }
    }

    fn launch_fast(
        self,
        kernels: NormKernels<T>,
        x: Tensor<'_, T, Aliased>,
        y: TensorMut<'_, T>,
    ) -> Result<(), Error> {
        let ((shape, from), (_, to)) = matrix(&x).zip(matrix(&y)).expect("both were checked");
        if shape.contains(&0) {
            return Ok(());
        }
        let (device, epsilon) = (y.device(), self.epsilon);
        let affine = self.affine.map(|vector| vector.unwrap_or(nothing(device)));
        let saved = self.saved.map(|saved| saved.unwrap_or(empty(device)));
        let job = Job { kernels, x, y, affine, saved, shape, strides: [from, to], epsilon };
        if !job.wants_workspace() || (self.workspace.is_none() && !device.has_whole_gpu()) {
            return job.launch(None);
        }
        segments::needs(&kernels, shape).lend(device, self.workspace, |parts| job.launch(parts))
    }

    fn launch_program(
        self,
        kernels: &ProgramKernels<T, T::Compute>,
        mut ranks: Option<&mut dyn Ranks>,
        x: Tensor<'_, T, Aliased>,
        y: TensorMut<'_, T>,
    ) -> Result<(), Error> {
        let (device, epsilon) = (y.device(), self.epsilon);
        let [weight, bias] =
            self.affine.each_ref().map(|vector| if vector.is_some() { "a" } else { "no" });
        let checked = programs::Job::new(kernels, "the input", x).and_then(|mut job| {
            job.output(0, "the output", y)?;
            job.norm(self.affine, epsilon)?;
            for (which, saved) in self.saved.into_iter().enumerate() {
                job.result(which, SAVED[which], saved)?;
            }
            Ok(job)
        });
        let of_norm =
            format_args!(" with the epsilon {epsilon:e}, {weight} weight and {bias} bias");
        let options = if kernels.form.affine[0] { of_norm } else { format_args!("") };
        programs::Job::among(ranks.as_deref_mut(), device, checked, options)?
            .run(self.workspace, ranks)
    }
}
