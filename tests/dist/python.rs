//! Scripts that use the installed wheel.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use testbed::{Command, PROGRAM_KERNELS, Perfetto, Run, TRACE};

use crate::ROCFETTO;
use crate::installed::{self, ROCM, WITHOUT_MEMORY, assert_golden, gpu_library, program};

fn words(venv: &Path, scene: &str) -> Vec<OsString> {
    let mut words = ROCM.wrap(venv.join("bin/python"));
    words.extend([program("app.py").into(), gpu_library().into(), scene.into()]);
    words
}

fn script_in(venv: &Path, run: &Run, scene: &str) -> Command {
    let words = words(venv, scene);
    let mut command = run.command(&words[0]);
    command.args(&words[1..]);
    command
}

fn script(run: &Run, scene: &str) -> Command {
    script_in(&installed::get().venv, run, scene)
}

#[test]
fn a_script_gives_a_golden_trace_alone_and_under_any_launcher() {
    let run = Run::new();
    script(&run, "golden").succeeds().assert_says("own: ");
    assert_golden(&run, "own", "python_alone.txt");

    // The second one's library is another file than the wheel's.
    let venv = &installed::get().venv;
    for launcher in [&venv.join("bin/rocfetto"), Path::new(ROCFETTO)] {
        let run = Run::new();
        let output = (run
            .launcher(launcher, &[WITHOUT_MEMORY])
            .args(words(venv, "golden")))
        .succeeds();
        output.assert_says("this process is traced already, so own is not written");
        assert_golden(&run, TRACE, "python_launched.txt");
    }
}

#[test]
fn each_block_has_only_its_own_work_and_the_summary_is_plain_data() {
    let run = Run::new();
    assert_eq!(script(&run, "notebook").succeeds().stdout, "2\n");
    let truth = run.truth();
    let ran = Vec::from_iter(truth.program_kernels());
    assert_eq!(ran.len(), 10);
    for (trace, first) in [("first", 2), ("second", 6)] {
        let trace = Perfetto::load(run.path(trace));
        let kernels = trace.check().query(&format!(
            "SELECT ts, name FROM {PROGRAM_KERNELS} ORDER BY ts"
        ));
        assert_eq!(kernels.len(), 2);
        for (kernel, ran) in kernels.iter().zip(&ran[first..]) {
            assert!((kernel.int("ts") - ran.start).abs() <= 1000 && kernel.text("name") == "step");
        }
    }
}

#[test]
fn a_script_written_for_a_release_still_runs() {
    let run = Run::new();
    let mut python = run.command_without_gpu(installed::get().venv.join("bin/python"));
    python.arg(testbed::workspace().join("tests/released/api.py"));
    python.succeeds();
    let trace = Perfetto::load(run.path("rocfetto.perfetto-trace"));
    let names = "SELECT name AS line FROM slice WHERE category = 'marker_api' ORDER BY ts";
    assert_eq!(trace.check().lines(names), ["block", "function", "mark"]);
    assert_eq!(trace.count("counter"), 8);
}

#[test]
fn a_snapshot_shows_the_open_range() {
    let run = Run::new();
    script(&run, "recorder").succeeds();
    let open = "slice WHERE name = 'request' AND extract_arg(arg_set_id, 'debug.unfinished')";
    assert_eq!(Perfetto::load(run.path("snapshot")).check().count(open), 1);
    assert!(!run.path("none").exists());
}

fn assert_tangled_ranges_keep_their_own_ends(venv: &Path) {
    let run = Run::new();
    script_in(venv, &run, "tangled")
        .succeeds()
        .assert_says(" 0 lost\n");
    let trace = Perfetto::load(run.path("own"));
    let counts = "SELECT name || ' ' || count(*) AS line FROM slice WHERE category = 'marker_api' GROUP BY name";
    assert_eq!(
        trace.check().lines(counts),
        [
            "batches 1",
            "parent 1",
            "raises 1",
            "request 300",
            "wait 300"
        ]
    );
    // On a stack, the first request would have got the end of another.
    let first = "SELECT dur FROM slice WHERE extract_arg(arg_set_id, 'debug.number') = 0";
    assert!(trace.row(first).int("dur") >= 390_000_000);
    let args = "SELECT key || '=' || display_value AS line FROM slice JOIN args USING (arg_set_id)
        WHERE name = 'raises' AND key GLOB 'debug.*'";
    assert_eq!(
        trace.lines(args),
        [
            "debug.big=1180591620717411303424",
            "debug.lone=(not printable)",
            "debug.odd=(not printable)"
        ]
    );
}

#[test]
fn ranges_survive_coroutines_generators_exceptions_and_forks() {
    assert_tangled_ranges_keep_their_own_ends(&installed::get().venv);
}

#[test]
fn mistakes_are_named() {
    let run = Run::new();
    let output = script(&run, "mistakes").succeeds();
    let expected = [
        "TypeError: expected a name",
        "ValueError: there is no unit 'knots'",
        "Error: there is no option call_stack; did you mean call_stacks?",
        "Error: flight_recorder=much: expected a size",
        "Error: cannot write absent/own: No such file",
        "Error: own.json would be a Perfetto trace",
        "Error: cannot open absent",
        "Error: rocfetto is tracing this process already",
    ];
    assert_eq!(output.stdout.lines().count(), expected.len(), "{output}");
    for (line, start) in output.stdout.lines().zip(expected) {
        assert!(line.starts_with(start), "{output}");
    }
    assert!(!run.path("inner").exists());
}

#[test]
fn attach_hears_the_ranges_of_a_server() {
    let run = Run::new();
    let mut server = script(&run, "server")
        .configure(|it| it.stdin(Stdio::piped()))
        .spawn();
    server.wait_for_stdout("ready");
    let attach = (run.command_without_gpu(ROCFETTO))
        .args(["attach", &server.pid().to_string(), "-o", TRACE])
        .spawn();
    attach.wait_until("the start", || attach.stderr().contains("recording"));
    let mut requests = server.take_stdin().unwrap();
    writeln!(requests).unwrap();
    server.wait_for_stdout("served");
    attach.signal(libc::SIGINT);
    assert!(attach.wait().status.success());
    drop(requests);
    assert!(server.wait().status.success());
    assert_golden(&run, TRACE, "python_attached.txt");
}

mod field {
    use super::*;

    #[test]
    #[ignore = "fetches six Pythons; run `cargo xtask field`"]
    fn the_wheel_serves_every_python_from_3_10_and_declines_a_free_threaded_one() {
        let folder = Run::new();
        let venv = |name: &str, package: &str| {
            let python = testbed::conda(name, &[package]).join("bin/python");
            installed::get().install_wheel(&python, &folder.path(name));
            folder.path(name)
        };
        for minor in 10..=14 {
            let venv = venv(&format!("python-3.{minor}"), &format!("python=3.{minor}"));
            assert_tangled_ranges_keep_their_own_ends(&venv);
            let run = Run::new();
            assert_eq!(script_in(&venv, &run, "notebook").succeeds().stdout, "2\n");
        }
        let venv = venv("python-3.14t", "python-freethreading=3.14");
        let output = script_in(&venv, &Run::new(), "golden").output();
        output.assert_says("ImportError: rocfetto's module needs CPython 3.10");
    }
}
