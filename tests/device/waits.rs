//! The signal waits of programs without HIP.

use testbed::Rocm;

use crate::common::{CLOCK_ERROR_NS, Traced, kernels};

fn traced(rocm: Rocm, options: &[&str]) -> Traced {
    let program = rocm.compile("tests/device/programs/waits.cpp", &["-lhsa-runtime64"]);
    let traced = Traced::new(options, &[program.into(), kernels()]);
    traced.trace.check();
    traced
}

#[test]
fn waits_are_traced_by_default_and_polls_do_not_flood() {
    for rocm in Rocm::RECENT {
        let traced = traced(rocm, &[]);
        // The runtime waits too, while it loads the kernel.
        let waits = traced.trace.query(
            "SELECT name, ts + dur AS end, extract_arg(arg_set_id, 'debug.calls') AS calls FROM slice
             WHERE category = 'hsa_api'
             AND ts > (SELECT min(ts) FROM slice WHERE name = 'SubmitKernel') ORDER BY ts",
        );
        // A spin that goes on for a second gets another slice.
        assert!((3..10).contains(&waits.len()), "{waits:?}");
        let kernels = traced.slices("kernel_dispatch", &[]);
        let names = [
            "hsa_signal_wait_scacquire",
            "hsa_amd_signal_wait_any",
            "hsa_signal_wait_relaxed",
        ];
        for ((wait, kernel), name) in waits.iter().zip(&kernels).zip(names) {
            assert_eq!(wait.text("name"), name);
            assert!(wait.int("end") + CLOCK_ERROR_NS >= kernel.int("ts") + kernel.int("dur"));
        }
        assert!(waits[0].is_null("calls") && waits[2].int("calls") > 1);
    }
}

#[test]
fn flags_choose_among_the_waits() {
    for (option, expected) in [
        ("--hsa-trace=false", &[][..]),
        ("--include-api=hip*", &[]),
        ("--config=kernels-only", &[]),
        ("--exclude-api=hsa_signal_*", &["hsa_amd_signal_wait_any"]),
    ] {
        let waits = traced(Rocm::V7_2, &[option]).slices("hsa_api", &[]);
        let names = Vec::from_iter(waits.iter().map(|wait| wait.text("name")));
        assert_eq!(names, expected, "{option}");
    }
}
