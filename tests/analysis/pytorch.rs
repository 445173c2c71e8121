//! Traces that the PyTorch profiler recorded on AMD hardware.

use crate::{Traced, assert_tables_equal_sql, int, list};

/// The whole, compute, other work and idle time in µs, as printed by hta_split.py.
const HTA: [(&str, [f64; 4]); 5] = [
    ("mi250_minitoy", [8911.9, 110.9, 38.2, 8762.8]),
    ("mi300_qwen1.5_0.5b", [47085.8, 43062.0, 0.8, 4023.0]),
    ("mi300_resnet_train", [86567.7, 25739.3, 58262.8, 2565.7]),
    ("vllm_decode_graph", [10743.2, 10674.5, 43.2, 25.5]),
    ("xdit_sd35", [1171628.7, 712014.0, 475.7, 459138.9]),
];

fn recorded(name: &str) -> Option<Traced> {
    testbed::recorded_trace(name).map(Traced::existing)
}

#[test]
fn the_time_split_is_that_of_holistic_trace_analysis() {
    for (name, expected) in HTA {
        let Some(trace) = recorded(name) else { return };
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

#[test]
fn a_training_job_has_exposed_communication_on_its_path() {
    let Some(trace) = recorded("mi300_resnet_train") else {
        return;
    };
    let path = trace.json(&["critical-path", "-o", "copy"]);
    assert_eq!(path["rows"][0]["kind"], "communication", "{path:#}");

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
