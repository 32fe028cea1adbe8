//! Cross-entropy of logits with labels, fused with its gradient.

use super::launchers::{ProgramKernels, Tallier};
use super::layout::invalid;
use super::programs::{self, Job, Room, rows_and_len};
use super::ranks::{Ranks, fingerprint};
use super::workspace::{Needs, Parts, nothing};
use crate::element::{Element, Float, Value};
use crate::tile::Aliased;
use crate::{Error, Tensor, TensorMut};

/// The loss of a class label under the softmax of each row, and its gradient, as
/// [`operations!`](crate::operations) declares it. It stores no probability.
///
/// ```
/// tilefold::operations! {
///     #[kernels(targets(sm_90))]
///     mod ops {
///         pub const LOSS: CrossEntropy<f32>;
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let (mut logits, labels) = (device.upload(&[3.0, 3.0, 1.0, 2.0])?, device.upload(&[1, -100])?);
/// let mut loss = device.zeros(1)?;
/// ops::LOSS.of(&labels).mean(&mut loss).in_place(logits.tensor_mut(&[2, 2])?)?;
/// assert!((loss.to_vec()?[0] - 2f32.ln()).abs() < 1e-6);
/// assert_eq!(logits.to_vec()?, [0.5, -0.5, 0.0, 0.0]);
/// # Ok(())
/// # }
/// ```
///
/// | row | loss | gradient |
/// |---|---|---|
/// | has the ignored label | 0, and it does not count in the mean | 0; its logits are not read |
/// | has another label that is no class | NaN | NaN |
/// | has a NaN or `inf`, or only `-inf` | NaN | NaN |
///
/// The losses and the gradient take one launch, which reads each row once within the limits of
/// [`Normalize`](super::Normalize). A sum or a mean takes a small one after it, and is a
/// [`ReproducibleSum`](crate::reproducible::ReproducibleSum). The gradient of a mean takes one before it too.
/// The host waits for none. The rows of the logits and of the gradient are contiguous and one stride apart.
pub struct CrossEntropy<T: Float> {
    kernels: (ProgramKernels<T, T::Compute>, Tallier<T::Compute>),
}

/// Cross-entropy, set up. Losses are of the compute type: `f32`, or `f64` for `f64`.
#[must_use]
pub struct CrossEntropyCall<'a, T: Float> {
    kernels: (ProgramKernels<T, T::Compute>, Tallier<T::Compute>),
    labels: Tensor<'a, i64>,
    ignored: i64,
    smoothing: f64,
    scale: f64,
    scales: Option<Tensor<'a, T::Compute>>,
    losses: Option<TensorMut<'a, T::Compute>>,
    /// Where the total goes, and whether it is the mean.
    total: Option<(TensorMut<'a, T::Compute>, bool)>,
    gradient: Option<TensorMut<'a, T>>,
    workspace: Option<TensorMut<'a, u8>>,
}

/// The program's own, and before that room for one over the count and for the losses.
fn needs<T: Float>(kernels: &ProgramKernels<T, T::Compute>, shape: [usize; 2]) -> Needs {
    let copy_bytes =
        shape[0].saturating_add(1).saturating_mul(T::Compute::BYTES).min(isize::MAX as usize / 2);
    Needs {
        copy_bytes: copy_bytes.next_multiple_of(16),
        ..programs::needs::<T>(&kernels.form, shape)
    }
}

impl<T: Float> CrossEntropy<T> {
    #[doc(hidden)]
    pub const fn __new(kernels: ProgramKernels<T, T::Compute>, tally: Tallier<T::Compute>) -> Self {
        CrossEntropy { kernels: (kernels, tally) }
    }

    /// Sets it up for `labels`, which are contiguous and have one for each row. -100 is ignored.
    pub fn of<'a>(&self, labels: impl Into<Tensor<'a, i64>>) -> CrossEntropyCall<'a, T> {
        CrossEntropyCall {
            kernels: self.kernels,
            labels: labels.into(),
            ignored: -100,
            smoothing: 0.0,
            scale: 1.0,
            scales: None,
            losses: None,
            total: None,
            gradient: None,
            workspace: None,
        }
    }

    /// The device memory that a call may need for logits of this `shape`. It is enough for fewer and for
    /// shorter rows too.
    pub fn workspace_bytes(&self, shape: &[usize]) -> usize {
        needs(&self.kernels.0, rows_and_len(shape)).bytes()
    }
}

impl<'a, T: Float> CrossEntropyCall<'a, T> {
    /// The label of the rows to leave out.
    pub fn ignore_index(self, label: i64) -> Self {
        CrossEntropyCall { ignored: label, ..self }
    }

    /// Spreads this share of the target evenly over all classes. It is from 0 to 1.
    pub fn label_smoothing(self, smoothing: f64) -> Self {
        CrossEntropyCall { smoothing, ..self }
    }

    /// Writes the loss of each row.
    pub fn losses(self, losses: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        CrossEntropyCall { losses: Some(losses.into()), ..self }
    }

    /// Writes the sum of the losses to a tensor of one element, in place of any [`mean`](Self::mean).
    pub fn sum(self, total: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        CrossEntropyCall { total: Some((total.into(), false)), ..self }
    }

    /// Writes their mean over the rows that are not ignored, which is NaN if there are none. The gradient is
    /// then that of the mean, and otherwise that of the sum.
    pub fn mean(self, total: impl Into<TensorMut<'a, T::Compute>>) -> Self {
        CrossEntropyCall { total: Some((total.into(), true)), ..self }
    }

    /// Writes the gradient, which has the shape of the logits.
    pub fn gradient(self, gradient: impl Into<TensorMut<'a, T>>) -> Self {
        CrossEntropyCall { gradient: Some(gradient.into()), ..self }
    }

    /// Multiplies the gradient by a number, before it is rounded to `T`.
    pub fn gradient_scale(self, scale: f64) -> Self {
        CrossEntropyCall { scale, ..self }
    }

    /// Also multiplies it by a tensor of one number, or of one for each row, such as the gradient of the loss itself.
    pub fn gradient_scales(self, scales: impl Into<Tensor<'a, T::Compute>>) -> Self {
        CrossEntropyCall { scales: Some(scales.into()), ..self }
    }

    /// As [`NormCall::workspace`](super::NormCall::workspace). Without one, a call with a sum or a mean uses a
    /// buffer that its device keeps, or allocates one.
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        CrossEntropyCall { workspace: Some(bytes.into()), ..self }
    }

    /// Starts it on `logits`, whose last axis has the classes.
    pub fn run<'t>(self, logits: impl Into<Tensor<'t, T>>) -> Result<(), Error> {
        self.start(None, logits.into().into(), None)
    }

    /// [`run`](Self::run), with the gradient written over the logits.
    pub fn in_place<'t>(self, logits: impl Into<TensorMut<'t, T>>) -> Result<(), Error> {
        let mut logits = logits.into();
        let (logits, gradient) = logits.in_place();
        self.start(None, logits, Some(gradient))
    }

    /// [`run`](Self::run) on this rank's shard of the classes. See [`Ranks`]. Each rank has the same labels,
    /// which count from the first rank's first class, and gets all the losses.
    pub fn run_sharded<'t>(
        self,
        ranks: &mut dyn Ranks,
        logits: impl Into<Tensor<'t, T>>,
    ) -> Result<(), Error> {
        self.start(Some(ranks), logits.into().into(), None)
    }

    /// [`run_sharded`](Self::run_sharded), with the gradient written over the logits.
    pub fn in_place_sharded<'t>(
        self,
        ranks: &mut dyn Ranks,
        logits: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        let mut logits = logits.into();
        let (logits, gradient) = logits.in_place();
        self.start(Some(ranks), logits, Some(gradient))
    }

    fn start(
        self,
        mut ranks: Option<&mut dyn Ranks>,
        logits: Tensor<'_, T, Aliased>,
        over: Option<TensorMut<'_, T>>,
    ) -> Result<(), Error> {
        let CrossEntropyCall {
            kernels: (kernels, tally),
            ignored,
            smoothing,
            scale,
            mut total,
            workspace,
            ..
        } = self;
        let (device, has_losses) = (logits.device(), self.losses.is_some());
        let (has_gradient, is_mean) =
            (over.is_some() || self.gradient.is_some(), matches!(total, Some((_, true))));
        let mut labels = String::new();
        let checked = Job::new(&kernels, "the logits", logits).and_then(|mut job| {
            if !(0.0..=1.0).contains(&smoothing) {
                return invalid(format!("`label_smoothing` must be from 0 to 1, not {smoothing}"));
            }
            (job.settings.smoothing, job.settings.scale, job.settings.ignored) =
                (smoothing.cast(), scale.cast(), ignored);
            job.skipped = (job.settings.smoothing == 0.0.cast()).then_some(1);
            job.labels = job.per_row("the labels", self.labels)?;
            match (over, self.gradient) {
                (Some(_), Some(_)) => {
                    return invalid("a call in place takes no other `gradient`".into());
                }
                (Some(gradient), None) | (None, Some(gradient)) => {
                    job.output(0, "the gradient", gradient)?
                }
                (None, None) if has_losses || total.is_some() => {}
                (None, None) => {
                    return invalid("ask for `losses`, a `sum`, a `mean` or a `gradient`".into());
                }
            }
            job.result(0, "the losses", self.losses)?;
            if let Some(scales) = self.scales {
                job.given[0] = if scales.shape().iter().all(|&len| len == 1) {
                    job.take("`gradient_scales`", &scales, None)?;
                    scales.strided(0, &[job.shape[0]], &[0])?
                } else {
                    job.per_row("`gradient_scales`", scales)?
                };
            }
            if let Some((total, _)) = &total {
                if total.shape().iter().any(|&len| len != 1) {
                    return invalid(format!(
                        "a sum or a mean has one element, but it is {total:?}"
                    ));
                }
                job.take("the total", total, None)?;
            }
            job.check_workspace(needs(&kernels, job.shape), workspace.as_ref())?;
            if ranks.is_some() {
                labels = format!(", the labels {}", fingerprint(&job.labels.download()?));
            }
            Ok(job)
        });
        let reduction = if is_mean { "the mean" } else { "no mean" };
        let options = format_args!(
            " with the smoothing {smoothing}{labels}, the scale {scale}, {ignored} ignored and {reduction}"
        );
        let job = Job::among(ranks.as_deref_mut(), device, checked, options)?;
        if job.whole_len() == 0 && job.shape[0] > 0 {
            return invalid("the logits have no classes".into());
        }
        let Some((total, _)) = total.take() else { return job.run(workspace, ranks) };

        let (rows, may_wait) = (job.shape[0], workspace.is_some());
        needs(&kernels, job.shape).provide(
            device,
            workspace,
            |Parts { copy, counters, partials }| {
                let (mut share, rest) = copy.reinterpret::<T::Compute>().split_at(1)?;
                let mut job: Job<'_, T, T::Compute> = job;
                if !has_losses {
                    job.results[0] = rest.split_at(rows)?.0;
                }
                if is_mean && has_gradient && rows > 0 {
                    // SAFETY: there are no losses, and the result has an element.
                    unsafe {
                        tally(
                            device,
                            job.labels.clone(),
                            nothing(device),
                            share.reborrow(),
                            ignored,
                            true,
                        )
                    }?;
                    job.given[1] = share.read_only().strided(0, &[rows], &[0])?;
                }
                job.launch(Some(Room { counters, scratch: partials, may_wait }), ranks)?;
                let total = total.strided(0, &[1], &[1])?;
                // SAFETY: there is a loss for each label, and the total has an element.
                unsafe {
                    tally(
                        device,
                        job.labels.clone(),
                        job.results[0].read_only(),
                        total,
                        ignored,
                        is_mean,
                    )
                }
            },
        )
    }
}
