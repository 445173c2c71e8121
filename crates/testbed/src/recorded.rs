//! Traces that the PyTorch profiler wrote on AMD hardware. They are no part of this repository.

use std::io::Write;
use std::path::PathBuf;

/// The trace of this name, or `None` after saying that the test is skipped.
pub fn recorded_trace(name: &str) -> Option<PathBuf> {
    let beside = || crate::workspace().join("../shared/traces");
    let folder = std::env::var_os("ROCFETTO_TEST_TRACES").map_or_else(beside, PathBuf::from);
    if !folder.is_dir() {
        let folder = folder.display();
        let warning = format!("SKIPPED {name}: no {folder}; set ROCFETTO_TEST_TRACES\n");
        // Written past the harness, which hides what a passing test prints.
        std::io::stderr().write_all(warning.as_bytes()).unwrap();
        return None;
    }
    Some(folder.join(format!("kineto_{name}.json.gz")))
}
