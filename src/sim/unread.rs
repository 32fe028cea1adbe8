//! Finds the part of a view that a launch never reads, although it loads tiles from that view.
//!
//! A tile has a fixed shape, so a kernel that loads one for each row silently ignores the end of a
//! longer row. So does a grid that is too small for the rows.

use super::job::Region;
use super::report::{Fault, Finding, Report, Site};
use std::ops::Range;
use tilefold_races::Footprint;

/// What is known of a view. Of two, the lesser holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Usage {
    MayStayUnread,
    /// Tiles are loaded from it, on this line among others.
    Loaded(Site),
    NotLoaded,
}

/// One for each region.
pub(super) struct Usages(Vec<Usage>);

impl Usages {
    pub fn new(regions: &[Region]) -> Usages {
        Usages(vec![Usage::NotLoaded; regions.len()])
    }

    /// Notes a use of the view that starts at `base` and has these extents.
    pub fn note(&mut self, regions: &[Region], base: usize, extents: [usize; 2], usage: Usage) {
        for (region, known) in regions.iter().zip(&mut self.0) {
            let [rows, cols] = region.axes.frame().extents;
            // A `PerBlock` view is a part of its region, and so is a matrix of a batch.
            let is_part = (extents[0] < rows || region.axes.rank > 2)
                && base.wrapping_sub(region.start) < region.bytes;
            if extents[1] == cols && (is_part || extents[0] == rows && base == region.origin()) {
                match (*known, usage) {
                    (Usage::Loaded(a), Usage::Loaded(b)) if std::ptr::eq(a, b) => {}
                    _ => *known = usage.min(*known),
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Usages) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).min(*other));
    }

    /// A report for each view that was loaded in part. `footprint` gives that of an address.
    pub fn reports<'a>(
        &self,
        regions: &[Region],
        footprint: impl Fn(u64) -> Option<&'a Footprint>,
    ) -> Vec<Report> {
        let report = |(region, usage): (&Region, &Usage)| {
            let Usage::Loaded(site) = *usage else { return None };
            let footprint = footprint(region.start as u64)?;
            let address = runs(region).find_map(|run| footprint.first_untouched(run))?;
            let shape: Vec<_> = region.axes.shape().iter().map(usize::to_string).collect();
            let (name, shape) = (region.name, shape.join(" x "));
            let action = format!(
                "`{name}` has {shape} elements; cover them all, or call `{name}.allow_unread()`. Its tiles are loaded"
            );
            let finding = Finding::new(Fault::UnreadElement, Some(address as usize));
            let element = Region::name_of(std::slice::from_ref(region), address);
            Some(Report { element, ..*finding.by(0, action, Some(site)).in_block([0; 3]) })
        };
        regions.iter().zip(&self.0).filter_map(report).collect()
    }
}

/// A region's elements, as runs of neighbouring bytes.
fn runs(region: &Region) -> impl Iterator<Item = Range<u64>> {
    let address = |offset: usize| (region.start + offset * region.element) as u64;
    region.axes.runs().map(move |run| address(run.start)..address(run.end))
}
