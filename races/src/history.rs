//! The accesses to one page of memory that a later one could race with.
//!
//! A page is cut into *cells* of up to 16 bytes, and cut finer when an access covers a part of one.
//! Each table is made when an access first needs it, so an output that is only written in vectors takes
//! 12 bytes for each 16.

use crate::access::{Class, Verb};
use crate::bytes::PAGE;
use crate::clock::Clock;
use crate::order::Order;
use std::collections::BTreeMap;
use std::ops::Range;

/// The most further blocks that one cell remembers, since each conflicting access goes through them.
const MOST_IN_A_CROWD: usize = 1024;

/// What a member of a crowd takes at most, as its only one.
pub const CROWD_BYTES: usize = 96;

/// An access by one thread.
#[derive(Clone, Copy, Default)]
pub struct Touch {
    pub block: u32,
    /// Zero stands for no access.
    pub time: u32,
    /// The thread in the low ten bits, and above them the line.
    rest: u32,
}

impl Touch {
    /// The lowest bit of `line` says whether the access is a write that may be atomic.
    pub fn new(block: u32, thread: usize, time: u32, line: u32) -> Touch {
        Touch { block, time, rest: line << 10 | thread as u32 }
    }

    pub fn thread(self) -> usize {
        self.rest as usize % 1024
    }

    pub fn line(self) -> u32 {
        self.rest >> 10
    }

    fn exists(self) -> bool {
        self.time != 0
    }
}

/// An access that is being checked.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub touch: Touch,
    pub verb: Verb,
    pub order: &'a Order,
}

pub struct Page {
    /// A cell has two to this power of bytes.
    shift: u32,
    /// Each cell's last plain write.
    writes: Vec<Touch>,
    /// For each other class, the latest access since, and one that is not ordered before it and as far
    /// from it as there is. Without fences, what is ordered after both is ordered after all.
    others: [Vec<[Touch; 2]>; 3],
    /// With fences it need not be. So by cell and class, here is an access of each further block.
    crowds: BTreeMap<(usize, Class), Vec<Touch>>,
    /// What each cell's value carries.
    messages: Vec<Clock>,
    /// The bytes before the launch's first write, if there was one.
    pub before: Vec<u8>,
}

impl Default for Page {
    fn default() -> Page {
        Page {
            shift: 4,
            writes: Vec::new(),
            others: Default::default(),
            crowds: BTreeMap::new(),
            messages: Vec::new(),
            before: Vec::new(),
        }
    }
}

fn repeat_each<T: Clone>(table: &mut Vec<T>, times: usize) {
    let mut finer = Vec::with_capacity(table.len() * times);
    table.iter().for_each(|cell| finer.extend(std::iter::repeat_n(cell.clone(), times)));
    *table = finer;
}

fn made<T: Clone + Default>(table: &mut Vec<T>, shift: u32) -> &mut [T] {
    if table.is_empty() {
        *table = vec![T::default(); PAGE >> shift];
    }
    table
}

impl Page {
    /// The size of its tables, without the crowds.
    pub fn bytes(&self) -> usize {
        let others: usize = self.others.iter().map(|table| size_of_val(&table[..])).sum();
        size_of_val(&self.writes[..]) + others + size_of_val(&self.messages[..]) + self.before.len()
    }

    /// The cells that make up exactly these bytes of the page.
    #[inline]
    pub fn cells(&mut self, bytes: Range<usize>) -> Range<usize> {
        let shift = (bytes.start | bytes.end).trailing_zeros();
        if shift < self.shift {
            self.cut(shift);
        }
        bytes.start >> self.shift..bytes.end >> self.shift
    }

    #[cold]
    fn cut(&mut self, shift: u32) {
        let times = 1 << (self.shift - shift);
        self.shift = shift;
        repeat_each(&mut self.writes, times);
        repeat_each(&mut self.messages, times);
        self.others.iter_mut().for_each(|table| repeat_each(table, times));
        // A crowd stays with the first part of its cell, or it would outgrow its allowance.
        let crowds = std::mem::take(&mut self.crowds).into_iter();
        self.crowds = crowds.map(|((cell, class), crowd)| ((cell * times, class), crowd)).collect();
    }

    /// Calls `race` with each access to a cell of the page at `base` that races with `visit`, and the
    /// cell's address.
    #[inline]
    pub fn check(&self, base: u64, cell: usize, visit: Visit, mut race: impl FnMut(Touch, u64)) {
        let (Visit { verb, order, .. }, thread) = (visit, visit.touch.thread());
        let (own, address) = (verb.class(), base + (cell << self.shift) as u64);
        if let Some(&write) = self.writes.get(cell)
            && write.exists()
            && !(write.line() & 1 == 1 && self.is_taken_for_atomic(cell, verb))
            && !order.precedes(write, thread)
        {
            race(write, address);
        }
        for (class, table) in Class::ALL.into_iter().zip(&self.others) {
            let may_both_be_atomic = verb == Verb::WriteOfEitherKind && class.is_atomic();
            if table.is_empty() || !own.conflicts_with(class) || may_both_be_atomic {
                continue;
            }
            let crowd = self.crowds.get(&(cell, class)).map_or(&[][..], Vec::as_slice);
            for &other in table[cell].iter().chain(crowd).filter(|other| other.exists()) {
                let is_ordered = order.precedes(other, thread)
                    || match class {
                        Class::AtomicWrite => order.has_received(other, address, thread),
                        _ => order.has_exchanged(other, thread),
                    };
                if !is_ordered {
                    race(other, address);
                }
            }
        }
    }

    /// A store that may be atomic is, in a cell that atomics have touched.
    fn is_taken_for_atomic(&self, cell: usize, verb: Verb) -> bool {
        let has =
            |class: Class| self.others[class as usize].get(cell).is_some_and(|it| it[0].exists());
        match verb {
            Verb::WriteOfEitherKind => has(Class::AtomicRead) || has(Class::AtomicWrite),
            _ => verb.class().is_atomic(),
        }
    }

    /// Remembers `visit`. `has_room` is asked before a crowd grows.
    #[inline]
    pub fn record(&mut self, cell: usize, visit: Visit, has_room: impl FnOnce() -> bool) {
        let (Visit { touch, verb, order }, class) = (visit, visit.verb.class());
        if class == Class::Write {
            made(&mut self.writes, self.shift)[cell] = touch;
            // Those that it was checked against are ordered before it, or reported.
            let checked = if verb == Verb::Write { 3 } else { 1 };
            for (class, table) in Class::ALL.into_iter().zip(&mut self.others).take(checked) {
                if let Some(pair) = table.get_mut(cell) {
                    *pair = Default::default();
                    self.crowds.remove(&(cell, class));
                }
            }
            return;
        }
        let pair = &mut made(&mut self.others[class as usize], self.shift)[cell];
        let [a, b] = pair.map(|other| match other.exists() {
            true if !order.precedes(other, touch.thread()) => order.distance(other, touch.thread()),
            _ => 0,
        });
        let (kept, dropped) = if a > b { (pair[0], pair[1]) } else { (pair[1], pair[0]) };
        *pair = [touch, if a.max(b) > 0 { kept } else { Touch::default() }];
        if a.min(b) == 3 && dropped.block != kept.block && has_room() {
            let crowd = self.crowds.entry((cell, class)).or_default();
            let is_full = crowd.len() == MOST_IN_A_CROWD;
            // Blocks that run side by side take turns here.
            match crowd.iter_mut().rev().take(64).find(|other| other.block == dropped.block) {
                Some(same_block) => *same_block = dropped,
                None if is_full => {}
                None => crowd.push(dropped),
            }
        }
    }

    pub fn message(&self, cell: usize) -> Option<&Clock> {
        self.messages.get(cell)
    }

    /// Gives a cell's value its message, which an update adds to the old one.
    #[inline]
    pub fn send(&mut self, cell: usize, message: &Clock, is_update: bool) {
        if !(message.is_empty() && self.messages.is_empty()) {
            let own = &mut made(&mut self.messages, self.shift)[cell];
            if is_update { own.join(message) } else { own.clone_from(message) }
        }
    }
}
