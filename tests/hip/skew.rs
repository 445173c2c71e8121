//! A device whose stamps are off by an error that its driver does not reveal.

use testbed::{Perfetto, Rocm, Run};

use crate::{SOURCES, TRACE, kernels, traced};

fn corrects(skew: &str) {
    for rocm in [Rocm::V7_2, Rocm::V6_4] {
        let program = rocm.compile("tests/hip/programs/steady.hip", &[]);
        // The program mostly sleeps, so both sources run at once.
        let runs = SOURCES.map(|source| (source, Run::new()));
        let children = runs.each_ref().map(|(source, run)| {
            traced(run, source, &program)
                .env("VGPU_SKEW_NS", skew)
                .spawn()
        });
        for ((source, run), child) in runs.iter().zip(children) {
            let output = child.wait();
            assert!(
                output.status.success() && output.stderr.contains("device clock corrected"),
                "{}",
                output.stderr
            );

            let (kernels, truth) = (
                kernels(Perfetto::load(run.path(TRACE)).check()),
                run.truth(),
            );
            assert_eq!((kernels.len(), truth.program_kernels().count()), (300, 300));
            let mut errors = Vec::new();
            for (kernel, work) in kernels.iter().zip(truth.program_kernels()) {
                assert!(
                    (kernel.duration - work.duration()).abs() <= 1000,
                    "{kernel:?} is not {work:?}"
                );
                assert!(kernel.start > kernel.launch_start, "{kernel:?}");
                errors.push((kernel.start - work.start).abs());
            }
            errors.sort_unstable();
            println!(
                "{rocm:?}, source {source}, skew {skew}: median error {} ns",
                errors[150]
            );
            assert!(errors[150] <= 100_000);
        }
    }
}

#[test]
fn a_clock_that_is_ahead_is_corrected() {
    corrects("300000");
}

#[test]
fn a_clock_that_is_behind_is_corrected() {
    corrects("-300000");
}
