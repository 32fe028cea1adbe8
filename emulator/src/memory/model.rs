//! What each instruction means to the memory model of global memory, by its name and modifiers.
//!
//! | target | atomic load | atomic store | release | acquire |
//! |---|---|---|---|---|
//! | PTX | `.relaxed`, `.volatile` and stronger | the same | `fence`, `.release` | `fence`, `.acquire` |
//! | CDNA 3, 4 | `sc0`, `sc1` | the same | `buffer_wbl2 sc1` | `buffer_inv sc1` |
//! | CDNA 2 | `glc` | any of 4 or 8 bytes | each atomic write | `buffer_wbinvl1_vol` |
//! | RDNA 2, 3 | `glc` | any of 4 or 8 bytes | each atomic write | `buffer_gl1_inv` |
//! | RDNA 4 | `scope:` | the same | each atomic write | `global_inv` of the device's scope |
//!
//! Where the caches write through, a release is only a wait, and LLVM leaves that out if nothing is under
//! way. So there it counts as always present.

use crate::program::{self, Program, Space, Step};
use tilefold_races::{Ordering, Scope, Verb};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Ptx,
    WritesBack,
    /// With plain stores for atomic ones.
    WritesThrough,
    WritesThroughWithScopes,
}

pub struct Model {
    family: Family,
    /// For each instruction, how its fence or its accesses order others.
    orderings: Vec<Ordering>,
    /// The plain loads that make the first guess for a loop of compare-and-swap.
    guesses: Vec<usize>,
    /// Whether any instruction acquires. If none does, no release matters.
    pub synchronises: bool,
    pub has_near_scopes: bool,
}

fn of_ptx(words: &[&str]) -> Ordering {
    let has = |names: &[&str]| words.iter().any(|word| names.contains(word));
    let is_both = has(&["acq_rel"]) || has(&["fence", "membar"]) && !has(&["acquire", "release"]);
    Ordering {
        acquires: is_both || has(&["acquire"]),
        releases: is_both || has(&["release"]),
        scope: if has(&["cta", "cluster"]) { Scope::Near } else { Scope::Device },
    }
}

fn of_amd(words: &[&str], family: Family, is_fence: bool) -> Ordering {
    let has = |names: &[&str]| words.iter().any(|word| names.contains(word));
    let acquires = has(&["buffer_wbinvl1", "buffer_wbinvl1_vol", "buffer_gl1_inv"])
        || has(&["buffer_inv"]) && has(&["sc1"])
        || has(&["global_inv"]) && has(&["scope:SCOPE_DEV", "scope:SCOPE_SYS"]);
    let releases = match family {
        Family::WritesBack => has(&["buffer_wbl2"]) && has(&["sc1"]),
        _ => !is_fence,
    };
    Ordering { acquires, releases, scope: Scope::Device }
}

/// Where a target lacks an atomic, LLVM makes it of such a loop. A stale guess only costs another round.
fn guesses(program: &Program) -> Vec<usize> {
    /// The most instructions from the load to the swap.
    const REACH: usize = 24;
    let steps = |at: usize| program.instructions[at].steps.iter();
    let kind = |access: &program::Access| (access.bytes(), access.space == Space::Shared);
    let guess = |at: usize| {
        let swapped = steps(at).find_map(|step| match step {
            Step::Atomic { access, operands, .. } if operands.len() == 2 => Some(kind(access)),
            _ => None,
        })?;
        let is_guess = |step: &Step| matches!(step, Step::Load(load) if kind(load) == swapped);
        (at.saturating_sub(REACH)..at).rfind(|&before| steps(before).any(is_guess))
    };
    (0..program.instructions.len()).filter_map(guess).collect()
}

impl Model {
    pub fn new(program: &Program, target: &str) -> Model {
        let family = match target {
            _ if !program.in_lockstep => Family::Ptx,
            _ if target.starts_with("gfx94") || target.starts_with("gfx95") => Family::WritesBack,
            _ if target.starts_with("gfx12") => Family::WritesThroughWithScopes,
            _ => Family::WritesThrough,
        };
        let ordering = |instruction: &program::Instruction| {
            let is_fence = instruction.steps.iter().any(|step| matches!(step, Step::Fence));
            let is_access = instruction.steps.iter().any(|step| match step {
                Step::Load(access) | Step::Atomic { access, .. } => access.is_strong,
                Step::Store(access) => access.is_strong || family == Family::WritesThrough,
                _ => false,
            });
            let words = || instruction.text.split(['`', ' ', '\t', '.', ',']);
            match family {
                _ if !is_fence && !is_access => Ordering::default(),
                Family::Ptx => {
                    // The opcode alone, since an operand could have any name.
                    let mut parts = instruction.text.split(['`', ' ', '\t']);
                    let opcode = parts.find(|part| part.contains('.') && !part.starts_with('@'));
                    of_ptx(&opcode.unwrap_or_default().split('.').collect::<Vec<_>>())
                }
                _ => of_amd(&words().collect::<Vec<_>>(), family, is_fence),
            }
        };
        let mut orderings: Vec<Ordering> = program.instructions.iter().map(ordering).collect();
        let synchronises = orderings.iter().any(|ordering| ordering.acquires);
        orderings.iter_mut().for_each(|ordering| ordering.releases &= synchronises);
        let has_near_scopes = orderings.iter().any(|ordering| ordering.scope == Scope::Near);
        Model { family, orderings, guesses: guesses(program), synchronises, has_near_scopes }
    }

    pub fn ordering(&self, instruction: usize) -> Ordering {
        self.orderings[instruction]
    }

    /// Whether an access counts as atomic, in either memory.
    pub fn is_strong(&self, access: &program::Access, instruction: usize) -> bool {
        access.is_strong || self.guesses.contains(&instruction)
    }

    pub fn load(&self, access: &program::Access, instruction: usize) -> Verb {
        if self.is_strong(access, instruction) { Verb::AtomicRead } else { Verb::Read }
    }

    pub fn store(&self, access: &program::Access) -> Verb {
        match (self.family, access.bytes()) {
            _ if access.is_strong => Verb::AtomicWrite,
            (Family::WritesThrough, 4 | 8) => Verb::WriteOfEitherKind,
            _ => Verb::Write,
        }
    }
}
