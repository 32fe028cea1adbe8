//! What launches have touched of some memory, without the order among their threads.

use crate::access::Class;
use crate::bytes::{ByteSet, lowest, words};
use std::ops::Range;

/// The bytes that were touched, by class.
#[derive(Clone, Default)]
pub struct Footprint(pub(crate) [ByteSet; 4]);

/// From the lowest to the highest byte that one site has touched in one stretch of memory.
#[derive(Clone, Debug)]
pub struct Reach {
    /// As in [`Access`](crate::Access).
    pub site: usize,
    /// How it touched them.
    pub class: Class,
    /// It may have skipped some.
    pub addresses: Range<u64>,
}

impl Footprint {
    /// Adds all of `other`.
    pub fn unite(&mut self, other: &Footprint) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| own.unite(other));
    }

    /// Adds the bytes that were written to `set`.
    pub fn add_writes_to(&self, set: &mut ByteSet) {
        set.unite(&self.0[Class::Write as usize]);
        set.unite(&self.0[Class::AtomicWrite as usize]);
    }

    /// The lowest of `addresses` that was not touched at all.
    pub fn first_untouched(&self, addresses: Range<u64>) -> Option<u64> {
        words(addresses).find_map(|(first, bits)| {
            lowest(first, self.0.iter().fold(bits, |bits, set| bits & !set.word(first)))
        })
    }

    /// The lowest address at which the two conflict, and how each touches it.
    pub fn first_conflict(&self, other: &Footprint) -> Option<(u64, [Class; 2])> {
        let pairs = Class::ALL.into_iter().flat_map(|own| Class::ALL.map(|theirs| [own, theirs]));
        let meeting = |pair @ [own, theirs]: [Class; 2]| {
            Some((self.0[own as usize].first_common(&other.0[theirs as usize])?, pair))
        };
        pairs.filter(|[own, theirs]| own.conflicts_with(*theirs)).filter_map(meeting).min()
    }
}
