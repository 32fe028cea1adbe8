//! Reductions.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::kernels::find;
use crate::memory::Memory;
use pyo3::prelude::*;
use tilefold::element::Element;
use tilefold::op::Sum;
use tilefold::ops::{Mean, Reduce, Reduction};

fn run<T: Element + Scalar, R: Reduction<T, Out: Scalar>>(
    memory: &Memory<'_>,
    x: &Array,
    axes: &[isize],
    y: &Array,
) -> Result<()> {
    let call = find::<Reduce<T, R>>()?.over(memory.tensor(x)?, axes);
    let workspace = memory.workspace(call.workspace_bytes()?)?;
    Ok(call.workspace(workspace).run(memory.tensor_mut(y)?)?)
}

/// Reduces `x` over `axes` into `y`.
#[pyfunction]
pub fn reduce(
    py: Python<'_>,
    device: &Device,
    name: &str,
    x: Array,
    axes: Vec<isize>,
    y: Array,
) -> Result<()> {
    device.call().reads(&x).writes(&y).run(py, |memory| match name {
        "sum" => dispatch!(x.dtype, floats, |T| run::<T, Sum>(memory, &x, &axes, &y)),
        "mean" => dispatch!(x.dtype, floats, |T| run::<T, Mean>(memory, &x, &axes, &y)),
        _ => invalid(format!("there is no reduction {name:?}")),
    })
}
