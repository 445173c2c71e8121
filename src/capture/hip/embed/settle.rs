//! Gets the records of ended work out of HIP, with only the runtimes' exported functions.
//!
//! HIP reports work from ROCr's event thread, after the synchronising call has returned. After
//! `hipEventSynchronize` or a blocking copy it may not report until the stream is synchronised.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use hsa_sys::{
    HSA_SIGNAL_CONDITION_EQ, HSA_STATUS_SUCCESS, hsa_amd_signal_async_handler_fn,
    hsa_signal_create_fn, hsa_signal_destroy_fn, hsa_signal_t, hsa_signal_value_t,
};

use crate::capture::hip::LIBRARY;
use crate::capture::hip::thread_state::{PER_THREAD_STREAM, STATE};
use crate::capture::runtime::running_hsa;
use crate::sys;
use crate::sys::library::Library;

/// The event thread also runs the program's own callbacks, which may take any time.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// The event thread takes handlers in no fixed order, and one of HIP's may add another.
const ROUNDS: usize = 3;
/// Further streams report when the program synchronises them.
const MAX_STREAMS: usize = 64;
/// The handles below this are not addresses: the default stream's two, and the per-thread one.
const FIRST_ADDRESS: u64 = 3;
/// Marks a device's number, which stands for its default stream.
const DEFAULT_OF: u64 = 1 << 63;

pub(super) struct Streams {
    /// Those that have had work. Zero is a free place.
    places: [AtomicU64; MAX_STREAMS],
    /// Held while a flush uses them. That takes a bounded time.
    flushing: Mutex<()>,
}

impl Streams {
    pub(super) fn new() -> Self {
        Self {
            places: [const { AtomicU64::new(0) }; MAX_STREAMS],
            flushing: Mutex::new(()),
        }
    }

    #[inline]
    pub(super) fn note(&self, handle: u64, device: Option<u16>) {
        let key = match (handle, device) {
            (FIRST_ADDRESS.., _) => handle,
            (PER_THREAD_STREAM, _) | (_, None) => return,
            (_, Some(device)) => DEFAULT_OF | u64::from(device),
        };
        if !self.places.iter().any(|place| place.load(Relaxed) == key) {
            let take =
                |place: &&AtomicU64| place.compare_exchange(0, key, Relaxed, Relaxed).is_ok();
            self.places.iter().find(take);
        }
    }

    pub(super) fn forget(&self, handle: u64) {
        for place in &self.places {
            let _ = place.compare_exchange(handle, 0, Relaxed, Relaxed);
        }
    }

    /// A stream must not be destroyed, or begin a capture, under a flush that has not heard of it.
    pub(super) fn wait_for_flush(&self) {
        drop(self.flushing.lock());
    }

    /// Synchronises those that are idle, so it waits for no work. It does so on a thread of its
    /// own, which leaves the caller's device and last error as they are.
    pub(super) fn flush(&self, captures: &AtomicU32) -> Option<()> {
        type SetDevice = unsafe extern "C" fn(c_int) -> c_int;
        type OnStream = unsafe extern "C" fn(u64) -> c_int;
        let _flushing = self.flushing.lock();
        // A synchronisation would make a capture fail.
        (captures.load(Relaxed) == 0).then_some(())?;
        let keys = self.places.iter().map(|place| place.load(Relaxed));
        let keys: Vec<_> = keys.filter(|&key| key != 0).collect();
        let hip = Library::find(LIBRARY).filter(|_| !keys.is_empty())?;
        // SAFETY: those are the functions' types in every version.
        let (set_device, query, synchronize) = unsafe {
            (
                hip.function::<SetDevice>(c"hipSetDevice")?,
                hip.function::<OnStream>(c"hipStreamQuery")?,
                hip.function::<OnStream>(c"hipStreamSynchronize")?,
            )
        };
        let (done, wait) = mpsc::channel::<()>();
        let flush = move || {
            STATE.with(|state| state.is_ours.set(true));
            for key in keys {
                let is_default = key & DEFAULT_OF != 0;
                let stream = if is_default { 0 } else { key };
                // SAFETY: any thread may call these, and HIP refuses a stream that is gone.
                let _ = unsafe {
                    (!is_default || set_device((key as u16).into()) == 0)
                        && query(stream) == 0
                        && synchronize(stream) == 0
                };
            }
            drop(done);
        };
        let thread = sys::spawn_quiet_thread("rocfetto-flush", flush).ok()?;
        let has_ended = wait.recv_timeout(MAX_WAIT) == Err(mpsc::RecvTimeoutError::Disconnected);
        // HIP's own clean-up of the thread must not race with the program's exit.
        has_ended.then(|| drop(thread.join()))
    }
}

/// Returns once the event thread has run the handlers that are due now, or after a bounded time.
pub(super) fn wait_for_event_thread() -> Option<()> {
    unsafe extern "C" fn answer(_: hsa_signal_value_t, sender: *mut c_void) -> bool {
        // SAFETY: it is the box made below, and this runs once.
        let _ = unsafe { Box::from_raw(sender.cast::<Sender<()>>()) }.send(());
        false
    }
    let hsa = running_hsa()?;
    // SAFETY: those are the functions' types.
    let (create, add_handler, destroy) = unsafe {
        (
            hsa.function::<hsa_signal_create_fn>(c"hsa_signal_create")?,
            hsa.function::<hsa_amd_signal_async_handler_fn>(c"hsa_amd_signal_async_handler")?,
            hsa.function::<hsa_signal_destroy_fn>(c"hsa_signal_destroy")?,
        )
    };
    let mut signal = hsa_signal_t { handle: 0 };
    // SAFETY: a signal for any agent needs no list of them.
    (unsafe { create(0, 0, std::ptr::null(), &mut signal) } == HSA_STATUS_SUCCESS).then_some(())?;
    let start = Instant::now();
    let outcome = (0..ROUNDS).try_for_each(|_| {
        let (sender, answered) = mpsc::channel::<()>();
        let sender = Box::into_raw(Box::new(sender)).cast();
        // SAFETY: the signal lives, and the handler takes its argument for what it is.
        let status =
            unsafe { add_handler(signal, HSA_SIGNAL_CONDITION_EQ, 0, Some(answer), sender) };
        if status != HSA_STATUS_SUCCESS {
            // SAFETY: the runtime will not call it.
            unsafe { answer(0, sender) };
        }
        (answered.recv_timeout(MAX_WAIT.saturating_sub(start.elapsed()))).ok()
    });
    // SAFETY: the runtime keeps a signal for as long as it has a handler.
    unsafe { destroy(signal) };
    outcome
}
