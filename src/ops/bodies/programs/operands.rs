//! The arguments that the kernels of all programs take. Those that a program does not use cost it nothing.

use super::super::group::Divisor;
use super::super::normalize::Input;
use super::ROUNDS;
use crate::arch::memory::Pointer;
use crate::element::{Float, Value};
use crate::tile::{View, ViewMut};

crate::value! {
    /// The numbers of a call.
    pub struct Settings<C> {
        /// The length of the whole row, and one over that.
        pub count: [f64; 2],
        /// The second of those, rounded.
        pub share: C,
        pub epsilon: C,
        pub smoothing: C,
        /// Of the gradient of cross-entropy.
        pub scale: C,
        pub ignored: i64,
        /// The column of the whole row at which this shard starts, and the one after the row's last.
        pub columns: [i64; 2],
    }
}

crate::value! {
    /// How a launch covers its rows.
    pub struct ProgramPlan<C> {
        pub settings: Settings<C>,
        /// The first row, and the one after the last.
        pub rows: [u32; 2],
        /// The elements of a row here.
        pub len: usize,
        /// The logarithms of the lanes in a group, and of the groups in a block that share a row. Several do
        /// only if each is a unit.
        pub levels: u32,
        pub units: u32,
        /// The logarithm of the threads in those groups, and one less than their number.
        pub team: [u32; 2],
        /// The blocks that share a row. In `walked` they are threads, and this is the number of rows.
        pub parts: Divisor,
        /// The elements of a part that is read again.
        pub part_len: u32,
        /// Whether a row's vectors are cut at multiples of 16 bytes, and not from its start.
        pub has_heads: bool,
        /// Whether it has no vectors at all, being short and ragged.
        pub is_all_edge: bool,
        /// Whether the vectors of the matrices lie on multiples of 16 bytes, and those of the weight and bias.
        pub aligned: [bool; 2],
        /// The rounds that earlier launches have done, and the partials that each has left for a row.
        pub known: u32,
        pub sources: u32,
        /// Whether the next round ends the launch.
        pub stops: bool,
        /// The parts that a relay joins, and the partials that it has room for.
        pub relay: [u32; 2],
        /// The sets of rows that have their own sums down the columns.
        pub strips: u32,
        /// For `walked`: the rows that lie along the inner axis, and the strides of the outer axis, of a
        /// row, and of the inner axis.
        pub inner: Divisor,
        pub strides: [usize; 3],
    }
}

/// A kernel's arguments. What a call does not have is empty.
pub struct Operands<T: Float, Out> {
    /// Each row of these is contiguous. An output may be the very same elements as an input.
    pub inputs: [Input<T>; 2],
    pub outputs: [ViewMut<T>; 2],
    /// The weight and the bias.
    pub affine: [View<T>; 2],
    /// These have a number for each row, or one for all.
    pub given: [View<T::Compute>; 2],
    /// These have one for each row.
    pub labels: View<i64>,
    pub results: [ViewMut<Out>; 2],
    /// The partials of each round that is known, source by source; and those of the round that stops.
    pub gathered: [View<u32>; ROUNDS],
    pub partials: ViewMut<u32>,
    /// The boxes of mail or the counters of a relay; and the relay's partials or the sums of the strips.
    pub counters: ViewMut<u64>,
    pub scratch: ViewMut<u32>,
    pub plan: ProgramPlan<T::Compute>,
}

/// The same address, for another type.
#[inline]
pub fn retyped<A: Value, B: Value>(pointer: Pointer<A>) -> Pointer<B> {
    Pointer::new(pointer.space, pointer.address)
}

impl<T: Float, Out: Value> Operands<T, Out> {
    #[inline]
    pub(super) fn input(&self, which: usize, row: u32) -> Pointer<T> {
        let (first, frame) = self.inputs[which].parts();
        first.add(row as usize * frame.strides[0])
    }

    #[inline]
    pub(super) fn output(&self, which: usize, row: u32) -> Pointer<T> {
        let (first, frame) = self.outputs[which].parts();
        first.add(row as usize * frame.strides[0])
    }

    /// The place in this shard of a `column` of the whole row, if it is here.
    #[inline]
    pub(super) fn local(&self, column: i64) -> Option<usize> {
        let place = column.wrapping_sub(self.plan.settings.columns[0]) as usize;
        (place < self.plan.len).then_some(place)
    }

    /// # Safety
    /// `row` is one of the call's, and it was given that vector.
    #[inline]
    pub(super) unsafe fn given(&self, which: usize, row: u32) -> T::Compute {
        let (first, frame) = self.given[which].parts();
        // SAFETY: the caller's promise. One number for all has the stride 0.
        unsafe { first.add(row as usize * frame.strides[1]).read() }
    }

    /// Writes a result, if the call wants it.
    ///
    /// # Safety
    /// `row` is one of the call's.
    #[inline]
    pub(super) unsafe fn report(&self, which: usize, row: u32, result: Out) {
        if self.results[which].cols() > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.results[which].parts().0.add(row as usize).write(result) };
        }
    }
}
