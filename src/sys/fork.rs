//! Tells a process from the children that it forks.
//!
//! A child has a copy of all our state but none of our threads, so it must not wait for one of
//! them, or take a lock that one of them may have held.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Remembers which process some state belongs to. It is safe in a signal handler.
pub(crate) struct ForkGuard(AtomicU32);

impl ForkGuard {
    /// No process has this id.
    const NOBODY: u32 = 0;

    pub(crate) fn for_this_process() -> Self {
        Self(AtomicU32::new(std::process::id()))
    }

    pub(crate) const fn unclaimed() -> Self {
        Self(AtomicU32::new(Self::NOBODY))
    }

    pub(crate) fn claim(&self) {
        self.0.store(std::process::id(), Relaxed);
    }

    pub(crate) fn release(&self) {
        self.0.store(Self::NOBODY, Relaxed);
    }

    /// False in a forked child, and while unclaimed.
    pub(crate) fn is_this_process(&self) -> bool {
        self.0.load(Relaxed) == std::process::id()
    }
}
