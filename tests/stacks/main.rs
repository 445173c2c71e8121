//! Call stacks, CPU samples, thread states, and the operators and labels of frameworks.

mod calls;
mod field;
mod keeping;
mod python;
mod sampling;
mod states;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;
use testbed::{Command, Output, Perfetto, Rocm, Run, TRACE};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const ROCM: Rocm = Rocm::V7_2;
const SCENES: &str = "scenes.hip";

fn source(name: &str) -> PathBuf {
    testbed::workspace()
        .join("tests/stacks/programs")
        .join(name)
}

/// The frame of this function on the line that has the comment `at: NAME`.
fn frame(function: &str, file: &str, name: &str) -> String {
    let text = std::fs::read_to_string(source(file)).unwrap();
    let is_named = |line: &str| line.ends_with(&format!(" at: {name}"));
    let index = text.lines().position(is_named).expect(name);
    format!("{function} at {}:{}", source(file).display(), index + 1)
}

fn scene_on(rocm: Rocm, name: &str) -> Vec<OsString> {
    let flags = [
        "-std=c++17",
        "-g",
        "-lhiprtc",
        "-Wno-deprecated-declarations",
    ];
    vec![rocm.compile(source(SCENES), &flags).into(), name.into()]
}

fn scene(name: &str) -> Vec<OsString> {
    scene_on(ROCM, name)
}

fn launcher_library() -> PathBuf {
    ROCM.compile(source("launcher.hip"), &["-shared", "-fPIC"])
}

fn script(python: &Path, name: &str, argument: &str) -> Vec<OsString> {
    let words = [
        source(name).into(),
        launcher_library().into(),
        argument.into(),
    ];
    [ROCM.wrap(python), words.into()].concat()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PerfEvents {
    Allowed,
    Refused,
}

/// The command, on the virtual GPU.
fn rocfetto(run: &Run, perf: PerfEvents) -> Command {
    if perf == PerfEvents::Allowed {
        return run.command(ROCFETTO);
    }
    let mut command = run.command(ROCM.compile(source("without_perf.c"), &[]));
    command.arg(ROCFETTO);
    command
}

/// A finished run.
struct Traced {
    run: Run,
    output: Output,
    trace: Perfetto,
}

impl Traced {
    fn new(options: &[&str], program: &[OsString]) -> Self {
        Self::timed(PerfEvents::Allowed, 10, options, program)
    }

    /// Each kernel takes so many microseconds. It must succeed, and lose nothing.
    fn timed(perf: PerfEvents, kernel_micros: u64, options: &[&str], program: &[OsString]) -> Self {
        let run = Run::new();
        let output = (rocfetto(&run, perf).args(["run", "-o", TRACE]))
            .args(options)
            .arg("--")
            .args(program)
            .env("VGPU_KERNEL_NS", (kernel_micros * 1000).to_string())
            .env("VGPU_REAL_TIME", "1")
            .succeeds();
        output.assert_says(" 0 lost");
        Self::of(run, output)
    }

    fn of(run: Run, output: Output) -> Self {
        let trace = Perfetto::load(run.path(TRACE));
        trace.check();
        Self { run, output, trace }
    }

    fn stacks(&self, condition: &str) -> Vec<Vec<String>> {
        stacks(&self.trace, condition)
    }

    fn kernel_stacks(&self) -> Vec<Vec<String>> {
        self.stacks("category = 'kernel_dispatch'")
    }

    fn command(&self, words: &[&str]) -> String {
        let mut command = self.run.command_without_gpu(ROCFETTO);
        command.args(words).succeeds().stdout
    }

    fn summary(&self) -> Value {
        serde_json::from_str(&self.command(&["summary", "--format=json", TRACE])).unwrap()
    }

    /// The first finding that is not about cores, which other tests take away at any time. They can
    /// leave too little for a finding, and then it is the first such cause of idle time.
    #[track_caller]
    fn assert_blames(&self, words: &[&str]) {
        let summary = self.summary();
        let first_own = |table: &str, kind: &str| {
            let mut rows = summary[table].as_array().unwrap().iter();
            rows.find(|row| row[kind] != "no_core")
        };
        let first = match (first_own("findings", "kind"), first_own("idle", "cause")) {
            (Some(finding), _) => finding["text"].to_string(),
            (None, Some(idle)) => {
                let state = if idle["blocked"] == true {
                    "blocked"
                } else {
                    "busy"
                };
                format!("{state} in {}", idle["activity"].as_str().unwrap_or(""))
            }
            (None, None) => String::new(),
        };
        assert!(
            words.iter().all(|word| first.contains(word)),
            "{:#}\n{:#}",
            summary["findings"],
            summary["idle"]
        );
    }
}

/// Those of these slices, in the order of time.
fn stacks(trace: &Perfetto, condition: &str) -> Vec<Vec<String>> {
    let rows = trace.query(&format!(
        "SELECT coalesce(extract_arg(arg_set_id, 'debug.stack'), '') AS stack FROM slice
         WHERE {condition} ORDER BY ts"
    ));
    let frames = |row: &testbed::Row| row.text("stack").lines().map(String::from).collect();
    rows.iter().map(frames).collect()
}

/// The time, thread and functions of each sample as the importer has them, the outermost first.
fn samples(trace: &Perfetto) -> Vec<String> {
    trace.lines(
        "WITH RECURSIVE path(id, functions) AS (
             SELECT site.id, frame.name FROM stack_profile_callsite site
             JOIN stack_profile_frame frame ON frame.id = site.frame_id WHERE site.parent_id IS NULL
           UNION ALL
             SELECT site.id, path.functions || ';' || frame.name FROM stack_profile_callsite site
             JOIN path ON path.id = site.parent_id
             JOIN stack_profile_frame frame ON frame.id = site.frame_id)
         SELECT ts || ' ' || tid || ' ' || functions AS line FROM perf_sample
         JOIN path ON path.id = callsite_id JOIN thread USING (utid)",
    )
}
