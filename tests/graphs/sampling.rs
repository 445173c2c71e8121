//! `--graph-sample`, and replays that are not timed.

use testbed::{Rocm, Run, TRACE};

use crate::{Scene, launcher, setups};

#[test]
fn one_replay_in_n_of_each_graph_is_timed_and_all_keep_their_launch() {
    for setup in setups() {
        let options = match setup.1 {
            "hip" => ["--graph-sample", "20"],
            _ => ["--config", "always-on"],
        };
        let scene = Scene::new(setup, &options, &["steps"]);
        let mut launches = scene.slices("hip_api", &["corr_id", "untimed"]);
        launches.retain(|call| call.text("name") == "hipGraphLaunch");
        assert_eq!(launches.len(), 90);
        let timed: Vec<_> = (0..90)
            .filter(|&it| launches[it].is_null("untimed"))
            .collect();
        assert_eq!(timed, [0, 1, 40, 41, 80, 81], "{}", scene.setup);
        let replays = scene.slices("graph_replay", &["corr_id"]);
        let replayed = replays.iter().map(|replay| replay.int("corr_id"));
        assert!(replayed.eq(timed.iter().map(|&it| launches[it].int("corr_id"))));
        assert_eq!(scene.slices("kernel_dispatch", &[]).len(), 3 * 10 + 45);
        let says_it_saves_little = scene.output.stderr.contains("cannot safely stop timing");
        assert_eq!(says_it_saves_little, setup == (Rocm::V6_4, "hip"));
    }
}

/// A step keeps the GPU busy for 11 kernels of 2 ms, and idle for a little over 1 ms.
#[test]
fn untimed_replays_are_not_idle_time_and_steps_are_judged_by_the_timed_ones() {
    for setup in setups() {
        let run = Run::new();
        let mut command = launcher(&run, setup, &["--graph-sample=4"], &["steps"]);
        let output = command.env("VGPU_KERNEL_NS", "2000000").succeeds();
        let scene = Scene::of(setup, run, output);
        let summary = scene.json(&["summary", TRACE]);
        let gpu = &summary["gpus"][0];
        let number = |key: &str| gpu[key].as_i64().unwrap();

        let truth = scene.run.truth();
        let ran: Vec<_> = truth.program_kernels().collect();
        let busy: i64 = ran.iter().map(|kernel| kernel.duration()).sum();
        let idle = ran[ran.len() - 1].end - ran[0].start - busy;
        assert!(
            number("idle_ns") <= idle + 100_000,
            "{}: {gpu:#}",
            scene.setup
        );
        assert!(
            number("idle_ns") >= 44 * 1_000_000,
            "{}: {gpu:#}",
            scene.setup
        );
        assert!(
            number("untimed_replays_ns") >= 33 * 20_000_000 - 100_000,
            "{gpu:#}"
        );
        assert_eq!(summary["graphs"][0]["untimed_replays"], 33);

        let steps = &summary["steps"];
        assert_eq!(steps["count"], 45, "{steps:#}");
        assert!(steps["steady"].as_u64().unwrap() <= 12, "{steps:#}");
        let text = scene.command(&["summary", TRACE]);
        assert!(!text.contains("Never reported"), "{text}");
        // In a timed step `alpha` has 10 of the 11 kernels, and over all steps only 120 of 165.
        let findings = summary["findings"].to_string();
        assert!(findings.contains("alpha (90.9%)"), "{findings}");

        let path = scene.json(&["critical-path", TRACE]);
        // On a loaded machine, the start of the runtime can take longer than any kernel.
        let mut rows = path["rows"].as_array().unwrap().iter();
        let longest = rows.find(|row| row["kind"] == "kernel").unwrap();
        assert_eq!(longest["name"], "(untimed replays)", "{path:#}");

        for (edit, copy) in [("convert", "copy.json"), ("merge", "copy.perfetto-trace")] {
            scene.command(&[edit, TRACE, "-o", copy]);
            let of_copy = scene.json(&["summary", copy]);
            for key in ["idle_ns", "untimed_replays_ns"] {
                assert_eq!(of_copy["gpus"][0][key], gpu[key], "{edit}, {key}");
            }
            assert_eq!(of_copy["graphs"][0]["replays"]["count"], 12, "{edit}");
        }
    }
}

#[test]
fn no_timed_work_is_lost_beside_untimed_replays() {
    for setup in setups() {
        let scene = Scene::new(setup, &["--graph-sample=3"], &["backlog"]);
        let counts = scene.trace.lines(
            "SELECT substr(name, 1, 14) || ' ' || count(*) AS line FROM slice WHERE category = 'kernel_dispatch'
             GROUP BY name ORDER BY name",
        );
        assert_eq!(
            counts,
            ["_ZN5model4beta 3000", "alpha 5000"],
            "{}",
            scene.setup
        );
    }
}

/// HIP 6 leaves the signals of a timed replay in the graph's packets.
#[test]
fn events_behind_an_untimed_replay_end_when_it_does() {
    for setup in setups() {
        for (options, argument) in [(&[][..], "paused"), (&["--graph-sample=20"], "")] {
            let run = Run::new();
            let mut command = launcher(&run, setup, options, &["events", argument]);
            command.env("VGPU_KERNEL_NS", "100000").succeeds();
        }
    }
}

#[test]
fn a_timed_replay_whose_kernels_never_come_is_listed_as_missing() {
    for setup in setups() {
        for (sample, missing) in [("1", "3 launches"), ("2", "1 launch")] {
            let run = Run::new();
            let output = launcher(&run, setup, &["--graph-sample", sample], &["blocked"]).output();
            output.assert_says(&format!(
                "no record: {missing} of hipGraphLaunch on stream 1"
            ));
        }
    }
}
