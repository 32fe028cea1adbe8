//! Gives each thread of a block [`EACH`] neighbouring elements, and takes as many back.
//!
//! Neighbouring lanes have to touch neighbouring addresses in global memory. So the elements pass
//! through shared memory, where each thread has a row.

use super::lines::Lines;
use super::vector::{self, width};
use crate::arch::memory::{Pointer, unpack};
use crate::arch::{self, back_end};
use crate::element::Element;
use crate::meta::{Extents, S, unroll};
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// The block size of a scan.
pub const SCAN_THREADS: usize = 256;

/// The elements of a thread.
pub const EACH: usize = 16;

/// The bytes of a thread's row. An odd number of vectors keeps the lanes on different banks.
const fn pitch<E: Element>() -> u32 {
    (16 * (E::BYTES | 1)) as u32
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
    /// From a slot to its line and its position there, which may be past the end.
    pub place: F,
}

impl<F: Fn(u32) -> (u32, usize)> Stage<'_, F> {
    #[inline]
    fn slot<E: Element>(&self, row: u32, place: u32) -> Pointer<E> {
        Pointer::<E>::new(self.memory.space, self.memory.address)
            .add_bytes(row * pitch::<E>() + place * E::BYTES as u32)
    }

    /// Calls `body` for each of this thread's `Count` accesses of `run` elements, with its number, its
    /// place in shared memory, and that in the tensor if it has one.
    #[inline]
    fn each_access<E: Element, Count: Extents>(
        &self,
        tensor: Pointer<E>,
        run: usize,
        mut body: impl FnMut(usize, Pointer<E>, Option<Pointer<E>>),
    ) {
        let (own, step) = (back_end::thread_id() * run as u32, (SCAN_THREADS * run) as u32);
        let first = self.slot::<E>(own / EACH as u32, own % EACH as u32);
        unroll::<Count>(|number| {
            let (line, position) = (self.place)(own + number as u32 * step);
            let offset = match run {
                1 => self.lines.offset(self.side, line, position),
                _ => (line as usize)
                    .wrapping_mul(self.lines.strides[self.side][0])
                    .wrapping_add(position),
            };
            let exists = (line < self.lines.count) & (position < self.lines.len);
            let staged = first.add_bytes(number as u32 * step / EACH as u32 * pitch::<E>());
            body(number, staged, exists.then_some(tensor.add(offset)));
        });
    }

    /// # Safety
    /// The lines are those of `x`, no thread is still using the memory, and the whole block calls this.
    #[inline]
    pub unsafe fn load<E: Element>(&self, x: Pointer<E>) -> [E; EACH] {
        let (mut vectors, mut own) = ([Chunk::default(); EACH / 2], [E::ZEROED; EACH]);
        // SAFETY: the caller's promise. All loads come before the first use of one.
        unsafe {
            if self.aligned {
                self.each_access::<E, Vectors<E>>(x, width::<E>(), |at, _, from| {
                    vectors[at] = from.map_or(Chunk::default(), |from| vector::read(from, true));
                });
                self.each_access::<E, Vectors<E>>(x, width::<E>(), |at, to, _| {
                    vector::write(to, true, vectors[at])
                });
            } else {
                self.each_access::<E, S<EACH>>(x, 1, |at, _, from| {
                    own[at] = from.map_or(E::ZEROED, |from| from.read())
                });
                self.each_access::<E, S<EACH>>(x, 1, |at, to, _| to.write(own[at]));
            }
            arch::synchronize();
            let row = self.slot::<E>(back_end::thread_id(), 0);
            unroll::<Vectors<E>>(|at| vectors[at] = vector::read(row.add(at * width::<E>()), true));
        }
        unroll::<S<EACH>>(|at| own[at] = unpack(vectors[at / width::<E>()], at % width::<E>()));
        own
    }

    /// # Safety
    /// As for [`load`](Self::load), and `y` is writable.
    #[inline]
    pub unsafe fn store<E: Element>(&self, y: Pointer<E>, own: [E; EACH]) {
        let row = self.slot::<E>(back_end::thread_id(), 0);
        // SAFETY: the caller's promise.
        unsafe {
            unroll::<Vectors<E>>(|at| {
                let first = at * width::<E>();
                vector::write(row.add(first), true, vector::gather(|place| own[first + place]));
            });
            arch::synchronize();
            if self.aligned {
                self.each_access::<E, Vectors<E>>(y, width::<E>(), |_, from, to| {
                    if let Some(to) = to {
                        vector::write(to, true, vector::read(from, true));
                    }
                });
            } else {
                self.each_access::<E, S<EACH>>(y, 1, |_, from, to| {
                    if let Some(to) = to {
                        to.write(from.read());
                    }
                });
            }
        }
    }
}
