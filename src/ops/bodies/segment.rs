//! How a group of lanes reads one contiguous segment of a row.

use super::group::{Group, UNIT};
use super::vector::{self, Cut, Edge, Places};
use crate::arch::back_end;
use crate::arch::memory::{Pointer, unpack};
use crate::element::Value;
use crate::meta::{Counted, Extents, S, unroll};
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;
use core::mem::MaybeUninit;

/// The vectors that a lane has in flight.
pub const BATCH: usize = 8;

/// As a constant it is one copy. Repeated at run time, its element can be left behind on the stack.
const ZEROS: [Chunk; BATCH] = [Chunk([0; 4]); BATCH];
const MORE_ZEROS: [Chunk; 2 * BATCH] = [Chunk([0; 4]); 2 * BATCH];

/// The vectors that a lane takes at a time, of a row that is too short for a whole unit.
pub const fn few<T: Value>() -> usize {
    if T::BYTES < 4 { 2 } else { 4 }
}

/// [`few`] as a type.
pub struct Few<T>(PhantomData<T>);

impl<T: Value> Extents for Few<T> {
    const DIMS: &'static [usize] = &[few::<T>()];
}

/// [`BATCH`] as a type.
pub type Many = S<BATCH>;

/// A lane's vectors of a long row's shortest segments.
pub const fn least<T: Value>() -> usize {
    if T::BYTES < 4 { BATCH } else { 2 * BATCH }
}

/// [`least`] as a type.
pub struct Least<T>(PhantomData<T>);

impl<T: Value> Extents for Least<T> {
    const DIMS: &'static [usize] = &[least::<T>()];
}

/// What a lane does with its elements, in the order of their places.
pub trait Sink<T> {
    /// A whole vector that starts at `first`. If it is `fresh`, nothing came before.
    fn vector(&mut self, vector: Chunk, first: u32, fresh: bool);

    /// The element at `at`, which has `place` in its vector.
    fn element(&mut self, value: T, place: usize, at: u32);
}

/// A segment that is ready to be read, once.
pub trait Segment<T> {
    fn cut(&self) -> Cut<T>;

    /// Of its first element, in the row.
    fn position(&self) -> usize;

    /// Gives `sink` this lane's elements.
    fn pour(self, sink: &mut impl Sink<T>);
}

/// # Safety
/// The segment at `start` is in a buffer of the running kernel.
#[inline]
unsafe fn pour_edge<T: Value>(start: Pointer<T>, edge: Edge, sink: &mut impl Sink<T>) {
    // SAFETY: the caller's promise.
    let values = unsafe { edge.read(start) };
    unroll::<Places<T>>(|place| {
        if edge.has(place) {
            sink.element(values[place], place, (edge.first + place as i32) as u32);
        }
    });
}

/// A segment of any length, of which a lane reads `N` vectors at a time.
pub struct Masked<T, N> {
    start: Pointer<T>,
    cut: Cut<T>,
    position: usize,
    batch: PhantomData<N>,
}

impl<T: Value, N: Extents> Masked<T, N> {
    /// # Safety
    /// `len` elements at `start` are in a buffer of the running kernel. Unless they are `ragged`, they
    /// start and end on multiples of 16 bytes.
    #[inline]
    pub(super) unsafe fn new(
        group: Group,
        start: Pointer<T>,
        len: u32,
        ragged: bool,
        position: usize,
    ) -> Self {
        Masked { start, cut: Cut::new(group, start, len, ragged), position, batch: PhantomData }
    }
}

impl<T: Value, N: Extents> Segment<T> for Masked<T, N> {
    #[inline]
    fn cut(&self) -> Cut<T> {
        self.cut
    }

    #[inline]
    fn position(&self) -> usize {
        self.position
    }

    #[inline]
    fn pour(self, sink: &mut impl Sink<T>) {
        let (cut, lanes) = (self.cut, self.cut.group.lanes() as i32);
        let (mut first, mut left) = (cut.first(), cut.vectors() as i32);
        // SAFETY: edges and whole vectors are inside the segment.
        unsafe {
            if cut.head > 0 {
                pour_edge(self.start, cut.head_edge(), sink);
            }
            while left > 0 {
                back_end::keep_rolled();
                let has = |slot: usize| slot as i32 * lanes < left - cut.group.rank() as i32;
                let (mut vectors, from) = (MORE_ZEROS, self.start.add(first as usize));
                unroll::<N>(|slot| {
                    if has(slot) {
                        let from = from.add(slot * cut.step() as usize);
                        vectors[slot] = vector::read(from, cut.is_aligned());
                    }
                });
                unroll::<N>(|slot| {
                    if has(slot) {
                        sink.vector(vectors[slot], first + slot as u32 * cut.step(), false);
                    }
                });
                first += N::COUNT as u32 * cut.step();
                left -= N::COUNT as i32 * lanes;
            }
            if cut.has_tail() {
                pour_edge(self.start, cut.tail_edge(), sink);
            }
        }
    }
}

/// A unit's segment of exactly [`least`] vectors a lane, which are all in flight at once.
pub struct Whole<T> {
    start: Pointer<T>,
    position: usize,
}

impl<T: Value> Whole<T> {
    /// Its elements.
    pub const LEN: u32 = (least::<T>() * vector::width::<T>()) as u32 * UNIT;

    /// # Safety
    /// It is in a buffer of the running kernel, and `start` is a multiple of 16 bytes.
    #[inline]
    pub(super) unsafe fn new(start: Pointer<T>, position: usize) -> Self {
        Whole { start, position }
    }
}

impl<T: Value> Segment<T> for Whole<T> {
    #[inline]
    fn cut(&self) -> Cut<T> {
        Cut::new(Group::UNIT, self.start, Self::LEN, false)
    }

    #[inline]
    fn position(&self) -> usize {
        self.position
    }

    #[inline]
    fn pour(self, sink: &mut impl Sink<T>) {
        let (cut, mut vectors) = (self.cut(), MORE_ZEROS);
        let from = self.start.add(cut.first() as usize);
        unroll::<Least<T>>(|slot| {
            // SAFETY: the promise to `new`.
            vectors[slot] = unsafe { vector::read(from.add(slot * cut.step() as usize), true) };
        });
        unroll::<Least<T>>(|slot| {
            sink.vector(vectors[slot], cut.first() + slot as u32 * cut.step(), slot == 0);
        });
    }
}

/// Segments of whole batches of `N` vectors a lane, one stride apart. It asks nothing for each vector,
/// and its loops are the same in all threads. A segment's first batch is in flight while the lanes
/// combine the results of the one before.
pub struct Stream<T, N> {
    cut: Cut<T>,
    /// Of this lane's first vector in the current batch.
    address: Pointer<T>,
    ahead: MaybeUninit<[Chunk; BATCH]>,
    /// In a segment.
    batches: u32,
    /// The elements from the end of a segment to the start of the next.
    gap: usize,
    batch: PhantomData<N>,
}

impl<T: Value, N: Extents> Stream<T, N> {
    /// Starts on the segment at `start`, which was `cut`.
    ///
    /// # Safety
    /// That and each later segment that is asked for is in a buffer of the running kernel, and the
    /// `stride` is a multiple of 16 bytes. If the cut is ragged, so is one vector after each segment.
    #[inline]
    pub(super) unsafe fn new(cut: Cut<T>, start: Pointer<T>, batches: u32, stride: usize) -> Self {
        let (address, gap) =
            (start.add(cut.first() as usize), stride.wrapping_sub(cut.len as usize));
        let ahead = MaybeUninit::uninit();
        let mut stream = Stream { cut, address, ahead, batches, gap, batch: PhantomData };
        stream.ahead = MaybeUninit::new(stream.load());
        stream
    }

    #[inline]
    fn load(&self) -> [Chunk; BATCH] {
        let (mut vectors, mut from) = (ZEROS, self.address);
        unroll::<N>(|slot| {
            // SAFETY: the promise to `new`.
            vectors[slot] = unsafe { vector::read(from, self.cut.is_aligned()) };
            from = from.add(self.cut.step() as usize);
        });
        vectors
    }

    /// The next segment, which is at `position` in its row.
    ///
    /// # Safety
    /// There is one, and unless it `is_last`, one after it. Each is poured before the next is asked for.
    #[inline]
    pub(super) unsafe fn next(&mut self, position: usize, is_last: bool) -> Streamed<'_, T, N> {
        Streamed { stream: self, position, is_last }
    }
}

/// One segment of a [`Stream`].
pub struct Streamed<'a, T, N> {
    stream: &'a mut Stream<T, N>,
    position: usize,
    is_last: bool,
}

impl<T: Value, N: Extents> Segment<T> for Streamed<'_, T, N> {
    #[inline]
    fn cut(&self) -> Cut<T> {
        self.stream.cut
    }

    #[inline]
    fn position(&self) -> usize {
        self.position
    }

    #[inline]
    fn pour(self, sink: &mut impl Sink<T>) {
        let stream = self.stream;
        let (cut, step) = (stream.cut, N::COUNT as u32 * stream.cut.step());
        if cut.head > 0 {
            let start = stream.address.add((cut.first() as usize).wrapping_neg());
            // SAFETY: the head is inside the segment.
            unsafe { pour_edge(start, cut.head_edge(), sink) };
        }
        let mut pour = |vectors: [Chunk; BATCH], first: u32, fresh: bool, ends: bool| {
            unroll::<N>(|slot| {
                let (vector, first) = (vectors[slot], first + slot as u32 * cut.step());
                // With a head, the last lane's last vector reaches into the next segment.
                if slot + 1 == N::COUNT && cut.head > 0 && ends {
                    unroll::<Places<T>>(|place| {
                        if first + (place as u32) < cut.len {
                            sink.element(unpack(vector, place), place, first + place as u32);
                        }
                    });
                } else {
                    sink.vector(vector, first, fresh && slot == 0);
                }
            });
        };
        // SAFETY: each segment but the last leaves the next one's first batch here.
        let ahead = unsafe { stream.ahead.assume_init() };
        let (mut first, mut left) = (cut.first(), stream.batches - 1);
        pour(ahead, first, !cut.has_head(), left == 0);
        while left > 0 {
            back_end::keep_rolled();
            (stream.address, first, left) =
                (stream.address.add(step as usize), first + step, left - 1);
            pour(stream.load(), first, false, left == 0);
        }
        stream.address = stream.address.add(stream.gap.wrapping_add(step as usize));
        // To keep the old batch instead would cost AMD a copy of each register.
        stream.ahead =
            if self.is_last { MaybeUninit::uninit() } else { MaybeUninit::new(stream.load()) };
    }
}
