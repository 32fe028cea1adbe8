//! AMD GPUs, through the HIP runtime.

use super::back_end::{BackEnd, Hardware, Limits, PER_THREAD_STREAM, Packed};
use super::driver::found_no_gpu;
use super::hip_api::{self as api, Api, Handle, Properties, Status};
use super::loaded::Functions;
use super::open::Refusal;
use super::{Device, Error, Image, Kernel};
use crate::targets::Target;
use std::ffi::c_void;
use std::ptr::null_mut;

static FUNCTIONS: Functions = Functions::new();

/// The file of AMD's kernel driver.
const NODE: &str = "/dev/kfd";

/// Calls a HIP function, and turns its status into a `Result`.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        check($api, stringify!($function), ($api.$function)($($argument),*))
    };
}

fn check(api: &Api, call: &'static str, code: Status) -> Result<(), Error> {
    if code == api::SUCCESS {
        return Ok(());
    }
    Err(Error::Driver { call, code, name: api.name_of(code) })
}

struct Hip {
    api: &'static Api,
    ordinal: i32,
    stream: usize,
    owns_stream: bool,
    name: String,
    /// Such as `gfx942`, without the features that follow it.
    architecture: String,
    max_shared_bytes: usize,
    hardware: Hardware,
}

fn text(field: &[u8]) -> String {
    field.iter().take_while(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect()
}

impl Hip {
    /// On the null stream.
    fn new(ordinal: usize) -> Result<Hip, Refusal> {
        let (api, mut count) = (Api::get()?, 0);
        // SAFETY: `count` is writable.
        unsafe { call!(api, hipGetDeviceCount(&mut count)) }.map_err(|error| match error {
            Error::Driver { code: api::NO_DEVICE, .. } => found_no_gpu(&error.to_string(), NODE),
            _ => Refusal::Failing(error.to_string()),
        })?;
        if ordinal >= count as usize {
            return Err(Refusal::Absent(format!("there are {count} AMD GPUs")));
        }
        // SAFETY: the properties are plain data, which HIP fills in.
        let properties: Properties = unsafe {
            let mut properties = std::mem::zeroed();
            call!(api, hipGetDevicePropertiesR0600(&mut properties, ordinal as i32))?;
            properties
        };
        let architecture = text(&properties.architecture).split(':').take(1).collect();
        Ok(Hip {
            api,
            ordinal: ordinal as i32,
            stream: 0,
            owns_stream: false,
            name: format!("hip:{ordinal} ({}, {architecture})", text(&properties.name)),
            architecture,
            max_shared_bytes: properties.shared_bytes_per_block,
            hardware: Hardware::gpu(properties.compute_units as usize),
        })
    }

    /// Makes the GPU current on this thread, and gives the stream.
    fn bind(&self) -> Result<Handle, Error> {
        // SAFETY: `new` checked the ordinal.
        unsafe { call!(self.api, hipSetDevice(self.ordinal))? };
        Ok(self.stream as Handle)
    }

    /// A code object runs with any setting of xnack and sramecc.
    fn loads(&self, target: Target) -> bool {
        target.runs_on_architecture(&self.architecture)
    }

    /// Why `image` did not load, where HIP's own `error` does not tell.
    fn explain(&self, image: &Image, error: Error) -> Error {
        let mut version = 0;
        // SAFETY: `version` is writable.
        let is_known = unsafe { call!(self.api, hipRuntimeGetVersion(&mut version)) }.is_ok();
        let (target, major, minor) =
            (image.target(), version / 10_000_000, version / 100_000 % 100);
        if is_known && major < 7 && target.name() != self.architecture {
            return Error::NoImage(format!(
                "the image for {} is {target}, which needs ROCm 7, and this is {major}.{minor}: {error}",
                self.name
            ));
        }
        error
    }

    fn function(&self, kernel: &Kernel) -> Result<Handle, Error> {
        let image = kernel.image_for(&self.name, |target| self.loads(target))?;
        let load = || {
            // HIP reads the ELF in place, and may do so later, so it gets an aligned copy to keep.
            let aligned =
                vec![0u64; image.code().len().div_ceil(8)].leak().as_mut_ptr().cast::<u8>();
            let mut module = null_mut();
            // SAFETY: the copy has room for the image, which is a whole code object.
            unsafe {
                aligned.copy_from(image.code().as_ptr(), image.code().len());
                call!(self.api, hipModuleLoadData(&mut module, aligned.cast()))
                    .map_err(|error| self.explain(image, error))?;
            }
            Ok(module as usize)
        };
        let find = |module: usize, name: std::ffi::CString| {
            let mut function = null_mut();
            // SAFETY: the module is loaded on the current GPU.
            unsafe {
                call!(
                    self.api,
                    hipModuleGetFunction(&mut function, module as Handle, name.as_ptr())
                )?
            };
            Ok(function as usize)
        };
        Ok(FUNCTIONS.get(self.ordinal as usize, image, kernel.name(), load, find)? as Handle)
    }
}

pub(super) fn open(ordinal: usize) -> Result<Device, Refusal> {
    let mut hip = Hip::new(ordinal)?;
    let mut stream = hip.bind()?;
    // SAFETY: the GPU is current, and `stream` is writable.
    unsafe { call!(hip.api, hipStreamCreateWithFlags(&mut stream, api::STREAM_NON_BLOCKING))? };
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
        let mut hip = Hip::new(ordinal).map_err(|refusal| refusal.of("hip", ordinal))?;
        hip.stream = stream as usize;
        Ok(Device::new(hip))
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        if let (true, Ok(stream)) = (self.owns_stream, self.bind()) {
            // SAFETY: `open` created it, and nothing else holds it.
            let _ = unsafe { call!(self.api, hipStreamDestroy(stream)) };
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
        let mut status = api::NOT_CAPTURING;
        // SAFETY: the stream is live, and `status` is writable.
        unsafe { call!(self.api, hipStreamIsCapturing(self.bind()?, &mut status))? };
        Ok(status == api::NOT_CAPTURING && self.stream != PER_THREAD_STREAM)
    }

    fn target_for(&self, kernel: &Kernel) -> Option<Target> {
        kernel.best_image(|target| self.loads(target)).map(Image::target)
    }

    fn allocate(&self, bytes: usize) -> Result<usize, Error> {
        let (stream, address) = (self.bind()?, self.allocate_uninit(bytes)?);
        // SAFETY: these bytes were just allocated, and on failure nobody gets their address.
        unsafe {
            call!(self.api, hipMemsetAsync(address as *mut c_void, 0, bytes, stream))
                .inspect_err(|_| self.free(address, bytes))?;
        }
        Ok(address)
    }

    fn allocate_uninit(&self, bytes: usize) -> Result<usize, Error> {
        let (_, mut address) = (self.bind()?, null_mut());
        // SAFETY: `address` is a place for the result.
        match unsafe { (self.api.hipMalloc)(&mut address, bytes) } {
            api::OUT_OF_MEMORY => return Err(Error::OutOfMemory { bytes }),
            code => check(self.api, "hipMalloc", code)?,
        }
        Ok(address as usize)
    }

    unsafe fn free(&self, address: usize, _bytes: usize) {
        // A failure here is a broken context, which the next call reports.
        if self.bind().is_ok() {
            // SAFETY: the caller's promise; `hipFree` first waits for the GPU's work.
            let _ = unsafe { call!(self.api, hipFree(address as *mut c_void)) };
        }
    }

    unsafe fn upload(&self, address: usize, from: &[u8]) -> Result<(), Error> {
        let kind = api::HOST_TO_DEVICE;
        // SAFETY: the caller's promise, and the copy ends before this returns.
        unsafe {
            call!(
                self.api,
                hipMemcpyAsync(
                    address as *mut c_void,
                    from.as_ptr().cast(),
                    from.len(),
                    kind,
                    self.bind()?
                )
            )?
        };
        self.synchronize()
    }

    unsafe fn download(&self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        let kind = api::DEVICE_TO_HOST;
        // SAFETY: as in `upload`.
        unsafe {
            call!(
                self.api,
                hipMemcpyAsync(
                    into.as_mut_ptr().cast(),
                    address as *const c_void,
                    into.len(),
                    kind,
                    self.bind()?
                )
            )?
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
            call!(
                self.api,
                hipModuleLaunchKernel(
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
                )
            )
        }
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { call!(self.api, hipStreamSynchronize(self.bind()?)) }
    }
}
