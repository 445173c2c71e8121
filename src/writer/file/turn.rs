//! Lets one process at a time append to a trace.

use std::fs::File;

use crate::sys::{self, Lock, Owner};

const APPENDING: Lock = Lock {
    owner: Owner::Process,
    byte: 0,
    shared: false,
};

/// It ends when it is dropped, or when its process dies.
pub(super) struct AppendingTurn<'a> {
    file: &'a File,
    has_flock: bool,
}

impl<'a> AppendingTurn<'a> {
    /// Where the file system has no locks, it is always our turn.
    pub(super) fn try_take(file: &'a File) -> Option<Self> {
        let mut turn = Self {
            file,
            has_flock: false,
        };
        if sys::try_lock(file, APPENDING).unwrap_or(true) {
            return Some(turn);
        }
        // Any reader, such as a backup, can hold a shared lock. Sharing it keeps out those who
        // come the first way, and `flock`, which is a lock apart, keeps out those who come this way.
        let shared = Lock {
            shared: true,
            ..APPENDING
        };
        turn.has_flock = sys::try_lock(file, shared).ok()? && file.try_lock().is_ok();
        turn.has_flock.then_some(turn)
    }
}

impl Drop for AppendingTurn<'_> {
    fn drop(&mut self) {
        if self.has_flock {
            // It fails only where locking did.
            let _ = self.file.unlock();
        }
        sys::unlock(self.file, APPENDING);
    }
}
