//! Finds an operation among those that the crates in `kernels` have compiled.

use crate::error::{Result, unavailable};
use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::sync::LazyLock;

type Erased = &'static (dyn Any + Sync);

/// By type, and by whether it is `Reproducible`, which its type does not say.
static ALL: LazyLock<HashMap<(TypeId, bool), Erased>> = LazyLock::new(|| {
    let crates = [
        (tilefold_python_along::OPERATIONS, false),
        (tilefold_python_reduce::OPERATIONS, false),
        (tilefold_python_reproducible::OPERATIONS, true),
        (tilefold_python_rows::OPERATIONS, false),
        (tilefold_python_training::OPERATIONS, false),
    ];
    let keyed = |(operations, reproducible): (&'static [Erased], bool)| {
        operations.iter().map(move |&it| ((<dyn Any>::type_id(it), reproducible), it))
    };
    crates.into_iter().flat_map(keyed).collect()
});

/// The operation of this type, as in `find::<Softmax<f32>>()`.
pub fn find<Operation: Any>() -> Result<&'static Operation> {
    find_as(false)
}

/// The same, or its `Reproducible` form.
pub fn find_as<Operation: Any>(reproducible: bool) -> Result<&'static Operation> {
    let found = ALL.get(&(TypeId::of::<Operation>(), reproducible));
    let found = found.and_then(|&it| <dyn Any>::downcast_ref(it));
    found.map_or_else(|| left_out(type_name::<Operation>(), reproducible), Ok)
}

fn left_out<T>(name: &str, reproducible: bool) -> Result<T> {
    let form = if reproducible { "the reproducible " } else { "" };
    unavailable(format!("TILEFOLD_OPS has left {form}`{name}` out of this build"))
}
