//! HIP 7.2 crashes if a stream is destroyed while the event thread still reports its work. That
//! happens only under a tracer, so it is ours to prevent.
//!
//! Destroying a stream waits for its work. We do that wait a moment earlier, and then let the
//! records arrive.

use std::ffi::c_int;

use super::late_records;
use super::thread_state::ThreadState;
use crate::rocm::library::Library;

const NOT_CAPTURING: c_int = 0;
const RELAXED_CAPTURE_MODE: c_int = 2;

#[derive(Clone, Copy)]
pub(super) struct StreamCalls {
    exchange_capture_mode: unsafe extern "C" fn(mode: *mut c_int) -> c_int,
    is_capturing: unsafe extern "C" fn(stream: u64, status: *mut c_int) -> c_int,
    synchronize: unsafe extern "C" fn(stream: u64) -> c_int,
}

/// HIP destroys a thread's own stream as the thread ends. This is made later, so it goes first.
struct ThreadEnd;

thread_local! {
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

impl StreamCalls {
    pub(super) fn find(library: &Library) -> Option<Self> {
        // SAFETY: those are the functions' types in every version.
        unsafe {
            Some(Self {
                exchange_capture_mode: library.function(c"hipThreadExchangeStreamCaptureMode")?,
                is_capturing: library.function(c"hipStreamIsCapturing")?,
                synchronize: library.function(c"hipStreamSynchronize")?,
            })
        }
    }

    /// Call it just before the stream is destroyed.
    pub(super) fn drain(&self, state: &ThreadState, stream: u64) {
        let (mut mode, mut status) = (RELAXED_CAPTURE_MODE, NOT_CAPTURING);
        let was_ours = state.is_ours.replace(true);
        // SAFETY: HIP checks the handle, and the pointers are to live integers.
        unsafe {
            // In any other mode, a synchronisation would spoil the captures of other streams.
            if (self.exchange_capture_mode)(&mut mode) == 0 {
                if (self.is_capturing)(stream, &mut status) == 0 && status == NOT_CAPTURING {
                    (self.synchronize)(stream);
                }
                (self.exchange_capture_mode)(&mut mode);
            }
        }
        state.is_ours.set(was_ours);
        late_records::wait();
    }
}

pub(super) fn watch_thread_end() {
    let _ = THREAD_END.try_with(|_| ());
}

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        // Some of HIP's thread-locals are gone already, so it must not be called here.
        late_records::wait();
    }
}
