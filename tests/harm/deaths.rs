//! Every way for one process to end.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGABRT, SIGINT, SIGKILL, SIGSEGV, SIGTERM};
use testbed::{Output, Rocm, Run};

use crate::trace::{Trace, assert_consecutive};
use crate::*;

/// Five kernels end. Then one never does, with two behind it, while a thread waits for them.
fn hang(run: &Run, source: &str, end: &str) -> Child {
    let mut command = traced(run, Rocm::V7_2, source, &format!("hang {end} synchronize"));
    command.env("VGPU_NS_PER_ITEM", "1000000").spawn()
}

fn assert_shows_the_hang(trace: &Trace, output: &Output, keeps_waited_work: bool) {
    assert_eq!(trace.calls("hipLaunchKernel"), 8, "{output}");
    assert_eq!(trace.calls("hipDeviceSynchronize"), 1);
    assert_eq!(trace.unfinished(), ["hipStreamSynchronize"]);
    output.assert_says("1 launch of stuck on stream 1");
    output.assert_says("2 launches of step on stream 1");
    // What HIP had not yet delivered is listed instead.
    let listed = trace
        .lines("no record of")
        .filter(|it| it.contains("default stream"));
    let listed: usize = listed
        .map(|it| it.split(' ').nth(1).unwrap().parse::<usize>().unwrap())
        .sum();
    assert_eq!(trace.kernels() + listed, 5, "{output}");
    assert!(!keeps_waited_work || listed == 0, "{output}");
}

#[test]
fn a_fatal_signal_leaves_the_calls_and_shows_the_hang() {
    let ends = [
        ("pause", SIGKILL),
        ("pause", SIGTERM),
        ("pause", SIGINT),
        ("abort", SIGABRT),
        ("segfault", SIGSEGV),
    ];
    for source in SOURCES {
        for (end, signal) in ends {
            let run = Run::new();
            let child = hang(&run, source, end);
            if end == "pause" {
                kill(ready(&child, 1)[0], signal);
            }
            let output = child.wait();
            assert_eq!(output.status.signal(), Some(signal), "{output}");
            assert!(!output.status.core_dumped());
            let read = if signal == SIGKILL {
                Trace::checked
            } else {
                Trace::of
            };
            assert_shows_the_hang(&read(&run), &output, source == "hsa");
        }
    }
}

#[test]
fn work_that_never_ends_does_not_hold_up_an_abrupt_exit() {
    for source in SOURCES {
        let run = Run::new();
        let output = hang(&run, source, "_exit").wait();
        assert_eq!(output.status.code(), Some(7), "{output}");
        assert_shows_the_hang(&Trace::of(&run), &output, true);
    }
}

#[test]
fn a_hang_in_destroying_a_stream_shows_as_that_call() {
    let run = Run::new();
    let mut command = traced(&run, Rocm::V7_2, "hip", "hang kill destroy");
    command.env("VGPU_NS_PER_ITEM", "1000000").output();
    assert_eq!(Trace::of(&run).unfinished(), ["hipStreamDestroy"]);
}

#[test]
fn work_that_never_ends_does_not_hold_up_a_normal_exit() {
    for source in SOURCES {
        let run = Run::new();
        let output = from_module(&run, Rocm::V6_4, source, "hung-module")
            .env("VGPU_NS_PER_ITEM", "1000000")
            .succeeds();
        output.assert_says("1 launch of step on stream 1");
        assert_eq!(Trace::of(&run).kernels(), 0);
    }
}

#[test]
fn a_callback_that_never_returns_does_not_hold_up_an_abrupt_exit() {
    for source in SOURCES {
        let run = Run::new();
        let output = traced(&run, Rocm::V7_2, source, "stuck-callback").output();
        assert_eq!(output.status.code(), Some(7), "{output}");
        assert_eq!(Trace::of(&run).calls("hipLaunchHostFunc"), 1);
    }
}

#[test]
fn an_abrupt_exit_keeps_all_work_that_was_waited_for() {
    let cases = [
        (Rocm::V7_2, "hip", "device _exit"),
        (Rocm::V7_2, "hip", "event _Exit"),
        (Rocm::V7_2, "hip", "copy handler"),
        (Rocm::V7_2, "hip", "graph-stream quick_exit"),
        (Rocm::V6_4, "hip", "stream _exit"),
        (Rocm::V6_4, "hip", "event handler"),
        (Rocm::V6_3, "hip", "query _exit"),
        (Rocm::V7_2, "hsa", "event _exit"),
        (Rocm::V6_4, "hsa", "graph-stream handler"),
    ];
    for (rocm, source, how) in cases {
        let run = Run::new();
        let output = traced(&run, rocm, source, &format!("work 500 {how}")).output();
        assert_eq!(output.status.code(), Some(7), "{output}");
        let trace = Trace::of(&run);
        let ran = run.truth().program_kernels().count();
        assert!(ran >= 500);
        assert_eq!(trace.kernels(), ran, "{rocm} {source} {how}: {output}");
        // Our own calls stay out.
        assert_eq!(trace.calls("hipSetDevice"), 0);
        assert_eq!(
            trace.calls("hipDeviceSynchronize"),
            usize::from(how.starts_with("device"))
        );
    }
}

/// The device's pause at exit would hide a race, but HIP 7.2 needs it even untraced.
fn exit_ms(rocm: Rocm) -> &'static str {
    if rocm == Rocm::V7_2 { "20" } else { "0" }
}

#[test]
fn a_normal_exit_keeps_unsynchronised_work_with_or_without_the_launcher() {
    for rocm in Rocm::RECENT {
        for source in SOURCES {
            for start in [traced, alone] {
                let run = Run::new();
                let mut command = start(&run, rocm, source, "work 400 none exit");
                let output = command.env("VGPU_EXIT_MS", exit_ms(rocm)).succeeds();
                assert_eq!(Trace::of(&run).kernels(), 400, "{rocm} {source}: {output}");
                output.assert_says("400 kernels");
            }
        }
    }
}

fn from_module(run: &Run, rocm: Rocm, source: &str, step: &str) -> Command {
    let mut command = launcher(run, source);
    command.env("VGPU_EXIT_MS", exit_ms(rocm));
    command.arg(compile(rocm, "loader.c", &[])).arg(step);
    command.arg(rocm.code_object("tests/harm/programs/step.hip", &[]));
    command
}

#[test]
fn a_normal_exit_keeps_the_work_where_nothing_synchronises_at_exit() {
    for rocm in Rocm::RECENT {
        for source in SOURCES {
            let run = Run::new();
            let child = with_stdin(from_module(&run, rocm, source, "module").arg("read"));
            child.wait_until("the kernels", || {
                run.truth().program_kernels().count() == 400
            });
            let output = child.wait();
            assert!(output.status.success(), "{output}");
            assert_eq!(Trace::of(&run).kernels(), 400, "{rocm} {source}: {output}");
        }
    }
}

/// A batch system's way: SIGTERM, which the job ignores, and then SIGKILL for all of it.
#[test]
fn recover_finishes_the_file_when_the_launcher_died_too() {
    let run = Run::new();
    let child = launcher(&run, "hip")
        .args(["sh", "-c", "trap '' TERM; exec \"$0\" calls 60000 pause"])
        .arg(scenes(Rocm::V7_2))
        .spawn();
    let program = ready(&child, 1)[0];
    let refusal = recover(&run).output();
    assert!(!refusal.status.success());
    refusal.assert_says("is still running");

    child.signal_group(SIGTERM);
    child.signal_group(SIGKILL);
    child.wait();
    wait_for_death(program);
    recover(&run).succeeds().assert_says("60000 host slices");
    let once = fs::read(run.path(TRACE)).unwrap();
    recover(&run).succeeds().assert_says("nothing to recover");
    assert!(fs::read(run.path(TRACE)).unwrap() == once);
    let serials = Trace::checked(&run).serials();
    assert_eq!(serials.len(), 60000);
    assert_consecutive(&serials, 0);
}

#[test]
fn the_next_run_finishes_what_nobody_recovered_so_spools_do_not_pile_up() {
    let run = Run::new();
    for name in ["first", "second", "overwritten"] {
        let mut command = alone(&run, Rocm::V6_4, "hip", "calls 100 kill");
        command.env("ROCFETTO_OUTPUT", format!("{name}.perfetto-trace"));
        assert_eq!(command.output().status.signal(), Some(SIGKILL));
    }
    let mut overwriter = command(&run, ROCFETTO);
    overwriter.args(["run", "-o", "overwritten.perfetto-trace", "--"]);
    overwriter
        .arg(scenes(Rocm::V6_4))
        .args(["calls", "3", "exit"])
        .succeeds();
    assert_eq!(spools(&run).len(), 0, "{:?}", run.spool_files());
    for (name, calls) in [("first", 100), ("second", 100), ("overwritten", 3)] {
        let trace = Trace::read(run.path(format!("{name}.perfetto-trace")));
        assert_eq!(trace.serials().len(), calls);
    }
}

#[test]
fn a_slow_file_of_a_dead_run_does_not_hold_up_the_next() {
    let run = Run::new();
    let killed = alone(&run, Rocm::V7_2, "hip", "calls 100 kill").output();
    assert_eq!(killed.status.signal(), Some(SIGKILL));
    run.write("slow", "");
    let disk = compile(Rocm::V6_3, "bad_disk.c", SHARED);
    let preloads = format!("{}:{}", testbed::virtual_gpu().display(), disk.display());
    // More than a spool holds.
    let output = alone(&run, Rocm::V7_2, "hip", "calls 200000 exit")
        .env("ROCFETTO_OUTPUT", "next.perfetto-trace")
        .env("LD_PRELOAD", preloads)
        .succeeds();
    assert!(run.path("hit").exists());
    output.assert_says("200000 host slices, 0 kernels, 0 copies, 0 lost");
}

#[test]
fn a_kill_after_the_spool_was_removed_is_reported() {
    let run = Run::new();
    let child = traced(&run, Rocm::V7_2, "hip", "calls 100 pause").spawn();
    let program = ready(&child, 1)[0];
    let has_events = || fs::metadata(run.path(TRACE)).unwrap().len() > 100;
    child.wait_until("the first write", has_events);
    fs::remove_dir_all(run.spool_dir()).unwrap();
    kill(program, SIGKILL);
    child.wait().assert_says("its spool was removed");
}
