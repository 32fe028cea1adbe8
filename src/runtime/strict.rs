//! What becomes of the simulator's and the emulator's warnings: lines on stderr, or an error.

use super::{Device, Error};
use crate::sim::Report;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// Whether a device is strict.
pub(super) struct Strictness(AtomicBool);

impl Strictness {
    pub fn from_environment() -> Strictness {
        let value = std::env::var_os("TILEFOLD_STRICT");
        Strictness(value.is_some_and(|value| !value.is_empty() && value != "0").into())
    }

    /// Ends a launch that has run with these warnings.
    pub fn judge(&self, kernel: &'static str, warnings: Vec<Report>) -> Result<(), Error> {
        for report in warnings {
            if self.0.load(Relaxed) {
                return Err(Error::Fault { kernel, report: Box::new(report) });
            } else if is_new(kernel, &report) {
                eprintln!(
                    "warning: kernel `{kernel}`: {report}\n  `Device::strict` or TILEFOLD_STRICT=1 makes this an error"
                );
            }
        }
        Ok(())
    }
}

/// A launch in a loop would otherwise bury all other output.
fn is_new(kernel: &'static str, report: &Report) -> bool {
    static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let lines: Vec<_> = report.parties.iter().map(|party| party.location).collect();
    let key = format!("{kernel} {:?} {lines:?}", report.fault);
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner).insert(key)
}

impl Device {
    /// Makes each warning of the simulator or the emulator an [`Error::Fault`] of its launch, on this
    /// device and its clones. Otherwise a warning goes to stderr, once, and the launch succeeds.
    ///
    /// With `TILEFOLD_STRICT=1` in the environment, every device is strict. A GPU has no warnings.
    #[must_use]
    pub fn strict(self) -> Device {
        if let Some(strictness) = self.0.strictness() {
            strictness.0.store(true, Relaxed);
        }
        self
    }
}
