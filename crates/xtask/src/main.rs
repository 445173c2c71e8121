//! The project's chores, run as `cargo xtask TASK`. Each sets up what it needs.

mod bench;
mod big_traces;
mod bindings;
mod corpus;
mod demo;
mod dist;
mod field;
mod imports;
mod lint;
mod sanitize;
mod test;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// A task's failure is a message for the user.
type Outcome = Result<(), String>;

struct Task {
    name: &'static str,
    arguments: &'static str,
    about: &'static str,
    run: fn(&[String]) -> Outcome,
}

const TASKS: &[Task] = &[
    demo::TASK,
    test::TASK,
    field::TASK,
    corpus::TASK,
    lint::TASK,
    sanitize::TASK,
    bench::TASK,
    big_traces::TASK,
    dist::TASK,
    bindings::TASK,
];

const TARGET: &str = "x86_64-unknown-linux-gnu";
const CONFORMANCE: &str = "tests/conformance";

fn main() -> ExitCode {
    // The testbed reports by panicking. Its messages are for users, who need no backtrace.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("xtask: {}", panic.payload_as_str().unwrap_or("failed"));
    }));
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let name = arguments.first().map_or("help", String::as_str);
    if ["help", "--help", "-h"].contains(&name) {
        print!("{}", usage());
        return ExitCode::SUCCESS;
    }
    let Some(task) = TASKS.iter().find(|task| task.name == name) else {
        eprint!("xtask: there is no task '{name}'\n\n{}", usage());
        return ExitCode::from(2);
    };
    match (task.run)(&arguments[1..]) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("xtask: {message}");
            ExitCode::FAILURE
        }
    }
}

fn usage() -> String {
    let line = |task: &Task| {
        let call = format!("{} {}", task.name, task.arguments);
        format!("  {call:<24}{}\n", task.about)
    };
    format!(
        "usage: cargo xtask TASK\n\n{}",
        TASKS.iter().map(line).collect::<String>()
    )
}

/// Runs a command with our stdout and stderr.
fn run(command: &mut Command) -> Outcome {
    let program = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} failed ({status})")),
        Err(error) => Err(format!("cannot run {program}: {error}")),
    }
}

/// An I/O error's message, with the file that it is about.
fn about(path: &Path) -> impl FnOnce(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// `cargo VERB` for the package in `folder`. It shares what the workspace has built.
fn on_package(verb: &str, folder: &str) -> Command {
    let mut cargo = testbed::cargo();
    cargo
        .arg(verb)
        .arg("--manifest-path")
        .arg(format!("{folder}/Cargo.toml"))
        .env("CARGO_TARGET_DIR", target_dir());
    cargo
}

fn target_dir() -> PathBuf {
    testbed::workspace()
        .join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

#[derive(Clone, Copy)]
enum Profile {
    /// It builds in a fraction of the time, and traces several times slower.
    Demo,
    Release,
}

/// Builds the `rocfetto` command, and returns its path.
fn build_rocfetto(profile: Profile) -> Result<PathBuf, String> {
    let (profile, folder) = match profile {
        Profile::Demo => ("demo", "demo"),
        Profile::Release => ("release", "release"),
    };
    let target = target_dir();
    let mut cargo = testbed::cargo();
    cargo.args(["build", "--package=rocfetto", "--bin=rocfetto"]);
    run(cargo
        .args(["--profile", profile, "--target-dir"])
        .arg(&target))?;
    Ok(target.join(folder).join("rocfetto"))
}
