//! What one lane has of a row: some vectors a stride apart, and single elements from its ends.
//!
//! A row is a *head* of single elements, whole vectors, and a *tail*. Head and tail are its *edge*. A group
//! of lanes takes a stretch of the vectors, and lane `i` has the vectors `i`, `i + lanes` and so on of it.

use super::super::group::UNIT;
use super::super::held::{vectors, widen};
use super::super::pair::Pair;
use super::super::vector::{self, LOADS_ANYWHERE, filled, width};
use super::team::Team;
use super::{At, Operands, Program};
use crate::arch::back_end;
use crate::arch::memory::Pointer;
use crate::element::{Element, Float, Number, Value};
use crate::meta::{Counted, Extents, S, unroll};
use crate::targets::instruction::Chunk;
use core::marker::PhantomData;

const MOST_SLOTS: usize = 16;
const NO_SLOTS: [Chunk; MOST_SLOTS] = [Chunk([0; 4]); MOST_SLOTS];

/// The vectors whose weights are in flight at once. More would cost registers.
const BATCH: usize = 4;

/// The vectors of a lane that holds `N::COUNT` elements.
pub struct Slots<T, N>(PhantomData<(T, N)>);

impl<T: Value, N: Extents> Extents for Slots<T, N> {
    const DIMS: &'static [usize] = &[vectors::<T>(N::COUNT)];
}

/// The pairs in the slots `V`, and `MORE`.
pub struct Pairs<T, V, const MORE: bool = false>(PhantomData<(T, V)>);

impl<T: Value, V: Extents, const MORE: bool> Extents for Pairs<T, V, MORE> {
    const DIMS: &'static [usize] = &[V::COUNT * width::<T>() / 2 + MORE as usize];
}

/// The batches of the slots `V`, and the slots in one.
struct Batches<V>(PhantomData<V>);
struct Batch<V>(PhantomData<V>);

impl<V: Extents> Extents for Batches<V> {
    const DIMS: &'static [usize] = &[V::COUNT.div_ceil(BATCH)];
}

impl<V: Extents> Extents for Batch<V> {
    const DIMS: &'static [usize] = &[if V::COUNT < BATCH { V::COUNT } else { BATCH }];
}

/// A row, or a part of one, and how it is cut.
pub struct Span<'a, T: Float, P: Program<T>> {
    pub operands: &'a Operands<T, P::Out>,
    pub row: u32,
    /// Its first column in this shard.
    pub offset: usize,
    /// Where its head ends, its vectors, and its tail. Without a row all are 0.
    pub ends: [u32; 3],
    /// Whether its elements are read, or only written.
    pub is_read: bool,
    /// As in the plan. A kernel that knows them has constants here.
    pub aligned: [bool; 2],
}

impl<T: Float, P: Program<T>> Clone for Span<'_, T, P> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Float, P: Program<T>> Copy for Span<'_, T, P> {}

/// Which vectors of a span a lane has.
#[derive(Clone, Copy)]
pub struct Lane {
    /// The column of its first, and the elements from one to the next.
    pub first: u32,
    pub step: u32,
}

impl Lane {
    /// This thread's, if its block is that `part` of a row and each lane takes `V` vectors.
    #[inline]
    pub fn new<T: Value, V: Extents>(head: u32, team: &Team, part: u32) -> Lane {
        let vector = team.lanes_before(part) * V::COUNT as u32 + team.rank() % UNIT;
        Lane {
            first: head + vector * width::<T>() as u32,
            step: team.group.lanes() * width::<T>() as u32,
        }
    }

    #[inline]
    pub fn column(self, slot: usize) -> u32 {
        self.first + slot as u32 * self.step
    }

    /// Calls `body` with each slot among `Count` from `first` on that starts before `end`, and its address
    /// for a row at `start`. If all are `there`, it asks nothing.
    #[inline]
    fn walk<T: Value, Count: Extents>(
        self,
        start: Pointer<T>,
        (first, end, there): (usize, u32, bool),
        mut body: impl FnMut(usize, Pointer<T>),
    ) {
        let mut address = start.add(self.first as usize).add(first * self.step as usize);
        unroll::<Count>(|next| {
            if there || self.column(first + next) < end {
                body(next, address);
            }
            address = address.add(self.step as usize);
        });
    }

    /// Reads those slots into the start of `into`, with `padding` for the ones past `end`.
    ///
    /// # Safety
    /// The row at `start` is in a buffer of the running kernel up to `end`, and is as `aligned` says.
    #[inline]
    unsafe fn read<T: Value, Count: Extents>(
        self,
        (start, aligned): (Pointer<T>, bool),
        (first, end): (usize, u32),
        padding: T,
        into: &mut [Chunk],
    ) {
        let is_wide = aligned || LOADS_ANYWHERE;
        let is_full = is_wide && self.column(first + Count::COUNT - 1) < end;
        if !is_full {
            let padding = filled(padding);
            unroll::<Count>(|slot| into[slot] = padding);
        }
        let mut get = |there: bool, aligned: bool| {
            self.walk::<T, Count>(start, (first, end, there), |slot, from| {
                // SAFETY: the caller's promise.
                into[slot] = unsafe { vector::read(from, aligned && !LOADS_ANYWHERE) };
            });
        };
        if is_full {
            get(true, true);
            back_end::end_branch();
        } else if is_wide {
            get(false, true);
        } else if const { !LOADS_ANYWHERE } {
            get(false, false);
        }
    }

    /// # Safety
    /// As for [`read`](Self::read), and the buffer is writable.
    #[inline]
    unsafe fn write<T: Value, Count: Extents>(
        self,
        (start, aligned): (Pointer<T>, bool),
        (first, end): (usize, u32),
        from: &[Chunk],
    ) {
        let put = |aligned: bool| {
            self.walk::<T, Count>(start, (first, end, false), |slot, to| {
                // SAFETY: the caller's promise.
                unsafe { vector::write(to, aligned, from[slot]) };
            });
        };
        if const { !LOADS_ANYWHERE } && aligned { put(true) } else { put(false) }
    }
}

/// A lane's vectors of each input, and of the weight if rounds use it.
pub struct Share<V> {
    pub lane: Lane,
    inputs: [[Chunk; MOST_SLOTS]; 2],
    weights: [Chunk; MOST_SLOTS],
    slots: PhantomData<fn() -> V>,
}

impl<'a, T: Float, P: Program<T>> Span<'a, T, P> {
    const PAIRS: usize = width::<T>() / 2;

    /// `len` elements of `row` from `offset` on. Only a `ragged` one has an edge.
    ///
    /// # Safety
    /// The operands have those, and that row. If it is not `ragged`, they are whole vectors.
    #[inline]
    pub unsafe fn new(
        operands: &'a Operands<T, P::Out>,
        (row, offset, len): (u32, usize, u32),
        ragged: bool,
        aligned: [bool; 2],
    ) -> Self {
        let (plan, mut ends) = (&operands.plan, [0, len, len]);
        if ragged {
            let start = operands.input(0, row).address.addr() as u32;
            let to_boundary = start.wrapping_neg() % 16 / T::BYTES as u32;
            let head = if plan.has_heads && !LOADS_ANYWHERE { to_boundary.min(len) } else { 0 };
            let head = if plan.is_all_edge { len } else { head };
            ends = [head, len - (len - head) % width::<T>() as u32, len];
        }
        // SAFETY: the caller's promise.
        Span { operands, row, offset, ends, is_read: unsafe { P::reads(operands, row) }, aligned }
    }

    #[inline]
    fn input(&self, which: usize) -> Pointer<T> {
        self.operands.input(which, self.row).add(self.offset)
    }

    #[inline]
    fn output(&self, which: usize) -> Pointer<T> {
        self.operands.output(which, self.row).add(self.offset)
    }

    /// Whether the call has the weight or the bias, where it lies, and what stands in for it.
    #[inline]
    fn affine(&self, which: usize) -> (bool, Pointer<T>, T) {
        let view = &self.operands.affine[which];
        let neutral = if which == 0 { T::ONE } else { (-0f32).cast() };
        (P::FORM.affine[which] && view.cols() > 0, view.parts().0.add(self.offset), neutral)
    }

    #[inline]
    fn in_whole_row(&self, column: u32) -> i64 {
        self.operands.plan.settings.columns[0] + (self.offset + column as usize) as i64
    }

    /// The place in it of a `column` of the whole row.
    #[inline]
    pub fn place(&self, column: i64) -> Option<u32> {
        let place = column.wrapping_sub(self.in_whole_row(0)) as u64;
        (place < self.ends[2].into()).then_some(place as u32)
    }

    /// Which element of the edge lies at `place`, if one does.
    #[inline]
    pub fn on_edge(&self, place: u32) -> Option<u32> {
        let [head, end, _] = self.ends;
        if place < head { Some(place) } else { place.checked_sub(end).map(|past| head + past) }
    }

    /// The place of the edge's element `number`, if there are so many.
    #[inline]
    pub fn edge(&self, number: u32) -> Option<u32> {
        let [head, end, len] = self.ends;
        let place = if number < head { number } else { number - head + end };
        (place < len).then_some(place)
    }

    /// The element at `place`, or else padding, with padding for its neighbour.
    #[inline]
    pub fn element(&self, place: Option<u32>) -> At<T::Compute> {
        let get = |there: bool, start: Pointer<T>, otherwise: T| {
            // SAFETY: the promise to `new`; a weight and a bias are as long as a row.
            let read = |place: u32| unsafe { start.add(place as usize).read() };
            Pair(place.filter(|_| there).map_or(otherwise, read).cast(), otherwise.cast())
        };
        let input = |which: usize| {
            get(which < P::FORM.inputs && self.is_read, self.input(which), P::FORM.padding.cast())
        };
        let affine = |(there, start, neutral)| get(there, start, neutral);
        At {
            inputs: [input(0), input(1)],
            weight: affine(self.affine(0)),
            bias: affine(self.affine(1)),
            column: self.in_whole_row(place.unwrap_or(0)),
            present: (place.is_some(), false),
        }
    }

    /// Writes the first of each pair of `outputs` at `place`, which is in it.
    #[inline]
    pub fn write_element(&self, place: u32, outputs: [Pair<T::Compute>; 2]) {
        unroll::<S<2>>(|which| {
            if which < P::FORM.outputs {
                // SAFETY: the promise to `new`, and an output has the inputs' shape.
                unsafe { self.output(which).add(place as usize).write(outputs[which].0.cast()) };
            }
        });
    }

    #[inline]
    fn read_affine<Count: Extents>(
        &self,
        which: usize,
        lane: Lane,
        first: usize,
        into: &mut [Chunk],
    ) {
        let (there, start, neutral) = self.affine(which);
        let end = if there { self.ends[1] } else { 0 };
        // SAFETY: it is as long as a row.
        unsafe { lane.read::<T, Count>((start, self.aligned[1]), (first, end), neutral, into) };
    }

    /// Reads the inputs' vectors of `lane`.
    #[inline]
    pub fn load<V: Extents>(&self, lane: Lane, share: &mut Share<V>) {
        let end = if self.is_read { self.ends[1] } else { 0 };
        share.lane = lane;
        seq_macro::seq!(WHICH in 0..2 {
            if const { WHICH < P::FORM.inputs } {
                let (from, into) = ((self.input(WHICH), self.aligned[0]), &mut share.inputs[WHICH]);
                // SAFETY: the promise to `new`.
                unsafe { lane.read::<T, V>(from, (0, end), P::FORM.padding.cast(), into) };
            }
        });
    }

    /// What the program [`recalls`](Program::recalls) of its row.
    #[inline]
    pub fn recall(&self) -> [T::Compute; 2] {
        // SAFETY: the promise to `new`.
        unsafe { P::recalls(self.operands, self.row) }
    }

    /// Reads the weights that go with `share`, if rounds use them.
    #[inline]
    pub fn load_weights<V: Extents>(&self, share: &mut Share<V>) {
        if const { P::FORM.column_sums > 0 } {
            self.read_affine::<V>(0, share.lane, 0, &mut share.weights);
        }
    }

    /// The pair `index` of `share`.
    #[inline]
    pub fn at<V>(&self, share: &Share<V>, index: usize) -> At<T::Compute> {
        let first = share.lane.column(index / Self::PAIRS);
        let (is_present, zeros) = (first < self.ends[1], Pair::both(T::Compute::ZERO));
        let other =
            if const { P::FORM.inputs > 1 } { widen::<T>(&share.inputs[1], index) } else { zeros };
        At {
            inputs: [widen::<T>(&share.inputs[0], index), other],
            weight: if const { P::FORM.column_sums > 0 } {
                widen::<T>(&share.weights, index)
            } else {
                zeros
            },
            bias: zeros,
            column: self.in_whole_row(first + (2 * (index % Self::PAIRS)) as u32),
            present: (is_present, is_present),
        }
    }

    /// Writes what `outputs` makes of `share`.
    #[inline]
    pub fn store<V: Extents>(
        &self,
        share: &Share<V>,
        outputs: &impl Fn(At<T::Compute>) -> [Pair<T::Compute>; 2],
    ) {
        unroll::<Batches<V>>(|batch| {
            let (first, [mut weights, mut biases]) = (batch * BATCH, [NO_SLOTS; 2]);
            let mut packed = [NO_SLOTS; 2];
            if const { P::FORM.affine[0] && P::FORM.column_sums == 0 } {
                self.read_affine::<Batch<V>>(0, share.lane, first, &mut weights);
            }
            if const { P::FORM.affine[1] } {
                self.read_affine::<Batch<V>>(1, share.lane, first, &mut biases);
            }
            unroll::<Pairs<T, Batch<V>>>(|index| {
                let mut at = self.at(share, first * Self::PAIRS + index);
                if const { P::FORM.affine[0] && P::FORM.column_sums == 0 } {
                    at.weight = widen::<T>(&weights, index);
                }
                if const { P::FORM.affine[1] } {
                    at.bias = widen::<T>(&biases, index);
                }
                let ([one, other], slot, pair) =
                    (outputs(at), index / Self::PAIRS, index % Self::PAIRS);
                vector::narrow::<T>(&mut packed[0][slot], pair, one);
                if const { P::FORM.outputs > 1 } {
                    vector::narrow::<T>(&mut packed[1][slot], pair, other);
                }
            });
            seq_macro::seq!(WHICH in 0..2 {
                if const { WHICH < P::FORM.outputs } {
                    let to = (self.output(WHICH), self.aligned[0]);
                    // SAFETY: the promise to `new`, and an output has the inputs' shape.
                    unsafe { share.lane.write::<T, Batch<V>>(to, (first, self.ends[1]), &packed[WHICH]) };
                }
            });
        });
    }
}

impl<V> Share<V> {
    pub const EMPTY: Self = Share {
        lane: Lane { first: 0, step: 0 },
        inputs: [NO_SLOTS; 2],
        weights: NO_SLOTS,
        slots: PhantomData,
    };

    /// Takes the inputs of `other`, and keeps its own weights.
    #[inline]
    pub fn take_inputs(&mut self, other: &Share<V>)
    where
        V: Extents,
    {
        unroll::<V>(|slot| {
            (self.inputs[0][slot], self.inputs[1][slot]) =
                (other.inputs[0][slot], other.inputs[1][slot]);
        });
    }
}
