//! The gradients of softmax and log-softmax.

use super::bodies::{LogSoftmaxRow, SoftmaxRow};
use super::launchers::ProgramKernels;
use super::programs::{self, Job, rows_and_len};
use super::ranks::Ranks;
use crate::element::Float;
use crate::tile::Aliased;
use crate::{Error, Tensor, TensorMut};
use std::marker::PhantomData;

/// [`SoftmaxBackward`] or [`LogSoftmaxBackward`] along the last axis, as [`operations!`](crate::operations)
/// declares it.
///
/// It is one launch, and reads each row once within the limits of [`Normalize`](super::Normalize), halved.
/// All tensors have one shape, and their rows are contiguous and one stride apart.
pub struct SoftmaxGradient<T: Float, N> {
    kernels: ProgramKernels<T, T::Compute>,
    of: PhantomData<N>,
}

/// `dx = y * (dy - sum(dy * y))`, where `y` is what softmax gave.
pub type SoftmaxBackward<T> = SoftmaxGradient<T, SoftmaxRow>;
/// `dx = dy - exp(y) * sum(dy)`, where `y` is what log-softmax gave.
pub type LogSoftmaxBackward<T> = SoftmaxGradient<T, LogSoftmaxRow>;

/// The gradient of softmax or log-softmax, set up.
#[must_use]
pub struct SoftmaxBackwardCall<'a, T: Float> {
    kernels: ProgramKernels<T, T::Compute>,
    y: Tensor<'a, T>,
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Float, N> SoftmaxGradient<T, N> {
    #[doc(hidden)]
    pub const fn __new(kernels: ProgramKernels<T, T::Compute>) -> Self {
        SoftmaxGradient { kernels, of: PhantomData }
    }

    /// Sets it up for the forward's output `y`.
    pub fn at<'a>(&self, y: impl Into<Tensor<'a, T>>) -> SoftmaxBackwardCall<'a, T> {
        SoftmaxBackwardCall { kernels: self.kernels, y: y.into(), workspace: None }
    }

    /// As [`Normalize::workspace_bytes`](super::Normalize::workspace_bytes).
    pub fn workspace_bytes(&self, shape: &[usize]) -> usize {
        programs::needs::<T>(&self.kernels.form, rows_and_len(shape)).bytes()
    }
}

impl<'a, T: Float> SoftmaxBackwardCall<'a, T> {
    /// As [`NormCall::workspace`](super::NormCall::workspace).
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        SoftmaxBackwardCall { workspace: Some(bytes.into()), ..self }
    }

    /// Starts it from the output's gradient `dy` into the input's, `dx`.
    pub fn run<'t>(
        self,
        dy: impl Into<Tensor<'t, T>>,
        dx: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        self.start(None, dy.into().into(), dx.into())
    }

    /// [`run`](Self::run) with `dy` as its own output.
    pub fn in_place<'t>(self, dy: impl Into<TensorMut<'t, T>>) -> Result<(), Error> {
        let mut dy = dy.into();
        let (dy, dx) = dy.in_place();
        self.start(None, dy, dx)
    }

    /// [`run`](Self::run) on this rank's shard of the last axis. See [`Ranks`].
    pub fn run_sharded<'t>(
        self,
        ranks: &mut dyn Ranks,
        dy: impl Into<Tensor<'t, T>>,
        dx: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        self.start(Some(ranks), dy.into().into(), dx.into())
    }

    fn start(
        self,
        mut ranks: Option<&mut dyn Ranks>,
        dy: Tensor<'_, T, Aliased>,
        dx: TensorMut<'_, T>,
    ) -> Result<(), Error> {
        let device = dy.device();
        let checked = Job::new(&self.kernels, "`dy`", dy).and_then(|mut job| {
            job.input(1, "`y`", self.y.into())?;
            job.output(0, "`dx`", dx)?;
            job.check_workspace(job.needs(), self.workspace.as_ref())?;
            Ok(job)
        });
        Job::among(ranks.as_deref_mut(), device, checked, format_args!(""))?
            .run(self.workspace, ranks)
    }
}
