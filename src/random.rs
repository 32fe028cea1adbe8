//! Random numbers that are the same in a kernel and on the host.
//!
//! [`Philox`] has no state to carry along: each number follows from a seed, a stream and an offset. So a
//! thread can draw from the index of its element, and the result does not depend on the grid.
//!
//! ```
//! #[tilefold::kernels(targets(sm_90))]
//! mod gpu {
//!     use tilefold::prelude::*;
//!     use tilefold::random::{Philox, uniform_f32};
//!
//!     #[kernel(threads = 64)]
//!     pub fn dropout(x: ViewMut<f32>, seed: u64) {
//!         let at = block_id() * 64 + thread_id();
//!         let [word, ..] = Philox::new(seed).words(at as u64);
//!         x.set([at], if uniform_f32(word) < 0.5 { 0.0 } else { 2.0 * x.at([at]) });
//!     }
//! }
//!
//! # fn main() -> Result<(), tilefold::Error> {
//! use tilefold::random::{Philox, uniform_f32};
//!
//! let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
//! let mut x = device.upload(&[1.0; 64])?;
//! gpu::dropout::launch(&device, 1, &mut x, 7)?;
//! for (at, y) in (0..).zip(x.to_vec()?) {
//!     assert_eq!(y == 0.0, uniform_f32(Philox::new(7).words(at)[0]) < 0.5);
//! }
//! # Ok(())
//! # }
//! ```

const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];

/// What each round adds to the key.
const INCREMENTS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

crate::value! {
    /// Philox 4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw. It is not for
    /// cryptography.
    ///
    /// The key is the seed. The counter is the offset and then the stream, each with its low word first.
    /// These numbers stay the same in every release.
    #[derive(Debug, PartialEq, Eq)]
    pub struct Philox {
        seed: u64,
        stream: u64,
    }
}

#[inline]
const fn halves(both: u64) -> [u32; 2] {
    [both as u32, (both >> 32) as u32]
}

impl Philox {
    /// Stream 0 of `seed`.
    #[inline]
    pub const fn new(seed: u64) -> Self {
        Philox { seed, stream: 0 }
    }

    /// Another stream of the same seed. No two share a counter.
    #[inline]
    #[must_use]
    pub const fn stream(self, stream: u64) -> Self {
        Philox { stream, ..self }
    }

    /// The four words at `offset`. Each offset has four of its own.
    #[inline]
    pub const fn words(self, offset: u64) -> [u32; 4] {
        let ([mut a, mut b], [mut c, mut d]) = (halves(offset), halves(self.stream));
        let [low, high] = halves(self.seed);
        seq_macro::seq!(ROUND in 0..10 {
            let key = [
                low.wrapping_add(INCREMENTS[0].wrapping_mul(ROUND)),
                high.wrapping_add(INCREMENTS[1].wrapping_mul(ROUND)),
            ];
            let (of_a, of_c) = (halves(a as u64 * MULTIPLIERS[0]), halves(c as u64 * MULTIPLIERS[1]));
            [a, b, c, d] = [of_c[1] ^ b ^ key[0], of_c[0], of_a[1] ^ d ^ key[1], of_a[0]];
        });
        [a, b, c, d]
    }
}

/// A multiple of 2^-24 from 0 up to but without 1, from the highest bits of a random word.
#[inline]
pub const fn uniform_f32(word: u32) -> f32 {
    (word >> 8) as f32 * (f32::EPSILON / 2.0)
}

/// A multiple of 2^-53 from 0 up to but without 1, from two random words, the low one first.
#[inline]
pub const fn uniform_f64([low, high]: [u32; 2]) -> f64 {
    ((high as u64) << 21 | (low >> 11) as u64) as f64 * (f64::EPSILON / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counter, the key and the result on the three `philox4x32 10` lines of Random123's `kat_vectors`.
    #[test]
    fn philox_gives_the_published_answers() {
        let answers = [
            ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
            ([!0; 4], [!0; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
            (
                [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
                [0xa4093822, 0x299f31d0],
                [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
            ),
        ];
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        for ([a, b, c, d], [low, high], words) in answers {
            assert_eq!(Philox::new(join(low, high)).stream(join(c, d)).words(join(a, b)), words);
        }
    }

    #[test]
    fn uniform_floats_include_zero_and_exclude_one() {
        assert_eq!([0, 1 << 31, !0].map(uniform_f32), [0.0, 0.5, 1f32.next_down()]);
        assert_eq!([[0; 2], [0, 1 << 31], [!0; 2]].map(uniform_f64), [0.0, 0.5, 1f64.next_down()]);
    }
}
