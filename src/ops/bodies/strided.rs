//! Rows that are not contiguous, in the order of those that are.

use super::Acc;
use super::fold::Columns;
use super::group::{Divisor, Group};
use super::odometer::Odometer;
use super::vector::{self, Places, halve, width};
use crate::arch::back_end;
use crate::arch::memory::{Pointer, unpack};
use crate::element::Element;
use crate::meta::{S, unroll};
use crate::op::ReduceOp;
use crate::ops::Reduction;
use crate::targets::instruction::Chunk;

crate::value! {
    /// A row in pieces: the same stretch of each of several planes, each padded to whole vectors.
    pub struct Planes {
        /// The rows in each place of the outer kept axis.
        pub rows: Divisor,
        /// The strides of the outer and the inner kept axis.
        pub row_strides: [usize; 2],
        /// The elements of a piece.
        pub len: usize,
        /// The stride from plane to plane, and within a piece.
        pub strides: [usize; 2],
        /// The vectors of a piece.
        pub vectors: usize,
        /// The planes and the vectors from one of a lane's vectors to its next.
        pub step: [u32; 2],
        /// Whether each vector is whole, contiguous and on a multiple of 16 bytes.
        pub aligned: bool,
    }
}

impl Planes {
    /// The vectors that a lane has in flight.
    const BATCH: usize = 4;

    /// The accumulator of the `len` elements, with padding, from `first` on.
    ///
    /// # Safety
    /// The row at `row` is in a buffer of the running kernel, and has those elements.
    #[inline]
    pub(super) unsafe fn reduce<T: Element, R: Reduction<T>>(
        &self,
        group: Group,
        row: Pointer<T>,
        first: usize,
        len: u32,
        pivot: T,
    ) -> Acc<T, R> {
        let (op, mut columns) = (R::Op::default(), Columns::<T, R>::new(0, pivot));
        let first = first / width::<T>() + group.rank() as usize;
        let mut next = Odometer::new(first, self.vectors, self.step);
        let mut left = len.div_ceil(width::<T>() as u32) as i32 - group.rank() as i32;
        // Each call gives a vector's address, its place in its piece and that in the row.
        let mut take = || {
            let [plane, col] = next.advance();
            let col = col * width::<T>();
            let offset = plane.wrapping_mul(self.strides[0]).wrapping_add(col * self.strides[1]);
            (row.add(offset), col, plane * self.len + col)
        };
        while self.aligned && left > (Self::BATCH as i32 - 1) * group.lanes() as i32 {
            back_end::keep_rolled();
            let mut batch = [(Chunk::default(), 0); Self::BATCH];
            unroll::<S<{ Self::BATCH }>>(|slot| {
                let (from, _, position) = take();
                // SAFETY: the caller's promise.
                batch[slot] = (unsafe { vector::read(from, true) }, position);
            });
            unroll::<S<{ Self::BATCH }>>(|slot| {
                let (vector, position) = batch[slot];
                unroll::<Places<T>>(|place| {
                    columns.add(place, unpack(vector, place), position + place, false);
                });
            });
            left -= Self::BATCH as i32 * group.lanes() as i32;
        }
        while left > 0 {
            back_end::keep_rolled();
            let (from, col, position) = take();
            let count = (self.len - col).min(width::<T>()) as u32;
            let has = |place: usize| place == 0 || (place as u32) < count;
            // SAFETY: the caller's promise.
            let vector = unsafe {
                if self.aligned {
                    vector::read(from, true)
                } else {
                    vector::gather(|place| {
                        from.add((place as u32).min(count - 1) as usize * self.strides[1]).read()
                    })
                }
            };
            unroll::<Places<T>>(|place| {
                if has(place) {
                    columns.add(place, unpack(vector, place), position + place, false);
                }
            });
            left -= group.lanes() as i32;
        }
        op.across(halve::<T, _>(columns.accs, |left, right| op.combine(left, right)), group)
    }
}
