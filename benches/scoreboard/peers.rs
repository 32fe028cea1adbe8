//! Finds the best peer for a case.
//!
//! The files `peers/*_plans.py` list the configurations that are tried. The best
//! is the one that executes the fewest instructions and does not spill, however few blocks it has.
//! Liger has only the one that it chooses, which counts even if it spills.

use crate::candidate::Candidate;
use crate::cases::Case;
use crate::figures::{Field, Figures};
use crate::measure::tool;
use crate::store::{Store, hash, hash_sources};
use crate::{sass, targets};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use tilefold_emulator::Profile;

/// The code that a peer's figures depend on, besides the emulator.
const MEASURING: [&str; 7] = [
    include_str!("candidate.rs"),
    include_str!("data.rs"),
    include_str!("figures.rs"),
    include_str!("peers.rs"),
    include_str!("sass.rs"),
    include_str!("selection.rs"),
    include_str!("training.rs"),
];

/// `peers/serve.py`, which ends when its input closes.
struct Compiler {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Compiler {
    fn start(sources: &Path, folder: &Path) -> Result<Compiler> {
        let mut python = Command::new(tool("python/bin/python"));
        python.arg("-B").args([&sources.join("serve.py"), &tool(""), folder]);
        let mut process = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Compiler { process, answers })
    }

    fn candidates(&mut self, case: &Case) -> Result<Vec<Candidate>> {
        let Case { target, op, element, shape: [outer, length, inner], .. } = case;
        let (input, mut answer) =
            (self.process.stdin.as_mut().expect("it is piped"), String::new());
        writeln!(input, "{target} {} {} {outer} {length} {inner}", op.name(), element.name())?;
        ensure!(self.answers.read_line(&mut answer)? > 0, "the peers did not compile");
        Ok(serde_json::from_str(&answer)?)
    }
}

pub struct Peers<'a> {
    store: &'a Store,
    sources: PathBuf,
    /// Hashes of what the candidates depend on, and of what their figures depend on besides.
    compiled_from: u64,
    measured_by: u64,
    compiler: Option<Compiler>,
}

impl<'a> Peers<'a> {
    pub fn new(root: &Path, store: &'a Store) -> Result<Self> {
        let sources = root.join("benches/scoreboard/peers");
        let required = std::fs::read_to_string(root.join("scripts/requirements.txt"))?;
        let is_compiler = |line: &&str| line.starts_with("triton") || line.starts_with("nvidia");
        let compilers: Vec<_> = required.lines().filter(is_compiler).collect();
        let setup = std::fs::read_to_string(root.join("scripts/setup"))?;
        let liger = setup.lines().find(|line| line.starts_with("liger="));
        let compiled_from = hash((hash_sources(&sources)?, compilers, liger));
        let measured_by = hash((MEASURING, hash_sources(&root.join("emulator/src"))?));
        Ok(Peers { store, sources, compiled_from, measured_by, compiler: None })
    }

    pub fn best(&mut self, case: &Case) -> Result<Field> {
        let (store, name) = (self.store, case.to_string());
        let key = (self.compiled_from, self.measured_by, &name, targets::least_blocks(case));
        store.remembered("best", key, || {
            let candidates = store.remembered("candidates", (self.compiled_from, &name), || {
                let compiler = match &mut self.compiler {
                    Some(compiler) => compiler,
                    none => none.insert(Compiler::start(&self.sources, &store.folder)?),
                };
                compiler.candidates(case)
            })?;
            self.choose(case, &candidates)
        })
    }

    fn choose(&self, case: &Case, candidates: &[Candidate]) -> Result<Field> {
        let mut ranked = Vec::new();
        for candidate in candidates {
            let profiles = candidate.profile(&self.store.folder, case, None);
            let profiles = profiles.with_context(|| candidate.name())?;
            ranked.push((candidate.figures(&profiles), candidate, profiles));
        }
        ranked.sort_by_key(|(figures, ..)| figures.warp_instructions);
        let first = |is_wanted: &dyn Fn(&Figures) -> bool| {
            let wanted = ranked.iter().filter(|(figures, ..)| is_wanted(figures));
            let mut admitted = wanted.map(|(_, candidate, profiles)| {
                self.admit(case, candidate, profiles).with_context(|| candidate.name())
            });
            admitted.find_map(Result::transpose).transpose()
        };
        let mut leaders = Vec::new();
        for library in ["Triton", "CUB", "Liger"] {
            leaders.extend(first(&|figures| figures.library == library)?);
        }
        let has_leader = candidates.is_empty() || !leaders.is_empty();
        ensure!(has_leader, "no peer has a configuration that does not spill");
        leaders.sort_by_key(|figures| figures.warp_instructions);
        let least = targets::least_blocks(case).unwrap_or(1);
        let with_enough_blocks = first(&|figures| figures.blocks >= least)?;
        let tried = ranked.into_iter().map(|(figures, ..)| figures).collect();
        Ok(Field { leaders, with_enough_blocks, tried })
    }

    /// Checks a candidate's answer, and adds what `ptxas` tells to its figures. Nothing if it spills.
    fn admit(&self, case: &Case, of: &Candidate, profiles: &[Profile]) -> Result<Option<Figures>> {
        let mut figures = of.figures(profiles);
        let (store, folder) = (self.store, &self.store.folder);
        if case.target.is_nvidia() {
            figures.resources = store.remembered("resources", of.code_key(), || {
                Ok(of.figures(&of.profile(folder, case, Some(&tool("cuda/bin/ptxas")))?).resources)
            })?;
        }
        if figures.resources.spill_bytes.context("its spills are not known")? > 0
            && of.library != "Liger"
        {
            return Ok(None);
        }
        let key = (of.trial_key()?, case.op.name(), case.element.name());
        store.remembered("checked", key, || of.check(folder, case))?;
        if case.target.is_nvidia() {
            let mut executed = Vec::new();
            for (step, profile) in of.launches.iter().zip(profiles) {
                let ptx = std::fs::read(folder.join(&step.image))?;
                executed.extend(sass::executed(store, &ptx, profile)?);
            }
            figures.sass = sass::total(&executed, profiles);
        }
        Ok(Some(figures))
    }
}
