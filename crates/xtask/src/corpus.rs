//! `cargo xtask corpus`: the tests on other people's traces, which are no part of this repository.

use crate::{Outcome, Task};

pub(crate) const TASK: Task = Task {
    name: "corpus",
    arguments: "FOLDER",
    about: "run the tests on a folder of traces from AMD hardware; see docs/testing.md",
    run,
};

fn run(arguments: &[String]) -> Outcome {
    let [folder] = arguments else {
        return Err("usage: cargo xtask corpus FOLDER".into());
    };
    let folder = std::fs::canonicalize(folder).map_err(crate::about(folder.as_ref()))?;
    let mut cargo = testbed::cargo();
    // With the options of `cargo xtask test`, so that nothing is built anew.
    cargo.args(["test", "--workspace", "--all-features", "--no-fail-fast"]);
    cargo.args([
        "--test=analysis",
        "--test=chrome",
        "--test=formats",
        "--test=ranks",
        "--",
        "--ignored",
        "corpus::",
    ]);
    crate::run(cargo.env(testbed::CORPUS_VARIABLE, folder))
}
