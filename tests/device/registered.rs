//! ROCm as AMD builds it, with rocprofiler-register, beside a stand-in for rocprofiler-sdk.
//! `cargo xtask field` runs the tests that need that build.

use std::ffi::OsString;
use std::path::PathBuf;

use testbed::{Command, Output, Rocm, Run, SOURCES, tool_library, virtual_gpu};

use crate::common::{CLOCK_ERROR_NS, Traced, tracer};

/// What programs/mixed.hip launches.
const KERNELS: usize = 1 + 2 * (50 + 5 * 5);
const SDK_TIMES: &str = "sdk-times";

fn program(rocm: Rocm) -> PathBuf {
    rocm.compile("tests/device/programs/mixed.hip", &[])
}

fn stand_in(rocm: Rocm, run: &Run) -> PathBuf {
    let built = rocm.compile(
        "tests/device/programs/sdk_stand_in.cpp",
        &["-shared", "-fPIC"],
    );
    run.write("librocprofiler-sdk.so", std::fs::read(built).unwrap())
}

fn library() -> PathBuf {
    tool_library(env!("CARGO_BIN_EXE_rocfetto"))
}

fn joined(paths: [PathBuf; 2]) -> OsString {
    paths.map(PathBuf::into_os_string).join(" ".as_ref())
}

fn beside_tracing_sdk(run: &Run, command: &mut Command) -> Output {
    command
        .env(
            "ROCPROFILER_REGISTER_LIBRARY",
            stand_in(Rocm::Registered, run),
        )
        .env("SDK_TIMES", SDK_TIMES)
        .env("ROCFETTO_MANGLED_KERNELS", "1")
        .succeeds()
}

/// The starts and ends that the stand-in has for one kind of work.
fn seen_by_sdk(run: &Run, kind: &str) -> Vec<[i64; 2]> {
    let text = std::fs::read_to_string(run.path(SDK_TIMES)).unwrap();
    let times = |line: &str| {
        let (start, end) = line.strip_prefix(kind)?.trim().split_once(' ')?;
        Some([start, end].map(|time| time.parse().unwrap()))
    };
    let mut all: Vec<_> = text.lines().filter_map(times).collect();
    all.sort();
    all
}

#[track_caller]
fn assert_sdk_has_true_times(run: &Run) {
    let truth = run.truth();
    let kernels = truth.kernels.iter().filter(|it| !it.symbol.is_empty());
    let seen = seen_by_sdk(run, "kernel");
    assert_eq!(seen.len(), kernels.clone().count());
    for ([start, end], kernel) in seen.into_iter().zip(kernels) {
        assert!((start - kernel.start).abs() < CLOCK_ERROR_NS, "{kernel:?}");
        assert!((end - start - kernel.duration()).abs() < 100, "{kernel:?}");
    }
    let seen = seen_by_sdk(run, "copy");
    assert_eq!(seen.len(), 2);
    // 4 MiB at the virtual GPU's 25 bytes a nanosecond.
    assert!(
        seen.iter()
            .all(|[start, end]| end - start >= (4 << 20) / 25)
    );
    assert_eq!(seen_by_sdk(run, "scratch").len(), 1);
}

#[track_caller]
fn assert_both_have_everything(run: Run, output: Output) {
    assert_sdk_has_true_times(&run);
    assert_eq!(output.said().len(), 1, "{output}");
    output.assert_says(" 0 lost\n");
    let traced = Traced::of(run, output);
    traced.trace.check();
    assert_eq!(traced.has_every_program_kernel(), KERNELS);
    for kernel in traced.slices("kernel_dispatch", &[]) {
        let is_replayed = kernel.text("origin") == "hipGraphLaunch";
        assert_eq!(is_replayed, kernel.text("name") == "replayed", "{kernel:?}");
    }
    let copies = traced.slices("memory_copy", &[]);
    assert_eq!(copies.len(), 2);
    assert!(copies.iter().all(|copy| copy.int("dur") >= (4 << 20) / 25));
    assert_eq!(
        traced.trace.count("slice WHERE name = 'allocate scratch'"),
        1
    );
}

#[test]
fn a_later_tool_shares_our_queues() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        let output = (run.without_launcher(&library(), program(rocm)))
            .env("HSA_TOOLS_LIB", joined([library(), stand_in(rocm, &run)]))
            .env("ROCFETTO_DEVICE_SOURCE", "hsa")
            .env("ROCFETTO_MANGLED_KERNELS", "1")
            .env("SDK_TIMES", SDK_TIMES)
            .succeeds();
        assert_sdk_has_true_times(&run);
        assert_eq!(Traced::of(run, output).has_every_program_kernel(), KERNELS);
    }
}

#[test]
#[ignore = "builds ROCm; run `cargo xtask field`"]
fn both_sources_work_without_an_sdk() {
    for source in SOURCES {
        let options = ["-M", "--device-source", source];
        let traced = Traced::new(&options, &[program(Rocm::Registered).into()]);
        assert_eq!(traced.has_every_program_kernel(), KERNELS);
    }
}

#[test]
#[ignore = "builds ROCm; run `cargo xtask field`"]
fn an_sdk_that_hooks_no_work_leaves_the_source_at_hip() {
    let run = Run::new();
    let output = (tracer(&run, &["-M"]).arg(program(Rocm::Registered)))
        .env(
            "ROCPROFILER_REGISTER_LIBRARY",
            stand_in(Rocm::Registered, &run),
        )
        .succeeds();
    let traced = Traced::of(run, output);
    assert_eq!(traced.has_every_program_kernel(), KERNELS);
    // Only `hsa` names a copy's agents.
    let copies = traced.slices("memory_copy", &["src_agent"]);
    assert_eq!(copies.len(), 2);
    assert!(copies.iter().all(|copy| copy.is_null("src_agent")));
}

#[test]
#[ignore = "builds ROCm; run `cargo xtask field`"]
fn beside_a_tracing_sdk_both_have_true_times() {
    let run = Run::new();
    let output = beside_tracing_sdk(&run, tracer(&run, &[]).arg(program(Rocm::Registered)));
    assert_both_have_everything(run, output);
}

#[test]
#[ignore = "builds ROCm; run `cargo xtask field`"]
fn preloading_the_library_is_enough() {
    let run = Run::new();
    let mut command = run.without_launcher(&library(), program(Rocm::Registered));
    command.env_remove("HSA_TOOLS_LIB");
    command.env("LD_PRELOAD", joined([virtual_gpu().into(), library()]));
    let output = beside_tracing_sdk(&run, &mut command);
    assert_both_have_everything(run, output);
}

#[test]
#[ignore = "builds ROCm; run `cargo xtask field`"]
fn where_times_cannot_be_right_the_user_is_told_and_the_sdk_is_unharmed() {
    let run = Run::new();
    let mut command = tracer(&run, &["--device-source", "hip"]);
    beside_tracing_sdk(&run, command.arg(program(Rocm::Registered)))
        .assert_says("are WRONG; use --device-source hsa");
    assert_sdk_has_true_times(&run);

    for (source, words) in [("auto", "are WRONG"), ("hsa", "will not show")] {
        let run = Run::new();
        let mut command = run.without_launcher(&library(), program(Rocm::Registered));
        command.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
        let output = beside_tracing_sdk(&run, command.env("ROCFETTO_DEVICE_SOURCE", source));
        output.assert_says(words);
        output.assert_says("put the tool library in LD_PRELOAD");
        assert_sdk_has_true_times(&run);
    }
}
