//! How a hook finds its source. A runtime's callbacks carry no context, so each source has a static.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// A value that hooks read without a lock. One that is replaced is never freed, as a hook may still
/// be using it. That happens only in a forked child, and when the runtime restarts.
pub(super) struct Global<T>(AtomicPtr<T>);

impl<T: Sync> Global<T> {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub(super) fn install(&self, value: T) -> &'static T {
        let value = Box::leak(Box::new(value));
        self.set(value);
        value
    }

    pub(super) fn set(&self, value: &'static T) {
        self.0.store(std::ptr::from_ref(value).cast_mut(), Release);
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or came from a static reference.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub(super) fn take(&self) -> Option<&'static T> {
        // SAFETY: as in `get`.
        unsafe { self.0.swap(std::ptr::null_mut(), AcqRel).as_ref() }
    }
}
