//! Ranks as threads, each with a device of its own, and a transport that counts what they send.

use crate::support::*;
use rand::prelude::*;
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};
use tilefold::ops::Ranks;
use tilefold::{Buffer, Device, Error, Target};

/// One rank's end of the channels between all.
pub struct Thread {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    /// The bytes that it has given to each collective so far.
    pub rounds: Vec<usize>,
}

impl Thread {
    /// Sends `part(rank)` to each rank. A rank that has ended is an error, so that no test hangs.
    fn exchange<'a>(&self, part: impl Fn(usize) -> &'a [u8], into: &mut Buffer<u8>) -> Outcome {
        for (rank, to) in self.to.iter().enumerate() {
            to.send(part(rank).to_vec()).ok();
        }
        let parts: Result<Vec<_>, _> = self.from.iter().map(Receiver::recv).collect();
        let parts = parts.map_err(|_| Error::Unavailable("a rank has left".into()))?;
        assert!(
            parts.iter().all(|part| !part.is_empty() && part.len() * parts.len() == into.len())
        );
        into.write(0, &parts.concat())
    }
}

impl Ranks for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn all_gather(&mut self, own: &Buffer<u8>, all: &mut Buffer<u8>) -> Outcome {
        self.rounds.push(own.len());
        let own = own.to_vec()?;
        self.exchange(|_| &own, all)
    }

    fn all_to_all(&mut self, sent: &Buffer<u8>, received: &mut Buffer<u8>) -> Outcome {
        self.rounds.push(sent.len());
        let (each, sent) = (sent.len() / self.size(), sent.to_vec()?);
        self.exchange(|rank| &sent[rank * each..][..each], received)
    }
}

/// The vendors take turns. The first two run images where they can, and a GPU is rank 0.
pub fn device_of(rank: usize) -> Device {
    let target = [Target::Sm90, Target::Gfx942, Target::Gfx1100][rank % 3];
    let emulator = emulators(&[target]).pop().filter(|_| rank != 2 && target != Target::Gfx1100);
    let model = emulator.unwrap_or_else(|| Device::sim(target)).strict();
    GPU.clone().filter(|_| rank == 0).unwrap_or(model)
}

/// What `work` gives on each of `size` ranks.
pub fn on_ranks<R: Send>(size: usize, work: impl Fn(&mut Thread, &Device) -> R + Sync) -> Vec<R> {
    let new = |rank| Thread { rank, to: Vec::new(), from: Vec::new(), rounds: Vec::new() };
    let mut ranks: Vec<Thread> = (0..size).map(new).collect();
    for pair in 0..size * size {
        let (sender, receiver) = channel();
        ranks[pair / size].to.push(sender);
        ranks[pair % size].from.push(receiver);
    }
    std::thread::scope(|scope| {
        let start = |mut thread: Thread| {
            let (work, device) = (&work, device_of(thread.rank));
            scope.spawn(move || work(&mut thread, &device))
        };
        let threads: Vec<_> = ranks.into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// An axis of `len` in `size` shards, which are uneven and often empty.
pub fn cut(len: usize, size: usize, random: &mut SmallRng) -> Vec<Range<usize>> {
    let mut ends = vec![0, len];
    while ends.len() <= size {
        let again = *ends.choose(random).unwrap();
        ends.push(if random.random_ratio(1, 4) { again } else { random.random_range(0..=len) });
    }
    ends.sort();
    ends.windows(2).map(|ends| ends[0]..ends[1]).collect()
}

/// The part `shard` of the middle axis of row-major `values`, whose last two axes have `len` and `inner`.
pub fn shard_of<T: Copy>(values: &[T], [len, inner]: [usize; 2], shard: &Range<usize>) -> Vec<T> {
    let part = |slab: &[T]| slab[shard.start * inner..shard.end * inner].to_vec();
    values.chunks((len * inner).max(1)).flat_map(part).collect()
}

/// Every rank has got an error with those words.
#[track_caller]
pub fn assert_all_refused<T: std::fmt::Debug>(outcomes: Vec<Outcome<T>>, words: &str) {
    outcomes.into_iter().for_each(|outcome| assert_refused(outcome, words));
}
