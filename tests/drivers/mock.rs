//! Runs this program again, with a mock in place of the drivers.

use libloading::Library;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;
use tilefold::{Device, Error};

/// The names that a driver's own package gives its library.
pub const NAMES: [&str; 2] = ["libcuda.so.1", "libamdhip64.so.7"];

/// A directory with a mock's library under both names.
pub struct Drivers(TempDir);

impl Drivers {
    /// `mock.c`, which runs no kernel.
    pub fn build() -> Drivers {
        let library = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let mut compile = Command::new("cc");
        compile.args(["-O1", "-shared", "-fPIC", "tests/drivers/mock.c", "-o"]).arg(&library);
        assert!(compile.status().unwrap().success());
        Drivers::of(&library)
    }

    pub fn of(library: &Path) -> Drivers {
        let drivers = Drivers(tempfile::tempdir().unwrap());
        for name in NAMES {
            std::fs::copy(library, drivers.directory().join(name)).unwrap();
        }
        // cudarc tries this name first, and a machine with a GPU has it too.
        std::os::unix::fs::symlink(NAMES[0], drivers.directory().join("libcuda.so")).unwrap();
        std::os::unix::fs::symlink(NAMES[0], drivers.directory().join("libnccl.so")).unwrap();
        drivers
    }

    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    /// This program, on a machine that has one `gpu`.
    pub fn program(&self, gpu: &str) -> Command {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.env("MOCK_GPU", gpu).env_remove("HIP_PATH");
        child.env("LD_LIBRARY_PATH", self.directory()).env("ROCM_PATH", self.directory());
        child
    }
}

/// The mock's GPU, if [`Drivers::program`] started this process.
pub fn device() -> Option<Result<Device, Error>> {
    let gpu = std::env::var("MOCK_GPU").ok()?;
    Some(if gpu.starts_with("sm_") { "cuda" } else { "hip" }.parse())
}

/// A function of the mock that is behind `device`.
///
/// # Safety
/// `F` is its type.
pub unsafe fn function<F: Copy>(device: &Device, name: &str) -> F {
    // SAFETY: the device keeps this library loaded, and the rest is the caller's promise.
    unsafe {
        let library = Library::new(NAMES[usize::from(device.cudarc_stream().is_none())]).unwrap();
        *library.get(name).unwrap()
    }
}
