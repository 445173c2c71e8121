//! Allocations, frees and their counters.

use testbed::{Perfetto, Rocm, Run, TRACE};

use crate::{ROCFETTO, bare, compile, counter, load, texts, trace, traced};

const MIB: i64 = 1 << 20;

/// In the words of `bare.cpp`.
const EVENTS: &str = "
    SELECT iif(extract_arg(arg_set_id, 'debug.failed'), 'failed ', '')
        || iif(extract_arg(arg_set_id, 'debug.handle') NOT NULL, 'handle ', '') || name
        || ' ' || ifnull(extract_arg(arg_set_id, 'debug.agent'), '-')
        || ' ' || ifnull(extract_arg(arg_set_id, 'debug.size'), '-')
        || ' ' || coalesce(extract_arg(arg_set_id, 'debug.address'),
                           extract_arg(arg_set_id, 'debug.handle'), '-') AS x
    FROM slice WHERE category = 'memory_allocation' ORDER BY ts";

/// The samples of the counters of all GPUs, one GPU after the other.
fn gpu_bytes(trace: &Perfetto) -> Vec<i64> {
    counter(trace, "Allocated memory")
}

#[test]
fn allocations_and_frees_are_what_the_program_did() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        let output = bare(rocm, &run, &[]).succeeds();
        let trace = load(&run);
        trace.check();
        assert_eq!(texts(&trace, EVENTS), Vec::from_iter(output.stdout.lines()));

        // The runtime's shutdown takes each back to zero.
        let first_gpu = [3 * MIB, 3 * MIB + 1001, 1001, 0, 2 * MIB, 0, 4 * MIB, 0, 0];
        let second_gpu = [5 * MIB, 0, 7 * MIB];
        assert_eq!(gpu_bytes(&trace), [&first_gpu[..], &second_gpu].concat());
        let freed_by = "SELECT extract_arg(arg_set_id, 'debug.function') AS x FROM slice
            WHERE name = 'free' AND extract_arg(arg_set_id, 'debug.size') = 4 << 20";
        assert_eq!(texts(&trace, freed_by), ["hsa_amd_vmem_unmap"]);
        assert_eq!(counter(&trace, "Allocated host memory"), [4096, 0, 0]);
        let calls = "slice WHERE category = 'hsa_api' AND name NOT GLOB '*signal_wait*'";
        assert_eq!(trace.count(calls), 0);

        let summary = run
            .command(ROCFETTO)
            .args(["summary", "--format", "json", TRACE])
            .succeeds();
        let summary: serde_json::Value = serde_json::from_str(&summary.stdout).unwrap();
        let of_gpu = &summary["memory"][1];
        assert_eq!(of_gpu["agent"], "GPU 0", "{summary}");
        let numbers = ["allocations", "failed", "peak_bytes", "never_freed"];
        assert_eq!(numbers.map(|key| &of_gpu[key]), [4, 1, 4 * MIB, 0]);
    }
}

#[test]
fn threads_that_allocate_at_once_leave_the_counter_where_it_was() {
    let program = compile(Rocm::V7_2, "work.hip", &[]);
    let (trace, _) = trace(&[], &program);
    for (name, call) in [("allocate", "hipMalloc"), ("free", "hipFree")] {
        let nested = trace.count(&format!(
            "slice event JOIN slice call ON call.id = event.parent_id
             WHERE event.name = '{name}' AND call.name = '{call}'
             AND extract_arg(event.arg_set_id, 'debug.size') > {}",
            20 * MIB
        ));
        assert_eq!(nested, 100);
    }
    let samples = gpu_bytes(&trace);
    let steps = Vec::from_iter(samples.windows(2).map(|pair| pair[1] - pair[0]));
    for size in (21..=24).flat_map(|mib| [mib * MIB, -mib * MIB]) {
        assert_eq!(steps.iter().filter(|&&step| step == size).count(), 25);
    }
}

#[test]
fn each_kind_can_be_left_out_alone() {
    let program = compile(Rocm::V7_2, "work.hip", &[]);
    let run = Run::new();
    for (flag, left) in [
        ("--memory-allocation-trace=false", "scratch_memory"),
        ("--scratch-memory-trace=false", "memory_allocation"),
    ] {
        traced(&run, &[flag], &program).succeeds();
        let categories = "SELECT DISTINCT category AS x FROM slice
            WHERE category IN ('scratch_memory', 'memory_allocation')";
        assert_eq!(texts(&load(&run), categories), [left]);
    }
}

#[test]
fn a_pause_leaves_the_counter_and_the_nesting_true() {
    let program = compile(Rocm::V7_2, "paused.c", &["-lhsa-runtime64"]);
    let (trace, _) = trace(&[], &program);
    let slices =
        "SELECT depth || ' ' || name || ifnull(' ' || extract_arg(arg_set_id, 'debug.size'), '')
        AS x FROM slice WHERE category IN ('marker_api', 'memory_allocation') ORDER BY ts";
    assert_eq!(
        texts(&trace, slices),
        ["0 outer", "1 allocate 20", "1 free 1000"]
    );
    assert_eq!(counter(&trace, "Allocated host memory"), [1000, 1020, 20]);
}
