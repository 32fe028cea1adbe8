//! Atomics in shared and global memory, and the barriers around the former.

use crate::support::*;
use rand::prelude::*;
use tilefold::element::{Element, Number};
use tilefold::sim::{Fault, Simulator};
use tilefold::{Buffer, Device, Target};

#[tilefold::kernels]
mod gpu {
    use tilefold::prelude::*;
    use tilefold::tile::{Atomic, AtomicFloat};

    /// Each row of `y` and of `s` has three elements, for one operation. The last row counts by
    /// compare-and-swap. `old` gets what the additions and the exchanges found.
    #[kernel(threads = 77, instances(<i32>, <u64>))]
    pub fn integers<T: Atomic>(
        x: View<T>,
        y: ViewMut<T>,
        from_shared: ViewMut<T>,
        old: ViewMut<[T; 2]>,
        mut s: Shared<T, S<8, 3>>,
    ) {
        let (t, own) = (thread_id(), x.at([thread_id()]));
        for i in block_stride(24) {
            s[i] = from_shared.at([i]);
        }
        let added = s.atomic_add([0, t % 3], own);
        s.atomic_min([1, t % 3], own);
        s.atomic_max([2, t % 3], own);
        s.atomic_and([3, t % 3], own);
        s.atomic_or([4, t % 3], own);
        s.atomic_xor([5, t % 3], own);
        old.set([t], [added, s.atomic_exchange([6, t % 3], own)]);
        let mut guess = T::ZERO;
        loop {
            match s.atomic_compare_exchange([7, t % 3], guess, guess.plus(T::ONE)) {
                found if found == guess => break,
                found => guess = found,
            }
        }
        for i in block_stride(24) {
            from_shared.set([i], s[i]);
        }
        y.atomic_and([9 + t % 3], own);
        y.atomic_or([12 + t % 3], own);
        y.atomic_xor([15 + t % 3], own);
    }

    /// Each block sums in shared memory, and then adds that to `y`.
    #[kernel(threads = 77, instances(<f32>, <f64>))]
    pub fn floats<T: AtomicFloat>(x: View<T>, y: ViewMut<T>, mut s: Shared<T, S<3>>) {
        let t = thread_id();
        s.fill(T::ZERO);
        s.atomic_add_nondeterministic(t % 3, x.at([block_id() * 77 + t]));
        if t < 3 {
            y.atomic_add_nondeterministic([t], s[t]);
        }
    }
}

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod placed {
    use tilefold::prelude::*;

    type Bins = Shared<u32, S<8>>;
    type Row = Reduce2dShape<S<1, 3>, S<1, 192>, S<1, 64>, S<1, 2>>;

    fn count(bins: &mut Bins, bin: usize) {
        bins.atomic_add(bin, 1);
    }

    struct Holder<'a>(&'a mut Bins);

    macro_rules! count {
        ($bins:ident, $bin:expr) => {
            $bins.atomic_add($bin, 1)
        };
    }

    /// Every way to call an atomic. One barrier comes before them all, and one after.
    #[kernel(threads = 96)]
    pub fn histogram(x: View<u32>, y: ViewMut<u32>, mut bins: Bins) {
        let t = thread_id();
        if t < 8 {
            bins[t] = 0;
        }
        for i in block_stride(x.cols()) {
            if x.at([i]) > 0 {
                bins.atomic_add(x.at([i]) as usize, 1);
            }
        }
        x.load::<Row>([0]).sweep(|x, _| _ = bins.atomic_add(x as usize, 1000));
        if t.is_multiple_of(5) {
            count(&mut bins, 1);
        }
        count!(bins, 2);
        Holder(&mut bins).0.atomic_add(3, 1);
        bins.atomic_add(t / 12, 1);
        y.set([t], bins[7 - t % 8]);
    }

    /// Each round's atomics must wait for the reads of the round before.
    #[kernel(threads = 96)]
    pub fn rounds(y: ViewMut<u32>, mut bins: Bins) {
        let (t, mut sum) = (thread_id(), 0);
        bins.fill(0);
        for _ in 0..2 {
            bins.atomic_add(t % 8, 1);
            sum += bins[(t + 1) % 8];
        }
        y.set([t], sum);
    }

    /// Words and pairs of words do not mix, though both are atomic.
    #[kernel(threads = 96)]
    pub fn widths(y: ViewMut<u32>, mut bins: Bins) {
        let t = thread_id();
        bins.fill(0);
        bins.atomic_add(t % 8, 1);
        let mut pairs = bins.overlay::<u64, S<4>>();
        pairs.atomic_add(t % 4, 1 << 32);
        y.set([t], (pairs[3 - t % 4] >> 32) as u32);
    }

    /// The first warps wait for the last.
    #[kernel(threads = 96)]
    pub fn waits(y: ViewMut<u32>, mut bins: Bins) {
        let (t, mut seen) = (thread_id(), 0);
        bins.fill(0);
        if t == 95 {
            bins.atomic_exchange(0, 7);
        }
        while t == 0 && seen == 0 {
            seen = bins.atomic_load(0);
        }
        y.set([t], seen);
    }
}

#[tilefold::kernels(targets(sm_90))]
mod wrong {
    use tilefold::prelude::*;

    #[kernel(threads = 64)]
    pub fn misuse(case: u32, mut s: Shared<u32, S<4>>) {
        let t = thread_id();
        if case != 0 {
            s.fill(0);
        }
        s.atomic_add(if case == 1 { t } else { 2 }, 1);
        // SAFETY: none; the simulator is to find that.
        unsafe {
            match (case, t) {
                (2, 0) | (3, 63) => _ = s.read_unsynced(2),
                (4, 0) | (5, 63) => s.write_unsynced(2, 0),
                _ => {}
            }
        }
    }
}

/// Runs `integers` on `x`, and checks it by the same operations on `i128`.
fn check_integers<T: Number + Into<i128>>(
    x: &[T],
    launch: impl Fn(&Device, &Buffer<T>, [&mut Buffer<T>; 2], &mut Buffer<[T; 2]>) -> Outcome,
) {
    let wrapped = |x: i128| (x as u64).cast::<T>();
    let first = [5, T::HIGHEST.into(), T::LOWEST.into(), -1, 0, 9, 11, 0].map(wrapped);
    let first: Vec<T> = first.iter().flat_map(|&x| [x; 3]).collect();
    let operations: [fn(i128, i128) -> i128; 8] = [
        |a, b| a + b,
        i128::min,
        i128::max,
        |a, b| a & b,
        |a, b| a | b,
        |a, b| a ^ b,
        |_, b| b,
        |a, _| a + 1,
    ];
    let column = |col: usize| x.iter().copied().skip(col).step_by(3);
    let fold = |at: usize| column(at % 3).map(T::into).fold(first[at].into(), operations[at / 3]);
    let expected: Vec<T> = (0..24).map(|at| wrapped(fold(at))).collect();
    on_each(|device| {
        let (mut global, mut shared) = (device.upload(&first)?, device.upload(&first)?);
        let old = output(device, 77, |old| {
            launch(device, &device.upload(x)?, [&mut global, &mut shared], old)
        })?;
        let (global, shared) = (global.to_vec()?, shared.to_vec()?);
        assert_eq!(global[9..18], expected[9..18], "on {device}");
        assert_eq!(
            (&shared[..18], &shared[21..]),
            (&expected[..18], &expected[21..]),
            "on {device}"
        );
        // In any order, the updates of one element form a chain from its first value to its last.
        for (place, row, col) in (0..3).flat_map(|col| [(0, 0, col), (1, 6, col)]) {
            let found = old.iter().skip(col).step_by(3).map(|old| old[place]);
            let left = found.clone().zip(column(col));
            let left = left.map(|(old, x)| wrapped(operations[row](old.into(), x.into())));
            let sorted = |values: Vec<T>| {
                let mut values: Vec<i128> = values.into_iter().map(T::into).collect();
                values.sort_unstable();
                values
            };
            let (before, after) = (first[3 * row + col], shared[3 * row + col]);
            let (read, written) = (found.chain([after]).collect(), left.chain([before]).collect());
            assert_eq!(sorted(read), sorted(written), "row {row} on {device}");
        }
        Ok(())
    });
}

#[test]
fn integer_atomics_agree_with_a_fold() {
    // Some bits are set in all and some in none, and the highest varies.
    let mut random = random(1);
    let x: Vec<u64> =
        (0..77).map(|_| random.random::<u64>() & !0x0f_0000_00f0 | 0x300_0000_0c00).collect();
    check_integers(&x, |device, x, [y, shared], old| {
        gpu::integers::<u64>::launch(device, 1, x, y, shared, old)
    });
    let x: Vec<i32> = x.iter().map(|&x| x as i32).collect();
    check_integers(&x, |device, x, [y, shared], old| {
        gpu::integers::<i32>::launch(device, 1, x, y, shared, old)
    });
}

#[test]
fn float_atomics_lose_no_addend() {
    // Multiples of a quarter, whose sum is exact in any order.
    let mut random = random(2);
    let x: Vec<f64> =
        (0..5 * 77).map(|_| f64::from(random.random_range(-400..400)) / 4.0).collect();
    let sum = |col| (0..x.len()).filter(|at| at % 77 % 3 == col).map(|at| x[at]).sum::<f64>();
    let narrow: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    let (singles, doubles) = same_on_each(|device| {
        let (narrow, x) = (device.upload(&narrow)?, device.upload(&x)?);
        Ok((
            output(device, 3, |y| gpu::floats::<f32>::launch(device, 5, &narrow, y))?,
            output(device, 3, |y| gpu::floats::<f64>::launch(device, 5, &x, y))?,
        ))
    });
    assert_eq!(doubles, [0, 1, 2].map(sum));
    assert_eq!(singles, [0, 1, 2].map(|col| sum(col) as f32));
}

#[test]
fn only_nvidia_s_global_atomic_drops_a_subnormal() {
    let run = |device: &Device| {
        let x = device.upload(&[f32::from_bits(2); 77])?;
        Ok(output(device, 3, |y| gpu::floats::<f32>::launch(device, 1, &x, y))?[0].to_bits())
    };
    for (device, got) in on_each(run) {
        let is_nvidia = ["sm_", "cuda"].iter().any(|word| device.to_string().contains(word));
        assert_eq!(got, if is_nvidia { 0 } else { 52 }, "on {device}");
    }
}

/// Checks that `run` gives `expected` with so many barriers, and has a race without any of `needed`.
fn check_placed(
    expected: impl Fn(usize) -> u32,
    barriers: u64,
    needed: &[usize],
    launch: impl Fn(&Device, &mut Buffer<u32>) -> Outcome,
) {
    let run = |device: &Device| output(device, 96, |y| launch(device, y));
    for (device, got) in on_each(run) {
        assert_eq!(got, (0..96).map(&expected).collect::<Vec<_>>(), "on {device}");
        if let Some(statistics) = device.statistics() {
            assert_eq!(statistics.barriers, barriers, "on {device}");
        }
    }
    for &barrier in needed {
        let error = run(&Simulator::new(Target::Sm90).skip_barrier(barrier).into()).unwrap_err();
        assert_eq!(error.report().map(|report| report.fault), Some(Fault::Race), "{error}");
    }
}

#[test]
fn barriers_go_between_the_phases_and_not_between_atomics() {
    let mut random = random(3);
    let x: Vec<u32> = (0..150).map(|_| random.random_range(0..8)).collect();
    let mut bins = [12, 12 + 20, 12 + 96, 12 + 96, 12, 12, 12, 12];
    x.iter().for_each(|&x| bins[x as usize] += 1000 + u32::from(x > 0));
    check_placed(
        |t| bins[7 - t % 8],
        2,
        &[0, 1],
        |device, y| placed::histogram::launch(device, 1, &device.upload(&x)?, y),
    );
    check_placed(|_| 36, 4, &[0, 1, 2, 3], |device, y| placed::rounds::launch(device, 1, y));
    check_placed(|_| 36, 3, &[0, 2], |device, y| placed::widths::launch(device, 1, y));
}

#[test]
fn a_warp_may_wait_for_another_s_atomic() {
    check_placed(
        |t| 7 * u32::from(t == 0),
        1,
        &[0],
        |device, y| placed::waits::launch(device, 1, y),
    );
}

#[test]
fn the_simulator_checks_shared_atomics() {
    let run = |case| wrong::misuse::launch(&Device::sim(Target::Gfx942), 1, case);
    let faults = [Fault::UnwrittenRead, Fault::OutOfBounds].into_iter().chain([Fault::Race; 4]);
    for (case, fault) in (0..).zip(faults) {
        let error = run(case).unwrap_err();
        assert_eq!(error.report().map(|report| report.fault), Some(fault), "{case}: {error}");
        assert!(
            fault != Fault::Race || error.to_string().contains("atomically updates"),
            "{error}"
        );
    }
    run(6).unwrap();
}
