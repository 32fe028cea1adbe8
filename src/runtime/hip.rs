//! AMD GPUs, through the HIP runtime.

use super::back_end::{BackEnd, Hardware, Limits, PER_THREAD_STREAM, Packed};
use super::loaded::Functions;
use super::{Device, Error, Image, Kernel};
use crate::targets::Target;
use cubecl_hip_sys as sys;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

static FUNCTIONS: Functions = Functions::new();

/// Calls a HIP function, and turns its status into a `Result`.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), sys::$function($($argument),*))
    };
}

fn check(call: &'static str, code: sys::hipError_t) -> Result<(), Error> {
    if code == sys::hipError_t_hipSuccess {
        return Ok(());
    }
    // SAFETY: HIP gives a static string for any code.
    let name = unsafe { CStr::from_ptr(sys::hipGetErrorName(code)) }.to_string_lossy().into_owned();
    Err(Error::Driver { call, code, name })
}

struct Hip {
    ordinal: i32,
    stream: usize,
    owns_stream: bool,
    name: String,
    /// Such as `gfx942`, without the features that follow it.
    architecture: String,
    max_shared_bytes: usize,
    hardware: Hardware,
}

fn text(field: &[c_char]) -> String {
    field.iter().take_while(|&&c| c != 0).map(|&c| char::from(c as u8)).collect()
}

impl Hip {
    /// On the null stream.
    fn new(ordinal: usize) -> Result<Hip, Error> {
        let unavailable =
            |why: &str| Error::Unavailable(format!("cannot open hip:{ordinal}: {why}"));
        if !sys::is_available() {
            return Err(unavailable(
                "ROCm (libamdhip64 and libhiprtc) is not installed; ROCM_PATH says where to look",
            ));
        }
        let mut count = 0;
        // SAFETY: the library is there, and `count` is writable.
        unsafe { call!(hipGetDeviceCount(&mut count)) }
            .map_err(|error| unavailable(&error.to_string()))?;
        if ordinal >= count as usize {
            return Err(unavailable(&format!("there are {count} AMD GPUs")));
        }
        // SAFETY: the properties are plain data, which HIP fills in.
        let properties = unsafe {
            let mut properties = std::mem::zeroed();
            call!(hipGetDevicePropertiesR0600(&mut properties, ordinal as i32))?;
            properties
        };
        let architecture = text(&properties.gcnArchName).split(':').take(1).collect();
        Ok(Hip {
            ordinal: ordinal as i32,
            stream: 0,
            owns_stream: false,
            name: format!("hip:{ordinal} ({}, {architecture})", text(&properties.name)),
            architecture,
            max_shared_bytes: properties.sharedMemPerBlock,
            hardware: Hardware::gpu(properties.multiProcessorCount as usize),
        })
    }

    /// Makes the GPU current on this thread, and gives the stream.
    fn bind(&self) -> Result<sys::hipStream_t, Error> {
        // SAFETY: `new` checked the ordinal.
        unsafe { call!(hipSetDevice(self.ordinal))? };
        Ok(self.stream as sys::hipStream_t)
    }

    /// A code object runs only on its own architecture, with any setting of xnack and sramecc.
    fn loads(&self, target: Target) -> bool {
        target.name() == self.architecture
    }

    fn function(&self, kernel: &Kernel) -> Result<sys::hipFunction_t, Error> {
        let image = kernel.image_for(&self.name, |target| self.loads(target))?;
        let load = || {
            // HIP reads the ELF in place, and may do so later, so it gets an aligned copy to keep.
            let aligned =
                vec![0u64; image.code().len().div_ceil(8)].leak().as_mut_ptr().cast::<u8>();
            let mut module = null_mut();
            // SAFETY: the copy has room for the image, which is a whole code object.
            unsafe {
                aligned.copy_from(image.code().as_ptr(), image.code().len());
                call!(hipModuleLoadData(&mut module, aligned.cast()))?;
            }
            Ok(module as usize)
        };
        let find = |module: usize, name: std::ffi::CString| {
            let mut function = null_mut();
            // SAFETY: the module is loaded on the current GPU.
            unsafe {
                call!(hipModuleGetFunction(
                    &mut function,
                    module as sys::hipModule_t,
                    name.as_ptr()
                ))?
            };
            Ok(function as usize)
        };
        Ok(FUNCTIONS.get(self.ordinal as usize, image, kernel.name(), load, find)?
            as sys::hipFunction_t)
    }
}

pub(super) fn open(ordinal: usize) -> Result<Device, Error> {
    let mut hip = Hip::new(ordinal)?;
    let mut stream = hip.bind()?;
    // SAFETY: the GPU is current, and `stream` is writable.
    unsafe { call!(hipStreamCreateWithFlags(&mut stream, sys::hipStreamNonBlocking))? };
    (hip.stream, hip.owns_stream) = (stream as usize, true);
    hip.hardware.has_whole_gpu = true;
    Ok(Device::new(hip))
}

impl Device {
    /// Launches on the caller's own `hipStream_t`.
    ///
    /// # Safety
    /// `stream` is null or a stream of GPU number `ordinal`, and outlives the device and its buffers.
    pub unsafe fn from_hip_stream(ordinal: usize, stream: *mut c_void) -> Result<Device, Error> {
        let mut hip = Hip::new(ordinal)?;
        hip.stream = stream as usize;
        Ok(Device::new(hip))
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        if let (true, Ok(stream)) = (self.owns_stream, self.bind()) {
            // SAFETY: `open` created it, and nothing else holds it.
            let _ = unsafe { call!(hipStreamDestroy(stream)) };
        }
    }
}

impl BackEnd for Hip {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        Limits { shared_bytes: self.max_shared_bytes, grid_in_threads: true, cluster: 1 }
    }

    fn hardware(&self) -> Hardware {
        self.hardware
    }

    fn runs_in_order(&self) -> Result<bool, Error> {
        let none = sys::hipStreamCaptureStatus_hipStreamCaptureStatusNone;
        let mut status = none;
        // SAFETY: the stream is live, and `status` is writable.
        unsafe { call!(hipStreamIsCapturing(self.bind()?, &mut status))? };
        Ok(status == none && self.stream != PER_THREAD_STREAM)
    }

    fn target_for(&self, kernel: &Kernel) -> Option<Target> {
        kernel.best_image(|target| self.loads(target)).map(Image::target)
    }

    fn allocate(&self, bytes: usize) -> Result<usize, Error> {
        let (stream, address) = (self.bind()?, self.allocate_uninit(bytes)?);
        // SAFETY: these bytes were just allocated, and on failure nobody gets their address.
        unsafe {
            call!(hipMemsetAsync(address as *mut c_void, 0, bytes, stream))
                .inspect_err(|_| self.free(address, bytes))?;
        }
        Ok(address)
    }

    fn allocate_uninit(&self, bytes: usize) -> Result<usize, Error> {
        let (_, mut address) = (self.bind()?, null_mut());
        // SAFETY: `address` is a place for the result.
        match unsafe { sys::hipMalloc(&mut address, bytes) } {
            sys::hipError_t_hipErrorOutOfMemory => return Err(Error::OutOfMemory { bytes }),
            code => check("hipMalloc", code)?,
        }
        Ok(address as usize)
    }

    unsafe fn free(&self, address: usize, _bytes: usize) {
        // A failure here is a broken context, which the next call reports.
        if self.bind().is_ok() {
            // SAFETY: the caller's promise; `hipFree` first waits for the GPU's work.
            let _ = unsafe { call!(hipFree(address as *mut c_void)) };
        }
    }

    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error> {
        let kind = sys::hipMemcpyKind_hipMemcpyHostToDevice;
        // SAFETY: the caller's promise, and the copy ends before this returns.
        unsafe {
            call!(hipMemcpyAsync(
                address as *mut c_void,
                from.as_ptr().cast(),
                from.len(),
                kind,
                self.bind()?
            ))?
        };
        self.synchronize()
    }

    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        let kind = sys::hipMemcpyKind_hipMemcpyDeviceToHost;
        // SAFETY: as in `upload`.
        unsafe {
            call!(hipMemcpyAsync(
                into.as_mut_ptr().cast(),
                address as *const c_void,
                into.len(),
                kind,
                self.bind()?
            ))?
        };
        self.synchronize()
    }

    unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: [usize; 3],
        packed: &Packed,
    ) -> Result<(), Error> {
        let (stream, function) = (self.bind()?, self.function(kernel)?);
        let [x, y, z] = grid.map(|blocks| blocks as u32);
        let (threads, shared) = (kernel.threads() as u32, packed.shared_bytes as u32);
        let mut params = packed.kernel_params();
        // SAFETY: the caller's promise. HIP copies each argument, by the size in the code object's
        // metadata, before it returns.
        unsafe {
            call!(hipModuleLaunchKernel(
                function,
                x,
                y,
                z,
                threads,
                1,
                1,
                shared,
                stream,
                params.as_mut_ptr(),
                null_mut()
            ))
        }
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { call!(hipStreamSynchronize(self.bind()?)) }
    }
}
