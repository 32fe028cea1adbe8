//! Rewrites the accesses to single elements of shared memory.

use super::access::{Access, Buffer};
use super::form::Form;
use super::walk::{Event, Walker};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Ident, parse_quote};

/// The atomic methods of the library's `Shared`.
const ATOMICS: &[&str] = &[
    "atomic_add",
    "atomic_add_nondeterministic",
    "atomic_and",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_load",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
];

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
        let (access, parts) = self.locate(buffer, &mut element.index, span);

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
        Some(if self.divergent.is_none() { self.derived(&parts) } else { Form::Varying })
    }

    /// Rewrites `s.atomic_add(i, x)` and the like, so that any threads may call it.
    pub fn atomic(&mut self, expr: &mut Expr) -> Option<Form> {
        // In a copy the call stays as it is. The method then places its own barrier, as a tile's does.
        let (Expr::MethodCall(call), 0) = (&mut *expr, self.in_copy) else { return None };
        let (buffer, span) = (self.buffer(&call.receiver)?, call.method.span());
        if !ATOMICS.iter().any(|name| call.method == name) {
            return None;
        }
        let mut arguments = call.args.iter_mut();
        let (access, _) = self.locate(buffer, arguments.next()?, span);
        arguments.for_each(|operand| drop(self.apart(|walker| walker.expr(operand))));
        let access = Access { writes: true, is_atomic: true, ..access };
        let announcement = self.announce(std::slice::from_ref(&access));
        self.events.push(Event::Access(access));

        let syn::ExprMethodCall { attrs, receiver, method, turbofish, args, .. } = &*call;
        let variable = |(i, argument): (usize, &Expr)| {
            Ident::new(&format!("__tilefold_{i}"), Span::mixed_site().located_at(argument.span()))
        };
        let names: Vec<_> = args.iter().enumerate().map(variable).collect();
        let (values, unsynced) = (args.iter(), format_ident!("__{method}", span = span));
        let update = quote_spanned!(span=> #receiver.#unsynced #turbofish(#(#names),*));
        *expr = parse_quote!(#(#attrs)* ({ #(let #names = #values;)* #announcement unsafe { #update } }));
        Some(Form::Varying)
    }

    /// Walks an `index`, and gives a read of that element and the forms of the index's parts.
    fn locate(&mut self, buffer: Buffer, index: &mut Expr, span: Span) -> (Access, Vec<Form>) {
        let parts: Vec<(Option<usize>, Form)> = match index {
            Expr::Array(array) => array
                .elems
                .iter_mut()
                .enumerate()
                .map(|(axis, part)| (Some(axis), self.expr(part)))
                .collect(),
            plain => vec![(None, self.expr(plain))],
        };
        let access = Access {
            buffer,
            writes: false,
            is_atomic: false,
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
        (access, parts.into_iter().map(|(_, form)| form).collect())
    }
}

pub fn is_compound(operator: &BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&text.as_str())
}
