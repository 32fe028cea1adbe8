//! The inputs and the outputs of sampling.

use super::filters::Filters;
use super::team::Cover;
use crate::arch::back_end;
use crate::element::Value;
use crate::random::Philox;
use crate::tile::{View, ViewMut};

/// The two distributions of a row: the one that is drawn from, and the softmax of the logits as they are.
pub(super) const TEMPERED: u32 = 0;
pub(super) const RAW: u32 = 1;

crate::value! {
    pub struct SamplePlan {
        pub cover: Cover,
        /// The rows of earlier launches.
        pub first_row: usize,
        /// The settings that have no array.
        pub filters: Filters,
        pub seed: u64,
        pub offset: u64,
        /// Whether any of the filters has one.
        pub has_arrays: bool,
    }
}

/// A kernel's views. All but the logits have an element for each row of the whole call, or are empty. The
/// tokens are not.
pub struct Drawing<T> {
    pub logits: View<T>,
    pub temperatures: View<f32>,
    pub top_ks: View<u32>,
    pub top_ps: View<f32>,
    pub min_ps: View<f32>,
    pub seeds: View<u64>,
    pub offsets: View<u64>,
    pub tokens: ViewMut<i64>,
    pub log_probs: ViewMut<f32>,
    pub raw_log_probs: ViewMut<f32>,
    pub cutoffs: ViewMut<f32>,
}

/// # Safety
/// `array` is empty, or has that row.
#[inline]
unsafe fn setting<V: Value>(array: &View<V>, row: usize, otherwise: V) -> V {
    // SAFETY: the caller's promise.
    if array.cols() > 0 { unsafe { array.parts().0.add(row).read() } } else { otherwise }
}

impl<T: Value> Drawing<T> {
    /// # Safety
    /// The call has that row.
    #[inline]
    pub(super) unsafe fn filters(&self, plan: &SamplePlan, row: usize) -> Filters {
        if !plan.has_arrays {
            return plan.filters;
        }
        let Filters { temperature, top_k, top_p, min_p, .. } = plan.filters;
        // SAFETY: the caller's promise.
        unsafe {
            Filters::new(
                setting(&self.temperatures, row, temperature),
                setting(&self.top_ks, row, top_k),
                setting(&self.top_ps, row, top_p),
                setting(&self.min_ps, row, min_p),
                plan.cover.lines.len as u32,
            )
        }
    }

    /// The random bits of a row.
    ///
    /// # Safety
    /// The call has that row.
    #[inline]
    pub(super) unsafe fn draw(&self, plan: &SamplePlan, row: usize) -> u64 {
        let SamplePlan { seed, offset, .. } = *plan;
        let has_its_own = (self.seeds.cols() > 0) | (self.offsets.cols() > 0);
        // SAFETY: the caller's promise.
        let (seed, offset) =
            unsafe { (setting(&self.seeds, row, seed), setting(&self.offsets, row, offset)) };
        let stream = if has_its_own { 0 } else { row as u64 };
        let [low, high, ..] = Philox::new(seed).stream(stream).words(offset);
        u64::from(high) << 32 | u64::from(low)
    }

    /// Writes a row's outputs, and works out only those that are asked for.
    ///
    /// # Safety
    /// The call has that row.
    #[inline]
    pub(super) unsafe fn report(
        &self,
        row: usize,
        token: i64,
        cutoff: f32,
        log_prob: impl Fn(u32) -> f32,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            self.tokens.parts().0.add(row).write(token);
            if self.cutoffs.cols() > 0 {
                self.cutoffs.parts().0.add(row).write(cutoff);
            }
            for which in TEMPERED..=RAW {
                back_end::keep_rolled();
                let of = |view: &ViewMut<f32>| (view.parts().0, view.cols());
                let (tempered, raw) = (of(&self.log_probs), of(&self.raw_log_probs));
                let (first, len) = if which == RAW { raw } else { tempered };
                if len > 0 {
                    first.add(row).write(log_prob(which));
                }
            }
        }
    }
}
