//! Kernels of programs that use HSA without HIP.

use std::collections::BTreeSet;

use testbed::{Rocm, Run};

use crate::common::{CLOCK_ERROR_NS, Traced, case, example, tracer};

#[test]
fn the_example_shows_its_kernels_and_copies() {
    for rocm in Rocm::ALL {
        let traced = Traced::new(&[], &example(rocm));
        traced.trace.check();
        assert_eq!(traced.has_every_kernel(), 6, "{rocm}");
        assert_eq!(traced.slices("memory_copy", &[]).len(), 2);
        assert!(traced.slices("barrier", &[]).is_empty());

        let keys = ["workgroup_size", "lds_bytes", "vgpr_count", "sgpr_count"];
        let kernels = traced.slices("kernel_dispatch", &keys);
        assert!(kernels[0].is_null("lds_bytes"));
        assert_eq!(kernels[1].int("lds_bytes"), 256 * 4);
        for kernel in kernels {
            assert_eq!(kernel.text("origin"), "SubmitKernel");
            assert_eq!(kernel.int("workgroup_size"), 256);
            // Such small kernels take the least that the hardware allocates.
            assert_eq!(
                (kernel.int("vgpr_count"), kernel.int("sgpr_count")),
                (4, 16)
            );
        }
    }
}

#[test]
fn beside_a_hip_from_the_future_kernels_still_show() {
    let run = Run::new();
    let mut hip = std::fs::read(Rocm::V7_2.libraries().join("libamdhip64.so.7")).unwrap();
    let soname = b"libamdhip64.so.7\0";
    let at = hip.windows(soname.len()).position(|bytes| bytes == soname);
    hip[at.unwrap() + soname.len() - 2] = b'9';
    let hip = run.write("libamdhip64.so.9", hip);
    let [program, kernels] = example(Rocm::V7_2);
    // It needs the program's own loader, so nothing else may load it.
    let output = (tracer(&run, &[]).arg(Rocm::V7_2.loader()))
        .arg("--preload")
        .args([hip.into(), program, kernels])
        .succeeds();
    output.assert_says("the trace has its kernels, but not its calls");
    assert_eq!(Traced::of(run, output).has_every_kernel(), 6);
}

#[test]
fn barriers_show_on_request() {
    let traced = Traced::new(&["--barrier-trace"], &example(Rocm::V7_2));
    let barriers = traced.slices("barrier", &[]);
    assert_eq!(barriers.len(), 1);
    assert_eq!(barriers[0].text("origin"), "SubmitBarrier");
    assert!(barriers[0].int("ts") < traced.slices("kernel_dispatch", &[])[0].int("ts"));
}

#[test]
fn the_program_is_told_the_times_of_its_own_work_and_cannot_stop_ours() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "times");
        assert_eq!(traced.has_every_kernel(), 4);
        let (kernels, copies) = (
            traced.slices("kernel_dispatch", &[]),
            traced.slices("memory_copy", &[]),
        );
        assert_eq!(copies.len(), 4);
        let slices = kernels.iter().zip(&copies).flat_map(<[_; 2]>::from);
        assert_eq!(traced.output.stdout.lines().count(), 6);
        for (line, slice) in traced.output.stdout.lines().zip(slices) {
            let (start, end) = line.split_once(' ').unwrap();
            let [start, end] = [start, end].map(|time| time.parse::<i64>().unwrap());
            assert!((start - slice.int("ts")).abs() < CLOCK_ERROR_NS, "{line}");
            assert!((end - start - slice.int("dur")).abs() < 100, "{line}");
        }
    }
}

#[test]
fn a_kernel_at_a_reused_address_gets_its_own_name() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "reload");
        let addresses: Vec<_> = traced.output.stdout.lines().collect();
        let [even, odd] =
            [0, 1].map(|first| BTreeSet::from_iter(addresses.iter().skip(first).step_by(2)));
        assert!(!even.is_disjoint(&odd), "no reuse in {addresses:?}");
        let kernels = traced.slices("kernel_dispatch", &[]);
        let names: Vec<_> = kernels.iter().map(|kernel| kernel.text("name")).collect();
        assert_eq!(names, ["scale", "scalf"].repeat(3));
    }
}

#[test]
fn a_full_queue_loses_nothing() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "deep");
        traced.trace.check();
        assert_eq!(traced.has_every_kernel(), 5000);
    }
}

#[test]
fn a_callback_on_the_event_thread_can_wait_for_a_kernel() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "blocking-callback");
        assert_eq!(traced.has_every_kernel(), 1);
    }
}

#[test]
fn a_queue_that_cannot_be_intercepted_works_and_is_reported_once() {
    let traced = Traced::case(Rocm::V7_2, "cooperative");
    assert_eq!(traced.run.truth().program_kernels().count(), 2);
    let stderr = &traced.output.stderr;
    assert_eq!(stderr.matches("cannot be intercepted").count(), 1);
}

#[test]
fn a_paused_tracer_lets_all_work_pass() {
    let words = case(Rocm::V7_2, "shared-signal");
    let traced = Traced::new(&["--start-paused"], &words);
    assert_eq!(traced.run.truth().program_kernels().count(), 3);
    assert_eq!(traced.trace.count("slice WHERE category != 'rocfetto'"), 0);
}
