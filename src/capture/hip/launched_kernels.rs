//! The name of the kernel that a launch is given, so that one which never ends can be named.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use roctracer_sys::hip::Class;

use crate::capture::Session;
use crate::capture::cache::NameTable;
use crate::capture::kernels::names::Symbol;
use crate::spool::record::Name;
use crate::sys::library::Library;

type ByHandle = unsafe extern "C" fn(function: *const c_void) -> *const c_char;
type ByHostFunction =
    unsafe extern "C" fn(function: *const c_void, stream: *const c_void) -> *const c_char;

/// `__cxa_demangle`.
type Demangle = unsafe extern "C" fn(
    symbol: *const c_char,
    buffer: *mut c_char,
    length: *mut usize,
    status: *mut c_int,
) -> *mut c_char;

pub(super) struct LaunchedKernels {
    by_handle: Option<ByHandle>,
    by_host_function: Option<ByHostFunction>,
    /// HIP 7 reports a graph's kernels under the names that this gives.
    demangle: Option<Demangle>,
    /// HIP takes a lock to answer.
    known: NameTable,
    known_in_graphs: NameTable,
}

impl LaunchedKernels {
    pub(super) fn new(session: &Session, library: &Library, is_hip_7: bool) -> Self {
        Self {
            // SAFETY: that is the function's type in every version.
            by_handle: unsafe { library.function(c"hipKernelNameRef") },
            // SAFETY: as above.
            by_host_function: unsafe { library.function(c"hipKernelNameRefByPtr") },
            // SAFETY: as above.
            demangle: unsafe { library.function(c"__cxa_demangle") }.filter(|_| is_hip_7),
            known: NameTable::new(session.copy_bytes),
            known_in_graphs: NameTable::new(session.copy_bytes),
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
        let symbol = Symbol::new(self.symbol_of(class, kernel)?.to_bytes());
        let name = session.kernel_names.of_symbol(symbol).interned()?;
        self.known.insert(kernel, name);
        Some(name)
    }

    /// It lives as long as the kernel.
    fn symbol_of(&self, class: Class, kernel: u64) -> Option<&CStr> {
        let pointer = (kernel != 0).then_some(kernel as *const c_void)?;
        let symbol = match class {
            // SAFETY: HIP is about to use the handle in the same way, or has just done so.
            Class::FunctionHandle => unsafe { self.by_handle?(pointer) },
            // SAFETY: HIP only looks the address up.
            _ => unsafe { self.by_host_function?(pointer, std::ptr::null()) },
        };
        // SAFETY: it is null or a C string.
        unsafe { symbol.as_ref().map(|start| CStr::from_ptr(start)) }
    }

    /// `kernel` is that of a graph's node: a function of the host, or else one of a module.
    pub(super) fn name_in_graph(&self, session: &Session, kernel: u64) -> Option<Name> {
        self.known_in_graphs.get(kernel).or_else(|| {
            let mut classes = [Class::Pointer, Class::FunctionHandle].into_iter();
            let symbol = classes.find_map(|class| self.symbol_of(class, kernel))?;
            self.expect_demangled(session, symbol);
            let name = session
                .kernel_names
                .of_symbol(Symbol::new(symbol.to_bytes()))
                .interned()?;
            self.known_in_graphs.insert(kernel, name);
            Some(name)
        })
    }

    /// Makes a record with HIP's name for the kernel count as one with its symbol.
    fn expect_demangled(&self, session: &Session, symbol: &CStr) -> Option<()> {
        let mut status = 0;
        // SAFETY: without a buffer, it returns null or a C string that we must free.
        let text = unsafe { self.demangle?(symbol.as_ptr(), null_mut(), null_mut(), &mut status) };
        // SAFETY: as above.
        let alias = Symbol::new(unsafe { CStr::from_ptr(text.as_ref()?) }.to_bytes());
        let symbol = Symbol::new(symbol.to_bytes());
        session.kernel_names.add_alias(alias, symbol);
        let resources = &session.code_objects.by_symbol;
        resources.add(alias, resources.get(symbol));
        // SAFETY: as above.
        unsafe { libc::free(text.cast()) };
        Some(())
    }

    /// Handles are about to die, and others may take their addresses.
    pub(super) fn forget(&self) {
        self.known.clear();
        self.known_in_graphs.clear();
    }
}
