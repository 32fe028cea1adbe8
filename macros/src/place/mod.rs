//! Places barriers around accesses to single elements of shared memory, as TVM's thread-sync pass does.
//!
//! The pass does not decide *whether* a barrier is needed. Each buffer tracks that itself, in state
//! that LLVM folds away, which also covers tile accesses, helpers and loops. The pass decides *where
//! to ask*: right before each access, or, if that lies in control flow that differs between threads,
//! before the outermost such construct. And it gives each access a key that says which thread owns
//! which element, so that a thread's accesses to its own elements need no barrier.
//!
//! Three rules keep it sound where syntax alone cannot:
//!
//! - `Shared` has no `Index`, so an access that this pass does not see does not compile.
//! - Accesses that are announced ahead of their place lie in a `scope`, which holds however it is left.
//! - What the pass cannot see, it takes at its worst, or has the compiler check: see `assume`.
//!
//! `walk` holds the state of one function's walk. `expression`, `element`, `calls`, `reductions`,
//! `macros`, `statement`, `control`, `loops` and `scope` each add the methods for one kind of syntax.

mod access;
mod assume;
mod calls;
mod control;
mod element;
mod expression;
mod form;
mod functions;
#[cfg(test)]
mod fuzz;
mod loops;
mod macros;
mod names;
mod reductions;
mod rules;
mod scope;
mod statement;
mod summary;
mod walk;

use crate::parse::{Module, Role, role};
use names::Names;
use syn::{Error, FnArg};

pub fn barriers(module: &mut Module, errors: &mut Vec<Error>) {
    let functions = functions::all(&mut module.items);
    let is_buffer = |input: &FnArg| matches!(input, FnArg::Typed(typed) if matches!(role(&typed.ty, &module.items), Role::Shared | Role::SharedSlice));
    if !functions.iter().any(|function| function.signature.inputs.iter().any(is_buffer)) {
        return;
    }
    let names = Names::new(module, &functions);
    let mut placed: Vec<_> = (functions::groups(&functions, &names).iter())
        .flat_map(|group| assume::place(module, &names, group))
        .collect();
    placed.sort_by_key(|function| function.number);
    errors.extend(placed.iter_mut().flat_map(|function| std::mem::take(&mut function.errors)));
    functions::replace(&mut module.items, placed);
}
