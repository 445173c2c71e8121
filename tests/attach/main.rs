//! `rocfetto attach`, on programs that were started with nothing of ours.

mod field;
mod harmless;
mod refusals;
mod windows;

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rocfetto::Timestamp;
use rocfetto::event::{Event, Report, category};
use testbed::{Child, Command, Output, Rocm, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const ROCMS: [Rocm; 2] = [Rocm::V7_2, Rocm::V6_4];

fn server(rocm: Rocm) -> PathBuf {
    rocm.compile("tests/attach/programs/server.hip", &["-lroctx64"])
}

fn waiter() -> PathBuf {
    Rocm::V7_2.compile("tests/attach/programs/waiter.c", &["-lm"])
}

/// Starts one of those two, and waits until it is ready.
fn start(command: &mut Command) -> Child {
    command.timeout(Duration::from_secs(900));
    let program = command.configure(|it| it.stdin(Stdio::piped())).spawn();
    program.wait_for_stdout("ready");
    program
}

/// It ends as it does untraced.
#[track_caller]
fn assert_ends_well(program: Child) {
    let output = program.wait();
    assert!(
        output.status.success() && output.said().is_empty(),
        "{output}"
    );
    assert_eq!(output.stdout, "ready\ndone\n");
}

fn attach(run: &Run, pid: u32, options: &[&str]) -> Command {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.args(["attach", &pid.to_string()]).args(options);
    command
}

/// Attaches for as long as `meanwhile` takes. Gives a time that lies inside the recording.
fn record(run: &Run, pid: u32, options: &[&str], meanwhile: impl FnOnce()) -> (Range<u64>, Output) {
    let attach = attach(run, pid, options).spawn();
    attach.wait_until("the start", || attach.stderr().contains("recording"));
    let start = Timestamp::now().as_nanos();
    meanwhile();
    let end = Timestamp::now().as_nanos();
    attach.signal(libc::SIGINT);
    let output = attach.wait();
    assert!(output.status.success(), "{output}");
    (start..end, output)
}

/// The names of a process's threads that are ours.
fn our_threads(pid: u32) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.starts_with("rocfetto")).collect()
}

/// The server's launches so far: the number of each, and when its call was.
fn launches(run: &Run) -> Vec<(u64, Range<u64>)> {
    let log = fs::read_to_string(run.path("launches.txt")).unwrap();
    let whole_lines = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    let parse = |line: &str| {
        let numbers = Vec::from_iter(line.split_whitespace().map(|it| it.parse().unwrap()));
        (numbers[0], numbers[1]..numbers[2])
    };
    whole_lines.map(parse).collect()
}

/// Returns once the server has made so many more.
fn await_launches(run: &Run, server: &Child, count: usize) {
    let size = || fs::metadata(run.path("launches.txt")).unwrap().len() as usize;
    let (before, line_bytes) = (size(), 30);
    server.wait_until("launches", || size() >= before + count * line_bytes);
}

/// Each trace has every launch of its window, with an arrow to its kernel at the true time.
#[track_caller]
fn assert_whole(run: &Run, windows: &[(String, Range<u64>)]) {
    let truth = run.truth();
    let numbered = truth
        .program_kernels()
        .filter(|it| it.symbol.contains("numbered"));
    let ran: HashMap<_, _> = numbered.map(|it| (it.amount, it)).collect();
    let launches = launches(run);
    let mut checked = 0;
    for (file, window) in windows {
        let (mut kernels, mut report) = (HashMap::new(), Report::default());
        let mut sink = |event: Event<'_>| match event {
            Event::Slice(slice)
                if slice.category == category::KERNEL_DISPATCH && slice.name == "numbered()" =>
            {
                let number = slice
                    .flow_in
                    .and(slice.arg("grid_size"))
                    .and_then(|it| it.as_u64());
                kernels.extend(number.map(|number| (number, (slice.start, slice.duration))));
            }
            Event::Finished(_, finished) => report = finished.clone(),
            _ => {}
        };
        let outcome = rocfetto::read::file(run.path(file), &mut sink).unwrap();
        assert!(!outcome.cut_off && outcome.unfinished.is_empty(), "{file}");
        assert!(
            report.lost == 0 && report.missing.is_empty(),
            "{file}: {report:?}"
        );
        let is_inside = |call: &Range<u64>| window.start < call.start && call.end < window.end;
        for (number, _) in launches.iter().filter(|(_, call)| is_inside(call)) {
            let (start, duration) = kernels
                .get(number)
                .unwrap_or_else(|| panic!("{file} lacks {number}"));
            let ran = ran[number];
            let error = start
                .abs_diff(ran.start as u64)
                .max(duration.abs_diff(ran.duration() as u64));
            assert!(error <= 1000, "{file}: {start} + {duration} is not {ran:?}");
            checked += 1;
        }
    }
    assert!(checked >= windows.len(), "only {checked} launches");
}
