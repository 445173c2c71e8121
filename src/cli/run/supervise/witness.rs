//! A sleeping child in the launcher's process group, with all signals blocked.
//!
//! Nothing in a signal tells whether it was sent to one process or to its group. But if the
//! witness has it too, so has the program.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{env, fs, ptr};

use libc::pid_t;

use super::inherited::die_with;
use crate::sys::signals::{self, Received, SignalSet};

/// Slurm and systemd signal a job's processes one after another.
const SENDER_LAG: Duration = Duration::from_millis(20);
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(2);
const NOBODY: pid_t = -1;

pub(super) struct Witness {
    /// `None` once it is reaped.
    pid: Option<pid_t>,
    line: UnixStream,
}

impl Witness {
    /// Call it before any thread is started. The program's command line is the last
    /// `program_words` of ours.
    pub(super) fn spawn(program_words: usize) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(MAX_ANSWER_WAIT))?;
        let launcher = std::process::id();
        // SAFETY: there is only this thread, and the child never returns from here.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                change_name(program_words);
                let _ = die_with(launcher).and_then(|()| answer(far_end));
                // SAFETY: it ends the process.
                unsafe { libc::_exit(0) }
            }
            pid => Ok(Self {
                pid: Some(pid),
                line,
            }),
        }
    }

    /// Takes in what `waitpid` said of some child.
    pub(super) fn note(&mut self, pid: pid_t, status: ExitStatus) {
        if status.code().or(status.signal()).is_some() {
            self.pid.take_if(|own| *own == pid);
        }
    }

    /// Whether it has the same signal from the same sender.
    pub(super) fn saw(&mut self, received: Received) -> io::Result<bool> {
        if let (libc::SIGCONT, Some(pid)) = (received.signal, self.pid) {
            // The witness may have been stopped with the group. If it has a SIGCONT pending, ours
            // does not replace it.
            signals::send(pid, libc::SIGCONT);
        }
        if self.sender_of(received.signal)? != received.sender {
            return Ok(false);
        }
        // The kernel merges pending signals, so the witness may have one where we got two.
        let same = SignalSet::of(&[received.signal]);
        if received.signal < libc::SIGRTMIN() && same.take(Some(Duration::ZERO)).is_some() {
            self.sender_of(received.signal)?;
        }
        Ok(true)
    }

    fn sender_of(&mut self, signal: i32) -> io::Result<pid_t> {
        let mut sender = [0; 4];
        self.line.write_all(&signal.to_ne_bytes())?;
        self.line.read_exact(&mut sender)?;
        Ok(pid_t::from_ne_bytes(sender))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            signals::send(pid, libc::SIGKILL);
            // SAFETY: the status may be null.
            unsafe { libc::waitpid(pid, ptr::null_mut(), 0) };
        }
    }
}

fn answer(mut line: UnixStream) -> io::Result<()> {
    loop {
        let mut signal = [0; 4];
        line.read_exact(&mut signal)?;
        let received = SignalSet::of(&[i32::from_ne_bytes(signal)]).take(Some(SENDER_LAG));
        line.write_all(&received.map_or(NOBODY, |it| it.sender).to_ne_bytes())?;
    }
}

/// `pkill rocfetto` must miss the witness, and `pkill -f PROGRAM` must hit it. So it gives up our
/// name, and our part of the command line.
fn change_name(program_words: usize) {
    const NAME: &std::ffi::CStr = c"witness";
    const ARGUMENTS_FIELD: usize = 48;
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, NAME.as_ptr()) };
    let own_words = env::args_os().rev().skip(program_words);
    let own_bytes: usize = own_words.map(|word| word.len() + 1).sum();
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let field = stat.split(' ').nth(ARGUMENTS_FIELD - 1);
    if let Some(start @ 1..) = field.and_then(|field| field.parse::<usize>().ok()) {
        // SAFETY: the kernel put the arguments there, in our stack, and nothing reads them again.
        let own = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, own_bytes) };
        let mut name = NAME.to_bytes().iter().copied();
        own.fill_with(|| name.next().unwrap_or(0));
    }
}
