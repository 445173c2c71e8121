//! The few HIP calls that the examples and tests/embed make. HIP is opened at run time, so that
//! they build on a machine without ROCm; your program may just as well link it.
#![allow(dead_code, reason = "each example uses a part")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A module, kernel, stream, event or device address.
pub type Handle = *mut c_void;

pub const DEFAULT_STREAM: Handle = null_mut();
const BLOCK: u32 = 64;
const DEVICE_TO_HOST: c_int = 2;

pub struct Hip(*mut c_void);

/// Calls a HIP function, given its arguments with their C types.
macro_rules! call {
    ($hip:expr, $name:literal $(, $argument:expr => $type:ty)*) => {{
        // SAFETY: the types are those of hip_runtime_api.h, and the pointers are to live values.
        let status = unsafe {
            $hip.function::<unsafe extern "C" fn($($type),*) -> c_int>($name)?($($argument),*)
        };
        match status {
            0 => Result::Ok(()),
            _ => Err(format!("{:?} failed with status {status}", $name).into()),
        }
    }};
}

impl Hip {
    /// Loads HIP, and does not initialise it.
    pub fn open() -> Result<Self> {
        let names = [c"libamdhip64.so", c"libamdhip64.so.7", c"libamdhip64.so.6"];
        // SAFETY: the names are C strings.
        let open = |name: &CStr| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        let library = names.into_iter().map(open).find(|it| !it.is_null());
        Ok(Self(library.ok_or(
            "cannot load libamdhip64: is ROCm's lib folder on LD_LIBRARY_PATH?",
        )?))
    }

    /// # Safety
    /// `F` must be the type of a pointer to that function.
    pub unsafe fn function<F>(&self, name: &CStr) -> Result<F> {
        // SAFETY: the library is open, and the caller vouches for the type.
        let function: Option<F> =
            unsafe { std::mem::transmute_copy(&libc::dlsym(self.0, name.as_ptr())) };
        Ok(function.ok_or_else(|| format!("HIP has no {name:?}"))?)
    }

    /// The kernel of examples/hip/scale.hip, from its code object.
    pub fn load_kernel(&self, code_object: &str) -> Result<Handle> {
        let path = CString::new(code_object)?;
        let name = c"_Z5twicePf";
        let mut module = null_mut();
        let mut kernel = null_mut();
        call!(self, c"hipModuleLoad", &mut module => *mut Handle, path.as_ptr() => *const c_char)?;
        call!(self, c"hipModuleGetFunction",
            &mut kernel => *mut Handle, module => Handle, name.as_ptr() => *const c_char)?;
        Ok(kernel)
    }

    /// Room for the values of this many blocks.
    pub fn allocate(&self, blocks: u32) -> Result<Handle> {
        let mut values = null_mut();
        let bytes = (blocks * BLOCK) as usize * size_of::<f32>();
        call!(self, c"hipMalloc", &mut values => *mut Handle, bytes => usize)?;
        Ok(values)
    }

    pub fn launch(
        &self,
        kernel: Handle,
        blocks: u32,
        mut values: Handle,
        on: Handle,
    ) -> Result<()> {
        let mut parameters = [&raw mut values];
        call!(self, c"hipModuleLaunchKernel", kernel => Handle,
            blocks => u32, 1 => u32, 1 => u32, BLOCK => u32, 1 => u32, 1 => u32, 0 => u32,
            on => Handle, parameters.as_mut_ptr() => *mut *mut Handle, null_mut() => Handle)
    }

    /// Copies the first value to the host, after the default stream's work.
    pub fn read(&self, values: Handle) -> Result<f32> {
        let mut value = 0.0;
        call!(self, c"hipMemcpy", &mut value => *mut f32, values => Handle,
            size_of::<f32>() => usize, DEVICE_TO_HOST => c_int)?;
        Ok(value)
    }

    pub fn synchronize(&self) -> Result<()> {
        call!(self, c"hipDeviceSynchronize")
    }

    pub fn set_device(&self, device: c_int) -> Result<()> {
        call!(self, c"hipSetDevice", device => c_int)
    }

    pub fn create_stream(&self) -> Result<Handle> {
        let mut stream = null_mut();
        call!(self, c"hipStreamCreate", &mut stream => *mut Handle)?;
        Ok(stream)
    }

    /// Waits for the stream's work through an event.
    pub fn wait_by_event(&self, stream: Handle) -> Result<()> {
        let mut event = null_mut();
        call!(self, c"hipEventCreate", &mut event => *mut Handle)?;
        call!(self, c"hipEventRecord", event => Handle, stream => Handle)?;
        call!(self, c"hipEventSynchronize", event => Handle)
    }

    pub fn destroy_stream(&self, stream: Handle) -> Result<()> {
        call!(self, c"hipStreamDestroy", stream => Handle)
    }
}
