//! `tilefold._native`, which hands arrays that Python owns to tilefold's runtime.
//!
//! It is private to the package, whose Python code answers for each address and stream that it passes.
//! `tilefold/_native.pyi` has the types.

mod along;
mod array;
mod device;
mod error;
#[cfg(feature = "images")]
mod exported;
mod kernels;
mod memory;
mod reduce;
mod rows;
mod sample;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        along::cumulative, along::sort, device::Device, reduce::reduce, rows::normalize,
        sample::sample,
    };

    #[cfg(feature = "images")]
    #[pymodule_export]
    use super::exported::{ExportedKernel, load};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
