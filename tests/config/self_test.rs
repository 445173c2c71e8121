use super::*;

fn self_test(run: &Run, rocm: Rocm) -> Command {
    let mut doctor = command(run, ROCFETTO, "doctor --self-test");
    doctor.arg(rocm.compile("tests/config/programs/launches.hip", &[]));
    doctor
}

/// The report's problems, which must make it fail.
fn problems_with(fault: &str) -> String {
    let run = Run::new();
    let output = self_test(&run, Rocm::V6_4)
        .env("VGPU_FAULT", fault)
        .output();
    assert_eq!(output.status.code(), Some(1), "{output}");
    assert_has(&output.stdout, "The self-test FAILED");
    let lines = output.stdout.lines().filter(|line| !line.starts_with("ok"));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn a_sound_gpu_passes_whatever_the_options_and_no_file_is_left() {
    for rocm in Rocm::ALL {
        let run = Run::new();
        let report = self_test(&run, rocm)
            .env("ROCFETTO_KERNEL_TRACE", "0")
            .env("TMPDIR", run.folder())
            .succeeds()
            .stdout;
        assert_has(&report, &format!("HIP {rocm} runs fills"));
        for source in ["hip", "hsa"] {
            for check in [
                "counts: 32 calls",
                "order",
                "causality",
                "durations",
                "overhead",
            ] {
                assert_has(&report, &format!("ok       {source} source    {check}"));
            }
        }
        assert!(report.ends_with("The self-test passed.\n"), "{report}");
        assert_eq!(files(&run), [""; 0]);
    }
}

#[test]
fn without_a_program_it_takes_the_installed_hip() {
    let run = Run::new();
    let mut doctor = command(&run, ROCFETTO, "doctor --self-test");
    let report = doctor.env("ROCM_PATH", Rocm::V6_3.root()).succeeds().stdout;
    assert_has(&report, "HIP 6.3 runs fills");
}

#[test]
fn a_skewed_clock_passes_and_is_reported() {
    let run = Run::new();
    let mut doctor = self_test(&run, Rocm::V6_4);
    let report = doctor.env("VGPU_SKEW_NS", "-900000000").succeeds().stdout;
    assert_eq!(report.matches("clock is corrected by").count(), 2);
}

#[test]
fn wrong_stamps_fail_the_check_that_they_break() {
    for (fault, checks) in [
        ("no-stamps", &["counts"][..]),
        ("short-stamps", &["durations"]),
        ("long-stamps", &["order", "causality", "durations"]),
    ] {
        let problems = problems_with(fault);
        for source in ["hip", "hsa"] {
            for check in checks {
                assert_has(&problems, &format!("PROBLEM  {source} source    {check}"));
            }
        }
    }
}

#[test]
fn a_gpu_that_computes_wrongly_is_not_blamed_on_the_tracer() {
    let problems = problems_with("lost-writes");
    assert_has(&problems, "HIP fails here without rocfetto");
    assert_has(&problems, "not those of the fill");
}

#[test]
fn a_gpu_that_hangs_ends_the_test() {
    assert_has(&problems_with("hang"), "did not end within 20s");
}
