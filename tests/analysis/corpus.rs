//! Other people's traces, from AMD hardware.

use testbed::corpus_trace;

use crate::pytorch::{assert_importer_agrees, assert_time_splits};
use crate::{Traced, assert_first_finding};

/// The whole, compute, other work and idle time in µs, as printed by hta_split.py.
const HTA: [(&str, [f64; 4]); 5] = [
    ("mi250_minitoy", [8911.9, 110.9, 38.2, 8762.8]),
    ("mi300_qwen1.5_0.5b", [47085.8, 43062.0, 0.8, 4023.0]),
    ("mi300_resnet_train", [86567.7, 25739.3, 58262.8, 2565.7]),
    ("vllm_decode_graph", [10743.2, 10674.5, 43.2, 25.5]),
    ("xdit_sd35", [1171628.7, 712014.0, 475.7, 459138.9]),
];

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn the_time_split_is_that_of_holistic_trace_analysis() {
    assert_time_splits(corpus_trace, &HTA);
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn a_training_job_has_exposed_communication_on_its_path() {
    let trace = Traced::existing(corpus_trace("mi300_resnet_train"));
    let path = trace.json(&["critical-path", "-o", "copy"]);
    assert_eq!(path["rows"][0]["kind"], "communication", "{path:#}");
    assert_first_finding(
        &trace.json(&["summary"]),
        "communication",
        &["ncclDevKernel"],
    );
    assert_importer_agrees(&trace, &path);
}
