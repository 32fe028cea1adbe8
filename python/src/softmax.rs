//! Softmax, its logarithm, and their gradients.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::find_as;
use crate::memory::{Memory, start};
use pyo3::prelude::*;
use tilefold::element::Float;
use tilefold::ops::{LogSoftmax, LogSoftmaxBackward, Normalize, SoftmaxGradient};
use tilefold::ops::{Softmax, SoftmaxBackward};

fn forward<T: Float + Scalar, N>(
    operation: &Normalize<T, N>,
    memory: &Memory<'_>,
    [x, y]: [&Array; 2],
) -> Result<()> {
    let call = operation.with_workspace(memory.workspace(operation.workspace_bytes(&x.shape))?);
    start!(memory, call, run or run_sharded(memory.tensor(x)?, memory.tensor_mut(y)?))
}

/// Writes the softmax of each row of `x`, or its logarithm, to `y`.
#[pyfunction]
pub fn softmax(
    py: Python<'_>,
    device: &Device,
    log: bool,
    reproducible: bool,
    x: Array,
    y: Array,
) -> Result<()> {
    device.call().reads(&x).writes(&y).run(py, |memory| {
        dispatch!(x.dtype, floats, |T| match log {
            false => forward(find_as::<Softmax<T>>(reproducible)?, memory, [&x, &y]),
            true => forward(find_as::<LogSoftmax<T>>(reproducible)?, memory, [&x, &y]),
        })
    })
}

fn backward<T: Float + Scalar, N>(
    operation: &SoftmaxGradient<T, N>,
    memory: &Memory<'_>,
    [y, dy, dx]: &[Array; 3],
) -> Result<()> {
    let workspace = memory.workspace(operation.workspace_bytes(&y.shape))?;
    let call = operation.at(memory.tensor(y)?).workspace(workspace);
    start!(memory, call, run or run_sharded(memory.tensor(dy)?, memory.tensor_mut(dx)?))
}

/// The `arrays` are the forward's output, its gradient, and the input's gradient, which it writes.
#[pyfunction]
pub fn softmax_backward(
    py: Python<'_>,
    device: &Device,
    log: bool,
    reproducible: bool,
    arrays: [Array; 3],
) -> Result<()> {
    let [y, dy, dx] = &arrays;
    device.call().reads(y).reads(dy).writes(dx).run(py, |memory| {
        dispatch!(y.dtype, floats, |T| match log {
            false => backward(find_as::<SoftmaxBackward<T>>(reproducible)?, memory, &arrays),
            true => backward(find_as::<LogSoftmaxBackward<T>>(reproducible)?, memory, &arrays),
        })
    })
}
