//! What follows from a row's greatest logit.

use super::choice::logit_of;
use super::drawing::{RAW, TEMPERED};
use super::filters::Filters;
use super::keys::Ranking;
use super::masses::{Exponential, Masses};
use crate::element::Float;

/// The key of a row's greatest logit.
#[derive(Clone, Copy)]
pub(super) struct Top(pub u32);

impl Top {
    /// It passes for NaN.
    pub const UNKNOWN: Top = Top(0);

    #[inline]
    pub fn is_infinity<T: Float>(self) -> bool {
        self.0 == Ranking::<T, u32>::new(true).key_of_number(T::HIGHEST)
    }

    #[inline]
    pub fn is_finite<T: Float>(self) -> bool {
        let key = |x: T| Ranking::<T, u32>::new(true).key_of_number(x);
        (key(T::HIGHEST) < self.0) & (self.0 < key(T::LOWEST))
    }

    /// Whether a token can be drawn.
    #[inline]
    pub fn has_distribution<T: Float>(self, filters: Filters) -> bool {
        filters.are_valid() & (self.is_finite::<T>() | self.is_infinity::<T>())
    }

    #[inline]
    pub fn is_greedy<T: Float>(self, filters: Filters) -> bool {
        filters.is_greedy() | self.is_infinity::<T>()
    }

    /// Whether the token has all of the distribution `which`.
    #[inline]
    pub fn is_certain<T: Float>(self, filters: Filters, which: u32) -> bool {
        self.is_infinity::<T>() | (filters.is_greedy() & (which == TEMPERED))
    }

    /// The masses of the distribution `which`.
    #[inline]
    pub fn masses<T: Float<Compute = f32>, E: Exponential>(
        self,
        filters: Filters,
        which: u32,
    ) -> Masses<T, E> {
        Masses::new(logit_of::<T>(self.0), if which == RAW { 1.0 } else { filters.temperature })
    }

    /// The last key that is kept if top-k and top-p are off. `masses` are the tempered ones.
    #[inline]
    pub fn last_of_min_p<T: Float<Compute = f32>, E: Exponential>(
        self,
        filters: Filters,
        masses: Masses<T, E>,
    ) -> u32 {
        let is_greedy = self.is_greedy::<T>(filters);
        let mut last = if is_greedy { self.0 } else { masses.last_with(-1) };
        if !is_greedy & (filters.min_p > 0.0) {
            last = last.min(masses.last_of_ratio(filters.min_p));
        }
        last
    }
}
