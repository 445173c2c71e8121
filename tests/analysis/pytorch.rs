//! Traces that the PyTorch profiler recorded on real GPUs.

use std::path::PathBuf;

use serde_json::Value;
use testbed::pytorch_trace;

use crate::{Traced, assert_tables_equal_sql, int, list};

/// Each trace's name, and its whole, compute, other work and idle time in µs, as printed by hta_split.py.
pub(crate) fn assert_time_splits(trace_of: fn(&str) -> PathBuf, splits: &[(&str, [f64; 4])]) {
    for &(name, expected) in splits {
        let trace = Traced::existing(trace_of(name));
        let summary = trace.json(&["summary"]);
        let [gpu] = list(&summary["gpus"]) else {
            panic!("{name} has one GPU: {:#}", summary["gpus"]);
        };
        let micros = |key: &str| int(&gpu[key]) as f64 / 1e3;
        let other = micros("exposed_communication_ns") + micros("exposed_copy_ns");
        let found = [
            micros("duration_ns"),
            micros("compute_ns"),
            other,
            micros("idle_ns"),
        ];
        let agree = (found.iter().zip(expected)).all(|(found, hta)| (found - hta).abs() < 0.1);
        assert!(agree, "{name}: {found:?} against {expected:?}");
    }
}

/// `path` is the critical path, of which the command has written `copy`.
pub(crate) fn assert_importer_agrees(trace: &Traced, path: &Value) {
    trace
        .command(&["convert", "-o", "converted.perfetto-trace"])
        .succeeds();
    let converted = trace.run.path("converted.perfetto-trace");
    assert_tables_equal_sql(&trace.json(&["summary"]), &converted);
    let copy = testbed::Perfetto::load(trace.run.path("copy"));
    let shown = copy
        .check()
        .row("SELECT sum(dur) AS total FROM slice WHERE category = 'critical_path'");
    assert_eq!(shown.int("total"), int(&path["duration_ns"]));
}

#[test]
fn the_time_split_is_that_of_holistic_trace_analysis() {
    assert_time_splits(
        pytorch_trace,
        &[
            ("cross_stream", [101735.5, 100060.1, 889.2, 786.2]),
            ("gc_pause_stack", [272256.4, 52920.0, 803.9, 218532.5]),
            ("graph_decode", [4383.4, 906.0, 8.7, 3468.8]),
            ("healthy", [54730.2, 53308.8, 791.5, 629.9]),
            ("item_after", [55472.3, 54013.1, 775.4, 683.9]),
            ("item_before", [58725.8, 43532.7, 676.1, 14517.0]),
            ("pageable", [120591.0, 48109.5, 70014.0, 2467.4]),
            ("slow_backward", [72586.9, 1162.1, 19.1, 71405.7]),
            ("slow_loader", [223309.2, 48484.1, 799.4, 174025.7]),
            ("slow_loader_stack", [226083.6, 47360.7, 699.6, 178023.3]),
            ("tiny_ops", [15425.6, 1117.7, 0.0, 14307.8]),
        ],
    );
}

#[test]
fn a_healthy_job_has_its_kernels_on_its_path() {
    let trace = Traced::existing(pytorch_trace("healthy"));
    let path = trace.json(&["critical-path", "-o", "copy"]);
    assert_eq!(path["rows"][0]["kind"], "kernel", "{path:#}");
    assert_importer_agrees(&trace, &path);
}
