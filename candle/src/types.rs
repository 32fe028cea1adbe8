//! The types that both libraries have.

use candle_core::{D, Result, Tensor, WithDType};
use tilefold::element::{Number, Value};
use tilefold::op::MeanVariance;
use tilefold::prelude::{bf16, f16};

/// An element of both libraries: `u8`, `u32`, `i16`, `i32`, `i64`, `f16`, `bf16`, `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "candle has no tensors of `{Self}`")]
pub trait Scalar: Number + WithDType + sealed::Stored {}

/// The result of a ready-made reduction that candle can hold.
#[diagnostic::on_unimplemented(
    message = "candle has no tensors of `{Self}`",
    note = "run the reduction into an `Output` of numbers, with `TensorMut::reinterpret`"
)]
pub trait Reduced: Value + sealed::Fields {
    /// One tensor: of `u8` for `bool`, as in candle. For `MeanVariance`, one of each.
    type Tensors;

    /// From a tensor whose last axis has the fields of one result.
    #[doc(hidden)]
    fn split(fields: Tensor) -> Result<Self::Tensors>;
}

pub(crate) mod sealed {
    #[cfg(feature = "cuda")]
    use candle_core::cuda::{CudaDType, cudarc::driver};

    #[cfg(feature = "cuda")]
    pub trait Stored: CudaDType + driver::DeviceRepr + driver::ValidAsZeroBits {}

    #[cfg(not(feature = "cuda"))]
    pub trait Stored {}

    pub trait Fields {
        type Field: super::Scalar;
    }
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl sealed::Stored for $type {}
        impl Scalar for $type {}
    )*};
}

scalars!(u8, u32, i16, i32, i64, f16, bf16, f32, f64);

macro_rules! single {
    ($([$($generics:tt)*] $result:ty as $field:ty;)*) => {$(
        impl<$($generics)*> sealed::Fields for $result {
            type Field = $field;
        }

        impl<$($generics)*> Reduced for $result {
            type Tensors = Tensor;

            fn split(fields: Tensor) -> Result<Tensor> {
                fields.squeeze(D::Minus1)
            }
        }
    )*};
}

single! {
    [T: Scalar] T as T;
    [] bool as u8;
}

macro_rules! moments {
    ($($float:ty),*) => {$(
        impl sealed::Fields for MeanVariance<$float> {
            type Field = $float;
        }

        impl Reduced for MeanVariance<$float> {
            type Tensors = MeanVariance<Tensor>;

            fn split(fields: Tensor) -> Result<MeanVariance<Tensor>> {
                let field = |place| fields.narrow(D::Minus1, place, 1)?.squeeze(D::Minus1);
                Ok(MeanVariance { mean: field(0)?, variance: field(1)? })
            }
        }
    )*};
}

moments!(f32, f64);
