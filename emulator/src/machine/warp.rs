//! A warp, from one instruction to the next.

use super::Job;
use super::block::Common;
use super::paths::{Path, Paths, State};
use super::registers::{Registers, lanes_of, mask_of};
use super::step::Running;
use super::waits::Waits;
use crate::Fault;
use crate::error::{Checked, Finding};
use crate::memory::Scratch;
use crate::program::{Flow, Position};

/// Why a warp stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Finished,
    AtBarrier,
    Polling,
}

pub struct Warp {
    /// The number in the block of its first thread.
    pub first: usize,
    /// The lanes that it has, and those of them that have not exited.
    existing: u64,
    pub live: u64,
    paths: Paths,
    pub registers: Registers,
    pub waits: Waits,
    /// For each lane, its private memory and its saved registers.
    pub private: Vec<Scratch>,
    pub stacks: Vec<Vec<[u32; 2]>>,
    /// A hash of what strong loads have read in this round of a loop, and in the round before.
    pub polled: [u64; 2],
    /// Whether its lanes have exchanged values.
    pub has_shuffled: bool,
    /// The lanes that the last shuffle or the like waited for in vain.
    pub missing: u64,
}

impl Warp {
    pub fn new(job: &Job<'_>, number: usize) -> Warp {
        let (program, threads) = (&job.kernel.program, job.launch.threads());
        let (lanes, first) = (program.lanes, number * program.lanes);
        Warp {
            first,
            existing: mask_of(lanes, |lane| first + lane < threads),
            live: 0,
            paths: Paths::default(),
            registers: Registers::new(program.rows, &job.shortcuts.constants, lanes),
            waits: Waits::default(),
            private: (0..lanes).map(|_| Scratch::default()).collect(),
            stacks: vec![Vec::new(); lanes],
            polled: [0; 2],
            has_shuffled: false,
            missing: 0,
        }
    }

    pub fn start(&mut self, job: &Job<'_>, block: [u32; 3]) {
        let (program, interface) = (&job.kernel.program, &job.kernel.interface);
        (self.live, self.polled, self.has_shuffled) = (self.existing, [0; 2], false);
        self.paths.clear();
        self.paths.add(program.entry, self.live, State::Ready);
        self.registers.clear();
        self.waits.clear();
        self.private.iter_mut().for_each(Scratch::clear);
        self.stacks.iter_mut().for_each(Vec::clear);
        let mut values = [0; 64];
        for (place, preset) in &program.presets {
            for lane in lanes_of(if place.is_scalar() { 1 } else { self.live }) {
                let (launch, thread) = (job.launch, (self.first + lane) as u32);
                values[lane] =
                    preset(&Position { launch, interface, block, thread, live: self.live });
            }
            if lanes_of(self.live).all(|lane| values[lane] == values[0]) {
                self.registers.write_same(*place, values[0], self.live);
            } else {
                self.registers.write(*place, &values, self.live);
            }
        }
    }

    /// The first thread of some lanes.
    pub fn thread(&self, lanes: u64) -> usize {
        self.first + lanes.trailing_zeros() as usize % 64
    }

    /// A thread of each path with its instruction, and one that has exited, if any has.
    pub fn whereabouts(&self) -> impl Iterator<Item = (usize, Option<usize>)> {
        let gone = self.existing & !self.paths.all().iter().fold(0, |all, path| all | path.lanes);
        let present = self.paths.all().iter().map(|path| (self.thread(path.lanes), Some(path.at)));
        present.chain((gone != 0).then(|| (self.thread(gone), None)))
    }

    pub fn pass_barrier(&mut self) {
        self.paths.wake(State::AtBarrier);
    }

    pub fn run(&mut self, common: &mut Common<'_>, steps_left: &mut u64) -> Checked<Pause> {
        let instructions = &common.job.kernel.program.instructions;
        while let Some(path) = self.paths.next(instructions) {
            self.follow(path, common, steps_left)?;
            if let Some(recorder) = &mut common.recorder
                && self.paths.all().iter().any(|path| path.state == State::Polling)
                && recorder.holds(self.first)
            {
                break;
            }
        }
        if self.paths.wake(State::Polling) {
            return Ok(Pause::Polling);
        }
        let mut paths = self.paths.all().iter();
        let Some(stuck) = paths.find(|path| path.state == State::Gathering) else {
            return Ok(if self.live == 0 { Pause::Finished } else { Pause::AtBarrier });
        };
        let mut others = self.paths.all().iter().filter(|path| path.at != stuck.at);
        let other = others.clone().find(|path| path.lanes & self.missing != 0).or(others.next());
        let finding = Finding::new(Fault::ShuffleMask, None);
        let finding =
            finding.by(self.thread(stuck.lanes), "waits for the lanes of its mask", stuck.at);
        Err(other.into_iter().fold(finding, |finding, other| {
            finding.by(self.thread(other.lanes), "waits elsewhere", other.at)
        }))
    }

    /// Runs one path, for as long as it is the only one and stays whole.
    fn follow(&mut self, path: Path, common: &mut Common<'_>, steps_left: &mut u64) -> Checked {
        let (program, Path { mut at, lanes, .. }) = (&common.job.kernel.program, path);
        loop {
            let (instruction, thread) = (&program.instructions[at], self.thread(lanes));
            *steps_left = steps_left.checked_sub(1).ok_or_else(|| {
                let limit = common.job.launch.settings.step_limit;
                let action = format!("is still running after {limit} instructions");
                Finding::new(Fault::StepLimit, None).by(thread, action, at)
            })?;
            let mut running = Running { warp: self, common, at, active: lanes };
            let has_run = running.steps(&instruction.steps)?;
            let active = running.active;
            if !has_run {
                self.paths.add(at, active, State::Gathering);
                self.paths.add(at + 1, lanes & !active, State::Ready);
                return Ok(());
            }
            running.common.counts.warp_instructions += 1;
            if let Some(recorder) = &mut running.common.recorder {
                recorder.instruction(running.warp.first, at, lanes, active);
            }

            let taken = active & lanes;
            match instruction.flow {
                Flow::Next => at += 1,
                _ if taken == 0 && instruction.flow != Flow::Barrier => at += 1,
                Flow::Jump(to) => {
                    let is_loop = program.instructions[to].rank <= instruction.rank;
                    let state =
                        if is_loop && self.is_polling() { State::Polling } else { State::Ready };
                    if state == State::Polling {
                        common.poller.get_or_insert((self.thread(taken), at));
                    }
                    if taken != lanes || state == State::Polling {
                        self.paths.add(to, taken, state);
                        self.paths.add(at + 1, lanes & !taken, State::Ready);
                        return Ok(());
                    }
                    at = to;
                }
                Flow::Computed(place) => {
                    let addresses = running.defined(place, "jumps by it")?;
                    for lane in lanes_of(taken) {
                        let (address, all) = (addresses[lane], &program.instructions);
                        let to =
                            all.binary_search_by_key(&address, |to| to.address).map_err(|_| {
                                let finding = Finding::new(Fault::OutOfBounds, Some(address));
                                finding.by(self.first + lane, "jumps to no instruction", at)
                            })?;
                        self.paths.add(to, 1 << lane, State::Ready);
                    }
                    self.paths.add(at + 1, lanes & !taken, State::Ready);
                    return Ok(());
                }
                Flow::Barrier if program.in_lockstep && taken != lanes => {
                    let finding = Finding::new(Fault::DivergentBarrier, None);
                    let finding = finding.by(self.thread(lanes & !taken), "is switched off", at);
                    common.postponed.get_or_insert(finding);
                    self.paths.add(at, lanes, State::AtBarrier);
                    return Ok(());
                }
                Flow::Barrier => {
                    self.paths.add(at, taken, State::AtBarrier);
                    self.paths.add(at + 1, lanes & !taken, State::Ready);
                    return Ok(());
                }
                Flow::Exit => {
                    self.live &= !taken;
                    self.paths.wake(State::Gathering);
                    self.paths.add(at + 1, lanes & !taken, State::Ready);
                    return Ok(());
                }
                Flow::Trap => {
                    return Err(Finding::new(Fault::Trap, None).by(
                        self.thread(taken),
                        "stops",
                        at,
                    ));
                }
            }
            if !self.paths.is_empty() {
                self.paths.add(at, lanes, State::Ready);
                return Ok(());
            }
        }
    }

    /// At the end of a round of a loop: whether its strong loads read what they did the round before.
    fn is_polling(&mut self) -> bool {
        let [now, before] = self.polled;
        if now != 0 {
            self.polled = [0, now];
        }
        now != 0 && now == before
    }
}
