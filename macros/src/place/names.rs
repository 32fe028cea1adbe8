//! What the names in a module lead to, as far as its tokens tell.

use super::functions::Function;
use super::macros::is_plain;
use crate::parse::Module;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use syn::visit::{self, Visit};
use syn::{FnArg, Ident};

/// How the names start of the library's functions whose result may differ from thread to thread.
const VARYING_PREFIXES: &[&str] = &["thread_id", "block_stride", "shuffle", "atomic_"];

/// More such names, which count only as they are. Assembly may read any register.
const VARYING: &[&str] =
    &["ballot", "lane_id", "match_all", "match_any", "warp_all", "warp_any", ASSEMBLY];

/// A word that no program has. It stands for the text of a function that `assembly!` declares.
const ASSEMBLY: &str = "assembly!";

/// The scans and sorts, after their scratch. Their names are common ones, so they count only in a module
/// that names that scratch.
const WITH_SCRATCH: &[(&str, &[&str])] = &[
    ("ScanScratch", &["run", "run_from"]),
    ("SelectScratch", &["first_k", "kth"]),
    ("SortScratch", &["compact", "sort", "sort_pairs"]),
];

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
    /// Those of `WITH_SCRATCH` that count in this module.
    collectives: BTreeSet<&'static str>,
    /// The methods, inner functions and functions of assembly that may tell one thread from another.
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
        self.reached(tokens).iter().map(String::as_str).any(|word| {
            VARYING_PREFIXES.iter().any(|start| word.starts_with(start))
                || VARYING.contains(&word)
                || self.collectives.contains(word)
        })
    }

    /// Notes the functions among the `tokens` of a call of `assembly!`.
    fn declare_assembly(&mut self, tokens: TokenStream) {
        let tokens: Vec<String> = tokens.into_iter().map(|token| token.to_string()).collect();
        for pair in tokens.windows(2).filter(|pair| pair[0] == "fn") {
            self.mentions.entry(pair[1].clone()).or_default().insert(ASSEMBLY.to_owned());
            self.thread_dependent.insert(pair[1].clone());
        }
    }
}

struct Search {
    names: Names,
    /// The code that no walk sees.
    unseen: TokenStream,
    in_function: bool,
}

impl Visit<'_> for Search {
    fn visit_ident(&mut self, word: &Ident) {
        let word = word.to_string();
        let rows = WITH_SCRATCH.iter().filter(|(scratch, _)| word == *scratch);
        self.names.collectives.extend(rows.flat_map(|(_, functions)| *functions));
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if call.path.segments.last().is_some_and(|last| last.ident == "assembly") {
            self.names.declare_assembly(call.tokens.clone());
        }
    }

    fn visit_block(&mut self, block: &syn::Block) {
        let outer = std::mem::replace(&mut self.in_function, true);
        visit::visit_block(self, block);
        self.in_function = outer;
    }

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        let Some(name) = item.ident.as_ref().map(Ident::to_string) else {
            self.visit_macro(&item.mac);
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
        self.visit_ident(&rename.ident);
        self.names.mention(&rename.rename.to_string(), rename.ident.to_token_stream());
    }
}

#[cfg(test)]
mod tests {
    /// Whether a barrier may go under `condition`, in a module that also has `items`.
    fn is_uniform(condition: &str, items: &str) -> bool {
        let text = format!(
            "mod m {{ {items} #[kernel(threads = 64)] fn k(x: View<u32>, n: usize, mut s: Shared<u32, S<64>>) {{
                let t = thread_id();
                {condition} {{ s[t] = 1; s[63 - t] += 1; }}
            }} }}"
        );
        let (item, mut errors) = (syn::parse_str(&text).unwrap(), Vec::new());
        let mut module = crate::parse::module(quote::quote!(), item, |_| {}, &mut errors);
        assert!(errors.is_empty(), "{errors:?}");
        crate::place::barriers(&mut module, &mut errors);
        errors.is_empty()
    }

    /// The same for a method whose name is that of a pure one.
    fn is_uniform_in_a_method(call: &str, items: &str) -> bool {
        is_uniform(
            "if n.len() > 0",
            &format!("{items} impl Len for usize {{ fn len(self) -> usize {{ {call} }} }}"),
        )
    }

    #[test]
    fn what_varies_by_lane_is_known_in_a_kernel_and_in_a_method() {
        let scratches = "use tilefold::{scan::ScanScratch, sort::{SelectScratch, SortScratch}};";
        let of_warps =
            "ballot lane_id match_all match_any shuffle_down shuffle_up warp_all warp_any";
        let of_blocks = "compact first_k kth sort sort_pairs n.run n.run_from";
        for name in of_warps.split(' ').chain(of_blocks.split(' ')) {
            assert!(!is_uniform(&format!("if {name}(1) > 0"), scratches), "{name}");
            assert!(!is_uniform_in_a_method(&format!("{name}(1)"), scratches), "{name}");
        }
        for name in of_blocks.split(' ').chain(["ballots"]) {
            assert!(is_uniform_in_a_method(&format!("{name}(1)"), ""), "{name}");
        }
        assert!(!is_uniform_in_a_method("vote(true)", "use tilefold::arch::ballot as vote;"));
        assert!(!is_uniform("if s.atomic_add(0, 1) > 0", ""));
    }

    #[test]
    fn assembly_varies_whatever_its_name() {
        let declared = "tilefold::assembly! { unsafe fn max() -> usize { amd => \"\", _ => 0 } }";
        assert!(is_uniform("if unsafe { max() } > 0", "") && is_uniform_in_a_method("max()", ""));
        assert!(!is_uniform("if unsafe { max() } > 0", declared));
        assert!(!is_uniform_in_a_method("max()", declared));
    }

    #[test]
    fn all_threads_walk_the_same_tiles_of_one_row() {
        assert!(is_uniform("for origin in x.tile_origins::<D>(block_id())", ""));
        assert!(!is_uniform("for origin in x.tile_origins::<D>(t)", ""));
    }
}
