//! `cargo xtask bindings`
//!
//! Each argument holds `hip/` of another version, for which the table of arguments must hold too.

use crate::{Outcome, Task};
use testbed::Rocm;

pub(crate) const TASK: Task = Task {
    name: "bindings",
    arguments: "[FOLDER...]",
    about: "generate hsa-sys and roctracer-sys from the headers of ROCm 7.2",
    run,
};

fn run(arguments: &[String]) -> Outcome {
    Rocm::V7_2.prepare();
    let generator = ["run", "--package=bindings", "--"];
    crate::run(
        testbed::cargo()
            .env("LIBCLANG_PATH", "/usr/lib/llvm-22/lib")
            .args(generator)
            .arg(Rocm::V7_2.include())
            .args(arguments),
    )
}
