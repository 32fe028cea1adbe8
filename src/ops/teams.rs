//! How top-k and sampling share rows out among blocks.

use super::bodies::group::Divisor;
use super::bodies::lines::Lines;
use super::bodies::select::{Cover, SELECT_THREADS, held, meeting_len, most_parts};
use super::bodies::vector::width;
use super::layout::MAX_THREADS;
use super::workspace::Needs;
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
    /// The vectors that a thread holds, and the words of a key.
    held: usize,
    key_words: usize,
}

impl Teams {
    /// As many as it takes to hold a row of `len`, but no more than `most`.
    pub fn new<T: Value>(len: usize, most: usize) -> Teams {
        let vectors = (len / width::<T>()).max(1);
        let parts =
            vectors.div_ceil(held::<T>() * SELECT_THREADS).min(most_parts::<T>()).min(most.max(1));
        Teams { parts, vectors, held: held::<T>(), key_words: T::WORDS }
    }

    pub fn rows_at_once(self) -> usize {
        if self.parts > 1 { MOST_SHARING / self.parts } else { MAX_THREADS / SELECT_THREADS }
    }

    /// The workspace for so many rows, but for a copy. It serves smaller teams too.
    pub fn needs(self, rows: usize) -> Needs {
        let blocks = if self.parts > 1 { (rows * self.parts).min(MOST_SHARING) } else { 0 };
        // Teams of two take the most for each block.
        let counters = blocks.div_ceil(2) * meeting_len(2) as usize;
        Needs {
            copy_bytes: 0,
            counters,
            partial_bytes: blocks * SELECT_THREADS * 4 * self.key_words,
        }
    }

    pub fn cover(self, lines: Lines) -> Cover {
        let least = self.vectors.div_ceil(self.parts * SELECT_THREADS);
        // Whole batches take no masks, which is worth leaving the last units with nothing.
        let whole = least.next_multiple_of(self.held);
        let steps = Divisor::new(if 4 * least >= 3 * whole { whole } else { least });
        Cover { lines, parts: Divisor::new(self.parts), steps }
    }
}
