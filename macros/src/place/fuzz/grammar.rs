//! Draws a kernel from a seed.

use super::syntax::*;

/// SplitMix64, so that a seed means the same kernel whatever the versions of other crates.
pub struct Random(pub u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) % end as u64) as usize
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

pub fn program(random: &mut Random) -> Program {
    let (mut functions, helpers) = (Vec::new(), random.below(3));
    for number in 0..=helpers {
        let is_kernel = number == helpers;
        let kinds = [Gives::Unit, Gives::Option, Gives::Number];
        let gives = if is_kernel { Gives::Unit } else { random.pick(&kinds) };
        let mut writer = Writer {
            random,
            helpers: number,
            gives,
            slots: 0,
            place: Place { targets: vec![None], ..Place::default() },
        };
        writer.declare(true, false);
        writer.declare(is_kernel, false);
        let body = writer.statements(if is_kernel { 4..9 } else { 1..4 });
        let is_uniform = writer.random.percent(70);
        let result = writer.value(is_uniform);
        functions.push(Function { gives, body, result, slots: writer.slots });
    }
    Program { functions }
}

#[derive(Clone, Copy)]
struct Declared {
    variable: Variable,
    /// Only a guess, which steers the draws. The reference decides what is a valid kernel.
    is_uniform: bool,
    is_mutable: bool,
    is_counter: bool,
}

/// What the accesses of a stretch keep to. Without it, few with a thread-dependent branch would compile.
#[derive(Clone, Default)]
enum Habit {
    #[default]
    Any,
    Reads,
    Index(Value),
}

/// What holds where the next statement goes.
#[derive(Clone, Default)]
struct Place {
    variables: Vec<Declared>,
    /// `None` for the function.
    targets: Vec<Option<Repeat>>,
    overlaid: [bool; 2],
    habit: Habit,
    /// Only some threads get here.
    is_apart: bool,
    /// Only one does.
    is_alone: bool,
    depth: usize,
}

struct Writer<'a> {
    random: &'a mut Random,
    helpers: usize,
    gives: Gives,
    slots: usize,
    place: Place,
}

fn binary(left: Value, operator: char, right: Value) -> Value {
    Value::Binary(left.into(), operator, right.into())
}

fn modulo(value: Value, end: usize) -> Value {
    binary(value, '%', Value::Constant(end))
}

impl Writer<'_> {
    fn declare(&mut self, is_uniform: bool, is_mutable: bool) -> Variable {
        let variable = Variable { slot: self.slots, name: self.slots };
        self.slots += 1;
        self.place.variables.push(Declared { variable, is_uniform, is_mutable, is_counter: false });
        variable
    }

    /// Mostly the latest that fits.
    fn variable(&mut self, fits: impl Fn(&Declared) -> bool) -> Option<Declared> {
        let fitting: Vec<_> = self.place.variables.iter().copied().filter(fits).collect();
        let latest = *fitting.last()?;
        Some(if self.random.percent(60) { latest } else { self.random.pick(&fitting) })
    }

    fn buffer(&mut self) -> Buffer {
        let number = usize::from(self.random.percent(25));
        Buffer { number, is_overlay: self.place.overlaid[number] }
    }

    fn spelling(&mut self) -> Spelling {
        match self.random.below(20) {
            0..11 => Spelling::Plain,
            11..15 => Spelling::Other,
            15..19 => Spelling::NearMacro,
            _ => Spelling::FarMacro,
        }
    }

    /// A number below `THREADS` that reads no shared memory.
    fn value(&mut self, is_uniform: bool) -> Value {
        let variable = self.variable(|each| each.is_uniform == is_uniform);
        match (self.random.below(10), variable, is_uniform) {
            (0..5, Some(declared), _) => Value::Variable(declared.variable),
            (5, ..) => Value::Input(self.value(is_uniform).into()),
            (6, ..) => modulo(binary(self.value(is_uniform), '+', self.value(true)), THREADS),
            (_, _, true) => Value::Constant(self.random.below(4)),
            (7, _, false) => Value::Acc,
            (_, _, false) => Value::Thread,
        }
    }

    /// An index that gives each thread another element.
    fn own_index(&mut self) -> Value {
        let (t, constant) = (Value::Thread, Value::Constant);
        let small = match self.variable(|each| each.is_counter) {
            Some(counter) if self.random.percent(70) => Value::Variable(counter.variable),
            _ => constant(self.random.below(3)),
        };
        match self.random.below(14) {
            0..5 => t,
            5 | 6 => binary(constant(THREADS - 1), '-', t),
            7 => binary(t, '^', constant(self.random.pick(&[1, 32]))),
            8 => binary(t, '+', binary(constant(THREADS), '*', small)),
            9 => binary(binary(constant(2), '*', t), '+', small),
            10 | 11 => binary(t, '+', self.value(true)),
            12 => modulo(binary(t, '+', self.value(true)), THREADS),
            _ => self
                .variable(|each| !each.is_uniform)
                .map_or(t, |any| Value::Variable(any.variable)),
        }
    }

    fn index(&mut self, writes: bool) -> Value {
        match (&self.place.habit, self.random.below(10)) {
            (Habit::Index(index), 0..9) => index.clone(),
            (_, 0..6) if self.place.is_alone => self.value(true),
            (_, 0..2) if !writes => self.value(true),
            (_, 2) if !writes => self.value(false),
            (_, 3) if !writes => binary(Value::Thread, '/', Value::Constant(2)),
            _ => self.own_index(),
        }
    }

    /// A condition, and whether it is uniform. One that `may_read` may touch shared memory.
    fn condition(&mut self, may_read: bool) -> (Condition, bool) {
        let (t, small) = (Value::Thread, Value::Constant(self.random.below(3)));
        match self.random.below(16) {
            0..3 => (Condition::Equal(modulo(self.value(true), 2), Value::Constant(0)), true),
            3..6 => (Condition::Less(small, self.value(true)), true),
            6 | 7 => (Condition::Equal(t, self.value(true)), false),
            8 => (Condition::Less(t, self.value(true)), false),
            9 => (Condition::Less(t, Value::Constant(self.random.pick(&[8, 32, 40]))), false),
            10 | 11 if may_read => {
                let is_uniform = self.random.percent(60);
                let element = Value::Element(self.buffer(), self.value(is_uniform).into());
                (Condition::Less(element, Value::Constant(THREADS / 2)), is_uniform)
            }
            12 => {
                let ((left, first), (right, second)) =
                    (self.condition(may_read), self.condition(may_read));
                let join = self.random.pick(&[Condition::And, Condition::Or]);
                (join(left.into(), right.into()), first && second)
            }
            // The pass takes it to differ between threads, but barriers may lie under it.
            13 | 14 => (Condition::Less(small, Value::Hidden(self.value(true).into())), true),
            _ => (Condition::Equal(modulo(self.value(false), 3), small), false),
        }
    }

    fn take_up_a_habit(&mut self, chance: usize) {
        if matches!(self.place.habit, Habit::Any) && self.random.percent(chance) {
            self.place.habit =
                if self.random.percent(35) { Habit::Reads } else { Habit::Index(self.own_index()) };
        }
    }

    fn statements(&mut self, count: std::ops::Range<usize>) -> Vec<Statement> {
        let count = count.start + self.random.below(count.len());
        (0..count).map(|_| self.statement()).collect()
    }

    /// The statements of a block, after `enter` has said what holds there.
    fn nested(
        &mut self,
        count: std::ops::Range<usize>,
        enter: impl FnOnce(&mut Self),
    ) -> Vec<Statement> {
        let outer = self.place.clone();
        self.place.depth += 1;
        enter(self);
        let statements = self.statements(count);
        self.place = outer;
        statements
    }

    fn statement(&mut self) -> Statement {
        loop {
            let may_nest = self.place.depth < 3 && self.random.percent(100 - 30 * self.place.depth);
            let is_together = !self.place.is_apart || self.random.percent(5);
            let drawn = match self.random.below(100) {
                0..38 => Some(self.access()),
                38..43 if is_together => self.collective(),
                43..53 if is_together => Some(self.reduce()),
                53..60 => self.variables(),
                60..70 if may_nest => Some(self.branch()),
                70..83 if may_nest => Some(self.repeat()),
                83..90 => self.exit(),
                90..92 if may_nest && is_together => self.overlay(),
                92..100 => self.call(),
                _ => None,
            };
            if let Some(statement) = drawn {
                return statement;
            }
        }
    }

    fn access(&mut self) -> Statement {
        let (buffer, only_reads) = (self.buffer(), matches!(self.place.habit, Habit::Reads));
        match self.random.below(if only_reads { 5 } else { 11 }) {
            0..4 => Statement::Read(buffer, self.index(false)),
            4 => Statement::Fold(buffer, self.index(false)),
            5..9 => Statement::Write(buffer, self.index(true)),
            9 => Statement::Update(buffer, self.index(true)),
            _ => Statement::Copy {
                to: (buffer, self.index(true)),
                from: (self.buffer(), self.index(false)),
            },
        }
    }

    fn collective(&mut self) -> Option<Statement> {
        let buffer = Some(self.buffer()).filter(|buffer| !buffer.is_overlay)?;
        Some(match self.random.below(40) {
            0..14 => Statement::Barrier,
            14..18 => Statement::Fill(buffer, self.value(true)),
            18..27 => Statement::Store(buffer),
            27..33 => Statement::Load(buffer),
            33..39 => Statement::Lend(buffer, self.index(false)),
            _ => Statement::Keep(buffer),
        })
    }

    fn reduce(&mut self) -> Statement {
        let is_uniform = self.random.percent(50);
        let reduction = match self.random.below(12) {
            0..5 => Reduction::Block,
            5 => Reduction::Tile,
            6 => Reduction::Stages,
            7 => Reduction::Warp,
            8 => Reduction::From(self.value(is_uniform)),
            9 => Reduction::Lazy(self.buffer(), self.index(false)),
            _ => {
                return Statement::ReduceIf(
                    self.condition(false).0,
                    self.buffer(),
                    self.index(true),
                );
            }
        };
        Statement::Reduce(self.declare(true, false), reduction)
    }

    fn variables(&mut self) -> Option<Statement> {
        let (is_uniform, spelling) = (self.random.percent(65), self.spelling());
        let value = self.value(is_uniform);
        Some(match self.random.below(10) {
            0..4 => {
                Statement::Assign(self.variable(|each| each.is_mutable)?.variable, value, spelling)
            }
            4 => Statement::Mention(self.variable(|_| true)?.variable),
            5 | 6 => {
                // It hides another, and passes for that one.
                let hidden = self.variable(|each| !each.is_mutable && !each.is_counter)?;
                self.place.variables.retain(|each| each.variable.name != hidden.variable.name);
                let variable = Variable {
                    name: hidden.variable.name,
                    ..self.declare(hidden.is_uniform, false)
                };
                self.place.variables.last_mut()?.variable = variable;
                // The habit's index may name the hidden one.
                self.place.habit = Habit::Any;
                Statement::Let { variable, is_mutable: false, value, spelling }
            }
            _ => {
                let variable = self.declare(true, true);
                Statement::Let { variable, is_mutable: true, value, spelling: Spelling::Plain }
            }
        })
    }

    fn branch(&mut self) -> Statement {
        let (condition, is_uniform) = self.condition(true);
        let outer = self.place.clone();
        self.take_up_a_habit(if is_uniform { 40 } else { 85 });
        self.place.is_apart |= !is_uniform;
        let is_alone = matches!(condition, Condition::Equal(Value::Thread, _));
        let then = self.nested(1..3, |writer| writer.place.is_alone |= is_alone);
        let otherwise = self.nested(0..2, |_| ());
        self.place = outer;
        Statement::If(condition, then, otherwise, self.spelling())
    }

    fn repeat(&mut self) -> Statement {
        use Repeat::*;
        let kinds = [
            For,
            For,
            While,
            Loop,
            BlockStride,
            Block,
            StaticFor,
            StaticFor,
            ForEach,
            AfterBarriers,
        ];
        let (kind, target) = (self.random.pick(&kinds), self.place.targets.len());
        let is_uniform = kind != BlockStride && (self.random.percent(80) || kind.is_closure());
        let count = match kind {
            Block => Value::Constant(1),
            BlockStride => Value::Constant(self.random.pick(&[40, 64, 150])),
            _ if kind == StaticFor || (is_uniform && self.random.percent(60)) => {
                Value::Constant(2 + self.random.below(2))
            }
            _ => modulo(self.value(is_uniform), 4),
        };
        let counter = Variable { slot: self.slots, name: self.slots };
        self.slots += 1;
        let body = self.nested(1..4, |writer| {
            writer.place.targets.push(Some(kind));
            writer.place.is_apart |= !is_uniform;
            if kind == BlockStride {
                writer.place.habit = Habit::Index(Value::Variable(counter));
                return;
            }
            let declared = Declared {
                variable: counter,
                is_uniform: true,
                is_mutable: false,
                is_counter: true,
            };
            writer.place.variables.push(declared);
            let looks_uniform = is_uniform && !matches!(kind, ForEach | AfterBarriers);
            writer.take_up_a_habit(if looks_uniform { 40 } else { 90 });
        });
        Statement::Repeat { kind, target, counter, count, body }
    }

    fn exit(&mut self) -> Option<Statement> {
        let targets = self.place.targets.clone();
        let callee = targets.iter().rposition(|target| target.is_none_or(Repeat::is_closure))?;
        let target = callee + self.random.below(targets.len() - callee);
        let target = if self.random.percent(50) { targets.len() - 1 } else { target };
        let gives = if target == 0 { self.gives } else { Gives::Unit };
        let spelling = self.spelling();
        let (condition, is_uniform) =
            self.condition(matches!(spelling, Spelling::Plain | Spelling::Other));
        self.take_up_a_habit(if is_uniform { 20 } else { 85 });
        self.place.is_apart |= !is_uniform;
        let exit = match targets[target] {
            None if gives == Gives::Option && self.random.percent(60) => {
                return Some(Statement::Try(self.value(is_uniform), 1 + self.random.below(3)));
            }
            _ if target == callee => Exit::Return(target, gives, self.value(true)),
            Some(kind) if kind == Repeat::Block || self.random.percent(55) => Exit::Break(target),
            _ => Exit::Continue(target),
        };
        Some(Statement::ExitIf(condition, exit, spelling))
    }

    fn overlay(&mut self) -> Option<Statement> {
        let number = Some(self.buffer()).filter(|buffer| !buffer.is_overlay)?.number;
        let body = self.nested(1..4, |writer| writer.place.overlaid[number] = true);
        Some(Statement::Overlay(number, body))
    }

    fn call(&mut self) -> Option<Statement> {
        if self.helpers == 0 || self.place.overlaid.contains(&true) {
            return None;
        }
        let is_uniform = self.random.percent(30);
        Some(Statement::Call {
            helper: self.random.below(self.helpers),
            swaps: self.random.percent(25),
            arguments: [self.value(true), self.value(is_uniform)],
            spelling: self.spelling(),
            result: self.declare(true, false),
        })
    }
}
