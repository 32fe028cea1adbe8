//! The driver API of CUDA, as far as tilefold and cudarc's buffers and graphs use it.

use crate::gpu::{ARCHITECTURE, Failure, Gpu, Handle, Outcome, Shape, Work, ensure, gpu};
use crate::pointers::{download, launch, look_up, put, upload};
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::MutexGuard;

const PRIMARY_CONTEXT: Handle = 0x10;
/// A kernel has to opt in to more.
const PLAIN_SHARED_BYTES: usize = 48 << 10;

thread_local! {
    static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

fn capability() -> Outcome<i32> {
    ARCHITECTURE.strip_prefix("sm_").and_then(|number| number.parse().ok()).ok_or(Failure::NoDevice)
}

fn most_shared_bytes() -> Outcome<i32> {
    let kib = match capability()? {
        ..80 => 64,
        80 | 87 => 163,
        90..120 => 227,
        _ => 99,
    };
    Ok(kib << 10)
}

fn has_context() -> Outcome {
    ensure(CURRENT.get() == PRIMARY_CONTEXT, Failure::InvalidContext)
}

/// The GPU, if this thread has made its context current.
fn current() -> Outcome<MutexGuard<'static, Gpu>> {
    has_context().map(|()| gpu())
}

exports! {
    fn cuInit(_flags: u32) { capability().map(drop) }
    fn cuGetErrorName(_code: u32, name: *mut *const c_char) { put(name, c"CUDA_ERROR".as_ptr()) }
    fn cuGetErrorString(_code: u32, text: *mut *const c_char) { put(text, c"from the emulated driver".as_ptr()) }

    fn cuDeviceGetCount(count: *mut i32) { put(count, 1) }
    fn cuDeviceGet(device: *mut i32, ordinal: i32) { ensure(ordinal == 0, Failure::InvalidDevice).and(put(device, 0)) }
    fn cuDeviceGetName(name: *mut [u8; 9], len: i32, _device: i32) {
        ensure(len >= 9, Failure::InvalidValue)?;
        put(name, *b"Emulated\0")
    }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: i32, _device: i32) {
        put(value, match attribute {
            // Multiprocessors.
            16 => 132,
            75 => capability()? / 10,
            76 => capability()? % 10,
            97 => most_shared_bytes()?,
            // Memory pools, and so `cuMemAllocAsync`.
            115 => 1,
            _ => return Err(Failure::InvalidValue),
        })
    }

    fn cuDevicePrimaryCtxRetain(context: *mut Handle, _device: i32) { put(context, PRIMARY_CONTEXT) }
    fn cuDevicePrimaryCtxRelease_v2(_device: i32) { Ok(()) }
    fn cuCtxGetCurrent(context: *mut Handle) { put(context, CURRENT.get()) }
    fn cuCtxSetCurrent(context: Handle) {
        CURRENT.set(context);
        Ok(())
    }
    fn cuCtxSynchronize() { current()?.wait(0) }

    fn cuStreamCreate(stream: *mut Handle, _flags: u32) { put(stream, current()?.create_stream()) }
    fn cuStreamDestroy_v2(stream: Handle) { current()?.destroy_stream(stream) }
    fn cuStreamSynchronize(stream: Handle) { current()?.wait(stream) }

    // All work has one order, so an event has nothing to do.
    fn cuEventCreate(event: *mut Handle, _flags: u32) { put(event, current()?.new_handle()) }
    fn cuEventDestroy_v2(_event: Handle) { Ok(()) }
    fn cuEventRecord(_event: Handle, stream: Handle) { current()?.capture(stream).map(drop) }
    fn cuStreamWaitEvent(stream: Handle, _event: Handle, _flags: u32) { current()?.capture(stream).map(drop) }

    fn cuStreamIsCapturing(stream: Handle, status: *mut u32) { put(status, current()?.capture(stream)?.is_some().into()) }
    fn cuStreamBeginCapture_v2(stream: Handle, _mode: u32) { current()?.begin_capture(stream) }
    fn cuStreamEndCapture(stream: Handle, graph: *mut Handle) { put(graph, current()?.end_capture(stream)?) }
    fn cuGraphInstantiateWithFlags(ready: *mut Handle, graph: Handle, _flags: u64) { put(ready, current()?.instantiate(graph)?) }
    fn cuGraphLaunch(graph: Handle, stream: Handle) { current()?.launch_graph(graph, stream) }
    fn cuGraphExecDestroy(graph: Handle) { gpu().destroy_graph(graph) }
    fn cuGraphDestroy(graph: Handle) { gpu().destroy_graph(graph) }

    // CUDA would capture these two. tilefold promises to need neither in a graph.
    fn cuMemAllocAsync(address: *mut u64, len: usize, stream: Handle) {
        current()?.refuse_capture(stream)?;
        put(address, gpu().allocate(len)?)
    }
    fn cuMemFreeAsync(address: u64, stream: Handle) {
        current()?.refuse_capture(stream)?;
        gpu().free(address)
    }
    fn cuMemsetD8Async(address: u64, byte: u8, len: usize, stream: Handle) {
        current()?.submit(stream, Work::Fill { address, byte, len })
    }
    fn cuMemcpyHtoDAsync_v2(address: u64, from: *const u8, len: usize, stream: Handle) {
        has_context()?;
        upload(address, from, len, stream)
    }
    fn cuMemcpyDtoHAsync_v2(into: *mut u8, address: u64, len: usize, stream: Handle) {
        has_context()?;
        download(into, address, len, stream)
    }

    fn cuModuleLoadData(module: *mut Handle, ptx: *const c_char) { put(module, current()?.load(CStr::from_ptr(ptx).to_bytes())?) }
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) {
        has_context()?;
        put(function, look_up(module, name, PLAIN_SHARED_BYTES)?)
    }
    fn cuFuncSetAttribute(function: Handle, attribute: i32, value: i32) {
        let mut gpu = current()?;
        let function = gpu.function(function)?;
        match attribute {
            8 if (0..=most_shared_bytes()?).contains(&value) => function.most_shared_bytes = value as usize,
            // Clusters of more than eight blocks.
            14 => {}
            _ => return Err(Failure::InvalidValue),
        }
        Ok(())
    }
    fn cuLaunchKernel(
        function: Handle, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32, stream: Handle,
        parameters: *const *const u8, _extra: usize
    ) {
        has_context()?;
        launch(function, Shape { grid: [x, y, z], block: [tx, ty, tz], shared_bytes: shared as usize }, stream, parameters)
    }
}
