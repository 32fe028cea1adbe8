//! Draws a token from each row of logits.

mod sharded;

use super::along::{Along, flat_output};
use super::bodies::select::{Filters, SamplePlan};
use super::launchers::{SampleKernels, SampleTensors};
use super::layout::{self, Extent, invalid};
use super::teams::{LEN_BITS, Teams};
use super::workspace::{Needs, empty};
use crate::element::{Float, Value};
use crate::{Buffer, Device, Error, Tensor, TensorMut};

/// One step of sampling from logits of `f32`, `bf16` or `f16`, as [`operations!`](crate::operations) declares
/// it. It is one launch, and sorts nothing.
///
/// ```
/// tilefold::operations! {
///     #[kernels(targets(sm_90))]
///     mod ops {
///         pub const SAMPLE: Sample<f32>;
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let logits = device.upload(&[0.0, 3.0, 1.0, 2.0, 5.0, 0.0, 5.0, 0.0])?;
/// let (temperatures, mut log_probs) = (device.upload(&[0.0, 0.7])?, device.zeros(2)?);
/// let call = ops::SAMPLE.draw(logits.tensor(&[2, 4])?, 1234).offset(0);
/// let call = call.temperature(&temperatures).top_k(3).top_p(0.9).log_probs(&mut log_probs);
/// assert!(matches!(call.to_buffer()?.to_vec()?[..], [1, 0 | 2]));
/// assert_eq!(log_probs.to_vec()?, [0.0, 0.5f32.ln()]);
/// # Ok(())
/// # }
/// ```
///
/// The logits are divided by the temperature. Then top-k, top-p and min-p each filter what the one before
/// has left, as in `transformers`. Equal logits are kept or dropped together.
///
/// | row | token | log-probabilities |
/// |---|---|---|
/// | has a logit of `inf` | the first such | 0 |
/// | has a NaN, or only `-inf` | -1 | NaN |
/// | has a setting out of range in an array | -1 | NaN |
///
/// A setting out of range that is given as a number is an error.
///
/// Probabilities are whole multiples of 2^-31 of the row's greatest. So a token of less than half that is
/// never drawn, and a log-probability may be off by 2^-32 for each token of the vocabulary, beside the error
/// of [`exp2`](crate::math::exp2). A sum or a ratio within 2^-20 of `top_p` or `min_p` counts as reaching it.
///
/// A row's results do not depend on the batch, the strides or the run. Between vendors `exp2` differs in
/// its last bits, and so on rare occasions does a token. [`Reproducible<Sample<T>>`](super::Reproducible)
/// has the same bits everywhere, and can also [run sharded](SampleCall::run_sharded).
pub struct Sample<T> {
    kernels: SampleKernels<T>,
}

/// A setting of [`SampleCall`]. It comes from one number for all rows, or from a `&Buffer` or a contiguous
/// [`Tensor`] with one for each.
pub struct Setting<'a, V> {
    /// It has one of the two.
    number: Option<V>,
    array: Option<Tensor<'a, V>>,
}

impl<V: Value> From<V> for Setting<'_, V> {
    fn from(value: V) -> Self {
        Setting { number: Some(value), array: None }
    }
}

impl<'a, V: Value> From<Tensor<'a, V>> for Setting<'a, V> {
    fn from(values: Tensor<'a, V>) -> Self {
        Setting { number: None, array: Some(values) }
    }
}

impl<'a, V: Value> From<&'a Buffer<V>> for Setting<'a, V> {
    fn from(values: &'a Buffer<V>) -> Self {
        Tensor::from(values).into()
    }
}

impl<'a, V: Value> Setting<'a, V> {
    /// Its array as a vector, which is empty if it has none. The rows have `shape`.
    fn array(
        &self,
        name: &str,
        device: &'a Device,
        shape: &[usize],
    ) -> Result<Tensor<'a, V>, Error> {
        let Some(values) = &self.array else {
            // SAFETY: it has no memory.
            return Ok(unsafe { Tensor::from_raw(device, 0, 0) });
        };
        layout::per_row(name, values.clone(), "the rows of the logits", shape)
    }
}

/// A step of sampling that is set up, and that [`run`](Self::run) or [`to_buffer`](Self::to_buffer) starts.
///
/// Each output is contiguous, and has the shape of the logits without their last axis, or is a vector of as
/// many elements. So has each array of settings. Outputs lie apart from everything else.
#[must_use]
pub struct SampleCall<'a, T> {
    kernels: SampleKernels<T>,
    logits: Tensor<'a, T>,
    temperature: Setting<'a, f32>,
    top_k: Setting<'a, u32>,
    top_p: Setting<'a, f32>,
    min_p: Setting<'a, f32>,
    seed: Setting<'a, u64>,
    offset: Setting<'a, u64>,
    /// The three of [`REPORTS`].
    reports: [Option<TensorMut<'a, f32>>; 3],
    workspace: Option<TensorMut<'a, u8>>,
}

const REPORTS: [&str; 3] = ["`log_probs`", "`raw_log_probs`", "`cutoffs`"];

impl<T: Float<Compute = f32>> Sample<T> {
    #[doc(hidden)]
    pub const fn __new(kernels: SampleKernels<T>) -> Self {
        Sample { kernels }
    }

    /// Sets it up with a temperature of 1 and no filter. The last axis of `logits` is the vocabulary, of 1
    /// to 2^30 tokens.
    ///
    /// A row draws the first two words of [`Philox`](crate::random::Philox) at its seed and its
    /// [`offset`](SampleCall::offset). If either of those is an array the stream is 0, so that the draw does
    /// not depend on the row's place. Otherwise the stream is the row's number.
    pub fn draw<'a>(
        &self,
        logits: impl Into<Tensor<'a, T>>,
        seed: impl Into<Setting<'a, u64>>,
    ) -> SampleCall<'a, T> {
        SampleCall {
            kernels: self.kernels,
            logits: logits.into(),
            temperature: 1.0.into(),
            top_k: 0.into(),
            top_p: 1.0.into(),
            min_p: 0.0.into(),
            seed: seed.into(),
            offset: 0.into(),
            reports: [None, None, None],
            workspace: None,
        }
    }
}

impl<'a, T: Float<Compute = f32>> SampleCall<'a, T> {
    /// Which draw of its seed a row takes, by default 0. Give each step of a generation another.
    pub fn offset(self, offset: impl Into<Setting<'a, u64>>) -> Self {
        SampleCall { offset: offset.into(), ..self }
    }

    /// It is finite and not negative. With 0 or a subnormal, the token is the first greatest logit.
    pub fn temperature(self, temperature: impl Into<Setting<'a, f32>>) -> Self {
        SampleCall { temperature: temperature.into(), ..self }
    }

    /// Keeps the `k` greatest logits. 0 turns it off.
    pub fn top_k(self, k: impl Into<Setting<'a, u32>>) -> Self {
        SampleCall { top_k: k.into(), ..self }
    }

    /// Keeps the fewest greatest logits whose probabilities add up to `p`, and at least one. It is from 0
    /// to 1, and 1 turns it off.
    pub fn top_p(self, p: impl Into<Setting<'a, f32>>) -> Self {
        SampleCall { top_p: p.into(), ..self }
    }

    /// Keeps the tokens with at least `p` times the greatest probability. It is from 0 to 1, and 0 turns it
    /// off.
    pub fn min_p(self, p: impl Into<Setting<'a, f32>>) -> Self {
        SampleCall { min_p: p.into(), ..self }
    }

    fn report(mut self, which: usize, y: TensorMut<'a, f32>) -> Self {
        self.reports[which] = Some(y);
        self
    }

    /// Also writes each token's log-probability in the distribution that it was drawn from, after the
    /// temperature and the filters. That of a greedy choice is 0.
    pub fn log_probs(self, y: impl Into<TensorMut<'a, f32>>) -> Self {
        self.report(0, y.into())
    }

    /// Also writes each token's log-probability in the softmax of the logits as they are. That costs an
    /// exponential for each logit.
    pub fn raw_log_probs(self, y: impl Into<TensorMut<'a, f32>>) -> Self {
        self.report(1, y.into())
    }

    /// Also writes a logit for each row, such that exactly those which are no less were kept. It leaves out
    /// tokens of less than 2^-33 of the greatest probability. It is NaN where the token is -1.
    pub fn cutoffs(self, y: impl Into<TensorMut<'a, f32>>) -> Self {
        self.report(2, y.into())
    }

    /// As [`ReduceCall::workspace`](super::ReduceCall::workspace).
    pub fn workspace(self, bytes: impl Into<TensorMut<'a, u8>>) -> Self {
        SampleCall { workspace: Some(bytes.into()), ..self }
    }

    /// The settings that are numbers, with valid ones in the place of arrays.
    fn filters(&self, len: usize) -> Result<Filters, Error> {
        let checked =
            |setting: &Setting<'_, f32>, name: &str, (most, range): (f32, &str)| match setting
                .number
                .unwrap_or(1.0)
            {
                x if (0.0..=most).contains(&x) => Ok(x),
                x => invalid(format!("`{name}` must be {range}, not {x}")),
            };
        Ok(Filters::new(
            checked(&self.temperature, "temperature", (f32::MAX, "finite and not negative"))?,
            self.top_k.number.unwrap_or(0),
            checked(&self.top_p, "top_p", (1.0, "from 0 to 1"))?,
            checked(&self.min_p, "min_p", (1.0, "from 0 to 1"))?,
            len as u32,
        ))
    }

    fn plan(&self) -> Result<(Along<'a, T>, Filters, Needs), Error> {
        let along = Along::new(&self.logits, -1, LEN_BITS)?.with_contiguous_lines();
        if along.lens[1] == 0 {
            return invalid(format!(
                "there is no token to draw from logits of the shape {:?}",
                self.logits.shape()
            ));
        }
        let teams = Teams::new::<T>(along.lens[1], usize::MAX);
        let needs = Needs { copy_bytes: along.copy_bytes(), ..teams.needs(along.lines()) };
        let filters = self.filters(along.lens[1])?;
        Ok((along, filters, needs))
    }

    /// The device memory that the call needs for itself, whatever its settings: none for rows of up to
    /// 16,384 tokens, and else at most 5 MiB. A copy of the logits comes on top, unless each row is
    /// contiguous and one stride leads from row to row.
    pub fn workspace_bytes(&self) -> Result<usize, Error> {
        // It may be an empty shard, which is no fault.
        if self.kernels.shard.is_some() && self.logits.shape().last() == Some(&0) {
            return Ok(0);
        }
        Ok(self.plan()?.2.bytes())
    }

    /// Starts it into a new buffer with a token for each row.
    pub fn to_buffer(self) -> Result<Buffer<i64>, Error> {
        let mut tokens = self.logits.device().zeros(self.plan()?.0.lines())?;
        self.run(&mut tokens)?;
        Ok(tokens)
    }

    /// The call's tensors, once they and the workspace are found to fit, and to lie apart.
    fn tensors(
        &mut self,
        tokens: TensorMut<'a, i64>,
        needs: Needs,
    ) -> Result<SampleTensors<'a, T>, Error> {
        let (device, shape) = (self.logits.device(), self.logits.shape());
        let shape = &shape[..shape.len() - 1];
        let tokens = flat_output("the tensor of tokens", tokens, shape)?;
        let mut reports = [empty(device), empty(device), empty(device)];
        for ((report, given), name) in reports.iter_mut().zip(&mut self.reports).zip(REPORTS) {
            if let Some(given) = given.take() {
                *report = flat_output(name, given, shape)?;
            }
        }
        let (temperatures, top_ks) = (
            self.temperature.array("`temperature`", device, shape)?,
            self.top_k.array("`top_k`", device, shape)?,
        );
        let (top_ps, min_ps) = (
            self.top_p.array("`top_p`", device, shape)?,
            self.min_p.array("`min_p`", device, shape)?,
        );
        let (seeds, offsets) = (
            self.seed.array("the seed", device, shape)?,
            self.offset.array("`offset`", device, shape)?,
        );
        let all = [
            &Extent::of("the logits", &self.logits),
            &Extent::of("`temperature`", &temperatures),
            &Extent::of("`top_k`", &top_ks),
            &Extent::of("`top_p`", &top_ps),
            &Extent::of("`min_p`", &min_ps),
            &Extent::of("the seed", &seeds),
            &Extent::of("`offset`", &offsets),
            &Extent::of("the tokens", &tokens),
            &Extent::of(REPORTS[0], &reports[0]),
            &Extent::of(REPORTS[1], &reports[1]),
            &Extent::of(REPORTS[2], &reports[2]),
        ];
        for output in all.len() - 1 - REPORTS.len()..all.len() {
            all[..output].iter().try_for_each(|other| other.apart_from(all[output]))?;
        }
        if let Some(given) = &self.workspace {
            needs.check(given, &all)?;
        }
        let [log_probs, raw_log_probs, cutoffs] = reports;
        Ok(SampleTensors {
            logits: self.logits.clone(),
            temperatures,
            top_ks,
            top_ps,
            min_ps,
            seeds,
            offsets,
            tokens,
            log_probs,
            raw_log_probs,
            cutoffs,
        })
    }

    /// Those that are numbers, with zero in the place of an array.
    fn seed_and_offset(&self) -> [u64; 2] {
        [&self.seed, &self.offset].map(|setting| setting.number.unwrap_or(0))
    }

    /// Starts it into `tokens`.
    pub fn run<'y>(self, tokens: impl Into<TensorMut<'y, i64>>) -> Result<(), Error> {
        // This gives the call and the tokens one lifetime.
        SampleCall::alone(self, tokens.into())
    }

    fn alone(mut self, tokens: TensorMut<'a, i64>) -> Result<(), Error> {
        let ((along, filters, needs), device) = (self.plan()?, self.logits.device());
        let mut tensors = self.tensors(tokens, needs)?;
        let (has_arrays, [seed, offset]) = (tensors.has_arrays(), self.seed_and_offset());
        let may_wait = has_arrays || filters.needs_total() || tensors.raw_log_probs.span() > 0;
        // Blocks that wait take at most a quarter of the GPU, so that other streams cannot starve them.
        let teams = Teams::new::<T>(
            along.lens[1],
            if may_wait { device.resident_blocks() / 4 } else { usize::MAX },
        );
        let kernels = self.kernels;
        needs.provide(device, self.workspace, |mut parts| {
            along.for_each_piece(
                (kernels.compact, parts.copy),
                [teams.rows_at_once(), 1],
                |piece| {
                    let (cover, blocks) =
                        (teams.cover(piece.lines), piece.lines.count as usize * teams.parts);
                    let tensors = tensors.with_logits(piece.x);
                    let workspace =
                        (parts.counters.reborrow(), parts.partials.reborrow().reinterpret());
                    let plan = SamplePlan {
                        cover,
                        first_row: piece.first_output,
                        filters,
                        seed,
                        offset,
                        has_arrays,
                    };
                    // SAFETY: the plan and the grid cover these rows, the arrays have all rows, `needs`
                    // sized the workspace, and no more blocks wait for one another than the device runs at
                    // once.
                    unsafe { (kernels.sample)(device, blocks, tensors, workspace, plan) }
                },
            )
        })
    }
}
