//! What calls and macros do to forms and to buffers.

use super::access::{Access, Guard, remind};
use super::form::{Form, Symbol};
use super::walk::{Binding, Event, Walker};
use proc_macro2::{Span, TokenStream, TokenTree};
use syn::{Expr, Ident, parse_quote};

/// Functions whose result depends on their arguments and the block alone.
const PURE_FUNCTIONS: &[&str] = &[
    "Some",
    "align_of",
    "block_id",
    "block_index",
    "exp",
    "exp2",
    "fma",
    "from",
    "grid_size",
    "ln",
    "max",
    "min",
    "round_even",
    "rsqrt",
    "size_of",
    "sqrt",
    "target",
    "try_from",
];

/// Methods that change nothing, and whose result depends on their operands alone.
const PURE_METHODS: &[&str] = &[
    "abs",
    "abs_diff",
    "cast",
    "clamp",
    "clone",
    "cols",
    "contains",
    "count_ones",
    "div_ceil",
    "enumerate",
    "expect",
    "ilog2",
    "into",
    "into_iter",
    "is_empty",
    "is_multiple_of",
    "is_nan",
    "is_none",
    "is_nvidia",
    "is_power_of_two",
    "is_some",
    "iter",
    "lanes",
    "leading_zeros",
    "len",
    "max",
    "min",
    "next_multiple_of",
    "next_power_of_two",
    "pow",
    "rem_euclid",
    "rev",
    "rows",
    "skip",
    "step_by",
    "trailing_zeros",
    "try_into",
    "unwrap",
    "unwrap_or",
    "zip",
];

/// The last name in the path of a called function.
pub fn callee(call: &syn::ExprCall) -> Option<&syn::PathSegment> {
    if let Expr::Path(path) = &*call.func { path.path.segments.last() } else { None }
}

impl Walker<'_, '_> {
    /// A call of a function or a method. A barrier inside it makes the buffers forget what its closures
    /// announced, which may run after that barrier. So they are reminded once it has returned.
    pub fn any_call(&mut self, expr: &mut Expr) -> Form {
        let (mark, start) = (self.in_closures.len(), self.events.len());
        let form = match expr {
            Expr::MethodCall(call) => self.method_call(call),
            _ => self.call(expr),
        };
        // Where only some threads are, the reminder goes after that whole construct.
        let accesses = &self.in_closures[mark..];
        if accesses.is_empty() || self.divergent.is_some() {
            return form;
        }
        // Neither form has a `let`, which would end the lives of the call's temporaries.
        *expr = if self.events[start..].iter().any(|event| matches!(event, Event::Collective(_))) {
            // The call has a buffer of its own, and may have noted other keys in it.
            let reminder = remind(accesses);
            parse_quote!((#expr, { #reminder }).0)
        } else {
            // The result may still hold a closure, and so the buffer, which is why its bit goes first.
            let (tilefold, names) =
                (&self.context.module.tilefold, accesses.iter().map(|access| &access.buffer.name));
            parse_quote!(#tilefold::__private::still_dirty(#(#names.__hazards().bit())|*, #expr))
        };
        form
    }

    fn call(&mut self, expr: &mut Expr) -> Form {
        let Expr::Call(call) = expr else { unreachable!("the caller matched a call") };
        let is_variable = self.lookup(&call.func).is_some();
        let Some(name) =
            callee(call).filter(|_| !is_variable).map(|segment| segment.ident.to_string())
        else {
            self.expr(&mut call.func);
            call.args.iter_mut().for_each(|argument| drop(self.expr(argument)));
            return Form::Varying;
        };
        let is_own = matches!(&*call.func, Expr::Path(path) if path.path.segments.len() == 1 || path.path.segments[0].ident == "self");
        if is_own && self.context.summaries.contains_key(&name) {
            return self.helper(expr, &name);
        }
        // Under a longer path it may still be the module's own function, in a way that is not followed.
        self.escapes(&name);
        if name == "static_for" || name == "static_ford" {
            return self.static_loop(expr);
        }
        let arguments: Vec<Form> =
            call.args.iter_mut().map(|argument| self.expr(argument)).collect();
        match name.as_str() {
            "thread_id" => Symbol::Thread(0).into(),
            "block_threads" => Symbol::Threads.into(),
            "barrier" => {
                self.events.push(Event::Barrier);
                self.derived([])
            }
            name if PURE_FUNCTIONS.contains(&name) => self.derived(&arguments),
            _ => Form::Varying,
        }
    }

    /// Notes that a function of the module may be called with anything.
    pub fn escapes(&mut self, name: &str) {
        if let Some(summary) = self.context.summaries.get_mut(name) {
            summary.is_called = true;
            summary.arguments = vec![Form::Varying; summary.arguments.len().max(64)];
        }
    }

    /// A call to a function of the module.
    fn helper(&mut self, expr: &mut Expr, name: &str) -> Form {
        let Expr::Call(call) = expr else { unreachable!("the caller matched a call") };
        let span = syn::spanned::Spanned::span(call);
        let buffers: Vec<_> = call.args.iter().map(|argument| self.buffer(argument)).collect();
        let forms: Vec<Form> = (call.args.iter_mut().zip(&buffers))
            .map(
                |(argument, buffer)| {
                    if buffer.is_some() { Form::Uniform } else { self.expr(argument) }
                },
            )
            .collect();

        let is_divergent = self.divergent.is_some();
        let summary = self.context.summaries.get_mut(name).expect("the caller looked it up");
        summary.is_called = true;
        summary.is_called_divergently |= is_divergent;
        summary.arguments.resize(summary.arguments.len().max(forms.len()), Form::Pending);
        summary.arguments.iter_mut().zip(&forms).for_each(|(known, form)| known.cover(form));
        let summary = summary.clone();

        if !summary.is_called_divergently && buffers.iter().any(Option::is_some) {
            self.events.push(Event::Collective(span));
        }
        let mut accesses = Vec::new();
        for access in &summary.accesses {
            let Some(Some(buffer)) = buffers.get(access.buffer.bytes as usize) else {
                let message = "pass the shared buffer to this helper by its own name, so that its barriers can be placed";
                self.errors.push(syn::Error::new(span, message));
                break;
            };
            let Guard { only, below } = access.guard.clone();
            let guard = Guard {
                only: only.or(self.guard.only.clone()),
                below: below.or(self.guard.below.clone()),
            };
            accesses.push(Access {
                buffer: buffer.clone(),
                guard,
                depth: self.loops.len(),
                span,
                ..access.clone()
            });
        }
        if !accesses.is_empty() {
            // The arguments go first: one of them may read shared memory itself.
            let names: Vec<_> = (0..call.args.len())
                .map(|i| Ident::new(&format!("__tilefold_{i}"), Span::mixed_site()))
                .collect();
            let mut early = Vec::<syn::Stmt>::new();
            for ((argument, name), buffer) in call.args.iter_mut().zip(&names).zip(&buffers) {
                if buffer.is_none()
                    && !matches!(argument, Expr::Path(_) | Expr::Lit(_) | Expr::Closure(_))
                {
                    let value = std::mem::replace(argument, parse_quote!(#name));
                    early.push(parse_quote!(let #name = #value;));
                }
            }
            let (announcement, reminder, result) = (
                self.announce(&accesses),
                remind(&accesses),
                Ident::new("__tilefold_result", Span::mixed_site()),
            );
            *expr =
                parse_quote!(({ #(#early)* #announcement let #result = #call; #reminder #result }));
            self.events.extend(accesses.into_iter().map(Event::Access));
        }
        match summary.result {
            Form::Uniform => self.derived(&forms),
            result => result,
        }
    }

    fn method_call(&mut self, call: &mut syn::ExprMethodCall) -> Form {
        let method = call.method.to_string();
        let receiver = self.lookup(&call.receiver);
        let is_pure = PURE_METHODS.contains(&method.as_str())
            || ["wrapping_", "saturating_", "checked_"]
                .iter()
                .any(|prefix| method.starts_with(prefix))
            || (matches!(receiver, Some(Binding::Input)) && (method == "at" || method == "get"));
        if matches!(receiver, Some(Binding::Buffer(_)))
            && (is_pure || method.ends_with("_unsynced"))
        {
            call.args.iter_mut().for_each(|argument| drop(self.expr(argument)));
            return if is_pure { self.derived([]) } else { Form::Varying };
        }

        let mut operands = vec![self.expr(&mut call.receiver)];
        if let (Some(Expr::Closure(closure)), true) =
            (call.args.first(), method == "map" && operands[0].is_uniform())
        {
            // Uniform items stay so through a closure that only computes. This tries it on a copy.
            let (mark, mut body) = (self.events.len(), (*closure.body).clone());
            let mapped = self.scoped(|walker| {
                closure.inputs.iter().for_each(|input| walker.bind(input, &Form::Uniform));
                walker.expr(&mut body)
            });
            if self.events.drain(mark..).next().is_none() && mapped.is_uniform() {
                return self.derived([&operands[0], &mapped]);
            }
        }
        operands.extend(call.args.iter_mut().map(|argument| self.expr(argument)));
        if is_pure {
            return self.derived(&operands);
        }
        self.assign(&call.receiver, &Form::Varying);
        Form::Varying
    }

    /// Assumes the worst of a macro's input, which need not even be Rust.
    pub fn opaque(&mut self, tokens: TokenStream) -> Form {
        for token in tokens {
            match token {
                TokenTree::Group(group) => drop(self.opaque(group.stream())),
                TokenTree::Ident(name)
                    if name == "return" || name == "break" || name == "continue" =>
                {
                    self.events.push(Event::Jump(None));
                    self.part_ways(None);
                }
                TokenTree::Ident(name) => match self.variable(&name) {
                    Some(Binding::Buffer(_)) => self.events.push(Event::Collective(name.span())),
                    Some(_) => self.assign(&parse_quote!(#name), &Form::Varying),
                    None => self.escapes(&name.to_string()),
                },
                _ => {}
            }
        }
        Form::Varying
    }
}
