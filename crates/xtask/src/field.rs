//! `cargo xtask field`: the tests on real programs that take long to fetch.

use crate::{Outcome, Task};

pub(crate) const TASK: Task = Task {
    name: "field",
    arguments: "",
    about: "fetch large real programs, such as llama.cpp, and trace them",
    run,
};

fn run(_: &[String]) -> Outcome {
    let mut cargo = testbed::cargo();
    // With the options of `cargo xtask test`, so that nothing is built anew.
    cargo.args(["test", "--workspace", "--all-features", "--test=device"]);
    crate::run(cargo.args(["--", "--ignored", "field::"]))
}
