//! Gives source lines to what the emulator finds in global memory.
//!
//! An image has no lines, and it leaves some things open: whether all that a load gets is used, and on some
//! AMD targets whether a store is atomic. The simulator knows both. So after a finding it runs the launch
//! too, on a copy of the memory as it was before.

use super::Kernel;
use super::back_end::Packed;
use crate::sim::{self, Fault, Job, Region, Report, Simulator};
use crate::targets::Target;
use std::ops::Range;
use tilefold_races::Checker;

/// The emulator's memory in the host's: stretches of regions that overlap, by address.
struct Copies(Vec<(Range<usize>, Vec<u8>)>);

impl Copies {
    /// `None` if there is no room.
    fn new(regions: &[Region], read: impl Fn(usize, &mut [u8])) -> Option<Copies> {
        let mut stretches: Vec<_> =
            regions.iter().map(|it| it.start..it.start + it.bytes).collect();
        stretches.retain(|stretch| !stretch.is_empty());
        stretches.sort_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        let room = |stretch: Range<usize>| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(stretch.len() + 16).ok()?;
            bytes.resize(stretch.len() + 16, 0);
            Some((stretch, bytes))
        };
        let mut copies = Copies(stretches.iter().cloned().map(room).collect::<Option<_>>()?);
        stretches.iter().for_each(|it| read(it.start, copies.bytes(it.start, it.len())));
        Some(copies)
    }

    /// The copy of bytes that lie in one stretch. It is aligned as they are.
    fn bytes(&mut self, address: usize, len: usize) -> &mut [u8] {
        let Some((stretch, bytes)) = self.0.iter_mut().find(|(it, _)| it.contains(&address)) else {
            return &mut [];
        };
        let skew = stretch.start.wrapping_sub(bytes.as_ptr().addr()) % 16;
        &mut bytes[skew + address - stretch.start..][..len]
    }

    /// Where the host has the byte at `address`. It makes no reference, so earlier results stay valid.
    fn locate(&mut self, address: usize) -> usize {
        self.0.iter_mut().find(|(it, _)| it.contains(&address)).map_or(0, |(stretch, bytes)| {
            let first = bytes.as_mut_ptr().expose_provenance();
            first + stretch.start.wrapping_sub(first) % 16 + (address - stretch.start)
        })
    }
}

/// A launch that the emulator has run.
pub(super) struct Rerun<'a> {
    pub kernel: &'a Kernel,
    pub target: Target,
    pub grid: [usize; 3],
    pub packed: &'a Packed,
    /// The checker that it ran with, and a new one.
    pub used: &'a Checker,
    pub fresh: Checker,
}

impl Rerun<'_> {
    /// The simulator's reports for each kind of fault that both find. Of the rest it keeps those that the
    /// image leaves no doubt of.
    ///
    /// # Safety
    /// `packed` was packed for `kernel`.
    pub unsafe fn explain(
        self,
        found: Vec<(Report, bool)>,
        read: impl Fn(usize, &mut [u8]),
    ) -> Vec<Report> {
        // SAFETY: the caller's promise.
        let mut simulated = unsafe { self.simulate(read) }.unwrap_or_default();
        simulated.retain(|own| found.iter().any(|(report, _)| report.fault == own.fault));
        let kinds: Vec<Fault> = simulated.iter().map(|report| report.fault).collect();
        let sure = found
            .into_iter()
            .filter(|(it, is_doubtful)| !is_doubtful && !kinds.contains(&it.fault));
        simulated.extend(sure.map(|(report, _)| report));
        simulated
    }

    /// # Safety
    /// As for `explain`.
    unsafe fn simulate(self, read: impl Fn(usize, &mut [u8])) -> Option<Vec<Report>> {
        let Rerun { kernel, target, grid, packed, used, fresh } = self;
        let entry = kernel.entry()?;
        let mut copies = Copies::new(&packed.regions, read).filter(|_| !used.has_given_up())?;
        used.undo(&mut |address, old| {
            copies.bytes(address as usize, old.len()).copy_from_slice(old)
        });
        let moved = |region: &Region| Region { data: copies.locate(region.start), ..*region };
        let regions: Vec<Region> = packed.regions.iter().map(moved).collect();
        // SAFETY: the caller's promise.
        let (entry, statistics) = (|| unsafe { entry() }, Default::default());
        let job =
            super::sim::job(Simulator::new(target), kernel, grid, packed, &entry, &statistics);
        // SAFETY: the regions' data are the copies, which nothing else uses, and the checker is for them.
        let checked = unsafe { sim::run_checked(Job { regions: &regions, ..job }, fresh) };
        checked.ok().map(|checked| checked.warnings)
    }
}
