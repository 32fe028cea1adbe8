//! What becomes of the simulator's and the emulator's warnings: lines on stderr, or an error.

use super::ledger::lock;
use super::{Device, Error};
use crate::sim::{Checked, Report};
use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether a device is strict.
pub(super) struct Strictness(AtomicBool);

impl Strictness {
    pub fn from_environment() -> Strictness {
        let value = std::env::var_os("TILEFOLD_STRICT");
        Strictness(value.is_some_and(|value| !value.is_empty() && value != "0").into())
    }

    /// Gives `error` on a strict device. Otherwise it prints that, unless it has printed one with this
    /// `key`: a launch in a loop would bury all other output.
    pub fn warn(&self, key: String, error: Error) -> Result<(), Error> {
        static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if self.0.load(Relaxed) {
            return Err(error);
        } else if lock(&SHOWN).insert(key) {
            eprintln!(
                "warning: {error}\n  `Device::strict` or TILEFOLD_STRICT=1 makes this an error"
            );
        }
        Ok(())
    }

    /// Ends a launch that has run with these warnings.
    pub fn judge(&self, kernel: &'static str, warnings: Vec<Report>) -> Result<(), Error> {
        warnings.into_iter().try_for_each(|report| {
            let lines: Vec<_> = report.parties.iter().map(|party| party.location).collect();
            let key = format!("{kernel} {:?} {lines:?}", report.fault);
            self.warn(key, Error::Fault { kernel, report: Box::new(report) })
        })
    }

    /// Ends a launch that has run with a checker.
    pub fn judge_checked(&self, kernel: &'static str, checked: Checked) -> Result<(), Error> {
        self.judge(kernel, checked.warnings)?;
        if !checked.has_given_up {
            return Ok(());
        }
        let what = format!(
            "kernel `{kernel}`: the search for races in global memory stopped at half of the free memory; `without_race_checks` turns it off"
        );
        self.warn(what.clone(), io::Error::new(io::ErrorKind::OutOfMemory, what).into())
    }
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
