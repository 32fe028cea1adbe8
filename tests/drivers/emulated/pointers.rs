//! What both drivers do with their callers' pointers. Each function trusts them as the vendors do.

use crate::gpu::{Failure, Handle, Outcome, Shape, Work, ensure, gpu};
use std::ffi::{CStr, c_char};
use std::slice;

/// Gives the caller a result.
pub unsafe fn put<T>(place: *mut T, value: T) -> Outcome {
    ensure(!place.is_null(), Failure::InvalidValue)?;
    // SAFETY: the caller's promise.
    unsafe { place.write(value) };
    Ok(())
}

pub unsafe fn upload(address: u64, from: *const u8, len: usize, stream: Handle) -> Outcome {
    let mut gpu = gpu();
    let (buffer, offset) = gpu.for_copy(stream, address, len)?;
    // SAFETY: the caller's promise.
    buffer.write(offset, unsafe { slice::from_raw_parts(from, len) });
    Ok(())
}

pub unsafe fn download(into: *mut u8, address: u64, len: usize, stream: Handle) -> Outcome {
    let (mut gpu, mut bytes) = (gpu(), vec![0; len]);
    let (buffer, offset) = gpu.for_copy(stream, address, len)?;
    buffer.read(offset, &mut bytes);
    // SAFETY: the caller's promise.
    unsafe { into.copy_from(bytes.as_ptr(), len) };
    Ok(())
}

/// The function may at first be launched with `shared_bytes` of shared memory.
pub unsafe fn look_up(module: Handle, name: *const c_char, shared_bytes: usize) -> Outcome<Handle> {
    // SAFETY: the caller's promise.
    gpu().look_up(module, &unsafe { CStr::from_ptr(name) }.to_string_lossy(), shared_bytes)
}

/// Copies each argument by the size that the image declares.
pub unsafe fn launch(
    function: Handle,
    shape: Shape,
    stream: Handle,
    parameters: *const *const u8,
) -> Outcome {
    let mut gpu = gpu();
    let function = gpu.function(function)?;
    ensure(shape.shared_bytes <= function.most_shared_bytes, Failure::InvalidValue)?;
    let kernel = function.kernel.clone();
    // SAFETY: the caller's promise.
    let copy = |(n, size)| unsafe { slice::from_raw_parts(*parameters.add(n), size) }.to_vec();
    let arguments = kernel.argument_sizes().into_iter().enumerate().map(copy).collect();
    gpu.submit(stream, Work::Launch { kernel, shape, arguments })
}
