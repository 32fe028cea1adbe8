//! What the simulator and the emulator remember of each buffer from one launch to the next: which bytes
//! are unwritten, and what each stream has done there since the host last waited for it.
//!
//! Their launches are synchronous, but a GPU's are not. So a launch counts as under way until its device
//! is synchronised or copies memory.

use crate::sim::{self, Checked, Fault, Party, Region, Report, Site};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tilefold_races::{self as races, Checker, Class, Footprint, Unwritten};

/// Below this size of the writable views, asking for the free memory takes longer than checking.
const SMALL_BYTES: usize = 1 << 18;

/// Nothing here leaves what it locks half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The allocations of one address space, with their sizes, by address.
pub(super) struct Ledger(Mutex<BTreeMap<usize, (usize, Entry)>>);

type Entry = Arc<Mutex<Allocation>>;

impl Ledger {
    pub const fn new() -> Ledger {
        Ledger(Mutex::new(BTreeMap::new()))
    }
}

#[derive(Default)]
struct Allocation {
    unwritten: Option<Unwritten>,
    pending: Vec<Pending>,
}

/// A line of a kernel, or else words that name an instruction.
pub(super) type Source = (Option<Site>, String);

/// A stream's launches since the host last waited for it.
struct Pending {
    period: Weak<()>,
    footprint: Footprint,
    /// By kernel and site, from the lowest to the highest byte.
    reaches: BTreeMap<(&'static str, usize, Class), (Range<u64>, Source)>,
}

impl Pending {
    /// The kernel and the line that has most likely made an access: the one that has touched least else.
    fn culprit(&self, address: u64, class: Class) -> (&'static str, Source) {
        let all = self.reaches.iter();
        let near = all.filter(|(key, (reach, _))| key.2 == class && reach.contains(&address));
        let (key, (_, source)) = near
            .min_by_key(|(_, (reach, source))| (reach.end - reach.start, source))
            .expect("each byte of a footprint is in a reach");
        (key.0, source.clone())
    }

    fn conflict(&self, earlier: &Pending, regions: &[Region]) -> Option<Report> {
        let (address, [own, theirs]) = self.footprint.first_conflict(&earlier.footprint)?;
        let party = |who: String, class: Class, (location, words): Source| Party {
            thread: 0,
            action: format!("{who} {}{words}", class.action()),
            location,
        };
        let (kernel, source) = earlier.culprit(address, theirs);
        let other = format!("kernel `{kernel}`, on a device that the host has not waited for,");
        let parties = vec![
            party("this launch".into(), own, self.culprit(address, own).1),
            party(other, theirs, source),
        ];
        let (element, address) = (Region::name_of(regions, address), Some(address as usize));
        Some(Report { fault: Fault::StreamRace, block: [0; 3], parties, address, element })
    }

    fn absorb(&mut self, later: Pending) {
        self.footprint.unite(&later.footprint);
        for (key, (new, source)) in later.reaches {
            let (reach, _) = self.reaches.entry(key).or_insert((new.clone(), source));
            *reach = reach.start.min(new.start)..reach.end.max(new.end);
        }
    }
}

/// One device's access to a ledger.
pub(super) struct Stream {
    ledger: &'static Ledger,
    /// It is replaced when the host waits, which ends all that points to it.
    period: Mutex<Arc<()>>,
}

impl Stream {
    pub fn new(ledger: &'static Ledger) -> Stream {
        Stream { ledger, period: Mutex::default() }
    }

    /// Memory that the user has lent through a raw address has none.
    fn allocation(&self, address: usize) -> Option<Entry> {
        let all = lock(&self.ledger.0);
        let (start, (bytes, allocation)) = all.range(..=address).next_back()?;
        (address - start < *bytes).then(|| allocation.clone())
    }

    pub fn allocated(&self, address: usize, bytes: usize) {
        lock(&self.ledger.0).insert(address, (bytes, Arc::default()));
    }

    pub fn freed(&self, address: usize) {
        lock(&self.ledger.0).remove(&address);
    }

    /// Counts a new allocation as unwritten.
    pub fn leave_unwritten(&self, address: usize, allows_atomics: bool) {
        if let Some(allocation) = self.allocation(address) {
            lock(&allocation).unwritten =
                Some(Unwritten { allows_atomics, ..Unwritten::default() });
        }
    }

    /// The host has waited for all launches so far.
    pub fn synchronize(&self) {
        *lock(&self.period) = Arc::new(());
    }

    pub fn count_as_written(&self, address: usize, bytes: usize) {
        if let Some(allocation) = self.allocation(address)
            && let Some(unwritten) = &mut lock(&allocation).unwritten
        {
            Arc::make_mut(&mut unwritten.except).insert(address as u64..(address + bytes) as u64);
        }
    }

    pub fn first_unwritten(&self, address: usize, bytes: usize) -> Option<usize> {
        let written = lock(&*self.allocation(address)?).unwritten.clone()?.except;
        written.first_missing(address as u64..(address + bytes) as u64).map(|at| at as usize)
    }

    /// A checker for the next launch. It may take half of the memory that is free.
    pub fn checker(&self, regions: &[Region]) -> Checker {
        let state = |region: &Region| races::Region {
            addresses: region.addresses(),
            writable: region.writable,
            unwritten: self.allocation(region.start).and_then(|it| lock(&it).unwritten.clone()),
        };
        let writable: usize = regions.iter().filter(|it| it.writable).map(|it| it.bytes).sum();
        let most_bytes = if writable < SMALL_BYTES { usize::MAX } else { sim::free_bytes() / 2 };
        Checker::new(regions.iter().map(state).collect(), most_bytes)
    }

    /// Enters a launch that ran without a checker, and so may have written anything that it could.
    pub fn enter_unchecked(&self, regions: &[Region]) {
        for region in regions.iter().filter(|region| region.writable) {
            self.count_as_written(region.start, region.bytes);
        }
    }

    /// Enters a launch, and adds its races with other streams to its warnings.
    pub fn enter(
        &self,
        kernel: &'static str,
        regions: &[Region],
        checked: &mut Checked,
        source: impl Fn(usize) -> Source,
    ) {
        let period = Arc::downgrade(&lock(&self.period));
        for (addresses, footprint, reaches) in checked.footprints.drain(..) {
            let Some(allocation) = self.allocation(addresses.start as usize) else { continue };
            let Allocation { unwritten, pending } = &mut *lock(&allocation);
            if let Some(unwritten) = unwritten {
                footprint.add_writes_to(Arc::make_mut(&mut unwritten.except));
            }
            let reach =
                |it: races::Reach| ((kernel, it.site, it.class), (it.addresses, source(it.site)));
            let reaches = reaches.into_iter().map(reach).collect();
            let new = Pending { period: period.clone(), footprint, reaches };

            pending.retain(|earlier| earlier.period.strong_count() > 0);
            let others = pending.iter().filter(|earlier| !earlier.period.ptr_eq(&period));
            checked.warnings.extend(others.filter_map(|earlier| new.conflict(earlier, regions)));
            match pending.iter_mut().find(|earlier| earlier.period.ptr_eq(&period)) {
                Some(own) => own.absorb(new),
                None => pending.push(new),
            }
        }
    }
}
