//! The other libraries' figures for the same kernels.

use crate::SIX;
use crate::measure::{Machine, run, tool};
use std::path::Path;
use std::process::Command;
use tilefold::Target::{self, Gfx942, Sm90};

pub struct Peer {
    pub target: Target,
    pub name: String,
    /// Measured by the same method, but not in this run.
    pub is_quoted: bool,
    /// Not a library: the kernels as tight as intrinsics made them.
    pub is_by_hand: bool,
    /// Each one's name and instructions.
    pub kernels: Vec<(String, usize)>,
}

const BY_HAND: &str = "intrinsics";

/// Instructions of the six kernels.
const QUOTED: &[(Target, &str, [usize; 6])] = &[
    (Sm90, "CUB 3.0.1", [55, 79, 133, 43, 67, 65]),
    (Sm90, "Triton 3.9", [51, 67, 101, 40, 64, 47]),
    (Sm90, BY_HAND, [44, 59, 91, 32, 56, 46]),
    (Gfx942, "ck_tile 1.2", [82, 101, 292, 77, 94, 85]),
    (Gfx942, "rocPRIM 3.3", [74, 107, 152, 73, 86, 80]),
    (Gfx942, "Triton 3.9", [59, 91, 140, 58, 70, 55]),
    (Gfx942, BY_HAND, [48, 80, 104, 47, 60, 47]),
];

pub fn quoted() -> Vec<Peer> {
    let peer = |&(target, name, sizes): &(Target, &str, [usize; 6])| {
        let kernels = SIX.map(str::to_owned).into_iter().zip(sizes);
        Peer {
            target,
            name: name.to_owned(),
            is_quoted: true,
            is_by_hand: name == BY_HAND,
            kernels: kernels.collect(),
        }
    };
    QUOTED.iter().map(peer).collect()
}

/// The quoted peers, with CUB and Triton compiled now.
pub fn compiled(root: &Path, out: &Path) -> anyhow::Result<Vec<Peer>> {
    let (sources, cubin, triton) =
        (root.join("benches/codegen/peers"), out.join("cub.cubin"), out.join("triton"));
    run(Command::new(tool("cuda/bin/nvcc"))
        .args(["-arch=sm_90", "-cubin", "-o"])
        .arg(&cubin)
        .arg(sources.join("cub.cu")));
    run(Command::new(tool("python/bin/pip")).args(["install", "--quiet", "triton==3.9.0"]));
    run(Command::new(tool("python/bin/python"))
        .arg(sources.join("triton_kernels.py"))
        .arg(&triton));

    let mut peers = quoted();
    for peer in peers
        .iter_mut()
        .filter(|peer| peer.name.starts_with("CUB") || peer.name.starts_with("Triton"))
    {
        let is_cub = peer.name.starts_with("CUB");
        let measure = |&name: &&str| {
            let mut kernels = match peer.target {
                _ if is_cub => Machine::of_cubin(&cubin),
                Sm90 => Machine::of_cubin(&triton.join(format!("sm_90/{name}.cubin"))),
                _ => Machine::of_amd(&std::fs::read_to_string(
                    triton.join(format!("gfx942/{name}.s")),
                )?),
            };
            let code =
                kernels.remove(name).ok_or_else(|| anyhow::anyhow!("the peer has no {name}"))?;
            Ok((name.to_owned(), code.instructions.len()))
        };
        peer.kernels = SIX.iter().map(measure).collect::<anyhow::Result<_>>()?;
        peer.is_quoted = false;
    }
    Ok(peers)
}

/// Instructions on sm_90 of the kernels of `warp.rs`, with CUB 3.0.1.
pub const WARP: [(&str, usize); 8] = [
    ("ballot_rank", 22),
    ("vote_all", 20),
    ("match_u8", 40),
    ("match_u32", 18),
    ("shuffle_up_f32", 19),
    ("histogram_u8", 92),
    ("atomic_add_f32", 14),
    ("assembly_u32", 18),
];

/// The same, compiled now.
pub fn compiled_warp(root: &Path, out: &Path) -> [(&'static str, usize); 8] {
    let cubin = out.join("warp.cubin");
    run(Command::new(tool("cuda/bin/nvcc"))
        .args(["-arch=sm_90", "-cubin", "-o"])
        .arg(&cubin)
        .arg(root.join("benches/codegen/peers/warp.cu")));
    let kernels = Machine::of_cubin(&cubin);
    WARP.map(|(name, _)| (name, kernels[name].instructions.len()))
}
