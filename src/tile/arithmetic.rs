//! Rust's operators on tiles.

use super::operand::{Joint, Meets, TileOrScalar, pairwise};
use super::{Condition, Tile};
use crate::distribution::Distribution;
use crate::element::{Number, bf16, f16};
use core::ops::{
    Add, AddAssign, BitAnd, BitOr, Div, DivAssign, Mul, MulAssign, Neg, Not, Sub, SubAssign,
};

/// Defines an operation that [`Number`] lacks. It computes in 32 bits, or in 64 for a type of 64.
macro_rules! widened {
    ($($name:ident($($x:ident),*) = $float:expr, $integer:expr;)*) => {$(
        #[inline]
        fn $name<T: Number>($($x: T),*) -> T {
            match const { (T::INTEGER, T::BYTES) } {
                (None, 8) => widened!(@ f64, $float, $($x)*),
                (None, _) => widened!(@ f32, $float, $($x)*),
                (Some(true), 8) => widened!(@ i64, $integer, $($x)*),
                (Some(true), _) => widened!(@ i32, $integer, $($x)*),
                (Some(false), 8) => widened!(@ u64, $integer, $($x)*),
                (Some(false), _) => widened!(@ u32, $integer, $($x)*),
            }
        }
    )*};
    (@ $wide:ty, $result:expr, $($x:ident)*) => {{
        $(let $x: $wide = $x.cast();)*
        crate::element::Element::cast($result)
    }};
}

widened! {
    minus(a, b) = a - b, a.wrapping_sub(b);
    over(a, b) = a / b, a.wrapping_div(b);
    negated(a) = -a, a.wrapping_neg();
}

/// Implements an operator with a tile on its left, by value and by reference.
macro_rules! binary {
    ($trait:ident $method:ident [$($generic:tt)*] $element:ty, $f:expr) => {
        binary!(@ $trait $method [$($generic)*] $element, $f, Tile<$element, D>);
        binary!(@ $trait $method [$($generic)*] $element, $f, &Tile<$element, D>);
    };
    (@ $trait:ident $method:ident [$($generic:tt)*] $element:ty, $f:expr, $tile:ty) => {
        impl<D, R: TileOrScalar<$element>, $($generic)*> $trait<R> for $tile
        where
            D: Distribution + Meets<R::Over>,
        {
            type Output = Tile<$element, Joint<D, R::Over>>;

            #[inline]
            #[cfg_attr(not(tilefold_device), track_caller)]
            fn $method(self, right: R) -> Self::Output {
                pairwise::<$element, _, _>(self, right, $f)
            }
        }
    };
}

/// Implements an operator with a scalar on its left. The orphan rule asks for each type by name.
macro_rules! from_scalar {
    ($trait:ident $method:ident $f:expr; $($scalar:ty)*) => {$(
        from_scalar!(@ $trait $method $f, $scalar, Tile<$scalar, D>);
        from_scalar!(@ $trait $method $f, $scalar, &Tile<$scalar, D>);
    )*};
    (@ $trait:ident $method:ident $f:expr, $scalar:ty, $tile:ty) => {
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<D: Distribution> $trait<$tile> for $scalar {
            type Output = Tile<$scalar, D>;

            #[inline]
            fn $method(self, right: $tile) -> Self::Output {
                right.map(|right| $f(self, right))
            }
        }
    };
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $assign:ident $assign_method:ident $f:expr;)*) => {$(
        binary!($trait $method [T: Number] T, $f);
        from_scalar!($trait $method $f; f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64);

        /// As in [`Tile::zip_accumulate`], an element stays as it is where the right side is masked.
        impl<T: Number, D, R: TileOrScalar<T>> $assign<R> for Tile<T, D>
        where
            D: Distribution + Meets<R::Over, Joint = D>,
        {
            #[inline]
            fn $assign_method(&mut self, right: R) {
                self.zip_accumulate(&right.spread::<D>(), $f);
            }
        }
    )*};
}

arithmetic! {
    Add add AddAssign add_assign Number::plus;
    Sub sub SubAssign sub_assign minus;
    Mul mul MulAssign mul_assign Number::times;
    Div div DivAssign div_assign over;
}

binary!(BitAnd bitand [] Condition, |a, b| a & b);
binary!(BitOr bitor [] Condition, |a, b| a | b);

macro_rules! unary {
    ($($trait:ident $method:ident [$($generic:tt)*] $tile:ty => $element:ty, $f:expr;)*) => {$(
        impl<D: Distribution, $($generic)*> $trait for $tile {
            type Output = Tile<$element, D>;

            #[inline]
            fn $method(self) -> Self::Output {
                self.map($f)
            }
        }
    )*};
}

unary! {
    Neg neg [T: Number] Tile<T, D> => T, negated;
    Neg neg [T: Number] &Tile<T, D> => T, negated;
    Not not [] Tile<Condition, D> => Condition, |x| !x;
    Not not [] &Tile<Condition, D> => Condition, |x| !x;
}
