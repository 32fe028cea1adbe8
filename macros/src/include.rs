//! Reads the files that a module includes, so that their kernels and helpers are seen like any other.

use crate::editor;
use proc_macro2::Span;
use std::path::{Path, PathBuf};
use syn::{Error, Item, LitStr};

/// Deeper than this, a file is taken to include itself.
const MAX_DEPTH: usize = 16;

/// Replaces each `include!("file")` among `items` by that file's items, and notes the files.
pub fn splice(items: Vec<Item>, files: &mut Vec<PathBuf>, errors: &mut Vec<Error>) -> Vec<Item> {
    splice_within(items, None, 0, files, errors)
}

fn splice_within(
    items: Vec<Item>,
    within: Option<&Path>,
    depth: usize,
    files: &mut Vec<PathBuf>,
    errors: &mut Vec<Error>,
) -> Vec<Item> {
    let mut spliced = Vec::new();
    for mut item in items {
        match &mut item {
            Item::Macro(call) if call.mac.path.is_ident("include") => {
                match call.mac.parse_body().and_then(|name| read(&name, within, depth)) {
                    Ok((path, file)) => {
                        spliced.extend(splice_within(
                            file.items,
                            Some(&path),
                            depth + 1,
                            files,
                            errors,
                        ));
                        files.push(path);
                    }
                    Err(error) => errors.push(error),
                }
                continue;
            }
            Item::Mod(syn::ItemMod { content: Some((_, inner)), .. }) => {
                *inner = splice_within(std::mem::take(inner), within, depth, files, errors);
            }
            _ => {}
        }
        spliced.push(item);
    }
    spliced
}

fn read(name: &LitStr, within: Option<&Path>, depth: usize) -> syn::Result<(PathBuf, syn::File)> {
    let fail = |why: &dyn std::fmt::Display| {
        Error::new(name.span(), format!("cannot include {:?}: {why}", name.value()))
    };
    if depth == MAX_DEPTH {
        return Err(fail(&"files include one another more than 16 deep"));
    }
    let includer = within.map(Path::to_owned).or_else(|| name.span().unwrap().local_file());
    let includer = includer.or_else(|| Span::call_site().unwrap().local_file());
    let includer = includer.or_else(|| editor::includer_of(&name.value())).unwrap_or_default();
    let path = std::path::absolute(includer.with_file_name("").join(name.value()))
        .map_err(|error| fail(&error))?;
    let text = std::fs::read_to_string(&path)
        .map_err(|error| fail(&format!("{}: {error}", path.display())))?;
    Ok((path, syn::parse_file(&text).map_err(|error| fail(&error))?))
}
