//! Real programs that take long to fetch. `cargo xtask field` runs these.

use testbed::{Llama, Run, SOURCES};

use crate::common::Traced;

#[test]
#[ignore = "fetches 480 MB; run `cargo xtask field`"]
fn llama_cpp_shows_every_kernel_and_a_step_for_each_token() {
    let llama = Llama::bench(2);
    for (source, config) in SOURCES.into_iter().zip(["everything", "default"]) {
        let run = Run::new();
        let output = (run.command(env!("CARGO_BIN_EXE_rocfetto")))
            .args(["run", "-M", "--device-source", source, "-c", config, "-o"])
            .arg(run.path(testbed::TRACE))
            .arg("--")
            .args(&llama.words)
            .args(["-p", "64", "-n", "16"])
            .current_dir(&llama.folder)
            .succeeds();
        output.assert_says(if config == "default" {
            " 0 lost\n"
        } else {
            " 0 lost, "
        });
        let summary = (run.command_without_gpu(env!("CARGO_BIN_EXE_rocfetto")))
            .args(["summary", "--format=json", testbed::TRACE])
            .succeeds();
        let summary: serde_json::Value = serde_json::from_str(&summary.stdout).unwrap();
        // It makes one token to warm up, and then the 16.
        assert_eq!(summary["steps"]["count"], 17, "{:#}", summary["steps"]);
        let traced = Traced::of(run, output);
        traced.trace.check();
        traced.has_every_program_kernel();
        let kernels = traced.slices(
            "kernel_dispatch",
            &["graph_id", "graph_node", "grid_size", "stack"],
        );
        let truth = traced.run.truth();
        let mut replayed = 0;
        for (kernel, ran) in kernels.iter().zip(truth.program_kernels()) {
            assert_eq!(kernel.int("grid_size") as u64, ran.amount, "{kernel:?}");
            let is_replayed = kernel.text("origin") == "hipGraphLaunch";
            assert_eq!(kernel.is_null("graph_node"), !is_replayed, "{kernel:?}");
            if config == "everything" {
                let stack = kernel.text("stack");
                assert!(stack.contains("llama_context::decode in "), "{stack}");
                assert!(!stack.contains("__libc_start_main"), "{stack}");
            }
            replayed += usize::from(is_replayed);
        }
        assert!(replayed > kernels.len() / 2);
    }
}
