//! The program's streams, and the synchronisations that we add to get their records in time.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard};

use rustc_hash::FxHashSet;

use super::{MAX_WAIT, poll};
use crate::capture::cache::Cache;
use crate::capture::hip::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::capture::lock;
use crate::sys::ForkGuard;
use crate::sys::library::Library;

const SUCCESS: c_int = 0;
const NOT_READY: c_int = 600;
const NOT_CAPTURING: c_int = 0;
const RELAXED_CAPTURE_MODE: c_int = 2;

/// The values in [`Streams::recent`].
const IS_KNOWN: u16 = 1;
const WAS_DESTROYED: u16 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum KnownStream {
    Handle(u64),
    DefaultOf(u16),
}

impl KnownStream {
    /// A handle is an address, so it never equals a device's number.
    fn cache_key(self) -> u64 {
        match self {
            Self::Handle(handle) => handle,
            Self::DefaultOf(device) => device.into(),
        }
    }
}

pub(in crate::capture::hip) struct Streams {
    exchange_capture_mode: unsafe extern "C" fn(mode: *mut c_int) -> c_int,
    is_capturing: unsafe extern "C" fn(stream: u64, status: *mut c_int) -> c_int,
    query: unsafe extern "C" fn(stream: u64) -> c_int,
    synchronize: unsafe extern "C" fn(stream: u64) -> c_int,
    set_device: unsafe extern "C" fn(device: c_int) -> c_int,
    synchronize_device: unsafe extern "C" fn() -> c_int,
    process: ForkGuard,
    /// Some may be stale, or from a call that failed. HIP checks each handle that it is given.
    known: Mutex<FxHashSet<KnownStream>>,
    /// Spares a launch the lock on `known`, under which it is changed.
    recent: Cache,
    /// How many threads of ours are inside HIP with one of these streams.
    flushes: AtomicU32,
}

impl Streams {
    pub(in crate::capture::hip) fn new(library: &Library) -> Option<Self> {
        // SAFETY: those are the functions' types in every version.
        unsafe {
            Some(Self {
                exchange_capture_mode: library.function(c"hipThreadExchangeStreamCaptureMode")?,
                is_capturing: library.function(c"hipStreamIsCapturing")?,
                query: library.function(c"hipStreamQuery")?,
                synchronize: library.function(c"hipStreamSynchronize")?,
                set_device: library.function(c"hipSetDevice")?,
                synchronize_device: library.function(c"hipDeviceSynchronize")?,
                process: ForkGuard::for_this_process(),
                known: Mutex::default(),
                recent: Cache::default(),
                flushes: AtomicU32::new(0),
            })
        }
    }

    /// `None` in a forked child, which may have inherited the lock.
    fn known(&self) -> Option<MutexGuard<'_, FxHashSet<KnownStream>>> {
        self.process.is_this_process().then(|| lock(&self.known))
    }

    pub(super) fn all(&self) -> Vec<KnownStream> {
        self.known()
            .map_or_else(Vec::new, |known| known.iter().copied().collect())
    }

    #[cold]
    fn add(&self, stream: KnownStream) {
        if let Some(mut known) = self.known() {
            known.insert(stream);
            self.recent.insert(stream.cache_key(), IS_KNOWN);
        }
    }

    pub(in crate::capture::hip) fn was_created(&self, handle: u64) {
        if handle > PER_THREAD_STREAM {
            self.add(KnownStream::Handle(handle));
        }
    }

    /// Notes a stream that work is being launched on. `device` is the thread's current one.
    #[inline]
    pub(in crate::capture::hip) fn has_work(&self, handle: u64, device: Option<u16>) {
        let stream = match (handle, device) {
            _ if handle > PER_THREAD_STREAM => KnownStream::Handle(handle),
            // No other thread can reach a thread's own stream.
            (PER_THREAD_STREAM, _) | (_, None) => return,
            (_, Some(device)) => KnownStream::DefaultOf(device),
        };
        if self.recent.get(stream.cache_key()) != Some(IS_KNOWN) {
            self.add(stream);
        }
    }

    /// HIP 7.2 crashes if a stream is freed while the event thread still reports its work. That
    /// happens only under a tracer, so it is ours to prevent. Destroying a stream waits for its
    /// work: we do that wait a moment earlier, so that the records can arrive in between.
    pub(super) fn will_be_destroyed(&self, state: &ThreadState, handle: u64) {
        // The special handles cannot be destroyed.
        if handle <= PER_THREAD_STREAM {
            return;
        }
        if let Some(mut known) = self.known() {
            known.remove(&KnownStream::Handle(handle));
            self.recent.insert(handle, WAS_DESTROYED);
        }
        self.wait_for_flushes();
        let mut mode = RELAXED_CAPTURE_MODE;
        let mut status = NOT_CAPTURING;
        let was_ours = state.is_ours.replace(true);
        // SAFETY: HIP checks the handle, and the pointers are to live integers.
        unsafe {
            // In any other mode, a synchronisation would spoil the captures of other streams.
            if (self.exchange_capture_mode)(&mut mode) == SUCCESS {
                if (self.is_capturing)(handle, &mut status) == SUCCESS && status == NOT_CAPTURING {
                    (self.synchronize)(handle);
                }
                (self.exchange_capture_mode)(&mut mode);
            }
        }
        state.is_ours.set(was_ours);
    }

    /// Waits for the flushes that began before a stream was removed, or a capture was counted.
    pub(super) fn wait_for_flushes(&self) {
        // A flush checks both and counts itself under the lock, so after this it has done so.
        let is_own_process = self.known().is_some();
        if is_own_process {
            poll(MAX_WAIT, || self.flushes.load(Acquire) == 0);
        }
    }

    /// Synchronises the stream if it is idle, so it waits for no work. True if it is still busy.
    /// It changes the thread's device, so only a thread of ours may call it.
    pub(super) fn flush_or_say_busy(&self, stream: KnownStream, captures: &AtomicU32) -> bool {
        let Some(known) = self.known() else {
            return false;
        };
        // A synchronisation would make a capture fail.
        if !known.contains(&stream) || captures.load(Relaxed) > 0 {
            return false;
        }
        self.flushes.fetch_add(1, Relaxed);
        drop(known);
        let handle = match stream {
            KnownStream::Handle(handle) => Some(handle),
            KnownStream::DefaultOf(device) => self.choose_device(device).then_some(0),
        };
        // SAFETY: HIP checks the handle, and whoever would destroy the stream waits for us.
        let status = handle.map(|handle| unsafe {
            let status = (self.query)(handle);
            if status == SUCCESS {
                (self.synchronize)(handle);
            }
            status
        });
        self.flushes.fetch_sub(1, Release);
        status == Some(NOT_READY)
    }

    /// Waits for all work of a device, without a bound.
    pub(super) fn flush_device(&self, device: u16) {
        if self.choose_device(device) {
            // SAFETY: any thread may call it while HIP is up.
            unsafe { (self.synchronize_device)() };
        }
    }

    fn choose_device(&self, device: u16) -> bool {
        // SAFETY: any thread may call it while HIP is up.
        unsafe { (self.set_device)(device.into()) == SUCCESS }
    }
}
