//! Writes the module out for the host, with its copy for the device build inside.

use crate::emit::ENTRY_PREFIX;
use crate::parse::{Instance, Kernel, Module, Role, role};
use crate::{editor, portable, targets};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{AttrStyle, Attribute, FnArg, Ident, Pat, Type};

/// The content of a module on the host.
pub struct Expansion {
    /// One for each of the module's own, in their order.
    pub items: Vec<syn::Item>,
    pub generated: TokenStream,
    pub errors: Vec<TokenStream>,
}

impl Expansion {
    pub fn in_module(self, Module { shell, .. }: &Module) -> TokenStream {
        let Expansion { items, generated, errors } = self;
        let (inner, outer): (Vec<_>, Vec<_>) =
            shell.attrs.iter().partition(|a| matches!(a.style, AttrStyle::Inner(_)));
        let (visibility, name) = (&shell.vis, &shell.ident);
        quote!(#(#errors)* #(#outer)* #visibility mod #name { #(#inner)* #(#items)* #generated })
    }
}

/// A module with `errors` gets no device build. Any other gets that of `for_gpus`.
pub fn module(module: &Module, for_gpus: &Module, errors: Vec<syn::Error>) -> Expansion {
    let (tilefold, kernels) = (&module.tilefold, KernelItems::all(module));
    let common = kernels.iter().map(KernelItems::common);
    let launchers = kernels.iter().map(KernelItems::launcher);
    let host = kernels.iter().flat_map(|kernel| kernel.each_instance(KernelItems::host_instance));
    let listed = kernels.iter().flat_map(|kernel| {
        kernel.each_instance(|kernel, instance| {
            let (conditions, of_type) = (&kernel.conditions, kernel.type_of(instance));
            quote!(#conditions <#of_type as #tilefold::runtime::Instance>::KERNEL)
        })
    });

    let has_images = errors.is_empty() && !for_gpus.kernels.is_empty();
    let portable::Portable { host_items, checks, constants } = portable::module(module, has_images);
    let images = if has_images { images(for_gpus, constants) } else { quote!(&[]) };
    let included = module.included.files.iter().map(|path| path.to_string_lossy());
    let variable = targets::VARIABLE;

    let generated = quote! {
        #checks
        #(#common)*
        #(#launchers)*
        #(#host)*

        /// This module's kernels, and their compiled images.
        #[allow(dead_code)]
        pub const MODULE: #tilefold::runtime::Module = #tilefold::runtime::Module::__new(&[#(#listed),*], __images);

        #[inline(never)]
        fn __images() -> &'static [#tilefold::runtime::Image] {
            // These tell cargo what the expansion depends on.
            const _: ::core::option::Option<&str> = ::core::option_env!(#variable);
            #(const _: &[u8] = ::core::include_bytes!(#included);)*
            #images
        }
    };
    let errors = errors.into_iter().map(syn::Error::into_compile_error).collect();
    Expansion { items: host_items, generated, errors }
}

/// The call that starts the device build.
fn images(module: &Module, constants: TokenStream) -> TokenStream {
    let Module { shell: syn::ItemMod { ident: name, .. }, items, tilefold, listings, .. } = module;
    let kernels = KernelItems::all(module);
    let common = kernels.iter().map(KernelItems::common);
    let entries =
        kernels.iter().flat_map(|kernel| kernel.each_instance(KernelItems::device_instance));
    let targets = module.targets.iter().map(|target| target.name());
    quote!(#tilefold::__images! { (#tilefold) (#(#targets)*) #listings { #constants mod #name { #(#items)* #(#common)* #(#entries)* } } })
}

struct Param<'a> {
    name: Ident,
    of_type: &'a Type,
    role: Role,
}

/// One kernel's items. A struct with the function's name carries them: the two do not clash.
struct KernelItems<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    params: Vec<Param<'a>>,
    /// The function's `#[cfg]` attributes.
    conditions: TokenStream,
}

impl<'a> KernelItems<'a> {
    fn all(module: &'a Module) -> Vec<Self> {
        module.kernels.iter().map(|kernel| Self::new(module, kernel)).collect()
    }

    fn new(module: &'a Module, kernel: &'a Kernel) -> Self {
        let param = |(number, input): (usize, &'a FnArg)| {
            let FnArg::Typed(typed) = input else { return None };
            let name = match &*typed.pat {
                Pat::Ident(pattern) => pattern.ident.clone(),
                _ => format_ident!("argument_{number}"),
            };
            let role = match role(&typed.ty, &module.items) {
                // Without clusters it may be the user's own type of that name.
                Role::ClusterScratch if kernel.cluster.is_none() => Role::Other,
                role => role,
            };
            Some(Param { name, of_type: &typed.ty, role })
        };
        let params = kernel.function.sig.inputs.iter().enumerate().filter_map(param).collect();
        let conditions = attributes(kernel, "cfg").map(ToTokens::to_token_stream).collect();
        KernelItems { module, kernel, params, conditions }
    }

    fn each_instance(&self, expand: impl Fn(&Self, &Instance) -> TokenStream) -> Vec<TokenStream> {
        self.kernel.instances.iter().map(|instance| expand(self, instance)).collect()
    }

    fn type_of(&self, instance: &Instance) -> TokenStream {
        let (name, arguments) = (&self.kernel.function.sig.ident, &instance.arguments);
        quote!(#name #arguments)
    }

    /// What both builds have: the struct, the signature, and the code that receives the arguments.
    fn common(&self) -> TokenStream {
        let KernelItems {
            module: Module { tilefold, .. },
            kernel: Kernel { function, threads, cluster, .. },
            conditions,
            ..
        } = self;
        let (visibility, name, generics) =
            (&function.vis, &function.sig.ident, &function.sig.generics);
        let (impl_generics, type_generics, bounds) = generics.split_for_impl();
        let turbofish = type_generics.as_turbofish();
        let type_params = generics.type_params().map(|param| &param.ident);
        let doc = format!("The launcher of the kernel [`{name}()`].");

        // `Param` is named once for each type, so that a wrong type gets one error.
        let described = self.params.iter().map(|Param { name, of_type, .. }| {
            let (name, written) =
                (name.to_string(), of_type.to_token_stream().to_string().replace(' ', ""));
            let describe =
                quote_spanned!(of_type.span()=> __private::describe::<#of_type>(#name, #written));
            quote!(#tilefold::#describe)
        });
        let numbers = (0..self.params.len()).map(syn::Index::from);
        let (again, types) = (numbers.clone(), self.params.iter().map(|param| param.of_type));
        // rust-analyzer would evaluate the list, and its version 1.96 panics on some types.
        let numbers = numbers.filter(|_| !editor::is_expanding());

        let received = again
            .clone()
            .map(|number| quote!((const { Self::__PARAMS.#number.receive })(&mut receiver)));
        let call = match cluster {
            None => quote!(#name #turbofish(#(#received),*)),
            // The arguments come first, since an entry point must take them all even where it traps.
            Some(cluster) => {
                let start = quote_spanned!(cluster.span()=> start_cluster(const { Self::__SIGNATURE.cluster }));
                let arguments = Ident::new("arguments", Span::mixed_site());
                quote! {
                    let #arguments = (#(#received,)*);
                    #tilefold::__private::#start;
                    #name #turbofish(#(#arguments.#again),*)
                }
            }
        };
        let cluster = cluster.as_ref().map_or(quote!(1), ToTokens::to_token_stream);

        quote! {
            #conditions
            #[doc = #doc]
            #[allow(non_camel_case_types, dead_code, private_bounds)]
            #visibility struct #name #impl_generics #bounds {
                instance: ::core::marker::PhantomData<fn() -> (#(#type_params,)*)>,
            }

            #conditions
            #[allow(private_bounds, unused_unsafe, unused_mut, unused_variables, clippy::type_complexity)]
            impl #impl_generics #name #type_generics #bounds {
                const __PARAMS: (#(#tilefold::__private::Described<#types>,)*) = (#(#described,)*);
                const __SIGNATURE: #tilefold::__private::Signature =
                    #tilefold::__private::Signature { threads: #threads, cluster: #cluster, params: &[#(Self::__PARAMS.#numbers.info),*] };

                #[inline(always)]
                unsafe fn __enter() {
                    let mut receiver = #tilefold::__private::Receiver::new(const { Self::__SIGNATURE.threads });
                    // SAFETY: the launcher packed the arguments by the same signature.
                    unsafe { #call }
                }
            }
        }
    }

    fn launcher(&self) -> TokenStream {
        let KernelItems {
            module: Module { tilefold, .. },
            kernel: Kernel { function, .. },
            conditions,
            ..
        } = self;
        let (name, unsafety) = (&function.sig.ident, &function.sig.unsafety);
        let (impl_generics, type_generics, bounds) = function.sig.generics.split_for_impl();
        let docs = attributes(self.kernel, "doc");
        let given = || {
            self.params.iter().filter(|param| {
                !matches!(param.role, Role::Shared | Role::Scratch | Role::ClusterScratch)
            })
        };
        let (names, types): (Vec<_>, Vec<_>) =
            given().map(|param| (&param.name, param.of_type)).unzip();
        let [device, grid] = ["device", "grid"].map(|name| Ident::new(name, Span::mixed_site()));

        quote! {
            #conditions
            #[allow(private_bounds, private_interfaces, dead_code, clippy::too_many_arguments, clippy::missing_safety_doc)]
            impl #impl_generics #name #type_generics #bounds {
                /// Launches the kernel on `grid` blocks.
                ///
                #(#docs)*
                pub #unsafety fn launch(
                    #device: &#tilefold::Device,
                    #grid: impl ::core::convert::Into<#tilefold::runtime::Grid>,
                    #(#names: impl #tilefold::runtime::Argument<#types>,)*
                ) -> ::core::result::Result<(), #tilefold::Error>
                where
                    Self: #tilefold::runtime::Instance,
                {
                    let arguments = [#(#tilefold::__private::Passed::new::<#types>(&#names)),*];
                    let #grid = #grid.into();
                    // SAFETY: each argument was made for the type of its parameter.
                    unsafe { <Self as #tilefold::runtime::Instance>::KERNEL.__launch(#device, #grid, &arguments) }
                }
            }
        }
    }

    fn host_instance(&self, instance: &Instance) -> TokenStream {
        let KernelItems {
            module: Module { tilefold, .. },
            kernel: Kernel { function, .. },
            conditions,
            ..
        } = self;
        let (of_type, symbol, checks) =
            (self.type_of(instance), instance.symbol(), self.checks(instance));
        let alias = instance.named.then(|| {
            let (visibility, name) = (&function.vis, &instance.name);
            let doc = format!("An instance of the kernel [`{}()`].", function.sig.ident);
            quote! {
                #conditions
                #[doc = #doc]
                #[allow(non_camel_case_types, dead_code, private_interfaces)]
                #visibility type #name = #of_type;
            }
        });
        quote! {
            #alias

            #conditions
            // SAFETY: the launcher, the entry point and the images are made from this one signature.
            unsafe impl #tilefold::runtime::Instance for #of_type {
                const KERNEL: &'static #tilefold::runtime::Kernel =
                    &unsafe { #tilefold::runtime::Kernel::__new(#symbol, Self::__SIGNATURE, Self::__enter, __images) };
            }

            #conditions
            const _: () = { #checks };
        }
    }

    /// Statements that stop the build at the user's line, already under `cargo check`. They share one
    /// constant, so only the first mistake is reported.
    fn checks(&self, instance: &Instance) -> TokenStream {
        let KernelItems {
            module: Module { tilefold, targets, .. },
            kernel: Kernel { function, cluster, .. },
            ..
        } = self;
        let (of_type, targets) =
            (self.type_of(instance), targets.iter().map(|target| target.variant()));
        let mut loads = Loads { params: &self.params, found: Vec::new(), has_items: false };
        loads.visit_block(&function.block);
        // A type that the body declares cannot be named out here. The device build and the simulator
        // check every distribution again.
        let shapes = if loads.has_items { Vec::new() } else { loads.found };
        let [threads, signature, listed] =
            ["threads", "signature", "targets"].map(|name| Ident::new(name, Span::mixed_site()));
        let shapes = shapes
            .iter()
            .map(|shape| quote_spanned!(shape.span()=> check_distribution::<#shape>(#threads);));
        let mut shapes = quote!(#(#shapes)*);
        if let Some(arguments) = &instance.arguments {
            let (generics, _, bounds) = function.sig.generics.split_for_impl();
            let call = quote_spanned!(instance.span()=> check_shapes::#arguments(#threads););
            shapes = quote!(#[track_caller] const fn check_shapes #generics(#threads: usize) #bounds { let _ = #threads; #shapes } #call);
        }
        let cluster = cluster.iter().map(|cluster| {
            let check = quote_spanned!(cluster.span()=> check_cluster(#signature););
            quote!(use #tilefold::__private::check_cluster; #check)
        });
        let whole = quote_spanned!(instance.span()=> check_signature(#signature, #listed););
        quote! {
            #[allow(unused_imports)]
            use #tilefold::__private::{check_distribution, check_signature};
            let (#signature, #listed) = (&<#of_type>::__SIGNATURE, &[#(#tilefold::Target::#targets),*]);
            #[allow(unused_variables)]
            let #threads = #signature.threads;
            #shapes
            #(#cluster)*
            #whole
        }
    }

    fn device_instance(&self, instance: &Instance) -> TokenStream {
        let (conditions, of_type) = (&self.conditions, self.type_of(instance));
        let symbol = format!("{ENTRY_PREFIX}{}", instance.symbol());
        quote! {
            #conditions
            const _: () = {
                #[unsafe(export_name = #symbol)]
                unsafe extern "C" fn entry() {
                    unsafe { <#of_type>::__enter() }
                }
            };
        }
    }
}

fn attributes<'a>(kernel: &'a Kernel, name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    let outer = kernel
        .function
        .attrs
        .iter()
        .filter(|attribute| matches!(attribute.style, AttrStyle::Outer));
    outer.filter(move |attribute| attribute.path().is_ident(name))
}

/// Finds the distributions in a kernel's `x.load::<Shape>(..)`.
struct Loads<'a> {
    params: &'a [Param<'a>],
    found: Vec<syn::GenericArgument>,
    has_items: bool,
}

impl Visit<'_> for Loads<'_> {
    fn visit_item(&mut self, _: &syn::Item) {
        self.has_items = true;
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        let receiver = call.receiver.to_token_stream().to_string();
        let is_memory =
            self.params.iter().any(|param| param.role != Role::Other && param.name == receiver);
        if let (true, Some(turbofish)) = (
            is_memory && ["load", "load_at", "load_padded"].iter().any(|name| call.method == name),
            &call.turbofish,
        ) {
            let inferred = |shape: &&syn::GenericArgument| {
                shape.to_token_stream().into_iter().any(|token| token.to_string() == "_")
            };
            self.found.extend(turbofish.args.first().filter(|shape| !inferred(shape)).cloned());
        }
        visit::visit_expr_method_call(self, call);
    }
}
