//! Argmax and argmin.

use super::group::LaneGroup;
use super::{Max, Min, ReduceOp};
use crate::element::{Index, Indexed, Number};

#[inline]
pub(crate) fn is_nan<T: Number>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

macro_rules! arg {
    ($($(#[$doc:meta])* $name:ident: $holds:tt, $worst:ident, $by:ident, $nan_key:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// NaN beats every number. Among equals the lowest index wins; -0 equals +0 and is reported
        /// as +0. With no element, [`Indexed::found`] is `None`.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl<T: Number, I: Index> ReduceOp<Indexed<T, I>> for $name {
            type Acc = Indexed<T, I>;
            type Out = Indexed<T, I>;
            const COMMUTATIVE: bool = true;
            const ALLOWS_EMPTY: bool = false;
            const USES_REDUX: bool = T::BYTES <= 4 && I::BYTES <= 4;

            #[inline]
            fn identity(&self) -> Self::Acc {
                Indexed { value: T::$worst, index: I::HIGHEST }
            }

            #[inline]
            fn lift(&self, x: Self::Acc) -> Self::Acc {
                x
            }

            #[inline]
            fn combine(&self, left: Self::Acc, right: Self::Acc) -> Self::Acc {
                let (early, late) = (left.value, right.value);
                // One unordered comparison covers both "beats it" and "is NaN".
                let holds = |a: T, b: T| a $holds b;
                let better = |a: T, b: T| !holds(b, a) & !is_nan(b);
                let right_wins =
                    better(late, early) | (!better(early, late) & (right.index < left.index));
                if right_wins { right } else { left }
            }

            #[inline]
            fn finish(&self, acc: Self::Acc) -> Self::Out {
                // Integer keys lose the sign of zero on some targets, so all targets drop it.
                Indexed { value: acc.value.plus(T::ZERO), ..acc }
            }

            /// The best key first, then the lowest index among the lanes that hold it.
            #[inline]
            fn across(&self, acc: Self::Acc, group: impl LaneGroup) -> Self::Acc {
                if const { T::BYTES <= 4 } && group.favours_words() {
                    let key = acc.value.to_key($nan_key);
                    let best = ReduceOp::<i32>::across(&$by, key, group.for_every_lane());
                    let candidate = if key == best { acc.index } else { I::HIGHEST };
                    let index = ReduceOp::<I>::across(&Min, candidate, group);
                    return Indexed { value: T::from_key(best), index };
                }
                group.tree(acc, true, |left, right| self.combine(left, right))
            }
        }
    )*};
}

arg! {
    /// The maximum and its index.
    ArgMax: >=, LOWEST, Max, i32::MAX;
    /// The minimum and its index.
    ArgMin: <=, HIGHEST, Min, i32::MIN;
}
