//! How a group of lanes reduces one segment of a row.

use super::segment::{Segment, Sink};
use super::vector::{self, Places, WIDEST, width};
use super::{Acc, Finish};
use crate::arch::lanes;
use crate::arch::memory::{Pointer, unpack};
use crate::element::{Element, Indexed, Number, Operand, Value};
use crate::meta::{S, unroll};
use crate::op::{ArgMax, ArgMin, ReduceOp, is_nan};
use crate::ops::Reduction;
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// An accumulator for each place of a vector.
pub struct Columns<T, R: Reduction<T> + ?Sized> {
    pub accs: [Acc<T, R>; WIDEST],
    pub pivots: [T; WIDEST],
    position: usize,
}

impl<T: Value, R: Reduction<T> + ?Sized> Columns<T, R> {
    #[inline]
    pub fn new(position: usize, pivot: T) -> Self {
        Columns { accs: [R::Op::default().identity(); WIDEST], pivots: [pivot; WIDEST], position }
    }

    /// Adds `value`, which was found at `position`, to the column `place`.
    #[inline]
    pub fn add(&mut self, place: usize, value: T, position: usize, fresh: bool) {
        let op = R::Op::default();
        let lifted = op.lift(R::__from_pivot(R::Compute::at(value, position), self.pivots[place]));
        self.accs[place] = if fresh { lifted } else { op.combine(self.accs[place], lifted) };
    }
}

impl<T: Value, R: Reduction<T>> Columns<T, R> {
    /// The output of the column `place`, which has had all its elements.
    #[inline]
    pub fn output(&self, place: usize, finish: &Finish<Acc<T, R>>) -> R::Out {
        finish.output::<T, R>(self.accs[place], self.pivots[place])
    }
}

impl<T: Value, R: Reduction<T> + ?Sized> Sink<T> for Columns<T, R> {
    #[inline]
    fn vector(&mut self, vector: Chunk, first: u32, fresh: bool) {
        let position = self.position + first as usize;
        unroll::<Places<T>>(|place| {
            let column = if R::__ANY_ORDER { 0 } else { place };
            self.add(column, unpack(vector, place), position + place, fresh && column == place);
        });
    }

    #[inline]
    fn element(&mut self, value: T, place: usize, at: u32) {
        self.add(if R::__ANY_ORDER { 0 } else { place }, value, self.position + at as usize, false);
    }
}

/// The pivot of an output whose elements start with `len` at `first`, a `stride` apart.
///
/// # Safety
/// They are in a buffer of the running kernel.
#[inline]
pub unsafe fn pivot<T: Value, R: Reduction<T>>(first: Pointer<T>, len: usize, stride: usize) -> T {
    let second = first.add(if len > 1 { stride } else { 0 });
    // SAFETY: the caller's promise.
    R::__pivot(|| if len == 0 { [T::ZEROED; 2] } else { unsafe { [first.read(), second.read()] } })
}

/// The accumulator of `segment`, in every lane, in the order that [`vector`] describes.
#[inline]
pub fn in_order<T: Element, R: Reduction<T> + ?Sized>(
    segment: impl Segment<T>,
    pivot: T,
) -> Acc<T, R> {
    let (op, cut) = (R::Op::default(), segment.cut());
    let mut columns = Columns::<T, R>::new(segment.position(), pivot);
    segment.pour(&mut columns);
    let combine = |left, right| op.combine(left, right);
    let own = if const { R::__ANY_ORDER } {
        columns.accs[0]
    } else {
        cut.own_total(columns.accs, combine)
    };
    op.across(own, cut.group)
}

/// The best element that a lane has seen, as a `C`, and where its vector starts.
struct Leader<T, C, const GREATEST: bool> {
    best: Indexed<C, u32>,
    element: PhantomData<T>,
}

impl<T: Number, C: Number, const GREATEST: bool> Leader<T, C, GREATEST> {
    const WORST: C = if GREATEST { C::LOWEST } else { C::HIGHEST };

    #[inline]
    fn offer(&mut self, value: C, index: u32) {
        let best = self.best.value;
        let stays = (if GREATEST { value <= best } else { value >= best }) | is_nan(best);
        self.best = if stays { self.best } else { Indexed { value, index } };
    }

    #[inline]
    fn of(segment: impl Segment<T>) -> Indexed<T, i64> {
        let (group, position) = (segment.cut().group, segment.position());
        let mut leader =
            Self { best: Indexed { value: Self::WORST, index: 0 }, element: PhantomData };
        segment.pour(&mut leader);
        // A lane that saw nothing but the worst value names the segment's start. It wins only if
        // all did, and then that is right.
        let own = leader.best;
        let best = if GREATEST { ArgMax.across(own, group) } else { ArgMin.across(own, group) };
        Indexed { value: best.value.cast(), index: (position + best.index as usize) as i64 }
    }
}

impl<T: Number, C: Number, const GREATEST: bool> Sink<T> for Leader<T, C, GREATEST> {
    #[inline]
    fn vector(&mut self, vector: Chunk, first: u32, _fresh: bool) {
        if T::INTEGER.is_some() || lanes::is_nvidia() {
            let pick = |a: C, b: C| if GREATEST { a.greater(b) } else { a.lesser(b) };
            return self.offer(vector::extreme::<T, C, S<1>>(&[vector], GREATEST, pick), first);
        }
        // Most AMD GPUs have no maximum that keeps NaN, but one comparison finds it in two elements.
        let pick = |a: C, b: C| if GREATEST { a.greater_number(b) } else { a.lesser_number(b) };
        let mut best = vector::extreme::<T, C, S<1>>(&[vector], GREATEST, pick);
        unroll::<Places<T, 2>>(|pair| {
            let at = |place: usize| is_nan(unpack::<T>(vector, place).cast::<C>());
            best = if at(2 * pair) | at(2 * pair + 1) { f32::NAN.cast() } else { best };
            // Otherwise LLVM gathers these tests in a vector of bits, at three times the cost.
            #[cfg(target_arch = "amdgpu")]
            if const { C::BYTES == 4 } {
                best = crate::numeric::apart(best.cast()).cast();
            }
        });
        self.offer(best, first);
    }

    #[inline]
    fn element(&mut self, value: T, _place: usize, at: u32) {
        self.offer(value.cast(), at);
    }
}

/// The best element of `segment`, with the index at which its *vector* starts. That orders ties just
/// as well, and costs one comparison a vector. [`pinpoint`] finds the element of the one that wins.
#[inline]
pub fn leading_vector<T: Number, const GREATEST: bool>(
    segment: impl Segment<T>,
) -> Indexed<T, i64> {
    if const { T::INTEGER.is_none() && T::BYTES == 2 } {
        Leader::<T, f32, GREATEST>::of(segment)
    } else {
        Leader::<T, T, GREATEST>::of(segment)
    }
}

/// A whole contiguous row.
#[derive(Clone, Copy)]
pub struct Row<T> {
    start: Pointer<T>,
    len: usize,
}

impl<T: Value> Row<T> {
    /// # Safety
    /// `len` elements at `start`, one at least, are in a buffer of the running kernel.
    #[inline]
    pub(super) unsafe fn new(start: Pointer<T>, len: usize) -> Self {
        Row { start, len }
    }
}

/// Moves the index of a [`leading_vector`] on to the element itself.
#[inline]
pub fn pinpoint<T: Number>(best: Indexed<T, i64>, row: Row<T>) -> Indexed<T, i64> {
    let first = (best.index as usize).min(row.len - 1);
    let (last, mut found) = ((row.len - 1 - first).min(width::<T>() - 1) as u32, 0);
    unroll::<Places<T>>(|back| {
        let place = last.min((width::<T>() - 1 - back) as u32);
        // SAFETY: it is inside the row.
        let value = unsafe { row.start.add(first + place as usize).read() };
        found = if (value == best.value) | is_nan(value) { place } else { found };
    });
    Indexed { index: (first + found as usize) as i64, ..best }
}
