//! How top-k and sampling share rows out among blocks.

use super::bodies::group::Divisor;
use super::bodies::lines::Lines;
use super::bodies::select::{Cover, HELD, SELECT_THREADS, most_parts, team_bytes};
use super::bodies::vector::width;
use super::layout::MAX_THREADS;
use crate::element::Value;

/// A row has at most 2 to this power elements.
pub(super) const LEN_BITS: u32 = 30;

/// The most blocks of one launch that share rows, which bounds the workspace.
const MOST_SHARING: usize = 4096;

/// The blocks of each row. No result depends on their number.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub parts: usize,
    vectors: usize,
    key_words: usize,
}

impl Teams {
    /// As many as it takes to hold a row of `len`, but no more than `most`.
    pub fn new<T: Value>(len: usize, most: usize) -> Teams {
        let vectors = (len / width::<T>()).max(1);
        let parts = vectors.div_ceil(HELD * SELECT_THREADS).min(most_parts::<T>()).min(most.max(1));
        Teams { parts, vectors, key_words: T::WORDS }
    }

    pub fn rows_at_once(self) -> usize {
        if self.parts > 1 { MOST_SHARING / self.parts } else { MAX_THREADS / SELECT_THREADS }
    }

    /// The `u64`s of workspace for so many rows. They serve smaller teams too.
    pub fn workspace(self, rows: usize) -> usize {
        let bytes = |parts: usize| {
            let rows = rows.min(Teams { parts, ..self }.rows_at_once());
            rows * team_bytes(parts as u32, self.key_words) as usize
        };
        (1..=self.parts).map(bytes).max().unwrap_or(0) / u64::BYTES
    }

    pub fn cover(self, lines: Lines) -> Cover {
        let steps = Divisor::new(self.vectors.div_ceil(self.parts * SELECT_THREADS));
        Cover { lines, parts: Divisor::new(self.parts), steps }
    }
}
