//! What only the compiler can tell: whether a reduction spans the whole block, and whether a macro
//! from elsewhere stays where it is.
//!
//! The pass first takes each such *doubt* at its worst. If a barrier then has no place, it assumes the
//! best of as few as it can, and the walk writes a check for each, which fails to compile if the
//! assumption is wrong.

use super::functions::{Function, Placed};
use super::names::Names;
use super::summary::Context;
use crate::parse::Module;
use std::collections::BTreeSet;

/// The number of a function, and a place in it.
pub type Doubt = (usize, u64);

pub fn place(module: &Module, names: &Names, group: &[&Function]) -> Vec<Placed> {
    let attempt = |assumed: &BTreeSet<Doubt>| Context::place(module, names, group, assumed);
    let is_sound = |placed: &[Placed]| placed.iter().all(|function| function.errors.is_empty());

    let (placed, mut assumed) = attempt(&BTreeSet::new());
    if is_sound(&placed) || assumed.is_empty() {
        return placed;
    }
    let (mut placed, _) = attempt(&assumed);
    if !is_sound(&placed) {
        return placed;
    }
    // Gives up what is not needed, by halves. The first attempt showed that not all can go.
    let all = Vec::from_iter(assumed.iter().copied());
    let mut needed = vec![&all[..]];
    while let Some(some) = needed.pop() {
        if some.len() == 1 {
            continue;
        }
        for half in <[_; 2]>::from(some.split_at(some.len() / 2)) {
            let fewer = assumed.iter().copied().filter(|doubt| !half.contains(doubt)).collect();
            let (without, _) = attempt(&fewer);
            if is_sound(&without) {
                (placed, assumed) = (without, fewer);
            } else {
                needed.push(half);
            }
        }
    }
    placed
}
