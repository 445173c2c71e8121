//! The program's streams, and the synchronisations that we add to get their records in time.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard};

use rustc_hash::FxHashSet;

use super::{MAX_WAIT, poll};
use crate::capture::cache::Cache;
use crate::capture::hip::results::{NOT_READY, SUCCESS};
use crate::capture::hip::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::capture::lock;
use crate::sys::ForkGuard;
use crate::sys::library::Library;

const NOT_CAPTURING: c_int = 0;
const RELAXED_CAPTURE_MODE: c_int = 2;

/// The values in [`Streams::recent`].
const IS_KNOWN: u16 = 1;
const WAS_DESTROYED: u16 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum KnownStream {
    Handle(u64),
    /// Only once work was launched on it, as a query would make HIP create it.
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
    device_of: unsafe extern "C" fn(stream: u64) -> c_int,
    get_device: unsafe extern "C" fn(device: *mut c_int) -> c_int,
    set_device: unsafe extern "C" fn(device: c_int) -> c_int,
    synchronize_device: unsafe extern "C" fn() -> c_int,
    process: ForkGuard,
    /// Some may be stale, or from a call that failed, and HIP 7 crashes on those. So each is checked
    /// before it is used.
    known: Mutex<FxHashSet<KnownStream>>,
    /// Spares a launch the lock on `known`, under which it is changed.
    recent: Cache,
    /// How many threads of ours are inside HIP with one of these streams.
    flushes: AtomicU32,
    /// How many calls are in progress that a flush must not run beside.
    blocking_calls: AtomicU32,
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
                device_of: library.function(c"hipGetStreamDeviceId")?,
                get_device: library.function(c"hipGetDevice")?,
                set_device: library.function(c"hipSetDevice")?,
                synchronize_device: library.function(c"hipDeviceSynchronize")?,
                process: ForkGuard::for_this_process(),
                known: Mutex::default(),
                recent: Cache::default(),
                flushes: AtomicU32::new(0),
                blocking_calls: AtomicU32::new(0),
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
    /// True if the stream may be new to us.
    #[inline]
    pub(in crate::capture::hip) fn has_work(&self, handle: u64, device: Option<u16>) -> bool {
        let stream = match (handle, device) {
            _ if handle > PER_THREAD_STREAM => KnownStream::Handle(handle),
            // No other thread can reach a thread's own stream.
            (PER_THREAD_STREAM, _) | (_, None) => return false,
            (_, Some(device)) => KnownStream::DefaultOf(device),
        };
        let is_new = self.recent.get(stream.cache_key()) != Some(IS_KNOWN);
        if is_new {
            self.add(stream);
        }
        is_new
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
        state.as_ours(|| self.unless_captured(handle, self.synchronize));
    }

    /// The streams that a reset of the calling thread's device frees.
    pub(super) fn of_current_device(&self, state: &ThreadState) -> Vec<u64> {
        let mut device = -1;
        // SAFETY: the pointer is to a live integer.
        state.as_ours(|| unsafe { (self.get_device)(&mut device) });
        let handles = self.all().into_iter().filter_map(|stream| match stream {
            KnownStream::Handle(handle) => Some(handle),
            KnownStream::DefaultOf(_) => None,
        });
        // SAFETY: it takes any handle.
        handles
            .filter(|&handle| unsafe { (self.device_of)(handle) } == device)
            .collect()
    }

    fn is_alive(&self, handle: u64) -> bool {
        // SAFETY: it takes any handle, and unlike other functions stores no error for a bad one.
        handle <= PER_THREAD_STREAM || unsafe { (self.device_of)(handle) } >= 0
    }

    /// `None` unless the stream exists.
    pub(in crate::capture::hip) fn is_captured(&self, handle: u64) -> Option<bool> {
        let mut status = NOT_CAPTURING;
        // SAFETY: the stream is alive, and the pointer is to a live integer.
        let is_known =
            self.is_alive(handle) && unsafe { (self.is_capturing)(handle, &mut status) } == SUCCESS;
        is_known.then_some(status != NOT_CAPTURING)
    }

    /// Whether the stream exists, and is not being captured.
    pub(in crate::capture::hip) fn runs_its_work(&self, handle: u64) -> bool {
        self.is_captured(handle) == Some(false)
    }

    /// Makes a call on the stream, in a way that spoils no capture.
    fn unless_captured(
        &self,
        handle: u64,
        call: unsafe extern "C" fn(u64) -> c_int,
    ) -> Option<c_int> {
        // In any other mode, a query or a synchronisation would spoil the captures of other streams.
        let mut mode = RELAXED_CAPTURE_MODE;
        // SAFETY: the pointer is to a live integer.
        if unsafe { (self.exchange_capture_mode)(&mut mode) } != SUCCESS {
            return None;
        }
        // SAFETY: the stream is alive, and whoever would destroy it waits for us.
        let status = self.runs_its_work(handle).then(|| unsafe { call(handle) });
        // SAFETY: as above.
        unsafe { (self.exchange_capture_mode)(&mut mode) };
        status
    }

    /// Keeps our threads out of HIP until [`Streams::allow_flushes`].
    pub(super) fn block_flushes(&self) {
        self.blocking_calls.fetch_add(1, Relaxed);
        self.wait_for_flushes();
    }

    pub(super) fn allow_flushes(&self) {
        // The call may have begun under an earlier tracer.
        let _ = (self.blocking_calls).fetch_update(Release, Relaxed, |count| count.checked_sub(1));
    }

    /// Waits for the flushes that began before a stream was removed, or flushes were blocked.
    pub(super) fn wait_for_flushes(&self) {
        // A flush checks both and counts itself under the lock, so after this it has done so.
        let is_own_process = self.known().is_some();
        if is_own_process {
            poll(MAX_WAIT, || self.flushes.load(Acquire) == 0);
        }
    }

    /// Synchronises the stream if it is idle, so it waits for no work. True if it is still busy.
    /// For a default stream it changes the thread's device, which only a thread of ours may do.
    pub(super) fn flush_or_say_busy(&self, stream: KnownStream) -> bool {
        let Some(known) = self.known() else {
            return false;
        };
        if matches!(stream, KnownStream::Handle(handle) if handle > PER_THREAD_STREAM)
            && !known.contains(&stream)
        {
            return false;
        }
        if self.are_flushes_blocked() {
            return true;
        }
        self.flushes.fetch_add(1, Relaxed);
        drop(known);
        let handle = match stream {
            KnownStream::Handle(handle) => Some(handle),
            KnownStream::DefaultOf(device) => self.choose_device(device).then_some(0),
        };
        let status = handle.and_then(|handle| match self.unless_captured(handle, self.query)? {
            SUCCESS => self.unless_captured(handle, self.synchronize),
            other => Some(other),
        });
        self.flushes.fetch_sub(1, Release);
        status == Some(NOT_READY)
    }

    /// Whether a call is in progress that may begin a capture, or free streams.
    fn are_flushes_blocked(&self) -> bool {
        self.blocking_calls.load(Acquire) > 0
    }

    /// Reaches HIP's own streams too. False if one of the program's `streams` is busy.
    pub(super) fn flush_devices_if_idle(&self, streams: &[KnownStream], devices: u16) -> bool {
        let is_idle = !streams.iter().any(|&stream| self.flush_or_say_busy(stream));
        if is_idle {
            (0..devices).for_each(|device| self.flush_device(device));
        }
        is_idle
    }

    /// Waits for all work of a device, without a bound. No capture may be going on.
    pub(super) fn flush_device(&self, device: u16) {
        let Some(known) = self.known().filter(|_| !self.are_flushes_blocked()) else {
            return;
        };
        self.flushes.fetch_add(1, Relaxed);
        drop(known);
        if self.choose_device(device) {
            // SAFETY: any thread may call it while HIP is up.
            unsafe { (self.synchronize_device)() };
        }
        self.flushes.fetch_sub(1, Release);
    }

    fn choose_device(&self, device: u16) -> bool {
        // SAFETY: any thread may call it while HIP is up.
        unsafe { (self.set_device)(device.into()) == SUCCESS }
    }
}
