//! What threads share the spool through. The model checker has its own, in `loom/sync.rs`.

use std::cell::UnsafeCell;
pub(super) use std::sync::Mutex;
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64};

/// A run that one thread extends while another reads its start. Its owner keeps the length, and
/// publishes it with a release store.
#[repr(transparent)]
pub(super) struct AppendOnly<T, const N: usize>(UnsafeCell<[T; N]>);

impl<T, const N: usize> AppendOnly<T, N> {
    /// Where to write, after the `published` items.
    #[inline(always)]
    pub(super) fn after(&self, published: usize) -> *mut T {
        self.0.get().cast::<T>().wrapping_add(published)
    }

    /// # Safety
    /// `published` must be at most `N`, and those items must not change while the result lives.
    #[inline(always)]
    pub(super) unsafe fn first(&self, published: usize) -> &[T] {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts(self.0.get().cast(), published) }
    }
}
