//! Lends Python's memory to a device for one call.
//!
//! ```ignore
//! device.call().reads(&x).writes(&y).run(py, |memory| {
//!     Ok(OPERATION.run(memory.tensor(&x)?, memory.tensor_mut(&y)?)?)
//! })
//! ```

use crate::array::{Array, Scalar};
use crate::device::{Device, Kind};
use crate::error::{Result, invalid};
use crate::ranks::Group;
use pyo3::prelude::*;
use std::cell::RefCell;
use std::ops::Range;
use tilefold::tile::Access;
use tilefold::{Buffer, Tensor, TensorMut};

/// A copy keeps its address modulo this, and so takes the kernels that the original would.
const ALIGNMENT: u64 = 16;

/// `call.option(memory.tensor(array)?)` if there is an `array`, and otherwise `call`.
macro_rules! optional {
    ($call:ident.$option:ident($memory:ident.$tensor:ident($array:ident))) => {
        match $array {
            Some(array) => $call.$option($memory.$tensor(array)?),
            None => $call,
        }
    };
}
pub(crate) use optional;

/// Ends a call with its first method, or with the second if the device is among ranks.
macro_rules! start {
    ($memory:ident, $call:expr, $alone:ident or $sharded:ident($($argument:expr),*)) => {
        Ok(match $memory.group() {
            None => $call.$alone($($argument),*),
            Some(mut group) => $call.$sharded(&mut group, $($argument),*),
        }?)
    };
}
pub(crate) use start;

/// The memory that a call will use.
#[must_use]
pub struct Call<'d> {
    device: &'d Device,
    /// Each with whether it is written. Only the emulator needs them.
    spans: Vec<(Range<u64>, bool)>,
}

impl Device {
    pub fn call(&self) -> Call<'_> {
        Call { device: self, spans: Vec::new() }
    }
}

impl Call<'_> {
    pub fn span(mut self, bytes: Range<u64>, is_written: bool) -> Self {
        if self.device.kind == Kind::Emulator && !bytes.is_empty() {
            self.spans.push((bytes, is_written));
        }
        self
    }

    pub fn reads<'a>(self, array: impl Into<Option<&'a Array>>) -> Self {
        self.span(array.into().map_or(0..0, Array::bytes), false)
    }

    pub fn writes<'a>(self, array: impl Into<Option<&'a Array>>) -> Self {
        self.span(array.into().map_or(0..0, Array::bytes), true)
    }

    /// Runs `work` while other Python threads run.
    pub fn run(
        self,
        py: Python<'_>,
        work: impl FnOnce(&Memory<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        let mut work = Some(work);
        // Behind `dyn`, the rest is compiled once, and not for each operation and type.
        self.run_dyn(py, &mut |memory| work.take().expect("it is called once")(memory))
    }

    fn run_dyn(
        self,
        py: Python<'_>,
        work: &mut (dyn FnMut(&Memory<'_>) -> Result<()> + Send),
    ) -> Result<()> {
        let Call { device, spans } = self;
        let owners = py.detach(|| {
            let copies = Copy::of_all(&device.inner, &spans)?;
            let memory =
                Memory { device, copies, buffers: RefCell::default(), owners: RefCell::default() };
            work(&memory)?;
            for (bytes, _) in spans.iter().filter(|(_, is_written)| *is_written) {
                memory.copy_of(bytes.start).expect("each span has one").write_back(bytes)?;
            }
            Ok::<_, crate::error::Failure>(memory.owners.into_inner())
        })?;
        owners.into_iter().for_each(|owner| owner.drop_ref(py));
        Ok(())
    }
}

/// Some of the host's memory on the emulator.
struct Copy {
    bytes: Range<u64>,
    original: Vec<u8>,
    buffer: Buffer<u8>,
}

impl Copy {
    /// Spans that overlap share a copy, so that they still overlap.
    fn of_all(device: &tilefold::Device, spans: &[(Range<u64>, bool)]) -> Result<Vec<Copy>> {
        let mut spans: Vec<_> = spans.iter().map(|(bytes, _)| bytes.clone()).collect();
        spans.sort_by_key(|bytes| bytes.start);
        spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        spans.into_iter().map(|bytes| Copy::of(device, bytes)).collect()
    }

    fn of(device: &tilefold::Device, bytes: Range<u64>) -> Result<Copy> {
        let (lead, len) = ((bytes.start % ALIGNMENT) as usize, (bytes.end - bytes.start) as usize);
        // SAFETY: the Python caller holds the arrays that these bytes belong to.
        let original =
            unsafe { std::slice::from_raw_parts(bytes.start as *const u8, len) }.to_vec();
        let mut buffer = device.zeros(lead + len)?;
        buffer.write(lead, &original)?;
        Ok(Copy { bytes, original, buffer })
    }

    /// Where the host's `address` lies in the buffer.
    fn offset(&self, address: u64) -> u64 {
        self.bytes.start % ALIGNMENT + (address - self.bytes.start)
    }

    /// Writes only what has changed, since the gaps of an array may be another thread's.
    fn write_back(&self, bytes: &Range<u64>) -> Result<()> {
        let mut now = vec![0; (bytes.end - bytes.start) as usize];
        self.buffer.read(self.offset(bytes.start) as usize, &mut now)?;
        let before = &self.original[(bytes.start - self.bytes.start) as usize..];
        for (address, (now, before)) in bytes.clone().zip(now.iter().zip(before)) {
            if now != before {
                // SAFETY: the Python caller holds this array, and has given it as an output.
                unsafe { (address as *mut u8).write(*now) };
            }
        }
        Ok(())
    }
}

/// The memory of a call, as the device reaches it.
pub struct Memory<'d> {
    device: &'d Device,
    copies: Vec<Copy>,
    buffers: RefCell<Vec<Buffer<u8>>>,
    owners: RefCell<Vec<Py<PyAny>>>,
}

impl Memory<'_> {
    pub fn device(&self) -> &tilefold::Device {
        &self.device.inner
    }

    pub fn group(&self) -> Option<&Group> {
        self.device.group.as_ref()
    }

    fn copy_of(&self, address: u64) -> Option<&Copy> {
        self.copies.iter().find(|copy| copy.bytes.contains(&address))
    }

    /// The device's address for one of Python's. The emulator refuses one outside the call's spans.
    pub fn address(&self, address: u64) -> u64 {
        let copied = |copy: &Copy| Tensor::from(&copy.buffer).address() + copy.offset(address);
        self.copy_of(address).map_or(address, copied)
    }

    fn view<T: Scalar, A: Access>(&self, array: &Array) -> Result<Tensor<'_, T, A>> {
        if array.dtype != T::DTYPE {
            return invalid(format!("expected {}, not {}", T::DTYPE.name(), array.dtype.name()));
        }
        // SAFETY: the Python caller holds the array, and orders its other uses on the device's stream.
        let span =
            unsafe { Tensor::from_raw(self.device(), self.address(array.address), array.span) };
        Ok(span.strided(0, &array.shape, &array.strides)?)
    }

    pub fn tensor<T: Scalar>(&self, array: &Array) -> Result<Tensor<'_, T>> {
        self.view(array)
    }

    pub fn tensor_mut<T: Scalar>(&self, array: &Array) -> Result<TensorMut<'_, T>> {
        self.view(array)
    }

    /// Memory for this call alone. On a GPU it comes from Python's allocator, which knows about graphs.
    pub fn workspace(&self, bytes: usize) -> Result<TensorMut<'_, u8>> {
        let address = match &self.device.allocate {
            _ if bytes == 0 => 0,
            Some(allocate) => Python::attach(|py| {
                let owner = allocate.call1(py, (bytes,))?;
                let address = owner.call_method0(py, "data_ptr")?.extract::<u64>(py);
                self.owners.borrow_mut().push(owner);
                address
            })?,
            None => {
                let buffer = self.device().uninit::<u8>(bytes)?;
                let address = Tensor::from(&buffer).address();
                self.buffers.borrow_mut().push(buffer);
                address
            }
        };
        // SAFETY: nothing else has these bytes, and they are freed after the call, in the stream's order.
        Ok(unsafe { Tensor::from_raw(self.device(), address, bytes) })
    }
}
