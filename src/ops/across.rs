//! The reduction of one tensor from each rank, element by element.
//!
//! It is the reproducible reduction of the ranks' tensors, stacked. Each rank reduces a slice of that stack,
//! and all gather the slices. A short stack is gathered whole instead, which saves a round.

use super::along::flat_output;
use super::launchers::Compact;
use super::layout::{self, Extent, invalid};
use super::programs::ROW_BITS;
use super::ranks::{self, Offer, Ranks, element_name};
use super::{Reduce, Reduction};
use crate::element::Float;
use crate::{Buffer, Error, Tensor, TensorMut};

/// The most bytes of a stack that every rank gathers whole.
const SHORT_BYTES: usize = 64 << 10;

/// `x` in row-major order, at the start of a new buffer with room for `len` elements.
fn staged<T: Float>(copy: Compact<T>, x: Tensor<'_, T>, len: usize) -> Result<Buffer<u8>, Error> {
    let mut bytes = x.device().zeros::<u8>(len * T::BYTES)?;
    let start = TensorMut::from(&mut bytes).reinterpret().split_at(x.shape().iter().product())?.0;
    layout::compact(copy, x.clone(), &layout::axes(&x), start)?;
    Ok(bytes)
}

impl<T: Float, R: Reduction<T, Out = T>> Reduce<T, R> {
    /// Reduces one `x` from each of the [`Ranks`], element by element. Every rank gets the whole result in `y`,
    /// which is contiguous and has the shape of `x`, or is a vector of as many elements.
    ///
    /// It takes the [`Reproducible`](super::Reproducible) form, and has the bits of that over the first axis
    /// of the tensors, stacked. So not even the order of the ranks matters. More than two ranks with more
    /// than 64 KiB in all need [`Ranks::all_to_all`]. `x` has fewer than 2^31 elements.
    pub fn run_across<'t>(
        &self,
        ranks: &mut dyn Ranks,
        x: impl Into<Tensor<'t, T>>,
        y: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        let (x, y) = (x.into(), y.into());
        let checked = self.across.ok_or_else(ranks::not_reproducible).and_then(|(name, copy)| {
            layout::check_size(x.shape())?;
            if x.shape().iter().product::<usize>() >= 1 << ROW_BITS {
                return invalid(format!(
                    "ranks reduce fewer than 2^{ROW_BITS} elements at a time, not {:?}",
                    x.shape()
                ));
            }
            Extent::of("the input", &x).apart_from(&Extent::of("the output", &y))?;
            Ok((name, copy, flat_output("the output", y, x.shape())?))
        });
        let (device, element) = (x.device(), element_name::<T>());
        let ((_, copy, y), cut) = ranks::agree_on(ranks, device, checked, |(name, ..)| Offer {
            terms: format!("the {name} across ranks of {element} {:?}", x.shape()),
            len: 1,
        })?;
        let (size, len) = (cut.lens.len(), y.span());
        if len == 0 {
            return Ok(());
        }
        let reduce = |stack: &Buffer<u8>, into: TensorMut<'_, T>| {
            let stack = Tensor::from(stack).reinterpret().reshape(&[size, into.span()])?;
            self.over(stack, &[0]).run(into)
        };
        // Two ranks would exchange as much in slices.
        if size <= 2 || size.saturating_mul(len * T::BYTES) <= SHORT_BYTES {
            let stack = cut.gather(ranks, device, &staged(copy, x, len)?)?;
            return reduce(&stack, y);
        }

        let each = len.div_ceil(size).next_multiple_of(16 / T::BYTES);
        let mut slice = device.zeros::<u8>(each * T::BYTES)?;
        {
            let sent = staged(copy, x, size * each)?;
            let stack = ranks::filled(device, sent.len(), |all| ranks.all_to_all(&sent, all))?;
            reduce(&stack, TensorMut::from(&mut slice).reinterpret())?;
        }
        let slices = cut.gather(ranks, device, &slice)?;
        layout::compact(copy, Tensor::from(&slices).reinterpret(), &[(len, 1)], y)
    }
}
