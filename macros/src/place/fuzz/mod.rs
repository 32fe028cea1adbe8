//! Random kernels. Each is refused, or runs free of races with the result of a sequential reference.
//!
//! `grammar` draws a `syntax` tree from a seed, `reference` works out its result, and `source` writes it
//! as Rust. That goes through the pass itself, and `package` has rustc compile it and the simulator run
//! it. Kernels are called from one launcher, since a launcher each would take most of the time.
//!
//! `TILEFOLD_FUZZ_SEEDS=0..20000` chooses the seeds.

mod grammar;
mod package;
mod reference;
mod source;
mod syntax;

use package::{Outcome, Package};
use quote::quote;
use std::io::Write;
use std::ops::Range;

const SEEDS: Range<u64> = 0..400;

/// Seeds for one run of the compiler.
const BATCH: usize = 1000;

#[derive(Debug, Default)]
struct Counts {
    accepted: usize,
    refused_by_the_pass: usize,
    refused_by_the_compiler: usize,
    faulty: usize,
    /// As the accepted kernels ran. Those of tile accesses and reductions are not the pass's.
    barriers_placed: usize,
    /// Those of them that can be skipped, each on its own, with no race on this input.
    barriers_needless: usize,
}

/// The source of a seed's kernel, and the hash of its results.
fn kernel(seed: u64) -> (String, u32) {
    let mut random = grammar::Random(seed);
    loop {
        let program = grammar::program(&mut random);
        if let Some(hash) = reference::run(&program) {
            return (source::items(&program), hash);
        }
    }
}

/// The items with their barriers, unless the pass refuses them.
fn place(items: &str) -> Option<String> {
    let text = format!("mod fuzzed {{ type Words = Shared<u32, Length>; {items} }}");
    let shell = syn::parse_str(&text).unwrap_or_else(|error| panic!("{error}:\n{text}"));
    let mut errors = Vec::new();
    let mut module = crate::parse::module(quote!(), shell, |_| {}, &mut errors);
    assert!(errors.is_empty(), "{errors:?}");
    module.tilefold = quote!(crate::library);
    super::barriers(&mut module, &mut errors);
    let items = &module.items;
    errors.is_empty().then(|| quote!(#(#items)*).to_string())
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TILEFOLD_FUZZ_SEEDS") else { return SEEDS };
    let range =
        text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.expect("TILEFOLD_FUZZ_SEEDS is a range, such as 0..20000")
}

#[test]
fn random_kernels_are_refused_or_right() {
    let (seeds, mut counts) = (Vec::from_iter(seeds()), Counts::default());
    let package = Package::new(seeds.len() > BATCH);
    // Past the test harness's capture, so that it shows in every run.
    let say = |text: String| writeln!(std::io::stderr(), "{text}").unwrap();
    // One error makes the compiler start again, so the kernels that hold a check wait for a batch of
    // their own.
    let mut checked = Vec::new();
    for batch in seeds.chunks(BATCH) {
        let mut plain = Vec::new();
        for &seed in batch {
            match place(&kernel(seed).0) {
                None => counts.refused_by_the_pass += 1,
                // rustc reports a failed constant once for each type, not for each kernel. The case
                // `branch_on_a_warp_s_reduction` of `ui-tests` shows this one.
                Some(items) if items.contains("block_wide_scratch (warps)") => {
                    counts.refused_by_the_compiler += 1
                }
                Some(items)
                    if items.contains("MacroMustNotReturn") || items.contains("let read") =>
                {
                    checked.push((seed, items))
                }
                Some(items) => plain.push((seed, items)),
            }
        }
        let mut outcomes = package.run(plain);
        if checked.len() > BATCH / 4 || batch.last() == seeds.last() {
            outcomes.extend(package.run(std::mem::take(&mut checked)));
        }
        for (seed, outcome) in outcomes {
            if let Some(fault) = counts.add(seed, outcome) {
                say(format!("seed {seed}: {fault:.2000}\n{}", kernel(seed).0));
            }
        }
        say(format!("up to seed {}: {counts:?}", batch[batch.len() - 1]));
    }

    let refused = counts.refused_by_the_pass + counts.refused_by_the_compiler;
    assert_eq!(counts.accepted + refused + counts.faulty, seeds.len());
    assert_eq!(counts.faulty, 0);
    if seeds.len() >= SEEDS.count() {
        // Refusing everything, or a barrier everywhere, would be free of races too.
        assert!(counts.accepted > refused, "{counts:?}");
        assert!(counts.barriers_needless * 2 < counts.barriers_placed, "{counts:?}");
    }
}

impl Counts {
    /// Gives the fault, if there is one.
    fn add(&mut self, seed: u64, outcome: Outcome) -> Option<String> {
        let fault = match outcome {
            Outcome::RefusedByCompiler => {
                self.refused_by_the_compiler += 1;
                return None;
            }
            Outcome::Ran { hash, placed, needless } if hash == kernel(seed).1 => {
                self.accepted += 1;
                self.barriers_placed += placed;
                self.barriers_needless += needless;
                return None;
            }
            Outcome::Ran { .. } => "the result differs from the reference's".to_owned(),
            Outcome::Failed(report) => report,
        };
        self.faulty += 1;
        Some(fault)
    }
}
