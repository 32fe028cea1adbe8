//! Kernels that write no barrier. Each has the right result, the expected number of barriers, and a
//! race if any one of them is taken out.

use crate::support::*;
use tilefold::sim::{Fault, Simulator};
use tilefold::{Buffer, Device, Target};

#[tilefold::kernels(listings)]
pub mod gpu {
    use tilefold::prelude::*;

    type Out = ViewMut<u32, Fixed<1, 256>>;
    type In = View<u32, Fixed<1, 1024>>;
    type Slots = Shared<u32, S<256>>;
    type Block = AllReduceProblem<u32, S<256>, X>;
    type Fours = Reduce2dShape<S<1, 8>, S<1, 1024>, S<1, 128>, S<1, 4>>;
    type Strided = Reduce2dShape<S<1, 8>, S<1, 1024>, S<1, 32>, S<1, 1>>;

    #[kernel(threads = 256)]
    pub fn exchange(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        y.set([t], s[255 - t]);
    }

    #[kernel(threads = 256)]
    pub fn two_loops(x: In, y: Out, mut s: Slots) {
        let (t, rounds, mut sum) = (thread_id(), x.at([block_id()]) as usize, 0);
        for round in 0..rounds {
            if x.at([t + 256 * round]) == 0 {
                sum += 1;
            } else {
                s[t] = x.at([t]);
            }
        }
        for round in 0..rounds {
            if x.at([t + 256 * round]) == 0 {
                sum += 1;
            } else {
                sum += s[255 - t];
            }
        }
        y.set([t], sum);
    }

    #[kernel(threads = 256)]
    pub fn broadcast_twice(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        if t == 0 {
            s[0] = x.at([1]);
        }
        let first = s[0];
        if t == 0 {
            s[0] = x.at([2]);
        }
        y.set([t], 1000 * first + s[0]);
    }

    #[kernel(threads = 256)]
    pub fn own_slot(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        s[t] += 1;
        y.set([t], s[t]);
    }

    #[kernel(threads = 256)]
    pub fn own_slot_then_overlay(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        let own = s[t];
        let mut halves = s.overlay::<u16, S<512>>();
        halves[t] = own as u16 + 1;
        y.set([t], halves[t].into());
    }

    #[kernel(threads = 256)]
    pub fn tile_then_elements(
        x: In,
        y: Out,
        mut s: Shared<u32, S<1024>>,
        mut scratch: Scratch<Block>,
    ) {
        let t = thread_id();
        s.store(&x.load::<Fours>([0, 0]));
        let a = s[t];
        let b = s[t + 256];
        let c = s[t + 512];
        let d = s[t + 768];
        y.set([t], all_reduce(a + b + c + d, Sum, &mut scratch));
    }

    #[kernel(threads = 256)]
    pub fn one_reduce(x: In, y: Out, mut scratch: Scratch<Block>) {
        y.set([thread_id()], all_reduce(x.at([thread_id()]), Sum, &mut scratch));
    }

    #[kernel(threads = 256)]
    pub fn max_then_sum(x: In, y: Out, mut scratch: Scratch<Reduce2dProblem<u32, u32, Fours>>) {
        let x = x.load::<Fours>([0, 0]);
        let max = block_reduce(&x, Max, &mut scratch).value();
        y.set([thread_id()], max + block_reduce(&x, Sum, &mut scratch).value());
    }

    #[kernel(threads = 256)]
    pub fn reduce_in_a_loop(x: In, y: Out, mut scratch: Scratch<Block>) {
        let mut total = 0;
        for round in 0..x.at([0]) {
            total += all_reduce(round + 1, Sum, &mut scratch);
        }
        y.set([thread_id()], total);
    }

    type Columns = Reduce2dShape<S<8, 1>, S<8, 128>, S<1, 128>, S<1, 4>>;

    /// Its view's type knows the alignment, since the verifier of races cannot branch on an address.
    #[kernel(threads = 256)]
    pub fn large_scratch_twice(
        x: View<u32, Fixed<8, 128>>,
        y: Out,
        mut scratch: Scratch<Reduce2dProblem<u32, u32, Columns, PerColumn>>,
    ) {
        let x = x.load::<Columns>([0, 0]);
        y.store(&block_reduce(&x, Max, &mut scratch), [0]);
        y.store(&block_reduce(&x, Min, &mut scratch), [128]);
    }

    #[kernel(threads = 256)]
    pub fn explicit(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        barrier();
        y.set([t], s[255 - t]);
    }

    #[kernel(threads = 256)]
    pub fn halves_share_a_slot(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        if t.is_multiple_of(2) {
            s[t / 2] = x.at([t]);
        }
        y.set([t], s[t / 2]);
    }

    #[kernel(threads = 256)]
    pub fn same_tile(x: In, y: Out, mut s: Shared<u32, S<1024>>) {
        s.store(&x.load::<Fours>([0, 0]));
        y.set([thread_id()], s.load::<Fours>().to_registers::<4>(0)[1]);
    }

    #[kernel(threads = 256)]
    pub fn other_tile(x: In, y: Out, mut s: Shared<u32, S<1024>>) {
        s.store(&x.load::<Fours>([0, 0]));
        y.set([thread_id()], s.load::<Strided>().to_registers::<4>(0)[1]);
    }

    #[kernel(threads = 256)]
    pub fn own_elements_in_loops(
        x: In,
        y: Out,
        mut a: Shared<u32, S<1024>>,
        mut b: Shared<u32, S<1024>>,
        mut c: Shared<u32, S<4, 256>>,
    ) {
        let t = thread_id();
        for i in block_stride(1000) {
            a[i] = x.at([i]);
        }
        for k in 0..3 {
            b[4 * t + k] = a[t + 256 * k];
        }
        static_for::<0, 3, 1>(|k| c[[k, t]] = b[4 * t + k]);
        y.set([t], c[[2, t]] + b[4 * t + 1]);
    }

    #[kernel(threads = 256)]
    pub fn halving(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        let mut stride = 128;
        while stride > 0 {
            if t < stride {
                s[t] += s[t + stride];
            }
            stride /= 2;
        }
        y.set([t], s[0]);
    }

    #[kernel(threads = 256)]
    pub fn rotate_in_a_loop(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        for _ in 0..x.at([block_id()]) {
            s[t] = s[(t + 64) % 256];
        }
        y.set([t], s[t]);
    }

    fn put(s: &mut Slots, at: usize, value: u32) {
        s[at] = value;
    }

    fn mirror(s: &mut Slots, t: usize) {
        let other = s[255 - t];
        s[t] = other;
    }

    #[kernel(threads = 256)]
    pub fn helpers(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        put(&mut s, t, 0);
        if x.at([t]) > 100 {
            put(&mut s, t, x.at([t]));
        }
        mirror(&mut s, t);
        y.set([t], s[t]);
    }

    #[kernel(threads = 256)]
    pub fn after_an_early_return(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        if t >= 10 {
            return;
        }
        y.set([t], (0..3).map(|k| s[200 + t + k]).sum());
    }

    #[kernel(threads = 256)]
    pub fn read_in_a_condition(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        if s[255 - t] > 100 {
            s[t] = 0;
        }
        y.set([t], s[t]);
    }

    #[kernel(threads = 256)]
    pub fn a_reduce_s_barrier_serves(x: In, y: Out, mut s: Slots, mut scratch: Scratch<Block>) {
        let t = thread_id();
        s[t] = x.at([t]);
        let max = all_reduce(x.at([t]), Max, &mut scratch);
        y.set([t], max - s[255 - t]);
    }

    #[kernel(threads = 256)]
    pub fn a_closure_after_a_barrier(x: In, y: Out, mut s: Slots, mut scratch: Scratch<Block>) {
        let t = thread_id();
        all_reduce_if(true, [x.at([t])], NoInit, Max, &mut scratch, |max| {
            s[t] = max.wrapping_sub(t as u32)
        });
        y.set([t], s[255 - t]);
    }

    #[kernel(threads = 256)]
    pub fn closures_of_iterators(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        let once = 0..1;
        let written = once.map(|_| s[t] = x.at([t])).count() as u32;
        let best = *[t, (t + 3).min(255)].iter().max_by_key(|&&i| s[i]).unwrap();
        y.set([t], written + (0..1).map(move |_| s[best]).sum::<u32>());
    }

    #[kernel(threads = 256)]
    pub fn a_wrapped_closure(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        let other = after_a_barrier(Some(|| s[255 - t]));
        s[t] = other;
        y.set([t], s[t]);
    }

    fn after_a_barrier(read: Option<impl Fn() -> u32>) -> u32 {
        barrier();
        read.map_or(0, |read| read())
    }

    #[kernel(threads = 256)]
    pub fn guarded(x: In, y: Out) {
        let leads = thread_id() == 0;
        if leads {
            y.set([0], x.at([0]));
        }
        barrier();
        if leads {
            y.set([1], x.at([1]));
        }
    }

    #[kernel(threads = 64)]
    pub fn aliased(y: ViewMut<u32>, mut p: SharedSlice<u32>) {
        let t = thread_id();
        p[t] = t as u32;
        let got = p[63 - t];
        let mut q = p.overlay::<u32, S<64>>();
        q[t] = got;
        y.set([t], q[t]);
    }

    #[kernel(threads = 128)]
    pub fn many_rounds(y: ViewMut<u32>, mut scratch: Scratch<AllReduceProblem<u32, S<128>, X>>) {
        for round in 0..y.rows() {
            y.set([round, thread_id()], all_reduce(round as u32 + 1, Sum, &mut scratch));
        }
    }
}

pub struct Case {
    pub name: &'static str,
    pub launch: fn(&Device, &Buffer<u32>, &mut Buffer<u32>) -> Outcome,
    /// Barriers that a block passes, and barriers in the emitted code.
    pub passed: u64,
    #[cfg_attr(not(all(feature = "nvptx", feature = "amdgpu")), allow(dead_code))]
    pub emitted: Option<usize>,
    pub expected: fn(u32) -> u32,
}

/// Element `i` of the input. The first is also the trip count of the loops.
pub fn x(i: u32) -> u32 {
    i + 3
}

macro_rules! cases {
    ($($name:ident: $passed:literal, $emitted:expr, $expected:expr;)*) => {
        &[$(Case {
            name: stringify!($name),
            launch: |device, x, y| gpu::$name::launch(device, 1, x, y),
            passed: $passed,
            emitted: $emitted,
            expected: $expected,
        }),*]
    };
}
pub(crate) use cases;

// Where LLVM may unroll a loop that holds barriers, their number in the code is its own affair.
pub const CASES: &[Case] = cases! {
    exchange: 1, Some(1), |t| x(255 - t);
    two_loops: 1, Some(1), |t| 3 * x(255 - t);
    broadcast_twice: 3, Some(3), |_| 1000 * x(1) + x(2);
    own_slot: 0, Some(0), |t| x(t) + 1;
    own_slot_then_overlay: 1, Some(1), |t| x(t) + 1;
    tile_then_elements: 2, Some(2), |_| (0..1024).map(x).sum();
    one_reduce: 1, Some(1), |_| (0..256).map(x).sum();
    max_then_sum: 2, Some(2), |_| x(1023) + (0..1024).map(x).sum::<u32>();
    reduce_in_a_loop: 3, Some(1), |_| 256 * (1 + 2 + 3);
    large_scratch_twice: 3, Some(3), |t| if t < 128 { x(7 * 128 + t) } else { x(t - 128) };
    explicit: 1, Some(1), |t| x(255 - t);
    halves_share_a_slot: 1, Some(1), |t| x(t & !1);
    same_tile: 0, Some(0), |t| x(4 * t + 1);
    other_tile: 1, Some(1), |t| x(t + 256);
    own_elements_in_loops: 0, Some(0), |t| x(t + 512) + x(t + 256);
    halving: 9, None, |_| (0..256).map(x).sum();
    rotate_in_a_loop: 6, None, |t| x((t + 192) % 256);
    helpers: 2, Some(2), |t| if x(255 - t) > 100 { x(255 - t) } else { 0 };
    after_an_early_return: 1, Some(1), |t| if t < 10 { 3 * x(201 + t) } else { 0 };
    read_in_a_condition: 2, Some(2), |t| if x(255 - t) > 100 { 0 } else { x(t) };
    a_reduce_s_barrier_serves: 1, Some(1), |t| t;
    a_closure_after_a_barrier: 2, Some(2), |t| x(t);

    closures_of_iterators: 1, Some(1), |t| 1 + x((t + 3).min(255));
};

fn run(case: &Case, device: &Device) -> Outcome<Vec<u32>> {
    let x = device.upload(&(0..1024).map(x).collect::<Vec<_>>())?;
    output(device, 256, |y| (case.launch)(device, &x, y))
}

#[test]
fn each_kernel_is_right_with_the_expected_barriers() {
    check(CASES);
}

#[test]
fn each_barrier_is_needed() {
    check_needed(CASES);
}

pub fn check(cases: &[Case]) {
    for case in cases {
        for (device, got) in on_each(|device| run(case, device)) {
            assert_eq!(
                got,
                (0..256).map(case.expected).collect::<Vec<_>>(),
                "{} on {device}",
                case.name
            );
            if let Some(statistics) = device.statistics() {
                assert_eq!(statistics.barriers, case.passed, "{} on {device}", case.name);
            }
        }
    }
}

pub fn check_needed(cases: &[Case]) {
    for (case, target) in
        cases.iter().flat_map(|case| [Target::Sm90, Target::Gfx942].map(|target| (case, target)))
    {
        for barrier in 0..case.passed as usize {
            let outcome = run(case, &Simulator::new(target).skip_barrier(barrier).into());
            let fault = outcome.err().and_then(|error| Some(error.report()?.fault));
            assert_eq!(
                fault,
                Some(Fault::Race),
                "{} on {target} without barrier {barrier}",
                case.name
            );
        }
    }
}

#[test]
fn a_barrier_between_two_branches_is_passed_once() {
    let got = same_on_each(|device| {
        output(device, 256, |y| gpu::guarded::launch(device, 1, &device.upload(&[7u32; 1024])?, y))
    });
    assert_eq!(got[..3], [7, 7, 0]);
}

#[test]
fn buffers_over_the_same_bytes_do_not_race() {
    let got = same_on_each(|device| output(device, 64, |y| gpu::aliased::launch(device, 1, y, 64)));
    assert_eq!(got, (0..64).rev().collect::<Vec<u32>>());
}

#[test]
fn scratch_is_reused_in_a_loop() {
    let got = same_on_each(|device| {
        output(device, 64 * 128, |y| gpu::many_rounds::launch(device, 1, y.tensor_mut(&[64, 128])?))
    });
    assert_eq!(got, (1..=64).flat_map(|round| [128 * round; 128]).collect::<Vec<u32>>());
}

#[test]
fn scratch_is_reused_back_to_back() {
    let got = same_on_each(|device| {
        output(device, 256, |y| {
            gpu::max_then_sum::launch(device, 1, &device.upload(&[3u32; 1024])?, y)
        })
    });
    assert_eq!(got, [3 + 3072; 256]);
}

#[test]
fn barriers_hold_in_a_launch_from_a_destructor_during_a_panic() {
    struct Launches<'a>(&'a mut Option<Outcome<Vec<u32>>>);
    impl Drop for Launches<'_> {
        fn drop(&mut self) {
            *self.0 = Some(run(&CASES[0], &Device::sim(Target::Sm90)));
        }
    }
    let mut outcome = None;
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let _launches = Launches(&mut outcome);
        std::panic::resume_unwind(Box::new(()))
    }));
    assert!(unwound.is_err());
    assert_eq!(outcome.unwrap().unwrap(), (0..256).map(CASES[0].expected).collect::<Vec<_>>());
}

#[test]
fn a_closure_that_is_handed_on_still_gets_its_barrier() {
    let got = same_on_each(|device| {
        let x = device.upload(&(0..1024).collect::<Vec<u32>>())?;
        output(device, 256, |y| gpu::a_wrapped_closure::launch(device, 1, &x, y))
    });
    assert_eq!(got, (0..256).rev().collect::<Vec<u32>>());
}
