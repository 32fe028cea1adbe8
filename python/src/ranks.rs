//! A group of `torch.distributed` as the transport between ranks, and the calls that only ranks make.

use crate::array::{Array, Scalar, dispatch};
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::kernels::find_as;
use crate::memory::Memory;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;
use tilefold::element::{Float, Number};
use tilefold::op::Sum;
use tilefold::ops::{Ranks, Reduce, Reduction, TopK};
use tilefold::{Buffer, Error, Tensor};

/// The `Transport` of `tilefold/torch/distributed/_transport.py`.
#[derive(FromPyObject)]
pub struct Group {
    rank: usize,
    size: usize,
    terms: String,
    /// Whether it reaches the device's memory. Otherwise the bytes go through the host.
    is_direct: bool,
    exchange_memory: Py<PyAny>,
    exchange_bytes: Py<PyAny>,
    agreed: Py<PyAny>,
}

impl Group {
    /// An exception of Python's passes through the library as an [`Error::Io`], and comes out as itself.
    fn exchange(
        &self,
        in_parts: bool,
        sent: &Buffer<u8>,
        into: &mut Buffer<u8>,
    ) -> Result<(), Error> {
        let carried = |exception: PyErr| Error::Io(exception.into());
        if self.is_direct {
            let [sent, into] = [sent, into].map(|it| (Tensor::from(it).address(), it.len()));
            let exchange =
                |py: Python<'_>| self.exchange_memory.call1(py, (in_parts, sent, into)).map(drop);
            return Python::attach(exchange).map_err(carried);
        }
        let sent = sent.to_vec()?;
        let received = Python::attach(|py| {
            let arguments = (in_parts, PyByteArray::new(py, &sent), into.len());
            Ok(self.exchange_bytes.call1(py, arguments)?.extract::<PyBackedBytes>(py)?.to_vec())
        });
        into.write(0, &received.map_err(carried)?)
    }
}

impl Ranks for &Group {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&mut self, own: &Buffer<u8>, all: &mut Buffer<u8>) -> Result<(), Error> {
        self.exchange(false, own, all)
    }

    fn all_to_all(&mut self, sent: &Buffer<u8>, received: &mut Buffer<u8>) -> Result<(), Error> {
        self.exchange(true, sent, received)
    }

    fn __terms(&self) -> &str {
        &self.terms
    }

    fn __agreed(&mut self, lens: &[usize]) -> Result<(), Error> {
        let told = Python::attach(|py| self.agreed.call1(py, (lens.to_vec(),)).map(drop));
        told.map_err(|exception| Error::Io(exception.into()))
    }
}

fn group_of(device: &Device) -> Result<&Group> {
    device.group.as_ref().map_or_else(|| invalid("this device is among no ranks".into()), Ok)
}

/// Takes the place of a call that this rank cannot make, and tells the others `why`.
#[pyfunction]
pub fn refuse(py: Python<'_>, device: &Device, why: String) -> Result<()> {
    let mut group = group_of(device)?;
    match py.detach(|| (&mut group as &mut dyn Ranks).refuse(&device.inner, Error::Invalid(why))) {
        Error::Invalid(_) => Ok(()),
        failure => Err(failure.into()),
    }
}

fn top<T: Number + Scalar>(
    (memory, mut group): (&Memory<'_>, &Group),
    (x, axis, largest, k): (&Array, isize, bool, usize),
    (values, indices): &(Array, Array),
) -> Result<()> {
    let call = find_as::<TopK<T>>(true)?.along(memory.tensor(x)?, axis, k);
    let call = if largest { call } else { call.smallest() };
    Ok(call.run_sharded(&mut group, memory.tensor_mut(values)?, memory.tensor_mut(indices)?)?)
}

/// Writes the values and the indices of the top `k` along an `axis` of which `x` is a shard.
#[pyfunction]
pub fn sharded_top_k(
    py: Python<'_>,
    device: &Device,
    x: Array,
    axis: isize,
    largest: bool,
    k: usize,
    outputs: (Array, Array),
) -> Result<()> {
    let (group, job) = (group_of(device)?, (&x, axis, largest, k));
    let call = device.call().reads(&x).writes(&outputs.0).writes(&outputs.1);
    call.run(py, |memory| dispatch!(x.dtype, floats, |T| top::<T>((memory, group), job, &outputs)))
}

fn add<T: Float + Scalar>(memory: &Memory<'_>, mut group: &Group, [x, y]: [&Array; 2]) -> Result<()>
where
    Sum: Reduction<T, Out = T>,
{
    let sum = find_as::<Reduce<T, Sum>>(true)?;
    Ok(sum.run_across(&mut group, memory.tensor(x)?, memory.tensor_mut(y)?)?)
}

/// Writes the sum of every rank's `x` to `y`.
#[pyfunction]
pub fn sum_across(py: Python<'_>, device: &Device, x: Array, y: Array) -> Result<()> {
    let (group, call) = (group_of(device)?, device.call().reads(&x).writes(&y));
    call.run(py, |memory| dispatch!(x.dtype, floats, |T| add::<T>(memory, group, [&x, &y])))
}
