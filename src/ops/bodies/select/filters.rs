//! What a row's settings ask for.

use super::masses::{LENIENCE, share};

const VALID: u32 = 1;
const GREEDY: u32 = 2;
const TOP_K: u32 = 4;
const TOP_P: u32 = 8;
const TOTAL: u32 = 16;

crate::value! {
    /// The host works them out, unless some come from an array.
    pub struct Filters {
        pub temperature: f32,
        pub top_k: u32,
        pub top_p: f32,
        pub min_p: f32,
        facts: u32,
    }
}

impl Filters {
    /// For a row of `len`, which is not empty.
    #[inline]
    pub fn new(temperature: f32, top_k: u32, top_p: f32, min_p: f32, len: u32) -> Filters {
        let is_within = |x: f32, most: f32| (0.0..=most).contains(&x);
        let is_valid =
            is_within(temperature, f32::MAX) & is_within(top_p, 1.0) & is_within(min_p, 1.0);
        let (is_greedy, has_top_p) = (temperature < f32::MIN_POSITIVE, top_p < 1.0);
        let has_top_k = top_k.wrapping_sub(1) < len - 1;
        let needs_total = is_valid & !is_greedy & !has_top_k & (has_top_p | (min_p == 0.0));
        let fact = |holds: bool, bit: u32| if holds { bit } else { 0 };
        let kinds = fact(is_greedy, GREEDY) | fact(has_top_k, TOP_K) | fact(has_top_p, TOP_P);
        let facts = fact(is_valid, VALID) | kinds | fact(needs_total, TOTAL);
        Filters { temperature, top_k, top_p, min_p, facts }
    }

    #[inline]
    pub fn are_valid(self) -> bool {
        self.facts & VALID != 0
    }

    #[inline]
    pub fn is_greedy(self) -> bool {
        self.facts & GREEDY != 0
    }

    #[inline]
    pub fn has_top_k(self) -> bool {
        self.facts & TOP_K != 0
    }

    #[inline]
    pub fn has_top_p(self) -> bool {
        self.facts & TOP_P != 0
    }

    /// Whether it takes the masses of the whole row.
    #[inline]
    pub fn needs_total(self) -> bool {
        self.facts & TOTAL != 0
    }

    #[inline]
    pub(super) fn are_off(self) -> bool {
        self.facts == VALID | TOTAL
    }

    /// The point of a `total` mass that the last token of the nucleus covers.
    #[inline]
    pub(super) fn end_of_nucleus(self, total: u64) -> u64 {
        let reach = share(total, u64::from((self.top_p * 4_294_967_296.0) as u32) << 32);
        reach - (reach >> LENIENCE)
    }
}
