//! The results as Markdown.

use crate::cases::{Case, Family};
use crate::figures::{Figures, Row};
use crate::targets::{self, MEASURES, MOST_GEOMETRIC_MEAN, Measure, geometric_mean};
use tilefold_emulator::Profile;

pub const HEADER: &str = "\
Instructions are for each element. `other` is CUB or Liger, or for a reproducible case the default mode.
`full` is ours over the best peer that has the blocks that we must have.

| case                                               |   ours | Triton |  other |  ratio |   full |   SASS | peer's |   read | sector | blocks |  an SM |    KiB |   regs |  start | launch | missed |
|----------------------------------------------------|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|-------:|---|
";

fn real(figure: Option<f64>) -> String {
    figure.map_or("-".into(), |figure| format!("{figure:.2}"))
}

fn whole(count: Option<impl ToString>) -> String {
    count.map_or("-".into(), |count| count.to_string())
}

/// Instructions for each element: ours, Triton's and the other contender's. Then the ratio to the best.
fn instructions(row: &Row) -> [String; 4] {
    let of = |library| row.peers.leaders.iter().find(|peer| peer.library == library);
    let each = |figures: Option<&Figures>| real(figures.map(|of| of.per_element(&row.case)));
    let other = of("CUB").or(of("Liger")).or(row.default.as_ref());
    let ratio = row.of_best_peer().or(row.of_default());
    [each(Some(&row.ours)), each(of("Triton")), each(other), real(ratio)]
}

fn sass(row: &Row) -> [String; 2] {
    [Some(&row.ours), row.peers.best().or(row.default.as_ref())]
        .map(|of| real(of.and_then(|of| of.sass_per_element(&row.case))))
}

/// A line under [`HEADER`].
pub fn line(row: &Row) -> String {
    let Row { case, ours, .. } = row;
    let rest = [
        real(Some(ours.bytes_over_ideal(case))),
        real(Some(ours.sectors_over_ideal(case))),
        ours.blocks.to_string(),
        whole(ours.resources.blocks_per_sm),
        whole(ours.kib_in_flight_per_sm().map(f64::floor)),
        whole(ours.resources.registers),
        whole(ours.start_up),
        ours.launches.to_string(),
    ];
    let full = [real(row.of_peer_with_enough_blocks())];
    let cells = [&instructions(row)[..], &full, &sass(row), &rest].concat();
    let cells: String = cells.iter().map(|cell| format!(" {cell:>6} |")).collect();
    format!("| {:50} |{cells} {} |", case.to_string(), targets::missed(row).join(", "))
}

pub fn detail(row: &Row, profiles: &[Profile]) -> String {
    let tried = row.peers.tried.iter().map(|peer| {
        let Figures { library, configuration, blocks, threads, launches, .. } = peer;
        let each = peer.per_element(&row.case);
        format!("{each:8.2}  {library} {configuration}: {blocks} blocks of {threads}, launches: {launches}\n")
    });
    profiles.iter().map(|profile| format!("\n{profile}\n")).chain(tried).collect()
}

/// Each instruction that ran, after the number of warps that ran it. Then the same for SASS.
pub fn listing(profiles: &[Profile], sass: &[(u64, String)]) -> String {
    let line = |warps: u64, text: &str| format!("{warps:10}  {text}\n");
    let of_launch = |profile: &Profile| {
        let lines =
            profile.instructions.iter().map(|of| line(of.warp_instructions, &of.instruction));
        format!("\n{}:\n{}\n", profile.kernel, lines.collect::<String>())
    };
    let sass = sass.iter().filter(|(warps, _)| *warps > 0).map(|(warps, text)| line(*warps, text));
    profiles.iter().map(of_launch).chain(sass).collect()
}

fn by_operation(rows: &[Row]) -> String {
    let line = |name: &str, rows: &[Row]| {
        let mean =
            |ratio: fn(&Row) -> Option<f64>| real(geometric_mean(rows.iter().filter_map(ratio)));
        let cells = [
            mean(Row::of_best_peer),
            real(rows.iter().filter_map(Row::of_best_peer).reduce(f64::max)),
            mean(Row::of_peer_with_enough_blocks),
            mean(Row::sass_of_best_peer),
            mean(Row::of_liger),
        ];
        format!("| {} | {name} | {} | {} |\n", rows[0].case.target, rows.len(), cells.join(" | "))
    };
    let mut text = String::from(
        "| target | operation | shapes | instructions over the best peer's, geometric mean | worst \
         | mean over the best with enough blocks | SASS, mean | mean over Liger's |\n|---|---|--:|--:|--:|--:|--:|--:|\n",
    );
    let group = |row: &Row| (row.case.target, row.case.family());
    for rows in rows.chunk_by(|a, b| group(a) == group(b)).filter(|of| of[0].default.is_none()) {
        let kind = |row: &Row| format!("{} {}", row.case.op.name(), row.case.element.name());
        for rows in rows.chunk_by(|a, b| kind(a) == kind(b)) {
            text += &line(&kind(&rows[0]), rows);
        }
        let family = rows[0].case.family();
        if Family::STRICT.contains(&family) {
            text += &line(&format!("**{}**", family.name()), rows);
        }
    }
    text
}

/// The cost of reproducible mode, with a line for each operation and shape.
fn by_mode(rows: &[Row]) -> String {
    let mut lines: Vec<(String, [String; 4])> = Vec::new();
    for row @ Row { case, ours, .. } in rows.iter().filter(|row| row.default.is_some()) {
        let name = case.by_default().to_string();
        let words: Vec<_> = name.split(' ').collect();
        let (_, cols) = words[2].split_once('x').expect("a shape has two axes");
        let shape = if case.fills_matrix() { format!("*x{cols}") } else { words[2].to_owned() };
        let name = format!("{} | {shape}", words[0]);
        let place = lines.iter().position(|(known, _)| *known == name).unwrap_or(lines.len());
        if place == lines.len() {
            lines.push((name, Default::default()));
        }
        let (cost, is_nvidia) = (real(row.of_default()), case.target.is_nvidia());
        lines[place].1[2 * usize::from(!is_nvidia) + case.element as usize] =
            if is_nvidia { format!("{cost} ({:.1})", ours.per_byte(case)) } else { cost };
    }
    let line =
        |(name, cells): &(String, [String; 4])| format!("| {name} | {} |\n", cells.join(" | "));
    format!(
        "Instructions in reproducible mode over the default's, and in brackets for each byte:\n\n\
         | operation | shape | sm_90, `f32` | sm_90, `bf16` | gfx942, `f32` | gfx942, `bf16` |\n\
         |---|---|--:|--:|--:|--:|\n{}",
        lines.iter().map(line).collect::<String>()
    )
}

fn by_measure(rows: &[Row]) -> String {
    let line = |measure: &Measure| {
        let judged: Vec<_> =
            rows.iter().filter_map(|row| Some((measure.judge(row)?, row.case))).collect();
        let (worst, case) = judged.iter().max_by(|a, b| a.0.excess.total_cmp(&b.0.excess))?;
        let met = judged.iter().filter(|(verdict, _)| !verdict.is_missed()).count();
        let figure = whole(worst.figure.map(|figure| (figure * 100.0).round() / 100.0));
        let Measure { name, wording, .. } = measure;
        Some(format!("| {name} | {wording} | {met} of {} | {figure}, {case} |\n", judged.len()))
    };
    let mean = |(family, target, mean): (Family, _, f64)| {
        let (name, met) = (family.name(), if mean <= MOST_GEOMETRIC_MEAN { "yes" } else { "no" });
        format!(
            "| mean of {name} on {target} | at most {MOST_GEOMETRIC_MEAN} | {met} | {mean:.3} |\n"
        )
    };
    let lines = MEASURES.iter().filter_map(line).chain(targets::means(rows).map(mean));
    format!("| measure | target | met | worst |\n|---|---|--:|---|\n{}", lines.collect::<String>())
}

/// The ratios for each operation, where the peers ran, the cost of reproducible mode, and then the targets.
pub fn summary(rows: &[Row]) -> String {
    let has_peers = rows.iter().any(|row| row.peers.best().is_some());
    let has_modes = rows.iter().any(|row| row.default.is_some());
    let tables = [has_peers.then(|| by_operation(rows)), has_modes.then(|| by_mode(rows))];
    tables.into_iter().flatten().map(|table| table + "\n").collect::<String>() + &by_measure(rows)
}

/// The summary, and then the main figures of the cases that are `shown`.
pub fn for_manual(rows: &[Row], shown: &[Case]) -> String {
    let line = |row: &Row| {
        let cells = [&instructions(row)[..], &sass(row)].concat().join(" | ");
        let blocks = whole(row.peers.best().map(|peer| peer.blocks));
        format!("| {} | {cells} | {} | {blocks} |\n", row.case, row.ours.blocks)
    };
    let lines: String = rows.iter().filter(|row| shown.contains(&row.case)).map(line).collect();
    format!(
        "{}\n| case | instructions an element | Triton's | CUB's or Liger's | ours over the best | SASS an element \
         | the best peer's | blocks | the best peer's |\n|---|{}\n{lines}",
        summary(rows),
        "--:|".repeat(8)
    )
}
