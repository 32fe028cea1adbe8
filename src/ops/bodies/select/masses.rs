//! Probabilities as whole numbers, whose sums do not depend on their order.
//!
//! The greatest logit of a row has a *mass* of 2^31. The others have less in proportion to their
//! probabilities, rounded to the nearest whole number.

use super::super::held::widen;
use super::super::pair::Pair;
use super::super::vector::{Places, width};
use super::block::unit_sum;
use super::keys::Ranking;
use super::row::{Held, Row, Slots, held};
use crate::arch::back_end;
use crate::element::{Element, Float};
use crate::math::{exp2, fma, ln};
use crate::meta::unroll;
use core::f32::consts::{LN_2, LOG2_E};
use core::marker::PhantomData;

const MASS_BITS: u32 = 31;

/// How far a sum or a ratio of probabilities may fall short of a filter's value and still reach it, as
/// the logarithm of a divisor. It covers the rounding of the logits and the masses.
pub(super) const LENIENCE: u32 = 20;

/// The only step of sampling that may differ between devices.
pub trait Exponential: Copy {
    /// 2 to the power `x`, within a few ulp. `x` is from minus infinity to 0.
    fn exp2(x: f32) -> f32;
}

/// The vendor's instruction.
#[derive(Clone, Copy)]
pub struct FastExponential;

impl Exponential for FastExponential {
    #[inline]
    fn exp2(x: f32) -> f32 {
        exp2(x)
    }
}

/// `fraction / 2^64` of `total`, rounded down. That is less than `total`, unless it is zero.
#[inline]
pub(super) fn share(total: u64, fraction: u64) -> u64 {
    ((u128::from(total) * u128::from(fraction)) >> 64) as u64
}

/// The masses of one row's logits.
#[derive(Clone, Copy)]
pub(super) struct Masses<T, E> {
    top: f32,
    temperature: f32,
    /// From a difference of logits to one of binary logarithms.
    scale: f32,
    types: PhantomData<(T, E)>,
}

impl<T: Float<Compute = f32>, E: Exponential> Masses<T, E> {
    /// The greatest logit is finite, and the temperature is a normal number above zero.
    #[inline]
    pub fn new(top: f32, temperature: f32) -> Self {
        Masses { top, temperature, scale: LOG2_E / temperature, types: PhantomData }
    }

    /// # Safety
    /// The logits are no greater than the greatest, and are not NaN.
    #[inline]
    unsafe fn of_pair(&self, logits: Pair<f32>) -> [u32; 2] {
        let Pair(low, high) = logits.plus(Pair::both(-self.top)).times(Pair::both(self.scale));
        let full = Pair::both((1u32 << MASS_BITS) as f32);
        let Pair(low, high) = Pair(E::exp2(low), E::exp2(high)).fma(full, Pair::both(0.5));
        // SAFETY: the powers are from 0 to about 1.
        unsafe { [low.to_int_unchecked(), high.to_int_unchecked()] }
    }

    /// # Safety
    /// As for [`of_pair`](Self::of_pair).
    #[inline]
    pub unsafe fn of(&self, logit: T) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { self.of_pair(Pair::both(logit.cast()))[0] }
    }

    /// Calls `body` with each logit of a group and its mass, and with some padding of no mass. It reads
    /// the group unless the thread `still_holds` all of it.
    ///
    /// # Safety
    /// The greatest logit is that of `row`.
    #[inline]
    pub unsafe fn for_each(
        &self,
        (row, group): (&Row<T>, u32),
        still_holds: Option<&mut Held<T>>,
        mut body: impl FnMut(f32, u32),
    ) {
        let reads = still_holds.is_none() | (row.batches() > 1);
        let mut nothing;
        let own = match still_holds {
            Some(own) => own,
            None => {
                nothing = Held { vectors: Default::default(), edge: row.edge_of(group) };
                &mut nothing
            }
        };
        if let Some(logit) = own.edge {
            // SAFETY: the caller's promise.
            body(logit.cast(), unsafe { self.of(logit) });
        }
        for batch in 0..row.batches() {
            back_end::keep_rolled();
            if reads {
                own.vectors = row.read_batch(group, batch, T::LOWEST);
            }
            let left = row.steps.divisor - batch * const { held::<T>() as u32 };
            unroll::<Slots<T>>(|slot| {
                // A short row leaves quarters of the batch empty.
                if (slot - slot % const { held::<T>() / 4 }) < left as usize {
                    unroll::<Places<T, 2>>(|pair| {
                        let logits = widen::<T>(&own.vectors, slot * width::<T>() / 2 + pair);
                        // SAFETY: the caller's promise. The padding is minus infinity.
                        let [low, high] = unsafe { self.of_pair(logits) };
                        body(logits.0, low);
                        body(logits.1, high);
                    });
                }
            });
        }
    }

    /// The sum of the masses that this unit has read.
    ///
    /// # Safety
    /// The greatest logit is that of `row`, and `held` is from reading `group`.
    #[inline]
    pub unsafe fn of_unit(&self, row: &Row<T>, group: u32, held: &mut Held<T>) -> u64 {
        let mut sum = 0;
        // SAFETY: the caller's promise.
        unsafe { self.for_each((row, group), Some(held), |_, mass| sum += u64::from(mass)) };
        unit_sum(sum)
    }

    /// The key of the least finite logit that is no more than `distance` temperatures below the greatest.
    #[inline]
    fn last_within(&self, distance: f32) -> u32 {
        let (ranking, least) = (Ranking::<T, u32>::new(true), fma(distance, -self.temperature, self.top));
        let nearest: T = least.cast();
        let key = ranking.key_of_number(nearest) - u32::from(nearest.cast::<f32>() < least);
        key.min(ranking.key_of_number(T::LOWEST) - 1)
    }

    /// A key past which no mass reaches `2^bits`. With -1, there is none at all past it.
    #[inline]
    pub fn last_with(&self, bits: i32) -> u32 {
        self.last_within((MASS_BITS as i32 + 1 - bits.max(-1)) as f32 * LN_2)
    }

    /// The last key whose probability is at least `ratio` of the greatest. That is above zero.
    #[inline]
    pub fn last_of_ratio(&self, ratio: f32) -> u32 {
        self.last_within((1.0 / f64::from(1u32 << LENIENCE) - ln(f64::from(ratio))) as f32)
    }

    /// The logarithm of the probability of `logit`, among logits whose masses add up to `total`.
    #[inline]
    pub fn log_probability(&self, logit: T, total: u64) -> f32 {
        let own = (f64::from(logit.cast::<f32>()) - f64::from(self.top)) / f64::from(self.temperature);
        ((own - ln(total as f64 / f64::from(1u32 << MASS_BITS))) as f32).min(0.0)
    }
}
