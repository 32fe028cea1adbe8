//! Where each element of a view or a batch lies, for the reports that name one.

use crate::tile::{Frame, MAX_BATCH_AXES};
use std::cmp::Reverse;
use std::ops::Range;

/// The axes of the largest batch.
pub(crate) const AXES: usize = MAX_BATCH_AXES + 2;

/// A shape in elements, whose last two axes are the rows and the columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axes {
    /// How many the kernel sees. Those before them have one element.
    pub rank: usize,
    pub extents: [usize; AXES],
    /// A negative one is in two's complement.
    pub strides: [usize; AXES],
}

impl Axes {
    pub fn of(Frame { extents: [rows, cols], strides: [down, across] }: Frame) -> Axes {
        Axes { rank: 2, extents: [1, 1, rows, cols], strides: [0, 0, down, across] }
    }

    pub fn frame(&self) -> Frame {
        let ([.., rows, cols], [.., down, across]) = (self.extents, self.strides);
        Frame { extents: [rows, cols], strides: [down, across] }
    }

    pub fn shape(&self) -> &[usize] {
        &self.extents[AXES - self.rank..]
    }

    fn is_flipped(&self, axis: usize) -> bool {
        self.strides[axis].cast_signed() < 0
    }

    fn distance(&self, axis: usize) -> usize {
        self.strides[axis].cast_signed().unsigned_abs()
    }

    /// How far the element whose indices are all zero lies past the lowest one.
    pub fn origin(&self) -> usize {
        if self.extents.contains(&0) {
            return 0;
        }
        let flipped = (0..AXES).filter(|&axis| self.is_flipped(axis));
        flipped.map(|axis| (self.extents[axis] - 1) * self.distance(axis)).sum()
    }

    /// The indices of an element `offset` past the lowest one. A single row has only a column.
    pub fn place(&self, mut offset: usize) -> Option<Vec<usize>> {
        let (mut order, mut place): ([usize; AXES], _) = (std::array::from_fn(|n| n), [0; AXES]);
        order.sort_by_key(|&axis| Reverse(self.distance(axis)));
        for axis in order {
            let last = self.extents[axis].checked_sub(1)?;
            let steps = offset.checked_div(self.distance(axis)).unwrap_or(0).min(last);
            offset -= steps * self.distance(axis);
            place[axis] = if self.is_flipped(axis) { last - steps } else { steps };
        }
        let rank = if matches!(self.shape(), [1, _]) { 1 } else { self.rank };
        (offset == 0).then(|| place[AXES - rank..].to_vec())
    }

    /// The offsets of all elements from the lowest one, as runs of neighbours.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let mut axes: [_; AXES] = std::array::from_fn(|n| (self.distance(n), self.extents[n]));
        axes.sort_unstable();
        let mut len = 1;
        for (distance, extent) in &mut axes {
            if *distance <= len && *extent > 0 {
                len += *distance * (std::mem::replace(extent, 1) - 1);
            }
        }
        (0..axes.iter().map(|(_, extent)| extent).product()).map(move |mut number: usize| {
            let mut start = 0;
            for (distance, extent) in axes {
                start += number % extent * distance;
                number /= extent;
            }
            start..start + len
        })
    }
}
