//! From a vendor's entry points to one target's image.

use super::cache::Image;
use super::text::{change_lines, expect, symbol};
use super::toolchain::{Toolchain, run};
use super::vendor::{CLUSTER_ATTRIBUTE, Vendor};
use super::{Result, check, entry, zeros};
use crate::targets::{Family, Target};
use std::fs;
use std::path::Path;

/// The oldest version that LLVM writes for `target`, and so the one that most ROCm releases load.
fn code_object_version(target: Target) -> String {
    let version = if target.name().ends_with("-generic") { 6 } else { 4 };
    format!("--amdhsa-code-object-version={version}")
}

/// `ptxas` fuses `mul.rn.f32x2` with `add.rn.f32x2`, although their rounding modes forbid that.
const NO_PACKED_F32: &str = "-nvptx-no-f32x2";

/// `opt` and `llc` both verify their input, and so every rewrite that came before.
pub fn image(
    tools: &Toolchain,
    work: &Path,
    entries: &str,
    kernels: usize,
    target: Target,
    listing: bool,
) -> Result<Image> {
    let vendor = Vendor::of(target);
    let file = |extension: &str| work.join(format!("{}.{extension}", target.name()));
    let (cpu, version) = (format!("-mcpu={}", target.name()), code_object_version(target));

    fs::write(file("in.ll"), change_lines(entries, |line| entry::target_constant(line, target)))?;

    let mut opt = tools.llvm("opt");
    opt.args([&cpu, &version, "-passes=default<O3>,strip", "-S"]);
    // Pairing two adds pays only if their operands need not be moved together first.
    opt.args(["-slp-threshold=2", NO_PACKED_F32, "-o"]);
    run(opt.args([file("ll"), file("in.ll")]))?;
    let optimised = fs::read_to_string(file("ll"))?;
    check::optimised(&optimised)?;
    let mut mended = zeros::keep_signs(&optimised);
    if (target.family, target.generation) == (Family::Rdna, 3) {
        mended = return_after_traps(&mended)?;
    }
    fs::write(file("ll"), mended)?;

    // LLVM writes PTX 7.8 for both of these.
    let later_ptx = match (target.family, target.generation) {
        // Its conversion to 8-bit floats came with 8.1.
        (Family::Nvidia, 89) if optimised.contains("e4m3x2") => Some("-mattr=+ptx81"),
        // A cluster's barrier without a fence came with 8.0.
        (Family::Nvidia, 90) if optimised.contains(CLUSTER_ATTRIBUTE) => Some("-mattr=+ptx80"),
        _ => None,
    };

    let llc = |kind: &str| {
        let mut llc = tools.llvm("llc");
        // A fused multiply-add rounds once, and would give other bits than the simulator.
        llc.args(["-O3", &cpu, &version, "-fp-contract=off", "-filetype", kind, "-o", "-"]);
        // AMD's arguments are then loaded one by one. Loaded eight words at a time, they leave a busy
        // kernel with a stack frame that it never uses.
        llc.arg("-amdgpu-ir-lower-kernel-arguments=0");
        // A thread's array must not move into LDS, all of which is the launch's.
        llc.args(["-disable-promote-alloca-to-lds", NO_PACKED_F32]);
        llc.args(later_ptx);
        run(llc.arg(file("ll"))).map_err(|failure| match failure.message {
            said if said.contains("<inline asm>") => wrong_assembly(target, &said),
            said => needs_library(&said),
        })
    };
    if vendor == Vendor::Nvidia {
        let code = llc("asm")?;
        check::ptx(str::from_utf8(&code)?)?;
        return Ok(Image { code, listing: String::new() });
    }
    fs::write(file("o"), llc("obj")?)?;
    let mut linker = tools.linker();
    run(linker
        .args(["-flavor", "gnu", "-shared", "--no-undefined", "-o"])
        .args([file("hsaco"), file("o")]))
    .map_err(|failure| needs_library(&failure.message))?;
    let metadata = run(tools.llvm("llvm-readobj").arg("--notes").arg(file("hsaco")))?;
    check::code_object(&String::from_utf8_lossy(&metadata), kernels)?;
    let listing = if listing { String::from_utf8(llc("asm")?)? } else { String::new() };
    Ok(Image { code: fs::read(file("hsaco"))?, listing })
}

/// gfx11 has to emulate a trap. Where one ends a block that is not a kernel's last, LLVM 22 then leaves
/// the blocks after it unfinished, and cannot encode them. A trap that a return follows is done right.
fn return_after_traps(module: &str) -> Result<String> {
    let (mut in_kernel, mut after_trap, mut understood) = (false, false, true);
    let changed = change_lines(module, |line| {
        if line.starts_with("define ") {
            in_kernel = line.contains("amdgpu_kernel");
        }
        let is_trap = in_kernel && symbol(line) == "llvm.trap" && line.starts_with("  ");
        std::mem::replace(&mut after_trap, is_trap).then(|| {
            understood &= line == "  unreachable";
            "  ret void".to_owned()
        })
    });
    expect(understood, "`unreachable` after each trap")?;
    Ok(changed)
}

fn needs_library(said: &str) -> super::Failure {
    format!("LLVM cannot compile the module for a GPU. If it misses a symbol, a kernel does something that needs a run-time library, which a GPU lacks; write that another way.\n{said}").into()
}

fn wrong_assembly(target: Target, said: &str) -> super::Failure {
    let name = target.name();
    format!("a text of `assembly!` does not assemble for {name}. Correct it, or give {name} another arm; with none it takes the Rust.\n{said}").into()
}
