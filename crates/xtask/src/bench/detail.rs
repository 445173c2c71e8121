//! What stacks, samples, operators and thread states add, each beside its target.

use std::ffi::OsString;

use testbed::Rocm;

use super::table::{Table, print_line, summarise};
use super::{Bench, HSA, LAUNCHES};
use crate::Outcome;

const STACKS: &str = "--call-stacks";
const NO_STATES: &str = "--thread-states=no";
/// A measure, its target, a load of detail.py, and the option whose cost that shows.
const IN_PYTHON: [(&str, &str, &str, &str); 4] = [
    ("a stack of 33 Python frames, ns", "500", "stack", STACKS),
    ("an operator, ns", "1200", "operator", "--torch-trace"),
    (
        "sampling, % of the thread's time",
        "1",
        "interruptions",
        "--cpu-sampling",
    ),
    ("thread states, ns a sleep", "", "sleep", "--thread-states"),
];

fn print_row(measure: &str, target: &str, added: impl Iterator<Item = f64>) {
    print_line(
        measure,
        [target.to_owned(), summarise(added, 2)].into_iter(),
    );
}

impl Bench {
    pub(super) fn detail(&self, rocm: Rocm) -> Outcome {
        let python = rocm.wrap(testbed::pytorch());
        Table::<()>::start("Added by", ["target", "measured"].into_iter(), Vec::new());
        let contenders = [self.ours(&[HSA]), self.ours(&[HSA, STACKS])];
        let [plain, with_stacks] = self.rounds_of(contenders, LAUNCHES, self.priority)?;
        let added = |of: fn(&super::Measurement) -> f64| {
            let pairs = with_stacks.iter().zip(&plain);
            pairs.map(move |(run, base)| (of(run) - of(base)) / LAUNCHES.count as f64)
        };
        print_row(
            "a stack in C++, ns a launch",
            "500",
            added(|run| run.thread_cpu - run.wait_cpu),
        );
        print_row(
            "the same, bytes a launch and its kernel",
            "4",
            added(|run| run.output_bytes),
        );

        for (measure, target, load, option) in IN_PYTHON {
            let arguments: [OsString; 3] = [
                testbed::workspace().join("benches/hip/detail.py").into(),
                rocm.libraries().join("libamdhip64.so").into(),
                load.into(),
            ];
            let words = [&python[..], &arguments].concat();
            let contenders = [self.ours(&[NO_STATES]), self.ours(&[NO_STATES, option])];
            let columns = super::interleave(&contenders, self.rounds, |it| {
                it.figure_of(&words, self.priority)
            })?;
            let pairs = columns[1].iter().zip(&columns[0]);
            print_row(measure, target, pairs.map(|(with, without)| with - without));
        }
        Ok(())
    }
}
