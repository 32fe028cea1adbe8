//! The kernels of a user's exported module. `tilefold/_load.py` makes functions of them.

mod value;
mod view;

use crate::device::Device;
use crate::error::{Result, invalid};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use std::path::PathBuf;
use tilefold::__private::exported::{self, Given, Kind};

/// Which argument a message is about.
#[derive(Clone, Copy)]
struct Place<'a> {
    kernel: &'a str,
    /// Such as `range.low` or `steps[2]`.
    path: &'a str,
}

impl Place<'_> {
    fn invalid<T>(self, why: String) -> Result<T> {
        invalid(format!("kernel `{}`: `{}` {why}", self.kernel, self.path))
    }

    fn wrong_type<T>(self, why: String) -> Result<T> {
        Err(PyTypeError::new_err(format!("kernel `{}`: `{}` {why}", self.kernel, self.path)).into())
    }
}

#[pyclass(frozen, module = "tilefold._native")]
pub struct ExportedKernel(tilefold::runtime::Kernel);

#[pyfunction]
pub fn load(directory: PathBuf) -> Result<Vec<ExportedKernel>> {
    // SAFETY: whoever calls `tilefold.load` trusts the directory, as with any module of native code.
    Ok(unsafe { exported::load(&directory) }?.into_iter().map(ExportedKernel).collect())
}

#[pymethods]
impl ExportedKernel {
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn threads(&self) -> usize {
        self.0.threads()
    }

    #[getter]
    fn cluster(&self) -> usize {
        self.0.cluster()
    }

    #[getter]
    fn targets(&self) -> Vec<&str> {
        self.0.images().iter().map(|image| image.target().name()).collect()
    }

    /// The name and the Rust type of each, and for a view whether it is written.
    #[getter]
    fn parameters(&self) -> Vec<(&str, &str, Option<bool>)> {
        let described = |(name, rust_type, kind)| match kind {
            Kind::View { writes, .. } => (name, rust_type, Some(writes)),
            _ => (name, rust_type, None),
        };
        exported::parameters(&self.0).map(described).collect()
    }

    /// Each view takes a DLPack capsule that is ready on the device's stream.
    fn launch(
        &self,
        py: Python<'_>,
        device: &Device,
        grid: [usize; 3],
        arguments: Vec<Bound<'_, PyAny>>,
    ) -> Result<()> {
        let (mut call, mut given, mut borrowed) = (device.call(), Vec::new(), Vec::new());
        for ((path, rust_type, kind), argument) in exported::parameters(&self.0).zip(&arguments) {
            let place = Place { kernel: self.0.name(), path };
            given.push(match kind {
                Kind::Value { bytes, of } => {
                    Given::Value(value::bytes(place, argument, rust_type, of, bytes)?)
                }
                Kind::View { is_optional: true, .. } if argument.is_none() => Given::Absent,
                Kind::View { .. } if argument.is_none() => {
                    return place.wrong_type(format!("is a `{rust_type}`, and cannot be None"));
                }
                Kind::View { bytes, of, writes, .. } => {
                    let tensor = view::borrow(place, argument, device, writes)?;
                    let array = view::array(place, &tensor, of, bytes)?;
                    call = call.span(array.bytes().start as u64..array.bytes().end as u64, writes);
                    borrowed.push(tensor);
                    Given::Array(array)
                }
                _ => Given::Length(
                    value::integer(place, argument, "length", 0..=u32::MAX.into())? as usize
                ),
            });
        }
        call.run(py, |memory| {
            for each in &mut given {
                if let Given::Array(array) = each {
                    array.move_to(memory.address(array.bytes().start as u64) as usize);
                }
            }
            // SAFETY: the arrays are borrowed, none that is written is read-only, and the Python caller
            // orders their other uses on the device's stream.
            Ok(unsafe { exported::launch(&self.0, memory.device(), grid.into(), &given) }?)
        })
    }
}
