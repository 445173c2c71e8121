//! Runs the program as if the launcher were not there.
//!
//! The launcher blocks every signal and takes them one by one, so none can end it before the trace
//! is finished. The program stays in the launcher's process group, where a terminal or a batch
//! system reaches it directly. Only what was sent to the launcher alone is passed on.

mod inherited;
mod witness;

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, pid_t};

use crate::monitor::Monitor;
use crate::sys::signals::{self, Received, SignalSet};
use inherited::Inherited;
use witness::Witness;

const TICK: Duration = Duration::from_millis(500);

/// Runs the program to its end. Meanwhile one thread calls `tick` twice a second, and another runs
/// the monitor.
///
/// Signals stay blocked afterwards, so that a second Ctrl-C does not cost the trace.
pub(super) fn run(
    mut command: Command,
    monitor: Option<Monitor>,
    mut tick: impl FnMut() + Send,
) -> io::Result<ExitStatus> {
    let inherited = Inherited::take_over();
    // SAFETY: `hand_on` makes only calls that are safe after a fork.
    unsafe { command.pre_exec(move || inherited.hand_on()) };
    let pid = command.spawn()?.id() as pid_t;
    inherited::close_descriptors();
    // The witness starts after the program, or it could report a signal that the program never got.
    let witness = Witness::spawn(1 + command.get_args().len()).ok();
    let mut program = Program {
        pid,
        witness,
        stopped_by: None,
        must_stop_too: false,
    };
    thread::scope(|scope| {
        let (_until_the_end, ended) = mpsc::channel::<()>();
        // If this thread cannot start, dead processes are recovered only at the end.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        });
        let _until_the_end = monitor.and_then(|monitor| monitor.spawn_in(scope));
        program.follow()
    })
}

/// Ends as the program did.
pub(super) fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // SAFETY: the call takes no pointers. Our core dump would overwrite the program's.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    signals::raise_with_default_action(signal);
    // The first process of a container cannot kill itself.
    ExitCode::from(128 + signal as u8)
}

struct Program {
    pid: pid_t,
    witness: Option<Witness>,
    stopped_by: Option<i32>,
    /// The job was told to stop. Whoever stops only the program will also continue only that.
    must_stop_too: bool,
}

impl Program {
    fn follow(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.reap()? {
                return Ok(status);
            }
            if let Some(signal) = self.stopped_by
                && self.must_stop_too
                && !SignalSet::pending().has(SIGCONT)
            {
                self.must_stop_too = false;
                signals::raise_with_default_action(signal);
            }
            match SignalSet::all().take(None) {
                Some(received) if received.signal != SIGCHLD => self.pass_on(received),
                _ => {}
            }
        }
    }

    /// It reaps any child, since the first process of a container inherits the orphans.
    fn reap(&mut self) -> io::Result<Option<ExitStatus>> {
        loop {
            let mut raw = 0;
            let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
            // SAFETY: the pointer is to a live integer.
            let pid = unsafe { libc::waitpid(-1, &mut raw, options) };
            let status = ExitStatus::from_raw(raw);
            let is_alive = status.continued() || status.stopped_signal().is_some();
            match pid {
                -1 => return Err(io::Error::last_os_error()),
                0 => return Ok(None),
                _ if pid == self.pid && is_alive => self.stopped_by = status.stopped_signal(),
                _ if pid == self.pid => return Ok(Some(status)),
                _ => (self.witness.iter_mut()).for_each(|witness| witness.note(pid, status)),
            }
        }
    }

    fn pass_on(&mut self, received: Received) {
        // Such as the SIGPIPE for a message of our own.
        if received.sender == std::process::id() as pid_t {
            return;
        }
        match received.signal {
            SIGTSTP | SIGTTIN | SIGTTOU => self.must_stop_too = true,
            SIGCONT => self.must_stop_too = false,
            _ => {}
        }
        let went_to_group = self.went_to_group(received);
        // SAFETY: these calls take no pointers.
        let (is_in_group, parent) =
            unsafe { (libc::getpgid(self.pid) == libc::getpgrp(), libc::getppid()) };
        if received.sender == self.pid {
            // It was meant for the program's parent. Ours is 0 if it is outside our namespace.
            if !went_to_group && parent > 1 {
                received.send_to(parent);
            }
        } else if !(went_to_group && is_in_group) {
            received.send_to(self.pid);
        }
    }

    fn went_to_group(&mut self, received: Received) -> bool {
        let answer = self.witness.as_mut().map(|witness| witness.saw(received));
        if let Some(Ok(saw)) = answer {
            return saw;
        }
        self.witness = None;
        received.is_from_terminal()
    }
}
