//! What a launch is given, and what it gives back.

use crate::Region;

/// What the approximate instructions, such as `ex2`, `rcp` and `rsqrt`, give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approximation {
    /// The value nearest to the exact result.
    #[default]
    Nearest,
    /// The highest value that the vendor's manual allows.
    Above,
    /// The lowest value that the vendor's manual allows.
    Below,
}

/// What becomes of a race in global memory. The launch runs to its end in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GlobalRaces {
    /// Its report goes to stderr.
    #[default]
    Warn,
    /// Its report is the launch's error.
    Fail,
    /// It is not looked for, which saves time and memory.
    Ignore,
}

/// How the emulator behaves where hardware has a choice.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// What approximate instructions give.
    pub approximation: Approximation,
    /// The most instructions that the warps of one block may run together; by default 100 million.
    /// Blocks that wait for one another share the count.
    pub step_limit: u64,
    /// Lets AMD's loads and stores have any address, as ROCm sets the hardware up. LLVM relies on
    /// that when it joins narrow accesses. Otherwise they need their size, or 4 bytes if that is less.
    pub unaligned: bool,
    /// What becomes of a race in global memory. A profile looks for none.
    pub global_races: GlobalRaces,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            approximation: Approximation::Nearest,
            step_limit: 100_000_000,
            unaligned: false,
            global_races: GlobalRaces::Warn,
        }
    }
}

/// One launch of a kernel.
#[must_use]
pub struct Launch<'a> {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: usize,
    pub(crate) arguments: Vec<Vec<u8>>,
    pub(crate) regions: Vec<Region>,
    pub(crate) settings: Settings,
    pub(crate) watcher: Option<&'a (dyn Fn(&Counts) + Sync)>,
}

impl<'a> Launch<'a> {
    /// A launch of `grid` blocks of `block` threads, with no arguments and no memory yet.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Launch {
            grid,
            block,
            shared_bytes: 0,
            arguments: Vec::new(),
            regions: Vec::new(),
            settings: Settings::default(),
            watcher: None,
        }
    }

    /// Gives each block this much shared memory beyond what the kernel declares.
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Launch { shared_bytes, ..self }
    }

    /// Adds the next argument, as little-endian bytes of the size that the kernel declares.
    pub fn argument(mut self, bytes: &[u8]) -> Self {
        self.arguments.push(bytes.to_vec());
        self
    }

    /// Lets the kernel touch `region`. Any other address is out of bounds.
    pub fn memory(mut self, region: Region) -> Self {
        self.regions.push(region);
        self
    }

    /// Replaces the default settings.
    pub fn settings(self, settings: Settings) -> Self {
        Launch { settings, ..self }
    }

    /// Calls `watcher` with each block's counts when that block ends.
    pub fn watch(self, watcher: &'a (dyn Fn(&Counts) + Sync)) -> Self {
        Launch { watcher: Some(watcher), ..self }
    }

    pub(crate) fn threads(&self) -> usize {
        self.block.iter().fold(1usize, |product, &len| product.saturating_mul(len as usize))
    }

    pub(crate) fn blocks(&self) -> u64 {
        self.grid.iter().map(|&len| u64::from(len)).product()
    }
}

/// What some blocks have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Blocks run.
    pub blocks: u64,
    /// Instructions run, counted once for each warp.
    pub warp_instructions: u64,
    /// Barriers passed, counted once for each block.
    pub barriers: u64,
    /// Bytes read from the launch's regions, not counting atomic updates.
    pub bytes_read: u64,
    /// Those of them that were read at least 16 at a time.
    pub bytes_read_wide: u64,
    /// Bytes written to the launch's regions, not counting atomic updates.
    pub bytes_written: u64,
    /// Those of them that were written at least 16 at a time.
    pub bytes_written_wide: u64,
}

impl std::ops::AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Counts) {
        self.blocks += other.blocks;
        self.warp_instructions += other.warp_instructions;
        self.barriers += other.barriers;
        self.bytes_read += other.bytes_read;
        self.bytes_read_wide += other.bytes_read_wide;
        self.bytes_written += other.bytes_written;
        self.bytes_written_wide += other.bytes_written_wide;
    }
}
