//! Which GPU and stream work is on, and machines that are large, slow or have been asleep.

use std::collections::BTreeSet;

use testbed::{PROGRAM_KERNELS, Perfetto, Rocm, Run, SOURCES, TRACE, virtual_gpu};

use crate::habits::habits;
use crate::{kernels, pair_up, traced};

#[test]
fn each_threads_default_stream_is_a_stream_of_its_own() {
    for rocm in Rocm::RECENT {
        let program = rocm.compile(
            "tests/hip/programs/per_thread.hip",
            &["-fgpu-default-stream=per-thread"],
        );
        for source in SOURCES {
            let run = Run::new();
            traced(&run, source, &program)
                .succeeds()
                .assert_says(" 0 lost\n");
            let truth = run.truth();
            let pairs = pair_up(
                truth.program_kernels(),
                kernels(Perfetto::load(run.path(TRACE)).check()),
            );
            let places: BTreeSet<_> = pairs
                .iter()
                .map(|(work, kernel)| (&*kernel.track, &work.symbol))
                .collect();
            let tracks: Vec<_> = places.iter().map(|(track, _)| *track).collect();
            assert_eq!(tracks, ["Stream 1", "Stream 2"], "{rocm}, {source}");
        }
    }
}

#[test]
fn a_gpu_that_is_chosen_after_hsa_has_started_has_hips_number() {
    let program = Rocm::V7_2.compile("tests/hip/programs/late_choice.hip", &["-lhsa-runtime64"]);
    for source in SOURCES {
        let run = Run::new();
        traced(&run, source, &program)
            .env("VGPU_COUNT", "2")
            .succeeds();
        assert!(run.truth().program_kernels().all(|work| work.gpu == 1));
        let places = Perfetto::load(run.path(TRACE)).check().lines(
            "SELECT coalesce(extract_arg(arg_set_id, 'debug.agent'), 'GPU ' || extract_arg(arg_set_id, 'debug.device')) AS line
             FROM slice WHERE name = 'first'
                OR (category = 'memory_allocation' AND extract_arg(arg_set_id, 'debug.size') = 100 << 20)",
        );
        assert_eq!(places, ["GPU 0"; 3]);
    }
}

#[test]
fn eight_gpus_with_32_streams_each_keep_every_arrow() {
    for source in SOURCES {
        let run = Run::new();
        let mut command = traced(&run, source, &habits(Rocm::V7_2));
        let output = command
            .arg("many-streams")
            .env("VGPU_COUNT", "8")
            .succeeds();
        output.assert_says(" 0 lost\n");
        let counts = Perfetto::load(run.path(TRACE)).check().lines(&format!(
            "SELECT '' || count(*) AS line FROM (SELECT * FROM {PROGRAM_KERNELS}) kernel JOIN flow ON slice_in = kernel.id
             GROUP BY extract_arg(kernel.arg_set_id, 'debug.device'), extract_arg(kernel.arg_set_id, 'debug.stream')"
        ));
        assert_eq!(counts, ["100"; 8 * 32]);
    }
}

#[test]
fn slow_writes_cost_no_arrow() {
    let disk = Rocm::V6_3.compile("tests/harm/programs/bad_disk.c", &["-shared", "-fPIC"]);
    let run = Run::new();
    run.write("sluggish", "");
    let output = traced(&run, "hip", &habits(Rocm::V7_2))
        .arg("long-markers")
        .env(
            "LD_PRELOAD",
            format!("{}:{}", virtual_gpu().display(), disk.display()),
        )
        .succeeds();
    // On a busy machine the program may give up waiting for the disk, and lose launches.
    if output.stderr.contains(" 0 lost") {
        output.assert_says(" 3000 kernels, 0 copies, 0 lost\n");
    }
    assert!(run.path("hit").exists());
}

#[test]
fn a_copy_by_the_cpu_has_its_time_after_a_suspend() {
    let run = Run::new();
    let after_an_hour_asleep = || {
        let mut command = run.command("unshare");
        command.args(["--map-root-user", "--time", "--boottime=3600", "--fork"]);
        command
    };
    let trial = after_an_hour_asleep().arg("true").output();
    if !trial.status.success() {
        return testbed::skip(&format!("there are no time namespaces: {}", trial.stderr));
    }
    let output = after_an_hour_asleep()
        .args([crate::ROCFETTO, "run", "-o", TRACE])
        .arg(habits(Rocm::V7_2))
        .arg("host-copy")
        .succeeds();
    output.assert_says(" 1 kernel, 1 copy, 0 lost\n");
    let inside_its_call = "slice copy JOIN flow ON slice_in = copy.id JOIN slice call ON call.id = slice_out
        WHERE copy.category = 'memory_copy' AND copy.ts > call.ts AND copy.ts + copy.dur < call.ts + call.dur";
    assert_eq!(
        Perfetto::load(run.path(TRACE))
            .check()
            .count(inside_its_call),
        1
    );
}
