//! Keeps our threads and writes out of the program's signals.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{self, JoinHandle};

use libc::{c_int, sigset_t};

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: zeros are the empty set.
    let mut set = unsafe { MaybeUninit::zeroed().assume_init() };
    for signal in signals {
        // SAFETY: the pointer is to a live set. The C library refuses the signals that are its own.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

/// Runs `body` with these signals blocked too. It gets the set that was blocked before.
fn while_blocked<T>(signals: &sigset_t, body: impl FnOnce(&sigset_t) -> T) -> T {
    let mut before = set_of([]);
    // SAFETY: both pointers are to live sets.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, &mut before) };
    let result = body(&before);
    // SAFETY: the pointer is to a live set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

/// Starts a thread that takes none of the program's signals.
pub(crate) fn spawn_quiet_thread<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let builder = thread::Builder::new().name(name.into());
    while_blocked(&set_of(1..=libc::SIGRTMAX()), |_| builder.spawn(body))
}

/// Runs a write, and discards the signal that a closed pipe or `ulimit -f` raises for it.
pub(super) fn without_write_signals(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    while_blocked(&set_of([libc::SIGPIPE, libc::SIGXFSZ]), |before| {
        write().inspect_err(|error| {
            let raised = match error.raw_os_error() {
                Some(libc::EPIPE) => libc::SIGPIPE,
                Some(libc::EFBIG) => libc::SIGXFSZ,
                _ => return,
            };
            let no_wait = libc::timespec {
                tv_sec: 0,
                tv_nsec: 0,
            };
            // SAFETY: the pointers are to live values, or null where that is allowed.
            unsafe {
                // If the program blocks the signal, the one that is pending may be its own.
                if libc::sigismember(before, raised) == 0 {
                    libc::sigtimedwait(&set_of([raised]), std::ptr::null_mut(), &no_wait);
                }
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_refused_write_does_not_kill_the_process() {
        let mut file = tempfile::tempfile().unwrap();
        let write_both = move || {
            let (_, mut closed_pipe) = io::pipe()?;
            let nothing = libc::rlimit {
                rlim_cur: 0,
                rlim_max: 0,
            };
            // SAFETY: the pointer is to a live rlimit.
            unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &nothing) };
            let outcomes = [
                without_write_signals(|| closed_pipe.write_all(b"x")),
                without_write_signals(|| file.write_all(b"x")),
            ];
            match outcomes {
                [Err(_), Err(_)] => Ok(()),
                _ => Err(io::ErrorKind::Other.into()),
            }
        };
        let mut child = Command::new("true");
        // SAFETY: it makes only system calls. By then SIGPIPE has its default action again.
        unsafe { child.pre_exec(write_both) };
        assert!(child.status().unwrap().success());
    }
}
