//! Each example has one planted bottleneck, which both commands must name.
//!
//! A loaded machine only makes things longer, so times are held against lower bounds.

use serde_json::Value;
use testbed::Perfetto;

use crate::{
    MS, Traced, assert_first_finding, assert_tables_equal_sql, first_own, int, list, time_on,
};

fn example(name: &str, arguments: &[&str]) -> Traced {
    Traced::example(&format!("bottlenecks/{name}.hip"), arguments)
}

/// The row of a kind with the most time. Of all kinds, that could be the start of the runtime.
fn first<'a>(path: &'a Value, kind: &str) -> &'a Value {
    let mut rows = list(&path["rows"]).iter();
    rows.find(|row| row["kind"] == kind).unwrap()
}

#[test]
fn a_slow_host_loop() {
    let trace = example("slow_host", &[]);
    let summary = trace.json(&["summary"]);
    let blamed = first_own(&summary["idle"]);
    assert_first_finding(&summary, "host_work", &["load_batch"]);
    assert_eq!(summary["steps"]["count"], 10);
    assert_eq!(blamed["cause"], "late_launch", "{summary:#}");
    assert_eq!(
        [&blamed["activity"], &blamed["range"]],
        ["load_batch", "step"]
    );
    let text = trace.text(&["summary"]);
    assert!(
        text.contains("late launch: blocked in load_batch (in step)"),
        "{text}"
    );

    let path = trace.json(&["critical-path"]);
    assert!(time_on(&path, "name", "train(int)") < 50 * MS, "{path:#}");
    assert!(time_on(&path, "name", "load_batch") >= 300 * MS, "{path:#}");
}

#[test]
fn a_needless_sync() {
    let trace = example("needless_sync", &[]);
    let summary = trace.json(&["summary"]);
    let blamed = first_own(&summary["idle"]);
    assert_first_finding(
        &summary,
        "synchronization",
        &["hipStreamSynchronize", "load_batch"],
    );
    assert_eq!(blamed["cause"], "synchronization", "{summary:#}");
    assert_eq!(blamed["activity"], "hipStreamSynchronize");
    assert_tables_equal_sql(&summary, &trace.file);

    let path = trace.json(&["critical-path"]);
    let call = &path["synchronizations"][0];
    assert_eq!(call["name"], "hipStreamSynchronize", "{path:#}");
    assert!(int(&call["cost_ns"]) >= 150 * MS, "{path:#}");

    let fixed = example("needless_sync", &["--fixed"]);
    let gpu = &fixed.json(&["summary"])["gpus"][0];
    assert_eq!(gpu["idle_by_cause"]["synchronization_ns"], 0);
    assert!(list(&fixed.json(&["critical-path"])["synchronizations"]).is_empty());
}

#[test]
fn a_long_kernel_on_one_of_two_streams() {
    let trace = example("long_kernel", &[]);
    let summary = trace.json(&["summary"]);
    assert_first_finding(&summary, "kernels", &["these kernels: attention"]);
    let kernels = &summary["tables"][0];
    assert_eq!(kernels["rows"][0]["name"], "attention(int)", "{kernels:#}");

    let path = trace.json(&["critical-path", "-o", "copy.perfetto-trace"]);
    assert_eq!(first(&path, "kernel")["name"], "attention(int)", "{path:#}");
    assert!(
        time_on(&path, "name", "attention(int)") >= 440 * MS,
        "{path:#}"
    );
    assert!(time_on(&path, "name", "embed(int)") < int(&kernels["rows"][1]["total_ns"]) / 2);

    // The copy is the same trace, with the path as one unbroken row of slices.
    let (original, copy) = (&trace.file, trace.run.path("copy.perfetto-trace"));
    let (original, copy) = (Perfetto::load(original), Perfetto::load(copy));
    copy.check();
    for kept in ["slice WHERE category != 'critical_path'", "flow"] {
        assert_eq!(copy.count(kept), original.count(kept));
    }
    let shown = copy.row(
        "SELECT min(ts) AS start, sum(dur) AS total, max(ts + dur) - min(ts) AS extent,
                max(depth) AS depth
         FROM slice JOIN track ON track.id = track_id WHERE track.name = 'Critical path'",
    );
    let (start, duration) = (int(&path["start_ns"]), int(&path["duration_ns"]));
    let shown = ["start", "total", "extent", "depth"].map(|column| shown.int(column));
    assert_eq!(shown, [start, duration, duration, 0]);
}

#[test]
fn a_slow_rank() {
    let trace = example("slow_rank", &[]);
    let summary = trace.json(&["summary"]);
    assert_eq!(list(&summary["ranks"]).len(), 3, "{summary:#}");
    assert_eq!(summary["straggler"]["rank"], 1, "{summary:#}");
    assert_first_finding(&summary, "straggler", &["rank 1"]);
    assert!(trace.text(&["summary"]).contains("The straggler is rank 1"));
    assert_tables_equal_sql(&summary, &trace.file);

    let alone = trace.json(&["summary", "--rank", "1"]);
    assert_eq!(list(&alone["gpus"]), [summary["gpus"][1].clone()]);
    assert_eq!(alone["tables"][0]["count"], 6);
    let refused = trace.command(&["summary", "--rank", "7"]).output();
    assert!(
        refused.stderr.contains("has no rank 7, only 0, 1, 2"),
        "{refused}"
    );

    let path = trace.json(&["critical-path"]);
    let kernel = first(&path, "kernel");
    assert_eq!(kernel["process"]["rank"], 1, "{path:#}");
    assert!(int(&kernel["total_ns"]) >= 290 * MS, "{path:#}");
}
