//! Loops and closures: code that runs any number of times.

use super::access::{Guard, Withdraw, never_clash};
use super::calls::callee;
use super::form::{Form, Symbol};
use super::scope::RUNS_LATER;
use super::walk::{Event, Loop, Walker};
use syn::visit_mut::VisitMut;
use syn::{Expr, parse_quote};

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
        Expr::Call(call) if callee(call).is_some_and(|name| name.ident == "Some") => {
            call.args.iter().flat_map(kept_closures).collect()
        }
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
            let (mark, mut first) = (self.events.len(), None);
            self.trial(|walker| {
                walker.expr(&mut closure.clone());
                first = walker.accesses(mark).first().map(|access| access.span);
                None::<()>
            });
            // The borrow checker refuses every closure that outlives its scope. This only says it better.
            first.into_iter().for_each(|span| self.refuse(span, RUNS_LATER));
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
        // A loop over a closure's results is that closure's scope.
        let (mark, form) = (self.events.len(), self.handing_on(|walker| walker.kept(iterator)));
        if form.is_uniform() {
            self.close_call(iterator, mark);
        }
        let item = match bare(iterator) {
            Expr::Call(call)
                if callee(call).is_some_and(|name| {
                    name.ident == "block_stride"
                        && !self.context.names.free.contains("block_stride")
                }) =>
            {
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
        let (is_closure, is_static) = (matches!(expr, Expr::Closure(_)), index.is_some());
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
            is_closure,
            may_run_later: is_closure && !is_static,
            moves: matches!(expr, Expr::Closure(closure) if closure.capture.is_some()),
            is_block: matches!(expr, Expr::Block(_)),
        };

        self.version += u64::from(self.divergent.is_none() && pace.is_uniform());
        self.under(&pace, Guard::default(), |walker| {
            walker.loops.push(target);
            let has_result = matches!(expr, Expr::Block(_)) || (is_closure && !is_static);
            let mut walk =
                |walker: &mut Self| walker.scoped(|walker| walker.iteration(expr, &item));
            if has_result {
                walk(walker)
            } else {
                walker.apart(walk)
            }
            walker.loops.pop();
        });

        // A jump that ends here is of no concern further out.
        let mut inner = self.events.split_off(start);
        inner.retain(
            |event| !matches!(event, Event::Jump(Some(place)) if *place >= self.loops.len()),
        );
        let only_accesses = inner.iter().all(|event| matches!(event, Event::Access(_)));
        self.events.append(&mut inner);

        let is_outermost = self.divergent.is_none();
        let moves_out = if pace.is_uniform() {
            // One barrier before the loop serves, where one inside would have to be skipped at run time.
            is_outermost && only_accesses && never_clash(&self.accesses(start))
        } else {
            is_outermost && self.check_divergent(start)
        };
        if is_closure && (moves_out || !is_static) {
            self.defer(expr, id, start, is_static);
        }
        let accesses = self.accesses(start);
        if moves_out && !is_closure {
            self.hoist(expr, start);
        } else if moves_out && !accesses.is_empty() {
            // Its scope is the call that it is written in.
            Withdraw.visit_expr_mut(expr);
            let announcement = self.announce(&accesses);
            *expr = parse_quote!({ #announcement #expr });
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
