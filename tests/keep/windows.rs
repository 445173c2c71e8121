//! Windows, as flags, the program and `rocfetto start` open them.

use std::fs;

use testbed::{Run, SOURCES};

use crate::{TRACE, checked, files, kernels, rocfetto, traced, without_arrow};

/// The kernels that a run keeps. Each must have its arrow.
fn kept(flags: &str, script: &str) -> String {
    let run = Run::new();
    let output = traced(&run, flags, &format!("$S {script}")).succeeds();
    assert!(!output.stderr.contains("without"), "{}", output.stderr);
    let trace = checked(run.path(TRACE));
    assert_eq!(without_arrow(&trace), 0);
    kernels(&trace)
}

const STEPS: &str =
    "0 push=step 1 pop push=step 2 pop push=other 3 pop push=step 4 pop push=step 5 pop 6 sync";

#[test]
fn a_window_has_the_work_that_it_launched_however_late_that_is_reported() {
    for source in SOURCES {
        let flags = format!("--device-source {source} --range st*:2-3");
        assert_eq!(kept(&flags, STEPS), "24", "{source}");
    }
}

#[test]
fn a_window_needs_no_recorded_calls() {
    let run = Run::new();
    traced(
        &run,
        "--hip-trace=no --range step:3-",
        &format!("$S {STEPS}"),
    )
    .succeeds();
    assert_eq!(kernels(&checked(run.path(TRACE))), "45");
}

#[test]
fn the_program_chooses_regions() {
    let script = "0 resume 1 resume 2 pause 3 pause 4 pause resume 5 sync";
    assert_eq!(kept("", script), "0125");
    assert_eq!(kept("--selected-regions", script), "125");
    assert_eq!(kept("--selected-regions-ref-count", script), "1235");
}

#[test]
fn a_period_counts_from_the_first_process() {
    let run = Run::new();
    // The second process would be in its own first period, but the run's is over.
    let line = "$S push=early sleep=3000 pop; $S 1 sync";
    traced(&run, "-P 0:3:1,1h:1:1", line).succeeds();
    let trace = checked(run.path(TRACE));
    assert_eq!(kernels(&trace), "");
    assert_eq!(trace.count("slice WHERE name = 'early' AND dur >= 3e9"), 1);
}

#[test]
fn start_and_stop_reach_every_process_and_those_to_come() {
    let run = Run::new();
    let line = "echo idle; while [ ! -e go ]; do sleep 0.01; done
        $S 0 sync say=a0 await=a 1 sync say=a1 await=b resume 3 sync &
        $S say=b0 await=a 1 sync say=b1 await=b 3 sync
        wait; $S 4 sync; echo c0; while [ ! -e c ]; do sleep 0.01; done; $S 5 sync";
    let child = traced(&run, "--start-paused", line).spawn();
    let step = |file: &str, lines: &[&str]| {
        run.write(file, "");
        lines
            .iter()
            .for_each(|line| drop(child.wait_for_stdout(line)));
    };
    child.wait_for_stdout("idle");
    let early = rocfetto(&run, "stop").succeeds();
    assert!(early.stderr.contains("no process on the GPU yet"));
    step("go", &["a0", "b0"]);

    let started = rocfetto(&run, "start").succeeds();
    assert!(started.stderr.contains("in 2 processes"));
    step("a", &["a1", "b1"]);
    rocfetto(&run, &format!("stop {TRACE}")).succeeds();
    fs::copy(run.path(TRACE), run.path("copy")).unwrap();
    step("b", &["c0"]);
    rocfetto(&run, "start").succeeds();
    step("c", &[]);
    assert!(child.wait().status.success());

    for (file, expected) in [("copy", "11"), (TRACE, "115")] {
        let trace = checked(run.path(file));
        assert_eq!((&*kernels(&trace), without_arrow(&trace)), (expected, 0));
    }
    assert_eq!(files(&run), [TRACE]);
}

#[test]
fn an_order_needs_exactly_one_live_run() {
    let run = Run::new();
    let refused = |words: &str, cause: &str| {
        let output = rocfetto(&run, words).output();
        assert_eq!(output.status.code(), Some(1));
        assert!(output.stderr.contains(cause), "{}", output.stderr);
    };
    refused("start", "no run of yours");
    let first = traced(&run, "", "$S say=up await=end").spawn();
    first.wait_for_stdout("up");
    refused("snapshot", "no flight recorder");
    let second = traced(&run, "-o second", "$S say=up await=end").spawn();
    second.wait_for_stdout("up");
    refused("stop", "several runs");
    rocfetto(&run, "stop second").succeeds();
    run.write("end", "");
    assert!(first.wait().status.success() && second.wait().status.success());
    refused("stop second", "no run of yours is writing second");
    refused("stop end", "not a rocfetto trace");
}

#[test]
fn a_window_that_never_opens_is_pointed_out() {
    let run = Run::new();
    let output = traced(&run, "--range setp", &format!("$S {STEPS}")).succeeds();
    assert!(output.stderr.contains("no window opened"));
}

#[test]
fn an_operator_of_emit_nvtx_is_chosen_with_or_without_its_suffixes() {
    let script = "0 'push=aten::add, seq = 1' 1 pop 'push=aten::add, seq = 2' 2 pop 3 sync";
    assert_eq!(kept("--range aten::add", script), "12");
    assert_eq!(kept("--range aten::add,*2", script), "2");
}
