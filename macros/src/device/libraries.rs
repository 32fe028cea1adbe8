//! Builds what a module links against: `core`, tilefold and the user's `no_std` crates.

use super::Result;
use super::cache::{self, Cache};
use super::project::DevicePackage;
use super::toolchain::{self, RUSTC_VERSION, Toolchain};
use super::vendor::Vendor;
use cargo_metadata::Message;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub struct Libraries {
    pub sysroot: PathBuf,
    /// Where rustc finds indirect dependencies.
    pub search: [PathBuf; 2],
    /// The library of each of the package's `crates`.
    pub direct: Vec<PathBuf>,
    /// The sources and manifests that can change without a change to the lock file.
    inputs: Vec<PathBuf>,
    /// Keeps other builds from changing the libraries while they are in use.
    _lock: File,
}

impl Libraries {
    /// Gives up the lock, and keeps the inputs.
    pub fn release(self) -> Vec<PathBuf> {
        self.inputs
    }
}

pub fn build(
    cache: &Cache,
    tools: &Toolchain,
    package: &DevicePackage,
    vendor: Vendor,
) -> Result<Libraries> {
    let name = format!(
        "{}-{}",
        vendor.triple(),
        cache::key(&[RUSTC_VERSION, &vendor.rustc_flags().join(" ")])
    );
    let (directory, lock) = cache.lock(&name)?;
    let sysroot = directory.join("sysroot");
    create_once(&sysroot, |sysroot| build_core(tools, sysroot, vendor))?;

    // Packages share the target directory, where cargo tells them apart by their names alone.
    let name = format!(
        "device_{}",
        cache::key(&[&package.manifest, package.lock.as_deref().unwrap_or("")])
    );
    let root = directory.join(&name);
    create_once(&root, |root| {
        fs::write(
            root.join("Cargo.toml"),
            format!("package.name = \"{name}\"\n{}", package.manifest),
        )?;
        Ok(fs::write(root.join("lib.rs"), "#![no_std]")?)
    })?;
    let mut cargo = toolchain::cargo();
    // Each time, since cargo drops from it what this build does not need, and the next one might.
    if let Some(lock) = &package.lock {
        fs::write(root.join("Cargo.lock"), lock)?;
        cargo.arg("--offline");
    }
    // Its own target and build directories: the outer cargo holds the lock on the user's.
    let target = directory.join("target");
    // What rustc inlines into generic code here, it need not instantiate for each module after each edit.
    let own =
        ["-Zinline-mir-hint-threshold=280".to_owned(), format!("--sysroot={}", sysroot.display())];
    let flags = format!("{}\x1f{}", vendor.rustc_flags().join("\x1f"), own.join("\x1f"));
    cargo.args([
        "build",
        "--release",
        "--message-format=json",
        "--target",
        vendor.triple(),
        "--manifest-path",
    ]);
    cargo
        .arg(root.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_BUILD_BUILD_DIR", &target);
    let output = toolchain::attempt(
        cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags),
    )?;

    let messages: Vec<Message> =
        Message::parse_stream(&output.stdout[..]).collect::<std::io::Result<_>>()?;
    if !output.status.success() {
        return Err(explain(&messages, &String::from_utf8_lossy(&output.stderr), &directory).into());
    }
    let built = target.join(vendor.triple()).join("release");
    let artifacts: Vec<_> = (messages.iter())
        .filter_map(|message| {
            if let Message::CompilerArtifact(artifact) = message { Some(artifact) } else { None }
        })
        .collect();
    let library = |(_, package): &(String, String)| {
        // A package id ends in `#name@version`, or in `name#version` if its directory has its name.
        let ids = [format!("#{package}@"), format!("/{package}#")];
        let of_package = artifacts
            .iter()
            .filter(|artifact| ids.iter().any(|id| artifact.package_id.repr.contains(id)));
        let mut files = of_package.flat_map(|artifact| &artifact.filenames);
        let file = files.rfind(|file| file.starts_with(&built) && file.extension() == Some("rlib"));
        Ok(file.ok_or_else(|| format!("`{package}` has no library that a kernel can use"))?.into())
    };
    let direct = package.crates.iter().map(library).collect::<Result<_>>()?;

    let mut inputs = listed_sources(&fs::read_to_string(built.join(format!("lib{name}.d")))?);
    let by_path = artifacts.iter().filter(|artifact| artifact.package_id.repr.starts_with("path+"));
    inputs.extend(by_path.map(|artifact| artifact.manifest_path.clone().into()));
    inputs.retain(|input| !input.starts_with(&directory) && input.is_file());
    Ok(Libraries {
        sysroot,
        search: [built.join("deps"), target.join("release/deps")],
        direct,
        inputs,
        _lock: lock,
    })
}

/// Makes a directory, unless it is there. It appears whole or not at all.
fn create_once(directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if !directory.is_dir() {
        let unfinished = directory.with_extension("unfinished");
        fs::create_dir_all(&unfinished)?;
        fill(&unfinished)?;
        fs::rename(unfinished, directory)?;
    }
    Ok(())
}

/// `compiler_builtins` stays empty: what LLVM cannot expand in place is reported as undefined.
fn build_core(tools: &Toolchain, sysroot: &Path, vendor: Vendor) -> Result<()> {
    let output = sysroot.join("lib/rustlib").join(vendor.triple()).join("lib");
    fs::create_dir_all(&output)?;
    let builtins = sysroot.join("compiler_builtins.rs");
    fs::write(&builtins, "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]")?;
    for (name, source) in [("core", &tools.core_source), ("compiler_builtins", &builtins)] {
        let mut rustc = tools.rustc();
        rustc.args(vendor.rustc_flags()).args([
            "--edition=2024",
            "--crate-type=rlib",
            "-Clinker-plugin-lto",
        ]);
        rustc.args([
            "-Zforce-unstable-if-unmarked",
            "--target",
            vendor.triple(),
            "--crate-name",
            name,
        ]);
        toolchain::run(
            rustc.arg("--sysroot").arg(sysroot).arg("--out-dir").arg(&output).arg(source),
        )?;
    }
    Ok(())
}

/// The prerequisites in cargo's dep-info file, which escapes spaces with a backslash.
fn listed_sources(dep_info: &str) -> Vec<PathBuf> {
    let list =
        dep_info.lines().next().and_then(|line| line.split_once(": ")).map_or("", |(_, list)| list);
    list.replace("\\ ", "\0").split(' ').map(|path| path.replace('\0', " ").into()).collect()
}

fn explain(messages: &[Message], stderr: &str, directory: &Path) -> String {
    let first_error = messages.iter().find_map(|message| match message {
        Message::CompilerMessage(said)
            if said.message.level == cargo_metadata::diagnostic::DiagnosticLevel::Error =>
        {
            Some(said)
        }
        _ => None,
    });
    match first_error {
        Some(said) => format!(
            "the crate `{}` does not compile for a GPU:\n{}A crate that kernels use must be `no_std`, with the features that Cargo.toml gives it. If the cache is damaged, delete {directory:?}.",
            said.target.name,
            said.message.rendered.as_deref().unwrap_or(&said.message.message)
        ),
        None => format!(
            "cargo cannot build the libraries for a GPU:\n{}",
            stderr.find("error").map_or(stderr, |at| &stderr[at..])
        ),
    }
}
