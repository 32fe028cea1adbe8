//! Runs one kernel of any `.ptx` or `.hsaco` file on the emulator.

mod argument;

use anyhow::{Context, Result, bail, ensure};
use argument::Argument;
use clap::{Parser, ValueEnum};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tilefold_emulator::{
    Approximation, GlobalRaces, Image, Kernel, Launch, Profile, ProfileOptions, Settings,
};

/// Runs one kernel of a PTX file or an AMD code object on the CPU.
#[derive(Parser)]
#[command(name = "emulate")]
struct Options {
    /// A .ptx or .hsaco file
    image: PathBuf,
    /// The kernel's name
    kernel: String,
    /// Blocks
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    grid: [u32; 3],
    /// Threads in a block
    #[arg(long, value_name = "N[,Y[,Z]]", value_parser = extents)]
    block: [u32; 3],
    /// Shared memory for each block, beyond what the kernel declares
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: usize,
    /// The GPU, such as sm_90 or gfx942; by default the image's own
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Where each .npy argument is saved afterwards, under its own name
    #[arg(long, value_name = "DIR", required_unless_present = "profile")]
    out: Option<PathBuf>,
    /// Prints what the launch does, and saves that as JSON
    #[arg(long, value_name = "OUT.json")]
    profile: Option<PathBuf>,
    /// Profiles about this many blocks, and scales the counts to the grid
    #[arg(long, value_name = "BLOCKS", requires = "profile", conflicts_with = "out")]
    sample: Option<u64>,
    /// What approximate instructions give: the nearest value, or the farthest that the manual allows
    #[arg(long, default_value = "nearest")]
    approximate: Skew,
    /// The most instructions that the warps of a block may run together
    #[arg(long, value_name = "N", default_value_t = Settings::default().step_limit)]
    step_limit: u64,
    /// Lets AMD's loads and stores have any address, as the hardware does
    #[arg(long)]
    unaligned: bool,
    /// Makes a race in global memory an error, not a warning
    #[arg(long)]
    strict: bool,
    /// LLVM's disassembler, for a code object
    #[arg(long, value_name = "PROGRAM", default_value = option_env!("LLVM_OBJDUMP").unwrap_or("llvm-objdump"))]
    objdump: PathBuf,
    /// TYPE:VALUE, as in i32:5, u64:0 or f32:0.5; or a .npy file, which is passed as a pointer
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Skew {
    Nearest,
    Above,
    Below,
}

fn extents(text: &str) -> Result<[u32; 3]> {
    let (mut extents, given) = ([1; 3], text.split(','));
    ensure!(given.clone().count() <= 3, "there are at most three axes");
    for (len, text) in extents.iter_mut().zip(given) {
        *len = text.trim().parse()?;
    }
    Ok(extents)
}

impl Options {
    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.step_limit, settings.unaligned) = (self.step_limit, self.unaligned);
        settings.global_races = if self.strict { GlobalRaces::Fail } else { GlobalRaces::Warn };
        settings.approximation = match self.approximate {
            Skew::Nearest => Approximation::Nearest,
            Skew::Above => Approximation::Above,
            Skew::Below => Approximation::Below,
        };
        settings
    }

    fn image(&self) -> Result<Image> {
        let image = Image::new(&std::fs::read(&self.image)?, &self.objdump)?;
        Ok(match &self.target {
            Some(target) => image.on(target)?,
            None => image,
        })
    }
}

/// Prints a launch's profile, and saves it at `path`.
fn profile(kernel: &Kernel, launch: &Launch, sample: Option<u64>, path: &Path) -> Result<Profile> {
    let mut options = ProfileOptions::default();
    (options.most_blocks, options.ptxas) = (sample, ProfileOptions::installed_ptxas());
    let profile = kernel.profile(launch, &options)?;
    println!("{profile}");
    Profile::save(std::slice::from_ref(&profile), path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(profile)
}

fn run(options: &Options) -> Result<()> {
    let image =
        options.image().with_context(|| format!("cannot load {}", options.image.display()))?;
    let kernel = image.kernel(&options.kernel)?;
    if let Some(out) = options.out.as_ref().filter(|out| out.exists() && !out.is_dir()) {
        bail!("--out {} is no directory", out.display());
    }

    let mut launch = Launch::new(options.grid, options.block)
        .shared_bytes(options.shared)
        .settings(options.settings());
    let mut arrays = Vec::new();
    for text in &options.arguments {
        launch = match Argument::read(text, &mut arrays)
            .with_context(|| format!("cannot pass {text}"))?
        {
            Argument::Value(bytes) => launch.argument(&bytes),
            Argument::Pointer(buffer) => launch
                .argument(&buffer.address().to_le_bytes())
                .memory(buffer.region(0..buffer.size(), true)),
        };
    }
    let (blocks, instructions) = match &options.profile {
        Some(path) => profile(&kernel, &launch, options.sample, path)
            .map(|profile| (profile.blocks, profile.warp_instructions))?,
        None => kernel.run(&launch).map(|counts| (counts.blocks, counts.warp_instructions))?,
    };
    let Some(out) = &options.out else { return Ok(()) };
    argument::save(&arrays, out).with_context(|| format!("cannot write to {}", out.display()))?;
    println!(
        "ran `{}` for {} on the emulator: {blocks} blocks, {instructions} warp instructions; wrote {} files to {}",
        options.kernel,
        image.target(),
        arrays.len(),
        out.display()
    );
    Ok(())
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
