//! No death loses a trace, and no program comes to harm: real runtimes, signals and disks.

mod deaths;
mod disks;
mod launcher;
mod processes;
mod random_kills;
mod runtimes;
mod trace;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use testbed::{Child, Command, Rocm, Run, SOURCES, TRACE};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
/// The flags for a shared library.
const SHARED: &[&str] = &["-shared", "-fPIC"];

static TOOL_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| testbed::tool_library(ROCFETTO));

fn compile(rocm: Rocm, name: &str, flags: &[&str]) -> PathBuf {
    rocm.compile(Path::new("tests/harm/programs").join(name), flags)
}

fn scenes(rocm: Rocm) -> PathBuf {
    compile(rocm, "scenes.hip", &[])
}

/// The runtime's own allocations would blur the counts.
fn without_allocations(mut command: Command) -> Command {
    command.env("ROCFETTO_MEMORY_ALLOCATION_TRACE", "0");
    command
}

fn command(run: &Run, program: impl AsRef<Path>) -> Command {
    without_allocations(run.command(program.as_ref()))
}

/// `rocfetto run`, up to the program.
fn launcher(run: &Run, source: &str) -> Command {
    without_allocations(run.launcher(ROCFETTO, &["--device-source", source]))
}

/// A scene of scenes.hip under the launcher.
fn traced(run: &Run, rocm: Rocm, source: &str, scene: &str) -> Command {
    let mut command = launcher(run, source);
    command.arg(scenes(rocm)).args(scene.split(' '));
    command
}

/// A scene that only HSA's own list of tools has us trace.
fn alone(run: &Run, rocm: Rocm, source: &str, scene: &str) -> Command {
    let mut command = without_allocations(run.without_launcher(&TOOL_LIBRARY, scenes(rocm)));
    command
        .args(scene.split(' '))
        .env("ROCFETTO_DEVICE_SOURCE", source);
    command
}

fn with_stdin(command: &mut Command) -> Child {
    command.configure(|it| it.stdin(Stdio::piped())).spawn()
}

fn recover(run: &Run) -> Command {
    let mut command = command(run, ROCFETTO);
    command.args(["recover", TRACE]);
    command
}

/// The spools that exist now, without the other files of their folder.
fn spools(run: &Run) -> Vec<PathBuf> {
    let is_spool = |path: &PathBuf| path.extension().is_some_and(|it| it == "spool");
    run.spool_files().into_iter().filter(is_spool).collect()
}

/// The number on each whole line of stdout that starts with `prefix`.
fn numbers_after(prefix: &str, child: &Child) -> Vec<i32> {
    let number = |line: &str| line.strip_prefix(prefix)?.strip_suffix('\n')?.parse().ok();
    let stdout = child.stdout();
    stdout.split_inclusive('\n').filter_map(number).collect()
}

/// Waits for `count` lines of `ready PID`.
fn ready(child: &Child, count: usize) -> Vec<i32> {
    let pids = || numbers_after("ready ", child);
    child.wait_until("`ready`", || pids().len() >= count);
    pids()
}

fn kill(pid: i32, signal: i32) {
    // SAFETY: it touches no memory.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// The letter that `ps` shows, or `None` if the process is gone.
fn state_of(pid: i32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit(") ").next()?.chars().next()
}

#[track_caller]
fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 180, "waited in vain for {what}");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Waits for a process that is not our child, and for all its threads.
#[track_caller]
fn wait_for_death(pid: i32) {
    let threads = || fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
    eventually("a death", || {
        matches!(state_of(pid), None | Some('Z' | 'X')) && threads() <= 1
    });
}
