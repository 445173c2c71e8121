use std::collections::BTreeSet;
use testbed::{Rocm, Run, Work};

const PIPELINE: &str = "examples/hip/pipeline.hip";
const BATCH: u64 = 1 << 20;

fn pipeline_matches_hand_calculation(rocm: Rocm) {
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
    pipeline_matches_hand_calculation(Rocm::V7_2);
}

#[test]
fn pipeline_on_6_4() {
    pipeline_matches_hand_calculation(Rocm::V6_4);
}

#[test]
fn pipeline_on_6_3() {
    pipeline_matches_hand_calculation(Rocm::V6_3);
}
