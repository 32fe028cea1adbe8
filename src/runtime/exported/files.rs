//! Reads an exported directory, and refuses one that is damaged.

use super::json::Json;
use super::signature::signature;
use crate::runtime::error::ensure;
use crate::runtime::ledger::lock;
use crate::runtime::manifest::{FILE, FORMAT, FORMAT_VERSION};
use crate::runtime::{Error, Image, Kernel};
use crate::targets::Target;
use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path};
use std::sync::Mutex;

/// The kernels in `directory`. They stay in memory until the program ends, and equal images share it.
///
/// A file that cannot be read is an [`Error::Io`], and a damaged one an [`Error::Invalid`].
///
/// # Safety
/// Each image is code that tilefold compiled for the kernels as the manifest describes them, and
/// launches keep the contract of any that was an `unsafe fn`. The checks here find accidents only.
pub unsafe fn load(directory: &Path) -> Result<Vec<Kernel>, Error> {
    let path = directory.join(FILE);
    let read = || {
        let bytes = contents(&path)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let manifest = serde_json::from_slice(text)
            .map_err(|error| Error::Invalid(format!("it is not JSON in UTF-8: {error}")))?;
        kernels(directory, &Json::root(&manifest))
    };
    read().map_err(|error| match error {
        Error::Invalid(why) => Error::Invalid(format!("{}: {why}", path.display())),
        other => other,
    })
}

fn contents(path: &Path) -> Result<Vec<u8>, Error> {
    let named =
        |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
    // Reading a pipe or a device might never end.
    if !path.metadata().map_err(named)?.is_file() {
        return Err(named(io::Error::other("it is not a file")).into());
    }
    Ok(std::fs::read(path).map_err(named)?)
}

fn kernels(directory: &Path, manifest: &Json<'_>) -> Result<Vec<Kernel>, Error> {
    if manifest.field("format").value() != FORMAT {
        return Err(manifest.field("format").is_not(format_args!("{FORMAT:?}")));
    }
    let version = manifest.field("version").number(1, u32::MAX as usize)?;
    ensure!(
        version <= FORMAT_VERSION as usize,
        "it has version {version}, and this tilefold reads up to version {FORMAT_VERSION}: upgrade it"
    );

    let mut described = Vec::new();
    for kernel in manifest.field("kernels").list()? {
        let name = kernel.field("name").name()?;
        ensure!(described.iter().all(|&(other, _)| other != name), "it has two kernels `{name}`");
        let named = |error| Error::Invalid(format!("kernel `{name}`: {error}"));
        described.push((name, signature(&kernel).map_err(named)?));
    }
    let names: Vec<_> = described.iter().map(|&(name, _)| name).collect();
    let images = images(directory, &manifest.field("images"), &names)?.leak();
    let kernel = |(name, signature)| Kernel::without_host_code(name, signature, images);
    Ok(described.into_iter().map(kernel).collect())
}

fn images(directory: &Path, listed: &Json<'_>, kernels: &[&str]) -> Result<Vec<Image>, Error> {
    let (mut images, mut unknown) = (Vec::new(), Vec::new());
    for image in listed.list()? {
        let (name, file) = (image.field("target").text()?, image.field("file").text()?);
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            Path::new(file).components().all(is_inside),
            "it names the file {file:?}, which is outside its directory"
        );
        // A later release may have more targets, and that spoils none of the others.
        let Some(target) = Target::from_name(name) else {
            unknown.push(name);
            continue;
        };
        let mut code = contents(&directory.join(file))?;
        if target.is_nvidia() {
            // git may have changed the line ends.
            code.retain(|&byte| byte != b'\r');
        }
        let checksum = image.optional("crc32").map(|it| it.number(0, u32::MAX as usize));
        if let Some(fault) = damage(target, &code, checksum.transpose()?, kernels) {
            return Err(Error::Invalid(format!(
                "its image {file} is damaged or of another export: {fault}"
            )));
        }
        images.push(Image::__new(target, kept(code), None));
    }
    ensure!(!images.is_empty(), "it has no image for a known target, only {unknown:?}");
    Ok(images)
}

/// A driver is given no length, so it must get nothing that is cut short, even from a manifest that has
/// no checksums.
fn damage(target: Target, code: &[u8], crc32: Option<usize>, kernels: &[&str]) -> Option<String> {
    if crc32.is_some_and(|expected| expected != crc32fast::hash(code) as usize) {
        return Some("its `crc32` differs".into());
    }
    if target.is_nvidia() && !is_whole_ptx(code) {
        return Some("it is not a whole module of PTX".into());
    }
    if !target.is_nvidia() && !is_whole_elf(code) {
        return Some("it is not a whole code object".into());
    }
    let text = String::from_utf8_lossy(code);
    let symbol = |name| match target.is_nvidia() {
        true => format!(".entry {name}("),
        false => format!("{name}.kd\0"),
    };
    let missing = kernels.iter().find(|&name| !text.contains(&symbol(name)))?;
    Some(format!("it has no kernel `{missing}`"))
}

fn is_whole_ptx(code: &[u8]) -> bool {
    str::from_utf8(code).is_ok_and(|text| {
        text.contains(".version")
            && !text.contains('\0')
            && text.matches('{').count() == text.matches('}').count()
    })
}

/// The linker puts the table of sections last.
fn is_whole_elf(code: &[u8]) -> bool {
    let Some(header) = code.first_chunk::<64>() else { return false };
    let field = |at: usize, len: usize| {
        header[at..at + len].iter().rfold(0, |number, &byte| number << 8 | u128::from(byte))
    };
    let (table, entry_bytes, entries) = (field(40, 8), field(58, 2), field(60, 2));
    header.starts_with(b"\x7fELF") && table + entry_bytes * entries <= code.len() as u128
}

/// The back ends know an image by its address, and never unload it. So code that is loaded again has
/// the same address, and no other code ever gets that.
fn kept(code: Vec<u8>) -> &'static [u8] {
    static KEPT: Mutex<BTreeSet<&'static [u8]>> = Mutex::new(BTreeSet::new());
    let mut all = lock(&KEPT);
    let code = all.get(&code[..]).copied().unwrap_or_else(|| code.leak());
    all.insert(code);
    code
}
