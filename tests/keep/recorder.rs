//! The flight recorder and its snapshots.

use testbed::Run;

use crate::{
    TRACE, alone, assert_consecutive, bytes, checked, files, kernels, last_line, marks, rocfetto,
    traced, without_arrow,
};

#[test]
fn a_crash_leaves_the_newest_events_and_the_open_range() {
    let run = Run::new();
    let line =
        "$S 0 sync; $S 1 many=6000 sync sleep=600 many=2000 push=doomed 2 sync sleep=300 kill";
    let output = traced(&run, "--flight-recorder 96K", line).output();
    assert_eq!(files(&run), [TRACE]);
    assert!((32 << 10..160 << 10).contains(&bytes(&run, TRACE)));

    let trace = checked(run.path(TRACE));
    assert!(kernels(&trace).ends_with('2') && !kernels(&trace).contains('0'));
    let doomed = "slice WHERE name = 'doomed' AND extract_arg(arg_set_id, 'debug.unfinished')";
    assert_eq!(trace.count(doomed), 1);
    let count = trace.count("slice WHERE category = 'kernel_dispatch'");
    let line = last_line(&output);
    assert!(line.contains(&format!(" {count} kernels")), "{line}");
    let cut = without_arrow(&trace);
    assert!(cut == 0 || line.contains(&format!(" {cut} without an arrow")));
    assert!(cut < count, "{line}");
}

#[test]
fn a_small_recorder_keeps_kernels_with_their_launches() {
    let run = Run::new();
    let line = format!("$S {}", "many=100 sync ".repeat(100));
    // Under this source a wait returns only once its work is recorded. HIP reports when it likes.
    traced(&run, "--flight-recorder 64K --device-source hsa", &line).succeeds();
    let trace = checked(run.path(TRACE));
    assert!(trace.count("slice WHERE category = 'kernel_dispatch'") > 1000);
    // The program is 100 launches ahead at most, and the writer one block of the spool more,
    // which holds fewer than 300.
    assert!(without_arrow(&trace) < 400, "{}", without_arrow(&trace));
}

#[test]
fn a_snapshot_shows_what_every_process_is_in_and_takes_nothing_away() {
    let run = Run::new();
    let line = "$S 1 sync push=stuck say=a await=end pop 3 sync &
        $S 2 sync push=stuck say=b await=end pop; wait";
    let child = traced(&run, "--flight-recorder 1M", line).spawn();
    child.wait_for_stdout("a");
    child.wait_for_stdout("b");
    rocfetto(&run, "stop").succeeds();
    rocfetto(&run, "start").succeeds();
    let output = rocfetto(&run, "snapshot").succeeds();
    assert!(output.stderr.contains("2 unfinished"), "{}", output.stderr);
    let onto_itself = rocfetto(&run, &format!("snapshot -o {TRACE}")).output();
    assert!(onto_itself.stderr.contains("own trace"));
    run.write("end", "");
    assert!(child.wait().status.success());

    assert_eq!(files(&run), [TRACE, "out.snapshot1.pftrace"]);
    for (file, count, unfinished) in [("out.snapshot1.pftrace", 2, 2), (TRACE, 3, 0)] {
        let trace = checked(run.path(file));
        assert_eq!((kernels(&trace).len(), without_arrow(&trace)), (count, 0));
        let stuck = "slice WHERE name = 'stuck' AND category = 'marker_api'";
        assert_eq!(trace.count(stuck), 2);
        let open = format!("{stuck} AND extract_arg(arg_set_id, 'debug.unfinished')");
        assert_eq!(trace.count(&open), unfinished);
    }
}

#[test]
fn a_snapshot_of_a_busy_process_has_no_gap_or_duplicate() {
    let run = Run::new();
    let script = "marks=50 sleep=10 ".repeat(5000);
    let child = traced(
        &run,
        "--flight-recorder 128K",
        &format!("exec $S marks=20000 say=up {script}"),
    )
    .spawn();
    child.wait_for_stdout("up");
    for _ in 0..3 {
        rocfetto(&run, "snapshot -o shot").succeeds();
        let marks = marks(&run, "shot");
        assert_eq!(marks.len(), 1);
        marks.values().for_each(|own| assert_consecutive(own));
    }
    child.signal(libc::SIGTERM);
    child.wait();
}

#[test]
fn slow_ranges_give_one_snapshot_in_an_interval() {
    let run = Run::new();
    let slow = "push=request 1 sync sleep=60 pop";
    let line = format!("$S push=other sleep=60 pop; $S {slow}; $S {slow} {slow}");
    let flags = "--snapshot-if-slow request:50ms --snapshot-interval 1h";
    let output = traced(&run, flags, &line).succeeds();
    assert!(output.stderr.contains("a range was slow; wrote"));
    assert_eq!(files(&run), [TRACE, "out.snapshot1.pftrace"]);
    let snapshot = checked(run.path("out.snapshot1.pftrace"));
    let requests = "slice WHERE name = 'request' AND category = 'marker_api'";
    assert_eq!(snapshot.count(requests), 1);

    let run = Run::new();
    traced(&run, "--snapshot-if-slow request:1h", &format!("$S {slow}")).succeeds();
    assert_eq!(files(&run), [TRACE]);
}

#[test]
fn without_a_launcher_the_process_or_a_recovery_writes_the_file() {
    for (ending, recoveries) in [("", 0), ("kill", 2)] {
        let run = Run::new();
        let mut program = alone(&run, &format!("marks=30000 {ending}"));
        program.env("ROCFETTO_FLIGHT_RECORDER", "128K").output();
        for _ in 0..recoveries {
            rocfetto(&run, &format!("recover {TRACE}")).succeeds();
        }
        assert_eq!(files(&run), [TRACE]);
        let (_, own) = marks(&run, TRACE).pop_first().unwrap();
        assert_consecutive(&own);
        assert!(own[0] > 0 && own.last() == Some(&29_999));
    }
}

#[test]
fn a_killed_worker_is_kept_in_a_snapshot_while_the_run_goes_on() {
    let run = Run::new();
    let line = "$S say=up await=out.snapshot1.pftrace &
        $S push=leaves await=a exit; echo left; $S push=dies await=b kill; wait";
    let child = traced(&run, "--flight-recorder 1M", line).spawn();
    child.wait_for_stdout("up");
    run.write("a", "");
    child.wait_for_stdout("left");
    // Time for the launcher to find the first worker gone, which must not use up the snapshot.
    std::thread::sleep(std::time::Duration::from_millis(800));
    run.write("b", "");
    assert!(child.wait().stderr.contains("a process died; wrote"));
    let snapshot = checked(run.path("out.snapshot1.pftrace"));
    assert_eq!(snapshot.count("slice WHERE name = 'dies'"), 1);
}
