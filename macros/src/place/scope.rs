//! Accesses that are announced ahead of their place: those of a branch, a loop, the rest of a function
//! after an early return, a helper or a closure.
//!
//! A barrier between the announcement and the access, such as a reduction's, makes the buffers forget.
//! So each such stretch of code holds the library's `Scope`, whose destructor reminds them. Rust runs it
//! on every way out, whether or not this pass saw that way.
//!
//! Nor may an access happen after its scope has ended, which a closure could. So a closure borrows an
//! *anchor*, a variable that lasts no longer than the scope, and the borrow checker refuses the rest.

use super::access::{Access, Withdraw, announce, marked, record};
use super::walk::{Binding, Event, Walker};
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{Expr, Ident, Stmt, parse_quote};

pub const RUNS_LATER: &str = "a closure that touches shared memory must run where it is written, so that its barrier can be \
    placed\nmake it a function of this module, or use a `for` loop";

/// Puts `first` before a closure's body. Around a block, more braces would get the user a warning.
fn start_with(body: &mut Expr, first: Stmt) {
    match body {
        Expr::Block(syn::ExprBlock { label: None, block, .. }) => block.stmts.insert(0, first),
        _ => *body = parse_quote!({ #first #body }),
    }
}

impl Walker<'_, '_> {
    /// A statement that places a barrier if `accesses` need one first, and notes them.
    pub fn announce(&self, accesses: &[Access]) -> Stmt {
        marked(self.announcement(accesses))
    }

    /// The same, which also opens their scope. That lasts to the end of the statement's block.
    pub fn open(&self, accesses: &[Access]) -> Stmt {
        let (announcement, scope) = (self.announcement(accesses), self.scope_of(accesses));
        marked(quote!(#announcement #scope))
    }

    fn announcement(&self, accesses: &[Access]) -> TokenStream {
        // A closure of the same call may read the buffer later still. Beside a write, the borrow checker
        // lets none live.
        let mut noted = accesses.to_vec();
        for waiting in self.waiting(0).into_iter().filter(|waiting| !waiting.writes) {
            let mut same = accesses.iter().filter(|own| own.buffer.bytes == waiting.buffer.bytes);
            if let Some(own) = same.clone().next().filter(|_| same.all(|own| !own.writes)) {
                noted.push(Access { buffer: own.buffer.clone(), ..waiting });
            }
        }
        announce(accesses, &noted, &self.context.module.tilefold)
    }

    fn scope_of(&self, accesses: &[Access]) -> TokenStream {
        let mut names: Vec<_> = accesses.iter().map(|access| &access.buffer.name).collect();
        names.sort();
        names.dedup();
        let tilefold = &self.context.module.tilefold;
        quote!(#tilefold::__private::Scope::new(#(#names.__hazards().bit())|*))
    }

    /// The accesses, from event `mark` on, of the closures that may still run.
    fn waiting(&self, mark: usize) -> Vec<Access> {
        let waiting = self.events[mark..].iter().filter_map(|event| match event {
            Event::Access(access) if access.anchor.is_some() => Some(access.clone()),
            _ => None,
        });
        waiting.collect()
    }

    /// Takes those closures to have run, and gives their anchors.
    fn weigh_anchors(&mut self, mark: usize) -> Vec<Ident> {
        let anchor = |event: &mut Event| match event {
            Event::Access(access) => access.anchor.take(),
            _ => None,
        };
        let mut anchors: Vec<_> = self.events[mark..].iter_mut().filter_map(anchor).collect();
        anchors.sort();
        anchors.dedup();
        anchors
    }

    /// Declares the anchors of the closures from event `mark` on, so that none outlives the block.
    pub fn anchor_here(&mut self, mark: usize) -> Vec<Stmt> {
        let tilefold = &self.context.module.tilefold;
        let declare = |anchor| parse_quote!(#[allow(unused_variables)] let #anchor = #tilefold::__private::Anchor;);
        self.weigh_anchors(mark).into_iter().map(declare).collect()
    }

    /// Notes that the accesses from event `mark` on happen whenever `closure` is called. Unless it
    /// `runs_at_once`, this ties it to its anchor.
    pub fn defer(&mut self, closure: &mut Expr, id: u64, mark: usize, runs_at_once: bool) {
        let Some(first) = self.accesses(mark).first().map(|access| access.span) else { return };
        // With the hygiene of a macro's own variable, the borrow checker would not name the anchor.
        let span = self.function.signature.ident.span().located_at(first);
        // A closure may return one inside it, as for `flat_map`, so those share the outermost's anchor.
        let around: Vec<_> = self.loops.iter().filter(|outer| outer.may_run_later).collect();
        let owner = around.first().map_or(id, |outermost| outermost.id);
        let anchor = format_ident!("_closure_{owner}_must_run_inside_its_call", span = span);
        if let (Expr::Closure(inner), false) = (&mut *closure, runs_at_once) {
            // A `move` closure would copy the anchor, so it gets a reference, and so does all inside it.
            let tie = Ident::new("__tilefold_tie", span);
            let held = if around.iter().any(|outer| outer.moves) {
                quote!((*#tie))
            } else {
                quote!(#anchor)
            };
            if inner.capture.is_some() {
                start_with(&mut inner.body, parse_quote!(#tie.hold();));
                *closure = parse_quote!({ let #tie = &#held; #closure });
            } else {
                start_with(&mut inner.body, parse_quote!(#held.hold();));
            }
        }
        if around.is_empty() {
            for event in &mut self.events[mark..] {
                if let Event::Access(access) = event {
                    access.anchor.get_or_insert(anchor.clone());
                }
            }
        }
    }

    /// Moves the announcements of the accesses in `expr`, from event `mark` on, to before it.
    pub fn hoist(&mut self, expr: &mut Expr, mark: usize) {
        let accesses = self.accesses(mark);
        if !accesses.is_empty() {
            Withdraw.visit_expr_mut(expr);
            let scope = self.open(&accesses);
            // In a call's arguments the construct may give a closure, which the call then answers for.
            let anchors = if self.in_call { Vec::new() } else { self.anchor_here(mark) };
            *expr = parse_quote!({ #scope #(#anchors)* #expr });
        }
    }

    /// Makes a call the scope of the closures in it, from event `mark` on. It adds no block, which would
    /// end the lives of the call's temporaries.
    pub fn close_call(&mut self, call: &mut Expr, mark: usize) {
        let waiting = self.waiting(mark);
        if waiting.is_empty() || self.divergent.is_some() {
            return;
        }
        let is_in_sight = |access: &&Access| matches!(self.variable(&access.buffer.name), Some(Binding::Buffer(buffer)) if buffer == access.buffer);
        if let Some(hidden) = waiting.iter().find(|access| !is_in_sight(access)) {
            self.refuse(hidden.span, RUNS_LATER);
            return self.give_up(mark);
        }
        let (tilefold, scope) = (&self.context.module.tilefold, self.scope_of(&waiting));
        *call = parse_quote!(#scope.around(#call));
        if self.events[mark..].iter().any(|event| matches!(event, Event::Collective(_))) {
            // The call has a buffer of its own, and may have noted other keys in it after a barrier.
            let record = marked(record(&waiting));
            *call = parse_quote!((#call, { #record }).0);
        }
        if self.in_call {
            return;
        }
        if !self.errors.is_empty() {
            return self.give_up(mark);
        }
        for anchor in self.weigh_anchors(mark) {
            let mutable = quote_spanned!(anchor.span()=> mut);
            let end = quote_spanned!(anchor.span()=> &mut #anchor);
            *call = parse_quote!(#tilefold::__private::Anchor::weigh(#call, #end));
            self.anchors.push(parse_quote!(let #mutable #anchor = #tilefold::__private::Anchor;));
        }
    }

    /// After an error, lets the closures from event `mark` on live, so that no second error follows.
    pub fn give_up(&mut self, mark: usize) {
        let mut anchors = self.anchor_here(mark);
        self.anchors.append(&mut anchors);
    }

    /// Walks code whose value no call around it gets, so that its closures must have run by its end.
    pub fn apart<R>(&mut self, walk: impl FnOnce(&mut Self) -> R) -> R {
        let (mark, outer) = (self.events.len(), std::mem::replace(&mut self.in_call, false));
        let result = walk(self);
        self.in_call = outer;
        if self.divergent.is_none()
            && let Some(access) = self.waiting(mark).first()
        {
            self.refuse(access.span, RUNS_LATER);
            self.give_up(mark);
        }
        result
    }

    /// Walks code that hands its closures to what is around it.
    pub fn handing_on<R>(&mut self, walk: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.in_call, true);
        let result = walk(self);
        self.in_call = outer;
        result
    }
}
