//! The recorded figures of the quick cases, which must not get worse.

use crate::figures::Row;
use crate::measure::toolchain;
use crate::targets;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT_VERSION: u32 = 1;
/// Which block of a row finishes last can differ between runs, and with it a few instructions.
const SLACK: f64 = 1.01;
const COUNTS: [&str; 3] = ["warp instructions", "bytes read", "sectors"];

#[derive(Deserialize, Serialize)]
struct Entry {
    /// In the order of [`COUNTS`].
    counts: [u64; 3],
    missed: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Record {
    version: u32,
    toolchain: [String; 3],
    cases: BTreeMap<String, Entry>,
}

fn entry(row: &Row) -> Entry {
    let ours = &row.ours;
    Entry {
        counts: [ours.warp_instructions, ours.bytes_read, ours.sectors_read + ours.sectors_written],
        missed: targets::missed(row).into_iter().map(Into::into).collect(),
    }
}

fn read(path: &Path) -> Result<Record> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let record: Record = serde_json::from_slice(&text)?;
    ensure!(record.version == FORMAT_VERSION, "{} has another format", path.display());
    Ok(record)
}

/// Unless the `rows` are all the quick cases, the others keep their figures.
pub fn record(path: &Path, rows: &[Row], are_all: bool) -> Result<()> {
    let mut cases = BTreeMap::new();
    if !are_all {
        let before = read(path)?;
        ensure!(before.toolchain == toolchain(), "the toolchain has changed, so record all cases");
        cases = before.cases;
    }
    cases.extend(rows.iter().map(|row| (row.case.to_string(), entry(row))));
    let record = Record { version: FORMAT_VERSION, toolchain: toolchain(), cases };
    Ok(std::fs::write(path, serde_json::to_string_pretty(&record)? + "\n")?)
}

/// Each count that has grown, and each target that was met and is missed now. Counts compare only
/// under the toolchain that they came from.
pub fn regressions(path: &Path, rows: &[Row]) -> Result<Vec<String>> {
    let record = read(path)?;
    let is_comparable = record.toolchain == toolchain();
    if !is_comparable {
        eprintln!(
            "WARNING: NO COUNT WAS CHECKED FOR GROWTH. They were recorded with {:?}. Install that, or \
             run `scripts/scoreboard --quick --record`.",
            record.toolchain
        );
    }
    let mut found = Vec::new();
    for row in rows {
        let (case, now) = (row.case.to_string(), entry(row));
        let before = record.cases.get(&case).with_context(|| format!("{case} is not recorded"))?;
        for ((name, now), before) in COUNTS.iter().zip(now.counts).zip(before.counts) {
            if is_comparable && now as f64 > SLACK * before as f64 {
                found.push(format!("{case} has {now} {name}, and {before} are recorded"));
            }
        }
        let newly = now.missed.iter().filter(|name| !before.missed.contains(name));
        found.extend(newly.map(|name| format!("{case} no longer meets the target for {name}")));
    }
    Ok(found)
}
