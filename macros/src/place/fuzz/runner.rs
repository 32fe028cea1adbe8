//! The program that runs the fuzzer's kernels on the simulator. It is not a module of this crate: the
//! fuzzer copies it beside `kernels.rs`, and reads a line from it for each kernel.
#![allow(warnings, arithmetic_overflow, unconditional_panic)]

use std::sync::Mutex;
use tilefold::prelude::{ReduceOp, Target, thread_id};
use tilefold::sim::{Fault, Simulator};
use tilefold::{Device, Error};

macro_rules! far_return { ($c:expr $(, $v:expr)?) => { if $c { return $($v)?; } } }
macro_rules! far_break {
    ($c:expr, $l:lifetime) => {
        if $c {
            break $l;
        }
    };
}
macro_rules! far_continue { ($c:expr, $l:lifetime) => { if $c { continue $l; } } }
macro_rules! far_let {
    ($v:ident = $e:expr) => {
        let $v = $e;
    };
}
macro_rules! far_assign {
    ($v:ident = $e:expr) => {
        $v = $e
    };
}
macro_rules! far_call { ($f:ident($($a:expr),*)) => { $f($($a),*) } }
macro_rules! far_mention {
    ($v:ident) => {
        hide($v)
    };
}

/// For each barrier that the running kernel has passed, whether the pass placed it.
static PASSED: Mutex<Vec<bool>> = Mutex::new(Vec::new());

fn note(is_placed: bool) {
    if thread_id() == 0 {
        PASSED.lock().unwrap().push(is_placed);
    }
}

/// What the pass takes for the library.
mod library {
    pub use tilefold::__private;

    pub mod arch {
        #[track_caller]
        pub fn barrier() {
            crate::note(true);
            tilefold::arch::barrier();
        }
    }
}

/// What the kernels use.
mod support {
    use tilefold::prelude::{AllReduceProblem, S, Tile, X};
    pub use tilefold::prelude::{
        BlockReduce2d, NoInit, Scratch, Shared, View, all_reduce, all_reduce_from, all_reduce_if,
        block_reduce, block_stride, static_for, thread_id,
    };

    pub type Halves = S<384>;
    pub type Block = AllReduceProblem<u32, S<64>, X>;
    pub type Warps = AllReduceProblem<u32, S<32, 2>, X>;
    pub type Threads = tilefold::distribution::ThreadAxes<S<64>, X>;
    pub type Own = Tile<u32, Threads>;
    pub type Length = S<192>;
    type Words = Shared<u32, Length>;
    pub type Kernel = fn(
        &mut Words,
        &mut Words,
        &mut Scratch<Block>,
        &mut Scratch<Warps>,
        View<u32>,
        usize,
        usize,
        &mut u32,
    );

    /// A sum modulo 4, which may note the barrier of its reduction.
    #[derive(Clone, Copy)]
    pub struct Sum(pub bool);
    pub const Noted: Sum = Sum(true);
    pub const Unnoted: Sum = Sum(false);

    pub fn mix(acc: u32, word: u32) -> u32 {
        (acc ^ word).wrapping_mul(0x9e37_79b1).rotate_left(13)
    }

    pub fn hide<T>(value: T) -> T {
        value
    }

    #[track_caller]
    pub fn barrier() {
        crate::note(false);
        tilefold::arch::barrier();
    }

    pub fn after_barriers(count: usize, body: &mut dyn FnMut(usize)) {
        for round in 0..count {
            barrier();
            body(round);
        }
    }

    pub fn lend(words: &Words, read: impl Fn() -> u32) -> u32 {
        barrier();
        mix(words.load::<Threads>().value(), read())
    }
}

impl ReduceOp<u32> for support::Sum {
    type Acc = u32;
    type Out = u32;

    fn identity(&self) -> u32 {
        0
    }

    fn lift(&self, x: u32) -> u32 {
        x % 4
    }

    fn combine(&self, left: u32, right: u32) -> u32 {
        left + right
    }

    fn finish(&self, sum: u32) -> u32 {
        if self.0 {
            note(false);
        }
        sum % 4
    }
}

include!("kernels.rs");

#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use crate::support::{Block, Length, Warps, mix};
    use tilefold::prelude::*;

    #[kernel(threads = 64)]
    pub fn run(
        number: usize,
        x: View<u32>,
        y: ViewMut<u32>,
        mut a: Shared<u32, Length>,
        mut b: Shared<u32, Length>,
        mut block: Scratch<Block>,
        mut warps: Scratch<Warps>,
    ) {
        let t = thread_id();
        for i in block_stride(192) {
            // SAFETY: the element is this thread's, and a barrier follows.
            unsafe {
                a.write_unsynced(i, mix(2, i as u32));
                b.write_unsynced(i, mix(3, i as u32));
            }
        }
        barrier();
        let mut acc = mix(1, t as u32);
        (crate::KERNELS[number].1)(&mut a, &mut b, &mut block, &mut warps, x, 2, 5, &mut acc);
        barrier();
        if y.cols() > 1 {
            y.set([t], acc);
            for i in block_stride(192) {
                y.set([64 + i], a[i]);
                y.set([256 + i], b[i]);
            }
        }
    }
}

/// The hash of the results, the barriers that the pass placed, and those that no race shows a need for.
fn check(number: usize) -> Result<(u32, usize, usize), Error> {
    let launch = |simulator: Simulator, outputs: usize| {
        let device = Device::from(simulator);
        let x = device.upload(&Vec::from_iter((0..64).map(|i| (i * 37 + 11) % 64)))?;
        let mut y = device.zeros(outputs)?;
        gpu::run::launch(&device, 1, number, &x, &mut y)?;
        y.to_vec()
    };
    let simulator = Simulator::new(Target::Sm90);
    PASSED.lock().unwrap().clear();
    let hash = launch(simulator, 64 + 2 * 192)?.into_iter().fold(0, support::mix);
    let passed = PASSED.lock().unwrap().clone();
    let placed = Vec::from_iter((0..passed.len()).filter(|&place| passed[place]));
    let is_needless = |place: &&usize| launch(simulator.skip_barrier(1 + **place), 1).is_ok();
    Ok((hash, placed.len(), placed.iter().filter(is_needless).count()))
}

fn main() {
    for (number, (seed, _)) in KERNELS.iter().enumerate() {
        match check(number) {
            Ok((hash, placed, needless)) => println!("{seed} {hash} {placed} {needless}"),
            Err(error) => println!("{seed} {}", error.to_string().replace('\n', ";")),
        }
    }
}
