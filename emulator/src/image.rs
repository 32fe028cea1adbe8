//! An image, and its kernels once they are decoded.

use crate::memory::{ARGUMENTS, Buffer, Model, Region};
use crate::profile::{Resources, Session};
use crate::program::{Interface, Program};
use crate::{Counts, Error, GlobalRaces, Launch, Report, amd, machine, ptx};
use std::path::Path;
use tilefold_races::Checker;

/// The most threads in a block, on every GPU.
const MAX_THREADS: usize = 1024;

/// The most blocks in a cluster, on any GPU.
const MAX_CLUSTER: usize = 16;

/// A module of PTX, or an AMD code object.
pub struct Image(Contents);

enum Contents {
    Ptx(ptx::Module),
    Amd(amd::CodeObject),
}

impl Image {
    /// Reads either kind. `objdump` is LLVM's `llvm-objdump`, which only a code object needs.
    pub fn new(bytes: &[u8], objdump: &Path) -> Result<Image, Error> {
        if bytes.starts_with(&object::elf::ELFMAG) {
            return Ok(Image(Contents::Amd(amd::CodeObject::read(bytes, objdump)?)));
        }
        let neither = |_| Error::Image("the image is neither PTX nor an AMD code object".into());
        Image::from_ptx(str::from_utf8(bytes).map_err(neither)?)
    }

    /// Reads PTX.
    pub fn from_ptx(text: &str) -> Result<Image, Error> {
        Ok(Image(Contents::Ptx(ptx::Module::read(text)?)))
    }

    /// The architecture that it was compiled for, such as `sm_90a` or `gfx942`.
    pub fn target(&self) -> &str {
        match &self.0 {
            Contents::Ptx(module) => &module.target,
            Contents::Amd(object) => &object.target,
        }
    }

    /// Stands in for a GPU of the architecture `target` from now on, if that can load the image.
    pub fn on(mut self, target: &str) -> Result<Image, Error> {
        let runs = match &mut self.0 {
            Contents::Ptx(module) => module.retarget(target),
            Contents::Amd(object) => object.runs_on(target),
        };
        if !runs {
            let own = self.target();
            return Err(Error::Image(format!("an image for {own} does not run on {target}")));
        }
        Ok(self)
    }

    /// The names of its kernels.
    pub fn kernels(&self) -> Vec<&str> {
        match &self.0 {
            Contents::Ptx(module) => module.kernels().collect(),
            Contents::Amd(object) => object.kernels().collect(),
        }
    }

    /// Decodes a kernel. Any instruction in it that is not known is an error, reachable or not.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        if !self.kernels().contains(&name) {
            let known = self.kernels().join(", ");
            return Err(Error::Image(format!("the image has no kernel `{name}`, only [{known}]")));
        }
        let (program, interface) = match &self.0 {
            Contents::Ptx(module) => ptx::decode(module, name)?,
            Contents::Amd(object) => amd::decode(object, name)?,
        };
        let resources = match &self.0 {
            Contents::Ptx(module) => Resources::of_ptx(module.gpu(), module.text.clone()),
            Contents::Amd(object) => {
                Resources::of_metadata(object.target.clone(), object.kernels[name].0.registers())
            }
        };
        let model = Model::new(&program, self.target());
        Ok(Kernel { name: name.to_owned(), program, interface, resources, model })
    }
}

/// A kernel that is ready to run.
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) program: Program,
    pub(crate) interface: Interface,
    pub(crate) resources: Resources,
    pub(crate) model: Model,
}

impl Kernel {
    /// The size in bytes of each argument, as the image declares it.
    pub fn argument_sizes(&self) -> Vec<usize> {
        self.interface.arguments.iter().map(ExactSizeIterator::len).collect()
    }

    /// Runs every block, on all cores. Of several faults it reports the one in the lowest block.
    pub fn run(&self, launch: &Launch<'_>) -> Result<Counts, Error> {
        if launch.settings.global_races == GlobalRaces::Ignore {
            self.admit(launch)?;
            return self.run_in(launch, None);
        }
        let regions = launch.regions.iter().map(|region| tilefold_races::Region {
            addresses: region.addresses.clone(),
            writable: region.writable,
            unwritten: None,
        });
        let mut checker = Checker::new(regions.collect(), usize::MAX);
        let (counts, reports) = self.__run_checked(launch, &mut checker)?;
        for (report, _) in reports {
            let error = Error::Fault(Box::new(report));
            if launch.settings.global_races == GlobalRaces::Fail {
                return Err(error);
            }
            eprintln!("warning: {error}");
        }
        Ok(counts)
    }

    /// For tilefold's devices: runs with a new checker for the launch's regions, and gives its reports,
    /// each with whether it is in doubt.
    #[doc(hidden)]
    pub fn __run_checked(
        &self,
        launch: &Launch<'_>,
        checker: &mut Checker,
    ) -> Result<(Counts, Vec<(Report, bool)>), Error> {
        self.admit(launch)?;
        machine::run_checked(self, launch, &self.regions(launch)?, checker).map_err(Error::Fault)
    }

    /// The instruction that is a site of that checker.
    #[doc(hidden)]
    pub fn __instruction(&self, site: usize) -> &str {
        &self.program.instructions[site].text
    }

    fn admit(&self, launch: &Launch<'_>) -> Result<(), Error> {
        self.check(launch).map_err(|why| Error::Launch(format!("kernel `{}`: {why}", self.name)))
    }

    /// All memory that the kernel may touch.
    fn regions(&self, launch: &Launch<'_>) -> Result<Vec<Region>, Error> {
        let mut regions = launch.regions.clone();
        regions.push(self.arguments(launch)?);
        regions.extend_from_slice(&self.interface.data);
        Ok(regions)
    }

    /// Runs a launch that has been checked.
    pub(crate) fn run_in(
        &self,
        launch: &Launch<'_>,
        session: Option<&Session<'_>>,
    ) -> Result<Counts, Error> {
        machine::run(self, launch, &self.regions(launch)?, session).map_err(Error::Fault)
    }

    pub(crate) fn check(&self, launch: &Launch<'_>) -> Result<(), String> {
        let Interface { required_block, most_threads, shared_bytes, most_shared_bytes, .. } =
            self.interface;
        let (Launch { grid, block, .. }, threads) = (launch, launch.threads());
        let most = most_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        if threads == 0 || threads > most {
            return Err(format!("a block has 1 to {most} threads, not {threads}"));
        }
        if let Some(required) = required_block.filter(|required| required != block) {
            return Err(format!("it needs a block of {required:?}, not {block:?}"));
        }
        let largest = [i32::MAX as u32, 65_535, 65_535];
        if grid.iter().zip(largest).any(|(&len, most)| len == 0 || len > most) {
            return Err(format!("a grid has from [1, 1, 1] to {largest:?} blocks, not {grid:?}"));
        }
        let cluster = self.interface.cluster;
        if !(1..=MAX_CLUSTER).contains(&self.interface.cluster_blocks()) {
            return Err(format!("a cluster has 1 to {MAX_CLUSTER} blocks, not {cluster:?}"));
        }
        if grid.iter().zip(cluster).any(|(len, each)| !len.is_multiple_of(each)) {
            return Err(format!("the grid {grid:?} is no multiple of its clusters of {cluster:?}"));
        }
        let needed = shared_bytes.saturating_add(launch.shared_bytes);
        if needed > most_shared_bytes {
            return Err(format!(
                "it needs {needed} bytes of shared memory, and its target has {most_shared_bytes}"
            ));
        }
        let (declared, given) = (self.argument_sizes(), &launch.arguments);
        if declared.len() != given.len() {
            let (count, given) = (declared.len(), given.len());
            return Err(format!("it takes {count} arguments, of {declared:?} bytes, not {given}"));
        }
        match declared.iter().zip(given).position(|(size, given)| given.len() != *size) {
            Some(n) => {
                Err(format!("argument {} has {} bytes, not {}", n + 1, declared[n], given[n].len()))
            }
            None => Ok(()),
        }
    }

    /// The constant memory that a driver fills in.
    fn arguments(&self, launch: &Launch<'_>) -> Result<Region, Error> {
        let mut bytes = (self.interface.environment)(launch);
        for (place, argument) in self.interface.arguments.iter().zip(&launch.arguments) {
            bytes[place.clone()].copy_from_slice(argument);
        }
        let buffer = Buffer::zeroed_at(ARGUMENTS, bytes.len())?;
        buffer.write(0, &bytes);
        Ok(buffer.region(0..bytes.len(), false))
    }
}
