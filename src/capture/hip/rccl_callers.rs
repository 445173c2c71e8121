//! Tells RCCL's own threads and streams from the program's, so that the timeline folds them away.

use std::ffi::{c_int, c_void};

use super::thread_state::ThreadState;
use crate::capture::Session;
use crate::capture::runtime::is_tool_library;
use crate::spool::record::Subject;
use crate::sys::library::{file_name, loaded_paths, path_of_library_at};

const RCCL: &str = "librccl";
/// What lies between our hook and RCCL, and between RCCL and the start of a thread.
const PASSED_THROUGH: [&str; 4] = ["libamdhip64", "libstdc++", "libpthread", "libc."];

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// The frames of the call in progress, up to the first one of the program's.
#[derive(Default)]
struct Callers {
    has_rccl: bool,
    has_program: bool,
}

impl Callers {
    /// It unwinds no frame of the program's, so the program's unwind tables cannot make it fault.
    fn here() -> Self {
        unsafe extern "C" fn visit(frame: *mut c_void, callers: *mut c_void) -> c_int {
            const GO_ON: c_int = 0;
            const STOP: c_int = 5;
            // SAFETY: the unwinder passes a live frame, and our own data.
            let (address, callers) =
                unsafe { (_Unwind_GetIP(frame), &mut *callers.cast::<Callers>()) };
            // The outermost frame has no address.
            if address != 0 {
                callers.add(address);
            }
            if callers.has_program { STOP } else { GO_ON }
        }
        let mut callers = Self::default();
        if !loaded_paths(RCCL).is_empty() {
            // SAFETY: the callback takes its data for what it is.
            unsafe { _Unwind_Backtrace(visit, (&raw mut callers).cast()) };
        }
        callers
    }

    fn add(&mut self, address: usize) {
        let path = path_of_library_at(address).unwrap_or_default();
        let is = |library: &str| file_name(path.as_bytes()).starts_with(library.as_bytes());
        self.has_rccl |= is(RCCL);
        self.has_program =
            !(is(RCCL) || PASSED_THROUGH.into_iter().any(is) || is_tool_library(path.as_bytes()));
    }
}

/// Returns whether RCCL has started the calling thread.
#[inline]
pub(super) fn fold_thread(session: &Session, state: &ThreadState) -> bool {
    state.is_of_rccl.get().unwrap_or_else(|| {
        let callers = Callers::here();
        let is_of_rccl = callers.has_rccl && !callers.has_program;
        state.is_of_rccl.set(Some(is_of_rccl));
        if is_of_rccl {
            session.recorder.give_name(Subject::RcclThread, "");
        }
        is_of_rccl
    })
}

/// The call in progress has created this stream.
pub(super) fn fold_stream(session: &Session, state: &ThreadState, handle: u64) {
    if let Some(stream) = state
        .stream_key(handle)
        .filter(|_| Callers::here().has_rccl)
    {
        session.recorder.give_name(Subject::RcclStream(stream), "");
    }
}
