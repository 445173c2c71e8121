//! `fcntl` locks, each on one byte of a file. The kernel drops them when their owner dies.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy)]
pub(crate) enum Owner {
    /// A forked child does not inherit the lock. Closing any descriptor of the file drops it.
    Process,
    /// The lock lasts while a descriptor or a mapping refers to this opening of the file.
    OpenFile,
}

#[derive(Clone, Copy)]
pub(crate) struct Lock {
    pub(crate) owner: Owner,
    pub(crate) byte: i64,
    pub(crate) shared: bool,
}

fn control(file: &File, command: i32, kind: i32, byte: i64) -> io::Result<libc::flock> {
    let mut range = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: byte,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: the lock commands take a pointer to a flock, and this one is live.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut range) } {
        0 => Ok(range),
        _ => Err(io::Error::last_os_error()),
    }
}

fn set(file: &File, lock: Lock, kind: i32) -> io::Result<libc::flock> {
    let command = match lock.owner {
        Owner::Process => libc::F_SETLK,
        Owner::OpenFile => libc::F_OFD_SETLK,
    };
    control(file, command, kind, lock.byte)
}

/// False if someone else has it. An error means that the file system has no locks.
pub(crate) fn try_lock(file: &File, lock: Lock) -> io::Result<bool> {
    match set(
        file,
        lock,
        if lock.shared {
            libc::F_RDLCK
        } else {
            libc::F_WRLCK
        },
    ) {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn unlock(file: &File, lock: Lock) {
    // It fails only where locking did.
    let _ = set(file, lock, libc::F_UNLCK);
}

/// Whether anyone holds an exclusive lock on the lock's byte, this process included.
pub(crate) fn is_locked(file: &File, lock: Lock) -> bool {
    control(file, libc::F_OFD_GETLK, libc::F_RDLCK, lock.byte)
        .is_ok_and(|found| found.l_type != libc::F_UNLCK as i16)
}
