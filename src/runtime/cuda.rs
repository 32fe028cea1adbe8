//! NVIDIA GPUs, through cudarc and the driver API.

use super::back_end::{BackEnd, Hardware, Limits, PER_THREAD_STREAM, Packed};
use super::back_end::{PORTABLE_CLUSTER, largest_cluster};
use super::driver::{Driver, found_no_gpu};
use super::loaded::Functions;
use super::open::Refusal;
use super::{Device, Error, Image, Kernel};
use crate::targets::Target;
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use std::any::Any;
use std::ffi::{CString, c_int, c_void};
use std::path::Path;
use std::sync::{Arc, OnceLock};

static FUNCTIONS: Functions = Functions::new();

/// The file of NVIDIA's kernel driver, which exists only beside a GPU.
const NODE: &str = "/dev/nvidiactl";

/// `cuFuncSetAttribute`, and two of its attributes. cudarc's enum lacks the second if it is built for a
/// CUDA before 11.8, which is not for tilefold to choose.
type SetAttribute = unsafe extern "C" fn(sys::CUfunction, c_int, c_int) -> CUresult;
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_int = 14;

struct Cuda {
    stream: Arc<CudaStream>,
    name: String,
    /// The compute capability, as 90 for 9.0.
    capability: u32,
    max_shared_bytes: i32,
    hardware: Hardware,
    set_attribute: SetAttribute,
}

pub(crate) fn failed(call: &'static str) -> impl Fn(DriverError) -> Error {
    move |DriverError(code)| Error::Driver { call, code: code as u32, name: format!("{code:?}") }
}

/// Without the library, a GPU that is there cannot be used.
fn no_library(why: &str) -> Refusal {
    if Path::new(NODE).exists() {
        Refusal::Failing(format!("there is a GPU, but {why}"))
    } else {
        Refusal::Absent(why.to_owned())
    }
}

/// Finds the driver, however cudarc is linked to it. cudarc panics where there is none.
fn load_driver() -> Result<SetAttribute, Refusal> {
    static FOUND: OnceLock<SetAttribute> = OnceLock::new();
    if let Some(&found) = FOUND.get() {
        return Ok(found);
    }
    // The name without a version may be a toolkit's stub, beside the driver that is linked.
    let names: &[_] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
    // SAFETY: this loads NVIDIA's driver, as any CUDA program does, and the type is that of `cuda.h`.
    let found = unsafe { Driver::first(names, |driver| driver.function("cuFuncSetAttribute")) };
    let missing = || no_library("the NVIDIA driver (libcuda) is not installed");
    let found = found.map_err(Refusal::Failing)?.ok_or_else(missing)?;
    Ok(*FOUND.get_or_init(|| found))
}

/// The primary context of a GPU, which is the one that CUDA's runtime uses.
fn context(ordinal: usize) -> Result<Arc<CudaContext>, Refusal> {
    load_driver()?;
    let count = CudaContext::device_count().map_err(|error| match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => found_no_gpu("CUDA_ERROR_NO_DEVICE", NODE),
        CUresult::CUDA_ERROR_STUB_LIBRARY => no_library("libcuda is a toolkit's stub"),
        _ => Refusal::Failing(failed("cuInit")(error).to_string()),
    })?;
    if ordinal >= count as usize {
        return Err(Refusal::Absent(format!("there are {count} NVIDIA GPUs")));
    }
    Ok(CudaContext::new(ordinal).map_err(failed("cuDevicePrimaryCtxRetain"))?)
}

pub(super) fn open(ordinal: usize) -> Result<Device, Refusal> {
    let mut cuda = Cuda::new(context(ordinal)?.new_stream().map_err(failed("cuStreamCreate"))?)?;
    cuda.hardware.has_whole_gpu = true;
    Ok(Device::new(cuda))
}

impl Device {
    /// Launches on the caller's own cudarc stream.
    pub fn from_cudarc(stream: Arc<CudaStream>) -> Result<Device, Error> {
        Cuda::new(stream).map(Device::new)
    }

    /// Launches on the caller's own `CUstream` of GPU number `ordinal`.
    ///
    /// # Safety
    /// `stream` is null, or a stream of that GPU's primary context that outlives the device and its
    /// buffers.
    pub unsafe fn from_cuda_stream(ordinal: usize, stream: *mut c_void) -> Result<Device, Error> {
        let context = context(ordinal).map_err(|refusal| refusal.of("cuda", ordinal))?;
        // SAFETY: the caller's promise.
        Device::from_cudarc(unsafe { context.wrap_borrowed_stream(stream.cast()) })
    }

    /// The cudarc stream that this device launches on, if it is a CUDA device.
    pub fn cudarc_stream(&self) -> Option<&Arc<CudaStream>> {
        (&*self.0 as &dyn Any).downcast_ref::<Cuda>().map(|cuda| &cuda.stream)
    }
}

impl Cuda {
    fn new(stream: Arc<CudaStream>) -> Result<Cuda, Error> {
        let context = stream.context();
        let (major, minor) =
            context.compute_capability().map_err(failed("cuDeviceGetAttribute"))?;
        let capability = (major * 10 + minor) as u32;
        let max_shared_bytes = context
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
            .map_err(failed("cuDeviceGetAttribute"))?;
        let multiprocessors = context
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
            .map_err(failed("cuDeviceGetAttribute"))?;
        let hardware = Hardware::gpu(multiprocessors as usize);
        let model = context.name().map_err(failed("cuDeviceGetName"))?;
        let name = format!("cuda:{} ({model}, sm_{capability})", context.ordinal());
        let set_attribute = load_driver().map_err(|why| why.of("cuda", context.ordinal()))?;
        Ok(Cuda { stream, name, capability, max_shared_bytes, hardware, set_attribute })
    }

    /// Makes the context current on this thread, and gives the stream.
    fn bind(&self) -> Result<sys::CUstream, Error> {
        self.stream.context().bind_to_thread().map_err(failed("cuCtxSetCurrent"))?;
        Ok(self.stream.cu_stream())
    }

    fn loads(&self, target: Target) -> bool {
        target.runs_on_capability(self.capability)
    }

    fn function(&self, kernel: &Kernel) -> Result<sys::CUfunction, Error> {
        let image = kernel.image_for(&self.name, |target| self.loads(target))?;
        let context = self.stream.context();
        let load = || {
            let ptx = CString::new(image.code()).expect("PTX is text");
            // SAFETY: the image is NUL-terminated PTX.
            let module = unsafe { result::module::load_data(ptx.as_ptr().cast()) }
                .map_err(failed("cuModuleLoadData"))?;
            // The cached handles must never outlive their context.
            std::mem::forget(Arc::clone(context));
            Ok(module as usize)
        };
        let find = |module: usize, name| {
            // SAFETY: the module is loaded in the current context.
            let function = unsafe { result::module::get_function(module as sys::CUmodule, name) }
                .map_err(failed("cuModuleGetFunction"))?;
            let set = |attribute, value| {
                // SAFETY: the function was just found.
                unsafe { (self.set_attribute)(function, attribute, value) }
                    .result()
                    .map_err(failed("cuFuncSetAttribute"))
            };
            // Past 48 KB a kernel has to opt in. This is only a ceiling, and costs no occupancy.
            set(MAX_DYNAMIC_SHARED_BYTES, self.max_shared_bytes)?;
            if kernel.cluster() > PORTABLE_CLUSTER {
                set(NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
            }
            Ok(function as usize)
        };
        Ok(FUNCTIONS.get(context.cu_ctx() as usize, image, kernel.name(), load, find)?
            as sys::CUfunction)
    }
}

impl BackEnd for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        let cluster = largest_cluster(self.capability);
        Limits { shared_bytes: self.max_shared_bytes as usize, grid_in_threads: false, cluster }
    }

    fn hardware(&self) -> Hardware {
        self.hardware
    }

    fn runs_in_order(&self) -> Result<bool, Error> {
        // SAFETY: the stream is live.
        let status = unsafe { result::stream::is_capturing(self.bind()?) }
            .map_err(failed("cuStreamIsCapturing"))?;
        Ok(status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
            && self.stream.cu_stream().addr() != PER_THREAD_STREAM)
    }

    fn target_for(&self, kernel: &Kernel) -> Option<Target> {
        kernel.best_image(|target| self.loads(target)).map(Image::target)
    }

    fn allocate(&self, bytes: usize) -> Result<usize, Error> {
        let stream = self.bind()?;
        // SAFETY: the stream is live, and the memory is zeroed before any use.
        let allocated = unsafe {
            if self.stream.context().has_async_alloc() {
                result::malloc_async(stream, bytes)
            } else {
                result::malloc_sync(bytes)
            }
        };
        let address = allocated.map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory { bytes },
            _ => failed("cuMemAlloc")(error),
        })?;
        // SAFETY: these bytes were just allocated, and on failure nobody gets their address.
        unsafe {
            result::memset_d8_async(address, 0, bytes, stream)
                .inspect_err(|_| self.free(address as usize, bytes))
                .map_err(failed("cuMemsetD8Async"))?;
        }
        Ok(address as usize)
    }

    unsafe fn free(&self, address: usize, _bytes: usize) {
        // Binding takes any error that cudarc has stored. It goes back, for the next call to report.
        let (context, stream) = (self.stream.context(), self.stream.cu_stream());
        let stored = context.check_err();
        let bound = context.bind_to_thread();
        // SAFETY: the caller's promise; either way the free comes after the stream's work.
        let freed = bound.and_then(|()| unsafe {
            if context.has_async_alloc() {
                result::free_async(address as u64, stream)
            } else {
                result::stream::synchronize(stream).and_then(|()| result::free_sync(address as u64))
            }
        });
        context.record_err(stored.and(freed));
    }

    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error> {
        // SAFETY: the caller's promise, and the copy ends before this returns.
        unsafe { result::memcpy_htod_async(address as u64, from, self.bind()?) }
            .map_err(failed("cuMemcpyHtoDAsync"))?;
        self.synchronize()
    }

    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        // SAFETY: as in `upload`.
        unsafe { result::memcpy_dtoh_async(into, address as u64, self.bind()?) }
            .map_err(failed("cuMemcpyDtoHAsync"))?;
        self.synchronize()
    }

    unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: [usize; 3],
        packed: &Packed,
    ) -> Result<(), Error> {
        let (stream, function) = (self.bind()?, self.function(kernel)?);
        let (grid, block) =
            (grid.map(|blocks| blocks as u32).into(), (kernel.threads() as u32, 1, 1));
        let shared = packed.shared_bytes as u32;
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        unsafe {
            result::launch_kernel(
                function,
                grid,
                block,
                shared,
                stream,
                &mut packed.kernel_params(),
            )
        }
        .map_err(failed("cuLaunchKernel"))
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize().map_err(failed("cuStreamSynchronize"))
    }
}
