//! Commands that cannot hang a test or outlive a failed one.

use crate::OrFail;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A command with a time limit, in a process group of its own. [`Run`](crate::Run) makes them.
///
/// Its output goes to files, so that no pipe fills up or is held open by a grandchild.
#[derive(Debug)]
pub struct Command {
    inner: process::Command,
    /// The output files are this path with the extensions `stdout` and `stderr`.
    logs: PathBuf,
    timeout: Duration,
}

impl Command {
    pub(crate) fn new(program: &OsStr, logs: PathBuf) -> Self {
        let mut inner = process::Command::new(program);
        inner.process_group(0).stdin(Stdio::null());
        // SAFETY: `heed_signals` makes only system calls.
        unsafe { inner.pre_exec(heed_signals) };
        Self {
            inner,
            logs,
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.configure(|inner| inner.args(arguments))
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.configure(|inner| inner.env(name, value))
    }

    /// Unsets a variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.configure(|inner| inner.env_remove(name))
    }

    /// Sets the working folder.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.configure(|inner| inner.current_dir(folder))
    }

    /// Changes anything else but stdout and stderr, as in `configure(|c| c.stdin(file))`.
    pub fn configure(
        &mut self,
        change: impl FnOnce(&mut process::Command) -> &mut process::Command,
    ) -> &mut Self {
        change(&mut self.inner);
        self
    }

    /// Sets the time after which the process group is killed and the test fails: 180 s by default.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = timeout;
        self
    }

    /// Starts the command.
    #[track_caller]
    pub fn spawn(&mut self) -> Child {
        let log = |stream| File::create(self.logs.with_extension(stream)).or_fail(&self.logs);
        self.inner.stdout(log("stdout")).stderr(log("stderr"));
        Child {
            inner: self.inner.spawn().or_fail(self.inner.get_program()),
            description: format!("{:?}", self.inner),
            logs: self.logs.clone(),
            deadline: Instant::now() + self.timeout,
            finished: false,
        }
    }

    /// Runs the command to its end, whatever its exit status.
    #[track_caller]
    pub fn output(&mut self) -> Output {
        self.spawn().wait()
    }

    /// Runs the command to its end, and panics unless it exits with 0.
    #[track_caller]
    pub fn succeeds(&mut self) -> Output {
        let output = self.output();
        assert!(output.status.success(), "{:?}\n{output}", self.inner);
        output
    }
}

/// Tests that run under `nohup` or in a script's background inherit these signals as ignored.
fn heed_signals() -> io::Result<()> {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

/// A running command. Dropping it without [`wait`](Self::wait) kills its process group.
#[derive(Debug)]
pub struct Child {
    inner: process::Child,
    description: String,
    logs: PathBuf,
    deadline: Instant,
    finished: bool,
}

impl Child {
    /// The id of the process, and of its group.
    pub fn pid(&self) -> u32 {
        self.inner.id()
    }

    /// What it has printed on stdout so far.
    pub fn stdout(&self) -> String {
        self.log("stdout")
    }

    /// What it has printed on stderr so far.
    pub fn stderr(&self) -> String {
        self.log("stderr")
    }

    /// The pipe to its stdin, if the command was configured with one.
    pub fn take_stdin(&mut self) -> Option<process::ChildStdin> {
        self.inner.stdin.take()
    }

    /// Sends a signal to the process.
    pub fn signal(&self, signal: i32) {
        kill(self.pid() as i32, signal);
    }

    /// Sends a signal to the whole process group, as a terminal does.
    pub fn signal_group(&self, signal: i32) {
        kill(-(self.pid() as i32), signal);
    }

    /// Waits until stdout holds `text`, and returns all of stdout.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) -> String {
        self.wait_until(&format!("{text:?} on stdout"), || {
            self.stdout().contains(text)
        });
        self.stdout()
    }

    /// Waits until `condition` holds. Panics if the process ends or its time runs out first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        loop {
            let ended = self.has_ended();
            let late = Instant::now() > self.deadline;
            if condition() {
                return;
            }
            assert!(
                !ended && !late,
                "{} while waiting for {what}: {}\n--- stdout\n{}--- stderr\n{}",
                if ended { "ended" } else { "timed out" },
                self.description,
                self.stdout(),
                self.stderr(),
            );
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        drop(self.take_stdin());
        self.wait_until("its exit", || self.has_ended());
        let status = self.inner.wait().or_fail(&self.description);
        self.finished = true;
        Output {
            status,
            pid: self.pid(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// This does not reap the process, so its id stays ours to signal.
    fn has_ended(&self) -> bool {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeroes are a valid `siginfo_t`, in which `waitid` sets the pid or leaves it.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.pid(), &mut info, options);
            info.si_pid() != 0
        }
    }

    fn log(&self, stream: &str) -> String {
        let path = self.logs.with_extension(stream);
        String::from_utf8_lossy(&fs::read(&path).or_fail(&path)).into_owned()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.finished {
            self.signal_group(libc::SIGKILL);
            let _ = self.inner.wait();
        }
    }
}

fn kill(target: i32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(target, signal) };
}

/// What a finished command left.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// The id that the process had.
    pub pid: u32,
    /// Its stdout, with anything but UTF-8 replaced.
    pub stdout: String,
    /// Its stderr, likewise.
    pub stderr: String,
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}\n--- stdout\n{}--- stderr\n{}",
            self.status, self.stdout, self.stderr
        )
    }
}
