//! The ways in which real programs wait, on the virtual GPU. The times are those in habits.hip.

use std::path::Path;

use crate::{MS, Traced, assert_first_finding, first_own, int, list, time_on};

fn habit(name: &str, options: &[&str]) -> Traced {
    Traced::program(Path::new("tests/analysis/habits.hip"), options, &[name])
}

#[test]
fn a_thread_that_sleeps_or_polls_until_its_work_ends_has_the_gpu_on_its_path() {
    for name in ["woken-by-callback", "polling"] {
        let path = habit(name, &[]).json(&["critical-path"]);
        // A loaded machine may wake the thread too late once or twice, of six times.
        assert!(time_on(&path, "kind", "kernel") >= 1200 * MS, "{path:#}");
    }
}

#[test]
fn a_pause_is_no_idle_time() {
    let trace = habit("windows", &["--range", "sampled"]);
    let summary = trace.json(&["summary"]);
    let gpu = &summary["gpus"][0];
    assert!(int(&gpu["paused_ns"]) >= 800 * MS, "{gpu:#}");
    assert!(int(&gpu["idle_ns"]) < int(&gpu["paused_ns"]) / 8, "{gpu:#}");
    assert_eq!(summary["steps"]["count"], 3);
    let path = trace.json(&["critical-path"]);
    assert!(
        int(&path["duration_ns"]) + 800 * MS <= int(&summary["duration_ns"]),
        "{path:#}"
    );
}

#[test]
fn a_new_thread_is_not_blamed_for_the_time_before_it() {
    let summary = habit("first-launch-of-thread", &[]).json(&["summary"]);
    assert_first_finding(&summary, "stall", &["outside any range or call"]);
    assert!(int(&first_own(&summary["findings"])["cost_ns"]) >= 2000 * MS);
    assert!(summary["gaps"][0]["activity"].is_null(), "{summary:#}");
}

#[test]
fn work_on_a_thread_that_launches_nothing_is_named_if_it_is_waited_for() {
    for (name, range) in [
        ("slow-host-function", "host_step"),
        ("slow-prefetch-thread", "decode"),
    ] {
        let trace = habit(name, &[]);
        assert_first_finding(&trace.json(&["summary"]), "host_work", &[range]);
        let path = trace.json(&["critical-path"]);
        assert!(time_on(&path, "name", range) >= 450 * MS, "{path:#}");
    }
}

#[test]
fn a_range_has_the_work_that_a_helper_thread_launches_in_it() {
    let summary = habit("helper-thread", &[]).json(&["summary", "--tree"]);
    let branch = |branches, name: &str| {
        let found = list(branches).iter().find(|branch| branch["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {:#}", summary["tree"]))
    };
    let backward = branch(&branch(&summary["tree"], "step")["children"], "backward");
    assert_eq!(int(&backward["device_ns"]) / MS, 4 * 20, "{backward:#}");
}

#[test]
fn communication_is_known_mangled_or_not_and_a_flag_adds_to_it() {
    for options in [&[][..], &["-M"]] {
        let trace = habit("collective-names", options);
        let split = |words: &[&str]| {
            let gpu = &trace.json(words)["gpus"][0];
            ["compute_ns", "exposed_communication_ns"].map(|key| int(&gpu[key]) / MS)
        };
        assert_eq!(split(&["summary"]), [10, 60]);
        assert_eq!(split(&["summary", "--communication", "first"]), [0, 70]);
    }
}

#[test]
fn the_first_finding_is_the_habit() {
    for (name, kind, word) in [
        ("allocation", "allocation", "hipFree"),
        ("pageable", "pageable_copies", "CopyHostToDevice"),
        ("stream-wait", "stream_wait", "third"),
    ] {
        assert_first_finding(&habit(name, &[]).json(&["summary"]), kind, &[word]);
    }
}

#[test]
fn steps_are_found_without_ranges() {
    for (name, source) in [("layers", "kernels"), ("replays", "graph_launch")] {
        let summary = habit(name, &[]).json(&["summary"]);
        let steps = &summary["steps"];
        assert!(
            steps["count"] == 12 && steps["source"] == source,
            "{steps:#}"
        );
    }
}
