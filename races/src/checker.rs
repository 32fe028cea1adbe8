//! One launch's memory, and what has been found in it.

use crate::access::{Class, Verb};
use crate::bytes::{ByteSet, Marks, PAGE, Paged, lowest, words};
use crate::footprint::{Footprint, Reach};
use crate::history::{CROWD_BYTES, Page, Touch};
use crate::lock;
use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// What all crowds of a launch may take together.
const MOST_CROWD_BYTES: usize = 16 << 20;

/// Memory that a launch may touch. Regions may overlap.
#[derive(Clone)]
pub struct Region {
    /// Where it lies.
    pub addresses: Range<u64>,
    /// Whether the launch may write it.
    pub writable: bool,
    /// Present if its allocation was not zeroed.
    pub unwritten: Option<Unwritten>,
}

/// The state of an allocation that was not zeroed.
#[derive(Clone, Default)]
pub struct Unwritten {
    /// What has been written since.
    pub except: Arc<ByteSet>,
    /// Whether atomics may read the rest.
    pub allows_atomics: bool,
}

/// A thread's access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Party {
    /// As in [`Order::start`](crate::Order::start).
    pub block: u64,
    /// Its number in the block.
    pub thread: usize,
    /// As in [`Access`](crate::Access).
    pub site: usize,
    /// What it does.
    pub verb: Verb,
}

/// A race, or a read of unwritten memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The first byte concerned.
    pub address: u64,
    /// The access that ran later.
    pub access: Party,
    /// The one that it races with. A read of unwritten memory has none.
    pub rival: Option<Party>,
}

/// Regions that overlap, as one.
pub(crate) struct Span {
    pub region: Region,
    /// By class.
    pub marks: [Marks; 4],
    /// A span that nothing writes has no races, and makes no pages.
    pub pages: Paged<Mutex<Page>>,
    pub reaches: Mutex<BTreeMap<(usize, Class), Range<u64>>>,
}

impl Span {
    fn new(region: Region) -> Span {
        let marks = Class::ALL.map(|_| Marks::new(&region.addresses));
        Span { marks, pages: Paged::new(&region.addresses), reaches: Mutex::default(), region }
    }

    /// Which of the 64 bytes from `first` on this launch has written.
    fn written(&self, first: u64) -> u64 {
        self.marks[Class::Write as usize].word(first)
            | self.marks[Class::AtomicWrite as usize].word(first)
    }

    /// The lowest of `addresses` that a read of this class must not see.
    pub fn first_unwritten(&self, addresses: Range<u64>, class: Class) -> Option<u64> {
        let unwritten = self.region.unwritten.as_ref()?;
        if unwritten.allows_atomics && class.is_atomic() {
            return None;
        }
        words(addresses).find_map(|(first, bits)| {
            lowest(first, bits & !unwritten.except.word(first) & !self.written(first))
        })
    }
}

/// The checks on one launch.
pub struct Checker {
    /// By address.
    pub(crate) spans: Vec<Span>,
    /// A *line* is twice a place in this list, plus one for [`Verb::WriteOfEitherKind`].
    lines: Mutex<Vec<(usize, Verb)>>,
    findings: Mutex<Vec<Finding>>,
    /// Those from before [`rewind`](Self::rewind).
    earlier: Vec<Finding>,
    most_bytes: usize,
    bytes: AtomicUsize,
    crowd_bytes: AtomicUsize,
    has_given_up: AtomicBool,
}

impl Checker {
    /// It gives up the search for races once that takes more than `most_bytes`.
    pub fn new(mut regions: Vec<Region>, most_bytes: usize) -> Checker {
        regions.retain(|region| !region.addresses.is_empty());
        regions.sort_by_key(|region| region.addresses.start);
        regions.dedup_by(|next, kept| {
            let overlaps = next.addresses.start < kept.addresses.end;
            if overlaps {
                kept.addresses.end = kept.addresses.end.max(next.addresses.end);
                kept.writable |= next.writable;
            }
            overlaps
        });
        Checker {
            spans: regions.into_iter().map(Span::new).collect(),
            lines: Mutex::default(),
            findings: Mutex::default(),
            earlier: Vec::new(),
            most_bytes,
            bytes: AtomicUsize::new(0),
            crowd_bytes: AtomicUsize::new(0),
            has_given_up: AtomicBool::new(false),
        }
    }

    pub(crate) fn line(&self, site: usize, verb: Verb) -> u32 {
        let mut lines = lock(&self.lines);
        let place = lines.iter().position(|&line| line == (site, verb)).unwrap_or_else(|| {
            lines.push((site, verb));
            lines.len() - 1
        });
        2 * place as u32 + u32::from(verb == Verb::WriteOfEitherKind)
    }

    pub(crate) fn spend(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > self.most_bytes {
            self.has_given_up.store(true, Relaxed);
        }
    }

    pub(crate) fn has_room_in_crowds(&self) -> bool {
        self.crowd_bytes.load(Relaxed) < MOST_CROWD_BYTES
            && self.crowd_bytes.fetch_add(CROWD_BYTES, Relaxed) < MOST_CROWD_BYTES
    }

    /// Whether it ran out of memory, and so may have missed races.
    pub fn has_given_up(&self) -> bool {
        self.has_given_up.load(Relaxed)
    }

    /// Keeps the first finding for each site, or pair of sites.
    #[cold]
    pub(crate) fn find(&self, address: u64, access: Touch, rival: Option<Touch>) {
        let party = |touch: Touch| {
            let (site, verb) = lock(&self.lines)[touch.line() as usize / 2];
            Party { block: touch.block.into(), thread: touch.thread(), site, verb }
        };
        let new = Finding { address, access: party(access), rival: rival.map(party) };
        let sites = |of: &Finding| {
            let [a, b] = [Some(of.access.site), of.rival.map(|rival| rival.site)];
            (a.min(b), a.max(b))
        };
        let mut findings = lock(&self.findings);
        if !findings.iter().any(|kept| sites(kept) == sites(&new)) {
            findings.push(new);
        }
    }

    /// Races and then unwritten reads, each in the order found. If a run after [`rewind`](Self::rewind)
    /// found nothing, they are those of the run before.
    pub fn findings(&self) -> Vec<Finding> {
        let latest = lock(&self.findings);
        let mut findings = if latest.is_empty() { &self.earlier } else { &*latest }.clone();
        findings.sort_by_key(|finding| finding.rival.is_none());
        findings
    }

    /// Calls `write` with the address and the old value of all that the launch has written, unless it
    /// has given up.
    pub fn undo(&self, write: &mut dyn FnMut(u64, &[u8])) {
        for span in self.spans.iter().filter(|_| !self.has_given_up()) {
            for (number, page) in span.pages.iter() {
                let (base, page) = (number * PAGE as u64, lock(page));
                for (first, old) in (base..).step_by(64).zip(page.before.chunks(64)) {
                    let mut bits = span.written(first);
                    while bits != 0 {
                        let start = bits.trailing_zeros() as usize;
                        let len = (bits >> start).trailing_ones() as usize;
                        write(first + start as u64, &old[start..start + len]);
                        bits &= !(!0 >> (64 - len) << start);
                    }
                }
            }
        }
    }

    /// If something was found, undoes the launch through `write`, forgets it, and gives true.
    ///
    /// Which two of many racing accesses meet depends on how the cores ran. So the caller then runs the
    /// launch again, on one core and in the order of its blocks, and gets the same findings every time.
    pub fn rewind(&mut self, write: &mut dyn FnMut(u64, &[u8])) -> bool {
        let earlier = self.findings();
        if earlier.is_empty() || self.has_given_up() {
            return false;
        }
        self.undo(write);
        let regions = take(&mut self.spans).into_iter().map(|span| span.region).collect();
        *self = Checker { earlier, ..Checker::new(regions, self.most_bytes) };
        true
    }

    /// For each stretch of overlapping regions, its addresses, what was touched there, and by which sites.
    pub fn into_footprints(self) -> Vec<(Range<u64>, Footprint, Vec<Reach>)> {
        let summary = |Span { region, marks, pages, reaches }| {
            drop(pages);
            let reaches = take(&mut *lock(&reaches)).into_iter();
            let reach = |((site, class), addresses)| Reach { site, class, addresses };
            let Region { addresses, .. } = region;
            (addresses, Footprint(marks.map(Marks::into_set)), reaches.map(reach).collect())
        };
        self.spans.into_iter().map(summary).collect()
    }
}
