//! What we know of HIP's state on this thread.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::capture::cache::Cache;
use crate::spool::record::StreamKey;
use crate::tracer::CorrelationId;

/// The handles that HIP gives a meaning, beside null.
const LEGACY_STREAM: u64 = 1;
pub(super) const PER_THREAD_STREAM: u64 = 2;

/// A stream's key is its address, with its generation above. A thread's own has this bit.
const KEY_OF_THREAD: u64 = 1 << 62;
const GENERATION_SHIFT: u32 = 48;
const GENERATIONS: u16 = 1 << 14;

/// By address, how many streams have been destroyed there. A new one often takes an old one's.
static DESTROYED: OnceLock<Cache> = OnceLock::new();

#[inline]
fn generation_of(handle: u64) -> u16 {
    DESTROYED
        .get()
        .and_then(|counts| counts.get(handle))
        .unwrap_or(0)
}

/// The next stream with this handle gets another key.
pub(super) fn retire_stream_key(handle: u64) {
    let next = (generation_of(handle) + 1) % GENERATIONS;
    DESTROYED.get_or_init(Cache::default).insert(handle, next);
}

/// An integer among the calling thread's own thread-locals of HIP.
#[derive(Clone, Copy)]
pub(super) struct Variable(pub(super) *mut c_int);

impl Variable {
    #[inline(always)]
    pub(super) fn get(self) -> c_int {
        // SAFETY: it lies inside the thread's block, which lives as long as the thread.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub(super) fn set(self, value: c_int) {
        // SAFETY: as above, and we write only those that hold an error.
        unsafe { self.0.write(value) }
    }
}

/// The kernel that a thread has launched since it last chose its device, as RCCL does before each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastLaunch {
    /// It has done neither, as on the thread that runs a stream's callbacks.
    Never,
    /// There is none, or it has no slice.
    Unknown,
    Captured,
    Kernel(CorrelationId),
}

pub(crate) struct ThreadState {
    /// HIP's current device, unless we have lost track of it.
    pub(super) device: Cell<Option<u16>>,
    /// The traced call in progress, if it may launch work.
    pub(super) launch: Cell<Option<CorrelationId>>,
    pub(super) last_launch: Cell<LastLaunch>,
    /// Whether RCCL has started this thread, once that is known.
    pub(super) is_of_rccl: Cell<Option<bool>>,
    /// HIP need not time the work of the call in progress.
    pub(super) in_untimed_launch: Cell<bool>,
    /// The calls that it makes now are rocfetto's, and get no slices.
    pub(super) is_ours: Cell<bool>,
    /// The serial of the newest late start that has seen this thread.
    pub(super) seen_by: Cell<u64>,
    /// Where HIP stores the results of this thread's calls, once that is known.
    pub(super) result: Cell<Option<Variable>>,
    /// What HIP had stored as the last result when the call in progress began.
    pub(super) earlier_error: Cell<c_int>,
    /// The call in progress keeps our threads from flushing streams.
    pub(super) blocks_flushes: Cell<bool>,
    /// The stream on which the call in progress queues a function of the program's, or 0.
    pub(super) host_function_stream: Cell<u64>,
    /// The call in progress takes a null stream for the thread's own.
    has_own_default: Cell<bool>,
    /// 0 until it is first asked for.
    serial: Cell<u32>,
}

thread_local! {
    pub(super) static STATE: ThreadState = const {
        ThreadState {
            device: Cell::new(Some(0)),
            launch: Cell::new(None),
            last_launch: Cell::new(LastLaunch::Never),
            is_of_rccl: Cell::new(None),
            in_untimed_launch: Cell::new(false),
            is_ours: Cell::new(false),
            seen_by: Cell::new(0),
            result: Cell::new(None),
            earlier_error: Cell::new(0),
            blocks_flushes: Cell::new(false),
            host_function_stream: Cell::new(0),
            has_own_default: Cell::new(false),
            serial: Cell::new(0),
        }
    };
}

/// The HIP call on this thread that an arrow to newly queued work should start from.
#[inline]
pub(crate) fn current_launch() -> Option<CorrelationId> {
    STATE.with(|state| state.launch.get())
}

/// A kernel is given out once.
pub(crate) fn take_last_launch() -> LastLaunch {
    STATE.with(|state| match state.last_launch.get() {
        LastLaunch::Never => LastLaunch::Never,
        _ => state.last_launch.replace(LastLaunch::Unknown),
    })
}

pub(crate) fn current_device() -> Option<u16> {
    STATE.with(|state| state.device.get())
}

/// Makes a call of one of HIP's `_spt` functions.
#[inline]
pub(crate) fn with_own_default_stream<T>(call: impl FnOnce() -> T) -> T {
    let before = STATE.with(|state| state.has_own_default.replace(true));
    let result = call();
    STATE.with(|state| state.has_own_default.set(before));
    result
}

/// The stream that the call in progress means by `handle`.
#[inline]
pub(super) fn resolve_default(handle: u64) -> u64 {
    if handle <= LEGACY_STREAM && STATE.with(|state| state.has_own_default.get()) {
        PER_THREAD_STREAM
    } else {
        handle
    }
}

impl ThreadState {
    /// Makes HIP calls of our own.
    pub(super) fn as_ours<T>(&self, calls: impl FnOnce() -> T) -> T {
        let was_ours = self.is_ours.replace(true);
        let result = calls();
        self.is_ours.set(was_ours);
        result
    }

    /// Clears all that is of the call in progress.
    #[cold]
    pub(super) fn forget_call(&self) {
        self.launch.set(None);
        self.in_untimed_launch.set(false);
        self.blocks_flushes.set(false);
        self.host_function_stream.set(0);
    }

    /// Unlike its id or its address, no later thread has it.
    pub(super) fn serial(&self) -> u32 {
        static THREADS: AtomicU32 = AtomicU32::new(1);
        if self.serial.get() == 0 {
            self.serial.set(THREADS.fetch_add(1, Relaxed));
        }
        self.serial.get()
    }

    /// The special handles mean another stream on each device, or on each thread.
    #[inline]
    pub(crate) fn stream_key(&self, handle: u64) -> Option<StreamKey> {
        match handle {
            0 | LEGACY_STREAM => self.device.get().map(StreamKey::default_of),
            PER_THREAD_STREAM => {
                let thread = KEY_OF_THREAD | u64::from(self.serial());
                self.device
                    .get()
                    .map(|device| StreamKey(thread | u64::from(device) << u32::BITS))
            }
            _ => Some(StreamKey(
                handle | u64::from(generation_of(handle)) << GENERATION_SHIFT,
            )),
        }
    }
}

/// The key of a `hipStream_t`, as this thread means it.
pub(crate) fn stream_key(handle: u64) -> Option<StreamKey> {
    STATE.with(|state| state.stream_key(handle))
}
