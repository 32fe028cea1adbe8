//! The elements of a row whose keys lie in a span, from wherever they are cheapest to get.
//!
//! That is the list in shared memory if it covers the span, or else the groups whose leaders are good
//! enough, or else the whole row. Reading from the row fills the list for the next time.

use super::super::group::UNIT;
use super::super::vector::Places;
use super::block::{THREADS, thread};
use super::keys::{Entry, Ranking, Span, Unsigned};
use super::leaders::Leaders;
use super::memory::{MOST_GROUPS, MOST_LISTED, Memory, add_to};
use super::row::Row;
use crate::arch::memory::{Pointer, unpack};
use crate::arch::{self, back_end};
use crate::element::{Number, Value};
use crate::meta::{S, unroll};
use crate::targets::instruction::Chunk;

/// The vectors that a thread has in flight.
const AT_ONCE: usize = 2;

/// The whole block calls each method together.
pub(super) struct Candidates<T, K> {
    pub row: Row<T>,
    ranking: Ranking<T, K>,
    /// The groups to read, unless all are.
    groups: Pointer<u16>,
    chosen: Option<u32>,
    pub list: Pointer<Entry<K>>,
    /// The entries of the list. If it has overflowed, this is more than it has room for.
    pub listed: u32,
    /// The keys that it has all elements of, unless it has overflowed.
    covered: Span<K>,
    /// A counter that is never reset, and its value at the last barrier.
    tickets: Pointer<u32>,
    issued: u32,
}

impl<T: Number, K: Unsigned> Candidates<T, K> {
    /// A barrier must follow.
    #[inline]
    pub fn new<W: Unsigned>(row: Row<T>, ranking: Ranking<T, K>, memory: Memory<K, W>) -> Self {
        let (groups, list, tickets) = (memory.groups(), memory.list(), memory.tickets());
        if thread() == 0 {
            // SAFETY: it is the block's.
            unsafe { tickets.write(0) };
        }
        let (listed, covered) = (u32::MAX, Span::ALL);
        Candidates { row, ranking, groups, chosen: None, list, listed, covered, tickets, issued: 0 }
    }

    /// Puts `item` in the next place of `list`, and tells whether there was one.
    ///
    /// # Safety
    /// The list has `room`, and no thread is still reading that place.
    #[inline]
    unsafe fn append<A: Value>(&self, list: Pointer<A>, room: u32, item: A) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            let place = add_to(self.tickets, 1).wrapping_sub(self.issued);
            if place < room {
                list.add(place as usize).write(item);
            }
            place < room
        }
    }

    /// The appends since the last call. Their items can then be read.
    #[inline]
    fn count_appends(&mut self) -> u32 {
        arch::synchronize();
        // SAFETY: it is the block's.
        let issued = unsafe { self.tickets.read() };
        arch::synchronize();
        issued.wrapping_sub(core::mem::replace(&mut self.issued, issued))
    }

    /// Promises that no key past `last` will be asked for, until [`widen`](Self::widen). It tells whether
    /// that leaves few enough groups to read them one by one.
    #[inline]
    pub fn narrow(&mut self, leaders: &Leaders<K>, last: K) -> bool {
        if last < leaders.absent {
            leaders.for_each(|key, group| {
                if key <= last {
                    // SAFETY: nothing has read the groups yet.
                    unsafe { self.append(self.groups, MOST_GROUPS, group as u16) };
                }
            });
            // A vector by itself costs a whole sector, which is two.
            let count = self.count_appends();
            self.chosen = (count <= MOST_GROUPS.min(leaders.groups / 2)).then_some(count);
        }
        self.chosen.is_some()
    }

    /// Forgets the list too.
    #[inline]
    pub fn widen(&mut self) {
        (self.chosen, self.listed) = (None, u32::MAX);
    }

    /// Whether it would read the whole row for these keys.
    #[inline]
    pub fn reads_all(&self, keys: Span<K>) -> bool {
        self.chosen.is_none() & !self.covers(keys)
    }

    /// Calls `body` in some thread with each element of the chosen groups that is at one of `positions`,
    /// and with some others.
    #[inline]
    fn sweep(&self, positions: Span<u32>, mut body: impl FnMut(u32, T)) {
        let (row, thread) = (&self.row, thread());
        let [first, end] = match self.chosen {
            Some(groups) => [0, groups * row.steps.divisor],
            None => row.vectors_of(positions),
        };
        let number = |item: u32| match self.chosen {
            _ if item >= end => u32::MAX,
            Some(_) => {
                let (place, step) = row.steps.divide(item);
                // SAFETY: so many groups are listed.
                row.vector_of(unsafe { self.groups.add(place as usize).read() }.into(), step)
            }
            None => item,
        };
        let mut item = first + thread;
        while item < end {
            back_end::keep_rolled();
            let (mut numbers, mut vectors) = ([0; AT_ONCE], [Chunk::default(); AT_ONCE]);
            unroll::<S<AT_ONCE>>(|slot| numbers[slot] = number(item + slot as u32 * THREADS));
            row.read::<S<AT_ONCE>>(&numbers, row.vectors, T::ZERO, &mut vectors);
            unroll::<S<AT_ONCE>>(|slot| {
                if numbers[slot] < row.vectors {
                    let first = row.position(numbers[slot]);
                    unroll::<Places<T>>(|at| body(first + at as u32, unpack(vectors[slot], at)));
                }
            });
            item += AT_ONCE as u32 * THREADS;
        }
        if let Some((position, x)) = row.edge(thread, thread < UNIT) {
            body(position, x);
        }
    }

    #[inline]
    pub fn covers(&self, keys: Span<K>) -> bool {
        let Span { first, last } = self.covered;
        (self.listed <= MOST_LISTED) & (first <= keys.first) & (keys.last <= last)
    }

    /// Calls `body` in some thread with each element that has one of `keys` and one of `positions`. If it
    /// reads them from the row, it lists them too where that is asked for, which needs all positions.
    ///
    /// A barrier must follow. `NUMBERS` says that the row has no NaN.
    #[inline]
    pub fn visit<const NUMBERS: bool>(
        &mut self,
        (keys, positions): (Span<K>, Span<u32>),
        lists: bool,
        mut body: impl FnMut(Entry<K>, T),
    ) {
        if self.covers(keys) {
            let mut place = thread();
            while place < self.listed {
                back_end::keep_rolled();
                // SAFETY: so many are listed.
                let entry = unsafe { self.list.add(place as usize).read() };
                if keys.has(entry.key) & positions.has(entry.position) {
                    body(entry, self.ranking.element(entry.key));
                }
                place += THREADS;
            }
            return;
        }
        let (mut has_room, ranking) = (lists, self.ranking);
        self.sweep(positions, |position, x| {
            let key = if NUMBERS { ranking.key_of_number(x) } else { ranking.key(x) };
            if keys.has(key) & positions.has(position) {
                body(Entry { position, key }, x);
                // SAFETY: a barrier has followed the last visit.
                has_room = has_room
                    && unsafe { self.append(self.list, MOST_LISTED, Entry { position, key }) };
            }
        });
        if lists {
            (self.listed, self.covered) = (self.count_appends(), keys);
        }
    }

    /// Lists the elements that are wanted, if they fit. They then pass for all that have one of `keys`.
    #[inline]
    pub fn list_where(&mut self, keys: Span<K>, is_wanted: impl Fn(u32, T) -> bool) {
        self.sweep(self.row.positions(), |position, x| {
            if is_wanted(position, x) {
                let entry = Entry { position, key: self.ranking.key(x) };
                // SAFETY: a barrier has followed the last visit.
                unsafe { self.append(self.list, MOST_LISTED, entry) };
            }
        });
        (self.listed, self.covered) = (self.count_appends(), keys);
    }

    /// Lists exactly the elements that do not come after `last`, if they fit. `keys` has all their keys, and
    /// ends at that of `last`. Unless that is the last position, nothing may be visited afterwards.
    #[inline]
    pub fn keep(&mut self, keys: Span<K>, last: Entry<K>) {
        if !self.covers(keys) {
            let (ranking, worst) = (self.ranking, self.ranking.element(last.key));
            // One comparison rules most elements out.
            return self.list_where(keys, |position, x| {
                !ranking.is_clearly_after(x, worst)
                    && !last.precedes(Entry { position, key: ranking.key(x) })
            });
        }
        let mut first = 0;
        while first < self.listed {
            back_end::keep_rolled();
            let place = first + thread();
            // SAFETY: so many are listed, and only places that have been read are given out again.
            unsafe {
                let entry = (place < self.listed).then(|| self.list.add(place as usize).read());
                arch::synchronize();
                if let Some(entry) = entry.filter(|&entry| !last.precedes(entry)) {
                    self.append(self.list, MOST_LISTED, entry);
                }
            }
            first += THREADS;
        }
        (self.listed, self.covered) = (self.count_appends(), keys);
    }
}
