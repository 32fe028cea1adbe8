//! Records the compiler that builds the host's code, so that the device build uses the same one and
//! a cache hit starts no process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

fn rustc(arguments: &[&str]) -> String {
    let rustc = std::env::var_os("RUSTC").expect("cargo sets RUSTC");
    let output = Command::new(rustc).args(arguments).output().expect("rustc runs");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if path.is_file() {
        std::fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries =
        path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash_tree(entry, hasher))
}

fn main() -> std::io::Result<()> {
    let version = rustc(&["-vV"]);
    for (name, label) in [("RELEASE", "release: "), ("HOST", "host: "), ("LLVM", "LLVM version: ")]
    {
        let value = version.lines().find_map(|line| line.strip_prefix(label)).unwrap_or("unknown");
        println!("cargo::rustc-env=TILEFOLD_RUSTC_{name}={value}");
    }
    println!(
        "cargo::rustc-env=TILEFOLD_RUSTC_VERSION={}",
        version.lines().next().unwrap_or_default()
    );
    println!("cargo::rustc-env=TILEFOLD_RUSTC_SYSROOT={}", rustc(&["--print", "sysroot"]));

    // A git or path dependency can change how images are made without changing its version.
    let mut hasher = DefaultHasher::new();
    hash_tree(Path::new("src/device"), &mut hasher)?;
    println!("cargo::rustc-env=TILEFOLD_PIPELINE={:x}", hasher.finish());
    // The path is absolute so that a moved or copied checkout is built again. The macros and tilefold
    // both hold their directories, for the device build.
    println!("cargo::rerun-if-changed={}", std::path::absolute("src/device")?.display());
    Ok(())
}
