//! One configuration of a peer, as `peers/plans.py` describes it, and its runs on the emulator.

use crate::cases::{Case, Op};
use crate::data::{self, Array};
use crate::figures::Figures;
use crate::measure::llvm_tool;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use tilefold_emulator::{Buffer, Image, Kernel, Launch, Profile, ProfileOptions, Settings};

/// A peer's blocks all do much the same, so blocks for this many elements are sample enough.
const SAMPLED_ELEMENTS: u64 = 1 << 17;

#[derive(Deserialize, Serialize)]
struct Argument {
    buffer: Option<String>,
    size: usize,
    words: Vec<u32>,
}

#[derive(Deserialize, Serialize)]
pub struct Step {
    pub image: PathBuf,
    kernel: String,
    grid: [u32; 2],
    threads: u32,
    shared_bytes: usize,
    arguments: Vec<Argument>,
}

#[derive(Deserialize, Serialize)]
pub struct Candidate {
    pub library: String,
    configuration: String,
    pub launches: Vec<Step>,
    trial_shape: [usize; 3],
    trial: Vec<Step>,
}

/// The buffers of one run, by name.
type Memory = HashMap<String, Buffer>;

impl Step {
    fn prepare(
        &self,
        folder: &Path,
        case: &Case,
        memory: &mut Memory,
    ) -> Result<(Kernel, Launch<'static>)> {
        let image = std::fs::read(folder.join(&self.image))?;
        let kernel = Image::new(&image, &llvm_tool("llvm-objdump"))?.kernel(&self.kernel)?;
        let mut settings = Settings::default();
        settings.unaligned = true;
        let mut launch = Launch::new([self.grid[0], self.grid[1], 1], [self.threads, 1, 1])
            .shared_bytes(self.shared_bytes)
            .settings(settings);
        for (argument, declared) in self.arguments.iter().zip(kernel.argument_sizes()) {
            let mut bytes = Vec::new();
            if let Some(name) = &argument.buffer {
                if !memory.contains_key(name) {
                    memory.insert(name.clone(), allocate(case, name, argument.size)?);
                }
                bytes.extend(memory[name].address().to_le_bytes());
                let is_written = name != "x" || case.op.is_cross_entropy();
                launch = launch.memory(memory[name].region(0..argument.size, is_written));
            }
            bytes.extend(argument.words.iter().flat_map(|word| word.to_le_bytes()));
            bytes.resize(declared, 0);
            launch = launch.argument(&bytes);
        }
        Ok((kernel, launch))
    }
}

fn allocate(case: &Case, name: &str, size: usize) -> Result<Buffer> {
    let buffer = Buffer::zeroed(size)?;
    let input = Array::named(name).filter(|array| array.is_input());
    if let Some(input) = input.filter(|_| size <= data::MOST_RANDOM_BYTES) {
        buffer.write(0, &data::bytes(case, input, size));
    }
    Ok(buffer)
}

impl Candidate {
    pub fn name(&self) -> String {
        format!("{} {}", self.library, self.configuration)
    }

    pub fn figures(&self, profiles: &[Profile]) -> Figures {
        Figures::new(&self.library, &self.configuration, profiles)
    }

    /// Without `ptxas`, a profile of PTX has no registers and no spills.
    pub fn profile(
        &self,
        folder: &Path,
        case: &Case,
        ptxas: Option<&Path>,
    ) -> Result<Vec<Profile>> {
        // The peers never branch on a value, but for CUB's argmax and the second launch of a selection.
        let mut memory = Memory::new();
        let selects = (case.op == Op::TopK || case.op.draws()) && self.launches.len() == 2;
        if !selects && (self.library != "CUB" || case.op != Op::ArgMax) {
            memory.insert("x".into(), Buffer::zeroed(case.input_bytes())?);
        }
        let profile = |step: &Step| {
            let (kernel, launch) = step.prepare(folder, case, &mut memory)?;
            let blocks = u64::from(step.grid[0] * step.grid[1]);
            let mut options = ProfileOptions::default();
            let sampled = SAMPLED_ELEMENTS * blocks / case.elements() as u64;
            // A block of CUB's scan waits for those before it.
            let is_chained = self.configuration == "DeviceScan";
            // Liger's backward passes have a block for each SM, and on few rows some of them have none.
            let is_uneven = self.library == "Liger" && blocks > case.shape[0] as u64;
            options.most_blocks =
                (!is_chained && !is_uneven && !selects).then_some(sampled.clamp(2, 64));
            options.ptxas = ptxas.map(Into::into);
            let profile = kernel.profile(&launch, &options)?;
            ensure!(ptxas.is_none() || profile.registers.is_some(), profile.notes.join(" "));
            Ok(profile)
        };
        self.launches.iter().map(profile).collect()
    }

    /// Runs every block of the same kernels on a small input, and checks the answer.
    pub fn check(&self, folder: &Path, case: &Case) -> Result<()> {
        // CUB's way to the top k is a sort.
        let op = if self.library == "CUB" && case.op == Op::TopK { Op::Sort } else { case.op };
        let (case, mut memory) = (Case { shape: self.trial_shape, op, ..*case }, Memory::new());
        for step in &self.trial {
            let (kernel, launch) = step.prepare(folder, &case, &mut memory)?;
            kernel.run(&launch)?;
        }
        let as_written =
            |&output| if output == Array::Losses { Array::ScaledLosses } else { output };
        let outputs: Vec<_> = op.arrays()[1].iter().map(as_written).collect();
        let find = |array| memory.iter().find(|(name, _)| Array::named(name) == Some(array));
        // Where there is no `y`, the work is in place.
        let replaced = if op.is_cross_entropy() { Array::X } else { Array::Dy };
        data::check(&case, &outputs, |output, first, bytes| {
            let found = find(output).or(find(replaced).filter(|_| output == Array::Y));
            found.with_context(|| format!("it has no {output:?}"))?.1.read(first, bytes);
            Ok(())
        })
    }

    /// The same for two candidates that take the same share of an SM.
    pub fn code_key(&self) -> impl Hash {
        let steps = self.launches.iter();
        steps.map(|of| (&of.image, &of.kernel, of.threads, of.shared_bytes)).collect::<Vec<_>>()
    }

    /// The same for two candidates whose trials are the same.
    pub fn trial_key(&self) -> Result<String> {
        Ok(serde_json::to_string(&(&self.trial, self.trial_shape))?)
    }
}
