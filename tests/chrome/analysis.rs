//! HolisticTraceAnalysis, which is made for the PyTorch profiler's traces, reads ours.

use rocfetto::{Timestamp, Tracer};
use serde_json::json;
use testbed::Run;

use crate::convert;

/// Spelt out, to leave out JupyterLab, which it asks for and does not import.
const REQUIREMENTS: &[&str] = &[
    "--no-deps",
    "--no-compile",
    "HolisticTraceAnalysis==0.5.0",
    "narwhals==2.31.0",
    "networkx==3.6.1",
    "numpy==2.4.6",
    "packaging==26.4",
    "pandas==2.3.3",
    "plotly==7.3.0",
    "psutil==7.2.2",
    "pydot==4.0.1",
    "pyparsing==3.3.4",
    "python-dateutil==4.0.0",
    "pytz==2026.6",
    "PyYAML==6.0.5",
    "tzdata==2026.6",
];

#[test]
fn holistic_trace_analysis_finds_the_times_and_launches() {
    let run = Run::new();
    let builder = Tracer::builder().file(run.path("t.pftrace"));
    let tracer = builder.rank(5).build().unwrap();
    let queue = tracer.device(0, "GPU").queue(0, "queue");
    let at = |micros: u64| Timestamp::from_nanos(1_000_000 + 1000 * micros);
    for (call, called, category, name, start, end) in [
        (
            "hipMemcpyAsync",
            0,
            "memory_copy",
            "CopyHostToDevice",
            15,
            40,
        ),
        ("hipLaunchKernel", 20, "kernel_dispatch", "gemm", 50, 150),
        ("hipLaunchKernel", 40, "kernel_dispatch", "relu", 160, 190),
    ] {
        let (id, calls) = (tracer.correlation_id(), tracer.category("hip_api"));
        let launch = calls.slice(call).launches(id);
        launch.record(at(called)..at(called + 10));
        let category = tracer.category(category);
        let work = category.work(&queue, name).launched_by(id);
        work.record(at(start)..at(end));
    }
    tracer.finish().unwrap();
    convert(&run, "t.pftrace", "t.json.gz");

    let script = run.write("analysis.py", include_str!("analysis.py"));
    let mut python = run.command_without_gpu(testbed::python(REQUIREMENTS));
    let output = python.arg(script).arg(run.folder()).succeeds();
    let found: serde_json::Value =
        serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap();
    let expected = json!({
        "rank": 5, "compute": 130.0, "other": 25.0, "idle": 20.0, "delays": [15.0, 30.0, 120.0],
    });
    assert_eq!(found, expected);
}
