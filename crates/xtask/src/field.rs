//! `cargo xtask field`: the tests that take long to fetch or build.

use crate::{Outcome, Task};

pub(crate) const TASK: Task = Task {
    name: "field",
    arguments: "",
    about: "trace large real programs, such as llama.cpp, and ROCm as AMD builds it",
    run,
};

fn run(_: &[String]) -> Outcome {
    let mut cargo = testbed::cargo();
    // With the options of `cargo xtask test`, so that nothing is built anew.
    cargo.args(["test", "--workspace", "--all-features", "--no-fail-fast"]);
    cargo.args([
        "--test=attach",
        "--test=device",
        "--test=dist",
        "--test=hip",
        "--test=ranks",
        "--test=stacks",
    ]);
    crate::run(cargo.args(["--", "--ignored", "field::", "registered"]))
}
