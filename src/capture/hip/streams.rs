//! The program's streams, and the synchronisations that we add to get their records in time.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashSet;

use super::late_records;
use super::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::sys::library::Library;

const SUCCESS: c_int = 0;
const NOT_READY: c_int = 600;
const NOT_CAPTURING: c_int = 0;
const RELAXED_CAPTURE_MODE: c_int = 2;

pub(super) struct Streams {
    exchange_capture_mode: unsafe extern "C" fn(mode: *mut c_int) -> c_int,
    is_capturing: unsafe extern "C" fn(stream: u64, status: *mut c_int) -> c_int,
    query: unsafe extern "C" fn(stream: u64) -> c_int,
    synchronize: unsafe extern "C" fn(stream: u64) -> c_int,
    /// Some may be stale, or from a call that failed. HIP checks each handle that it is given.
    created: Mutex<FxHashSet<u64>>,
}

impl Streams {
    pub(super) fn new(library: &Library) -> Option<Self> {
        // SAFETY: those are the functions' types in every version.
        unsafe {
            Some(Self {
                exchange_capture_mode: library.function(c"hipThreadExchangeStreamCaptureMode")?,
                is_capturing: library.function(c"hipStreamIsCapturing")?,
                query: library.function(c"hipStreamQuery")?,
                synchronize: library.function(c"hipStreamSynchronize")?,
                created: Mutex::default(),
            })
        }
    }

    /// `None` in a forked child, which may have inherited the lock.
    fn created(&self) -> Option<MutexGuard<'_, FxHashSet<u64>>> {
        let lock = || self.created.lock().unwrap_or_else(PoisonError::into_inner);
        late_records::is_watching().then(lock)
    }

    pub(super) fn was_created(&self, stream: u64) {
        if let (Some(mut created), true) = (self.created(), stream > PER_THREAD_STREAM) {
            created.insert(stream);
        }
    }

    /// HIP 7.2 crashes if a stream is freed while the event thread still reports its work. That
    /// happens only under a tracer, so it is ours to prevent. Destroying a stream waits for its
    /// work: we do that wait a moment earlier, so that the records can arrive in between.
    pub(super) fn will_be_destroyed(&self, state: &ThreadState, stream: u64) {
        // The special handles cannot be destroyed.
        if stream <= PER_THREAD_STREAM {
            return;
        }
        if let Some(mut created) = self.created() {
            created.remove(&stream);
        }
        let (mut mode, mut status) = (RELAXED_CAPTURE_MODE, NOT_CAPTURING);
        let was_ours = state.is_ours.replace(true);
        // SAFETY: HIP checks the handle, and the pointers are to live integers.
        unsafe {
            // In any other mode, a synchronisation would spoil the captures of other streams.
            if (self.exchange_capture_mode)(&mut mode) == SUCCESS {
                if (self.is_capturing)(stream, &mut status) == SUCCESS && status == NOT_CAPTURING {
                    (self.synchronize)(stream);
                }
                (self.exchange_capture_mode)(&mut mode);
            }
        }
        state.is_ours.set(was_ours);
    }

    /// Synchronises the streams that have no work left, and forgets them. True if that was all.
    pub(super) fn flush_idle(&self) -> bool {
        let Some(mut created) = self.created() else {
            return true;
        };
        // SAFETY: HIP checks the handle, and the lock keeps the stream from being destroyed.
        created.retain(|&stream| unsafe {
            let status = (self.query)(stream);
            if status == SUCCESS {
                (self.synchronize)(stream);
            }
            status == NOT_READY
        });
        created.is_empty()
    }
}

/// HIP destroys a thread's own stream as the thread ends. This is made later, so it goes first.
struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        // Some of HIP's thread-locals are gone already, so it must not be called here.
        late_records::wait();
    }
}

pub(super) fn watch_thread_end() {
    thread_local! {
        static THREAD_END: ThreadEnd = const { ThreadEnd };
    }
    let _ = THREAD_END.try_with(|_| ());
}
