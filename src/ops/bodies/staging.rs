//! Gives each thread of a block [`EACH`] neighbouring elements, and takes as many back.
//!
//! Neighbouring lanes have to touch neighbouring addresses in global memory. So the elements pass
//! through shared memory, where each thread has a row.

use super::lines::Lines;
use super::vector::{self, Places, width};
use crate::arch::memory::{Pointer, pack, unpack};
use crate::arch::{self, back_end};
use crate::element::Element;
use crate::meta::{Extents, S, unroll};
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// The block size of a scan.
pub const SCAN_THREADS: usize = 128;

/// The elements of a thread.
pub const EACH: usize = 32;

/// The elements of a block.
pub const TILE: usize = SCAN_THREADS * EACH;

/// The bytes of a thread's row. An odd number of vectors keeps the lanes on different banks.
const fn pitch<E: Element>() -> u32 {
    (EACH * E::BYTES + 16) as u32
}

/// The words for the rows of an `A`, or of a `B`.
pub struct Staging<A, B>(PhantomData<(A, B)>);

impl<A: Element, B: Element> Extents for Staging<A, B> {
    const DIMS: &'static [usize] = &[SCAN_THREADS
        * (if pitch::<A>() > pitch::<B>() { pitch::<A>() } else { pitch::<B>() }) as usize
        / 4];
}

/// The vectors of a thread.
struct Vectors<E>(PhantomData<E>);

impl<E: Element> Extents for Vectors<E> {
    const DIMS: &'static [usize] = &[EACH / width::<E>()];
}

/// One side of a block's elements. They lie in *slots*, of which thread 0 has the first [`EACH`].
pub(super) struct Stage<'a, F> {
    pub memory: Pointer<u32>,
    pub lines: &'a Lines,
    pub side: usize,
    /// Whether the lines are along the last axis, and whole vectors on multiples of 16 bytes.
    pub aligned: bool,
    /// Whether, besides, every slot has an element, and each follows the last in memory.
    pub is_whole: bool,
    /// From a slot to its line and its position there, which may be past the end.
    pub place: F,
}

impl<F: Fn(u32) -> (u32, usize)> Stage<'_, F> {
    #[inline]
    fn slot<E: Element>(&self, row: u32, place: u32) -> Pointer<E> {
        Pointer::<E>::new(self.memory.space, self.memory.address)
            .add_bytes(row * pitch::<E>() + place * E::BYTES as u32)
    }

    /// The place of a slot in the tensor, and whether an element is there.
    #[inline]
    fn in_tensor<E: Element>(&self, tensor: Pointer<E>, slot: u32) -> (Pointer<E>, bool) {
        let (line, position) = (self.place)(slot);
        let exists = (line < self.lines.count) & (position < self.lines.len);
        (tensor.add(self.lines.offset(self.side, line, position)), exists)
    }

    /// Calls `body` for each of this thread's vectors, with its number, its place in shared memory, and
    /// that in the tensor if it has one.
    #[inline]
    fn each_vector<E: Element>(
        &self,
        tensor: Pointer<E>,
        is_whole: bool,
        mut body: impl FnMut(usize, Pointer<E>, Option<Pointer<E>>),
    ) {
        let (own, step) =
            (back_end::thread_id() * width::<E>() as u32, SCAN_THREADS * width::<E>());
        let first = self.slot::<E>(own / EACH as u32, own % EACH as u32);
        let at = |(line, position): (u32, usize)| {
            let start = (line as usize).wrapping_mul(self.lines.strides[self.side][0]);
            tensor.add(start.wrapping_add(position))
        };
        unroll::<Vectors<E>>(|number| {
            let place = if is_whole {
                Some(at((self.place)(own)).add(number * step))
            } else {
                let (line, position) = (self.place)(own + (number * step) as u32);
                ((line < self.lines.count) & (position < self.lines.len))
                    .then(|| at((line, position)))
            };
            body(number, first.add_bytes((number * step / EACH) as u32 * pitch::<E>()), place);
        });
    }

    /// The same for single elements. The threads start a few slots
    /// early, so that each warp's access starts on a sector.
    #[inline]
    fn each_element<E: Element>(
        &self,
        tensor: Pointer<E>,
        mut body: impl FnMut(usize, Pointer<E>, Option<Pointer<E>>),
    ) {
        let early = (self.in_tensor(tensor, 0).0.address.addr() % 32 / E::BYTES) as u32;
        let own = back_end::thread_id().wrapping_sub(early) % TILE as u32;
        // A thread that starts before the first slot takes one of the last instead.
        let second = (own + SCAN_THREADS as u32) % TILE as u32;
        unroll::<S<EACH>>(|number| {
            let (from, steps) = if number == 0 { (own, 0) } else { (second, number as u32 - 1) };
            let (place, exists) = self.in_tensor(tensor, from + steps * SCAN_THREADS as u32);
            let staged = self.slot::<E>(from / EACH as u32, from % EACH as u32);
            let rows = steps * (SCAN_THREADS / EACH) as u32;
            body(number, staged.add_bytes(rows * pitch::<E>()), exists.then_some(place));
        });
    }

    /// Gives this thread's elements by their number.
    ///
    /// # Safety
    /// The lines are those of `x`, no thread is still using the memory, and the whole block calls this.
    #[inline]
    pub unsafe fn load<E: Element>(&self, x: Pointer<E>) -> impl Fn(usize) -> E + use<E, F> {
        let (mut vectors, mut own) = ([Chunk::default(); EACH / 2], [E::ZEROED; EACH]);
        // SAFETY: the caller's promise. All loads come before the first use of one.
        unsafe {
            let mut load_vectors = |is_whole: bool| {
                self.each_vector(x, is_whole, |at, _, from| {
                    vectors[at] = from.map_or(Chunk::default(), |from| vector::read(from, true));
                });
                self.each_vector(x, is_whole, |at, to, _| vector::write(to, true, vectors[at]));
            };
            if self.is_whole {
                load_vectors(true);
            } else if self.aligned {
                load_vectors(false);
            } else {
                self.each_element(x, |at, _, from| {
                    own[at] = from.map_or(E::ZEROED, |from| from.read())
                });
                self.each_element(x, |at, to, _| to.write(own[at]));
            }
            arch::synchronize();
            let row = self.slot::<E>(back_end::thread_id(), 0);
            unroll::<Vectors<E>>(|at| vectors[at] = vector::read(row.add(at * width::<E>()), true));
        }
        move |at| unpack(vectors[at / width::<E>()], at % width::<E>())
    }

    /// Takes this thread's elements from `pair`, which gives that of a number and the next, in order.
    ///
    /// # Safety
    /// As for [`load`](Self::load), and `y` is writable.
    #[inline]
    pub unsafe fn store<E: Element>(&self, y: Pointer<E>, mut pair: impl FnMut(usize) -> [E; 2]) {
        let row = self.slot::<E>(back_end::thread_id(), 0);
        // SAFETY: the caller's promise.
        unsafe {
            unroll::<Vectors<E>>(|at| {
                let (first, mut vector) = (at * width::<E>(), Chunk::default());
                unroll::<Places<E, 2>>(|at| {
                    let [low, high] = pair(first + 2 * at);
                    pack(&mut vector, 2 * at, low);
                    pack(&mut vector, 2 * at + 1, high);
                });
                vector::write(row.add(first), true, vector);
            });
            arch::synchronize();
            let store_vectors = |is_whole: bool| {
                self.each_vector(y, is_whole, |_, from, to| {
                    to.inspect(|&to| vector::write(to, true, vector::read(from, true)));
                });
            };
            if self.is_whole {
                store_vectors(true);
            } else if self.aligned {
                store_vectors(false);
            } else {
                self.each_element(y, |_, from, to| _ = to.inspect(|to| to.write(from.read())));
            }
        }
    }
}
