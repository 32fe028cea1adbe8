//! Reduction operators.
//!
//! | operators | input | result |
//! |---|---|---|
//! | [`Sum`], [`Product`], [`AbsSum`], [`SumSquares`] | numbers | the same type |
//! | [`Max`], [`Min`], [`MaxNum`], [`MinNum`], [`AbsMax`] | numbers | the same type |
//! | [`BitAnd`], [`BitOr`], [`BitXor`] | integers, `bool` | the same type |
//! | [`Any`], [`All`] | any element | `bool` |
//! | [`ArgMax`], [`ArgMin`] | [`Indexed`](crate::element::Indexed) numbers | the winner |
//! | [`Welford`] | `f32`, `f64` | [`MeanVariance`] |
//! | [`LogSumExp`] | `f32`, `f64` | the same type |
//! | a tuple of operators, such as `(Min, Max)` | what they all take | a tuple |
//! | [`Custom`], or your own [`ReduceOp`] | any value | any value |

mod arg;
mod basic;
mod compose;
pub(crate) mod group;
mod statistics;

pub(crate) use arg::is_nan;
pub use arg::{ArgMax, ArgMin};
pub use basic::{
    AbsMax, AbsSum, All, Any, BitAnd, BitOr, BitXor, Max, MaxNum, Min, MinNum, Product, Sum,
    SumSquares,
};
pub use compose::{Custom, Merge, Unfinished};
pub use statistics::{LogSumExp, MeanVariance, Moments, ScaledSum, Welford};

use crate::element::Value;
use group::LaneGroup;

/// An operator that reduces elements of `T`.
///
/// Each element is lifted to an accumulator once. Accumulators are combined in a fixed order, the
/// earlier as `left`. The last one is finished.
///
/// ```
/// use tilefold::prelude::*;
///
/// tilefold::value! { pub struct Range { low: f32, high: f32 } }
///
/// #[derive(Clone, Copy)]
/// pub struct Spread;
///
/// impl ReduceOp<f32> for Spread {
///     type Acc = Range;
///     type Out = f32;
///     fn identity(&self) -> Range { Range { low: f32::INFINITY, high: f32::NEG_INFINITY } }
///     fn lift(&self, x: f32) -> Range { Range { low: x, high: x } }
///     fn combine(&self, a: Range, b: Range) -> Range {
///         Range { low: a.low.lesser(b.low), high: a.high.greater(b.high) }
///     }
///     fn finish(&self, range: Range) -> f32 { range.high - range.low }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "the operator `{Self}` cannot reduce `{T}`",
    note = "`ArgMax` and `ArgMin` take `Indexed` values: see `Tile::indexed` and `ArgProblem`"
)]
pub trait ReduceOp<T>: Copy {
    /// What threads hold and exchange.
    type Acc: Value;
    /// The result.
    type Out: Value;

    /// Promises that `combine(a, b)` and `combine(b, a)` have the same bits, NaN payloads aside,
    /// and that `combine` does not panic on an accumulator of all zeros, which idle lanes may then
    /// be given. It saves two selects for each word at each step across lanes.
    const COMMUTATIVE: bool = false;

    /// The accumulator of no elements. Combining with it changes nothing.
    fn identity(&self) -> Self::Acc;

    /// The accumulator of one element.
    fn lift(&self, x: T) -> Self::Acc;

    /// The accumulator of the elements of both. It is associative and commutative up to rounding.
    fn combine(&self, left: Self::Acc, right: Self::Acc) -> Self::Acc;

    /// The result for an accumulator.
    fn finish(&self, acc: Self::Acc) -> Self::Out;

    /// Whether a reduction of no elements and no `init` has a result. A maximum has none.
    const ALLOWS_EMPTY: bool = true;

    /// Whether [`across`](Self::across) is one or two `redux.sync` on NVIDIA, and the order of
    /// combining never changes a bit.
    #[doc(hidden)]
    const USES_REDUX: bool = false;

    /// `acc` with one more element. An operator whose `combine` is costly may have a shorter way.
    #[doc(hidden)]
    #[inline]
    fn __fold(&self, acc: Self::Acc, x: T) -> Self::Acc {
        self.combine(acc, self.lift(x))
    }

    /// Reduces one accumulator a lane over `group`. Operators with a faster way override this.
    #[doc(hidden)]
    #[inline]
    fn across(&self, acc: Self::Acc, group: impl LaneGroup) -> Self::Acc {
        group.tree(acc, Self::COMMUTATIVE, |left, right| self.combine(left, right))
    }
}
