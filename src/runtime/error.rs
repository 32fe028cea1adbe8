//! What can go wrong on the host.

use crate::sim::Report;

/// A failure of a call on the host. A call that is refused has changed nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The back end is not in this build, its driver is not installed or does not start, there is no
    /// such GPU, the GPU lacks the kernel's clusters, or the emulator does not know an instruction.
    #[error("{0}")]
    Unavailable(String),
    /// No embedded image runs on this GPU.
    #[error("{0}")]
    NoImage(String),
    /// A shape, a size, an axis or a tensor does not fit the call.
    #[error("{0}")]
    Invalid(String),
    /// An allocation failed.
    #[error("cannot allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size that was asked for.
        bytes: usize,
    },
    /// The vendor's driver returned an error.
    #[error("{call} failed with {name} ({code})")]
    #[non_exhaustive]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// Its error code.
        code: u32,
        /// The vendor's name for that code.
        name: String,
    },
    /// The simulator or the emulator found a fault. The kernel's outputs may be partly written.
    #[error("kernel `{kernel}`: {report}")]
    #[non_exhaustive]
    Fault {
        /// The kernel's entry name.
        kernel: &'static str,
        /// What was found.
        report: Box<Report>,
    },
    /// A file could not be written, or the simulator has no room for its threads.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// The report of a fault, if that is what this is.
    pub fn report(&self) -> Option<&Report> {
        match self {
            Error::Fault { report, .. } => Some(report),
            _ => None,
        }
    }
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::runtime::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(super) use ensure;
