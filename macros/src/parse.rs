//! From the user's tokens to a description of the module and its kernels.

use crate::include::{self, Included};
use crate::targets::Target;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    AngleBracketedGenericArguments, Attribute, Error, Expr, Ident, Item, ItemFn, ItemMod, Token,
    Type,
};

#[derive(Clone)]
pub struct Module {
    /// The `mod` item, without its content.
    pub shell: ItemMod,
    pub items: Vec<Item>,
    pub kernels: Vec<Kernel>,
    pub targets: Vec<Target>,
    pub listings: bool,
    /// The path of the tilefold crate.
    pub tilefold: TokenStream,
    pub included: Included,
}

#[derive(Clone)]
pub struct Kernel {
    /// The function as the user wrote it.
    pub function: ItemFn,
    pub threads: Expr,
    pub cluster: Option<Expr>,
    pub instances: Vec<Instance>,
}

#[derive(Clone)]
pub struct Instance {
    pub name: Ident,
    /// Whether the user named it, and so gets a type alias.
    pub named: bool,
    pub arguments: Option<AngleBracketedGenericArguments>,
}

impl Instance {
    pub fn symbol(&self) -> String {
        self.name.unraw().to_string()
    }

    pub fn span(&self) -> Span {
        self.arguments.as_ref().map_or(self.name.span(), Spanned::span)
    }
}

/// What a parameter is, as far as its written type tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A read-only view.
    Input,
    View,
    Shared,
    SharedSlice,
    Scratch,
    ClusterScratch,
    Other,
}

/// The role of a type, looking through references and the type aliases among `items`.
pub fn role(of: &Type, items: &[Item]) -> Role {
    let mut of = of;
    // The bound ends a cycle of aliases, which rustc reports.
    for _ in 0..32 {
        of = match of {
            Type::Reference(inner) => &inner.elem,
            Type::Group(inner) => &inner.elem,
            Type::Paren(inner) => &inner.elem,
            Type::Path(path) => {
                let Some(last) = path.path.segments.last() else { break };
                let alias = items.iter().find_map(|item| match item {
                    Item::Type(alias)
                        if path.path.segments.len() == 1 && alias.ident == last.ident =>
                    {
                        Some(&*alias.ty)
                    }
                    _ => None,
                });
                let Some(aliased) = alias else { return named_role(last) };
                aliased
            }
            _ => break,
        };
    }
    Role::Other
}

fn named_role(segment: &syn::PathSegment) -> Role {
    let arguments: Vec<_> = match &segment.arguments {
        syn::PathArguments::AngleBracketed(arguments) => arguments.args.iter().collect(),
        _ => return Role::Other,
    };
    let ends_with = |name: &str| {
        arguments.last().is_some_and(|last| last.to_token_stream().to_string().ends_with(name))
    };
    match segment.ident.to_string().as_str() {
        "View" if arguments.len() < 3 => Role::Input,
        "View" | "ViewMut" => Role::View,
        "Shared" if ends_with("AtLaunch") => Role::SharedSlice,
        "Shared" | "Overlay" => Role::Shared,
        "SharedSlice" => Role::SharedSlice,
        "Scratch" | "ScanScratch" | "SortScratch" | "SelectScratch" => Role::Scratch,
        "ClusterScratch" => Role::ClusterScratch,
        _ => Role::Other,
    }
}

pub fn module(
    attribute: TokenStream,
    mut shell: ItemMod,
    restore: impl FnOnce(&mut [Item]),
    errors: &mut Vec<Error>,
) -> Module {
    let content = shell.content.take().map(|(_, items)| items).unwrap_or_default();
    let (mut items, included) = include::splice(content, errors);
    restore(&mut items);
    let kernels = items.iter_mut().filter_map(|item| match item {
        Item::Fn(function) => kernel(function, errors),
        _ => None,
    });
    let kernels = kernels.collect();
    let mut module = Module {
        shell,
        items,
        kernels,
        targets: Target::defaults(),
        listings: false,
        tilefold: crate_path(),
        included,
    };

    let options = syn::meta::parser(|meta| module.option(&meta));
    errors.extend(options.parse2(attribute).err());
    match Target::overridden() {
        Ok(Some(targets)) => module.targets = targets,
        Ok(None) => {}
        Err(message) => errors.push(Error::new(Span::call_site(), message)),
    }
    module.targets.sort();
    module.targets.dedup();
    module
}

fn crate_path() -> TokenStream {
    let name = match proc_macro_crate::crate_name("tilefold") {
        Ok(proc_macro_crate::FoundCrate::Name(name)) => name,
        _ => "tilefold".to_owned(),
    };
    let name = Ident::new(&name, Span::call_site());
    quote!(::#name)
}

fn parenthesized<T>(
    input: ParseStream<'_>,
    each: fn(ParseStream<'_>) -> syn::Result<T>,
) -> syn::Result<Vec<T>> {
    let content;
    let parentheses = syn::parenthesized!(content in input);
    let list = Punctuated::<T, Token![,]>::parse_terminated_with(&content, each)?;
    if list.is_empty() {
        return Err(Error::new(parentheses.span.join(), "this list is empty"));
    }
    Ok(list.into_iter().collect())
}

/// A name such as `gfx10-3-generic` is several tokens.
fn target(input: ParseStream<'_>) -> syn::Result<Target> {
    let first: Ident = input.parse()?;
    let mut name = first.to_string();
    while input.parse::<Option<Token![-]>>()?.is_some() {
        name += &format!("-{}", input.parse::<proc_macro2::TokenTree>()?);
    }
    Target::named(&name).map_err(|message| Error::new(first.span(), message))
}

impl Module {
    fn option(&mut self, meta: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<()> {
        if meta.path.is_ident("targets") {
            self.targets = parenthesized(meta.input, target)?;
        } else if meta.path.is_ident("listings") {
            self.listings = true;
        } else {
            return Err(meta.error("`kernels` takes `targets(..)` and `listings`"));
        }
        Ok(())
    }
}

pub fn is_kernel_attribute(attribute: &Attribute) -> bool {
    attribute.path().is_ident("kernel")
}

/// Takes the `#[kernel]` attribute off a function, if it has one.
fn kernel(function: &mut ItemFn, errors: &mut Vec<Error>) -> Option<Kernel> {
    let attribute =
        function.attrs.extract_if(.., |attribute| is_kernel_attribute(attribute)).last()?;
    let (mut threads, mut cluster, mut listed) = (None, None, Vec::new());
    let options = |meta: syn::meta::ParseNestedMeta<'_>| {
        if meta.path.is_ident("threads") {
            threads = Some(meta.value()?.parse()?);
        } else if meta.path.is_ident("cluster") {
            cluster = Some(meta.value()?.parse()?);
        } else if meta.path.is_ident("instances") {
            listed = parenthesized(meta.input, |input| {
                let name: Option<Ident> = input.parse()?;
                if name.is_some() {
                    input.parse::<Token![=]>()?;
                }
                Ok((name, input.parse()?))
            })?;
        } else {
            return Err(
                meta.error("`kernel` takes `threads = ..`, `cluster = ..` and `instances(..)`")
            );
        }
        Ok(())
    };
    let parsed = if matches!(attribute.meta, syn::Meta::Path(_)) {
        Ok(())
    } else {
        attribute.parse_nested_meta(options)
    };
    let missing = || {
        Error::new_spanned(&attribute, "a kernel needs its block size: `#[kernel(threads = 256)]`")
    };
    let threads = parsed
        .and_then(|()| threads.ok_or_else(missing))
        .map_err(|error| errors.push(error))
        .ok()?;

    let own_name = &function.sig.ident;
    let mut instances: Vec<_> = (listed.into_iter().enumerate())
        .map(|(number, (name, arguments))| Instance {
            named: name.is_some(),
            name: name.unwrap_or_else(|| format_ident!("{own_name}_{number}")),
            arguments: Some(arguments),
        })
        .collect();
    if instances.is_empty() && function.sig.generics.params.is_empty() {
        instances.push(Instance { name: own_name.clone(), named: false, arguments: None });
    }
    Some(Kernel { function: function.clone(), threads, cluster, instances })
}
