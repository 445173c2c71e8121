//! Random HIP programs. `ROCFETTO_TEST_SEEDS=100..5100` runs other seeds than the usual few.

mod judge;
mod script;

use std::ops::Range;

use judge::{Verdict, judge};
use script::Script;
use testbed::Rocm;

const USUAL_SEEDS: Range<u64> = 0..10;
/// Each of these has found a fault.
const PROVEN_SEEDS: [u64; 5] = [222, 2510, 2627, 2774, 3259];
const BATCH: usize = 40;

fn seeds() -> Vec<u64> {
    let Ok(text) = std::env::var("ROCFETTO_TEST_SEEDS") else {
        return USUAL_SEEDS.chain(PROVEN_SEEDS).collect();
    };
    let (first, end) = text
        .split_once("..")
        .expect("seeds are given as FIRST..END");
    (first.parse().unwrap()..end.parse().unwrap()).collect()
}

/// Leaves out ever shorter runs of lines, for as long as the script stays wrong.
fn shrink(mut script: Script, mut fault: String, rocm: Rocm) -> (Script, String) {
    let mut length = script.lines.len();
    while length > 1 {
        length = length.div_ceil(2);
        for start in (0..script.lines.len()).step_by(length).rev() {
            let mut shorter = script.clone();
            shorter
                .lines
                .drain(start..(start + length).min(script.lines.len()));
            if let Some(Verdict::Wrong(still)) = judge(std::slice::from_ref(&shorter), rocm).pop() {
                (script, fault) = (shorter, still);
            }
        }
    }
    (script, fault)
}

fn run_seeds(rocm: Rocm) {
    let (mut right, mut wrong) = (0, Vec::new());
    let scripts: Vec<_> = seeds().into_iter().map(Script::new).collect();
    let verdicts = scripts.chunks(BATCH).flat_map(|batch| judge(batch, rocm));
    for ((seed, script), verdict) in seeds().into_iter().zip(scripts.clone()).zip(verdicts) {
        match verdict {
            Verdict::Right => right += 1,
            Verdict::Unfit => println!("{rocm:?}, seed {seed}: HIP fails by itself"),
            Verdict::Wrong(fault) => {
                // Shrinking takes minutes, so only the first of a short run gets it.
                let (script, fault) = if wrong.is_empty() && scripts.len() <= BATCH {
                    shrink(script, fault, rocm)
                } else {
                    (script, fault)
                };
                println!(
                    "{rocm:?}, seed {seed}, {} GPUs: {fault}\n{script}",
                    script.gpus
                );
                wrong.push(seed);
            }
        }
    }
    assert!(wrong.is_empty(), "wrong with the seeds {wrong:?}");
    assert!(
        right > scripts.len() / 2,
        "only {right} scripts could be judged"
    );
}

#[test]
fn on_rocm_7_2() {
    run_seeds(Rocm::V7_2);
}

#[test]
fn on_rocm_6_4() {
    run_seeds(Rocm::V6_4);
}
