//! Programs and bindings that others wrote.

use testbed::{Rocm, Row, Run, SOURCES};

use crate::common::{Traced, tracer};

#[test]
fn an_opencl_benchmark_shows_every_kernel() {
    for rocm in Rocm::RECENT {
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
    for rocm in Rocm::RECENT {
        let mut words = rocm.wrap(testbed::python(&["hip-python==6.4.3.555.40"]));
        words.push(
            testbed::workspace()
                .join("tests/device/programs/modules.py")
                .into(),
        );
        for source in SOURCES {
            let traced = Traced::new(&["--device-source", source], &words);
            assert_eq!(traced.output.stdout, "done\n");
            assert_eq!(traced.has_every_kernel(), 6);
            let kernels = traced.slices("kernel_dispatch", &[]);
            let origin = "hipModuleLaunchKernel";
            assert!(kernels.iter().all(|kernel| kernel.text("origin") == origin));
        }
    }
}

#[test]
fn rocffts_own_kernels_show() {
    for rocm in Rocm::RECENT {
        rocm.with_packages(&["libhipfft0"]);
        let run = Run::new();
        let output = tracer(&run, &["--device-source", "hsa", "-M"])
            .args(rocm.wrap(testbed::python(&[])))
            .arg(testbed::workspace().join("tests/device/programs/fft.py"))
            // It would compile in a helper program, which the host's own loader cannot start.
            .env("ROCFFT_RTC_PROCESS", "0")
            .env("ROCFFT_RTC_CACHE_PATH", run.path("kernels.db"))
            .succeeds();
        let traced = Traced::of(run, output);
        traced.has_every_kernel();
        assert_eq!(traced.trace.count("slice WHERE name GLOB 'fft_rtc_*'"), 3);
    }
}

#[test]
fn openmp_offload_shows_every_kernel_and_the_direction_of_each_copy() {
    let rocm = Rocm::V7_2;
    testbed::require("llvm-offload-binary-22", "llvm-22");
    let packages = [
        "liboffload-22",
        "liboffload-22-dev",
        "libomp-22-dev",
        "libomp5",
    ];
    let llvm = rocm.with_packages(&packages).join("usr/lib/llvm-22/lib");
    let search = format!("-L{}", llvm.display());
    let at_run_time = format!("-Wl,-rpath,{}", llvm.display());
    let flags = [
        "-fopenmp",
        "--offload-arch=gfx90a",
        "-nogpulib",
        &search,
        &at_run_time,
    ];
    let run = Run::new();
    let output = tracer(&run, &["-M"])
        .args(rocm.wrap(rocm.compile("tests/device/programs/offload.c", &flags)))
        .env("OMP_TARGET_OFFLOAD", "mandatory")
        .env("VGPU_KERNEL_NS", "200000000")
        .succeeds();
    assert_eq!(output.stdout, "done\n");
    let traced = Traced::of(run, output);
    traced.trace.check();
    assert_eq!(traced.has_every_kernel(), 5);

    let copies = traced.slices("memory_copy", &["copy_bytes"]);
    let count = |name, bytes| {
        let is_such = |copy: &&Row| (copy.text("name"), copy.int("copy_bytes")) == (name, bytes);
        copies.iter().filter(is_such).count()
    };
    let counts = [
        count("CopyHostToDevice", 8 << 16),
        count("CopyDeviceToHost", 8),
    ];
    assert_eq!(counts, [5, 5], "{copies:?}");
    let awaited = "slice kernel WHERE category = 'kernel_dispatch' AND EXISTS (
        SELECT 1 FROM slice wait WHERE wait.name GLOB 'hsa_signal_wait*'
        AND kernel.ts + kernel.dur BETWEEN wait.ts AND wait.ts + wait.dur)";
    assert_eq!(traced.trace.count(awaited), 5);
}

#[test]
fn a_training_loop_in_tinygrad_shows_every_kernel() {
    let rocm = Rocm::V7_2;
    let library = |name| rocm.libraries().join(name);
    for source in SOURCES {
        let run = Run::new();
        let output = tracer(&run, &["--device-source", source, "-M", "-c", "everything"])
            .args(rocm.wrap(testbed::python(&["tinygrad==0.14.0"])))
            .arg(testbed::workspace().join("tests/device/programs/regression.py"))
            .env("DEV", "HIP")
            .env("PARALLEL", "0")
            .env("CACHELEVEL", "0")
            .env("HIP_PATH", library("libamdhip64.so"))
            .env("COMGR_PATH", library("libamd_comgr.so.3"))
            .env("COMGR_3_PATH", library("libamd_comgr.so.3"))
            .succeeds();
        assert_eq!(output.stdout, "done\n");
        let traced = Traced::of(run, output);
        traced.trace.check();
        assert!(traced.has_every_program_kernel() >= 5 * 2);
        for kernel in traced.slices("kernel_dispatch", &["stack"]) {
            assert!(
                kernel.text("stack").contains("regression.py:"),
                "{kernel:?}"
            );
        }
        assert!(traced.trace.count("perf_sample") > 10);
    }
}
