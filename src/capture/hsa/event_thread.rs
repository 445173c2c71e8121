//! Tells the runtime's event thread, which runs HIP's handlers and must never wait, from the
//! program's threads.

use std::cell::Cell;
use std::ffi::c_void;

use crate::capture::tables::{Tables, slot};
use crate::spool::Urgency;

thread_local! {
    static URGENCY: Cell<Urgency> = const { Cell::new(Urgency::CanWait) };
}

#[inline]
pub(super) fn urgency() -> Urgency {
    URGENCY.get()
}

pub(super) fn never_wait_on_this_thread() {
    URGENCY.set(Urgency::CannotWait);
}

pub(crate) fn find(tables: Tables) {
    unsafe extern "C" fn on_event_thread(_: *mut c_void) {
        never_wait_on_this_thread();
    }
    if let Some(run) = slot!(tables.amd, hsa_amd_async_function_fn).get() {
        // SAFETY: the function uses no data, and its code is never unloaded.
        unsafe { run(Some(on_event_thread), std::ptr::null_mut()) };
    }
}
