//! Completion signals, read and written in place as the device does (`amd_signal_t`).

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hsa_sys::{amd_signal_t, hsa_queue_t, hsa_signal_t};

use super::runtime::Runtime;

const KIND: usize = offset_of!(amd_signal_t, kind);
const VALUE: usize = offset_of!(amd_signal_t, value);
const START: usize = offset_of!(amd_signal_t, start_ts);
const END: usize = offset_of!(amd_signal_t, end_ts);
/// Only a doorbell has this, in the union after the stamps.
const QUEUE: usize = END + size_of::<u64>();

/// The queue that the signal is the doorbell of, if it is one.
///
/// # Safety
/// The signal must be null or alive, and its queue outlast the result.
#[inline]
pub(super) unsafe fn queue_of_doorbell<'q>(signal: hsa_signal_t) -> Option<&'q hsa_queue_t> {
    let signal = (signal.handle != 0).then_some(Signal(signal))?;
    let is_doorbell = (signal.field(KIND).load(Relaxed) as i64) < 0;
    let queue = is_doorbell.then(|| signal.field(QUEUE).load(Relaxed) as *const hsa_queue_t)?;
    // SAFETY: the caller vouches for it.
    unsafe { queue.as_ref() }
}

/// A signal that stays alive while we hold it: our own, or one that the program awaits work on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Signal(hsa_signal_t);

impl Signal {
    /// One of our own, with the value 1. It takes none of the driver's interrupt events.
    pub(super) fn create(runtime: &Runtime) -> Option<Self> {
        let attributes = hsa_sys::HSA_AMD_SIGNAL_AMD_GPU_ONLY.into();
        let mut signal = hsa_signal_t::default();
        // SAFETY: there are no consumers to read, and the pointer is to room for the result.
        let status =
            unsafe { (runtime.signal_create)(1, 0, std::ptr::null(), attributes, &mut signal) };
        (status == hsa_sys::HSA_STATUS_SUCCESS).then_some(Self(signal))
    }

    /// The program's completion signal, unless it is null or cannot count down.
    ///
    /// # Safety
    /// The program must have given it to the runtime for work that is not yet complete.
    #[inline]
    pub(super) unsafe fn of_program(signal: hsa_signal_t) -> Option<Self> {
        let signal = (signal.handle != 0).then_some(Self(signal))?;
        (signal.field(KIND).load(Relaxed) == hsa_sys::AMD_SIGNAL_KIND_USER as u64).then_some(signal)
    }

    #[inline]
    pub(super) fn handle(self) -> hsa_signal_t {
        self.0
    }

    #[inline]
    fn field(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: a handle is the address of an `amd_signal_t`, and these fields are whole words.
        unsafe { AtomicU64::from_ptr((self.0.handle as usize + offset) as *mut u64) }
    }

    #[inline]
    pub(super) fn value(self) -> i64 {
        self.field(VALUE).load(Acquire) as i64
    }

    #[inline]
    pub(super) fn is_done(self) -> bool {
        self.value() < 1
    }

    pub(super) fn clear_stamps(self) {
        self.field(START).store(0, Relaxed);
        self.field(END).store(0, Relaxed);
    }

    /// Unset stamps would convert to garbage, with a status of success.
    pub(super) fn is_stamped(self) -> bool {
        self.field(START).load(Relaxed) != 0 && self.field(END).load(Relaxed) != 0
    }

    /// Makes one of our own ready for the next piece of work.
    pub(super) fn reset(self) {
        self.clear_stamps();
        self.set(1);
    }

    /// For our own, which nobody sleeps on.
    pub(super) fn set(self, value: u64) {
        self.field(VALUE).store(value, Release);
    }

    /// As [`Signal::set`].
    pub(super) fn count_down(self) {
        self.field(VALUE).fetch_sub(1, Release);
    }

    /// Does to the program's signal what the device did to `ours`. Others may share it, so it
    /// counts down.
    pub(super) fn complete_like(self, ours: Self, runtime: &Runtime) {
        for stamp in [START, END] {
            self.field(stamp)
                .store(ours.field(stamp).load(Relaxed), Relaxed);
        }
        // SAFETY: the program keeps it alive until this very step.
        unsafe { (runtime.signal_subtract)(self.0, 1) };
    }

    /// # Safety
    /// It must be our own, and nothing may use it afterwards.
    pub(super) unsafe fn destroy(self, runtime: &Runtime) {
        // SAFETY: the caller's promise.
        unsafe { (runtime.signal_destroy)(self.0) };
    }
}
