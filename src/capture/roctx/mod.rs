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
use super::tables::Next;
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

/// `roctxProfilerResume` if `on`, else `roctxProfilerPause`. They act on the whole process,
/// whichever thread they name.
pub(crate) fn ask_for_recording(session: &Session, on: bool) {
    session.triggers.program_asks(&session.recorder.spool, on);
}
