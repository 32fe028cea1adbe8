//! What a kernel means: all threads that get to a statement finish it before any starts the next.
//!
//! It runs on one thread, has no barriers, and shares nothing with the pass or the library.

use super::syntax::*;
use std::array::from_fn;

/// A bit for each thread.
type Mask = u64;
const ALL: Mask = !0;

/// Longer runs would only make the fuzzer slow.
const MAX_STEPS: usize = 200;

/// These three are the runner's too.
const ARGUMENTS: [usize; 2] = [2, 5];

fn input(index: usize) -> usize {
    (index * 37 + 11) % THREADS
}

fn mix(acc: u32, word: u32) -> u32 {
    (acc ^ word).wrapping_mul(0x9e37_79b1).rotate_left(13)
}

/// A hash of each thread's `acc` and of both buffers. There is none for a kernel that is too long, or
/// has a fault that no barrier mends: two threads write one element in one statement, an index is out of
/// bounds, or only some threads get to a reduction or to `barrier()`.
pub fn run(program: &Program) -> Option<u32> {
    let mut machine = Machine {
        program,
        acc: from_fn(|t| mix(1, t as u32)),
        memory: from_fn(|buffer| from_fn(|i| mix(2 + buffer as u32, i as u32))),
        frame: Frame::default(),
        steps: 0,
    };
    machine.call(
        program.functions.last()?,
        [0, 1],
        ARGUMENTS.map(|value| [value; THREADS]),
        ALL,
    )?;
    Some(machine.acc.iter().chain(machine.memory.as_flattened()).copied().fold(0, mix))
}

type Each = [usize; THREADS];

#[derive(Default)]
struct Frame {
    variables: Vec<Each>,
    /// Which of the two in memory each of the function's buffers is.
    buffers: [usize; 2],
    /// For each target of an exit, the threads that have left it, and those that wait for its next round.
    exits: Vec<(Mask, Mask)>,
}

struct Machine<'a> {
    program: &'a Program,
    acc: [u32; THREADS],
    memory: [[u32; WORDS]; 2],
    frame: Frame,
    steps: usize,
}

fn threads(mask: Mask) -> impl Iterator<Item = usize> {
    (0..THREADS).filter(move |t| mask >> t & 1 == 1)
}

fn together(mask: Mask) -> Option<()> {
    (mask == ALL).then_some(())
}

impl Machine<'_> {
    /// The result goes in a slot after the function's variables.
    fn call(
        &mut self,
        function: &Function,
        buffers: [usize; 2],
        arguments: [Each; 2],
        mask: Mask,
    ) -> Option<Each> {
        let mut variables = vec![[0; THREADS]; function.slots + 1];
        variables[..2].copy_from_slice(&arguments);
        let caller =
            std::mem::replace(&mut self.frame, Frame { variables, buffers, exits: vec![(0, 0)] });
        let rest = self.block(&function.body, mask)?;
        self.assign(function.slots, &function.result, rest)?;
        let result = std::mem::replace(&mut self.frame, caller).variables.pop()?;
        Some(if function.gives == Gives::Number { result } else { [0; THREADS] })
    }

    /// The buffer in memory, the word, the first bit, and the bits of an element.
    fn locate(&self, buffer: Buffer, index: usize) -> Option<(usize, usize, usize, u32)> {
        let number = self.frame.buffers[buffer.number];
        let place = if buffer.is_overlay {
            (number, index / 2, index % 2 * 16, 0xffff)
        } else {
            (number, index, 0, !0)
        };
        Some(place).filter(|place| place.1 < WORDS)
    }

    fn read(&self, buffer: Buffer, index: usize) -> Option<u32> {
        let (number, word, shift, bits) = self.locate(buffer, index)?;
        Some(self.memory[number][word] >> shift & bits)
    }

    fn element(&self, buffer: Buffer, index: &Value, t: usize) -> Option<u32> {
        self.read(buffer, self.value(index, t)?)
    }

    fn write(
        &mut self,
        buffer: Buffer,
        index: &Value,
        mask: Mask,
        new: impl Fn(&Self, usize) -> Option<u32>,
    ) -> Option<()> {
        let each = threads(mask).map(|t| Some((self.value(index, t)?, new(self, t)?)));
        let (writes, mut taken) = (each.collect::<Option<Vec<_>>>()?, [false; 2 * WORDS]);
        for (index, new) in writes {
            let (number, word, shift, bits) = self.locate(buffer, index)?;
            let word = &mut self.memory[number][word];
            *word = *word & !(bits << shift) | (new & bits) << shift;
            (!std::mem::replace(&mut taken[index], true)).then_some(())?;
        }
        Some(())
    }

    fn take_in(&mut self, mask: Mask, word: impl Fn(&Self, usize) -> Option<u32>) -> Option<()> {
        for t in threads(mask) {
            self.acc[t] = mix(self.acc[t], word(self, t)?);
        }
        Some(())
    }

    fn value(&self, value: &Value, t: usize) -> Option<usize> {
        Some(match value {
            Value::Constant(number) => *number,
            Value::Thread => t,
            Value::Variable(variable) => self.frame.variables[variable.slot][t],
            Value::Acc => self.acc[t] as usize % THREADS,
            Value::Input(index) => input(self.value(index, t)?),
            Value::Element(buffer, index) => self.element(*buffer, index, t)? as usize % THREADS,
            Value::Hidden(value) => self.value(value, t)?,
            Value::Binary(left, operator, right) => {
                let (left, right) = (self.value(left, t)?, self.value(right, t)?);
                match operator {
                    '+' => left + right,
                    '-' => left - right,
                    '*' => left * right,
                    '/' => left / right,
                    '%' => left % right,
                    _ => left ^ right,
                }
            }
        })
    }

    fn each(&self, value: &Value, mask: Mask) -> Option<Each> {
        let mut each = [0; THREADS];
        for t in threads(mask) {
            each[t] = self.value(value, t)?;
        }
        Some(each)
    }

    fn set(&mut self, slot: usize, values: Each, mask: Mask) {
        threads(mask).for_each(|t| self.frame.variables[slot][t] = values[t]);
    }

    fn assign(&mut self, slot: usize, value: &Value, mask: Mask) -> Option<()> {
        self.each(value, mask).map(|values| self.set(slot, values, mask))
    }

    /// The threads of `mask` for which it holds.
    fn test(&self, condition: &Condition, mask: Mask) -> Option<Mask> {
        let compare = |left, right, holds: fn(&usize, &usize) -> bool| {
            let (left, right) = (self.each(left, mask)?, self.each(right, mask)?);
            Some(threads(mask).filter(|&t| holds(&left[t], &right[t])).map(|t| 1 << t).sum())
        };
        match condition {
            Condition::Less(left, right) => compare(left, right, usize::lt),
            Condition::Equal(left, right) => compare(left, right, usize::eq),
            Condition::And(left, right) => self.test(right, self.test(left, mask)?),
            Condition::Or(left, right) => {
                let first = self.test(left, mask)?;
                Some(first | self.test(right, mask & !first)?)
            }
        }
    }

    fn reduce(&self, kind: &Reduction) -> Option<Each> {
        let own = |t: usize| match kind {
            Reduction::Lazy(buffer, index) => Some(self.element(*buffer, index, t)? as usize % 4),
            _ => Some(self.acc[t] as usize % 4),
        };
        let own = (0..THREADS).map(own).collect::<Option<Vec<_>>>()?;
        let sums: Vec<usize> = own.chunks(32).map(|warp| warp.iter().sum()).collect();
        let init =
            if let Reduction::From(init) = kind { self.each(init, ALL)? } else { [0; THREADS] };
        let sum =
            |t: usize| if let Reduction::Warp = kind { sums[t / 32] } else { sums[0] + sums[1] };
        Some(from_fn(|t| (init[t] + sum(t)) % 4))
    }

    /// Gives the threads that get to its end.
    fn block(&mut self, statements: &[Statement], mut mask: Mask) -> Option<Mask> {
        for statement in statements {
            if mask != 0 {
                self.steps = Some(self.steps + 1).filter(|&steps| steps <= MAX_STEPS)?;
                mask = self.statement(statement, mask)?;
            }
        }
        Some(mask)
    }

    fn statement(&mut self, statement: &Statement, mask: Mask) -> Option<Mask> {
        use Statement::*;
        match statement {
            Read(s, i) => self.take_in(mask, |m, t| m.element(*s, i, t))?,
            Write(s, i) => self.write(*s, i, mask, |m, t| Some(m.acc[t]))?,
            Update(s, i) => {
                self.write(*s, i, mask, |m, t| Some(m.element(*s, i, t)? ^ m.acc[t]))?
            }
            Copy { to: (s, i), from: (r, j) } => {
                self.write(*s, i, mask, |m, t| m.element(*r, j, t))?
            }
            Fill(s, value) => {
                for i in (0..WORDS).filter(|i| mask >> (i % THREADS) & 1 == 1) {
                    self.memory[self.frame.buffers[s.number]][i] =
                        self.value(value, i % THREADS)? as u32;
                }
            }
            Store(s) => self.write(*s, &Value::Thread, mask, |m, t| Some(m.acc[t]))?,
            Load(s) => self.take_in(mask, |m, t| m.read(*s, t))?,
            Fold(s, i) => {
                for t in threads(mask) {
                    let first = self.value(i, t)?;
                    for k in 0..2 {
                        self.acc[t] = mix(self.acc[t], self.read(*s, (first + k) % WORDS)?);
                    }
                }
            }
            Lend(s, i) => {
                together(mask)?;
                self.take_in(mask, |m, t| Some(mix(m.read(*s, t)?, m.element(*s, i, t)?)))?
            }
            Keep(s) => together(mask).and(self.take_in(mask, |m, t| m.read(*s, t ^ 1)))?,
            Barrier => together(mask)?,
            Let { variable, value, .. } | Assign(variable, value, _) => {
                self.assign(variable.slot, value, mask)?
            }
            Mention(_) => {}
            Reduce(variable, kind) => {
                self.set(variable.slot, together(mask).and(self.reduce(kind))?, mask)
            }
            ReduceIf(condition, s, i) => {
                // The threads that fail the condition put nothing in.
                let takers = together(mask).and(self.test(condition, mask))?;
                let sum = threads(takers).map(|t| self.acc[t] % 4).sum::<u32>() % 4;
                self.write(*s, i, takers, |_, _| Some(sum))?
            }
            If(condition, then, otherwise, _) => {
                let takers = self.test(condition, mask)?;
                return Some(self.block(then, takers)? | self.block(otherwise, mask & !takers)?);
            }
            Repeat { kind, counter, count, body, .. } => {
                return self.repeat(*kind, *counter, count, body, mask);
            }
            ExitIf(condition, exit, _) => {
                return self.exit(exit, self.test(condition, mask)?, mask);
            }
            Try(value, limit) => {
                let takers =
                    self.test(&Condition::Less(value.clone(), Value::Constant(*limit)), mask)?;
                return self.exit(&Exit::Break(0), takers, mask);
            }
            Overlay(_, body) => return self.block(body, mask),
            Call { helper, swaps, arguments: [first, second], result, .. } => {
                let [a, b] = self.frame.buffers;
                let (buffers, arguments) = (
                    if *swaps { [b, a] } else { [a, b] },
                    [self.each(first, mask)?, self.each(second, mask)?],
                );
                let values =
                    self.call(&self.program.functions[*helper], buffers, arguments, mask)?;
                self.set(result.slot, values, mask);
            }
        }
        Some(mask)
    }

    fn exit(&mut self, exit: &Exit, takers: Mask, mask: Mask) -> Option<Mask> {
        match exit {
            Exit::Return(0, _, value) => {
                self.assign(self.frame.variables.len() - 1, value, takers)?
            }
            Exit::Break(target) => self.frame.exits[*target].0 |= takers,
            Exit::Continue(target) | Exit::Return(target, ..) => {
                self.frame.exits[*target].1 |= takers
            }
        }
        Some(mask & !takers)
    }

    fn repeat(
        &mut self,
        kind: Repeat,
        counter: Variable,
        count: &Value,
        body: &[Statement],
        mut mask: Mask,
    ) -> Option<Mask> {
        let ends = self.each(count, mask)?;
        self.frame.exits.push((0, 0));
        let mut done = 0;
        for round in 0.. {
            let items: Each =
                from_fn(|t| if kind == Repeat::BlockStride { t + round * THREADS } else { round });
            done |= threads(mask).filter(|&t| items[t] >= ends[t]).map(|t| 1 << t).sum::<Mask>();
            mask &= !done;
            if mask == 0 {
                break;
            }
            if kind == Repeat::AfterBarriers {
                together(mask)?;
            }
            self.set(counter.slot, items, mask);
            mask = self.block(body, mask)? | std::mem::take(&mut self.frame.exits.last_mut()?.1);
        }
        Some(done | self.frame.exits.pop()?.0)
    }
}
