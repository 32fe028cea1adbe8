//! Tensors with negative strides.

use super::error::ensure;
use super::tensor::Elements;
use super::{Error, Tensor};
use crate::element::Value;
use crate::tile::{Access, ReadOnly};
use std::fmt;

/// A [`Tensor`] that runs backwards along some axes, as one with negative strides does. A kernel takes it
/// wherever it takes that tensor, if its layout allows; ready-made operations do not.
pub struct Flipped<'a, T, A = ReadOnly> {
    tensor: Tensor<'a, T, A>,
    /// A bit for each axis.
    axes: u16,
}

impl<'a, T: Value, A: Access> Tensor<'a, T, A> {
    /// The same elements, in reverse order along `axes`. A negative axis counts from the end.
    pub fn flipped(self, axes: &[isize]) -> Result<Flipped<'a, T, A>, Error> {
        let (rank, mut bits) = (self.shape().len().cast_signed(), 0);
        for &axis in axes {
            ensure!((-rank..rank).contains(&axis), "a tensor of {rank} axes has no axis {axis}");
            let bit = 1 << axis.rem_euclid(rank);
            ensure!(bits & bit == 0, "{axes:?} names an axis twice");
            bits |= bit;
        }
        Ok(Flipped { tensor: self, axes: bits })
    }
}

impl<T, A> Flipped<'_, T, A> {
    pub(super) fn elements(&self) -> Elements<'_> {
        Elements { flipped: self.axes, ..self.tensor.raw.elements() }
    }
}

impl<T, A> fmt::Debug for Flipped<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = (0..u16::BITS).filter(|axis| self.axes >> axis & 1 == 1);
        write!(f, "{:?} flipped along {:?}", self.tensor, Vec::from_iter(axes))
    }
}
