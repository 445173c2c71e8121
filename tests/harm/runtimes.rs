//! Rough use of the runtimes, and other tools in the process.

use testbed::{Rocm, Run};

use crate::trace::Trace;
use crate::*;

fn loader(run: &Run, source: &str) -> Command {
    let mut command = launcher(run, source);
    command.arg(compile(Rocm::V7_2, "loader.c", &[]));
    command
}

/// Without our wait, HIP 7.2.4 crashes in nearly every run of the first and half of the second.
#[test]
fn streams_can_be_destroyed_before_their_records_arrive() {
    let cases = [
        (Rocm::V7_2, "hip", "streams graph-stream"),
        (Rocm::V7_2, "hip", "streams graph-record"),
        (Rocm::V7_2, "hip", "thread-streams graph-stream"),
        (Rocm::V6_4, "hip", "thread-streams record"),
        (Rocm::V7_2, "hsa", "streams graph-stream"),
    ];
    for (rocm, source, scene) in cases {
        let run = Run::new();
        let output = traced(&run, rocm, source, scene).succeeds();
        let trace = Trace::of(&run);
        assert_eq!(trace.kernels(), 500, "{scene}: {output}");
        // Our own calls stay out.
        let waits = if scene.ends_with("stream") { 100 } else { 0 };
        assert_eq!(trace.calls("hipStreamSynchronize"), waits);
        assert_eq!(trace.calls("hipThreadExchangeStreamCaptureMode"), 0);
    }
}

#[test]
fn the_wait_in_destroying_a_stream_spoils_no_capture() {
    for rocm in Rocm::ALL {
        let run = Run::new();
        traced(&run, rocm, "hip", "destroy-in-capture").succeeds();
        assert_eq!(Trace::of(&run).calls("hipStreamDestroy"), 2);
    }
}

#[test]
fn hsa_can_start_and_stop_again_and_again() {
    for source in SOURCES {
        let run = Run::new();
        let mut command = loader(&run, source);
        command.env("ROCFETTO_HSA_TRACE", "1");
        command.args(["init", "signal", "shut-down"].repeat(5));
        command.arg(compile(Rocm::V7_2, "scenes.hip", SHARED));
        let output = command.args(["work", "3", "stream", "exit"]).succeeds();
        let trace = Trace::of(&run);
        assert!(trace.lines("hsa_api hsa_signal_create").count() >= 5);
        assert_eq!(
            (trace.processes().len(), trace.kernels()),
            (1, 3),
            "{output}"
        );
    }
}

#[test]
fn a_hip_that_is_loaded_privately_or_after_hsa_is_traced() {
    for source in SOURCES {
        for before in [&[][..], &["init"]] {
            let run = Run::new();
            let plugin = compile(Rocm::V7_2, "scenes.hip", SHARED);
            let output = loader(&run, source)
                .args(before)
                .arg(plugin)
                .arg("replay")
                .succeeds();
            let trace = Trace::of(&run);
            assert_eq!(
                (trace.calls("hipGraphLaunch"), trace.kernels()),
                (8, 512),
                "{source} {before:?}: {output}"
            );
        }
    }
}

#[test]
fn the_user_is_told_if_hsa_ran_without_our_hook() {
    let run = Run::new();
    let tool = TOOL_LIBRARY.to_str().unwrap();
    let loader = || command(&run, compile(Rocm::V7_2, "loader.c", &[]));
    // With no variable that names it, the library is a guest and says nothing.
    let guest = loader().args(["init", "load", tool]).succeeds();
    assert!(guest.said().is_empty(), "{guest}");
    let stderr = |steps: [&str; 3]| {
        let mut command = loader();
        command.env("KOKKOS_TOOLS_LIBS", tool);
        command.args(steps).succeeds().stderr
    };
    // Only AMD's builds can skip a tool. One that comes too late is in the same position.
    assert!(stderr(["init", "load", tool]).contains("ran without calling rocfetto's hook"));
    assert!(!stderr(["load", tool, "init"]).contains("without calling"));
    assert!(!stderr(["load", tool, "read"]).contains("rocfetto"));
}

#[test]
fn the_user_is_told_who_has_hips_one_callback() {
    for rocm in Rocm::ALL {
        let run = Run::new();
        let output = traced(&run, rocm, "hip", "rival after").succeeds();
        let told = output
            .stderr
            .matches("scenes) took HIP's one tracer callback");
        assert_eq!(told.count(), 1, "{output}");
        assert_eq!(Trace::of(&run).calls("hipLaunchKernel"), 3);
    }
    let run = Run::new();
    let output = traced(&run, Rocm::V7_2, "hsa", "rival after").succeeds();
    output.assert_says("took HIP's one tracer callback");
    assert_eq!(Trace::of(&run).kernels(), 7);
    let output = traced(&run, Rocm::V7_2, "hip", "rival before").succeeds();
    output.assert_says("scenes) gets no more HIP events");
    assert_eq!(Trace::of(&run).kernels(), 4);
}

#[test]
fn another_tool_can_wrap_the_same_slots_before_or_after_us() {
    let other = compile(Rocm::V7_2, "other_tool.c", SHARED);
    let (other, ours) = (other.display(), TOOL_LIBRARY.display());
    for source in SOURCES {
        for tools in [format!("{other} {ours}"), format!("{ours} {other}")] {
            let run = Run::new();
            let mut command = alone(&run, Rocm::V7_2, source, "work 20 stream exit");
            let output = command.env("HSA_TOOLS_LIB", &tools).succeeds();
            assert_eq!(Trace::of(&run).kernels(), 20, "{output}");
            assert!(output.stdout.contains("saw async_handler"));
            // An intercepted queue is made by another call, which a tool below us does not see.
            let is_bypassed = source == "hsa" && tools.ends_with(&ours.to_string());
            assert!(is_bypassed || output.stdout.contains("saw queue_create"));
        }
    }
}
