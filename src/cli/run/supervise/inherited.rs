//! What the launcher was started with, and what the program must get in its place.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::signals::{self, SignalSet};

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor can see how it was.
#[used]
#[unsafe(link_section = ".init_array")]
static LOOK_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        IGNORED_SIGPIPE.store(signals::is_ignored(libc::SIGPIPE), Relaxed);
    }
    look
};

#[derive(Clone, Copy)]
pub(super) struct Inherited {
    mask: SignalSet,
    ignored_sigchld: bool,
    launcher: u32,
}

impl Inherited {
    /// Blocks every signal. Call it before any thread is started.
    pub(super) fn take_over() -> Self {
        let ignored_sigchld = signals::is_ignored(libc::SIGCHLD);
        // Or the kernel would throw the program's status away.
        signals::set_ignored(libc::SIGCHLD, false);
        Self {
            mask: SignalSet::all().mask(libc::SIG_BLOCK),
            ignored_sigchld,
            launcher: std::process::id(),
        }
    }

    /// For the program's process, between fork and exec.
    pub(super) fn hand_on(&self) -> io::Result<()> {
        die_with(self.launcher)?;
        signals::set_ignored(libc::SIGPIPE, IGNORED_SIGPIPE.load(Relaxed));
        signals::set_ignored(libc::SIGCHLD, self.ignored_sigchld);
        self.mask.mask(libc::SIG_SETMASK);
        Ok(())
    }
}

/// SIGKILL cannot be passed on, so the kernel has to. It fails if the parent is already gone.
pub(super) fn die_with(parent: u32) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
    if std::os::unix::process::parent_id() == parent {
        return Ok(());
    }
    Err(io::Error::from_raw_os_error(libc::ESRCH))
}

/// Lets go of all that the program has inherited but stderr, so that a pipe ends when it closes it.
pub(super) fn close_descriptors() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        for standard in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
            // SAFETY: the descriptor stays open, on another file.
            unsafe { libc::dup2(null.as_raw_fd(), standard) };
        }
    }
    let entries = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in numbers.filter(|&number: &i32| number > libc::STDERR_FILENO) {
        // SAFETY: all that we open ourselves has the flag FD_CLOEXEC, so nothing owns this one.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}
