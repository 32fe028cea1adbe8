//! The few functions of HIP that the back end calls, and where their library is.
//!
//! They are declared here, because a binding crate picks its declarations by the ROCm of the machine
//! that builds. These have been the same since ROCm 6.0.

use super::driver::Driver;
use super::open::Refusal;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

pub type Status = u32;
pub const SUCCESS: Status = 0;
pub const OUT_OF_MEMORY: Status = 2;
pub const NO_DEVICE: Status = 100;

pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const NOT_CAPTURING: c_uint = 0;
pub const HOST_TO_DEVICE: c_uint = 1;
pub const DEVICE_TO_HOST: c_uint = 2;

/// A stream, a module or a function.
pub type Handle = *mut c_void;

/// `hipDeviceProp_tR0600`, whose suffix fixes its layout.
#[repr(C)]
pub struct Properties {
    pub name: [u8; 256],
    _before_shared_bytes: [u8; 40],
    pub shared_bytes_per_block: usize,
    _before_compute_units: [u8; 84],
    pub compute_units: c_int,
    _before_architecture: [u8; 768],
    pub architecture: [u8; 256],
    _rest: [u8; 56],
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Api {
            fn of(driver: Driver) -> Result<Api, String> {
                // SAFETY: these are the functions' types in `hip_runtime_api.h`.
                unsafe { Ok(Api { $($name: driver.function(stringify!($name))?,)* }) }
            }
        }
    };
}

functions! {
    hipGetErrorName(Status) -> *const c_char;
    hipRuntimeGetVersion(*mut c_int) -> Status;
    hipGetDeviceCount(*mut c_int) -> Status;
    hipGetDevicePropertiesR0600(*mut Properties, c_int) -> Status;
    hipSetDevice(c_int) -> Status;
    hipStreamCreateWithFlags(*mut Handle, c_uint) -> Status;
    hipStreamDestroy(Handle) -> Status;
    hipStreamIsCapturing(Handle, *mut c_uint) -> Status;
    hipStreamSynchronize(Handle) -> Status;
    hipMalloc(*mut *mut c_void, usize) -> Status;
    hipFree(*mut c_void) -> Status;
    hipMemsetAsync(*mut c_void, c_int, usize, Handle) -> Status;
    hipMemcpyAsync(*mut c_void, *const c_void, usize, c_uint, Handle) -> Status;
    hipModuleLoadData(*mut Handle, *const c_void) -> Status;
    hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> Status;
    hipModuleLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
    ) -> Status;
}

/// Only ROCm's development packages have the name without a version.
const NAMES: [&str; 3] = if cfg!(windows) {
    ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"]
} else {
    ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"]
};

/// The copy that this process already has, such as the one in PyTorch's wheel. Its streams and
/// addresses would mean nothing to another copy.
fn already_loaded() -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let path = &line[line.find('/')?..];
        path.rsplit('/').next()?.starts_with("libamdhip64").then(|| path.into())
    })
}

/// In the order of trying. The empty directory is the system's own search.
fn installed() -> Vec<PathBuf> {
    let named = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(std::env::var_os);
    let roots = named.filter(|root| !root.is_empty()).map(PathBuf::from);
    let directories = roots.flat_map(|root| [root.join("lib"), root.join("bin"), root]);
    let usual = [PathBuf::new()].into_iter().chain(cfg!(unix).then(|| "/opt/rocm/lib".into()));
    directories.chain(usual).flat_map(|directory| NAMES.map(|name| directory.join(name))).collect()
}

impl Api {
    /// A failure is not remembered, since the library may yet come with another one.
    pub fn get() -> Result<&'static Api, Refusal> {
        static API: OnceLock<Api> = OnceLock::new();
        if let Some(api) = API.get() {
            return Ok(api);
        }
        let files = already_loaded().map_or_else(installed, |file| vec![file]);
        let bind =
            |driver| Api::of(driver).map_err(|why| format!("it needs ROCm 6 or later: {why}"));
        // SAFETY: this loads AMD's runtime, as any HIP program does.
        let api = unsafe { Driver::first(files, bind) }.map_err(Refusal::Failing)?;
        let missing = "ROCm (libamdhip64) is not installed; ROCM_PATH says where to look";
        let api = api.ok_or_else(|| Refusal::Absent(missing.to_owned()))?;
        Ok(API.get_or_init(|| api))
    }

    pub fn name_of(&self, status: Status) -> String {
        // SAFETY: HIP gives a static string for any code.
        unsafe { CStr::from_ptr((self.hipGetErrorName)(status)) }.to_string_lossy().into_owned()
    }
}

#[cfg(test)]
#[test]
fn the_properties_lie_where_hip_writes_them() {
    use std::mem::offset_of;
    assert_eq!(offset_of!(Properties, shared_bytes_per_block), 296);
    assert_eq!(offset_of!(Properties, compute_units), 388);
    assert_eq!(offset_of!(Properties, architecture), 1160);
    assert_eq!(size_of::<Properties>(), 1472);
}
