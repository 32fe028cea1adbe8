//! The procedural macros of tilefold. Use them through that crate, which documents them.
//!
//! `kernels` parses a module, validates it, places its barriers and expands it. The expansion calls
//! `build_images`, which is the device build.

#[cfg(feature = "device")]
mod device;
mod editor;
mod emit;
mod expand;
mod include;
mod parse;
mod place;
mod portable;
mod process;
mod targets;
mod test_code;
mod validate;
mod verbatim;

use proc_macro::TokenStream;
use quote::quote;

/// Compiles a module of plain Rust for GPUs, and gives each kernel in it a typed launcher.
#[proc_macro_attribute]
pub fn kernels(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let (options, item) = (attribute.into(), syn::parse_macro_input!(item as syn::ItemMod));
    let source = quote!((#options) #item);
    let (module, expansion) = passes(options, item, |_| {});
    verbatim::begin(&module, expansion, source).into()
}

/// What `#[kernel]` is in a file that rustc includes.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn hand_over(options: TokenStream, function: TokenStream) -> TokenStream {
    verbatim::hand_over(options.into(), function.into()).into()
}

/// Completes a module, given the kernels that were handed over.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn resume(attribute: TokenStream, kernels: TokenStream) -> TokenStream {
    let resumed = syn::parse_macro_input!(attribute as verbatim::Resumed);
    let restore = |items: &mut [syn::Item]| resumed.restore(kernels.into(), items);
    let (_, expansion) = passes(resumed.options.clone(), resumed.module.clone(), restore);
    resumed.finish(expansion).into()
}

/// `restore` may change the items once the included files are among them.
fn passes(
    options: proc_macro2::TokenStream,
    item: syn::ItemMod,
    restore: impl FnOnce(&mut [syn::Item]),
) -> (parse::Module, expand::Expansion) {
    // Whatever goes wrong, the rest is still expanded, so that one mistake gives one error.
    let mut errors = Vec::new();
    let mut module = parse::module(options, item, restore, &mut errors);
    validate::module(&mut module, &mut errors);
    let mut without_tests = test_code::without(&module);
    place::barriers(&mut module, &mut errors);
    if let Some(module) = without_tests.as_mut().filter(|_| errors.is_empty()) {
        place::barriers(module, &mut errors);
    }
    let expansion = expand::module(&module, without_tests.as_ref().unwrap_or(&module), errors);
    (module, expansion)
}

/// Expanded once, inside tilefold. It defines the macro through which every module reaches
/// `build_images`, and so tells the device build which tilefold source the host is using.
#[doc(hidden)]
#[proc_macro]
pub fn define_images_macro(_: TokenStream) -> TokenStream {
    let source = std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
    quote! {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! __images {
            ($($request:tt)*) => { $crate::__private::build_images! { #source $($request)* } };
        }
    }
    .into()
}

/// Expands to a module's `&[Image]`.
#[doc(hidden)]
#[proc_macro]
pub fn build_images(request: TokenStream) -> TokenStream {
    #[cfg(feature = "device")]
    return device::images(request.into()).into();
    #[cfg(not(feature = "device"))]
    {
        drop(request);
        quote!(&[]).into()
    }
}
