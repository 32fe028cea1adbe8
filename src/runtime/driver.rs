//! Loads a vendor's library, and tells a machine without a GPU from one whose driver fails.

use super::open::Refusal;
use libloading::Library;
use std::error::Error as _;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

/// The system's own words. libloading's say only which call failed.
fn cause(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

/// A library that stays loaded until the program ends, since drivers start threads of their own.
#[derive(Clone, Copy)]
pub(super) struct Driver(&'static Library);

impl Driver {
    /// `None` if there is no such file. A bare name is looked up as the system does.
    ///
    /// # Safety
    /// Loading runs the library's initialisers.
    unsafe fn load(file: &Path) -> Result<Option<Driver>, String> {
        // SAFETY: the caller's promise.
        let cause = match unsafe { Library::new(file) } {
            Ok(library) => return Ok(Some(Driver(Box::leak(Box::new(library))))),
            Err(error) => cause(&error),
        };
        // For a library that it found, glibc gives the full path, or names the missing dependency.
        let is_there = if file.parent() == Some(Path::new("")) {
            cfg!(all(target_os = "linux", target_env = "gnu"))
                && !cause.starts_with(&format!("{}:", file.display()))
        } else {
            file.exists()
        };
        if is_there { Err(format!("{} does not load: {cause}", file.display())) } else { Ok(None) }
    }

    /// What `bind` makes of the first of `files` that loads and suits it. `None` if none of them is
    /// there, and else the first one's fault.
    ///
    /// # Safety
    /// Loading runs each library's initialisers.
    pub unsafe fn first<T>(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        bind: impl Fn(Driver) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let mut fault = None;
        for file in files {
            // SAFETY: the caller's promise.
            let loaded = unsafe { Driver::load(file.as_ref()) };
            match loaded.and_then(|driver| driver.map(&bind).transpose()) {
                Ok(None) => {}
                Err(why) => fault = fault.or(Some(why)),
                bound => return bound,
            }
        }
        fault.map_or(Ok(None), Err)
    }

    /// # Safety
    /// `F` is the type of a pointer to the function `name`.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise, and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.map(|symbol| *symbol).map_err(|error| cause(&error))
    }
}

/// For a library that found no GPU. It also finds none if the user may not open `node`, the kernel
/// driver's file.
pub(super) fn found_no_gpu(said: &str, node: &str) -> Refusal {
    match File::options().read(true).write(true).open(node) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Refusal::Failing(format!("{said}, and {node} does not open: {error}"))
        }
        _ => Refusal::Absent(said.to_owned()),
    }
}

#[cfg(test)]
#[test]
fn a_gpu_is_absent_unless_its_node_refuses() {
    let directory = tempfile::tempdir().unwrap();
    let of = |name: &str| found_no_gpu("none", directory.path().join(name).to_str().unwrap());
    File::create(directory.path().join("open")).unwrap();
    assert!(matches!([of("missing"), of("open")], [Refusal::Absent(_), Refusal::Absent(_)]));
    // Not even root can open a directory for writing.
    assert!(matches!(of("."), Refusal::Failing(why) if why.contains("does not open: ")));
}
