//! The steps of one instruction.

use super::block::Common;
use super::registers::{Origin, lanes_of, mask_of};
use super::shortcuts::Shortcut;
use super::warp::Warp;
use crate::Fault;
use crate::error::{Checked, Finding};
use crate::program::{Inputs, Lanes, Place, Step};
use std::sync::atomic::{Ordering, fence};

/// The most words of registers that a thread's calls may have saved: 4 MiB.
const MAX_SAVED: usize = 1 << 20;

/// An instruction while it runs.
pub struct Running<'a, 'job> {
    pub warp: &'a mut Warp,
    pub common: &'a mut Common<'job>,
    /// Its number.
    pub at: usize,
    pub active: u64,
}

impl Running<'_, '_> {
    /// False if it has to wait for other lanes, and has changed nothing.
    #[inline]
    pub fn steps(&mut self, steps: &[Step]) -> Checked<bool> {
        for (shortcut, step) in self.common.job.shortcuts.of(self.at).iter().zip(steps) {
            if self.take(shortcut).is_none() && !self.step(step)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` if the step itself has to run.
    #[inline(always)]
    fn take(&mut self, shortcut: &Shortcut<'_>) -> Option<()> {
        let (registers, active) = (&mut self.warp.registers, self.active);
        match *shortcut {
            Shortcut::Compute { body, ref sources, count, into, is_scalar } => {
                (is_scalar || active == registers.all()).then_some(())?;
                let (values, mut result) = (&mut self.common.workspace.values, [0]);
                for (&source, values) in sources.iter().zip(&mut *values).take(count.into()) {
                    values[0] = registers.shared(source)?;
                }
                let approximation = self.common.job.launch.settings.approximation;
                body(&Inputs { values, active, absent: 0, approximation }, &mut result);
                registers.share(into[0], result[0]);
                registers.share(into[1], result[0] >> 32);
            }
            Shortcut::Activate(mask) => self.active = registers.shared(mask)? & registers.all(),
            Shortcut::Arrived if self.warp.waits.is_idle() => {}
            _ => return None,
        }
        Some(())
    }

    #[inline(never)]
    fn step(&mut self, step: &Step) -> Checked<bool> {
        match step {
            Step::Compute { function, sources, into } => {
                self.warp.has_shuffled |= function.is_across;
                if function.is_across {
                    self.common.order(|order| order.exchange(self.warp.first));
                }
                self.warp.registers.compute(
                    (function, sources, *into),
                    self.active,
                    self.at,
                    self.common.job.launch.settings.approximation,
                    &mut self.common.workspace,
                );
            }
            &Step::Activate(mask) => {
                self.active = self.uniform(mask, "picks its lanes by it")?;
                self.active &= self.warp.registers.all();
            }
            &Step::Narrow(condition, wanted) => {
                let holds = self.test(condition)?;
                self.active &= if wanted { holds } else { !holds };
            }
            &Step::Require(condition, action) => match self.active & !self.test(condition)? {
                0 => {}
                failing => return Err(self.finding(Fault::Trap, failing, action)),
            },
            Step::Load(access) => self.load(access)?,
            Step::Store(access) => self.store(access)?,
            Step::Atomic { access, update, operands } => self.atomic(access, update, operands)?,
            Step::Fence => {
                fence(Ordering::SeqCst);
                self.common.has_fenced |= self.active != 0;
                self.observe_fence();
            }
            &Step::Cluster(half) if self.active != 0 => self.common.half = Some(half),
            Step::Cluster(_) => {}
            &Step::Converge(masks) => return self.converge(masks),
            &Step::OrderLanes(masks) => {
                let masks = self.defined(masks, "takes it for a mask")?;
                let warp = self.warp.first / self.lanes();
                lanes_of(self.active).for_each(|lane| self.common.races.meet(warp, masks[lane]));
                let is_first_of_mask =
                    |&lane: &usize| lanes_of(masks[lane] & self.active).next() == Some(lane);
                for lane in lanes_of(self.active).filter(is_first_of_mask) {
                    self.common.order(|order| order.meet(self.warp.first, masks[lane]));
                }
            }
            &Step::Tally(condition) => {
                self.common.tallies[0] +=
                    u64::from((self.test(condition)? & self.active).count_ones());
            }
            &Step::Tallied(into) => {
                self.warp.registers.write_same(into, self.common.tallies[1], self.active);
            }
            Step::Issue(counter, rows) => self.warp.waits.issue(*counter, rows.clone(), self.at),
            &Step::Wait(counter, allowed) => self.warp.waits.wait(counter, allowed),
            Step::Arrived(rows, except) => {
                if let Some(load) = self.warp.waits.under_way(rows, *except) {
                    let finding = self.finding(Fault::MissingWait, self.active, "uses a register");
                    return Err(finding.by(
                        self.warp.thread(self.active),
                        "is still loading it",
                        load,
                    ));
                }
            }
            &Step::Push(frame) => self.push(frame)?,
            &Step::Pop(frame) => self.pop(frame),
        }
        Ok(true)
    }

    pub fn lanes(&self) -> usize {
        self.common.job.kernel.program.lanes
    }

    /// A fault of the first of `lanes`, in this instruction.
    pub fn finding(&self, fault: Fault, lanes: u64, action: &str) -> Box<Finding> {
        Finding::new(fault, None).by(self.warp.thread(lanes), action, self.at)
    }

    /// The fault of `lanes` that use a value in which the worlds differ.
    pub fn misuse(&self, origin: Origin, lanes: u64, action: &str) -> Box<Finding> {
        let (fault, first, source) = match origin {
            Origin::Register(at) => (Fault::UnwrittenRegister, at, "a register that nothing wrote"),
            Origin::Private(at) => {
                (Fault::UnwrittenRegister, at, "private memory that nothing wrote")
            }
            Origin::Shared(at) => (Fault::UnwrittenShared, at, "shared memory that nothing wrote"),
            Origin::AbsentLane(at) => (Fault::ShuffleMask, at, "a lane that took no part"),
            Origin::PastTheEnd(at) => (Fault::OutOfBounds, at, "past the end of a buffer"),
        };
        let source = format!("has that value from {source}, read");
        self.finding(fault, lanes, action).by(self.warp.thread(lanes), source, first as usize)
    }

    /// The values at `place`, which the active lanes are about to use.
    #[inline(always)]
    pub fn defined(&mut self, place: Place, action: &str) -> Checked<Lanes> {
        if self.warp.registers.differs(place, self.active) {
            self.compare_worlds(place, action)?;
        }
        let mut values = [0; 64];
        self.warp.registers.read(0, place, &mut values[..self.lanes()]);
        Ok(values)
    }

    #[cold]
    fn compare_worlds(&mut self, place: Place, action: &str) -> Checked {
        let (lanes, registers) = (self.lanes(), &mut self.warp.registers);
        let origin = registers.expose(place, self.active, self.at);
        let [mut values, mut others] = [[0; 64]; 2];
        registers.read(0, place, &mut values[..lanes]);
        registers.read(1, place, &mut others[..lanes]);
        match (mask_of(lanes, |lane| values[lane] != others[lane]) & self.active, origin) {
            (differing @ 1.., Some(origin)) => Err(self.misuse(origin, differing, action)),
            _ => Ok(()),
        }
    }

    /// [`defined`](Self::defined) for a scalar.
    #[inline]
    fn uniform(&mut self, place: Place, action: &str) -> Checked<u64> {
        if self.warp.registers.differs(place, 1) {
            self.compare_worlds(place, action)?;
        }
        Ok(self.warp.registers.scalar(0, place))
    }

    /// The lanes in which a value is not zero.
    #[inline]
    fn test(&mut self, condition: Place) -> Checked<u64> {
        let all_or_none = |value: u64| if value != 0 { !0 } else { 0 };
        if let Some(value) = self.warp.registers.same(condition, self.active) {
            return Ok(all_or_none(value));
        } else if condition.is_scalar() {
            return self.uniform(condition, "branches on a value").map(all_or_none);
        }
        let values = self.defined(condition, "branches on a value")?;
        Ok(mask_of(self.lanes(), |lane| values[lane] != 0))
    }

    /// Whether all lanes that the active ones name are here, or have exited.
    fn converge(&mut self, masks: Place) -> Checked<bool> {
        let (registers, active) = (&self.warp.registers, self.active);
        if registers.same(masks, active).is_some_and(|mask| mask & registers.all() == active) {
            self.warp.missing = 0;
            return Ok(true);
        }
        let masks = self.defined(masks, "takes a value for a mask")?;
        let (mut unchecked, mut named) = (self.active, 0);
        while unchecked != 0 {
            let own = unchecked & unchecked.wrapping_neg();
            let mask = masks[own.trailing_zeros() as usize] & self.warp.registers.all();
            if mask & own == 0 {
                let action = format!("is not in its own mask {mask:#010x}");
                return Err(self.finding(Fault::ShuffleMask, own, &action));
            }
            let differs = |lane: &usize| masks[*lane] & self.warp.registers.all() != mask;
            if let Some(other) = lanes_of(mask & self.active).find(differs) {
                let finding =
                    self.finding(Fault::ShuffleMask, own, &format!("has the mask {mask:#010x}"));
                let action = format!("has the mask {:#010x}", masks[other] as u32);
                return Err(finding.by(self.warp.first + other, action, self.at));
            }
            (unchecked, named) = (unchecked & !mask, named | mask);
        }
        self.warp.missing = named & self.warp.live & !self.active;
        Ok(self.warp.missing == 0)
    }

    fn push(&mut self, frame: usize) -> Checked {
        let rows = &self.common.job.kernel.program.frames[frame];
        for lane in lanes_of(self.active) {
            let Warp { stacks, registers, .. } = &mut *self.warp;
            stacks[lane].extend(rows.iter().map(|&row| registers.save(row, lane)));
            if stacks[lane].len() > MAX_SAVED {
                return Err(self.finding(Fault::OutOfBounds, 1 << lane, "overflows its stack"));
            }
        }
        Ok(())
    }

    fn pop(&mut self, frame: usize) {
        let rows = &self.common.job.kernel.program.frames[frame];
        for lane in lanes_of(self.active) {
            let Warp { stacks, registers, .. } = &mut *self.warp;
            let start = stacks[lane].len().saturating_sub(rows.len());
            for (&row, saved) in rows.iter().zip(stacks[lane].drain(start..)) {
                registers.restore(row, lane, saved);
            }
        }
    }
}
