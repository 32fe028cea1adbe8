//! Reduces, scans, sorts or normalises a NumPy array with tilefold's ready-made operations.

mod npy;
mod operations;
mod output;
mod profile;
mod progress;
mod self_check;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use std::path::PathBuf;
use std::process::ExitCode;
use tilefold::Device;

/// Reduces, scans, sorts or normalises an array of f16, f32, f64, i32 or i64. With no file, it makes its
/// own data and checks the answer.
#[derive(Parser)]
#[command(name = "demo")]
pub struct Options {
    /// A .npy file
    file: Option<PathBuf>,
    /// Sorts are stable, with NaN last. The last five are for floats; variances are of the population, and epsilon is 1e-5
    #[arg(long, default_value = "sum")]
    op: Op,
    /// An axis, a list such as 0,2, or `all`; a negative one counts from the end
    #[arg(long, default_value = "-1", allow_hyphen_values = true)]
    axis: String,
    /// Counted once in each sum, max or min, like NumPy's `initial`
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    init: Option<String>,
    /// auto, cuda, hip, sim:TARGET, or emu:TARGET to execute that target's image on the CPU
    #[arg(long, value_name = "DEVICE", default_value = "auto")]
    on: String,
    /// Round the input to this type first. Float results are of that type too, and are saved as f32
    #[arg(long = "as", value_name = "TYPE", value_parser = ["bf16"])]
    round_to: Option<String>,
    /// Where to write what NumPy would return
    #[arg(short, value_name = "OUT.npy")]
    output: Option<PathBuf>,
    /// Where to write this operation's TARGET.ptx, TARGET.hsaco and TARGET.s
    #[arg(long, value_name = "DIR")]
    emit: Option<PathBuf>,
    /// Prints what each launch does on the emulator, by default emu:sm_90, and saves that as JSON
    #[arg(long, value_name = "OUT.json")]
    profile: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Op {
    Sum,
    Max,
    Min,
    Argmax,
    Argmin,
    Cumsum,
    Cummax,
    Sort,
    Argsort,
    Mean,
    Var,
    Softmax,
    Rmsnorm,
    Layernorm,
}

impl std::fmt::Display for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Options {
    /// The axes, each counted from the start.
    fn axes(&self, shape: &[usize]) -> Result<Vec<isize>> {
        let rank = shape.len() as isize;
        if self.axis == "all" {
            return Ok((0..rank).collect());
        }
        let one = |text: &str| {
            let axis: isize = text.trim().parse().ok().with_context(|| {
                format!("--axis takes numbers, such as 0,2, or `all`, not {:?}", self.axis)
            })?;
            if !(-rank..rank).contains(&axis) {
                bail!("there is no axis {axis} in an array of shape {shape:?}");
            }
            Ok(axis.rem_euclid(rank))
        };
        self.axis.split(',').map(one).collect()
    }

    /// The axis of a scan or a sort.
    #[allow(dead_code, reason = "a build may have neither")]
    fn one_axis(&self, shape: &[usize]) -> Result<isize> {
        match self.axes(shape)?[..] {
            [axis] => Ok(axis),
            _ => bail!("--op {} works along one axis, not {:?}", self.op, self.axis),
        }
    }
}

fn run(options: &Options) -> Result<()> {
    operations::check_built(options)?;
    match &options.profile {
        Some(path) => profile::run(&options.on, path, |device| run_on(options, device)),
        None => run_on(options, &options.on.parse()?),
    }
}

fn run_on(options: &Options, device: &Device) -> Result<()> {
    match &options.file {
        Some(path) => operations::on_file(
            options,
            device,
            npy::Input::open(path).with_context(|| format!("cannot read {}", path.display()))?,
        ),
        None => self_check::run(options, device),
    }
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
