//! Flushes HIP's streams as the process ends. HIP does that itself only for a program that has a
//! fat binary, and only at a normal exit.
//!
//! The exiting thread must not enter HIP: it may be in a signal handler, or past the destructors
//! of HIP's thread-locals. So a sleeping thread of ours does, and is waited for a bounded time.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::thread::{self, Thread};
use std::time::Duration;

use super::streams::KnownStream;
use super::{Streams, handlers, poll};
use crate::capture::hip::Hip;
use crate::capture::hip::thread_state::STATE;
use crate::sys;

/// This is how long work that still runs can hold up an exit.
const MAX_WAIT: Duration = Duration::from_secs(1);

const ASLEEP: u8 = 0;
const NORMAL_EXIT: u8 = 1;
const ABRUPT_EXIT: u8 = 2;
const DONE: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(ASLEEP);
static FLUSHER: OnceLock<Option<Thread>> = OnceLock::new();

/// Starts the thread, the first time that the runtime starts.
pub(in crate::capture::hip) fn prepare(hip: Option<&'static Hip>) {
    FLUSHER.get_or_init(|| {
        let hip = hip?;
        let streams = hip.streams.as_ref()?;
        // SAFETY: the handler's code is never unloaded.
        unsafe { libc::atexit(before_normal_exit) };
        let flusher = sys::spawn_quiet_thread::<()>("rocfetto-exit", || serve(hip, streams));
        Some(flusher.ok()?.thread().clone())
    });
}

/// It is safe in a signal handler.
pub(in crate::capture::hip) fn before_abrupt_exit() {
    flush(ABRUPT_EXIT, MAX_WAIT);
}

/// It is registered after HIP's destructors, so it runs before them.
extern "C" fn before_normal_exit() {
    // The thread gives up first, as it must be out of HIP by then.
    flush(NORMAL_EXIT, 2 * MAX_WAIT);
    PHASE.store(DONE, Release);
}

fn flush(reason: u8, limit: Duration) {
    if let Some(Some(flusher)) = FLUSHER.get()
        && handlers::is_watching()
    {
        let _ = PHASE.compare_exchange(ASLEEP, reason, AcqRel, Acquire);
        flusher.unpark();
        poll(limit, || PHASE.load(Acquire) == DONE);
    }
    handlers::wait();
}

fn serve(hip: &Hip, streams: &Streams) {
    STATE.with(|state| state.is_ours.set(true));
    while PHASE.load(Acquire) == ASLEEP {
        thread::park();
    }
    let mut pending = streams.all();
    match PHASE.load(Acquire) {
        NORMAL_EXIT => {
            // HIP's own teardown takes care of the default streams.
            pending.retain(|stream| matches!(stream, KnownStream::Handle(_)));
            poll(MAX_WAIT, || {
                hip.flush_idle(&mut pending);
                pending.is_empty()
            });
            hip.flush_own_streams_of_hip(&pending);
        }
        ABRUPT_EXIT => {
            // These go first, so that a stream that hangs hides no other's work.
            hip.flush_idle(&mut pending);
            // That would make a capture fail, and its thread might then end the process.
            if !hip.captures.any() {
                (0..hip.session.gpus.hip_count()).for_each(|device| streams.flush_device(device));
            }
        }
        _ => {}
    }
    PHASE.store(DONE, Release);
    // HIP's thread-locals must not be destroyed beside its teardown.
    loop {
        thread::park();
    }
}
