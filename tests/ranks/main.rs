//! Jobs on many GPUs: RCCL's collectives, late and missing ranks, and the metrics of GPUs.

mod corpus;
mod field;
mod metrics;
mod smi;

use serde_json::Value;
use testbed::{Perfetto, Rocm, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const ROCM: Rocm = Rocm::V7_2;

fn compile(name: &str, flags: &[&str]) -> std::path::PathBuf {
    ROCM.compile(format!("tests/ranks/programs/{name}"), flags)
}

fn summary(run: &Run, files: &[impl AsRef<std::ffi::OsStr>]) -> Value {
    let mut command = run.command_without_gpu(ROCFETTO);
    let output = command
        .args(["summary", "--format=json"])
        .args(files)
        .succeeds();
    serde_json::from_str(&output.stdout).unwrap()
}

fn finding<'a>(summary: &'a Value, kind: &str) -> Option<&'a Value> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == kind)
}

fn load(run: &Run, file: &str) -> Perfetto {
    let trace = Perfetto::load(run.path(file));
    trace.check();
    trace
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(
        (found - expected).abs() <= share * expected.abs(),
        "{found} is not {expected}"
    );
}
