//! A merge sort of rows in shared memory, in which each thread makes one *run* of each round's result.
//!
//! A thread first sorts its run in registers. Each round then merges neighbouring sorted stretches.
//! Every second stretch is stored backwards, so a pair rises to a peak and falls again:
//!
//! ```text
//! 1 4 6 9 | 8 5 3 2
//! ```
//!
//! To merge is to take the lesser end, again and again. Neither end needs a bound, since one that leaves
//! its stretch only meets greater entries.

use super::entry::Entry;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::meta::{Extents, unroll};
use core::marker::PhantomData;
use core::mem::MaybeUninit;

/// A thread holds no more of a tile.
pub(super) const LONGEST_RUN: usize = 256;

/// The passes of Batcher's merge exchange for `len` entries, and their number. In the pass
/// `[bit, value, distance]`, each `i` with `i & bit == value` is compared with `i + distance`.
const fn passes(len: usize) -> ([[usize; 3]; 36], usize) {
    let (mut table, mut count, top) = ([[0; 3]; 36], 0, len.next_power_of_two() / 2);
    let mut bit = top;
    while bit > 0 {
        (table[count], count) = ([bit, 0, bit], count + 1);
        let mut reach = top;
        while reach > bit {
            (table[count], count, reach) = ([bit, bit, reach - bit], count + 1, reach / 2);
        }
        bit /= 2;
    }
    (table, count)
}

struct Passes<Len>(PhantomData<Len>);

impl<Len: Extents> Extents for Passes<Len> {
    const DIMS: &'static [usize] = &[passes(Len::DIMS[0]).1];
}

/// `Len` entries in a thread's registers, the least first. An odd length keeps the threads on different
/// banks of shared memory.
pub(crate) struct Run<E, Len>([MaybeUninit<E>; LONGEST_RUN], PhantomData<Len>);

impl<E: Entry, Len: Extents> Run<E, Len> {
    const LEN: u32 = Len::DIMS[0] as u32;
    const SIZE: u32 = E::BYTES as u32;

    #[inline]
    pub fn new() -> Self {
        Run([const { MaybeUninit::uninit() }; LONGEST_RUN], PhantomData)
    }

    /// Takes the entries from `first` on, and sorts them.
    ///
    /// # Safety
    /// They are in shared memory.
    #[inline]
    unsafe fn sort(&mut self, first: Pointer<E>) {
        // SAFETY: the caller's promise.
        unroll::<Len>(|at| _ = self.0[at].write(unsafe { first.add(at).read() }));
        unroll::<Passes<Len>>(|pass| {
            let [bit, value, distance] = const { &passes(Len::DIMS[0]).0 }[pass];
            unroll::<Len>(|at| {
                if at & bit == value && at + distance < Self::LEN as usize {
                    // SAFETY: both have just been written.
                    let (a, b) =
                        unsafe { (self.0[at].assume_init(), self.0[at + distance].assume_init()) };
                    let is_right = a.goes_before(b);
                    self.0[at].write(if is_right { a } else { b });
                    self.0[at + distance].write(if is_right { b } else { a });
                }
            });
        });
    }

    /// Takes the entries that come after the `skipped` least, of the `len` at `pair`. Those rise and
    /// then fall, and fewer than twice `step` of the skipped ones are on the rising side.
    ///
    /// # Safety
    /// They are in shared memory, and a whole run comes after the skipped ones.
    #[inline]
    pub unsafe fn merge(&mut self, pair: Pointer<E>, [len, skipped]: [u32; 2], mut step: u32) {
        // What remains is a window. It moves right while its left end is less than the entry past it.
        let (window, most, mut start) = ((len - skipped) * Self::SIZE, skipped * Self::SIZE, 0);
        step = if skipped == 0 { 0 } else { step * Self::SIZE };
        // SAFETY: the window never moves further than the skipped entries, and then only shrinks.
        unsafe {
            while step >= Self::SIZE {
                back_end::keep_rolled();
                let tried = (start + step).min(most);
                let left = pair.add_bytes(tried - Self::SIZE);
                let moves = left.read().goes_before(left.add_bytes(window).read());
                (start, step) = (if moves { tried } else { start }, step / 2);
            }
            // The right end is an offset behind `beyond`, which grows with each entry that is taken.
            let mut left = pair.add_bytes(start);
            unroll::<Len>(|taken| {
                let beyond = left.add_bytes(window);
                let (a, b) = (left.read(), beyond.add((taken + 1).wrapping_neg()).read());
                let is_left = a.goes_before(b);
                self.0[taken].write(if is_left { a } else { b });
                left = left.add_bytes(if is_left { Self::SIZE } else { 0 });
            });
        }
    }

    /// # Safety
    /// The run has been taken, and shared memory has room from `first` on, in that direction.
    #[inline]
    pub unsafe fn write(&self, first: Pointer<E>, is_backwards: bool) {
        let step = if is_backwards { usize::MAX } else { 1 };
        // SAFETY: the caller's promise.
        unroll::<Len>(|at| unsafe {
            first.add(at.wrapping_mul(step)).write(self.0[at].assume_init())
        });
    }
}

/// Sorts rows of `runs` runs each. `own` is this thread's row and the number of its run there, if it has
/// one. The whole block calls this, after a barrier, and it ends with one.
///
/// # Safety
/// The rows are in shared memory, and each of their runs is one thread's.
#[inline]
pub(crate) unsafe fn sort_rows<E: Entry, Len: Extents>(own: Option<(Pointer<E>, u32)>, runs: u32) {
    let (mut run, len, mut span) = (Run::<E, Len>::new(), Run::<E, Len>::LEN, 1);
    // The first run of this thread's stretch, and how many that has.
    let stretch = |number: u32, span: u32| {
        let first = number & !(span - 1);
        (first, span.min(runs - first))
    };
    // SAFETY: the caller's promise. A barrier lies between each round's reads and its writes, but for the
    // first, in which no thread reads another's run.
    unsafe {
        if let Some((row, number)) = own {
            run.sort(row.add((number * len) as usize));
        }
        loop {
            back_end::keep_rolled();
            if let Some((row, number)) = own {
                let ((first, count), is_backwards) = (stretch(number, span), number & span != 0);
                let mirrored = (2 * first + count - number) * len - 1;
                let place = if is_backwards { mirrored } else { number * len };
                run.write(row.add(place as usize), is_backwards);
            }
            arch::synchronize();
            if span >= runs {
                return;
            }
            let step = span << len.ilog2();
            span *= 2;
            if let Some((row, number)) = own {
                let (first, count) = stretch(number, span);
                let pair = row.add((first * len) as usize);
                run.merge(pair, [count * len, (number - first) * len], step);
            }
            arch::synchronize();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{LONGEST_RUN, passes};

    /// A network that sorts every list of zeros and ones sorts anything. Longer ones get a few lists.
    #[test]
    fn the_network_sorts() {
        for len in 1..=LONGEST_RUN {
            let (table, count) = passes(len);
            for case in 0..if len <= 13 { 1 << len } else { 4 } {
                let value =
                    |at: usize| if len <= 13 { case >> at & 1 } else { (at + case).pow(3) % 257 };
                let mut list: Vec<usize> = (0..len).map(value).collect();
                for &[bit, value, distance] in &table[..count] {
                    for at in (0..len - distance).filter(|at| at & bit == value) {
                        if list[at] > list[at + distance] {
                            list.swap(at, at + distance);
                        }
                    }
                }
                assert!(list.is_sorted(), "{len} entries, case {case}");
            }
        }
    }
}
