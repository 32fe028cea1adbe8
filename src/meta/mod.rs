//! Compile-time sequences and the loops that unroll over them.

mod extents;
pub(crate) mod length;
pub(crate) mod message;
mod unroll;
mod visit;

pub(crate) use extents::{Counted, product};
pub use extents::{Extents, S};
pub use length::{Const, Len, Length};
pub(crate) use message::{Message, refuse};
pub(crate) use unroll::{MAX_UNROLL, unroll};
pub use unroll::{static_for, static_ford};
pub use visit::{StaticIndex, Visitor, static_visit};
