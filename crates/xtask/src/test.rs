//! `cargo xtask test`

use crate::{CONFORMANCE, Outcome, Task};
use std::thread;
use testbed::{Perfetto, Rocm, needs};

pub(crate) const TASK: Task = Task {
    name: "test",
    arguments: "[ARGUMENT...]",
    about: "fetch the runtimes and run every test; arguments go to `cargo test`",
    run,
};

fn run(arguments: &[String]) -> Outcome {
    needs::check(&[needs::LINKER, needs::ROCM, needs::TESTS])?;
    let mut cargo = testbed::cargo();
    cargo.args(["test", "--all-features", "--no-fail-fast"]);
    if !arguments
        .iter()
        .any(|word| word.starts_with("-p") || word.starts_with("--package"))
    {
        cargo.arg("--workspace");
    }
    // Fetching overlaps the build. A test that is ready early waits for the fetch's lock, and one
    // that needs what could not be fetched tries again and fails, so only the tests give a verdict.
    thread::scope(|scope| {
        let mut fetches = Vec::from(Rocm::ALL.map(|rocm| scope.spawn(move || rocm.prepare())));
        fetches.push(scope.spawn(Perfetto::prepare));
        let mut outcome = crate::run(cargo.args(arguments));
        // Perfetto's full schema takes minutes to build, so it has a package outside the workspace.
        if arguments.is_empty() {
            outcome = outcome.and(crate::run(&mut crate::on_package("test", CONFORMANCE)));
        }
        let failed = fetches
            .into_iter()
            .filter_map(|fetch| fetch.join().err())
            .count();
        outcome.map_err(|error| match failed {
            0 => error,
            _ => format!("{error}; not everything could be fetched, see the `xtask:` lines above"),
        })
    })
}
