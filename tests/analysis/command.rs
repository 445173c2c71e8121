//! How the commands behave, on the trace of the demo program.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{ROCFETTO, Traced, assert_tables_equal_sql, int, list};

fn pipeline() -> Traced {
    Traced::example("hip/pipeline.hip", &["3"])
}

fn keys(object: &Value) -> String {
    let keys = object.as_object().unwrap().keys();
    let mut keys: Vec<_> = keys.map(String::as_str).collect();
    keys.sort_unstable();
    keys.join(" ")
}

#[test]
fn the_figures_are_those_of_the_importer_and_the_device() {
    let trace = pipeline();
    let summary = trace.json(&["summary", "--tree"]);
    assert_tables_equal_sql(&summary, &trace.file);

    let kernels = list(&summary["tables"][0]["rows"]).iter();
    let own = kernels.filter(|row| !row["name"].as_str().unwrap().starts_with("__amd_rocclr"));
    let counted: i64 = own.map(|row| int(&row["count"])).sum();
    assert_eq!(counted, trace.run.truth().program_kernels().count() as i64);

    let in_tree: i64 = list(&summary["tree"])
        .iter()
        .map(|b| int(&b["device_ns"]))
        .sum();
    let work = list(&summary["tables"])[..2].iter();
    assert_eq!(
        in_tree,
        work.map(|table| int(&table["total_ns"])).sum::<i64>()
    );
}

#[test]
fn json_keeps_its_keys() {
    let trace = pipeline();
    let (summary, path) = (trace.json(&["summary"]), trace.json(&["critical-path"]));
    assert_eq!([&summary["version"], &path["version"]], [1, 1]);
    let expected = [
        (
            &summary,
            "collectives duration_ns failed_calls findings gaps gpu_metrics gpu_time_by_line \
             gpu_time_by_operator gpus graph_nodes graphs hangs healthy idle late_ranks memory notes \
             processes ranks start_ns steps straggler subject tables version",
        ),
        (&summary["processes"][0], "host name pid rank report"),
        (
            &summary["gpus"][0],
            "compute_ns duration_ns exposed_communication_ns exposed_copy_ns gpu idle_by_cause \
             idle_ns launch_latency launch_latency_when_idle paused_ns process start_ns \
             untimed_replays_ns",
        ),
        (
            &summary["findings"][0],
            "advice at_ns cost_ns doubt frame gain_ns kind name operator percent range text",
        ),
        (
            &summary["steps"],
            "count duration_ns median_ns name p99_ns slow slow_count source start_ns start_up_ns steady untimed \
             warm_up warm_up_ns",
        ),
        (
            &summary["idle"][0],
            "activity blocked caller cause gaps range total_ns",
        ),
        (
            &summary["gaps"][0],
            "activity blocked caller cause duration_ns gpu next_work process range start_ns tid",
        ),
        (
            &summary["tables"][0]["rows"][0],
            "count max_ns mean_ns median_ns min_ns name p99_ns stddev_ns total_ns",
        ),
        (
            &path,
            "doubt duration_ns gpu_busy_ns rows start_ns synchronizations version",
        ),
        (&path["rows"][0], "kind name process steps total_ns"),
    ];
    for (object, expected) in expected {
        assert_eq!(keys(object), expected);
    }
}

#[test]
fn text_fits_the_terminal_and_a_closed_pipe_ends_it_quietly() {
    let trace = pipeline();
    for words in [&["summary"][..], &["summary", "--tree"], &["critical-path"]] {
        let text = trace.command(words).env("COLUMNS", "80").succeeds().stdout;
        let widest = text.lines().map(|line| line.chars().count()).max();
        assert!(matches!(widest, Some(60..=80)), "{text}");

        for format in ["text", "json", "csv"] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let mut command = Command::new(ROCFETTO);
            command.args(words).arg(&trace.file).args(["-f", format]);
            let output = command
                .stdout(writer)
                .stdin(Stdio::null())
                .output()
                .unwrap();
            assert!(
                output.status.success() && output.stderr.is_empty(),
                "{output:?}"
            );
        }
    }
}

#[test]
fn the_copy_never_replaces_the_trace_and_has_one_path() {
    let mut trace = pipeline();
    let before = std::fs::read(&trace.file).unwrap();
    let refused = trace
        .command(&["critical-path", "-o", "out.perfetto-trace"])
        .output();
    assert!(refused.stderr.contains("is also an input"), "{refused}");
    assert_eq!(std::fs::read(&trace.file).unwrap(), before);

    let mut paths = Vec::new();
    for copy in ["once", "twice"] {
        let path = trace.json(&["critical-path", "-o", copy]);
        trace.file = trace.run.path(copy);
        let slices = testbed::Perfetto::load(&trace.file).check().count("slice");
        paths.push((path, slices));
    }
    assert_eq!(paths[0], paths[1]);
}

#[test]
fn memory_has_its_peak_and_its_leak() {
    let trace = Traced::example("../tests/analysis/leak.hip", &[]);
    let summary = trace.json(&["summary"]);
    let mut pools = list(&summary["memory"]).iter();
    let gpu = pools.find(|pool| pool["agent"] == "GPU 0").unwrap();
    let leak = &gpu["largest_never_freed"][0];
    assert_eq!(leak["bytes"], 2 << 20, "{gpu:#}");
    assert_eq!(leak["range"], "cache");
    // The runtime may keep some memory of its own.
    assert_eq!(
        int(&gpu["peak_bytes"]) - int(&gpu["never_freed_bytes"]),
        5 << 20
    );
}

#[test]
fn a_window_has_the_memory_that_was_allocated_before_it() {
    let trace = Traced::example("../tests/analysis/leak.hip", &[]);
    let gpu = |words: &[&str]| {
        let summary = trace.json(words);
        let mut pools = list(&summary["memory"]).iter();
        pools.find(|pool| pool["agent"] == "GPU 0").unwrap().clone()
    };
    let (whole, window) = (gpu(&["summary"]), gpu(&["summary", "--range", "hipFree"]));
    assert_eq!(window["allocations"], 0, "{window:#}");
    assert_eq!(window["peak_bytes"], whole["peak_bytes"]);
}

#[test]
fn copies_have_their_bytes() {
    let trace = pipeline();
    let summary = trace.json(&["summary"]);
    let rows = testbed::Perfetto::load(&trace.file).query(
        "SELECT name, sum(extract_arg(arg_set_id, 'debug.copy_bytes')) AS bytes, sum(dur) AS time
         FROM slice WHERE category = 'memory_copy' GROUP BY name ORDER BY time DESC",
    );
    let copies = list(&summary["tables"][1]["rows"]);
    assert!(copies.len() == rows.len() && !rows.is_empty());
    for (copy, row) in copies.iter().zip(&rows) {
        assert_eq!(int(&copy["bytes"]), row.int("bytes"));
        let expected = row.int("bytes") as f64 * 1e9 / row.int("time") as f64;
        assert!((copy["bytes_per_second"].as_f64().unwrap() - expected).abs() < 1.0);
    }
}
