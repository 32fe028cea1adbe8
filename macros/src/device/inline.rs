//! Joins the module with its vendor's shim, and inlines everything into the kernels.

use super::text::change_lines;
use super::toolchain::{self, Toolchain};
use super::vendor::Vendor;
use super::{Result, entry, padding, stack};
use crate::expand::ENTRY_PREFIX;
use crate::targets::Target;
use std::path::Path;

const TIDY: &str = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

/// Gives the kernels of the `compiled` file as LLVM text, for those of `targets` that are `vendor`'s.
pub fn kernels(
    tools: &Toolchain,
    vendor: Vendor,
    targets: &[Target],
    compiled: &Path,
) -> Result<String> {
    let (shim, joined) = (vendor.shim(), compiled.with_file_name("joined.ll"));
    // With one target, the code for the others need not be inlined first and dropped after.
    let mut own = targets.iter().copied().filter(|&target| Vendor::of(target) == vendor);
    let only = own.next().filter(|_| own.next().is_none());
    let module = change_lines(&std::fs::read_to_string(compiled)?, |line| {
        prepare(line, &shim).or_else(|| entry::target_constant(line, only?))
    });
    std::fs::write(&joined, module + &shim)?;

    // Inlining from the leaves up copies a body once for each level above it. So the first round takes
    // only what is small once its constants are known, and the second expands the rest.
    let first = format!(
        "internalize,globaldce,function(sroa,early-cse,simplifycfg),globaldce,cgscc(devirt<4>(inline,{TIDY}))"
    );
    // Each of these passes frees one level of closures that refer to closures.
    let promote = ["function(sroa,early-cse)"; 3].join(",");
    let second =
        format!("forceattrs,module-inline,globaldce,{promote},{TIDY},cgscc(inline,{TIDY})");

    let mut opt = tools.llvm("opt");
    opt.arg(format!("-passes={first},globaldce,{second},globaldce,strip"));
    opt.arg(format!("-internalize-public-api-list={ENTRY_PREFIX}*"));
    opt.args([
        "-inline-instr-cost=500",
        "-inline-threshold=10000",
        "-force-attribute=alwaysinline",
    ]);
    // All that Rust's references point to ends up in registers, so their alias scopes only cost time.
    opt.args(["-enable-noalias-to-md-conversion=false", "-disable-verify", "-S"]);
    let inlined = padding::expand_copies(&String::from_utf8(toolchain::run(opt.arg(joined))?)?);
    Ok(if vendor == Vendor::Amd { change_lines(&inlined, stack::restore) } else { inlined })
}

/// One of rustc's lines, if the passes need it changed.
fn prepare(line: &str, shim: &str) -> Option<String> {
    if line.starts_with("attributes ") {
        // No pass takes `noinline` off a call. And every function, which is what has a processor, is
        // convergent before any pass can copy a call of it.
        return Some(
            line.replace(" noinline", "").replace(" \"target-cpu\"", " convergent \"target-cpu\""),
        );
    }
    if line.starts_with("declare ") {
        let name = line.split_once('@')?.1.split('(').next()?;
        let in_shim = name.starts_with("tilefold_") && shim.contains(&format!("@{name}("));
        return (in_shim || name.starts_with("llvm.lifetime.")).then(String::new);
    }
    // A tenth of all instructions mark the lifetimes of variables that end up in registers.
    if line.starts_with("  call void @llvm.lifetime.") {
        Some(String::new())
    } else {
        stack::flatten(line)
    }
}
