//! The name of the kernel that a launch is given, so that one which never ends can be named.

use std::ffi::{CStr, c_char, c_void};

use roctracer_sys::hip::Class;

use crate::capture::Session;
use crate::capture::cache::NameTable;
use crate::capture::kernels::names::Symbol;
use crate::spool::record::Name;
use crate::sys::library::Library;

type ByHandle = unsafe extern "C" fn(function: *const c_void) -> *const c_char;
type ByHostFunction =
    unsafe extern "C" fn(function: *const c_void, stream: *const c_void) -> *const c_char;

pub(super) struct LaunchedKernels {
    by_handle: Option<ByHandle>,
    by_host_function: Option<ByHostFunction>,
    /// HIP takes a lock to answer.
    known: NameTable,
}

impl LaunchedKernels {
    pub(super) fn new(session: &Session, library: &Library) -> Self {
        Self {
            // SAFETY: that is the function's type in every version.
            by_handle: unsafe { library.function(c"hipKernelNameRef") },
            // SAFETY: as above.
            by_host_function: unsafe { library.function(c"hipKernelNameRefByPtr") },
            known: NameTable::new(session.copy_bytes),
        }
    }

    /// `kernel` is the launch's argument, of this class.
    #[inline]
    pub(super) fn name(&self, session: &Session, class: Class, kernel: u64) -> Option<Name> {
        self.known
            .get(kernel)
            .or_else(|| self.ask_hip(session, class, kernel))
    }

    #[cold]
    fn ask_hip(&self, session: &Session, class: Class, kernel: u64) -> Option<Name> {
        let pointer = (kernel != 0).then_some(kernel as *const c_void)?;
        let symbol = match class {
            // SAFETY: HIP is about to use the handle in the same way.
            Class::FunctionHandle => unsafe { self.by_handle?(pointer) },
            // SAFETY: HIP only looks the address up.
            _ => unsafe { self.by_host_function?(pointer, std::ptr::null()) },
        };
        // SAFETY: it is null or a C string that lives as long as the kernel.
        let symbol = unsafe { symbol.as_ref().map(|start| CStr::from_ptr(start)) }?;
        let symbol = Symbol::new(symbol.to_bytes());
        let name = session.kernel_names.of_symbol(symbol).interned()?;
        self.known.insert(kernel, name);
        Some(name)
    }

    /// Handles are about to die, and others may take their addresses.
    pub(super) fn forget(&self) {
        self.known.clear();
    }
}
