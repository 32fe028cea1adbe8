//! What a block's scan, sort and selection execute, beside CUB's and Triton's on the same emulator.
//!
//! `cargo bench --all-features --bench primitives` prints the instructions of a thread. It checks every
//! answer, and fails if ours are more than 1.1 times the best peer's.

#[path = "../codegen/measure.rs"]
mod measure;
#[path = "../scoreboard/sass.rs"]
mod sass;
#[path = "../scoreboard/store.rs"]
#[allow(dead_code, reason = "the scoreboard uses the rest")]
mod store;

use anyhow::{Context, Result, ensure};
use measure::{llvm_tool, run, tool};
use rand::prelude::*;
use std::path::Path;
use std::process::{Command, ExitCode};
use store::Store;
use tilefold::Target;
use tilefold_emulator::{Buffer, Image, Launch, ProfileOptions};

#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    include!("kernels.rs");
}

const THREADS: u32 = 256;

/// One library's kernel.
struct Entrant<'a> {
    code: &'a [u8],
    kernel: &'a str,
    shared_bytes: usize,
}

fn expected(operation: &str, x: &[f32]) -> Vec<f32> {
    let mut sorted = x.to_vec();
    sorted.sort_by(f32::total_cmp);
    match operation {
        "cumsum" => (1..=x.len()).map(|len| x[..len].iter().sum()).collect(),
        "sort" => sorted,
        _ => vec![sorted[x.len() - 64]],
    }
}

impl Entrant<'_> {
    /// The machine instructions of a thread, which for NVIDIA are an estimate of the SASS.
    fn executed(&self, store: &Store, target: Target, x: &[f32], right: &[f32]) -> Result<f64> {
        let bytes = |of: &[f32]| of.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>();
        let kernel = Image::new(self.code, &llvm_tool("llvm-objdump"))?.kernel(self.kernel)?;
        let buffers = [Buffer::zeroed(4 * x.len())?, Buffer::zeroed(4 * x.len())?];
        buffers[0].write(0, &bytes(x));
        let mut launch = Launch::new([1; 3], [THREADS, 1, 1]).shared_bytes(self.shared_bytes);
        // Triton has further pointers, which it does not use.
        for place in 0..kernel.argument_sizes().len() {
            launch = launch.argument(&buffers.get(place).map_or(0, Buffer::address).to_le_bytes());
        }
        for buffer in &buffers {
            launch = launch.memory(buffer.region(0..4 * x.len(), true));
        }
        let profile = kernel.profile(&launch, &ProfileOptions::default())?;
        let mut got = vec![0; 4 * right.len()];
        buffers[1].read(0, &mut got);
        ensure!(got == bytes(right), "{} gives a wrong answer on {target}", self.kernel);

        let warps = f64::from(THREADS / profile.lanes);
        if !target.is_nvidia() {
            return Ok(profile.warp_instructions as f64 / warps);
        }
        let executed = sass::executed(store, self.code, &profile)?;
        Ok(sass::total(&executed, &[profile]).context("its SASS was not matched")? as f64 / warps)
    }
}

fn main() -> Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (sources, store) =
        (root.join("benches/primitives"), Store::new(root.join("target/primitives"))?);
    let cub = store.folder.join("cub.ptx");
    run(Command::new(tool("cuda/bin/nvcc"))
        .args(["-arch=sm_90", "-ptx", "-o"])
        .args([&cub, &sources.join("cub.cu")]));
    run(Command::new(tool("python/bin/python"))
        .args([&sources.join("triton_primitives.py"), &store.folder]));
    let (cub, mut random, mut is_met) = (std::fs::read(cub)?, SmallRng::seed_from_u64(0), true);

    println!(
        "| kernel | target | tilefold | CUB | Triton | over the best |\n|---|---|--:|--:|--:|--:|"
    );
    for image in gpu::MODULE.images() {
        for kernel in gpu::MODULE.kernels() {
            let (name, target) = (kernel.name(), image.target());
            let (operation, len) = name.split_once('_').context("a kernel's name has no length")?;
            // Small whole numbers, whose sums are exact in any order.
            let x: Vec<f32> = (0..len.parse()?)
                .map(|_: usize| random.random_range(-999..999i16).into())
                .collect();
            let right = expected(operation, &x);
            let count = |code, kernel, shared_bytes| {
                Entrant { code, kernel, shared_bytes }.executed(&store, target, &x, &right)
            };
            let path = store.folder.join(target.name()).join(name);
            let triton = std::fs::read(&path)?;
            let shared = std::fs::read_to_string(path.with_extension("shared"))?.parse()?;
            let (ours, triton) = (
                count(image.code(), name, kernel.shared_bytes())?,
                count(&triton, operation, shared)?,
            );
            let cub = target.is_nvidia().then(|| count(&cub, name, 0)).transpose()?;
            let ratio = ours / cub.unwrap_or(triton).min(triton);
            let cub = cub.map_or("-".into(), |cub| format!("{cub:.0}"));
            println!(
                "| {operation} of {len} | {target} | {ours:.0} | {cub} | {triton:.0} | {ratio:.2} |"
            );
            is_met &= ratio <= 1.1;
        }
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
