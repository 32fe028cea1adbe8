//! The mistakes that show in a module's syntax.

use crate::parse::{Kernel, Module, is_kernel_attribute};
use std::collections::HashSet;
use syn::visit::{self, Visit};
use syn::{Attribute, Error, FnArg, ReturnType, Type};

/// Refuses a function that cannot be a kernel.
fn kernel(kernel: &Kernel) -> syn::Result<()> {
    let signature = &kernel.function.sig;
    if let ReturnType::Type(_, output) = &signature.output {
        return Err(Error::new_spanned(
            output,
            "a kernel returns nothing; write its results to a `ViewMut`",
        ));
    }
    if signature.asyncness.is_some() || signature.abi.is_some() {
        return Err(Error::new_spanned(
            &signature.ident,
            "a kernel is a plain `fn`, neither `async` nor `extern`",
        ));
    }
    if let Some(lifetime) = signature.generics.lifetimes().next() {
        return Err(Error::new_spanned(lifetime, "a kernel has no lifetime parameters"));
    }
    for input in &signature.inputs {
        let message = match input {
            FnArg::Receiver(_) => "a kernel is a free function",
            FnArg::Typed(typed) => match &*typed.ty {
                Type::ImplTrait(_) => {
                    "a kernel cannot take `impl Trait`; name a type parameter and list its `instances`"
                }
                Type::Reference(_) | Type::Ptr(_) => {
                    "a reference or pointer cannot cross to a GPU; take a `View<T>` or a `ViewMut<T>`, or a number by value"
                }
                _ => continue,
            },
        };
        return Err(Error::new_spanned(input, message));
    }

    let params = &signature.generics.params;
    if kernel.instances.is_empty() {
        let message = "a generic kernel needs its instances listed: `#[kernel(threads = .., instances(<A>, name = <B>))]`";
        return Err(Error::new_spanned(params, message));
    }
    for instance in &kernel.instances {
        if let Some(given) =
            instance.arguments.as_ref().filter(|given| given.args.len() != params.len())
        {
            let message = format!(
                "an instance gives one argument for each generic parameter: {}, not {}",
                params.len(),
                given.args.len()
            );
            return Err(Error::new_spanned(given, message));
        }
        if !instance.symbol().is_ascii() {
            return Err(Error::new_spanned(
                &instance.name,
                "a kernel's name must be ASCII, as PTX demands",
            ));
        }
    }
    Ok(())
}

/// A function that cannot be a kernel stays a plain function.
pub fn module(module: &mut Module, errors: &mut Vec<Error>) {
    module.kernels.retain(|each| kernel(each).map_err(|error| errors.push(error)).is_ok());
    let mut symbols = HashSet::new();
    let unconditional =
        module.kernels.iter().filter(|kernel| !is_conditional(&kernel.function.attrs));
    for instance in unconditional.flat_map(|kernel| &kernel.instances) {
        if !symbols.insert(instance.symbol()) {
            errors.push(Error::new(
                instance.name.span(),
                format!("two kernels are named `{}`", instance.symbol()),
            ));
        }
    }
    let mut search = Search(errors);
    module.items.iter().for_each(|item| search.visit_item(item));
}

pub fn is_conditional(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg"))
}

/// Finds what needs the host. Code under a `#[cfg]` is passed over, since it may be for the host only.
struct Search<'a>(&'a mut Vec<Error>);

impl Search<'_> {
    fn root(&mut self, root: &syn::Ident) {
        if root == "std" || root == "alloc" {
            self.0.push(Error::new(
                root.span(),
                format!("a GPU has no `{root}`: use `core`, and `tilefold::math` for floats"),
            ));
        }
    }
}

macro_rules! unless_conditional {
    ($($method:ident $node:ident)*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            if !is_conditional(&node.attrs) {
                visit::$method(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Search<'_> {
    unless_conditional! {
        visit_item_fn ItemFn visit_item_mod ItemMod visit_item_impl ItemImpl visit_item_use ItemUse
        visit_item_const ItemConst visit_item_static ItemStatic visit_item_struct ItemStruct
        visit_impl_item_fn ImplItemFn visit_stmt_macro StmtMacro visit_local Local visit_expr_block ExprBlock
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if is_kernel_attribute(attribute) {
            self.0.push(Error::new_spanned(
                attribute,
                "a kernel is a function at the top level of its `kernels` module",
            ));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.root(&path.segments[0].ident);
        }
        visit::visit_path(self, path);
    }

    fn visit_use_path(&mut self, path: &syn::UsePath) {
        self.root(&path.ident);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let needs_std = ["print", "println", "eprint", "eprintln", "dbg", "format", "vec"];
        if let Some(name) = needs_std.iter().find(|name| call.path.is_ident(name)) {
            let message = format!(
                "`{name}!` needs `std`, which a GPU lacks; print with `tilefold::sim_println!`, or put `#[cfg(test)]` on the statement"
            );
            self.0.push(Error::new_spanned(&call.path, message));
        }
        visit::visit_macro(self, call);
    }
}
