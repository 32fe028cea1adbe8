//! The checker against the memory model itself, and against its stated size.

use tilefold_races::{Access, Checker, Observer, Ordering, Region, Scope, Shape, Verb};

const FENCE: Ordering = Ordering { acquires: true, releases: true, scope: Scope::Device };

fn checker(bytes: u64, most_bytes: usize) -> Checker {
    Checker::new(vec![Region { addresses: 0..bytes, writable: true, unwritten: None }], most_bytes)
}

fn observer(checker: &Checker, block: usize, threads: usize) -> Observer<'_> {
    let shape =
        Shape { cluster: 1, threads, lanes: 32, in_lockstep: false, has_near_scopes: false };
    let mut observer = Observer::new(checker, shape, &|_, _| ());
    observer.order.start(block as u64);
    observer
}

fn access(verb: Verb, bytes: usize) -> Access {
    Access { site: 0, verb, bytes, ordering: Ordering::default(), may_be_dropped: false }
}

/// Sets of events, a bit for each.
#[derive(Clone, Copy, Default)]
struct Thread {
    before: u128,
    seen: u128,
    released: u128,
}

/// Runs random steps until one races by the model, which keeps every event and all that precedes it.
/// Gives whether one did, and whether the checker found that.
fn run(mut seed: u64, blocks: usize, threads: usize) -> (bool, bool) {
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % below
    };
    let checker = checker(64, usize::MAX);
    let mut observers: Vec<_> =
        (0..blocks).map(|block| observer(&checker, block, threads)).collect();
    let mut all = vec![Thread::default(); blocks * threads];
    let (mut flags, mut events) = ([0; 2], Vec::<(u64, u64, bool)>::new());
    for _ in 0..300 {
        let (block, thread) = (random(blocks), random(threads));
        let (observer, own) = (&mut observers[block], &mut all[block * threads + thread]);
        match random(16) {
            0..6 => {
                observer.order.fence(thread, FENCE);
                own.before |= own.seen;
                own.released = own.before;
            }
            6..12 => {
                let verb = [Verb::AtomicRead, Verb::AtomicWrite, Verb::Update][random(9).min(2)];
                let flag = random(2);
                observer.access(&access(verb, 4), &[(thread, 32 + 4 * flag as u64)]);
                own.seen |= if verb == Verb::AtomicWrite { 0 } else { flags[flag] };
                match verb {
                    Verb::AtomicWrite => flags[flag] = own.released,
                    Verb::Update => flags[flag] |= own.released,
                    _ => {}
                }
            }
            12 => {
                observer.order.barrier();
                let block = &mut all[block * threads..][..threads];
                let pooled = block.iter().fold(0, |pooled, thread| pooled | thread.before);
                block.iter_mut().for_each(|thread| thread.before = pooled);
            }
            _ => {
                let (writes, bytes) =
                    (random(4) == 0, if threads == 1 { 4 } else { 1 << random(5) });
                let start = (random(16 / bytes) * bytes) as u64;
                let end = start + bytes as u64;
                let races = events.iter().enumerate().any(|(n, &(from, to, wrote))| {
                    from < end && start < to && (writes || wrote) && own.before >> n & 1 == 0
                });
                // Most races are skipped, or few runs would get far.
                if races && random(20) > 0 || events.len() == 128 {
                    continue;
                }
                let verb = if writes { Verb::Write } else { Verb::Read };
                observer.access(&access(verb, bytes), &[(thread, start)]);
                if races {
                    return (true, !checker.findings().is_empty());
                }
                assert_eq!(checker.findings(), []);
                own.before |= 1 << events.len();
                events.push((start, end, writes));
            }
        }
    }
    (false, false)
}

#[test]
fn it_finds_each_race_between_blocks_and_no_other() {
    let outcomes: Vec<_> = (0..5000).map(|seed| run(seed, 2 + seed as usize % 5, 1)).collect();
    assert!(outcomes.iter().all(|(races, is_found)| races == is_found));
    let racy = outcomes.iter().filter(|(races, _)| *races).count();
    assert!((500..4500).contains(&racy), "{racy}");
}

/// An element remembers only some of one block's readers, so fences among those can hide a race.
#[test]
fn with_several_threads_in_a_block_it_invents_no_race_and_misses_few() {
    let outcomes = (0..5000).map(|seed| run(seed, 1 + seed as usize % 3, 3));
    let found: Vec<_> =
        outcomes.filter(|(races, _)| *races).map(|(_, is_found)| is_found).collect();
    let missed = found.iter().filter(|&&is_found| !is_found).count();
    println!("missed {missed} of {}", found.len());
    assert!(found.len() > 500 && missed * 100 < found.len(), "{missed} of {}", found.len());
}

#[test]
fn its_tables_take_the_stated_multiple_of_the_data() {
    const BYTES: usize = 1 << 16;
    let all = [Verb::Write, Verb::Read, Verb::AtomicRead, Verb::Update];
    for (verbs, size, quarters) in
        [(1, 16, 7), (1, 4, 16), (2, 16, 13), (2, 4, 40), (4, 4, 88), (2, 1, 148)]
    {
        let fits = |most_bytes| {
            let checker = checker(BYTES as u64, most_bytes);
            let mut observer = observer(&checker, 0, 1);
            for (&verb, _) in all[..verbs].iter().cycle().zip(0..3 * verbs) {
                for address in (0..BYTES as u64).step_by(size) {
                    observer.access(&access(verb, size), &[(0, address)]);
                }
            }
            !checker.has_given_up()
        };
        assert!(fits(quarters * BYTES / 4) && !fits(quarters * BYTES / 4 - 1), "{verbs} {size}");
    }
}

#[test]
fn a_counter_that_many_blocks_arrive_at_takes_no_quadratic_time() {
    const BLOCKS: u64 = 100_000;
    let checker = checker(8 + 4 * BLOCKS, usize::MAX);
    let mut observer = observer(&checker, 0, 1);
    for block in 0..BLOCKS {
        observer.order.start(block);
        observer.access(&access(Verb::Write, 4), &[(0, 8 + 4 * block)]);
        observer.order.fence(0, FENCE);
        observer.access(&access(Verb::Update, 4), &[(0, 0)]);
        observer.order.fence(0, FENCE);
    }
    (0..BLOCKS).for_each(|block| observer.access(&access(Verb::Read, 4), &[(0, 8 + 4 * block)]));
    assert_eq!(checker.findings(), []);
}
