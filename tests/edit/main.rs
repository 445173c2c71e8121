//! `merge`, `cut`, `dump` and `open` as a user runs them. Their logic is tested under src/.
#![cfg(feature = "cli")]

mod files;
mod open;
mod released;

use rocfetto::{Timestamp, Tracer};
use testbed::{Command, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");

fn rocfetto(run: &Run, arguments: &str) -> Command {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.args(arguments.split(' '));
    command
}

/// Runs a command that must fail, and returns its complaint.
#[track_caller]
fn refusal(run: &Run, arguments: &str) -> String {
    let output = rocfetto(run, arguments).output();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output}");
    output.stderr
}

/// Records three steps of 100 ns from `start` on, each with a launch and its kernel.
fn record(run: &Run, name: &str, rank: u32, start: u64) {
    let builder = Tracer::builder().file(run.path(name));
    let tracer = builder.process_name("app").rank(rank).build().unwrap();
    let [markers, calls, kernels] =
        ["marker_api", "hip_api", "kernel_dispatch"].map(|name| tracer.category(name));
    let queue = tracer.device(0, "GPU").queue(0, "queue");
    for step in 0..3 {
        let at = |offset| Timestamp::from_nanos(start + 100 * step + offset);
        let id = tracer.correlation_id();
        calls.slice("launch").launches(id).record(at(10)..at(20));
        markers.slice("step").record(at(0)..at(90));
        let work = kernels.work(&queue, "kernel").launched_by(id);
        work.record(at(130)..at(160));
    }
    tracer.finish().unwrap();
}
