//! `rocfetto convert`, judged by Perfetto's importer and by PyTorch's tools.
#![cfg(feature = "cli")]

mod analysis;
mod corpus;
mod hardware;
mod hip;
mod queued;
mod round_trip;

use std::path::Path;

use testbed::{Perfetto, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");

/// Returns what the command says.
#[track_caller]
fn convert(run: &Run, input: impl AsRef<Path>, output: &str) -> String {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.arg("convert").arg(input.as_ref());
    command.args(["-o", output]).succeeds().stderr
}

/// As `start+duration name`.
fn slices(trace: &Perfetto, condition: &str) -> Vec<String> {
    let line = "ts || '+' || dur || ' ' || name";
    trace.lines(&format!(
        "SELECT {line} AS line FROM slice WHERE {condition}"
    ))
}

/// As `start > start`.
fn arrows(trace: &Perfetto) -> Vec<String> {
    trace.lines(
        "SELECT a.ts || ' > ' || b.ts AS line
         FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in",
    )
}
