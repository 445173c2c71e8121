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

use testbed::{Child, Command, Output, Rocm, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const TRACE: &str = "out.perfetto-trace";
const SOURCES: [&str; 2] = ["hip", "hsa"];

static TOOL_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = Run::new().command(ROCFETTO).arg("lib-path").succeeds();
    output.stdout.trim_end().into()
});

fn compile(rocm: Rocm, name: &str, flags: &[&str]) -> PathBuf {
    rocm.compile(Path::new("tests/harm/programs").join(name), flags)
}

fn scenes(rocm: Rocm) -> PathBuf {
    compile(rocm, "scenes.hip", &[])
}

/// A command with a spool folder of its own.
fn command(run: &Run, program: impl AsRef<Path>) -> Command {
    let mut command = run.command(program.as_ref());
    command.env("ROCFETTO_SPOOL_DIR", run.path("spools"));
    // The runtime's own allocations would blur the counts.
    command.env("ROCFETTO_MEMORY_ALLOCATION_TRACE", "0");
    command
}

/// `rocfetto run`, up to the program.
fn launcher(run: &Run, source: &str) -> Command {
    let mut command = command(run, ROCFETTO);
    command.args(["run", "-o", TRACE, "--device-source", source, "--"]);
    command
}

/// A scene of scenes.hip under the launcher.
fn traced(run: &Run, rocm: Rocm, source: &str, scene: &str) -> Command {
    let mut command = launcher(run, source);
    command.arg(scenes(rocm)).args(scene.split(' '));
    command
}

/// A scene that only HSA's own list of tools has us trace.
fn alone(run: &Run, rocm: Rocm, source: &str, scene: &str) -> Command {
    let mut command = command(run, scenes(rocm));
    command
        .args(scene.split(' '))
        .env("HSA_TOOLS_LIB", &*TOOL_LIBRARY)
        .env("ROCFETTO_OUTPUT", TRACE)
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

/// What is left in the spool folder.
fn leftovers(run: &Run) -> Vec<PathBuf> {
    let list = |folder: PathBuf| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    list(run.path("spools")).flat_map(list).collect()
}

fn spools(run: &Run) -> usize {
    let is_spool = |path: &PathBuf| path.extension().is_some_and(|it| it == "spool");
    leftovers(run).into_iter().filter(is_spool).count()
}

/// Waits for `count` lines of `ready PID`.
fn ready(child: &Child, count: usize) -> Vec<i32> {
    let pids = || -> Vec<i32> {
        let stdout = child.stdout();
        let lines = stdout.split_inclusive('\n');
        lines
            .filter_map(|line| {
                line.strip_prefix("ready ")?
                    .strip_suffix('\n')?
                    .parse()
                    .ok()
            })
            .collect()
    };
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

#[track_caller]
fn assert_says(output: &Output, text: &str) {
    assert!(output.stderr.contains(text), "no {text:?} in {output}");
}
