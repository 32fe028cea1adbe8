//! The ways to get a device.

#[cfg(feature = "cuda")]
use super::cuda::open as cuda;
#[cfg(feature = "hip")]
use super::hip::open as hip;
use super::sim::Sim;
use super::{Device, Error};
use crate::sim::Simulator;
use crate::targets::Target;
use std::str::FromStr;

impl Device {
    /// The simulator, standing in for `target`, with every check on.
    pub fn sim(target: Target) -> Device {
        Simulator::new(target).into()
    }

    /// The emulator, which runs the images that a GPU of `target` would load.
    #[cfg(feature = "emulator")]
    pub fn emu(target: Target) -> Device {
        super::Emulator::new(target).into()
    }

    /// A new stream on NVIDIA GPU number `ordinal`. It needs the feature `cuda`.
    pub fn cuda(ordinal: usize) -> Result<Device, Error> {
        cuda(ordinal).map_err(|refusal| refusal.of("cuda", ordinal))
    }

    /// A new stream on AMD GPU number `ordinal`. It needs the feature `hip`.
    pub fn hip(ordinal: usize) -> Result<Device, Error> {
        hip(ordinal).map_err(|refusal| refusal.of("hip", ordinal))
    }
}

/// Why a GPU does not open.
#[cfg_attr(not(any(feature = "cuda", feature = "hip")), allow(dead_code))]
pub(super) enum Refusal {
    /// There is no such GPU, or no driver for it.
    Absent(String),
    /// There is a driver, and it does not start.
    Failing(String),
    /// It has started, and a later call failed.
    Call(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Call(error)
    }
}

impl Refusal {
    pub fn of(self, kind: &str, ordinal: usize) -> Error {
        match self {
            Refusal::Absent(why) | Refusal::Failing(why) => {
                Error::Unavailable(format!("cannot open {kind}:{ordinal}: {why}"))
            }
            Refusal::Call(error) => error,
        }
    }
}

#[cfg(not(feature = "cuda"))]
fn cuda(_ordinal: usize) -> Result<Device, Refusal> {
    Err(Refusal::Absent("turn on tilefold's feature `cuda`".into()))
}

#[cfg(not(feature = "hip"))]
fn hip(_ordinal: usize) -> Result<Device, Refusal> {
    Err(Refusal::Absent("turn on tilefold's feature `hip`".into()))
}

/// The first GPU that works. The simulator never stands in for one that fails: the program would only
/// seem slow.
fn auto() -> Result<Device, Error> {
    let mut failure = None;
    for (kind, open) in [("cuda", cuda as fn(_) -> _), ("hip", hip)] {
        match open(0) {
            Ok(device) => return Ok(device),
            Err(Refusal::Absent(_)) => {}
            Err(refusal) => failure = failure.or(Some(refusal.of(kind, 0))),
        }
    }
    failure.map_or_else(|| Ok(Device::sim(Target::Sm90)), Err)
}

impl From<Simulator> for Device {
    fn from(simulator: Simulator) -> Device {
        Device::new(Sim::new(simulator))
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Device, Error> {
        let unknown = || {
            let targets =
                Target::KNOWN.iter().map(|target| target.name()).collect::<Vec<_>>().join(", ");
            Error::Invalid(format!(
                "there is no device {name:?}: use auto, cuda, hip, sim:TARGET or emu:TARGET, with one of {targets}"
            ))
        };
        let (kind, detail) = name.split_once(':').unwrap_or((name, "0"));
        match kind {
            "sim" => Target::from_name(detail).map(Device::sim).ok_or_else(unknown),
            #[cfg(feature = "emulator")]
            "emu" => Target::from_name(detail).map(Device::emu).ok_or_else(unknown),
            #[cfg(not(feature = "emulator"))]
            "emu" => Err(Error::Unavailable(format!(
                "cannot open {name}: turn on tilefold's feature `emulator`"
            ))),
            "cuda" => Device::cuda(detail.parse().map_err(|_| unknown())?),
            "hip" => Device::hip(detail.parse().map_err(|_| unknown())?),
            _ if name == "auto" => auto(),
            _ => Err(unknown()),
        }
    }
}
