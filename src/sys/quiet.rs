//! Keeps our threads and writes out of the program's signals.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::signals::SignalSet;

/// Starts a thread that takes none of the program's signals.
pub(crate) fn spawn_quiet_thread<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let builder = thread::Builder::new().name(name.into());
    SignalSet::all().while_blocked(|_| builder.spawn(body))
}

/// Runs a write, and discards the signal that a closed pipe or `ulimit -f` raises for it.
pub(super) fn without_write_signals(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    SignalSet::of(&[libc::SIGPIPE, libc::SIGXFSZ]).while_blocked(|blocked_before| {
        let outcome = write();
        let raised = match outcome.as_ref().err().and_then(io::Error::raw_os_error) {
            Some(libc::EPIPE) => libc::SIGPIPE,
            Some(libc::EFBIG) => libc::SIGXFSZ,
            _ => return outcome,
        };
        // If the program blocks the signal, the one that is pending may be its own.
        if !blocked_before.has(raised) {
            SignalSet::of(&[raised]).take(Some(Duration::ZERO));
        }
        outcome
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
