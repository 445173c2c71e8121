//! The ways of starting a trace, and what is said when one cannot start.

use testbed::{Perfetto, Rocm, Run, TRACE};

use crate::{ROCFETTO, kernels, pair_up, traced};

#[test]
fn the_tool_library_works_without_the_launcher() {
    let library = testbed::tool_library(ROCFETTO);
    for rocm in Rocm::ALL {
        let run = Run::new();
        let program = rocm.compile("examples/hip/pipeline.hip", &[]);
        let output = run.without_launcher(&library, program).succeeds();
        let ours = output.said();
        assert!(
            matches!(ours[..], [line] if line.contains(TRACE) && line.contains("32 kernels, 17 copies")),
            "{ours:?}"
        );
        pair_up(
            run.truth().program_kernels(),
            kernels(Perfetto::load(run.path(TRACE)).check()),
        );
    }
}

#[test]
fn a_missing_program_costs_no_earlier_trace() {
    let run = Run::new();
    run.write(TRACE, "yesterday's");
    run.write("plain", "");
    for (program, status, cause) in [
        ("./nothing", 127, "no such program"),
        ("./plain", 126, "not an executable"),
    ] {
        let output = traced(&run, "auto", program.as_ref()).output();
        assert_eq!(output.status.code(), Some(status));
        output.assert_says(program);
        output.assert_says(cause);
    }
    assert_eq!(std::fs::read(run.path(TRACE)).unwrap(), b"yesterday's");
}

#[test]
fn an_output_that_cannot_be_written_stops_the_run_before_it_starts() {
    let run = Run::new();
    run.write("file", "");
    for path in [
        "file/out.perfetto-trace",
        "/proc/out.perfetto-trace",
        "/dev/full",
    ] {
        let output = run
            .command(ROCFETTO)
            .args(["run", "-o", path, "--", "echo", "ran"])
            .output();
        assert_eq!(
            (output.status.code(), output.stdout.as_str()),
            (Some(1), "")
        );
        output.assert_says("cannot");
        output.assert_says(path);
    }
}

#[test]
fn a_program_that_never_touches_the_gpu_gets_a_hint_and_no_file() {
    let run = Run::new();
    let output = traced(&run, "auto", "sh".as_ref())
        .args(["-c", "echo $LD_PRELOAD; exit 3"])
        .output();
    assert_eq!(output.status.code(), Some(3));
    assert!(
        output
            .stdout
            .starts_with(testbed::virtual_gpu().to_str().unwrap()),
        "the preload was not kept"
    );
    output.assert_says("never started the ROCm runtime");
    assert!(!run.path(TRACE).exists());
}
