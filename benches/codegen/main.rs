//! The size benchmark: the machine code of each kernel, and how it compares with the peers'.
//!
//! `cargo bench --all-features --bench codegen` prints it, writes the listings to `target/codegen`, and
//! fails if a target is missed or a kernel has grown. After `--`:
//!
//! - `--peers` also compiles our CUB and Triton versions, and draws `target/codegen/chart.svg`.
//! - `--record` takes today's sizes as the ones that must not grow.

mod chart;
mod fusing;
mod measure;
mod peers;
mod record;

use measure::Machine;
use peers::Peer;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use tilefold::Target;
use tilefold::runtime::Module;

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
mod six {
    include!("six.rs");
}

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
mod more {
    include!("more.rs");
}

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
mod warp {
    include!("warp.rs");
}

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
mod primitives {
    include!("../primitives/kernels.rs");
}

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
mod gemv {
    include!("../../examples/q8_gemv/kernel.rs");
}

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
mod selective {
    include!("../../examples/selective_scan/kernel.rs");
}

// These examples are assembled for every target, to show that none spills.
#[tilefold::kernels(listings)]
mod quant {
    include!("../../examples/add_rmsnorm_quant/kernel.rs");
}

#[tilefold::kernels(listings)]
mod sampling {
    include!("../../examples/sampling/kernel.rs");
}

#[tilefold::kernels(listings)]
mod router {
    include!("../../examples/moe_router/kernel.rs");
}

#[tilefold::kernels(listings)]
mod attention {
    include!("../../examples/attention_softmax/kernel.rs");
}

const TARGETS: [Target; 3] = [Target::Sm90, Target::Gfx942, Target::Gfx1100];
const SIX: [&str; 6] = ["sum_f32", "max_f32", "argmax_f32", "sum_i32", "sum_f16", "center_f32"];
const POLICIES: [&str; 4] = ["tree", "two_round", "linear", "auto"];

/// One target's kernels.
type Board = BTreeMap<String, Machine>;

fn is_policy(name: &str) -> bool {
    name.rsplit_once('_').is_some_and(|(policy, _)| POLICIES.contains(&policy))
}

/// These move one element a thread, and on AMD a shuffle by a distance goes through LDS.
fn is_of_warp(name: &str) -> bool {
    warp::MODULE.kernels().iter().any(|kernel| kernel.name() == name)
}

fn widths(widths: &[usize]) -> String {
    let counted = [16, 12, 8, 4, 2, 1]
        .map(|bytes| (widths.iter().filter(|&&width| width == bytes).count(), bytes));
    counted
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, bytes)| format!("{count}x{bytes}"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn print_board(target: Target, board: &Board, modules: &[Module]) {
    println!(
        "\n## {target}\n\n| kernel | instructions | code bytes | registers | shared bytes | spills | shuffles | barriers | loads | stores |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|---|---|");
    for kernel in
        modules.iter().flat_map(Module::kernels).filter(|kernel| !is_policy(kernel.name()))
    {
        let code = &board[kernel.name()];
        let figures = [
            code.instructions.len(),
            code.code_bytes,
            code.registers,
            kernel.shared_bytes(),
            code.local_bytes,
            code.shuffles(),
            code.barriers(),
        ];
        let figures = figures.map(|figure| figure.to_string()).join(" | ");
        println!(
            "| {} | {figures} | {} | {} |",
            kernel.name(),
            widths(&code.load_widths()),
            widths(&code.store_widths())
        );
    }
    println!("\n| instructions, by warps of 32 | 2 | 4 | 8 | 16 | 32 |\n|---|--:|--:|--:|--:|--:|");
    for policy in POLICIES {
        let counts = [2, 4, 8, 16, 32]
            .map(|warps| board[&format!("{policy}_{warps}")].instructions.len().to_string());
        println!("| {policy} | {} |", counts.join(" | "));
    }
}

/// Prints the ratios to each peer, and gives the targets that are missed.
fn compare(boards: &BTreeMap<Target, Board>, peers: &[Peer]) -> Vec<String> {
    let mut misses = Vec::new();
    println!("\n## Instructions, ours / the peer's\n");
    for peer in peers {
        let (board, mut cells) = (&boards[&peer.target], Vec::new());
        for (name, theirs) in &peer.kernels {
            let ours = board[name].instructions.len();
            cells.push(format!("{name} {ours}/{theirs} = {:.2}", ours as f64 / *theirs as f64));
            if !peer.is_by_hand && ours > *theirs {
                misses.push(format!("{name} on {} is larger than {}'s", peer.target, peer.name));
            }
        }
        println!(
            "- {}, {} ({}): {}",
            peer.target,
            peer.name,
            if peer.is_quoted { "quoted" } else { "compiled now" },
            cells.join(", ")
        );
        if peer.is_by_hand {
            let ours: usize = SIX.iter().map(|&name| board[name].instructions.len()).sum();
            let theirs: usize = peer.kernels.iter().map(|(_, size)| size).sum();
            println!("  in total {ours}/{theirs} = {:.3}", ours as f64 / theirs as f64);
            if 100 * ours > 105 * theirs {
                misses.push(format!(
                    "the six on {} are more than 5% larger than with intrinsics",
                    peer.target
                ));
            }
        }
    }
    misses
}

/// The same for the kernels of `warp.rs`, which may be a tenth larger than CUB's.
fn compare_warp(board: &Board, theirs: &[(&str, usize)]) -> Vec<String> {
    let (mut cells, mut misses) = (Vec::new(), Vec::new());
    for &(name, theirs) in theirs {
        let ours = board[name].instructions.len();
        cells.push(format!("{name} {ours}/{theirs} = {:.2}", ours as f64 / theirs as f64));
        if 10 * ours > 11 * theirs {
            misses.push(format!("{name} on sm_90 is more than a tenth larger than CUB's"));
        }
    }
    println!("- sm_90, CUB and CUDA's intrinsics: {}", cells.join(", "));
    misses
}

fn main() -> anyhow::Result<ExitCode> {
    let asked = |flag: &str| std::env::args().any(|argument| argument == flag);
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let out = root.join("target/codegen");
    let exported = [
        (six::MODULE, ""),
        (more::MODULE, "more"),
        (warp::MODULE, "warp"),
        (primitives::MODULE, "primitives"),
        (gemv::MODULE, "q8_gemv"),
        (selective::MODULE, "selective_scan"),
        (quant::MODULE, "add_rmsnorm_quant"),
        (sampling::MODULE, "sampling"),
        (router::MODULE, "moe_router"),
        (attention::MODULE, "attention_softmax"),
    ];
    for (module, directory) in &exported {
        module.export(out.join(directory))?;
    }
    let modules = exported.map(|(module, _)| module);

    let mut boards = BTreeMap::<Target, Board>::new();
    for image in modules.iter().flat_map(Module::images) {
        boards.entry(image.target()).or_default().extend(measure::assert_lean(image));
    }
    TARGETS.iter().for_each(|target| print_board(*target, &boards[target], &modules));

    let peers = if asked("--peers") { peers::compiled(root, &out)? } else { peers::quoted() };
    let mut misses = compare(&boards, &peers);
    let of_warp = if asked("--peers") { peers::compiled_warp(root, &out) } else { peers::WARP };
    misses.extend(compare_warp(&boards[&Target::Sm90], &of_warp));
    for (target, board) in &boards {
        let narrow = board
            .iter()
            .filter(|(name, _)| !is_of_warp(name))
            .filter(|(name, code)| !is_policy(name) && !code.load_widths().contains(&16));
        misses.extend(narrow.map(|(name, _)| format!("{name} on {target} has no 16-byte load")));
    }
    // The kernel tests check the other NVIDIA targets, which have no packed `f32` to fuse.
    for image in modules.iter().filter_map(|module| module.image(Target::Sm100)) {
        let fused = fusing::unasked(image.listing().unwrap_or_default(), image.target());
        misses.extend(fused.iter().map(|fused| format!("ptxas for sm_100 emits {fused}")));
    }
    let through_lds = boards[&Target::Gfx1100]
        .iter()
        .filter(|(name, code)| !is_of_warp(name) && code.count(&["ds_swizzle", "ds_bpermute"]) > 0);
    misses.extend(
        through_lds.map(|(name, _)| format!("{name} on gfx1100 has LDS traffic inside a wave")),
    );
    if asked("--peers") {
        std::fs::write(out.join("chart.svg"), chart::draw(&boards, &peers))?;
    }
    boards.retain(|target, _| TARGETS.contains(target));
    misses.extend(record::check(
        &root.join("benches/codegen/sizes.json"),
        &boards,
        asked("--record"),
    )?);

    misses.iter().for_each(|miss| eprintln!("MISSED: {miss}"));
    Ok(if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
