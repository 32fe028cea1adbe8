//! Reductions.

use crate::array::{Array, DType, Scalar, dispatch};
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::kernels::find_as;
use crate::memory::{Memory, start};
use pyo3::prelude::*;
use tilefold::TensorMut;
use tilefold::element::{Element, Float};
use tilefold::op::{All, Any, ArgMax, ArgMin, LogSumExp, Max, Min, Product, Sum, Welford};
use tilefold::ops::{In, Mean, Reduce, Reduction, Variance};

struct Job<'a> {
    memory: &'a Memory<'a>,
    reproducible: bool,
    x: &'a Array,
    axes: &'a [isize],
    y: &'a Array,
}

impl Job<'_> {
    fn fill<T: Element + Scalar, R: Reduction<T>>(&self, y: TensorMut<'_, R::Out>) -> Result<()> {
        let call = find_as::<Reduce<T, R>>(self.reproducible)?
            .over(self.memory.tensor(self.x)?, self.axes);
        let (memory, bytes) = (self.memory, call.workspace_bytes()?);
        start!(memory, call.workspace(memory.workspace(bytes)?), run or run_sharded(y))
    }

    fn run<T: Element + Scalar, R: Reduction<T, Out: Scalar>>(&self) -> Result<()> {
        self.fill::<T, R>(self.memory.tensor_mut(self.y)?)
    }

    /// `y` has a mean and a population variance for each result, in the type that they are computed in.
    fn moments<T: Float<Compute: Scalar> + Scalar>(&self) -> Result<()> {
        self.fill::<T, Welford>(self.memory.tensor_mut::<T::Compute>(self.y)?.reinterpret())
    }

    fn named(&self, name: &str) -> Result<()> {
        let dtype = self.x.dtype;
        match name {
            "sum" if self.y.dtype == DType::f32 && dtype != DType::f32 => {
                dispatch!(dtype, [f16, bf16], |T| self.run::<T, In<f32, Sum>>())
            }
            "sum" => {
                dispatch!(dtype, [f16, bf16, f32, f64, i32, i64, bool], |T| self.run::<T, Sum>())
            }
            "prod" => dispatch!(dtype, [f16, bf16, f32, f64, i64], |T| self.run::<T, Product>()),
            "mean" => dispatch!(dtype, floats, |T| self.run::<T, Mean>()),
            "var" => dispatch!(dtype, [f32, f64], |T| self.run::<T, Variance>()),
            "var_mean" => dispatch!(dtype, floats, |T| self.moments::<T>()),
            "logsumexp" => dispatch!(dtype, floats, |T| self.run::<T, LogSumExp>()),
            "amax" => dispatch!(dtype, numbers, |T| self.run::<T, Max>()),
            "amin" => dispatch!(dtype, numbers, |T| self.run::<T, Min>()),
            "argmax" => dispatch!(dtype, numbers, |T| self.run::<T, ArgMax>()),
            "argmin" => dispatch!(dtype, numbers, |T| self.run::<T, ArgMin>()),
            "any" => self.run::<bool, Any>(),
            "all" => self.run::<bool, All>(),
            _ => invalid(format!("there is no reduction {name:?}")),
        }
    }
}

/// Reduces `x` over `axes` into the vector `y`.
#[pyfunction]
pub fn reduce(
    py: Python<'_>,
    device: &Device,
    name: &str,
    reproducible: bool,
    x: Array,
    axes: Vec<isize>,
    y: Array,
) -> Result<()> {
    let call = device.call().reads(&x).writes(&y);
    call.run(py, |memory| Job { memory, reproducible, x: &x, axes: &axes, y: &y }.named(name))
}
