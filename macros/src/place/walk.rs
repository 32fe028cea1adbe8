//! The walk of one function: its variables, and what its code has done so far.

use super::access::{self, Access, Buffer, Guard};
use super::form::{Form, Symbol, hash};
use super::summary::{Context, Summary};
use crate::parse::{Kernel, Role, role};
use proc_macro2::Span;
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::visit::Visit;
use syn::{Block, Error, Expr, FnArg, Ident, Pat, Signature};

#[derive(Clone)]
pub enum Binding {
    Value(Form),
    /// A `mut` variable that is uniform unless `Findings::varying` has its number.
    Mutable(u64),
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
    /// An explicit barrier.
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
}

pub struct Walker<'a, 'm> {
    pub context: &'a mut Context<'m>,
    /// Set for a kernel that no function calls: its body runs once.
    pub runs_once: bool,
    /// The kernel's `threads`, as text and, if it is a literal, as a number.
    pub threads_text: String,
    pub threads: Option<i64>,
    scope: Vec<(Ident, Binding)>,
    pub events: Vec<Event>,
    /// The accesses of closures, which any call around them may run at any point.
    pub in_closures: Vec<Access>,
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
    /// Rewrites `body`, and gives its errors. `name` is set for a function at the module's top level.
    pub fn function(
        context: &'a mut Context<'m>,
        name: Option<&String>,
        kernel: Option<&Kernel>,
        signature: &Signature,
        body: &mut Block,
    ) -> Vec<Error> {
        let summary = name.map(|name| context.summaries[name].clone()).unwrap_or_default();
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
                runs_once,
                threads: threads_text.parse().ok().filter(|&threads| threads > 0),
                threads_text: threads_text.clone(),
                scope: Vec::new(),
                events: Vec::new(),
                in_closures: Vec::new(),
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
            walker.parameters(signature, &summary, kernel.is_some());
            let mut rewritten = body.clone();
            let result = walker.body(&mut rewritten, !summary.is_called_divergently);
            if walker.findings != findings {
                findings = walker.findings;
                continue;
            }
            *body = rewritten;
            let accesses = walker.accesses(0);
            if let Some(summary) = name.and_then(|name| walker.context.summaries.get_mut(name)) {
                summary.result.cover(&result);
                // With an error the accesses no longer matter, and recursion could grow them for ever.
                if summary.is_called_divergently && walker.errors.is_empty() {
                    for access in accesses.into_iter().map(Access::exported) {
                        if !summary.accesses.contains(&access) {
                            summary.accesses.push(access);
                        }
                    }
                }
            }
            return walker.errors;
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
        } else if unsteady || self.divergent.is_some_and(|loops| self.loops.len() > loops) {
            Symbol::Drifting(id).into()
        } else if self.runs_once && self.loops.is_empty() {
            Symbol::Fixed(id).into()
        } else {
            Symbol::Changing(id).into()
        }
    }

    pub fn scoped<R>(&mut self, walk: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.scope.len();
        let result = walk(self);
        self.scope.truncate(outer);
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

    pub fn buffer(&self, expr: &Expr) -> Option<Buffer> {
        if let Some(Binding::Buffer(buffer)) = self.lookup(expr) { Some(buffer) } else { None }
    }

    pub fn bind_buffer(&mut self, name: &Ident, bytes: u64, layout: u64) {
        self.scope
            .push((name.clone(), Binding::Buffer(Buffer { name: name.clone(), bytes, layout })));
    }

    /// Binds the names of a pattern that matches a value of `form`.
    pub fn bind(&mut self, pattern: &Pat, form: &Form) {
        struct Names(Vec<syn::PatIdent>);
        impl Visit<'_> for Names {
            fn visit_pat_ident(&mut self, name: &syn::PatIdent) {
                self.0.push(name.clone());
                syn::visit::visit_pat_ident(self, name);
            }
        }
        let mut names = Names(Vec::new());
        names.visit_pat(pattern);
        let is_whole = matches!(
            if let Pat::Type(typed) = pattern { &typed.pat } else { pattern },
            Pat::Ident(_)
        );
        for name in names.0 {
            let number = self.place();
            let binding = match (name.mutability, form) {
                _ if !form.is_uniform() && name.mutability.is_some() => {
                    Binding::Value(Form::Varying)
                }
                (Some(_), _) => Binding::Mutable(number),
                (None, Form::Sum(_)) if is_whole => Binding::Value(form.clone()),
                (None, _) => Binding::Value(self.derived([form])),
            };
            self.scope.push((name.ident, binding));
        }
    }

    /// Notes that the variable at the root of `target` may now hold something of `form`.
    pub fn assign(&mut self, target: &Expr, form: &Form) {
        match target {
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Index(syn::ExprIndex { expr: inner, .. }) => self.assign(inner, form),
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. })
            | Expr::Call(syn::ExprCall { args: elems, .. }) => {
                elems.iter().for_each(|part| self.assign(part, form));
            }
            Expr::Struct(whole) => {
                whole.fields.iter().for_each(|field| self.assign(&field.expr, form))
            }
            _ => {
                if let Some(Binding::Mutable(number)) = self.lookup(target) {
                    if !form.is_uniform() || self.divergent.is_some() {
                        self.findings.varying.insert(number);
                    }
                    self.version += u64::from(!self.findings.varying.contains(&number));
                }
            }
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

    pub fn announce(&self, accesses: &[Access]) -> syn::Stmt {
        access::announce(accesses, &self.context.module.tilefold)
    }
}
