//! Shared memory for the third stage.

use super::problem::{Outputs, Plans, ReduceProblem};
use crate::arch::memory::Pointer;
use crate::distribution::Of;
use crate::element::Value;
use crate::meta::Counted;
use crate::tile::turns::{Room, Turns};
use core::marker::PhantomData;

/// Where the warps of the problem `P` exchange accumulators of type `A`. A kernel gets one by
/// declaring it as a parameter.
///
/// It belongs to an accumulator type, not to an operator, so a max and a sum can share one. Reusing
/// it needs no care. If a reduction's partials take up to 2 KB, it has two halves that take turns, and
/// each reduction has one barrier. A larger one gets a second barrier when it is used again.
pub struct Scratch<P: ReduceProblem, A = <P as ReduceProblem>::Compute> {
    turns: Turns,
    types: PhantomData<(P, A)>,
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
    const ROOM: Room = Room::new(Self::SLOTS * A::BYTES);

    /// The shared memory that it takes: none when no result spans two warps.
    pub const BYTES: usize = Self::ROOM.bytes();

    /// # Safety
    /// `turns` has `BYTES` of shared memory to itself.
    #[inline]
    pub(crate) unsafe fn new(turns: Turns) -> Self {
        Scratch { turns, types: PhantomData }
    }

    /// Slots that no thread is still reading.
    #[inline]
    pub(super) fn claim(&mut self) -> Pointer<A> {
        self.turns.claim(Self::ROOM)
    }

    /// Notes that threads are reading the claimed slots.
    #[inline]
    pub(super) fn release(&self) {
        self.turns.release(Self::ROOM);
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
