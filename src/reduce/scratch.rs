//! Shared memory for the third stage.

use super::problem::{Outputs, Plans, ReduceProblem};
use crate::arch::memory::Pointer;
use crate::distribution::Of;
use crate::element::Value;
use crate::meta::Counted;
use crate::tile::hazard::{ANY, Hazards, NONE};
use core::marker::PhantomData;

/// A scratch has two halves if one reduction's partials take no more than this.
const MAX_DOUBLED_BYTES: usize = 2048;

/// Where the warps of the problem `P` exchange accumulators of type `A`. A kernel gets one by
/// declaring it as a parameter.
///
/// It belongs to an accumulator type, not to an operator, so a max and a sum can share one. Reusing
/// it needs no care. If a reduction's partials take up to 2 KB, it has two halves that take turns, and
/// each reduction has one barrier. A larger one gets a second barrier when it is used again.
pub struct Scratch<P: ReduceProblem, A = <P as ReduceProblem>::Compute> {
    base: Pointer<A>,
    /// In bytes.
    next_half: u32,
    hazards: Hazards,
    problem: PhantomData<P>,
}

impl<P: ReduceProblem, A: Value> Scratch<P, A> {
    /// The accumulators that one reduction stages, on the target that needs most.
    pub(super) const SLOTS: usize = match P::ERROR {
        Some(_) => 0,
        None => {
            let [narrow, wide] = Plans::<Outputs<P>>::BOTH;
            let results = Of::<Outputs<P>>::COUNT;
            let [narrow, wide] = [narrow.slots(results), wide.slots(results)];
            if narrow > wide { narrow } else { wide }
        }
    };
    const HALF: usize = (Self::SLOTS * A::BYTES).next_multiple_of(16);
    const DOUBLED: bool = Self::HALF <= MAX_DOUBLED_BYTES;

    /// The shared memory that it takes: none when no result spans two warps.
    pub const BYTES: usize = if Self::DOUBLED { 2 * Self::HALF } else { Self::HALF };

    /// # Safety
    /// `BYTES` of shared memory at `base`, a multiple of 16, belong to it alone.
    #[inline]
    pub(crate) unsafe fn new(base: Pointer<A>, hazards: Hazards) -> Self {
        Scratch { base, next_half: 0, hazards, problem: PhantomData }
    }

    /// Slots that no thread is still reading.
    #[inline]
    pub(super) fn claim(&mut self) -> Pointer<A> {
        if const { !Self::DOUBLED } {
            self.hazards.prepare(NONE, ANY);
            return self.base;
        }
        // The last readers of this half all passed the barrier of the reduction in between.
        let half = self.next_half;
        self.next_half ^= Self::HALF as u32;
        Pointer::new(self.base.space, self.base.address.wrapping_add(half as usize))
    }

    /// Notes that threads are reading the claimed slots.
    #[inline]
    pub(super) fn release(&self) {
        if const { !Self::DOUBLED } {
            self.hazards.record(ANY, NONE);
        }
    }
}

/// A [`Scratch`] that fits. It is a trait so that a mistake gets this message.
#[diagnostic::on_unimplemented(
    message = "this scratch belongs to another problem or accumulator",
    label = "the wrong scratch",
    note = "declare a parameter of type `Scratch<Problem, {A}>` for the problem being reduced"
)]
pub trait ScratchFor<P: ReduceProblem, A> {
    fn scratch(&mut self) -> &mut Scratch<P, A>;
}

#[diagnostic::do_not_recommend]
impl<P: ReduceProblem, A> ScratchFor<P, A> for Scratch<P, A> {
    #[inline]
    fn scratch(&mut self) -> &mut Self {
        self
    }
}
