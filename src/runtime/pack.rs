//! Checks a launch's arguments against the kernel's parameters, and lays them out in slots.

use super::argument::Passed;
use super::back_end::Packed;
use super::error::ensure;
use super::tensor::Elements;
use super::{Device, Error};
use crate::kernel::{Kind, Role, Signature, Width};
use crate::sim::{AXES, Axes, Region};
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
                Kind::View { bytes, unit, demand, writes, may_overlap_writes, batch_axes, .. },
                Passed::Tensor(_) | Passed::Absent,
            ) => {
                let nothing = Axes::of(Frame { extents: [0; 2], strides: [0, 1] });
                let (start, span, axes) = match argument {
                    Passed::Tensor(tensor) => {
                        ensure!(
                            tensor.device == device,
                            "`{name}` belongs to another `Device` than the launch"
                        );
                        ensure!(
                            tensor.address.is_multiple_of(unit),
                            "`{name}` is not aligned to its {unit}-byte elements"
                        );
                        let axes = axes(name, tensor, bytes, demand, 2 + batch_axes, grid)?;
                        (tensor.address, tensor.span(), axes)
                    }
                    _ => (0, 0, nothing),
                };
                let region = Region {
                    name,
                    start,
                    data: start,
                    bytes: span * bytes,
                    unit,
                    writable: writes,
                    element: bytes,
                    axes,
                };

                let (Frame { extents, strides }, mut axis) = (axes.frame(), AXES - 2 - batch_axes);
                packed.slots.extend(kind.slots().map(|(role, _)| match role {
                    Role::Address => region.origin(),
                    Role::Rows => extents[0],
                    Role::Cols => extents[1],
                    Role::RowStride => strides[0],
                    Role::ColStride => strides[1],
                    Role::BatchLen => axes.extents[axis],
                    Role::BatchStride => {
                        axis += 1;
                        axes.strides[axis - 1]
                    }
                    Role::Present => usize::from(matches!(argument, Passed::Tensor(_))),
                    _ => unreachable!("a view has no {role:?}"),
                } as u64));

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

/// Checks a tensor against a layout, and gives its shape in the `rank` axes of its view or batch.
fn axes(
    name: &str,
    tensor: &Elements<'_>,
    bytes: usize,
    demand: Demand,
    rank: usize,
    grid: [usize; 3],
) -> Result<Axes, Error> {
    let (shape, strides) = (tensor.shape, || Vec::from_iter(tensor.steps()));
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
            "`{name}` must be contiguous, but its strides are {:?}",
            strides()
        );
        return Ok(Axes::of(Frame { extents: [blocks * rows, cols], strides: [cols, 1] }));
    }

    ensure!(
        shape.len() <= rank,
        "`{name}` has the shape {shape:?}, but {}",
        match rank {
            2 => "a view has at most two axes; a `Batch` of views has more".to_owned(),
            _ => format!("its `Batch` has at most {rank} axes"),
        }
    );
    let mut axes = Axes { rank, ..Axes::of(Frame { extents: [1, 1], strides: [0, 1] }) };
    for (axis, (&len, step)) in (AXES - shape.len()..).zip(shape.iter().zip(tensor.steps())) {
        axes.extents[axis] = len;
        // The stride of an axis of one element is arbitrary, and must not spoil wide accesses.
        if len > 1 {
            axes.strides[axis] = step.cast_unsigned();
        }
    }
    let [outer @ .., across] = axes.strides;
    let whole = |elements: usize| elements.wrapping_mul(bytes).is_multiple_of(16);
    ensure!(
        demand == Demand::Nothing
            || tensor.len() == 0
            || (across == 1 && whole(axes.frame().extents[1]) && outer.into_iter().all(whole)),
        "`{name}` is `Aligned`, so its rows must be contiguous and whole multiples of 16 bytes, but it is {shape:?} by {:?}",
        strides()
    );
    Ok(axes)
}
