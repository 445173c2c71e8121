//! Real programs that take long to fetch. `cargo xtask field` runs these.

use testbed::{Rocm, Run, SOURCES};

use crate::common::Traced;

#[test]
#[ignore = "fetches 480 MB; run `cargo xtask field`"]
fn llama_cpp_shows_every_kernel_and_a_step_for_each_token() {
    let rocm = Rocm::V6_4;
    let root = rocm.with_packages(&["llama.cpp-tools", "libggml0-backend-hip"]);
    let models = Run::new();
    let model = models.path("small.gguf");
    (models.command_without_gpu(testbed::python(&["gguf==0.17.1"])))
        .arg(testbed::workspace().join("tests/device/programs/small_model.py"))
        .arg(&model)
        .succeeds();

    let libraries = rocm.libraries();
    let mut words = rocm.wrap(root.join("usr/bin/llama-bench"));
    // The third word is the loader's library path.
    words[2].push(format!(":{}", libraries.join("llama").display()));
    for source in SOURCES {
        let run = Run::new();
        let output = (run.command(env!("CARGO_BIN_EXE_rocfetto")))
            .args(["run", "-M", "--device-source", source, "-o"])
            .arg(run.path(testbed::TRACE))
            .arg("--")
            .args(&words)
            .args(["-p", "64", "-n", "16", "-r", "1", "-t", "1", "-m"])
            .arg(&model)
            // It looks for its backends in the working folder.
            .current_dir(libraries.join("ggml/backends0"))
            .succeeds();
        output.assert_says(" 0 lost\n");
        let summary = (run.command_without_gpu(env!("CARGO_BIN_EXE_rocfetto")))
            .args(["summary", "--format=json", testbed::TRACE])
            .succeeds();
        let summary: serde_json::Value = serde_json::from_str(&summary.stdout).unwrap();
        // It makes one token to warm up, and then the 16.
        assert_eq!(summary["steps"]["count"], 17, "{:#}", summary["steps"]);
        let traced = Traced::of(run, output);
        traced.trace.check();
        traced.has_every_program_kernel();
        let kernels = traced.slices("kernel_dispatch", &[]);
        let replayed = kernels
            .iter()
            .filter(|it| it.text("origin") == "hipGraphLaunch");
        assert!(replayed.count() > kernels.len() / 2);
    }
}
