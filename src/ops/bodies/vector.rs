//! Vectors of 16 bytes, and how a group's lanes share those of a segment.
//!
//! The order of combining is that of a table whose rows have one vector for each lane. With two lanes
//! and vectors of four:
//!
//! ```text
//!  lane 0        lane 1
//!  0  1  2  3    4  5  6  7
//!  8  9 10 11   12 13 14 15
//! 16 17
//! ```
//!
//! Each column is folded from the top. Then a lane combines its columns, halves first: (0, 2) with
//! (1, 3). Then the lanes combine in a pairwise tree.
//!
//! NVIDIA loads a vector only from a multiple of 16 bytes. A segment that starts elsewhere has a
//! *head* of single elements, and its vectors are cut after that. With a head of one:
//!
//! ```text
//!  .  .  .  .    .  .  .  0
//!  1  2  3  4    5  6  7  8
//!  9 10 11 12   13 14 15 16
//! 17
//! ```
//!
//! These are the same columns, rotated. So the lanes fold what they have loaded, and only the
//! columns' totals are moved back.

use super::group::Group;
use super::pair::Pair;
use crate::arch::memory::{Pointer, pack, unpack};
use crate::element::{Element, Float, Number, Value};
use crate::meta::{Extents, unroll};
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// The most elements in a vector.
pub const WIDEST: usize = 16;

/// The elements in a vector of `T`.
pub const fn width<T: Value>() -> usize {
    16 / T::BYTES
}

/// The places in a vector of `T`, to unroll over; or the first `1 / PART` of them.
pub struct Places<T, const PART: usize = 1>(PhantomData<T>);

impl<T: Value, const PART: usize> Extents for Places<T, PART> {
    const DIMS: &'static [usize] = &[width::<T>() / PART];
}

/// Whether a vector may start at any element. The simulator follows the stricter vendor.
pub const LOADS_ANYWHERE: bool = cfg!(target_arch = "amdgpu");

/// The vector of a `value` for each place.
#[inline]
pub fn gather<T: Value>(value: impl Fn(usize) -> T) -> Chunk {
    let mut vector = Chunk::default();
    unroll::<Places<T>>(|place| pack(&mut vector, place, value(place)));
    vector
}

/// A vector of nothing but `value`.
#[inline]
pub fn filled<T: Value>(value: T) -> Chunk {
    gather(|_| value)
}

/// The vector at `from`. Unless it is known to be `aligned`, NVIDIA reads it an element at a time.
///
/// # Safety
/// All of it is in a buffer of the running kernel.
#[inline]
pub unsafe fn read<T: Value>(from: Pointer<T>, aligned: bool) -> Chunk {
    // SAFETY: the caller's promise.
    unsafe {
        if aligned {
            return from.read_run(width::<T>());
        }
        if LOADS_ANYWHERE { from.read_unaligned() } else { gather(|place| from.add(place).read()) }
    }
}

/// # Safety
/// As for [`read`], and the buffer is writable.
#[inline]
pub unsafe fn write<T: Value>(to: Pointer<T>, aligned: bool, vector: Chunk) {
    // SAFETY: the caller's promise.
    unsafe {
        if aligned {
            return to.write_run(width::<T>(), vector);
        }
        if LOADS_ANYWHERE { to.write_unaligned(vector) } else { write_places(to, vector, |_| true) }
    }
}

/// # Safety
/// The places that are `present` are in a writable buffer of the running kernel.
#[inline]
pub unsafe fn write_places<T: Value>(
    to: Pointer<T>,
    vector: Chunk,
    present: impl Fn(usize) -> bool,
) {
    unroll::<Places<T>>(|place| {
        if present(place) {
            // SAFETY: the caller's promise.
            unsafe { to.add(place).write(unpack(vector, place)) };
        }
    });
}

/// Two results as elements `2 * pair` and the next of `vector`, where there are still zeros. A NaN
/// among them is quiet, or came from a `T`.
#[inline]
pub fn narrow<T: Float>(vector: &mut Chunk, pair: usize, Pair(low, high): Pair<T::Compute>) {
    #[cfg(target_arch = "amdgpu")]
    if const { T::__IS_BF16 } && !crate::arch::target().converts_to_bf16() {
        vector.0[pair % 4] = crate::numeric::quiet_f32_to_bf16x2(low.cast(), high.cast());
        return;
    }
    let [low, high] = if const { T::BYTES == 2 } {
        Element::cast_pair::<T>([low, high])
    } else {
        [low.cast(), high.cast()]
    };
    pack(vector, 2 * pair, low);
    pack(vector, 2 * pair + 1, high);
}

/// Combines one value for each place of a vector of `T`, halves first.
#[inline]
pub fn halve<T: Value, A: Copy>(mut values: [A; WIDEST], combine: impl Fn(A, A) -> A) -> A {
    seq_macro::seq!(LEVEL in 1..=4 {
        unroll::<Places<T, { 1 << LEVEL }>>(|place| {
            values[place] = combine(values[place], values[place + (width::<T>() >> LEVEL)]);
        });
    });
    values[0]
}

/// The greatest or the least element of `vectors`, as a `C`. `pick` chooses between two; where the
/// hardware compares pairs of 16-bit floats, a NaN wins whatever `pick` does.
#[inline]
pub fn extreme<T: Number, C: Element, Count: Extents>(
    vectors: &[Chunk],
    greatest: bool,
    pick: impl Fn(C, C) -> C,
) -> C {
    if T::__extreme_of_pairs([0; 2], greatest).is_some() {
        let both = |a: u32, b: u32| T::__extreme_of_pairs([a, b], greatest).unwrap_or(a);
        let of = |Chunk([a, b, c, d]): Chunk| both(both(a, b), both(c, d));
        let mut pair = of(vectors[0]);
        unroll::<Count>(|next| {
            if next > 0 {
                pair = both(pair, of(vectors[next]));
            }
        });
        let pair = Chunk([pair, 0, 0, 0]);
        return pick(unpack::<T>(pair, 0).cast(), unpack::<T>(pair, 1).cast());
    }
    // As a chain, two steps make one instruction on AMD.
    let mut best = unpack::<T>(vectors[0], 0).cast();
    unroll::<Count>(|next| {
        unroll::<Places<T>>(|place| {
            if next + place > 0 {
                best = pick(best, unpack::<T>(vectors[next], place).cast());
            }
        });
    });
    best
}

/// A segment, cut into a head, whole vectors and a tail.
#[derive(Clone, Copy)]
pub struct Cut<T> {
    pub group: Group,
    /// The elements before the first whole vector, if the segment is that long.
    pub head: u32,
    pub len: u32,
    /// Whether there may be a head or a tail. It is a constant.
    pub ragged: bool,
    element: PhantomData<T>,
}

/// The vector that holds a head or a tail, as one lane sees it.
#[derive(Clone, Copy)]
pub struct Edge {
    /// The place in the segment of the vector's first element. For a head it is negative.
    pub first: i32,
    /// The segment's length, or zero in the lanes that do not hold the edge.
    len: u32,
}

impl Edge {
    #[inline]
    pub fn has(self, place: usize) -> bool {
        ((self.first + place as i32) as u32) < self.len
    }

    /// Its elements for a segment at `start`, with anything in the places that it does not have.
    ///
    /// # Safety
    /// The segment is in a buffer of the running kernel.
    #[inline]
    pub(super) unsafe fn read<T: Value>(self, start: Pointer<T>) -> [T; WIDEST] {
        // Behind a branch each, the loads would wait for one another. So some read an element again.
        let mut values = [T::ZEROED; WIDEST];
        let (lowest, end) =
            (self.first.max(0), (self.first + width::<T>() as i32).min(self.len as i32));
        if lowest < end {
            unroll::<Places<T>>(|place| {
                let at = (self.first + place as i32).max(lowest).min(end - 1);
                // SAFETY: it is inside the segment.
                values[place] = unsafe { start.add(at as u32 as usize).read() };
            });
        }
        values
    }

    /// Where it lies for a segment at `start`.
    #[inline]
    pub(super) fn at<T: Value>(self, start: Pointer<T>) -> Pointer<T> {
        start.add(self.first as usize)
    }
}

impl<T: Value> Cut<T> {
    const WIDTH: u32 = width::<T>() as u32;

    /// Unless it is `ragged`, the segment starts and ends on multiples of 16 bytes.
    #[inline]
    pub(super) fn new(group: Group, start: Pointer<T>, len: u32, ragged: bool) -> Self {
        let to_boundary = (start.address.addr() as u32).wrapping_neg() % 16 / T::BYTES as u32;
        let head = if ragged && !LOADS_ANYWHERE { to_boundary } else { 0 };
        Cut { group, head, len, ragged, element: PhantomData }
    }

    /// Whether there may be a head. It is a constant.
    #[inline]
    pub fn has_head(self) -> bool {
        self.ragged && !LOADS_ANYWHERE
    }

    /// Whether the vectors of the segment that it was made for lie on multiples of 16 bytes.
    #[inline]
    pub fn is_aligned(self) -> bool {
        !(self.ragged && LOADS_ANYWHERE)
    }

    /// The number of whole vectors.
    #[inline]
    pub fn vectors(self) -> u32 {
        self.len.saturating_sub(self.head) / Self::WIDTH
    }

    /// The place in the segment of this lane's first whole vector.
    #[inline]
    pub fn first(self) -> u32 {
        self.head + self.group.rank() * Self::WIDTH
    }

    /// The elements from one of a lane's vectors to its next.
    #[inline]
    pub fn step(self) -> u32 {
        self.group.lanes() * Self::WIDTH
    }

    #[inline]
    pub fn head_edge(self) -> Edge {
        let is_mine = self.group.rank() == self.group.lanes() - 1;
        Edge {
            first: self.head as i32 - Self::WIDTH as i32,
            len: if is_mine { self.len } else { 0 },
        }
    }

    #[inline]
    pub fn tail_edge(self) -> Edge {
        let is_mine = self.group.rank() == self.vectors() & (self.group.lanes() - 1);
        let first = (self.head + self.vectors() * Self::WIDTH) as i32;
        Edge { first, len: if is_mine { self.len } else { 0 } }
    }

    #[inline]
    pub fn has_tail(self) -> bool {
        self.ragged && !self.len.saturating_sub(self.head).is_multiple_of(Self::WIDTH)
    }

    /// Combines this lane's share of the columns, from the totals of those that it has folded.
    #[inline]
    pub fn own_total<A: Value>(self, mut columns: [A; WIDEST], combine: impl Fn(A, A) -> A) -> A {
        if self.has_head() {
            seq_macro::seq!(BIT in 0..4 {
                if 1 << BIT < Self::WIDTH {
                    let (before, turns) = (columns, self.head & 1 << BIT != 0);
                    unroll::<Places<T>>(|place| {
                        let from = place.wrapping_sub(1 << BIT) % width::<T>();
                        // Both are read first, or LLVM would choose between addresses on the stack.
                        let (turned, kept) = (before[from], before[place]);
                        columns[place] = if turns { turned } else { kept };
                    });
                }
            });
            unroll::<Places<T>>(|place| {
                if place + 1 < width::<T>() {
                    let back = u32::from((place as u32) < self.head);
                    let rank = self.group.rank().wrapping_sub(back);
                    columns[place] = self.group.value_at(columns[place], rank);
                }
            });
        }
        halve::<T, A>(columns, combine)
    }
}
