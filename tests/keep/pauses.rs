//! The slices that show pauses, and the counters at the start of a window.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use rocfetto::Tracer;
use testbed::{Perfetto, Run, SharedBytes};

use crate::{TRACE, checked, files, last_line, rocfetto, traced};

const PAUSES: &str = "slice JOIN track ON track.id = track_id
    WHERE category = 'rocfetto' AND slice.name = 'Paused' AND track.name = 'rocfetto'";

/// Marks, ranges and pauses in order of time. No pause may overlap the slice after it.
fn story(trace: &Perfetto) -> String {
    let rows = trace.query(
        "SELECT name, ts, dur FROM slice WHERE category IN ('marker_api', 'rocfetto') ORDER BY ts",
    );
    for pair in rows.windows(2) {
        if pair.iter().any(|row| row.text("name") == "Paused") {
            let end = pair[0].int("ts") + pair[0].int("dur");
            assert!(end <= pair[1].int("ts"), "{pair:?}");
        }
    }
    Vec::from_iter(rows.iter().map(|row| row.text("name"))).join(" ")
}

#[test]
fn only_a_pause_between_two_windows_is_drawn() {
    let regions = "pause resume marks=1 pause marks=1 sleep=50 pause resume marks=1 pause sleep=9";
    let ranges = "steps=1 sleep=50 marks=1 steps=1 sleep=9";
    // Recording needs both gates, so the second range changes nothing.
    let both = "resume steps=1 pause steps=1 sleep=50 resume steps=1";
    for (flags, script, expected) in [
        ("--selected-regions", regions, "#0 Paused #2"),
        ("--range step", ranges, "step #0 Paused step #2"),
        (
            "--range step --selected-regions",
            both,
            "step #0 Paused step #2",
        ),
    ] {
        let run = Run::new();
        let output = traced(&run, flags, &format!("$S {script}")).succeeds();
        let trace = checked(run.path(TRACE));
        assert_eq!(story(&trace), expected, "{flags}");
        assert_eq!(trace.count(&format!("{PAUSES} AND dur >= 50e6")), 1);
        let others = trace.count("slice WHERE category != 'rocfetto'");
        let counted = format!(" {others} host slices, 0 kernels, 0 copies, 0 lost");
        assert!(last_line(&output).contains(&counted), "{output}");
    }
}

#[test]
fn a_pause_survives_a_kill_and_a_trip_through_json() {
    let run = Run::new();
    traced(
        &run,
        "",
        "$S marks=1 pause sleep=20 resume marks=1 pause kill",
    )
    .output();
    rocfetto(&run, &format!("convert {TRACE} -o t.json")).succeeds();
    rocfetto(&run, "convert t.json -o back.pftrace").succeeds();
    let [first, back] = [TRACE, "back.pftrace"].map(|name| {
        let trace = checked(run.path(name));
        assert_eq!(story(&trace), "#0 Paused #1");
        trace.row(&format!("SELECT dur FROM {PAUSES}")).int("dur")
    });
    assert!(first >= 20_000_000 && back == first, "{first} {back}");
}

#[test]
fn thousands_of_windows_have_each_pause_once_in_one_file_or_many() {
    for flags in ["", "--rotate 64K"] {
        let run = Run::new();
        traced(&run, &format!("--range step {flags}"), "$S steps=5000").succeeds();
        let names = files(&run);
        assert_eq!(names.len() > 1, !flags.is_empty());
        // The newest file has the trace's own name, which comes last.
        let bytes = names
            .iter()
            .flat_map(|name| std::fs::read(run.path(name)).unwrap());
        let trace = checked(run.write("joined", Vec::from_iter(bytes)));
        let steps = Vec::from_iter((0..5000).map(|step| format!("step #{step}")));
        assert!(story(&trace) == steps.join(" Paused "), "{flags}");
    }
}

#[test]
fn the_flight_recorder_keeps_the_pauses_and_the_memory_of_its_windows() {
    let run = Run::new();
    let flags = "--range step --flight-recorder 128K";
    traced(&run, flags, "$S alloc=64 steps=20000").succeeds();
    let trace = checked(run.path(TRACE));
    let steps = trace.count("slice WHERE name = 'step'");
    assert!((100..20_000).contains(&steps), "{steps}");
    // The file may begin anywhere in a window.
    assert!(trace.count(PAUSES).abs_diff(steps) <= 1);
    assert!(
        trace
            .count("counter WHERE value >= 64 << 20")
            .abs_diff(steps)
            <= 1
    );
}

#[test]
fn each_window_of_a_server_shows_the_memory_that_is_live() {
    let run = Run::new();
    let line = "$S alloc=64 say=a await=a alloc=32 say=b await=b";
    let child = traced(&run, "--start-paused", line).spawn();
    for step in ["a", "b"] {
        child.wait_for_stdout(step);
        rocfetto(&run, "start").succeeds();
        rocfetto(&run, "stop").succeeds();
        run.write(step, "");
    }
    assert!(child.wait().status.success());
    let trace = checked(run.path(TRACE));
    assert_eq!(trace.count("slice"), 1);
    let pause = trace.row(&format!("SELECT ts, ts + dur AS end FROM {PAUSES}"));
    let samples = trace.query(
        "SELECT ts, cast(value AS int) AS bytes FROM counter
         JOIN counter_track ON counter_track.id = track_id
         WHERE name = 'Allocated memory' ORDER BY ts",
    );
    let [first, second] = &samples[..] else {
        panic!("{samples:?}");
    };
    assert!(first.int("ts") <= pause.int("ts") && pause.int("end") <= second.int("ts"));
    // HIP has some memory of its own.
    assert!(first.int("bytes") >= 64 << 20);
    assert_eq!(second.int("bytes") - first.int("bytes"), 32 << 20);
}

fn load(written: &SharedBytes, run: &Run) -> Perfetto {
    checked(run.write(TRACE, written.to_vec()))
}

#[test]
fn an_embedder_that_pauses_before_it_records_has_no_pause() {
    let (written, run) = (SharedBytes::default(), Run::new());
    let tracer = Tracer::builder().writer(written.clone()).build().unwrap();
    let app = tracer.category("marker_api");
    for name in ["a", "b"] {
        tracer.pause();
        tracer.resume();
        app.slice(name).instant();
    }
    tracer.pause();
    assert_eq!(tracer.finish().unwrap().host_slices, 2);
    assert_eq!(story(&load(&written, &run)), "a Paused b");
}

#[test]
fn threads_that_race_to_resume_end_one_pause() {
    let (written, run) = (SharedBytes::default(), Run::new());
    let tracer = Tracer::builder().writer(written.clone()).build().unwrap();
    tracer.category("app").slice("first").instant();
    let together = Barrier::new(3);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for switch in [Tracer::pause, Tracer::resume].repeat(300) {
                    together.wait();
                    switch(&tracer);
                }
            });
        }
    });
    tracer.finish().unwrap();
    assert_eq!(load(&written, &run).count(PAUSES), 300);
}

#[test]
fn the_time_between_two_periods_is_a_pause() {
    let (written, run) = (SharedBytes::default(), Run::new());
    let tick = Duration::from_millis(20);
    let builder = Tracer::builder().writer(written.clone());
    let tracer = builder.period(tick, tick, 0).build().unwrap();
    let app = tracer.category("marker_api");
    for wanted in [true, false, true, false, true, false, true] {
        let mut polls = (0..60_000).inspect(|_| thread::sleep(tick / 20));
        assert!(polls.any(|_| app.is_enabled() == wanted));
        app.slice("seen").instant();
    }
    tracer.finish().unwrap();
    let story = story(&load(&written, &run));
    assert!(story.contains("seen Paused"), "{story}");
    assert!(story.starts_with("seen"), "{story}");
}
