//! Versions and errors.

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::values::c_string;
use crate::capture::catch_panic;

/// It grows whenever the API does. Nothing is ever taken away.
pub const ROCFETTO_API_VERSION: u32 = 1;

/// How a call went. After a failure, `rocfetto_last_error` says more. Later versions may add codes.
pub type rocfetto_status = i32;
pub const ROCFETTO_OK: rocfetto_status = 0;
/// A null pointer, a bad config, or options that do not go together.
pub const ROCFETTO_ERROR_INVALID: rocfetto_status = 1;
/// An output could not be made or written.
pub const ROCFETTO_ERROR_IO: rocfetto_status = 2;
/// HIP is of an unknown version, or has another tracer.
pub const ROCFETTO_ERROR_HIP: rocfetto_status = 3;
/// A bug in rocfetto.
pub const ROCFETTO_ERROR_INTERNAL: rocfetto_status = 4;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The library's `ROCFETTO_API_VERSION`, which may be newer than the header's.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_api_version() -> u32 {
    ROCFETTO_API_VERSION
}

/// rocfetto's version, such as "0.1.0".
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The cause of this thread's last failure. It lasts until the next one.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_last_error() -> *const c_char {
    (LAST_ERROR.try_with(|text| text.borrow().as_ptr())).unwrap_or(c"".as_ptr())
}

pub(super) struct Failure(pub(super) rocfetto_status, pub(super) String);

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidInput => Self(ROCFETTO_ERROR_INVALID, error.to_string()),
            _ => Self(ROCFETTO_ERROR_IO, error.to_string()),
        }
    }
}

pub(super) fn attempt(body: impl FnOnce() -> Result<(), Failure>) -> rocfetto_status {
    let outcome = catch_panic(None, || Some(body()));
    let bug = || Err(Failure(ROCFETTO_ERROR_INTERNAL, "a bug in rocfetto".into()));
    let Err(Failure(status, message)) = outcome.unwrap_or_else(bug) else {
        return ROCFETTO_OK;
    };
    let _ = LAST_ERROR.try_with(|text| text.replace(c_string(&message)));
    status
}

/// `what` is the parameter's name.
pub(super) fn given<T>(pointer: Option<T>, what: &str) -> Result<T, Failure> {
    pointer.ok_or_else(|| Failure(ROCFETTO_ERROR_INVALID, format!("the {what} is null")))
}

/// # Safety
/// `path` must be null, or a C string that outlives the result.
pub(super) unsafe fn path_at<'a>(path: *const c_char) -> Option<&'a Path> {
    // SAFETY: the caller vouches for it.
    let path = unsafe { CStr::from_ptr(path.as_ref()?) };
    Some(OsStr::from_bytes(path.to_bytes()).as_ref())
}
