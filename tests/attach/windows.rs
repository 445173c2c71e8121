//! What a recording holds, and which processes it covers.

use testbed::{Perfetto, Rocm, Run, TRACE};

use crate::{
    ROCFETTO, ROCMS, assert_ends_well, assert_whole, attach, await_launches, record, server, start,
};

#[test]
fn the_options_of_run_hold_and_those_that_cannot_are_named() {
    let run = Run::new();
    let server = start(&mut run.command(server(Rocm::V7_2)));
    let options = [
        "-o",
        TRACE,
        "--call-stacks",
        "--exclude-api=hipGetLastError",
        "--hsa-trace",
        "--stats",
    ];
    let (_, output) = record(&run, server.pid(), &options, || {
        await_launches(&run, &server, 500);
        let second = attach(&run, server.pid(), &[]).output();
        second.assert_says("is being recorded already, into ");
    });
    output.assert_says("does without --hsa-trace;");
    output.assert_says("numbered");
    assert_ends_well(server);
    let trace = Perfetto::load(run.path(TRACE));
    trace.check();
    for (category, wanted) in [
        (
            "kernel_dispatch",
            "extract_arg(arg_set_id, 'debug.stack') GLOB '*server*'",
        ),
        ("memory_copy", "dur > 0"),
        ("marker_api", "name = 'request'"),
        ("marker_projection", "name = 'request'"),
        ("thread_state", "dur > 0"),
    ] {
        let slices = format!("slice WHERE category = '{category}' AND {wanted}");
        assert!(trace.count(&slices) > 0, "{slices}");
    }
    assert_eq!(trace.count("slice WHERE name = 'hipGetLastError'"), 0);
}

#[test]
fn a_second_attach_reads_graphs_as_the_first_did() {
    let run = Run::new();
    let server = start(run.command(server(Rocm::V7_2)).arg("graphs"));
    for _ in 0..2 {
        record(&run, server.pid(), &["-o", TRACE], || {
            await_launches(&run, &server, 500)
        });
        let nodes =
            "slice WHERE name = 'replayed()' AND extract_arg(arg_set_id, 'debug.graph_node') = 2";
        assert!(Perfetto::load(run.path(TRACE)).check().count(nodes) > 0);
    }
    assert_ends_well(server);
}

#[test]
fn children_share_one_file_also_in_rocprofv3s_spelling() {
    let run = Run::new();
    let mut shell = run.command("sh");
    shell.args(["-c", r#"exec 3<&0; "$0" <&3 & "$0" <&3; wait"#]);
    let shell = start(shell.arg(server(Rocm::V7_2)));
    shell.wait_for_stdout("ready\nready");
    let pid = shell.pid().to_string();
    let rocprofv3 = |more: &[&str]| {
        let mut command = run.command_without_gpu(ROCFETTO);
        command.args([
            "run",
            "--attach",
            &pid,
            "--attach-duration-msec",
            "500",
            "-o",
            TRACE,
        ]);
        command.args(more).output()
    };
    rocprofv3(&["--attach-children", "false"]).assert_says("has not loaded HIP.");
    rocprofv3(&[]).assert_says("recording 2 processes for 500ms");
    let callers = "(SELECT DISTINCT upid FROM slice JOIN thread_track t ON track_id = t.id
        JOIN thread USING (utid) WHERE slice.name = 'hipLaunchKernel')";
    assert_eq!(Perfetto::load(run.path(TRACE)).check().count(callers), 2);
    assert!(shell.wait().status.success());
}

#[test]
fn a_launched_process_gets_a_window_which_closes_even_if_attach_is_killed() {
    let run = Run::new();
    let launcher = start(
        run.launcher(ROCFETTO, &["--start-paused"])
            .arg(server(Rocm::V7_2)),
    );
    let meanwhile = || await_launches(&run, &launcher, 50);
    let (window, output) = record(&run, launcher.pid(), &[], meanwhile);
    output.assert_says("stopped recording");

    let killed = attach(&run, launcher.pid(), &[]).spawn();
    killed.wait_until("the start", || {
        killed.stderr().contains("started recording")
    });
    killed.signal_group(libc::SIGKILL);
    launcher.wait_until("the stop", || killed.stderr().contains("stopped recording"));
    let stopped = rocfetto::Timestamp::now().as_nanos();
    meanwhile();
    assert!(launcher.wait().status.success());
    assert_whole(&run, &[(TRACE.into(), window)]);
    let later = format!("slice WHERE category = 'hip_api' AND ts > {stopped}");
    assert_eq!(Perfetto::load(run.path(TRACE)).check().count(&later), 0);
}

#[test]
fn each_capture_that_began_before_the_trace_is_known_as_one() {
    for rocm in ROCMS {
        let run = Run::new();
        let capturer = rocm.compile("tests/attach/programs/capturer.hip", &[]);
        let program = start(&mut run.command(capturer));
        let (_, output) = record(&run, program.pid(), &["-o", TRACE], || {
            run.write("go", "");
            program.wait_for_stdout("done");
        });
        assert_ends_well(program);
        output.assert_says(" 0 kernels, 0 copies, 0 lost\n");
        let captured = "slice WHERE extract_arg(arg_set_id, 'debug.captured')";
        assert_eq!(Perfetto::load(run.path(TRACE)).count(captured), 4);
    }
}
