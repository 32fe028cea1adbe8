//! A vector clock: for each of some keys, a time.
//!
//! A counter that n blocks arrive at has n clocks, each one key longer than the last. So clocks are
//! immutable Patricia trees that share their branches, and joining two costs only their difference.

use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

struct Node {
    /// A leaf's key, or the bits above `bit` that a branch's keys have in common.
    prefix: u64,
    /// The highest bit in which the keys differ. It is zero in a leaf.
    bit: u64,
    content: Content,
}

enum Content {
    Time(u32),
    Halves([Arc<Node>; 2]),
}

/// What one more key takes: a leaf and a branch, each with its reference counts.
pub const BYTES_PER_KEY: usize = 2 * (size_of::<Node>() + 2 * size_of::<usize>());

impl Node {
    fn covers(&self, key: u64) -> bool {
        key ^ self.prefix <= self.bit | self.bit.saturating_sub(1)
    }

    fn side(&self, key: u64) -> usize {
        usize::from(key & self.bit != 0)
    }

    fn has_halves(&self, [low, high]: &[Arc<Node>; 2]) -> bool {
        matches!(&self.content, Content::Halves([a, b]) if Arc::ptr_eq(a, low) && Arc::ptr_eq(b, high))
    }
}

fn join(a: &Arc<Node>, b: &Arc<Node>) -> Arc<Node> {
    if Arc::ptr_eq(a, b) {
        return a.clone();
    }
    let (wide, narrow) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    if !wide.covers(narrow.prefix) {
        let bit = 1 << (a.prefix ^ b.prefix).ilog2();
        let halves = if a.prefix & bit == 0 { [a, b] } else { [b, a] };
        let content = Content::Halves(halves.map(Arc::clone));
        return Arc::new(Node { prefix: a.prefix & !(bit | (bit - 1)), bit, content });
    }
    let halves = match (&wide.content, &narrow.content) {
        (Content::Halves(own), Content::Halves(other)) if wide.bit == narrow.bit => {
            [join(&own[0], &other[0]), join(&own[1], &other[1])]
        }
        (Content::Halves(own), _) => {
            let (mut halves, side) = (own.clone(), wide.side(narrow.prefix));
            halves[side] = join(&own[side], narrow);
            halves
        }
        (Content::Time(own), Content::Time(other)) if own < other => return narrow.clone(),
        (Content::Time(_), _) => return wide.clone(),
    };
    match [wide, narrow].into_iter().find(|node| node.has_halves(&halves)) {
        Some(same) => same.clone(),
        None => Arc::new(Node { content: Content::Halves(halves), ..**wide }),
    }
}

impl Clock {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Zero for a key that it lacks.
    pub fn get(&self, key: u64) -> u32 {
        let mut next = self.0.as_ref();
        while let Some(node) = next.filter(|node| node.covers(key)) {
            match &node.content {
                Content::Time(time) => return *time,
                Content::Halves(halves) => next = Some(&halves[node.side(key)]),
            }
        }
        0
    }

    pub fn raise(&mut self, key: u64, time: u32) {
        if self.get(key) < time {
            let leaf = Node { prefix: key, bit: 0, content: Content::Time(time) };
            self.join(&Clock(Some(Arc::new(leaf))));
        }
    }

    /// Takes the later time for each key.
    pub fn join(&mut self, other: &Clock) {
        if let Some(other) = &other.0 {
            self.0 = Some(self.0.as_ref().map_or_else(|| other.clone(), |own| join(own, other)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_agree_with_plain_arrays() {
        let key = |n: usize| (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 3 * 24);
        let mut pairs = vec![(Clock::default(), [0; 40]); 6];
        let mut state = 1u64;
        let mut random = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % below
        };
        for _ in 0..5000 {
            let other = pairs[random(6)].clone();
            let (clock, times) = &mut pairs[random(6)];
            match random(8) {
                0 => (*clock, *times) = (Clock::default(), [0; 40]),
                1 | 2 => {
                    clock.join(&other.0);
                    (0..40).for_each(|n| times[n] = times[n].max(other.1[n]));
                }
                _ => {
                    let (n, time) = (1 + random(39), random(100) as u32);
                    clock.raise(key(n), time);
                    times[n] = times[n].max(time);
                }
            }
            assert!((1..40).all(|n| clock.get(key(n)) == times[n]));
        }
    }
}
