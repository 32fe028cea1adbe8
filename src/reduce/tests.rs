//! Runs the real lowering on plans that are made at run time, for encodings drawn at random.

use super::exchange::{gather, relay, stage, stages};
use super::plan::{Exchange, Plan, Strategy};
use super::warp::reduce_in_warp;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::distribution::{Encoding, Factor};
use crate::op::{Custom, ReduceOp, Sum};
use crate::sim::{self, Job, Simulator, Stop};
use crate::targets::Target;
use crate::targets::instruction::Space;
use rand::prelude::*;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A random encoding, with its own account of who holds what.
#[derive(Debug)]
struct Drawn {
    /// Rows, columns and copies.
    factors: [Vec<usize>; 3],
    /// Warps, lanes and registers, each as a list and a place in it.
    owners: [Vec<(usize, usize)>; 3],
}

impl Drawn {
    fn new(random: &mut SmallRng) -> Drawn {
        let mut drawn = Drawn { factors: Default::default(), owners: Default::default() };
        let mut room = [*[16, 64, 64, 128, 128, 256, 1024].choose(random).unwrap(), 4];
        for _ in 0..random.random_range(1..=6) {
            let owner = *[0, 0, 1, 1, 2].choose(random).unwrap();
            let list =
                *if owner == 2 { &[0, 1][..] } else { &[0, 0, 1, 1, 2] }.choose(random).unwrap();
            let room = &mut room[owner / 2];
            let len = if random.random() {
                1 << random.random_range(0..=usize::ilog2(*room))
            } else {
                random.random_range(1..=*room)
            };
            *room /= len;
            drawn.owners[owner].push((list, drawn.factors[list].len()));
            drawn.factors[list].push(len);
        }
        drawn.owners.iter_mut().for_each(|owned| owned.shuffle(random));
        drawn
    }

    fn encoding(&self) -> Encoding {
        let name = |&(list, place): &(usize, usize)| {
            [Factor::Row, Factor::Col, Factor::Replica][list](place)
        };
        let [warps, lanes, registers] =
            self.owners.each_ref().map(|owned| owned.iter().map(name).collect::<Vec<_>>());
        let [rows, cols, copies] = &self.factors;
        Encoding::new(rows, cols).replicas(copies).warps(&warps).lanes(&lanes).registers(&registers)
    }

    /// The row, the column and the copy that a thread holds in a register.
    fn locate(&self, thread: usize, register: usize) -> [usize; 3] {
        let mut position = [0; 3];
        for (owned, mut number) in
            [(self.owners[..2].concat(), thread), (self.owners[2].clone(), register)]
        {
            for &(list, place) in owned.iter().rev() {
                let factors = &self.factors[list];
                position[list] +=
                    number % factors[place] * factors[place + 1..].iter().product::<usize>();
                number /= factors[place];
            }
        }
        position
    }
}

/// Neither commutative nor associative, so its result pins down the whole tree.
fn tangle(left: u32, right: u32) -> u32 {
    (left.wrapping_mul(0x9e37_79b1) ^ right).rotate_left(11).wrapping_mul(0x85eb_ca6b)
}

fn pairwise(values: &[u32], combine: impl Fn(u32, u32) -> u32) -> u32 {
    let mut level = values.to_vec();
    while level.len() > 1 {
        level =
            level.chunks(2).map(|pair| pair.iter().copied().reduce(&combine).unwrap()).collect();
    }
    level[0]
}

/// Each thread's result for stages two and three over one value a thread.
fn run(
    results: &Encoding,
    target: Target,
    strategy: Strategy,
    values: &[u32],
    op: impl ReduceOp<u32, Acc = u32> + Sync,
) -> Vec<u32> {
    let plan = Plan::new(results, target.lanes() as u32);
    let exchange = Exchange::new(plan, 1, 1, strategy);
    let outputs: Vec<_> = values.iter().map(|_| AtomicU32::new(0)).collect();
    let entry = || {
        let (thread, scratch) =
            (arch::thread_id(), Pointer::new(Space::Shared, back_end::shared_base()));
        let mut acc = reduce_in_warp(|| &plan, values[thread], op);
        if plan.partials > 1 {
            // SAFETY: the job has the plan's slots, and the simulator checks each access anyway.
            unsafe {
                if stages(|| &exchange) {
                    stage(|| &exchange, scratch, 0, acc);
                }
                arch::barrier();
                if exchange.relay > 1 {
                    relay(|| &exchange, scratch, 0, op);
                    arch::barrier();
                }
                acc = gather(|| &exchange, scratch, 0, op);
            }
        }
        outputs[thread].store(acc, Relaxed);
    };
    let (simulator, shared_bytes) = (Simulator::new(target), 4 * plan.slots(1));
    let job = Job {
        cluster: 1,
        simulator,
        grid: [1; 3],
        threads: values.len(),
        shared_bytes,
        arguments: &[],
        regions: &[],
        entry: &entry,
        statistics: &Default::default(),
    };
    // SAFETY: the job has no global memory.
    match unsafe { sim::run(job) } {
        Ok(_) => outputs.into_iter().map(AtomicU32::into_inner).collect(),
        Err(Stop::Fault(report)) => panic!("{report}\non {target} with {exchange:?}"),
        Err(Stop::NoMemory(error)) => panic!("{error}"),
    }
}

fn check_random_encoding(seed: u64) -> usize {
    let random = &mut SmallRng::seed_from_u64(seed);
    let (drawn, axis) = (Drawn::new(random), random.random_range(0..2));
    let encoding = drawn.encoding();
    assert_eq!(encoding.error(), None, "{drawn:?}");
    let ([rows, cols], registers) = (encoding.extents(), encoding.per_thread().iter().product());

    // Each copy of the tile holds each element once, where the encoding says.
    let mut held = vec![0; rows * cols * drawn.factors[2].iter().product::<usize>()];
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for thread in 0..encoding.threads() {
        for register in 0..registers {
            let [row, col, copy] = drawn.locate(thread, register);
            assert_eq!(encoding.element(thread, register), [row, col], "{drawn:?}");
            held[(copy * rows + row) * cols + col] += 1;
            if register == 0 {
                groups.entry((copy, [col, row][axis])).or_default().push(thread);
            }
        }
    }
    assert!(held.iter().all(|&times| times == 1), "{drawn:?}");

    // Each thread of a group counts once, in the one order, and all of them get the result.
    let values: Vec<u32> = (0..encoding.threads()).map(|_| random.random()).collect();
    for lanes in [32, 64] {
        let target = Target::ALL
            .iter()
            .copied()
            .filter(|target| target.lanes() == lanes)
            .choose(random)
            .unwrap();
        let strategy = *[Strategy::Auto, Strategy::Tree, Strategy::TwoRound, Strategy::Linear]
            .choose(random)
            .unwrap();
        let ordered = strategy != Strategy::Linear && random.random_ratio(2, 3);
        let results = encoding.reduce(axis);
        let got = if ordered {
            run(&results, target, strategy, &values, Custom::new(0, tangle))
        } else {
            run(&results, target, strategy, &values, Sum)
        };
        for threads in groups.values() {
            let inputs: Vec<u32> = threads.iter().map(|&thread| values[thread]).collect();
            let expected = pairwise(&inputs, if ordered { tangle } else { u32::wrapping_add });
            assert!(
                threads.iter().all(|&thread| got[thread] == expected),
                "seed {seed}: axis {axis} of {drawn:?} on {target} by {strategy:?}"
            );
        }
    }
    encoding.threads()
}

#[test]
fn ten_thousand_random_encodings_count_each_element_once_in_one_order() {
    use rayon::prelude::*;
    let threads: Vec<usize> = (0..10_000).into_par_iter().map(check_random_encoding).collect();
    assert_eq!((threads.iter().min(), threads.iter().max()), (Some(&1), Some(&1024)));
}

#[test]
fn friendly_shapes_are_planned_without_guards_or_extra_barriers() {
    let plan = |rows: usize, cols: usize, lanes| {
        let encoding = Encoding::new(&[rows], &[cols]).lanes(&[Factor::Row(0), Factor::Col(0)]);
        let plan = Plan::new(&encoding.reduce(1), lanes);
        (plan.full_levels, plan.in_warp.levels, plan.partials, plan.slots(1))
    };
    assert_eq!(plan(1, 1024, 32), (5, 5, 32, 32));
    assert_eq!(plan(1, 1024, 64), (6, 6, 16, 16));
    assert_eq!(plan(32, 8, 32), (3, 3, 1, 0));
    assert_eq!(plan(1, 17, 32), (0, 5, 1, 0));
    assert_eq!(plan(1, 48, 32), (4, 5, 2, 2));
    assert_eq!(plan(1, 48, 64), (4, 6, 1, 0));
    assert_eq!(plan(16, 26, 32), (1, 1, 13, 208));
}
