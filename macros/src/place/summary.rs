//! What the functions of a module know of one another.

use super::access::Access;
use super::form::Form;
use crate::parse::Module;
use std::collections::BTreeMap;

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
    pub accesses: Vec<Access>,
}

/// What the walk of each function needs to know of the module.
pub struct Context<'a> {
    pub module: &'a Module,
    pub summaries: BTreeMap<String, Summary>,
}
