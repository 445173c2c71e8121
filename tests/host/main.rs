//! HSA calls, memory, scratch and markers, and what a slice tells, on the real runtimes.

mod calls;
mod markers;
mod memory;
mod scratch;
mod slices;

use std::path::{Path, PathBuf};

use testbed::{Command, Output, Perfetto, Rocm, Run, TRACE};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");

fn compile(rocm: Rocm, name: &str, flags: &[&str]) -> PathBuf {
    rocm.compile(Path::new("tests/host/programs").join(name), flags)
}

/// `rocfetto run` with these flags, ready for the program's arguments.
fn traced(run: &Run, flags: &[&str], program: &Path) -> Command {
    let mut command = run.launcher(ROCFETTO, flags);
    command.arg(program);
    command
}

/// `bare.cpp`, traced on its two GPUs.
fn bare(rocm: Rocm, run: &Run, flags: &[&str]) -> Command {
    let mut command = traced(run, flags, &compile(rocm, "bare.cpp", &["-lhsa-runtime64"]));
    command
        .env("VGPU_COUNT", "2")
        .env("VGPU_VIRTUAL_MEMORY", "1");
    command
}

fn earlier_tool(rocm: Rocm) -> PathBuf {
    compile(rocm, "earlier_tool.cpp", &["-shared", "-fPIC"])
}

fn dump(run: &Run) -> String {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.args(["dump", TRACE]).succeeds().stdout
}

/// Loads the run's trace, and checks that the manual knows all its categories and arguments.
fn load(run: &Run) -> Perfetto {
    let trace = Perfetto::load(run.path(TRACE));
    let words = "SELECT DISTINCT substr(key, 7) AS x FROM args WHERE key GLOB 'debug.*'
        AND arg_set_id IN (SELECT arg_set_id FROM slice WHERE category != 'rocfetto')
        UNION SELECT category FROM slice WHERE category NOT NULL";
    for word in texts(&trace, words) {
        let is_listed = include_str!("../../docs/trace.md").contains(&format!("`{word}`"));
        assert!(is_listed, "docs/trace.md lacks `{word}`");
    }
    trace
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

/// The samples of all counters with this name, one track after the other.
fn counter(trace: &Perfetto, name: &str) -> Vec<i64> {
    let rows = trace.query(&format!(
        "SELECT cast(value AS int) AS x FROM counter JOIN counter_track ON counter_track.id = track_id
         WHERE name = '{name}' ORDER BY min(ts) OVER (PARTITION BY track_id), ts"
    ));
    rows.iter().map(|row| row.int("x")).collect()
}
