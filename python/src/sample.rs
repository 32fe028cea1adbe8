//! A step of sampling.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::find_as;
use crate::memory::{Call, Memory, optional};
use pyo3::prelude::*;
use tilefold::element::Float;
use tilefold::ops::{Sample, Setting};

/// A number for all rows, unless there is an array with one for each.
#[derive(FromPyObject)]
pub struct Given<V>(V, Option<Array>);

impl<V: Scalar> Given<V> {
    pub fn setting<'m>(&self, memory: &'m Memory<'_>) -> Result<Setting<'m, V>> {
        Ok(match &self.1 {
            Some(array) => memory.tensor(array)?.into(),
            None => self.0.into(),
        })
    }
}

/// The seed, the offset, the temperature, top-k, top-p and min-p.
#[derive(FromPyObject)]
pub struct Settings(
    pub Given<u64>,
    pub Given<u64>,
    pub Given<f32>,
    pub Given<u32>,
    pub Given<f32>,
    pub Given<f32>,
);

impl Settings {
    pub fn read_by<'d>(&self, call: Call<'d>) -> Call<'d> {
        let Settings(a, b, c, d, e, f) = self;
        [&a.1, &b.1, &c.1, &d.1, &e.1, &f.1].into_iter().fold(call, Call::reads)
    }
}

/// The tokens, and their log-probabilities after and before the filters.
type Outputs = (Array, Option<Array>, Option<Array>);

fn run<T: Float<Compute = f32> + Scalar>(
    memory: &Memory<'_>,
    reproducible: bool,
    logits: &Array,
    Settings(seed, offset, temperature, top_k, top_p, min_p): &Settings,
    (tokens, log_probs, raw_log_probs): &Outputs,
) -> Result<()> {
    let call = find_as::<Sample<T>>(reproducible)?
        .draw(memory.tensor(logits)?, seed.setting(memory)?)
        .offset(offset.setting(memory)?)
        .temperature(temperature.setting(memory)?)
        .top_k(top_k.setting(memory)?)
        .top_p(top_p.setting(memory)?)
        .min_p(min_p.setting(memory)?);
    let call = optional!(call.log_probs(memory.tensor_mut(log_probs)));
    let call = optional!(call.raw_log_probs(memory.tensor_mut(raw_log_probs)));
    if let Some(mut group) = memory.group() {
        return Ok(call.run_sharded(&mut group, memory.tensor_mut(tokens)?)?);
    }
    let workspace = memory.workspace(call.workspace_bytes()?)?;
    Ok(call.workspace(workspace).run(memory.tensor_mut(tokens)?)?)
}

/// Draws a token from each row of `logits`.
#[pyfunction]
pub fn sample(
    py: Python<'_>,
    device: &Device,
    reproducible: bool,
    logits: Array,
    settings: Settings,
    outputs: Outputs,
) -> Result<()> {
    let call = settings.read_by(device.call()).reads(&logits);
    call.writes(&outputs.0).writes(&outputs.1).writes(&outputs.2).run(py, |memory| {
        dispatch!(logits.dtype, [f16, bf16, f32], |T| run::<T>(
            memory,
            reproducible,
            &logits,
            &settings,
            &outputs
        ))
    })
}
