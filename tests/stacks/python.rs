//! Python's frames.

use std::path::{Path, PathBuf};

use crate::{PerfEvents, Traced, frame, launcher_library, samples, script};

fn system_python() -> PathBuf {
    testbed::python(&[])
}

/// Holds the stacks of many launches against Python's own `traceback`.
pub(crate) fn assert_stacks_are_tracebacks(python: &Path) {
    let traced = Traced::new(&["--call-stacks"], &script(python, "tracebacks.py", ""));
    let tracebacks: Vec<Vec<String>> = serde_json::from_str(&traced.output.stdout).unwrap();
    let native = |function: &str| format!("{function} in {}", launcher_library().display());
    let mut expected: Vec<_> = (tracebacks.into_iter())
        .map(|frames| [vec![native("launch")], frames].concat())
        .collect();
    // The first launch is in a function that native code has called back.
    expected[0].insert(3, native("call_back"));
    let found = traced.stacks("name = 'hipLaunchKernel'");
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(found, expected, "{}", python.display());
    }
}

/// A generator's frame loses its caller at each `yield`, and so while it is read.
pub(crate) fn assert_samples_of_a_generator_are_whole(python: &Path) {
    let program = script(python, "slow_loader.py", "planted_generator");
    let traced = Traced::new(&["--cpu-sampling=500"], &program);
    let mut samples = samples(&traced.trace);
    samples.sort_by_key(|sample| sample.split(' ').next().unwrap().parse::<i64>().unwrap());
    let is_planted = |sample: &String| sample.contains(" <module>;planted_generator");
    let first = samples.iter().position(is_planted).unwrap();
    let last = samples.iter().rposition(is_planted).unwrap();
    assert!(last - first > 20, "{samples:#?}");
    for sample in &samples[first..last] {
        assert!(sample.contains(" <module>"), "{python:?}: {sample}");
    }
}

pub(crate) fn assert_samples_name_the_planted_function(python: &Path, perf: PerfEvents) {
    let program = script(python, "slow_loader.py", "planted_loader");
    let traced = Traced::timed(perf, 500, &["--cpu-sampling", "--call-stacks"], &program);
    traced.assert_blames(&["busy in planted_loader "]);
    let samples = samples(&traced.trace);
    let is_planted = |sample: &&String| sample.contains(" <module>;planted_loader");
    assert!(
        samples.iter().filter(is_planted).count() > 20,
        "{samples:#?}"
    );
    let launch = frame("forward", "slow_loader.py", "forward");
    assert!(
        traced
            .kernel_stacks()
            .iter()
            .all(|stack| stack[1] == launch)
    );
}

#[test]
fn stacks_equal_pythons_own_with_native_frames_in_their_places() {
    assert_stacks_are_tracebacks(&system_python());
}

#[test]
fn the_first_finding_names_a_slow_python_function_also_without_perf_events() {
    for perf in [PerfEvents::Allowed, PerfEvents::Refused] {
        assert_samples_name_the_planted_function(&system_python(), perf);
    }
}

#[test]
fn a_sleep_is_put_down_to_its_line() {
    let program = script(&system_python(), "slow_loader.py", "planted_nap");
    let traced = Traced::timed(PerfEvents::Allowed, 500, &["--cpu-sampling"], &program);
    let line = frame("planted_nap", "slow_loader.py", "nap");
    let (_, number) = line.rsplit_once(':').unwrap();
    traced.assert_blames(&[&format!(
        "blocked in planted_nap at slow_loader.py:{number}"
    )]);
}

#[test]
fn a_generator_that_yields_under_the_reader_leaves_no_half_stack() {
    assert_samples_of_a_generator_are_whole(&system_python());
}
