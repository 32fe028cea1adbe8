//! Checks a launch's arguments against the kernel's parameters, and lays them out in slots.

use super::argument::Passed;
use super::back_end::Packed;
use super::error::ensure;
use super::tensor::Elements;
use super::{Device, Error};
use crate::kernel::{Kind, Role, Signature, Width};
use crate::sim::Region;
use crate::tile::{Demand, Frame};

/// Fills `packed`, which is empty.
pub(super) fn pack(
    packed: &mut Packed,
    signature: &Signature,
    device: &Device,
    grid: [usize; 3],
    arguments: &[Passed<'_>],
) -> Result<(), Error> {
    packed.shared_bytes = signature.shared_bytes();
    let views = signature.params.iter().filter_map(|&(name, _, kind)| match kind {
        Kind::View { may_overlap_writes, .. } => Some((name, may_overlap_writes)),
        _ => None,
    });
    let params = signature.params.iter().filter(|(.., kind)| !matches!(kind, Kind::Shared { .. }));
    ensure!(
        params.clone().count() == arguments.len(),
        "the macro could not tell a `Shared`, `SharedSlice` or `Scratch` parameter by its type: write that name in the signature, or in an alias in the kernel's module"
    );

    for (&(name, _, kind), argument) in params.zip(arguments) {
        match (kind, argument) {
            (Kind::Value { .. }, Passed::Words(words)) => {
                let (mut slots, mut low) = (kind.slots(), None);
                words.for_each(&mut |word| match (low.take(), u64::from(word)) {
                    (Some(low), high) => packed.slots.push(low | high << 32),
                    (None, word) => match slots.next().expect("each word has room in a slot").1 {
                        Width::B32 => packed.slots.push(word),
                        Width::B64 | Width::Pointer => low = Some(word),
                    },
                });
                assert!(low.is_none() && slots.next().is_none(), "a value fills its slots");
            }
            (Kind::SharedSlice { bytes }, &Passed::Length(len)) => {
                packed.slots.extend(kind.slots().map(|(role, _)| match role {
                    Role::OffsetBytes => packed.shared_bytes as u64,
                    Role::Len => len as u64,
                    _ => unreachable!("a shared slice has no {role:?}"),
                }));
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
                let Frame { extents, strides } = frame(name, tensor, bytes, demand, grid)?;
                packed.slots.extend(kind.slots().map(|(role, _)| match role {
                    Role::Address => tensor.address,
                    Role::Rows => extents[0],
                    Role::Cols => extents[1],
                    Role::RowStride => strides[0],
                    Role::ColStride => strides[1],
                    _ => unreachable!("a view has no {role:?}"),
                } as u64));

                let is_per_block = matches!(demand, Demand::Dense { per_block: true, .. });
                let blocks = if is_per_block { grid[0] } else { 1 };
                let region = Region {
                    name,
                    start: tensor.address,
                    data: tensor.address,
                    bytes: tensor.span() * bytes,
                    unit,
                    writable: writes,
                    element: bytes,
                    frame: Frame { extents: [blocks * extents[0], extents[1]], strides },
                };
                for (other, (other_name, other_may)) in packed.regions.iter().zip(views.clone()) {
                    let agreed = may_overlap_writes && other_may && unit == other.unit;
                    let clash = region.overlaps(other) && (writes || other.writable) && !agreed;
                    ensure!(
                        !clash,
                        "`{other_name}` and `{name}` overlap, and one of them is written"
                    );
                }
                packed.regions.push(region);
            }
            _ => unreachable!("`Argument` pairs each kind with its own variant"),
        }
    }
    Ok(())
}

/// Checks a tensor against a layout, and gives its shape as the kernel sees it.
fn frame(
    name: &str,
    tensor: &Elements<'_>,
    bytes: usize,
    demand: Demand,
    grid: [usize; 3],
) -> Result<Frame, Error> {
    let Elements { shape, strides, .. } = *tensor;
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
        return Ok(Frame { extents: [rows, cols], strides: [cols, 1] });
    }

    let (rows, cols, row_stride, col_stride) = match (shape, strides) {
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
    let frame = Frame { extents: [rows, cols], strides: [row_stride, col_stride] };
    if demand == Demand::Nothing {
        return Ok(frame);
    }
    let whole = |elements: usize| elements.wrapping_mul(bytes).is_multiple_of(16);
    ensure!(
        tensor.len() == 0 || (col_stride == 1 && whole(cols) && whole(row_stride)),
        "`{name}` is `Aligned`, so its rows must be contiguous and whole multiples of 16 bytes, but it is {shape:?} by {strides:?}"
    );
    Ok(frame)
}
