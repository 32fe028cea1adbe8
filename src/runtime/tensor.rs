//! Borrowed device memory with a shape.

use super::error::ensure;
use super::{Device, Error};
use crate::element::Value;
use crate::tile::{Access, Aliased, ReadOnly, ReadWrite};
use arrayvec::ArrayVec;
use std::marker::PhantomData;
use std::sync::Arc;

/// The most axes of a tensor.
const MAX_RANK: usize = 16;

/// Something to drop once the last tensor made from it has gone.
pub(super) trait Guard: Send + Sync {}

impl<T: Send + Sync> Guard for T {}

/// A tensor without its types.
#[derive(Clone)]
pub struct RawTensor<'a> {
    pub(super) device: &'a Device,
    pub(super) address: usize,
    pub(super) shape: ArrayVec<usize, MAX_RANK>,
    pub(super) strides: ArrayVec<usize, MAX_RANK>,
    pub(super) _guard: Option<Arc<dyn Guard + 'a>>,
}

/// Where the elements of a tensor or a buffer lie.
pub struct Elements<'a> {
    pub(super) device: &'a Device,
    pub(super) address: usize,
    pub(super) shape: &'a [usize],
    pub(super) strides: &'a [usize],
    /// A bit for each axis that runs backwards. `address` is still the lowest one.
    pub(super) flipped: u16,
}

/// The elements from the first to the last of a strided array, or `None` if that overflows.
pub(super) fn span(shape: &[usize], strides: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    let reach = |span: usize, (len, stride): (&usize, &usize)| {
        span.checked_add((len - 1).checked_mul(*stride)?)
    };
    shape.iter().zip(strides).try_fold(1, reach)
}

/// The number of elements in `shape`. Empty axes aside, it must not overflow.
pub(super) fn count(shape: &[usize]) -> Result<usize, Error> {
    ensure!(shape.len() <= MAX_RANK, "a tensor has at most {MAX_RANK} axes, not {}", shape.len());
    let product = shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1)));
    ensure!(
        product.is_some_and(|product| product <= isize::MAX as usize),
        "the size of {shape:?} overflows"
    );
    Ok(shape.iter().product())
}

fn row_major(shape: &[usize]) -> impl Iterator<Item = usize> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product())
}

impl RawTensor<'_> {
    pub(super) fn elements(&self) -> Elements<'_> {
        let RawTensor { device, address, shape, strides, .. } = self;
        Elements { device, address: *address, shape, strides, flipped: 0 }
    }

    /// `count` has checked the rank.
    fn set_axes(&mut self, shape: &[usize], strides: impl IntoIterator<Item = usize>) {
        self.shape.clear();
        self.shape.extend(shape.iter().copied());
        self.strides.clear();
        self.strides.extend(strides);
    }
}

impl Elements<'_> {
    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn span(&self) -> usize {
        span(self.shape, self.strides).expect("checked when the strides were set")
    }

    /// The strides, which are negative along the axes that run backwards.
    pub(super) fn steps(&self) -> impl Iterator<Item = isize> {
        self.strides.iter().enumerate().map(|(axis, stride)| match self.flipped >> axis & 1 {
            0 => stride.cast_signed(),
            _ => stride.cast_signed().wrapping_neg(),
        })
    }

    pub(super) fn is_contiguous(&self) -> bool {
        let mut axes = self.shape.iter().zip(self.steps()).zip(row_major(self.shape));
        self.len() == 0 || axes.all(|((&len, step), dense)| len == 1 || step == dense.cast_signed())
    }
}

/// Device memory seen as an N-D array of `T`, with a stride in elements for each of up to 16 axes.
///
/// It is what a kernel's [`View`](crate::tile::View) is given at launch. One comes from a
/// [`Buffer`](super::Buffer), from a cudarc slice or from a raw address, and never copies.
/// Changing its shape allocates nothing.
pub struct Tensor<'a, T, A = ReadOnly> {
    pub(super) raw: RawTensor<'a>,
    kind: PhantomData<(T, A)>,
}

/// A [`Tensor`] that may be written.
pub type TensorMut<'a, T> = Tensor<'a, T, ReadWrite>;

impl<'a, T: Value, A: Access> Tensor<'a, T, A> {
    fn wrap(raw: RawTensor<'a>) -> Self {
        Tensor { raw, kind: PhantomData }
    }

    /// A vector of `len` elements at `address`.
    ///
    /// # Safety
    /// They are memory that `device` can reach, and stay allocated until the launches that use them
    /// have finished. Until then nothing else writes them, nor reads them if this tensor is mutable,
    /// except in the order of the device's stream.
    pub unsafe fn from_raw(device: &'a Device, address: u64, len: usize) -> Self {
        Self::wrap(RawTensor {
            device,
            address: address as usize,
            shape: ArrayVec::from_iter([len]),
            strides: ArrayVec::from_iter([1]),
            _guard: None,
        })
    }

    /// The device whose memory this is.
    pub fn device(&self) -> &'a Device {
        self.raw.device
    }

    /// The device address of the first element.
    pub fn address(&self) -> u64 {
        self.raw.address as u64
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.raw.shape
    }

    /// The distance in elements between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.raw.strides
    }

    /// The number of elements from its first to its last, with any gaps.
    pub fn span(&self) -> usize {
        self.raw.elements().span()
    }

    /// The same elements in row-major `shape`. The tensor must be contiguous.
    pub fn reshape(mut self, shape: &[usize]) -> Result<Self, Error> {
        let (needed, len) = (count(shape)?, self.raw.elements().len());
        ensure!(
            needed == len,
            "the shape {shape:?} has {needed} elements, but the tensor has {len}"
        );
        ensure!(self.raw.elements().is_contiguous(), "only a contiguous tensor can be reshaped");
        self.raw.set_axes(shape, row_major(shape));
        Ok(self)
    }

    /// Any `shape` and `strides`, starting `offset` elements in and lying within the
    /// [`span`](Self::span). This slices, transposes and broadcasts.
    pub fn strided(
        mut self,
        offset: usize,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self, Error> {
        count(shape)?;
        ensure!(
            shape.len() == strides.len(),
            "the shape {shape:?} and the strides {strides:?} differ in rank"
        );
        let available = self.span();
        ensure!(
            span(shape, strides)
                .and_then(|span| span.checked_add(offset))
                .is_some_and(|end| end <= available),
            "the shape {shape:?} with strides {strides:?} at offset {offset} reaches past the {available} elements there are"
        );
        self.raw.address += offset * T::BYTES;
        self.raw.set_axes(shape, strides.iter().copied());
        Ok(self)
    }

    /// The first `len` elements of the [`span`](Self::span), and the rest, as two vectors.
    pub fn split_at(self, len: usize) -> Result<(Self, Self), Error> {
        let rest = self.span().saturating_sub(len);
        Ok((
            Self::wrap(self.raw.clone()).strided(0, &[len], &[1])?,
            self.strided(len, &[rest], &[1])?,
        ))
    }

    /// The bytes of the [`span`](Self::span) as a vector of as many `U` as fit.
    pub fn reinterpret<U: Value>(mut self) -> Tensor<'a, U, A> {
        self.raw.set_axes(&[self.span() * T::BYTES / U::BYTES], [1]);
        Tensor::wrap(self.raw)
    }
}

impl<T: Value> TensorMut<'_, T> {
    /// The same tensor, borrowed for one use.
    pub fn reborrow(&mut self) -> TensorMut<'_, T> {
        Tensor::wrap(self.raw.clone())
    }

    /// The same tensor, borrowed for reading.
    pub fn read_only(&self) -> Tensor<'_, T> {
        Tensor::wrap(self.raw.clone())
    }

    /// The same tensor as both the input and the output of a kernel that runs in place.
    pub fn in_place(&mut self) -> (Tensor<'_, T, Aliased>, TensorMut<'_, T>) {
        (Tensor::wrap(self.raw.clone()), Tensor::wrap(self.raw.clone()))
    }
}

impl<'a, T: Value> From<Tensor<'a, T>> for Tensor<'a, T, Aliased> {
    fn from(tensor: Tensor<'a, T>) -> Self {
        Tensor::wrap(tensor.raw)
    }
}

macro_rules! clones {
    ($($access:ty),*) => {$(
        impl<T: Value> Clone for Tensor<'_, T, $access> {
            fn clone(&self) -> Self {
                Tensor::wrap(self.raw.clone())
            }
        }
    )*};
}

clones!(ReadOnly, Aliased);

impl<T, A> std::fmt::Debug for Tensor<'_, T, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let RawTensor { device, address, shape, strides, .. } = &self.raw;
        write!(f, "Tensor({shape:?} by {strides:?} at {address:#x} on {device})")
    }
}
