//! Traces that the PyTorch profiler recorded on real GPUs.

use std::path::PathBuf;

use serde_json::Value;
use testbed::pytorch_trace;

use crate::{Traced, assert_first_finding, assert_tables_equal_sql, int, list, time_on};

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

#[test]
fn the_first_finding_is_what_was_planted() {
    let planted: [(&str, &str, &[&str]); 11] = [
        ("cross_stream", "stream_wait", &["spin_kernel"]),
        ("gc_pause_stack", "stall", &["Python GC"]),
        ("graph_decode", "host_work", &["detokenize"]),
        ("healthy", "kernels", &["healthy", "nvjet"]),
        ("item_after", "kernels", &["healthy"]),
        ("item_before", "synchronization", &["aten::item"]),
        ("pageable", "pageable_copies", &["aten::to"]),
        ("slow_backward", "host_work", &["SlowGradBackward"]),
        ("slow_loader", "host_work", &["DataLoader"]),
        (
            "slow_loader_stack",
            "host_work",
            &["DataLoader", "decode_sample"],
        ),
        ("tiny_ops", "launch_bound", &["bound by launches"]),
    ];
    for (name, kind, words) in planted {
        let summary = Traced::existing(pytorch_trace(name)).json(&["summary"]);
        assert_first_finding(&summary, kind, words);
        assert_eq!(summary["healthy"], kind == "kernels", "{name}");
        assert_eq!(summary["steps"]["count"], 6, "{name}");
    }
}

#[test]
fn the_path_goes_through_the_autograd_thread() {
    let path = Traced::existing(pytorch_trace("slow_backward")).json(&["critical-path"]);
    // It spins for 10 ms in each of six steps.
    assert!(
        time_on(&path, "name", "SlowGradBackward") >= 60_000_000,
        "{path:#}"
    );
}

#[test]
fn text_opens_with_the_findings_and_has_no_raw_category() {
    let text = Traced::existing(pytorch_trace("slow_loader_stack")).text(&["summary"]);
    assert!(
        text.lines().nth(3).unwrap().starts_with("Findings"),
        "{text}"
    );
    for raw in ["cpu_op", "python_function", "void "] {
        assert!(!text.contains(raw), "{text}");
    }
}

#[test]
fn every_command_takes_the_same_part() {
    let trace = Traced::existing(pytorch_trace("graph_decode"));
    for part in [
        ["--range", "cudaGraphLaunch:2-4"],
        ["--range", "ProfilerStep#*:2-4"],
        ["--start", "50%"],
    ] {
        trace.command(&["cut", "-o", "part"]).args(part).succeeds();
        let cut = Traced::existing(trace.run.path("part"));
        for command in ["summary", "critical-path"] {
            assert_eq!(
                trace.json(&[command, part[0], part[1]]),
                cut.json(&[command])
            );
        }
        // A replay has 37 kernels.
        let kernels = int(&cut.json(&["summary"])["tables"][0]["count"]);
        assert!(
            kernels == 3 * 37 || part[0] == "--start" && kernels < 4 * 37,
            "{kernels}"
        );
    }
}
