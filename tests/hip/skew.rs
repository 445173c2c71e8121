//! A device whose stamps are off by an error that its driver does not reveal.

use testbed::{Perfetto, Rocm, Run, SOURCES, TRACE, Work};

use crate::{Kernel, kernels, traced};

const KERNELS: usize = 300;
const KERNELS_A_STEP: usize = 10;

/// No tracer can see an error that is smaller than the shortest latency on its side: from a launch
/// to its kernel, or from a kernel to the end of its wait. On a busy machine that can be large.
fn hidden_error(skew: i64, trace: &Perfetto, kernels: &[Kernel], truth: &[&Work]) -> i64 {
    let waits = trace
        .query("SELECT ts + dur AS end FROM slice WHERE name = 'hipStreamSynchronize' ORDER BY ts");
    let latency = |index: usize| match skew {
        ..0 => truth[index].start - kernels[index].launch_start,
        _ => waits[index / KERNELS_A_STEP].int("end") - truth[index].end,
    };
    // What the first steps show must serve the median.
    (0..KERNELS / 3).map(latency).min().unwrap()
}

fn corrects(skew: i64) {
    for rocm in Rocm::RECENT {
        let program = rocm.compile("tests/hip/programs/steady.hip", &[]);
        // The program mostly sleeps, so both sources run at once.
        let runs = SOURCES.map(|source| (source, Run::new()));
        let start = |(source, run): &(&str, Run)| {
            traced(run, source, &program)
                .env("VGPU_SKEW_NS", skew.to_string())
                .spawn()
        };
        let outputs = runs.each_ref().map(start).map(|child| child.wait());
        for ((source, run), output) in runs.iter().zip(outputs) {
            assert!(output.status.success(), "{}", output.stderr);
            let (trace, truth) = (Perfetto::load(run.path(TRACE)), run.truth());
            let (kernels, truth) = (
                kernels(trace.check()),
                truth.program_kernels().collect::<Vec<_>>(),
            );
            assert_eq!((kernels.len(), truth.len()), (KERNELS, KERNELS));

            let mut errors = Vec::new();
            for (kernel, work) in kernels.iter().zip(&truth) {
                assert!(
                    (kernel.duration - work.duration()).abs() <= 1000,
                    "{kernel:?} is not {work:?}"
                );
                assert!(kernel.start > kernel.launch_start, "{kernel:?}");
                errors.push((kernel.start - work.start).abs());
            }
            errors.sort_unstable();
            let (median, hidden) = (
                errors[KERNELS / 2],
                hidden_error(skew, &trace, &kernels, &truth),
            );
            println!(
                "{rocm}, source {source}, skew {skew}: median error {median} ns, {hidden} ns hidden"
            );
            assert!(median <= 100_000.max(hidden + 1000));
            assert!(
                hidden + 1000 >= skew.abs() || output.stderr.contains("device clock corrected")
            );
        }
    }
}

#[test]
fn a_clock_that_is_ahead_is_corrected() {
    corrects(300_000);
}

#[test]
fn a_clock_that_is_behind_is_corrected() {
    corrects(-300_000);
}
