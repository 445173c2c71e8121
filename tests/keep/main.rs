//! Windows, the flight recorder and size limits, with Perfetto's importer as the judge.

mod deaths;
mod embedded;
mod pauses;
mod recorder;
mod rotation;
mod windows;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use testbed::{Command, Output, Perfetto, Rocm, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
/// Its extension is not the default one, and parts and snapshots must keep it.
const TRACE: &str = "out.pftrace";

static SCRIPT: LazyLock<PathBuf> =
    LazyLock::new(|| Rocm::V7_2.compile("tests/keep/programs/script.hip", &["-lroctx64"]));

/// `rocfetto` with these words.
fn rocfetto(run: &Run, words: &str) -> Command {
    let mut command = run.command(ROCFETTO);
    command.args(words.split_whitespace());
    command
}

/// `rocfetto run` on a shell line, in which `$S` is `programs/script.hip`.
fn traced(run: &Run, flags: &str, line: &str) -> Command {
    let mut command = rocfetto(run, &format!("run -o {TRACE} {flags} -- sh -c"));
    command.arg(line).env("S", &*SCRIPT);
    command
}

/// The script with the tool library and no launcher.
fn alone(run: &Run, script: &str) -> Command {
    let mut command = run.without_launcher(&testbed::tool_library(ROCFETTO), &*SCRIPT);
    command
        .args(script.split_whitespace())
        .env("ROCFETTO_OUTPUT", TRACE);
    command
}

fn checked(path: impl AsRef<Path>) -> Perfetto {
    let trace = Perfetto::load(path);
    trace.check();
    trace
}

/// The digits of the script's kernels, in order of time.
fn kernels(trace: &Perfetto) -> String {
    let rows = trace.query(
        "SELECT name FROM slice WHERE category = 'kernel_dispatch' AND name GLOB '*k<*' ORDER BY ts",
    );
    let names = rows.iter().flat_map(|row| row.text("name").chars());
    names.filter(char::is_ascii_digit).collect()
}

fn without_arrow(trace: &Perfetto) -> usize {
    trace
        .count("slice WHERE category = 'kernel_dispatch' AND id NOT IN (SELECT slice_in FROM flow)")
}

/// The traces that the run has left in its folder. Its spool folder must be empty.
fn files(run: &Run) -> Vec<String> {
    assert!(run.spool_files().is_empty(), "{:?}", run.spool_files());
    let mut names: Vec<String> = fs::read_dir(run.folder())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.starts_with("out"))
        .collect();
    names.sort();
    names
}

fn bytes(run: &Run, name: &str) -> u64 {
    fs::metadata(run.path(name)).unwrap().len()
}

fn last_line(output: &Output) -> &str {
    output.said().pop().unwrap()
}

/// The numbers of the marks in a finished file, for each process. It is far quicker than Perfetto.
fn marks(run: &Run, name: &str) -> BTreeMap<u64, Vec<u64>> {
    let output = rocfetto(run, &format!("convert {name} -o marks.json")).succeeds();
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    let json: serde_json::Value =
        serde_json::from_slice(&fs::read(run.path("marks.json")).unwrap()).unwrap();
    let mut marks = BTreeMap::<_, Vec<_>>::new();
    for event in json["traceEvents"].as_array().unwrap() {
        if let Some(number) = event["name"].as_str().and_then(|it| it.strip_prefix('#')) {
            let own = marks.entry(event["pid"].as_u64().unwrap()).or_default();
            own.push(number.parse().unwrap());
        }
    }
    marks
}

#[track_caller]
fn assert_consecutive(numbers: &[u64]) {
    let fault = numbers.windows(2).find(|pair| pair[1] != pair[0] + 1);
    assert_eq!(fault, None, "a gap or a duplicate");
}
