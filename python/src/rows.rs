//! Softmax and the norms.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::kernels::find;
use crate::memory::Memory;
use pyo3::prelude::*;
use tilefold::element::Float;
use tilefold::ops::{LayerNorm, LogSoftmax, RmsNorm, Softmax};

type Affine = (Option<Array>, Option<Array>, f64);

fn run<T: Float + Scalar>(
    memory: &Memory<'_>,
    name: &str,
    (x, y): (&Array, &Array),
    (weight, bias, epsilon): &Affine,
) -> Result<()> {
    macro_rules! norm {
        ($operation:ty) => {{
            let operation = find::<$operation>()?;
            operation
                .with_epsilon(*epsilon)
                .workspace(memory.workspace(operation.workspace_bytes(&x.shape))?)
        }};
    }
    macro_rules! softmax {
        ($operation:ty) => {{
            let operation = find::<$operation>()?;
            operation.with_workspace(memory.workspace(operation.workspace_bytes(&x.shape))?)
        }};
    }
    let mut call = match name {
        "softmax" => softmax!(Softmax<T>),
        "log_softmax" => softmax!(LogSoftmax<T>),
        "rms_norm" => norm!(RmsNorm<T>),
        "layer_norm" => norm!(LayerNorm<T>),
        _ => return invalid(format!("there is no norm {name:?}")),
    };
    if let Some(weight) = weight {
        call = call.weight(memory.tensor(weight)?);
    }
    if let Some(bias) = bias {
        call = call.bias(memory.tensor(bias)?);
    }
    Ok(call.run(memory.tensor(x)?, memory.tensor_mut(y)?)?)
}

/// Normalises the rows of `x` into `y`.
#[pyfunction]
pub fn normalize(
    py: Python<'_>,
    device: &Device,
    name: &str,
    x: Array,
    affine: Affine,
    y: Array,
) -> Result<()> {
    let call = device.call().reads(&x).reads(&affine.0).reads(&affine.1).writes(&y);
    call.run(py, |memory| dispatch!(x.dtype, floats, |T| run::<T>(memory, name, (&x, &y), &affine)))
}
