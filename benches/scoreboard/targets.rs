//! The targets, and how a row stands against each.

use crate::cases::{Case, TARGETS};
use crate::figures::Row;
use tilefold::Target;

pub const MOST_GEOMETRIC_MEAN: f64 = 0.85;

#[derive(Clone, Copy)]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

use Limit::{AtLeast, AtMost};

pub struct Measure {
    pub name: &'static str,
    pub wording: &'static str,
    /// Nothing where the target does not apply.
    limit: fn(&Row) -> Option<Limit>,
    figure: fn(&Row) -> Option<f64>,
}

pub const MEASURES: [Measure; 10] = [
    Measure {
        name: "instructions",
        wording: "at most 1.1 times the best peer's",
        limit: |row| row.peers.best().map(|_| AtMost(1.1)),
        figure: Row::of_best_peer,
    },
    Measure {
        name: "traffic",
        wording: "at most 1.1 times the sectors of any peer's best, for scans, sorts and sampling",
        limit: |row| row.peers.best().filter(|_| !row.case.op.is_core()).map(|_| AtMost(1.1)),
        figure: Row::of_least_traffic,
    },
    Measure {
        name: "bytes read",
        wording: "at most 1.05 times the ideal, for softmax and the norms on sm_90",
        limit: |Row { case, .. }| {
            let applies =
                case.target == Target::Sm90 && case.op.is_core() && !case.op.is_reduction();
            (applies && case.shape[1] <= 262_144).then_some(AtMost(1.05))
        },
        figure: |row| Some(row.ours.bytes_over_ideal(&row.case)),
    },
    Measure {
        name: "sectors",
        wording: "at most 1.1 times the ideal; 1.25 for unaligned rows",
        limit: |row| for_core(row, AtMost(if row.case.is_aligned() { 1.1 } else { 1.25 })),
        figure: |row| Some(row.ours.sectors_over_ideal(&row.case)),
    },
    Measure {
        name: "blocks",
        wording: "at least 132 for an input over 2 MB; 32 for one row of 128,256",
        limit: |row| least_blocks(&row.case).map(|least| AtLeast(least as f64)),
        figure: |row| Some(row.ours.blocks as f64),
    },
    Measure {
        name: "blocks an SM",
        wording: "room for at least 2",
        limit: |_| Some(AtLeast(2.0)),
        figure: |row| row.ours.resources.blocks_per_sm.map(f64::from),
    },
    Measure {
        name: "in flight",
        wording: "at least 32 KiB of loads on a full SM",
        limit: |row| for_core(row, AtLeast(32.0)),
        figure: |row| row.ours.kib_in_flight_per_sm(),
    },
    Measure {
        name: "spills",
        wording: "no bytes",
        limit: |_| Some(AtMost(0.0)),
        figure: |row| row.ours.resources.spill_bytes.map(f64::from),
    },
    Measure {
        name: "start-up",
        wording: "at most 50 instructions before the first load",
        limit: |row| for_core(row, AtMost(50.0)),
        figure: |row| row.ours.start_up.map(|count| count as f64),
    },
    Measure {
        name: "launches",
        wording: "one",
        limit: |row| for_core(row, AtMost(1.0)),
        figure: |row| Some(row.ours.launches as f64),
    },
];

fn for_core(row: &Row, limit: Limit) -> Option<Limit> {
    row.case.op.is_core().then_some(limit)
}

pub fn least_blocks(case: &Case) -> Option<u64> {
    match case.shape {
        _ if !case.op.is_core() => None,
        _ if case.input_bytes() > 2_000_000 => Some(132),
        [1, 128_256, 1] => Some(32),
        _ => None,
    }
}

pub struct Verdict {
    pub figure: Option<f64>,
    /// How far the figure is beyond its limit, as a share of that. One that is not known is far beyond.
    pub excess: f64,
}

impl Verdict {
    pub fn is_missed(&self) -> bool {
        self.excess > 0.0
    }
}

impl Measure {
    pub fn judge(&self, row: &Row) -> Option<Verdict> {
        let figure = (self.figure)(row);
        let excess = match ((self.limit)(row)?, figure) {
            (AtMost(limit), Some(figure)) => (figure - limit) / limit.max(1.0),
            (AtLeast(limit), Some(figure)) => (limit - figure) / limit,
            (_, None) => f64::INFINITY,
        };
        Some(Verdict { figure, excess })
    }
}

/// The names of the targets that a row misses.
pub fn missed(row: &Row) -> Vec<&'static str> {
    let is_missed = |measure: &&Measure| measure.judge(row).is_some_and(|of| of.is_missed());
    MEASURES.iter().filter(is_missed).map(|measure| measure.name).collect()
}

pub fn geometric_mean(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let logs: Vec<f64> = ratios.map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

/// Of our instructions over the best peer's, for the core operations on one target.
pub fn mean_on(target: Target, rows: &[Row]) -> Option<f64> {
    let counts = |row: &&Row| row.case.target == target && row.case.op.is_core();
    geometric_mean(rows.iter().filter(counts).filter_map(Row::of_best_peer))
}

/// The mean is a target for the whole board, and not for a part of it.
pub fn are_met(rows: &[Row], is_whole: bool) -> bool {
    let is_low = |&target| mean_on(target, rows).is_some_and(|mean| mean <= MOST_GEOMETRIC_MEAN);
    rows.iter().all(|row| missed(row).is_empty()) && (!is_whole || TARGETS.iter().all(is_low))
}
