//! What the two sources tell of a HIP program's work.

use testbed::{Rocm, Run};

use crate::common::{Traced, tracer};

fn transfers(rocm: Rocm, source: &str) -> Traced {
    let program = rocm.compile("tests/device/programs/transfers.hip", &[]);
    Traced::new(&["-M", "--device-source", source], &[program.into()])
}

/// The arguments of the kernel `spill`, which the program's source gives.
fn check_resources(traced: &Traced) -> testbed::Row {
    let keys = [
        "lds_bytes",
        "dynamic_lds_bytes",
        "scratch_bytes",
        "vgpr_count",
        "grid_y",
    ];
    let kernel = traced.slices("kernel_dispatch", &keys).pop().unwrap();
    let [lds, dynamic_lds, scratch, vgprs, rows] = keys.map(|key| kernel.int(key));
    assert_eq!((lds, dynamic_lds, rows), (400, 64, 20));
    assert!((200..256).contains(&scratch) && (4..=32).contains(&vgprs));
    kernel
}

/// The name and the size of each copy of the program. HIP may make several of one.
fn whole_copies(copies: &[testbed::Row]) -> Vec<(&str, i64)> {
    let is_same = |one: &testbed::Row, next: &testbed::Row| {
        one.int("corr_id") == next.int("corr_id") && one.text("name") == next.text("name")
    };
    (copies.chunk_by(is_same))
        .filter(|parts| parts[0].text("origin") != "hipGraphLaunch")
        .map(|parts| {
            let bytes = parts.iter().map(|part| part.int("copy_bytes")).sum();
            (parts[0].text("name"), bytes)
        })
        .collect()
}

#[test]
fn each_copy_has_its_direction_and_size() {
    let under_hip = Rocm::ALL.map(|rocm| (rocm, "hip"));
    let under_hsa = Rocm::RECENT.map(|rocm| (rocm, "hsa"));
    for (rocm, source) in under_hip.into_iter().chain(under_hsa) {
        let traced = transfers(rocm, source);
        let copies = traced.slices("memory_copy", &["copy_bytes", "corr_id"]);
        let expected = [
            ("CopyHostToDevice", 100_001),
            ("CopyDeviceToHost", 100_002),
            ("CopyHostToDevice", 100_003),
            ("CopyDeviceToHost", 100_004),
            ("CopyHostToDevice", 100_005),
            ("CopyDeviceToHost", 100_006),
            ("CopyDeviceToDevice", 100_007),
            ("FillBuffer", 100_008),
            ("FillBuffer", 4 * 25_003),
            ("CopyHostToDevice2D", 512 * 20),
            ("CopyDeviceToHost2D", 512 * 30),
            ("CopyHostToDevice", 100_013),
        ];
        assert_eq!(whole_copies(&copies), expected, "{rocm}, {source}");
        // A size that HIP does not give is left out.
        let is_zero =
            |copy: &testbed::Row| !copy.is_null("copy_bytes") && copy.int("copy_bytes") == 0;
        assert!(!copies.iter().any(is_zero));
        check_resources(&traced);
    }
}

#[test]
fn events_time_a_kernel_under_our_signals() {
    for rocm in Rocm::RECENT {
        let traced = transfers(rocm, "hsa");
        traced.has_every_kernel();
        let kernel = check_resources(&traced);
        let elapsed: i64 = traced.output.stdout.trim().parse().unwrap();
        let whole = traced
            .trace
            .row("SELECT end_ts - start_ts AS ns FROM trace_bounds");
        assert!((kernel.int("dur") * 99 / 100..whole.int("ns")).contains(&elapsed));
    }
}

#[test]
fn arrows_are_right_when_threads_share_a_full_queue() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        let output = tracer(&run, &["--device-source", "hsa"])
            .arg(rocm.compile("tests/device/programs/backlog.hip", &[]))
            .env("GPU_MAX_HW_QUEUES", "1")
            .env("ROC_AQL_QUEUE_SIZE", "128")
            .env("VGPU_KERNEL_NS", "300000")
            .succeeds();
        let traced = Traced::of(run, output);
        let joined = traced.trace.row(
            "SELECT count(*) AS arrows, count(DISTINCT o.id) AS launches
             FROM flow JOIN slice o ON o.id = slice_out JOIN slice k ON k.id = slice_in
             WHERE o.name = 'hipLaunchKernel' AND EXTRACT_ARG(o.arg_set_id, 'debug.kernel') = k.name",
        );
        assert_eq!((joined.int("arrows"), joined.int("launches")), (600, 600));
    }
}
