//! The launcher is as if it were not there.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGWINCH};
use testbed::{Rocm, Run};

use crate::trace::Trace;
use crate::*;

fn listener(run: &Run) -> Command {
    let mut command = launcher(run, "hip");
    command.arg(compile(Rocm::V6_3, "listener.c", &[]));
    command
}

/// The signals that the listener has printed.
fn heard(child: &Child) -> Vec<i32> {
    numbers_after("got ", child)
}

/// The launcher takes low numbers first, so any echo of the signal comes before our marker.
#[track_caller]
fn assert_heard_once(child: &Child, signal: i32, send: impl FnOnce()) {
    let (before, marker) = (heard(child).len(), libc::SIGRTMAX() - 1);
    send();
    child.wait_until("the signal", || heard(child).len() > before);
    child.signal(marker);
    child.wait_until("the marker", || heard(child)[before..].contains(&marker));
    assert_eq!(heard(child)[before..], [signal, marker]);
}

/// Starts the listener, and waits until the launcher passes signals on.
fn listen(command: &mut Command) -> (Child, i32) {
    let child = command.spawn();
    let program = ready(&child, 1)[0];
    assert_heard_once(&child, SIGUSR1, || child.signal(SIGUSR1));
    (child, program)
}

fn dismiss(child: Child) {
    child.signal(libc::SIGRTMAX());
    assert_eq!(child.wait().status.code(), Some(3));
}

/// Makes the command a session's leader, on a new terminal. Returns the terminal's keyboard.
fn on_a_terminal(command: &mut Command) -> File {
    // Unlike `openpty`, this leaks no descriptor to the children of other tests, which would keep
    // the terminal from hanging up.
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY);
    let keyboard = options.open("/dev/ptmx").unwrap();
    let (descriptor, mut number) = (keyboard.as_raw_fd(), 0_u32);
    // SAFETY: the descriptor is open.
    assert_eq!(unsafe { libc::unlockpt(descriptor) }, 0);
    // SAFETY: this request writes one `u32`.
    let status = unsafe { libc::ioctl(descriptor, libc::TIOCGPTN, &mut number) };
    assert_eq!(status, 0);
    let terminal = options.open(format!("/dev/pts/{number}")).unwrap();
    // SAFETY: `lead_a_session` makes only system calls.
    command.configure(|it| unsafe { it.stdin(terminal).pre_exec(lead_a_session) });
    keyboard
}

/// Starts a session whose terminal is stdin.
fn lead_a_session() -> io::Result<()> {
    // A group's leader cannot start a session.
    // SAFETY: these calls touch no memory.
    unsafe { libc::setpgid(0, libc::getpgid(libc::getppid())) };
    // SAFETY: nor do these.
    if unsafe { libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY, 0) < 0 } {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_launcher_or_the_group() {
    let run = Run::new();
    let (child, _) = listen(&mut listener(&run));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, libc::SIGRTMIN()] {
        assert_heard_once(&child, signal, || child.signal_group(signal));
        assert_heard_once(&child, signal, || child.signal(signal));
    }
    dismiss(child);
}

#[test]
fn a_program_that_left_the_group_still_gets_its_signals() {
    let run = Run::new();
    let mut command = launcher(&run, "hip");
    let (child, _) = listen(
        command
            .arg("setsid")
            .arg(compile(Rocm::V6_3, "listener.c", &[])),
    );
    assert_heard_once(&child, SIGTERM, || child.signal_group(SIGTERM));
    dismiss(child);
}

#[test]
fn a_terminals_keys_arrive_once() {
    let run = Run::new();
    let mut command = listener(&run);
    let mut keyboard = on_a_terminal(&mut command);
    let (child, _) = listen(&mut command);
    for (key, signal) in [(3, SIGINT), (3, SIGINT), (28, SIGQUIT)] {
        assert_heard_once(&child, signal, || keyboard.write_all(&[key]).unwrap());
    }
    // A hangup goes to the session's leader alone.
    drop(keyboard);
    child.wait_until("the hangup", || heard(&child).contains(&SIGHUP));
    dismiss(child);
}

#[test]
fn ctrl_c_ends_a_tree_of_workers_and_leaves_a_whole_trace() {
    for source in SOURCES {
        let run = Run::new();
        let mut command = traced(&run, Rocm::V7_2, source, "workers 3 pause");
        let mut keyboard = on_a_terminal(&mut command);
        let child = command.spawn();
        ready(&child, 3);
        // An impatient user's further ones must not stop the launcher from finishing the file.
        eventually("the end", || {
            keyboard.write_all(&[3]).unwrap();
            state_of(child.pid() as i32) == Some('Z')
        });
        let output = child.wait();
        assert_eq!(output.status.signal(), Some(SIGINT), "{output}");
        assert_eq!(Trace::of(&run).calls("hipLaunchKernel"), 30);
    }
}

#[test]
fn the_job_stops_and_goes_on_as_one() {
    let run = Run::new();
    let (child, program) = listen(&mut listener(&run));
    let is_stopped = |pid| state_of(pid) == Some('T');
    for send in [Child::signal_group, Child::signal] {
        send(&child, SIGTSTP);
        child.wait_until("the stop", || {
            is_stopped(program) && is_stopped(child.pid() as i32)
        });
        assert_heard_once(&child, SIGCONT, || send(&child, SIGCONT));
    }
    // Whoever stops only the program continues only that.
    kill(program, libc::SIGSTOP);
    child.wait_until("the stop", || is_stopped(program));
    assert_heard_once(&child, SIGCONT, || kill(program, SIGCONT));
    dismiss(child);
}

#[test]
fn killing_the_launcher_kills_the_program() {
    let run = Run::new();
    let (child, program) = listen(&mut listener(&run));
    child.signal(SIGKILL);
    wait_for_death(program);
    assert_eq!(child.wait().status.signal(), Some(SIGKILL));
}

#[test]
fn it_ends_as_the_program_does() {
    let run = Run::new();
    let status = |script: &str| {
        launcher(&run, "hip")
            .args(["sh", "-c", script])
            .output()
            .status
    };
    for code in [0, 1, 137, 255] {
        assert_eq!(status(&format!("exit {code}")).code(), Some(code));
    }
    for signal in [
        SIGHUP,
        SIGKILL,
        libc::SIGPIPE,
        libc::SIGSEGV,
        libc::SIGRTMIN(),
    ] {
        assert_eq!(status(&format!("kill -{signal} $$")).signal(), Some(signal));
    }
    let mut shell = command(&run, "sh");
    let script = "ulimit -c $(ulimit -Hc); exec \"$0\" run -- sh -c 'ulimit -c 0; kill -ABRT $$'";
    let status = shell.args(["-c", script, ROCFETTO]).output().status;
    assert_eq!(
        (status.signal(), status.core_dumped()),
        (Some(libc::SIGABRT), false)
    );
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    let run = Run::new();
    for options in [
        "--default-signal",
        "--ignore-signal=PIPE,CHLD,INT --block-signal=USR1",
    ] {
        let masks = |between: &[&str]| {
            let mut command = command(&run, "env");
            command.args(options.split(' ')).args(between);
            command
                .args(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"])
                .succeeds()
                .stdout
        };
        assert_eq!(masks(&[ROCFETTO, "run", "--"]), masks(&[]));
    }
}

#[test]
fn no_signal_handler_is_installed_in_the_program() {
    let run = Run::new();
    let untraced = command(&run, scenes(Rocm::V7_2)).arg("handlers").succeeds();
    for source in SOURCES {
        let output = traced(&run, Rocm::V7_2, source, "handlers").succeeds();
        output.assert_says("1 kernel");
        assert_eq!(output.stdout, untraced.stdout);
    }
}

#[test]
fn a_pipe_ends_when_the_program_closes_it() {
    let run = Run::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let mut command = launcher(&run, "hip");
    command.args(["sh", "-c", "echo last >&9; exec sleep 600 9>&-"]);
    let descriptor = writer.as_raw_fd();
    let pass_on = move || {
        // SAFETY: these are system calls on a descriptor that is open.
        unsafe { (libc::dup2(descriptor, 9), libc::fcntl(9, libc::F_SETFD, 0)) };
        Ok(())
    };
    // SAFETY: as above.
    let child = command
        .configure(|it| unsafe { it.pre_exec(pass_on) })
        .spawn();
    drop(writer);
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!(text, "last\n");
    child.signal(SIGTERM);
    assert_eq!(child.wait().status.signal(), Some(SIGTERM));
}
