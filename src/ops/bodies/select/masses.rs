//! Probabilities as whole numbers, whose sums do not depend on their order.
//!
//! The greatest logit of a row has a *mass* of 2^31. The others have less in proportion to their
//! probabilities, rounded to the nearest whole number.

use super::super::held::widen;
use super::super::pair::Pair;
use super::super::vector::{Places, width};
use super::keys::Ranking;
use super::row::{Held, Row, Slots};
use crate::arch::back_end;
use crate::element::{Element, Float, Number, Real};
use crate::math::exactly::binary_decay;
use crate::math::{exp2, fma, ln};
use crate::meta::{S, unroll};
use crate::targets::instruction::Chunk;
use core::f32::consts::{LN_2, LOG2_E};
use core::marker::PhantomData;

const MASS_BITS: u32 = 31;

/// The vectors that are weighed in one go. What a thread holds is a multiple of it.
const STRIDE: usize = 4;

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

/// Exactly rounded instructions alone.
#[derive(Clone, Copy)]
pub struct ReproducibleExponential;

impl Exponential for ReproducibleExponential {
    #[inline]
    fn exp2(x: f32) -> f32 {
        binary_decay(x)
    }
}

/// The same for any argument, so that a mass can be taken of any logit. A greatest logit that has come from
/// another rank is not to be trusted.
#[derive(Clone, Copy)]
pub(super) struct ClampedExponential;

impl Exponential for ClampedExponential {
    #[inline]
    fn exp2(x: f32) -> f32 {
        binary_decay(x.lesser_number(0.0))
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

    /// Calls `body` with the logits and the masses of [`STRIDE`] vectors.
    ///
    /// # Safety
    /// As for [`of_pair`](Self::of_pair).
    #[inline]
    unsafe fn of_vectors(&self, vectors: &[Chunk], body: &mut impl FnMut(f32, u32)) {
        unroll::<S<STRIDE>>(|slot| {
            unroll::<Places<T, 2>>(|pair| {
                let logits = widen::<T>(vectors, slot * width::<T>() / 2 + pair);
                // SAFETY: the caller's promise.
                let [low, high] = unsafe { self.of_pair(logits) };
                body(logits.0, low);
                body(logits.1, high);
            });
        });
    }

    /// Reads a group, and calls `body` with each logit and its mass, and with some padding of no mass.
    ///
    /// # Safety
    /// The greatest logit is that of `row`.
    #[inline]
    pub unsafe fn for_each(&self, row: &Row<T>, group: u32, mut body: impl FnMut(f32, u32)) {
        let (mut step, steps) = (0, row.steps_of(group));
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(logit) = row.edge_of(group) {
                body(logit.cast(), self.of(logit));
            }
            while step < steps {
                back_end::keep_rolled();
                self.of_vectors(&row.read_batch::<S<STRIDE>>(group, step, T::LOWEST), &mut body);
                step += STRIDE as u32;
            }
        }
    }

    /// The sum of the masses of a group, all of which this thread holds.
    ///
    /// # Safety
    /// The greatest logit is that of the row, and `own` has so many `steps` of it.
    #[inline]
    pub unsafe fn of_held(&self, own: &Held<T>, steps: u32) -> u64 {
        // SAFETY: the caller's promise. The padding is minus infinity.
        unsafe {
            let mut sum = own.edge.map_or(0, |logit| self.of(logit).into());
            unroll::<Slots<T>>(|slot| {
                if slot.is_multiple_of(STRIDE) && slot < steps as usize {
                    self.of_vectors(&own.vectors[slot..], &mut |_, mass| sum += u64::from(mass));
                }
            });
            sum
        }
    }

    /// The key of the least finite logit that is no more than `distance` temperatures below the greatest.
    #[inline]
    fn last_within<C: Real>(&self, distance: C) -> u32 {
        let least = fma(distance, (-self.temperature).cast(), self.top.cast());
        let (ranking, nearest) = (Ranking::<T, u32>::new(true), least.cast::<f32>().cast::<T>());
        let key = ranking.key_of_number(nearest) - u32::from(nearest.cast::<C>() < least);
        key.min(ranking.key_of_number(T::LOWEST) - 1)
    }

    /// A key past which no mass reaches `2^bits`. With -1, there is none at all past it.
    #[inline]
    pub fn last_with(&self, bits: i32) -> u32 {
        self.last_within((MASS_BITS as i32 + 1 - bits.max(-1)) as f32 * LN_2)
    }

    /// The last key whose probability is at least `ratio` of the greatest. That is above zero.
    ///
    /// In `f32`, the bound could be rounded down to a logit that falls short.
    #[inline]
    pub fn last_of_ratio(&self, ratio: f32) -> u32 {
        self.last_within(1.0 / f64::from(1u32 << LENIENCE) - ln(f64::from(ratio)))
    }

    /// The logarithm of the probability of `logit`, among logits whose masses add up to `total`.
    #[inline]
    pub fn log_probability(&self, logit: T, total: u64) -> f32 {
        let own =
            (f64::from(logit.cast::<f32>()) - f64::from(self.top)) / f64::from(self.temperature);
        let log = (own - ln(total as f64 / f64::from(1u32 << MASS_BITS))) as f32;
        // A logit of -0 can give -0, and devices differ in which zero `min` takes. Adding zero gives +0.
        log.min(0.0) + 0.0
    }
}

impl<T: Float<Compute = f32>> Masses<T, ClampedExponential> {
    #[inline]
    pub fn of_any(&self, logit: T) -> u32 {
        // SAFETY: this exponential is from 0 to 1, whatever the logit.
        unsafe { self.of(logit) }
    }
}
