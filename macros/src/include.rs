//! Reads the files that a module includes, so that their kernels and helpers are seen like any other.

use crate::editor;
use proc_macro2::{Group, Span, TokenStream, TokenTree};
use std::ops::Range;
use std::path::{Path, PathBuf};
use syn::{Error, Item, LitStr};

/// Deeper than this, a file is taken to include itself.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Default)]
pub struct Included {
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// The `include!`s at the module's top level that rustc could expand to the same items.
    pub plain: Vec<Inclusion>,
    /// How many files have inner attributes, which rustc's `include!` refuses.
    with_attributes: usize,
}

#[derive(Clone)]
pub struct Inclusion {
    /// The absolute path, where the module names the file.
    pub path: LitStr,
    /// Where its items are among the module's.
    pub places: Range<usize>,
    /// Those items as they were read.
    pub items: Vec<Item>,
}

/// Replaces each `include!("file")` among `items` by that file's items.
pub fn splice(items: Vec<Item>, errors: &mut Vec<Error>) -> (Vec<Item>, Included) {
    let (mut spliced, mut included) = (Vec::new(), Included::default());
    for item in items {
        let (start, files, odd) = (spliced.len(), included.files.len(), included.with_attributes);
        let name = name_in(&item).and_then(Result::ok);
        spliced.extend(included.splice(vec![item], None, 0, errors));
        let path = included.files.get(files).and_then(|path| path.to_str());
        if let (Some(name), Some(path), true) = (name, path, included.with_attributes == odd) {
            let (path, items) = (LitStr::new(path, name.span()), spliced[start..].to_vec());
            included.plain.push(Inclusion { path, places: start..spliced.len(), items });
        }
    }
    (spliced, included)
}

/// The file that `item` names, if it is an `include!`.
fn name_in(item: &Item) -> Option<syn::Result<LitStr>> {
    let Item::Macro(call) = item else { return None };
    call.mac.path.is_ident("include").then(|| call.mac.parse_body())
}

impl Included {
    fn splice(
        &mut self,
        items: Vec<Item>,
        within: Option<&Path>,
        depth: usize,
        errors: &mut Vec<Error>,
    ) -> Vec<Item> {
        let mut spliced = Vec::new();
        for mut item in items {
            if let Some(name) = name_in(&item) {
                match name.and_then(|name| self.read(&name, within, depth)) {
                    Ok((path, items)) => {
                        spliced.extend(self.splice(items, Some(&path), depth + 1, errors));
                    }
                    Err(error) => errors.push(error),
                }
                continue;
            }
            if let Item::Mod(syn::ItemMod { content: Some((_, inner)), .. }) = &mut item {
                *inner = self.splice(std::mem::take(inner), within, depth, errors);
            }
            spliced.push(item);
        }
        spliced
    }

    fn read(
        &mut self,
        name: &LitStr,
        within: Option<&Path>,
        depth: usize,
    ) -> syn::Result<(PathBuf, Vec<Item>)> {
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
        // Noted first, so that rustc includes a file with a syntax error too, and shows its line.
        self.files.push(path.clone());
        let file = syn::parse_file(&text).map_err(|error| fail(&error))?;
        self.with_attributes += usize::from(!file.attrs.is_empty() || file.shebang.is_some());

        // A macro cannot make a span in another file. The nearest is the name of this one.
        let at_name = Span::call_site().located_at(name.span());
        let items = &file.items;
        let file: syn::File = syn::parse2(respan(quote::quote!(#(#items)*), &|_| at_name))?;
        Ok((path, file.items))
    }
}

/// `tokens`, with each span changed by `change`.
pub fn respan(tokens: TokenStream, change: &impl Fn(Span) -> Span) -> TokenStream {
    let each = |mut token: TokenTree| {
        let span = change(token.span());
        if let TokenTree::Group(group) = &mut token {
            *group = Group::new(group.delimiter(), respan(group.stream(), change));
        }
        token.set_span(span);
        token
    };
    tokens.into_iter().map(each).collect()
}
