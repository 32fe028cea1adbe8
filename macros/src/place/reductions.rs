//! A reduction over the whole block gives all threads the same result, whatever each put in.
//!
//! Each thread applies the operator and the `init` itself, so those must be uniform. Whether the
//! reduction spans the block is up to its types, and so a doubt: see `assume`.

use super::form::Form;
use super::names::words;
use super::walk::{Binding, Event, Walker};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, parse_quote};

#[derive(Clone, Copy)]
enum Gives {
    /// A plain value. The scratch is the last argument.
    Value,
    Tile,
    Partial,
    /// Nothing: its result goes to a closure.
    Nothing,
}

/// The type, the function, what it gives, and the places of its operator, `init` and partial.
const REDUCTIONS: &[(&str, &str, Gives, &[usize])] = &[
    ("", "all_reduce", Gives::Value, &[1]),
    ("", "all_reduce_from", Gives::Value, &[1, 2]),
    ("", "all_reduce_if", Gives::Nothing, &[]),
    ("", "block_reduce", Gives::Tile, &[1]),
    ("", "block_reduce_from", Gives::Tile, &[1, 2]),
    ("", "cluster_reduce", Gives::Tile, &[1]),
    ("", "top_k", Gives::Tile, &[1]),
    ("BlockReduce2d", "empty", Gives::Partial, &[0, 1]),
    ("BlockReduce2d", "run", Gives::Partial, &[1, 2]),
    ("BlockReduce2dSync", "run", Gives::Partial, &[0, 1]),
    ("BlockReduce2dCrossWarpSync", "partial", Gives::Partial, &[0, 2]),
    ("BlockReduce2dCrossWarpSync", "run", Gives::Tile, &[0, 2]),
    ("BlockReduce2dLinearCrossWarpSync", "partial", Gives::Partial, &[0, 2]),
    ("BlockReduce2dLinearCrossWarpSync", "run", Gives::Tile, &[0, 2]),
    ("ClusterReduce2d", "run", Gives::Tile, &[0, 2]),
];

/// Whether `call` is of `function`, and if `of_type` is not empty, of that type's.
fn is(call: &syn::ExprCall, of_type: &str, function: &str) -> bool {
    let Expr::Path(path) = &*call.func else { return false };
    let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
    names.next().is_some_and(|name| name == function)
        && (of_type.is_empty() || names.next().is_some_and(|name| name == of_type))
}

impl Walker<'_, '_> {
    /// Walks a call if it is a reduction, or a stage of one.
    pub fn reduction(&mut self, expr: &mut Expr) -> Option<Form> {
        let Expr::Call(call) = expr else { return None };
        if is(call, "BlockReduce2d", "fold")
            && let Some(Binding::Partial(_)) = self.lookup(call.args.first()?)
        {
            // It leaves the `init` alone.
            call.args.iter_mut().skip(1).for_each(|argument| drop(self.expr(argument)));
            return Some(Form::Uniform);
        }
        let &(.., gives, places) = REDUCTIONS.iter().find(|row| is(call, row.0, row.1))?;
        let agreed: Vec<bool> = call.args.iter_mut().map(|each| self.agreed(each)).collect();
        let is_agreed = places.iter().all(|&place| agreed.get(place) == Some(&true));
        Some(self.result(expr, gives, is_agreed))
    }

    /// Walks the arguments of a method if it is `partial.finish(op, scratch)` or
    /// `view.reduce_rows(top, op, scratch)`. Its receiver has been walked, and has the form `receiver`.
    pub fn reducing_method(&mut self, expr: &mut Expr, receiver: &Form) -> Option<Form> {
        let Expr::MethodCall(call) = expr else { return None };
        let (op, is_init_agreed) = match (&*call.method.to_string(), call.args.len()) {
            ("finish", 2) => (0, *receiver == Form::Partial),
            ("reduce_rows", 3) => (1, true),
            _ => return None,
        };
        if *receiver != Form::Partial {
            // It may be the user's own method of that name.
            self.assign(&call.receiver, &Form::Varying);
        }
        let agreed: Vec<bool> = call.args.iter_mut().map(|each| self.agreed(each)).collect();
        Some(self.result(expr, Gives::Tile, agreed[op] && is_init_agreed))
    }

    /// Walks an argument, and says whether it gives all threads the same operator or `init`.
    fn agreed(&mut self, argument: &mut Expr) -> bool {
        // Such as `Custom::new(0, |a, b| a ^ b)`, which names nothing that differs between threads.
        let tokens = argument.to_token_stream();
        let is_custom = words(tokens.clone()).iter().any(|word| word == "Custom")
            && !self.context.names.may_ask_for_thread(tokens.clone())
            && words(tokens).iter().all(|word| self.is_uniform_name(word));
        let form = self.expr(argument);
        form.is_uniform() || form == Form::Partial || is_custom
    }

    fn result(&mut self, expr: &mut Expr, gives: Gives, is_agreed: bool) -> Form {
        if let Gives::Partial = gives {
            return if is_agreed { Form::Partial } else { Form::Varying };
        }
        self.events.push(Event::Barrier);
        if matches!(gives, Gives::Nothing) || !(self.assumes() && is_agreed) {
            return Form::Varying;
        }
        let (tilefold, span) = (&self.context.module.tilefold, expr.span());
        let root = super::access::located(tilefold, span);
        match (gives, &mut *expr) {
            (Gives::Value, Expr::Call(call)) => {
                let scratch = call.args.last_mut().expect("it has an operator");
                let checked = quote_spanned!(span=> #root::__private::block_wide_scratch(#scratch));
                *scratch = parse_quote!(#checked);
            }
            _ => {
                let checked = quote_spanned!(span=> #root::__private::block_wide(#expr));
                *expr = parse_quote!(#checked);
            }
        }
        self.derived([])
    }
}
