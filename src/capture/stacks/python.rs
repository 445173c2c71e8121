//! Finds the Python in this process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;

use crate::spool::Spool;
use crate::stacks::memory::Unchecked;
use crate::stacks::python::{Interpreter, PythonFrame};
use crate::sys;
use crate::sys::library::Library;

/// These functions need no GIL.
#[derive(Clone, Copy)]
pub(crate) struct OwnPython {
    pub(super) interpreter: Interpreter,
    thread_state: extern "C" fn() -> u64,
    is_finalizing: extern "C" fn() -> c_int,
}

/// From a text such as `3.12.1 (main, …`. `None` for builds whose layout is not a release's.
fn minor_version(description: &str) -> Option<u64> {
    let version = description.split(' ').next()?;
    let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
    let is_known = !patch.contains(['a', 'b']) && !description.contains("free-threading");
    minor.parse().ok().filter(|_| is_known)
}

impl OwnPython {
    /// Also tells the launcher of it, or the user that it cannot be read.
    pub(crate) fn find(spool: &Spool) -> Option<Self> {
        let mut libraries = Library::global()
            .into_iter()
            .chain(Library::find("libpython"));
        let library = libraries.find(|library| library.has(c"Py_GetVersion"))?;
        // SAFETY: that is the function's type, and it returns a C string.
        let description = unsafe {
            let version: extern "C" fn() -> *const c_char = library.function(c"Py_GetVersion")?;
            CStr::from_ptr(version()).to_string_lossy()
        };
        let found = Self::in_library(&library, &description, spool);
        if found.is_none() {
            let build = description
                .split(['(', '|'])
                .next()
                .unwrap_or_default()
                .trim();
            sys::say(&format!(
                "stacks have only native frames: rocfetto reads those of CPython 3.10 to 3.14 with a GIL, and this is {build}"
            ));
        }
        found
    }

    fn in_library(library: &Library, description: &str, spool: &Spool) -> Option<Self> {
        // Before 3.13, a build with Py_TRACE_REFS has this, and lays out its objects otherwise.
        let minor =
            minor_version(description).filter(|_| !library.has(c"PyModule_Create2TraceRefs"))?;
        // SAFETY: those are the types of the functions, and of the other only the address is used.
        let (code_type, thread_state, is_finalizing) = unsafe {
            (
                library.function::<NonNull<c_void>>(c"PyCode_Type")?,
                library.function(c"PyGILState_GetThisThreadState")?,
                (library.function(c"Py_IsFinalizing")).or(library.function(c"_Py_IsFinalizing"))?,
            )
        };
        let code_type = code_type.addr().get() as u64;
        let interpreter = Interpreter::new(minor, code_type)?;
        spool.set_python(minor, code_type);
        Some(Self {
            interpreter,
            thread_state,
            is_finalizing,
        })
    }

    /// The address of this thread's state, or zero. Python's end frees those of daemon threads.
    #[inline]
    pub(super) fn thread_state(&self) -> u64 {
        match (self.is_finalizing)() {
            0 => (self.thread_state)(),
            _ => 0,
        }
    }

    /// Fills `frames` with this thread's, and gives the memory that they are in.
    #[inline]
    pub(super) fn walk(&self, frames: &mut Vec<PythonFrame>) -> Unchecked {
        // SAFETY: the reads follow this thread's frames, which stand still while it runs our code.
        let memory = unsafe { Unchecked::new() };
        frames.clear();
        let state = self.thread_state();
        if state != 0 {
            // A frame that makes no sense ends the stack.
            self.interpreter.walk(state, &memory, frames);
        }
        memory
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_releases_with_a_gil_have_a_known_layout() {
        for (description, minor) in [
            ("3.12.1 (main, May  9 2026) [GCC 12.2.0]", Some(12)),
            ("3.14.0rc2 | packaged by conda-forge | (main)", Some(14)),
            ("3.14.0a3 (main)", None),
            ("3.13.1 experimental free-threading build (main)", None),
            ("2.7.18 (default)", None),
        ] {
            assert_eq!(super::minor_version(description), minor, "{description}");
        }
    }
}
