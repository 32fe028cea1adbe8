//! Joins the module with what it uses of other crates, and with its vendor's shim.

use super::text::{change_lines, expect, symbol, undefined_symbol};
use super::toolchain::{self, Toolchain};
use super::vendor::Vendor;
use super::{Result, assembly, entry, routines, stack};
use crate::emit::ENTRY_PREFIX;
use crate::targets::Target;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Joined {
    /// LLVM text that is ready to be inlined.
    pub file: PathBuf,
    /// How many kernels it has.
    pub kernels: usize,
}

/// Joins the `compiled` file, for those of `targets` that are `vendor`'s.
pub fn module(
    tools: &Toolchain,
    vendor: Vendor,
    targets: &[Target],
    compiled: &Path,
    libraries: &[PathBuf],
) -> Result<Joined> {
    let (shim, file) = (vendor.shim(), compiled.with_file_name("joined.ll"));
    // With one target, the code for the others need not be inlined first and dropped after.
    let mut own = targets.iter().copied().filter(|&target| Vendor::of(target) == vendor);
    let only = own.next().filter(|_| own.next().is_none());

    let module = fs::read_to_string(compiled)?;
    let (mut text, mut seen) = prepare(&module, &shim, only);
    // Most modules use only what is generic or `#[inline]`, which rustc has put in already.
    if seen.needs_libraries {
        (text, seen) = prepare(&link(tools, &module, libraries, &file)?, &shim, only);
    }
    expect(seen.attributes.is_subset(&seen.convergent), "a processor on every function")?;
    expect(seen.flattened == (vendor == Vendor::Amd), "the stack's address space")?;
    if seen.has_assembly {
        text = assembly::rewrite(&text, vendor)?;
    }
    fs::write(&file, text + &shim)?;
    Ok(Joined { file, kernels: seen.kernels })
}

/// Adds the functions and statics that `module` uses, directly or not, from the `libraries`.
fn link(tools: &Toolchain, module: &str, libraries: &[PathBuf], file: &Path) -> Result<String> {
    let missing = |module: &str| -> BTreeSet<String> {
        module.lines().filter_map(undefined_symbol).map(str::to_owned).collect()
    };
    let mut module = format!("{module}{}", routines::uses(module));
    // A library gives only what is missing when its turn comes, and may need one whose turn has passed.
    loop {
        fs::write(file, &module)?;
        let mut linker = tools.llvm("llvm-link");
        linker.args(["--only-needed", "--ignore-non-bitcode", "-S"]).arg(file).args(libraries);
        let before =
            std::mem::replace(&mut module, String::from_utf8(toolchain::run(&mut linker)?)?);
        let left = missing(&module);
        if left.is_empty() || left == missing(&before) {
            routines::check(&module)?;
            return Ok(module);
        }
    }
}

/// What `prepare` came across.
#[derive(Default)]
struct Seen {
    needs_libraries: bool,
    has_assembly: bool,
    kernels: usize,
    flattened: bool,
    /// The numbers of the attribute groups that defined functions have.
    attributes: BTreeSet<Option<u32>>,
    /// Those of the groups that were made convergent.
    convergent: BTreeSet<Option<u32>>,
}

/// The number of the attribute group that a line names last.
fn group(line: &str) -> Option<u32> {
    line.rsplit_once('#')?.1.split(' ').next()?.parse().ok()
}

/// Changes rustc's text as the passes need it.
fn prepare(module: &str, shim: &str, only: Option<Target>) -> (String, Seen) {
    let mut seen = Seen::default();
    let text = change_lines(module, |line| {
        if line.starts_with("  ") {
            // A tenth of all instructions mark the lifetimes of variables that end up in registers.
            if line.starts_with("  call void @llvm.lifetime.") {
                return Some(String::new());
            }
            let call = routines::call(line).inspect(|_| seen.needs_libraries = true);
            return call
                .or_else(|| stack::flatten(line))
                .or_else(|| entry::target_constant(line, only?));
        }
        seen.needs_libraries |= undefined_symbol(line).is_some();
        if line.starts_with("define ") {
            seen.kernels += usize::from(symbol(line).starts_with(ENTRY_PREFIX));
            seen.attributes.insert(group(line));
        } else if line.starts_with("declare ") {
            let name = symbol(line);
            seen.has_assembly |= name == assembly::SYMBOL;
            let in_shim = name.starts_with("tilefold_") && shim.contains(&format!("@{name}("));
            return (in_shim || name.starts_with("llvm.lifetime.")).then(String::new);
        } else if line.starts_with("attributes ") {
            // Every function, which is what has a processor, is convergent before any pass can copy a
            // call of it. And no pass takes `noinline` off a call.
            let convergent = line.replace(" \"target-cpu\"", " convergent \"target-cpu\"");
            seen.convergent.extend((convergent != line).then(|| group(line)));
            return Some(convergent.replace(" noinline", ""));
        } else if line.starts_with("target datalayout") {
            return stack::flatten_layout(line).inspect(|_| seen.flattened = true);
        }
        None
    });
    (text, seen)
}
