//! Gets the last records out of HIP before an `_exit`.
//!
//! After `hipEventSynchronize`, and in HIP 7 after a blocking copy, HIP keeps the records until
//! the stream is next synchronised. `_exit` may be called from a signal handler, which must not
//! enter HIP, so a sleeping thread of ours does that, and `_exit` waits for it for a bounded time.

use std::ffi::c_int;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::thread_state::STATE;
use super::{LIBRARY, current, late_records};
use crate::options::DeviceSource;
use crate::os;
use crate::rocm::Session;
use crate::rocm::library::Library;

/// This is how long work that still runs can hold up an `_exit`.
const MAX_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(100);

const ASLEEP: u8 = 0;
const ASKED: u8 = 1;
const DONE: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(ASLEEP);
static FLUSHER: OnceCell<Option<Thread>> = OnceCell::new();

/// Starts the thread, if HIP's records are what the trace has of the device.
pub(crate) fn prepare(session: &'static Session) {
    if session.device_source() == Some(DeviceSource::Hip) {
        FLUSHER.get_or_init(|| spawn(session));
    }
}

/// Returns once HIP has reported all work that the program waited for, or after a bounded time.
/// It is safe in a signal handler.
pub(crate) fn run() {
    // A synchronisation would make a capture fail, and its thread might then end the process.
    let is_safe = current().is_some_and(|(_, hip)| hip.captures.load(Relaxed) == 0);
    if is_safe && let Some(Some(flusher)) = FLUSHER.get() {
        let _ = PHASE.compare_exchange(ASLEEP, ASKED, AcqRel, Acquire);
        flusher.unpark();
        let start = Instant::now();
        while PHASE.load(Acquire) == ASKED && start.elapsed() < MAX_WAIT {
            thread::sleep(POLL);
        }
    }
    late_records::wait();
}

fn spawn(session: &'static Session) -> Option<Thread> {
    type SetDevice = unsafe extern "C" fn(c_int) -> c_int;
    type Synchronize = unsafe extern "C" fn() -> c_int;
    let library = Library::find(LIBRARY)?;
    // SAFETY: those are the functions' types in every version.
    let (set_device, synchronize) = unsafe {
        (
            library.function::<SetDevice>(c"hipSetDevice")?,
            library.function::<Synchronize>(c"hipDeviceSynchronize")?,
        )
    };
    // SAFETY: the handler's code is never unloaded.
    unsafe { libc::atexit(retire) };
    let flush = move || {
        STATE.with(|state| state.is_ours.set(true));
        while PHASE.load(Acquire) != ASKED {
            thread::park();
        }
        for ordinal in 0..session.gpus.hip_count() {
            // SAFETY: any thread may call these while HIP is up.
            let _ = unsafe { set_device(ordinal.into()) == 0 && synchronize() == 0 };
        }
        PHASE.store(DONE, Release);
    };
    let flusher = os::spawn_quiet_thread("rocfetto-exit", flush).ok()?;
    Some(flusher.thread().clone())
}

/// It is registered after HIP's destructors, so it runs before them.
extern "C" fn retire() {
    PHASE.store(DONE, Release);
}
