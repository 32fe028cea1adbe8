//! Checks a launch's arguments against the kernel's parameters, and lays them out in slots.

use super::argument::Passed;
use super::back_end::Packed;
use super::error::ensure;
use super::tensor::RawTensor;
use super::{Device, Error};
use crate::kernel::{Kind, Signature};
use crate::sim::Region;
use crate::tile::Demand;

pub(super) fn pack(
    signature: &Signature,
    device: &Device,
    grid: [usize; 3],
    arguments: &[Passed<'_>],
) -> Result<Packed, Error> {
    let mut packed =
        Packed { slots: Vec::new(), regions: Vec::new(), shared_bytes: signature.shared_bytes() };
    let mut views = Vec::<(&str, bool)>::new();
    let params = signature.params.iter().filter(|(.., kind)| !matches!(kind, Kind::Shared { .. }));
    ensure!(
        params.clone().count() == arguments.len(),
        "the macro could not tell a `Shared`, `SharedSlice` or `Scratch` parameter by its type: write that name in the signature, or in an alias in the kernel's module"
    );

    for (&(name, _, kind), argument) in params.zip(arguments) {
        match (kind, argument) {
            (Kind::Value { bytes: 8 }, Passed::Words(words)) => {
                packed.slots.push(u64::from(words[1]) << 32 | u64::from(words[0]));
            }
            (Kind::Value { .. }, Passed::Words(words)) => {
                packed.slots.extend(words.iter().map(|&word| u64::from(word)))
            }
            (Kind::SharedSlice { bytes }, &Passed::Length(len)) => {
                packed.slots.extend([packed.shared_bytes as u64, len as u64]);
                let padded = len.saturating_mul(bytes).saturating_add(15) & !15;
                packed.shared_bytes = packed.shared_bytes.saturating_add(padded);
            }
            (
                Kind::View { bytes, unit, demand, writes, may_overlap_writes },
                Passed::Tensor(tensor),
            ) => {
                ensure!(
                    tensor.device == device,
                    "`{name}` belongs to another `Device` than the launch"
                );
                ensure!(
                    tensor.address.is_multiple_of(unit),
                    "`{name}` is not aligned to its {unit}-byte elements"
                );
                packed.slots.push(tensor.address as u64);
                packed.slots.extend(
                    describe(name, tensor, bytes, demand, grid)?.iter().map(|&size| size as u64),
                );

                let region = Region {
                    start: tensor.address,
                    bytes: tensor.span() * bytes,
                    unit,
                    writable: writes,
                };
                for (other, &(other_name, other_may)) in packed.regions.iter().zip(&views) {
                    let agreed = may_overlap_writes && other_may && unit == other.unit;
                    let clash = region.overlaps(other) && (writes || other.writable) && !agreed;
                    ensure!(
                        !clash,
                        "`{other_name}` and `{name}` overlap, and one of them is written"
                    );
                }
                packed.regions.push(region);
                views.push((name, may_overlap_writes));
            }
            _ => unreachable!("`Argument` pairs each kind with its own variant"),
        }
    }
    Ok(packed)
}

/// Checks a tensor against a layout, and gives the sizes that the kernel does not know.
fn describe(
    name: &str,
    tensor: &RawTensor<'_>,
    bytes: usize,
    demand: Demand,
    grid: [usize; 3],
) -> Result<Vec<usize>, Error> {
    let RawTensor { shape, strides, .. } = tensor;
    ensure!(
        demand == Demand::Nothing || tensor.len() == 0 || tensor.address.is_multiple_of(16),
        "`{name}` must start on a multiple of 16 bytes; a plain `View` takes any address"
    );
    if let Demand::Dense { extents: [rows, cols], per_block } = demand {
        ensure!(
            !per_block || grid[1..] == [1, 1],
            "`{name}` is `PerBlock`, which needs a one-dimensional grid"
        );
        let blocks = if per_block { grid[0] } else { 1 };
        let fits = rows.checked_mul(cols).and_then(|each| each.checked_mul(blocks))
            == Some(tensor.len())
            && (shape.len() < 2 || shape.last() == Some(&cols));
        ensure!(
            fits,
            "`{name}` must hold {blocks} x {rows} rows of {cols}, but its shape is {shape:?}"
        );
        ensure!(
            tensor.is_contiguous(),
            "`{name}` must be contiguous, but its strides are {strides:?}"
        );
        return Ok(Vec::new());
    }

    let (rows, cols, row_stride, col_stride) = match (&shape[..], &strides[..]) {
        ([], []) => (1, 1, 0, 1),
        (&[cols], &[stride]) => (1, cols, 0, stride),
        (&[rows, cols], &[down, across]) => (rows, cols, down, across),
        _ => {
            return Err(Error::Invalid(format!(
                "`{name}` has the shape {shape:?}, but a view has at most two axes"
            )));
        }
    };
    // The stride of an axis of one element is arbitrary, and must not spoil wide accesses.
    let (row_stride, col_stride) =
        (if rows > 1 { row_stride } else { 0 }, if cols > 1 { col_stride } else { 1 });
    if demand == Demand::Nothing {
        return Ok(vec![rows, cols, row_stride, col_stride]);
    }
    let whole = |elements: usize| elements.wrapping_mul(bytes).is_multiple_of(16);
    ensure!(
        tensor.len() == 0 || (col_stride == 1 && whole(cols) && whole(row_stride)),
        "`{name}` is `Aligned`, so its rows must be contiguous and whole multiples of 16 bytes, but it is {shape:?} by {strides:?}"
    );
    Ok(vec![rows, cols, row_stride])
}
