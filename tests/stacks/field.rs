//! Pythons and frameworks that take long to fetch. `cargo xtask field` runs these.

use std::path::PathBuf;

use testbed::{Run, TRACE};

use crate::python::{
    assert_samples_name_the_planted_function, assert_samples_of_a_generator_are_whole,
    assert_stacks_are_tracebacks,
};
use crate::{PerfEvents, ROCFETTO, ROCM, Traced, launcher_library, script, source};

fn python(name: &str, packages: &[&str]) -> PathBuf {
    testbed::conda(name, packages).join("bin/python")
}

/// For each kernel: its blocks, and the slices around its launch, the outermost first.
fn launched_in(traced: &Traced) -> Vec<String> {
    traced.trace.lines(
        "SELECT (extract_arg(kernel.arg_set_id, 'debug.grid_size') / 64) || ' ' ||
                (SELECT group_concat(name, ' > ') FROM
                    (SELECT name FROM ancestor_slice(flow.slice_out) ORDER BY depth)) AS line
         FROM slice kernel JOIN flow ON flow.slice_in = kernel.id
         WHERE kernel.category = 'kernel_dispatch'",
    )
}

#[test]
#[ignore = "fetches five Pythons; run `cargo xtask field`"]
fn every_python_from_3_10_to_3_14_is_read_from_inside_and_outside() {
    for minor in 10..=14 {
        let python = python(
            &format!("python-3.{minor}"),
            &[&format!("python=3.{minor}")],
        );
        assert_stacks_are_tracebacks(&python);
        assert_samples_name_the_planted_function(&python, PerfEvents::Allowed);
        assert_samples_of_a_generator_are_whole(&python);
    }
}

#[test]
#[ignore = "fetches two Pythons; run `cargo xtask field`"]
fn an_unknown_or_free_threaded_python_gets_native_frames_and_one_line() {
    for (name, package) in [
        ("python-3.9", "python=3.9"),
        ("python-3.14t", "python-freethreading=3.14"),
    ] {
        let program = script(
            &python(name, &[package]),
            "slow_loader.py",
            "planted_loader",
        );
        let traced = Traced::new(&["--call-stacks", "--cpu-sampling"], &program);
        assert_eq!(
            traced
                .output
                .stderr
                .matches("stacks have only native frames")
                .count(),
            1
        );
        let stack = traced.kernel_stacks()[0].join("\n");
        assert!(
            stack.starts_with("launch in ") && stack.contains("PyEval_") && !stack.contains(".py"),
            "{stack}"
        );
    }
}

#[test]
#[ignore = "fetches PyTorch; run `cargo xtask field`"]
fn pytorchs_operators_and_ranges_are_around_their_launches() {
    let python = testbed::pytorch();
    for (import, options) in [
        ("early", &["-c", "everything"][..]),
        ("late", &["--torch-trace"]),
    ] {
        let program = script(&python, "train.py", import);
        let untraced = Run::new()
            .command(&program[0])
            .args(&program[1..])
            .succeeds();
        let traced = Traced::new(options, &program);
        assert_eq!(traced.output.stdout, untraced.stdout);
        let launches = launched_in(&traced);
        assert_eq!(launches.len(), 10);
        for (forward, backward) in launches.iter().zip(&launches[5..]) {
            assert!(forward.starts_with("1 forward > demo::scale"), "{forward}");
            assert!(
                backward.starts_with("2 autograd::engine::evaluate_function: "),
                "{backward}"
            );
            assert!(backward.ends_with(" > demo::scale_backward"), "{backward}");
        }
        let ranges = "slice WHERE category = 'marker_api' AND name = 'Optimizer.step#SGD.step'";
        assert_eq!(traced.trace.count(ranges), 5);
        assert_eq!(
            traced
                .trace
                .count("args WHERE key = 'debug.ended_on_another_thread'"),
            1
        );
        assert_eq!(traced.trace.count("args WHERE key = 'debug.unfinished'"), 0);
        let operators = &traced.summary()["gpu_time_by_operator"];
        let is_forward =
            |row: &serde_json::Value| row["name"] == "demo::scale" && row["count"] == 5;
        assert!(
            operators.as_array().unwrap().iter().any(is_forward),
            "{operators:#}"
        );
    }
}

#[test]
fn a_pytorch_without_the_symbols_is_declined() {
    let run = Run::new();
    let library = run.path("libtorch_cpu.so");
    std::fs::copy(
        ROCM.compile(source("plugin.c"), &["-shared", "-fPIC"]),
        &library,
    )
    .unwrap();
    let preload = format!("{} {}", testbed::virtual_gpu().display(), library.display());
    let mut command = run.launcher(ROCFETTO, &["--torch-trace"]);
    let output = command
        .args(crate::scene("calls"))
        .env("LD_PRELOAD", preload)
        .succeeds();
    assert_eq!(
        output
            .stderr
            .matches("PyTorch's operators are not traced")
            .count(),
        1
    );
    assert!(run.path(TRACE).exists());
}

#[test]
#[ignore = "fetches Kokkos; run `cargo xtask field`"]
fn kokkos_labels_and_regions_are_ranges_and_add_no_fence() {
    let root = ROCM.with_packages(&["libkokkos-dev", "libomp-22-dev"]);
    let headers = format!("-isystem{}", root.join("usr/include/kokkos").display());
    let openmp = format!(
        "-idirafter{}",
        root.join("usr/lib/llvm-22/lib/clang/22/include").display()
    );
    let libraries = [
        ROCM.libraries().join("libkokkoscore.so"),
        ROCM.libraries().join("libgomp.so.1"),
        launcher_library(),
    ];
    // Debian's Kokkos has only OpenMP. Without -fopenmp, its loops run on the calling thread.
    let mut flags = vec!["-std=c++20", "-D_OPENMP=201511", &headers, &openmp];
    flags.extend(libraries.iter().map(|path| path.to_str().unwrap()));
    let program = ROCM.compile(source("labels.cpp"), &flags);
    let traced = Traced::new(
        &["--kokkos-trace"],
        &[program.into(), "--kokkos-num-threads=1".into()],
    );
    assert_eq!(
        launched_in(&traced),
        ["1 solve > axpy", "2 solve > dot", "3 offsets"]
    );
    assert_eq!(traced.output.stdout, "0\n");
}
