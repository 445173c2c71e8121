//! The descriptors that stand for the driver's device nodes.

use crate::truth;
use libc::c_int;
use std::sync::atomic::{AtomicU8, Ordering};

/// What a file descriptor stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Node {
    Kfd = 1,
    Render = 2,
}

/// A `Node` or 0 for each descriptor. Atomics, since `close` may run in a signal handler.
static NODES: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; _];

fn slot(fd: c_int) -> Option<&'static AtomicU8> {
    NODES.get(usize::try_from(fd).ok()?)
}

impl Node {
    pub fn of(fd: c_int) -> Option<Self> {
        let value = slot(fd)?.load(Ordering::Relaxed);
        [Self::Kfd, Self::Render]
            .into_iter()
            .find(|&node| node as u8 == value)
    }

    pub fn open(self) -> c_int {
        if self == Self::Kfd {
            truth::open();
        }
        // /dev/zero can be mapped even without our `mmap`, which Open MPI overwrites with a hook.
        // SAFETY: the path is a C string.
        let fd = unsafe {
            libc::openat(
                libc::AT_FDCWD,
                c"/dev/zero".as_ptr(),
                libc::O_RDWR | libc::O_CLOEXEC,
            )
        };
        if let Some(slot) = slot(fd) {
            slot.store(self as u8, Ordering::Relaxed);
        }
        fd
    }

    pub fn forget(fd: c_int) {
        if let Some(slot) = slot(fd).filter(|_| Self::of(fd).is_some()) {
            slot.store(0, Ordering::Relaxed);
        }
    }
}
