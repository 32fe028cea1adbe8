//! Running totals, sorts and top-k.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::kernels::find;
use crate::memory::Memory;
use pyo3::prelude::*;
use tilefold::element::{Element, Number};
use tilefold::op::{LogSumExp, Product, Sum};
use tilefold::ops::{Cumulative, Reduction, Sort, TopK};

/// The greatest `k` that `TopK` takes.
const MOST_OF_TOP_K: usize = 2048;

fn scan<T: Element + Scalar, R: Reduction<T, Out: Element + Scalar>>(
    memory: &Memory<'_>,
    (x, axis, y): (&Array, isize, &Array),
) -> Result<()> {
    let call = find::<Cumulative<T, R>>()?.along(memory.tensor(x)?, axis);
    let workspace = memory.workspace(call.workspace_bytes()?)?;
    Ok(call.workspace(workspace).run(memory.tensor_mut(y)?)?)
}

/// Writes the running totals along `axis` of `x` to `y`.
#[pyfunction]
pub fn cumulative(
    py: Python<'_>,
    device: &Device,
    name: &str,
    x: Array,
    axis: isize,
    y: Array,
) -> Result<()> {
    let job = (&x, axis, &y);
    device.call().reads(&x).writes(&y).run(py, |memory| match name {
        "cumsum" => {
            dispatch!(x.dtype, [f16, bf16, f32, f64, i32, i64, bool], |T| scan::<T, Sum>(
                memory, job
            ))
        }
        "cumprod" => {
            dispatch!(x.dtype, [f16, bf16, f32, f64, i64], |T| scan::<T, Product>(memory, job))
        }
        "logcumsumexp" => dispatch!(x.dtype, floats, |T| scan::<T, LogSumExp>(memory, job)),
        _ => invalid(format!("there is no running total {name:?}")),
    })
}

fn order<T: Number + Scalar>(
    memory: &Memory<'_>,
    (x, axis, descending, first): (&Array, isize, bool, Option<usize>),
    (values, indices): &(Array, Array),
) -> Result<()> {
    let x = memory.tensor::<T>(x)?;
    let (values, indices) = (memory.tensor_mut(values)?, memory.tensor_mut(indices)?);
    if let Some(k @ ..=MOST_OF_TOP_K) = first {
        let call = find::<TopK<T>>()?.along(x, axis, k);
        let call = if descending { call } else { call.smallest() };
        let workspace = memory.workspace(call.workspace_bytes()?)?;
        return Ok(call.workspace(workspace).run(values, indices)?);
    }
    let call = find::<Sort<T>>()?.along(x, axis);
    let call = if descending { call.descending() } else { call };
    let call = if let Some(k) = first { call.first(k) } else { call };
    let workspace = memory.workspace(call.workspace_bytes()?)?;
    Ok(call.workspace(workspace).run(values, indices)?)
}

/// Sorts along `axis` of `x`, and writes the values and indices of all of each line, or of its `first`.
#[pyfunction]
pub fn sort(
    py: Python<'_>,
    device: &Device,
    x: Array,
    axis: isize,
    descending: bool,
    first: Option<usize>,
    outputs: (Array, Array),
) -> Result<()> {
    device.call().reads(&x).writes(&outputs.0).writes(&outputs.1).run(py, |memory| {
        dispatch!(x.dtype, numbers, |T| order::<T>(memory, (&x, axis, descending, first), &outputs))
    })
}
