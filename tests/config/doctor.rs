use std::os::unix::fs::PermissionsExt;

use super::*;

/// The lines that start with `label`, and the exit status.
fn diagnose(doctor: &mut Command, label: &str) -> (String, Option<i32>) {
    let output = doctor.output();
    let lines = output.stdout.lines().filter(|line| line.starts_with(label));
    (lines.collect::<Vec<_>>().join("\n"), output.status.code())
}

#[test]
fn a_sound_setup_passes_and_is_left_as_it_was() {
    for (rocm, library) in [
        (Rocm::V7_2, "libamdhip64.so.7.2"),
        (Rocm::V6_3, "libamdhip64.so.6.3"),
    ] {
        let run = Run::new();
        let program = rocm.compile("tests/config/programs/launches.hip", &[]);
        let (fine, status) = diagnose(command(&run, ROCFETTO, "doctor -d new").arg(program), "ok");
        assert_eq!(status, Some(0));
        for part in [
            library,
            "without rocprofiler-register",
            "x gfx90a",
            "new/rocfetto.",
        ] {
            assert_has(&fine, part);
        }
        assert_eq!(fs::read_dir(run.folder()).unwrap().count(), 0);
        assert_eq!(run.truth().program_kernels().count(), 0);
    }
}

#[test]
fn what_would_stop_a_trace_is_named() {
    let run = Run::new();
    let static_program = run.path("static");
    let source = testbed::workspace().join("tests/config/programs/static.c");
    command(&run, "cc", "-static -nostdlib -o")
        .args([&static_program, &source])
        .succeeds();
    // The same library under a name from the future.
    let mut library = fs::read(Rocm::V7_2.libraries().join("libamdhip64.so.7")).unwrap();
    let soname = b"libamdhip64.so.7\0";
    let at = library
        .windows(soname.len())
        .position(|bytes| bytes == soname);
    library[at.unwrap() + soname.len() - 2] = b'9';
    run.write("libamdhip64.so.9", library);

    for (arguments, (name, value), problem) in [
        ("./static", ("X", ""), "is linked statically"),
        ("./absent", ("X", ""), "no such program"),
        ("-o typo/t true", ("X", ""), "there is no folder typo"),
        (
            "true",
            ("ROCFETTO_HSA_TRACE", "maybe"),
            "expected yes or no",
        ),
        ("true", ("HIP_VISIBLE_DEVICES", "-1"), "hides every GPU"),
        ("true", ("LD_LIBRARY_PATH", "."), "this is libamdhip64.so.9"),
    ] {
        let mut doctor = command(&run, ROCFETTO, &format!("doctor {arguments}"));
        let (problems, status) = diagnose(doctor.env(name, value), "PROBLEM");
        assert_has(&problems, problem);
        assert_eq!(
            (problems.lines().count(), status),
            (1, Some(1)),
            "{problems}"
        );
    }
}

#[test]
fn what_only_might_stop_a_trace_is_a_warning() {
    let run = Run::new();
    let copy = run.write("setuid", fs::read(program()).unwrap());
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o4700)).unwrap();
    let mut doctor = command(&run, ROCFETTO, "doctor --spool-dir setuid ./setuid");
    doctor
        .env("HSA_TOOLS_LIB", "libroctracer64.so.4")
        .env("ROCFETTO_OUPTUT", "t");
    let (warnings, status) = diagnose(&mut doctor, "warning");
    assert_eq!(status, Some(0));
    for part in [
        "is setuid",
        "--spool-dir",
        "loads libroctracer64.so.4",
        "ROCFETTO_OUPTUT",
    ] {
        assert_has(&warnings, part);
    }
}
