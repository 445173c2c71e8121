//! Programs in C and C++, built with the installed header, CMake package and pkg-config file.

use std::fs;

use rocfetto::dump::{Detail, Dump};
use testbed::{Perfetto, Run, TRACE, require, workspace};

use crate::ROCFETTO;
use crate::installed::{self, ROCM, WITHOUT_MEMORY, assert_golden, gpu_library, program};

#[test]
fn a_c_program_records_alone_under_the_launcher_or_not_at_all() {
    let build = Run::new();
    let cmake = || build.command_without_gpu(require("cmake", "cmake"));
    (cmake().arg(program("")))
        .env("CMAKE_PREFIX_PATH", &installed::get().prefix)
        .succeeds();
    cmake().args(["--build", "."]).succeeds();
    let mut app = ROCM.wrap(build.path("app"));
    app.push(gpu_library().into());

    let run = Run::new();
    let output = run.command(&app[0]).args(&app[1..]).succeeds();
    assert!(output.said().is_empty(), "{output}");
    assert_eq!(fs::read_dir(run.folder()).unwrap().count(), 0);

    let run = Run::new();
    run.command(&app[0]).args(&app[1..]).arg("own").succeeds();
    assert_golden(&run, "own", "c_alone.txt");

    // This launcher's library is another file than the one that the program was linked with.
    let run = Run::new();
    let mut launcher = run.launcher(ROCFETTO, &[WITHOUT_MEMORY]);
    launcher.args(&app).arg("own").succeeds();
    assert_golden(&run, TRACE, "c_launched.txt");
    assert!(!run.path("own").exists());
}

#[test]
fn a_cpp_embedder_gets_its_own_times_and_the_causes_of_its_mistakes() {
    let run = Run::new();
    let flags = (run.command_without_gpu(require("pkg-config", "pkgconf")))
        .args(["--cflags", "--libs", "rocfetto >= 0.1"])
        .env(
            "PKG_CONFIG_PATH",
            installed::get().venv.join("lib/pkgconfig"),
        )
        .succeeds();
    (run.command_without_gpu(require("g++", "g++"))
        .arg(program("embedder.cpp")))
    .args([
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        "-o",
        "embedder",
    ])
    .args(flags.stdout.split_whitespace())
    .succeeds();
    let output = run.command_without_gpu(run.path("embedder")).succeeds();
    let expected = [
        "config: 1 absent.cfg: ",
        "open: 0",
        "snapshot: ",
        "finish: 0",
        "host_slices 3",
        "kernels 1",
        "missing 0",
        "colour -1",
        "matmul tensor=bad \u{fffd} byte 35000 ns",
        "close: 0",
        "forwarder: 0",
        "snapshot: 0",
        "full: 2 cannot write the trace: No space left on device",
        "flush: 1 the tracer is null",
    ];
    assert_eq!(output.stdout.lines().count(), expected.len(), "{output}");
    for (line, start) in output.stdout.lines().zip(expected) {
        assert!(line.starts_with(start), "{output}");
    }
    assert!(output.stdout.contains("flight recorder"), "{output}");
    let trace = run.path("own.perfetto-trace");
    assert_eq!(Perfetto::load(&trace).check().count("flow"), 1);
    let dump = Dump::from_file(trace, Detail::Full).unwrap();
    dump.assert_golden(workspace().join("tests/dist/golden/embedder.txt"));
    let live = Dump::from_file(run.path("live.perfetto-trace"), Detail::NoTimes).unwrap();
    live.assert_golden(workspace().join("tests/dist/golden/embedder_live.txt"));
}
