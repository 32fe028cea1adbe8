//! The checks on global memory. Each wrong kernel has a right twin, which must pass.

use crate::support::*;
use tilefold::sim::{Fault, Report, Simulator};
use tilefold::{Buffer, Device, Target, Tensor, TensorMut};

#[tilefold::kernels(targets(sm_90, gfx90a, gfx942, gfx1100, gfx1201))]
mod gpu {
    use tilefold::arch::fence;
    use tilefold::prelude::*;
    use tilefold::tile::{Aliased, Strided};

    #[kernel(threads = 1)]
    pub fn counts(y: ViewMut<u32>, is_atomic: bool) {
        if is_atomic {
            y.atomic_add([0], 1);
        } else {
            let old = y.at([0]); // count read
            y.set([0], old + 1); // count write
        }
    }

    #[kernel(threads = 128)]
    pub fn reverses(y: ViewMut<u8>, z: ViewMut<u8>, waits: bool) {
        y.set([thread_id()], thread_id() as u8); // own byte
        if waits {
            barrier();
        }
        z.set([thread_id()], y.at([127 - thread_id()])); // other byte
    }

    /// The last block to arrive adds up. Each of the low three bits of `omits` leaves out one step.
    #[kernel(threads = 128)]
    pub fn last_adds(
        arrived: ViewMut<u32>,
        parts: ViewMut<u32>,
        omits: u32,
        mut is_last: Shared<u32, S<1>>,
    ) {
        let (t, blocks) = (thread_id(), grid_size()[0]);
        parts.set([block_id(), t], 1); // part written
        if omits & 1 == 0 {
            barrier();
        }
        let mut ticket = 0;
        if t == 0 {
            if omits & 2 == 0 {
                fence();
            }
            ticket = arrived.atomic_add([0], 1) as usize;
            if omits & 4 == 0 {
                fence();
            }
        }
        if t == 0 {
            is_last[0] = u32::from(ticket + 1 == blocks);
        }
        if is_last[0] == 1 {
            let mut sum = 0;
            for block in 0..blocks {
                sum += parts.at([block, t]); // part read
            }
            parts.set([0, t], sum);
        }
    }

    /// All read `y[0]` and arrive, and the last overwrites it. Block `late` reads it after arriving.
    #[kernel(threads = 1)]
    pub fn last_overwrites(y: ViewMut<u32>, seen: ViewMut<u32>, late: u32) {
        if block_id() != late as usize {
            seen.set([block_id()], y.at([0]));
        }
        fence();
        let is_last = y.atomic_add([1], 1) as usize + 1 == grid_size()[0];
        if block_id() == late as usize {
            seen.set([block_id()], y.at([0])); // late read
        }
        if is_last {
            fence();
            y.set([0], 7); // overwrite
            y.set([1], 0);
        }
    }

    /// Each block waits for the one `ahead` of it, and hands a sum on.
    #[kernel(threads = 256)]
    pub fn chain(flags: ViewMut<u32>, y: ViewMut<u32>, ahead: i32) {
        let other = block_id().wrapping_add_signed(ahead as isize);
        if thread_id() == 0 {
            let mut sum = 1;
            if other < flags.cols() {
                while flags.atomic_load([other]) == 0 {} // spin
                fence();
                sum += y.at([other]);
            }
            y.set([block_id()], sum);
            fence();
            flags.atomic_store([block_id()], 1);
        }
    }

    #[kernel(threads = 128)]
    pub fn waits_for_a_later_warp(y: ViewMut<u32>) {
        if thread_id() == 0 {
            while y.atomic_load([0]) == 0 {}
            fence();
            y.set([2], y.at([1]));
        } else if thread_id() == 100 {
            y.set([1], 5);
            fence();
            y.atomic_store([0], 1);
        }
    }

    /// Each block answers its neighbour's letter in the same box, with no fence.
    #[kernel(threads = 1)]
    pub fn answers(boxes: ViewMut<u64>) {
        let (own, is_sender) = ([block_id() / 2], block_id().is_multiple_of(2));
        if is_sender {
            boxes.atomic_store(own, 1);
        }
        while boxes.atomic_load(own) != 1 + u64::from(is_sender) {}
        boxes.atomic_store(own, 2 + u64::from(is_sender));
    }

    #[kernel(threads = 32)]
    pub fn shifts(x: View<u32, Strided, Aliased>, y: ViewMut<u32>, by: u32) {
        let own = 32 * block_id() + thread_id();
        let value = x.get([own + by as usize]).unwrap_or(0); // shift read
        y.set([own], value); // shift write
    }

    #[kernel(threads = 32)]
    pub fn never_ends(y: ViewMut<u32>) {
        while y.at([thread_id()]) != 1 {
            y.set([thread_id()], 2); // endless
        }
    }

    #[kernel(threads = 32)]
    pub fn copies(x: View<u32>, y: ViewMut<u32>, first: u32, step: u32) {
        let at = first as usize + step as usize * thread_id();
        let value = x.at([at]); // copy read
        y.set([at], value); // copy write
    }

    type Row = Reduce2dShape<S<1, 2>, S<1, 512>, S<1, 256>, S<1, 8>>;

    #[kernel(threads = Row::THREADS)]
    pub fn doubles_in_place(y: ViewMut<f16>) {
        let origin = [block_index()[1], 512 * block_id()];
        y.store(&y.load::<Row>(origin).map(|x| x + x), origin);
    }

    #[kernel(threads = Row::THREADS)]
    pub fn copies_rows(x: View<f16>, y: ViewMut<f16>, in_part: bool) {
        if in_part {
            x.allow_unread();
        }
        let row = x.load::<Row>([block_id(), 0]); // tile
        y.store(&row, [block_id(), 0]);
    }
}

/// The simulator of each vendor, and the emulator of each image.
fn targets() -> Vec<String> {
    let images = gpu::MODULE.images().iter().filter(|_| cfg!(feature = "emulator"));
    let emulated = images.map(|image| format!("emu:{}", image.target()));
    ["sim:sm_90".into(), "sim:gfx942".into()].into_iter().chain(emulated).collect()
}

fn open(name: &str) -> Device {
    name.parse::<Device>().unwrap().strict()
}

fn on_all(test: impl Fn(&Device) -> Outcome) {
    for name in targets() {
        test(&open(&name)).unwrap_or_else(|error| panic!("on {name}: {error}"));
    }
}

#[track_caller]
fn report(device: &Device, outcome: Outcome, fault: Fault) -> Report {
    let Err(error) = outcome else { panic!("no {fault:?} on {device}") };
    assert_eq!(error.report().map(|report| report.fault), Some(fault), "on {device}: {error}");
    error.report().unwrap().clone()
}

/// The comment that ends the line of each party.
fn lines(report: &Report) -> Vec<&'static str> {
    let comment = |party: &tilefold::sim::Party| {
        let line = party.location.filter(|location| location.file() == file!())?.line();
        include_str!("global.rs").lines().nth(line as usize - 1)?.split("// ").nth(1)
    };
    report.parties.iter().map(|party| comment(party).unwrap_or("-")).collect()
}

#[test]
fn blocks_that_count_without_atomics_race() {
    on_all(|device| {
        assert_eq!(output(device, 1, |y| gpu::counts::launch(device, 50, y, true))?, [50]);
        assert_eq!(output(device, 1, |y| gpu::counts::launch(device, 1, y, false))?, [1]);
        let racy = gpu::counts::launch(device, [5, 10], &mut device.zeros(1)?, false);
        let report = report(device, racy, Fault::GlobalRace);
        assert_eq!(lines(&report), ["count read", "count write"]);
        let text = report.to_string();
        assert!(text.starts_with("race on global memory at `y[0]` in block 1\n"), "{text}");
        assert!(text.contains("\n  thread 0 of block 0 writes it at tests"), "{text}");
        Ok(())
    });
}

#[test]
fn threads_of_a_block_need_a_barrier() {
    on_all(|device| {
        let (mut y, mut z) = (device.zeros(128)?, device.zeros(128)?);
        gpu::reverses::launch(device, 1, &mut y, &mut z, true)?;
        assert!(z.to_vec()?.into_iter().eq((0..128).rev()));
        let racy = gpu::reverses::launch(device, 1, &mut y, &mut z, false);
        assert_eq!(lines(&report(device, racy, Fault::GlobalRace)), ["own byte", "other byte"]);
        Ok(())
    });
}

fn last_adds(device: &Device, omits: u32) -> Outcome<Vec<u32>> {
    output(device, 40 * 128, |parts| {
        let parts = parts.tensor_mut(&[40, 128])?;
        gpu::last_adds::launch(device, 40, &mut device.zeros(1)?, parts, omits)
    })
}

#[test]
fn handing_data_on_takes_a_barrier_a_release_and_an_acquire() {
    on_all(|device| {
        assert_eq!(last_adds(device, 0)?[..128], [40; 128]);
        // Where a release is only a wait, an image shows no missing one.
        let name = device.to_string();
        let sees_releases = !["emu:gfx90a", "emu:gfx10", "emu:gfx11", "emu:gfx12"]
            .iter()
            .any(|it| name.starts_with(it));
        for omits in [1, 2, 4].into_iter().filter(|&omits| omits != 2 || sees_releases) {
            let report = report(device, last_adds(device, omits).map(drop), Fault::GlobalRace);
            assert_eq!(lines(&report), ["part read", "part written"], "{omits} on {device}");
        }
        Ok(())
    });
}

#[test]
fn one_late_reader_among_many_is_found() {
    on_all(|device| {
        let run = |late| {
            let (mut y, mut seen) = (device.zeros(2)?, device.zeros(30)?);
            gpu::last_overwrites::launch(device, 30, &mut y, &mut seen, late)
        };
        run(30)?;
        for late in [0, 1, 14, 28] {
            let report = report(device, run(late), Fault::GlobalRace);
            assert_eq!(lines(&report), ["overwrite", "late read"], "{late} on {device}");
        }
        Ok(())
    });
}

#[test]
fn a_report_and_the_statistics_are_the_same_on_any_number_of_cores() {
    for name in targets() {
        let run = |cores| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(cores).build().unwrap();
            pool.install(|| {
                let device = open(&name);
                let mut y = device.zeros(1).unwrap();
                let counted = gpu::counts::launch(&device, 2000, &mut y, false).unwrap_err();
                let added = last_adds(&device, 4).unwrap_err();
                let blocks = device.statistics().unwrap().blocks;
                (counted.to_string(), added.to_string(), y.to_vec().unwrap(), blocks)
            })
        };
        let alone = run(1);
        assert_eq!((&alone.2[..], alone.3), (&[2000][..], 2040));
        [2, 3, 8].into_iter().for_each(|cores| assert_eq!(run(cores), alone, "on {name}"));
    }
}

#[test]
fn without_strictness_a_race_is_one_warning_and_the_launch_succeeds() {
    if std::env::var_os("TILEFOLD_STRICT").is_some_and(|value| value == "0") {
        for name in ["sim:sm_90", targets().last().unwrap()].repeat(2) {
            let device: Device = name.parse().unwrap();
            let y = output(&device, 1, |y| gpu::counts::launch(&device, 9, y, false));
            assert_eq!(y.unwrap(), [9]);
        }
        return;
    }
    let done = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "without_strictness_a_race_is_one_warning"])
        .env("TILEFOLD_STRICT", "0")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success(), "{said}");
    let warning =
        "warning: kernel `counts`: race on global memory at `y[0]` in block 1\n  thread 0 reads it";
    assert_eq!(said.matches(warning).count(), 1, "{said}");
}

fn chain(device: &Device, blocks: usize, flags: usize, ahead: i32) -> Outcome<Vec<u32>> {
    output(device, flags, |y| {
        gpu::chain::launch(device, blocks, &mut device.zeros(flags)?, y, ahead)
    })
}

#[test]
fn threads_and_blocks_may_wait_for_earlier_and_later_ones() {
    on_all(|device| {
        assert!(chain(device, 60, 60, -1)?.into_iter().eq(1..=60));
        assert!(chain(device, 32, 32, 1)?.into_iter().eq((1..=32).rev()));
        let y = output(device, 3, |y| gpu::waits_for_a_later_warp::launch(device, 1, y))?;
        assert_eq!(y, [1, 5, 5]);
        assert_eq!(output(device, 9, |y| gpu::answers::launch(device, 18, y))?, [3; 9]);
        Ok(())
    });
}

#[test]
fn a_wait_that_cannot_end_and_an_endless_loop_are_reports() {
    let simulator = Device::from(Simulator::new(Target::Sm90).step_limit(200_000));
    let devices = [simulator].into_iter();
    #[cfg(feature = "emulator")]
    let devices =
        devices.chain([tilefold::runtime::Emulator::new(Target::Sm90).step_limit(200_000).into()]);
    for device in devices {
        let absent = report(&device, chain(&device, 3, 4, 1).map(drop), Fault::StepLimit);
        let crowded = report(&device, chain(&device, 400, 400, 1).map(drop), Fault::StepLimit);
        let endless = gpu::never_ends::launch(&device, 1, &mut device.zeros(32).unwrap());
        report(&device, endless, Fault::StepLimit);
        for report in [&absent, &crowded] {
            assert!(
                report.block == [0; 3] && report.parties[0].action.contains("waits"),
                "{report}"
            );
        }
        if device.to_string().starts_with("sim") {
            assert_eq!(
                (lines(&absent), absent.element.as_deref()),
                (vec!["spin"], Some("flags[1]"))
            );
            assert!(crowded.to_string().contains("no room to start"), "{crowded}");
        }
    }
    // The default limit, too, is soon met by a spin.
    let device = Device::sim(Target::Sm90);
    report(&device, chain(&device, 1, 2, 1).map(drop), Fault::StepLimit);
}

#[test]
fn reads_and_copies_of_unwritten_memory_are_reported() {
    on_all(|device| {
        let (x, mut y, mut z) = (device.upload(&[3; 64])?, device.uninit(64)?, device.uninit(64)?);
        gpu::copies::launch(device, 1, &x, &mut y, 0, 2)?;
        gpu::copies::launch(device, 1, &y, &mut z, 0, 2)?;
        let outcome = gpu::copies::launch(device, 1, &y, &mut z, 4, 1);
        let unwritten = report(device, outcome, Fault::UnwrittenGlobalRead);
        assert_eq!(
            (lines(&unwritten), unwritten.element.as_deref()),
            (vec!["copy read"], Some("x[5]"))
        );
        assert_refused(y.to_vec(), "element 1 of a buffer of 64, which nothing has written");

        y.write(1, &[4])?;
        assert_refused(y.to_vec(), "element 3 ");
        gpu::copies::launch(device, 1, &x, &mut y, 1, 2)?;
        assert_eq!(y.to_vec()?, [3; 64]);

        let counted = gpu::counts::launch(device, 5, &mut device.uninit(1)?, true);
        report(device, counted, Fault::UnwrittenGlobalRead);
        let mut workspace = device.uninit::<u8>(4)?;
        gpu::counts::launch(device, 5, TensorMut::from(&mut workspace).reinterpret(), true)
    });
}

/// `buffer` for another stream.
fn lent<'a>(buffer: &'a Buffer<u32>, to: &'a Device) -> TensorMut<'a, u32> {
    // SAFETY: launches on these devices are synchronous, so only their checks see a race.
    unsafe { TensorMut::from_raw(to, Tensor::from(buffer).address(), buffer.len()) }
}

#[test]
fn launches_on_two_streams_race_unless_the_host_waits_between() {
    for name in targets() {
        let (a, b) = (open(&name), open(&name));
        let (x, mut y) = (a.upload(&[3; 64]).unwrap(), a.zeros(64).unwrap());
        let mut z = b.zeros(64).unwrap();
        gpu::copies::launch(&a, 1, &x, &mut y, 0, 2).unwrap();
        // Both read `x`, and they write every other element of `y`.
        gpu::copies::launch(&b, 1, lent(&x, &b).read_only(), lent(&y, &b), 1, 2).unwrap();

        let mut read = || gpu::copies::launch(&b, 1, lent(&y, &b).read_only(), &mut z, 3, 1);
        let race = report(&b, read(), Fault::StreamRace);
        assert_eq!(race.element.as_deref(), Some("x[4]"));
        if name.starts_with("sim") {
            assert_eq!(lines(&race), ["copy read", "copy write"]);
        } else {
            assert!(race.parties.iter().all(|party| party.action.contains(" in `")), "{race}");
        }
        b.synchronize().unwrap();
        report(&b, read(), Fault::StreamRace);
        a.synchronize().unwrap();
        read().unwrap();
        report(&a, gpu::copies::launch(&a, 1, &x, &mut y, 0, 1), Fault::StreamRace);
    }
}

#[test]
fn an_input_races_with_the_output_in_its_place() {
    on_all(|device| {
        let mut data = device.zeros(128)?;
        let mut run = |by| {
            let mut tensor = TensorMut::from(&mut data);
            let (x, y) = tensor.in_place();
            gpu::shifts::launch(device, 4, x, y, by)
        };
        run(0)?;
        let race = report(device, run(32), Fault::GlobalRace);
        assert_eq!(
            (lines(&race), race.element.as_deref()),
            (vec!["shift write", "shift read"], Some("y[32]"))
        );
        Ok(())
    });
}

#[test]
fn tiles_in_place_on_unaligned_rows_are_no_race() {
    on_all(|device| {
        let mut y = device.upload(&[tilefold::prelude::f16::ONE; 3 * 1501])?;
        gpu::doubles_in_place::launch(device, [3, 3], y.tensor_mut(&[3, 1501])?)?;
        assert!(y.to_vec()?.iter().all(|x| x.to_f32() == 2.0));
        Ok(())
    });
}

#[test]
fn the_simulator_names_the_first_element_that_no_tile_has_read() -> Outcome {
    for device in ["sim:sm_90", "sim:gfx942"].map(open) {
        let (x, mut y) = (device.zeros(3000)?, device.zeros(3000)?);
        let mut run = |blocks: usize, shape: [usize; 2], strides: [usize; 2], in_part| {
            let (x, y) = (Tensor::from(&x), TensorMut::from(&mut y));
            let y = y.strided(0, &shape, &[shape[1], 1])?;
            gpu::copies_rows::launch(&device, blocks, x.strided(0, &shape, &strides)?, y, in_part)
        };
        for strides in [[512, 1], [601, 1], [1, 3], [1000, 2], [0, 1]] {
            run(3, [3, 500], strides, false)?;
        }
        for (blocks, shape, strides, first) in [
            (3, [3, 513], [513, 1], "x[0, 512]"),
            (3, [3, 600], [1, 3], "x[0, 512]"),
            (2, [3, 499], [601, 1], "x[2, 0]"),
            (1, [1, 3000], [0, 1], "x[512]"),
        ] {
            let unread = report(&device, run(blocks, shape, strides, false), Fault::UnreadElement);
            assert_eq!((lines(&unread), unread.element.as_deref()), (vec!["tile"], Some(first)));
            run(blocks, shape, strides, true)?;
        }
    }
    Ok(())
}
