//! What the functions of a module know of one another.

use super::access::Access;
use super::assume::Doubt;
use super::form::Form;
use super::functions::{Function, Placed};
use super::names::Names;
use super::walk::Walker;
use crate::parse::{Kernel, Module};
use std::collections::{BTreeMap, BTreeSet};

/// What is known of a free function, from all its callers. Each field only ever grows less precise.
#[derive(Clone, Default, PartialEq)]
pub struct Summary {
    /// One for each parameter; empty until a call has been seen.
    pub arguments: Vec<Form>,
    pub result: Form,
    pub is_called: bool,
    /// It is called where only some threads may be. It then places nothing, and its callers answer
    /// for its `accesses`, in which each buffer is a parameter's number.
    pub is_called_divergently: bool,
    /// It has a caller that cannot answer for it, such as a launch or a macro.
    pub is_called_unannounced: bool,
    pub accesses: Vec<Access>,
}

impl Summary {
    /// Whether it has callers of both kinds, and so needs a version for each.
    pub fn has_twin(&self) -> bool {
        self.is_called_unannounced && !self.accesses.is_empty()
    }
}

/// What the walk of each function needs to know of the module.
pub struct Context<'a> {
    pub module: &'a Module,
    pub names: &'a Names,
    pub summaries: BTreeMap<String, Summary>,
    pub assumed: &'a BTreeSet<Doubt>,
    /// All that the walks have met, assumed or not.
    pub doubts: BTreeSet<Doubt>,
}

impl<'a> Context<'a> {
    /// Places the barriers of functions that call only one another, and gives their doubts too.
    pub fn place(
        module: &'a Module,
        names: &'a Names,
        group: &[&Function],
        assumed: &'a BTreeSet<Doubt>,
    ) -> (Vec<Placed>, BTreeSet<Doubt>) {
        let (summaries, doubts) = Default::default();
        let mut context = Context { module, names, summaries, assumed, doubts };
        for function in group.iter().filter(|function| function.position.is_free) {
            let name = function.signature.ident.to_string();
            let is_called_unannounced = context.kernel(function).is_some();
            let summary = Summary { is_called_unannounced, ..Summary::default() };
            context.summaries.insert(name, summary);
        }
        names.called_unseen.iter().for_each(|name| context.escapes(name));
        // First from the kernels outward, then again with the worst assumed of what nothing calls.
        let mut placed = context.settle(group, false);
        if placed.len() < group.len() {
            placed = context.settle(group, true);
        }
        (placed, context.doubts)
    }

    pub fn kernel(&self, function: &Function) -> Option<&'a Kernel> {
        let kernels = self.module.kernels.iter().filter(|_| function.position.is_free);
        kernels.into_iter().find(|kernel| kernel.function.sig.ident == function.signature.ident)
    }

    /// Walks the functions until the summaries stop changing, and gives the last walks' results.
    fn settle(&mut self, group: &[&Function], include_uncalled: bool) -> Vec<Placed> {
        loop {
            let (before, mut placed) = (self.summaries.clone(), Vec::new());
            for function in group {
                let is_called = function.position.is_free
                    && self.summaries[&function.signature.ident.to_string()].is_called;
                if self.kernel(function).is_some() || is_called || include_uncalled {
                    placed.push(Walker::function(self, function));
                }
            }
            if self.summaries == before {
                return placed;
            }
        }
    }

    /// Notes that a function of the module may be called with anything, where no walk sees it.
    pub fn escapes(&mut self, name: &str) {
        if let Some(summary) = self.summaries.get_mut(name) {
            (summary.is_called, summary.is_called_unannounced) = (true, true);
            summary.arguments = vec![Form::Varying; summary.arguments.len().max(64)];
        }
    }
}
