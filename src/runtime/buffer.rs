//! Memory that a device owns.

use super::error::ensure;
use super::tensor::Elements;
use super::{Device, Error, Tensor, TensorMut};
use crate::element::{Value, for_each_word, from_words};
use std::marker::PhantomData;

/// Copies go through a staging area of this size, so that they never double the memory in use.
const STAGING_BYTES: usize = 4 << 20;

/// An array of `T` in a device's memory, starting on a multiple of 16 bytes.
#[derive(Debug)]
pub struct Buffer<T> {
    device: Device,
    address: usize,
    len: usize,
    bytes: usize,
    element: PhantomData<T>,
}

impl Device {
    /// A buffer of `len` values whose bytes are all zero.
    pub fn zeros<T: Value>(&self, len: usize) -> Result<Buffer<T>, Error> {
        Buffer::new(self, len, |bytes| self.0.allocate(bytes))
    }

    /// A buffer of `len` values that may be anything, for an output that a kernel will fill.
    ///
    /// The simulator and the emulator [warn](Self::strict) of a read or a copy of a part that nothing
    /// has written. Atomics may read a buffer of bytes all the same, since that is a workspace.
    pub fn uninit<T: Value>(&self, len: usize) -> Result<Buffer<T>, Error> {
        Buffer::new(self, len, |bytes| {
            let address = self.0.allocate_uninit(bytes)?;
            self.0.stream().inspect(|stream| stream.leave_unwritten(address, T::BYTES == 1));
            Ok(address)
        })
    }

    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Value>(&self, values: &[T]) -> Result<Buffer<T>, Error> {
        let mut buffer = self.zeros(values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }
}

impl<T: Value> Buffer<T> {
    const STAGED: usize = STAGING_BYTES.div_ceil(T::BYTES);

    fn new(
        device: &Device,
        len: usize,
        allocate: impl FnOnce(usize) -> Result<usize, Error>,
    ) -> Result<Self, Error> {
        let bytes = len.saturating_mul(T::BYTES);
        ensure!(
            bytes <= isize::MAX as usize,
            "{len} elements of {} bytes overflow a size",
            T::BYTES
        );
        let address = if bytes == 0 { 0 } else { allocate(bytes)? };
        Ok(Buffer { device: device.clone(), address, len, bytes, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The buffer as a row-major tensor of `shape`, which has exactly its number of elements.
    pub fn tensor(&self, shape: &[usize]) -> Result<Tensor<'_, T>, Error> {
        Tensor::from(self).reshape(shape)
    }

    /// [`tensor`](Self::tensor), for writing.
    pub fn tensor_mut(&mut self, shape: &[usize]) -> Result<TensorMut<'_, T>, Error> {
        TensorMut::from(self).reshape(shape)
    }

    pub(super) fn elements(&self) -> Elements<'_> {
        let shape = std::slice::from_ref(&self.len);
        Elements { device: &self.device, address: self.address, shape, strides: &[1], flipped: 0 }
    }

    /// The address of element `first`, if `count` elements from there on are in the buffer.
    fn locate(&self, first: usize, count: usize) -> Result<usize, Error> {
        ensure!(
            first <= self.len && count <= self.len - first,
            "{count} elements from {first} on do not fit in a buffer of {}",
            self.len
        );
        Ok(self.address + first * T::BYTES)
    }

    /// The last word of a value may be short.
    #[inline]
    fn bytes_of_word(i: usize) -> usize {
        if const { T::BYTES.is_multiple_of(4) } { 4 } else { (T::BYTES - 4 * i).min(4) }
    }

    /// Warns of a copy of what nothing has written, where that is known.
    fn check_written(&self, address: usize, count: usize) -> Result<(), Error> {
        let back_end = &self.device.0;
        let unwritten =
            back_end.stream().and_then(|it| it.first_unwritten(address, count * T::BYTES));
        let Some((at, strictness)) = unwritten.zip(back_end.strictness()) else { return Ok(()) };
        let (element, len) = ((at - self.address) / T::BYTES, self.len);
        let what = format!(
            "a copy reads element {element} of a buffer of {len}, which nothing has written"
        );
        strictness.warn(format!("unwritten {len}"), Error::Invalid(what))
    }

    /// Room for one part of a copy of `count` elements.
    fn staging(count: usize) -> Result<Vec<u8>, Error> {
        let (mut staging, bytes) = (Vec::new(), count.min(Self::STAGED) * T::BYTES);
        staging.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
        staging.resize(bytes, 0);
        Ok(staging)
    }

    /// Copies `values` in, from element `first` on.
    pub fn write(&mut self, first: usize, values: &[T]) -> Result<(), Error> {
        let address = self.locate(first, values.len())?;
        let mut staging = Self::staging(values.len())?;
        for (part, values) in values.chunks(Self::STAGED).enumerate() {
            let staging = &mut staging[..values.len() * T::BYTES];
            for (bytes, &value) in staging.chunks_exact_mut(T::BYTES).zip(values) {
                for_each_word(value, |i, word| {
                    let size = Self::bytes_of_word(i);
                    bytes[4 * i..][..size].copy_from_slice(&word.to_le_bytes()[..size])
                });
            }
            // SAFETY: `locate` checked the range, and the buffer is borrowed for writing.
            unsafe { self.device.0.upload(address + part * Self::STAGED * T::BYTES, staging)? };
        }
        Ok(())
    }

    /// Fills `values` from element `first` on, after the launches so far.
    pub fn read(&self, first: usize, values: &mut [T]) -> Result<(), Error> {
        let address = self.locate(first, values.len())?;
        self.check_written(address, values.len())?;
        // SAFETY: `locate` checked the range.
        unsafe { Self::download(&self.device, address, values) }
    }

    /// # Safety
    /// So many values at `address` are live, and the caller may read them.
    unsafe fn download(device: &Device, address: usize, values: &mut [T]) -> Result<(), Error> {
        let mut staging = Self::staging(values.len())?;
        for (part, values) in values.chunks_mut(Self::STAGED).enumerate() {
            let staging = &mut staging[..values.len() * T::BYTES];
            // SAFETY: the caller's promise.
            unsafe { device.0.download(address + part * Self::STAGED * T::BYTES, staging)? };
            for (bytes, value) in staging.chunks_exact(T::BYTES).zip(values) {
                *value = from_words(|i| {
                    let (mut word, size) = ([0; 4], Self::bytes_of_word(i));
                    word[..size].copy_from_slice(&bytes[4 * i..][..size]);
                    u32::from_le_bytes(word)
                });
            }
        }
        Ok(())
    }

    /// A copy of all elements, after the launches so far.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let mut values = Vec::new();
        values.try_reserve_exact(self.len).map_err(|_| Error::OutOfMemory { bytes: self.bytes })?;
        values.resize(self.len, T::ZEROED);
        self.read(0, &mut values)?;
        Ok(values)
    }
}

impl<T: Value> Tensor<'_, T> {
    /// A copy of its [`span`](Self::span), after the launches so far.
    pub(crate) fn download(&self) -> Result<Vec<T>, Error> {
        let mut values = vec![T::ZEROED; self.span()];
        // SAFETY: a tensor may read its span.
        unsafe { Buffer::download(self.device(), self.address() as usize, &mut values)? };
        Ok(values)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: `new` allocated it, and every tensor of it has ended.
            unsafe { self.device.0.free(self.address, self.bytes) }
        }
    }
}

impl<'a, T: Value> From<&'a Buffer<T>> for Tensor<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        // SAFETY: the buffer is borrowed for as long as the tensor lives.
        unsafe { Tensor::from_raw(&buffer.device, buffer.address as u64, buffer.len) }
    }
}

impl<'a, T: Value> From<&'a mut Buffer<T>> for TensorMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        // SAFETY: the buffer is borrowed, exclusively, for as long as the tensor lives.
        unsafe { Tensor::from_raw(&buffer.device, buffer.address as u64, buffer.len) }
    }
}
