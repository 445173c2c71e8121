//! Other tools' files. What `rocfetto convert` makes of them is read with Perfetto's importer, and
//! compared with a reading of the file that owes nothing to ours.
#![cfg(feature = "cli")]

mod corpus;
mod csv;
mod json;
mod refusals;
mod rocprofv3;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use testbed::{Output, Perfetto, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");

fn data(name: &str) -> PathBuf {
    testbed::workspace().join("tests/data/formats").join(name)
}

/// The text of a file under `tests/data/formats`.
fn text(name: &str) -> String {
    let file = File::open(data(name)).unwrap();
    match name.ends_with(".gz") {
        true => io::read_to_string(GzDecoder::new(file)).unwrap(),
        false => io::read_to_string(file).unwrap(),
    }
}

/// A folder with all that one run of rocprofv3 wrote, unpacked.
fn rocprofv3_run() -> Run {
    let run = Run::new();
    for entry in fs::read_dir(data("rocprofv3")).unwrap() {
        let path = entry.unwrap().path();
        let mut copy = File::create(run.path(path.file_stem().unwrap())).unwrap();
        io::copy(&mut GzDecoder::new(File::open(path).unwrap()), &mut copy).unwrap();
    }
    run
}

/// `$0` is rocfetto.
fn shell(run: &Run, script: &str) -> Output {
    let mut command = run.command_without_gpu("sh");
    command.args(["-c", script, ROCFETTO]).output()
}

/// The converted trace, and what was said before the last line.
#[track_caller]
fn convert(run: &Run, input: impl AsRef<Path>) -> (Perfetto, String) {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.arg("convert").arg(input.as_ref());
    let said = command.args(["-o", "converted"]).succeeds().stderr;
    let trace = Perfetto::load(run.path("converted"));
    trace.check();
    (trace, said[..said.rfind("rocfetto: wrote").unwrap()].into())
}

#[track_caller]
fn dump(run: &Run, input: impl AsRef<Path>) -> Output {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.arg("dump").arg(input.as_ref()).succeeds()
}

#[track_caller]
fn summary(run: &Run, input: impl AsRef<Path>) -> serde_json::Value {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.args(["summary", "--format", "json"]);
    serde_json::from_str(&command.arg(input.as_ref()).succeeds().stdout).unwrap()
}

/// In the form of reference.py's lines.
fn slices(trace: &Perfetto) -> Vec<String> {
    let mut lines = trace.lines(
        "SELECT iif(category IN ('kernel_dispatch', 'memory_copy'), 'gpu ', 'host ') || ts || ' ' ||
                dur || ' ' || iif(category = 'kernel_dispatch', name, '')
                AS line
         FROM slice WHERE category != 'marker_projection'",
    );
    lines.sort();
    lines
}

/// Converts a file, and checks that it has the slices that reference.py's `reader` finds, no more.
#[track_caller]
fn convert_and_compare(run: &Run, reader: &str, input: impl AsRef<Path>) -> (Perfetto, String) {
    let mut python = run.command_without_gpu(testbed::require("python3", "python3"));
    python.arg(testbed::workspace().join("tests/formats/reference.py"));
    let listing = python.arg(reader).arg(input.as_ref()).succeeds().stdout;
    let mut expected: Vec<_> = listing.lines().collect();
    expected.sort();
    assert!(!expected.is_empty());
    let (trace, said) = convert(run, input);
    assert_eq!(slices(&trace), expected);
    (trace, said)
}

/// As `COUNT LAUNCH > CATEGORY`.
fn arrows(trace: &Perfetto) -> Vec<String> {
    let mut lines = trace.lines(
        "SELECT count(*) || ' ' || a.name || ' > ' || b.category AS line
         FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in
         GROUP BY a.name, b.category",
    );
    lines.sort();
    lines
}
