//! Memory that Python owns, with its element type and shape.

use crate::error::{InvalidError, Result, invalid};
use pyo3::prelude::*;
use std::ops::Range;
use tilefold::element::{Value, bf16, f16};

/// An element type that Python has a name for.
pub trait Scalar: Value {
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($type:ident $name:literal),*) => {
        /// Each is named as its Rust type, for [`dispatch`].
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(non_camel_case_types)]
        pub enum DType { $($type),* }

        impl DType {
            const ALL: &[DType] = &[$(DType::$type),*];

            /// As NumPy and PyTorch call it.
            pub fn name(self) -> &'static str {
                match self { $(DType::$type => $name),* }
            }

            pub fn bytes(self) -> usize {
                match self { $(DType::$type => <$type>::BYTES),* }
            }
        }

        $(impl Scalar for $type {
            const DTYPE: DType = DType::$type;
        })*
    };
}

dtypes!(
    f16 "float16", bf16 "bfloat16", f32 "float32", f64 "float64", bool "bool",
    i8 "int8", i16 "int16", i32 "int32", i64 "int64", u8 "uint8", u16 "uint16", u32 "uint32", u64 "uint64"
);

/// Evaluates `$body` with `$T` as the type of `$dtype`, which has to be one of those listed.
macro_rules! dispatch {
    ($dtype:expr, floats, |$T:ident| $body:expr) => {
        $crate::array::dispatch!($dtype, [f16, bf16, f32, f64], |$T| $body)
    };
    ($dtype:expr, numbers, |$T:ident| $body:expr) => {
        $crate::array::dispatch!($dtype, [f16, bf16, f32, f64, i32, i64], |$T| $body)
    };
    ($dtype:expr, [$($type:ident),*], |$T:ident| $body:expr) => {
        match $dtype {
            $($crate::array::DType::$type => {
                #[allow(unused_imports)]
                use tilefold::element::{bf16, f16};
                type $T = $type;
                $body
            })*
            other => $crate::error::invalid(format!("this operation takes no {}", other.name())),
        }
    };
}
pub(crate) use dispatch;

/// Python's tuple `(address, dtype, shape, strides)`. The strides count elements.
#[derive(PartialEq)]
pub struct Array {
    pub address: u64,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// The elements from its first to its last.
    pub span: usize,
}

impl Array {
    fn new(address: u64, dtype: DType, shape: Vec<usize>, strides: Vec<usize>) -> Result<Array> {
        let reach = |span: usize, (len, stride): (&usize, &usize)| {
            span.checked_add((len - 1).checked_mul(*stride)?)
        };
        let span = if shape.contains(&0) {
            Some(0)
        } else {
            shape.iter().zip(&strides).try_fold(1, reach)
        };
        let end = |span: &usize| address.checked_add(span.checked_mul(dtype.bytes())? as u64);
        match span.filter(|span| end(span).is_some()) {
            Some(span) => Ok(Array { address, dtype, shape, strides, span }),
            None => invalid(format!("the shape {shape:?} with strides {strides:?} overflows")),
        }
    }

    /// Its addresses, with any gaps.
    pub fn bytes(&self) -> Range<u64> {
        self.address..self.address + (self.span * self.dtype.bytes()) as u64
    }
}

impl<'py> FromPyObject<'_, 'py> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Array> {
        let (address, name, shape, strides): (_, &str, _, _) = object.extract()?;
        let dtype = DType::ALL.iter().find(|dtype| dtype.name() == name);
        let dtype =
            dtype.ok_or_else(|| InvalidError::new_err(format!("tilefold has no {name}")))?;
        Ok(Array::new(address, *dtype, shape, strides)?)
    }
}
