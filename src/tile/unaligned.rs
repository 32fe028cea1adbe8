//! Moves rows that start anywhere, in runs of 16 bytes. Each thread has the elements that it always does.
//!
//! AMD moves 16 bytes at any address. NVIDIA needs aligned ones, so there a load cuts each run out of the
//! two aligned *vectors* that it straddles:
//!
//! ```text
//! vectors   |   A   |   B   |   C   |     lane 0 loads A, and gets B from lane 1
//! runs         |lane 0 |lane 1 |          lane 1 loads B, and as the last also C
//! ```
//!
//! No vector reaches outside the view. A thread with the head or the tail of a row reads its
//! elements one at a time.

use super::registers::Tile;
use super::window::{Run, Window};
use crate::arch::lanes::{from_thread, is_nvidia};
use crate::arch::memory::{Pointer, pack, unpack};
use crate::arch::{self, back_end};
use crate::distribution::{Distribution, Of};
use crate::element::Value;
use crate::meta::{Counted, unroll};
use crate::targets::instruction::{Chunk, Members};
use typenum::Unsigned;

/// Where one of a thread's runs lies.
#[derive(Clone, Copy)]
struct Place<T> {
    /// Its first vector, and how many bytes into that it starts. On AMD it is its own vector.
    vector: Pointer<T>,
    skew: u32,
    starts_inside: bool,
    /// Whether each of its two vectors lies inside the view.
    has_first: bool,
    has_second: bool,
}

/// A thread's part of a window with contiguous rows.
#[derive(Clone, Copy)]
struct Part<T> {
    first: Pointer<T>,
    row_stride: usize,
    /// The view's rows and columns from `first` on, as far as they matter.
    below: i32,
    beside: i32,
    /// Its columns before `first`, likewise.
    behind: i32,
    /// Whether some row starts within a vector. It is not worked out from `first`, so that `ptxas` can
    /// see that a warp stays together.
    is_skewed: bool,
}

impl<T: Value> Part<T> {
    const RUN: i32 = 16 / T::BYTES as i32;

    #[inline]
    fn new<D: Distribution>(window: Window<T>, before: usize) -> Self {
        arch::require_threads(D::THREADS);
        let (maps, thread) = (Of::<D>::MAPS, back_end::thread_id());
        let [top, left] = [maps.origin[0].apply(thread), maps.origin[1].apply(thread)];
        let ([rows, cols], row_stride) = (window.extents, window.strides[0]);
        let below = rows.min(D::ROWS) as i32 - top as i32;
        let reach = D::COLS + if is_nvidia() { Self::RUN as usize } else { 0 };
        let beside = cols.min(reach) as i32 - left as i32;
        let step = if D::ROWS > 1 { row_stride.wrapping_mul(T::BYTES) } else { 0 };
        Part {
            is_skewed: is_nvidia() && !(window.corner.address.addr() | step).is_multiple_of(16),
            first: window.corner.add((top as usize).wrapping_mul(row_stride)).add(left as usize),
            row_stride,
            below,
            beside: pick(below > 0, beside, 0),
            behind: before.min(Self::RUN as usize) as i32 + left as i32,
        }
    }

    /// Whether each of this lane's second vectors is a first one of the next lane. Threads may have
    /// different views and origins, so that is asked, of a warp that is all here.
    #[inline]
    fn continues_in_next_lane<D: Distribution>(self) -> bool {
        let (first, has_rows) = (self.first.address.addr() as u64, D::Rows::USIZE > 1);
        let beside = pick(self.behind >= Self::RUN, self.beside + Self::RUN, i32::MIN);
        let same_row =
            (of_next_lane(first) == first.wrapping_add(16)) & (of_next_lane(beside) == self.beside);
        let rows = (self.below, self.row_stride as u64);
        if has_rows { same_row & (of_next_lane(rows) == rows) } else { same_row }
    }

    #[inline]
    fn place<D: Distribution>(self, [row, col]: [usize; 2]) -> Place<T> {
        let maps = Of::<D>::MAPS;
        let [down, right] = [maps.offset[0].apply(row as u32), maps.offset[1].apply(col as u32)];
        let row = self.first.add((down as usize).wrapping_mul(self.row_stride));
        let skew = if is_nvidia() { row.address.addr() as u32 % 16 } else { 0 };
        let early = (skew / T::BYTES as u32) as i32;
        let beside = pick((down == 0) | ((down as i32) < self.below), self.beside, 0);
        let ends_inside = |vectors: i32| right as i32 + vectors * Self::RUN <= beside + early;
        Place {
            vector: row.add((early as usize).wrapping_neg()).add(right as usize),
            skew,
            starts_inside: (right as i32) < beside,
            has_first: ends_inside(1) & ((right > 0) | (early <= self.behind)),
            has_second: ends_inside(2),
        }
    }

    /// The runs, and whether they are right. They are not if this thread has the head or the tail of a
    /// row, or lacks the rest of its warp.
    ///
    /// # Safety
    /// The part's rows and columns are in a buffer of the running kernel.
    #[inline]
    unsafe fn load<D: Distribution>(self, padding: Option<T>) -> (PerRun<D>, bool) {
        let mut blank = Chunk::default();
        unroll::<Run<T, D>>(|i| pack(&mut blank, i, padding.unwrap_or(T::ZEROED)));
        let (mut runs, mut is_complete) = (PerRun::<D>::build(|_| None), true);
        Window::<T>::each_run::<D>(|cell| {
            let place = self.place::<D>(cell);
            // SAFETY: the caller's promise.
            runs.set_cell(cell, Some(unsafe { read_if(place.has_first, place.vector, blank) }));
            is_complete &= place.has_first | !place.starts_inside;
        });
        if const { T::BYTES < 8 } && self.is_skewed {
            // SAFETY: the caller's promise.
            is_complete &= unsafe { self.realign(&mut runs, padding.map(|_| blank)) };
        }
        (runs, is_complete)
    }

    /// Turns each run's first vector into the run, and says whether it could.
    ///
    /// # Safety
    /// As for `load`.
    #[inline]
    unsafe fn realign<D: Distribution>(self, runs: &mut PerRun<D>, padding: Option<Chunk>) -> bool {
        let shares = const { shares_vectors::<T, D>() };
        if shares && !back_end::whole_warp_is_here::<(T, D)>() {
            return false;
        }
        let is_helped = shares && self.continues_in_next_lane::<D>();
        let (mut seconds, mut is_complete) = (PerRun::<D>::build(|_| None), true);
        Window::<T>::each_run::<D>(|cell| {
            let Place { vector, skew, starts_inside, has_second, .. } = self.place::<D>(cell);
            let vector = vector.add(Self::RUN as usize);
            // SAFETY: the caller's promise.
            seconds.set_cell(
                cell,
                Some(unsafe { read_if(has_second & !is_helped, vector, Chunk::default()) }),
            );
            is_complete &= has_second | !starts_inside | (D::ROWS > 1 && skew == 0);
        });
        // Only now that all the loads are in flight.
        Window::<T>::each_run::<D>(|cell| {
            let place = self.place::<D>(cell);
            let [first, own] =
                [runs.cell(cell).unwrap_or_default(), seconds.cell(cell).unwrap_or_default()];
            let next = if shares { of_next_lane(first.0) } else { own.0 };
            let run = cut::<T>(first, chunk(|i| pick(is_helped, next[i], own.0[i])), place.skew);
            let outside = padding.unwrap_or(run);
            runs.set_cell(cell, Some(chunk(|i| pick(place.starts_inside, run.0[i], outside.0[i]))));
        });
        is_complete
    }
}

/// Sixteen bytes for each run, in its first cell.
type PerRun<D> = Tile<Chunk, D>;

/// # Safety
/// If it is wanted, the vector is in a buffer of the running kernel, and on NVIDIA is aligned.
#[inline]
unsafe fn read_if<T: Value>(is_wanted: bool, vector: Pointer<T>, otherwise: Chunk) -> Chunk {
    // Word by word, or LLVM would choose between two addresses, one on the stack.
    let Chunk([mut a, mut b, mut c, mut d]) = otherwise;
    if is_wanted {
        // SAFETY: the caller's promise.
        Chunk([a, b, c, d]) = unsafe {
            if is_nvidia() { vector.read_run(16 / T::BYTES) } else { vector.read_unaligned() }
        };
    }
    Chunk([a, b, c, d])
}

impl<T: Value> Window<T> {
    /// [`load`](Self::load) from global memory, where each row has `before` more elements to the left.
    ///
    /// # Safety
    /// Those, and every element inside the window, are in a buffer of the running kernel.
    #[inline]
    pub unsafe fn load_unaligned<D: Distribution>(
        self,
        before: usize,
        padding: Option<T>,
    ) -> Tile<T, D> {
        let part = Part::new::<D>(self, before);
        // Two vectors are no better than two elements.
        if (self.strides[1] == 1) & !(T::BYTES == 8 && part.is_skewed) {
            #[cfg(not(tilefold_device))]
            let _unheard = part.is_skewed.then(|| self.declare_reads::<D>());
            // SAFETY: the caller's promise.
            if let (runs, true) = unsafe { part.load::<D>(padding) } {
                let mut tile = Tile::build(|_| None);
                Self::each_run::<D>(|[row, col]| {
                    let is_some = part.place::<D>([row, col]).starts_inside | padding.is_some();
                    let run = runs.cell([row, col]).unwrap_or_default();
                    unroll::<Run<T, D>>(|i| {
                        tile.set_cell([row, col + i], is_some.then_some(unpack(run, i)))
                    });
                });
                return tile;
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.load_cells(padding) }
    }

    /// Tells the simulator this thread's own elements. Its vectors also reach into those of others, but
    /// what it drops races with nothing.
    #[cfg(not(tilefold_device))]
    fn declare_reads<D: Distribution>(self) -> crate::sim::thread::DeclaredReads {
        let address = self.addresses::<D>(false);
        crate::sim::thread::declare_reads(|reads| {
            Self::each_run::<D>(|[row, col]| {
                let mut inside = (col..col + Run::<T, D>::COUNT).map_while(|at| address([row, at]));
                if let Some(first) = inside.next() {
                    reads(first.address.addr(), (1 + inside.count()) * T::BYTES);
                }
            });
        })
    }

    /// [`store`](Self::store) to global memory. Only AMD writes runs that are not aligned.
    ///
    /// # Safety
    /// As for `store`.
    #[inline]
    pub unsafe fn store_unaligned<D: Distribution>(self, tile: &Tile<T, D>) {
        let address = self.addresses::<D>(true);
        if Of::<D>::MAPS.copy.apply(back_end::thread_id()) != 0 {
            return;
        }
        let takes_runs = if is_nvidia() { self.takes_runs::<D>() } else { self.strides[1] == 1 };
        Self::each_run::<D>(|[row, col]| {
            let (mut run, mut is_whole) = (Chunk::default(), takes_runs);
            unroll::<Run<T, D>>(|i| {
                let cell = tile.cell([row, col + i]);
                pack(&mut run, i, cell.unwrap_or(T::ZEROED));
                is_whole &= cell.is_some();
            });
            let last = Run::<T, D>::COUNT - 1;
            match address([row, col + last]).map(|end| end.add(last.wrapping_neg())) {
                // SAFETY: the run ends inside the window, and so is all inside.
                Some(start) if is_whole => unsafe {
                    if is_nvidia() {
                        start.write_run(last + 1, run)
                    } else {
                        start.write_unaligned(run)
                    }
                },
                _ => unroll::<Run<T, D>>(|i| {
                    if let (Some(value), Some(pointer)) =
                        (tile.cell([row, col + i]), address([row, col + i]))
                    {
                        // SAFETY: the address is inside the window.
                        unsafe { pointer.write(value) };
                    }
                }),
            }
        });
    }
}

/// Whether lanes hand vectors on: the second thread's runs lie just after the first's, and the elements
/// are narrow. With four to a run, shuffles save too few loads for the code that they take.
const fn shares_vectors<T: Value, D: Distribution>() -> bool {
    let origin = &Of::<D>::MAPS.origin;
    T::BYTES < 4
        && D::THREADS >= 32
        && origin[0].apply(1) == 0
        && origin[1].apply(1) as usize * T::BYTES == 16
}

#[inline]
fn of_next_lane<V: Value>(value: V) -> V {
    let next = back_end::thread_id().wrapping_add(1);
    from_thread(value, next, Members::all(u32::MAX as u64)).used()
}

/// Takes values, so that LLVM does not choose between two addresses on the stack.
#[inline]
fn pick<V>(condition: bool, chosen: V, other: V) -> V {
    if condition { chosen } else { other }
}

#[inline]
fn chunk(word: impl Fn(usize) -> u32) -> Chunk {
    Chunk([word(0), word(1), word(2), word(3)])
}

/// The 16 bytes that start `skew` bytes into `first`, which is a multiple of the size of `T`.
#[inline]
fn cut<T: Value>(Chunk([a, b, c, d]): Chunk, Chunk([e, f, g, h]): Chunk, skew: u32) -> Chunk {
    let by = |bytes: u32, far, near| pick(T::BYTES as u32 <= bytes && skew & bytes != 0, far, near);
    let [a, b, c, d, e, f] =
        [by(8, c, a), by(8, d, b), by(8, e, c), by(8, f, d), by(8, g, e), by(8, h, f)];
    let words = [by(4, b, a), by(4, c, b), by(4, d, c), by(4, e, d), by(4, f, e)];
    let bits = if T::BYTES < 4 { skew % 4 * 8 } else { 0 };
    chunk(|i| ((u64::from(words[i + 1]) << 32 | u64::from(words[i])) >> bits) as u32)
}
