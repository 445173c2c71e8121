//! What we know of HIP's state on this thread.

use std::cell::Cell;

use crate::spool::record::StreamKey;
use crate::tracer::CorrelationId;

/// The handles that HIP gives a meaning, beside null.
const LEGACY_STREAM: u64 = 1;
pub(super) const PER_THREAD_STREAM: u64 = 2;

pub(crate) struct ThreadState {
    /// HIP's current device, unless we have lost track of it.
    pub(super) device: Cell<Option<u16>>,
    /// The traced call in progress, if it may launch work.
    pub(super) launch: Cell<Option<CorrelationId>>,
    pub(super) in_paused_launch: Cell<bool>,
    /// The calls that it makes now are rocfetto's, and get no slices.
    pub(super) is_ours: Cell<bool>,
    /// The serial of the newest late start that has seen this thread.
    pub(super) seen_by: Cell<u64>,
}

thread_local! {
    pub(super) static STATE: ThreadState = const {
        ThreadState {
            device: Cell::new(Some(0)),
            launch: Cell::new(None),
            in_paused_launch: Cell::new(false),
            is_ours: Cell::new(false),
seen_by: Cell::new(0),
        }
    };
}

/// The HIP call on this thread that an arrow to newly queued work should start from.
#[inline]
pub(crate) fn current_launch() -> Option<CorrelationId> {
    STATE.with(|state| state.launch.get())
}

impl ThreadState {
    /// The special handles mean another stream on each device, or on each thread.
    #[inline]
    pub(crate) fn stream_key(&self, handle: u64) -> Option<StreamKey> {
        match handle {
            0 | LEGACY_STREAM => self.device.get().map(StreamKey::default_of),
            PER_THREAD_STREAM => {
                let thread = std::ptr::from_ref(self).addr() as u64;
                self.device
                    .get()
                    .map(|device| StreamKey(thread | u64::from(device) << 52))
            }
            _ => Some(StreamKey(handle)),
        }
    }
}

/// The key of a `hipStream_t`, as this thread means it.
pub(crate) fn stream_key(handle: u64) -> Option<StreamKey> {
    STATE.with(|state| state.stream_key(handle))
}
