//! The profiler, on kernels written in Rust. The emulator's own tests check each count.

use crate::support::*;
use tilefold::Device;
use tilefold::prelude::*;
use tilefold::runtime::{Accesses, Emulator, Profile};

#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::arch::fence;
    use tilefold::prelude::*;

    type Row = Reduce2dShape<S<1, 2>, S<1, 256>, S<1, 128>, S<1, 4>>;

    #[kernel(threads = 64)]
    pub fn gather(x: View<f32, Aligned>, places: ViewMut<u32>, y: ViewMut<f32, Aligned>) {
        let own = 64 * block_id() + thread_id();
        let place = places.at([own]) as usize;
        places.set([own], u32::MAX);
        x.allow_unread();
        let scale = x.at([0, place]);
        let row = x.load::<Row>([block_id(), 0]);
        y.store(&row.map(|x| x * scale), [block_id(), 0]);
    }

    /// The last of each five blocks to arrive adds up what they have written.
    #[kernel(threads = 64)]
    pub fn last_adds(arrived: ViewMut<u32>, parts: ViewMut<u32>, sums: ViewMut<u32>) {
        let group = block_id() / 5;
        parts.set([64 * block_id() + thread_id()], 1);
        fence();
        barrier();
        if thread_id() == 0 && arrived.atomic_add([group], 1) == 4 {
            fence();
            arrived.atomic_store([group], 0);
            sums.set([group], (0..5).map(|part| parts.at([64 * (5 * group + part)])).sum());
        }
    }

    #[kernel(threads = 64)]
    pub fn waits_for_the_next(flags: ViewMut<u32>, y: ViewMut<u32>) {
        y.set([64 * block_id() + thread_id()], 1);
        if thread_id() == 0 {
            flags.atomic_store([block_id()], 1);
            while flags.atomic_load([block_id() ^ 1]) == 0 {}
        }
        barrier();
    }
}

const TARGETS: [Target; 2] = [Target::Sm90, Target::Gfx942];

fn only_profile(device: &Device) -> Profile {
    let [profile] = device.take_profiles().try_into().expect("there was one launch");
    profile
}

/// The reads or the writes on the first line of this file that has `code`.
fn line<'a>(profile: &'a Profile, code: &str) -> &'a Accesses {
    let number = include_str!("profile.rs").lines().position(|line| line.contains(code)).unwrap();
    let place = format!("{}:{}", file!(), number + 1);
    let found = profile.lines.iter().find(|line| line.place == place);
    found.unwrap_or_else(|| panic!("{place} is not among {:?}", profile.lines))
}

fn gather(device: &Device) -> Outcome<Vec<f32>> {
    let x = device.upload(&[3f32; 3 * 512])?;
    let mut places = device.upload(&Vec::from_iter((0..3 * 64).map(|own| own % 64 * 8)))?;
    output(device, 3 * 256, |y| {
        gpu::gather::launch(device, 3, x.tensor(&[3, 512])?, &mut places, y.tensor_mut(&[3, 256])?)
    })
}

#[test]
fn a_profile_counts_a_launch_and_names_its_wasteful_lines() -> Outcome {
    for target in TARGETS {
        let device = Emulator::new(target).profiled().into();
        assert_eq!(gather(&device)?, [9.0; 3 * 256]);
        let profile = only_profile(&device);
        assert_eq!((&*profile.kernel, profile.blocks, profile.threads), ("gather", 3, 64));
        // A block reads 256 bytes of places, a sector for each thread, and 1024 bytes of its row.
        assert_eq!([profile.sectors_read, profile.ideal_sectors_read], [3 * (8 + 64 + 32), 3 * 48]);
        assert_eq!(profile.sectors_written, 3 * (8 + 32));
        assert!(profile.registers.is_some() && profile.spill_bytes == Some(0), "{profile}");

        let kinds = ["places.at(", "x.at(", "x.load::", "y.store("].map(|code| {
            let line = line(&profile, code);
            (line.sectors, line.is_uncoalesced(), line.is_scalar())
        });
        let wide = (96, false, false);
        assert_eq!(kinds, [(24, false, true), (192, true, true), wide, wide]);
        let worst = format!("{}: uncoalesced and scalar reads", line(&profile, "x.at(").place);
        assert!(profile.to_string().contains(&worst), "{profile}");
        assert!(device.take_profiles().is_empty());
    }
    Ok(())
}

#[test]
fn only_a_profiled_emulator_keeps_profiles() -> Outcome {
    for device in [Device::emu(Target::Sm90), Device::sim(Target::Sm90)] {
        gather(&device)?;
        assert!(device.take_profiles().is_empty());
    }
    Ok(())
}

/// Asserts that a sample of a launch has the counts of its whole grid.
fn check_sample(launch: impl Fn(&Device) -> Outcome) -> Outcome {
    for target in TARGETS {
        let emulators = [Emulator::new(target).profiled(), Emulator::new(target).sampled(12)];
        let [whole, sample] = emulators.map(|emulator| {
            let device = emulator.into();
            launch(&device).map(|()| only_profile(&device))
        });
        let counts = |of: &Profile| [of.warp_instructions, of.sectors_read, of.sectors_written];
        let (whole, sample) = (whole?, sample?);
        assert_eq!(counts(&sample), counts(&whole), "on {target}");
        assert!(sample.blocks_run <= 20 && sample.lines.iter().any(Accesses::is_scalar));
    }
    Ok(())
}

#[test]
fn a_sample_counts_the_last_block_to_arrive_and_leaves_its_counters_ready() -> Outcome {
    check_sample(|device| {
        let (mut arrived, mut parts) = (device.zeros(40)?, device.zeros(200 * 64)?);
        gpu::last_adds::launch(device, 200, &mut arrived, &mut parts, &mut device.zeros(40)?)?;
        assert_eq!(arrived.to_vec()?, [0; 40]);
        Ok(())
    })
}

#[test]
fn a_sample_runs_the_blocks_that_it_waits_for() -> Outcome {
    check_sample(|device| {
        let (mut flags, mut y) = (device.zeros(200)?, device.zeros(200 * 64)?);
        gpu::waits_for_the_next::launch(device, 200, &mut flags, &mut y)
    })
}
