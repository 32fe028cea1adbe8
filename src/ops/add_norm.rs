//! A residual's addition and a norm, fused.

use super::bodies::{LayerNormRow, RmsNormRow};
use super::launchers::ProgramKernels;
use super::normalize::SAVED;
use super::programs::{self, Job, rows_and_len};
use crate::element::Float;
use crate::tile::Aliased;
use crate::{Error, Tensor, TensorMut};
use std::marker::PhantomData;

/// [`AddRmsNorm`] or [`AddLayerNorm`] along the last axis, as [`operations!`](crate::operations) declares it.
///
/// One launch writes `x + residual`, rounded to `T`, and the norm of that. It reads each row once within
/// the limits of [`Normalize`](super::Normalize), halved. The norm has the error bound of the unfused one,
/// but another order, and so not always its bits. All tensors have one shape, and their rows are contiguous
/// and one stride apart.
///
/// The gradient of both inputs is that of the sum, plus what [`NormBackward`](super::NormBackward) gives at it.
pub struct AddNorm<T: Float, N> {
    kernels: ProgramKernels<T, T::Compute>,
    norm: PhantomData<N>,
}

/// [`RmsNorm`](super::RmsNorm) of `x + residual`, without a bias.
pub type AddRmsNorm<T> = AddNorm<T, RmsNormRow>;
/// [`LayerNorm`](super::LayerNorm) of `x + residual`.
pub type AddLayerNorm<T> = AddNorm<T, LayerNormRow>;

/// An addition and a norm, with the options of [`NormCall`](super::NormCall).
#[must_use]
pub struct AddNormCall<'a, T: Float> {
    kernels: ProgramKernels<T, T::Compute>,
    affine: [Option<Tensor<'a, T>>; 2],
    epsilon: f64,
    saved: [Option<TensorMut<'a, T::Compute>>; 2],
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Float, N> AddNorm<T, N> {
    #[doc(hidden)]
    pub const fn __new(kernels: ProgramKernels<T, T::Compute>) -> Self {
        AddNorm { kernels, norm: PhantomData }
    }

    /// Sets it up with this `epsilon`.
    pub fn with_epsilon<'a>(&self, epsilon: f64) -> AddNormCall<'a, T> {
        AddNormCall {
            kernels: self.kernels,
            affine: [None, None],
            epsilon,
            saved: [None, None],
            workspace: None,
        }
    }

    /// As [`Normalize::workspace_bytes`](super::Normalize::workspace_bytes).
    pub fn workspace_bytes(&self, shape: &[usize]) -> usize {
        programs::needs::<T>(&self.kernels.form, rows_and_len(shape)).bytes()
    }
}

impl<'a, T: Float> AddNormCall<'a, T> {
    /// Multiplies each row of the norm by a vector of its length.
    pub fn weight(mut self, weight: impl Into<Tensor<'a, T>>) -> Self {
        self.affine[0] = Some(weight.into());
        self
    }

    /// Then adds a vector of its length.
    pub fn bias(mut self, bias: impl Into<Tensor<'a, T>>) -> Self {
        self.affine[1] = Some(bias.into());
        self
    }

    /// As [`NormCall::save_mean`](super::NormCall::save_mean).
    pub fn save_mean(mut self, means: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        self.saved[0] = Some(means.into());
        self
    }

    /// As [`NormCall::save_rstd`](super::NormCall::save_rstd).
    pub fn save_rstd(mut self, rstds: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        self.saved[1] = Some(rstds.into());
        self
    }

    /// As [`NormCall::workspace`](super::NormCall::workspace).
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        AddNormCall { workspace: Some(bytes.into()), ..self }
    }

    /// Starts it from `x` and `residual` into their `sum` and its norm `y`.
    pub fn run<'t>(
        self,
        x: impl Into<Tensor<'t, T>>,
        residual: impl Into<Tensor<'t, T>>,
        y: impl Into<TensorMut<'t, T>>,
        sum: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        self.start((x.into().into(), y.into()), (residual.into().into(), sum.into()))
    }

    /// [`run`](Self::run), with the norm written over `x` and the sum over `residual`.
    pub fn in_place<'t>(
        self,
        x: impl Into<TensorMut<'t, T>>,
        residual: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        self.start(x.into().in_place(), residual.into().in_place())
    }

    fn start(
        self,
        (x, y): (Tensor<'_, T, Aliased>, TensorMut<'_, T>),
        (residual, sum): (Tensor<'_, T, Aliased>, TensorMut<'_, T>),
    ) -> Result<(), Error> {
        let mut job = Job::new(&self.kernels, "the input", x)?;
        job.input(1, "the residual", residual)?;
        job.output(0, "the output", y)?;
        job.output(1, "the sum", sum)?;
        job.norm(self.affine, self.epsilon)?;
        for (which, saved) in self.saved.into_iter().enumerate() {
            job.result(which, SAVED[which], saved)?;
        }
        job.check_workspace(job.needs(), self.workspace.as_ref())?;
        job.run(self.workspace, None)
    }
}
