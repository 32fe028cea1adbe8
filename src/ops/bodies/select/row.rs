//! A row as aligned vectors, and the groups that its team's threads read.
//!
//! Each unit has a stretch of the row, and its lanes take the vectors in turn. With two units of two lanes,
//! and three *steps*, the vectors belong to these groups:
//!
//! ```text
//! head  0 1 0 1 0 1  2 3 2 3 2 3  tail
//! ```
//!
//! The *edges* are the single elements before the first whole vector and after the last.

use super::super::group::{Divisor, UNIT};
use super::super::lines::INPUT;
use super::super::vector::{self, Places, WIDEST, width};
use super::block::{UNITS, thread};
use super::keys::{Ranking, Span, Unsigned};
use super::team::{Cover, Team};
use crate::arch::memory::{Pointer, unpack};
use crate::arch::{back_end, lanes};
use crate::element::{Element, Number, Value};
use crate::meta::{Extents, unroll};
use crate::op::is_nan;
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// The vectors that a thread holds at once: 64 elements, but no more than 256 bytes.
pub const fn held<T: Value>() -> usize {
    if T::BYTES < 4 { 4 * T::BYTES } else { MOST_HELD }
}

const MOST_HELD: usize = 16;

/// Those vectors, to unroll over.
pub(super) struct Slots<T>(PhantomData<T>);

impl<T: Value> Extents for Slots<T> {
    const DIMS: &'static [usize] = &[held::<T>()];
}

pub(super) type Batch = [Chunk; MOST_HELD];

#[derive(Clone, Copy)]
pub(super) struct Row<T> {
    start: Pointer<T>,
    stride: usize,
    pub len: u32,
    /// The elements before the first whole vector.
    head: u32,
    pub vectors: u32,
    pub steps: Divisor,
    units: u32,
}

/// Some of a thread's elements, and padding in the place of those that it lacks.
pub(super) struct Held<T> {
    pub vectors: Batch,
    pub edge: Option<T>,
}

impl<T: Number> Row<T> {
    const WIDTH: u32 = width::<T>() as u32;

    /// # Safety
    /// `cover` was made for the input at `x`, and the team is one of its own. `stride` is that along a line.
    #[inline]
    pub unsafe fn new(x: Pointer<T>, stride: usize, cover: &Cover, team: &Team) -> Self {
        let start = x.add(cover.lines.offset(INPUT, team.line, 0));
        let to_boundary = (start.address.addr() as u32).wrapping_neg() % 16 / T::BYTES as u32;
        let (len, steps) = (cover.lines.len as u32, cover.steps);
        let head = if stride == 1 { to_boundary.min(len) } else { 0 };
        let vectors = (len - head) / Self::WIDTH;
        Row { start, stride, len, head, vectors, steps, units: team.units() }
    }

    #[inline]
    pub fn positions(&self) -> Span<u32> {
        Span { first: 0, last: self.len - 1 }
    }

    /// That of a vector's first element.
    #[inline]
    pub fn position(&self, vector: u32) -> u32 {
        self.head + vector * Self::WIDTH
    }

    /// The first of the vectors that touch `positions`, and their end.
    #[inline]
    pub fn vectors_of(&self, positions: Span<u32>) -> [u32; 2] {
        let end =
            (positions.last.min(self.len) + 1).saturating_sub(self.head).div_ceil(Self::WIDTH);
        [positions.first.saturating_sub(self.head) / Self::WIDTH, end.min(self.vectors)]
    }

    /// A vector of a group, or a number past the last.
    #[inline]
    pub fn vector_of(&self, group: u32, step: u32) -> u32 {
        (group / UNIT * self.steps.divisor + step) * UNIT + group % UNIT
    }

    /// The positions of a unit that has some. The first unit has the head, and the last the tail.
    #[inline]
    pub fn stretch(&self, unit: u32) -> Span<u32> {
        let start = |unit: u32| self.position(self.vector_of(unit * UNIT, 0).min(self.vectors));
        let end = if unit + 1 == self.units { self.len } else { start(unit + 1) };
        Span { first: if unit == 0 { 0 } else { start(unit) }, last: end - 1 }
    }

    /// # Safety
    /// `position` is below the length.
    #[inline]
    pub unsafe fn at(&self, position: u32) -> T {
        // SAFETY: the caller's promise, and that to `new`.
        unsafe { self.start.add(position as usize * self.stride).read() }
    }

    /// Reads the vectors that the row has of the first `Count` of `numbers`, and gives `padding` for the
    /// others.
    #[inline]
    pub fn read<Count: Extents>(
        &self,
        numbers: &[u32],
        end: u32,
        padding: T,
        vectors: &mut [Chunk],
    ) {
        let end = end.min(self.vectors);
        // SAFETY: the vectors are in the row, and after the head they are aligned.
        unsafe {
            if self.stride == 1 {
                unroll::<Count>(|slot| {
                    vectors[slot] = vector_or(padding, numbers[slot] < end, || {
                        vector::read(self.start.add(self.position(numbers[slot]) as usize), true)
                    });
                });
                back_end::end_branch();
            } else {
                unroll::<Count>(|slot| {
                    vectors[slot] = vector_or(padding, numbers[slot] < end, || {
                        let first = back_end::afresh(self.position(numbers[slot]) as usize);
                        let from = self.start.add(first * self.stride);
                        vector::gather(|at| from.add(at * self.stride).read())
                    });
                });
            }
        }
    }

    /// The position and the element of the edges that one of a unit's lanes looks after.
    #[inline]
    pub fn edge(&self, lane: u32, is_wanted: bool) -> Option<(u32, T)> {
        let (position, end) = match lane.checked_sub(WIDEST as u32) {
            None => (lane, self.head),
            Some(place) => (self.position(self.vectors) + place, self.len),
        };
        // SAFETY: it is below the length.
        (is_wanted & (position < end)).then(|| (position, unsafe { self.at(position) }))
    }

    /// The element of the edges that belongs to a group.
    #[inline]
    pub fn edge_of(&self, group: u32) -> Option<T> {
        if self.vectors * Self::WIDTH == self.len {
            return None;
        }
        let owner = if group % UNIT < WIDEST as u32 { 0 } else { self.units - 1 };
        self.edge(group % UNIT, group / UNIT == owner).map(|(_, x)| x)
    }

    /// For a block that reads the whole row by itself. It calls `body` with a number from 0, and with a group
    /// for this thread. A unit gets whole stretches, and all of them before those of the next unit.
    #[inline]
    pub fn for_each_group(&self, mut body: impl FnMut(u32, u32)) {
        let (thread, each) = (thread(), self.units / UNITS);
        for number in 0..each {
            back_end::keep_rolled();
            body(number, (thread / UNIT * each + number) * UNIT + thread % UNIT);
        }
    }

    /// Whether a thread can hold all of its group.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.steps.divisor <= const { held::<T>() as u32 }
    }

    /// The steps in which the unit of `group` has any vector.
    #[inline]
    pub fn steps_of(&self, group: u32) -> u32 {
        let left = self.vectors.saturating_sub(self.vector_of(group & !(UNIT - 1), 0));
        left.div_ceil(UNIT).min(self.steps.divisor)
    }

    /// `Count` vectors of a group, from `step` on.
    #[inline]
    pub fn read_batch<Count: Extents>(&self, group: u32, step: u32, padding: T) -> Batch {
        let first = self.vector_of(group, step);
        let end = self.vector_of(group & !(UNIT - 1), self.steps.divisor).min(self.vectors);
        let (mut vectors, mut numbers) = (Batch::default(), [0; MOST_HELD]);
        unroll::<Count>(|slot| numbers[slot] = first + slot as u32 * UNIT);
        if (self.stride != 1) | (numbers[const { Count::DIMS[0] - 1 }] >= end) {
            self.read::<Count>(&numbers, end, padding, &mut vectors);
        } else {
            let from = self.start.add(self.position(first) as usize);
            unroll::<Count>(|slot| {
                // SAFETY: the last of them is in the row.
                vectors[slot] =
                    unsafe { vector::read(from.add(slot * UNIT as usize * width::<T>()), true) };
            });
            back_end::end_branch();
        }
        vectors
    }

    /// Reads a group. It gives the key of its leader, and its last batch.
    ///
    /// A group with nothing better than the worst element has the highest key.
    #[inline]
    pub fn read_group<K: Unsigned>(&self, group: u32, ranking: Ranking<T, K>) -> (K, Held<T>) {
        let (mut leader, mut step) = (K::ONES, 0);
        let vectors = loop {
            back_end::keep_rolled();
            let vectors = self.read_batch::<Slots<T>>(group, step, ranking.worst());
            leader = leader.min(ranking.key(best_of(&vectors, ranking.greatest_first)));
            step += const { held::<T>() as u32 };
            if step >= self.steps.divisor {
                break vectors;
            }
        };
        let edge = self.edge_of(group);
        if let Some(x) = edge {
            leader = leader.min(ranking.key(x));
        }
        let is_worst = leader == ranking.key(ranking.worst());
        (if is_worst { Ranking::<T, K>::highest() } else { leader }, Held { vectors, edge })
    }
}

/// What `read` gives if the vector `exists`, and else padding. It chooses word by word, or LLVM would choose
/// between two addresses, and put the padding on the stack.
#[inline]
pub(super) fn vector_or(padding: impl Value, exists: bool, read: impl FnOnce() -> Chunk) -> Chunk {
    let Chunk([mut a, mut b, mut c, mut d]) = vector::filled(padding);
    if exists {
        Chunk([a, b, c, d]) = read();
    }
    Chunk([a, b, c, d])
}

/// The greatest or the least element, where NaN is the greatest.
#[inline]
fn best_of<T: Number>(vectors: &Batch, greatest: bool) -> T {
    if const { T::INTEGER.is_none() && T::BYTES < 4 } {
        best_as::<T, f32>(vectors, greatest).cast()
    } else {
        best_as::<T, T>(vectors, greatest).cast()
    }
}

#[inline]
fn best_as<T: Number, C: Number>(vectors: &Batch, greatest: bool) -> C {
    let at = |slot: usize, place: usize| unpack::<T>(vectors[slot], place).cast::<C>();
    if !greatest {
        let mut least = at(0, 0);
        unroll::<Slots<T>>(|slot| {
            unroll::<Places<T>>(|place| least = least.lesser_number(at(slot, place)));
        });
        return least;
    }
    if T::INTEGER.is_some() || lanes::is_nvidia() {
        return vector::extreme::<T, C, Slots<T>>(vectors, true, C::greater);
    }
    // Most AMD GPUs have no maximum that keeps NaN, but one comparison finds it in two elements.
    let mut best = vector::extreme::<T, C, Slots<T>>(vectors, true, C::greater_number);
    unroll::<Slots<T>>(|slot| {
        unroll::<Places<T, 2>>(|pair| {
            let has_nan = is_nan(at(slot, 2 * pair)) | is_nan(at(slot, 2 * pair + 1));
            best = if has_nan { f32::NAN.cast() } else { best };
            #[cfg(target_arch = "amdgpu")]
            if const { C::BYTES == 4 } {
                best = crate::numeric::apart(best.cast()).cast();
            }
        });
    });
    best
}
