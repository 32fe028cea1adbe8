//! The device build: from a module's tokens to one image for each target.
//!
//! | step | runs | gives |
//! |---|---|---|
//! | `libraries` | once for each vendor, shared by all projects | `core`, tilefold and the user's crates, as unoptimised bitcode |
//! | `compile` | once for each vendor | the module, unoptimised |
//! | `join` | once for each vendor | that, with what it uses of the libraries, and the shim |
//! | `inline` | once for each vendor | its kernels, each inlined into one function |
//! | `entry` | once for each vendor | those functions as GPU entry points |
//! | `codegen` | once for each target | PTX, or an AMD code object |
//!
//! rustc never optimises, because it does not know that barriers and shuffles are convergent.

mod assembly;
mod cache;
mod check;
mod codegen;
mod compile;
mod entry;
mod environment;
mod half;
mod inline;
mod inputs;
mod join;
mod libraries;
mod padding;
mod project;
mod routines;
mod source;
mod stack;
mod text;
mod toolchain;
mod vendor;
mod zeros;

use crate::targets::Target;
use crate::{emit, process};
use cache::{Built, Cache};
use inputs::Inputs;
use proc_macro2::{Group, Literal, Span, TokenStream};
use project::Project;
use quote::{quote, quote_spanned};
use source::Source;
use std::env::VarError;
use std::path::PathBuf;
use std::time::Instant;
use syn::parse::{Parse, ParseStream};
use syn::{LitBool, LitStr};
use toolchain::Toolchain;
use vendor::Vendor;

/// Why there are no images.
struct Failure {
    message: String,
    /// Where in the module's text, if the compiler said.
    offset: Option<usize>,
}

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure { message: error.to_string(), offset: None }
    }
}

type Result<T> = std::result::Result<T, Failure>;

struct Request {
    /// The directory of the tilefold that the host compiles.
    tilefold_source: PathBuf,
    tilefold: TokenStream,
    targets: Vec<Target>,
    listings: bool,
    module: TokenStream,
}

impl Request {
    /// The module's attribute.
    fn span(&self) -> Span {
        self.tilefold.clone().into_iter().last().map_or_else(Span::call_site, |name| name.span())
    }
}

/// The module for one vendor.
struct Compiled {
    vendor: Vendor,
    /// LLVM text, with an entry point for each of the `kernels`.
    entries: String,
    kernels: usize,
    inputs: Inputs,
    warning: Option<String>,
}

impl Parse for Request {
    fn parse(input: ParseStream<'_>) -> syn::Result<Request> {
        let tilefold_source = input.parse::<LitStr>()?.value().into();
        let tilefold = input.parse::<Group>()?.stream();
        let names = input.parse::<Group>()?.stream().into_iter();
        let targets =
            names.filter_map(|name| Target::named(name.to_string().trim_matches('"')).ok());
        let targets = targets.filter(|&target| Vendor::of(target).is_enabled()).collect();
        let listings = input.parse::<LitBool>()?.value;
        Ok(Request {
            tilefold_source,
            tilefold,
            targets,
            listings,
            module: input.parse::<Group>()?.stream(),
        })
    }
}

pub fn images(request: TokenStream) -> TokenStream {
    let started = Instant::now();
    let request: Request = match syn::parse2(request) {
        Ok(request) => request,
        Err(error) => return error.into_compile_error(),
    };
    if request.targets.is_empty() || !process::makes_machine_code() {
        return quote!(&[]);
    }
    let source = Source::new(&request.module, &request.tilefold);
    let expansion = match cached_or_built(&request, &source.text, &source.roots) {
        Ok(built) => embed(&request, &built),
        Err(failure) => {
            report(&failure.message, failure.offset.and_then(|offset| source.span_at(offset)))
        }
    };
    toolchain::log(format_args!("spent {:.3} s", started.elapsed().as_secs_f64()));
    expansion
}

fn cached_or_built(request: &Request, text: &str, roots: &[String]) -> Result<Built> {
    let project = Project::current(&request.tilefold_source)?;
    let cache = Cache::open()?;
    let settings = format!("{:?} {} {}", request.targets, request.listings, toolchain::identity());
    let entry = cache.entry(&[text, &settings, &project.identity()?]);
    if let Some(built) = entry.load() {
        return Ok(built);
    }

    let started = std::time::SystemTime::now();
    let (tools, package) = std::thread::scope(|scope| {
        let tools = scope.spawn(Toolchain::find);
        let package = project.device_package(roots);
        Result::Ok((joined(tools)?, package?))
    })?;
    let mut work = cache.work_directory()?;
    work.disable_cleanup(std::env::var_os("TILEFOLD_LOG").is_some_and(|value| value == "keep"));
    let file = work.path().join("kernels.rs");
    std::fs::write(&file, text)?;

    let (targets, listings) = (&request.targets, request.listings);
    let mut vendors: Vec<Vendor> = targets.iter().map(|&target| Vendor::of(target)).collect();
    vendors.dedup();
    let compiled = in_parallel(&vendors, |&vendor| {
        let libraries = libraries::build(&cache, &tools, &package, vendor)?;
        let (compiled, mut inputs) =
            compile::module(&tools, &project, &package, &libraries, vendor, &file)?;
        let joined = join::module(&tools, vendor, targets, &compiled, &libraries.all)?;
        // Other builds need not wait for the rest.
        let (of_libraries, warning) = libraries.release();
        inputs.add(of_libraries);
        let inlined = inline::kernels(&tools, vendor, &joined.file)?;
        let entries = entry::rewrite(&inlined, vendor, joined.kernels)?;
        Ok(Compiled { vendor, entries, kernels: joined.kernels, inputs, warning })
    })?;
    let images = in_parallel(targets, |&target| {
        let own = compiled.iter().find(|each| each.vendor == Vendor::of(target));
        let Compiled { entries, kernels, .. } = own.ok_or("no vendor")?;
        codegen::image(&tools, work.path(), entries, *kernels, target, listings)
    })?;

    let warnings = Vec::from_iter(toolchain::untested(env!("TILEFOLD_RUSTC_LLVM")));
    let mut built = Built { images, inputs: Inputs::default(), warnings };
    for Compiled { inputs, warning, .. } in compiled {
        built.inputs.add(inputs);
        built.warnings.extend(warning);
    }
    built.warnings.dedup();
    entry.store(&built, started)?;
    Ok(built)
}

/// Maps `items` on all cores, and gives the first failure in their order.
fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(joined).collect()
    })
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| Err("the device build panicked".into()))
}

fn embed(request: &Request, built: &Built) -> TokenStream {
    let tilefold = &request.tilefold;
    let images = request.targets.iter().zip(&built.images).map(|(target, image)| {
        let (target, code) = (target.variant(), Literal::byte_string(&image.code));
        let listing = match image.listing.as_str() {
            "" => quote!(::core::option::Option::None),
            text => quote!(::core::option::Option::Some(#text)),
        };
        quote!(#tilefold::runtime::Image::__new(#tilefold::Target::#target, #code, #listing))
    });
    // Cargo does not otherwise know of what only a device build reads. `option_env!` refuses a value
    // that is not Unicode.
    let Inputs { paths, variables } = &built.inputs;
    let files = paths.iter().filter(|path| path.is_file()).map(|path| path.to_string_lossy());
    let variables = variables
        .iter()
        .filter(|name| !matches!(std::env::var(name), Err(VarError::NotUnicode(_))));
    let warnings = built.warnings.iter().map(|message| emit::warning(request.span(), message));
    quote!({
        #(const _: &[u8] = ::core::include_bytes!(#files);)*
        #(const _: ::core::option::Option<&str> = ::core::option_env!(#variables);)*
        #(#warnings)*
        static IMAGES: &[#tilefold::runtime::Image] = &[#(#images),*];
        IMAGES
    })
}

/// An error that rustc raises only when it generates code. A mistake that the host's own build also
/// finds is then reported once, by the host.
fn report(message: &str, span: Option<Span>) -> TokenStream {
    let span = span.unwrap_or_else(Span::call_site);
    quote_spanned!(span=> {
        fn device_build<Failed>() {
            const { ::core::panic!("{}", #message) }
        }
        #[used]
        static DEVICE_BUILD: fn() = device_build::<()>;
        &[]
    })
}
