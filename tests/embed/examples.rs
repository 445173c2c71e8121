//! The programs in examples/.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use testbed::{Perfetto, Rocm, Run};

use crate::{assert_true_kernels, code_object};

/// `cargo test` builds the examples, but `cargo test --test embed` does not.
fn example(name: &str) -> PathBuf {
    static BUILT: Once = Once::new();
    let tests = std::env::current_exe().unwrap();
    let folder = tests.ancestors().nth(2).unwrap().join("examples");
    BUILT.call_once(|| {
        let sources = ["src", "examples"].map(|part| modified(&testbed::workspace().join(part)));
        let examples = ["minimal", "drifting_device", "tracing_hip", "forwarding"];
        let built = examples.map(|name| modified(&folder.join(name)));
        if built.iter().min() < sources.iter().max() {
            let mut cargo = testbed::cargo();
            cargo.args(["build", "--examples"]);
            cargo.args((!cfg!(debug_assertions)).then_some("--release"));
            if !cfg!(feature = "cli") {
                cargo.args(["--no-default-features", "--features=read,rocm,tracing"]);
            }
            testbed::run_tool(&mut cargo);
        }
    });
    folder.join(name)
}

/// When the file, or anything in the folder, last changed.
fn modified(path: &Path) -> Option<SystemTime> {
    match path.read_dir() {
        Ok(entries) => entries
            .filter_map(|entry| modified(&entry.ok()?.path()))
            .max(),
        Err(_) => path.metadata().ok()?.modified().ok(),
    }
}

#[test]
fn minimal_has_three_kernels_with_arrows() {
    let run = Run::new();
    let output = run.command_without_gpu(example("minimal")).succeeds();
    assert_eq!(
        output.stdout,
        "minimal.perfetto-trace: 6 host slices, 3 kernels, 0 copies, 0 lost\n"
    );
    let trace = Perfetto::load(run.path("minimal.perfetto-trace"));
    let steps = trace.check().query(
        "SELECT extract_arg(step.arg_set_id, 'debug.step') AS number
         FROM flow JOIN slice call ON call.id = slice_out JOIN slice work ON work.id = slice_in
              JOIN slice step ON step.id = call.parent_id
         WHERE work.name = 'matmul' AND work.dur >= 1000000 ORDER BY work.ts",
    );
    let steps: Vec<_> = steps.iter().map(|row| row.int("number")).collect();
    assert_eq!(steps, [0, 1, 2]);
}

#[test]
fn the_drifting_device_shows_at_its_true_times() {
    let run = Run::new();
    let output = run
        .command_without_gpu(example("drifting_device"))
        .succeeds();
    let jobs = output.stdout.lines().filter_map(|line| {
        let (start, end) = line.strip_prefix("job ")?.split_once(' ')?;
        Some([start, end].map(|time| time.parse::<i64>().unwrap()))
    });
    let jobs: Vec<_> = jobs.collect();
    let trace = Perfetto::load(run.path("drifting_device.perfetto-trace"));
    let shown = trace
        .check()
        .query("SELECT ts, ts + dur AS te FROM slice JOIN flow ON slice_in = slice.id ORDER BY ts");
    assert_eq!(
        (jobs.len(), shown.len(), trace.count("counter")),
        (20, 20, 20)
    );
    // Uncorrected, each job would be 8 µs too long, and the last one 200 µs late.
    for ([start, end], row) in jobs.into_iter().zip(shown) {
        let error = (row.int("ts") - start)
            .abs()
            .max((row.int("te") - end).abs());
        assert!(error <= 100, "{row:?} is not {start}..{end}");
    }
}

#[test]
fn spans_lie_over_the_hip_calls_that_they_make() {
    for rocm in Rocm::ALL {
        let run = Run::new();
        let mut command = run.command_on(rocm, example("tracing_hip"));
        command.arg(code_object()).succeeds();
        let trace = Perfetto::load(run.path("tracing_hip.perfetto-trace"));
        assert_true_kernels(&trace, run.truth().program_kernels());
        let launched_in_their_step = trace.count(
            "flow JOIN slice call ON call.id = slice_out JOIN slice work ON work.id = slice_in
                  JOIN slice step ON step.id = call.parent_id
             WHERE step.name = 'step' AND step.category = 'tracing_hip'
               AND extract_arg(step.arg_set_id, 'debug.result') IS NOT NULL
               AND extract_arg(step.arg_set_id, 'debug.blocks') * 64
                   = extract_arg(work.arg_set_id, 'debug.grid_size')",
        );
        assert_eq!(launched_in_their_step, 4, "{rocm}");
        assert_eq!(trace.count("slice WHERE name = 'done' AND dur = 0"), 1);
        assert_eq!(trace.count("track WHERE name GLOB 'GPU 0: *gfx90a*'"), 1);
    }
}

#[test]
fn a_tracer_that_holds_the_slot_forwards_everything() {
    for rocm in [Rocm::V7_2, Rocm::V6_4] {
        let run = Run::new();
        let mut command = run.command_on(rocm, example("forwarding"));
        let output = command.arg(code_object()).succeeds();
        let trace = Perfetto::load(run.path("forwarding.perfetto-trace"));
        assert_true_kernels(&trace, run.truth().program_kernels());
        // 100 launches, and a call each to load, look up, allocate and synchronise.
        assert!(output.stdout.contains("saw 104 calls"), "{}", output.stdout);
        assert_eq!(trace.count("slice WHERE category = 'hip_api'"), 104);
    }
}

#[cfg(feature = "cli")]
#[test]
fn a_launched_embedder_is_told_that_the_launcher_has_the_gpu() {
    let rocfetto = env!("CARGO_BIN_EXE_rocfetto");
    for by_launcher in [true, false] {
        let run = Run::new();
        let program = Rocm::V6_4.wrap(example("tracing_hip"));
        let mut command = run.command(if by_launcher {
            rocfetto.as_ref()
        } else {
            &*program[0]
        });
        if by_launcher {
            command.args(["run", "--"]).args(&program);
        } else {
            let library = run.command(rocfetto).arg("lib-path").succeeds().stdout;
            command
                .args(&program[1..])
                .env("HSA_TOOLS_LIB", library.trim());
        }
        command.env("ROCFETTO_OUTPUT", crate::TRACE);
        let output = command.arg(code_object()).succeeds();
        assert!(output.stderr.contains("its trace gets the GPU's work"));
        assert!(output.stdout.contains("6 host slices, 0 kernels"));
        let trace = Perfetto::load(run.path(crate::TRACE));
        assert_true_kernels(&trace, run.truth().program_kernels());
    }
}
