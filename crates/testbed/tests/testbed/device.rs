//! The virtual GPU under each runtime.

use std::collections::BTreeSet;
use testbed::{Rocm, Run, Work};

const PIPELINE: &str = "examples/hip/pipeline.hip";
const BATCH: u64 = 1 << 20;

fn pipeline_takes_the_documented_times(rocm: Rocm) {
    let run = Run::new();
    let output = run.command(rocm.compile(PIPELINE, &[])).arg("3").succeeds();
    assert_eq!(
        output.stdout,
        "3 steps: 3145728 of 3145728 values survived the round trip\n"
    );

    let truth = run.truth();
    assert_eq!(truth.program_kernels().count(), 3 * 4);
    let runs_of = |symbol: &str, items: u64| {
        let runs: Vec<&Work> = truth
            .kernels
            .iter()
            .filter(|run| run.symbol == symbol)
            .collect();
        assert_eq!(runs.len(), 3, "{symbol} in {truth:#?}");
        for run in &runs {
            assert_eq!((run.pid, run.gpu, run.amount), (output.pid, 0, items));
            assert_eq!(run.duration(), 2000 + items as i64);
        }
        runs
    };
    let stages = [
        runs_of("_ZN7prepare9normalizeIfEEvPKT_PS1_S1_S1_.kd", BATCH),
        runs_of("_ZN5model8convolveIfLi4EEEvPKT_PS1_.kd", BATCH / 4),
        runs_of("_ZN5model4reluIfEEvPT_.kd", BATCH / 4),
        runs_of("_ZN5model9histogramEPKfPj.kd", BATCH / 4),
    ];
    for (earlier, later) in stages
        .windows(2)
        .flat_map(|pair| pair[0].iter().zip(&pair[1]))
    {
        assert!(earlier.end <= later.start, "{earlier:?} overlaps {later:?}");
    }
    let queues: BTreeSet<_> = truth.program_kernels().map(|kernel| kernel.queue).collect();
    assert_eq!(queues.len(), 2);

    // A batch of floats goes up and comes down in each step, at no more than 25 bytes a nanosecond.
    let large = || truth.copies.iter().filter(|copy| copy.amount >= BATCH);
    assert_eq!(
        large().map(|copy| copy.amount).sum::<u64>(),
        3 * 2 * 4 * BATCH
    );
    assert!(large().all(|copy| copy.duration() >= 1000 + copy.amount as i64 / 25));
}

#[test]
fn pipeline_on_7_2() {
    pipeline_takes_the_documented_times(Rocm::V7_2);
}

#[test]
fn pipeline_on_6_4() {
    pipeline_takes_the_documented_times(Rocm::V6_4);
}

#[test]
fn pipeline_on_6_3() {
    pipeline_takes_the_documented_times(Rocm::V6_3);
}

fn program(name: &str) -> String {
    format!("crates/testbed/tests/testbed/programs/{name}")
}

#[test]
fn copies_fills_scratch_and_a_second_gpu_work() {
    for rocm in Rocm::ALL {
        let run = Run::new();
        run.command(rocm.compile(program("memory.hip"), &[]))
            .env("VGPU_COUNT", "2")
            .succeeds();
        let truth = run.truth();
        let spills: Vec<_> = truth
            .program_kernels()
            .map(|work| (work.gpu, work.amount))
            .collect();
        assert_eq!(spills, [(0, 1), (1, 6)], "on {rocm}");
    }
}

#[test]
fn the_runtime_sees_skew_that_the_truth_does_not_have() {
    for (rocm, skew) in Rocm::ALL.into_iter().zip([0_i64, 300_000, -300_000]) {
        let run = Run::new();
        let output = run
            .command(rocm.compile(program("dispatch.c"), &["-lhsa-runtime64"]))
            .arg(rocm.code_object(program("idle.hip"), &[]))
            .env("VGPU_SKEW_NS", skew.to_string())
            .env("VGPU_KERNEL_NS", "50000")
            .env("VGPU_NS_PER_ITEM", "7")
            .succeeds();
        let truth = run.truth();
        let kernels: Vec<_> = truth.program_kernels().collect();
        let [kernel] = kernels[..] else {
            panic!("{truth:?}")
        };
        assert_eq!(
            (&*kernel.symbol, kernel.duration()),
            ("idle.kd", 50_000 + 7 * 10 * 20 * 3)
        );

        let seen: Vec<i64> = output
            .stdout
            .split_whitespace()
            .flat_map(str::parse)
            .collect();
        let errors = [seen[0] - kernel.start - skew, seen[1] - kernel.end - skew];
        assert!(
            errors.iter().all(|error| error.abs() < 1000),
            "on {rocm}: {errors:?}"
        );
    }
}

#[test]
fn python_finds_the_gpus_of_each_version() {
    const SCRIPT: &str = "
import ctypes
hip, version, gpus = ctypes.CDLL('libamdhip64.so'), ctypes.c_int(), ctypes.c_int()
hip.hipRuntimeGetVersion(ctypes.byref(version))
hip.hipGetDeviceCount(ctypes.byref(gpus))
print(f'{version.value // 10**7}.{version.value // 10**5 % 100}', gpus.value)";
    let (run, python) = (Run::new(), testbed::python(&[]));
    for rocm in Rocm::ALL {
        let output = run
            .command_on(rocm, &python)
            .args(["-c", SCRIPT])
            .env("VGPU_COUNT", "3")
            .succeeds();
        assert_eq!(output.stdout, format!("{rocm} 3\n"));
    }
}

#[test]
fn a_packaged_program_runs() {
    let rocminfo = Rocm::V6_4
        .with_packages(&["rocminfo"])
        .join("usr/bin/rocminfo");
    let output = Run::new().command_on(Rocm::V6_4, rocminfo).succeeds();
    assert!(
        output.stdout.contains("gfx90a") && output.stdout.contains("Virtual MI210"),
        "{output}"
    );
}

#[test]
fn a_bad_setting_is_named() {
    let run = Run::new();
    let output = run
        .command("cat")
        .arg("/sys/module/amdgpu/initstate")
        .env("VGPU_COPY_GBPS", "0")
        .output();
    assert!(
        !output.status.success() && output.stderr.contains("VGPU_COPY_GBPS=0"),
        "{output}"
    );
}

#[test]
fn two_processes_share_device_memory() {
    for rocm in Rocm::RECENT {
        let program = rocm.compile("crates/testbed/tests/testbed/programs/ipc.hip", &[]);
        let output = Run::new()
            .command(program)
            .env("HSA_ENABLE_IPC_MODE_LEGACY", "0")
            .succeeds();
        assert_eq!(output.stdout, "42\n", "{rocm}");
    }
}
