//! Options, output paths, ranks, config files and the doctor, as a user meets them.

mod configs;
mod doctor;
mod options;
mod paths;
mod ranks;
mod self_test;

use std::fs;
use std::path::{Path, PathBuf};

use testbed::{Command, Perfetto, Rocm, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const DEFAULT_NAME: &str = "rocfetto.perfetto-trace";
const STEPS: &str = "slice WHERE category = 'kernel_dispatch' AND name = 'step'";

/// It launches 3 kernels, or as many as its first argument says, and exits with its second.
fn program() -> PathBuf {
    Rocm::V7_2.compile("tests/config/programs/launches.hip", &[])
}

/// A command on the virtual GPU, with arguments that hold no space.
fn command(run: &Run, program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = run.command(program.as_ref());
    command.args(arguments.split_whitespace());
    command
}

/// `rocfetto run FLAGS -- launches`
fn traced(run: &Run, flags: &str) -> Command {
    let mut traced = command(run, ROCFETTO, &format!("run {flags} --"));
    traced.arg(program());
    traced
}

/// `rocfetto run FLAGS -- sh -c SCRIPT`, in which `$0` is the program and `$1` is rocfetto.
fn traced_script(run: &Run, flags: &str, script: &str) -> Command {
    let mut traced = command(run, ROCFETTO, &format!("run {flags} -- sh -c"));
    traced.arg(script).arg(program()).arg(ROCFETTO);
    traced
}

/// The program with the tool library and no launcher.
fn alone(run: &Run) -> Command {
    let library = command(run, ROCFETTO, "lib-path").succeeds().stdout;
    let mut alone = command(run, program(), "");
    alone.env("HSA_TOOLS_LIB", library.trim());
    alone
}

/// Every file under the run's folder, sorted.
fn files(run: &Run) -> Vec<String> {
    let (mut found, mut folders) = (Vec::new(), vec![run.folder().to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            match path.is_dir() {
                true => folders.push(path),
                false => found.push(
                    path.strip_prefix(run.folder())
                        .unwrap()
                        .display()
                        .to_string(),
                ),
            }
        }
    }
    found.sort();
    found
}

/// How many of the program's kernels Perfetto finds in a file.
fn steps(run: &Run, file: &str) -> usize {
    Perfetto::load(run.path(file)).check().count(STEPS)
}

/// Our own lines on stderr, where the runtime has its say too.
fn said(output: &testbed::Output) -> Vec<&str> {
    let lines = output.stderr.lines();
    lines
        .filter(|line| line.starts_with("rocfetto: "))
        .collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
