//! The bodies of the ready-made kernels. `operations!` instantiates them in the user's crate.

mod compact;
mod normalize;
mod reduce;
mod shapes;

pub use compact::{COMPACT_THREADS, Walk, compact};
pub use normalize::{
    Input, LayerNormRow, LogSoftmaxRow, Norm, RmsNormRow, Row, RowAcc, RowProblem, SoftmaxRow,
    on_chip, streamed,
};
pub use reduce::{Acc, MergeProblem, Pass, PassProblem, merge, pass};
pub use shapes::*;
