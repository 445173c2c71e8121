//! The roctx functions, for programs that use either roctx library.
//!
//! Each calls the library's own and returns its answer. Where no library is loaded, as for a program
//! that only probes for the symbols, they answer as one would.

pub(super) mod callback;

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use roctracer_sys::roctx as sys;

use super::definition::{self, Definition};
use super::{role, start};
use crate::capture::catch_panic;
use crate::capture::roctx::{self, Issuer, Markers, RangeId};
use crate::capture::tables::Next;
use callback::{heard_during, set_heard};

const ROCTX_LIBRARIES: &[&str] = &["librocprofiler-sdk-roctx", callback::LIBRARY];

static IS_CONSTRUCTED: AtomicBool = AtomicBool::new(false);

/// The library's constructor calls this.
pub(super) fn prepare() {
    IS_CONSTRUCTED.store(true, Relaxed);
    library_loaded();
}

/// A marker may come before the runtime's start, and then starts the trace.
#[inline]
pub(super) fn with_markers<T>(body: impl FnOnce(Option<&Markers>) -> T) -> T {
    if Markers::of_the_run().is_none() {
        start::running();
    }
    Markers::with_current(body)
}

/// # Safety
/// `message` must be null, or a C string that outlives the result.
pub(super) unsafe fn text<'a>(message: *const c_char) -> Cow<'a, str> {
    if message.is_null() {
        return Cow::Borrowed("");
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(message) }.to_string_lossy()
}

/// The C runtime's start code in every library calls this, if anyone defines it. So we learn of a
/// libroctx64 before its first marker, with no need to stand in for `dlopen`, whose search depends
/// on who calls it. A program that is built for gprof has its own, which comes before ours.
#[cfg_attr(tool_library, unsafe(export_name = "__gmon_start__"))]
extern "C" fn library_loaded() {
    // Before our constructor has run, neither may that of the allocator.
    if IS_CONSTRUCTED.load(Relaxed) {
        definition::library_loaded();
        if role::is_tool() {
            catch_panic((), callback::take);
        }
    }
}

/// The answer of the function that we stand in for, if there is one, and whether the call has been
/// recorded on its way there.
type Forwarded<T> = (Option<T>, bool);

/// Defines a module for each function, with its export, and a hook for its slot in the tables of
/// rocprofiler-sdk's roctx. Both forward the call, and then hand it to `$record`.
macro_rules! stand_in {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $record:ident;)*) => {$(
        #[allow(non_snake_case)]
        mod $name {
            use super::*;

            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static IN_TABLE: Next<Function> = Next::new();

            unsafe fn pass(next: Option<Function>, $($argument: $type),*) -> $result {
                // SAFETY: the arguments are those that the program meant for it.
                let result = unsafe {
                    $record(heard_during(|| next.map(|next| next($($argument),*))), $($argument),*)
                };
                set_heard();
                result
            }

            #[cfg_attr(tool_library, unsafe(no_mangle))]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                const NAME: &str = concat!(stringify!($name), "\0");
                // SAFETY: that is the function's type.
                static NEXT: Definition<Function> = unsafe { Definition::new(NAME, ROCTX_LIBRARIES) };
                // SAFETY: this stands in for that function.
                unsafe { pass(catch_panic(None, || NEXT.get()), $($argument),*) }
            }

            pub(super) fn hook(slot: &mut Option<Function>) {
                unsafe extern "C" fn hooked($($argument: $type),*) -> $result {
                    // SAFETY: this stands in for that function.
                    unsafe { pass(IN_TABLE.get(), $($argument),*) }
                }
                IN_TABLE.set(slot.replace(hooked));
            }
        }
    )*};
}

stand_in! {
    roctxMarkA(message: *const c_char) -> () = mark;
    roctxRangePushA(message: *const c_char) -> i32 = push;
    roctxRangePop() -> i32 = pop;
    roctxRangeStartA(message: *const c_char) -> u64 = start_range;
    roctxRangeStop(id: u64) -> () = stop_range;
    roctxProfilerPause(thread: u64) -> i32 = pause;
    roctxProfilerResume(thread: u64) -> i32 = resume;
    roctxNameOsThread(name: *const c_char) -> i32 = name_thread;
    roctxNameHsaAgent(name: *const c_char, agent: *const c_void) -> i32 = name_agent;
    roctxNameHipDevice(name: *const c_char, device: i32) -> i32 = name_device;
    roctxNameHipStream(name: *const c_char, stream: *const c_void) -> i32 = name_stream;
}

/// rocprofiler-sdk's roctx has no callback, but it calls through these tables. So we reach those who
/// call it through a handle.
///
/// # Safety
/// These must be roctx's tables, which nobody calls through yet.
pub(super) unsafe fn hook_tables([core, control, names]: [*mut c_void; 3]) {
    // There is one place to keep each function, so a second copy of the library is left alone.
    static HOOKED: AtomicBool = AtomicBool::new(false);
    if HOOKED.swap(true, Relaxed) {
        return;
    }
    unsafe fn whole<'a, T>(table: *mut c_void) -> Option<&'a mut T> {
        // SAFETY: each table starts with its size.
        unsafe {
            (*table.cast::<u64>().as_ref()? >= size_of::<T>() as u64).then(|| &mut *table.cast())
        }
    }
    // SAFETY: the caller vouches for them.
    let (core, control, names) = unsafe {
        (
            whole::<sys::roctxCoreApiTable_t>(core),
            whole::<sys::roctxControlApiTable_t>(control),
            whole::<sys::roctxNameApiTable_t>(names),
        )
    };
    if let (Some(core), Some(control), Some(names)) = (core, control, names) {
        roctxMarkA::hook(&mut core.roctxMarkA_fn);
        roctxRangePushA::hook(&mut core.roctxRangePushA_fn);
        roctxRangePop::hook(&mut core.roctxRangePop_fn);
        roctxRangeStartA::hook(&mut core.roctxRangeStartA_fn);
        roctxRangeStop::hook(&mut core.roctxRangeStop_fn);
        roctxProfilerPause::hook(&mut control.roctxProfilerPause_fn);
        roctxProfilerResume::hook(&mut control.roctxProfilerResume_fn);
        roctxNameOsThread::hook(&mut names.roctxNameOsThread_fn);
        roctxNameHsaAgent::hook(&mut names.roctxNameHsaAgent_fn);
        roctxNameHipDevice::hook(&mut names.roctxNameHipDevice_fn);
        roctxNameHipStream::hook(&mut names.roctxNameHipStream_fn);
    }
}

fn unless_recorded(recorded: bool, body: impl FnOnce(&Markers)) {
    if !recorded {
        catch_panic(None, || with_markers(|markers| markers.map(body)));
    }
}

/// # Safety
/// `name` must be null or a C string.
unsafe fn with_name(recorded: bool, name: *const c_char, body: impl FnOnce(&Markers, &str)) {
    // SAFETY: the caller vouches for it.
    unless_recorded(recorded, |markers| body(markers, &unsafe { text(name) }));
}

thread_local! {
    /// The nesting that we report where no library does.
    static LEVEL: Cell<i32> = const { Cell::new(0) };
}

unsafe fn mark((_, recorded): Forwarded<()>, message: *const c_char) {
    // SAFETY: roctx asks for a C string.
    unsafe { with_name(recorded, message, roctx::mark) };
}

unsafe fn push((level, recorded): Forwarded<i32>, message: *const c_char) -> i32 {
    if !recorded {
        // SAFETY: roctx asks for a C string.
        let name = || unsafe { text(message) };
        catch_panic((), || with_markers(|markers| roctx::push(markers, &name())));
    }
    level.unwrap_or_else(|| LEVEL.replace(LEVEL.get().saturating_add(1)))
}

fn pop((level, recorded): Forwarded<i32>) -> i32 {
    if !recorded {
        catch_panic((), roctx::pop);
    }
    level.unwrap_or_else(|| LEVEL.replace((LEVEL.get() - 1).max(0)) - 1)
}

unsafe fn start_range((id, recorded): Forwarded<u64>, message: *const c_char) -> u64 {
    // Far from the ids of a library that is loaded later.
    static OWN_IDS: AtomicU64 = AtomicU64::new(1 << 62);
    let id = id.unwrap_or_else(|| OWN_IDS.fetch_add(1, Relaxed));
    let range = RangeId(id, Issuer::Export);
    // SAFETY: roctx asks for a C string.
    unsafe {
        with_name(recorded, message, |markers, name| {
            roctx::start(markers, range, name)
        })
    };
    id
}

fn stop_range((_, recorded): Forwarded<()>, id: u64) {
    unless_recorded(recorded, |markers| {
        roctx::stop(markers, RangeId(id, Issuer::Export))
    });
}

fn pause((status, recorded): Forwarded<i32>, _thread: u64) -> i32 {
    unless_recorded(recorded, |markers| roctx::ask_for_recording(markers, false));
    status.unwrap_or(0)
}

fn resume((status, recorded): Forwarded<i32>, _thread: u64) -> i32 {
    unless_recorded(recorded, |markers| roctx::ask_for_recording(markers, true));
    status.unwrap_or(0)
}

unsafe fn name_thread((status, recorded): Forwarded<i32>, name: *const c_char) -> i32 {
    // SAFETY: roctx asks for a C string.
    unsafe { with_name(recorded, name, roctx::name_thread) };
    status.unwrap_or(0)
}

unsafe fn name_agent(
    (status, recorded): Forwarded<i32>,
    name: *const c_char,
    agent: *const c_void,
) -> i32 {
    // SAFETY: roctx asks for a C string, and for a pointer to an agent.
    unsafe {
        if let Some(&agent) = agent.cast::<hsa_sys::hsa_agent_t>().as_ref() {
            with_name(recorded, name, |markers, name| {
                roctx::name_agent(markers, agent, name)
            });
        }
    }
    status.unwrap_or(0)
}

unsafe fn name_device((status, recorded): Forwarded<i32>, name: *const c_char, device: i32) -> i32 {
    // SAFETY: roctx asks for a C string.
    unsafe {
        with_name(recorded, name, |markers, name| {
            roctx::name_device(markers, device, name)
        })
    };
    status.unwrap_or(0)
}

unsafe fn name_stream(
    (status, recorded): Forwarded<i32>,
    name: *const c_char,
    stream: *const c_void,
) -> i32 {
    let handle = stream.addr() as u64;
    // SAFETY: roctx asks for a C string.
    unsafe {
        with_name(recorded, name, |markers, name| {
            roctx::name_stream(markers, handle, name)
        })
    };
    status.unwrap_or(0)
}
