//! Bodies, blocks and their statements.

use super::access::{Guard, Withdraw};
use super::form::Form;
use super::functions::declared_in;
use super::loops::bare;
use super::names::words;
use super::walk::{Binding, Event, Walker, names};
use crate::parse::{Role, role};
use crate::validate::is_conditional;
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, Ident, Item, Pat, Stmt};

impl Walker<'_, '_> {
    /// Walks a function's body, and gives the form of its result.
    pub fn body(&mut self, body: &mut Block) -> Form {
        self.hide_helpers(&declared_in(body));
        let (mut result, mut ragged) = (Form::Uniform, None);
        for (number, stmt) in body.stmts.iter_mut().enumerate() {
            if self.findings.ragged_from == Some(number) {
                (self.divergent, ragged) = (Some(0), Some((number, self.events.len())));
            }
            self.statement = number;
            result = self.apart(|walker| walker.stmt(stmt));
        }
        self.divergent = None;
        if let Some((first, mark)) = ragged {
            let mut rest = Block { stmts: body.stmts.split_off(first), ..body.clone() };
            Withdraw.visit_block_mut(&mut rest);
            let accesses = self.accesses(mark);
            if self.check_divergent(mark) && !accesses.is_empty() {
                body.stmts.push(self.open(&accesses));
            }
            body.stmts.append(&mut self.anchor_here(mark));
            body.stmts.append(&mut rest.stmts);
        }
        body.stmts.splice(..0, std::mem::take(&mut self.anchors));
        let early = std::mem::take(&mut self.returned);
        match (&early[..], ragged) {
            ([], _) => result,
            (_, None) => self.derived(early.iter().chain([&result])),
            _ => Form::Varying,
        }
    }

    pub fn block(&mut self, block: &mut Block) -> Form {
        self.scoped(|walker| {
            walker.hide_helpers(&declared_in(block));
            walker.statements(&mut block.stmts)
        })
    }

    pub fn statements(&mut self, stmts: &mut [Stmt]) -> Form {
        let (count, mut form) = (stmts.len(), Form::Uniform);
        for (number, stmt) in stmts.iter_mut().enumerate() {
            let is_result = number + 1 == count && matches!(stmt, Stmt::Expr(_, None));
            form = if is_result { self.stmt(stmt) } else { self.apart(|walker| walker.stmt(stmt)) };
        }
        form
    }

    fn stmt(&mut self, stmt: &mut Stmt) -> Form {
        match stmt {
            Stmt::Local(local) if is_conditional(&local.attrs) => self
                .maybe(names(&local.pat).into_iter().map(|name| name.ident), |walker| {
                    walker.local(local)
                }),
            Stmt::Local(local) => self.local(local),
            Stmt::Expr(expr, None) => return self.expr(expr),
            Stmt::Expr(expr, Some(_)) => drop(self.expr(expr)),
            Stmt::Macro(call) => {
                let (form, check) = self.macro_call(&call.mac, true);
                if let Some(check) = check {
                    let conditions = call.attrs.iter().filter(|each| each.path().is_ident("cfg"));
                    *stmt = Stmt::Item(Item::Verbatim(quote!(#(#conditions)* #check #call)));
                }
                return form;
            }
            Stmt::Item(Item::Macro(definition)) => self.define(definition),
            // No walk sees a function that a macro declares.
            Stmt::Item(item) if self.in_copy > 0 => words(item.to_token_stream())
                .iter()
                .for_each(|word| self.context.escapes(&word.to_string())),
            Stmt::Item(_) => {}
        }
        Form::Uniform
    }

    /// Walks a `let` under `#[cfg]`. Each of its `variables` may still be an earlier one of that name.
    fn maybe(&mut self, variables: impl Iterator<Item = Ident>, walk: impl FnOnce(&mut Self)) {
        let earlier: Vec<_> =
            variables.filter_map(|name| Some((self.variable(&name)?, name))).collect();
        walk(self);
        for (old, name) in earlier {
            let either = match (old, self.variable(&name)) {
                (Binding::Value(old), Some(Binding::Value(new))) if old == new => continue,
                (Binding::Value(old), Some(Binding::Value(new))) => self.derived([&old, &new]),
                (_, Some(Binding::Buffer(_))) | (Binding::Input, Some(Binding::Input)) => continue,
                (Binding::Mutable(old), Some(Binding::Mutable(new))) => {
                    // Assignments from here on are noted for the new one.
                    if self.findings.varying.contains(&old) || self.findings.varying.contains(&new)
                    {
                        self.findings.varying.extend([old, new]);
                    }
                    continue;
                }
                (Binding::Mutable(old), _) => {
                    self.findings.varying.insert(old);
                    Form::Varying
                }
                _ => Form::Varying,
            };
            self.scope.push((name, Binding::Value(either)));
        }
    }

    fn local(&mut self, local: &mut syn::Local) {
        let Some(init) = &mut local.init else { return self.bind(&local.pat, &Form::Varying) };
        if let (Pat::Tuple(names), Expr::Tuple(values)) = (&local.pat, &mut *init.expr)
            && names.elems.len() == values.elems.len()
            && init.diverge.is_none()
        {
            let forms: Vec<Form> = values.elems.iter_mut().map(|value| self.kept(value)).collect();
            return names.elems.iter().zip(&forms).for_each(|(name, form)| self.bind(name, form));
        }
        let (pattern, declared) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, role(&typed.ty, &self.context.module.items)),
            pattern => (pattern, Role::Other),
        };
        let fresh = self.place();
        let buffer = match bare(&init.expr) {
            Expr::MethodCall(call) if call.method == "overlay" => {
                self.buffer(&call.receiver).map(|under| (under.bytes, fresh))
            }
            other => self.buffer(other).map(|same| (same.bytes, same.layout)),
        };
        let buffer =
            buffer.or(matches!(declared, Role::Shared | Role::SharedSlice).then_some((fresh, 0)));

        let form = self.kept(&mut init.expr);
        self.lend(&local.pat, &init.expr);
        if let Some((_, otherwise)) = &mut init.diverge {
            // It has to leave, so whatever it leaves is divergent as a whole if the pattern is.
            self.under(&form, Guard::default(), |walker| walker.expr(otherwise));
        }
        match (buffer, pattern) {
            (Some((bytes, layout)), Pat::Ident(name)) => {
                if bytes == fresh {
                    // No announcement can go before the name is there.
                    self.events.push(Event::Collective(name.ident.span()));
                }
                self.bind_buffer(&name.ident, bytes, layout)
            }
            _ => self.bind(&local.pat, &form),
        }
    }
}
