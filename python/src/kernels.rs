//! Finds an operation among those that the crates in `kernels` have compiled.

use crate::error::{Result, unavailable};
use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::sync::LazyLock;

type Erased = &'static (dyn Any + Sync);

static ALL: LazyLock<HashMap<TypeId, Erased>> = LazyLock::new(|| {
    let crates = [
        tilefold_python_along::OPERATIONS,
        tilefold_python_reduce::OPERATIONS,
        tilefold_python_rows::OPERATIONS,
    ];
    crates
        .concat()
        .into_iter()
        .map(|operation| (<dyn Any>::type_id(operation), operation))
        .collect()
});

/// The operation of this type, as in `find::<Softmax<f32>>()`.
pub fn find<Operation: Any>() -> Result<&'static Operation> {
    let found = ALL.get(&TypeId::of::<Operation>()).and_then(|&it| <dyn Any>::downcast_ref(it));
    found.map_or_else(|| left_out(type_name::<Operation>()), Ok)
}

fn left_out<T>(name: &str) -> Result<T> {
    unavailable(format!("TILEFOLD_OPS has left `{name}` out of this build"))
}
