//! The captures into graphs that are going on.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use super::results::Failure;
use super::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::capture::lock;
use crate::sys::ForkGuard;

const INVALID_VALUE: c_int = 1;
const UNJOINED: c_int = 904;
const WRONG_THREAD: c_int = 908;

/// The stream on which a capture began.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum CaptureOrigin {
    Handle(u64),
    /// The default stream cannot be captured, so a special handle means the thread's own.
    OfThread(u32),
    /// A capture ended before its other streams had joined it, and HIP 6 goes on capturing those.
    Unjoined,
    /// A late start has found the stream being captured. It may only have joined another's capture,
    /// and then its end is never seen.
    Found(u64),
}

impl CaptureOrigin {
    pub(super) fn new(state: &ThreadState, handle: u64) -> Self {
        if handle > PER_THREAD_STREAM {
            Self::Handle(handle)
        } else {
            Self::OfThread(state.serial())
        }
    }

    fn is_stream_of(self, other: Self) -> bool {
        match self {
            Self::Found(handle) => other == Self::Handle(handle),
            _ => other == self,
        }
    }

    fn is_surely_open(&self) -> bool {
        matches!(self, Self::Handle(_) | Self::OfThread(_))
    }
}

pub(super) struct Captures {
    process: ForkGuard,
    origins: Mutex<FxHashSet<CaptureOrigin>>,
    /// Spares a launch the lock, under which it is changed.
    any: AtomicBool,
}

impl Captures {
    pub(super) fn new() -> Self {
        Self {
            process: ForkGuard::for_this_process(),
            origins: Mutex::default(),
            any: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    pub(super) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// As [`Captures::any`], but only those that were seen to begin, and have not ended.
    pub(super) fn any_is_open(&self) -> bool {
        !self.process.is_this_process()
            || lock(&self.origins)
                .iter()
                .any(CaptureOrigin::is_surely_open)
    }

    pub(super) fn began(&self, origin: CaptureOrigin) {
        self.change(|origins| origins.extend([origin]));
    }

    /// A capture that has gone wrong ends too, unless the call itself was refused.
    pub(super) fn ended(&self, origin: CaptureOrigin, failure: Option<Failure>) {
        if !matches!(failure, Some(Failure(INVALID_VALUE | WRONG_THREAD))) {
            self.forget(origin);
        }
        if failure == Some(Failure(UNJOINED)) {
            self.began(CaptureOrigin::Unjoined);
        }
    }

    pub(super) fn forget(&self, origin: CaptureOrigin) {
        self.change(|origins| origins.retain(|known| !known.is_stream_of(origin)));
    }

    fn change(&self, change: impl FnOnce(&mut FxHashSet<CaptureOrigin>)) {
        // A forked child may have inherited the lock.
        if self.process.is_this_process() {
            let mut origins = lock(&self.origins);
            change(&mut origins);
            self.any.store(!origins.is_empty(), Relaxed);
        }
    }
}
