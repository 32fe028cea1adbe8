//! The kernels of softmax and the norms.
//!
//! A row is cut into segments of [`MANY`] elements a lane, and a pairwise tree merges their summaries:
//! first those of a block, then those of up to [`MAX_PARTS`] blocks. A longer row merges such stretches
//! in order. Every kernel here follows that order, so the launcher may choose any.

use super::group::{self, Group, UNIT};
use super::held::{MANY, Packed, Slots, Values};
use super::mail::{self, Boxes, Stamp};
use super::norms::{Norm, Sizes};
use super::pair::Pair;
use super::vector::Cut;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::element::{Element, Float, Value};
use crate::meta::S;
use crate::op::group::LaneGroup;
use crate::tile::{Aliased, Shared, Strided, View, ViewMut};
use core::marker::PhantomData;
use core::mem::MaybeUninit;

/// The block size for rows of three or four segments.
pub const MEDIUM_THREADS: usize = 128;

/// The block size for long rows.
pub const WIDE_THREADS: usize = 256;

/// The most blocks that share a row.
pub const MAX_PARTS: u32 = mail::MAX_SENDERS;

/// The input of a kernel that may run in place.
pub type Input<T> = View<T, Strided, Aliased>;

/// What the norm `N` of `T` knows of some elements.
pub type Summary<T, N> = <N as Norm<<T as Float>::Compute>>::Summary;

/// Where a block's units meet: a place for each unit, and one for the whole row.
pub type Meeting = S<{ MEETING + 1 }>;
const MEETING: usize = WIDE_THREADS / UNIT as usize;

/// The summaries of the last rounds of [`streamed`].
pub type Rounds = S<{ MAX_PARTS as usize }>;

/// A kernel's views. Each row of `x` and `y` is contiguous. A weight or a bias may be empty.
pub struct Operands<T: Float, N: Norm<T::Compute>> {
    x: Input<T>,
    y: ViewMut<T>,
    affine: [View<T>; 2],
    /// Each row's mean and reciprocal deviation. Either may be empty.
    saved: [ViewMut<T::Compute>; 2],
    /// The [`Boxes`] of the rows that blocks share.
    boxes: ViewMut<u64>,
    norm: PhantomData<N>,
}

crate::value! {
    /// How a launch covers its rows.
    pub struct NormPlan<C> {
        /// Of the group that takes a segment.
        pub levels: u32,
        /// The logarithm of the units of one block that share a row.
        pub units: u32,
        /// The blocks that share a row. If they are several, they lie along x and the rows along y.
        pub parts: u32,
        /// The segments in a row.
        pub segments: u32,
        /// The elements in a row's last segment.
        pub last: u32,
        pub sizes: Sizes<C>,
        /// Whether a mean or a reciprocal deviation is wanted. A `bool` would take an instruction more.
        pub saves: u32,
    }
}

/// The elements of a whole segment.
pub const fn segment_len<T: Value>() -> usize {
    super::held::vectors::<T>(MANY) * super::vector::width::<T>() * UNIT as usize
}

/// A segment that has been read and summarised.
struct Held<'a, T: Float, N: Norm<T::Compute>, const EACH: usize, const RAGGED: bool> {
    slots: Slots<T, EACH, RAGGED>,
    values: &'a Values<T::Compute>,
    summary: Summary<T, N>,
    pivot: T::Compute,
    /// Its row, and its first column.
    origin: [usize; 2],
}

impl<T: Float, N: Norm<T::Compute>> Operands<T, N> {
    #[inline]
    pub fn new(
        x: Input<T>,
        y: ViewMut<T>,
        affine: [View<T>; 2],
        saved: [ViewMut<T::Compute>; 2],
        boxes: ViewMut<u64>,
    ) -> Self {
        Operands { x, y, affine, saved, boxes, norm: PhantomData }
    }

    #[inline]
    fn rows(&self) -> u32 {
        self.x.rows() as u32
    }

    #[inline]
    fn start(&self, [row, col]: [usize; 2]) -> Pointer<T> {
        let (x, frame) = self.x.parts();
        x.add(row * frame.strides[0] + col)
    }

    /// The first element of `row`, if the norm needs it.
    ///
    /// # Safety
    /// The row exists. The result is of use only if nothing of the row has been written.
    #[inline]
    unsafe fn pivot(&self, row: u32) -> T {
        // SAFETY: no row is empty.
        if N::PIVOTS { unsafe { self.start([row as usize, 0]).read() } } else { T::ZERO }
    }

    /// Reads and summarises a segment. Past the row's last it is empty.
    ///
    /// # Safety
    /// `plan` was made for the operands, and `row` is one of theirs.
    #[inline]
    unsafe fn hold<'a, const EACH: usize, const RAGGED: bool>(
        &self,
        plan: &NormPlan<T::Compute>,
        group: Group,
        row: u32,
        segment: Option<u32>,
        pivot: impl FnOnce() -> T,
        room: &'a mut MaybeUninit<Values<T::Compute>>,
    ) -> Held<'a, T, N, EACH, RAGGED> {
        let values = room.write([Pair::both(T::Compute::ZEROED); _]);
        let is_inner = segment.is_some_and(|segment| segment + 1 < plan.segments);
        let exists = segment.is_none_or(|segment| segment < plan.segments);
        let len = if is_inner { segment_len::<T>() as u32 } else { plan.last };
        let origin = [row as usize, segment.unwrap_or(0) as usize * segment_len::<T>()];
        let start = self.start(origin);
        let slots = Slots { cut: Cut::new(group, start, if exists { len } else { 0 }, RAGGED) };
        let mut packed = Packed::default();
        // SAFETY: the segment is in the input.
        unsafe { slots.load(start, N::PADDING.cast(), &mut packed) };
        let [inner, last] = plan.sizes.segments;
        let len = if is_inner { inner } else { last };
        let pivot = pivot().cast();
        let summary = N::summarise(slots, &packed, values, pivot, len);
        Held { slots, values, summary: if exists { summary } else { N::nothing() }, pivot, origin }
    }

    /// Writes a segment's outputs. `row` is the row's summary, unless the segment is all of it.
    ///
    /// # Safety
    /// It was made by [`hold`](Self::hold).
    #[inline]
    unsafe fn deliver<const EACH: usize, const RAGGED: bool>(
        &self,
        plan: &NormPlan<T::Compute>,
        held: Held<'_, T, N, EACH, RAGGED>,
        row: Option<Summary<T, N>>,
    ) {
        let ((y, frame), [down, col]) = (self.y.parts(), held.origin);
        let (y, line) =
            (y.add(down * frame.strides[0] + col), N::output(held.summary, row, plan.sizes));
        let vector = |view: View<T>| (view.cols() > 0).then(|| view.parts().0.add(col));
        // SAFETY: the output has the input's shape, the vectors are as long as its rows, and what is
        // saved has an element for each row.
        unsafe {
            if const { N::AFFINE } {
                // `afresh` keeps the second test behind the first, which is all that most calls pay for.
                let place = || back_end::afresh(col | held.slots.cut.group.rank() as usize);
                if plan.saves != 0 && place() == 0 {
                    let save = |view: &ViewMut<T::Compute>, value: T::Compute| {
                        if view.cols() > 0 {
                            view.parts().0.add(down).write(value);
                        }
                    };
                    save(&self.saved[0], held.pivot + N::mean(row.unwrap_or(held.summary)));
                    save(&self.saved[1], line.scale);
                }
                let affine = [vector(self.affine[0]), vector(self.affine[1])];
                held.slots.store_affine(y, held.values, line, affine, N::USUALLY_BIASED);
            } else {
                held.slots.store(y, held.values, line);
            }
        }
    }
}

/// Rows of one segment, which start and end on multiples of 16 bytes. A lane holds `EACH` elements.
///
/// # Safety
/// `plan` was made for `operands` and the grid.
#[inline]
pub unsafe fn short<T: Float, N: Norm<T::Compute>, const EACH: usize>(
    operands: Operands<T, N>,
    plan: NormPlan<T::Compute>,
) {
    arch::mark();
    let (group, rows) = (Group { levels: plan.levels }, operands.rows());
    // A group past the last row reads that row, so that its unit stays together.
    let row = group::thread() >> group.levels;
    let (read, room) = (row.min(rows - 1), &mut MaybeUninit::uninit());
    // SAFETY: the caller's promise.
    unsafe {
        let held =
            operands.hold::<EACH, false>(&plan, group, read, None, || operands.pivot(read), room);
        if row < rows {
            operands.deliver(&plan, held, None);
        }
    }
}

/// Merges `own` over this block's units that share a row, of which there are `1 << levels`: two
/// or more.
#[inline]
fn merge_in_block<T: Float, N: Norm<T::Compute>>(
    meeting: &Shared<Summary<T, N>, Meeting>,
    own: Summary<T, N>,
    levels: u32,
) -> Summary<T, N> {
    let (unit, places) = (back_end::thread_id() / UNIT, meeting.base());
    let pairs = Group { levels: levels - 1 };
    // SAFETY: there is a place for each unit, and a barrier lies between its write and its reads.
    unsafe {
        if Group::UNIT.rank() == 0 {
            places.add(unit as usize).write(own);
        }
        arch::synchronize();
        let even = places.add(((unit & !(2 * pairs.lanes() - 1)) + 2 * pairs.rank()) as usize);
        pairs.tree(N::merge(even.read(), even.add(1).read()), N::COMMUTATIVE, N::merge)
    }
}

/// Merges `count` summaries, at most [`MAX_PARTS`], in a pairwise tree. The whole unit calls it.
///
/// # Safety
/// They can be read at `first`.
#[inline]
unsafe fn merge_all<T: Float, N: Norm<T::Compute>>(
    first: Pointer<Summary<T, N>>,
    count: u32,
) -> Summary<T, N> {
    let get = |at: u32| {
        // SAFETY: the caller's promise.
        if at < count { unsafe { first.add(at as usize).read() } } else { N::nothing() }
    };
    let pairs = Group::for_each_of(count.div_ceil(2));
    pairs.tree(N::merge(get(2 * pairs.rank()), get(2 * pairs.rank() + 1)), N::COMMUTATIVE, N::merge)
}

/// Merges `own` over the `parts` blocks that share `row`, and waits for them all. One whole unit of each
/// block calls it, and its first lane gets the result.
///
/// # Safety
/// The operands have boxes for that many, and all those blocks can run at once.
#[inline]
unsafe fn merge_in_grid<T: Float, N: Norm<T::Compute>>(
    operands: &Operands<T, N>,
    own: Summary<T, N>,
    [row, part, parts]: [u32; 3],
) -> Summary<T, N> {
    // SAFETY: the caller's promise.
    let boxes = unsafe { Boxes::new(operands.boxes.parts().0, row, parts) };
    if boxes.is_collector(part) {
        let across = |summary| Group::UNIT.tree(summary, N::COMMUTATIVE, N::merge);
        let whole = boxes.collect(own, N::nothing(), across, N::merge);
        boxes.for_each_collected(|other| boxes.post(other, whole, Stamp::Whole));
        return whole;
    }
    if back_end::thread_id() != 0 {
        return own;
    }
    boxes.post(part, own, Stamp::Part);
    let whole = boxes.wait_for(part, Stamp::Whole);
    boxes.clear(part);
    whole
}

/// Rows that the blocks of a launch hold between them, and read once. Unless they are `RAGGED`, they
/// start and end on multiples of 16 bytes, and a block takes no more than one.
///
/// # Safety
/// `plan` was made for `operands` and the grid, and the blocks of one row can all run at once.
#[inline]
pub unsafe fn on_chip<T: Float, N: Norm<T::Compute>, const RAGGED: bool>(
    operands: Operands<T, N>,
    plan: NormPlan<T::Compute>,
    meeting: &Shared<Summary<T, N>, Meeting>,
) {
    arch::mark();
    let group = if RAGGED { Group { levels: plan.levels } } else { Group::UNIT };
    // Saying what few values these can have saves the code for the others.
    let threads = back_end::block_threads();
    let parts = if threads as usize == MEDIUM_THREADS { 1 } else { plan.parts };
    let units = if RAGGED { plan.units & 1 } else { (threads / UNIT).ilog2() };
    let (x, y) = (group::block(), back_end::block_index()[1] as u32);
    let (top, part) = if parts > 1 { (y, x) } else { (x, 0) };
    let own = back_end::thread_id() >> group.levels;
    let row = top * (threads >> group.levels >> units) + (own >> units);
    let segment = part << units | own & ((1 << units) - 1);
    let has_row = !RAGGED || row < operands.rows();
    // SAFETY: the caller's promise.
    unsafe {
        let room = &mut MaybeUninit::uninit();
        // A group past the last row holds an empty segment, so that its unit stays together.
        let (read, segment) = if has_row { (row, segment) } else { (0, plan.segments) };
        let pivot = || operands.pivot(read);
        let held = operands.hold::<MANY, RAGGED>(&plan, group, read, Some(segment), pivot, room);
        let mut whole = held.summary;
        if units > 0 {
            whole = merge_in_block::<T, N>(meeting, whole, units);
        }
        if parts > 1 {
            let place = meeting.base().add(MEETING);
            if back_end::thread_id() < UNIT {
                let merged = merge_in_grid(&operands, whole, [row, part, parts]);
                if back_end::thread_id() == 0 {
                    place.write(merged);
                }
            }
            arch::synchronize();
            whole = place.read();
        }
        operands.deliver(&plan, held, Some(whole));
    }
}

/// A block for each row, which it reads twice. That needs no other block, and no workspace.
///
/// # Safety
/// `plan` was made for `operands` and the grid.
#[inline]
pub unsafe fn streamed<T: Float, N: Norm<T::Compute>>(
    operands: Operands<T, N>,
    plan: NormPlan<T::Compute>,
    meeting: &Shared<Summary<T, N>, Meeting>,
    rounds: &Shared<Summary<T, N>, Rounds>,
) {
    arch::mark();
    let (row, unit) = (group::block(), back_end::thread_id() / UNIT);
    let count = plan.segments.div_ceil(MEETING as u32);
    // SAFETY: the caller's promise. Barriers lie between the writes of shared memory and its reads.
    unsafe {
        let (pivot, mut whole) = (operands.pivot(row), N::nothing());
        // The second pass goes backwards, while the row's end is still in the cache. It starts with
        // the round that the first has just read.
        for step in 0..2 * count - 1 {
            let round = if step < count { step } else { 2 * count - 2 - step };
            let segment = Some(round * MEETING as u32 + unit);
            let room = &mut MaybeUninit::uninit();
            let held =
                operands.hold::<MANY, true>(&plan, Group::UNIT, row, segment, || pivot, room);
            if step < count {
                let merged = merge_in_block::<T, N>(meeting, held.summary, MEETING.ilog2());
                let place = round % MAX_PARTS;
                if back_end::thread_id() == 0 {
                    rounds.base().add(place as usize).write(merged);
                }
                arch::synchronize();
                if place + 1 == MAX_PARTS || round + 1 == count {
                    let stretch = merge_all::<T, N>(rounds.base(), place + 1);
                    whole = if round < MAX_PARTS { stretch } else { N::merge(whole, stretch) };
                }
            }
            if step + 1 >= count {
                operands.deliver(&plan, held, Some(whole));
            }
        }
    }
}
