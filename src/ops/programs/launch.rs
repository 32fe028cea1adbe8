//! The launches of a program: one, or one for each round.

use super::super::bodies::group::{Divisor, UNIT};
use super::super::bodies::programs::{ProgramPlan, ROUNDS};
use super::super::launchers::ProgramTensors;
use super::super::layout::{self, MAX_THREADS};
use super::super::ranks::Ranks;
use super::super::workspace::{Needs, Parts, empty, nothing};
use super::job::Job;
use super::plan::{self, Choice, MOST_SHARING};
use crate::element::{Float, Value};
use crate::{Buffer, Error, Tensor, TensorMut};

/// The part of a workspace that the kernels use.
pub struct Room<'a> {
    pub counters: TensorMut<'a, u64>,
    pub scratch: TensorMut<'a, u8>,
    /// Whether blocks may wait for one another. They may not on a stream that could have only a part of the
    /// GPU, unless its owner has given a workspace.
    pub may_wait: bool,
}

/// What a launch does of the rounds.
struct Pass<'a> {
    known: usize,
    gathered: [Tensor<'a, u32>; ROUNDS],
    /// Where its first round ends it.
    partials: Option<TensorMut<'a, u32>>,
}

impl<T: Float, Out: Value> Job<'_, T, Out> {
    pub fn needs(&self) -> Needs {
        let form = &self.kernels.form;
        if self.walk.is_some() {
            plan::walking_needs(form, self.shape)
        } else {
            plan::needs::<T>(form, self.shape)
        }
    }

    fn together(&self, may_wait: bool) -> usize {
        if may_wait || self.device.has_whole_gpu() { self.device.resident_blocks() } else { 1 }
    }

    /// Runs a program that can do without a workspace, in the one that was `given` or the device's.
    pub fn run(
        mut self,
        given: Option<TensorMut<'_, u8>>,
        ranks: Option<&mut (dyn Ranks + '_)>,
    ) -> Result<(), Error> {
        let (device, may_wait) = (self.device, given.is_some());
        if self.shape.contains(&0)
            || self.choose(self.together(may_wait), true, ranks.is_some()).parts == 1
        {
            return self.launch(None, ranks);
        }
        self.needs().lend(device, given, |parts| {
            let room = parts.map(|Parts { counters, partials, .. }| Room {
                counters,
                scratch: partials,
                may_wait,
            });
            self.launch(room, ranks)
        })
    }

    /// Everything has been checked, and agreed with any `ranks`.
    pub fn launch(
        &mut self,
        room: Option<Room<'_>>,
        mut ranks: Option<&mut (dyn Ranks + '_)>,
    ) -> Result<(), Error> {
        let (device, form, rows) = (self.device, self.kernels.form, self.shape[0]);
        if rows == 0 || (self.whole_len() == 0 && form.outputs > 0) {
            return Ok(());
        }
        let together = room.as_ref().map_or(1, |room| self.together(room.may_wait));
        let mut choice = self.choose(together, room.is_some(), ranks.is_some());
        let mut room = room.unwrap_or(Room {
            counters: empty(device),
            scratch: empty(device),
            may_wait: false,
        });
        let none = || std::array::from_fn(|_| nothing(device));
        if choice.is_held || (choice.parts == 1 && ranks.is_none()) {
            return self.pass(
                &choice,
                &mut room,
                Pass { known: 0, gathered: none(), partials: None },
            );
        }

        // Without ranks, the partials of the rounds lie at the start of the scratch.
        let own_bytes = if ranks.is_some() { 0 } else { rows * plan::partial_bytes(&form) };
        let (own, scratch) = room.scratch.split_at(own_bytes)?;
        let (mut own, room) = (own.reinterpret::<u32>(), &mut Room { scratch, ..room });
        let (mut received, mut kept): ([Option<Buffer<u8>>; ROUNDS], [_; ROUNDS]) =
            (Default::default(), std::array::from_fn(|_| empty::<u32>(device)));
        // The transport could give another size each time that it is asked.
        let cut = self.cut.take();
        let sources = cut.as_ref().map_or(1, |cut| cut.lens.len());
        let (words, skipped) = (form.partials.map(|bytes| rows * bytes / 4), self.skipped);
        let mut rounds =
            (0..ROUNDS).filter(|&round| words[round] > 0 && Some(round) != skipped).peekable();
        while let Some(round) = rounds.next() {
            let gathered = known(&received, &kept, sources)?;
            if let Some((ranks, cut)) = ranks.as_deref_mut().zip(cut.as_ref()) {
                let mut sent = device.zeros::<u8>(4 * words[round])?;
                let partials = Some(TensorMut::from(&mut sent).reinterpret());
                self.pass(&choice, room, Pass { known: round, gathered, partials })?;
                received[round] = Some(cut.gather(ranks, device, &sent)?);
            } else if form.outputs == 0 && rounds.peek().is_none() {
                return self.pass(&choice, room, Pass { known: round, gathered, partials: None });
            } else {
                let mut partials;
                (partials, own) = own.split_at(words[round])?;
                self.pass(
                    &choice,
                    room,
                    Pass { known: round, gathered, partials: Some(partials.reborrow()) },
                )?;
                kept[round] = partials;
            }
        }
        if form.outputs == 0 {
            // No element is left to read, so a row needs no more lanes than it has partials.
            let team = if self.walk.is_some() {
                1
            } else {
                sources.next_power_of_two().min(UNIT as usize)
            };
            choice = Choice { parts: 1, team, ..choice };
        }
        let gathered = known(&received, &kept, sources)?;
        self.pass(&choice, room, Pass { known: ROUNDS, gathered, partials: None })
    }

    fn pass(
        &mut self,
        choice: &Choice<T, Out>,
        room: &mut Room<'_>,
        mut pass: Pass<'_>,
    ) -> Result<(), Error> {
        let (device, form, [rows, len]) = (self.device, &self.kernels.form, self.shape);
        let &Choice { threads, team, parts, .. } = choice;
        let strips = if form.column_sums > 0 { plan::strips::<T>(form, self.shape) } else { 0 };
        let most = match (strips, choice.is_held && parts > 1) {
            (0, true) => MOST_SHARING / parts,
            (0, false) => MAX_THREADS / (team * parts),
            _ => rows,
        };
        let (inner, strides) = self.walk.unwrap_or((1, [0; 3]));
        for (_, piece) in layout::pieces(1, rows, most) {
            let teams = if strips > 0 { strips } else { piece.len() };
            let (blocks, divisor) = match self.walk {
                Some(_) => ((teams * parts).div_ceil(threads), teams),
                None => (teams.div_ceil(threads / team) * parts, parts),
            };
            let plan = ProgramPlan {
                settings: self.settings,
                rows: [piece.start as u32, piece.end as u32],
                len,
                levels: choice.group().levels,
                units: team.ilog2() - choice.group().levels,
                team: [team.ilog2(), team as u32 - 1],
                parts: Divisor::new(divisor),
                part_len: choice.part_len as u32,
                has_heads: choice.has_heads,
                is_all_edge: choice.is_all_edge,
                aligned: choice.aligned,
                known: pass.known as u32,
                sources: pass.gathered[0].shape()[0] as u32,
                stops: pass.partials.is_some(),
                relay: [parts, choice.relay_slots(self.walk.is_some()) * teams]
                    .map(|count| count as u32),
                strips: strips as u32,
                inner: Divisor::new(inner),
                strides,
            };
            let tensors = ProgramTensors {
                inputs: self.inputs.clone(),
                outputs: self.outputs.each_mut().map(TensorMut::reborrow),
                affine: self.affine.clone(),
                given: self.given.clone(),
                labels: self.labels.clone(),
                results: self.results.each_mut().map(TensorMut::reborrow),
                gathered: pass.gathered.clone(),
                partials: pass.partials.as_mut().map_or(empty(device), TensorMut::reborrow),
                counters: room.counters.reborrow(),
                scratch: room.scratch.reborrow().reinterpret(),
            };
            // SAFETY: the plan and the grid cover these rows, `needs` sized the workspace, each round that is
            // known has its partials, and no more blocks wait for one another than the device runs at once.
            unsafe { (choice.kernel)(device, blocks, tensors, plan) }?;
        }
        Ok(())
    }
}

/// The partials of each round so far, with a row for each of their `sources`.
fn known<'a>(
    received: &'a [Option<Buffer<u8>>; ROUNDS],
    kept: &'a [TensorMut<'_, u32>; ROUNDS],
    sources: usize,
) -> Result<[Tensor<'a, u32>; ROUNDS], Error> {
    let [a, b, c] = std::array::from_fn(|round| {
        let all = received[round]
            .as_ref()
            .map_or(kept[round].read_only(), |bytes| Tensor::from(bytes).reinterpret());
        let each = all.span() / sources;
        all.reshape(&[sources, each])
    });
    Ok([a?, b?, c?])
}
