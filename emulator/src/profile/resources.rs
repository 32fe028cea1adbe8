//! A kernel's registers and spills. A code object records them; for PTX, `ptxas` decides them.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Copy)]
pub struct Usage {
    pub registers: u32,
    pub scalar_registers: u32,
    pub spill_bytes: u32,
}

/// The usage, or why it is not known.
type Found = Result<Usage, String>;

enum Source {
    Metadata(Option<Usage>),
    /// The module's text, and what each assembler has said of the kernel.
    Ptx(Arc<str>, Mutex<BTreeMap<PathBuf, Found>>),
}

pub struct Resources {
    /// The architecture that is emulated.
    pub target: String,
    source: Source,
}

impl Resources {
    pub fn of_ptx(target: String, text: Arc<str>) -> Resources {
        Resources { target, source: Source::Ptx(text, Mutex::default()) }
    }

    /// From the numbers of vector, scalar and spilled vector registers. Scalar ones spill into lanes.
    pub fn of_metadata(target: String, [vector, scalar, spilled]: [Option<u32>; 3]) -> Resources {
        let usage = vector.map(|registers| Usage {
            registers,
            scalar_registers: scalar.unwrap_or(0),
            spill_bytes: spilled.unwrap_or(0).saturating_mul(4),
        });
        Resources { target, source: Source::Metadata(usage) }
    }

    pub(super) fn usage(&self, kernel: &str, ptxas: Option<&Path>) -> Found {
        match &self.source {
            Source::Metadata(usage) => usage.ok_or("the image's metadata lacks them".into()),
            Source::Ptx(text, known) => {
                let ptxas = ptxas.ok_or("`ptxas` decides them, and none was found or given")?;
                let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
                let found = known.entry(ptxas.into()).or_insert_with(|| {
                    let found = assemble(ptxas, text, &self.target, kernel);
                    found.map_err(|why| format!("{} failed: {why}", ptxas.display()))
                });
                found.clone()
            }
        }
    }
}

pub fn installed_ptxas() -> Option<PathBuf> {
    // A release build may be shipped, and must not run what lies at its builder's path on another machine.
    let at_build = if cfg!(debug_assertions) { option_env!("TILEFOLD_TOOLS") } else { None };
    let tools = [env::var_os("TILEFOLD_TOOLS"), at_build.map(Into::into)];
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].map(env::var_os);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = (tools.iter().flatten().map(|prefix| Path::new(prefix).join("cuda/bin")))
        .chain(toolkits.iter().flatten().map(|prefix| Path::new(prefix).join("bin")))
        .chain(env::split_paths(&path));
    folders
        .map(|folder| folder.join("ptxas").with_extension(env::consts::EXE_EXTENSION))
        .find(|program| program.is_file())
}

fn assemble(
    ptxas: &Path,
    text: &str,
    target: &str,
    kernel: &str,
) -> Result<Usage, Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let [source, cubin] = ["kernel.ptx", "kernel.cubin"].map(|name| folder.path().join(name));
    std::fs::write(&source, text.trim_end_matches('\0'))?;
    let mut command = Command::new(ptxas);
    command.args(["-v", "-arch", target, "-e", kernel, "-o"]).args([cubin, source]);
    let output = command.output()?;
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    if !output.status.success() {
        return Err(said.lines().next().map_or(output.status.to_string(), Into::into).into());
    }
    // The kernel and each function that it calls have a line on spills.
    let before = |unit: &'static str| {
        let starts = said.match_indices(unit).map(|(at, _)| &said[..at]);
        starts.filter_map(|start| start.rsplit(' ').next()?.parse::<u32>().ok())
    };
    Ok(Usage {
        registers: before(" registers")
            .last()
            .ok_or("it did not say how many registers it used")?,
        scalar_registers: 0,
        spill_bytes: before(" bytes spill stores").sum(),
    })
}
