//! Compiles placed kernels with the real library, and runs them on its simulator.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Whether an error is one by which the compiler refuses what the pass has left to it.
fn is_check(error: &str) -> bool {
    let headline = error.lines().next().unwrap_or_default();
    let names = |words: &str| headline.contains(words);
    // A closure outlives its anchor.
    names("_must_run_inside_its_call")
        // In the closure of its check, a macro has a `return`, a `break` or a `continue`.
        || ["[E0069]", "[E0267]", "[E0767]"].into_iter().any(names)
        || error.contains("expected `MacroMustNotReturn`")
        // Or it declares a variable.
        || (names("[E0597]: `v") && error.contains("borrow later used here"))
}

pub enum Outcome {
    RefusedByCompiler,
    Ran {
        hash: u32,
        placed: usize,
        needless: usize,
    },
    /// The simulator's report, or an error of the compiler that is none of the checks.
    Failed(String),
}

/// A crate in the workspace's target directory, whose builds of the dependencies it shares.
pub struct Package {
    target: PathBuf,
    directory: PathBuf,
}

impl Package {
    /// An `optimised` simulator takes longer to build, and pays for that in a long run.
    pub fn new(optimised: bool) -> Package {
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        // The test is `target/debug/deps/name`.
        let target = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned();
        let directory = target.join("tmp/barrier-fuzz");
        fs::create_dir_all(directory.join("src")).unwrap();
        let manifest = format!(
            "[package]\nname = \"barrier-fuzz\"\nedition = \"2024\"\n[workspace]\n\
            [dependencies]\ntilefold = {{ path = {workspace:?} }}\n\
            [profile.dev]\ndebug = 0\nincremental = false\n\
            [profile.dev.package.tilefold]\nopt-level = {}\n",
            if optimised { 2 } else { 0 }
        );
        fs::write(directory.join("Cargo.toml"), manifest).unwrap();
        fs::copy(workspace.join("Cargo.lock"), directory.join("Cargo.lock")).unwrap();
        fs::write(directory.join("src/main.rs"), include_str!("runner.rs")).unwrap();
        Package { target, directory }
    }

    /// Takes the items of each seed's module, on one line.
    pub fn run(&self, mut kernels: Vec<(u64, String)>) -> BTreeMap<u64, Outcome> {
        let mut outcomes = BTreeMap::new();
        loop {
            self.write(&kernels);
            let output = Command::new(env!("CARGO"))
                .args(["run", "--quiet", "--offline", "--color=never"])
                .current_dir(&self.directory)
                .env("CARGO_TARGET_DIR", &self.target)
                .output()
                .unwrap();
            if output.status.success() {
                outcomes.extend(String::from_utf8_lossy(&output.stdout).lines().map(outcome));
                return outcomes;
            }
            let (said, before) = (String::from_utf8_lossy(&output.stderr), kernels.len());
            let mut refused = BTreeMap::new();
            for (line, error) in errors(&said) {
                let outcome = if is_check(&error) {
                    Outcome::RefusedByCompiler
                } else {
                    Outcome::Failed(error)
                };
                refused.entry(kernels[line - 1].0).or_insert(outcome);
            }
            kernels.retain(|(seed, _)| !refused.contains_key(seed));
            assert!(kernels.len() < before, "the runner failed:\n{said:.4000}");
            outcomes.append(&mut refused);
        }
    }

    fn write(&self, kernels: &[(u64, String)]) {
        let module = |(seed, items): &(u64, String)| {
            format!("mod k{seed} {{ use crate::support::*; {items} }}\n")
        };
        let entry = |(seed, _): &(u64, String)| format!("({seed}, k{seed}::kernel),");
        let modules: String = kernels.iter().map(module).collect();
        let entries: String = kernels.iter().map(entry).collect();
        let text = format!("{modules}const KERNELS: &[(u64, support::Kernel)] = &[{entries}];\n");
        fs::write(self.directory.join("src/kernels.rs"), text).unwrap();
    }
}

/// Each of the compiler's errors that is in a kernel, after its line.
fn errors(said: &str) -> Vec<(usize, String)> {
    let locate = |error: &str| {
        let (_, place) = error.split_once("src/kernels.rs:")?;
        Some((place.split(':').next()?.parse().ok()?, format!("error{error}")))
    };
    format!("\n{said}").split("\nerror").filter_map(locate).collect()
}

fn outcome(line: &str) -> (u64, Outcome) {
    let (seed, rest) = line.split_once(' ').unwrap();
    let numbers: Vec<usize> = rest.split(' ').map_while(|number| number.parse().ok()).collect();
    let outcome = match numbers[..] {
        [hash, placed, needless] => Outcome::Ran { hash: hash as u32, placed, needless },
        _ => Outcome::Failed(rest.to_owned()),
    };
    (seed.parse().unwrap(), outcome)
}
