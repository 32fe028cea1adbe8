//! What differs when rust-analyzer expands the macro.

use std::path::{Path, PathBuf};

/// Whether that is so.
pub fn is_expanding() -> bool {
    let program = std::env::current_exe().unwrap_or_default();
    program.file_name().is_some_and(|name| name.to_string_lossy().contains("rust-analyzer"))
}

/// The package's file that includes `name`. rust-analyzer does not say which file a token is in.
pub fn includer_of(name: &str) -> Option<PathBuf> {
    let package = std::env::var_os("CARGO_MANIFEST_DIR").filter(|_| is_expanding())?;
    search(Path::new(&package), name)
}

fn search(directory: &Path, name: &str) -> Option<PathBuf> {
    let (is_near, literal) = (directory.join(name).is_file(), format!("{name:?}"));
    directory.read_dir().ok()?.flatten().find_map(|entry| {
        let path = entry.path();
        if entry.file_type().ok()?.is_dir() {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            let is_built = path.join("CACHEDIR.TAG").exists();
            return if is_hidden || is_built { None } else { search(&path, name) };
        }
        let may_include = is_near && path.extension().is_some_and(|extension| extension == "rs");
        (may_include && std::fs::read_to_string(&path).ok()?.contains(&literal)).then_some(path)
    })
}
