//! RMSNorm and LayerNorm, alone or after an addition, and their gradients.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::{find, find_as};
use crate::memory::{Call, Memory, optional, start};
use pyo3::prelude::*;
use tilefold::element::Float;
use tilefold::ops::{
    AddLayerNorm, AddRmsNorm, LayerNorm, LayerNormBackward, RmsNorm, RmsNormBackward,
};

/// What a forward saves of each row: the mean, which only LayerNorm has, and the reciprocal deviation.
type Saved = (Option<Array>, Array);

/// The weight, the bias, epsilon, and where to save.
#[derive(FromPyObject)]
pub struct Norm(Option<Array>, Option<Array>, f64, Saved);

impl Norm {
    fn used_by<'d>(&self, call: Call<'d>) -> Call<'d> {
        let Norm(weight, bias, _, (mean, rstd)) = self;
        call.reads(weight).reads(bias).writes(mean).writes(rstd)
    }
}

/// Sets up the call of a norm, which is LayerNorm if it has a mean. The fused one has the same options.
macro_rules! set_up {
    ($memory:ident, $x:ident, $norm:ident, $rms_norm:expr, $layer_norm:expr) => {{
        let Norm(weight, bias, epsilon, (mean, rstd)) = $norm;
        let (call, bytes) = match mean {
            None => ($rms_norm.with_epsilon(*epsilon), $rms_norm.workspace_bytes(&$x.shape)),
            Some(mean) => (
                $layer_norm.with_epsilon(*epsilon).save_mean($memory.tensor_mut(mean)?),
                $layer_norm.workspace_bytes(&$x.shape),
            ),
        };
        let call = optional!(call.weight($memory.tensor(weight)));
        let call = optional!(call.bias($memory.tensor(bias)));
        call.save_rstd($memory.tensor_mut(rstd)?).workspace($memory.workspace(bytes)?)
    }};
}

fn plain<T: Float<Compute: Scalar> + Scalar>(
    memory: &Memory<'_>,
    reproducible: bool,
    norm: &Norm,
    [x, y]: [&Array; 2],
) -> Result<()> {
    let call = set_up!(
        memory,
        x,
        norm,
        find_as::<RmsNorm<T>>(reproducible)?,
        find_as::<LayerNorm<T>>(reproducible)?
    );
    start!(memory, call, run or run_sharded(memory.tensor(x)?, memory.tensor_mut(y)?))
}

/// Normalises the rows of `x` into `y`.
#[pyfunction]
pub fn normalize(
    py: Python<'_>,
    device: &Device,
    reproducible: bool,
    norm: Norm,
    x: Array,
    y: Array,
) -> Result<()> {
    norm.used_by(device.call()).reads(&x).writes(&y).run(py, |memory| {
        dispatch!(x.dtype, floats, |T| plain::<T>(memory, reproducible, &norm, [&x, &y]))
    })
}

fn fused<T: Float<Compute: Scalar> + Scalar>(
    memory: &Memory<'_>,
    norm: &Norm,
    [x, residual, y, sum]: &[Array; 4],
) -> Result<()> {
    let call = set_up!(memory, x, norm, find::<AddRmsNorm<T>>()?, find::<AddLayerNorm<T>>()?);
    let (y, sum) = (memory.tensor_mut(y)?, memory.tensor_mut(sum)?);
    Ok(call.run(memory.tensor(x)?, memory.tensor(residual)?, y, sum)?)
}

/// The `arrays` are an input and a residual, then the norm of their sum and that sum, which it writes.
#[pyfunction]
pub fn add_and_normalize(
    py: Python<'_>,
    device: &Device,
    norm: Norm,
    arrays: [Array; 4],
) -> Result<()> {
    let [x, residual, y, sum] = &arrays;
    let call = norm.used_by(device.call()).reads(x).reads(residual).writes(y).writes(sum);
    call.run(py, |memory| dispatch!(x.dtype, floats, |T| fused::<T>(memory, &norm, &arrays)))
}

/// The forward's input, its weight, and what it saved.
type Forward = (Array, Option<Array>, Saved);
/// Those of the input, the weight and the bias.
type Gradients = (Array, Option<Array>, Option<Array>);

fn backward<T: Float<Compute: Scalar> + Scalar>(
    memory: &Memory<'_>,
    (x, weight, (mean, rstd)): &Forward,
    dy: &Array,
    (dx, of_weight, of_bias): &Gradients,
) -> Result<()> {
    let (input, rstd) = (memory.tensor::<T>(x)?, memory.tensor(rstd)?);
    let (call, bytes) = match mean {
        None => {
            let operation = find::<RmsNormBackward<T>>()?;
            (operation.at(input, rstd), operation.workspace_bytes(&x.shape))
        }
        Some(mean) => {
            let operation = find::<LayerNormBackward<T>>()?;
            (operation.at(input, memory.tensor(mean)?, rstd), operation.workspace_bytes(&x.shape))
        }
    };
    let call = optional!(call.weight(memory.tensor(weight)));
    let call = optional!(call.weight_gradient(memory.tensor_mut(of_weight)));
    let call = optional!(call.bias_gradient(memory.tensor_mut(of_bias)));
    Ok(call.workspace(memory.workspace(bytes)?).run(memory.tensor(dy)?, memory.tensor_mut(dx)?)?)
}

/// Writes the `gradients` of a norm, from that of its output.
#[pyfunction]
pub fn normalize_backward(
    py: Python<'_>,
    device: &Device,
    forward: Forward,
    dy: Array,
    gradients: Gradients,
) -> Result<()> {
    let ((x, weight, (mean, rstd)), (dx, of_weight, of_bias)) = (&forward, &gradients);
    let call = device.call().reads(x).reads(weight).reads(mean).reads(rstd).reads(&dy);
    call.writes(dx).writes(of_weight).writes(of_bias).run(py, |memory| {
        dispatch!(x.dtype, floats, |T| backward::<T>(memory, &forward, &dy, &gradients))
    })
}
