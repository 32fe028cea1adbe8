//! The walk of one function: its variables, and what its code has done so far.

use super::access::{Access, Buffer, Guard, Withdraw};
use super::form::{Form, Symbol, hash};
use super::functions::{Function, Placed};
use super::macros::Definition;
use super::summary::{Context, Summary};
use crate::parse::{Role, role};
use proc_macro2::Span;
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{Error, Expr, FnArg, Ident, Pat, Signature, Stmt};

#[derive(Clone)]
pub enum Binding {
    Value(Form),
    /// A `mut` variable that is uniform unless `Findings::varying` has its number.
    Mutable(u64),
    /// The same for one that holds a `Form::Partial`.
    Partial(u64),
    /// A read-only view that all threads agree on. So they do on its element at a uniform place.
    Input,
    Buffer(Buffer),
}

/// Something that the code walked so far does.
#[expect(clippy::large_enum_variant, reason = "nearly all events are accesses")]
pub enum Event {
    Access(Access),
    /// Any other use of a buffer, which may place a barrier of its own.
    Collective(Span),
    /// An explicit barrier, or a reduction.
    Barrier,
    /// Leaves the loop or closure at this place of `Walker::loops`, or with `None` the function.
    Jump(Option<usize>),
}

/// What one walk of a function learns too late for itself. The walk repeats until nothing is new.
#[derive(Clone, Default, PartialEq)]
pub struct Findings {
    pub varying: BTreeSet<u64>,
    /// The loops that only some threads leave early.
    pub ragged_loops: BTreeSet<u64>,
    /// The first top-level statement that only some threads return from.
    pub ragged_from: Option<usize>,
}

pub struct Loop {
    pub id: u64,
    pub label: Option<syn::Lifetime>,
    /// A closure catches `return`; a labelled block catches only its label.
    pub is_closure: bool,
    pub is_block: bool,
    /// Any closure but the body of a static loop.
    pub may_run_later: bool,
    pub moves: bool,
}

pub struct Walker<'a, 'm> {
    pub context: &'a mut Context<'m>,
    pub function: &'a Function,
    /// Set for a kernel that no function calls: its body runs once.
    pub runs_once: bool,
    /// The kernel's `threads`, as text and, if it is a literal, as a number.
    pub threads_text: String,
    pub threads: Option<i64>,
    pub scope: Vec<(Ident, Binding)>,
    pub macros: Vec<Definition>,
    /// Names that a macro may have declared.
    pub maybe_variables: BTreeSet<String>,
    pub events: Vec<Event>,
    /// The forms of the function's early results.
    pub returned: Vec<Form>,
    /// Whether a closure written here goes to a call, which is then its scope.
    pub in_call: bool,
    /// Declares the anchors of the closures whose scope is a call.
    pub anchors: Vec<Stmt>,
    /// How deep the walk is in code that it only reads, and cannot rewrite.
    pub in_copy: usize,
    pub loops: Vec<Loop>,
    /// Where only some threads may be: how many loops there were when that began.
    pub divergent: Option<usize>,
    pub guard: Guard,
    /// The number of the top-level statement being walked.
    pub statement: usize,
    pub findings: Findings,
    pub errors: Vec<Error>,
    /// Counts up whenever a uniform `mut` variable may have changed.
    pub version: u64,
    pub seed: u64,
    /// Numbers variables and loops. It counts the same way in every walk.
    places: u64,
    unknowns: u64,
}

impl<'a, 'm> Walker<'a, 'm> {
    pub fn function(context: &'a mut Context<'m>, function: &'a Function) -> Placed {
        let Function { number, signature, body, position } = function;
        let name = position.is_free.then(|| signature.ident.to_string());
        let summary = name.as_ref().map(|name| context.summaries[name].clone()).unwrap_or_default();
        let kernel = context.kernel(function);
        let runs_once = kernel.is_some() && !summary.is_called;
        let threads_text = kernel
            .filter(|_| runs_once)
            .map(|kernel| kernel.threads.to_token_stream().to_string())
            .unwrap_or_default();
        let mut findings = Findings {
            ragged_from: summary.is_called_divergently.then_some(0),
            ..Findings::default()
        };
        loop {
            let mut walker = Walker {
                context: &mut *context,
                function,
                runs_once,
                threads: threads_text.parse().ok().filter(|&threads| threads > 0),
                threads_text: threads_text.clone(),
                scope: Vec::new(),
                macros: Vec::new(),
                maybe_variables: BTreeSet::new(),
                events: Vec::new(),
                returned: Vec::new(),
                in_call: false,
                anchors: Vec::new(),
                in_copy: 0,
                loops: Vec::new(),
                divergent: None,
                guard: Guard::default(),
                statement: 0,
                findings: findings.clone(),
                errors: Vec::new(),
                version: 0,
                seed: hash(signature.ident.to_string()),
                places: signature.inputs.len() as u64,
                unknowns: 0,
            };
            walker.hide_helpers(&position.neighbours);
            walker.parameters(signature, &summary, kernel.is_some());
            let mut body = body.clone();
            let result = walker.body(&mut body);
            if walker.findings != findings {
                findings = walker.findings;
                continue;
            }
            let (accesses, mut has_twin) = (walker.accesses(0), false);
            if let Some(summary) = name.and_then(|name| walker.context.summaries.get_mut(&name)) {
                summary.result.cover(&result);
                // With an error the accesses no longer matter, and recursion could grow them for ever.
                if summary.is_called_divergently && walker.errors.is_empty() {
                    for access in accesses.into_iter().map(Access::exported) {
                        if !summary.accesses.contains(&access) {
                            summary.accesses.push(access);
                        }
                    }
                    has_twin = summary.has_twin();
                    if !has_twin {
                        Withdraw.visit_block_mut(&mut body);
                    }
                }
            }
            return Placed { number: *number, body, has_twin, errors: walker.errors };
        }
    }

    /// Notes inner functions. One with the name of a helper is not that helper.
    pub fn hide_helpers(&mut self, inner: &[Ident]) {
        for name in inner.iter().filter(|name| self.context.names.free.contains(&name.to_string()))
        {
            self.scope.push((name.clone(), Binding::Value(Form::Varying)));
        }
    }

    fn parameters(&mut self, signature: &Signature, summary: &Summary, is_kernel: bool) {
        for (number, input) in signature.inputs.iter().enumerate() {
            let FnArg::Typed(typed) = input else { continue };
            let mut form = if is_kernel { Form::Uniform } else { Form::Pending };
            form.cover(summary.arguments.get(number).unwrap_or(if is_kernel {
                &Form::Uniform
            } else {
                &Form::Varying
            }));
            match (role(&typed.ty, &self.context.module.items), &*typed.pat) {
                (Role::Shared | Role::SharedSlice, Pat::Ident(name)) => {
                    self.bind_buffer(&name.ident, number as u64, 0)
                }
                (Role::Input, Pat::Ident(name))
                    if form.is_uniform() && name.mutability.is_none() =>
                {
                    self.place();
                    self.scope.push((name.ident.clone(), Binding::Input))
                }
                (_, pattern) => self.bind(pattern, &form),
            }
        }
    }

    pub fn place(&mut self) -> u64 {
        self.places += 1;
        self.places
    }

    /// Notes a doubt at this place, and says whether to assume the best and write the check for it.
    pub fn assumes(&mut self) -> bool {
        let doubt = (self.function.number, self.place());
        self.in_copy == 0 && {
            self.context.doubts.insert(doubt);
            self.context.assumed.contains(&doubt)
        }
    }

    /// Reports an error, unless the walk has reported the same.
    pub fn refuse(&mut self, span: Span, message: &str) {
        let place = |span: Span| format!("{span:?}");
        let is_same =
            |error: &Error| place(error.span()) == place(span) && error.to_string() == message;
        if !self.errors.iter().any(is_same) {
            self.errors.push(Error::new(span, message));
        }
    }

    /// Walks a copy of some code, to see what it does. Unless `walk` gives a result, it leaves no trace.
    pub fn trial<R>(&mut self, walk: impl FnOnce(&mut Self) -> Option<R>) -> Option<R> {
        let counts =
            (self.events.len(), self.errors.len(), self.returned.len(), self.anchors.len());
        let state = (self.findings.clone(), self.places, self.version);
        self.in_copy += 1;
        let result = self.scoped(walk);
        self.in_copy -= 1;
        if result.is_none() {
            self.events.truncate(counts.0);
            self.errors.truncate(counts.1);
            self.returned.truncate(counts.2);
            self.anchors.truncate(counts.3);
            (self.findings, self.places, self.version) = state;
        }
        result
    }

    pub fn unknown(&mut self) -> u64 {
        self.unknowns += 1;
        hash((self.seed, self.unknowns))
    }

    /// A value of which nothing is known but that it is worked out from `parts` alone.
    pub fn derived<'f>(&mut self, parts: impl IntoIterator<Item = &'f Form>) -> Form {
        let parts: Vec<&Form> = parts.into_iter().collect();
        let unsteady = parts.iter().any(|part| part.sum().is_some_and(|sum| !sum.is_steady()));
        let id = self.unknown();
        if !parts.iter().all(|part| part.is_uniform()) {
            Form::Varying
        } else if parts.contains(&&Form::Pending) {
            Form::Pending
        } else if unsteady || self.is_at_own_pace() {
            Symbol::Drifting(id).into()
        } else if self.runs_once && self.loops.is_empty() {
            Symbol::Fixed(id).into()
        } else {
            Symbol::Changing(id).into()
        }
    }

    /// Whether this is in a loop that threads run at their own pace.
    fn is_at_own_pace(&self) -> bool {
        self.divergent.is_some_and(|loops| self.loops.len() > loops)
    }

    pub fn scoped<R>(&mut self, walk: impl FnOnce(&mut Self) -> R) -> R {
        let (variables, macros) = (self.scope.len(), self.macros.len());
        let result = walk(self);
        self.scope.truncate(variables);
        self.macros.truncate(macros);
        result
    }

    pub fn lookup(&self, expr: &Expr) -> Option<Binding> {
        match expr {
            Expr::Path(path) => self.variable(path.path.get_ident()?),
            Expr::Paren(inner) => self.lookup(&inner.expr),
            Expr::Group(inner) => self.lookup(&inner.expr),
            Expr::Reference(inner) => self.lookup(&inner.expr),
            Expr::Unary(inner) if matches!(inner.op, syn::UnOp::Deref(_)) => {
                self.lookup(&inner.expr)
            }
            _ => None,
        }
    }

    pub fn variable(&self, name: &Ident) -> Option<Binding> {
        self.scope.iter().rfind(|(bound, _)| bound == name).map(|(_, binding)| binding.clone())
    }

    /// Whether a word is no variable, or one that all threads agree on for good.
    pub fn is_uniform_name(&self, word: &Ident) -> bool {
        match self.variable(word) {
            Some(Binding::Value(form)) => form.is_uniform(),
            Some(_) => false,
            None => word != "self" && !self.maybe_variables.contains(&word.to_string()),
        }
    }

    pub fn buffer(&self, expr: &Expr) -> Option<Buffer> {
        if let Some(Binding::Buffer(buffer)) = self.lookup(expr) { Some(buffer) } else { None }
    }

    pub fn bind_buffer(&mut self, name: &Ident, bytes: u64, layout: u64) {
        self.scope
            .push((name.clone(), Binding::Buffer(Buffer { name: name.clone(), bytes, layout })));
    }

    /// Binds the names of a pattern that matches a value of `form`.
    pub fn bind(&mut self, pattern: &Pat, form: &Form) {
        let is_whole = matches!(
            if let Pat::Type(typed) = pattern { &typed.pat } else { pattern },
            Pat::Ident(_)
        );
        for name in names(pattern) {
            let number = self.place();
            let binding = match (name.mutability, form) {
                (Some(_), Form::Partial) if is_whole => Binding::Partial(number),
                _ if !form.is_uniform() && name.mutability.is_some() => {
                    Binding::Value(Form::Varying)
                }
                // Threads may be in different rounds of this loop, each with its own value.
                (Some(_), _) if self.is_at_own_pace() => Binding::Value(Form::Varying),
                (Some(_), _) => Binding::Mutable(number),
                (None, Form::Sum(_) | Form::Partial) if is_whole => Binding::Value(form.clone()),
                (None, _) => Binding::Value(self.derived([form])),
            };
            self.scope.push((name.ident, binding));
        }
    }

    /// Notes that a `ref mut` in `pattern` lets anything be written to `matched`.
    pub fn lend(&mut self, pattern: &Pat, matched: &Expr) {
        if names(pattern).iter().any(|name| name.by_ref.is_some() && name.mutability.is_some()) {
            self.assign(matched, &Form::Varying);
        }
    }

    /// Notes that the variable at the root of `target` may now hold something of `form`.
    pub fn assign(&mut self, target: &Expr, form: &Form) {
        match target {
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Paren(syn::ExprParen { expr: inner, .. })
            | Expr::Group(syn::ExprGroup { expr: inner, .. })
            | Expr::Index(syn::ExprIndex { expr: inner, .. }) => self.assign(inner, form),
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. })
            | Expr::Call(syn::ExprCall { args: elems, .. }) => {
                elems.iter().for_each(|part| self.assign(part, form));
            }
            Expr::Struct(whole) => {
                whole.fields.iter().for_each(|field| self.assign(&field.expr, form))
            }
            _ => match self.lookup(target) {
                Some(Binding::Mutable(number)) if form.is_uniform() && self.divergent.is_none() => {
                    self.version += u64::from(!self.findings.varying.contains(&number))
                }
                Some(Binding::Mutable(number) | Binding::Partial(number)) => {
                    self.findings.varying.insert(number);
                }
                _ => {}
            },
        }
    }

    /// The accesses from event number `from` on.
    pub fn accesses(&self, from: usize) -> Vec<Access> {
        self.events[from..]
            .iter()
            .filter_map(
                |event| if let Event::Access(access) = event { Some(access.clone()) } else { None },
            )
            .collect()
    }
}

/// The variables that a pattern binds.
pub fn names(pattern: &Pat) -> Vec<syn::PatIdent> {
    struct Names(Vec<syn::PatIdent>);
    impl Visit<'_> for Names {
        fn visit_pat_ident(&mut self, name: &syn::PatIdent) {
            self.0.push(name.clone());
            syn::visit::visit_pat_ident(self, name);
        }

        fn visit_macro(&mut self, call: &syn::Macro) {
            // Any word that it is given may become a variable.
            let variable = |word| syn::parse2(Ident::into_token_stream(word)).ok();
            let variables =
                super::names::words(call.tokens.clone()).into_iter().filter_map(variable);
            let (by_ref, mutability) = (None, None);
            self.0.extend(variables.map(|ident| syn::PatIdent {
                attrs: Vec::new(),
                by_ref,
                mutability,
                ident,
                subpat: None,
            }));
        }
    }
    let mut names = Names(Vec::new());
    names.visit_pat(pattern);
    names.0
}
