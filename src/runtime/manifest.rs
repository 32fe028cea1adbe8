//! Writes a module's images out, with a manifest for programs in other languages.

use super::{Error, Kernel, Module};
use crate::element::types::{Member, Type};
use crate::kernel::{Kind, Role, Width};
use crate::tile::Demand;
use serde_json::{Value, json};
use std::path::Path;

pub(super) const FILE: &str = "manifest.json";
pub(super) const FORMAT: &str = "tilefold-manifest";

/// Readers should refuse a higher one. Fields may be added without changing it.
pub(super) const FORMAT_VERSION: u32 = 1;

fn file_name(image: &super::Image) -> String {
    format!("{}.{}", image.target(), if image.target().is_nvidia() { "ptx" } else { "hsaco" })
}

pub(super) fn describe_slot((role, width): (Role, Width)) -> Value {
    let role = match role {
        Role::Value => "value",
        Role::Address => "address",
        Role::Rows => "rows",
        Role::Cols => "cols",
        Role::RowStride => "row_stride",
        Role::ColStride => "col_stride",
        Role::BatchLen => "batch_len",
        Role::BatchStride => "batch_stride",
        Role::Present => "present",
        Role::OffsetBytes => "offset_bytes",
        Role::Len => "len",
    };
    let width = match width {
        Width::B32 => "b32",
        Width::B64 => "b64",
        Width::Pointer => "pointer",
    };
    json!({ "role": role, "type": width })
}

fn describe_type(of: &Type) -> Value {
    let field = |Member { name, offset, of }: &Member| json!({ "name": name, "offset": offset, "type": describe_type(of) });
    match *of {
        Type::Opaque => Value::Null,
        Type::Scalar { name, .. } => name.into(),
        Type::Array { item, len, stride } => {
            json!({ "item": describe_type(item), "len": len, "stride": stride })
        }
        Type::Struct(members) => json!({ "fields": Vec::from_iter(members.iter().map(field)) }),
    }
}

fn describe_param(name: &str, rust_type: &str, kind: Kind) -> Option<Value> {
    let mut param = match kind {
        Kind::Shared { .. } => return None,
        Kind::Value { of, .. } => json!({ "kind": "value", "type": describe_type(of) }),
        Kind::SharedSlice { bytes } => json!({ "kind": "shared_slice", "element_bytes": bytes }),
        Kind::View {
            bytes,
            of,
            demand,
            writes,
            may_overlap_writes,
            batch_axes,
            is_optional,
            ..
        } => {
            let (layout, extents) = match demand {
                Demand::Nothing => ("strided", None),
                Demand::AlignedRows => ("aligned", None),
                Demand::Dense { extents, per_block: true } => ("per_block", Some(extents)),
                Demand::Dense { extents, per_block: false } => ("fixed", Some(extents)),
            };
            // These have more slots, which a reader that knows only `view` would leave out.
            let kind = match (is_optional, batch_axes) {
                (false, 0) => "view",
                (false, _) => "batch",
                (true, 0) => "optional_view",
                (true, _) => "optional_batch",
            };
            json!({
                "kind": kind,
                "type": describe_type(of),
                "element_bytes": bytes,
                "layout": layout,
                "extents": extents,
                "written": writes,
                "may_overlap_written": may_overlap_writes,
            })
        }
    };
    param["slots"] = kind.slots().map(describe_slot).collect();
    (param["name"], param["rust_type"]) = (name.into(), rust_type.into());
    Some(param)
}

fn describe_kernel(kernel: &Kernel) -> Value {
    let params = kernel.signature.params.iter();
    let mut described = json!({
        "name": kernel.name(),
        "block": [kernel.threads(), 1, 1],
        "shared_bytes": kernel.shared_bytes(),
        "arguments": params.filter_map(|&(name, rust_type, kind)| describe_param(name, rust_type, kind)).collect::<Vec<_>>(),
    });
    if kernel.cluster() > 1 {
        described["cluster"] = json!([kernel.cluster(), 1, 1]);
    }
    described
}

impl Module {
    /// JSON that says how to launch each kernel: its entry name, block size, shared bytes and
    /// arguments. `docs/interop.md` gives the format.
    pub fn manifest(&self) -> String {
        let images = self.images().iter().map(|image| {
            let (target, crc32) = (image.target().name(), crc32fast::hash(image.code()));
            json!({ "target": target, "file": file_name(image), "crc32": crc32 })
        });
        let manifest = json!({
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "images": images.collect::<Vec<_>>(),
            "kernels": self.kernels().iter().map(|kernel| describe_kernel(kernel)).collect::<Vec<_>>(),
        });
        format!("{manifest:#}\n")
    }

    /// Writes `TARGET.ptx` or `TARGET.hsaco` for each image, `TARGET.s` for each AMD listing, and
    /// last `manifest.json`, into `directory`, which is created if need be.
    pub fn export(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        if self.images().is_empty() {
            let advice =
                "there are no images to export: turn on tilefold's feature `nvptx` or `amdgpu`";
            return Err(Error::NoImage(advice.into()));
        }
        let directory = directory.as_ref();
        std::fs::create_dir_all(directory)?;
        let write = |name: &str, contents: &[u8]| {
            let unfinished = directory.join(format!(".{name}.{}", std::process::id()));
            std::fs::write(&unfinished, contents)?;
            std::fs::rename(unfinished, directory.join(name))
        };
        for image in self.images() {
            write(&file_name(image), image.code())?;
            if let Some(listing) = image.listing().filter(|_| !image.target().is_nvidia()) {
                write(&format!("{}.s", image.target()), listing.as_bytes())?;
            }
        }
        Ok(write(FILE, self.manifest().as_bytes())?)
    }
}
