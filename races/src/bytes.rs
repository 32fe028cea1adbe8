//! Sets of addresses: a bit for each byte, in pages that are made when they are first needed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The bytes of a page. It starts at a multiple of them.
pub const PAGE: usize = 4096;

const WORDS: usize = PAGE / 64;

/// For each word that holds bits of `addresses`, its first address and those bits.
#[inline]
pub fn words(Range { start, end }: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    (start / 64..end.div_ceil(64)).map(move |word| {
        let first = word * 64;
        (first, !0 << start.saturating_sub(first) & !0 >> (first + 64).saturating_sub(end))
    })
}

/// The number of an address's page, and that of its word there.
#[inline]
fn split(address: u64) -> (u64, usize) {
    (address / PAGE as u64, address as usize % PAGE / 64)
}

/// A `T` for each page of some addresses, which any core may make.
pub struct Paged<T> {
    numbers: Range<u64>,
    pages: OnceLock<Box<[OnceLock<Box<T>>]>>,
}

impl<T> Paged<T> {
    pub fn new(addresses: &Range<u64>) -> Self {
        let numbers = split(addresses.start).0..addresses.end.div_ceil(PAGE as u64);
        Paged { numbers, pages: OnceLock::new() }
    }

    #[inline]
    pub fn get(&self, number: u64) -> Option<&T> {
        self.pages.get()?[(number - self.numbers.start) as usize].get().map(Box::as_ref)
    }

    #[inline]
    pub fn make(&self, number: u64, new: impl FnOnce() -> T) -> &T {
        let all = || self.numbers.clone().map(|_| OnceLock::new()).collect();
        self.pages.get_or_init(all)[(number - self.numbers.start) as usize]
            .get_or_init(|| Box::new(new()))
    }

    /// Those that were made, with their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        let pages = self.numbers.clone().zip(self.pages.get().into_iter().flatten());
        pages.filter_map(|(number, page)| Some((number, &**page.get()?)))
    }
}

/// A set that all cores add to.
pub type Marks = Paged<[AtomicU64; WORDS]>;

impl Marks {
    #[inline]
    pub fn insert(&self, addresses: Range<u64>) {
        for (first, bits) in words(addresses) {
            let (page, word) = split(first);
            let word = &self.make(page, || [const { AtomicU64::new(0) }; WORDS])[word];
            // What all blocks read would otherwise go back and forth between the cores' caches.
            if word.load(Relaxed) & bits != bits {
                word.fetch_or(bits, Relaxed);
            }
        }
    }

    pub fn word(&self, first: u64) -> u64 {
        let (page, word) = split(first);
        self.get(page).map_or(0, |page| page[word].load(Relaxed))
    }

    pub fn into_set(self) -> ByteSet {
        let pages = self.numbers.zip(self.pages.into_inner().into_iter().flatten());
        let plain = |page: Box<[AtomicU64; WORDS]>| Box::new(page.map(AtomicU64::into_inner));
        ByteSet(pages.filter_map(|(n, page)| Some((n, plain(page.into_inner()?)))).collect())
    }
}

/// A set of addresses.
#[derive(Clone, Default)]
pub struct ByteSet(BTreeMap<u64, Box<[u64; WORDS]>>);

impl ByteSet {
    fn page(&mut self, number: u64) -> &mut [u64; WORDS] {
        self.0.entry(number).or_insert_with(|| Box::new([0; WORDS]))
    }

    pub(crate) fn word(&self, first: u64) -> u64 {
        let (page, word) = split(first);
        self.0.get(&page).map_or(0, |page| page[word])
    }

    /// Adds these addresses.
    pub fn insert(&mut self, addresses: Range<u64>) {
        for (first, bits) in words(addresses) {
            let (page, word) = split(first);
            self.page(page)[word] |= bits;
        }
    }

    /// Adds those of `other`.
    pub fn unite(&mut self, other: &ByteSet) {
        for (&number, page) in &other.0 {
            self.page(number).iter_mut().zip(page.iter()).for_each(|(own, bits)| *own |= bits);
        }
    }

    /// The lowest of `addresses` that is not in it.
    pub fn first_missing(&self, addresses: Range<u64>) -> Option<u64> {
        words(addresses).find_map(|(first, bits)| lowest(first, bits & !self.word(first)))
    }

    /// The lowest address that is in both.
    pub(crate) fn first_common(&self, other: &ByteSet) -> Option<u64> {
        self.0.iter().find_map(|(number, own)| {
            let both = own.iter().zip(other.0.get(number)?.iter()).map(|(a, b)| a & b);
            (number * PAGE as u64..).step_by(64).zip(both).find_map(|(at, bits)| lowest(at, bits))
        })
    }
}

/// The address of the lowest of a word's `bits`.
pub fn lowest(first: u64, bits: u64) -> Option<u64> {
    (bits != 0).then(|| first + u64::from(bits.trailing_zeros()))
}
