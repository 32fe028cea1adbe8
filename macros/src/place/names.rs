//! What the names in a module lead to, as far as its tokens tell.

use super::functions::Function;
use super::macros::is_plain;
use crate::parse::Module;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use syn::visit::{self, Visit};
use syn::{FnArg, Ident};

#[derive(Default)]
pub struct Names {
    /// The functions at the top level.
    pub free: BTreeSet<String>,
    /// Those of them that are renamed by a `use`, or that items made by a macro may call.
    pub called_unseen: BTreeSet<String>,
    /// The rules of each `macro_rules!` outside a function, or `None` if the name has several.
    pub macros: BTreeMap<String, Option<TokenStream>>,
    /// The words in all functions and macros of a name.
    mentions: BTreeMap<String, BTreeSet<String>>,
    /// The methods and inner functions that may tell one thread from another.
    pub thread_dependent: BTreeSet<String>,
    /// The methods that take `&mut self`.
    pub mutating: BTreeSet<String>,
}

/// Every identifier in `tokens`.
pub fn words(tokens: TokenStream) -> Vec<Ident> {
    let inside = |token| match token {
        TokenTree::Ident(word) => vec![word],
        TokenTree::Group(group) => words(group.stream()),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(inside).collect()
}

impl Names {
    pub fn new(module: &Module, functions: &[Function]) -> Names {
        let mut names = Names::default();
        for Function { signature, body, position, .. } in functions {
            let name = signature.ident.to_string();
            names.mention(&name, body.to_token_stream());
            if position.is_free {
                names.free.insert(name);
            } else if matches!(signature.inputs.first(), Some(FnArg::Receiver(own)) if own.reference.is_some() && own.mutability.is_some())
            {
                names.mutating.insert(name);
            }
        }
        let mut search = Search { names, unseen: TokenStream::new(), in_function: false };
        module.items.iter().for_each(|item| search.visit_item(item));
        let Search { mut names, unseen, .. } = search;
        let through_macros = |name: &str| names.macros.contains_key(name);
        names.called_unseen = &names.follow(unseen, through_macros) & &names.free;
        // Those name a kernel for its launcher.
        for kernel in &module.kernels {
            names.called_unseen.remove(&kernel.function.sig.ident.to_string());
        }
        for function in functions.iter().filter(|function| !function.position.is_free) {
            if names.may_ask_for_thread(function.body.to_token_stream()) {
                names.thread_dependent.insert(function.signature.ident.to_string());
            }
        }
        names
    }

    fn mention(&mut self, name: &str, tokens: TokenStream) {
        let mentions = self.mentions.entry(name.to_owned()).or_default();
        mentions.extend(words(tokens).iter().map(Ident::to_string));
    }

    /// The words in `tokens`, in the functions and macros that those name, and so on.
    pub fn reached(&self, tokens: TokenStream) -> BTreeSet<String> {
        self.follow(tokens, |_| true)
    }

    fn follow(&self, tokens: TokenStream, enters: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let mut waiting: Vec<String> = words(tokens).iter().map(Ident::to_string).collect();
        let mut reached = BTreeSet::new();
        while let Some(word) = waiting.pop() {
            if !reached.contains(&word) && enters(&word) {
                waiting.extend(self.mentions.get(&word).into_iter().flatten().cloned());
            }
            reached.insert(word);
        }
        reached
    }

    /// Whether code with these tokens may tell one thread from another, variables aside.
    pub fn may_ask_for_thread(&self, tokens: TokenStream) -> bool {
        const SOURCES: &[&str] = &["thread_id", "block_stride", "shuffle", "atomic_"];
        self.reached(tokens).iter().any(|word| SOURCES.iter().any(|start| word.starts_with(start)))
    }
}

struct Search {
    names: Names,
    /// The code that no walk sees.
    unseen: TokenStream,
    in_function: bool,
}

impl Visit<'_> for Search {
    fn visit_block(&mut self, block: &syn::Block) {
        let outer = std::mem::replace(&mut self.in_function, true);
        visit::visit_block(self, block);
        self.in_function = outer;
    }

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        let Some(name) = item.ident.as_ref().map(Ident::to_string) else {
            if !item.mac.path.segments.last().is_some_and(|last| is_plain(&last.ident.to_string()))
            {
                item.mac.to_tokens(&mut self.unseen);
            }
            return;
        };
        self.names.mention(&name, item.mac.tokens.clone());
        if !self.in_function {
            let entry = self.names.macros.entry(name);
            entry.and_modify(|rules| *rules = None).or_insert(Some(item.mac.tokens.clone()));
        }
    }

    fn visit_impl_item_macro(&mut self, item: &syn::ImplItemMacro) {
        item.mac.to_tokens(&mut self.unseen);
    }

    fn visit_trait_item_macro(&mut self, item: &syn::TraitItemMacro) {
        item.mac.to_tokens(&mut self.unseen);
    }

    fn visit_use_rename(&mut self, rename: &syn::UseRename) {
        rename.ident.to_tokens(&mut self.unseen);
    }
}
