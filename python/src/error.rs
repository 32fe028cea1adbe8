//! Rust's errors as the exceptions of `tilefold/_errors.py`.

use pyo3::exceptions::PyMemoryError;
use pyo3::{PyErr, import_exception};

import_exception!(tilefold._errors, Error);
import_exception!(tilefold._errors, FaultError);
import_exception!(tilefold._errors, InvalidError);
import_exception!(tilefold._errors, UnavailableError);

/// What `?` makes of an error of tilefold's or of Python's.
pub struct Failure(PyErr);

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<tilefold::Error> for Failure {
    fn from(error: tilefold::Error) -> Failure {
        use tilefold::Error::*;
        let message = error.to_string();
        Failure(match error {
            Invalid(_) => InvalidError::new_err(message),
            Unavailable(_) | NoImage(_) => UnavailableError::new_err(message),
            Fault { .. } => FaultError::new_err(message),
            OutOfMemory { .. } => PyMemoryError::new_err(message),
            Io(cause) => cause.into(),
            _ => Error::new_err(message),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        failure.0
    }
}

pub fn invalid<T>(message: String) -> Result<T> {
    Err(tilefold::Error::Invalid(message).into())
}

pub fn unavailable<T>(message: String) -> Result<T> {
    Err(tilefold::Error::Unavailable(message).into())
}
