//! The types that tiles, buffers and accumulators are made of.

pub(crate) mod c_layout;
mod float;
mod indexed;
mod integer;
mod quantized;
mod scalar;
pub(crate) mod types;
mod value;

pub use float::{Float, Real};
pub use half::{bf16, f16};
pub use indexed::{Index, Indexed};
pub use integer::Bits;
pub use quantized::{Quantized, f8e4m3};
pub use scalar::{Element, Number};
pub use value::{Operand, Value, Widen};
pub(crate) use value::{for_each_word, from_words};
