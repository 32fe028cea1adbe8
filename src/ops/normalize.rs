//! Softmax and the norms, along the last axis of whole tensors.

use super::bodies::{LayerNormRow, LogSoftmaxRow, RmsNormRow, SoftmaxRow};
use super::launchers::NormKernels;
use super::layout::{self, Extent, invalid};
use super::segments::{self, Job};
use super::workspace::empty;
use crate::element::{Float, Value};
use crate::tile::{Access, Aliased};
use crate::{Error, Tensor, TensorMut};
use std::marker::PhantomData;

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
/// The output has the input's shape. Its rows are contiguous, do not overlap, and lie one stride
/// apart. An input whose rows are not contiguous, or not one stride apart, is first copied to the
/// output, which must then be contiguous as a whole.
pub struct Normalize<T: Float, N> {
    kernels: NormKernels<T>,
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
    kernels: NormKernels<T>,
    affine: [Option<Tensor<'a, T>>; 2],
    epsilon: f64,
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Float, N> Normalize<T, N> {
    #[doc(hidden)]
    pub const fn __new(kernels: NormKernels<T>) -> Self {
        Normalize { kernels, norm: PhantomData }
    }

    fn call<'a>(&self) -> NormCall<'a, T> {
        let kernels = self.kernels;
        NormCall { kernels, affine: [None, None], epsilon: 1e-5, workspace: None }
    }

    /// The device memory that lets blocks share the rows of a tensor of this `shape`. It is none for
    /// rows of up to 4096 elements, and at most 6 MiB for `f32` and narrower types. It is enough for
    /// fewer and for shorter rows too.
    pub fn workspace_bytes(&self, shape: &[usize]) -> usize {
        let (cols, leading) = shape.split_last().unwrap_or((&0, &[]));
        let rows = leading.iter().fold(1, |rows: usize, &len| rows.saturating_mul(len));
        segments::needs(&self.kernels, [rows, *cols]).bytes()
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

/// The rows, the columns and the row stride of a tensor whose rows are contiguous and evenly spaced.
fn matrix<T: Value, A: Access>(tensor: &Tensor<'_, T, A>) -> Option<([usize; 2], usize)> {
    let axes = layout::axes(tensor);
    let (&(cols, across), leading) = axes.split_last()?;
    let (rows, down) = layout::merged(leading)?;
    (across == 1 || cols <= 1 || rows == 0).then_some(([rows, cols], down))
}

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
        self,
        x: impl Into<Tensor<'t, T>>,
        y: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        let (x, mut y) = (x.into(), y.into());
        if x.shape() != y.shape() {
            return invalid(format!(
                "the input has the shape {:?}, but the output has {:?}",
                x.shape(),
                y.shape()
            ));
        }
        if (x.device(), x.address(), x.strides()) == (y.device(), y.address(), y.strides()) {
            return self.in_place(y);
        }
        let input = Extent::of("the input", &x);
        input.apart_from(&Extent::of("the output", &y))?;
        self.check(&y)?;
        if let Some(given) = &self.workspace {
            Extent::of("the workspace", given).apart_from(&input)?;
        }
        if matrix(&x).is_some() {
            return self.launch(x.into(), y);
        }
        let len = y.shape().iter().product();
        let flat = y.reborrow().reshape(&[len]).or_else(|_| {
            invalid("with these strides of the input, the output must be contiguous".into())
        })?;
        layout::compact(self.kernels.compact, x.clone(), &layout::axes(&x), flat)?;
        self.in_place(y)
    }

    /// [`run`](Self::run) with `x` as its own output.
    pub fn in_place<'t>(self, x: impl Into<TensorMut<'t, T>>) -> Result<(), Error> {
        let mut x = x.into();
        self.check(&x)?;
        let (x, y) = x.in_place();
        self.launch(x, y)
    }

    fn check(&self, y: &TensorMut<'_, T>) -> Result<(), Error> {
        if y.shape().is_empty() {
            return invalid("a tensor of no axes has no last axis".into());
        }
        let Some(([rows, cols], _)) =
            matrix(y).filter(|&([rows, cols], down)| rows <= 1 || down >= cols)
        else {
            return invalid(format!(
                "the output's rows must be contiguous, one stride apart and not overlap, but it is {y:?}"
            ));
        };
        layout::check_size(y.shape())?;
        let output = Extent::of("the output", y);
        if let Some(given) = &self.workspace {
            segments::needs(&self.kernels, [rows, cols]).check(given, &[&output])?;
        }
        if self.epsilon.is_nan() || self.epsilon < 0.0 {
            return invalid(format!("epsilon must be zero or more, not {}", self.epsilon));
        }
        for (name, vector) in ["the weight", "the bias"].into_iter().zip(&self.affine) {
            let Some(vector) = vector else { continue };
            if vector.shape() != [cols] || matrix(vector).is_none() {
                return invalid(format!(
                    "{name} must be a contiguous vector of {cols} elements, but it is {vector:?}"
                ));
            }
            if !self.kernels.is_affine {
                return invalid(format!("{name} is for the norms; softmax takes none"));
            }
            let place = Extent::of(name, vector);
            place.apart_from(&output)?;
            if let Some(given) = &self.workspace {
                place.apart_from(&Extent::of("the workspace", given))?;
            }
        }
        Ok(())
    }

    fn launch(self, x: Tensor<'_, T, Aliased>, y: TensorMut<'_, T>) -> Result<(), Error> {
        let ((shape, from), (_, to)) = matrix(&x).zip(matrix(&y)).expect("both were checked");
        if shape.contains(&0) {
            return Ok(());
        }
        let (device, kernels, epsilon) = (y.device(), self.kernels, self.epsilon);
        let nothing = empty(device);
        let affine = self.affine.map(|vector| vector.unwrap_or(nothing.read_only()));
        let job = Job { kernels, x, y, affine, shape, strides: [from, to], epsilon };
        if !job.wants_workspace() || (self.workspace.is_none() && !device.has_whole_gpu()) {
            return job.launch(None);
        }
        segments::needs(&kernels, shape).lend(device, self.workspace, |parts| job.launch(parts))
    }
}
