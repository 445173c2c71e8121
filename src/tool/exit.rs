//! Finishes the trace as the very last thing at a normal exit.
//!
//! HIP delivers the records of unsynchronised work from its own destructors, which run after every
//! `atexit` handler and, as we are preloaded, after our destructor too. But a handler that is
//! registered while the destructors run is called when they are all done.

use std::ffi::{c_int, c_void};

use super::start;
use crate::os;
use crate::rocm::shielded;

#[cfg_attr(tool_library, used, unsafe(link_section = ".fini_array"))]
static DESTRUCTOR: extern "C" fn() = finish_later;

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
}

extern "C" fn finish_later() {
    let null = std::ptr::null_mut();
    // SAFETY: the handler's code is never unloaded. With no library named, only `exit` calls it.
    if start::if_started().is_some() && unsafe { __cxa_atexit(finish, null, null) } != 0 {
        finish(null);
    }
}

extern "C" fn finish(_: *mut c_void) {
    let Some(running) = start::if_started() else {
        return;
    };
    shielded((), || crate::rocm::device::at_exit(running.session));
    shielded((), || match running.tracer.end() {
        Ok((ending, _)) if ending.launcher_knows => {}
        Ok((ending, _)) => os::say(&ending.kept.describe(&running.path, &ending.report)),
        Err(error) => os::say(&format!(
            "{error}; `rocfetto recover {}` finishes it",
            running.path.display()
        )),
    });
}
