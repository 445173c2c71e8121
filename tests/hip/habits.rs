//! What ordinary programs do: resets, failing calls, graph updates, and work far ahead of the GPU.

use std::collections::HashSet;
use std::path::PathBuf;

use testbed::{Output, PROGRAM_KERNELS, Perfetto, Rocm, Run, SOURCES, TRACE};

use crate::{Kernel, ROCFETTO, kernels, pair_up, traced};

pub fn habits(rocm: Rocm) -> PathBuf {
    // The older ones have no roctx, and run only habits that need none.
    let roctx = if Rocm::RECENT.contains(&rocm) {
        "-lroctx64"
    } else {
        "-Wl,--unresolved-symbols=ignore-all"
    };
    rocm.compile("tests/hip/programs/habits.hip", &[roctx])
}

struct Traced {
    run: Run,
    output: Output,
    trace: Perfetto,
}

impl Traced {
    /// The run must end well, and with nothing lost, missing or without an arrow.
    fn new(rocm: Rocm, source: &str, habit: &str) -> Self {
        println!("{habit} on {rocm:?}, source {source}");
        let run = Run::new();
        let output = traced(&run, source, &habits(rocm)).arg(habit).succeeds();
        let said = output.said();
        // Thread states give way when threads hold the whole spool.
        let is_whole = |line: &str| {
            let (_, rest) = line.split_once(" 0 lost").unwrap_or(("", line));
            rest.split(", ")
                .all(|remark| remark.is_empty() || remark.contains(" CPU event"))
        };
        assert!(matches!(said[..], [line] if is_whole(line)), "{said:?}");
        let trace = Perfetto::load(run.path(TRACE));
        trace.check();
        Self { run, output, trace }
    }

    /// Those of the ground truth, each with its name, its times and an arrow.
    fn true_kernels(&self) -> Vec<Kernel> {
        let truth = self.run.truth();
        let pairs = pair_up(truth.program_kernels(), kernels(&self.trace));
        let named = pairs.into_iter().map(|(work, kernel)| {
            assert_eq!(format!("{}.kd", kernel.name), work.symbol);
            kernel
        });
        named.collect()
    }
}

fn on_recent_runtimes(habit: &str, check: impl Fn(Traced)) {
    for rocm in Rocm::RECENT {
        for source in SOURCES {
            check(Traced::new(rocm, source, habit));
        }
    }
}

fn has_kernels(habit: &str, count: usize) {
    on_recent_runtimes(habit, |traced| {
        assert_eq!(traced.true_kernels().len(), count)
    });
}

#[test]
fn hip_is_never_handed_a_dead_stream() {
    has_kernels("reset", 2);
    has_kernels("failed-create", 1);
}

#[test]
fn no_capture_hides_other_work_from_an_abrupt_exit() {
    for habit in ["failed-capture", "destroyed-capture", "open-capture"] {
        has_kernels(habit, 100);
    }
}

#[test]
fn a_replay_keeps_the_names_that_it_ran_with() {
    has_kernels("graph-update", 40);
}

#[test]
fn a_graph_has_the_kernels_of_all_its_branches() {
    has_kernels("graph-branch", 40);
}

#[test]
fn hip_7_survives_the_destruction_of_a_running_graph() {
    for source in SOURCES {
        let run = Run::new();
        traced(&run, source, &habits(Rocm::V7_2))
            .arg("destroyed-branches")
            // Freed memory is overwritten at once.
            .env("MALLOC_PERTURB_", "85")
            .env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
            .succeeds()
            .assert_says(" 80 kernels, 0 copies, 0 lost\n");
    }
}

#[test]
fn a_failed_call_has_its_error_and_the_program_sees_no_change() {
    assert_failed_calls_show(&[Rocm::V7_2, Rocm::V6_4, Rocm::V6_3, Rocm::V5_7]);
}

#[test]
#[ignore = "builds ROCm; run `cargo xtask field`"]
fn a_failed_call_has_its_error_on_the_registered_build() {
    assert_failed_calls_show(&[Rocm::Registered]);
}

fn assert_failed_calls_show(runtimes: &[Rocm]) {
    for (&rocm, source) in runtimes.iter().zip(SOURCES.into_iter().cycle()) {
        let untraced = Run::new().command(habits(rocm)).arg("errors").succeeds();
        let traced = Traced::new(rocm, source, "errors");
        assert_eq!(traced.output.stdout, untraced.stdout);

        // The program prints what each of these returned.
        let printed: Vec<_> = untraced.stdout.lines().collect();
        let expected = [
            ("hipMalloc", 1),
            ("hipMalloc", 2),
            ("hipLaunchKernel", 6),
            ("hipGetDeviceCount", 7),
        ]
        .map(|(function, line)| format!("{function}: {}", printed[line]));
        let failed = traced.trace.query(
            "SELECT name || ': ' || extract_arg(arg_set_id, 'debug.error') AS line FROM slice
             WHERE category = 'hip_api' AND line NOT NULL ORDER BY ts",
        );
        let failed: Vec<_> = failed.iter().map(|row| row.text("line")).collect();
        assert_eq!(failed, expected);

        let mut summary = traced.run.command(ROCFETTO);
        let summary = summary.args(["summary", TRACE]).succeeds().stdout;
        let (_, table) = summary.split_once("Failed calls").expect(&summary);
        let row = table
            .lines()
            .find(|line| line.ends_with(&expected[0]))
            .expect(table);
        assert_eq!(row.split_whitespace().next(), Some("2"));
    }
}

#[test]
fn a_copy_from_or_to_pinned_memory_has_its_direction() {
    let [to_device, to_host] = ["CopyHostToDevice", "CopyDeviceToHost"];
    let expected = [
        to_device,
        to_host,
        to_device,
        to_host,
        to_device,
        to_host,
        "CopyDeviceToDevice",
    ];
    for (rocm, calls) in Rocm::RECENT
        .into_iter()
        .zip(["--hip-trace=yes", "--hip-trace=no"])
    {
        let run = Run::new();
        let mut launcher = run.launcher(ROCFETTO, &["--memory-copy-trace", calls]);
        launcher.arg(habits(rocm)).arg("pinned").succeeds();
        let copies = Perfetto::load(run.path(TRACE))
            .query("SELECT name FROM slice WHERE category = 'memory_copy' ORDER BY ts");
        let names: Vec<_> = copies.iter().map(|row| row.text("name")).collect();
        assert_eq!(names, expected, "{rocm:?}");
    }
}

#[test]
fn a_copy_behind_a_kernel_has_its_own_end() {
    on_recent_runtimes("copy-behind-kernel", |Traced { run, trace, .. }| {
        let slices = trace.query(
            "SELECT ts, ts + dur AS end FROM slice WHERE category = 'memory_copy' ORDER BY ts",
        );
        let copies = run.truth().copies;
        assert_eq!((slices.len(), copies.len()), (10, 10));
        for (slice, copy) in slices.iter().zip(copies) {
            let covers =
                slice.int("ts") <= copy.start + 1000 && copy.end <= slice.int("end") + 1000;
            assert!(covers, "{slice:?} is not {copy:?}");
        }
    });
}

#[test]
fn a_launch_with_a_configuration_has_its_stream_and_shape() {
    for source in SOURCES {
        let traced = Traced::new(Rocm::V7_2, source, "launch-ex");
        let tracks: Vec<_> = traced
            .true_kernels()
            .into_iter()
            .map(|it| it.track)
            .collect();
        assert_eq!(tracks, ["Stream 1", "Stream 1"]);
        // The second kernel is launched with the same shape, in the usual way.
        let shapes = ["first", "second"].map(|name| {
            traced.trace.lines(&format!(
                "SELECT key || display_value AS line FROM slice JOIN args USING (arg_set_id)
                 WHERE name = '{name}' AND (key GLOB '*grid*' OR key GLOB '*group*' OR key GLOB '*lds*')"
            ))
        });
        assert!(
            shapes[0].iter().any(|line| line.contains("448")),
            "{shapes:?}"
        );
        assert_eq!(shapes[0], shapes[1]);
    }
}

#[test]
fn a_new_stream_at_an_old_address_is_a_new_stream() {
    on_recent_runtimes("recycled-stream", |traced| {
        let tracks: Vec<_> = traced
            .true_kernels()
            .into_iter()
            .map(|it| it.track)
            .collect();
        assert_eq!(tracks, ["Stream 1: loader", "Stream 2"]);
    });
}

#[test]
fn destroying_a_stream_does_not_wait_for_another_streams_host_function() {
    on_recent_runtimes("slow-host-function", |traced| {
        assert_eq!(traced.output.stdout, "waited for each other: 0\n");
    });
}

#[test]
fn work_keeps_its_arrow_however_late_it_is_reported() {
    for source in SOURCES {
        for (habit, count) in [("event-waits", 32_000), ("far-ahead", 60_004)] {
            let Traced { trace, .. } = Traced::new(Rocm::V7_2, source, habit);
            let with_arrow = format!(
                "(SELECT id FROM {PROGRAM_KERNELS}) kernel JOIN flow ON slice_in = kernel.id"
            );
            assert_eq!(trace.count(&with_arrow), count);
        }
    }
}

#[test]
fn every_one_of_many_ranges_is_drawn_on_the_gpu() {
    for source in SOURCES {
        let Traced { trace, .. } = Traced::new(Rocm::V7_2, source, "dense-ranges");
        let counts = trace.lines(
            "SELECT name || ' ' || count(*) AS line FROM slice
             WHERE category = 'marker_projection' GROUP BY name",
        );
        assert_eq!(counts, ["epoch 1", "op 30000", "step 10"]);
    }
}

#[test]
fn output_to_a_closed_descriptor_does_not_reach_the_trace() {
    for source in SOURCES {
        let run = Run::new();
        traced(&run, source, "sh".as_ref())
            .args(["-c", "exec \"$0\" prints <&- >&- 2>&-"])
            .arg(habits(Rocm::V7_2))
            .succeeds();
        let trace = Perfetto::load(run.path(TRACE));
        assert_eq!(kernels(trace.check()).len(), 3);
    }
}

#[test]
fn a_trace_that_was_deleted_is_not_reported_as_written() {
    let run = Run::new();
    let output = traced(&run, "auto", "sh".as_ref())
        .args(["-c", &format!("\"$0\" reset && rm {TRACE}")])
        .arg(habits(Rocm::V7_2))
        .succeeds();
    output.assert_says("was moved or deleted during the run");
    assert!(!output.stderr.contains("wrote"), "{output}");
}

#[test]
fn a_stream_that_is_named_late_shows_its_name() {
    for source in SOURCES {
        let kernels = Traced::new(Rocm::V7_2, source, "late-name").true_kernels();
        assert_eq!(kernels[1].track, "Stream 1: decode");
    }
}

#[test]
fn thousands_of_threads_may_be_inside_ranges() {
    let Traced { trace, .. } = Traced::new(Rocm::V6_4, "hip", "threads-in-ranges");
    let calls = "slice call JOIN slice range ON range.id = call.parent_id
                 WHERE call.name = 'hipGetDevice' AND range.name = 'worker'";
    assert_eq!(trace.count(calls), 4000 * 5);
}

#[test]
fn kernels_keep_apart_when_their_names_fill_the_table() {
    let program = Rocm::V7_2.compile("tests/hip/programs/long_names.hip", &[]);
    for source in SOURCES {
        let run = Run::new();
        traced(&run, source, &program).succeeds();
        // The importer's own sort fails on names that have so much in common.
        let trace = Perfetto::load(run.path(TRACE));
        let kernels = trace
            .check()
            .query(&format!("SELECT name FROM {PROGRAM_KERNELS}"));
        let names: HashSet<_> = kernels.iter().map(|kernel| kernel.text("name")).collect();
        assert_eq!((kernels.len(), names.len()), (500, 250));
    }
}

#[test]
fn the_records_of_later_hips_have_names_and_are_not_kernels() {
    let run = Run::new();
    let program = Rocm::V7_2.compile("tests/hip/programs/later_records.hip", &[]);
    traced(&run, "hip", &program)
        .succeeds()
        .assert_says(" 1 lost");
    let work = Perfetto::load(run.path(TRACE)).lines(
        "SELECT category || ' ' || name AS line FROM slice
         WHERE category IN ('kernel_dispatch', 'memory_copy', 'barrier')",
    );
    let expected = [
        "barrier StreamBatchMemOp",
        "barrier StreamWaitValue",
        "barrier StreamWriteValue",
        "memory_copy CopyBatch",
    ];
    assert_eq!(work, expected);
}
