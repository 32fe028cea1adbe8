//! Follows the accesses of one cluster at a time.

use crate::access::{Access, Class, Verb};
use crate::bytes::PAGE;
use crate::checker::{Checker, Span};
use crate::clock::{BYTES_PER_KEY, Clock};
use crate::history::{Page, Touch, Visit};
use crate::lock;
use crate::order::{Order, Shape};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::MutexGuard;

/// Copies out what writable regions have of the bytes from an address on, and skips the rest.
pub type ReadMemory<'a> = &'a (dyn Fn(u64, &mut [u8]) + Sync);

/// The number of places in the cache of sites.
const RECENT: usize = 251;

/// One site's accesses to one span.
struct Usage {
    key: (usize, Verb, usize),
    line: u32,
    reach: Range<u64>,
}

/// One core's view of a [`Checker`]. It hands in the last of what it knows when it is dropped.
pub struct Observer<'a> {
    /// Takes the barriers and fences.
    pub order: Order,
    checker: &'a Checker,
    memory: ReadMemory<'a>,
    usages: Vec<Usage>,
    /// Places in `usages`: all by key, and recent ones by site.
    places: BTreeMap<(usize, Verb, usize), usize>,
    recent: [u32; RECENT],
    /// The pairs of lines that the checker has heard of.
    reported: BTreeSet<(u32, Option<u32>)>,
}

/// A page that stays locked for the next lane, its number, and its size when it was locked.
struct Held<'a>(MutexGuard<'a, Page>, u64, usize, &'a Checker);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Held(page, _, bytes, checker) = self;
        if page.bytes() > *bytes {
            checker.spend(page.bytes() - *bytes);
        }
    }
}

impl<'a> Observer<'a> {
    /// It has to [start](Order::start) a cluster first.
    pub fn new(checker: &'a Checker, shape: Shape, memory: ReadMemory<'a>) -> Observer<'a> {
        Observer {
            order: Order::new(shape),
            checker,
            memory,
            usages: Vec::new(),
            places: BTreeMap::new(),
            recent: [u32::MAX; RECENT],
            reported: BTreeSet::new(),
        }
    }

    /// Checks and records an access that these threads are about to make at these addresses. What lies
    /// outside the regions is ignored.
    ///
    /// No other atomic access to an address may come between this call and an atomic access to it.
    pub fn access(&mut self, access: &Access, mut lanes: &[(usize, u64)]) {
        let (spans, mut is_recorded) = (&self.checker.spans, false);
        while let Some(&(_, first)) = lanes.first() {
            let number = spans.partition_point(|span| span.region.addresses.end <= first);
            let span = spans.get(number).filter(|span| span.region.addresses.start <= first);
            let Some(span) = span else {
                lanes = &lanes[1..];
                continue;
            };
            let is_inside = |(_, address): &&(usize, u64)| span.region.addresses.contains(address);
            let (inside, rest) = lanes.split_at(lanes.iter().take_while(is_inside).count());
            let usage = self.usage((access.site, access.verb, number));
            if access.verb.reads() && span.region.unwritten.is_some() {
                self.find_unwritten(span, access, self.usages[usage].line, inside);
            }
            self.mark(span, access, usage, inside);
            if span.region.writable && !access.may_be_dropped && !self.checker.has_given_up() {
                self.find_races(span, access, self.usages[usage].line, inside);
                is_recorded = true;
            }
            lanes = rest;
        }
        // A message covers its own write, and must not cover the next access.
        let may_send = access.verb.class().writes() && access.verb != Verb::Write;
        if is_recorded && (self.order.in_lockstep() || may_send) {
            self.order.tick();
        }
    }

    #[inline]
    fn usage(&mut self, key @ (site, verb, _): (usize, Verb, usize)) -> usize {
        let recent = &mut self.recent[site % RECENT];
        if self.usages.get(*recent as usize).is_none_or(|usage| usage.key != key) {
            *recent = *self.places.entry(key).or_insert_with(|| {
                let (line, reach) = (self.checker.line(site, verb), Range { start: !0, end: 0 });
                self.usages.push(Usage { key, line, reach });
                self.usages.len() - 1
            }) as u32;
        }
        *recent as usize
    }

    /// Adds the bytes to the footprint, those of neighbouring lanes at once.
    #[inline]
    fn mark(&mut self, span: &Span, access: &Access, usage: usize, lanes: &[(usize, u64)]) {
        let reach = &mut self.usages[usage].reach;
        for run in lanes.chunk_by(|a, b| b.1.wrapping_sub(a.1) <= access.bytes as u64) {
            let bytes = run[0].1..extent(span, access, run[run.len() - 1].1).end;
            *reach = reach.start.min(bytes.start)..reach.end.max(bytes.end);
            span.marks[access.verb.class() as usize].insert(bytes);
        }
    }

    fn find_unwritten(&mut self, span: &Span, access: &Access, line: u32, lanes: &[(usize, u64)]) {
        for &(thread, address) in lanes {
            let bytes = extent(span, access, address);
            if let Some(address) = span.first_unwritten(bytes, access.verb.class())
                && self.reported.insert((line, None))
            {
                self.checker.find(address, self.order.touch(thread, line), None);
            }
        }
    }

    fn find_races(&mut self, span: &'a Span, access: &Access, line: u32, lanes: &[(usize, u64)]) {
        let (verb, mut held) = (access.verb, None);
        let (mut message, mut sender) = (Clock::default(), None);
        for &(thread, address) in lanes {
            let Range { mut start, end } = extent(span, access, address);
            let touch = self.order.touch(thread, line);
            // An update's release comes after its acquire, so all is received before anything is sent.
            if verb.reads() && verb != Verb::Read {
                let (page, cells) = self.page(&mut held, span, start..end, verb);
                for cell in cells {
                    let message = page.message(cell).cloned().unwrap_or_default();
                    self.order.receive(thread, access.ordering, &message);
                }
            }
            let is_atomic = verb.class() == Class::AtomicWrite;
            let is_same = |other| !is_atomic && self.order.act_as_one(thread, other);
            if (is_atomic || verb == Verb::WriteOfEitherKind) && !sender.is_some_and(is_same) {
                message = self.order.message(thread, access.ordering, is_atomic.then_some(address));
                sender = Some(thread);
                if !message.is_empty() {
                    self.checker.spend(BYTES_PER_KEY);
                }
            }
            while start < end {
                let base = start - start % PAGE as u64;
                let (page, cells) = self.page(&mut held, span, start..end, verb);
                cells.for_each(|cell| self.visit(page, base, cell, touch, verb, &message));
                start = base + PAGE as u64;
            }
        }
    }

    /// Locks the page of the first of `addresses`, and gives the cells of those that are in it.
    #[inline]
    fn page<'held>(
        &self,
        held: &'held mut Option<Held<'a>>,
        span: &'a Span,
        addresses: Range<u64>,
        verb: Verb,
    ) -> (&'held mut Page, Range<usize>) {
        let number = addresses.start / PAGE as u64;
        // The last is unlocked first, or two cores could wait for each other.
        held.take_if(|held| held.1 != number);
        let Held(page, ..) = held.get_or_insert_with(|| {
            let page = lock(span.pages.make(number, Default::default));
            let bytes = page.bytes();
            Held(page, number, bytes, self.checker)
        });
        let base = number * PAGE as u64;
        if page.before.is_empty() && verb.class().writes() {
            page.before = vec![0; PAGE];
            (self.memory)(base, &mut page.before);
        }
        let bytes = (addresses.start - base) as usize..PAGE.min((addresses.end - base) as usize);
        let cells = page.cells(bytes);
        (page, cells)
    }

    #[inline]
    fn visit(
        &mut self,
        page: &mut Page,
        base: u64,
        cell: usize,
        touch: Touch,
        verb: Verb,
        message: &Clock,
    ) {
        let visit = Visit { touch, verb, order: &self.order };
        page.check(base, cell, visit, |rival, address| {
            if self.reported.insert((touch.line(), Some(rival.line()))) {
                self.checker.find(address, touch, Some(rival));
            }
        });
        page.record(cell, visit, || self.checker.has_room_in_crowds());
        if verb.class().writes() {
            page.send(cell, message, verb == Verb::Update);
        }
    }
}

/// The bytes of an access at `address` that lie in the span.
#[inline]
fn extent(span: &Span, access: &Access, address: u64) -> Range<u64> {
    address..span.region.addresses.end.min(address + access.bytes as u64)
}

impl Drop for Observer<'_> {
    fn drop(&mut self) {
        for Usage { key: (site, verb, span), reach, .. } in self.usages.drain(..) {
            let mut reaches = lock(&self.checker.spans[span].reaches);
            let all = reaches.entry((site, verb.class())).or_insert(reach.clone());
            *all = all.start.min(reach.start)..all.end.max(reach.end);
        }
    }
}
