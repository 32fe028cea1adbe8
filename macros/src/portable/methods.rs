//! The methods that floats have in `std` and not in `core`.

use crate::emit;
use crate::parse::Module;
use crate::validate::is_conditional;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, UseTree, parse_quote};

/// Those whose result IEEE 754 fixes, and which a GPU therefore gets: whether each is `const`, and its
/// arguments.
#[cfg(feature = "device")]
pub const EXACT: &[(&str, &str, &[&str])] = &[
    ("ceil", "const", &[]),
    ("div_euclid", "", &["by"]),
    ("floor", "const", &[]),
    ("fract", "const", &[]),
    ("mul_add", "const", &["factor", "addend"]),
    ("rem_euclid", "", &["by"]),
    ("round", "const", &[]),
    ("round_ties_even", "const", &[]),
    ("sqrt", "", &[]),
    ("trunc", "const", &[]),
];

/// Those whose bits depend on the host's maths library or on optimisation, by their number of arguments.
const INEXACT: [&str; 2] = [
    "acos acosh asin asinh atan atanh cbrt cos cosh exp exp2 exp_m1 ln ln_1p log10 log2 sin sin_cos sinh tan tanh",
    "abs_sub atan2 hypot log powf powi",
];

/// The module's items, changed so that rustc warns of each inexact method that is called on a float,
/// and further items that only warn.
pub fn with_warnings(module: &Module) -> (Vec<syn::Item>, Vec<TokenStream>) {
    let tilefold = module.tilefold.clone().into_iter().last().map(|name| name.to_string());
    let known = ["$crate", "core", "crate", "half", "libm", "self", "super"].map(str::to_owned);
    let mut traits =
        Traits { own: known.into_iter().chain(tilefold).collect(), ..Traits::default() };
    module.items.iter().for_each(|item| traits.visit_item(item));
    let mut items = module.items.clone();
    let mut marker =
        Marker { tilefold: &module.tilefold, traits, marks: None, warnings: Vec::new() };
    items.iter_mut().for_each(|item| marker.visit_item_mut(item));
    (items, marker.warnings)
}

/// The traits that could give a float such a method on a GPU, where it then builds.
#[derive(Default)]
struct Traits {
    /// The methods of the module's own.
    methods: BTreeSet<String>,
    /// The first name of each import that may be a trait, such as `num_traits::Float`.
    sources: BTreeSet<String>,
    /// The first names that bring no such trait from another crate.
    own: Vec<String>,
}

impl Visit<'_> for Traits {
    fn visit_trait_item_fn(&mut self, method: &syn::TraitItemFn) {
        self.methods.insert(method.sig.ident.to_string());
        visit::visit_trait_item_fn(self, method);
    }

    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        fn may_be_trait(tree: &UseTree) -> bool {
            let is_camel_case = |name: &Ident| {
                let name = name.to_string();
                name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
            };
            match tree {
                UseTree::Path(path) => may_be_trait(&path.tree),
                UseTree::Name(name) => is_camel_case(&name.ident),
                UseTree::Rename(rename) => is_camel_case(&rename.ident),
                UseTree::Glob(_) => true,
                UseTree::Group(group) => group.items.iter().any(may_be_trait),
            }
        }
        match &import.tree {
            tree if !may_be_trait(tree) => {}
            UseTree::Path(path) => _ = self.sources.insert(path.ident.to_string()),
            _ => _ = self.sources.insert(String::new()),
        }
    }

    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Mod(module) => self.own.push(module.ident.to_string()),
            syn::Item::Enum(variants) => self.own.push(variants.ident.to_string()),
            _ => {}
        }
        visit::visit_item(self, item);
    }
}

impl Traits {
    fn may_have(&self, method: &str) -> bool {
        self.methods.contains(method) || self.sources.iter().any(|root| !self.own.contains(root))
    }
}

struct Marker<'a> {
    tilefold: &'a TokenStream,
    traits: Traits,
    /// How many calls were marked in the present function. `None` where only `const` code can be.
    marks: Option<usize>,
    warnings: Vec<TokenStream>,
}

impl Marker<'_> {
    fn is_lacking(&self, method: &Ident, names: &str) -> bool {
        let method = method.to_string();
        names.split(' ').any(|name| name == method) && !self.traits.may_have(&method)
    }

    fn function(&mut self, signature: &syn::Signature, body: &mut syn::Block) {
        let outer = std::mem::replace(&mut self.marks, signature.constness.is_none().then_some(0));
        self.visit_block_mut(body);
        if std::mem::replace(&mut self.marks, outer) > Some(0) {
            let tilefold = self.tilefold;
            let import = quote!(use #tilefold::__private::NotStdFloat as _;);
            body.stmts.insert(0, parse_quote!(#[allow(unused_imports)] #import));
        }
    }

    /// Passes the receiver of `call` through a method that is deprecated for floats alone.
    fn mark(&self, call: &syn::ExprMethodCall) -> Expr {
        let (tilefold, receiver) = (self.tilefold, without_parentheses(&call.receiver));
        let method = Ident::new("in_the_simulator", call.method.span());
        let only = |value: TokenStream| quote!(#tilefold::__private::Only(#value).#method());
        let is_place = matches!(
            receiver,
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Macro(_)
        ) || matches!(receiver, Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Deref(_)));
        if !is_place {
            let receiver = Box::new(Expr::Verbatim(only(quote!(#receiver))));
            return syn::ExprMethodCall { receiver, ..call.clone() }.into();
        }
        // A place must not be moved, so a branch that is never taken looks at its address. A field
        // of a packed struct has only a raw one, and a constant's field has none.
        let is_variable_s_field = matches!(receiver, Expr::Field(_)) && is_in_variable(receiver);
        let check = only(if is_variable_s_field {
            quote!(&raw const #receiver)
        } else {
            quote!(&#receiver)
        });
        let call = syn::ExprMethodCall { attrs: Vec::new(), ..call.clone() };
        Expr::Verbatim(quote_spanned! {proc_macro2::Span::mixed_site()=>
            (if false { #check; ::core::unreachable!() }, #call).1
        })
    }
}

fn without_parentheses(expression: &Expr) -> &Expr {
    match expression {
        Expr::Paren(inner) => without_parentheses(&inner.expr),
        Expr::Group(inner) => without_parentheses(&inner.expr),
        _ => expression,
    }
}

fn is_in_variable(place: &Expr) -> bool {
    match without_parentheses(place) {
        Expr::Field(field) => is_in_variable(&field.base),
        Expr::Index(index) => is_in_variable(&index.expr),
        Expr::Unary(unary) => matches!(unary.op, syn::UnOp::Deref(_)),
        Expr::Path(path) => path
            .path
            .get_ident()
            .is_some_and(|name| !name.to_string().starts_with(char::is_uppercase)),
        _ => false,
    }
}

/// Code under a `#[cfg]` is passed over, since it may be for the host only.
macro_rules! unless_conditional {
    ($($method:ident $node:ident)*) => {$(
        fn $method(&mut self, node: &mut syn::$node) {
            if !is_conditional(&node.attrs) {
                visit_mut::$method(self, node);
            }
        }
    )*};
}

macro_rules! in_constant {
    ($($method:ident $node:ident)*) => {$(
        fn $method(&mut self, _: &mut syn::$node) {}
    )*};
}

impl VisitMut for Marker<'_> {
    unless_conditional! {
        visit_item_mod_mut ItemMod visit_item_impl_mut ItemImpl visit_item_trait_mut ItemTrait
        visit_local_mut Local visit_expr_block_mut ExprBlock visit_expr_call_mut ExprCall
        visit_expr_if_mut ExprIf visit_expr_for_loop_mut ExprForLoop visit_arm_mut Arm
    }

    in_constant! {
        visit_item_const_mut ItemConst visit_item_static_mut ItemStatic visit_expr_const_mut ExprConst
        visit_type_mut Type visit_generic_argument_mut GenericArgument
    }

    fn visit_expr_repeat_mut(&mut self, array: &mut syn::ExprRepeat) {
        self.visit_expr_mut(&mut array.expr);
    }

    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        if !is_conditional(&function.attrs) {
            self.function(&function.sig, &mut function.block);
        }
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        if !is_conditional(&function.attrs) {
            self.function(&function.sig, &mut function.block);
        }
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        if let Some(body) = function.default.as_mut().filter(|_| !is_conditional(&function.attrs)) {
            self.function(&function.sig, body);
        }
    }

    fn visit_expr_path_mut(&mut self, path: &mut syn::ExprPath) {
        if let [float, method] = Vec::from_iter(&path.path.segments)[..]
            && (float.ident == "f32" || float.ident == "f64")
            && INEXACT.iter().any(|names| self.is_lacking(&method.ident, names))
        {
            let message = "a GPU does not have this method of `std`, so the kernel runs only in the simulator; use `tilefold::math`, or the `libm` crate";
            self.warnings.push(emit::warning(method.ident.span(), message));
        }
    }

    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        if matches!(expression, Expr::MethodCall(call) if is_conditional(&call.attrs)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expression);
        if let Expr::MethodCall(call) = expression
            && let Some(marks) = self.marks
            && call.turbofish.is_none()
            && INEXACT
                .get(call.args.len())
                .is_some_and(|names| self.is_lacking(&call.method, names))
        {
            *expression = self.mark(call);
            self.marks = Some(marks + 1);
        }
    }
}
