//! Gets the last records out of HIP as the process ends.
//!
//! HIP keeps a stream's records until the stream is synchronised, which `hipEventSynchronize` and
//! HIP 7's blocking copies do not do. Nor does an exit, unless the program has a fat binary.
//!
//! The exiting thread must not enter HIP: it may be in a signal handler, or past the destructors
//! of HIP's thread-locals. So a sleeping thread of ours does, and is waited for a bounded time.

use std::ffi::c_int;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::thread_state::STATE;
use super::{LIBRARY, current, late_records};
use crate::capture::Session;
use crate::capture::options::DeviceSource;
use crate::sys;
use crate::sys::library::Library;

/// This is how long work that still runs can hold up an exit.
const MAX_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(200);

const ASLEEP: u8 = 0;
const NORMAL_EXIT: u8 = 1;
const ABRUPT_EXIT: u8 = 2;
const DONE: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(ASLEEP);
static FLUSHER: OnceCell<Option<Thread>> = OnceCell::new();

/// Starts the thread, if HIP's records are what the trace has of the device.
pub(crate) fn prepare(session: &'static Session) {
    if session.device_source() == Some(DeviceSource::Hip) {
        FLUSHER.get_or_init(|| spawn(session));
    }
}

/// It is safe in a signal handler.
pub(crate) fn before_abrupt_exit() {
    flush(ABRUPT_EXIT, MAX_WAIT);
}

/// It is registered after HIP's destructors, so it runs before them.
extern "C" fn before_normal_exit() {
    // The thread gives up first, as it must be out of HIP by then.
    flush(NORMAL_EXIT, 2 * MAX_WAIT);
    PHASE.store(DONE, Release);
}

fn flush(reason: u8, limit: Duration) {
    // A synchronisation would make a capture fail, and its thread might then end the process.
    let is_safe = late_records::is_watching()
        && current().is_some_and(|(_, hip)| hip.captures.load(Relaxed) == 0);
    if is_safe && let Some(Some(flusher)) = FLUSHER.get() {
        let _ = PHASE.compare_exchange(ASLEEP, reason, AcqRel, Acquire);
        flusher.unpark();
        poll(limit, || PHASE.load(Acquire) == DONE);
    }
    late_records::wait();
}

fn poll(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        thread::sleep(POLL);
    }
}

fn spawn(session: &'static Session) -> Option<Thread> {
    type SetDevice = unsafe extern "C" fn(c_int) -> c_int;
    type Synchronize = unsafe extern "C" fn() -> c_int;
    let library = Library::find(LIBRARY)?;
    let streams = session.hip.get()?.as_ref()?.streams.as_ref()?;
    // SAFETY: those are the functions' types in every version.
    let (set_device, synchronize) = unsafe {
        (
            library.function::<SetDevice>(c"hipSetDevice")?,
            library.function::<Synchronize>(c"hipDeviceSynchronize")?,
        )
    };
    // SAFETY: the handler's code is never unloaded.
    unsafe { libc::atexit(before_normal_exit) };
    let serve = move || {
        STATE.with(|state| state.is_ours.set(true));
        while PHASE.load(Acquire) == ASLEEP {
            thread::park();
        }
        match PHASE.load(Acquire) {
            // HIP's own teardown takes care of the default streams.
            NORMAL_EXIT => poll(MAX_WAIT, || streams.flush_idle()),
            ABRUPT_EXIT => {
                // These go first, so that a stream that hangs hides no other's work.
                streams.flush_idle();
                for ordinal in 0..session.gpus.hip_count() {
                    // SAFETY: any thread may call these while HIP is up.
                    let _ = unsafe { set_device(ordinal.into()) == 0 && synchronize() == 0 };
                }
            }
            _ => {}
        }
        PHASE.store(DONE, Release);
        // HIP's thread-locals must not be destroyed beside its teardown.
        loop {
            thread::park();
        }
    };
    let flusher = sys::spawn_quiet_thread::<()>("rocfetto-exit", serve).ok()?;
    Some(flusher.thread().clone())
}
