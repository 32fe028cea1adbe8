//! Cross-entropy, and its gradient.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::kernels::find_as;
use crate::memory::{Memory, optional, start};
use pyo3::prelude::*;
use tilefold::element::Float;
use tilefold::ops::CrossEntropy;

/// The labels, the one to ignore, the smoothing, PyTorch's name of the reduction, and whether it is
/// reproducible.
#[derive(FromPyObject)]
pub struct Target(Array, i64, f64, String, bool);

/// The gradient of the loss, and where that of the logits goes. That may be over the logits.
type Backward = Option<(Array, Array)>;

fn run<T: Float<Compute: Scalar> + Scalar>(
    memory: &Memory<'_>,
    logits: &Array,
    Target(labels, ignored, smoothing, reduction, reproducible): &Target,
    (loss, backward): (&Option<Array>, &Backward),
) -> Result<()> {
    let operation = find_as::<CrossEntropy<T>>(*reproducible)?;
    let call =
        operation.of(memory.tensor(labels)?).ignore_index(*ignored).label_smoothing(*smoothing);
    let call = call.workspace(memory.workspace(operation.workspace_bytes(&logits.shape))?);
    let call = match reduction.as_str() {
        "none" => optional!(call.losses(memory.tensor_mut(loss))),
        "sum" => optional!(call.sum(memory.tensor_mut(loss))),
        "mean" => optional!(call.mean(memory.tensor_mut(loss))),
        _ => return invalid(format!("there is no reduction {reduction:?}")),
    };
    let Some((scales, gradient)) = backward else {
        return start!(memory, call, run or run_sharded(memory.tensor(logits)?));
    };
    let (call, into) = (call.gradient_scales(memory.tensor(scales)?), memory.tensor_mut(gradient)?);
    if gradient == logits {
        return start!(memory, call, in_place or in_place_sharded(into));
    }
    start!(memory, call.gradient(into), run or run_sharded(memory.tensor(logits)?))
}

/// Writes the `loss`, the gradient, or both. The gradient of a mean needs both.
#[pyfunction]
pub fn cross_entropy(
    py: Python<'_>,
    device: &Device,
    logits: Array,
    target: Target,
    loss: Option<Array>,
    backward: Backward,
) -> Result<()> {
    let (scales, gradient) = backward.as_ref().map(|(scales, gradient)| (scales, gradient)).unzip();
    let call = device.call().reads(&logits).reads(&target.0).reads(scales);
    call.writes(&loss).writes(gradient).run(py, |memory| {
        dispatch!(logits.dtype, floats, |T| run::<T>(memory, &logits, &target, (&loss, &backward)))
    })
}
