//! A tracer's life.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::c_char;
use std::sync::{Mutex, OnceLock};

use super::status::{attempt, given, path_at, rocfetto_status};
use super::values::{rocfetto_text, string, text_of_name};
use crate::capture::late::Notes;
use crate::capture::{catch_panic, lock, role};
use crate::event::Report;
use crate::sys::clock::Timestamp;
use crate::sys::{self, ForkGuard};
use crate::tracer::Tracer;

/// One trace in the making. Any thread may use it, and the handles that it gives, until
/// `rocfetto_close`. In the child of a `fork` they record nothing.
pub struct rocfetto_tracer {
    pub(super) tracer: Tracer,
    pub(super) is_of_run: bool,
    pub(super) notes: OnceLock<Notes>,
    report: OnceLock<Report>,
    /// By what they stand for.
    handles: Mutex<HashMap<String, Box<dyn Any + Send + Sync>>>,
    process: ForkGuard,
}

impl rocfetto_tracer {
    pub(super) fn new(tracer: Tracer, is_of_run: bool) -> Self {
        Self {
            tracer,
            is_of_run,
            notes: OnceLock::new(),
            report: OnceLock::new(),
            handles: Mutex::default(),
            process: ForkGuard::for_this_process(),
        }
    }

    /// The handle for this key, made if it is new. `None` in a forked child.
    pub(super) fn handle<T: Any + Send + Sync>(
        &self,
        key: String,
        make: impl FnOnce() -> T,
    ) -> Option<&T> {
        let mut handles = self
            .process
            .is_this_process()
            .then(|| lock(&self.handles))?;
        let handle = handles.entry(key).or_insert_with(|| Box::new(make()));
        // SAFETY: a box's content stays where it is, and none is removed before `self` is dropped.
        handle
            .downcast_ref::<T>()
            .map(|it| unsafe { &*std::ptr::from_ref(it) })
    }

    fn finish(&self) -> Result<(), crate::Error> {
        if self.is_of_run {
            return self.tracer.flush();
        }
        let outcome = self.tracer.finish();
        let notes = self.notes.get().map(Notes::take).unwrap_or_default();
        notes.iter().for_each(|note| sys::say(note));
        if let Some(report) = outcome.as_ref().map_or_else(crate::Error::report, Some) {
            self.report.get_or_init(|| report.clone());
        }
        outcome.map(drop)
    }
}

/// Whether this process runs under `rocfetto run`, or with this library as a tool.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_is_launched() -> bool {
    catch_panic(false, role::is_tool)
}

/// Nanoseconds of `CLOCK_BOOTTIME`, which all times are in.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_now() -> u64 {
    Timestamp::now().as_nanos()
}

/// Stores text once, for use as a name, a key or a value in this tracer's events. The result is no
/// C string. A tracer holds 32,768 names of 2 MiB in all.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_name(
    tracer: Option<&rocfetto_tracer>,
    text: *const c_char,
) -> rocfetto_text {
    // SAFETY: the header's contract.
    let name = || Some(text_of_name(tracer?.tracer.name(&unsafe { string(text) })));
    catch_panic(None, name).unwrap_or_default()
}

/// Names the track of the thread with this id, as `gettid` gives it.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_name_thread(
    tracer: Option<&rocfetto_tracer>,
    tid: u32,
    name: *const c_char,
) {
    // SAFETY: the header's contract.
    let name = unsafe { string(name) };
    catch_panic(None, || tracer.map(|it| it.tracer.name_thread(tid, &name)));
}

/// An id for a launch that this tracer has not given out before. Those from 2^48 up are yours.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_correlation_id(tracer: Option<&rocfetto_tracer>) -> u64 {
    tracer.map_or(0, |it| catch_panic(0, || it.tracer.correlation_id().get()))
}

/// This thread's slices and their work get the argument `external_id`, until the ticket that this
/// returns is passed to `rocfetto_remove_external_id` on the same thread. The newest id counts.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_add_external_id(tracer: Option<&rocfetto_tracer>, id: u64) -> usize {
    let spool = tracer.map(|it| &it.tracer.recorder().spool);
    catch_panic(0, || {
        spool.map_or(0, |it| it.producer().push_external_id(id))
    })
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_remove_external_id(tracer: Option<&rocfetto_tracer>, ticket: usize) {
    let spool = tracer.map(|it| &it.tracer.recorder().spool);
    catch_panic(None, || {
        spool.map(|it| it.producer().remove_external_id(ticket))
    });
}

/// Stops recording. Slices that have begun still end, and their device work still arrives.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_pause(tracer: Option<&rocfetto_tracer>) {
    catch_panic(None, || tracer.map(|it| it.tracer.pause()));
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_resume(tracer: Option<&rocfetto_tracer>) {
    catch_panic(None, || tracer.map(|it| it.tracer.resume()));
}

/// Waits until all that has ended is in the outputs.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_flush(tracer: Option<&rocfetto_tracer>) -> rocfetto_status {
    attempt(|| Ok(given(tracer, "tracer")?.tracer.flush()?))
}

/// Writes what the flight recorder holds to a trace file. Recording goes on.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_snapshot(
    tracer: Option<&rocfetto_tracer>,
    path: *const c_char,
) -> rocfetto_status {
    // SAFETY: the header's contract.
    let path = unsafe { path_at(path) };
    attempt(|| {
        Ok(given(tracer, "tracer")?
            .tracer
            .snapshot(given(path, "path")?)
            .map(drop)?)
    })
}

/// Ends the trace. Its handles stay valid, and record nothing. A run's trace is only flushed.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_finish(tracer: Option<&rocfetto_tracer>) -> rocfetto_status {
    attempt(|| Ok(given(tracer, "tracer")?.finish()?))
}

/// After `rocfetto_finish`, how many of something the trace has: "host_slices", "kernels",
/// "copies", "samples", "lost", "unfinished", "missing", or another count of the Rust API's
/// `Report`. It is -1 before that, for a run's trace, and for an unknown name.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_report(
    tracer: Option<&rocfetto_tracer>,
    name: *const c_char,
) -> i64 {
    // SAFETY: the header's contract.
    let name = unsafe { string(name) };
    let count = || {
        let mut report = tracer?.report.get()?.clone();
        let missing = (
            "missing",
            &mut report.missing.iter().map(|it| it.count).sum(),
        );
        let mut counts = report.fields().into_iter().chain([missing]);
        counts
            .find(|(known, _)| *known == name)
            .map(|(_, count)| *count as i64)
    };
    catch_panic(None, count).unwrap_or(-1)
}

/// As `rocfetto_finish`, and then frees the tracer with all its handles, which no thread may be
/// using. Without either, a trace needs `rocfetto recover`.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_close(tracer: Option<Box<rocfetto_tracer>>) -> rocfetto_status {
    attempt(|| Ok(tracer.map_or(Ok(()), |it| it.finish())?))
}
