//! Rewrites the accesses to single elements of shared memory.

use super::access::Access;
use super::form::Form;
use super::walk::{Event, Walker};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Ident, parse_quote};

impl Walker<'_, '_> {
    /// Rewrites `s[i]`, `s[i] = x` and `s[i] += x`.
    pub fn element(&mut self, expr: &mut Expr) -> Option<Form> {
        let (target, update) = match &mut *expr {
            Expr::Assign(assign) => (&mut *assign.left, Some((None, &mut *assign.right))),
            Expr::Binary(binary) if is_compound(&binary.op) => {
                (&mut *binary.left, Some((Some(binary.op), &mut *binary.right)))
            }
            other => (other, None),
        };
        let Expr::Index(element) = target else { return None };
        let (buffer, span) = (self.buffer(&element.expr)?, element.span());
        let update = update.map(|(operator, value)| {
            self.apart(|walker| walker.expr(value));
            (operator, value.clone())
        });
        let parts: Vec<(Option<usize>, Form)> = match &mut *element.index {
            Expr::Array(array) => array
                .elems
                .iter_mut()
                .enumerate()
                .map(|(axis, part)| (Some(axis), self.expr(part)))
                .collect(),
            plain => vec![(None, self.expr(plain))],
        };
        let access = Access {
            buffer: buffer.clone(),
            writes: false,
            index: parts
                .first()
                .filter(|(axis, _)| axis.is_none())
                .and_then(|(_, form)| form.sum().cloned()),
            owner: parts
                .iter()
                .find_map(|(axis, form)| Some((*axis, form.sum()?.ownership(self.threads)?))),
            guard: self.guard.clone(),
            depth: self.loops.len(),
            anchor: None,
            span,
        };

        let [at, value, old] = ["__tilefold_at", "__tilefold_value", "__tilefold_old"]
            .map(|name| Ident::new(name, Span::mixed_site().located_at(span)));
        let (name, index) = (&element.expr, element.index.clone());
        // The user's own expressions go into variables first, and so stay out of the `unsafe` block.
        let mut step = |writes: bool, call: TokenStream| {
            let access = Access { writes, ..access.clone() };
            let announcement = self.announce(std::slice::from_ref(&access));
            self.events.push(Event::Access(access));
            quote!({ #announcement unsafe { #call } })
        };
        let (read, write) = (
            quote_spanned!(span=> #name.__read(#at)),
            quote_spanned!(span=> #name.write_unsynced(#at, #value)),
        );
        *expr = match update {
            None => {
                let read = step(false, read);
                parse_quote!((*{ let #at = #index; #read }))
            }
            Some((None, new)) => {
                let write = step(true, write);
                parse_quote!({ let #value = #new; let #at = #index; #write })
            }
            Some((Some(operator), operand)) => {
                let (read, write) = (step(false, read), step(true, write));
                parse_quote!({ let #value = #operand; let #at = #index; let mut #old = *#read; #old #operator #value; let #value = #old; #write })
            }
        };
        // With its barrier placed, an element is the same for all threads that read it together.
        Some(if self.divergent.is_none() {
            self.derived(parts.iter().map(|(_, form)| form))
        } else {
            Form::Varying
        })
    }
}

pub fn is_compound(operator: &BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&text.as_str())
}
