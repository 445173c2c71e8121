//! `--cpu-sampling` in C++.

use testbed::{Run, TRACE};

use crate::{PerfEvents, ROCFETTO, Traced, rocfetto, samples, scene};

#[test]
fn the_first_finding_names_the_function_that_the_gpu_waits_for_and_not_the_longest() {
    for options in [
        &["--cpu-sampling"][..],
        &["--cpu-sampling=500", "--call-stacks"],
    ] {
        let traced = Traced::timed(PerfEvents::Allowed, 10_000, options, &scene("slow"));
        traced.assert_blames(&["in planted_slow_function "]);
        let summary = traced.summary().to_string();
        let (findings, _) = summary.split_once("\"gaps\"").unwrap();
        assert!(!findings.contains("hidden_behind_the_gpu"), "{findings}");
    }
}

#[test]
fn a_function_gets_as_many_samples_as_its_time_says() {
    let traced = Traced::timed(
        PerfEvents::Allowed,
        10_000,
        &["--cpu-sampling", "500"],
        &scene("slow"),
    );
    let samples = samples(&traced.trace);
    // 100 calls of 4 and of 5 ms, of which the launcher may miss the first few.
    for (function, expected) in [
        ("planted_slow_function", 200),
        ("hidden_behind_the_gpu", 250),
    ] {
        let stack = format!(" main;steps;{function}");
        let count = samples
            .iter()
            .filter(|sample| sample.contains(&stack))
            .count();
        assert!(
            (expected * 6 / 10..expected * 13 / 10).contains(&count),
            "{function}: {count}"
        );
    }
    traced
        .output
        .assert_says(&format!(" {} CPU samples", samples.len()));
    assert_eq!(
        traced
            .trace
            .count("(SELECT DISTINCT utid FROM perf_sample)"),
        1
    );
}

#[test]
fn a_blocked_thread_is_sampled_also_without_perf_events() {
    for perf in [PerfEvents::Allowed, PerfEvents::Refused] {
        let traced = Traced::timed(perf, 10_000, &["--cpu-sampling"], &scene("nap"));
        traced.assert_blames(&["in planted_nap at scenes.hip:"]);
        let is_told = traced.output.stderr.contains("perf events are refused");
        assert_eq!(is_told, perf == PerfEvents::Refused, "{}", traced.output);
    }
}

#[test]
fn the_doctor_says_whether_there_are_perf_events() {
    let run = Run::new();
    for (perf, line) in [
        (PerfEvents::Allowed, "ok       perf events   allowed"),
        (
            PerfEvents::Refused,
            "warning  perf events   refused: Operation not permitted",
        ),
    ] {
        let output = rocfetto(&run, perf)
            .args(["doctor", "--cpu-sampling"])
            .output();
        assert!(output.stdout.contains(line), "{output}");
    }
}

#[test]
fn a_rate_out_of_range_is_refused() {
    let run = Run::new();
    let output = run
        .launcher(ROCFETTO, &["--cpu-sampling=50000"])
        .arg("true")
        .output();
    output
        .assert_says("--cpu-sampling=50000: expected yes, no, or from 2 to 10000 samples a second");
    assert!(!output.status.success() && !run.path(TRACE).exists());
}
