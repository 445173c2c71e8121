//! `--gpu-metrics`. The virtual GPU takes 300 W at 1,700 MHz, and throttled 500 W at 850 MHz.

use std::collections::BTreeMap;
use std::fs;

use testbed::{Command, Run, SOURCES, TRACE};

use crate::{ROCFETTO, assert_near, compile, finding, load, summary};

fn steady(run: &Run, options: &[&str], milliseconds: u32) -> Command {
    let mut command = run.launcher(ROCFETTO, options);
    command
        .arg(compile("steady.hip", &[]))
        .arg(milliseconds.to_string());
    command
}

/// By name: each counter's times and values, less those of memory.
pub(crate) type Counters = BTreeMap<String, Vec<(i64, f64)>>;

fn counters(run: &Run) -> Counters {
    let mut counters = Counters::new();
    for row in load(run, TRACE).query(
        "SELECT name, ts, value FROM counter JOIN counter_track track ON track.id = track_id
         WHERE name NOT GLOB '* memory' ORDER BY ts",
    ) {
        counters
            .entry(row.text("name").into())
            .or_default()
            .push((row.int("ts"), row.real("value")));
    }
    counters
}

/// Those of a GPU with these files. `next_metrics`, if it is one, replaces `gpu_metrics` halfway.
pub(crate) fn counters_of(files: &[(&str, &[u8])]) -> (Counters, Run) {
    let run = Run::new();
    for (name, content) in files {
        let path = run.path("device").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mut command = steady(&run, &["--gpu-metrics=50"], 1000);
    if run.path("device/next_metrics").exists() {
        command.args(["device/next_metrics", "device/gpu_metrics"]);
    }
    command
        .env("VGPU_DEVICE_FILES", run.path("device"))
        .succeeds();
    (counters(&run), run)
}

pub(crate) fn first_values(counters: &Counters) -> Vec<String> {
    counters
        .iter()
        .map(|(name, values)| format!("{name} {}", values[0].1 as f32))
        .collect()
}

#[test]
fn a_planted_throttle_gives_its_finding_with_its_cost_and_the_energy() {
    let run = Run::new();
    steady(&run, &["--gpu-metrics=50"], 4000)
        .env("VGPU_THROTTLE_MS", "400")
        .succeeds();
    let summary = summary(&run, &[TRACE]);
    let finding = finding(&summary, "throttling").unwrap_or_else(|| panic!("{summary:#}"));
    let text = finding["text"].as_str().unwrap();
    assert!(
        text.contains("longer while GPU 0 is throttled by its power limit"),
        "{text}"
    );

    let steps = &summary["steps"];
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    let start = steps["start_ns"].as_i64().unwrap();
    let window = start..start + steps["duration_ns"].as_i64().unwrap();
    let truth = run.truth();
    let usual = truth
        .program_kernels()
        .map(|it| it.duration())
        .min()
        .unwrap();
    let inside = truth
        .program_kernels()
        .filter(|it| window.contains(&it.start));
    let lost: i64 = inside.map(|it| it.duration() - usual).sum();
    assert_near(number(&finding["cost_ns"]), lost as f64, 0.25);
    let watts = |time: i64| {
        if time / 400_000_000 % 2 == 1 {
            500.0
        } else {
            300.0
        }
    };
    let joules: f64 = window
        .step_by(1_000_000)
        .map(|time| watts(time) / 1000.0)
        .sum();
    let a_step = number(&summary["gpu_metrics"][0]["joules_a_step"]);
    assert_near(a_step, joules / number(&steps["steady"]), 0.03);
}

#[test]
fn only_the_gpu_in_use_is_read_once_for_all_processes_and_is_not_called_throttled() {
    for source in SOURCES {
        let run = Run::new();
        let mut command = run.launcher(ROCFETTO, &["--gpu-metrics=20", "--device-source", source]);
        command
            .args(["sh", "-c", "$0 1500 & $0 1500; wait"])
            .arg(compile("steady.hip", &[]));
        let launcher = command.env("VGPU_COUNT", "2").succeeds().pid;
        let readings = run.truth().readings;
        assert!(
            readings.iter().all(|it| (it.pid, it.gpu) == (launcher, 1)),
            "{readings:?}"
        );
        let span = readings.last().unwrap().start - readings[0].start;
        assert!(
            readings.len() as i64 <= span / 50_000_000 + 2,
            "{readings:?}"
        );

        let counters = counters(&run);
        assert!(counters["Power"].len() > readings.len() * 3 / 2);
        assert_eq!(counters["Memory temperature"][0].1, 55.0);
        assert_eq!(counters["VRAM used"][0].1, f64::from(1 << 30));
        let summary = summary(&run, &[TRACE]);
        assert_eq!(finding(&summary, "throttling"), None);
        for gpu in [0, 1].map(|process| &summary["gpu_metrics"][process]) {
            assert_near(gpu["watts"].as_f64().unwrap(), 300.0, 0.02);
            assert_near(gpu["clock_hertz"].as_f64().unwrap(), 1.7e9, 1e-9);
            assert_eq!(gpu["gpu"], 1);
        }
    }
}

#[test]
fn nothing_is_read_without_the_option_or_during_a_pause() {
    for options in [&[][..], &["--gpu-metrics", "--start-paused"]] {
        let run = Run::new();
        steady(&run, options, 500).succeeds();
        assert_eq!(run.truth().readings, []);
    }
}

#[test]
fn a_suspended_gpu_is_not_woken() {
    let (counters, run) = counters_of(&[
        ("power/runtime_status", b"suspended\n"),
        ("gpu_busy_percent", b"7\n"),
    ]);
    assert_eq!(
        (counters, run.truth().readings),
        (Counters::new(), Vec::new())
    );
}

#[test]
fn hwmon_stands_in_for_a_table_that_is_short_or_unknown() {
    let short = [&[120, 0, 1, 3][..], &[9; 60]].concat();
    let unknown = [&[64, 0, 7, 1][..], &[9; 60]].concat();
    for table in [short, unknown] {
        let (counters, _) = counters_of(&[
            ("gpu_metrics", &table),
            ("gpu_busy_percent", b"42\n"),
            ("mem_busy_percent", b"N/A\n"),
            ("hwmon/hwmon3/power1_input", b"35500000\n"),
            ("hwmon/hwmon3/temp1_input", b"40000\n"),
            ("hwmon/hwmon3/temp2_input", b"48000\n"),
            ("hwmon/hwmon3/freq1_input", b"800000000\n"),
        ]);
        assert_eq!(
            first_values(&counters),
            [
                "GPU busy 42",
                "GPU clock 800000000",
                "Power 35.5",
                "Temperature 48"
            ]
        );
    }
}

#[test]
fn evictions_are_slices_at_their_true_times_and_a_finding() {
    let run = Run::new();
    steady(&run, &["--gpu-metrics"], 2000)
        .env("VGPU_EVICT_MS", "150")
        .succeeds();
    let slices = load(&run, TRACE).lines(
        "SELECT ts || ' ' || dur AS line FROM slice WHERE name = 'Queues evicted'
         AND extract_arg(arg_set_id, 'debug.cause') GLOB '*pinned host pages'",
    );
    let truth = run.truth().evictions;
    // The first may begin before anyone listens, and the last end after the trace.
    assert!(truth.len() >= 5 && slices.len() <= truth.len() + 1);
    for eviction in &truth[1..truth.len() - 1] {
        assert!(
            slices.contains(&format!("{} {}", eviction.start, eviction.duration())),
            "{eviction:?}: {slices:?}"
        );
    }
    let summary = summary(&run, &[TRACE]);
    assert_near(
        finding(&summary, "eviction").unwrap()["percent"]
            .as_f64()
            .unwrap(),
        50.0,
        0.25,
    );
}

#[test]
fn a_rate_out_of_range_is_refused() {
    let output = steady(&Run::new(), &["--gpu-metrics=1000"], 0).output();
    output.assert_says("from 2 to 100 samples a second");
    assert!(!output.status.success());
}
