//! Writes a kernel as Rust. The names that it does not define are in `runner.rs`.

use super::syntax::*;
use std::fmt::{self, Display, Formatter};

/// The macros that the pass can read. The runner has the same ones, with `far` for `near`.
const NEAR_MACROS: &[&str] = &[
    "near_return { ($c:expr $(, $v:expr)?) => { if $c { return $($v)?; } } }",
    "near_break { ($c:expr, $l:lifetime) => { if $c { break $l; } } }",
    "near_continue { ($c:expr, $l:lifetime) => { let t = $c; if t { continue $l; } } }",
    "near_let { ($v:ident = $e:expr) => { let $v = $e; } }",
    "near_assign { ($v:ident = $e:expr) => { $v = $e } }",
    "near_call { ($f:ident($($a:expr),*)) => { $f($($a),*) } }",
];

const PARAMETERS: &str = "a: &mut Words, b: &mut Words, block: &mut Scratch<Block>, warps: &mut Scratch<Warps>, \
    x: View<u32>, v0: usize, v1: usize, acc: &mut u32";

/// The items of its module.
pub fn items(program: &Program) -> String {
    let mut text = String::new();
    for (number, function) in program.functions.iter().enumerate() {
        let head = if number + 1 == program.functions.len() {
            format!("#[kernel(threads = {THREADS})]\npub fn kernel")
        } else {
            format!("fn helper{number}")
        };
        let (gives, result) = match function.gives {
            Gives::Unit => ("", String::new()),
            Gives::Option => ("-> Option<()>", "Some(())".into()),
            Gives::Number => ("-> usize", function.result.to_string()),
        };
        let body = Source(program).block(&function.body);
        // A kernel's parameters count as uniform, and what is borrowed mutably does not.
        text += &format!(
            "{head}({PARAMETERS}) {gives} {{\nlet (t, acc) = (thread_id(), &mut *acc);\n{body}{result}}}\n"
        );
    }
    let is_used = |rules: &&&str| rules.split(' ').next().is_some_and(|name| text.contains(name));
    let macros: String =
        NEAR_MACROS.iter().filter(is_used).map(|rules| format!("macro_rules! {rules}\n")).collect();
    macros + &text
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.name)
    }
}

impl Display for Buffer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str([["a", "b"], ["over_a", "over_b"]][usize::from(self.is_overlay)][self.number])
    }
}

impl Buffer {
    fn cast(self) -> &'static str {
        if self.is_overlay { " as u16" } else { "" }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Value::Constant(number) => write!(f, "{number}"),
            Value::Thread => write!(f, "t"),
            Value::Variable(variable) => write!(f, "{variable}"),
            Value::Acc => write!(f, "(*acc as usize % {THREADS})"),
            Value::Input(index) => write!(f, "(x.at([{index}]) as usize)"),
            Value::Element(buffer, index) => write!(f, "({buffer}[{index}] as usize % {THREADS})"),
            Value::Hidden(value) => write!(f, "hide({value})"),
            Value::Binary(left, operator, right) => write!(f, "({left} {operator} {right})"),
        }
    }
}

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let part = |inner: &Condition| match inner {
            Condition::And(..) | Condition::Or(..) => format!("({inner})"),
            _ => inner.to_string(),
        };
        match self {
            Condition::Less(left, right) => write!(f, "{left} < {right}"),
            Condition::Equal(left, right) => write!(f, "{left} == {right}"),
            Condition::And(left, right) => write!(f, "{} && {}", part(left), part(right)),
            Condition::Or(left, right) => write!(f, "{} || {}", part(left), part(right)),
        }
    }
}

impl Spelling {
    fn of_macro(self) -> Option<&'static str> {
        match self {
            Spelling::NearMacro => Some("near"),
            Spelling::FarMacro => Some("far"),
            _ => None,
        }
    }
}

struct Source<'a>(&'a Program);

impl Source<'_> {
    fn block(&self, statements: &[Statement]) -> String {
        statements.iter().map(|statement| self.statement(statement) + "\n").collect()
    }

    fn statement(&self, statement: &Statement) -> String {
        use Statement::*;
        match statement {
            Read(s, i) => format!("*acc = mix(*acc, {s}[{i}] as u32);"),
            Write(s, i) => format!("{s}[{i}] = *acc{};", s.cast()),
            Update(s, i) => format!("{s}[{i}] ^= *acc{};", s.cast()),
            Copy { to: (s, i), from: (r, j) } => format!("{s}[{i}] = {r}[{j}] as u32{};", s.cast()),
            Fill(s, value) => format!("{s}.fill({value} as u32);"),
            Store(s) => format!("{s}.store(&Own::splat(*acc));"),
            Load(s) => format!("*acc = mix(*acc, {s}.load::<Threads>().value());"),
            Fold(s, i) => {
                format!("*acc = (0..2).map(|k| {s}[({i} + k) % {WORDS}] as u32).fold(*acc, mix);")
            }
            Lend(s, i) => format!("*acc = mix(*acc, lend({s}, || {s}[{i}]));"),
            Keep(s) => format!(
                "{{ let read = hide(|| {s}[t ^ 1]); barrier(); *acc = mix(*acc, read()); }}"
            ),
            Barrier => "barrier();".into(),
            Let { variable, is_mutable, value, spelling } => {
                match (spelling.of_macro(), spelling) {
                    (Some(whose), _) => format!("{whose}_let!({variable} = {value});"),
                    (_, Spelling::Other) => {
                        format!(
                            "#[cfg(all())] let {variable}: usize = {value}; #[cfg(any())] let {variable} = 0;"
                        )
                    }
                    _ => format!(
                        "let {}{variable}: usize = {value};",
                        if *is_mutable { "mut " } else { "" }
                    ),
                }
            }
            Assign(variable, value, spelling) => match (spelling.of_macro(), spelling) {
                (Some(whose), _) => format!("{whose}_assign!({variable} = {value});"),
                (_, Spelling::Other) => {
                    format!("{{ let new = {value}; let ref mut to = {variable}; *to = new; }}")
                }
                _ => format!("{variable} = {value};"),
            },
            Mention(variable) => format!("far_mention!({variable});"),
            Reduce(variable, kind) => format!("let {variable} = {} as usize;", reduction(kind)),
            ReduceIf(condition, s, i) => format!(
                "all_reduce_if({condition}, Some(*acc), NoInit, Noted, block, |sum| {s}[{i}] = sum{});",
                s.cast()
            ),
            If(condition, then, otherwise, spelling) => {
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                match spelling {
                    Spelling::Other => format!(
                        "match {condition} {{ true => {{\n{then}}} false => {{\n{otherwise}}} }}"
                    ),
                    Spelling::FarMacro => format!(
                        "match () {{ () if {condition} => {{\n{then}}} () => {{\n{otherwise}}} }}"
                    ),
                    _ => format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}"),
                }
            }
            Repeat { kind, target, counter, count, body } => {
                repeat(*kind, &format!("'l{target}"), *counter, count, &self.block(body))
            }
            ExitIf(condition, exit, spelling) => exit_if(condition, exit, *spelling),
            Try(value, limit) => format!("({value} as usize).checked_sub({limit})?;"),
            Overlay(number, body) => {
                let (s, body) = (["a", "b"][*number], self.block(body));
                format!("{{ let mut over_{s} = {s}.overlay::<u16, Halves>();\n{body}}}")
            }
            Call { helper, swaps, arguments: [first, second], result, spelling } => {
                let buffers = if *swaps { "b, a" } else { "a, b" };
                let arguments = format!("({buffers}, block, warps, x, {first}, {second}, acc)");
                let call = match (spelling.of_macro(), spelling) {
                    (Some(whose), _) => format!("{whose}_call!(helper{helper}{arguments})"),
                    (_, Spelling::Other) => format!("hide(helper{helper}){arguments}"),
                    _ => format!("helper{helper}{arguments}"),
                };
                match self.0.functions[*helper].gives {
                    Gives::Number => format!("let {result} = {call};"),
                    _ => format!("{call}; let {result} = 0usize;"),
                }
            }
        }
    }
}

fn reduction(kind: &Reduction) -> String {
    match kind {
        Reduction::Block => "all_reduce(*acc, Noted, block)".into(),
        Reduction::Tile => "block_reduce(&Own::splat(*acc), Noted, block).value()".into(),
        Reduction::Stages => {
            "BlockReduce2d::<Block>::run(&Own::splat(*acc), NoInit, Noted).finish(Noted, block).value()".into()
        }
        Reduction::Warp => "all_reduce(*acc, Unnoted, warps)".into(),
        Reduction::From(init) => format!("all_reduce_from(Some(*acc), {init} as u32, Noted, block)"),
        Reduction::Lazy(s, i) => format!("all_reduce_from(Some(0).into_iter().map(|_| {s}[{i}] as u32), NoInit, Noted, block)"),
    }
}

fn repeat(kind: Repeat, label: &str, k: Variable, count: &Value, body: &str) -> String {
    let start = format!("let (mut next, end): (usize, usize) = (0, {count});");
    let step = format!("let {k} = next; next += 1;");
    match kind {
        Repeat::For => format!("{label}: for {k} in 0..{count} {{ let _: usize = {k};\n{body}}}"),
        Repeat::While => format!("{{ {start} {label}: while next < end {{ {step}\n{body}}} }}"),
        Repeat::Loop => {
            format!("{{ {start} {label}: loop {{ if next == end {{ break; }} {step}\n{body}}} }}")
        }
        Repeat::BlockStride => format!("{label}: for {k} in block_stride({count}) {{\n{body}}}"),
        Repeat::Block => format!("{label}: {{ let {k} = 0usize;\n{body}}}"),
        Repeat::StaticFor => format!("static_for::<0, {count}, 1>(|{k}| {{\n{body}}});"),
        Repeat::ForEach => format!("(0..{count}).for_each(|{k}: usize| {{\n{body}}});"),
        Repeat::AfterBarriers => format!("after_barriers({count}, &mut |{k}| {{\n{body}}});"),
    }
}

fn exit_if(condition: &Condition, exit: &Exit, spelling: Spelling) -> String {
    let (word, operand) = match exit {
        Exit::Break(target) => ("break", format!("'l{target}")),
        Exit::Continue(target) => ("continue", format!("'l{target}")),
        Exit::Return(_, Gives::Unit, _) => ("return", String::new()),
        Exit::Return(_, Gives::Option, _) => ("return", "None".into()),
        Exit::Return(_, Gives::Number, value) => ("return", value.to_string()),
    };
    match (spelling.of_macro(), spelling) {
        (Some(whose), _) if operand.is_empty() => format!("{whose}_{word}!({condition});"),
        (Some(whose), _) => format!("{whose}_{word}!({condition}, {operand});"),
        (_, Spelling::Other) => format!("let false = ({condition}) else {{ {word} {operand} }};"),
        _ => format!("if {condition} {{ {word} {operand}; }}"),
    }
}
