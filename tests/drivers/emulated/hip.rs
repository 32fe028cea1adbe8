//! The HIP runtime, as far as tilefold and graphs use it.

use crate::gpu::{ARCHITECTURE, Failure, Handle, Outcome, Shape, Work, ensure, gpu};
use crate::pointers::{download, launch, look_up, put, upload};
use std::ffi::{CString, c_char};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;

fn rocm() -> i32 {
    std::env::var("MOCK_ROCM").map_or(7, |major| major.parse().expect("MOCK_ROCM is a number"))
}

fn has_gpu(ordinal: i32) -> Outcome {
    ensure(ARCHITECTURE.starts_with("gfx"), Failure::NoDevice)?;
    ensure(ordinal == 0, Failure::InvalidDevice)
}

fn shared_bytes() -> usize {
    1024 * if *ARCHITECTURE == "gfx950" { 160 } else { 64 }
}

/// `hipDeviceProp_tR0600`.
fn properties() -> [u8; 1472] {
    let mut bytes = [0; 1472];
    let mut set = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
    set(0, b"Emulated");
    set(296, &shared_bytes().to_ne_bytes());
    set(388, &132i32.to_ne_bytes());
    set(1160, format!("{}:xnack-", *ARCHITECTURE).as_bytes());
    bytes
}

/// Loads the ELF file at `start`, which ends with its table of sections.
unsafe fn load(start: *const u8) -> Outcome<Handle> {
    // SAFETY: the caller's promise.
    let header = unsafe { slice::from_raw_parts(start, 64) };
    ensure(header.starts_with(b"\x7fELF"), Failure::InvalidImage)?;
    let field = |at: usize, len: usize| {
        header[at..at + len].iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
    };
    // A generic code object has a version of its own, in the top byte of the flags.
    let (version, is_generic) = (field(8, 1) + 2, field(51, 1) > 0);
    ensure(version <= 6 && (version == 6 || !is_generic), Failure::InvalidImage)?;
    ensure(rocm() >= 7 || version < 6, Failure::NoBinaryForGpu)?;
    // SAFETY: as above.
    gpu().load(unsafe { slice::from_raw_parts(start, field(40, 8) + field(58, 2) * field(60, 2)) })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: u32) -> *const c_char {
    use Failure::*;
    let all = [
        InvalidValue,
        OutOfMemory,
        NoDevice,
        InvalidDevice,
        InvalidImage,
        NoBinaryForGpu,
        InvalidHandle,
        NotFound,
        LaunchFailure,
        StreamCaptureUnsupported,
    ];
    let name =
        all.iter().find(|&&failure| failure as u32 == code).map(|it| format!("hipError{it:?}"));
    CString::new(name.unwrap_or("hipErrorUnknown".into())).expect("it has no NUL").into_raw()
}

exports! {
    fn hipRuntimeGetVersion(version: *mut i32) { put(version, rocm() * 10_000_000) }
    fn hipGetDeviceCount(count: *mut i32) { has_gpu(0).and_then(|()| put(count, 1)) }
    fn hipSetDevice(ordinal: i32) { has_gpu(ordinal) }
    fn hipGetDevicePropertiesR0600(place: *mut [u8; 1472], ordinal: i32) { has_gpu(ordinal).and_then(|()| put(place, properties())) }

    fn hipStreamCreateWithFlags(stream: *mut Handle, _flags: u32) { put(stream, gpu().create_stream()) }
    fn hipStreamDestroy(stream: Handle) { gpu().destroy_stream(stream) }
    fn hipStreamSynchronize(stream: Handle) { gpu().wait(stream) }

    fn hipStreamIsCapturing(stream: Handle, status: *mut u32) { put(status, gpu().capture(stream)?.is_some().into()) }
    fn hipStreamBeginCapture(stream: Handle, _mode: u32) { gpu().begin_capture(stream) }
    fn hipStreamEndCapture(stream: Handle, graph: *mut Handle) { put(graph, gpu().end_capture(stream)?) }
    fn hipGraphInstantiateWithFlags(ready: *mut Handle, graph: Handle, _flags: u64) { put(ready, gpu().instantiate(graph)?) }
    fn hipGraphLaunch(graph: Handle, stream: Handle) { gpu().launch_graph(graph, stream) }

    fn hipMalloc(address: *mut u64, len: usize) { put(address, gpu().allocate(len)?) }
    fn hipFree(address: u64) { gpu().free(address) }
    fn hipMemsetAsync(address: u64, byte: i32, len: usize, stream: Handle) {
        gpu().submit(stream, Work::Fill { address, byte: byte as u8, len })
    }
    fn hipMemcpyAsync(into: usize, from: usize, len: usize, kind: u32, stream: Handle) {
        match kind {
            1 => upload(into as u64, with_exposed_provenance(from), len, stream),
            2 => download(with_exposed_provenance_mut(into), from as u64, len, stream),
            _ => Err(Failure::InvalidValue),
        }
    }

    fn hipModuleLoadData(module: *mut Handle, image: *const u8) { put(module, load(image)?) }
    fn hipModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) { put(function, look_up(module, name, shared_bytes())?) }
    fn hipModuleLaunchKernel(
        function: Handle, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32, stream: Handle,
        parameters: *const *const u8, _extra: usize
    ) {
        launch(function, Shape { grid: [x, y, z], block: [tx, ty, tz], shared_bytes: shared as usize }, stream, parameters)
    }
}
