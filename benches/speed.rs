//! How fast the emulator runs beside the simulator, in elements a second and in one run.
//!
//! `cargo bench --features emulator --bench speed` fails if the emulator is the slower on any target.
//! It judges by the CPU time of all threads, which other work on the machine changes less.

use anyhow::{Result, ensure};
use cpu_time::ProcessTime;
use std::time::Instant;
use tilefold::runtime::Emulator;
use tilefold::sim::Simulator;
use tilefold::{Buffer, Device, Target};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100))]
    mod ops {
        pub const SUM: Reduce<f32, Sum>;
        pub const SOFTMAX: Softmax<f32>;
    }
}

const SHAPE: [usize; 2] = [1000, 4096];

type Operation = fn(&Buffer<f32>, &mut Buffer<f32>) -> Result<()>;

const OPERATIONS: [(&str, Operation); 2] = [
    ("sum", |x, _| Ok(ops::SUM.over(x.tensor(&SHAPE)?, &[1]).to_buffer().map(drop)?)),
    ("softmax", |x, y| Ok(ops::SOFTMAX.run(x.tensor(&SHAPE)?, y.tensor_mut(&SHAPE)?)?)),
];

/// For each device, millions of elements for each second of CPU time and of the clock. They take
/// turns, so that all meet the same load, and the best of five runs counts.
fn speeds(devices: [Device; 4], operation: Operation) -> Result<[[f64; 2]; 4]> {
    let values: Vec<f32> = (0..SHAPE[0] * SHAPE[1]).map(|i| (i % 1021) as f32 / 100.0).collect();
    let mut best = [[0f64; 2]; 4];
    for turn in [0, 1, 2, 3].repeat(5) {
        let (x, mut y) = (devices[turn].upload(&values)?, devices[turn].upload(&values)?);
        let (cpu, clock) = (ProcessTime::now(), Instant::now());
        operation(&x, &mut y)?;
        for (best, time) in best[turn].iter_mut().zip([cpu.elapsed(), clock.elapsed()]) {
            *best = best.max(values.len() as f64 / time.as_secs_f64() / 1e6);
        }
    }
    Ok(best)
}

fn main() -> Result<()> {
    println!("Millions of elements a second of CPU time, and in brackets of the clock.\n");
    println!("| target | operation | simulator | emulator | ratio | both without race checks |");
    println!("|---|---|--:|--:|--:|--:|");
    let mut lowest = f64::INFINITY;
    for target in [Target::Sm90, Target::Gfx942, Target::Gfx1100] {
        for (name, operation) in OPERATIONS {
            let devices = [
                Device::sim(target),
                Device::emu(target),
                Simulator::new(target).without_race_checks().into(),
                Emulator::new(target).without_race_checks().into(),
            ];
            let [simulated, emulated, unchecked @ ..] = speeds(devices, operation)?;
            let unchecked = unchecked.map(|[cpu, _]| format!("{cpu:.1}")).join(", ");
            let ratio = emulated[0] / simulated[0];
            let [simulated, emulated] =
                [simulated, emulated].map(|[cpu, clock]| format!("{cpu:.1} ({clock:.1})"));
            println!("| {target} | {name} | {simulated} | {emulated} | {ratio:.2} | {unchecked} |");
            lowest = lowest.min(ratio);
        }
    }
    ensure!(lowest >= 1.0, "the emulator is slower than the simulator");
    Ok(())
}
