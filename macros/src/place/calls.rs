//! What calls do to forms and to buffers.

use super::access::{Access, Guard};
use super::form::{Form, Symbol};
use super::functions::twin;
use super::names::words;
use super::walk::{Binding, Event, Walker};
use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::{Expr, Ident, parse_quote};

/// Functions whose result depends on their arguments and the block alone.
const PURE_FUNCTIONS: &[&str] = &[
    "Some",
    "align_of",
    "block_id",
    "block_index",
    "cos",
    "default",
    "dot4_i8",
    "dot4_u8",
    "eq",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "fast_div",
    "fma",
    "from",
    "ge",
    "grid_size",
    "gt",
    "le",
    "ln",
    "log1p",
    "lt",
    "max",
    "min",
    "ne",
    "pow",
    "round_even",
    "rsqrt",
    "sigmoid",
    "sin",
    "size_of",
    "sqrt",
    "tanh",
    "target",
    "try_from",
    "unpack_i4",
    "unpack_u4",
];

/// Methods that change nothing, and whose result depends on their operands alone.
const PURE_METHODS: &[&str] = &[
    "abs",
    "abs_diff",
    "batch_shape",
    "cast",
    "ceil",
    "clamp",
    "clone",
    "cols",
    "contains",
    "count_ones",
    "div_ceil",
    "enumerate",
    "expect",
    "floor",
    "found",
    "greater",
    "ilog2",
    "into",
    "into_iter",
    "is_empty",
    "is_finite",
    "is_infinite",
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
    "lesser",
    "matrix_at",
    "max",
    "min",
    "mul_add",
    "next_multiple_of",
    "next_power_of_two",
    "pow",
    "powi",
    "recip",
    "rem_euclid",
    "rev",
    "rows",
    "skip",
    "sqrt",
    "step_by",
    "tile_origins",
    "to_bits",
    "to_f32",
    "trailing_zeros",
    "try_into",
    "unwrap",
    "unwrap_or",
    "value",
    "zip",
];

/// The last name in the path of a called function.
pub fn callee(call: &syn::ExprCall) -> Option<&syn::PathSegment> {
    if let Expr::Path(path) = &*call.func { path.path.segments.last() } else { None }
}

impl Walker<'_, '_> {
    /// A call of a function or a method, which is the scope of the closures in it.
    pub fn any_call(&mut self, expr: &mut Expr) -> Form {
        let mark = self.events.len();
        let form = self.handing_on(|walker| match expr {
            Expr::MethodCall(_) => walker.method_call(expr),
            _ => walker.call(expr),
        });
        self.close_call(expr, mark);
        form
    }

    fn call(&mut self, expr: &mut Expr) -> Form {
        let Expr::Call(call) = expr else { unreachable!("the caller matched a call") };
        let is_variable = self.lookup(&call.func).is_some();
        let Some(ident) =
            callee(call).filter(|_| !is_variable).map(|segment| segment.ident.clone())
        else {
            self.expr(&mut call.func);
            call.args.iter_mut().for_each(|argument| drop(self.expr(argument)));
            return Form::Varying;
        };
        let name = ident.to_string();
        let is_own = matches!(&*call.func, Expr::Path(path) if path.qself.is_none() && (path.path.segments.len() == 1 || (path.path.segments.len() == 2 && path.path.segments[0].ident == "self")));
        if is_own && self.context.summaries.contains_key(&name) {
            return self.helper(expr, &name);
        }
        // Under a longer path it may still be the module's own function, in a way that is not followed.
        self.context.escapes(&name);
        if name == "static_for" || name == "static_ford" {
            return self.static_loop(expr);
        }
        if let Some(form) = self.reduction(expr) {
            return form;
        }
        let Expr::Call(call) = expr else { unreachable!("it is still that call") };
        let arguments: Vec<Form> =
            call.args.iter_mut().map(|argument| self.expr(argument)).collect();
        match name.as_str() {
            "thread_id" => Symbol::Thread(0).into(),
            "block_threads" => Symbol::Threads.into(),
            "barrier" => {
                self.events.push(Event::Barrier);
                self.derived([])
            }
            name if PURE_FUNCTIONS.contains(&name)
                && !self.context.names.thread_dependent.contains(name) =>
            {
                self.derived(&arguments)
            }
            _ => Form::Varying,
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

        // In a copy the call cannot be given an announcement, so the helper places its own barriers.
        let is_unannounced = self.in_copy > 0 && buffers.iter().any(Option::is_some);
        let is_divergent = self.divergent.is_some() && !is_unannounced;
        let summary = self.context.summaries.get_mut(name).expect("the caller looked it up");
        summary.is_called = true;
        summary.is_called_divergently |= is_divergent;
        summary.is_called_unannounced |= is_unannounced;
        summary.arguments.resize(summary.arguments.len().max(forms.len()), Form::Pending);
        summary.arguments.iter_mut().zip(&forms).for_each(|(known, form)| known.cover(form));
        let summary = summary.clone();

        if is_unannounced || (!summary.is_called_divergently && buffers.iter().any(Option::is_some))
        {
            self.events.push(Event::Collective(span));
        }
        let mut accesses = Vec::new();
        for access in summary.accesses.iter().filter(|_| !is_unannounced) {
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
            if summary.has_twin()
                && let Some(last) = callee(call)
            {
                let (up, generics) =
                    (vec![quote!(super); self.function.position.depth], &last.arguments);
                let twin = twin(&last.ident);
                *call.func = parse_quote!(#(#up::)* #twin #generics);
            }
            let scope = self.open(&accesses);
            *expr = parse_quote!(({ #(#early)* #scope #call }));
            self.events.extend(accesses.into_iter().map(Event::Access));
        }
        match summary.result {
            // The summary has allowed for the arguments that differ between threads.
            Form::Uniform => self.derived(forms.iter().filter(|form| form.is_uniform())),
            result => result,
        }
    }

    fn method_call(&mut self, expr: &mut Expr) -> Form {
        if let Some(form) = self.atomic(expr) {
            return form;
        }
        let Expr::MethodCall(call) = expr else { unreachable!("the caller matched a method") };
        let method = call.method.to_string();
        let receiver = self.lookup(&call.receiver);
        let is_pure = PURE_METHODS.contains(&method.as_str())
            || ["wrapping_", "saturating_", "checked_"]
                .iter()
                .any(|prefix| method.starts_with(prefix))
            || (matches!(receiver, Some(Binding::Input)) && (method == "at" || method == "get"));
        // The methods of buffers and views are the library's own.
        let is_pure = is_pure
            && (matches!(receiver, Some(Binding::Buffer(_) | Binding::Input))
                || !self.context.names.thread_dependent.contains(&method));
        if matches!(receiver, Some(Binding::Buffer(_)))
            && (is_pure || method.ends_with("_unsynced"))
        {
            call.args.iter_mut().for_each(|argument| drop(self.expr(argument)));
            return if is_pure { self.derived([]) } else { Form::Varying };
        }

        let mut operands = vec![self.expr(&mut call.receiver)];
        if let Some(form) = self.reducing_method(expr, &operands[0]) {
            return form;
        }
        let Expr::MethodCall(call) = expr else { unreachable!("it is still that method") };
        if let (Some(Expr::Closure(closure)), true) =
            (call.args.first(), method == "map" && operands[0].is_uniform())
            && let Some(mapped) = self.trial(|walker| walker.computed(closure))
        {
            return self.derived([&operands[0], &mapped]);
        }
        operands.extend(call.args.iter_mut().map(|argument| self.expr(argument)));
        if !is_pure || self.context.names.mutating.contains(&method) {
            self.assign(&call.receiver, &Form::Varying);
        }
        if is_pure { self.derived(&operands) } else { Form::Varying }
    }

    /// What a closure makes of uniform items, if it only computes, and that is uniform too.
    fn computed(&mut self, closure: &syn::ExprClosure) -> Option<Form> {
        // It may run for only some items, or later, so it must not change a variable from outside.
        let is_mutable = |word: &Ident| matches!(self.variable(word), Some(Binding::Mutable(_)));
        let (mark, version) = (self.events.len(), self.version);
        let names_mutable = words(closure.body.to_token_stream()).iter().any(is_mutable);
        // This is the number that `repeat` would give it.
        self.place();
        closure.inputs.iter().for_each(|input| self.bind(input, &Form::Uniform));
        let form = self.expr(&mut (*closure.body).clone());
        let only_computes =
            self.events.len() == mark && !(names_mutable && self.version != version);
        (form.is_uniform() && only_computes).then_some(form)
    }
}
