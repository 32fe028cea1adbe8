//! The targets, and how a row stands against each.

use crate::cases::{Case, Family, TARGETS};
use crate::figures::Row;
use tilefold::Target;

pub const MOST_GEOMETRIC_MEAN: f64 = 0.85;
/// An H100 issues 132 SMs x 4 warps x 32 lanes x 1.98 GHz, and its memory delivers about 3 TB/s.
const MOST_PER_BYTE: f64 = 11.0;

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

pub const MEASURES: [Measure; 12] = [
    Measure {
        name: "instructions",
        wording: "at most 1.1 times the best peer's",
        limit: |row| row.peers.best().map(|_| AtMost(1.1)),
        figure: Row::of_best_peer,
    },
    Measure {
        name: "traffic",
        wording: "at most 1.1 times the sectors of any peer's best, for scans, sorts and sampling",
        limit: |row| row.peers.best().filter(|_| !is_strict(&row.case)).map(|_| AtMost(1.1)),
        figure: Row::of_least_traffic,
    },
    Measure {
        name: "memory",
        wording: "in reproducible mode, the default's sectors, to within 1%",
        limit: |row| row.default.as_ref().map(|_| AtMost(1.01)),
        figure: Row::of_default_traffic,
    },
    Measure {
        name: "rate",
        wording: "in reproducible mode on sm_90, at most 11 instructions a byte",
        limit: |Row { case, .. }| {
            (case.is_reproducible && case.target == Target::Sm90).then_some(AtMost(MOST_PER_BYTE))
        },
        figure: |row| Some(row.ours.per_byte(&row.case)),
    },
    Measure {
        name: "bytes read",
        wording: "at most 1.05 times the ideal, for softmax, the norms and training on sm_90",
        limit: |Row { case, .. }| {
            let applies = case.target == Target::Sm90 && is_strict(case) && !case.op.is_reduction();
            (applies && case.shape[1] <= 262_144).then_some(AtMost(1.05))
        },
        figure: |row| Some(row.ours.bytes_over_ideal(&row.case)),
    },
    Measure {
        name: "sectors",
        wording: "at most 1.1 times the ideal; 1.25 for unaligned rows",
        limit: |row| if_strict(row, AtMost(if row.case.is_aligned() { 1.1 } else { 1.25 })),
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
        limit: |row| if_strict(row, AtLeast(32.0)),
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
        limit: |row| if_strict(row, AtMost(50.0)),
        figure: |row| row.ours.start_up.map(|count| count as f64),
    },
    Measure {
        name: "launches",
        wording: "one",
        limit: |row| if_strict(row, AtMost(1.0)),
        figure: |row| Some(row.ours.launches as f64),
    },
];

fn is_strict(case: &Case) -> bool {
    Family::STRICT.contains(&case.family())
}

fn if_strict(row: &Row, limit: Limit) -> Option<Limit> {
    is_strict(&row.case).then_some(limit)
}

pub fn least_blocks(case: &Case) -> Option<u64> {
    match case.shape {
        _ if !is_strict(case) => None,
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

/// Of our instructions over the best peer's, for each family and target that has a target for it.
pub fn means(rows: &[Row]) -> impl Iterator<Item = (Family, Target, f64)> {
    let groups =
        Family::STRICT.into_iter().flat_map(|family| TARGETS.map(|target| (family, target)));
    groups.filter_map(|(family, target)| {
        let counts = |row: &&Row| row.case.target == target && row.case.family() == family;
        let mean = geometric_mean(rows.iter().filter(counts).filter_map(Row::of_best_peer))?;
        Some((family, target, mean))
    })
}

/// The mean is a target for the whole board, and not for a part of it.
pub fn are_met(rows: &[Row], is_whole: bool) -> bool {
    let are_low = means(rows).all(|(.., mean)| mean <= MOST_GEOMETRIC_MEAN);
    rows.iter().all(|row| missed(row).is_empty()) && (!is_whole || are_low)
}
