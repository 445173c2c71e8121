//! The HIP functions that the workload calls, from a library that is loaded for it.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::Path;

use anyhow::{Context, bail};

use crate::cli::doctor::setup;

/// An address, or one of HIP's streams, events and graphs.
pub(super) type Handle = *mut c_void;

/// Each function becomes a method that fails with its name and HIP's error.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Hip {
            error_name: unsafe extern "C" fn(c_int) -> *const c_char,
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        #[allow(non_snake_case)]
        impl Hip {
            pub(super) fn load(path: &Path) -> anyhow::Result<Self> {
                let library = setup::load(path)?;
                Ok(Self {
                    // SAFETY: that is the function's type in every version.
                    error_name: unsafe { library.function(c"hipGetErrorName") }
                        .context("it has no hipGetErrorName")?,
                    // SAFETY: likewise.
                    $($name: unsafe { library.function(&CString::new(stringify!($name))?) }
                        .context(concat!("it has no ", stringify!($name)))?,)*
                })
            }

            $(
                /// # Safety
                /// The arguments must be what HIP asks for.
                #[inline]
                pub(super) unsafe fn $name(&self, $($parameter: $type),*) -> anyhow::Result<()> {
                    // SAFETY: the caller vouches for the arguments.
                    self.check(stringify!($name), unsafe { (self.$name)($($parameter),*) })
                }
            )*
        }
    };
}

functions! {
    hipRuntimeGetVersion(version: &mut c_int);
    hipGetDevice(device: &mut c_int);
    hipDeviceGetName(name: *mut c_char, bytes: c_int, device: c_int);
    hipMalloc(address: &mut Handle, bytes: usize);
    hipHostMalloc(address: &mut Handle, bytes: usize, flags: c_uint);
    hipStreamCreate(stream: &mut Handle);
    hipStreamSynchronize(stream: Handle);
    hipEventCreate(event: &mut Handle);
    hipEventRecord(event: Handle, stream: Handle);
    hipEventElapsedTime(milliseconds: &mut f32, start: Handle, stop: Handle);
    hipMemsetAsync(address: Handle, value: c_int, bytes: usize, stream: Handle);
    hipMemcpyAsync(to: Handle, from: Handle, bytes: usize, kind: u32, stream: Handle);
    hipStreamBeginCapture(stream: Handle, mode: c_int);
    hipStreamEndCapture(stream: Handle, graph: &mut Handle);
    hipGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64);
    hipGraphLaunch(executable: Handle, stream: Handle);
}

impl Hip {
    #[inline]
    fn check(&self, function: &str, error: c_int) -> anyhow::Result<()> {
        if error == 0 {
            return Ok(());
        }
        // SAFETY: it takes any number, and returns a static string.
        let name = unsafe { CStr::from_ptr((self.error_name)(error)) };
        bail!("{function} failed with {}", name.to_string_lossy())
    }
}
