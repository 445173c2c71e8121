//! roctx marks, ranges and names, however the program's call reached us.

pub(crate) mod callback;
pub(crate) mod definition;
mod names;
mod ranges;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

pub(crate) use names::{name_agent, name_device, name_stream, name_thread};
pub(crate) use ranges::{Issuer, RangeId, pop, push, start, stop};

use super::Session;
use super::table::Next;
use crate::event::vocabulary::category;
use crate::tracer::{Category, Recorder, SliceBuilder};

/// This module's part of the session.
pub(crate) struct State {
    category: Category,
    started: ranges::Started,
    device_names: names::DeviceNames,
}

impl State {
    pub(super) fn new(recorder: &Recorder) -> Self {
        Self {
            category: recorder.category(category::MARKER_API),
            started: ranges::Started::default(),
            device_names: names::DeviceNames::default(),
        }
    }

    fn range<'a>(&self, name: &'a str) -> SliceBuilder<'_, 'a> {
        self.category.slice(name).projected()
    }
}

/// How the tool library starts its trace, for a marker that comes before the runtime's start.
pub(crate) static STARTER: Next<fn() -> Option<&'static Session>> = Next::new();

/// The session for a marker. In a forked child, the parent's accepts nothing.
#[inline]
pub(crate) fn session() -> Option<&'static Session> {
    Session::current()
        .filter(|session| session.recorder.spool.is_accepting())
        .or_else(|| STARTER.get()?())
}

/// Takes the callback of a roctx library that the program has loaded. The GPUs are known by now.
pub(crate) fn attach(session: &'static Session) {
    callback::take();
    names::show_device_names(session);
}

/// A function of the library that was loaded from exactly this path, which then stays loaded.
///
/// # Safety
/// `F` must be the type of a pointer to that function.
unsafe fn function_in<F>(path: &CStr, name: &CStr) -> Option<F> {
    // SAFETY: both are C strings, RTLD_NOLOAD loads nothing, and the caller vouches for the type.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let address = (!handle.is_null()).then(|| libc::dlsym(handle, name.as_ptr()));
        // The program's own next `dlerror` must not see our failure.
        libc::dlerror();
        std::mem::transmute_copy(&address?)
    }
}

/// # Safety
/// `message` must be null, or a C string that outlives the result.
pub(crate) unsafe fn text<'a>(message: *const c_char) -> Cow<'a, str> {
    if message.is_null() {
        return Cow::Borrowed("");
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(message) }.to_string_lossy()
}

pub(crate) fn mark(session: &Session, name: &str) {
    session.host.markers.category.slice(name).instant();
}

/// `roctxProfilerResume` if `on`, else `roctxProfilerPause`.
pub(crate) fn ask_for_recording(session: &Session, on: bool, thread: u64) {
    session.windows.program_asks(session, on, thread);
}
