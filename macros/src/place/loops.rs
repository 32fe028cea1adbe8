//! Loops and closures: code that runs any number of times.

use super::access::{Guard, never_clash};
use super::calls::callee;
use super::form::{Form, Symbol};
use super::walk::{Event, Loop, Walker};
use syn::{Error, Expr};

const RUNS_LATER: &str = "a closure that touches shared memory must run where it is written, so that its barrier can be \
    placed\nmake it a function of this module, or use a `for` loop";

/// Iterator adaptors that keep a closure for later.
const LAZY: &[&str] = &[
    "chain",
    "copied",
    "enumerate",
    "filter",
    "filter_map",
    "flat_map",
    "fuse",
    "inspect",
    "map",
    "map_while",
    "peekable",
    "rev",
    "scan",
    "skip",
    "skip_while",
    "step_by",
    "take",
    "take_while",
    "zip",
];

pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        other => other,
    }
}

/// The closures that `expr` keeps without running them.
fn kept_closures(expr: &Expr) -> Vec<&Expr> {
    fn is_iterator(expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Range(_) => true,
            Expr::Call(call) => callee(call).is_some_and(|name| name.ident == "block_stride"),
            Expr::MethodCall(call) => {
                call.method.to_string().contains("iter") || is_iterator(&call.receiver)
            }
            _ => false,
        }
    }
    match bare(expr) {
        Expr::Closure(_) => vec![expr],
        Expr::Reference(inner) => kept_closures(&inner.expr),
        Expr::MethodCall(call)
            if LAZY.contains(&&*call.method.to_string()) && is_iterator(expr) =>
        {
            call.args.iter().chain([&*call.receiver]).flat_map(kept_closures).collect()
        }
        _ => Vec::new(),
    }
}

impl Walker<'_, '_> {
    /// Walks a value that outlives its expression.
    pub fn kept(&mut self, expr: &mut Expr) -> Form {
        for closure in kept_closures(expr) {
            // A trial walk of a copy, which leaves no events behind.
            let (mark, errors, waiting) =
                (self.events.len(), self.errors.len(), self.in_closures.len());
            self.expr(&mut closure.clone());
            self.errors.truncate(errors);
            self.errors.extend(
                self.accesses(mark).first().map(|access| Error::new(access.span, RUNS_LATER)),
            );
            self.events.truncate(mark);
            self.in_closures.truncate(waiting);
        }
        self.expr(expr)
    }

    /// `static_for` and `static_ford` run their closure at once, in all threads alike.
    pub fn static_loop(&mut self, expr: &mut Expr) -> Form {
        let Expr::Call(call) = expr else { unreachable!("the caller matched a call") };
        let end = callee(call).and_then(|name| match &name.arguments {
            syn::PathArguments::AngleBracketed(bounds) if name.ident == "static_for" => {
                quote::ToTokens::to_token_stream(bounds.args.get(1)?).to_string().parse().ok()
            }
            _ => None,
        });
        let counter = self.counter(end);
        for argument in &mut call.args {
            if matches!(argument, Expr::Closure(_)) {
                self.repeat(argument, Some(counter.clone()));
            } else {
                self.expr(argument);
            }
        }
        Form::Uniform
    }

    fn counter(&mut self, end: Option<i64>) -> Form {
        end.map_or(Form::Uniform, |end| Symbol::Counter { id: self.unknown(), end }.into())
    }

    /// What a `for` loop gives its pattern, and whether all threads go round alike.
    fn iterated(&mut self, iterator: &mut Expr) -> (Form, Form) {
        let form = self.kept(iterator);
        let item = match bare(iterator) {
            Expr::Call(call) if callee(call).is_some_and(|name| name.ident == "block_stride") => {
                let [thread, stride] =
                    [Symbol::Thread(0), Symbol::Stride(self.unknown())].map(Form::from);
                thread
                    .sum()
                    .zip(stride.sum())
                    .and_then(|(thread, stride)| thread.plus(1, stride))
                    .map_or(Form::Varying, Form::Sum)
            }
            _ if !form.is_uniform() => Form::Varying,
            Expr::Range(syn::ExprRange {
                start: Some(start),
                limits: syn::RangeLimits::HalfOpen(_),
                end: Some(end),
                ..
            }) => {
                let literal = |bound: &Expr| {
                    quote::ToTokens::to_token_stream(bound).to_string().parse::<i64>().ok()
                };
                self.counter(literal(start).and(literal(end)))
            }
            _ => Form::Uniform,
        };
        (item, form)
    }

    /// Walks a loop, a closure or a labelled block. A closure may run any number of times in any
    /// thread, unless it is the body of a static loop with this `index`.
    pub fn repeat(&mut self, expr: &mut Expr, index: Option<Form>) -> Form {
        let (id, start) = (self.place(), self.events.len());
        let (item, mut pace) = match expr {
            Expr::ForLoop(each) => self.iterated(&mut each.expr),
            Expr::Closure(_) => {
                index.map_or((Form::Varying, Form::Varying), |index| (index, Form::Uniform))
            }
            _ => (Form::Uniform, Form::Uniform),
        };
        if self.findings.ragged_loops.contains(&id) {
            pace = Form::Varying;
        }
        let label = match expr {
            Expr::ForLoop(syn::ExprForLoop { label, .. })
            | Expr::While(syn::ExprWhile { label, .. })
            | Expr::Loop(syn::ExprLoop { label, .. })
            | Expr::Block(syn::ExprBlock { label, .. }) => {
                label.as_ref().map(|label| label.name.clone())
            }
            _ => None,
        };
        let target = Loop {
            id,
            label,
            is_closure: matches!(expr, Expr::Closure(_)),
            is_block: matches!(expr, Expr::Block(_)),
        };

        self.version += u64::from(self.divergent.is_none() && pace.is_uniform());
        self.under(&pace, Guard::default(), |walker| {
            walker.loops.push(target);
            walker.scoped(|walker| walker.iteration(expr, &item));
            walker.loops.pop();
        });

        // A jump that ends here is of no concern further out.
        let mut inner = self.events.split_off(start);
        inner.retain(
            |event| !matches!(event, Event::Jump(Some(place)) if *place >= self.loops.len()),
        );
        let only_accesses = inner.iter().all(|event| matches!(event, Event::Access(_)));
        self.events.append(&mut inner);

        if !pace.is_uniform() {
            if matches!(expr, Expr::Closure(_)) {
                self.in_closures.extend(self.accesses(start));
            }
            self.close_divergent(expr, start);
        } else if self.divergent.is_none() && only_accesses && never_clash(&self.accesses(start)) {
            // One barrier before the loop serves, where one inside would have to be skipped at run time.
            self.hoist(expr, start);
        }
        Form::Varying
    }

    fn iteration(&mut self, expr: &mut Expr, item: &Form) {
        match expr {
            Expr::ForLoop(each) => {
                self.bind(&each.pat, item);
                self.block(&mut each.body);
            }
            Expr::While(each) => {
                let (test, guard) = self.condition(&mut each.cond);
                if !test.is_uniform() {
                    self.part_ways(Some(self.loops.len() - 1));
                }
                self.under(&test, guard, |walker| walker.block(&mut each.body));
            }
            Expr::Loop(syn::ExprLoop { body, .. })
            | Expr::Block(syn::ExprBlock { block: body, .. }) => drop(self.block(body)),
            Expr::Closure(closure) => {
                closure.inputs.iter().for_each(|input| self.bind(input, item));
                self.expr(&mut closure.body);
            }
            _ => unreachable!("`control` passes only these"),
        }
    }
}
