//! Trees of processes, forks and threads.

use libc::{SIGKILL, SIGTERM};
use testbed::{Perfetto, Rocm, Run};

use crate::trace::{Trace, assert_consecutive};
use crate::*;

#[test]
fn a_tree_gives_one_file_with_each_gpu_process_named() {
    for source in SOURCES {
        let run = Run::new();
        for name in ["left", "right"] {
            std::os::unix::fs::symlink(scenes(Rocm::V7_2), run.path(name)).unwrap();
        }
        let script = "./left work 3 stream exit & sh -c 'ls; cd /; \"$0\" work 5 stream _exit; true' \"$PWD/right\"; wait";
        launcher(&run, source).args(["sh", "-c", script]).succeeds();
        assert_eq!(Trace::of(&run).kernels(), 8);
        let imported = Perfetto::load(run.path(TRACE));
        let rows = imported.check().query(
            "SELECT process.name, count(*) AS launches FROM slice
             JOIN thread_track ON thread_track.id = track_id JOIN thread USING (utid) JOIN process USING (upid)
             WHERE slice.name = 'hipLaunchKernel' GROUP BY upid ORDER BY 1",
        );
        let found: Vec<_> = rows
            .iter()
            .map(|row| (row.text("name"), row.int("launches")))
            .collect();
        assert_eq!(found, [("left", 3), ("right", 5)]);
        assert_eq!(imported.count("process WHERE pid > 0"), 2);
    }
}

/// vLLM kills all workers as soon as one has exited.
#[test]
fn workers_that_are_killed_as_their_parent_exits_are_all_there() {
    for source in SOURCES {
        let run = Run::new();
        let output = traced(&run, Rocm::V7_2, source, "workers 8 kill").succeeds();
        let trace = Trace::of(&run);
        assert_eq!(
            (trace.processes().len(), trace.calls("hipLaunchKernel")),
            (8, 80)
        );
        assert!(source == "hip" || trace.kernels() == 80, "{output}");
        output.assert_says("96 host slices");
    }
}

#[test]
fn a_dead_worker_is_finished_while_the_run_goes_on() {
    let run = Run::new();
    let child = traced(&run, Rocm::V6_4, "hip", "workers 2 pause").spawn();
    ready(&child, 2);
    child.wait_until("one spool to go", || spools(&run).len() == 1);
    child.signal_group(SIGTERM);
    child.wait();
    assert_eq!(Trace::of(&run).calls("hipLaunchKernel"), 20);
}

#[test]
fn a_worker_that_lives_on_does_not_hold_up_the_launcher() {
    let run = Run::new();
    let child = traced(&run, Rocm::V6_4, "hip", "workers 2 exit").spawn();
    let worker = ready(&child, 1)[0];
    let output = child.wait();
    kill(worker, SIGKILL);
    assert!(output.status.success());
    output.assert_says(&format!("process {worker} still runs"));
    wait_for_death(worker);
    recover(&run).succeeds();
    assert_eq!(Trace::checked(&run).calls("hipLaunchKernel"), 20);
}

#[test]
fn a_worker_without_our_variables_is_named() {
    let run = Run::new();
    let script = r#""$0" work 1 stream exit; env -i LD_PRELOAD="$1" "$0" work 3 stream pause"#;
    let mut command = launcher(&run, "auto");
    let child = command
        .args(["sh", "-c", script])
        .arg(scenes(Rocm::V7_2))
        .arg(testbed::virtual_gpu())
        .spawn();
    let worker = ready(&child, 1)[0];
    let warning = format!("process {worker} uses ROCm and is NOT traced");
    child.wait_until("a warning", || child.stderr().contains(&warning));
    kill(worker, SIGKILL);
    assert_eq!(child.wait().stderr.matches("NOT traced").count(), 1);
}

#[test]
fn recover_waits_for_a_dead_process_whose_memory_is_still_held() {
    let run = Run::new();
    let mut child = with_stdin(&mut alone(&run, Rocm::V6_4, "hsa", "outlived"));
    let stdin = child.take_stdin();
    assert!(!child.wait().status.success());
    let recovery = recover(&run).spawn();
    // Long enough for a recovery that does not wait to give up.
    std::thread::sleep(std::time::Duration::from_millis(500));
    drop(stdin);
    recovery.wait().assert_says(" 10 kernels");
}

#[test]
fn a_readers_lock_on_the_trace_holds_up_no_writer() {
    let run = Run::new();
    let script = r#""$0" reader-lock "$0" work 50 stream exit"#;
    let output = launcher(&run, "auto")
        .args(["sh", "-c", script])
        .arg(scenes(Rocm::V6_4))
        .succeeds();
    output.assert_says(" 200 kernels, 0 copies, 0 lost");
    assert_eq!(Trace::checked(&run).kernels(), 200);
}

#[test]
fn without_the_launcher_no_process_overwrites_another() {
    let run = Run::new();
    let start =
        |calls: usize| alone(&run, Rocm::V6_4, "hip", &format!("calls {calls} exit")).spawn();
    let together: Vec<_> = (1..=4).map(start).collect();
    assert!(
        together
            .into_iter()
            .all(|child| child.wait().status.success())
    );
    assert!(start(5).wait().status.success());
    let files = fs::read_dir(run.folder())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut calls: Vec<_> = files
        .filter(|path| path.is_file())
        .map(|path| Trace::read(path).serials().len())
        .collect();
    calls.sort_unstable();
    assert_eq!(calls, [1, 2, 3, 4, 5]);
}

#[test]
fn forks_add_nothing_and_an_exec_loses_no_call() {
    for source in SOURCES {
        let run = Run::new();
        let output = traced(&run, Rocm::V7_2, source, "forks").succeeds();
        let trace = Trace::checked(&run);
        assert_eq!(output.stdout, format!("made {}\n", trace.serials().len()));
        assert_consecutive(&trace.serials(), 0);
        assert_eq!(
            (trace.calls("hipLaunchKernel"), trace.calls("hipGetDevice")),
            (37, 0)
        );
        assert!(source == "hip" || trace.kernels() == 37, "{output}");
        assert_eq!(trace.processes().len(), 2);
    }
}

#[test]
fn threads_can_come_and_go_by_the_thousand() {
    // The pool has 1280 blocks.
    let cases = [
        (100, 30, "in-turn"),
        (1, 2000, "in-turn"),
        (1, 2000, "at-once"),
    ];
    for (rounds, threads, pace) in cases {
        let run = Run::new();
        let scene = format!("threads {rounds} {threads} {pace}");
        let output = traced(&run, Rocm::V7_2, "hip", &scene).succeeds();
        let trace = Trace::of(&run);
        assert_eq!(
            trace.calls("hipSetDevice") + trace.lost(),
            1 + 2 * rounds * threads
        );
        // On a busy machine, such a crowd can keep the writer from running for a second.
        assert!(trace.lost() == 0 || pace == "at-once", "{output}");
    }
}

#[test]
fn a_file_that_takes_our_descriptors_number_is_left_alone() {
    let run = Run::new();
    traced(&run, Rocm::V7_2, "hip", "closer").succeeds();
    assert_eq!(fs::read(run.path("own")).unwrap(), b"");
    assert_eq!(Trace::of(&run).kernels(), 10);
}
