//! Where tensors lie, and how launches cover them.

use super::bodies::{COMPACT_THREADS, Walk};
use super::launchers::Compact;
use crate::element::Value;
use crate::tile::Access;
use crate::{Device, Error, Tensor, TensorMut};
use std::ops::Range;

/// The threads of one launch. It is within every target's limit, and lets kernels count in 32 bits.
pub(super) const MAX_THREADS: usize = 1 << 28;

/// The most elements that an operation reads: 16 Ti, which only a broadcast can reach.
const MAX_ELEMENTS: usize = 1 << 44;

/// Something for each axis of a tensor.
pub(super) type PerAxis<T> = arrayvec::ArrayVec<T, 16>;

/// The length and the stride of an axis.
pub(super) type Axis = (usize, usize);

pub(super) fn axes<T: Value, A: Access>(tensor: &Tensor<'_, T, A>) -> PerAxis<Axis> {
    tensor.shape().iter().copied().zip(tensor.strides().iter().copied()).collect()
}

/// The one axis that walks `axes` in row-major order, if there is one.
pub(super) fn merged(axes: &[Axis]) -> Option<Axis> {
    if axes.iter().any(|&(len, _)| len == 0) {
        return Some((0, 1));
    }
    let mut long = axes.iter().copied().filter(|&(len, _)| len > 1);
    let outermost = long.next().unwrap_or((1, 1));
    long.try_fold(outermost, |(outer, step), (len, stride)| {
        (stride.checked_mul(len) == Some(step)).then_some((outer * len, stride))
    })
}

/// Whether rows of `len` contiguous elements, which lie along the `outer` axes from the start of
/// `tensor`, start and end on multiples of 16 bytes.
pub(super) fn is_aligned<T: Value, A: Access, const N: usize>(
    tensor: &Tensor<'_, T, A>,
    len: usize,
    outer: [Axis; N],
) -> bool {
    let whole = |elements: usize| elements.wrapping_mul(T::BYTES).is_multiple_of(16);
    tensor.address().is_multiple_of(16)
        && whole(len)
        && outer.iter().all(|&(len, stride)| len <= 1 || whole(stride))
}

/// Cuts `outer` x `inner` things into rectangles of at most `most`, each contiguous in row-major order.
pub(super) fn pieces(
    outer: usize,
    inner: usize,
    most: usize,
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let cut =
        |len: usize, step: usize| (0..len).step_by(step).map(move |at| at..len.min(at + step));
    cut(outer, (most / inner.max(1)).max(1))
        .flat_map(move |down| cut(inner, most).map(move |across| (down.clone(), across)))
}

/// How many blocks' work each block takes on, out of `blocks`. That spreads its start-up over more
/// rows, and still leaves enough blocks for the largest GPUs.
pub(super) fn trips(blocks: usize) -> usize {
    (blocks / 2048).clamp(1, 8)
}

/// The partials and the counters that it takes to combine `parts` in rounds, `team` at a time.
pub(super) fn rounds(parts: usize, team: u32) -> [usize; 2] {
    if parts <= 1 {
        return [0, 0];
    }
    let teams = parts.div_ceil(team as usize);
    let [partials, counters] = rounds(teams, team);
    [parts + partials, teams + counters]
}

/// Refuses a shape of more than [`MAX_ELEMENTS`].
pub(super) fn check_size(shape: &[usize]) -> Result<(), Error> {
    if shape.iter().product::<usize>() > MAX_ELEMENTS {
        return invalid(format!(
            "an operation takes at most 2^44 elements, and {shape:?} has more"
        ));
    }
    Ok(())
}

pub(super) fn invalid<T>(message: String) -> Result<T, Error> {
    Err(Error::Invalid(message))
}

/// Where a tensor lies, with its name for messages.
pub(super) struct Extent<'a> {
    name: &'static str,
    device: &'a Device,
    bytes: Range<u64>,
}

impl<'a> Extent<'a> {
    pub fn of<T: Value, A: Access>(name: &'static str, tensor: &Tensor<'a, T, A>) -> Self {
        let bytes = tensor.address()..tensor.address() + (tensor.span() * T::BYTES) as u64;
        Extent { name, device: tensor.device(), bytes }
    }

    /// Refuses two tensors that are on different devices.
    pub fn beside(&self, other: &Extent<'_>) -> Result<(), Error> {
        if self.device != other.device {
            return invalid(format!(
                "{} and {} belong to different `Device`s",
                self.name, other.name
            ));
        }
        Ok(())
    }

    /// The same, and two that overlap.
    pub fn apart_from(&self, other: &Extent<'_>) -> Result<(), Error> {
        self.beside(other)?;
        if self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end) {
            return invalid(format!("{} and {} overlap", self.name, other.name));
        }
        Ok(())
    }
}

/// Copies the elements of `x`, in the row-major order of `axes`, to the vector `y`.
pub(super) fn compact<T: Value>(
    launch: Compact<T>,
    x: Tensor<'_, T>,
    axes: &[Axis],
    y: TensorMut<'_, T>,
) -> Result<(), Error> {
    let mut walk = Walk::default();
    walk.iter_mut().zip(axes.iter().rev()).for_each(|(slot, axis)| *slot = *axis);
    let (device, span) = (x.device(), x.span());
    launch(
        device,
        y.span().div_ceil(COMPACT_THREADS).min(1 << 16),
        x.strided(0, &[span], &[1])?,
        y,
        walk,
    )
}

/// The rows, the columns and the row stride of a tensor whose rows are contiguous and evenly spaced.
pub(super) fn matrix<T: Value, A: Access>(
    tensor: &Tensor<'_, T, A>,
) -> Option<([usize; 2], usize)> {
    let axes = axes(tensor);
    let (&(cols, across), leading) = axes.split_last()?;
    let (rows, down) = merged(leading)?;
    (across == 1 || cols <= 1 || rows == 0).then_some(([rows, cols], down))
}

/// Refuses an axis of more than 2 to the power `bits` elements.
pub(super) fn check_axis(len: usize, bits: u32) -> Result<(), Error> {
    if len > 1 << bits {
        return invalid(format!(
            "this operation takes an axis of at most 2^{bits} elements, not {len}"
        ));
    }
    Ok(())
}

/// Refuses what is not a contiguous vector with an element for each of `len` columns.
pub(super) fn check_per_column<T: Value, A: Access>(
    name: &str,
    vector: &Tensor<'_, T, A>,
    len: usize,
) -> Result<(), Error> {
    if vector.shape() != [len] || matrix(vector).is_none() {
        return invalid(format!(
            "{name} must be a contiguous vector of {len} elements, but it is {vector:?}"
        ));
    }
    Ok(())
}

/// `tensor` as a vector, if it is contiguous and has an element for each of the `rows`, which lie in that `shape`.
pub(super) fn per_row<'a, T: Value>(
    name: &str,
    tensor: Tensor<'a, T>,
    rows: &str,
    shape: &[usize],
) -> Result<Tensor<'a, T>, Error> {
    let len = shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len));
    if tensor.shape() != shape && tensor.shape() != [len] {
        return invalid(format!(
            "{name} has the shape {:?}, but {rows} have {shape:?}",
            tensor.shape()
        ));
    }
    if merged(&axes(&tensor)) != Some((len, 1)) {
        return invalid(format!("{name} must be contiguous"));
    }
    tensor.strided(0, &[len], &[1])
}

pub(super) fn check_epsilon(epsilon: f64) -> Result<(), Error> {
    if epsilon.is_nan() || epsilon < 0.0 {
        return invalid(format!("epsilon must be zero or more, not {epsilon}"));
    }
    Ok(())
}
