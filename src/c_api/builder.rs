//! The outputs and options of a tracer.

use std::ffi::{c_char, c_void};
use std::num::NonZeroU32;
use std::time::Duration;

use super::sink::{Callback, rocfetto_sink_callback, rocfetto_write_callback};
use super::status::{Failure, ROCFETTO_ERROR_INVALID, attempt, given, path_at, rocfetto_status};
use super::tracer::rocfetto_tracer;
use super::values::string;
use crate::capture::{catch_panic, late, role};
use crate::config::TraceConfig;
use crate::sys;
use crate::tracer::{Builder, Tracer};

/// The outputs and options of a tracer that is yet to start. One thread may use it at a time.
pub struct rocfetto_builder {
    /// `None` after a panic.
    builder: Option<Builder>,
    joins_run: bool,
}

/// Starts a trace in the file at `path`, with the default options. Under `rocfetto run` it gives
/// that run's trace, and makes no file.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_open(
    path: *const c_char,
    tracer: Option<&mut *mut rocfetto_tracer>,
) -> rocfetto_status {
    // SAFETY: the header's contract.
    let path = unsafe { path_at(path) };
    attempt(|| open(true, tracer, || Ok(Tracer::to_file(given(path, "path")?)?)))
}

/// Pass it to `rocfetto_builder_open` or `rocfetto_builder_free`.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_new() -> Box<rocfetto_builder> {
    Box::new(rocfetto_builder {
        builder: Some(Tracer::builder()),
        joins_run: true,
    })
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_free(builder: Option<Box<rocfetto_builder>>) {
    drop(builder);
}

/// As `rocfetto_open`, with these outputs and options. It frees the builder, also if it fails.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_open(
    builder: Option<Box<rocfetto_builder>>,
    tracer: Option<&mut *mut rocfetto_tracer>,
) -> rocfetto_status {
    let joins_run = builder.as_ref().is_some_and(|it| it.joins_run);
    let builder = builder.and_then(|it| it.builder);
    attempt(|| {
        open(
            joins_run,
            tracer,
            || Ok(given(builder, "builder")?.build()?),
        )
    })
}

fn open(
    joins_run: bool,
    out: Option<&mut *mut rocfetto_tracer>,
    own: impl FnOnce() -> Result<Tracer, Failure>,
) -> Result<(), Failure> {
    let out = given(out, "place for the tracer")?;
    *out = std::ptr::null_mut();
    let of_run = (joins_run && role::is_tool())
        .then(late::process_tracer)
        .flatten();
    let is_of_run = of_run.is_some();
    let tracer = of_run.map_or_else(own, Ok)?;
    *out = Box::into_raw(Box::new(rocfetto_tracer::new(tracer, is_of_run)));
    Ok(())
}

fn change(builder: Option<&mut rocfetto_builder>, change: impl FnOnce(Builder) -> Builder) {
    if let Some(rocfetto_builder { builder, .. }) = builder {
        *builder = catch_panic(None, || builder.take().map(change));
    }
}

/// Whether to record into the trace of `rocfetto run` if there is one, and then ignore all other
/// settings. The default is yes.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_join_run(builder: Option<&mut rocfetto_builder>, on: bool) {
    if let Some(builder) = builder {
        builder.joins_run = on;
    }
}

/// Takes the options from a Perfetto `TraceConfig` in this file. Warnings go to stderr.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_builder_config(
    builder: Option<&mut rocfetto_builder>,
    path: *const c_char,
) -> rocfetto_status {
    // SAFETY: the header's contract.
    let path = unsafe { path_at(path) };
    attempt(|| {
        let config = TraceConfig::load(given(path, "path")?)
            .map_err(|error| Failure(ROCFETTO_ERROR_INVALID, error.to_string()))?;
        (config.warnings().iter()).for_each(|warning| sys::say(&warning.to_string()));
        change(Some(given(builder, "builder")?), |it| it.config(&config));
        Ok(())
    })
}

/// Writes the trace to this file, in place of what it held. If the process dies, `rocfetto recover`
/// finishes it.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_builder_file(
    builder: Option<&mut rocfetto_builder>,
    path: *const c_char,
) {
    // SAFETY: the header's contract.
    let path = unsafe { path_at(path) }.unwrap_or("".as_ref());
    change(builder, |it| it.file(path));
}

/// Writes the trace through a callback, in place of a file.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_writer(
    builder: Option<&mut rocfetto_builder>,
    write: rocfetto_write_callback,
    context: *mut c_void,
) {
    change(builder, |it| it.writer(Callback(write, context)));
}

/// Also passes the corrected events to a callback.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_sink(
    builder: Option<&mut rocfetto_builder>,
    sink: rocfetto_sink_callback,
    context: *mut c_void,
) {
    change(builder, |it| it.sink(Callback(sink, context)));
}

/// Turns on or off the categories that match. In the pattern, `*` stands for any text.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_builder_category(
    builder: Option<&mut rocfetto_builder>,
    pattern: *const c_char,
    on: bool,
) {
    // SAFETY: the header's contract.
    let pattern = unsafe { string(pattern) };
    change(builder, |it| match on {
        true => it.enable(&pattern),
        false => it.disable(&pattern),
    });
}

/// What the trace calls this process.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_builder_process_name(
    builder: Option<&mut rocfetto_builder>,
    name: *const c_char,
) {
    // SAFETY: the header's contract.
    let name = unsafe { string(name) };
    change(builder, |it| it.process_name(&name));
}

/// This process's rank in a parallel job.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_rank(builder: Option<&mut rocfetto_builder>, rank: u32) {
    change(builder, |it| it.rank(rank));
}

/// How often the outputs are written to, at the least. The default is 400 ms.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_flush_period(
    builder: Option<&mut rocfetto_builder>,
    nanos: u64,
) {
    change(builder, |it| it.flush_period(Duration::from_nanos(nanos)));
}

/// Whether to deflate the trace. The default is yes.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_compress(builder: Option<&mut rocfetto_builder>, on: bool) {
    change(builder, |it| it.compress(on));
}

/// Whether to shift a device's times when they break causality. The default is yes.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_correct_skew(builder: Option<&mut rocfetto_builder>, on: bool) {
    change(builder, |it| it.correct_skew(on));
}

/// Whether to record nothing until `rocfetto_resume` or `rocfetto start`.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_start_paused(builder: Option<&mut rocfetto_builder>, on: bool) {
    change(builder, |it| it.start_paused(on));
}

/// Pauses for `delay_nanos` and records for `nanos`, `repeat` times or, if that is 0, for ever.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_period(
    builder: Option<&mut rocfetto_builder>,
    delay_nanos: u64,
    nanos: u64,
    repeat: u32,
) {
    change(builder, |it| {
        it.period(
            Duration::from_nanos(delay_nanos),
            Duration::from_nanos(nanos),
            repeat,
        )
    });
}

/// Where to keep the events until they are written. The default is /dev/shm.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_builder_spool_dir(
    builder: Option<&mut rocfetto_builder>,
    folder: *const c_char,
) {
    // SAFETY: the header's contract.
    let folder = unsafe { path_at(folder) };
    change(builder, |it| {
        folder.into_iter().fold(it, Builder::spool_dir)
    });
}

/// Keeps only about the newest `bytes` of the trace. See `rocfetto_snapshot`.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_flight_recorder(
    builder: Option<&mut rocfetto_builder>,
    bytes: u64,
) {
    change(builder, |it| it.flight_recorder(bytes));
}

/// Writes files of about `bytes`, and keeps the newest `max_files` or, if that is 0, all.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_rotate(
    builder: Option<&mut rocfetto_builder>,
    bytes: u64,
    max_files: u32,
) {
    change(builder, |it| it.rotate(bytes, NonZeroU32::new(max_files)));
}

/// Writes no more events once the trace has this size. They count as lost.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_builder_size_limit(builder: Option<&mut rocfetto_builder>, bytes: u64) {
    change(builder, |it| it.size_limit(bytes));
}
