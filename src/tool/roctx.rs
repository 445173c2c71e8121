//! The roctx functions, for programs that link either roctx library.
//!
//! Each calls the library's own and returns its answer. Where no library is loaded, as for a program
//! that only probes for the symbols, they answer as one would.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use roctracer_sys::roctx as sys;

use super::start;
use crate::rocm::markers::callback::heard_during;
use crate::rocm::markers::definition::{self, Definition};
use crate::rocm::markers::{self, Issuer, RangeId, STARTER, text};
use crate::rocm::{Session, shielded};

#[cfg_attr(tool_library, used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = prepare;

extern "C" fn prepare() {
    STARTER.set(Some(|| start::running().map(|running| running.session)));
    library_loaded();
}

/// The C runtime's start code in every library calls this, if anyone defines it. So we learn of a
/// libroctx64 before its first marker, with no need to stand in for `dlopen`, whose search depends
/// on who calls it. A program that is built for gprof has its own, which comes before ours.
#[cfg_attr(tool_library, unsafe(export_name = "__gmon_start__"))]
extern "C" fn library_loaded() {
    // Before our constructor has run, neither may that of the allocator.
    if STARTER.get().is_some() {
        shielded((), definition::library_loaded);
    }
}

/// Calls the next definition. Gives its answer if there is one, and whether it has been recorded.
macro_rules! forward {
    ($name:literal as $type:ty, $($argument:expr),*) => {{
        // SAFETY: that is the function's type.
        static NEXT: Definition<$type> = unsafe { Definition::new($name) };
        let next = shielded(None, || NEXT.get());
        // SAFETY: the arguments are those that the program meant for it.
        heard_during(|| next.map(|next| unsafe { next($($argument),*) }))
    }};
}

fn with_session(body: impl FnOnce(&'static Session)) {
    shielded(None, || markers::session().map(body));
}

/// # Safety
/// `name` must be null or a C string.
unsafe fn with_name(name: *const c_char, body: impl FnOnce(&'static Session, &str)) {
    // SAFETY: the caller vouches for it.
    with_session(|session| body(session, &unsafe { text(name) }));
}

thread_local! {
    /// The nesting that we report where no library does.
    static LEVEL: Cell<i32> = const { Cell::new(0) };
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxMarkA"))]
unsafe extern "C" fn mark(message: *const c_char) {
    let (_, recorded) = forward!(c"roctxMarkA" as sys::roctxMarkA_fn, message);
    if !recorded {
        // SAFETY: roctx asks for a C string.
        unsafe { with_name(message, markers::mark) };
    }
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxRangePushA"))]
unsafe extern "C" fn push(message: *const c_char) -> i32 {
    let (level, recorded) = forward!(c"roctxRangePushA" as sys::roctxRangePushA_fn, message);
    if !recorded {
        // SAFETY: roctx asks for a C string.
        let name = || unsafe { text(message) };
        shielded((), || markers::push(markers::session(), &name()));
    }
    level.unwrap_or_else(|| LEVEL.replace(LEVEL.get().saturating_add(1)))
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxRangePop"))]
extern "C" fn pop() -> i32 {
    let (level, recorded) = forward!(c"roctxRangePop" as sys::roctxRangePop_fn,);
    if !recorded {
        shielded((), markers::pop);
    }
    level.unwrap_or_else(|| LEVEL.replace((LEVEL.get() - 1).max(0)) - 1)
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxRangeStartA"))]
unsafe extern "C" fn start_range(message: *const c_char) -> u64 {
    // Far from the ids of a library that is loaded later.
    static OWN_IDS: AtomicU64 = AtomicU64::new(1 << 62);
    let (id, recorded) = forward!(c"roctxRangeStartA" as sys::roctxRangeStartA_fn, message);
    let id = id.unwrap_or_else(|| OWN_IDS.fetch_add(1, Relaxed));
    if !recorded {
        let range = RangeId(id, Issuer::Export);
        // SAFETY: roctx asks for a C string.
        unsafe {
            with_name(message, |session, name| {
                markers::start(session, range, name)
            })
        };
    }
    id
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxRangeStop"))]
extern "C" fn stop_range(id: u64) {
    let (_, recorded) = forward!(c"roctxRangeStop" as sys::roctxRangeStop_fn, id);
    if !recorded {
        with_session(|session| markers::stop(session, RangeId(id, Issuer::Export)));
    }
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxProfilerPause"))]
extern "C" fn pause(thread: u64) -> i32 {
    let (status, _) = forward!(c"roctxProfilerPause" as sys::roctxProfilerPause_fn, thread);
    with_session(|session| markers::ask_for_recording(session, false, thread));
    status.unwrap_or(0)
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxProfilerResume"))]
extern "C" fn resume(thread: u64) -> i32 {
    let (status, _) = forward!(
        c"roctxProfilerResume" as sys::roctxProfilerResume_fn,
        thread
    );
    with_session(|session| markers::ask_for_recording(session, true, thread));
    status.unwrap_or(0)
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxNameOsThread"))]
unsafe extern "C" fn name_thread(name: *const c_char) -> i32 {
    let (status, _) = forward!(c"roctxNameOsThread" as sys::roctxNameOsThread_fn, name);
    // SAFETY: roctx asks for a C string.
    unsafe { with_name(name, markers::name_thread) };
    status.unwrap_or(0)
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxNameHsaAgent"))]
unsafe extern "C" fn name_agent(name: *const c_char, agent: *const c_void) -> i32 {
    let (status, _) = forward!(
        c"roctxNameHsaAgent" as sys::roctxNameHsaAgent_fn,
        name,
        agent
    );
    // SAFETY: roctx asks for a C string, and for a pointer to an agent.
    unsafe {
        if let Some(&agent) = agent.cast::<hsa_sys::hsa_agent_t>().as_ref() {
            with_name(name, |session, name| {
                markers::name_agent(session, agent, name)
            });
        }
    }
    status.unwrap_or(0)
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxNameHipDevice"))]
unsafe extern "C" fn name_device(name: *const c_char, device: i32) -> i32 {
    let (status, _) = forward!(
        c"roctxNameHipDevice" as sys::roctxNameHipDevice_fn,
        name,
        device
    );
    // SAFETY: roctx asks for a C string.
    unsafe {
        with_name(name, |session, name| {
            markers::name_device(session, device, name)
        })
    };
    status.unwrap_or(0)
}

#[cfg_attr(tool_library, unsafe(export_name = "roctxNameHipStream"))]
unsafe extern "C" fn name_stream(name: *const c_char, stream: *const c_void) -> i32 {
    let (status, _) = forward!(
        c"roctxNameHipStream" as sys::roctxNameHipStream_fn,
        name,
        stream
    );
    let handle = stream.addr() as u64;
    // SAFETY: roctx asks for a C string.
    unsafe {
        with_name(name, |session, name| {
            markers::name_stream(session, handle, name)
        })
    };
    status.unwrap_or(0)
}
