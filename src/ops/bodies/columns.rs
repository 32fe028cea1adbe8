//! Reductions along an axis that is not the last, with neighbouring outputs in neighbouring threads.
//!
//! With `n` parts to a column, part `p` folds the elements `p`, `p + n`, `p + 2n` and so on. Then each
//! [`TEAM`] neighbouring parts are folded in order into one, until one is left. So a thread needs no
//! other lane, and the order is the same whether it takes one column or a vector of them.

use super::fold::{self, Columns};
use super::group::{self, Divisor};
use super::odometer::Odometer;
use super::vector::{self, width};
use super::{Acc, Buffers, Finish, relay};
use crate::arch::memory::{Pointer, pack, unit, unpack};
use crate::arch::{self, back_end, lanes};
use crate::element::{Element, Value};
use crate::meta::{Extents, S, unroll};
use crate::op::ReduceOp;
use crate::ops::Reduction;
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

/// The parts that one thread folds into one.
pub const TEAM: u32 = 16;

/// The fewest elements in each of several parts.
pub const LEAST_PART: usize = BATCH;

crate::value! {
    /// How a launch covers its columns. A plane is one place on the outer kept axis.
    pub struct ColumnPlan {
        /// The threads across a plane.
        pub across: Divisor,
        /// The parts of each column.
        pub parts: Divisor,
        /// The planes of the launch, and how many of them its threads cover at once.
        pub planes: [u32; 2],
        /// The elements of the shorter parts, and how many parts have one more.
        pub lens: [u32; 2],
        /// The partials and the counters of a plane.
        pub slots: [u32; 2],
        /// The stride from plane to plane.
        pub plane_stride: usize,
        /// The strides of the outer and the inner reduced axis.
        pub strides: [usize; 2],
        /// The length of the inner reduced axis.
        pub inner_len: usize,
        /// From one element of a part to its next, along each reduced axis.
        pub step: [u32; 2],
        /// The stride from column to column.
        pub col_stride: usize,
    }
}

/// The columns that a thread takes.
struct Own<T, const WIDE: bool>(PhantomData<T>);

impl<T: Value, const WIDE: bool> Own<T, WIDE> {
    const COUNT: usize = if WIDE { width::<T>() } else { 1 };
}

impl<T: Value, const WIDE: bool> Extents for Own<T, WIDE> {
    const DIMS: &'static [usize] = &[Self::COUNT];
}

/// Empty accumulators for `Count` columns, each of which starts at its `top`.
///
/// # Safety
/// They are columns of `plan`'s input.
#[inline]
unsafe fn begin<T: Element, R: Reduction<T>, Count: Extents>(
    plan: &ColumnPlan,
    top: impl Fn(usize) -> Pointer<T>,
) -> Columns<T, R> {
    let len = if plan.lens[0] == 0 { 0 } else { plan.inner_len };
    let mut columns = Columns::new(0, T::ZEROED);
    unroll::<Count>(|own| {
        // SAFETY: the caller's promise.
        columns.pivots[own] = unsafe { fold::pivot::<T, R>(top(own), len, plan.strides[1]) };
    });
    columns
}

/// The rows of a thread's columns that are in flight at once.
const BATCH: usize = 8;

/// Reads down one part of a thread's columns.
struct Reader<T, const WIDE: bool> {
    top: Pointer<T>,
    /// With one reduced axis this is all that is needed: the next address, and the stride to the one after.
    next: (Pointer<T>, usize),
    place: Odometer,
    /// The rows that have been asked for, and the position of the first.
    rows: [Chunk; BATCH],
    position: usize,
}

impl<T: Element, const WIDE: bool> Reader<T, WIDE> {
    /// Asks for the next `N` rows, to be held from `first` on.
    ///
    /// # Safety
    /// The part has that many left.
    #[inline]
    unsafe fn load<const N: usize>(&mut self, plan: &ColumnPlan, first: usize) {
        // Seen through, this would cost a pointer for each row of the batch, set up before the first load.
        let stride = if N == BATCH { back_end::afresh(self.next.1) } else { self.next.1 };
        unroll::<S<N>>(|row| {
            let from = if WIDE {
                let from = self.next.0;
                self.next.0 = from.add(stride);
                from
            } else {
                let [outer, inner] = self.place.advance();
                self.top.add(outer * plan.strides[0] + inner * plan.strides[1])
            };
            // SAFETY: the caller's promise.
            self.rows[first + row] = unsafe { from.read_run(Own::<T, WIDE>::COUNT) };
        });
    }

    /// Folds the `N` rows that were asked for into `columns`.
    #[inline]
    fn fold<R: Reduction<T>, const N: usize>(
        &mut self,
        plan: &ColumnPlan,
        columns: &mut Columns<T, R>,
        fresh: bool,
    ) {
        unroll::<S<N>>(|row| {
            unroll::<Own<T, WIDE>>(|own| {
                columns.add(own, unpack(self.rows[row], own), self.position, fresh && row == 0);
            });
            self.position += plan.parts.divisor as usize;
        });
    }

    /// Folds the next `len` rows into `columns`, `N` at a time while there are so many.
    ///
    /// # Safety
    /// The part has that many left.
    #[inline]
    unsafe fn take<R: Reduction<T>, const N: usize>(
        &mut self,
        plan: &ColumnPlan,
        columns: &mut Columns<T, R>,
        mut len: u32,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            while len >= N as u32 {
                back_end::keep_rolled();
                self.load::<N>(plan, 0);
                self.fold::<R, N>(plan, columns, false);
                len -= N as u32;
            }
            while len > 0 {
                back_end::keep_rolled();
                self.load::<1>(plan, 0);
                self.fold::<R, 1>(plan, columns, false);
                len -= 1;
            }
        }
    }

    /// For the thread at `place`: a plane, a part and a thread across the plane.
    #[inline]
    fn new(x: Pointer<T>, plan: &ColumnPlan, [plane, part, col]: [u32; 3], parts: u32) -> Self {
        let first = col as usize * Own::<T, WIDE>::COUNT;
        let across = if WIDE { first } else { first * plan.col_stride };
        let top = x.add(plane as usize * plan.plane_stride + across);
        Reader {
            top,
            next: (top.add(part as usize * plan.strides[1]), parts as usize * plan.strides[1]),
            place: Odometer::new(part as usize, plan.inner_len, plan.step),
            rows: [Chunk::default(); BATCH],
            position: part as usize,
        }
    }
}

/// Columns of one part and two elements or more, of which a thread takes a vector, in several planes in turn. There is one
/// reduced axis, and all vectors of the input and of the output lie on multiples of 16 bytes.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
pub unsafe fn short_columns<T: Element, R: Reduction<T>>(
    buffers: Buffers<T, R>,
    plan: ColumnPlan,
    finish: Finish<Acc<T, R>>,
) {
    arch::mark();
    let ([planes, at_once], (mut plane, col)) = (plan.planes, plan.across.divide(group::thread()));
    if plane >= at_once {
        return;
    }
    let (x, len) = (buffers.x.parts().0, plan.lens[0]);
    let mut reader = Reader::<T, true>::new(x, &plan, [plane, 0, col], 1);
    let mut output = group::thread();
    // SAFETY: these are the column's rows, and the thread's own outputs.
    unsafe {
        // The first rows of each plane are asked for before the last plane's outputs are written.
        let ahead = |reader: &mut Reader<T, true>| {
            reader.load::<2>(&plan, 0);
            if len >= 4 {
                reader.load::<2>(&plan, 2);
            }
        };
        ahead(&mut reader);
        loop {
            let mut columns = begin::<T, R, Own<T, true>>(&plan, |own| reader.top.add(own));
            if len >= 4 {
                reader.fold::<R, 4>(&plan, &mut columns, true);
            } else {
                reader.fold::<R, 2>(&plan, &mut columns, true);
            }
            let done = if len >= 4 { 4 } else { 2 };
            if len > done {
                reader.take::<R, 4>(&plan, &mut columns, len - done);
            }
            plane += at_once;
            if plane < planes {
                reader.top = reader.top.add(at_once as usize * plan.plane_stride);
                (reader.next.0, reader.position) = (reader.top, 0);
                ahead(&mut reader);
            }
            let y = buffers.y.parts().0.add(output as usize * width::<T>());
            store::<R::Out, Own<T, true>>(y, |own| columns.output(own, &finish));
            output += at_once * plan.across.divisor;
            if plane >= planes {
                break;
            }
        }
    }
}

/// Columns of any number of parts. If it is `WIDE`, a thread takes a vector of them, as in
/// [`short_columns`], and a part has [`LEAST_PART`] elements or more.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
pub unsafe fn columns<T: Element, R: Reduction<T>, const WIDE: bool>(
    buffers: Buffers<T, R>,
    plan: ColumnPlan,
    finish: Finish<Acc<T, R>>,
) {
    arch::mark();
    let (rest, col) = plan.across.divide(group::thread());
    let (plane, part) = plan.parts.divide(rest);
    if plane >= plan.planes[0] {
        return;
    }
    let place = [plane, part, col];
    let mut reader = Reader::<T, WIDE>::new(buffers.x.parts().0, &plan, place, plan.parts.divisor);
    let mut left = plan.lens[0];
    // SAFETY: these are the part's rows, and the thread's own outputs.
    unsafe {
        let mut columns = begin::<T, R, Own<T, WIDE>>(&plan, |own| reader.top.add(own));
        if WIDE {
            // Each batch is asked for a turn ahead, and this loop is the same in all threads.
            reader.load::<BATCH>(&plan, 0);
            loop {
                back_end::keep_rolled();
                reader.fold::<R, BATCH>(&plan, &mut columns, false);
                left -= BATCH as u32;
                if left < BATCH as u32 {
                    break;
                }
                reader.load::<BATCH>(&plan, 0);
            }
            reader.take::<R, 1>(&plan, &mut columns, left + u32::from(part < plan.lens[1]));
        } else {
            reader.take::<R, 4>(&plan, &mut columns, left + u32::from(part < plan.lens[1]));
        }
        if gather::<T, R, WIDE>(&buffers, &plan, place, &mut columns) {
            let first = (plane * plan.across.divisor + col) as usize * Own::<T, WIDE>::COUNT;
            let y = buffers.y.parts().0.add(first);
            store::<R::Out, Own<T, WIDE>>(y, |own| columns.output(own, &finish));
        }
    }
}

/// Combines the parts of a thread's columns. It gives `true` in the one thread that ends up with all.
///
/// # Safety
/// `plan` was made for `buffers` and the grid.
#[inline]
unsafe fn gather<T: Element, R: Reduction<T>, const WIDE: bool>(
    buffers: &Buffers<T, R>,
    plan: &ColumnPlan,
    [plane, mut part, col]: [u32; 3],
    columns: &mut Columns<T, R>,
) -> bool {
    let (op, across, mut parts) = (R::Op::default(), plan.across.divisor, plan.parts.divisor);
    // A part's partials lie so that neighbouring threads touch neighbours.
    let each = across * Own::<T, WIDE>::COUNT as u32;
    let (mut partials, mut counters) = (plane * plan.slots[0] + col, plane * plan.slots[1] + col);
    let partial = |first: u32, own: usize| {
        buffers.partials.parts().0.add((first + own as u32 * across) as usize)
    };
    while parts > 1 {
        let (team, lowest) = (part / TEAM, part / TEAM * TEAM);
        let size = TEAM.min(parts - lowest);
        // SAFETY: the plan gives each part of each round its partials, and each team a counter.
        unsafe {
            unroll::<Own<T, WIDE>>(|own| {
                partial(partials + part * each, own).write(columns.accs[own])
            });
            if !relay::arrive(buffers.counters.parts().0, counters + team * across, size) {
                return false;
            }
            columns.accs = [op.identity(); _];
            for member in lowest..lowest + size {
                unroll::<Own<T, WIDE>>(|own| {
                    let theirs = partial(partials + member * each, own).read();
                    columns.accs[own] = op.combine(columns.accs[own], theirs);
                });
            }
        }
        partials += parts * each;
        (parts, part) = (parts.div_ceil(TEAM), team);
        counters += parts * across;
    }
    true
}

/// Writes neighbouring outputs, as many at once as fit in 16 bytes.
///
/// # Safety
/// They are in a writable buffer of the running kernel. If they are several, `to` is a multiple of 16
/// bytes or of their size.
#[inline]
unsafe fn store<Out: Value, Count: Extents>(to: Pointer<Out>, output: impl Fn(usize) -> Out) {
    let run = const {
        let fit = if Out::BYTES == unit::<Out>() { width::<Out>() } else { 1 };
        if fit < Count::DIMS[0] { fit } else { Count::DIMS[0] }
    };
    let mut outputs = [Out::ZEROED; vector::WIDEST];
    unroll::<Count>(|own| outputs[own] = output(own));
    unroll::<Count>(|own| {
        // SAFETY: the caller's promise.
        unsafe {
            if run == 1 {
                to.add(own).write(outputs[own]);
            } else if own % run == 0 {
                let mut chunk = Chunk::default();
                unroll::<Count>(|place| {
                    if place < run {
                        pack(&mut chunk, place, outputs[own + place]);
                    }
                });
                to.add(own).write_run(run, chunk);
            }
        }
    });
}

/// The outputs that a thread of [`narrow_columns`] takes.
pub const SPREAD: usize = 8;

/// Short columns that are not cut into vectors, with one reduced axis. A thread takes the same column
/// of [`SPREAD`] planes at once, so that it has as many loads in flight and one start-up for them all.
///
/// # Safety
/// `plan` was made for `buffers` and the grid. It gives each thread that many planes or one fewer.
#[inline]
pub unsafe fn narrow_columns<T: Element, R: Reduction<T>>(
    buffers: Buffers<T, R>,
    plan: ColumnPlan,
    finish: Finish<Acc<T, R>>,
) {
    arch::mark();
    let ([planes, at_once], (plane, col)) = (plan.planes, plan.across.divide(group::thread()));
    if plane >= at_once {
        return;
    }
    let (down, across) = (plane as usize, col as usize);
    let mut row = buffers.x.parts().0.add(down * plan.plane_stride + across * plan.col_stride);
    // A thread that is one plane short reads its last one again.
    let has_all = plane + (SPREAD as u32 - 1) * at_once < planes;
    let apart = at_once as usize * plan.plane_stride;
    let top = |own: usize| row.add(own.min(SPREAD - 2 + usize::from(has_all)) * apart);
    // SAFETY: those are the thread's columns.
    let mut columns = unsafe { begin::<T, R, S<SPREAD>>(&plan, top) };
    let mut position = 0;
    loop {
        back_end::keep_rolled();
        let apart = if lanes::is_nvidia() { back_end::afresh(apart) } else { apart };
        let (mut values, mut from) = ([T::ZEROED; SPREAD], row);
        unroll::<S<SPREAD>>(|own| {
            // SAFETY: it is an element of one of the planes.
            values[own] = unsafe { from.read() };
            from = from.add(if own + 2 < SPREAD || has_all { apart } else { 0 });
        });
        unroll::<S<SPREAD>>(|own| columns.add(own, values[own], position as usize, false));
        (row, position) = (row.add(plan.strides[1]), position + 1);
        if position >= plan.lens[0] {
            break;
        }
    }
    let mut y = buffers.y.parts().0.add(group::thread() as usize);
    unroll::<S<SPREAD>>(|own| {
        if own + 1 < SPREAD || has_all {
            // SAFETY: it is that plane's output.
            unsafe { y.write(columns.output(own, &finish)) };
        }
        y = y.add((at_once * plan.across.divisor) as usize);
    });
}
