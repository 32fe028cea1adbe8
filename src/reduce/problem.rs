//! What is reduced, in which type, and along which axis.

use super::plan::Plan;
use crate::distribution::{Axis, Distribution, PerRow, Reduced};
use crate::element::{Indexed, Value, Widen};
use crate::sealed::Sealed;
use crate::tile::Tile;
use core::marker::PhantomData;

/// Reduces tiles of `In`, distributed as `Shape`, in the type `Compute`: one result for each row, or
/// with [`PerColumn`](crate::distribution::PerColumn) for each column.
pub struct Reduce2dProblem<In, Compute, Shape, A = PerRow>(PhantomData<(In, Compute, Shape, A)>);

/// A [`Reduce2dProblem`] that tracks an index of type `I`, for [`ArgMax`](crate::op::ArgMax) and
/// [`ArgMin`](crate::op::ArgMin). Its input comes from [`Tile::indexed`].
pub type ArgProblem<In, Compute, I, Shape, A = PerRow> =
    Reduce2dProblem<Indexed<In, I>, Indexed<Compute, I>, Shape, A>;

/// Any [`Reduce2dProblem`]. It is the only bound that a kernel generic over its problem needs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction problem",
    note = "write `Reduce2dProblem<Input, Compute, Shape>`"
)]
pub trait ReduceProblem: Sealed + 'static {
    /// The type of the tile's elements.
    type In: Value + Widen<Self::Compute>;
    /// The type that the operator sees.
    type Compute: Value;
    /// The tile's distribution.
    type Shape: Distribution;
    /// The direction.
    type Axis: Axis;

    /// Threads in the block.
    const THREADS: usize = Self::Shape::THREADS;

    /// What is wrong with it, if anything. Using a wrong problem is a compile error.
    const ERROR: Option<&'static str> = match Self::Shape::ERROR {
        None if Self::Shape::ENCODING.extents()[Self::Axis::REDUCED]
            > <Self::In as Widen<Self::Compute>>::MAX_EXTENT =>
        {
            Some(
                "the index type is too small for the reduced axis: its highest value means \"no index\"",
            )
        }
        error => error,
    };
}

impl<In, Compute, Shape, A> Sealed for Reduce2dProblem<In, Compute, Shape, A> {}

impl<In: Value + Widen<Compute>, Compute: Value, Shape: Distribution, A: Axis> ReduceProblem
    for Reduce2dProblem<In, Compute, Shape, A>
{
    type In = In;
    type Compute = Compute;
    type Shape = Shape;
    type Axis = A;
}

/// The distribution of the results of `P`.
pub(super) type Outputs<P> = Reduced<<P as ReduceProblem>::Shape, <P as ReduceProblem>::Axis>;

/// A tile with one `T` for each result of the problem `P`.
pub type Results<P, T> = Tile<T, Reduced<<P as ReduceProblem>::Shape, <P as ReduceProblem>::Axis>>;

/// The plans of the result distribution `D` on 32 and on 64 lanes.
pub(super) struct Plans<D>(PhantomData<D>);

impl<D: Distribution> Plans<D> {
    pub const BOTH: &'static [Plan; 2] = &{
        crate::distribution::check::<D>();
        [Plan::new(&D::ENCODING, 32), Plan::new(&D::ENCODING, 64)]
    };
}

/// Calls `$function` with the one of `$both` that is for this target's warp width, as a
/// [`Known`](super::plan::Known).
macro_rules! on_width {
    ($function:ident($both:expr $(, $argument:expr)*)) => {
        if $crate::arch::lanes::is_wide() {
            $function(|| &$both[1] $(, $argument)*)
        } else {
            $function(|| &$both[0] $(, $argument)*)
        }
    };
}
pub(super) use on_width;
