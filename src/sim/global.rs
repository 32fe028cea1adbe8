//! The simulator's side of the search for races in global memory, which `tilefold_races` does.

use super::job::{Job, Region};
use super::memory::{copy_in, copy_out};
use super::report::{Fault, Finding, Report, Site};
use std::ops::Range;
use tilefold_races::{self as races, Shape};

pub(super) fn shape(job: &Job<'_>) -> Shape {
    Shape {
        cluster: job.cluster,
        threads: job.threads,
        lanes: job.simulator.target.lanes(),
        // Source that is to run on both vendors' GPUs cannot rely on it.
        in_lockstep: false,
        has_near_scopes: false,
    }
}

/// The checker knows a line by a number.
#[inline]
pub(super) fn number_of(site: Site) -> usize {
    std::ptr::from_ref(site).expose_provenance()
}

/// # Safety
/// The number is from a checker that only the simulator has run with.
pub(crate) unsafe fn site_of(number: usize) -> Site {
    // SAFETY: `number_of` made it of such a reference.
    unsafe { &*std::ptr::with_exposed_provenance(number) }
}

/// The parts of `len` bytes at `address` that lie in writable regions: where the host has each, its unit,
/// and its place among those bytes.
fn writable_parts(
    regions: &[Region],
    address: u64,
    len: usize,
) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
    let first = address as usize;
    regions.iter().filter(|region| region.writable).filter_map(move |region| {
        let (start, end) =
            (region.start.max(first), (region.start + region.bytes).min(first + len));
        (start < end).then(|| {
            (region.data + (start - region.start), region.unit, start - first..end - first)
        })
    })
}

/// Copies out what the writable regions have of a page.
///
/// # Safety
/// The regions are live.
pub(super) unsafe fn save(regions: &[Region], address: u64, into: &mut [u8]) {
    for (data, unit, part) in writable_parts(regions, address, into.len()) {
        // SAFETY: the caller's promise, and pages and regions start and end with whole units.
        unsafe { copy_out(data, unit, &mut into[part]) };
    }
}

/// Puts back bytes that the launch has written.
///
/// # Safety
/// The regions are live.
pub(super) unsafe fn restore(regions: &[Region], address: u64, from: &[u8]) {
    for (data, unit, part) in writable_parts(regions, address, from.len()) {
        // SAFETY: the caller's promise, and each write was of whole units.
        unsafe { copy_in(data, unit, &from[part]) };
    }
}

/// # Safety
/// As for [`site_of`].
pub(super) unsafe fn report(job: &Job<'_>, found: races::Finding) -> Report {
    let races::Finding { address, access, rival } = found;
    let fault = if rival.is_some() { Fault::GlobalRace } else { Fault::UnwrittenGlobalRead };
    let mut finding = Finding::new(fault, Some(address as usize));
    for party in [access].into_iter().chain(rival) {
        let whose = match job.index_of(party.block as usize) {
            _ if party.block == access.block => String::new(),
            [x, 0, 0] => format!("of block {x} "),
            block => format!("of block {block:?} "),
        };
        // SAFETY: the caller's promise.
        let site = unsafe { site_of(party.site) };
        finding = finding.by(party.thread, whose + party.verb.class().action(), Some(site));
    }
    let element = Region::name_of(job.regions, address);
    Report { element, ..*finding.in_block(job.index_of(access.block as usize)) }
}
