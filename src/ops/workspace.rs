//! The device memory that a call needs for itself.

use super::layout::{self, Extent, invalid};
use crate::element::Value;
use crate::{Device, Error, Tensor, TensorMut};

/// The most bytes that a call takes from its device's scratch buffer, which never shrinks.
const MOST_SCRATCH: usize = 16 << 20;

/// The sizes of a workspace's parts, in the order that they lie in.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub copy_bytes: usize,
    pub counters: usize,
    pub partial_bytes: usize,
}

/// A workspace, cut up as its [`Needs`] say.
pub(super) struct Parts<'a> {
    pub copy: TensorMut<'a, u8>,
    pub counters: TensorMut<'a, u64>,
    pub partials: TensorMut<'a, u8>,
}

/// A vector of no elements.
pub(super) fn empty<T: Value>(device: &Device) -> TensorMut<'_, T> {
    // SAFETY: it has no memory.
    unsafe { TensorMut::from_raw(device, 0, 0) }
}

/// The same for reading.
pub(super) fn nothing<T: Value>(device: &Device) -> Tensor<'_, T> {
    // SAFETY: it has no memory.
    unsafe { Tensor::from_raw(device, 0, 0) }
}

impl Needs {
    pub fn bytes(self) -> usize {
        (self.copy_bytes + self.counters * u64::BYTES).saturating_add(self.partial_bytes)
    }

    /// Refuses a workspace that is too small, misplaced, or in the way of the call's other tensors.
    pub fn check(self, given: &TensorMut<'_, u8>, others: &[&Extent<'_>]) -> Result<(), Error> {
        let (place, len, needed) = (Extent::of("the workspace", given), given.span(), self.bytes());
        others.iter().try_for_each(|other| place.apart_from(other))?;
        if len < needed
            || !given.address().is_multiple_of(16)
            || layout::merged(&layout::axes(given)) != Some((len, 1))
        {
            return invalid(format!(
                "the workspace must have {needed} contiguous bytes that start on a multiple of 16, but it is {given:?}"
            ));
        }
        Ok(())
    }

    pub fn cut(self, workspace: TensorMut<'_, u8>) -> Result<Parts<'_>, Error> {
        let (copy, rest) = workspace.split_at(self.copy_bytes)?;
        let (counters, rest) = rest.split_at(self.counters * u64::BYTES)?;
        Ok(Parts {
            copy,
            counters: counters.reinterpret(),
            partials: rest.split_at(self.partial_bytes)?.0,
        })
    }

    /// [`lend`](Self::lend), or else a new buffer.
    pub fn provide(
        self,
        device: &Device,
        given: Option<TensorMut<'_, u8>>,
        work: impl FnOnce(Parts<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.lend(device, given, |parts| match parts {
            Some(parts) => work(parts),
            None => work(self.cut((&mut device.zeros::<u8>(self.bytes())?).into())?),
        })
    }

    /// Lends `work` the workspace that was `given`, or else the device's scratch buffer if it can.
    pub fn lend(
        self,
        device: &Device,
        given: Option<TensorMut<'_, u8>>,
        work: impl FnOnce(Option<Parts<'_>>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match given {
            Some(given) => work(Some(self.cut(given)?)),
            None if self.bytes() == 0 => work(Some(self.cut(empty(device))?)),
            None if self.bytes() > MOST_SCRATCH => work(None),
            None => device.with_scratch(self.bytes(), |scratch| {
                work(scratch.map(|scratch| self.cut(scratch)).transpose()?)
            }),
        }
    }
}
