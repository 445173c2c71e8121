//! `rocfetto._native`: the tool library as an extension module, for `python/rocfetto`.
//!
//! That file may be of an older rocfetto than the launcher's library, so nothing here may be taken
//! away.
#![cfg_attr(not(tool_library), allow(dead_code))]

mod abi;
mod range;
mod trace;
mod values;

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use crate::c_api::values::unit_of;
use crate::capture::app;
use crate::sys::library::Library;
use abi::{ModuleDefinition, Object, ObjectHead};
use values::{Gil, called};

#[cfg_attr(tool_library, unsafe(export_name = "PyInit__native"))]
extern "C" fn import() -> Object {
    if let Some(import) = of_an_earlier_copy() {
        return import();
    }
    called(|gil| {
        let definition = Box::leak(Box::new(ModuleDefinition {
            head: ObjectHead {
                references: 1,
                class: ptr::null_mut(),
            },
            for_python: [0; 3],
            name: c"rocfetto._native".as_ptr(),
            doc: ptr::null(),
            state_bytes: -1,
            methods: abi::methods(&[
                (c"mark", mark as _, abi::TAKES_TUPLE | abi::TAKES_KEYWORDS),
                (c"counter", counter as _, abi::TAKES_TUPLE),
                (c"set_recording", set_recording as _, abi::TAKES_TUPLE),
                (c"snapshot", snapshot as _, abi::TAKES_TUPLE),
                (c"start", start as _, abi::TAKES_TUPLE),
                (c"finish", finish as _, abi::TAKES_NOTHING),
            ]),
            hooks: [0; 4],
        }));
        // SAFETY: the definition lives for good. Adding a class that is null only fails.
        unsafe {
            let module = (gil.0.PyModule_Create2)(definition, abi::ABI_VERSION);
            let add_class =
                || (gil.0.PyModule_AddObjectRef)(module, c"Range".as_ptr(), range::make_class(gil));
            if module.is_null() || add_class() != 0 {
                ptr::null_mut()
            } else {
                module
            }
        }
    })
}

/// The copy that a launcher or `rocfetto attach` has loaded has the process's trace.
fn of_an_earlier_copy() -> Option<extern "C" fn() -> Object> {
    // SAFETY: that is the function's type.
    let first: extern "C" fn() -> Object =
        unsafe { Library::of_rocfetto()?.function(c"PyInit__native") }?;
    (first as *const () != import as *const ()).then_some(first)
}

/// `mark(name, **args)`
unsafe extern "C" fn mark(_: Object, positional: Object, keywords: Object) -> Object {
    // SAFETY: Python passes a tuple, and a dictionary or null.
    called(|gil| unsafe {
        let Some(name) = gil.only_name(positional) else {
            return ptr::null_mut();
        };
        if app::is_recording() {
            gil.with_label(name, keywords, app::mark);
        }
        gil.none()
    })
}

/// `counter(name, value, unit)`
unsafe extern "C" fn counter(_: Object, args: Object) -> Object {
    let (mut name, mut value, mut unit) = (ptr::null::<c_char>(), 0f64, 0u32);
    // SAFETY: the format fits the places, and the name lives as long as the tuple.
    called(|gil| unsafe {
        if (gil.0.PyArg_ParseTuple)(
            args,
            c"sdI".as_ptr(),
            &raw mut name,
            &raw mut value,
            &raw mut unit,
        ) == 0
        {
            return ptr::null_mut();
        }
        app::counter(
            &CStr::from_ptr(name).to_string_lossy(),
            unit_of(unit),
            value,
        );
        gil.none()
    })
}

/// `set_recording(on)`
unsafe extern "C" fn set_recording(_: Object, args: Object) -> Object {
    let mut on: c_int = 0;
    called(|gil| {
        // SAFETY: the format fits the place.
        if unsafe { (gil.0.PyArg_ParseTuple)(args, c"p".as_ptr(), &raw mut on) } == 0 {
            return ptr::null_mut();
        }
        app::set_recording(on != 0);
        gil.none()
    })
}

/// `snapshot(path)`. This and the next two return the text to show, or raise a `RuntimeError`.
unsafe extern "C" fn snapshot(_: Object, args: Object) -> Object {
    let take = |path: &Path, _: &str| {
        let said = app::snapshot(path)
            .transpose()
            .map_err(|error| error.to_string())?;
        Ok(Vec::from_iter(said))
    };
    // SAFETY: Python passes a tuple.
    called(|gil| unsafe { with_path(gil, args, take) })
}

/// `start(path, options)`
unsafe extern "C" fn start(_: Object, args: Object) -> Object {
    // SAFETY: Python passes a tuple.
    called(|gil| unsafe { with_path(gil, args, trace::start) })
}

/// `finish()`
extern "C" fn finish(_: Object, _: Object) -> Object {
    called(|gil| answer(gil, trace::finish))
}

/// # Safety
/// `args` must be a tuple. It should have a path as `bytes`, and may have a `str`.
unsafe fn with_path(
    gil: Gil,
    args: Object,
    body: impl FnOnce(&Path, &str) -> Result<Vec<String>, String>,
) -> Object {
    let (mut path, mut text) = (c"".as_ptr(), c"".as_ptr());
    // SAFETY: the format fits the places, and both texts live as long as the tuple.
    let (path, text) = unsafe {
        if (gil.0.PyArg_ParseTuple)(args, c"y|s".as_ptr(), &raw mut path, &raw mut text) == 0 {
            return ptr::null_mut();
        }
        (CStr::from_ptr(path), CStr::from_ptr(text).to_string_lossy())
    };
    answer(gil, || {
        body(OsStr::from_bytes(path.to_bytes()).as_ref(), &text)
    })
}

fn answer(gil: Gil, body: impl FnOnce() -> Result<Vec<String>, String>) -> Object {
    match gil.released(body) {
        Ok(lines) => gil.string(&String::from_iter(
            lines.iter().map(|it| format!("rocfetto: {it}\n")),
        )),
        Err(message) => gil.fail(&message),
    }
}
