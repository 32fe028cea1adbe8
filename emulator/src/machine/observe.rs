//! The emulator's side of the search for races in global memory, which `tilefold_races` does.

use super::registers::lanes_of;
use super::step::Running;
use super::{Cores, Job};
use crate::error::Finding;
use crate::program::{Access, Alignment, Lanes, Space, Step};
use crate::{Counts, Fault, Kernel, Launch, Region, Report};
use tilefold_races::{self as races, Checker, Observer, Order, Shape, Verb};

/// Each with whether the code could be right all the same: a wide load may drop the bytes concerned, and
/// two stores may both be atomic.
type Reports = Vec<(Report, bool)>;

/// Runs a launch with a new checker for its regions.
pub fn run_checked(
    kernel: &Kernel,
    launch: &Launch<'_>,
    regions: &[Region],
    checker: &mut Checker,
) -> Result<(Counts, Reports), Box<Report>> {
    let save = |address: u64, into: &mut [u8]| {
        for region in launch.regions.iter().filter(|region| region.writable) {
            let start = region.addresses.start.max(address);
            let end = region.addresses.end.min(address + into.len() as u64);
            if start < end {
                let part = &mut into[(start - address) as usize..(end - address) as usize];
                region.buffer.read((start - region.buffer.address()) as usize, part);
            }
        }
    };
    let restore = &mut |address: u64, from: &[u8]| {
        let region = launch.regions.iter().find(|region| region.find(address, 1).is_some());
        let buffer = &region.expect("only regions are written").buffer;
        buffer.write((address - buffer.address()) as usize, from);
    };

    let first = Job { checker: Some((checker, &save)), ..Job::new(kernel, launch, regions) };
    let (counts, has_spread) = (first.run(Cores::All)?, first.workers(Cores::All) > 1);
    drop(first);
    if has_spread && checker.rewind(restore) {
        Job { checker: Some((checker, &save)), watcher: None, ..Job::new(kernel, launch, regions) }
            .run(Cores::One)?;
    }
    let report = |found| (report(kernel, launch, found), is_doubtful(kernel, found));
    Ok((counts, checker.findings().into_iter().map(report).collect()))
}

fn report(kernel: &Kernel, launch: &Launch<'_>, found: races::Finding) -> Report {
    let races::Finding { address, access, rival } = found;
    let size = kernel.interface.cluster_blocks() as u64;
    let place = |block: u64| (block / size, (block % size) as usize);
    let fault = if rival.is_some() { Fault::GlobalRace } else { Fault::UnwrittenGlobal };
    let mut finding = Finding::new(fault, Some(address));
    for party in [access].into_iter().chain(rival) {
        let whose = match super::coordinates(kernel, launch, place(party.block)) {
            _ if party.block == access.block => String::new(),
            [x, 0, 0] => format!("of block {x} "),
            block => format!("of block {block:?} "),
        };
        finding = finding.by(party.thread, whose + party.verb.class().action(), party.site);
    }
    *super::report(kernel, launch, (place(access.block), finding))
}

fn is_doubtful(kernel: &Kernel, found: races::Finding) -> bool {
    let is_wide = |step: &Step| matches!(step, Step::Load(load) if load.bytes() >= 16 || load.alignment == Alignment::Widened);
    let mut parties = [found.access].into_iter().chain(found.rival);
    parties.clone().all(|party| party.verb == Verb::WriteOfEitherKind)
        || parties.any(|party| kernel.program.instructions[party.site].steps.iter().any(is_wide))
}

impl<'a> Job<'a> {
    pub(super) fn observer(&self) -> Option<Box<Observer<'a>>> {
        let shape = Shape {
            cluster: self.kernel.interface.cluster_blocks(),
            threads: self.launch.threads(),
            lanes: self.kernel.program.lanes,
            in_lockstep: self.kernel.program.in_lockstep,
            has_near_scopes: self.kernel.model.has_near_scopes,
        };
        self.checker.map(|(checker, memory)| Box::new(Observer::new(checker, shape, memory)))
    }
}

impl Running<'_, '_> {
    /// Tells the checker, if there is one, of the access that the active lanes are about to make.
    #[inline]
    pub(super) fn observe(&mut self, access: &Access, verb: Verb, addresses: &Lanes) {
        let Some(observer) = &mut self.common.observer else { return };
        if !matches!(access.space, Space::Global | Space::Generic) {
            return;
        }
        let (mut lanes, count) = ([(0, 0); 64], self.active.count_ones() as usize);
        for (slot, lane) in lanes.iter_mut().zip(lanes_of(self.active)) {
            *slot = (self.warp.first + lane, addresses[lane]);
        }
        let ordering = self.common.job.kernel.model.ordering(self.at);
        let access = races::Access {
            site: self.at,
            verb,
            bytes: access.bytes(),
            ordering,
            may_be_dropped: false,
        };
        observer.access(&access, &lanes[..count]);
    }

    pub(super) fn observe_fence(&mut self) {
        let Some(observer) = &mut self.common.observer else { return };
        let kernel = self.common.job.kernel;
        let actors = if kernel.program.in_lockstep { 1 } else { self.active };
        for lane in lanes_of(actors) {
            observer.order.fence(self.warp.first + lane, kernel.model.ordering(self.at));
        }
    }
}

impl super::block::Common<'_> {
    /// Tells the checker, if there is one, how the threads synchronise.
    #[inline]
    pub fn order(&mut self, tell: impl FnOnce(&mut Order)) {
        if let Some(observer) = &mut self.observer {
            tell(&mut observer.order);
        }
    }
}
