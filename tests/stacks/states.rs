//! `--thread-states`.

use crate::{PerfEvents, Traced, scene};

const STATES: &str = "slice WHERE category = 'thread_state'";

#[test]
fn a_starved_program_is_told_so_and_its_states_add_up_to_the_kernels_totals() {
    for perf in [PerfEvents::Allowed, PerfEvents::Refused] {
        let traced = Traced::timed(perf, 2000, &[], &scene("starved"));
        let words = traced.output.stdout.split_whitespace();
        let numbers: Vec<i64> = words.map(|word| word.parse().unwrap()).collect();
        let [start, ran_before, waited_before, end, ran, waited] = numbers[..] else {
            panic!("{}", traced.output);
        };
        for (states, truth) in [
            ("'Running'", ran - ran_before),
            ("'Preempted', 'Runnable'", waited - waited_before),
        ] {
            let shown = traced.trace.row(&format!(
                "SELECT sum(max(0, min(ts + dur, {end}) - max(ts, {start}))) AS time
                 FROM {STATES} AND name IN ({states})"
            ));
            let error = shown.int("time") - truth;
            assert!(
                error.abs() < truth / 4,
                "{perf:?}, {states}: {error} off {truth}"
            );
        }
        let threads = format!("(SELECT DISTINCT track_id FROM {STATES})");
        assert_eq!(
            traced.trace.count(&threads),
            1,
            "only one thread uses the GPU"
        );

        let findings = &traced.summary()["findings"];
        assert_eq!(findings[0]["kind"], "no_core", "{perf:?}: {findings:#}");
        let cost = |finding: &serde_json::Value| finding["cost_ns"].as_u64().unwrap();
        let blamed = (findings.as_array().unwrap().iter()).filter(|it| it["kind"] == "host_work");
        assert!(
            blamed.map(cost).sum::<u64>() < cost(&findings[0]) / 4,
            "{findings:#}"
        );
    }
}

#[test]
fn a_thread_that_sleeps_is_called_blocked_unless_states_are_off() {
    let traced = Traced::timed(PerfEvents::Allowed, 6000, &[], &scene("nap"));
    traced.assert_blames(&["is blocked outside any range or call"]);
    // It sleeps 100 times for 15 ms, and the launcher may miss the first few and the last.
    let naps = traced
        .trace
        .count(&format!("{STATES} AND name = 'Blocked' AND dur > 7e6"));
    assert!((70..=130).contains(&naps), "{naps}");
    assert!(
        !traced
            .command(&["dump", "--no-times", testbed::TRACE])
            .contains("thread_state")
    );

    let traced = Traced::new(&["--thread-states=no"], &scene("slow"));
    assert_eq!(traced.trace.count(STATES), 0);
}
