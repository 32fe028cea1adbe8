//! The lanes that share a row, and how a thread finds its place in a launch.

use crate::arch::{back_end, lanes};
use crate::element::Value;
use crate::op::group::LaneGroup;
use crate::targets::instruction::{Members, Redux};

/// The lanes of a unit, which is a warp on NVIDIA and half a wave on CDNA. No order of combining knows
/// of more lanes than this, so none depends on the vendor.
pub const UNIT: u32 = 32;

/// The block size of most kernels. Small blocks spread a small input over the whole GPU.
pub const THREADS: usize = 64;

/// Neighbouring lanes of one unit, a power of two of them. The whole unit calls each method together.
#[derive(Clone, Copy)]
pub struct Group {
    /// The logarithm of their number.
    pub levels: u32,
}

impl Group {
    pub const UNIT: Group = Group { levels: UNIT.ilog2() };

    /// The smallest group with a lane for each of `count` things, or else a unit.
    #[inline]
    pub fn for_each_of(count: u32) -> Group {
        Group { levels: u32::BITS - (count.clamp(1, UNIT) - 1).leading_zeros() }
    }

    #[inline]
    pub fn lanes(self) -> u32 {
        1 << (self.levels & 7)
    }

    /// This lane's place in the group.
    #[inline]
    pub fn rank(self) -> u32 {
        back_end::thread_id() & (self.lanes() - 1)
    }

    /// The value of the lane at `rank`, which is taken modulo the number of lanes.
    #[inline]
    pub fn value_at<A: Value>(self, value: A, rank: u32) -> A {
        let thread = back_end::thread_id() & !(self.lanes() - 1) | rank & (self.lanes() - 1);
        lanes::from_thread(value, thread, members()).used()
    }

    /// The values of the lanes before this one, and those of all, each combined in the pairwise tree. More
    /// levels than a unit has count as a unit.
    #[inline]
    pub fn prefix<A: Value>(
        self,
        mut total: A,
        mut before: A,
        commutative: bool,
        combine: impl Fn(A, A) -> A,
    ) -> [A; 2] {
        seq_macro::seq!(LEVEL in 0..5 {
            if self.levels == LEVEL {
                return [before, total];
            }
            let other = lanes::xor(total, 1 << LEVEL, true, members()).used();
            let (is_later, with_other) = (back_end::thread_id() & 1 << LEVEL != 0, combine(other, before));
            before = if is_later { with_other } else { before };
            let (left, right) = if is_later && !commutative { (other, total) } else { (total, other) };
            total = combine(left, right);
        });
        [before, total]
    }
}

#[inline]
fn members() -> Members {
    let first = if lanes::is_wide() { back_end::thread_id() & UNIT } else { 0 };
    Members::all(u64::from(u32::MAX) << first)
}

impl LaneGroup for Group {
    #[inline]
    fn for_every_lane(self) -> Self {
        self
    }

    #[inline]
    fn tree<A: Value>(self, mut acc: A, commutative: bool, combine: impl Fn(A, A) -> A) -> A {
        seq_macro::seq!(LEVEL in 0..5 {
            if self.levels == LEVEL {
                return acc;
            }
            let other = lanes::xor(acc, 1 << LEVEL, true, members()).used();
            let is_lower = commutative || back_end::thread_id() & 1 << LEVEL == 0;
            let (left, right) = if is_lower { (acc, other) } else { (other, acc) };
            acc = combine(left, right);
        });
        acc
    }

    #[inline]
    fn redux(self, operation: Redux, word: u32) -> Option<u32> {
        if self.levels == Group::UNIT.levels {
            lanes::redux(operation, word, members())
        } else {
            None
        }
    }

    #[inline]
    fn favours_words(self) -> bool {
        true
    }
}

/// Whether this thread is in the block's first hardware warp, which is one unit or two.
#[inline]
pub fn in_first_warp() -> bool {
    back_end::thread_id() < if lanes::is_wide() { 2 * UNIT } else { UNIT }
}

/// Thread 0's `flag`, for all of the first hardware warp. AMD can then branch on it without masks.
#[inline]
pub fn first_thread_says(flag: bool) -> bool {
    lanes::from_first_lane(u32::from(flag)).used() != 0
}

/// This block's number. Launches are cut so that even a thread's fits in 31 bits.
#[inline]
pub fn block() -> u32 {
    back_end::block_index()[0] as u32
}

/// This thread's number in the launch.
#[inline]
pub fn thread() -> u32 {
    block() * back_end::block_threads() + back_end::thread_id()
}

crate::value! {
    /// Division of numbers below 2^31 as a product and a shift, since no GPU has an instruction for it.
    pub struct Divisor {
        pub divisor: u32,
        factor: u32,
        shift: u32,
    }
}

impl Divisor {
    /// `divisor` is from 1 to 2^31.
    pub fn new(divisor: usize) -> Divisor {
        let shift = divisor.next_power_of_two().ilog2();
        let factor = (1u64 << (31 + shift)).div_ceil(divisor as u64);
        Divisor { divisor: divisor as u32, factor: factor as u32, shift }
    }

    /// The quotient and the remainder.
    #[inline]
    pub fn divide(self, number: u32) -> (u32, u32) {
        let high = (u64::from(number << 1) * u64::from(self.factor)) >> 32;
        let quotient = high as u32 >> (self.shift & 31);
        (quotient, number - quotient * self.divisor)
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn a_divisor_agrees_with_division() {
        let edges = (0..=31).flat_map(|bits| [(1u32 << bits) - 1, 1 << bits, (1 << bits) + 1]);
        let edges: Vec<u32> = edges.chain([3, 7, 25, 641, 50_257, 1_234_567_891]).collect();
        for &by in edges.iter().filter(|&&by| (1..=1 << 31).contains(&by)) {
            let highest = (i32::MAX as u32 / by * by).saturating_sub(1);
            for &number in edges.iter().chain(&[highest]).filter(|&&number| number < 1 << 31) {
                let got = Divisor::new(by as usize).divide(number);
                assert_eq!(got, (number / by, number % by), "{number} by {by}");
            }
        }
    }
}
