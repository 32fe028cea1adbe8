//! Takes `#[cfg(test)]` code out of the module that a GPU gets.
//!
//! rustc would drop it too, but later. By then it would have had barriers placed around it, and the
//! crates that it names, such as dev-dependencies that need `std`, would have been built for the GPU.

use crate::parse::Module;
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Meta, Token};

/// The module without its test code, if it has any.
pub fn without(module: &Module) -> Option<Module> {
    let mut search = Search(false);
    module.items.iter().for_each(|item| search.visit_item(item));
    let mut module = search.0.then(|| module.clone())?;
    module.items.retain(is_kept);
    module.items.iter_mut().for_each(|item| Strip.visit_item_mut(item));
    module.kernels.retain(|kernel| is_kept(&kernel.function));
    module.kernels.iter_mut().for_each(|kernel| Strip.visit_item_fn_mut(&mut kernel.function));
    Some(module)
}

/// Whether `condition` can hold only in a test.
fn needs_test(condition: &Meta) -> bool {
    match condition {
        Meta::Path(name) => name.is_ident("test"),
        Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .is_ok_and(|parts| parts.iter().any(needs_test)),
        _ => false,
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && needs_test(&attribute.meta)
}

/// syn has no one way to the attributes of any node, but they start its tokens.
fn is_kept(node: &impl ToTokens) -> bool {
    let attributes = |input: ParseStream<'_>| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<TokenStream>().map(|_| attributes)
    };
    !attributes.parse2(node.to_token_stream()).is_ok_and(|all| all.iter().any(is_for_tests))
}

struct Search(bool);

impl Visit<'_> for Search {
    fn visit_attribute(&mut self, attribute: &Attribute) {
        self.0 |= is_for_tests(attribute);
    }
}

struct Strip;

macro_rules! from_lists {
    ($($method:ident $node:ident $list:ident)*) => {$(
        fn $method(&mut self, node: &mut syn::$node) {
            node.$list.retain(is_kept);
            visit_mut::$method(self, node);
        }
    )*};
}

macro_rules! from_fields {
    ($($method:ident $node:ident $list:ident)*) => {$(
        fn $method(&mut self, node: &mut syn::$node) {
            let fields = std::mem::take(&mut node.$list).into_pairs();
            node.$list = fields.filter(|field| is_kept(field.value())).collect();
            visit_mut::$method(self, node);
        }
    )*};
}

impl VisitMut for Strip {
    from_lists! {
        visit_block_mut Block stmts visit_expr_match_mut ExprMatch arms
        visit_item_impl_mut ItemImpl items visit_item_trait_mut ItemTrait items
    }

    from_fields! { visit_fields_named_mut FieldsNamed named visit_expr_struct_mut ExprStruct fields }

    fn visit_item_mod_mut(&mut self, module: &mut syn::ItemMod) {
        module.content.iter_mut().for_each(|(_, items)| items.retain(is_kept));
        visit_mut::visit_item_mod_mut(self, module);
    }
}
