//! What a program says of itself, with no handle.

use std::ffi::c_char;

use super::status::{attempt, given, path_at, rocfetto_status};
use super::values::{rocfetto_arg, rocfetto_unit, string, unit_of, with_label};
use crate::capture::{app, catch_panic};

/// A range of the program's that has begun.
pub struct rocfetto_app_range(app::Range);

/// The `rocfetto_app_` functions record into the process's trace, as roctx does: that of
/// `rocfetto run`, `rocfetto attach` or `rocfetto_trace_process`. Without one they do nothing.
///
/// This says whether they would record now.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_app_is_recording() -> bool {
    catch_panic(false, app::is_recording)
}

/// Begins a range on this thread. It is also drawn over the GPU's work that is launched inside it.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_app_begin(
    name: *const c_char,
    args: *const rocfetto_arg,
    arg_count: usize,
) -> Option<Box<rocfetto_app_range>> {
    // SAFETY: the header's contract.
    let begin = || unsafe {
        with_label(std::ptr::null(), args, arg_count, |_, args| {
            app::Range::begin(&string(name), args)
        })
    };
    let range = catch_panic(None, || app::is_traced().then(begin)?)?;
    Some(Box::new(rocfetto_app_range(range)))
}

/// Ends it and frees it. Ranges need not nest, and null is fine.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_app_end(range: Option<Box<rocfetto_app_range>>) {
    catch_panic(None, || range.map(|it| it.0.end()));
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_app_mark(
    name: *const c_char,
    args: *const rocfetto_arg,
    arg_count: usize,
) {
    // SAFETY: the header's contract.
    let mark = || unsafe {
        with_label(std::ptr::null(), args, arg_count, |_, args| {
            app::mark(&string(name), args)
        })
    };
    catch_panic(None, || app::is_recording().then(mark));
}

/// The counter of this name and unit has this value from now on.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_app_counter(
    name: *const c_char,
    unit: rocfetto_unit,
    value: f64,
) {
    // SAFETY: the header's contract.
    let name = unsafe { string(name) };
    catch_panic((), || app::counter(&name, unit_of(unit), value));
}

/// As `roctxProfilerPause`.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_app_pause() {
    catch_panic((), || app::set_recording(false));
}

#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_app_resume() {
    catch_panic((), || app::set_recording(true));
}

/// As `rocfetto_snapshot`.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_app_snapshot(path: *const c_char) -> rocfetto_status {
    // SAFETY: the header's contract.
    let path = unsafe { path_at(path) };
    attempt(|| Ok(app::snapshot(given(path, "path")?).transpose().map(drop)?))
}
