//! What one contender does for one case, over all its launches.

use crate::cases::{Case, Op};
use serde::{Deserialize, Serialize};
use tilefold_emulator::Profile;

const SECTOR_BYTES: usize = 32;

/// What the code takes of an SM. For PTX it is known only from `ptxas`.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Resources {
    pub registers: Option<u32>,
    pub blocks_per_sm: Option<u32>,
    /// The most of any launch.
    pub spill_bytes: Option<u32>,
}

/// Counts are sums over the launches. The other figures are those of the main launch, which is the
/// one that moves the most bytes.
#[derive(Clone, Deserialize, Serialize)]
pub struct Figures {
    pub library: String,
    pub configuration: String,
    pub launches: u64,
    pub warp_instructions: u64,
    pub bytes_read: u64,
    pub sectors_read: u64,
    pub sectors_written: u64,
    /// The sectors that the same requests would take if each were coalesced.
    coalesced_sectors: u64,
    pub blocks: u64,
    pub threads: u64,
    lanes: u64,
    pub resources: Resources,
    /// Of one block.
    bytes_in_flight: u64,
    /// Instructions before the first load.
    pub start_up: Option<u64>,
    /// Warp instructions of SASS, as [`crate::sass`] estimates them.
    pub sass: Option<u64>,
}

/// The place of the main launch.
pub fn main_launch(profiles: &[Profile]) -> usize {
    let moved = |&place: &usize| profiles[place].bytes_read + profiles[place].bytes_written;
    (0..profiles.len()).max_by_key(moved).expect("an operation launches a kernel")
}

impl Figures {
    pub fn new(library: &str, configuration: &str, profiles: &[Profile]) -> Figures {
        let sum = |count: fn(&Profile) -> u64| profiles.iter().map(count).sum();
        let main = &profiles[main_launch(profiles)];
        let spills = profiles.iter().try_fold(0, |most, of| Some(of.spill_bytes?.max(most)));
        Figures {
            library: library.to_owned(),
            configuration: configuration.to_owned(),
            launches: profiles.len() as u64,
            warp_instructions: sum(|launch| launch.warp_instructions),
            bytes_read: sum(|launch| launch.bytes_read),
            sectors_read: sum(|launch| launch.sectors_read),
            sectors_written: sum(|launch| launch.sectors_written),
            coalesced_sectors: sum(|of| of.ideal_sectors_read + of.ideal_sectors_written),
            blocks: main.blocks,
            threads: main.threads.into(),
            lanes: main.lanes.into(),
            resources: Resources {
                registers: main.registers,
                blocks_per_sm: main.blocks_per_sm,
                spill_bytes: spills,
            },
            bytes_in_flight: main.bytes_in_flight,
            start_up: main.instructions_before_first_load,
            sass: None,
        }
    }

    /// Instructions for each element, counted in every lane of a warp.
    pub fn per_element(&self, case: &Case) -> f64 {
        (self.warp_instructions * self.lanes) as f64 / case.elements() as f64
    }

    pub fn sass_per_element(&self, case: &Case) -> Option<f64> {
        Some((self.sass? * self.lanes) as f64 / case.elements() as f64)
    }

    pub fn bytes_over_ideal(&self, case: &Case) -> f64 {
        self.bytes_read as f64 / case.ideal_read() as f64
    }

    /// The worst of the reads, the writes, and both over coalesced requests. A reduction's few writes
    /// count with its reads.
    pub fn sectors_over_ideal(&self, case: &Case) -> f64 {
        let [read, written] = [self.sectors_read, self.sectors_written].map(|count| count as f64);
        let [ideal_read, ideal_written] =
            [case.ideal_read(), case.ideal_written()].map(|b| b.div_ceil(SECTOR_BYTES) as f64);
        let writes = if case.op.is_reduction() || case.op == Op::TopK || case.op.draws() {
            (read + written) / (ideal_read + ideal_written)
        } else {
            written / ideal_written
        };
        writes.max(read / ideal_read).max((read + written) / self.coalesced_sectors as f64)
    }

    /// Thread instructions for each byte that memory has to move: of PTX or SASS, whichever has more.
    pub fn per_byte(&self, case: &Case) -> f64 {
        let warps = self.warp_instructions.max(self.sass.unwrap_or(0));
        (warps * self.lanes) as f64 / case.least_moved() as f64
    }

    fn sectors(&self) -> u64 {
        self.sectors_read + self.sectors_written
    }

    /// With as many blocks as fit on an SM.
    pub fn kib_in_flight_per_sm(&self) -> Option<f64> {
        Some(f64::from(self.resources.blocks_per_sm?) * self.bytes_in_flight as f64 / 1024.0)
    }
}

/// The peers on one case.
#[derive(Default, Deserialize, Serialize)]
pub struct Field {
    /// Each library's best configuration, the best first.
    pub leaders: Vec<Figures>,
    /// The best of those that have as many blocks as our kernels must.
    pub with_enough_blocks: Option<Figures>,
    /// Every configuration, the best first.
    pub tried: Vec<Figures>,
}

impl Field {
    pub fn best(&self) -> Option<&Figures> {
        self.leaders.first()
    }
}

pub struct Row {
    pub case: Case,
    pub ours: Figures,
    pub peers: Field,
    /// For a reproducible case, ours in the default mode.
    pub default: Option<Figures>,
}

impl Row {
    /// Our instructions over a peer's.
    pub fn over(&self, peer: &Figures) -> f64 {
        self.ours.warp_instructions as f64 / peer.warp_instructions as f64
    }

    pub fn of_best_peer(&self) -> Option<f64> {
        self.peers.best().map(|peer| self.over(peer))
    }

    /// Our sectors over the fewest of any library's best configuration.
    pub fn of_least_traffic(&self) -> Option<f64> {
        Some(
            self.ours.sectors() as f64
                / self.peers.leaders.iter().map(Figures::sectors).min()? as f64,
        )
    }

    pub fn of_default(&self) -> Option<f64> {
        self.default.as_ref().map(|default| self.over(default))
    }

    pub fn of_default_traffic(&self) -> Option<f64> {
        Some(self.ours.sectors() as f64 / self.default.as_ref()?.sectors() as f64)
    }

    pub fn of_liger(&self) -> Option<f64> {
        self.peers.leaders.iter().find(|peer| peer.library == "Liger").map(|peer| self.over(peer))
    }

    pub fn of_peer_with_enough_blocks(&self) -> Option<f64> {
        self.peers.with_enough_blocks.as_ref().map(|peer| self.over(peer))
    }

    pub fn sass_of_best_peer(&self) -> Option<f64> {
        Some(self.ours.sass? as f64 / self.peers.best()?.sass? as f64)
    }
}
