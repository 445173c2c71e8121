//! The tracer callback of libroctx64, which also hears those who call it through a handle.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roctracer_sys::roctx::{self as sys, roctx_api_data_t};
use roctracer_sys::{
    ACTIVITY_DOMAIN_ROCTX, RegisterTracerCallback_fn, TRACER_DISABLED, TRACER_ENABLED,
};

use super::{text, with_markers};
use crate::capture::catch_panic;
use crate::capture::roctx::{self, Issuer, Markers, RangeId};
use crate::capture::tracer_slot::TracerSlot;
use crate::sys::library::{Library, loaded_paths};

pub(crate) const LIBRARY: &str = "libroctx64";

thread_local! {
    static HEARD: Cell<bool> = const { Cell::new(false) };
}

/// Takes the slot of each copy of the library: a wheel may bring its own. Each is taken once, so
/// that a tracer which takes it from us keeps it.
pub(crate) fn take() {
    // The loader lists libraries in the order of their loading, and ours stay loaded.
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let paths = loaded_paths(LIBRARY);
    let taken = TAKEN.fetch_max(paths.len(), Relaxed);
    for register in paths.iter().skip(taken).filter_map(register_function) {
        // SAFETY: the callback follows the protocol, and its code is never unloaded.
        unsafe { register(Some(callback)) };
    }
}

/// For a late trace: takes the slots that no other tracer has.
pub(in crate::capture::preload) fn borrow() -> Vec<TracerSlot> {
    // SAFETY: as above.
    let take = |register| unsafe {
        let is_free = TracerSlot::other_tool(register, callback).is_none();
        is_free.then(|| TracerSlot::take(register, callback))
    };
    let paths = loaded_paths(LIBRARY);
    (paths.iter().filter_map(register_function).filter_map(take)).collect()
}

fn register_function(path: &CString) -> Option<RegisterTracerCallback_fn> {
    // SAFETY: that is the function's type.
    unsafe { Library::at(path)?.function(c"roctxRegisterTracerCallback") }
}

/// Makes a call, and says whether it was recorded on the way.
#[inline]
pub(crate) fn heard_during<T>(call: impl FnOnce() -> T) -> (T, bool) {
    HEARD.set(false);
    (call(), HEARD.get())
}

/// The call in progress is recorded, so that those who forwarded it must not record it again.
#[inline]
pub(crate) fn set_heard() {
    HEARD.set(true);
}

unsafe extern "C" fn callback(domain: u32, op: u32, data: *mut c_void) -> i32 {
    if domain != ACTIVITY_DOMAIN_ROCTX || data.is_null() {
        return TRACER_DISABLED;
    }
    let data = data.cast::<roctx_api_data_t>();
    // SAFETY: the library sets the message of a mark, a push and a start.
    let name = || unsafe { text((*data).message) };
    // SAFETY: it sets the id of a start and a stop.
    let id = || RangeId(unsafe { (*data).id }, Issuer::Callback);
    let record = |markers: Option<&Markers>| match (op, markers) {
        (sys::OP_RANGE_PUSH, markers) => roctx::push(markers, &name()),
        (sys::OP_RANGE_POP, _) => roctx::pop(),
        (sys::OP_MARK, Some(markers)) => roctx::mark(markers, &name()),
        (sys::OP_RANGE_START, Some(markers)) => roctx::start(markers, id(), &name()),
        (sys::OP_RANGE_STOP, Some(markers)) => roctx::stop(markers, id()),
        _ => {}
    };
    catch_panic((), || with_markers(record));
    set_heard();
    TRACER_ENABLED
}
