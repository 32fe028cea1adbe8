//! Shared memory for the third stage.

use super::holds::{Holds, UpTo};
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
/// It belongs to an accumulator type, not to an operator, so a max and a sum can share one; with
/// [`UpTo`] it serves several types.
///
/// Reusing it needs no care. If a reduction's partials take up to 2 KB, it has two halves that take turns, and
/// each reduction has one barrier. A larger one gets a second barrier when it is used again.
#[repr(transparent)]
pub struct Scratch<P: ReduceProblem, A = <P as ReduceProblem>::Compute> {
    turns: Turns,
    types: PhantomData<(P, A)>,
}

impl<P: ReduceProblem, A> Scratch<P, A> {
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

    /// # Safety
    /// `turns` has `BYTES` of shared memory to itself.
    #[inline]
    pub(crate) unsafe fn new(turns: Turns) -> Self {
        Scratch { turns, types: PhantomData }
    }

    /// Slots that no thread is still reading.
    #[inline]
    pub(super) fn claim<Acc: Value>(&mut self) -> Pointer<Acc>
    where
        A: Holds<Acc>,
    {
        self.turns.claim(const { Room::new(Self::SLOTS * A::SLOT_BYTES) })
    }

    /// Notes that threads are reading the claimed slots.
    #[inline]
    pub(super) fn release<Acc>(&self)
    where
        A: Holds<Acc>,
    {
        self.turns.release(const { Room::new(Self::SLOTS * A::SLOT_BYTES) });
    }
}

impl<P: ReduceProblem, A: Value> Scratch<P, A> {
    /// The shared memory that it takes: none when no result spans two warps.
    pub const BYTES: usize = Room::new(Self::SLOTS * A::BYTES).bytes();
}

impl<P: ReduceProblem, Largest: Value> Scratch<P, UpTo<Largest>> {
    /// The shared memory that it takes, which is that of a scratch for `Largest`.
    pub const BYTES: usize = Scratch::<P, Largest>::BYTES;

    /// The same scratch, for a problem of the same shape and direction but other element types.
    #[inline]
    pub fn for_problem<Q>(&mut self) -> &mut Scratch<Q, UpTo<Largest>>
    where
        Q: ReduceProblem<Shape = P::Shape, Axis = P::Axis>,
    {
        const { crate::meta::refuse(Q::ERROR) };
        // SAFETY: both types are just `Turns`, and one shape and direction give them one room.
        unsafe { &mut *core::ptr::from_mut(self).cast() }
    }
}

/// A [`Scratch`] that fits. It is a trait so that a mistake gets this message.
#[diagnostic::on_unimplemented(
    message = "this scratch belongs to another problem or accumulator",
    label = "the wrong scratch",
    note = "declare a parameter of type `Scratch<Problem, {A}>` for the problem being reduced"
)]
pub trait ScratchFor<P: ReduceProblem, A> {
    type Declared: Holds<A>;

    fn scratch(&mut self) -> &mut Scratch<P, Self::Declared>;
}

#[diagnostic::do_not_recommend]
impl<P: ReduceProblem, A, Declared: Holds<A>> ScratchFor<P, A> for Scratch<P, Declared> {
    type Declared = Declared;

    #[inline]
    fn scratch(&mut self) -> &mut Self {
        self
    }
}
