//! Takes the functions out of a module, and puts them back with their barriers.

use super::access::Withdraw;
use super::names::Names;
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Ident, Item, ItemFn, Signature, Stmt, parse_quote};

pub struct Function {
    /// Its place among all functions that have a body.
    pub number: usize,
    pub signature: Signature,
    pub body: Block,
    pub position: Position,
}

#[derive(Clone, Default)]
pub struct Position {
    /// Whether it is at the module's top level. Only calls of those are followed.
    pub is_free: bool,
    /// How many inner modules it is in.
    pub depth: usize,
    /// The functions that the blocks and inner modules around it declare.
    pub neighbours: Vec<Ident>,
}

/// A function with its barriers placed.
pub struct Placed {
    pub number: usize,
    pub body: Block,
    pub has_twin: bool,
    pub errors: Vec<Error>,
}

/// The name of a helper's copy that places no barrier, for the calls that do so for it.
pub fn twin(name: &Ident) -> Ident {
    format_ident!("__announced_{}", name.unraw(), span = name.span())
}

pub fn all(items: &mut [Item]) -> Vec<Function> {
    let mut functions = Vec::new();
    each(items, &mut |signature, body, position| {
        let (number, signature, body) = (functions.len(), signature.clone(), body.clone());
        functions.push(Function { number, signature, body, position });
    });
    functions
}

/// Splits the functions into groups that never call one another, and so are placed each on its own.
pub fn groups<'f>(functions: &'f [Function], names: &Names) -> Vec<Vec<&'f Function>> {
    let mut groups: Vec<(Vec<&Function>, std::collections::BTreeSet<String>)> = Vec::new();
    for function in functions {
        let mut reached = names.reached(function.body.to_token_stream());
        reached.extend(function.position.is_free.then(|| function.signature.ident.to_string()));
        reached.retain(|name| names.free.contains(name));
        let (mut members, joined): (_, Vec<_>) = (
            vec![function],
            groups.extract_if(.., |(_, others)| !others.is_disjoint(&reached)).collect(),
        );
        for (others, their_names) in joined {
            members.extend(others);
            reached.extend(their_names);
        }
        members.sort_by_key(|member| member.number);
        groups.push((members, reached));
    }
    groups.into_iter().map(|(members, _)| members).collect()
}

/// `placed` has every function, in order.
pub fn replace(items: &mut Vec<Item>, placed: Vec<Placed>) {
    let (mut placed, mut twins) = (placed.into_iter(), Vec::new());
    for item in items.iter_mut() {
        let mut has_twin = false;
        each(std::slice::from_mut(item), &mut |_, body, _| {
            let function = placed.next().expect("placing keeps every function");
            *body = function.body;
            has_twin |= function.has_twin;
        });
        if let (Item::Fn(function), true) = (item, has_twin) {
            // Either may have no caller left.
            function.attrs.insert(0, parse_quote!(#[allow(dead_code)]));
            let mut copy = ItemFn { vis: syn::Visibility::Inherited, ..function.clone() };
            copy.sig.ident = twin(&copy.sig.ident);
            copy.attrs.insert(0, parse_quote!(#[allow(non_snake_case)]));
            Withdraw.visit_block_mut(&mut copy.block);
            twins.push(Item::Fn(copy));
        }
    }
    items.append(&mut twins);
}

/// Calls `visit` with every function that has a body, before those inside it.
fn each(items: &mut [Item], visit: &mut dyn FnMut(&Signature, &mut Block, Position)) {
    struct Functions<'a> {
        visit: &'a mut dyn FnMut(&Signature, &mut Block, Position),
        position: Position,
    }

    impl Functions<'_> {
        fn among(&mut self, items: Vec<Ident>, walk: impl FnOnce(&mut Self)) {
            let outer = self.position.clone();
            self.position.neighbours.extend(items);
            walk(self);
            self.position = outer;
        }
    }

    impl VisitMut for Functions<'_> {
        fn visit_item_fn_mut(&mut self, function: &mut ItemFn) {
            (self.visit)(&function.sig, &mut function.block, self.position.clone());
            visit_mut::visit_item_fn_mut(self, function);
        }

        fn visit_impl_item_fn_mut(&mut self, method: &mut syn::ImplItemFn) {
            (self.visit)(&method.sig, &mut method.block, self.position.clone());
            visit_mut::visit_impl_item_fn_mut(self, method);
        }

        fn visit_trait_item_fn_mut(&mut self, method: &mut syn::TraitItemFn) {
            if let Some(body) = &mut method.default {
                (self.visit)(&method.sig, body, self.position.clone());
            }
            visit_mut::visit_trait_item_fn_mut(self, method);
        }

        fn visit_block_mut(&mut self, block: &mut Block) {
            self.among(declared_in(block), |this| visit_mut::visit_block_mut(this, block));
        }

        fn visit_item_mod_mut(&mut self, module: &mut syn::ItemMod) {
            let items = module.content.iter().flat_map(|(_, items)| items);
            self.among(items.filter_map(function_name).collect(), |this| {
                this.position.depth += 1;
                visit_mut::visit_item_mod_mut(this, module);
            });
        }
    }

    let mut functions = Functions { visit, position: Position::default() };
    for item in items {
        if let Item::Fn(function) = item {
            let position = Position { is_free: true, ..Position::default() };
            (functions.visit)(&function.sig, &mut function.block, position);
            functions.visit_block_mut(&mut function.block);
        } else {
            functions.visit_item_mut(item);
        }
    }
}

fn function_name(item: &Item) -> Option<Ident> {
    if let Item::Fn(function) = item { Some(function.sig.ident.clone()) } else { None }
}

/// The functions that are statements of `block`.
pub fn declared_in(block: &Block) -> Vec<Ident> {
    let name = |stmt: &Stmt| if let Stmt::Item(item) = stmt { function_name(item) } else { None };
    block.stmts.iter().filter_map(name).collect()
}
