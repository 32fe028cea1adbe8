//! The scoreboard: what the ready-made operations execute, beside Triton, CUB and Liger on the same emulator.
//!
//! `scripts/scoreboard` builds and runs it, and `docs/performance.md` has the method.

mod candidate;
mod cases;
mod data;
mod figures;
mod filter;
#[path = "../codegen/measure.rs"]
mod measure;
mod ours;
mod peers;
mod quick;
mod sass;
mod selection;
mod store;
mod table;
mod targets;
mod training;

use anyhow::{Context, Result};
use clap::Parser;
use figures::Row;
use peers::Peers;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use store::Store;

/// Counts what the ready-made operations execute, beside Triton, CUB and Liger. It fails if an answer is wrong
/// or a target is missed.
#[derive(Parser)]
#[command(bin_name = "scripts/scoreboard")]
struct Options {
    /// Operations, types, targets and shapes, such as `softmax bf16 sm_90 8x128256`. `8x` is any shape
    /// of 8 rows, and `x4096` any of 4096 columns. Words of one kind are alternatives.
    filters: Vec<String>,
    /// Run the most telling shapes without the peers, and fail only where they are worse than recorded.
    #[arg(long)]
    quick: bool,
    /// Take the figures of this quick run as the recorded ones. Those of cases that it leaves out stay.
    #[arg(long, requires = "quick")]
    record: bool,
    /// Also print the profile of each of our launches, and every configuration of the peers.
    #[arg(long)]
    detail: bool,
    /// Also print each instruction of ours that ran with its count, and for sm_90 the SASS.
    #[arg(long)]
    listing: bool,
    /// Write the summary and the most telling shapes to this file.
    #[arg(long, value_name = "FILE", conflicts_with = "quick")]
    markdown: Option<PathBuf>,
    /// Where the peers' images and counts are kept [default: target/scoreboard]
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode> {
    let (options, root) = (Options::parse(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let listed = if options.quick { cases::most_telling() } else { cases::all() }?;
    let chosen = filter::select(listed, &options.filters)?;
    let store = Store::new(options.cache.unwrap_or(root.join("target/scoreboard")))?;
    let mut peers = Peers::new(root, &store)?;

    let mut rows: Vec<Row> = Vec::new();
    print!("{}", table::HEADER);
    for case in chosen {
        let ours = |case| {
            ours::run(&case, &store, options.detail).with_context(|| format!("tilefold on {case}"))
        };
        let run = ours(case)?;
        let best = (!options.quick && !case.is_reproducible).then(|| peers.best(&case)).transpose();
        let peers = best.with_context(|| format!("the peers on {case}"))?.unwrap_or_default();
        let default = match rows.iter().find(|row| row.case == case.by_default()) {
            _ if !case.is_reproducible => None,
            Some(row) => Some(row.ours.clone()),
            None => Some(ours(case.by_default())?.figures),
        };
        let row = rows.push_mut(Row { case, ours: run.figures, peers, default });
        println!("{}", table::line(row));
        if options.detail {
            println!("{}", table::detail(row, &run.profiles));
        }
        if options.listing {
            println!("{}", table::listing(&run.profiles, &run.sass));
        }
    }
    print!("\n{}", table::summary(&rows));
    if let Some(path) = &options.markdown {
        let text = table::for_manual(&rows, &cases::most_telling()?);
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let has_passed = if options.quick {
        let path = root.join("benches/scoreboard/quick.json");
        if options.record {
            quick::record(&path, &rows, options.filters.is_empty())?;
        }
        let regressions = quick::regressions(&path, &rows)?;
        regressions.iter().for_each(|regression| eprintln!("WORSE: {regression}"));
        regressions.is_empty()
    } else {
        targets::are_met(&rows, options.filters.is_empty())
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
