//! `cargo xtask sanitize`

use crate::{Outcome, Task};
use std::path::Path;
use std::process::Command;
use testbed::run_tool;

pub(crate) const TASK: Task = Task {
    name: "sanitize",
    arguments: "[FILTER]",
    about: "run the spool's tests, or other unit tests, under ThreadSanitizer",
    run,
};

const RUST_SOURCE: &str = "lib/rustlib/src/rust/library";

fn run(arguments: &[String]) -> Outcome {
    let mut cargo = testbed::cargo();
    // The sanitizer sees only the locks of a standard library that was built with it.
    cargo
        .args(["test", "-Zbuild-std", "--lib", "--no-default-features"])
        .args(["--target", crate::TARGET, "--target-dir"])
        .arg(crate::target_dir().join("sanitize"))
        .arg(arguments.first().map_or("spool::", String::as_str))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", "-Zsanitizer=thread")
        .env("TSAN_OPTIONS", "halt_on_error=1");
    let rustc = |option| run_tool(Command::new("rustc").arg(option));
    let sysroot = rustc("--print=sysroot");
    if !Path::new(sysroot.trim()).join(RUST_SOURCE).exists() {
        let version = rustc("--version");
        let version = version.split(' ').nth(1).unwrap_or_default();
        let package = format!("rust-src={version}");
        let source = testbed::conda(&format!("rust-src-{version}"), &[&package]);
        // Cargo has no other way to name a source outside the toolchain.
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", source.join(RUST_SOURCE));
    }
    crate::run(&mut cargo)
}
