//! The lines of a tensor along one axis, and those of the output that they become.

use super::group::Divisor;

crate::value! {
    /// The lines of one launch. They are numbered row-major over the axes before and after theirs.
    pub struct Lines {
        /// The length of the axes after theirs.
        pub inner: Divisor,
        pub count: u32,
        /// The elements of each, in the input.
        pub len: usize,
        /// For the input and for the output: the strides of the axes before, of theirs, and of those after.
        pub strides: [[usize; 3]; 2],
    }
}

/// The place in [`Lines::strides`] of the input, and of the output.
pub const INPUT: usize = 0;
pub const OUTPUT: usize = 1;

impl Lines {
    /// The offset of an element of `line`, on one `side`.
    #[inline]
    pub fn offset(&self, side: usize, line: u32, position: usize) -> usize {
        let ((outer, inner), [before, along, after]) =
            (self.inner.divide(line), self.strides[side]);
        let start = (outer as usize)
            .wrapping_mul(before)
            .wrapping_add((inner as usize).wrapping_mul(after));
        start.wrapping_add(position.wrapping_mul(along))
    }
}
