//! The bodies of the ready-made kernels. `operations!` instantiates them in the user's crate.
//!
//! They check no bounds. Each trusts a plan that the host has made for its views and its grid.
#![allow(
    missing_docs,
    rustdoc::private_intra_doc_links,
    reason = "it is public only for the macro"
)]

pub(super) mod columns;
mod compact;
pub(super) mod cumulative;
pub(super) mod fold;
pub(super) mod group;
pub(super) mod held;
pub(super) mod lines;
pub(super) mod mail;
pub(super) mod normalize;
pub(super) mod norms;
pub(super) mod odometer;
mod pair;
pub mod programs;
mod relay;
pub(super) mod rows;
pub(super) mod segment;
pub mod select;
pub(super) mod sort;
pub(super) mod spread;
pub(super) mod staging;
pub(super) mod strided;
pub(super) mod vector;

pub use columns::{ColumnPlan, columns, narrow_columns, short_columns};
pub use compact::{COMPACT_THREADS, Walk, compact};
pub use cumulative::{
    Running, ScanPlan, Totals, clear_boxes, long_lines, short_lines, whole_lines,
};
pub use group::THREADS;
pub use held::{FEW, MANY};
pub use mail::box_len;
pub use normalize::{
    Input, MEDIUM_THREADS, Meeting, NormPlan, Operands, Rounds, Summary, WIDE_THREADS, on_chip,
    short as short_norm, streamed,
};
pub use norms::{LayerNormRow, LogSoftmaxRow, Norm, RmsNormRow, SoftmaxRow};
pub use rows::{Exchange, RowPlan, long, short, strided};
pub use segment::{Few, Many};
pub use sort::{
    Entries, SORT_THREADS, SortPlan, Sorted, merge_stretches, sort_short_lines, sort_stretch,
};
pub use spread::spread;
pub use staging::{SCAN_THREADS, Staging};

use super::Reduction;
use crate::element::{Float, Number, Value};
use crate::op::ReduceOp;
use crate::tile::{View, ViewMut};

/// The accumulator of the reduction `R` of `T`.
pub type Acc<T, R> = <<R as Reduction<T>>::Op as ReduceOp<<R as Reduction<T>>::Compute>>::Acc;

/// Its output.
pub type Out<T, R> = <R as Reduction<T>>::Out;

/// `T`, if the check in `PASSED` compiles. If it does not, rustc reports that once, and says nothing
/// more of the kernels that use this type.
pub type Checked<const PASSED: bool, T> = <Check<PASSED> as Passes<T>>::Same;

pub struct Check<const PASSED: bool>;

pub trait Passes<T> {
    type Same;
}

impl<T> Passes<T> for Check<true> {
    type Same = T;
}

pub const fn is_reduction<T, R: Reduction<T>>() -> bool {
    true
}

pub const fn is_number<T: Number>() -> bool {
    true
}

pub const fn is_logit<T: Float<Compute = f32>>() -> bool {
    true
}

pub const fn is_float<T: Float>() -> bool {
    true
}

/// A reduction kernel's views.
pub struct Buffers<T, R: Reduction<T>> {
    pub x: View<T>,
    pub y: ViewMut<R::Out>,
    /// These two are empty unless several threads finish an output.
    pub counters: ViewMut<u64>,
    pub partials: ViewMut<Acc<T, R>>,
}

crate::value! {
    /// What turns an accumulator into an output.
    pub struct Finish<A> {
        /// The identity, combined with the caller's `init`. So it makes no difference to a zero's sign
        /// whether a kernel starts from the identity or from an element.
        pub init: A,
        /// The elements of each output.
        pub count: usize,
    }
}

impl<A: Value> Finish<A> {
    #[inline]
    fn output<T, R>(&self, acc: A, pivot: T) -> R::Out
    where
        R: Reduction<T, Op: ReduceOp<R::Compute, Acc = A>>,
    {
        let (op, acc) = (R::Op::default(), R::__without_pivot(acc, pivot));
        R::output(op.finish(op.combine(self.init, acc)), self.count)
    }
}
