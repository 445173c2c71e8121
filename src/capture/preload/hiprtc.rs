//! hiprtc's compiling and linking, which can take seconds and which HIP tells no tracer of.

use std::ffi::{CStr, c_char, c_int};

use super::definition::Definition;
use super::start;
use crate::capture::{catch_panic, hip};
use crate::event::{argument, category};
use crate::spool::record::Arg;
use crate::tracer::{Category, OpenSlice};

const LIBRARIES: &[&str] = &["libhiprtc.", hip::LIBRARY];
/// `HIPRTC_ERROR_INTERNAL_ERROR`, for a program that has found our function without loading hiprtc.
const INTERNAL_ERROR: c_int = 11;

/// Both take three words.
type Function = unsafe extern "C" fn(usize, usize, usize) -> c_int;

/// A compilation may come before the runtime's start, and then starts the trace.
fn begin(name: &str) -> Option<(Category, OpenSlice)> {
    let session = start::running()?.session;
    let calls = session.recorder.category(category::HIP_API);
    if !calls.is_enabled() || !session.options.content.traces_function(name, true) {
        return None;
    }
    let (id, stack) = (session.recorder.correlation_id(), session.stack_arg());
    let slice = calls
        .slice(name)
        .args(stack.as_slice())
        .correlation(id)
        .begin();
    Some((calls, slice))
}

fn error_name(result: c_int) -> Option<&'static str> {
    type Describe = extern "C" fn(c_int) -> *const c_char;
    const NAME: &str = "hiprtcGetErrorString\0";
    // SAFETY: that is the function's type.
    static DESCRIBE: Definition<Describe> = unsafe { Definition::new(NAME, LIBRARIES) };
    // SAFETY: it returns null or a string constant.
    unsafe { CStr::from_ptr(DESCRIBE.get()?(result).as_ref()?) }
        .to_str()
        .ok()
}

/// # Safety
/// The words must be the arguments of that function.
unsafe fn call(name: &str, definition: &Definition<Function>, [a, b, c]: [usize; 3]) -> c_int {
    let Some(next) = catch_panic(None, || definition.get()) else {
        return INTERNAL_ERROR;
    };
    let open = catch_panic(None, || begin(name));
    // SAFETY: the caller vouches for the arguments.
    let result = unsafe { next(a, b, c) };
    catch_panic(None, || {
        let (calls, slice) = open?;
        let error = (result != 0).then(|| error_name(result).unwrap_or("HIPRTC_ERROR"));
        calls.end(
            slice,
            error.map(|name| Arg::new(argument::ERROR, name)).as_slice(),
        );
        Some(())
    });
    result
}

macro_rules! stand_in {
    ($($name:ident)*) => {$(
        #[cfg_attr(tool_library, unsafe(no_mangle))]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize) -> c_int {
            const NAME: &str = concat!(stringify!($name), "\0");
            // SAFETY: see `Function`.
            static NEXT: Definition<Function> = unsafe { Definition::new(NAME, LIBRARIES) };
            // SAFETY: the arguments are the caller's.
            unsafe { call(stringify!($name), &NEXT, [a, b, c]) }
        }
    )*};
}

stand_in! { hiprtcCompileProgram hiprtcLinkComplete }
