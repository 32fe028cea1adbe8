//! Writes to the path of `-o`, whatever is there.

use anyhow::Result;
use atomic_write_file::AtomicWriteFile;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

/// A plain file appears whole or not at all, and keeps the mode and the owner of one that it replaces.
/// On Linux it has no name until then, so a run that is killed leaves nothing behind. A FIFO or a
/// device is written as it is.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let target = match File::options().write(true).open(path) {
        Ok(mut special) if !special.metadata()?.is_file() => return fill(&mut special),
        Ok(_) => path.canonicalize()?,
        Err(error) if error.kind() == ErrorKind::NotFound => end_of_links(path),
        Err(error) => return Err(error.into()),
    };
    let mut file = AtomicWriteFile::open(target)?;
    fill(&mut file)?;
    Ok(file.commit()?)
}

/// The file that a symbolic link would lead to, if it existed. Opening a cycle fails in another way.
fn end_of_links(path: &Path) -> PathBuf {
    match path.read_link() {
        Ok(next) => end_of_links(&path.with_file_name(next)),
        Err(_) => path.to_owned(),
    }
}
