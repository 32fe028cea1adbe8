//! Places barriers around accesses to single elements of shared memory, as TVM's thread-sync pass does.
//!
//! The pass does not decide *whether* a barrier is needed. Each buffer tracks that itself, in state
//! that LLVM folds away, which also covers tile accesses, helpers and loops. The pass decides *where
//! to ask*: right before each access, or, if that lies in control flow that differs between threads,
//! before the outermost such construct. And it gives each access a key that says which thread owns
//! which element, so that a thread's accesses to its own elements need no barrier.
//!
//! `Shared` has no `Index`, so an access that this pass does not see does not compile.
//!
//! `walk` holds the state of one function's walk. `expression`, `element`, `calls`, `control` and `loops`
//! each add the methods for one kind of syntax.

mod access;
mod calls;
mod control;
mod element;
mod expression;
mod form;
mod loops;
mod summary;
mod walk;

use crate::parse::{Module, Role, role};
use summary::{Context, Summary};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, FnArg, Item, Signature};
use walk::Walker;

pub fn barriers(module: &mut Module, errors: &mut Vec<Error>) {
    let is_buffer = |input: &FnArg| matches!(input, FnArg::Typed(typed) if matches!(role(&typed.ty, &module.items), Role::Shared | Role::SharedSlice));
    let mut uses_shared = false;
    each_function(&mut module.items.clone(), &mut |signature, _, _| {
        uses_shared |= signature.inputs.iter().any(is_buffer)
    });
    if !uses_shared {
        return;
    }

    let free = module.items.iter().filter_map(|item| match item {
        Item::Fn(function) => Some((function.sig.ident.to_string(), Summary::default())),
        _ => None,
    });
    let mut context = Context { module, summaries: free.collect() };
    // First from the kernels outward, then again with the worst assumed of what nothing calls.
    context.settle(false);
    let (items, found) = context.settle(true);
    errors.extend(found);
    module.items = items;
}

impl Context<'_> {
    /// Walks every function until the summaries stop changing, and gives the last walk's result.
    fn settle(&mut self, include_uncalled: bool) -> (Vec<Item>, Vec<Error>) {
        loop {
            let before = self.summaries.clone();
            let (mut items, mut errors) = (self.module.items.clone(), Vec::new());
            each_function(&mut items, &mut |signature, body, is_free| {
                let name = signature.ident.to_string();
                let kernel = self
                    .module
                    .kernels
                    .iter()
                    .find(|kernel| is_free && kernel.function.sig.ident == name);
                let is_called = is_free && self.summaries[&name].is_called;
                if kernel.is_some() || is_called || include_uncalled {
                    errors.extend(Walker::function(
                        self,
                        is_free.then_some(&name),
                        kernel,
                        signature,
                        body,
                    ));
                }
            });
            if self.summaries == before {
                return (items, errors);
            }
        }
    }
}

/// Calls `visit` with every function that has a body, and whether it is at the module's top level.
fn each_function(items: &mut [Item], visit: &mut dyn FnMut(&Signature, &mut Block, bool)) {
    struct Functions<'a> {
        visit: &'a mut dyn FnMut(&Signature, &mut Block, bool),
    }

    impl VisitMut for Functions<'_> {
        fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
            (self.visit)(&function.sig, &mut function.block, false);
            visit_mut::visit_item_fn_mut(self, function);
        }

        fn visit_impl_item_fn_mut(&mut self, method: &mut syn::ImplItemFn) {
            (self.visit)(&method.sig, &mut method.block, false);
            visit_mut::visit_impl_item_fn_mut(self, method);
        }

        fn visit_trait_item_fn_mut(&mut self, method: &mut syn::TraitItemFn) {
            if let Some(body) = &mut method.default {
                (self.visit)(&method.sig, body, false);
            }
            visit_mut::visit_trait_item_fn_mut(self, method);
        }
    }

    let mut functions = Functions { visit };
    for item in items {
        if let Item::Fn(function) = item {
            (functions.visit)(&function.sig, &mut function.block, true);
            functions.visit_block_mut(&mut function.block);
        } else {
            functions.visit_item_mut(item);
        }
    }
}
