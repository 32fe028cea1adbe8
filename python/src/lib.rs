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
mod loss;
mod memory;
mod norm;
mod ranks;
mod reduce;
mod sample;
mod softmax;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        along::{cumulative, sort},
        device::Device,
        loss::cross_entropy,
        norm::{add_and_normalize, normalize, normalize_backward},
        ranks::{refuse, sharded_top_k, sum_across},
        reduce::reduce,
        sample::sample,
        softmax::{softmax, softmax_backward},
    };

    #[cfg(feature = "images")]
    #[pymodule_export]
    use super::exported::{ExportedKernel, load};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
