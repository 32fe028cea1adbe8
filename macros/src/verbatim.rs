//! Makes errors and reports point into an included file.
//!
//! Tokens that a macro reads from disk have no place in their file. Only rustc's own `include!` gives
//! them one. So where the passes change nothing in a file but its kernels, the expansion has three steps:
//!
//! 1. `kernels` leaves the file to `include!`, and holds back its kernels and all that it generates.
//! 2. There, each `#[kernel]` is the attribute [`hand_over`]. It turns its function into a
//!    `macro_rules!` that passes the tokens on.
//! 3. Those macros call one another, and the last calls `resume`. That runs the passes again with the
//!    kernels' true tokens, and gives what the first step held back.

use crate::expand::Expansion;
use crate::include::{Inclusion, respan};
use crate::parse::{Module, is_kernel_attribute};
use crate::{editor, validate};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Item, ItemFn, ItemMod};

/// Each kernel takes a level of macro recursion, of which rustc allows 128.
const MAX_HANDED_OVER: usize = 48;

/// The attributes that do the same before `#[kernel]` as after it.
const INERT: &[&str] = &["allow", "cfg", "deny", "doc", "expect", "inline", "kernel", "warn"];

fn as_kernel(item: &Item) -> Option<&ItemFn> {
    let Item::Fn(function) = item else { return None };
    function.attrs.iter().any(is_kernel_attribute).then_some(function)
}

fn has_token(node: &impl ToTokens, wanted: &impl Fn(&str) -> bool) -> bool {
    node.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Group(group) => has_token(&group.stream(), wanted),
        token => wanted(&token.to_string()),
    })
}

/// A `macro_rules!` cannot repeat a `$`.
fn fits_in_macro(kernel: &impl ToTokens) -> bool {
    !has_token(kernel, &|token| token == "$")
}

fn macro_of(kernel: &ItemFn) -> Ident {
    format_ident!("__tilefold_kernel_{}", kernel.sig.ident.unraw(), span = Span::call_site())
}

/// Whether the program stays the same if rustc includes the file, and its kernels move to the end.
/// `items` are the module's, as the host gets them.
fn can_be_verbatim(file: &Inclusion, items: &[Item]) -> bool {
    let text = |item: &Item| item.to_token_stream().to_string();
    let is_safe = |(read, place): (&Item, usize)| {
        let Some(kernel) = as_kernel(read) else { return text(read) == text(&items[place]) };
        let is_defined_later = |name: &str| {
            let defines = |item: &Item| matches!(item, Item::Macro(call) if call.ident.as_ref().is_some_and(|own| own == name));
            items[place..].iter().any(defines)
        };
        kernel.attrs.iter().all(|each| INERT.iter().any(|name| each.path().is_ident(name)))
            && !has_token(kernel, &is_defined_later)
    };
    // These find their files from the module's, as the device build does.
    let reads_files = |token: &str| matches!(token, "include" | "include_bytes" | "include_str");
    file.items.iter().zip(file.places.clone()).all(is_safe)
        && !file.items.iter().any(|item| has_token(item, &reads_files))
}

/// The first step. `source` is the macro's input.
pub fn begin(module: &Module, mut expansion: Expansion, source: TokenStream) -> TokenStream {
    let files = module.included.plain.iter().filter(|_| !editor::is_expanding());
    let files: Vec<_> = files.filter(|file| can_be_verbatim(file, &expansion.items)).collect();
    let (mut held, mut macros, tilefold) = (Vec::new(), Vec::new(), &module.tilefold);
    for Inclusion { path, places, items } in files.iter().rev() {
        for (kernel, place) in items.iter().map(as_kernel).zip(places.clone()) {
            held.extend(kernel.map(|_| place));
            let is_sure = |kernel: &&ItemFn| !validate::is_conditional(&kernel.attrs);
            macros.extend(kernel.filter(is_sure).filter(fits_in_macro).map(macro_of));
        }
        let include = Item::Verbatim(quote_spanned!(path.span()=> ::core::include!(#path);));
        expansion.items.splice(places.clone(), [include]);
    }
    if !files.is_empty() {
        expansion.items.push(Item::Verbatim(quote! {
            #[allow(unused_imports)]
            use #tilefold::__private::hand_over as kernel;
        }));
    }
    if !held.is_empty() {
        macros.truncate(MAX_HANDED_OVER);
        macros.push(format_ident!("__tilefold_resume"));
        let (first, rest) = (&macros[0], &macros[1..]);
        expansion.generated = quote! {
            macro_rules! __tilefold_resume {
                ([] {$($attribute:tt)*} $($kernels:tt)*) => { $($attribute)* mod kernels { $($kernels)* } };
            }
            #first! { [#(#rest)*] { #[#tilefold::__private::resume([#(#held)*] #source)] } }
        };
        expansion.errors.clear();
    }
    expansion.in_module(module)
}

/// The second step.
pub fn hand_over(options: TokenStream, function: TokenStream) -> TokenStream {
    // rustc or the third step reports whatever is wrong with it.
    let parsed = syn::parse2::<ItemFn>(function.clone()).ok();
    let Some(kernel) = parsed.filter(|_| fits_in_macro(&function)) else { return quote!() };
    let name = macro_of(&kernel);
    quote! {
        #[allow(unused_macros)]
        macro_rules! #name {
            ([$next:ident $($rest:ident)*] $($tokens:tt)*) => {
                $next! { [$($rest)*] $($tokens)* #[kernel(#options)] #function }
            };
        }
    }
}

/// What the first step passes to the third.
pub struct Resumed {
    /// The places of the kernels that were held back.
    held: Vec<usize>,
    pub options: TokenStream,
    pub module: ItemMod,
}

impl Parse for Resumed {
    fn parse(input: ParseStream<'_>) -> syn::Result<Resumed> {
        let places = input.parse::<proc_macro2::Group>()?.stream().into_iter();
        let place = |token: TokenTree| syn::parse2::<syn::LitInt>(token.into())?.base10_parse();
        Ok(Resumed {
            held: places.map(place).collect::<syn::Result<_>>()?,
            options: input.parse::<proc_macro2::Group>()?.stream(),
            module: input.parse()?,
        })
    }
}

impl Resumed {
    /// Puts the kernels that were handed over in place of those in `items` that were read from disk.
    pub fn restore(&self, handed_over: TokenStream, items: &mut [Item]) {
        // As part of a macro's output, a token would have that macro's line in the simulator's reports.
        let as_written = |span: Span| span.resolved_at(self.module.ident.span());
        let content = syn::parse2::<ItemMod>(respan(handed_over, &as_written)).ok();
        let kernels = content.and_then(|module| module.content).map(|(_, items)| items);
        for kernel in kernels.iter().flatten().filter_map(as_kernel) {
            for &place in &self.held {
                if let Some(Item::Fn(read)) = items.get_mut(place)
                    && read.sig.ident == kernel.sig.ident
                {
                    *read = kernel.clone();
                }
            }
        }
    }

    /// The third step's output.
    pub fn finish(&self, Expansion { items, generated, errors }: Expansion) -> TokenStream {
        let kernels = self.held.iter().filter_map(|&place| items.get(place));
        quote!(#(#errors)* #(#kernels)* #generated)
    }
}
