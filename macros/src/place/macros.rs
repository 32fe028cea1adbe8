//! Calls of macros, which may hide a jump, an assignment or a new variable.
//!
//! | the macro is | the walk |
//! |---|---|
//! | a `macro_rules!` of the module or the function | reads its expansion |
//! | one of `core`'s, such as `assert!` | knows that it does only what its arguments say |
//! | any other | takes it to do all three, or has the compiler check that it does not: see `assume` |

use super::access::Guard;
use super::form::Form;
use super::names::words;
use super::rules::{expand, marked, unmarked};
use super::walk::{Binding, Event, Walker};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use std::collections::BTreeSet;
use syn::parse::Parser;
use syn::{Block, Ident, Macro, Stmt, parse_quote};

/// rustc's own limit is 128, but each level here takes far more stack.
const MAX_DEPTH: usize = 32;

/// The macros of `core`, `std` and tilefold that neither jump nor declare a variable.
const PLAIN: &str = "addr_of addr_of_mut assert assert_eq assert_ne cfg column compile_error concat dbg \
    debug_assert debug_assert_eq debug_assert_ne distribution env eprint eprintln file format format_args \
    include_bytes include_str line matches module_path offset_of option_env panic print println \
    sim_println stringify todo unimplemented unreachable value vec write writeln";

pub fn is_plain(name: &str) -> bool {
    PLAIN.split_whitespace().any(|plain| plain == name)
}

/// A `macro_rules!` inside a function.
#[derive(Clone)]
pub struct Definition {
    name: String,
    rules: TokenStream,
    /// How many variables were in scope there. Its own text sees those.
    pub variables: usize,
}

/// The names of the macros that `tokens` call, and whether each comes after a path.
fn called(tokens: TokenStream) -> Vec<(String, bool)> {
    let tokens = Vec::from_iter(tokens);
    let is = |place: usize, sign: char| matches!(tokens.get(place), Some(TokenTree::Punct(punct)) if punct.as_char() == sign);
    let at = |(place, token): (usize, &TokenTree)| match token {
        TokenTree::Group(group) => called(group.stream()),
        TokenTree::Ident(name)
            if is(place + 1, '!')
                && matches!(tokens.get(place + 2), Some(TokenTree::Group(_)))
                && syn::parse2::<Ident>(name.to_token_stream()).is_ok() =>
        {
            vec![(unmarked(name), place > 1 && is(place - 1, ':') && is(place - 2, ':'))]
        }
        _ => Vec::new(),
    };
    tokens.iter().enumerate().flat_map(at).collect()
}

impl Walker<'_, '_> {
    pub fn define(&mut self, item: &syn::ItemMacro) {
        if let Some(name) = item.ident.as_ref().map(unmarked) {
            let (rules, variables) = (item.mac.tokens.clone(), self.scope.len());
            self.macros.push(Definition { name, rules, variables });
        }
    }

    fn definition(&self, name: &str) -> Option<Definition> {
        let outer = || {
            let rules = self.context.names.macros.get(name)?.clone()?;
            Some(Definition { name: name.to_owned(), rules, variables: 0 })
        };
        self.macros.iter().rfind(|local| local.name == name).cloned().or_else(outer)
    }

    /// The text of the module's macros that a call may come to, and whether it comes to no unknown one.
    fn behind(&self, call: &Macro) -> (TokenStream, bool) {
        let (mut text, mut is_known) = (TokenStream::new(), true);
        let (mut waiting, mut seen) = (called(call.to_token_stream()), BTreeSet::new());
        while let Some((name, has_path)) = waiting.pop() {
            match self.definition(&name) {
                Some(own) => {
                    // Under a path it may be another macro of that name.
                    is_known &= !has_path;
                    if seen.insert(name) {
                        waiting.extend(called(own.rules.clone()));
                        text.extend(own.rules);
                    }
                }
                None => {
                    is_known &= is_plain(&name) && !self.context.names.macros.contains_key(&name)
                }
            }
        }
        (text, is_known)
    }

    /// Walks a call of a macro. If it `is_statement`, its variables stay in scope. With the form comes a
    /// statement that has to go before the call, if the compiler is to check something.
    pub fn macro_call(&mut self, call: &Macro, is_statement: bool) -> (Form, Option<TokenStream>) {
        let (text, is_known) = self.behind(call);
        if is_known && let Some(form) = self.read(call, is_statement) {
            return (form, None);
        }
        let mut named = words(call.tokens.clone());
        let mut jumps =
            named.iter().any(|word| word == "return" || word == "break" || word == "continue");
        named.iter().chain(&words(text.clone())).for_each(|word| self.hand_over(word));

        let mut check = None;
        if is_known && text.is_empty() {
            jumps |= has_question_mark(call.tokens.clone());
        } else {
            named.retain(|word| {
                is_statement && syn::parse2::<Ident>(word.to_token_stream()).is_ok()
            });
            let (known, new): (Vec<_>, Vec<_>) =
                named.into_iter().partition(|word| self.variable(word).is_some());
            let new = new.iter().map(Ident::to_string);
            self.maybe_variables.extend(new.filter(|name| !name.starts_with(char::is_uppercase)));
            if self.assumes() && !jumps {
                check = Some(self.check_stays(call, &known));
            } else {
                jumps = true;
                known.iter().for_each(|name| self.forget(name));
            }
        }
        if jumps {
            // No `break` or `continue` goes further than a `return`.
            self.under(&Form::Varying, Guard::default(), |walker| walker.leave(Form::Varying));
        }
        (Form::Varying, check)
    }

    /// Walks the expansion of one of the module's macros.
    fn read(&mut self, call: &Macro, is_statement: bool) -> Option<Form> {
        let definition = self.definition(&unmarked(call.path.get_ident()?))?;
        let (number, names) = (self.place(), self.context.names);
        let is_function = |name: &str| names.free.contains(name);
        let tokens = expand(definition.rules, &call.tokens, number, &is_function)?;
        let mut stmts: Vec<Stmt> = Block::parse_within.parse2(tokens).ok()?;
        if self.in_copy >= MAX_DEPTH {
            return None;
        }
        let mut walk = |walker: &mut Self| {
            let seen = walker.scope[..definition.variables].iter();
            let seen: Vec<_> =
                seen.map(|(name, what)| (marked(name, number), what.clone())).collect();
            walker.scope.extend(seen);
            walker.in_copy += 1;
            let form = walker.statements(&mut stmts);
            walker.in_copy -= 1;
            form
        };
        Some(if is_statement { walk(self) } else { self.scoped(walk) })
    }

    /// Assumes the worst of what a macro does with a name.
    fn hand_over(&mut self, name: &Ident) {
        match self.variable(name) {
            Some(Binding::Buffer(_)) => self.events.push(Event::Collective(name.span())),
            Some(_) => self.assign(&parse_quote!(#name), &Form::Varying),
            None => self.context.escapes(&name.to_string()),
        }
    }

    /// Notes that `name` may be a new variable from here on.
    fn forget(&mut self, name: &Ident) {
        // The rest of the function is divergent, so a new buffer is refused wherever that would matter.
        if !matches!(self.variable(name), Some(Binding::Buffer(_))) {
            self.scope.push((name.clone(), Binding::Value(Form::Varying)));
        }
    }

    /// Code that never runs, and compiles only if `call` does not jump and hides none of `variables`.
    ///
    /// In a closure `break` and `continue` have nowhere to go, and `return` and `?` have the wrong type.
    /// A variable that the macro declared would not live as long as the reference to it.
    fn check_stays(&self, call: &Macro, variables: &[Ident]) -> TokenStream {
        let tilefold = &self.context.module.tilefold;
        let must_stay = quote!(#tilefold::__private::MacroMustNotReturn);
        let outer = Ident::new("__tilefold_outer", Span::mixed_site());
        let is_relied_on = |name: &&Ident| match self.variable(name) {
            Some(Binding::Value(form)) => form != Form::Varying,
            known => matches!(known, Some(Binding::Buffer(_) | Binding::Input)),
        };
        let variables = variables.iter().filter(is_relied_on);
        quote! {
            #[allow(warnings, clippy::all)]
            if false {
                let _ = || -> #must_stay {
                    let #outer;
                    {
                        #call;
                        #outer = (#(&#variables,)*);
                    }
                    let _used = #outer;
                    #must_stay
                };
                // What the closure moved is then still there for the real call.
                loop {}
            };
        }
    }
}

fn has_question_mark(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => has_question_mark(group.stream()),
        TokenTree::Punct(punct) => punct.as_char() == '?',
        _ => false,
    })
}
