//! `--call-stacks` in C++.

use testbed::{Rocm, Run, SOURCES, TRACE};

use crate::{ROCFETTO, ROCM, SCENES, Traced, frame, scene, scene_on, source};

fn at(function: &str, name: &str) -> String {
    frame(function, SCENES, name)
}

#[test]
fn each_call_and_its_work_have_the_stack_of_their_caller() {
    let main = at("main", "main");
    let in_calls = |name| vec![at("calls", name), main.clone()];
    let step = [
        [
            vec![at("solver::forward", "forward")],
            in_calls("first call"),
        ]
        .concat(),
        [
            vec![at("solver::forward", "forward")],
            in_calls("second call"),
        ]
        .concat(),
        [
            vec![
                at("solver::inlined", "inlined"),
                at("solver::backward", "backward"),
            ],
            in_calls("third call"),
        ]
        .concat(),
    ];
    let launches = [step.clone(), step.clone(), step].concat();
    let leak = [vec![at("leak", "leak")], in_calls("calls leak")].concat();
    for (rocm, device_source) in Rocm::RECENT.into_iter().zip(SOURCES) {
        let options = ["--call-stacks", "--device-source", device_source];
        let traced = Traced::new(&options, &scene_on(rocm, "calls"));
        assert_eq!(traced.stacks("name = 'hipLaunchKernel'"), launches);
        assert_eq!(traced.kernel_stacks(), launches);
        assert_eq!(traced.stacks("name = 'hipMemcpy'"), [in_calls("copy")]);
        assert_eq!(
            traced.stacks("name = 'hipDeviceSynchronize'"),
            [in_calls("wait")]
        );
        assert_eq!(
            traced.stacks("name = 'hipMalloc'"),
            std::slice::from_ref(&leak)
        );

        let summary = traced.summary();
        let pools = summary["memory"].as_array().unwrap().iter();
        let mut leaks = pools.flat_map(|pool| pool["largest_never_freed"].as_array().unwrap());
        let leaked = leaks
            .find(|it| it["bytes"] == 8 << 20 || it["bytes"] == 7 << 20)
            .unwrap();
        assert_eq!(leaked["stack"], leak.join("\n"));
        assert_eq!(leaked["frame"], leak[0]);
    }
}

#[test]
fn gpu_time_is_given_by_line_and_as_folded_stacks() {
    let traced = Traced::new(&["--call-stacks"], &scene("calls"));
    let time_of = |kernel: &str| {
        let sql = format!("SELECT sum(dur) AS time FROM slice WHERE name = '{kernel}'");
        traced.trace.row(&sql).int("time")
    };
    let lines = &traced.summary()["gpu_time_by_line"];
    for (line, count, kernel) in [
        (at("solver::forward", "forward"), 6, "first_kernel"),
        (at("solver::inlined", "inlined"), 3, "second_kernel"),
    ] {
        let row = serde_json::json!({"name": line, "count": count, "total_ns": time_of(kernel)});
        assert!(
            lines.as_array().unwrap().contains(&row),
            "no {row} in {lines:#}"
        );
    }
    let folded = traced.command(&["summary", "--format=folded", TRACE]);
    let frames = [
        at("main", "main"),
        at("calls", "third call"),
        at("solver::backward", "backward"),
        at("solver::inlined", "inlined"),
    ];
    let frames = frames.join(";").replace(source("").to_str().unwrap(), "");
    let line = format!("{frames};second_kernel {}", time_of("second_kernel"));
    assert!(folded.lines().any(|it| it == line), "no {line} in {folded}");
    let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap();
    let all =
        "SELECT sum(dur) AS time FROM slice WHERE category IN ('kernel_dispatch', 'memory_copy')";
    assert_eq!(
        folded.lines().map(weight).sum::<i64>(),
        traced.trace.row(all).int("time")
    );
}

#[test]
fn without_the_option_no_slice_has_a_stack() {
    let traced = Traced::new(&[], &scene("calls"));
    assert_eq!(traced.trace.count("args WHERE key = 'debug.stack'"), 0);
    assert_eq!(traced.trace.count("perf_sample"), 0);
}

/// The capture comes before `hipProfilerStart`, and the third replay after `hipProfilerStop`.
#[test]
fn a_graphs_kernels_have_the_stacks_of_their_capture_also_before_a_selected_region() {
    for device_source in SOURCES {
        let options = [
            "--call-stacks",
            "--selected-regions",
            "--device-source",
            device_source,
        ];
        let traced = Traced::new(&options, &scene("graph"));
        let in_graph = |stack: Vec<String>| stack[stack.len() - 2].clone();
        let captures: Vec<_> = traced.kernel_stacks().into_iter().map(in_graph).collect();
        let replay = [at("graph", "first capture"), at("graph", "second capture")];
        assert_eq!(
            captures,
            [replay.clone(), replay].concat(),
            "{device_source}"
        );
        assert_eq!(
            traced.stacks("name = 'hipGraphLaunch'")[0][0],
            at("graph", "replay")
        );
    }
    let whole = Traced::new(&[], &scene("graph"));
    assert_eq!(
        whole
            .trace
            .count("slice WHERE category = 'kernel_dispatch'"),
        6
    );
}

#[test]
fn a_bad_frame_ends_a_stack_and_a_deep_one_is_cut() {
    let stacks = Traced::new(&["--call-stacks"], &scene("odd stacks")).kernel_stacks();
    assert_eq!(stacks.len(), 7);
    assert!(
        stacks
            .iter()
            .all(|stack| stack[0] == at("launch_one", "launch one")),
        "{stacks:?}"
    );
    for stack in &stacks[..5] {
        assert!(
            stack.len() == 2 && stack[1].starts_with("call_with_frame_pointer "),
            "{stack:?}"
        );
    }
    let (last, recursion) = stacks[5][1..].split_last().unwrap();
    assert!(recursion.len() > 200 && recursion.iter().all(|it| it.starts_with("recurse at ")));
    assert_eq!(last, "(more frames)");
    assert!(stacks[6][1].starts_with("in_fiber at "), "{:?}", stacks[6]);
}

#[test]
fn stacks_survive_dlclose_and_kill_9() {
    let names = ["plugin_one", "plugin_two", "plugin_one"];
    let build = |name| {
        ROCM.compile(
            source("plugin.c"),
            &["-shared", "-fPIC", &format!("-DNAME={name}")],
        )
    };
    let run = Run::new();
    let mut command = run.launcher(ROCFETTO, &["--call-stacks"]);
    let output = command
        .args(scene("plugins"))
        .args(names.map(build))
        .output();
    assert_eq!(output.status.code(), None, "{output}");
    let stacks = Traced::of(run, output).stacks("name = 'hipLaunchKernel'");
    let in_plugins: Vec<_> = stacks.iter().map(|stack| stack[1].clone()).collect();
    assert_eq!(
        in_plugins,
        names.map(|name| format!("{name} in {}", build(name).display()))
    );
}

#[test]
fn compilations_and_module_loads_are_calls() {
    let traced = Traced::new(&["--call-stacks"], &scene("compile"));
    let calls = traced.trace.lines(
        "SELECT name || coalesce(' ' || extract_arg(arg_set_id, 'debug.error'), '') AS line FROM slice
         WHERE name GLOB 'hiprtc*' OR name GLOB 'hipModuleLoad*'",
    );
    let expected = [
        "hipModuleLoadData",
        "hiprtcCompileProgram",
        "hiprtcCompileProgram HIPRTC_ERROR_COMPILATION",
    ];
    assert_eq!(calls, expected);
    assert_eq!(
        traced.stacks("name = 'hiprtcCompileProgram'")[1][0],
        at("compile", "compile")
    );
}
