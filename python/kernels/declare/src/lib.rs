//! Turns a table of operations and element types into the source of a crate of kernels.
//!
//! Each pair is a module of its own, so a GPU loads only the code that is called.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// Names the pairs to build, as in `sum:f32 softmax *:i64`. Unset, it names all.
const CHOICE: &str = "TILEFOLD_OPS";

pub const FLOATS: &str = "f16 bf16 f32 f64";
/// The other integer types are converted to one of these.
pub const NUMBERS: &str = "f16 bf16 f32 f64 i32 i64";

/// An operation's name, its type with `{}` for the element, and its element types.
pub type Row = (&'static str, &'static str, &'static str);

fn is_chosen(choice: &str, name: &str, element: &str) -> bool {
    choice.split([' ', ',']).any(|pattern| {
        let (operations, elements) = pattern.split_once(':').unwrap_or((pattern, "*"));
        [name, "*"].contains(&operations) && [element, "*"].contains(&elements)
    })
}

/// Writes `kernels.rs`, whose static `OPERATIONS` lists the chosen pairs of `table`.
pub fn declare(table: &[Row]) {
    println!("cargo::rerun-if-env-changed={CHOICE}");
    let choice = env::var(CHOICE).unwrap_or("*".into());
    let (mut modules, mut list) = (String::new(), String::new());
    for (name, kind, elements) in table {
        for element in elements.split(' ').filter(|element| is_chosen(&choice, name, element)) {
            let (module, kind) = (format!("{name}_{element}"), kind.replace("{}", element));
            let constant = module.to_uppercase();
            writeln!(
                modules,
                "tilefold::operations! {{ mod {module} {{ pub const {constant}: {kind}; }} }}"
            )
            .and_then(|()| write!(list, "&{module}::{constant},"))
            .expect("a string grows");
        }
    }
    let source =
        format!("{modules}pub static OPERATIONS: &[&(dyn std::any::Any + Sync)] = &[{list}];\n");
    let directory = env::var_os("OUT_DIR").expect("cargo runs this");
    fs::write(Path::new(&directory).join("kernels.rs"), source).expect("OUT_DIR is writable");
}
