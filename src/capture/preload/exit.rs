//! Finishes the trace as the very last thing at a normal exit, and lets the last records arrive
//! before an abrupt one.
//!
//! HIP delivers the records of unsynchronised work from its own destructors, which run after every
//! `atexit` handler and, as we are preloaded, after our destructor too. But a handler that is
//! registered while the destructors run is called when they are all done.

use std::ffi::{c_int, c_void};

use super::start;
use crate::capture::catch_panic;
use crate::capture::tables::Next;
use crate::sys;
use crate::tracer::Source;

#[cfg_attr(tool_library, used, unsafe(link_section = ".fini_array"))]
static DESTRUCTOR: extern "C" fn() = finish_later;

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(), library: *mut c_void) -> c_int;
}

static NEXT_EXIT: Next<unsafe extern "C" fn(c_int) -> !> = Next::new();

/// Does now what would not be safe in a signal handler.
pub(super) fn prepare() {
    // SAFETY: the symbol is null or has that type.
    NEXT_EXIT.set(unsafe {
        std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(c_int) -> !>>(libc::dlsym(
            libc::RTLD_NEXT,
            c"_exit".as_ptr(),
        ))
    });
    // SAFETY: the handler's code is never unloaded.
    unsafe { __cxa_at_quick_exit(await_records, std::ptr::null_mut()) };
}

/// Python's workers end this way. The file is left to the launcher: finishing it needs the heap,
/// and this may be a signal handler, or a child that borrows its parent's memory.
#[cfg_attr(tool_library, unsafe(export_name = "_exit"))]
extern "C" fn exit_at_once(status: c_int) -> ! {
    await_records();
    if let Some(exit) = NEXT_EXIT.get() {
        // SAFETY: it takes any status.
        unsafe { exit(status) }
    }
    loop {
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

#[cfg_attr(tool_library, unsafe(export_name = "_Exit"))]
extern "C" fn exit_at_once_in_c(status: c_int) -> ! {
    exit_at_once(status)
}

extern "C" fn await_records() {
    if let Some(running) = start::if_started() {
        running.session.recorder.spool.leave_on_purpose();
        running.sources.settle_before_abrupt_exit();
    }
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
    running.sources.settle();
    catch_panic((), || match running.tracer.end() {
        Ok((ending, _)) if ending.launcher_knows => {}
        Ok((ending, _)) => sys::say(&ending.kept.describe(&running.path, &ending.report)),
        Err(error) => sys::say(&format!(
            "{error}; `rocfetto recover {}` finishes it",
            running.path.display()
        )),
    });
}
