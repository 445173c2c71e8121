use std::fs;

use super::{Detail, Dump};
use crate::event::{Argument, Event, MissingWork, Process, Report, Slice, TrackKind, Unit, Value};
use crate::perfetto::decode::tests::script::{slice, trace};

/// The same program in each run, with other ids, host, clock and order of threads.
fn run(number: u32) -> Vec<u8> {
    let pid = 4000 * number;
    let zero = u64::from(number) << 40;
    let host = format!("node{number}");
    trace(|script| {
        let name = format!("app {pid} on {host}");
        let details = Process {
            pid,
            host,
            rank: Some(3),
            ..Process::default()
        };
        let process = script.process(&name, details);
        let gpu = script.track(process, "GPU 0", TrackKind::Device(0));
        let memory = script.track(gpu, "memory", TrackKind::Counter(Unit::Bytes));
        let stream = script.track(gpu, "stream 1", TrackKind::Stream(1));
        script.track(gpu, "unused", TrackKind::Stream(2));
        script.sample(memory, zero + 5, 4096.0);
        let mut jobs = [(pid + 1, "load"), (pid + 2, "save")];
        jobs.rotate_left(number as usize % 2);
        for (tid, job) in jobs {
            let worker = script.track(process, &format!("worker {tid}"), TrackKind::Thread(tid));
            script.slice(slice(worker, "marker_api", job, zero + 1, zero + 2));
        }
        let main = script.track(process, "main", TrackKind::Thread(pid));
        script.launch(main, 7, zero + 10, zero + 20);
        script.event(Event::Instant(&Slice {
            args: &[
                Argument::new("at", Value::Pointer(0xbeef)),
                Argument::new("note", "a\n\"b\""),
                Argument::new("loss", 1.0),
            ],
            ..slice(main, "marker_api", "half way", zero + 20, zero + 20)
        }));
        script.slice(slice(main, "marker_api", "step", zero, zero + 100));
        script.slice(slice(main, "hip_api", "hipFree", zero + 100, zero + 110));
        script.kernel(stream, 7, "scale(float*)", zero + 30, zero + 60);
        script.slice(Slice {
            lane: 1,
            ..slice(stream, "memory_copy", "copy", zero + 50, zero + 70)
        });
        let report = Report {
            kernels: 1,
            clamped: 1,
            missing: vec![MissingWork {
                name: "hang".into(),
                stream: Some(1),
                count: 2,
            }],
            ..Report::default()
        };
        script.finish(process, report);
    })
}

const FULL: &str = r#"process 1 "app PID on HOST" host=1 rank=3
  thread 1 "main"
    0..100 marker_api step
      10..20 hip_api hipLaunchKernel corr_id=7 -> #1
      20 marker_api "half way" (instant) at=0xbeef note="a\n\"b\"" loss=1.0
    100..110 hip_api hipFree
  thread 2 "worker TID"
    1..2 marker_api load
  thread 3 "worker TID"
    1..2 marker_api save
  device 0 "GPU 0"
    stream 1 "stream 1"
      30..60 kernel_dispatch "scale(float*)" corr_id=7 <- hipLaunchKernel#1
      lane 1
        50..70 memory_copy copy
    counter "memory" in bytes
      5 = 4096
  report kernels=1 clamped=1
    no record of 2 launches of "hang" on stream 1
"#;

fn dump(trace: &[u8], detail: Detail) -> Dump {
    Dump::from_bytes(trace, detail).unwrap()
}

#[test]
fn ids_hosts_and_clocks_make_no_difference() {
    for number in [1, 2] {
        assert_eq!(dump(&run(number), Detail::Full).to_string(), FULL);
    }
}

#[test]
fn without_times_nothing_of_one_run_is_left() {
    let expected = r#"process 1 "app PID on HOST" host=1 rank=3
  thread 1 "main"
    marker_api step
      hip_api hipLaunchKernel -> #1
      marker_api "half way" (instant) note="a\n\"b\"" loss=1.0
    hip_api hipFree
  thread 2 "worker TID"
    marker_api load
  thread 3 "worker TID"
    marker_api save
  device 0 "GPU 0"
    stream 1 "stream 1"
      kernel_dispatch "scale(float*)" <- hipLaunchKernel#1
      lane 1
        memory_copy copy
    counter "memory" in bytes
      = 4096
  report kernels=1
    no record of 2 launches of "hang" on stream 1
"#;
    assert_eq!(dump(&run(1), Detail::NoTimes).to_string(), expected);
}

#[test]
fn faults_of_a_trace_show() {
    let mut file = trace(|script| {
        let process = script.process("app", Process::default());
        let track = script.track(process, "work", TrackKind::Other);
        script.slice(slice(track, "c", "first", 0, 20));
        script.kernel(track, 1, "second", 10, 30);
        script.flush();
        script.finish(process, Report::default());
    });
    file.pop();
    let expected = r#"process 1 "app" host=1
  track "work"
    0..20 c first
      10..30 kernel_dispatch second corr_id=1 (overlaps the slice above) <- nowhere
  no report
the file is cut off
"#;
    assert_eq!(dump(&file, Detail::Full).to_string(), expected);
}

#[test]
fn deep_nesting_keeps_lines_short() {
    let file = trace(|script| {
        let process = script.process("app", Process::default());
        for depth in 1..=1000 {
            script.slice(slice(process, "c", "f", depth, 5000 - depth));
        }
    });
    let text = dump(&file, Detail::NoTimes).to_string();
    assert!(text.contains("(depth 1000) c f\n"));
    assert!(text.lines().all(|line| line.len() < 100));
}

#[test]
fn a_diff_shows_the_changed_line_and_ignores_how_the_text_was_saved() {
    let dump = dump(&run(1), Detail::Full);
    let windows = format!("\u{feff}{}\r\n", FULL.replace('\n', "\r\n"));
    for saved in [&windows, FULL.trim_end(), &FULL.replace('\n', "\r")] {
        assert_eq!(dump.diff(saved), None);
    }
    let diff = dump.diff(&windows.replace("4096", "512")).unwrap();
    let changed: Vec<_> = diff
        .lines()
        .filter(|line| line.starts_with(['-', '+']))
        .collect();
    let expected = [
        "--- expected",
        "+++ actual",
        "-      5 = 512",
        "+      5 = 4096",
    ];
    assert_eq!(changed, expected);
}

#[test]
fn only_blessing_writes_a_golden_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/golden.txt");
    let full = dump(&run(1), Detail::Full);
    let brief = dump(&run(1), Detail::NoTimes);
    let complaint = full.check_golden(&path, false).unwrap_err();
    assert!(complaint.contains("ROCFETTO_BLESS=1") && !path.exists());
    full.check_golden(&path, true).unwrap();
    full.assert_golden(&path);
    let complaint = brief.check_golden(&path, false).unwrap_err();
    assert!(
        complaint.contains("\n+    marker_api step\n"),
        "{complaint}"
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), FULL);
}
