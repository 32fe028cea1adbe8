//! The gradients of the norms.

use super::bodies::programs::{BLOCK, StripPlan};
use super::bodies::{LayerNormRow, RmsNormRow};
use super::launchers::{ProgramKernels, StripAdder};
use super::layout::invalid;
use super::normalize::SAVED;
use super::programs::{self, Job, Room, rows_and_len};
use super::workspace::{Parts, empty};
use crate::element::{Float, Value};
use crate::tile::Aliased;
use crate::{Error, Tensor, TensorMut};
use std::marker::PhantomData;

/// [`RmsNormBackward`] or [`LayerNormBackward`] along the last axis, as [`operations!`](crate::operations)
/// declares it.
///
/// ```
/// tilefold::operations! {
///     #[kernels(targets(sm_90))]
///     mod ops {
///         pub const NORM: RmsNorm<f32>;
///         pub const BACKWARD: RmsNormBackward<f32>;
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let (x, dy) = (device.upload(&[2.0, -2.0])?, device.upload(&[1.0, 3.0])?);
/// let [mut y, mut dx, mut dw] = [device.zeros(2)?, device.zeros(2)?, device.zeros(2)?];
/// let mut rstd = device.zeros(1)?;
/// ops::NORM.with_epsilon(0.0).save_rstd(&mut rstd).run(&x, &mut y)?;
/// ops::BACKWARD.at(&x, &rstd).weight_gradient(&mut dw).run(&dy, &mut dx)?;
/// assert_eq!((dx.to_vec()?, dw.to_vec()?), (vec![1.0, 1.0], vec![1.0, -3.0]));
/// # Ok(())
/// # }
/// ```
///
/// One launch gives the input's gradient, and a small second one those of the weight and the bias. These
/// are summed over the rows in an order that follows from the shape alone, with no atomics. So all three
/// have the same bits on every device, and the input's in any batch.
///
/// The matrices have one shape, and their rows are contiguous and one stride apart. Rows that start and end
/// on multiples of 16 bytes are read once, up to 2^18 elements; others three times.
pub struct NormBackward<T: Float, N> {
    kernels: (ProgramKernels<T, T::Compute>, StripAdder<T>),
    norm: PhantomData<N>,
}

/// The gradients of [`RmsNorm`](super::RmsNorm): of the input and of the weight.
pub type RmsNormBackward<T> = NormBackward<T, RmsNormRow>;
/// The gradients of [`LayerNorm`](super::LayerNorm): of the input, the weight and the bias.
pub type LayerNormBackward<T> = NormBackward<T, LayerNormRow>;

/// The gradients of a norm, set up.
#[must_use]
pub struct NormBackwardCall<'a, T: Float> {
    kernels: (ProgramKernels<T, T::Compute>, StripAdder<T>),
    x: Tensor<'a, T>,
    saved: [Option<Tensor<'a, T::Compute>>; 2],
    weight: Option<Tensor<'a, T>>,
    gradients: [Option<TensorMut<'a, T>>; 2],
    workspace: Option<TensorMut<'a, u8>>,
}

impl<T: Float, N> NormBackward<T, N> {
    #[doc(hidden)]
    pub const fn __new(kernels: ProgramKernels<T, T::Compute>, add: StripAdder<T>) -> Self {
        NormBackward { kernels: (kernels, add), norm: PhantomData }
    }

    fn call<'a>(
        &self,
        x: Tensor<'a, T>,
        saved: [Option<Tensor<'a, T::Compute>>; 2],
    ) -> NormBackwardCall<'a, T> {
        NormBackwardCall {
            kernels: self.kernels,
            x,
            saved,
            weight: None,
            gradients: [None, None],
            workspace: None,
        }
    }

    /// The device memory that a call needs for an input of this `shape`: at most 17 MiB, or two rows of the
    /// compute type.
    pub fn workspace_bytes(&self, shape: &[usize]) -> usize {
        programs::needs::<T>(&self.kernels.0.form, rows_and_len(shape)).bytes()
    }
}

impl<T: Float> RmsNormBackward<T> {
    /// Sets it up for the forward's input, and what that [saved](super::NormCall::save_rstd).
    pub fn at<'a>(
        &self,
        x: impl Into<Tensor<'a, T>>,
        rstd: impl Into<Tensor<'a, T::Compute>>,
    ) -> NormBackwardCall<'a, T> {
        self.call(x.into(), [None, Some(rstd.into())])
    }
}

impl<T: Float> LayerNormBackward<T> {
    /// Sets it up for the forward's input, and what that [saved](super::NormCall::save_mean).
    pub fn at<'a>(
        &self,
        x: impl Into<Tensor<'a, T>>,
        mean: impl Into<Tensor<'a, T::Compute>>,
        rstd: impl Into<Tensor<'a, T::Compute>>,
    ) -> NormBackwardCall<'a, T> {
        self.call(x.into(), [Some(mean.into()), Some(rstd.into())])
    }
}

impl<'a, T: Float> NormBackwardCall<'a, T> {
    /// The forward's weight.
    pub fn weight(self, weight: impl Into<Tensor<'a, T>>) -> Self {
        NormBackwardCall { weight: Some(weight.into()), ..self }
    }

    /// Also writes the weight's gradient. Of no rows it is zero.
    pub fn weight_gradient(mut self, gradient: impl Into<TensorMut<'a, T>>) -> Self {
        self.gradients[0] = Some(gradient.into());
        self
    }

    /// Also writes the gradient of LayerNorm's bias. For RMSNorm, sum `dy` over its rows.
    pub fn bias_gradient(mut self, gradient: impl Into<TensorMut<'a, T>>) -> Self {
        self.gradients[1] = Some(gradient.into());
        self
    }

    /// As [`NormCall::workspace`](super::NormCall::workspace). Without one, a call uses a buffer that its
    /// device keeps, or allocates one.
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        NormBackwardCall { workspace: Some(bytes.into()), ..self }
    }

    /// Starts it from the output's gradient `dy` into the input's, `dx`.
    pub fn run<'t>(
        self,
        dy: impl Into<Tensor<'t, T>>,
        dx: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        self.start((dy.into().into(), dx.into()))
    }

    /// [`run`](Self::run) with `dy` as its own output.
    pub fn in_place<'t>(self, dy: impl Into<TensorMut<'t, T>>) -> Result<(), Error> {
        self.start(dy.into().in_place())
    }

    fn start(self, (dy, dx): (Tensor<'_, T, Aliased>, TensorMut<'_, T>)) -> Result<(), Error> {
        let ((kernels, add), device) = (&self.kernels, dy.device());
        let mut job = Job::new(kernels, "`dy`", dy)?;
        job.input(1, "the input", self.x.into())?;
        job.output(0, "`dx`", dx)?;
        job.norm([self.weight, None], 0.0)?;
        for (which, saved) in self.saved.into_iter().enumerate() {
            if let Some(saved) = saved {
                job.given[which] = job.per_row(SAVED[which], saved)?;
            }
        }
        let wanted = self.gradients.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if wanted > kernels.form.column_sums {
            return invalid(
                "the bias's gradient is for LayerNorm; for RMSNorm, sum `dy` over its rows".into(),
            );
        }
        for (name, gradient) in
            ["the weight's gradient", "the bias's gradient"].into_iter().zip(&self.gradients)
        {
            gradient.as_ref().map_or(Ok(()), |gradient| job.per_column(name, gradient))?;
        }
        let (needs, may_wait) = (job.needs(), self.workspace.is_some());
        job.check_workspace(needs, self.workspace.as_ref())?;

        let (len, strips) = (job.shape[1], programs::strips::<T>(&kernels.form, job.shape));
        needs.provide(device, self.workspace, |Parts { counters, mut partials, .. }| {
            job.launch(Some(Room { counters, scratch: partials.reborrow(), may_wait }), None)?;
            if wanted == 0 || len == 0 {
                return Ok(());
            }
            // A block takes fewer columns where strips are many, down to a sector of them.
            let sharers =
                strips.div_ceil(32).next_power_of_two().min(BLOCK * T::Compute::BYTES / 32);
            let plan = StripPlan {
                strips: strips as u32,
                len: len as u32,
                across: (BLOCK / sharers).ilog2(),
            };
            let [weight, bias] = self.gradients.map(|gradient| gradient.unwrap_or(empty(device)));
            let (grid, sums) =
                ([len.div_ceil(BLOCK / sharers), wanted, 1], partials.read_only().reinterpret());
            // SAFETY: the first launch has left those sums, and each gradient is as long as a row.
            unsafe { add(device, grid, sums, weight, bias, plan) }
        })
    }
}
