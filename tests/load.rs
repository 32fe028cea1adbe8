//! The simulator within the limits of a process. Each test changes or fills those limits, so they
//! have a program of their own.

// With either feature, the kernel would also start a device build.
#![cfg(not(any(feature = "nvptx", feature = "amdgpu")))]

use tilefold::{Device, Error, Target};

#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::prelude::*;

    #[kernel(threads = N, instances(<32>, <1024>))]
    pub fn number_blocks<const N: usize>(y: ViewMut<u32>) {
        if thread_id() == N - 1 {
            y.set([block_id()], block_id() as u32);
        }
    }

    #[kernel(threads = 1024, cluster = 8)]
    pub fn number_clustered_blocks(y: ViewMut<u32>) {
        number_blocks::<1024>(y);
    }
}

fn number(
    blocks: usize,
    launch: impl Fn(&Device, usize, &mut tilefold::Buffer<u32>) -> Result<(), Error>,
) -> Result<(), Error> {
    let device = Device::sim(Target::Sm90);
    let mut y = device.zeros(blocks)?;
    launch(&device, blocks, &mut y)?;
    assert!(y.to_vec()?.into_iter().eq(0..blocks as u32));
    Ok(())
}

fn large_blocks(blocks: usize) -> Result<(), Error> {
    number(blocks, |device, grid, y| gpu::number_blocks::<1024>::launch(device, grid, y))
}

fn side_by_side(hosts: usize, launch: impl Fn(usize) -> Result<(), Error> + Sync) {
    let launch = &launch;
    std::thread::scope(|scope| {
        for host in 0..hosts {
            scope.spawn(move || launch(host).unwrap());
        }
    });
}

#[test]
fn launches_side_by_side_share_the_stacks() {
    rayon::ThreadPoolBuilder::new().num_threads(32).build_global().unwrap();
    side_by_side(8, |_| large_blocks(256));
    // More launches than there are stacks for, of which some need half of them at once.
    side_by_side(48, |host| match host % 8 {
        0 => number(16, |device, grid, y| gpu::number_clustered_blocks::launch(device, grid, y)),
        _ => large_blocks(8),
    });
}

/// Runs the test `name` in a process of its own, with the shell's `ulimit` of `mebibytes`, and says
/// whether this is that process.
#[cfg(target_os = "linux")]
fn is_capped(name: &str, option: &str, mebibytes: usize) -> bool {
    if std::env::var_os("IS_CAPPED").is_some() {
        return true;
    }
    let done = std::process::Command::new("sh")
        .args(["-c", &format!("ulimit {option} {} && exec \"$@\"", mebibytes << 10), "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", name])
        .envs([("IS_CAPPED", "1"), ("RAYON_NUM_THREADS", "32"), ("MALLOC_ARENA_MAX", "2")])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&done.stdout) + String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success() && said.contains("1 passed"), "{option} {mebibytes}: {said}");
    false
}

#[cfg(target_os = "linux")]
#[test]
fn a_block_that_exceeds_a_memory_cap_gets_an_error_that_names_it() {
    let name = "a_block_that_exceeds_a_memory_cap_gets_an_error_that_names_it";
    for (option, mebibytes) in [("-v", 300), ("-v", 1000), ("-d", 120), ("-d", 1000)] {
        if is_capped(name, option, mebibytes) {
            let said = large_blocks(64).unwrap_err().to_string();
            let words = ["kernel `number_blocks_1`", "1024 threads", "MiB", "`ulimit -"];
            assert!(words.iter().all(|words| said.contains(words)), "{said}");
            // The refusal has kept no memory.
            let small = |device: &Device, grid, y: &mut _| {
                gpu::number_blocks::<32>::launch(device, grid, y)
            };
            return number(64, small).unwrap();
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn under_a_memory_cap_blocks_take_turns() {
    for (option, mebibytes) in [("-v", 1600), ("-d", 1400), ("-v", 6000)] {
        if is_capped("under_a_memory_cap_blocks_take_turns", option, mebibytes) {
            return side_by_side(4, |_| large_blocks(16));
        }
    }
}
