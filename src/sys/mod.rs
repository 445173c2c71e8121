//! What we ask of the system: clocks, locks, signals, forks and loaded libraries.

pub(crate) mod clock;
mod fork;
pub(crate) mod library;
mod lock;
pub(crate) mod maps;
mod quiet;
pub(crate) mod signals;
#[cfg(feature = "cli")]
pub(crate) mod stat;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

pub(crate) use fork::ForkGuard;
pub(crate) use lock::{Lock, Owner, is_locked, try_lock, unlock};
pub(crate) use quiet::spawn_quiet_thread;

pub(crate) const PAGE_BYTES: usize = 4096;

/// Writes one line to stderr, in one piece. If stderr takes no more, that neither panics nor
/// raises a signal in the program.
pub(crate) fn say(message: &str) {
    let line = format!("rocfetto: {message}\n");
    let _ = quiet::without_write_signals(|| io::stderr().write_all(line.as_bytes()));
}

/// If the program runs with a standard descriptor closed, our file takes its number, and the
/// program's output would go into it. Call this before locking the file.
pub(crate) fn above_standard_descriptors(file: File) -> io::Result<File> {
    match file.as_raw_fd() {
        ..=libc::STDERR_FILENO => Ok(rustix::io::fcntl_dupfd_cloexec(&file, 3)?.into()),
        _ => Ok(file),
    }
}

/// This process's program and arguments. A library cannot count on `std::env::args`.
pub(crate) fn command_line() -> Vec<OsString> {
    command_line_in("/proc/self")
}

/// `folder` is a process's, under `/proc`.
pub(crate) fn command_line_in(folder: &str) -> Vec<OsString> {
    let line = fs::read(format!("{folder}/cmdline")).unwrap_or_default();
    let words = line
        .strip_suffix(b"\0")
        .unwrap_or(&line)
        .split(|byte| *byte == 0);
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

/// Runs `body` on a thread of the program's, which may be about to read its `errno`.
pub(crate) fn keeping_errno(body: impl FnOnce()) {
    // SAFETY: the pointer is to this thread's own variable.
    let before = unsafe { libc::__errno_location().read() };
    body();
    // SAFETY: as above.
    unsafe { libc::__errno_location().write(before) };
}

/// Unlike [`thread_id`] it needs no system call, and unlike a `ThreadId` it suits a signal handler.
#[inline]
pub(crate) fn this_thread() -> libc::pthread_t {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::pthread_self() }
}

pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

pub(crate) fn thread_name() -> String {
    rustix::thread::name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub(crate) fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub(crate) fn kernel_setting(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}"))
        .unwrap_or_default()
        .trim()
        .to_owned()
}

pub(crate) fn host_name() -> String {
    kernel_setting("hostname")
}

/// Differs after every reboot.
pub(crate) fn boot_id() -> String {
    kernel_setting("random/boot_id")
}

/// Removes a file after a failure, which is then the one to report.
pub(crate) fn discard_file(path: impl AsRef<std::path::Path>) {
    let _ = fs::remove_file(path);
}

/// Tells a file from another that has since taken its path, and from its own later content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct FileStamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl FileStamp {
    pub(crate) fn of(metadata: &fs::Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            bytes: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// The addresses of the stack that this thread was started on.
pub(crate) fn stack_bounds() -> Option<Range<u64>> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut start, mut bytes) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used and destroyed only once the first call has filled them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start.addr() as u64..(start.addr() + bytes) as u64)
}

/// The bytes that are free on the file's file system.
pub(crate) fn free_bytes(file: &File) -> io::Result<u64> {
    let stat = rustix::fs::fstatvfs(file)?;
    Ok(stat.f_bavail.saturating_mul(stat.f_frsize))
}

/// Refuses a size that `ulimit -f` forbids. Trying it would kill the process with SIGXFSZ.
pub(crate) fn check_file_size(bytes: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if bytes > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}

/// Gives the file this size, with every block allocated. A hole in a mapped file would raise
/// SIGBUS once the file system is full.
pub(crate) fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    check_file_size(bytes)?;
    // A profiler's timer can interrupt it, and on tmpfs it then starts from nothing.
    const STEP: u64 = 1 << 20;
    let mut done = 0;
    let mut interruptions = 0;
    while done < bytes {
        let step = STEP.min(bytes - done);
        // Unlike the system call, glibc's function also works where the file system lacks it.
        // SAFETY: the call takes no pointers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), done as i64, step as i64) } {
            0 => done += step,
            libc::EINTR if interruptions < 1000 => interruptions += 1,
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
    Ok(())
}
