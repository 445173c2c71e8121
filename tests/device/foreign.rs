//! Programs and bindings that others wrote.

use testbed::{Rocm, Run};

use crate::common::{Traced, VERSIONS, tracer};

#[test]
fn an_opencl_benchmark_shows_every_kernel() {
    for rocm in VERSIONS {
        let root = rocm.with_packages(&["rocm-opencl-icd", "clpeak"]);
        let run = Run::new();
        let output = tracer(&run, &[])
            .args(rocm.wrap(root.join("usr/bin/clpeak")))
            .args(["--compute-sp", "--iters", "2", "--use-event-timer"])
            .env("OCL_ICD_VENDORS", rocm.libraries().join("libamdocl64.so"))
            .env("VGPU_NS_PER_ITEM", "0")
            .succeeds();
        assert!(output.stdout.contains("float16"), "{}", output.stdout);
        let traced = Traced::of(run, output);
        traced.trace.check();
        assert!(traced.has_every_kernel() >= 10);
    }
}

#[test]
fn python_launches_run_time_compiled_kernels_through_modules() {
    for (rocm, bindings) in [
        (Rocm::V7_2, "hip-python==7.2.2.562.43"),
        (Rocm::V6_4, "hip-python==6.4.3.555.40"),
    ] {
        let mut words = rocm.wrap(testbed::python(&[bindings]));
        words.push(
            testbed::workspace()
                .join("tests/device/programs/modules.py")
                .into(),
        );
        for source in ["hip", "hsa"] {
            let traced = Traced::new(&["--device-source", source], &words);
            assert_eq!(traced.output.stdout, "done\n");
            assert_eq!(traced.has_every_kernel(), 6);
            let kernels = traced.slices("kernel_dispatch", &[]);
            let origin = "hipModuleLaunchKernel";
            assert!(kernels.iter().all(|kernel| kernel.text("origin") == origin));
        }
    }
}
