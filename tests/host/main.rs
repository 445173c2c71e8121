//! HSA calls, memory, scratch and markers, and what a slice tells, on the real runtimes.

mod markers;

use std::path::{Path, PathBuf};

use testbed::{Command, Output, Perfetto, Rocm, Run};

const TRACE: &str = "out.perfetto-trace";
const VERSIONS: [Rocm; 2] = [Rocm::V7_2, Rocm::V6_4];

fn compile(rocm: Rocm, name: &str, flags: &[&str]) -> PathBuf {
    rocm.compile(Path::new("tests/host/programs").join(name), flags)
}

/// `rocfetto run` with these flags, ready for the program's arguments.
fn traced(run: &Run, flags: &[&str], program: &Path) -> Command {
    let mut command = run.command(env!("CARGO_BIN_EXE_rocfetto"));
    command
        .env("ROCFETTO_SPOOL_DIR", run.folder())
        .args(["run", "-o", TRACE])
        .args(flags)
        .arg("--")
        .arg(program);
    command
}

fn load(run: &Run) -> Perfetto {
    Perfetto::load(run.path(TRACE))
}

/// Runs a program that takes no arguments, and loads a trace that Perfetto has no objection to.
fn trace(flags: &[&str], program: &Path) -> (Perfetto, Output) {
    let run = Run::new();
    let output = traced(&run, flags, program).succeeds();
    let trace = load(&run);
    trace.check();
    (trace, output)
}

/// The column `x` of a query.
fn texts(trace: &Perfetto, sql: &str) -> Vec<String> {
    let rows = trace.query(sql);
    rows.iter().map(|row| row.text("x").to_owned()).collect()
}
