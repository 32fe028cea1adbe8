//! A place to run kernels, as Python holds it. `tilefold/_devices.py` keeps those that are open.

use crate::error::{Result, invalid};
use crate::ranks::Group;
use pyo3::prelude::*;
use tilefold::Target;
use tilefold::sim::Simulator;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It works on the host's memory.
    Simulator,
    /// It has memory of its own, so the host's is copied there and back.
    Emulator,
    Gpu,
}

#[pyclass(frozen, module = "tilefold._native")]
pub struct Device {
    pub inner: tilefold::Device,
    pub kind: Kind,
    /// Gives an object that owns a number of bytes on the GPU's stream, and has a `data_ptr()`.
    pub allocate: Option<Py<PyAny>>,
    /// If there is one, the input of a call is this rank's shard.
    pub group: Option<Group>,
}

#[pymethods]
impl Device {
    /// `sim:TARGET` or `emu:TARGET`. Only with `checks` does it search for races.
    #[staticmethod]
    fn model(name: &str, checks: bool) -> Result<Device> {
        let parts = name.split_once(':').map(|(kind, target)| (kind, Target::from_name(target)));
        let (inner, kind) = match parts {
            Some(("sim", Some(target))) => {
                let simulator = Simulator::new(target);
                let simulator = if checks { simulator } else { simulator.without_race_checks() };
                (simulator.into(), Kind::Simulator)
            }
            Some(("emu", Some(target))) => (open::emulator(target, checks)?, Kind::Emulator),
            _ => {
                let targets: Vec<_> = Target::KNOWN.iter().map(|target| target.name()).collect();
                return invalid(format!(
                    "CPU arrays run on sim:TARGET or emu:TARGET, with one of {}, not on {name:?}",
                    targets.join(", ")
                ));
            }
        };
        Ok(Device { inner, kind, allocate: None, group: None })
    }

    /// The caller's `stream` of a GPU, which has to outlive the launches.
    #[staticmethod]
    fn gpu(
        py: Python<'_>,
        vendor: &str,
        ordinal: usize,
        stream: usize,
        allocate: Option<Py<PyAny>>,
    ) -> Result<Device> {
        let inner = py.detach(|| match vendor {
            "cuda" => open::cuda(ordinal, stream),
            "hip" => open::hip(ordinal, stream),
            _ => invalid(format!("a GPU is of cuda or hip, not of {vendor:?}")),
        })?;
        Ok(Device { inner, kind: Kind::Gpu, allocate, group: None })
    }

    /// The same device, for one sharded call.
    fn among(&self, py: Python<'_>, group: Group) -> Device {
        let allocate = self.allocate.as_ref().map(|allocate| allocate.clone_ref(py));
        Device { inner: self.inner.clone(), kind: self.kind, allocate, group: Some(group) }
    }

    /// Waits for every launch so far.
    fn synchronize(&self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| self.inner.synchronize())?)
    }

    fn __str__(&self) -> String {
        self.inner.to_string()
    }
}

#[cfg(feature = "images")]
mod open {
    use crate::error::Result;
    use tilefold::runtime::Emulator;
    use tilefold::{Device, Target};

    pub fn emulator(target: Target, checks: bool) -> Result<Device> {
        let emulator = Emulator::new(target);
        Ok(if checks { emulator } else { emulator.without_race_checks() }.into())
    }

    pub fn cuda(ordinal: usize, stream: usize) -> Result<Device> {
        // SAFETY: the promise of `Device::gpu`'s caller.
        Ok(unsafe { Device::from_cuda_stream(ordinal, stream as *mut _) }?)
    }

    pub fn hip(ordinal: usize, stream: usize) -> Result<Device> {
        // SAFETY: the promise of `Device::gpu`'s caller.
        Ok(unsafe { Device::from_hip_stream(ordinal, stream as *mut _) }?)
    }
}

#[cfg(not(feature = "images"))]
mod open {
    use crate::error::{Result, unavailable};
    use tilefold::{Device, Target};

    fn absent(name: String) -> Result<Device> {
        unavailable(format!(
            "cannot open {name}: this tilefold was built without images, for the simulator alone"
        ))
    }

    pub fn emulator(target: Target, _checks: bool) -> Result<Device> {
        absent(format!("emu:{target}"))
    }

    pub fn cuda(ordinal: usize, _stream: usize) -> Result<Device> {
        absent(format!("cuda:{ordinal}"))
    }

    pub fn hip(ordinal: usize, _stream: usize) -> Result<Device> {
        absent(format!("hip:{ordinal}"))
    }
}
