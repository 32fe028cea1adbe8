//! What the macro embeds in a program.

use crate::kernel::Signature;
use crate::targets::Target;

/// The compiled code of a module for one target.
#[derive(Clone, Copy)]
pub struct Image {
    target: Target,
    code: &'static [u8],
    listing: Option<&'static str>,
}

impl Image {
    #[doc(hidden)]
    pub const fn __new(target: Target, code: &'static [u8], listing: Option<&'static str>) -> Self {
        Image { target, code, listing }
    }

    /// The architecture.
    pub fn target(&self) -> Target {
        self.target
    }

    /// PTX text for NVIDIA, or an ELF code object for AMD.
    pub fn code(&self) -> &'static [u8] {
        self.code
    }

    /// The code as text. For NVIDIA that is the PTX. AMD's assembly is embedded only if the module
    /// asks, with `#[tilefold::kernels(listings)]`.
    pub fn listing(&self) -> Option<&'static str> {
        if self.target.is_nvidia() { std::str::from_utf8(self.code).ok() } else { self.listing }
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Image({}, {} bytes)", self.target, self.code.len())
    }
}

/// One entry point: a kernel, or an instance of a generic one.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    name: &'static str,
    pub(super) signature: Signature,
    code: Code,
}

#[derive(Clone, Copy, Debug)]
enum Code {
    /// In this program, for the simulator too.
    Embedded { entry: unsafe fn(), images: fn() -> &'static [Image] },
    /// From the files of an export.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
    Read(&'static [Image]),
}

impl Kernel {
    /// # Safety
    /// `entry`, and the symbol `name` in each image, receive the parameters of `signature`.
    #[doc(hidden)]
    pub const unsafe fn __new(
        name: &'static str,
        signature: Signature,
        entry: unsafe fn(),
        images: fn() -> &'static [Image],
    ) -> Self {
        Kernel { name, signature, code: Code::Embedded { entry, images } }
    }

    /// The symbol `name` in each image must receive the parameters of `signature`.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
    pub(super) fn without_host_code(
        name: &'static str,
        signature: Signature,
        images: &'static [Image],
    ) -> Self {
        Kernel { name, signature, code: Code::Read(images) }
    }

    /// What each thread of the simulator runs.
    pub(super) fn entry(&self) -> Option<unsafe fn()> {
        match self.code {
            Code::Embedded { entry, .. } => Some(entry),
            #[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
            Code::Read(_) => None,
        }
    }

    /// Its symbol in the images.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Threads in a block.
    pub const fn threads(&self) -> usize {
        self.signature.threads
    }

    /// Blocks in a cluster, along x: 1 unless it has `cluster = ..`.
    pub const fn cluster(&self) -> usize {
        self.signature.cluster
    }

    /// Its shared memory, less any that is sized at launch.
    pub const fn shared_bytes(&self) -> usize {
        self.signature.shared_bytes()
    }

    /// The images of its module.
    pub fn images(&self) -> &'static [Image] {
        match self.code {
            Code::Embedded { images, .. } => images(),
            #[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
            Code::Read(images) => images,
        }
    }

    /// The image that a GPU should load: the last one that `runs` on it.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
    pub(super) fn best_image(&self, runs: impl Fn(Target) -> bool) -> Option<&'static Image> {
        self.images().iter().filter(|image| runs(image.target)).max_by_key(|image| image.target)
    }

    /// The same, or an error that names the `gpu`.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "emulator"))]
    pub(super) fn image_for(
        &self,
        gpu: &str,
        runs: impl Fn(Target) -> bool,
    ) -> Result<&'static Image, super::Error> {
        self.best_image(&runs).ok_or_else(|| {
            let built: Vec<_> = self.images().iter().map(|image| image.target.name()).collect();
            let advice = match Target::KNOWN.iter().rfind(|&&target| runs(target)) {
                Some(target) => format!("name {target} in `targets(..)` or TILEFOLD_TARGETS"),
                None => "none of tilefold's targets runs on this GPU".to_owned(),
            };
            super::Error::NoImage(format!(
                "kernel `{}` has no image for {gpu}, only for [{}]: {advice}",
                self.name,
                built.join(", ")
            ))
        })
    }
}

/// A kernel, or a listed instance of a generic one. Only these have a `launch`.
///
/// # Safety
/// `launch` trusts that the entry point has its parameters. Only the macro implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not among the instances of this kernel",
    note = "list it, as in `#[kernel(threads = .., instances(<A>, <B>))]`"
)]
pub unsafe trait Instance {
    /// Its entry point.
    const KERNEL: &'static Kernel;
}

/// The kernels and images of one [`kernels`](crate::kernels) module, as its `MODULE`.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    kernels: &'static [&'static Kernel],
    images: fn() -> &'static [Image],
}

impl Module {
    #[doc(hidden)]
    pub const fn __new(
        kernels: &'static [&'static Kernel],
        images: fn() -> &'static [Image],
    ) -> Self {
        Module { kernels, images }
    }

    /// Its entry points.
    pub fn kernels(&self) -> &'static [&'static Kernel] {
        self.kernels
    }

    /// One image for each target whose vendor's feature is on.
    pub fn images(&self) -> &'static [Image] {
        (self.images)()
    }

    /// The image for `target`, if there is one.
    pub fn image(&self, target: Target) -> Option<&'static Image> {
        self.images().iter().find(|image| image.target == target)
    }
}
