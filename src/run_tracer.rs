//! The way from a Rust program to the trace of the tool library in its process. The two may be of
//! different versions, so it goes through the C API.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{fmt, io};

use crate::c_api::values::{c_string, rocfetto_arg, with_c_args};
use crate::event::{Unit, Value};
use crate::sys::library::Library;
use crate::tracer::Error;

type Labelled<T> = unsafe extern "C" fn(*const c_char, *const rocfetto_arg, usize) -> T;

struct Functions {
    is_recording: extern "C" fn() -> bool,
    begin: Labelled<*mut c_void>,
    end: unsafe extern "C" fn(*mut c_void),
    mark: Labelled<()>,
    counter: unsafe extern "C" fn(*const c_char, u32, f64),
    pause: extern "C" fn(),
    resume: extern "C" fn(),
    snapshot: unsafe extern "C" fn(*const c_char) -> i32,
    last_error: extern "C" fn() -> *const c_char,
}

impl Functions {
    fn of(library: &Library) -> Option<Self> {
        // SAFETY: those are the functions' types in every version.
        unsafe {
            Some(Self {
                is_recording: library.function(c"rocfetto_app_is_recording")?,
                begin: library.function(c"rocfetto_app_begin")?,
                end: library.function(c"rocfetto_app_end")?,
                mark: library.function(c"rocfetto_app_mark")?,
                counter: library.function(c"rocfetto_app_counter")?,
                pause: library.function(c"rocfetto_app_pause")?,
                resume: library.function(c"rocfetto_app_resume")?,
                snapshot: library.function(c"rocfetto_app_snapshot")?,
                last_error: library.function(c"rocfetto_last_error")?,
            })
        }
    }
}

/// Records the program's own ranges, marks and counters beside its kernels, into the trace of
/// `rocfetto run` or `rocfetto attach`. They are treated as roctx's markers are.
///
/// ```
/// use rocfetto::{RunTracer, Unit};
///
/// if let Some(run) = RunTracer::find() {
///     let _step = run.range("step", &[("batch", 32.into())]);
///     run.counter("queue length", Unit::Count, 3.0);
/// }
/// ```
#[derive(Clone, Copy)]
pub struct RunTracer(&'static Functions);

impl RunTracer {
    /// `None` unless rocfetto's tool library is in this process. `rocfetto attach` may yet bring
    /// it, but a search that fails takes microseconds.
    pub fn find() -> Option<Self> {
        static FOUND: OnceLock<Functions> = OnceLock::new();
        let search = || {
            let functions = Functions::of(&Library::of_rocfetto()?)?;
            Some(FOUND.get_or_init(|| functions))
        };
        FOUND.get().or_else(search).map(Self)
    }

    /// Whether a mark would be recorded now.
    pub fn is_recording(self) -> bool {
        (self.0.is_recording)()
    }

    /// Begins a range on this thread. It is also drawn over the work that is launched inside it.
    pub fn range(self, name: &str, args: &[(&str, Value<'_>)]) -> RunRange {
        RunRange(self, call(self.0.begin, name, args))
    }

    /// Records an instant.
    pub fn mark(self, name: &str, args: &[(&str, Value<'_>)]) {
        call(self.0.mark, name, args);
    }

    /// The counter of this name and unit has this value from now on.
    pub fn counter(self, name: &str, unit: Unit, value: f64) {
        // SAFETY: the name outlives the call.
        unsafe { (self.0.counter)(c_string(name).as_ptr(), unit as u32, value) };
    }

    /// Stops recording, as `roctxProfilerPause` does.
    pub fn pause(self) {
        (self.0.pause)();
    }

    /// Undoes [`RunTracer::pause`].
    pub fn resume(self) {
        (self.0.resume)();
    }

    /// Writes what the run's flight recorder holds. With no trace running, it does nothing.
    ///
    /// # Errors
    /// As for [`Tracer::snapshot`](crate::Tracer::snapshot).
    pub fn snapshot(self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = CString::new(path.as_ref().as_os_str().as_bytes());
        let path = path.map_err(|error| Error::new(error.into(), None))?;
        // SAFETY: the path outlives the call.
        if unsafe { (self.0.snapshot)(path.as_ptr()) } == 0 {
            return Ok(());
        }
        // SAFETY: it is a C string until this thread's next failure.
        let cause = unsafe { CStr::from_ptr((self.0.last_error)()) }.to_string_lossy();
        Err(Error::new(io::Error::other(cause), None))
    }
}

fn call<T>(function: Labelled<T>, name: &str, args: &[(&str, Value<'_>)]) -> T {
    let name = c_string(name);
    // SAFETY: the name and the arguments outlive the call.
    with_c_args(args.iter().copied(), |args| unsafe {
        function(name.as_ptr(), args.as_ptr(), args.len())
    })
}

impl fmt::Debug for RunTracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunTracer").finish_non_exhaustive()
    }
}

/// Ends its range when dropped. Made by [`RunTracer::range`].
#[must_use = "the range ends when this is dropped"]
#[derive(Debug)]
pub struct RunRange(RunTracer, *mut c_void);

impl Drop for RunRange {
    fn drop(&mut self) {
        // SAFETY: it is what the library's own `begin` returned, and is passed back once.
        unsafe { (self.0.0.end)(self.1) };
    }
}
