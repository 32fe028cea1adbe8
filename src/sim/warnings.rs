//! The faults that do not stop a launch.

use super::report::{Fault, Report, Site};

/// For each kind of fault and each line, the report of the lowest block and thread. So they do not
/// depend on the order in which blocks ran.
#[derive(Default)]
pub(crate) struct Warnings(Vec<Report>);

/// Blocks count along x first.
fn place([x, y, z]: [usize; 3], thread: usize) -> [usize; 4] {
    [z, y, x, thread]
}

fn place_of(report: &Report) -> [usize; 4] {
    place(report.block, report.parties[0].thread)
}

impl Warnings {
    fn position(&self, fault: Fault, site: Option<Site>) -> Option<usize> {
        self.0.iter().position(|kept| kept.fault == fault && kept.parties[0].location == site)
    }

    /// Whether [`add`](Self::add) would keep such a report.
    pub fn wants(
        &self,
        fault: Fault,
        site: Option<Site>,
        block: [usize; 3],
        thread: usize,
    ) -> bool {
        self.position(fault, site).is_none_or(|at| place(block, thread) < place_of(&self.0[at]))
    }

    pub fn add(&mut self, report: Report) {
        match self.position(report.fault, report.parties[0].location) {
            None => self.0.push(report),
            Some(at) if place_of(&report) < place_of(&self.0[at]) => self.0[at] = report,
            Some(_) => {}
        }
    }

    /// The reports, in the order of their lines.
    pub fn into_reports(mut self) -> Vec<Report> {
        self.0.sort_by_key(|report| (report.parties[0].location, report.fault as u8));
        self.0
    }
}
