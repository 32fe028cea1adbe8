//! Radix selection in long rows: the k-th key is found a byte at a time, from a histogram.

use super::key::Key;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end, lanes};
use crate::distribution::{Axis, Distribution, Of, Reduced};
use crate::element::Element;
use crate::meta::{S, unroll};
use crate::targets::instruction::AtomicOp;
use crate::tile::Tile;

const BINS: usize = 256;

/// The bins of a lane.
const EACH: usize = BINS / 32;

/// A row has its bins, and then two places for a [`Choice`], which the passes use in turn.
const ROW_WORDS: usize = BINS + 4;

/// A digit, and how many keys are below all that start with the digits so far.
type Choice = (u32, u32);

/// The shared memory for the rows of `D`. It is none where they are too short to pay for a histogram.
pub(super) const fn bytes<D: Distribution, A: Axis>() -> usize {
    if D::ERROR.is_some() || D::THREADS < 32 || D::ENCODING.extents()[A::REDUCED] < BINS {
        return 0;
    }
    4 * ROW_WORDS * D::ENCODING.extents()[1 - A::REDUCED]
}

#[inline]
fn choice(row: Pointer<u32>, pass: u32) -> Pointer<Choice> {
    Pointer::new(row.space, row.add(BINS + 2 * (pass as usize % 2)).address)
}

/// Chooses the highest digit that has fewer than `k` keys below it, and clears the bins. 32 lanes call it
/// together.
///
/// # Safety
/// `row` has [`ROW_WORDS`], which no other thread is using.
#[inline]
unsafe fn choose(row: Pointer<u32>, pass: u32, k: u32) {
    let (lane, mut counts, mut own) = (back_end::thread_id() % 32, [0; EACH], 0u32);
    // SAFETY: the caller's promise.
    unsafe {
        unroll::<S<EACH>>(|at| {
            let bin = row.add(lane as usize * EACH + at);
            counts[at] = bin.read();
            bin.write(0);
            own = own.wrapping_add(counts[at]);
        });
        let (mut total, mut below) = (own, choice(row, pass).read().1);
        unroll::<S<5>>(|level| {
            let other = lanes::xor(total, 1 << level, true, lanes::logical_warp()).used();
            below = below.wrapping_add(if lane >> level & 1 == 1 { other } else { 0 });
            total = total.wrapping_add(other);
        });
        if ((below < k) | (lane == 0)) & ((below.wrapping_add(own) >= k) | (lane == 31)) {
            let mut chosen = (lane * EACH as u32, below);
            unroll::<S<{ EACH - 1 }>>(|at| {
                below = below.wrapping_add(counts[at]);
                chosen = if below < k { (chosen.0 + 1, below) } else { chosen };
            });
            choice(row, pass + 1).write(chosen);
        }
    }
}

/// For each row: the highest key of `bits` bits that has fewer than `k` below it, and how many it has.
///
/// # Safety
/// `first` has [`bytes`], which no thread is still using.
#[inline]
pub(super) unsafe fn threshold<K: Key, D: Distribution, A: Axis>(
    keys: &Tile<K, D>,
    [bits, k]: [u32; 2],
    first: Pointer<u32>,
) -> Tile<(K, u32), Reduced<D, A>> {
    let (rows, thread) = (const { bytes::<D, A>() / 4 / ROW_WORDS }, arch::thread_id());
    let row = |at: [usize; 2]| first.add(at[1 - A::REDUCED] * ROW_WORDS);
    let mut found = Tile::<_, Reduced<D, A>>::splat((K::ZERO, 0));
    // SAFETY: the caller's promise. Barriers part the counting from the choosing.
    unsafe {
        (thread..rows * ROW_WORDS).step_by(D::THREADS).for_each(|word| first.add(word).write(0));
        arch::synchronize();
        for pass in 0..bits / 8 {
            back_end::keep_rolled();
            let shift = bits - 8 * (pass + 1);
            if Of::<D>::MAPS.copy.apply(thread as u32) == 0 {
                keys.zip(&found.broadcast(), |key, (start, _)| {
                    (key ^ start).cast::<u64>() >> shift
                })
                .sweep(|digit, at| {
                    if digit < BINS as u64 {
                        row(at).add(digit as usize).atomic(AtomicOp::Add, 1);
                    }
                });
            }
            arch::synchronize();
            if thread / 32 < D::THREADS / 32 {
                for number in (thread / 32..rows).step_by(D::THREADS / 32) {
                    choose(first.add(number * ROW_WORDS), pass, k);
                }
            }
            arch::synchronize();
            found = found.map_at(|(start, _), at| {
                let (digit, below) = choice(row(at), pass + 1).read();
                (start | (u64::from(digit) << shift).cast(), below)
            });
        }
    }
    found
}
