//! Full, slow and unwritable disks. The program runs on, and every loss is counted.

use std::io::Write;

use testbed::{Output, Rocm, Run, virtual_gpu};

use crate::trace::{Trace, assert_consecutive};
use crate::*;

/// The scene `calls` on the disk of bad_disk.c, one batch at a time.
struct Batches {
    child: Child,
    stdin: std::process::ChildStdin,
    size: usize,
    made: usize,
}

impl Batches {
    fn start(run: &Run, size: usize, end: &str) -> Self {
        let disk = compile(Rocm::V6_3, "bad_disk.c", SHARED);
        let mut command = traced(run, Rocm::V7_2, "hip", &format!("calls {size} {end}"));
        command.env(
            "LD_PRELOAD",
            format!("{}:{}", virtual_gpu().display(), disk.display()),
        );
        let mut child = with_stdin(&mut command);
        child.wait_for_stdout(&format!("made {size}\n"));
        let stdin = child.take_stdin().unwrap();
        Self {
            child,
            stdin,
            size,
            made: size,
        }
    }

    fn one_more(&mut self) {
        self.stdin.write_all(b"\n").unwrap();
        self.made += self.size;
        self.child.wait_for_stdout(&format!("made {}\n", self.made));
    }

    fn end(self) -> (Output, usize) {
        drop(self.stdin);
        (self.child.wait(), self.made)
    }
}

#[track_caller]
fn assert_losses_are_exact(trace: &Trace, output: &Output, made: usize) {
    let serials = trace.serials();
    assert!(serials.is_sorted_by(|a, b| a < b), "a duplicate");
    assert!(trace.lost() > 0, "{output}");
    assert_eq!(serials.len() + trace.lost(), made, "{output}");
    output.assert_says(&format!(" {} lost", trace.lost()));
}

#[test]
fn a_disk_that_is_full_for_a_while_costs_only_what_is_counted() {
    for end in ["exit", "kill"] {
        let run = Run::new();
        let mut batches = Batches::start(&run, 1000, end);
        let full = run.write("full", "");
        batches.one_more();
        let child = &batches.child;
        child.wait_until("a complaint", || child.stderr().contains("No space left"));
        fs::remove_file(full).unwrap();
        batches.one_more();
        let (output, made) = batches.end();
        assert_eq!(output.status.success(), end == "exit", "{output}");
        assert_losses_are_exact(&Trace::checked(&run), &output, made);
    }
}

#[test]
fn a_recovery_that_finds_the_disk_full_can_be_repeated() {
    let run = Run::new();
    let batches = Batches::start(&run, 1000, "kill");
    run.write("full", "");
    let (output, made) = batches.end();
    output.assert_says("rocfetto recover");
    recover(&run).succeeds();
    let trace = Trace::of(&run);
    assert_eq!(trace.serials().len() + trace.lost(), made);
}

#[test]
fn a_disk_that_hangs_neither_stops_the_program_nor_fills_its_memory() {
    let run = Run::new();
    let mut batches = Batches::start(&run, 50_000, "exit");
    let slow = run.write("slow", "");
    batches.one_more();
    batches
        .child
        .wait_until("a write", || run.path("hit").exists());
    let name = spools(&run)[0].file_name().unwrap().display().to_string();
    let heap_kib = || -> i64 {
        let pid = name.split('-').nth(1).unwrap();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let mut words = status
            .split_whitespace()
            .skip_while(|word| *word != "RssAnon:");
        words.nth(1).unwrap().parse().unwrap()
    };
    let before = heap_kib();
    (0..10).for_each(|_| batches.one_more());
    assert!(heap_kib() - before < 1024);
    fs::remove_file(slow).unwrap();
    let (output, made) = batches.end();
    assert!(output.status.success(), "{output}");
    assert_losses_are_exact(&Trace::of(&run), &output, made);
}

/// Runs a script in which `small` is a file system of this size, and "$@" is the launcher's start.
fn with_small_disk(run: &Run, size: &str, script: &str) -> Option<Output> {
    let mount = format!("mkdir -p small && mount -t tmpfs -o size={size} tmpfs small");
    let in_namespace = |script: &str| {
        let mut command = command(run, "unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]);
        command.arg(scenes(Rocm::V7_2)).args([ROCFETTO, "run"]);
        command
    };
    let trial = in_namespace(&mount).output();
    if !trial.status.success() {
        testbed::skip(&format!("cannot mount a small disk: {}", trial.stderr));
        return None;
    }
    Some(in_namespace(&format!("{mount}; {script}")).succeeds())
}

#[test]
fn a_home_that_is_mounted_noexec_is_passed_over() {
    let run = Run::new();
    let script = format!(
        "mount -o remount,noexec small; unset XDG_CACHE_HOME; \
         HOME=$PWD/small \"$@\" -o {TRACE} -- \"$0\" calls 10 exit"
    );
    if let Some(output) = with_small_disk(&run, "200m", &script) {
        output.assert_says(" 0 lost");
    }
}

#[test]
fn a_disk_that_really_fills_up_keeps_a_loadable_file() {
    let run = Run::new();
    let script = format!("\"$@\" -o small/{TRACE} -- \"$0\" calls 60000 exit; cp small/* .");
    if let Some(output) = with_small_disk(&run, "64k", &script) {
        output.assert_says("No space left");
        assert_losses_are_exact(&Trace::of(&run), &output, 60000);
    }
}

#[test]
fn a_tiny_or_full_spool_folder_loses_nothing_at_a_normal_exit() {
    for fill in ["true", "cat /dev/zero > small/filler || true"] {
        let run = Run::new();
        let script =
            format!("{fill}; \"$@\" -o {TRACE} --spool-dir small -- \"$0\" calls 1000 exit");
        if let Some(output) = with_small_disk(&run, "64k", &script) {
            output.assert_says("cannot make a spool file");
            output.assert_says("1000 host slices");
            assert_eq!(Trace::of(&run).serials().len(), 1000);
        }
    }
}

#[test]
fn a_tiny_dev_shm_is_left_to_the_program_and_a_kill_still_loses_nothing() {
    let run = Run::new();
    let script = format!(
        "mount --bind small /dev/shm; unset ROCFETTO_SPOOL_DIR; mkdir tmp
         TMPDIR=$PWD/tmp \"$@\" -o {TRACE} -- \"$0\" calls 1000 kill || find small tmp -type f"
    );
    if let Some(output) = with_small_disk(&run, "1m", &script) {
        assert_eq!(output.stdout, "made 1000\n");
        let serials = Trace::of(&run).serials();
        assert_eq!(serials.len(), 1000);
        assert_consecutive(&serials, 0);
    }
}

#[test]
fn a_limit_on_file_sizes_does_not_kill_the_program() {
    let run = Run::new();
    let script = "ulimit -f 64; exec \"$0\" calls 60000 exit";
    let output = launcher(&run, "hip")
        .args(["sh", "-c", script])
        .arg(scenes(Rocm::V7_2))
        .succeeds();
    output.assert_says("File too large");
    assert_losses_are_exact(&Trace::of(&run), &output, 60000);
}

#[test]
fn with_an_unwritable_folder_the_program_runs_untraced() {
    let run = Run::new();
    let mut command = alone(&run, Rocm::V7_2, "hip", "work 3 stream exit");
    let output = command
        .env("ROCFETTO_OUTPUT", "/proc/out.perfetto-trace")
        .succeeds();
    output.assert_says("cannot write /proc/out.perfetto-trace");
    output.assert_says("the program runs untraced");
    assert_eq!(run.truth().program_kernels().count(), 3);
}
