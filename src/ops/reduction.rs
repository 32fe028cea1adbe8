//! What a ready-made reduction computes in, and what it gives.

use super::bodies::Acc;
use super::bodies::fold::{self, Row};
use super::bodies::segment::Segment;
use crate::element::{Element, Float, Indexed, Number, Operand, Value, bf16, f16};
use crate::op::*;
use core::marker::PhantomData;

/// An operator as [`Reduce`](super::Reduce) applies it to a tensor of `T`. Types widen as in PyTorch:
///
/// | operator | computes in, and takes `init` as | gives |
/// |---|---|---|
/// | `Sum`, `Product`, `AbsSum`, `SumSquares` of floats | `f32`, or `f64` for `f64` | `T` |
/// | the same of integers and `bool` | `i64`, or `u64` for `u64` | the same |
/// | `Max`, `Min`, `MaxNum`, `MinNum`, `AbsMax`, `BitAnd`, `BitOr`, `BitXor` | `T` | `T` |
/// | `Any`, `All` | `bool` | `bool` |
/// | `ArgMax`, `ArgMin` | `Indexed<T, i64>` | the index, as `i64` |
/// | [`Mean`], [`Variance`], `LogSumExp` of floats | as for `Sum` | `T` |
/// | the same of integers and `bool` | `f64` | `f64` |
/// | `Welford` | as for `Mean` | `MeanVariance` of that type |
/// | [`In<C, O>`](In), for any other operator | `C` | what `O` gives |
///
/// The operators that compare take a `bool` as a `u8`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a ready-made reduction of `{T}`",
    note = "for your own operator, or another compute type, write `In<Compute, Operator>`"
)]
pub trait Reduction<T>: 'static {
    /// What each element becomes.
    type Compute: Operand<T>;
    /// The operator on that.
    type Op: ReduceOp<Self::Compute> + Default;
    /// The output's element.
    type Out: Value;

    /// The output for the operator's result over `count` elements.
    fn output(result: <Self::Op as ReduceOp<Self::Compute>>::Out, count: usize) -> Self::Out;

    /// The outputs for `count` elements and for one more. Hardware narrows two at a time.
    #[doc(hidden)]
    #[inline]
    fn __output_pair((first, second): Results<T, Self>, count: usize) -> [Self::Out; 2] {
        [Self::output(first, count), Self::output(second, count + 1)]
    }

    /// Whether no order of combining changes a bit. A lane then needs only one accumulator.
    #[doc(hidden)]
    const __ANY_ORDER: bool = false;

    /// The accumulator of one segment of a row. A reduction that is the same in any order may have a
    /// faster way, and may leave something for `__complete` to do.
    #[doc(hidden)]
    #[inline]
    fn __reduce_segment(segment: impl Segment<T>, pivot: T) -> Acc<T, Self>
    where
        T: Element,
    {
        fold::in_order::<T, Self>(segment, pivot)
    }

    /// The element from which it measures the others, given a way to read the first two. Most
    /// reductions need none.
    #[doc(hidden)]
    #[inline]
    fn __pivot(_first_two: impl FnOnce() -> [T; 2]) -> T
    where
        T: Value,
    {
        T::ZEROED
    }

    /// An element as the operator gets it.
    #[doc(hidden)]
    #[inline]
    fn __from_pivot(element: Self::Compute, _pivot: T) -> Self::Compute {
        element
    }

    /// The accumulator of the elements themselves, from that of what `__from_pivot` gave.
    #[doc(hidden)]
    #[inline]
    fn __without_pivot(acc: Acc<T, Self>, _pivot: T) -> Acc<T, Self> {
        acc
    }

    /// The true accumulator of `row`, from what its segments gave.
    #[doc(hidden)]
    #[inline]
    fn __complete(acc: Acc<T, Self>, _row: Row<T>) -> Acc<T, Self> {
        acc
    }
}

type Results<T, R> = (Finished<T, R>, Finished<T, R>);
type Finished<T, R> = <<R as Reduction<T>>::Op as ReduceOp<<R as Reduction<T>>::Compute>>::Out;

/// The mean. It is NaN for no elements.
pub struct Mean;

/// The population variance. It is NaN for no elements.
pub struct Variance;

/// The operator `O`, which has a `Default`, in the compute type `C`.
pub struct In<C, O>(PhantomData<(C, O)>);

macro_rules! reductions {
    ($([$($generics:tt)*] $name:ty, of $input:ty: $op:ty, in $compute:ty => $out:ty = $output:expr $(, in any order if $exact:expr)? $(, in pairs by $pair:expr)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Reduction<$input> for $name {
            type Compute = $compute;
            type Op = $op;
            type Out = $out;
            $(const __ANY_ORDER: bool = $exact;)?

            #[inline]
            fn output(result: <$op as ReduceOp<$compute>>::Out, count: usize) -> $out {
                let output: fn(<$op as ReduceOp<$compute>>::Out, usize) -> $out = $output;
                output(result, count)
            }

            $(#[inline]
            fn __output_pair((first, second): Results<$input, Self>, _count: usize) -> [$out; 2] {
                $pair([first, second])
            })?
        }
    )*};
}

reductions! {
    [T, C: Operand<T>, O: ReduceOp<C> + Default + 'static] In<C, O>, of T: O, in C => O::Out = |result, _| result;
    [T: Element] Any, of T: Any, in bool => bool = |any, _| any, in any order if true;
    [T: Element] All, of T: All, in bool => bool = |all, _| all, in any order if true;
    [T: Float] Mean, of T: Sum, in T::Compute => T = |sum, count| (sum / (count as u64).cast()).cast();
    [T: Float] LogSumExp, of T: LogSumExp, in T::Compute => T = |result, _| result.cast();
}

/// A running mean is rounded at the scale of the elements, which can be far above their spread. So
/// these work on the distances from an element, which are exact where the elements lie close together.
macro_rules! moments {
    ($($name:ident => $out:ty = |$both:ident| $output:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Float> Reduction<T> for $name {
            type Compute = T::Compute;
            type Op = Welford;
            type Out = $out;

            #[inline]
            fn output($both: MeanVariance<T::Compute>, _count: usize) -> $out {
                $output
            }

            #[inline]
            fn __pivot(first_two: impl FnOnce() -> [T; 2]) -> T {
                safe_pivot(first_two())
            }

            #[inline]
            fn __from_pivot(element: T::Compute, pivot: T) -> T::Compute {
                element - pivot.cast()
            }

            #[inline]
            fn __without_pivot(acc: Moments<T::Compute>, pivot: T) -> Moments<T::Compute> {
                Moments { mean: acc.mean + pivot.cast(), ..acc }
            }
        }
    )*};
}

moments! {
    Variance => T = |both| both.variance.cast();
    Welford => MeanVariance<T::Compute> = |both| both;
}

/// The smaller of two, which is no lone outlier; or zero, if a distance from that could overflow.
#[inline]
fn safe_pivot<T: Float>([first, second]: [T; 2]) -> T {
    let size = |element: T| element.cast::<T::Compute>().magnitude();
    let pivot = if size(second) < size(first) { second } else { first };
    let most = if const { T::BYTES == 8 } { f64::MAX.cast() } else { f32::MAX.cast() };
    if size(pivot) + most < T::Compute::HIGHEST { pivot } else { T::ZERO }
}

macro_rules! indices {
    ($($op:ident $greatest:literal),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Number> Reduction<T> for $op {
            type Compute = Indexed<T, i64>;
            type Op = $op;
            type Out = i64;

            #[inline]
            fn output(best: Indexed<T, i64>, _count: usize) -> i64 {
                best.index
            }

            #[inline]
            fn __reduce_segment(segment: impl Segment<T>, _pivot: T) -> Indexed<T, i64> {
                fold::leading_vector::<T, $greatest>(segment)
            }

            #[inline]
            fn __complete(best: Indexed<T, i64>, row: Row<T>) -> Indexed<T, i64> {
                fold::pinpoint(best, row)
            }
        }
    )*};
}

indices!(ArgMax true, ArgMin false);

macro_rules! unwidened {
    ($bound:path: $($op:ty),*) => {
        reductions! { $([T: $bound] $op, of T: $op, in T => T = |result, _| result, in any order if true;)* }
    };
}

unwidened!(Number: Max, Min, MaxNum, MinNum, AbsMax);
unwidened!(crate::element::Bits: BitAnd, BitOr, BitXor);

macro_rules! of_bool {
    ($($op:ty),*) => {
        reductions! { $([] $op, of bool: $op, in u8 => bool = |result, _| result != 0, in any order if true;)* }
    };
}

of_bool!(Max, Min, MaxNum, MinNum, AbsMax);

reductions! {
    [] ArgMax, of bool: ArgMax, in Indexed<u8, i64> => i64 = |best, _| best.index;
    [] ArgMin, of bool: ArgMin, in Indexed<u8, i64> => i64 = |best, _| best.index;
}

/// The statistics of integers are those of `f64`, as in NumPy.
macro_rules! as_doubles {
    ($($input:ty),*) => {$(
        as_doubles!(@ $input: Mean, Variance, Welford, LogSumExp);
    )*};
    (@ $input:ty: $($name:ty),*) => {
        reductions! { $(
            [] $name, of $input: <$name as Reduction<f64>>::Op, in <$name as Reduction<f64>>::Compute
                => <$name as Reduction<f64>>::Out = <$name as Reduction<f64>>::output;
        )* }
    };
}

as_doubles!(bool, i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! widened {
    ($($input:ty, $compute:ty, $out:ty;)*) => {$(
        widened!(@ $input, $compute, $out: Sum, Product, AbsSum, SumSquares);
    )*};
    (@ $input:ty, $compute:ty, $out:ty: $($op:ty),*) => {
        reductions! { $([] $op, of $input: $op, in $compute => $out = |result, _| result.cast(), in any order if <$compute>::INTEGER.is_some(), in pairs by Element::cast_pair;)* }
    };
}

widened! {
    f16, f32, f16; bf16, f32, bf16; f32, f32, f32; f64, f64, f64;
    bool, i64, i64; i8, i64, i64; i16, i64, i64; i32, i64, i64; i64, i64, i64;
    u8, i64, i64; u16, i64, i64; u32, i64, i64; u64, u64, u64;
}
