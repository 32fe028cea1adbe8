//! What the host has and a GPU's build of the module does not.
//!
//! Where a GPU can have the same bits, it gets them: `std`'s exact float methods, and constants from
//! outside the module. The rest is an error in the device build. A build for the simulator alone has no
//! such build, so it warns.

mod constants;
pub mod methods;
mod outside;

use crate::parse::Module;
use crate::{editor, emit};
use outside::Use;
use proc_macro2::TokenStream;
use quote::quote;

pub struct Portable {
    /// The module's items for the host.
    pub host_items: Vec<syn::Item>,
    /// Further items for the host, which warn or check.
    pub checks: TokenStream,
    /// The items that go beside the module in the device build.
    pub constants: TokenStream,
}

pub fn module(module: &Module, has_images: bool) -> Portable {
    let items = &module.items;
    if !has_images || editor::is_expanding() {
        return Portable { host_items: items.clone(), checks: quote!(), constants: quote!() };
    }
    let (mut copies, mut warnings) = (constants::Copies::default(), Vec::new());
    for Use { path, span, is_conditional, constant } in outside::uses(module) {
        let is_copied = constant.is_some_and(|constant| copies.add(&path, span, constant));
        if !is_copied && !is_conditional {
            let message = format!(
                "`{}` is outside the module, so the kernels run only in the simulator. A GPU gets only constants of plain numbers from there; move it into the module, or into a `no_std` crate",
                path.join("::")
            );
            warnings.push(emit::warning(span, &message));
        }
    }
    if cfg!(feature = "device") {
        let checks = copies.checks(&module.tilefold);
        Portable { host_items: items.clone(), checks, constants: copies.items() }
    } else {
        let (host_items, of_methods) = methods::with_warnings(module);
        Portable { host_items, checks: quote!(#(#of_methods)* #(#warnings)*), constants: quote!() }
    }
}
