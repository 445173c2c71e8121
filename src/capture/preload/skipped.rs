//! Tells the user if HSA ran without calling our hook. AMD's builds skip it in silence once
//! rocprofiler-sdk has taken the runtime's table.

use std::ffi::{c_int, c_void};

use crate::capture::catch_panic;
use crate::capture::hsa::sdk::PRELOAD_US;
use crate::capture::runtime::running_hsa;
use crate::sys;

/// The process that loaded us, until the hook is called. A forked child must not look through the
/// loader's list, whose lock it may have inherited.
static WAITING_PROCESS: sys::ForkGuard = sys::ForkGuard::unclaimed();

unsafe extern "C" {
    fn __cxa_thread_atexit_impl(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

/// The exiting thread's destructors are the first thing that `exit` runs, so HSA is still up.
pub(super) fn watch() {
    WAITING_PROCESS.claim();
    let inside_us = (&raw const WAITING_PROCESS).cast();
    // SAFETY: the handler's code is never unloaded.
    unsafe { __cxa_thread_atexit_impl(check, std::ptr::null_mut(), inside_us) };
}

pub(super) fn hook_was_called() {
    WAITING_PROCESS.release();
}

extern "C" fn check(_: *mut c_void) {
    if !WAITING_PROCESS.is_this_process() {
        return;
    }
    catch_panic((), || {
        if let Some(runtime) = running_hsa() {
            sys::say(&format!(
                "{} ran without calling rocfetto's hook, so process {} is not traced. If \
                 rocprofiler-sdk is in the process, {PRELOAD_US}, and leave \
                 HSA_TOOLS_ROCPROFILER_V1_TOOLS unset",
                runtime.path,
                std::process::id()
            ));
        }
    });
}
