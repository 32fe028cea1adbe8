//! The emulator as a back end. It runs a kernel's image, and its launches are synchronous.

use super::back_end::{BackEnd, Hardware, Limits, POISON, Packed};
use super::emu_checks::Rerun;
use super::ledger::{Ledger, Stream, lock};
use super::strict::Strictness;
use super::{Device, Error, Image, Kernel, Profile, profile};
use crate::sim::{Checked, Fault, Party, Region, Report, Statistics};
use crate::targets::Target;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use tilefold_emulator::{
    self as emulator, Approximation, Buffer, Counts, Launch, ProfileOptions, Settings,
};

/// The settings of an emulated GPU. `Device::from` makes a device of it.
#[derive(Clone, Copy, Debug)]
pub struct Emulator {
    target: Target,
    settings: Settings,
    is_profiled: bool,
    most_blocks: Option<u64>,
    checks_global: bool,
    finds_lines: bool,
}

impl Emulator {
    /// Runs the images that a GPU of `target` would load.
    pub fn new(target: Target) -> Self {
        let mut settings = Settings::default();
        // LLVM joins narrow accesses into ones that AMD's hardware takes at any address.
        settings.unaligned = true;
        // The device brings a checker of its own, which knows its buffers.
        settings.global_races = emulator::GlobalRaces::Ignore;
        let (checks_global, finds_lines) = (true, true);
        Emulator {
            target,
            settings,
            is_profiled: false,
            most_blocks: None,
            checks_global,
            finds_lines,
        }
    }

    /// Makes approximate instructions err by as much as the vendor's manual allows.
    pub fn approximation(mut self, approximation: Approximation) -> Self {
        self.settings.approximation = approximation;
        self
    }

    /// Reports a block whose warps run more than `instructions` together. The default is 100 million.
    pub fn step_limit(mut self, instructions: u64) -> Self {
        self.settings.step_limit = instructions;
        self
    }

    /// Turns off the search for races in global memory, and for reads of unwritten buffers.
    pub fn without_race_checks(self) -> Self {
        Emulator { checks_global: false, ..self }
    }

    /// Keeps a [`Profile`] of each launch, for [`Device::take_profiles`]. It implies
    /// [`without_race_checks`](Self::without_race_checks).
    pub fn profiled(self) -> Self {
        Emulator { is_profiled: true, ..self.without_race_checks() }
    }

    /// Profiles, and of a larger grid runs only `most_blocks` blocks, with those that they wait for or
    /// share an atomic counter with. The counts are scaled to the grid. The kernel's outputs are
    /// incomplete, and its atomic writes are taken back.
    pub fn sampled(self, most_blocks: u64) -> Self {
        Emulator { most_blocks: Some(most_blocks), ..self.profiled() }
    }

    /// Leaves [`Profile::lines`] empty, which saves running some blocks again on the simulator.
    #[doc(hidden)]
    pub fn __without_lines(self) -> Self {
        Emulator { finds_lines: false, ..self }
    }
}

impl From<Emulator> for Device {
    fn from(emulator: Emulator) -> Device {
        let name = format!("emu:{}", emulator.target);
        Device::new(Emu {
            emulator,
            name,
            strictness: Strictness::from_environment(),
            stream: Stream::new(&LEDGER),
            statistics: Mutex::default(),
            profiles: Mutex::default(),
        })
    }
}

struct Emu {
    emulator: Emulator,
    name: String,
    strictness: Strictness,
    stream: Stream,
    statistics: Mutex<Statistics>,
    profiles: Mutex<Vec<Profile>>,
}

/// By address. All emulated devices are streams of one address space.
static BUFFERS: Mutex<BTreeMap<usize, Buffer>> = Mutex::new(BTreeMap::new());
static LEDGER: Ledger = Ledger::new();

/// LLVM's disassembler: among the device tools of now or of a debug build, or else rustup's, or else the PATH's.
static OBJDUMP: LazyLock<PathBuf> = LazyLock::new(|| {
    let name = Path::new("llvm-objdump").with_extension(std::env::consts::EXE_EXTENSION);
    // A release build may be shipped, and must not run what lies at its builder's path on another machine.
    let at_build = if cfg!(debug_assertions) { option_env!("TILEFOLD_TOOLS") } else { None };
    let prefixes = [std::env::var_os("TILEFOLD_TOOLS"), at_build.map(Into::into)];
    let of_rustup = std::iter::once_with(|| {
        let said = Command::new("rustc").args(["--print", "target-libdir"]).output().ok()?;
        Some(Path::new(str::from_utf8(&said.stdout).ok()?.trim()).parent()?.into())
    });
    let mut candidates = prefixes
        .into_iter()
        .chain(of_rustup)
        .flatten()
        .map(|prefix| Path::new(&prefix).join("bin").join(&name));
    candidates.find(|program| program.is_file()).unwrap_or(name)
});

/// The value for `key`, which `make` gives the first time. Other keys do not wait for that.
fn cached<K: Ord, V>(
    cache: &Mutex<BTreeMap<K, Arc<V>>>,
    key: K,
    make: impl FnOnce() -> Result<V, emulator::Error>,
) -> Result<Arc<V>, emulator::Error> {
    if let Some(known) = lock(cache).get(&key) {
        return Ok(known.clone());
    }
    let made = Arc::new(make()?);
    Ok(lock(cache).entry(key).or_insert(made).clone())
}

/// Each kernel is decoded once, and stays so until the program ends.
fn decoded(
    image: &Image,
    target: Target,
    name: &'static str,
) -> Result<Arc<emulator::Kernel>, emulator::Error> {
    type Key = (usize, Target);
    static IMAGES: Mutex<BTreeMap<Key, Arc<emulator::Image>>> = Mutex::new(BTreeMap::new());
    static KERNELS: Mutex<BTreeMap<(Key, &str), Arc<emulator::Kernel>>> =
        Mutex::new(BTreeMap::new());
    let key = (image.code().as_ptr().addr(), target);
    cached(&KERNELS, (key, name), || {
        cached(&IMAGES, key, || emulator::Image::new(image.code(), &OBJDUMP)?.on(target.name()))?
            .kernel(name)
    })
}

fn translate(error: emulator::Error, kernel: &'static str) -> Error {
    match error {
        emulator::Error::Fault(found) => Error::Fault { kernel, report: Box::new(report(*found)) },
        emulator::Error::OutOfMemory(bytes) => Error::OutOfMemory { bytes },
        emulator::Error::Launch(why) => Error::Invalid(why),
        emulator::Error::Disassembler(why) => Error::Unavailable(format!(
            "{why}; it is part of `llvm-tools`, and TILEFOLD_TOOLS says where that is"
        )),
        other => Error::Unavailable(other.to_string()),
    }
}

fn report(found: emulator::Report) -> Report {
    use emulator::Fault as Found;
    let fault = match found.fault {
        Found::OutOfBounds => Fault::OutOfBounds,
        Found::Misaligned => Fault::Misaligned,
        Found::UnwrittenRegister => Fault::UnwrittenRegister,
        Found::UnwrittenShared => Fault::UnwrittenRead,
        Found::Race => Fault::Race,
        Found::DivergentBarrier => Fault::Divergence,
        Found::ShuffleMask => Fault::AbsentLane,
        Found::MissingWait => Fault::MissingWait,
        Found::AbsentBlock => Fault::AbsentBlock,
        Found::StepLimit => Fault::StepLimit,
        Found::GlobalRace => Fault::GlobalRace,
        Found::UnwrittenGlobal => Fault::UnwrittenGlobalRead,
        _ => Fault::Panic,
    };
    let party = |party: emulator::Party| {
        let place =
            party.instruction.map(|instruction| format!(" in {instruction}")).unwrap_or_default();
        Party { thread: party.thread, action: party.action + &place, location: None }
    };
    Report {
        fault,
        block: found.block.map(|place| place as usize),
        parties: found.parties.into_iter().map(party).collect(),
        address: found.address.map(|address| address as usize),
        element: None,
    }
}

impl Emu {
    fn loads(&self, image: Target) -> bool {
        let target = self.emulator.target;
        if target.is_nvidia() {
            image.runs_on_capability(target.generation())
        } else {
            image.runs_on_architecture(target.name())
        }
    }

    /// The buffer that holds `len` bytes at `address`, and their offset in it.
    fn find(&self, address: usize, len: usize) -> Result<(Buffer, usize), Error> {
        let buffers = lock(&BUFFERS);
        let below = buffers
            .range(..=address)
            .next_back()
            .map(|(start, buffer)| (buffer.clone(), address - start));
        below.filter(|(buffer, offset)| offset.saturating_add(len) <= buffer.size()).ok_or_else(
            || {
                Error::Invalid(format!(
                    "the {len} bytes at {address:#x} are in no buffer of {}",
                    self.name
                ))
            },
        )
    }

    /// # Safety
    /// `packed` was packed for `kernel`.
    unsafe fn run_checked(
        &self,
        (kernel, grid, packed): (&Kernel, [usize; 3], &Packed),
        code: &emulator::Kernel,
        launch: &Launch<'_>,
    ) -> Result<(), Error> {
        let (name, regions) = (kernel.name(), &packed.regions[..]);
        let mut checker = self.stream.checker(regions);
        let (_, found) = code.__run_checked(launch, &mut checker).map_err(|error| {
            self.stream.enter_unchecked(regions);
            translate(error, name)
        })?;
        let mut warnings = Vec::new();
        if !found.is_empty() {
            let named = |(found, is_doubtful): (emulator::Report, bool)| {
                let element = found.address.and_then(|at| Region::name_of(regions, at));
                // An input that is also the output may be read by lanes that drop what they get.
                let is_input =
                    |at| regions.iter().any(|it| !it.writable && it.addresses().contains(&at));
                let is_in_place = found.fault == emulator::Fault::GlobalRace
                    && found.address.is_some_and(is_input);
                (Report { element, ..report(found) }, is_doubtful || is_in_place)
            };
            let read = |address, into: &mut [u8]| {
                let (buffer, offset) = self.find(address, into.len()).expect("the launch had it");
                buffer.read(offset, into);
            };
            let (target, fresh) = (self.emulator.target, self.stream.checker(regions));
            let rerun = Rerun { kernel, target, grid, packed, used: &checker, fresh };
            // SAFETY: the caller's promise.
            warnings = unsafe { rerun.explain(found.into_iter().map(named).collect(), read) };
        }
        let (has_given_up, footprints) = (checker.has_given_up(), checker.into_footprints());
        let mut checked = Checked { warnings, footprints, has_given_up };
        let source = |site| (None, format!(" in {}", code.__instruction(site)));
        self.stream.enter(name, regions, &mut checked, source);
        self.strictness.judge_checked(name, checked)
    }

    fn count(&self, block: &Counts) {
        lock(&self.statistics).add(Statistics {
            blocks: block.blocks,
            barriers: block.barriers,
            bytes_read: block.bytes_read,
            bytes_read_wide: block.bytes_read_wide,
            bytes_written: block.bytes_written,
            bytes_written_wide: block.bytes_written_wide,
        });
    }
}

impl BackEnd for Emu {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        Limits::of(self.emulator.target)
    }

    fn hardware(&self) -> Hardware {
        // An H100's.
        Hardware::model(264)
    }

    fn target_for(&self, kernel: &Kernel) -> Option<Target> {
        kernel.best_image(|target| self.loads(target)).map(Image::target)
    }

    fn allocate(&self, bytes: usize) -> Result<usize, Error> {
        let buffer = Buffer::zeroed(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
        let address = buffer.address() as usize;
        lock(&BUFFERS).insert(address, buffer);
        self.stream.allocated(address, bytes);
        Ok(address)
    }

    fn allocate_uninit(&self, bytes: usize) -> Result<usize, Error> {
        const PART: [u8; 4096] = [POISON; _];
        let address = self.allocate(bytes)?;
        let (buffer, _) = self.find(address, bytes)?;
        (0..bytes)
            .step_by(PART.len())
            .for_each(|at| buffer.write(at, &PART[..PART.len().min(bytes - at)]));
        Ok(address)
    }

    unsafe fn free(&self, address: usize, _bytes: usize) {
        self.stream.freed(address);
        lock(&BUFFERS).remove(&address);
    }

    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error> {
        self.stream.synchronize();
        self.stream.count_as_written(address, from.len());
        self.find(address, from.len()).map(|(buffer, offset)| buffer.write(offset, from))
    }

    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        self.stream.synchronize();
        self.find(address, into.len()).map(|(buffer, offset)| buffer.read(offset, into))
    }

    unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: [usize; 3],
        packed: &Packed,
    ) -> Result<(), Error> {
        let Emulator { target, settings, is_profiled, most_blocks, checks_global, finds_lines } =
            self.emulator;
        let runs = |own| self.loads(own);
        let failed = |error| translate(error, kernel.name());
        let code =
            decoded(kernel.image_for(&self.name, runs)?, target, kernel.name()).map_err(failed)?;

        let watcher = |block: &Counts| self.count(block);
        let mut launch =
            Launch::new(grid.map(|blocks| blocks as u32), [kernel.threads() as u32, 1, 1]);
        launch = launch.shared_bytes(packed.shared_bytes).settings(settings).watch(&watcher);
        // As a driver does, it takes as much of each slot as the image declares.
        let sizes = code.argument_sizes().into_iter().chain(std::iter::repeat(8));
        for (slot, size) in packed.slots.iter().zip(sizes) {
            launch = launch.argument(&slot.to_le_bytes()[..size.min(8)]);
        }
        let mut snapshot = profile::Snapshot::default();
        for region in packed.regions.iter().filter(|region| region.bytes > 0) {
            let (buffer, offset) = self.find(region.start, region.bytes)?;
            let bytes = offset..offset + region.bytes;
            if is_profiled && finds_lines {
                snapshot.add(&buffer, bytes.clone(), region.writable);
            }
            launch = launch.memory(buffer.region(bytes, region.writable));
        }
        if checks_global {
            // SAFETY: the caller's promise.
            return unsafe { self.run_checked((kernel, grid, packed), &code, &launch) };
        }
        self.stream.enter_unchecked(&packed.regions);
        if !is_profiled {
            return code.run(&launch).map(drop).map_err(failed);
        }
        let mut options = ProfileOptions::default();
        (options.most_blocks, options.ptxas) = (most_blocks, ProfileOptions::installed_ptxas());
        let mut profile = code.profile(&launch, &options).map_err(failed)?;
        if finds_lines
            && profile.accesses.iter().any(|each| each.is_uncoalesced() || each.is_scalar())
        {
            profile.lines = profile::lines(kernel, target, grid, packed, snapshot);
        }
        lock(&self.profiles).push(profile);
        Ok(())
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize();
        Ok(())
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(*lock(&self.statistics))
    }

    fn stream(&self) -> Option<&Stream> {
        Some(&self.stream)
    }

    fn strictness(&self) -> Option<&Strictness> {
        Some(&self.strictness)
    }

    fn take_profiles(&self) -> Vec<Profile> {
        std::mem::take(&mut lock(&self.profiles))
    }
}
