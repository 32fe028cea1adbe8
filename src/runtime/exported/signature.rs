//! Turns a manifest's description of a kernel back into its signature.

use super::json::Json;
use super::{Info, Kind, types};
use crate::arch::memory::unit_of;
use crate::kernel::{MAX_ARGUMENT_BYTES, Signature};
use crate::runtime::Error;
use crate::runtime::error::ensure;
use crate::runtime::manifest::describe_slot;
use crate::targets::{MAX_CLUSTER, MAX_THREADS};
use crate::tile::{Demand, MAX_BATCH_AXES};
use serde_json::Value;

/// No size in a real manifest comes near it.
pub(super) const MOST_BYTES: usize = u32::MAX as usize;

pub(super) fn signature(kernel: &Json<'_>) -> Result<Signature, Error> {
    let threads = along_x(&kernel.field("block"), MAX_THREADS)?;
    let cluster = kernel.optional("cluster").map_or(Ok(1), |it| along_x(&it, MAX_CLUSTER))?;
    let bytes = kernel.field("shared_bytes").number(0, MOST_BYTES)?;

    let mut params =
        vec![("", "", Kind::Shared { bytes, threads: None, cluster: None, error: None })];
    for argument in kernel.field("arguments").list()? {
        params.push(parameter(&argument)?);
    }
    let signature = Signature { threads, cluster, params: params.leak() };
    ensure!(
        signature.argument_bytes() <= MAX_ARGUMENT_BYTES,
        "it has more than {MAX_ARGUMENT_BYTES} bytes of arguments"
    );
    Ok(signature)
}

fn along_x(size: &Json<'_>, most: usize) -> Result<usize, Error> {
    match &size.list()?[..] {
        [x, y, z] if y.value() == 1 && z.value() == 1 => x.number(1, most),
        _ => Err(size.is_not("[x, 1, 1]")),
    }
}

fn parameter(argument: &Json<'_>) -> Result<Info, Error> {
    let name = argument.field("name").name()?;
    let kind = match argument.field("kind").text()? {
        "value" => value(argument)?,
        "view" => view(argument, false, false)?,
        "batch" => view(argument, true, false)?,
        "optional_view" => view(argument, false, true)?,
        "optional_batch" => view(argument, true, true)?,
        "shared_slice" => {
            Kind::SharedSlice { bytes: argument.field("element_bytes").number(0, MOST_BYTES)? }
        }
        other => return Err(unknown(name, "kind", other)),
    };

    // The launcher fills the slots of the kind, so they must be those that the image was made for.
    let (slots, expected) =
        (argument.field("slots"), Vec::from_iter(kind.slots().map(describe_slot)));
    let listed = slots.list()?;
    let agree = |(slot, expected): (&Json<'_>, &Value)| {
        ["role", "type"].iter().all(|&key| slot.value()[key] == expected[key])
    };
    if listed.len() != expected.len() || !listed.iter().zip(&expected).all(agree) {
        return Err(slots.is_not(Value::from(expected)));
    }
    Ok((name, argument.field("rust_type").name()?, kind))
}

fn unknown(argument: &str, what: &str, name: &str) -> Error {
    Error::Invalid(format!(
        "`{argument}` has the {what} `{name}`, which this tilefold does not know: upgrade it"
    ))
}

fn value(argument: &Json<'_>) -> Result<Kind, Error> {
    // Any size with these slots will do. Only one of exactly 8 bytes has a `b64`.
    let bytes = match &argument.field("slots").list()?[..] {
        [slot] if slot.field("type").value() == "b64" => 8,
        [_, _] => 7,
        slots => 4 * slots.len(),
    };
    Ok(Kind::Value { bytes, of: types::of_value(argument, bytes.next_multiple_of(4))? })
}

fn view(argument: &Json<'_>, is_batch: bool, is_optional: bool) -> Result<Kind, Error> {
    let dense = |per_block| {
        let extents = argument.field("extents");
        let [rows, cols] = &extents.list()?[..] else { return Err(extents.is_not("[rows, cols]")) };
        let extents = [rows.number(0, usize::MAX)?, cols.number(0, usize::MAX)?];
        Ok(Demand::Dense { extents, per_block })
    };
    let demand = match argument.field("layout").text()? {
        "strided" => Demand::Nothing,
        "aligned" => Demand::AlignedRows,
        "fixed" if !is_batch => dense(false)?,
        "per_block" if !is_batch => dense(true)?,
        other => return Err(unknown(argument.field("name").text()?, "layout", other)),
    };
    let slots = argument.field("slots").list()?;
    let lens = slots.iter().filter(|slot| slot.field("role").value() == "batch_len").count();
    let bytes = argument.field("element_bytes").number(1, MOST_BYTES)?;
    Ok(Kind::View {
        bytes,
        of: types::of_element(argument, bytes)?,
        unit: unit_of(bytes),
        demand,
        writes: argument.field("written").flag()?,
        may_overlap_writes: argument.field("may_overlap_written").flag()?,
        batch_axes: if is_batch { lens.clamp(1, MAX_BATCH_AXES) } else { 0 },
        is_optional,
    })
}
